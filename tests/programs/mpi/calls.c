/* Makes the calls for messages, blocking collectives, datatypes and communicators, and prints what they give. */
#include <complex.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "show.h"

static int flag, count;
static MPI_Status status, statuses[4];
static MPI_Request requests[4];

static void show_message(const char *what, MPI_Status *of) {
    MPI_Get_count(of, MPI_INT, &count);
    printf("%d from %d with tag %d by ", count, of->MPI_SOURCE, of->MPI_TAG);
    show(what);
}

static void messages(void) {
    static char attached[1000];
    void *detached;
    MPI_Buffer_attach(attached, sizeof attached);
    int (*blocking[])(const void *, int, MPI_Datatype, int, int, MPI_Comm) = {MPI_Send, MPI_Ssend, MPI_Bsend, MPI_Rsend};
    int (*begun[])(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *) = {MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Irsend};
    for (int mode = 0; mode < 4; mode++) {
        MPI_Irecv(room, 5, MPI_INT, MPI_ANY_SOURCE, mode, WORLD, &requests[0]);
        MPI_Irecv(room + 5, 5, MPI_INT, last, MPI_ANY_TAG, WORLD, &requests[1]);
        MPI_Barrier(WORLD);
        blocking[mode](data, mode + 1, MPI_INT, next, mode, WORLD);
        begun[mode](data + 9, 2, MPI_INT, next, 9, WORLD, &requests[2]);
        MPI_Wait(&requests[0], &status);
        MPI_Waitall(3, requests, statuses);
        printf("second tag %d, all null %d, ", statuses[1].MPI_TAG, requests[2] == MPI_REQUEST_NULL);
        show_message("sends", &status);
    }
    MPI_Buffer_detach(&detached, &count);
    printf("detached %d %d\n", detached == attached, count);

    MPI_Isend(data, 7, MPI_INT, next, 20, WORLD, &requests[0]);
    MPI_Request_free(&requests[0]);
    MPI_Probe(last, 20, WORLD, &status);
    show_message("probe", &status);
    MPI_Iprobe(last, 20, WORLD, &room[20], &status);
    MPI_Iprobe(last, 21, WORLD, &room[21], MPI_STATUS_IGNORE);
    MPI_Recv(room, INTS, MPI_INT, last, 20, WORLD, &status);
    show_message("receive", &status);
    MPI_Sendrecv(data, 3, MPI_INT, next, 22, room, 9, MPI_INT, last, 22, WORLD, &status);
    show_message("sendrecv", &status);
    MPI_Sendrecv(data, 3, MPI_INT, MPI_PROC_NULL, 0, room, 9, MPI_INT, MPI_PROC_NULL, 0, WORLD, &status);
    show_message("nobody", &status);
    MPI_Sendrecv_replace(own_data(), 4, MPI_INT, last, 23, next, 23, WORLD, &status);
    show_message("replace", &status);
    MPI_Irecv(room, 1, MPI_INT, last, 24, WORLD, &requests[0]);
    MPI_Cancel(&requests[0]);
    MPI_Wait(&requests[0], &status);
    MPI_Test_cancelled(&status, &room[1]);
    show("cancel");
}

static void completions(void) {
    MPI_Recv_init(room, 2, MPI_INT, last, 30, WORLD, &requests[0]);
    MPI_Send_init(data, 2, MPI_INT, next, 30, WORLD, &requests[1]);
    MPI_Recv_init(room + 2, 2, MPI_INT, next, 31, WORLD, &requests[2]);
    MPI_Ssend_init(data + 2, 2, MPI_INT, last, 31, WORLD, &requests[3]);
    for (int way = 0; way < 6; way++) {
        int done = 0, seen = 0, which[4];
        data[0]++;
        MPI_Start(&requests[0]);
        MPI_Startall(3, requests + 1);
        for (; done < 4; done += count) {
            if (way == 0) MPI_Test(&requests[which[0] = done], &count, &status);
            if (way == 1) MPI_Testall(4, requests, &flag, MPI_STATUSES_IGNORE), count = 4 * flag, which[0] = which[1] = which[2] = which[3] = 0;
            if (way == 2) MPI_Waitany(4, requests, which, &status), count = 1;
            if (way == 3) MPI_Testany(4, requests, which, &count, MPI_STATUS_IGNORE);
            if (way == 4) MPI_Waitsome(4, requests, &count, which, statuses);
            if (way == 5) MPI_Testsome(4, requests, &count, which, statuses);
            for (int i = 0; i < count; i++) seen |= 1 << which[i];
        }
        room[4] = seen;
        show("persistent");
    }
    for (int i = 0; i < 4; i++) MPI_Request_free(&requests[i]);
    MPI_Waitany(4, requests, &count, &status);
    printf("none left %d\n", count == MPI_UNDEFINED);
}

static void collectives(void) {
    int counts[] = {1, 0, 3}, offsets[] = {7, 0, 2}, each[] = {rank + 1, rank + 2, rank + 3}, spread[] = {12, 0, 6};
    MPI_Bcast(own_data(), 5, MPI_INT, 1, WORLD), show("bcast");
    for (int in_place = 0; in_place < 2; in_place++) {
#define ALL (in_place ? own_data() : room)
        void *own = in_place ? MPI_IN_PLACE : data, *roots = rank == 2 ? own : data, *kept = in_place && rank == 2 ? MPI_IN_PLACE : room;
        MPI_Gather(roots, 2, MPI_INT, rank == 2 ? ALL : NULL, 2, MPI_INT, 2, WORLD), show("gather");
        MPI_Gatherv(roots, counts[rank], MPI_INT, ALL, rank == 2 ? counts : NULL, offsets, MPI_INT, 2, WORLD), show("gatherv");
        MPI_Scatter(rank == 2 ? data : NULL, 2, MPI_INT, kept, 2, MPI_INT, 2, WORLD), show("scatter");
        MPI_Scatterv(data, counts, rank == 2 ? offsets : NULL, MPI_INT, kept, counts[rank], MPI_INT, 2, WORLD), show("scatterv");
        MPI_Allgather(own, 2, MPI_INT, ALL, 2, MPI_INT, WORLD), show("allgather");
        MPI_Allgatherv(own, counts[rank], MPI_INT, ALL, counts, offsets, MPI_INT, WORLD), show("allgatherv");
        MPI_Alltoall(own, 2, MPI_INT, ALL, 2, MPI_INT, WORLD), show("alltoall");
        MPI_Alltoallv(own, each, spread, MPI_INT, ALL, each, spread, MPI_INT, WORLD), show("alltoallv");
        MPI_Reduce(roots, rank == 2 ? ALL : NULL, 3, MPI_INT, MPI_SUM, 2, WORLD), show("reduce");
        MPI_Allreduce(own, ALL, 3, MPI_INT, MPI_MAX, WORLD), show("allreduce");
        MPI_Scan(own, ALL, 3, MPI_INT, MPI_SUM, WORLD), show("scan");
        MPI_Exscan(own, ALL, 3, MPI_INT, MPI_SUM, WORLD), show("exscan");
        MPI_Reduce_scatter_block(own, ALL, 2, MPI_INT, MPI_SUM, WORLD), show("reduce_scatter_block");
        MPI_Reduce_scatter(own, ALL, counts, MPI_INT, MPI_SUM, WORLD), show("reduce_scatter");
    }
}

/* It does not commute, and its datatype has a gap. */
static void append(void *given, void *changed, int *length, MPI_Datatype *type) {
    for (int *a = given, *b = changed, i = 0; i < *length; i++, a += 3, b += 3) b[0] += 7 * a[0], b[2] -= a[2];
}

#define REDUCE(T, TYPE, FIRST, OPS) \
    for (int op = FIRST; op < OPS; op++) { \
        T a[] = {6, 0, 3}, b[] = {5, 9, (T)-2}; \
        MPI_Reduce_local(a, b, 3, TYPE, ops[op]); \
        MPI_Type_size(TYPE, &count); \
        printf(#TYPE " %d: %d %d %d, sized %d\n", op, (int)b[0], (int)b[1], (signed char)b[2], count == sizeof(T)); \
    }
#define LOCATE(T, TYPE) \
    for (int op = 0; op < 2; op++) { \
        struct { T value; int index; } a[] = {{1, 7}, {5, 1}, {2, 3}}, b[] = {{2, 0}, {4, 2}, {2, 9}}; \
        MPI_Reduce_local(a, b, 3, TYPE, op ? MPI_MAXLOC : MPI_MINLOC); \
        printf(#TYPE " %d: %d at %d, %d at %d, %d\n", op, (int)b[0].value, b[0].index, (int)b[1].value, b[1].index, b[2].index); \
    }

static void operations(void) {
    MPI_Op ops[] = {MPI_SUM, MPI_PROD, MPI_MAX, MPI_MIN, MPI_LAND, MPI_LOR, MPI_LXOR, MPI_BAND, MPI_BOR, MPI_BXOR}, own;
    if (rank == 0) {
        REDUCE(signed char, MPI_SIGNED_CHAR, 0, 10) REDUCE(unsigned char, MPI_UNSIGNED_CHAR, 0, 10) REDUCE(char, MPI_CHAR, 0, 2)
        REDUCE(short, MPI_SHORT, 0, 10) REDUCE(unsigned short, MPI_UNSIGNED_SHORT, 0, 10)
        REDUCE(int, MPI_INT, 0, 10) REDUCE(unsigned, MPI_UNSIGNED, 0, 10)
        REDUCE(long, MPI_LONG, 0, 10) REDUCE(unsigned long, MPI_UNSIGNED_LONG, 0, 10)
        REDUCE(long long, MPI_LONG_LONG, 0, 10) REDUCE(unsigned long long, MPI_UNSIGNED_LONG_LONG, 0, 10)
        REDUCE(int8_t, MPI_INT8_T, 0, 10) REDUCE(int16_t, MPI_INT16_T, 0, 10) REDUCE(int32_t, MPI_INT32_T, 0, 10)
        REDUCE(uint8_t, MPI_UINT8_T, 0, 10) REDUCE(uint16_t, MPI_UINT16_T, 0, 10) REDUCE(uint32_t, MPI_UINT32_T, 0, 10)
        REDUCE(int64_t, MPI_INT64_T, 0, 10) REDUCE(uint64_t, MPI_UINT64_T, 0, 10)
        REDUCE(MPI_Aint, MPI_AINT, 0, 4) REDUCE(MPI_Offset, MPI_OFFSET, 0, 4) REDUCE(MPI_Count, MPI_COUNT, 0, 4)
        REDUCE(float, MPI_FLOAT, 0, 4) REDUCE(double, MPI_DOUBLE, 0, 4) REDUCE(long double, MPI_LONG_DOUBLE, 0, 4)
        REDUCE(float complex, MPI_C_FLOAT_COMPLEX, 0, 2) REDUCE(double complex, MPI_C_DOUBLE_COMPLEX, 0, 2)
        REDUCE(long double complex, MPI_C_LONG_DOUBLE_COMPLEX, 0, 2)
        REDUCE(bool, MPI_C_BOOL, 4, 7) REDUCE(unsigned char, MPI_BYTE, 7, 10)
        LOCATE(float, MPI_FLOAT_INT) LOCATE(double, MPI_DOUBLE_INT) LOCATE(long, MPI_LONG_INT) LOCATE(int, MPI_2INT)
        LOCATE(short, MPI_SHORT_INT) LOCATE(long double, MPI_LONG_DOUBLE_INT)
    }
    long double wide = 0.25L * rank;
    MPI_Allreduce(MPI_IN_PLACE, &wide, 1, MPI_LONG_DOUBLE, MPI_SUM, WORLD);
    printf("wide %.3Lf\n", wide);
    MPI_Datatype ends;
    MPI_Type_vector(2, 1, 2, MPI_INT, &ends);
    MPI_Type_commit(&ends);
    MPI_Op_create(append, 0, &own);
    MPI_Allreduce(data, room, 2, ends, own, WORLD), show("own operation");
    MPI_Op_free(&own);
    MPI_Type_free(&ends);
    printf("freed %d %d\n", own == MPI_OP_NULL, ends == MPI_DATATYPE_NULL);
}

static void types(void) {
    struct particle { char kind; double mass; int place[2]; } sent[2] = {{'a', 0.5 + rank, {1, 2}}, {'b', 2, {3, rank}}}, got[2];
    MPI_Datatype made[10], members[] = {MPI_CHAR, MPI_DOUBLE, MPI_INT}, particle;
    int lengths[] = {1, 1, 2}, offsets[] = {4, 0, 2}, sizes[] = {3, 4}, parts[] = {2, 2}, starts[] = {1, 1}, position = 0;
    MPI_Aint bytes[] = {20, 0, 8}, low, extent, base;
    MPI_Type_contiguous(3, MPI_INT, &made[0]);
    MPI_Type_vector(3, 2, 4, MPI_INT, &made[1]);
    MPI_Type_create_hvector(2, 1, 20, made[0], &made[2]);
    MPI_Type_indexed(3, lengths, offsets, MPI_INT, &made[3]);
    MPI_Type_create_hindexed(3, lengths, bytes, MPI_INT, &made[4]);
    MPI_Type_create_indexed_block(3, 1, offsets, MPI_INT, &made[5]);
    MPI_Type_create_hindexed_block(3, 2, bytes, MPI_INT, &made[6]);
    MPI_Type_create_subarray(2, sizes, parts, starts, MPI_ORDER_C, MPI_INT, &made[7]);
    MPI_Type_create_resized(made[1], 0, 8, &made[8]);
    MPI_Type_dup(made[3], &made[9]);
    for (int i = 0; i < 10; i++) {
        MPI_Type_commit(&made[i]);
        MPI_Type_size(made[i], &count);
        MPI_Type_get_extent(made[i], &low, &extent);
        printf("size %d, extent %ld from %ld, ", count, (long)extent, (long)low);
        MPI_Type_get_true_extent(made[i], &low, &extent);
        printf("truly %ld from %ld, ", (long)extent, (long)low);
        MPI_Sendrecv(data, 2, made[i], next, 40, room, 2, made[i], last, 40, WORLD, &status);
        show_message("type", &status);
    }
    for (int i = 0; i < 10; i++) MPI_Type_free(&made[i]);
    MPI_Get_address(sent, &base);
    MPI_Get_address(&sent->mass, &bytes[1]);
    MPI_Type_extent(MPI_LONG, &extent);
    printf("long %d, ", extent == sizeof(long));
    bytes[0] = 0, bytes[1] = MPI_Aint_diff(bytes[1], base), bytes[2] = MPI_Aint_add(0, offsetof(struct particle, place));
    MPI_Type_create_struct(3, lengths, bytes, members, &particle);
    MPI_Type_commit(&particle);
    char packed[100];
    MPI_Pack_size(2, particle, WORLD, &count);
    MPI_Pack(sent, 2, particle, packed, sizeof packed, &position, WORLD);
    MPI_Bcast(packed, position, MPI_PACKED, 2, WORLD);
    position = 0;
    MPI_Unpack(packed, sizeof packed, &position, got, 2, particle, WORLD);
    MPI_Type_free(&particle);
    printf("particles %d %d: %c %g %c %d\n", count, position, got[0].kind, got[0].mass, got[1].kind, got[1].place[1]);
}

static void show_comm(const char *what, MPI_Comm comm) {
    if (comm != MPI_COMM_NULL) {
        MPI_Comm_rank(comm, &room[0]), MPI_Comm_size(comm, &room[1]), MPI_Comm_compare(comm, WORLD, &room[2]);
        MPI_Topo_test(comm, &room[3]);
        MPI_Allgather(&rank, 1, MPI_INT, room + 4, 1, MPI_INT, comm);
        MPI_Comm_free(&comm);
    }
    show(what);
}

static void communicators(void) {
    MPI_Comm comm, grid;
    MPI_Group all, groups[5];
    MPI_Comm_dup(WORLD, &comm), show_comm("dup", comm);
    MPI_Comm_split(WORLD, rank == 1 ? MPI_UNDEFINED : 4, -rank, &comm), show_comm("split", comm);
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comm), show_comm("node", comm);
    MPI_Comm_group(WORLD, &all);
    MPI_Group_incl(all, 2, (int[]){2, 0}, &groups[0]);
    MPI_Group_excl(all, 1, (int[]){0}, &groups[1]);
    MPI_Group_union(groups[0], groups[1], &groups[2]);
    MPI_Group_intersection(groups[0], groups[1], &groups[3]);
    MPI_Group_difference(groups[0], all, &groups[4]);
    MPI_Comm_create(WORLD, groups[0], &comm), show_comm("create", comm);
    MPI_Comm_create_group(WORLD, groups[1], 5, &comm), show_comm("create_group", comm);
    for (int i = 0; i < 5; i++) {
        MPI_Group_size(groups[i], &room[0]), MPI_Group_rank(groups[i], &room[1]), MPI_Group_compare(groups[i], all, &room[2]);
        MPI_Group_translate_ranks(all, 3, (int[]){0, 1, 2}, groups[i], room + 3);
        MPI_Group_free(&groups[i]), show("group");
    }
    MPI_Dims_create(60, 3, memcpy(room, (int[]){0, 2, 0}, 3 * sizeof(int))), show("dims");
    MPI_Cart_create(WORLD, 2, (int[]){1, RANKS}, (int[]){0, 1}, 1, &grid);
    MPI_Cartdim_get(grid, room), MPI_Cart_get(grid, 2, room + 1, room + 3, room + 5), MPI_Cart_coords(grid, next, 2, room + 7);
    MPI_Cart_rank(grid, (int[]){0, -4}, room + 9);
    MPI_Cart_shift(grid, 0, 1, room + 10, room + 11), MPI_Cart_shift(grid, 1, -4, room + 12, room + 13), show("grid");
    MPI_Cart_sub(grid, (int[]){1, 0}, &comm), show_comm("cart_sub", comm);
}

static void errors(void) {
    char text[MPI_MAX_ERROR_STRING];
    MPI_Errhandler handler;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_get_errhandler(WORLD, &handler);
    room[0] = handler == MPI_ERRORS_RETURN;
    MPI_Errhandler_free(&handler);
    MPI_Error_class(MPI_Send(data, 1, MPI_INT, RANKS, 0, WORLD), &room[1]);
    MPI_Error_class(MPI_Send(data, -1, MPI_INT, 0, 0, WORLD), &room[2]);
    MPI_Error_class(MPI_Send(data, 1, MPI_INT, 0, -5, WORLD), &room[3]);
    MPI_Error_class(MPI_Send(NULL, 1, MPI_INT, 0, 0, WORLD), &room[4]);
    MPI_Error_class(MPI_Bcast(data, 1, MPI_DATATYPE_NULL, 0, WORLD), &room[5]);
    MPI_Error_class(MPI_Allreduce(data, room, 1, MPI_FLOAT, MPI_BAND, WORLD), &room[6]);
    MPI_Error_class(MPI_Sendrecv(data, 2, MPI_INT, next, 50, &flag, 1, MPI_INT, last, 50, WORLD, &status), &room[7]);
    MPI_Error_string(room[7], text, &room[8]), show(text);
}

static void surroundings(void) {
    static char text[MPI_MAX_LIBRARY_VERSION_STRING];
    int *bound, *held;
    MPI_Initialized(&room[0]), MPI_Finalized(&room[1]), MPI_Query_thread(&room[2]), MPI_Is_thread_main(&room[3]);
    MPI_Get_version(&count, &flag), MPI_Pcontrol(0);
    MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &bound, &room[4]);
    MPI_Alloc_mem(100, MPI_INFO_NULL, &held), *held = *bound, room[5] = *held, MPI_Free_mem(held);
    double before = MPI_Wtime();
    MPI_Get_library_version(text, &flag), room[6] = !strncmp(text, "MPICH", 5) && count >= 3;
    room[7] = MPI_Wtime() > before && MPI_Wtick() > 0;
    MPI_Get_processor_name(text, &room[8]), show(text);
}

int main(int argc, char **argv) {
    start(argc, argv);
    surroundings(), messages(), completions(), collectives(), operations(), types(), communicators(), errors();
    return finish();
}
