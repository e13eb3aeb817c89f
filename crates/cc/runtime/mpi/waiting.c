/* The calls that wait for other ranks.
 *
 * The runner makes one call at a time, and its non-blocking collectives advance only between calls. So a rank that has
 * several threads in MPI, or that uses such collectives, does not wait in the library. It polls with tests instead. */

/* Whether any rank has asked for MPI_THREAD_MULTIPLE. All ranks must then begin their collectives in the same way. */
static int has_concurrent_calls;
static _Atomic int is_polling;

/* Lets the non-blocking collectives go on. */
static int make_progress(void) { return is_polling ? handle_error(turno_import_progress()) : MPI_SUCCESS; }

/* Works like FORWARD, for a call that a program may repeat until another rank has done something. */
#define FORWARD_TEST(name, ...)                            \
    int name(EACH(AS_PARAMETER, __VA_ARGS__)) {            \
        TRY(make_progress());                              \
        return CALL(name, EACH(AS_ARGUMENT, __VA_ARGS__)); \
    }

/* Works like FORWARD, for a non-blocking collective. */
#define FORWARD_NONBLOCKING(name, ...)                     \
    int name(EACH(AS_PARAMETER, __VA_ARGS__)) {            \
        is_polling = 1;                                    \
        return CALL(name, EACH(AS_ARGUMENT, __VA_ARGS__)); \
    }

/* Repeats a test until a condition holds or the test fails, and returns from the enclosing function. */
#define RETURN_WHEN(condition, test)       \
    for (;;) {                             \
        TRY(test);                         \
        if (condition) return MPI_SUCCESS; \
        turno_import_yield();              \
    }

int MPI_Wait(MPI_Request *request, MPI_Status *status) {
    int flag;
    if (!is_polling) return CALL(MPI_Wait, request, status);
    RETURN_WHEN(flag, MPI_Test(request, &flag, status));
}

int MPI_Waitall(int count, MPI_Request *requests, MPI_Status *statuses) {
    int flag;
    if (!is_polling) return CALL(MPI_Waitall, count, requests, statuses);
    RETURN_WHEN(flag, MPI_Testall(count, requests, &flag, statuses));
}

int MPI_Waitany(int count, MPI_Request *requests, int *index, MPI_Status *status) {
    int flag;
    if (!is_polling) return CALL(MPI_Waitany, count, requests, index, status);
    RETURN_WHEN(flag, MPI_Testany(count, requests, index, &flag, status));
}

int MPI_Waitsome(int count, MPI_Request *requests, int *completed, int *indices, MPI_Status *statuses) {
    if (!is_polling) return CALL(MPI_Waitsome, count, requests, completed, indices, statuses);
    RETURN_WHEN(*completed != 0, MPI_Testsome(count, requests, completed, indices, statuses));
}

int MPI_Probe(int source, int tag, MPI_Comm comm, MPI_Status *status) {
    int flag;
    if (!is_polling) return CALL(MPI_Probe, source, tag, comm, status);
    RETURN_WHEN(flag, MPI_Iprobe(source, tag, comm, &flag, status));
}

int MPI_Win_wait(MPI_Win window) {
    int flag;
    if (!is_polling) return CALL(MPI_Win_wait, window);
    RETURN_WHEN(flag, MPI_Win_test(window, &flag));
}

#define BLOCKING_SEND(name, nonblocking_name)                                                     \
    int name(const void *buffer, int count, MPI_Datatype type, int dest, int tag, MPI_Comm comm) { \
        MPI_Request request;                                                                      \
        if (!is_polling) return CALL(name, buffer, count, type, dest, tag, comm);                 \
        TRY(nonblocking_name(buffer, count, type, dest, tag, comm, &request));                    \
        return MPI_Wait(&request, MPI_STATUS_IGNORE);                                             \
    }

BLOCKING_SEND(MPI_Send, MPI_Isend)
BLOCKING_SEND(MPI_Ssend, MPI_Issend)
BLOCKING_SEND(MPI_Rsend, MPI_Irsend)

/* Checks the pointer for a status before a receive begins, since a receive that is left pending would take a message. */
static int check_status(const char *function, MPI_Status *status) {
    if (status == MPI_STATUS_IGNORE || status == NULL) return MPI_SUCCESS;
    return check_pointer(function, status, sizeof *status);
}

int MPI_Recv(void *buffer, int count, MPI_Datatype type, int source, int tag, MPI_Comm comm, MPI_Status *status) {
    MPI_Request request;
    if (!is_polling || source == MPI_PROC_NULL) return CALL(MPI_Recv, buffer, count, type, source, tag, comm, status);
    TRY(check_status(__func__, status));
    TRY(MPI_Irecv(buffer, count, type, source, tag, comm, &request));
    return MPI_Wait(&request, status);
}

int MPI_Sendrecv(const void *send, int send_count, MPI_Datatype send_type, int dest, int send_tag, void *recv, int recv_count,
                 MPI_Datatype recv_type, int source, int recv_tag, MPI_Comm comm, MPI_Status *status) {
    if (!is_polling)
        return CALL(MPI_Sendrecv, send, send_count, send_type, dest, send_tag, recv, recv_count, recv_type, source, recv_tag, comm, status);

    /* A persistent request checks the arguments of the receive, and does nothing yet. */
    MPI_Request request;
    TRY(check_status(__func__, status));
    TRY(MPI_Recv_init(recv, recv_count, recv_type, source, recv_tag, comm, &request));
    TRY(MPI_Request_free(&request));

    TRY(MPI_Isend(send, send_count, send_type, dest, send_tag, comm, &request));
    int recv_code = MPI_Recv(recv, recv_count, recv_type, source, recv_tag, comm, status);
    int send_code = MPI_Wait(&request, MPI_STATUS_IGNORE);
    return recv_code != MPI_SUCCESS ? recv_code : send_code;
}

int MPI_Sendrecv_replace(void *buffer, int count, MPI_Datatype type, int dest, int send_tag, int source, int recv_tag,
                         MPI_Comm comm, MPI_Status *status) {
    if (!is_polling) return CALL(MPI_Sendrecv_replace, buffer, count, type, dest, send_tag, source, recv_tag, comm, status);

    int bytes, position = 0;
    TRY(MPI_Pack_size(count, type, comm, &bytes));
    void *copy = malloc(bytes);
    REQUIRE(copy || bytes == 0, comm, MPI_ERR_NO_MEM, "there is no memory for a copy of the buffer");
    int code = MPI_Pack(buffer, count, type, copy, bytes, &position, comm);
    if (code == MPI_SUCCESS)
        code = MPI_Sendrecv(copy, bytes, MPI_PACKED, dest, send_tag, buffer, count, type, source, recv_tag, comm, status);
    free(copy);
    return code;
}

/* Set while one of this rank's threads has the turn to make a blocking collective call. */
static atomic_flag collective_turn = ATOMIC_FLAG_INIT;

/* Waits for up to about 100 microseconds, so that threads which compete for the turn do not keep meeting. */
static void back_off(void) {
    double now = MPI_Wtime();
    double end = now + (uint64_t)(now * 1e9) % 101 * 1e-6;
    while (MPI_Wtime() < end) turno_import_yield();
}

/* Polls until the thread in this collective has the turn on every rank. The blocking call then waits for nothing but its
 * data, so it cannot keep another thread from a call that some rank is waiting for. */
static int take_collective_turn(MPI_Comm comm) {
    MPI_Request request;
    TRY(MPI_Ibarrier(comm, &request));
    TRY(MPI_Wait(&request, MPI_STATUS_IGNORE));
    for (;;) {
        int has_turn = !atomic_flag_test_and_set(&collective_turn);
        int all_have_turn = 0;
        int code = MPI_Iallreduce(&has_turn, &all_have_turn, 1, MPI_INT, MPI_MIN, comm, &request);
        if (code == MPI_SUCCESS) code = MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (code == MPI_SUCCESS && all_have_turn) return MPI_SUCCESS;
        if (has_turn) atomic_flag_clear(&collective_turn);
        TRY(code);
        back_off();
    }
}

/* Works like CALL, for a blocking collective of the ranks of `comm`. */
#define CALL_COLLECTIVE(comm, name, ...)                                                  \
    ({                                                                                    \
        int collective_code = has_concurrent_calls ? take_collective_turn(comm) : MPI_SUCCESS; \
        if (collective_code == MPI_SUCCESS) {                                             \
            collective_code = CALL_UNHANDLED(name, __VA_ARGS__);                          \
            if (has_concurrent_calls) atomic_flag_clear(&collective_turn);                \
            handle_error(collective_code);                                                \
        }                                                                                 \
        collective_code;                                                                  \
    })

/* Defines the blocking and the non-blocking form of a collective. The last type is that of the communicator. */
#define FORWARD_COLLECTIVE(name, nonblocking_name, ...)                               \
    int name(EACH(AS_PARAMETER, __VA_ARGS__)) {                                       \
        return CALL_COLLECTIVE(argument_1, name, EACH(AS_ARGUMENT, __VA_ARGS__));     \
    }                                                                                 \
    FORWARD_NONBLOCKING(nonblocking_name, __VA_ARGS__, MPI_Request *)
