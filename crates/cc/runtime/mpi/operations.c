/* The two functions that the runner calls to let the guest compute a reduction. Their parameters have 32 bits.
 *
 * The runner makes one MPI call at a time, so no two threads are ever in these functions. */

/* Returns the address of space for copies of the operands, or 0. */
static uint32_t allocate_operands(uint32_t bytes) {
    static void *space;
    static uint32_t space_bytes;
    if (bytes > space_bytes) {
        free(space);
        space = malloc(bytes);
        space_bytes = space ? bytes : 0;
    }
    return narrow_pointer(space);
}

static long double combine_long_doubles(MPI_Op op, long double input, long double other) {
    if (op == MPI_SUM) return other + input;
    if (op == MPI_PROD) return other * input;
    if (op == MPI_MAX) return input > other ? input : other;
    return input < other ? input : other;
}

/* The node's long double is not a guest's, so the library cannot compute on it. */
static void apply_to_long_doubles(MPI_Op op, void *input, void *in_out, int count, MPI_Datatype type) {
    struct pair {
        long double value;
        int index;
    };
    for (int i = 0; i < count; i++) {
        if (type == MPI_LONG_DOUBLE) {
            long double *from = input, *to = in_out;
            to[i] = combine_long_doubles(op, from[i], to[i]);
        } else if (type == MPI_C_LONG_DOUBLE_COMPLEX) {
            long double complex *from = input, *to = in_out;
            to[i] = op == MPI_SUM ? to[i] + from[i] : to[i] * from[i];
        } else {
            struct pair *from = input, *to = in_out;
            int is_beyond = op == MPI_MAXLOC ? from[i].value > to[i].value : from[i].value < to[i].value;
            int wins_tie = from[i].value == to[i].value && from[i].index < to[i].index;
            if (is_beyond || wins_tie) to[i] = from[i];
        }
    }
}

/* The operation is the handle of a predefined one, or a pointer to the program's function. */
static void apply_operation(int32_t operation, uint32_t input, uint32_t in_out, int32_t count, MPI_Datatype type) {
    if (operation >= MPI_MAX) {
        apply_to_long_doubles(operation, widen_pointer(input), widen_pointer(in_out), count, type);
    } else {
        MPI_User_function *function = (MPI_User_function *)(uintptr_t)operation;
        function(widen_pointer(input), widen_pointer(in_out), &count, &type);
    }
}
