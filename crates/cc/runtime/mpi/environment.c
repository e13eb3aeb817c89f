/* The start and the end of MPI, memory, and the queries that the guest answers itself. */

static int thread_level;
/* The values of the predefined attributes of communicators. */
static int world_attributes[] = {[MPI_HOST] = MPI_PROC_NULL, [MPI_IO] = MPI_ANY_SOURCE, [MPI_LASTUSEDCODE] = MPI_ERR_LASTCODE};

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided) {
    turno_import_start(narrow_pointer(allocate_operands), narrow_pointer(apply_operation));
    /* As natively, what a rank has printed is seen even if it then hangs or is killed. */
    fflush(stdout);
    setvbuf(stdout, NULL, _IOLBF, 0);
    is_initialized = 1;

    int is_level = required >= MPI_THREAD_SINGLE && required <= MPI_THREAD_MULTIPLE;
    REQUIRE(is_level, MPI_COMM_WORLD, MPI_ERR_ARG, "the level is not one of MPI_THREAD_SINGLE to MPI_THREAD_MULTIPLE");
    thread_level = required;
    int is_multiple = required == MPI_THREAD_MULTIPLE;
    TRY(CALL(MPI_Allreduce, &is_multiple, &has_concurrent_calls, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD));
    is_polling = has_concurrent_calls;

    TRY(CALL(tag_bound, &world_attributes[MPI_TAG_UB]));
    TRY(MPI_Comm_size(MPI_COMM_WORLD, &world_attributes[MPI_UNIVERSE_SIZE]));
    OUTPUT(provided, thread_level);
    return MPI_SUCCESS;
}

int MPI_Init(int *argc, char ***argv) {
    int provided;
    return MPI_Init_thread(argc, argv, MPI_THREAD_SINGLE, &provided);
}

int MPI_Finalize(void) {
    TRY(remove_attributes(__func__, MPI_COMM_SELF));
    TRY(remove_attributes(__func__, MPI_COMM_WORLD));
    fflush(stdout);
    turno_import_finalize();
    is_finalized = 1;
    return MPI_SUCCESS;
}

int MPI_Abort(MPI_Comm comm, int code) {
    fflush(stdout);
    if (is_initialized && !is_finalized) CALL_UNHANDLED(abort, comm, code);
    _Exit(code);
}

int MPI_Initialized(int *flag) {
    OUTPUT(flag, is_initialized);
    return MPI_SUCCESS;
}

int MPI_Finalized(int *flag) {
    OUTPUT(flag, is_finalized);
    return MPI_SUCCESS;
}

int MPI_Query_thread(int *provided) {
    OUTPUT(provided, thread_level);
    return MPI_SUCCESS;
}

int MPI_Get_version(int *version, int *subversion) {
    OUTPUT(version, MPI_VERSION);
    OUTPUT(subversion, MPI_SUBVERSION);
    return MPI_SUCCESS;
}

double MPI_Wtime(void) { return turno_import_MPI_Wtime(); }

double MPI_Wtick(void) { return 1e-9; }

int MPI_Pcontrol(int level, ...) { return MPI_SUCCESS; }

int MPI_Alloc_mem(MPI_Aint bytes, MPI_Info info, void *base) {
    TRY(check_pointer(__func__, base, sizeof(void *)));
    TRY(check_hints(__func__, info));
    REQUIRE(bytes >= 0, MPI_COMM_WORLD, MPI_ERR_ARG, "the size is negative");
    void *memory = malloc(bytes);
    REQUIRE(memory || bytes == 0, MPI_COMM_WORLD, MPI_ERR_NO_MEM, "there is not that much memory");
    *(void **)base = memory;
    return MPI_SUCCESS;
}

int MPI_Free_mem(void *base) {
    free(base);
    return MPI_SUCCESS;
}

int MPI_Buffer_detach(void *buffer, int *size) {
    uint32_t address = 0;
    TRY(check_pointer(__func__, buffer, sizeof(void *)));
    TRY(CALL(MPI_Buffer_detach, &address, size));
    *(void **)buffer = widen_pointer(address);
    return MPI_SUCCESS;
}
