/* Pi by the midpoint rule, with the intervals dealt out to the ranks in turn.
 *
 *     srun -n4 mpi-pi.wasm [INTERVALS]
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    long long intervals = 0;
    if (rank == 0 && (intervals = argc > 1 ? atoll(argv[1]) : 10000000) < 1) {
        fprintf(stderr, "usage: %s [INTERVALS], a whole number from 1\n", argv[0]);
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    MPI_Bcast(&intervals, 1, MPI_LONG_LONG, 0, MPI_COMM_WORLD);
    double own = 0, all;
    for (long long i = rank; i < intervals; i += size) {
        double x = (i + 0.5) / intervals;
        own += 4 / (1 + x * x);
    }
    MPI_Reduce(&own, &all, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0) printf("pi is about %.16f (%lld intervals, %d ranks)\n", all / intervals, intervals, size);
    return MPI_Finalize();
}
