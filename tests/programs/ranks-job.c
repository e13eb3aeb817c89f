/* Each rank prints its number, the job's size, its node, and the second argument. The first argument
 * says what the ranks do next. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void print_first_line(FILE *file) {
  char line[100];
  if (file && fgets(line, sizeof line, file)) printf("read %s", line);
}

int main(int argc, char **argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const char *action = argc > 1 ? argv[1] : "";
  const char *word = argc > 2 ? argv[2] : "";
  printf("%d of %d on %s [%s]\n", rank, size, getenv("SLURMD_NODENAME"), word);
  fflush(stdout);
  MPI_Barrier(MPI_COMM_WORLD);

  if (!strcmp(action, "input") && rank == 0) print_first_line(stdin);
  if (!strcmp(action, "file") && rank == size - 1) print_first_line(fopen(word, "r"));
  if (!strcmp(action, "trap") && rank == 1) __builtin_trap();
  if (!strcmp(action, "sleep")) sleep(3600);
  MPI_Finalize();
  return !strcmp(action, "fail") && rank == 1 ? 7 : 0;
}
