/* Makes every one-sided call, and prints what it gives. */
#include "show.h"

/* Prints this rank's part of a window, once all accesses are over. */
static void show_part(const char *what, const int *part, MPI_Win window) {
    MPI_Barrier(WORLD);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window);
    memcpy(room, part, sizeof room);
    MPI_Win_unlock(rank, window);
    MPI_Barrier(WORLD);
    show(what);
}

static void show_attributes(const void *part, MPI_Win window) {
    void *base;
    MPI_Aint *bytes;
    int *unit, *flavor, *model;
    MPI_Group group;
    MPI_Win_get_attr(window, MPI_WIN_BASE, &base, &room[0]);
    MPI_Win_get_attr(window, MPI_WIN_SIZE, &bytes, &room[1]);
    MPI_Win_get_attr(window, MPI_WIN_DISP_UNIT, &unit, &room[2]);
    MPI_Win_get_attr(window, MPI_WIN_CREATE_FLAVOR, &flavor, &room[3]);
    MPI_Win_get_attr(window, MPI_WIN_MODEL, &model, &room[4]);
    MPI_Win_get_group(window, &group);
    MPI_Group_size(group, &room[5]);
    MPI_Group_free(&group);
    printf("%d %ld %d %d %d ", base == part, (long)*bytes, *unit, *flavor, *model == MPI_WIN_UNIFIED);
    show("attributes");
}

static void fences(int *part, MPI_Win window) {
    MPI_Datatype evens;
    MPI_Type_vector(3, 1, 2, MPI_INT, &evens);
    MPI_Type_commit(&evens);
    MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
    MPI_Put(data, 3, MPI_INT, next, 1, 3, MPI_INT, window);
    MPI_Put(data, 3, MPI_INT, last, INTS - 5, 1, evens, window);
    MPI_Put(data, 3, MPI_INT, MPI_PROC_NULL, 0, 3, MPI_INT, window);
    MPI_Accumulate(data, 1, evens, 0, 8, 3, MPI_INT, MPI_SUM, window);
    MPI_Accumulate(data, 3, MPI_INT, 1, 12, 1, evens, MPI_MAX, window);
    MPI_Win_fence(0, window);
    MPI_Get(room, 1, evens, next, 1, 3, MPI_INT, window);
    MPI_Type_free(&evens);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    show("got");
    show_part("fence", part, window);
}

static void neighbours(int *part, MPI_Win window) {
    MPI_Group all, source, target;
    MPI_Comm_group(WORLD, &all);
    MPI_Group_incl(all, 1, &last, &source);
    MPI_Group_incl(all, 1, &next, &target);
    for (int tests = 0; tests < 2; tests++) {
        int is_over = 0;
        MPI_Win_post(source, 0, window);
        MPI_Win_start(target, 0, window);
        MPI_Put(data + 7, 1, MPI_INT, next, 4 + tests, 1, MPI_INT, window);
        MPI_Win_complete(window);
        if (!tests) MPI_Win_wait(window);
        while (tests && !is_over) MPI_Win_test(window, &is_over);
    }
    show_part("neighbours", part, window);
}

static void locks(int *part, MPI_Win window) {
    int one = 1, ticket, expected = 0, found, wins;
    MPI_Request requests[4];
    MPI_Win_lock(MPI_LOCK_SHARED, 2, 0, window);
    MPI_Fetch_and_op(&one, &ticket, MPI_INT, 2, 6, MPI_SUM, window);
    MPI_Compare_and_swap(&one, &expected, &found, MPI_INT, 2, 7, window);
    MPI_Win_flush_local(2, window);
    MPI_Win_unlock(2, window);
    wins = found == 0;
    MPI_Allreduce(&ticket, &room[0], 1, MPI_INT, MPI_SUM, WORLD);
    MPI_Allreduce(&wins, &room[1], 1, MPI_INT, MPI_SUM, WORLD);

    MPI_Win_lock_all(MPI_MODE_NOCHECK, window);
    MPI_Get_accumulate(data + 5, 2, MPI_INT, room + 2, 2, MPI_INT, next, 1, 2, MPI_INT, MPI_REPLACE, window);
    MPI_Win_flush(next, window);
    MPI_Get_accumulate(NULL, 0, MPI_INT, room + 4, 2, MPI_INT, next, 1, 2, MPI_INT, MPI_NO_OP, window);
    MPI_Win_flush_local_all(window);
    MPI_Rput(data + 9, 1, MPI_INT, next, 0, 1, MPI_INT, window, &requests[0]);
    MPI_Rget(room + 6, 2, MPI_INT, next, 4, 2, MPI_INT, window, &requests[1]);
    MPI_Raccumulate(data, 2, MPI_INT, 0, 17, 2, MPI_INT, MPI_BXOR, window, &requests[2]);
    MPI_Rget_accumulate(data + 2, 1, MPI_INT, room + 8, 1, MPI_INT, last, 3, 1, MPI_INT, MPI_PROD, window, &requests[3]);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    MPI_Rput(data, 1, MPI_INT, MPI_PROC_NULL, 0, 1, MPI_INT, window, &requests[0]);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    MPI_Win_flush_all(window);
    MPI_Win_unlock_all(window);
    show("fetched");
    show_part("locks", part, window);
}

static void use(int *part, MPI_Win window) {
    memset(part, 0, sizeof room);
    show_attributes(part, window);
    fences(part, window);
    neighbours(part, window);
    locks(part, window);
    MPI_Win_free(&window);
    printf("freed %d\n", window == MPI_WIN_NULL);
}

/* Each rank has its own size and unit, and the ranks compute on pairs and on 64-bit integers. */
static void different_parts(void) {
    struct { double value; int index; } best = {-1, -1}, own = {rank % 2 + 0.5, rank};
    long long sum[2] = {0, 0}, large = 1LL << 40;
    MPI_Win window;
    if (rank == 0) MPI_Win_create(&best, sizeof best, 1, MPI_INFO_NULL, WORLD, &window);
    if (rank == 1) MPI_Win_create(sum, sizeof sum, sizeof *sum, MPI_INFO_NULL, WORLD, &window);
    if (rank == 2) MPI_Win_create(NULL, 0, 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_fence(0, window);
    MPI_Accumulate(&own, 1, MPI_DOUBLE_INT, 0, 0, 1, MPI_DOUBLE_INT, MPI_MAXLOC, window);
    MPI_Accumulate(&large, 1, MPI_LONG_LONG, 1, 1, 1, MPI_LONG_LONG, MPI_SUM, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    printf("best %g at %d, sum %lld\n", best.value, best.index, sum[1]);
}

/* The ranks of a node read and write each other's parts directly. The first rank's part is empty. */
static void shared_memory(void) {
    MPI_Comm node;
    MPI_Win window;
    MPI_Aint bytes;
    int node_rank, node_size, *own, *other;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &node_rank);
    MPI_Comm_size(node, &node_size);
    int count = node_rank == 0 && node_size > 1 ? 0 : 50000;
    MPI_Win_allocate_shared(count * sizeof(int), sizeof(int), MPI_INFO_NULL, node, &own, &window);
    MPI_Win_shared_query(window, MPI_PROC_NULL, &bytes, &room[0], &other);
    room[1] = bytes;
    MPI_Win_lock_all(0, window);
    for (int i = 0; i < count; i++) own[i] = 1000000 * rank + i;
    MPI_Win_sync(window);
    MPI_Barrier(node);
    MPI_Win_sync(window);
    room[2] = other[50000 * (node_size > 1 ? node_size - 1 : 1) - 1];
    MPI_Win_shared_query(window, node_size - 1, &bytes, &room[3], &other);
    if (node_rank == 0) other[7] = 77;
    MPI_Win_sync(window);
    MPI_Barrier(node);
    MPI_Get(&room[4], 2, MPI_INT, node_size - 1, 7, 2, MPI_INT, window);
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    MPI_Comm_free(&node);
    show("shared");
}

int main(int argc, char **argv) {
    static int created[INTS];
    int *allocated;
    MPI_Win window;
    start(argc, argv);
    MPI_Win_create(created, sizeof created, sizeof(int), MPI_INFO_NULL, WORLD, &window);
    use(created, window);
    MPI_Win_allocate(sizeof room, sizeof(int), MPI_INFO_NULL, WORLD, &allocated, &window);
    use(allocated, window);
    different_parts();
    /* The second window reuses the memory of the first. */
    shared_memory();
    shared_memory();
    return finish();
}
