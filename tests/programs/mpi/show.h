/* What the programs share that print their results for comparison with a native build. They run on three ranks. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
enum { RANKS = 3, INTS = 24 };
static int rank, next, last, data[INTS], room[INTS];

/* Prints the room, and empties it for the next call. */
static void show(const char *what) {
    printf("%s:", what);
    for (int i = 0; i < INTS; i++) {
        printf(" %d", room[i]);
        room[i] = -1;
    }
    puts("");
}

static int *own_data(void) { return memcpy(room, data, sizeof data); }

/* With the argument "multiple", a guest polls wherever it would wait in the library. */
static void start(int argc, char **argv) {
    int level = argc > 1 && !strcmp(argv[1], "multiple") ? MPI_THREAD_MULTIPLE : MPI_THREAD_FUNNELED;
    MPI_Init_thread(&argc, &argv, level, &room[0]);
    MPI_Comm_rank(WORLD, &rank);
    next = (rank + 1) % RANKS;
    last = (rank + RANKS - 1) % RANKS;
    for (int i = 0; i < INTS; i++) data[i] = 100 * rank + i;
    show("start");
}

static int finish(void) {
    MPI_Finalize();
    MPI_Finalized(&room[0]);
    show("end");
    return 0;
}
