/* Puts random datatypes at the two ends of a guest's memory, with a model that lists their bytes. One byte too far must
 * be refused by every call. The furthest that is taken must work: beyond it lie guard pages, where the library would crash.
 *
 *     edges.wasm SEED CASES
 */
#include <assert.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
enum { BYTES_MAX = 4000, PAGE = 65536, RANKS_MAX = 4 };
/* A guest with 64-bit pointers has a null page. */
enum { LOWEST_ADDRESS = sizeof(void *) == 8 ? PAGE : 1 };
struct type { MPI_Datatype handle; int size, extent, bytes[BYTES_MAX]; };
static int rank, ranks;
static MPI_Win window;
static char plain[RANKS_MAX * 3 * BYTES_MAX];

static int between(int low, int high) { return low + rand() % (high - low + 1); }

static void add(struct type *new, const struct type *old, int length, int offset) {
    for (int nth = 0; nth < length; nth++)
        for (int i = 0; i < old->size; i++) new->bytes[new->size++] = offset + nth * old->extent + old->bytes[i];
}

static struct type random_type(int depth) {
    struct type new = {0};
    if (depth == 0) {
        int size = 1 << between(0, 3);
        new.handle = size == 1 ? MPI_CHAR : size == 2 ? MPI_SHORT : size == 4 ? MPI_INT : MPI_DOUBLE;
        for (new.extent = size; new.size < size; new.size++) new.bytes[new.size] = new.size;
        return new;
    }
    struct type old = random_type(depth - 1), other = random_type(0);
    int count = between(1, 2), lengths[] = {between(1, 3), between(0, 2)}, steps[] = {between(-4, 4), between(-4, 4)};
    MPI_Aint offsets[] = {8 * between(-9, 9), 8 * between(-9, 9)}, low, extent;
    switch (between(0, 5)) {
    case 0:
        add(&new, &old, lengths[0], 0);
        MPI_Type_contiguous(lengths[0], old.handle, &new.handle);
        break;
    case 1:
        for (int i = 0; i < count; i++) add(&new, &old, lengths[0], i * steps[0] * old.extent);
        MPI_Type_vector(count, lengths[0], steps[0], old.handle, &new.handle);
        break;
    case 2:
        for (int i = 0; i < count; i++) add(&new, &old, lengths[i], steps[i] * old.extent);
        MPI_Type_indexed(count, lengths, steps, old.handle, &new.handle);
        break;
    case 3:
        for (int i = 0; i < count; i++) add(&new, i ? &other : &old, lengths[i], offsets[i]);
        MPI_Type_create_struct(count, lengths, offsets, (MPI_Datatype[]){old.handle, other.handle}, &new.handle);
        break;
    case 4:
        add(&new, &old, 1, 0);
        MPI_Type_create_resized(old.handle, offsets[0], between(0, 1) ? old.size : 8 * between(1, 9), &new.handle);
        break;
    default:
        for (int i = 0; i < count; i++) add(&new, &old, lengths[0], (4 * i + 5) * old.extent);
        MPI_Type_create_subarray(2, (int[]){3, 4}, (int[]){count, lengths[0]}, (int[]){1, 1}, MPI_ORDER_C, old.handle, &new.handle);
    }
    if (depth > 1) MPI_Type_free(&old.handle);
    assert(MPI_Type_get_extent(new.handle, &low, &extent) == MPI_SUCCESS);
    new.extent = extent;
    return new;
}

static void keep(void *given, void *changed, int *count, MPI_Datatype *type) {}

/* The buffer has `each` elements for every rank. Only the root looks at some, so only it makes those calls to be refused. */
static void use(char *at, int each, const struct type *t, int expected) {
    int all = each * ranks, bytes = each * t->size, position = 0, counts[RANKS_MAX], offsets[RANKS_MAX], sizes[RANKS_MAX], places[RANKS_MAX];
    int next = (rank + 1) % ranks, last = (rank + ranks - 1) % ranks;
    MPI_Datatype type = t->handle;
    MPI_Request request;
    MPI_Op op;
    for (int i = 0; i < ranks; i++) counts[i] = each, offsets[i] = (ranks - 1 - i) * each, sizes[i] = bytes, places[i] = i * bytes;
    int byte_offsets[RANKS_MAX];
    MPI_Datatype types[RANKS_MAX], byte_types[RANKS_MAX];
    for (int i = 0; i < ranks; i++) byte_offsets[i] = offsets[i] * t->extent, types[i] = type, byte_types[i] = MPI_BYTE;
#define CHECK(call) assert(call == expected)
    CHECK(MPI_Unpack(plain, sizeof plain, &position, at, all, type, WORLD));
    CHECK(MPI_Sendrecv(at, all, type, next, 0, plain, sizeof plain, MPI_BYTE, last, 0, WORLD, MPI_STATUS_IGNORE));
    CHECK(MPI_Sendrecv(plain, bytes * ranks, MPI_BYTE, next, 0, at, all, type, last, 0, WORLD, MPI_STATUS_IGNORE));
    CHECK(MPI_Sendrecv_replace(at, all, type, next, 0, last, 0, WORLD, MPI_STATUS_IGNORE));
    CHECK(MPI_Bcast(at, all, type, 0, WORLD));
    CHECK(MPI_Allgather(plain, bytes, MPI_BYTE, at, each, type, WORLD));
    CHECK(MPI_Allgatherv(plain, bytes, MPI_BYTE, at, counts, offsets, type, WORLD));
    CHECK(MPI_Alltoall(at, each, type, plain, bytes, MPI_BYTE, WORLD));
    CHECK(MPI_Alltoall(MPI_IN_PLACE, 0, type, at, each, type, WORLD));
    CHECK(MPI_Alltoallv(at, counts, offsets, type, plain, sizes, places, MPI_BYTE, WORLD));
    CHECK(MPI_Alltoallv(plain, sizes, places, MPI_BYTE, at, counts, offsets, type, WORLD));
    MPI_Op_create(keep, 1, &op);
    CHECK(MPI_Allreduce(MPI_IN_PLACE, at, all, type, op, WORLD));
    CHECK(MPI_Scan(MPI_IN_PLACE, at, all, type, op, WORLD));
    CHECK(MPI_Reduce_scatter_block(MPI_IN_PLACE, at, each, type, op, WORLD));
    CHECK(MPI_Reduce_scatter(MPI_IN_PLACE, at, counts, type, op, WORLD));
    if (expected == MPI_SUCCESS || rank == 0) {
        CHECK(MPI_Reduce(rank ? at : MPI_IN_PLACE, at, all, type, op, 0, WORLD));
        CHECK(MPI_Gather(plain, bytes, MPI_BYTE, at, each, type, 0, WORLD));
        CHECK(MPI_Gatherv(plain, bytes, MPI_BYTE, at, counts, offsets, type, 0, WORLD));
        CHECK(MPI_Scatter(at, each, type, plain, bytes, MPI_BYTE, 0, WORLD));
        CHECK(MPI_Scatterv(at, counts, offsets, type, plain, bytes, MPI_BYTE, 0, WORLD));
    }
#define CHECK_STARTED(call) CHECK(call), assert(expected != MPI_SUCCESS || MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS)
    CHECK_STARTED(MPI_Ibcast(at, all, type, 0, WORLD, &request));
    CHECK_STARTED(MPI_Iallgatherv(plain, bytes, MPI_BYTE, at, counts, offsets, type, WORLD, &request));
    CHECK_STARTED(MPI_Ialltoallv(MPI_IN_PLACE, NULL, NULL, type, at, counts, offsets, type, WORLD, &request));
    CHECK_STARTED(MPI_Ialltoallw(at, counts, byte_offsets, types, plain, sizes, places, byte_types, WORLD, &request));
    CHECK_STARTED(MPI_Iallreduce(MPI_IN_PLACE, at, all, type, op, WORLD, &request));
    MPI_Op_free(&op);
    if (expected == MPI_SUCCESS) return;
    CHECK(MPI_Send(at, all, type, next, 0, WORLD));
    CHECK(MPI_Recv(at, all, type, last, 0, WORLD, MPI_STATUS_IGNORE));
    CHECK(MPI_Isend(at, all, type, next, 0, WORLD, &request));
    CHECK(MPI_Recv_init(at, all, type, last, 0, WORLD, &request));
}

/* The window covers all of every rank's memory, so an address is a displacement from the lowest one. */
static void use_as_target(long at, int count, const struct type *t, int expected) {
    int next = (rank + 1) % ranks, bytes = count * t->size;
    if (at < LOWEST_ADDRESS) return;
    MPI_Win_fence(0, window);
    CHECK(MPI_Put(plain, bytes, MPI_BYTE, next, at - LOWEST_ADDRESS, count, t->handle, window));
    MPI_Win_fence(0, window);
    CHECK(MPI_Get(plain, bytes, MPI_BYTE, next, at - LOWEST_ADDRESS, count, t->handle, window));
    MPI_Win_fence(0, window);
}

/* Says whether the check was exact. It asks for more room where a type's parts overlap. */
static int try_at_edge(const struct type *t, int each, int inward) {
    int low = t->bytes[0], high = low, position, all = each * ranks;
    for (int i = 0; i < t->size; i++) low = t->bytes[i] < low ? t->bytes[i] : low, high = t->bytes[i] > high ? t->bytes[i] : high;
    long edge = inward > 0 ? LOWEST_ADDRESS - low : __builtin_wasm_memory_size(0) * PAGE - 1 - high - (all - 1) * t->extent, at = edge;
    /* An address has no sign, and the largest is MPI_IN_PLACE. */
    if (edge < 1) return 1;
    use((char *)edge - inward, each, t, MPI_ERR_BUFFER);
    use_as_target(edge - inward, all, t, MPI_ERR_RMA_RANGE);
    while (position = 0, MPI_Pack((char *)at, all, t->handle, plain, sizeof plain, &position, WORLD) == MPI_ERR_BUFFER) at += inward;
    assert(position == all * t->size);
    use((char *)at, each, t, MPI_SUCCESS);
    use_as_target(at, all, t, MPI_SUCCESS);
    return at == edge;
}

int main(int argc, char **argv) {
    int cases = atoi(argv[2]), exact = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    srand(atoi(argv[1]));
    /* The copies for operations come from the heap, which must stay below the top. The bottom is the stack's far end. */
    void *volatile heap = malloc(256 * PAGE);
    free(heap);
    __builtin_wasm_memory_grow(0, 64);
    MPI_Win_create((void *)LOWEST_ADDRESS, __builtin_wasm_memory_size(0) * PAGE - LOWEST_ADDRESS, 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    for (int i = 0; i < cases; i++) {
        struct type t = random_type(between(1, 3));
        MPI_Type_commit(&t.handle);
        exact += try_at_edge(&t, between(1, 3), -1) & try_at_edge(&t, between(1, 3), 1);
        MPI_Type_free(&t.handle);
    }
    MPI_Win_free(&window);
    if (rank == 0) printf("%d exact\n", exact);
    return MPI_Finalize();
}
