/* Prints the seconds that a message takes from rank 0 to rank 1, as the median of some rounds there and back.
 *
 *     ping-pong BYTES TRIPS
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROUNDS = 21, PAGE_BYTES = 4096 };

static int ascending(const void *a, const void *b) { return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b); }

int main(int argc, char **argv) {
    int rank, bytes = atoi(argv[1]), trips = atoi(argv[2]);
    char *message = aligned_alloc(PAGE_BYTES, (bytes / PAGE_BYTES + 1) * PAGE_BYTES);
    double seconds[ROUNDS];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    memset(message, rank + 1, bytes);
    for (int round = 0; round < ROUNDS; round++) {
        double start = MPI_Wtime();
        for (int trip = 0; trip < trips; trip++) {
            if (rank == 0) MPI_Send(message, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
            MPI_Recv(message, bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            if (rank == 1) MPI_Send(message, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
        }
        seconds[round] = (MPI_Wtime() - start) / trips / 2;
    }
    if (message[bytes - 1] != 1) MPI_Abort(MPI_COMM_WORLD, 1);
    qsort(seconds, ROUNDS, sizeof *seconds, ascending);
    if (rank == 0) fprintf(stderr, "%.12f seconds\n", seconds[ROUNDS / 2]);
    return MPI_Finalize();
}
