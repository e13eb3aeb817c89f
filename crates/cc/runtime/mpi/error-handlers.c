/* The error handlers that a program creates. The runner records which one an object has, and returns the error. */

/* The handle of a handler is its index here plus this number. */
enum { FIRST_HANDLER = MPI_ERRORS_ABORT + 1, HANDLERS_MAX = 1024 };

/* Each function is listed once, and for ever. So freeing a handler cannot affect the objects that still have it. */
static MPI_Comm_errhandler_function *handlers[HANDLERS_MAX];
static _Atomic int handler_count;

static int is_created_handler(MPI_Errhandler handler) { return handler >= FIRST_HANDLER && handler - FIRST_HANDLER < handler_count; }

static void run_created_handler(int code) {
    int object = 0;
    MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
    if (handler_count == 0) return;
    CALL_UNHANDLED(error_target, &object, &handler);
    if (is_created_handler(handler)) handlers[handler - FIRST_HANDLER](&object, &code);
}

static int create_handler(const char *function, MPI_Comm_errhandler_function *handler_function, MPI_Errhandler *handler) {
    TRY(check_pointer(function, handler, sizeof *handler));
    if (!handler_function) return raise_error(MPI_COMM_WORLD, MPI_ERR_ARG, function, "the function is a null pointer");

    int index = 0;
    lock_tables();
    while (index < handler_count && handlers[index] != handler_function) index++;
    if (index == handler_count && index < HANDLERS_MAX) {
        handlers[index] = handler_function;
        handler_count++;
    }
    unlock_tables();
    if (index == HANDLERS_MAX) return raise_error(MPI_COMM_WORLD, MPI_ERR_OTHER, function, "a rank can have 1024 functions as error handlers");
    *handler = FIRST_HANDLER + index;
    return MPI_SUCCESS;
}

static int check_handler(const char *function, int object, MPI_Errhandler handler) {
    if ((handler >= MPI_ERRORS_ARE_FATAL && handler < FIRST_HANDLER) || is_created_handler(handler)) return MPI_SUCCESS;
    return raise_error(object, MPI_ERR_ARG, function, "the error handler is null or invalid");
}

static int call_handler(const char *function, enum kind kind, int object, int code) {
    char text[MPI_MAX_ERROR_STRING] = "the program has reported an error";
    int length;
    TRY(check_object(kind, object));
    if (code >= 0 && code <= MPI_ERR_LASTCODE) TRY(MPI_Error_string(code, text, &length));
    raise_error(object, code, function, text);
    return MPI_SUCCESS;
}

#define HANDLER_CALLS(prefix, kind)                                                                    \
    int prefix##_create_errhandler(MPI_Comm_errhandler_function *function, MPI_Errhandler *handler) { \
        return create_handler(__func__, function, handler);                                            \
    }                                                                                                  \
    int prefix##_set_errhandler(int object, MPI_Errhandler handler) {                                  \
        TRY(check_handler(__func__, object, handler));                                                 \
        return CALL(prefix##_set_errhandler, object, handler);                                         \
    }                                                                                                  \
    int prefix##_call_errhandler(int object, int code) { return call_handler(__func__, kind, object, code); }

HANDLER_CALLS(MPI_Comm, KIND_COMM)
HANDLER_CALLS(MPI_Win, KIND_WINDOW)

int MPI_Errhandler_free(MPI_Errhandler *handler) {
    OUTPUT(handler, MPI_ERRHANDLER_NULL);
    return MPI_SUCCESS;
}

/* A guest's error codes are classes. */
int MPI_Error_class(int code, int *error_class) {
    OUTPUT(error_class, code);
    return MPI_SUCCESS;
}
