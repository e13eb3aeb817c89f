/* Heat in a square plate whose top edge is held at 100 degrees and whose other edges at 0, by Jacobi iteration.
 * The ranks form a grid. Each has a tile of the plate, with a halo of cells that its neighbours fill at every step.
 *
 *     srun -N2 -n8 mpi-heat.wasm [SIZE [STEPS]]
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { CELLS_MAX = 10000, HOT = 100 };

struct tile {
    MPI_Comm grid;
    MPI_Datatype column;
    int rows, columns, up, down, left, right;
};

static void exchange(const struct tile *t, double *cells) {
    int width = t->columns + 2;
    double *first = cells + width + 1, *last_row = first + (t->rows - 1) * width;
    MPI_Request requests[8];
    MPI_Irecv(first - width, t->columns, MPI_DOUBLE, t->up, 0, t->grid, &requests[0]);
    MPI_Irecv(last_row + width, t->columns, MPI_DOUBLE, t->down, 0, t->grid, &requests[1]);
    MPI_Irecv(first - 1, 1, t->column, t->left, 0, t->grid, &requests[2]);
    MPI_Irecv(first + t->columns, 1, t->column, t->right, 0, t->grid, &requests[3]);
    MPI_Isend(first, t->columns, MPI_DOUBLE, t->up, 0, t->grid, &requests[4]);
    MPI_Isend(last_row, t->columns, MPI_DOUBLE, t->down, 0, t->grid, &requests[5]);
    MPI_Isend(first, 1, t->column, t->left, 0, t->grid, &requests[6]);
    MPI_Isend(first + t->columns - 1, 1, t->column, t->right, 0, t->grid, &requests[7]);
    MPI_Status statuses[8];
    MPI_Waitall(8, requests, statuses);
}

static void relax(int rows, int columns, const double *restrict now, double *restrict next) {
    int width = columns + 2;
    for (int row = 1; row <= rows; row++)
        for (int at = row * width + 1; at <= row * width + columns; at++)
            next[at] = (now[at - 1] + now[at + 1] + now[at - width] + now[at + width]) / 4;
}

static int share(int cells, int parts, int nth) { return cells / parts + (nth < cells % parts); }

int main(int argc, char **argv) {
    int rank, ranks, parts[2] = {0, 0}, periods[2] = {0, 0}, place[2];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Dims_create(ranks, 2, parts);
    int size = argc > 1 ? atoi(argv[1]) : 200, steps = argc > 2 ? atoi(argv[2]) : 1000;
    if (size < parts[0] || size > CELLS_MAX || steps < 1) {
        if (rank == 0) fprintf(stderr, "usage: %s [SIZE [STEPS]], with SIZE from %d to %d\n", argv[0], parts[0], CELLS_MAX);
        MPI_Finalize();
        return 2;
    }

    struct tile t;
    MPI_Cart_create(MPI_COMM_WORLD, 2, parts, periods, 0, &t.grid);
    MPI_Cart_coords(t.grid, rank, 2, place);
    MPI_Cart_shift(t.grid, 0, 1, &t.up, &t.down);
    MPI_Cart_shift(t.grid, 1, 1, &t.left, &t.right);
    t.rows = share(size, parts[0], place[0]);
    t.columns = share(size, parts[1], place[1]);
    int width = t.columns + 2;
    MPI_Type_vector(t.rows, 1, width, MPI_DOUBLE, &t.column);
    MPI_Type_commit(&t.column);
    double *now = calloc((t.rows + 2) * width, sizeof *now), *next = calloc((t.rows + 2) * width, sizeof *next);
    if (!now || !next) MPI_Abort(MPI_COMM_WORLD, 1);
    for (int at = 0; t.up == MPI_PROC_NULL && at < width; at++) now[at] = next[at] = HOT;

    MPI_Barrier(t.grid);
    double start = MPI_Wtime(), sum = 0;
    for (int step = 0; step < steps; step++) {
        exchange(&t, now);
        relax(t.rows, t.columns, now, next);
        double *old = now;
        now = next;
        next = old;
    }
    for (int row = 1; row <= t.rows; row++)
        for (int column = 1; column <= t.columns; column++) sum += now[row * width + column];
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, t.grid);
    if (rank == 0) {
        printf("after %d steps on %d x %d ranks the mean is %.15f degrees\n", steps, parts[0], parts[1], sum / size / size);
        fprintf(stderr, "%.6f seconds\n", MPI_Wtime() - start);
    }
    MPI_Type_free(&t.column);
    return MPI_Finalize();
}
