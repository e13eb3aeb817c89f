/* One rank calls the runner's imports at random, with arguments good and bad. Each call must give success or a class of
 * error, and the runner must live. It prints the calls that were never taken or never refused, which would show nothing.
 *
 *     wild.wasm SEED CALLS [loud]
 */
#include <limits.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PAGE = 65536, KEPT = 24, LISTED = 16 };
#define ADDRESS(pointer) ((int)(uintptr_t)(pointer))
#define PICK(...) ((int[]){__VA_ARGS__}[rand() % (sizeof(int[]){__VA_ARGS__} / sizeof(int))])

/* A letter for each argument: buffer to read or write, number, peer, peer that cannot block, zero, list, order, answer, status.
 * A window's memory is m, a size or a displacement there is k, and a type of lock is y.
 * Type, communicator, group, operation, request and window are t, c, g, o, r and v; as a capital the call makes one, and
 * after * it takes a pointer to some. */
#define EACH_CALL(CALL) \
    CALL(Send, 6, "bntxnc") CALL(Recv, 7, "wntxncs") CALL(Sendrecv, 12, "bntxnwntxncs") \
    CALL(Sendrecv_replace, 9, "wntxnxncs") CALL(Isend, 7, "bntpzcR") CALL(Issend, 7, "bntpzcR") CALL(Irecv, 7, "wntpzcR") \
    CALL(Send_init, 7, "bntpzcR") CALL(Recv_init, 7, "wntpzcR") CALL(Probe, 4, "xncs") CALL(Iprobe, 5, "pzcas") \
    CALL(Get_count, 3, "lta") CALL(Test_cancelled, 2, "la") CALL(Test, 3, "*ras") CALL(Testall, 4, "n*ras") \
    CALL(Testany, 5, "n*raas") CALL(Testsome, 5, "n*raas") CALL(Start, 1, "*r") CALL(Startall, 2, "n*r") \
    CALL(Cancel, 1, "*r") CALL(Request_free, 1, "*r") CALL(Pack, 7, "bntwnlc") CALL(Unpack, 7, "bnlwntc") \
    CALL(Pack_size, 4, "ntca") CALL(Barrier, 1, "c") CALL(Bcast, 5, "wntzc") CALL(Gather, 8, "bntwntzc") \
    CALL(Gatherv, 9, "bntwlltzc") CALL(Scatter, 8, "bntwntzc") CALL(Scatterv, 9, "blltwntzc") CALL(Allgather, 7, "bntwntc") \
    CALL(Allgatherv, 8, "bntwlltc") CALL(Alltoall, 7, "bntwntc") CALL(Alltoallv, 9, "blltwlltc") CALL(Reduce, 7, "bwntozc") \
    CALL(Allreduce, 6, "bwntoc") CALL(Scan, 6, "bwntoc") CALL(Exscan, 6, "bwntoc") CALL(Reduce_scatter, 6, "bwltoc") \
    CALL(Reduce_scatter_block, 6, "bwntoc") CALL(Reduce_local, 5, "bwnto") CALL(Type_contiguous, 3, "ntT") \
    CALL(Type_vector, 5, "nnntT") CALL(Type_create_hvector, 5, "nnntT") CALL(Type_indexed, 5, "nlltT") \
    CALL(Type_create_hindexed, 5, "nlltT") CALL(Type_create_indexed_block, 5, "nnltT") \
    CALL(Type_create_hindexed_block, 5, "nnltT") CALL(Type_create_struct, 5, "nll*tT") \
    CALL(Type_create_subarray, 7, "nllldtT") CALL(Type_create_resized, 4, "tnnT") CALL(Type_dup, 2, "tT") \
    CALL(Type_commit, 1, "*t") CALL(Type_free, 1, "*t") CALL(Type_size, 2, "ta") CALL(Type_get_extent, 3, "taa") \
    CALL(Comm_rank, 2, "ca") CALL(Comm_compare, 3, "cca") CALL(Comm_dup, 2, "cC") CALL(Comm_split, 4, "cnnC") \
    CALL(Comm_split_type, 5, "cnnzC") CALL(Comm_create, 3, "cgC") CALL(Comm_create_group, 4, "cgnC") \
    CALL(Comm_free, 1, "*c") CALL(Comm_group, 2, "cG") CALL(Group_rank, 2, "ga") CALL(Group_incl, 4, "gnlG") \
    CALL(Group_excl, 4, "gnlG") CALL(Group_union, 3, "ggG") CALL(Group_compare, 3, "gga") \
    CALL(Group_intersection, 3, "ggG") CALL(Group_difference, 3, "ggG") CALL(Group_translate_ranks, 5, "gnlga") \
    CALL(Group_free, 1, "*g") CALL(Dims_create, 3, "nnl") CALL(Cart_create, 6, "cnllnC") CALL(Cart_sub, 3, "clC") \
    CALL(Cart_get, 5, "cnaaa") CALL(Cart_coords, 4, "czna") CALL(Cart_rank, 3, "cla") CALL(Cart_shift, 5, "cznaa") \
    CALL(Topo_test, 2, "ca") CALL(Error_string, 3, "naa") CALL(Get_processor_name, 2, "aa") \
    CALL(Alltoallw, 9, "bll*twll*tc") CALL(Ibarrier, 2, "cR") CALL(Ibcast, 6, "wntzcR") CALL(Igather, 9, "bntwntzcR") \
    CALL(Igatherv, 10, "bntwlltzcR") CALL(Iscatter, 9, "bntwntzcR") CALL(Iscatterv, 10, "blltwntzcR") \
    CALL(Iallgather, 8, "bntwntcR") CALL(Iallgatherv, 9, "bntwlltcR") CALL(Ialltoall, 8, "bntwntcR") \
    CALL(Ialltoallv, 10, "blltwlltcR") CALL(Ialltoallw, 10, "bll*twll*tcR") CALL(Ireduce, 8, "bwntozcR") \
    CALL(Iallreduce, 7, "bwntocR") CALL(Iscan, 7, "bwntocR") CALL(Iexscan, 7, "bwntocR") \
    CALL(Ireduce_scatter, 7, "bwltocR") CALL(Ireduce_scatter_block, 7, "bwntocR") CALL(Get_elements, 3, "lta") \
    CALL(Request_get_status, 3, "ras") CALL(Op_commutative, 2, "oa") CALL(Win_create, 5, "mkncV") CALL(Win_free, 1, "*v") \
    CALL(Win_fence, 2, "zv") CALL(Win_lock, 4, "yzzv") CALL(Win_unlock, 2, "zv") CALL(Win_lock_all, 2, "zv") \
    CALL(Win_unlock_all, 1, "v") CALL(Win_flush, 2, "zv") CALL(Win_flush_local_all, 1, "v") CALL(Win_sync, 1, "v") \
    CALL(Win_get_group, 2, "vG") CALL(Put, 9, "bntzkzntv") CALL(Rput, 10, "bntzkzntvR") CALL(Get, 9, "wntzkzntv") \
    CALL(Rget, 10, "wntzkzntvR") CALL(Accumulate, 10, "bntzkzntov") CALL(Raccumulate, 11, "bntzkzntovR") \
    CALL(Get_accumulate, 13, "bntwntzkzntov") CALL(Rget_accumulate, 14, "bntwntzkzntovR") CALL(Fetch_and_op, 8, "bwtzkzov") \
    CALL(Compare_and_swap, 8, "bbwtzkzv")

#define INTS_1 int
#define INTS_2 int, INTS_1
#define INTS_3 int, INTS_2
#define INTS_4 int, INTS_3
#define INTS_5 int, INTS_4
#define INTS_6 int, INTS_5
#define INTS_7 int, INTS_6
#define INTS_8 int, INTS_7
#define INTS_9 int, INTS_8
#define INTS_10 int, INTS_9
#define INTS_11 int, INTS_10
#define INTS_12 int, INTS_11
#define INTS_13 int, INTS_12
#define INTS_14 int, INTS_13
#define DECLARE(name, count, letters) \
    __attribute__((import_module("turno_mpi"), import_name("MPI_" #name))) int runner_##name(INTS_##count);
#define DESCRIBE(name, count, letters) {#name, (void (*)(void))runner_##name, letters},
EACH_CALL(DECLARE)
DECLARE(Win_set_errhandler, 2, )
static struct { const char *name; void (*function)(void); const char *letters; int taken, refused; } calls[] = {EACH_CALL(DESCRIBE)};
enum { CALLS = sizeof calls / sizeof *calls };
static int top, at_top, kept[128][KEPT], lists[14][LISTED], answers[1000];

static int is_bad(void) { return rand() % 16 == 0; }
static int bad_number(void) { return PICK(-1, -2, -7, INT_MIN, INT_MAX, INT_MAX / 4 + 1, 1 << 30, -(1 << 30), MPI_UNDEFINED); }
static int bad_pointer(void) { return PICK(0, -1, -4, top, top - 1, top - 3, top + PAGE, INT_MAX, INT_MIN); }
static int number(void) { return is_bad() ? bad_number() : PICK(0, 1, 1, 1, 2, 3, 8); }

/* A bad one is stale, of another kind, or the library's own. */
static int handle(int kind) {
    if (is_bad()) return PICK(0, 0x44000000, 0x4c000405, rand(), kept[PICK('t', 'c', 'g', 'r')][rand() % KEPT] ^ rand() % 2 << 17);
    if (kind == 't' && rand() % 2) return PICK(MPI_INT, MPI_INT, MPI_INT8_T + rand() % (MPI_LONG_DOUBLE_INT - MPI_INT8_T + 1));
    if (kind == 'c' && rand() % 2) return PICK(MPI_COMM_WORLD, MPI_COMM_SELF);
    return kind == 'o' ? PICK(kept['o'][0], MPI_MAX + rand() % 14) : kept[kind][rand() % KEPT];
}

static int argument(int letter, int *list) {
    switch (letter) {
    case 'b': case 'w':
        /* The two kinds lie apart, since MPICH aborts if they overlap. The seed says which is at the memory's end. */
        if (letter != at_top) return is_bad() ? PICK(0, -1, top, INT_MIN) : top / 2 + PICK(0, rand() % 1000);
        return is_bad() ? bad_pointer() : top - PICK(16, 64, 8 * (rand() % 1000), rand() % 1000, 8 * PAGE);
    case 'm': return is_bad() ? PICK(0, -1, top, INT_MIN) : top / 4 * 3;
    case 'k': return is_bad() ? bad_number() : PICK(0, 0, 1, 8, 64, 64, PAGE);
    case 'y': return is_bad() ? number() : PICK(MPI_LOCK_SHARED, MPI_LOCK_EXCLUSIVE);
    case 'n': return number();
    case 'p': return is_bad() ? bad_number() : 0;
    case 'x': return PICK(MPI_PROC_NULL, MPI_PROC_NULL, 1, -3, INT_MAX);
    case 'z': return is_bad() ? number() : 0;
    case 'd': return is_bad() ? number() : PICK(MPI_ORDER_C, MPI_ORDER_FORTRAN);
    case 's': case 'a': return is_bad() ? bad_pointer() : ADDRESS(answers);
    case 'T': case 'C': case 'G': case 'R': case 'V': return is_bad() ? bad_pointer() : ADDRESS(list);
    case 'l':
        for (int i = 0; i < LISTED; i++) list[i] = number();
        return is_bad() ? bad_pointer() : ADDRESS(list);
    default: return handle(letter);
    }
}

static int matching(int letter) { return letter == 't' ? MPI_INT : letter == 'o' ? MPI_SUM : letter == 'n' ? 1 : PICK(0, 64); }

static int call(void (*f)(void), int count, const int *a) {
#define ARGUMENTS_1 a[0]
#define ARGUMENTS_2 ARGUMENTS_1, a[1]
#define ARGUMENTS_3 ARGUMENTS_2, a[2]
#define ARGUMENTS_4 ARGUMENTS_3, a[3]
#define ARGUMENTS_5 ARGUMENTS_4, a[4]
#define ARGUMENTS_6 ARGUMENTS_5, a[5]
#define ARGUMENTS_7 ARGUMENTS_6, a[6]
#define ARGUMENTS_8 ARGUMENTS_7, a[7]
#define ARGUMENTS_9 ARGUMENTS_8, a[8]
#define ARGUMENTS_10 ARGUMENTS_9, a[9]
#define ARGUMENTS_11 ARGUMENTS_10, a[10]
#define ARGUMENTS_12 ARGUMENTS_11, a[11]
#define ARGUMENTS_13 ARGUMENTS_12, a[12]
#define ARGUMENTS_14 ARGUMENTS_13, a[13]
#define CASE(n) case n: return ((int (*)(INTS_##n))f)(ARGUMENTS_##n);
    switch (count) {
        CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) CASE(7) CASE(8) CASE(9) CASE(10) CASE(11) CASE(12) CASE(13) CASE(14)
    }
    abort();
}

/* In place of an older one. A large type would take long to commit, and could reach this program's own data. */
static void keep(int kind, int new) {
    int *place = &kept[kind][rand() % KEPT], size;
    MPI_Aint low, reach;
    if (kind == 't') {
        MPI_Type_size(new, &size), MPI_Type_get_true_extent(new, &low, &reach);
        if (size > PAGE || (reach > PAGE && reach < 1 << 29)) place = &new;
        if (place != &new && !is_bad()) MPI_Type_commit(&new);
        MPI_Type_free(place);
    }
    if (kind == 'c') MPI_Comm_free(place);
    /* A window in an epoch cannot be freed, and there may be only so many. */
    if (kind == 'v' && runner_Win_free(ADDRESS(place)) == MPI_ERR_RMA_SYNC) runner_Win_free(ADDRESS(&new)), new = *place;
    if (kind == 'v') runner_Win_set_errhandler(new, MPI_ERRORS_RETURN);
    if (kind == 'g') MPI_Group_free(place);
    *place = new;
}

static void nothing(void *given, void *changed, int *count, MPI_Datatype *type) {}

int main(int argc, char **argv) {
    MPI_Request request;
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Op_create(nothing, 0, &kept['o'][0]);
    srand(atoi(argv[1]));
    at_top = atoi(argv[1]) % 2 ? 'b' : 'w';
    void *volatile heap = malloc(256 * PAGE);
    free(heap);
    top = (__builtin_wasm_memory_grow(0, 1000) + 1000) * PAGE;
    for (int left = atoi(argv[2]); left > 0; left--) {
        int which = rand() % CALLS, given[14], count = 0, made = 0;
        /* A call with several buffers is rarely valid unless their counts and types match. */
        int is_matching = rand() % 4 == 0;
        for (const char *letter = calls[which].letters; *letter; letter++, count++) {
            if (*letter == '*') letter++, given[count] = is_bad() ? bad_pointer() : ADDRESS(&kept[(int)*letter][rand() % (KEPT - 8)]);
            else if (is_matching && strchr("ntok", *letter)) given[count] = matching(*letter);
            else given[count] = argument(*letter, lists[count]);
            made = *letter < 'a' && given[count] == ADDRESS(lists[count]) ? *letter - 'A' + 'a' : 0;
        }
        /* A receive takes only whole elements, or MPICH aborts. So a message's tag is the size of its elements. */
        if (strstr(calls[which].letters, "ntpz") && given[4] >= MPI_ANY_TAG) MPI_Type_size(given[2], &given[4]);
        if (argc > 3) fprintf(stderr, "%s %x %x %x %x %x\n", calls[which].name, given[0], given[1], given[2], given[3], given[4]);
        int code = call(calls[which].function, count, given);
        if (code < 0 || code > MPI_ERR_LASTCODE) return printf("%s gave %d\n", calls[which].name, code), 1;
        ++*(code ? &calls[which].refused : &calls[which].taken);
        /* This lets the guest compute for the non-blocking reductions. */
        if (left % 64 == 0) MPI_Ibarrier(MPI_COMM_SELF, &request), MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (!code && made) keep(made, lists[count - 1][0]);
    }
    for (int i = 0; i < CALLS; i++)
        if (!calls[i].taken || !calls[i].refused) printf("%s: %d taken, %d refused\n", calls[i].name, calls[i].taken, calls[i].refused);
}
