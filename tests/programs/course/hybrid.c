/* Uses OpenMP inside MPI ranks. Several threads call MPI, one at a time. */
#include <mpi.h>
#include <omp.h>
#include <stdio.h>

int main(int count, char **arguments) {
    int provided, rank, size;
    MPI_Init_thread(&count, &arguments, MPI_THREAD_SERIALIZED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    long own = 0, total = 0, threads = 0;
#pragma omp parallel for reduction(+ : own)
    for (long i = rank; i < 1000000; i += size) own += i;
    MPI_Reduce(&own, &total, 1, MPI_LONG, MPI_SUM, 0, MPI_COMM_WORLD);

#pragma omp parallel
    {
#pragma omp critical
        {
            long one = 1, ranks;
            MPI_Allreduce(&one, &ranks, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
            threads += ranks;
        }
    }
    if (rank == 0) printf("%ld by %ld threads, level %d\n", total, threads, provided >= MPI_THREAD_SERIALIZED);
    return MPI_Finalize();
}
