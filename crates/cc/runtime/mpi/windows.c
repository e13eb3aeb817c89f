/* Windows and one-sided calls. The guest allocates a window's memory and answers for its attributes. */

/* One rank's part of a shared window. */
struct shared_part {
    int64_t bytes, unit;
};

/* What the guest keeps about a window, as its attribute WINDOW_KEY. */
struct window {
    void *base;
    MPI_Aint bytes;
    int unit, flavor, model;
    /* The memory to free with the window. In a shared window it has the parts of all ranks, one after another. */
    char *allocated;
    /* The communicator on which threads take their turn for the window's collectives, if calls are concurrent. */
    MPI_Comm comm;
    int part_count;
    struct shared_part parts[];
};

static int find_window(MPI_Win handle, struct window **window) {
    void *value = NULL;
    TRY(check_object(KIND_WINDOW, handle));
    find_attribute(handle, WINDOW_KEY, &value);
    *window = value;
    return MPI_SUCCESS;
}

/* Allocates a region of whole pages for the parts of all ranks, and creates the window on this rank's part. */
static int create_shared_window(const char *function, struct window *window, MPI_Comm comm, MPI_Win *handle) {
    int rank;
    struct shared_part own = {window->bytes, window->unit};
    TRY(MPI_Comm_rank(comm, &rank));
    TRY(MPI_Allgather(&own, 2, MPI_INT64_T, window->parts, 2, MPI_INT64_T, comm));
    uint64_t total = 0, own_offset = 0;
    for (int i = 0; i < window->part_count; i++) {
        if (i == rank) own_offset = total;
        total += window->parts[i].bytes;
    }

    uint64_t region_bytes = (total / WASM_PAGE_BYTES + 1) * WASM_PAGE_BYTES;
    if (region_bytes <= UINT32_MAX) window->allocated = aligned_alloc(WASM_PAGE_BYTES, (size_t)region_bytes);
    if (!window->allocated) return raise_error(comm, MPI_ERR_NO_MEM, function, "there is no memory for the parts of all ranks");
    window->base = window->allocated + own_offset;
    return CALL_COLLECTIVE(comm, MPI_Win_allocate_shared, window->allocated, (uint32_t)region_bytes, window->base,
                           (uint32_t)window->bytes, window->unit, comm, handle);
}

static int create_in_runner(const char *function, struct window *window, MPI_Comm comm, MPI_Win *handle) {
    if (window->flavor == MPI_WIN_FLAVOR_SHARED) return create_shared_window(function, window, comm, handle);
    if (window->flavor == MPI_WIN_FLAVOR_ALLOCATE && window->bytes > 0) {
        window->base = window->allocated = calloc(window->bytes, 1);
        if (!window->base) return raise_error(comm, MPI_ERR_NO_MEM, function, "there is no memory for the window");
    }
    return CALL_COLLECTIVE(comm, MPI_Win_create, window->base, (uint32_t)window->bytes, window->unit, comm, handle);
}

/* Creates a window of any flavor. `base` gives the address for MPI_WIN_FLAVOR_CREATE, and otherwise receives it. */
static int create_window(const char *function, int flavor, void **base, MPI_Aint bytes, int unit, MPI_Info info, MPI_Comm comm,
                         MPI_Win *handle) {
    int ranks;
    TRY(MPI_Comm_size(comm, &ranks));
    TRY(check_hints(function, info));
    TRY(check_pointer(function, base, sizeof *base));
    if (bytes < 0 || (uint64_t)bytes > UINT32_MAX) return raise_error(comm, MPI_ERR_SIZE, function, "a window's size must be from 0 to 4 GiB");

    int part_count = flavor == MPI_WIN_FLAVOR_SHARED ? ranks : 0;
    struct window *window = calloc(1, sizeof *window + part_count * sizeof *window->parts);
    if (!window) return raise_error(comm, MPI_ERR_NO_MEM, function, "there is no memory for the window");
    *window = (struct window){.bytes = bytes, .unit = unit, .flavor = flavor, .model = MPI_WIN_UNIFIED, .part_count = part_count};
    if (flavor == MPI_WIN_FLAVOR_CREATE) window->base = *base;

    int code = create_in_runner(function, window, comm, handle);
    if (code != MPI_SUCCESS) {
        free(window->allocated);
        free(window);
        return code;
    }
    *base = window->base;
    if (has_concurrent_calls) TRY(CALL_COLLECTIVE(comm, MPI_Comm_dup, comm, &window->comm));
    return store_attribute(function, *handle, WINDOW_KEY, window);
}

int MPI_Win_create(void *base, MPI_Aint bytes, int unit, MPI_Info info, MPI_Comm comm, MPI_Win *handle) {
    return create_window(__func__, MPI_WIN_FLAVOR_CREATE, &base, bytes, unit, info, comm, handle);
}

int MPI_Win_allocate(MPI_Aint bytes, int unit, MPI_Info info, MPI_Comm comm, void *base, MPI_Win *handle) {
    return create_window(__func__, MPI_WIN_FLAVOR_ALLOCATE, base, bytes, unit, info, comm, handle);
}

int MPI_Win_allocate_shared(MPI_Aint bytes, int unit, MPI_Info info, MPI_Comm comm, void *base, MPI_Win *handle) {
    return create_window(__func__, MPI_WIN_FLAVOR_SHARED, base, bytes, unit, info, comm, handle);
}

int MPI_Win_free(MPI_Win *handle) {
    struct window *window;
    struct attribute newest;
    TRY(check_pointer(__func__, handle, sizeof *handle));
    MPI_Win freed = *handle;
    TRY(find_window(freed, &window));
    /* The window's own attribute is its oldest, and is needed until the runner has freed the window. */
    while (list_attribute(freed, SIZE_MAX, &newest) > 1) TRY(remove_attribute(__func__, freed, newest.key));

    TRY(CALL_COLLECTIVE(window->comm, MPI_Win_free, handle));
    if (has_concurrent_calls) TRY(MPI_Comm_free(&window->comm));
    free(window->allocated);
    return remove_attribute(__func__, freed, WINDOW_KEY);
}

int MPI_Win_fence(int assertions, MPI_Win handle) {
    struct window *window = NULL;
    if (has_concurrent_calls) TRY(find_window(handle, &window));
    return CALL_COLLECTIVE(window->comm, MPI_Win_fence, assertions, handle);
}

int MPI_Win_shared_query(MPI_Win handle, int rank, MPI_Aint *bytes, int *unit, void *base) {
    struct window *window;
    TRY(find_window(handle, &window));
    REQUIRE(window->flavor == MPI_WIN_FLAVOR_SHARED, handle, MPI_ERR_RMA_FLAVOR, "the window is not from MPI_Win_allocate_shared");
    if (rank == MPI_PROC_NULL) {
        /* This stands for the first rank whose part is not empty. */
        rank = 0;
        while (rank + 1 < window->part_count && window->parts[rank].bytes == 0) rank++;
    }
    REQUIRE(rank >= 0 && rank < window->part_count, handle, MPI_ERR_RANK, "the window has no such rank");

    char *address = window->allocated;
    for (int i = 0; i < rank; i++) address += window->parts[i].bytes;
    OUTPUT(bytes, (MPI_Aint)window->parts[rank].bytes);
    OUTPUT(unit, (int)window->parts[rank].unit);
    OUTPUT((void **)base, address);
    return MPI_SUCCESS;
}

int MPI_Win_get_attr(MPI_Win handle, int key, void *value, int *flag) {
    struct window *window;
    if (key < MPI_WIN_BASE || key > MPI_WIN_MODEL) return get_attribute(__func__, KIND_WINDOW, handle, key, value, flag);
    TRY(find_window(handle, &window));
    void *values[] = {
        [MPI_WIN_BASE] = window->base,
        [MPI_WIN_SIZE] = &window->bytes,
        [MPI_WIN_DISP_UNIT] = &window->unit,
        [MPI_WIN_CREATE_FLAVOR] = &window->flavor,
        [MPI_WIN_MODEL] = &window->model,
    };
    OUTPUT((void **)value, values[key]);
    OUTPUT(flag, 1);
    return MPI_SUCCESS;
}

/* The parameters that name a place at the target, and the arguments for them. The runner gets all 64 bits of the displacement. */
#define PLACE_PARAMETERS int rank, MPI_Aint displacement
#define PLACE rank, (uint32_t)displacement, (uint32_t)((int64_t)displacement >> 32)
#define TARGET_PARAMETERS PLACE_PARAMETERS, int target_count, MPI_Datatype target_type
#define TARGET PLACE, target_count, target_type

int MPI_Put(const void *origin, int count, MPI_Datatype type, TARGET_PARAMETERS, MPI_Win window) {
    return CALL(MPI_Put, origin, count, type, TARGET, window);
}

int MPI_Rput(const void *origin, int count, MPI_Datatype type, TARGET_PARAMETERS, MPI_Win window, MPI_Request *request) {
    return CALL(MPI_Rput, origin, count, type, TARGET, window, request);
}

int MPI_Get(void *origin, int count, MPI_Datatype type, TARGET_PARAMETERS, MPI_Win window) {
    return CALL(MPI_Get, origin, count, type, TARGET, window);
}

int MPI_Rget(void *origin, int count, MPI_Datatype type, TARGET_PARAMETERS, MPI_Win window, MPI_Request *request) {
    return CALL(MPI_Rget, origin, count, type, TARGET, window, request);
}

int MPI_Accumulate(const void *origin, int count, MPI_Datatype type, TARGET_PARAMETERS, MPI_Op op, MPI_Win window) {
    return CALL(MPI_Accumulate, origin, count, type, TARGET, op, window);
}

int MPI_Raccumulate(const void *origin, int count, MPI_Datatype type, TARGET_PARAMETERS, MPI_Op op, MPI_Win window,
                    MPI_Request *request) {
    return CALL(MPI_Raccumulate, origin, count, type, TARGET, op, window, request);
}

int MPI_Get_accumulate(const void *origin, int count, MPI_Datatype type, void *result, int result_count, MPI_Datatype result_type,
                       TARGET_PARAMETERS, MPI_Op op, MPI_Win window) {
    return CALL(MPI_Get_accumulate, origin, count, type, result, result_count, result_type, TARGET, op, window);
}

int MPI_Rget_accumulate(const void *origin, int count, MPI_Datatype type, void *result, int result_count, MPI_Datatype result_type,
                        TARGET_PARAMETERS, MPI_Op op, MPI_Win window, MPI_Request *request) {
    return CALL(MPI_Rget_accumulate, origin, count, type, result, result_count, result_type, TARGET, op, window, request);
}

int MPI_Fetch_and_op(const void *origin, void *result, MPI_Datatype type, PLACE_PARAMETERS, MPI_Op op, MPI_Win window) {
    return CALL(MPI_Fetch_and_op, origin, result, type, PLACE, op, window);
}

int MPI_Compare_and_swap(const void *origin, const void *expected, void *result, MPI_Datatype type, PLACE_PARAMETERS, MPI_Win window) {
    return CALL(MPI_Compare_and_swap, origin, expected, result, type, PLACE, window);
}
