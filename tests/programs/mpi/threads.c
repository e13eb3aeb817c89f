/* Several threads of each of two ranks make MPI calls at once. The program prints "done" if all the results are right. */
#include <assert.h>
#include <mpi.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

enum { THREADS = 3, ROUNDS = 20 };
static int rank, other;
static MPI_Comm comms[THREADS];
static atomic_int is_over;
static volatile int counts[2] = {1, 1}, offsets[2] = {0, 1};

/* The receive can end only if another thread of this rank gets to send while it waits. */
static void *receive(void *unused) {
    int value, is_main;
    MPI_Is_thread_main(&is_main);
    MPI_Recv(&value, 1, MPI_INT, other, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    assert(!is_main && value == other);
    return NULL;
}

/* Each thread has a communicator, so the two ranks may come to the threads' collectives in different orders. */
static void *collect(void *argument) {
    MPI_Comm *own = argument, part;
    MPI_Info info;
    for (int round = 0; round < ROUNDS; round++) {
        int value = round + (int)(own - comms), sum, keys;
        MPI_Comm_split(*own, 0, rank, &part);
        MPI_Allreduce(&value, &sum, 1, MPI_INT, MPI_SUM, part);
        MPI_Comm_free(&part);
        MPI_Info_create(&info);
        MPI_Info_set(info, "key", "value");
        MPI_Info_get_nkeys(info, &keys);
        MPI_Info_free(&info);
        assert(sum == 2 * value && keys == 1);
    }
    return NULL;
}

static void *scribble(void *unused) {
    while (!is_over) {
        offsets[0] = 1 << 30;
        offsets[0] = 0;
    }
    return NULL;
}

/* Another thread keeps changing a list. The library must get the value that was checked, or it would write far outside. */
static void change_a_list_during_calls(void) {
    pthread_t thread;
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    pthread_create(&thread, NULL, scribble, NULL);
    for (int i = 0; i < 2000; i++) {
        int sent = i, got = -1;
        int code = MPI_Gatherv(&sent, 1, MPI_INT, &got, (int *)counts, (int *)offsets, MPI_INT, 0, MPI_COMM_SELF);
        assert(code == MPI_SUCCESS ? got == i : code == MPI_ERR_BUFFER && got == -1);
    }
    is_over = 1;
    pthread_join(thread, NULL);
}

int main(int argc, char **argv) {
    pthread_t threads[THREADS];
    int provided, is_main;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Is_thread_main(&is_main);
    assert(provided == MPI_THREAD_MULTIPLE && is_main);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    other = 1 - rank;

    for (int i = 0; i < THREADS; i++) MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
    pthread_t receiver;
    pthread_create(&receiver, NULL, receive, NULL);
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, collect, &comms[rank ? i : THREADS - 1 - i]);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    MPI_Ssend(&rank, 1, MPI_INT, other, 1, MPI_COMM_WORLD);
    pthread_join(receiver, NULL);

    change_a_list_during_calls();
    MPI_Finalize();
    if (rank == 0) puts("done");
}
