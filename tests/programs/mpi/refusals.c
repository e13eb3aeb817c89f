/* Makes mistakes under MPI_ERRORS_RETURN on two ranks of different nodes. Each must give its class of error, and the ranks
 * must be able to go on. It also makes valid calls on which MPICH itself fails.
 * The program prints "refused" at its end. */
#include <assert.h>
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>

#define WORLD MPI_COMM_WORLD
static int rank, other, data[8], room[8];

static void nothing(void *given, void *changed, int *count, MPI_Datatype *type) {}

static void mismatches(void) {
    MPI_Request requests[2];
    int counts[] = {1, 1 + rank}, offsets[] = {0, 4};
    room[0] = rank + 1;
    assert(MPI_Ibcast(room, 1 + rank, MPI_INT, 0, WORLD, &requests[0]) == MPI_SUCCESS);
    assert(MPI_Iallreduce(room, room + 2, 1, MPI_INT, MPI_SUM, WORLD, &requests[1]) == MPI_SUCCESS);
    assert(MPI_Request_free(&requests[0]) == MPI_ERR_REQUEST);
    assert(MPI_Wait(&requests[1], MPI_STATUS_IGNORE) == MPI_SUCCESS && room[2] == 3);
    assert(MPI_Wait(&requests[0], MPI_STATUS_IGNORE) == MPI_ERR_NOT_SAME && room[0] == rank + 1);
    assert(requests[0] == MPI_REQUEST_NULL);

    assert(MPI_Iallgatherv(data, counts[rank], MPI_INT, room, counts, offsets, MPI_INT, WORLD, requests) == MPI_SUCCESS);
    assert(MPI_Wait(requests, MPI_STATUS_IGNORE) == MPI_ERR_NOT_SAME);
}

/* Rank 0 has 8 ints in the window, and rank 1 has 4. */
static void accesses(void) {
    static int part[8];
    long double wide = 1;
    int size = other == 0 ? 8 : 4;
    MPI_Win window;
    MPI_Request request;
    MPI_Datatype before, odd;
    MPI_Op own_op;
    MPI_Type_create_hindexed_block(1, 1, (MPI_Aint[]){-4}, MPI_INT, &before);
    MPI_Type_create_hindexed_block(1, 1, (MPI_Aint[]){1}, MPI_INT, &odd);
    MPI_Type_commit(&before);
    MPI_Type_commit(&odd);
    MPI_Op_create(nothing, 1, &own_op);
    assert(MPI_Win_create(part, -1, 1, MPI_INFO_NULL, WORLD, &window) == MPI_ERR_SIZE);
    assert(MPI_Win_create(part, INT32_MAX, 1, MPI_INFO_NULL, WORLD, &window) == MPI_ERR_BUFFER);
    assert(MPI_Win_create(NULL, 4, 1, MPI_INFO_NULL, WORLD, &window) == MPI_ERR_BUFFER);
    assert(MPI_Win_create(part, 4, 0, MPI_INFO_NULL, WORLD, &window) == MPI_ERR_DISP);
    assert(MPI_Win_allocate_shared(4, 1, MPI_INFO_NULL, WORLD, &(void *){0}, &window) == MPI_ERR_RMA_SHARED);
    MPI_Win_create(part, (rank == 0 ? 8 : 4) * sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &window);
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);

    assert(MPI_Put(data, 1, MPI_INT, other, 0, 1, MPI_INT, window) == MPI_ERR_RMA_SYNC);
    assert(MPI_Win_unlock(other, window) == MPI_ERR_RMA_SYNC);
    assert(MPI_Win_complete(window) == MPI_ERR_RMA_SYNC);
    assert(MPI_Win_wait(window) == MPI_ERR_RMA_SYNC);
    MPI_Win_fence(0, window);
    assert(MPI_Rput(data, 1, MPI_INT, other, 0, 1, MPI_INT, window, &request) == MPI_ERR_RMA_SYNC);
    MPI_Win_lock(MPI_LOCK_SHARED, other, 0, window);
    assert(MPI_Win_lock(MPI_LOCK_SHARED, other, 0, window) == MPI_ERR_RMA_SYNC);
    assert(MPI_Put(data, 1, MPI_INT, rank, 0, 1, MPI_INT, window) == MPI_ERR_RMA_SYNC);
    assert(MPI_Win_free(&window) == MPI_ERR_RMA_SYNC);

    assert(MPI_Put(data, 1, MPI_INT, other, size - 1, 1, MPI_INT, window) == MPI_SUCCESS);
    assert(MPI_Put(data, 2, MPI_INT, other, size - 1, 2, MPI_INT, window) == MPI_ERR_RMA_RANGE);
    assert(MPI_Put(data, 2, MPI_INT, other, size - 1, 1, MPI_INT, window) == MPI_ERR_TRUNCATE);
    assert(MPI_Put(data, 1, MPI_INT, other, 0, 1, before, window) == MPI_ERR_RMA_RANGE);
    assert(MPI_Put(data, 1, MPI_INT, other, -1, 1, MPI_INT, window) == MPI_ERR_DISP);
    assert(MPI_Put(data, 1, MPI_INT, other, 1 << 30, 1, MPI_INT, window) == MPI_ERR_RMA_RANGE);
    assert(MPI_Put(data, 1, MPI_INT, 2, 0, 1, MPI_INT, window) == MPI_ERR_RANK);
    assert(MPI_Get(room, 1, MPI_INT, other, size, 1, MPI_INT, window) == MPI_ERR_RMA_RANGE);
    assert(MPI_Get(room, 1, MPI_INT, other, 0, 2, MPI_INT, window) == MPI_ERR_TRUNCATE);
    assert(MPI_Get(NULL, 1, MPI_INT, other, 0, 1, MPI_INT, window) == MPI_ERR_BUFFER);
    assert(MPI_Fetch_and_op(data, room, MPI_INT, other, size, MPI_SUM, window) == MPI_ERR_RMA_RANGE);
    assert(MPI_Compare_and_swap(data, data + 1, room, MPI_INT, other, size, window) == MPI_ERR_RMA_RANGE);
    assert(MPI_Compare_and_swap(data, data + 1, room, MPI_FLOAT, other, 0, window) == MPI_ERR_TYPE);
    assert(MPI_Accumulate(data, 1, MPI_INT, other, size, 1, MPI_INT, MPI_SUM, window) == MPI_ERR_RMA_RANGE);
    assert(MPI_Accumulate(data, 1, MPI_FLOAT, other, 0, 1, MPI_INT, MPI_SUM, window) == MPI_ERR_TYPE);
    assert(MPI_Accumulate(data, 1, MPI_INT, other, 0, 1, odd, MPI_SUM, window) == MPI_ERR_BUFFER);
    assert(MPI_Accumulate(data, 1, MPI_INT, other, 0, 1, MPI_INT, own_op, window) == MPI_ERR_OP);
    assert(MPI_Accumulate(&wide, 1, MPI_LONG_DOUBLE, other, 0, 1, MPI_LONG_DOUBLE, MPI_SUM, window) == MPI_ERR_OP);
    assert(MPI_Allreduce(data, room, 1, MPI_INT, MPI_REPLACE, WORLD) == MPI_ERR_OP);
#if __SIZEOF_LONG__ == 8
    assert(MPI_Put(data, 1, MPI_INT, other, 1L << 32, 1, MPI_INT, window) == MPI_ERR_RMA_RANGE);
#endif
    MPI_Win_unlock(other, window);
    assert(MPI_Win_free(&window) == MPI_SUCCESS);
}

/* No value of 64 bits is cut down to one that would be valid. */
static void wide_values(void) {
#if __SIZEOF_LONG__ == 8
    MPI_Aint beyond = (1L << 32) + 4;
    MPI_Datatype type;
    MPI_Win window;
    int *wild = (int *)((uintptr_t)data + (1UL << 32));
    assert(MPI_Send(wild, 1, MPI_INT, other, 0, WORLD) == MPI_ERR_BUFFER);
    assert(MPI_Allreduce((void *)0xffffffffUL, room, 1, MPI_CHAR, MPI_SUM, WORLD) == MPI_ERR_BUFFER);
    assert(MPI_Comm_rank(WORLD, wild) == MPI_ERR_ARG);
    assert(MPI_Type_get_extent(MPI_INT, (MPI_Aint *)wild, &beyond) == MPI_ERR_ARG);
    assert(MPI_Send((void *)64, 1, MPI_INT, other, 0, WORLD) == MPI_ERR_BUFFER);
    assert(MPI_Type_create_hvector(2, 1, beyond, MPI_INT, &type) == MPI_ERR_COUNT);
    assert(MPI_Type_create_hindexed_block(1, 1, &beyond, MPI_INT, &type) == MPI_ERR_COUNT);
    assert(MPI_Type_create_resized(MPI_INT, 0, beyond, &type) == MPI_ERR_COUNT);
    assert(MPI_Win_create(data, beyond, 1, MPI_INFO_NULL, WORLD, &window) == MPI_ERR_SIZE);
    /* A pointer that the call ignores may have any value. */
    assert(MPI_Gather(data, 1, MPI_INT, rank == 0 ? room : wild, 1, MPI_INT, 0, WORLD) == MPI_SUCCESS);
#endif
    /* A module whose long has 32 bits has this handle for MPI_LONG. */
    assert(MPI_Type_size(0x2000001b, room) == MPI_SUCCESS && room[0] == 4);
}

/* With one rank, MPICH 4.0 would ignore the displacement and write elsewhere. */
static void lone_allgatherv(void) {
    int sent = 7, got[5] = {0};
    MPI_Allgatherv(&sent, 1, MPI_INT, got + 4, (int[]){1}, (int[]){-3}, MPI_INT, MPI_COMM_SELF);
    assert(got[1] == 7 && got[4] == 0);
}

/* MPICH 4.0 would divide by the size of the empty member. */
static void empty_member(void) {
    long long sent = 5, got = 0;
    int position = 0;
    MPI_Datatype empty, type;
    MPI_Type_vector(8, 0, 1, MPI_INT, &empty);
    MPI_Type_create_struct(2, (int[]){2, 1}, (MPI_Aint[]){0, 0}, (MPI_Datatype[]){empty, MPI_LONG_LONG}, &type);
    MPI_Type_commit(&type);
    assert(MPI_Pack(&sent, 1, type, &got, sizeof got, &position, WORLD) == MPI_SUCCESS && got == 5);
}

/* MPICH 4.0 would divide by zero for this too. */
static void struct_elements(void) {
    int count;
    MPI_Datatype type;
    MPI_Status status;
    MPI_Type_create_struct(2, (int[]){1, 3}, (MPI_Aint[]){0, 4}, (MPI_Datatype[]){MPI_INT, MPI_FLOAT}, &type);
    MPI_Type_commit(&type);
    MPI_Sendrecv(data, 2, type, other, 0, room, 2, type, other, 0, WORLD, &status);
    assert(MPI_Get_elements(&status, type, &count) == MPI_SUCCESS && count == 8);
    MPI_Sendrecv(data, 1, MPI_INT, other, 0, room, 1, MPI_INT, other, 0, WORLD, &status);
    assert(MPI_Get_elements(&status, type, &count) == MPI_ERR_UNSUPPORTED_OPERATION);
}

static void objects(void) {
    MPI_Info info, freed;
    MPI_Group all, part;
    int key, flag;
    MPI_Info_create(&info);
    assert(MPI_Info_set(info, "", "value") == MPI_ERR_INFO_KEY);
    assert(MPI_Info_set(info, "key", NULL) == MPI_ERR_ARG);
    assert(MPI_Info_delete(info, "key") == MPI_ERR_INFO_NOKEY);
    freed = info;
    MPI_Info_free(&info);
    assert(MPI_Info_get_nkeys(freed, &flag) == MPI_ERR_INFO);
    MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, MPI_TYPE_NULL_DELETE_FN, &key, NULL);
    assert(MPI_Comm_set_attr(WORLD, key, data) == MPI_ERR_KEYVAL);
    assert(MPI_Comm_set_attr(WORLD, MPI_TAG_UB, data) == MPI_ERR_KEYVAL);
    assert(MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ABORT + 1) == MPI_ERR_ARG);
    MPI_Comm_group(WORLD, &all);
    assert(MPI_Group_range_incl(all, 1, (int[][3]){{0, 1, 0}}, &part) == MPI_ERR_ARG);
    assert(MPI_Group_range_incl(all, 1, (int[][3]){{0, INT32_MAX, 1}}, &part) == MPI_ERR_ARG);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    other = 1 - rank;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    mismatches();
    accesses();
    wide_values();
    lone_allgatherv();
    empty_member();
    struct_elements();
    objects();
    MPI_Finalize();
    if (rank == 0) puts("refused");
}
