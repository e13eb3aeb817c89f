/* The part of MPI that needs the guest's own code or memory. */
#include <complex.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#define RUNNER(name) __attribute__((import_module("turno_mpi"), import_name(#name))) turno_##name

void RUNNER(start)(void *(*room)(size_t), void (*apply)(intptr_t, void *, void *, int, MPI_Datatype));
void RUNNER(finalize)(void);
int RUNNER(abort)(MPI_Comm, int);
int RUNNER(tag_bound)(int *);

static int is_initialized, is_finalized;

/* For copies of an operation's operands. */
static void *room(size_t bytes) {
    static void *held;
    static size_t held_bytes;
    if (bytes > held_bytes) {
        free(held);
        held = malloc(bytes);
        held_bytes = held ? bytes : 0;
    }
    return held;
}

/* The node's long double is not a guest's, so the library cannot compute on it. */
static void apply_to_wide(MPI_Op op, void *given, void *changed, int count, MPI_Datatype type) {
    for (int i = 0; i < count; i++) {
        if (type == MPI_LONG_DOUBLE) {
            long double a = ((long double *)given)[i], *b = (long double *)changed + i;
            *b = op == MPI_SUM ? *b + a : op == MPI_PROD ? *b * a : (op == MPI_MAX ? a > *b : a < *b) ? a : *b;
        } else if (type == MPI_C_LONG_DOUBLE_COMPLEX) {
            long double complex a = ((long double complex *)given)[i], *b = (long double complex *)changed + i;
            *b = op == MPI_SUM ? *b + a : *b * a;
        } else {
            struct pair { long double value; int index; } *a = (struct pair *)given + i, *b = (struct pair *)changed + i;
            int is_beyond = op == MPI_MAXLOC ? a->value > b->value : a->value < b->value;
            if (is_beyond || (a->value == b->value && a->index < b->index)) *b = *a;
        }
    }
}

/* The operation is a predefined one, or the program's function. */
static void apply(intptr_t operation, void *given, void *changed, int count, MPI_Datatype type) {
    if (operation >= MPI_MAX)
        apply_to_wide(operation, given, changed, count, type);
    else
        ((MPI_User_function *)operation)(given, changed, &count, &type);
}

static int answer(int *place, int value) {
    *place = value;
    return MPI_SUCCESS;
}

int MPI_Init(int *argc, char ***argv) {
    turno_start(room, apply);
    /* As natively, what a rank has printed is seen even if it then hangs or is killed. */
    fflush(stdout);
    setvbuf(stdout, NULL, _IOLBF, 0);
    return answer(&is_initialized, 1);
}

static int thread_level;

/* A guest has one thread, for which every level holds. */
int MPI_Init_thread(int *argc, char ***argv, int required, int *provided) {
    *provided = thread_level = required;
    return MPI_Init(argc, argv);
}

int MPI_Finalize(void) {
    fflush(stdout);
    turno_finalize();
    return answer(&is_finalized, 1);
}

int MPI_Abort(MPI_Comm comm, int code) {
    fflush(stdout);
    if (is_initialized && !is_finalized) turno_abort(comm, code);
    _Exit(code);
}

int MPI_Comm_get_attr(MPI_Comm comm, int key, void *value, int *flag) {
    static int values[] = {[MPI_HOST] = MPI_PROC_NULL, [MPI_IO] = MPI_ANY_SOURCE, [MPI_APPNUM] = 0};
    turno_tag_bound(&values[MPI_TAG_UB]);
    MPI_Comm_size(MPI_COMM_WORLD, &values[MPI_UNIVERSE_SIZE]);
    if ((*flag = key >= MPI_TAG_UB && key <= MPI_APPNUM)) *(int **)value = &values[key];
    return MPI_SUCCESS;
}

int MPI_Get_version(int *version, int *subversion) {
    *version = MPI_VERSION;
    return answer(subversion, MPI_SUBVERSION);
}

int MPI_Get_address(const void *place, MPI_Aint *address) {
    *address = (MPI_Aint)place;
    return MPI_SUCCESS;
}

int MPI_Type_extent(MPI_Datatype type, MPI_Aint *extent) {
    MPI_Aint low;
    return MPI_Type_get_extent(type, &low, extent);
}

int MPI_Alloc_mem(MPI_Aint bytes, MPI_Info info, void *base) {
    return (*(void **)base = malloc(bytes)) || !bytes ? MPI_SUCCESS : MPI_ERR_NO_MEM;
}

int MPI_Free_mem(void *base) {
    free(base);
    return MPI_SUCCESS;
}

int MPI_Initialized(int *flag) { return answer(flag, is_initialized); }
int MPI_Finalized(int *flag) { return answer(flag, is_finalized); }
int MPI_Query_thread(int *provided) { return answer(provided, thread_level); }
int MPI_Is_thread_main(int *flag) { return answer(flag, 1); }
/* A guest's error codes are classes. */
int MPI_Error_class(int code, int *error_class) { return answer(error_class, code); }
int MPI_Errhandler_free(MPI_Errhandler *handler) { return answer(handler, MPI_ERRHANDLER_NULL); }
int MPI_Pcontrol(int level, ...) { return MPI_SUCCESS; }
double MPI_Wtick(void) { return 1e-9; }
MPI_Aint MPI_Aint_add(MPI_Aint base, MPI_Aint offset) { return (uintptr_t)base + offset; }
MPI_Aint MPI_Aint_diff(MPI_Aint one, MPI_Aint other) { return (uintptr_t)one - other; }
