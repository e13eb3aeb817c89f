/* A guest whose last rank does as the argument says, while the others wait for it in a barrier. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IF(name) if (!strcmp(deed, name))
enum { MIB = 1 << 20 };

static void nested(void *given, void *changed, int *count, MPI_Datatype *type) { MPI_Barrier(WORLD); }

static int deeper(volatile int *depth) { return ++*depth ? deeper(depth) + *depth : 0; }

/* Both are too large to be sent at once, so the library holds their addresses while the memory grows fifty times over. */
static void grow_in_flight(int rank, int size) {
    char *sent = memset(malloc(MIB), 'a' + rank, MIB), *got = calloc(MIB, 1);
    MPI_Datatype evens;
    MPI_Request requests[2];
    MPI_Type_vector(MIB / 128, 64, 128, MPI_CHAR, &evens);
    MPI_Type_commit(&evens);
    MPI_Irecv(got, 1, evens, (rank + 1) % size, 0, WORLD, &requests[0]);
    MPI_Isend(sent, MIB / 2, MPI_CHAR, (rank + size - 1) % size, 0, WORLD, &requests[1]);
    MPI_Type_free(&evens);
    char *grown = sbrk(600 * MIB);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    int right = 0;
    for (int i = 0; i < MIB; i++) right += got[i] == (i % 128 < 64 ? 'a' + (rank + 1) % size : 0);
    MPI_Allreduce(&right, grown + 600 * MIB - 4, 1, MPI_INT, MPI_MIN, WORLD);
    if (rank == 0) printf("%d bytes are right\n", *(int *)(grown + 600 * MIB - 4));
}

static void exchange_beside_a_receive(void) {
    int sent[] = {5, 6}, got[2] = {0};
    MPI_Request request;
    MPI_Irecv(&got[1], 1, MPI_INT, 0, MPI_ANY_TAG, WORLD, &request);
    MPI_Alltoall(&sent[0], 1, MPI_INT, &got[0], 1, MPI_INT, WORLD);
    MPI_Send(&sent[1], 1, MPI_INT, 0, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    printf("%d %d\n", got[0], got[1]);
}

int main(int argc, char **argv) {
    int rank, size, numbers[4] = {0};
    MPI_Request requests[2];
    MPI_Op op;
    MPI_Win window;
    const char *deed = argv[1];
    IF("early") MPI_Barrier(WORLD);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    IF("grow") grow_in_flight(rank, size);
    IF("beside") exchange_beside_a_receive();
    IF("amounts") MPI_Bcast(numbers, rank + 1, MPI_INT, 0, WORLD);
    IF("pending") MPI_Ibcast(numbers, 1, MPI_INT, rank, WORLD, requests), MPI_Wait(requests, MPI_STATUS_IGNORE);
    IF("window") MPI_Win_create(numbers, sizeof numbers, 1, MPI_INFO_NULL, WORLD, &window), MPI_Win_fence(0, window);
    IF("size") printf("%d\n", size);
    if (rank < size - 1) deed = "";
    IF("abort") MPI_Abort(WORLD, 7);
    IF("exit") exit(7);
    IF("finalize") return MPI_Finalize();
    IF("trap") *(volatile int *)-8 = 1;
    IF("recurse") deeper(numbers);
    IF("buffer") MPI_Send(numbers, 100 * MIB, MPI_INT, 0, 0, WORLD);
    IF("null") MPI_Send(NULL, 1, MPI_INT, 0, 0, WORLD);
    IF("forms") MPI_Ibarrier(WORLD, requests), MPI_Wait(requests, MPI_STATUS_IGNORE);
    IF("window") MPI_Put(&rank, 1, MPI_INT, 0, 13, 1, MPI_INT, window);
    IF("info") MPI_Info_set(MPI_INFO_NULL, "key", "value");
    IF("handle") MPI_Barrier(0x44000000);
    IF("twice") MPI_Irecv(numbers, 1, MPI_INT, 0, 0, WORLD, requests), requests[1] = requests[0], MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    IF("nested") MPI_Op_create(nested, 1, &op), MPI_Reduce_local(numbers, numbers + 1, 1, MPI_INT, op);
    IF("again") MPI_Init(&argc, &argv);
    IF("hog") sbrk(1000 * MIB);
    IF("wait") puts("waiting"), MPI_Recv(numbers, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    MPI_Finalize();
    IF("late") MPI_Barrier(WORLD);
}
