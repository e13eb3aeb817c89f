/* Makes every non-blocking collective, and prints what it gives. */
#include "show.h"

static MPI_Request request;
static int counts[] = {1, 0, 3}, offsets[] = {7, 0, 2};

static void wait_and_show(const char *what) {
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    show(what);
}

/* Returns the receive buffer, which holds this rank's data if the call is in place. */
static int *receiver(const void *sender) { return sender == MPI_IN_PLACE ? own_data() : room; }

static void moves(const void *own) {
    const void *roots = rank == 2 ? own : data;
    void *kept = roots == MPI_IN_PLACE ? MPI_IN_PLACE : room;
    int each[] = {rank + 1, rank + 2, rank + 3}, spread[] = {12, 0, 6}, bytes[] = {48, 0, 24};
    MPI_Datatype types[RANKS];
    /* MPICH 4.0 fails in place if the types differ, so there would be no native result. */
    for (int i = 0; i < RANKS; i++) types[i] = (rank + i) % 2 && own != MPI_IN_PLACE ? MPI_SHORT : MPI_INT;

    MPI_Ibcast(own_data(), 5, MPI_INT, 1, WORLD, &request);
    wait_and_show("bcast");
    MPI_Igather(roots, 2, MPI_INT, receiver(own), 2, MPI_INT, 2, WORLD, &request);
    wait_and_show("gather");
    MPI_Igatherv(roots, counts[rank], MPI_INT, receiver(own), counts, offsets, MPI_INT, 2, WORLD, &request);
    wait_and_show("gatherv");
    MPI_Iscatter(data, 2, MPI_INT, kept, 2, MPI_INT, 2, WORLD, &request);
    wait_and_show("scatter");
    MPI_Iscatterv(data, counts, offsets, MPI_INT, kept, counts[rank], MPI_INT, 2, WORLD, &request);
    wait_and_show("scatterv");
    MPI_Iallgather(own, 2, MPI_INT, receiver(own), 2, MPI_INT, WORLD, &request);
    wait_and_show("allgather");
    MPI_Iallgatherv(own, counts[rank], MPI_INT, receiver(own), counts, offsets, MPI_INT, WORLD, &request);
    wait_and_show("allgatherv");
    MPI_Ialltoall(own, 2, MPI_INT, receiver(own), 2, MPI_INT, WORLD, &request);
    wait_and_show("alltoall");
    MPI_Ialltoallv(own, each, spread, MPI_INT, receiver(own), each, spread, MPI_INT, WORLD, &request);
    wait_and_show("alltoallv");
    MPI_Ialltoallw(own, each, bytes, types, receiver(own), each, bytes, types, WORLD, &request);
    wait_and_show("alltoallw");
    MPI_Alltoallw(own, each, bytes, types, receiver(own), each, bytes, types, WORLD);
    show("blocking alltoallw");
}

/* Waits for a reduction, and prints only the `defined` ints that MPI defines on this rank. */
static void show_reduced(const char *what, int defined) {
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int i = defined; i < INTS; i++) room[i] = -1;
    show(what);
}

/* An element of the type spans `ints` ints. */
static void reductions(const void *own, MPI_Datatype type, int ints, MPI_Op op) {
    MPI_Ireduce(rank == 2 ? own : data, receiver(own), 2, type, op, 2, WORLD, &request);
    show_reduced("reduce", INTS);
    MPI_Iallreduce(own, receiver(own), 2, type, op, WORLD, &request);
    show_reduced("allreduce", INTS);
    MPI_Iscan(own, receiver(own), 2, type, op, WORLD, &request);
    show_reduced("scan", INTS);
    MPI_Iexscan(own, receiver(own), 2, type, op, WORLD, &request);
    show_reduced("exscan", INTS);
    MPI_Ireduce_scatter_block(own, receiver(own), 2, type, op, WORLD, &request);
    show_reduced("reduce_scatter_block", 2 * ints);
    MPI_Ireduce_scatter(own, receiver(own), counts, type, op, WORLD, &request);
    show_reduced("reduce_scatter", counts[rank] * ints);
}

/* Composes functions of the form a x + b, which is associative and does not commute. Its datatype has a gap. */
static void compose(void *given, void *changed, int *length, MPI_Datatype *type) {
    for (int *f = given, *g = changed, i = 0; i < *length; i++, f += 3, g += 3) {
        g[2] = f[0] * g[2] + f[2];
        g[0] = f[0] * g[0];
    }
}

/* Rank 0 waits in other calls, which the others reach only once their part of the collective is over. */
static void progress_in_other_calls(void) {
    MPI_Comm other;
    MPI_Comm_dup(WORLD, &other);
    for (int way = 0; way < 3; way++) {
        int token = 0;
        MPI_Ibcast(own_data(), 4, MPI_INT, 0, WORLD, &request);
        if (rank != 0) MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (way == 0) MPI_Barrier(other);
        if (way == 1 && rank == 1) MPI_Send(&token, 1, MPI_INT, 0, 0, WORLD);
        if (way == 1 && rank == 0) MPI_Recv(&token, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
        if (way == 2) MPI_Sendrecv_replace(&token, 1, MPI_INT, next, 0, last, 0, WORLD, MPI_STATUS_IGNORE);
        wait_and_show("progress");
    }
    MPI_Comm_free(&other);
}

/* The other ranks enter the barrier only after rank 0 has returned from its call and has seen that it is not over. */
static void the_call_does_not_block(void) {
    if (rank == 0) {
        MPI_Ibarrier(WORLD, &request);
        MPI_Request_get_status(request, &room[0], MPI_STATUS_IGNORE);
        for (int other = 1; other < RANKS; other++) MPI_Send(NULL, 0, MPI_INT, other, 0, WORLD);
    } else {
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Ibarrier(WORLD, &request);
    }
    wait_and_show("barrier");
}

/* Many collectives are pending at once, around a blocking one, and their communicator and datatype are freed meanwhile. */
static void many_at_once(void) {
    MPI_Request requests[10];
    MPI_Datatype pair;
    MPI_Comm copy;
    MPI_Comm_idup(WORLD, &copy, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    own_data();
    for (int i = 0; i < 10; i++) {
        MPI_Ibcast(room + 2 * i, 1, pair, i % RANKS, copy, &requests[i]);
        if (i == 4) MPI_Allreduce(&rank, &room[22], 1, MPI_INT, MPI_SUM, copy);
    }
    MPI_Type_free(&pair);
    MPI_Comm_free(&copy);
    MPI_Waitall(10, requests, MPI_STATUSES_IGNORE);
    show("many");
}

int main(int argc, char **argv) {
    MPI_Datatype ends;
    MPI_Op own_op;
    start(argc, argv);
    MPI_Type_vector(2, 1, 2, MPI_INT, &ends);
    MPI_Type_commit(&ends);
    MPI_Op_create(compose, 0, &own_op);
    for (int in_place = 0; in_place < 2; in_place++) {
        const void *own = in_place ? MPI_IN_PLACE : data;
        moves(own);
        reductions(own, MPI_INT, 1, MPI_SUM);
        reductions(own, ends, 3, own_op);
    }
    MPI_Op_commutative(own_op, &room[0]);
    MPI_Op_commutative(MPI_SUM, &room[1]);
    MPI_Op_free(&own_op);
    MPI_Type_free(&ends);

    long double wide = 0.25L * rank;
    MPI_Iallreduce(MPI_IN_PLACE, &wide, 1, MPI_LONG_DOUBLE, MPI_SUM, WORLD, &request);
    wait_and_show("commutes");
    printf("wide %.3Lf\n", wide);
    progress_in_other_calls();
    the_call_does_not_block();
    many_at_once();
    return finish();
}
