/* Each rank greets rank 0, which prints the greetings in order.
 *
 *     srun -n4 mpi-hello.wasm
 */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank, size, length;
    char node[MPI_MAX_PROCESSOR_NAME], greeting[MPI_MAX_PROCESSOR_NAME + 64];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Get_processor_name(node, &length);
    length = snprintf(greeting, sizeof greeting, "hello from rank %d of %d on %s", rank, size, node);
    if (rank > 0) MPI_Send(greeting, length + 1, MPI_CHAR, 0, 0, MPI_COMM_WORLD);
    for (int from = 0; rank == 0 && from < size; from++) {
        if (from > 0) MPI_Recv(greeting, sizeof greeting, MPI_CHAR, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        puts(greeting);
    }
    return MPI_Finalize();
}
