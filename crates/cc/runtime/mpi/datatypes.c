/* The calls on datatypes that have attributes, or numbers of 64 bits. The runner counts a datatype's bytes in 32 bits. */

static const char OFFSET_TOO_LARGE[] = "a displacement, stride or extent is beyond the 2 GiB that a datatype can span";
/* The longest list that the runner takes. */
enum { LIST_ITEMS_MAX = 1 << 24 };

static int fits_int(MPI_Aint value) { return value == (int)value; }

/* Copies a list of displacements to a new list of ints, which the caller frees. */
static int narrow_offsets(const char *function, int count, const MPI_Aint *offsets, int **narrowed) {
    if (count < 0 || count > LIST_ITEMS_MAX)
        return raise_error(MPI_COMM_WORLD, MPI_ERR_COUNT, function, "a list has from 0 to 16777216 items");
    TRY(check_pointer(function, offsets, (uint64_t)count * sizeof *offsets));
    int *copy = calloc(count + 1, sizeof *copy);
    if (!copy) return raise_error(MPI_COMM_WORLD, MPI_ERR_NO_MEM, function, "there is no memory for a copy of the displacements");

    for (int i = 0; i < count; i++) {
        MPI_Aint offset = offsets[i];
        if (!fits_int(offset)) {
            free(copy);
            return raise_error(MPI_COMM_WORLD, MPI_ERR_COUNT, function, OFFSET_TOO_LARGE);
        }
        copy[i] = (int)offset;
    }
    *narrowed = copy;
    return MPI_SUCCESS;
}

int MPI_Type_create_hvector(int count, int length, MPI_Aint stride, MPI_Datatype old_type, MPI_Datatype *new_type) {
    REQUIRE(count <= 1 || fits_int(stride), MPI_COMM_WORLD, MPI_ERR_COUNT, OFFSET_TOO_LARGE);
    return CALL(MPI_Type_create_hvector, count, length, (int)stride, old_type, new_type);
}

int MPI_Type_create_hindexed(int count, const int *lengths, const MPI_Aint *offsets, MPI_Datatype old_type, MPI_Datatype *new_type) {
    int *narrowed = NULL;
    TRY(narrow_offsets(__func__, count, offsets, &narrowed));
    int code = CALL(MPI_Type_create_hindexed, count, lengths, narrowed, old_type, new_type);
    free(narrowed);
    return code;
}

int MPI_Type_create_hindexed_block(int count, int length, const MPI_Aint *offsets, MPI_Datatype old_type, MPI_Datatype *new_type) {
    int *narrowed = NULL;
    TRY(narrow_offsets(__func__, count, offsets, &narrowed));
    int code = CALL(MPI_Type_create_hindexed_block, count, length, narrowed, old_type, new_type);
    free(narrowed);
    return code;
}

int MPI_Type_create_struct(int count, const int *lengths, const MPI_Aint *offsets, const MPI_Datatype *types, MPI_Datatype *new_type) {
    int *narrowed = NULL;
    TRY(narrow_offsets(__func__, count, offsets, &narrowed));
    int code = CALL(MPI_Type_create_struct, count, lengths, narrowed, types, new_type);
    free(narrowed);
    return code;
}

int MPI_Type_create_resized(MPI_Datatype old_type, MPI_Aint lower_bound, MPI_Aint extent, MPI_Datatype *new_type) {
    REQUIRE(fits_int(lower_bound) && fits_int(extent), MPI_COMM_WORLD, MPI_ERR_COUNT, OFFSET_TOO_LARGE);
    return CALL(MPI_Type_create_resized, old_type, (int)lower_bound, (int)extent, new_type);
}

int MPI_Type_get_extent(MPI_Datatype type, MPI_Aint *lower_bound, MPI_Aint *extent) {
    int low = 0, bytes = 0;
    TRY(CALL(MPI_Type_get_extent, type, &low, &bytes));
    OUTPUT(lower_bound, low);
    OUTPUT(extent, bytes);
    return MPI_SUCCESS;
}

int MPI_Type_get_true_extent(MPI_Datatype type, MPI_Aint *lower_bound, MPI_Aint *extent) {
    int low = 0;
    uint32_t bytes = 0;
    TRY(CALL(MPI_Type_get_true_extent, type, &low, &bytes));
    OUTPUT(lower_bound, low);
    OUTPUT(extent, bytes);
    return MPI_SUCCESS;
}

int MPI_Type_extent(MPI_Datatype type, MPI_Aint *extent) {
    MPI_Aint lower_bound;
    return MPI_Type_get_extent(type, &lower_bound, extent);
}

int MPI_Type_lb(MPI_Datatype type, MPI_Aint *lower_bound) {
    MPI_Aint extent;
    return MPI_Type_get_extent(type, lower_bound, &extent);
}

int MPI_Type_ub(MPI_Datatype type, MPI_Aint *upper_bound) {
    MPI_Aint lower_bound, extent;
    TRY(MPI_Type_get_extent(type, &lower_bound, &extent));
    OUTPUT(upper_bound, lower_bound + extent);
    return MPI_SUCCESS;
}

int MPI_Type_get_extent_x(MPI_Datatype type, MPI_Count *lower_bound, MPI_Count *extent) {
    MPI_Aint low, bytes;
    TRY(MPI_Type_get_extent(type, &low, &bytes));
    OUTPUT(lower_bound, low);
    OUTPUT(extent, bytes);
    return MPI_SUCCESS;
}

int MPI_Type_get_true_extent_x(MPI_Datatype type, MPI_Count *lower_bound, MPI_Count *extent) {
    MPI_Aint low, bytes;
    TRY(MPI_Type_get_true_extent(type, &low, &bytes));
    OUTPUT(lower_bound, low);
    OUTPUT(extent, bytes);
    return MPI_SUCCESS;
}

int MPI_Type_size_x(MPI_Datatype type, MPI_Count *size) {
    int bytes;
    TRY(MPI_Type_size(type, &bytes));
    OUTPUT(size, bytes);
    return MPI_SUCCESS;
}

int MPI_Get_elements_x(const MPI_Status *status, MPI_Datatype type, MPI_Count *count) {
    int elements;
    TRY(MPI_Get_elements(status, type, &elements));
    OUTPUT(count, elements);
    return MPI_SUCCESS;
}

int MPI_Type_dup(MPI_Datatype type, MPI_Datatype *duplicate) {
    TRY(CALL(MPI_Type_dup, type, duplicate));
    return copy_attributes(__func__, type, *duplicate);
}

int MPI_Type_free(MPI_Datatype *type) {
    TRY(check_pointer(__func__, type, sizeof *type));
    int is_derived = *type > MPI_2DOUBLE_PRECISION && *type >> KIND_SHIFT == KIND_TYPE;
    if (is_derived) TRY(remove_attributes(__func__, *type));
    return CALL(MPI_Type_free, type);
}

int MPI_Type_get_attr(MPI_Datatype type, int key, void *value, int *flag) {
    return get_attribute(__func__, KIND_TYPE, type, key, value, flag);
}

int MPI_Get_address(const void *place, MPI_Aint *address) {
    OUTPUT(address, (MPI_Aint)place);
    return MPI_SUCCESS;
}

MPI_Aint MPI_Aint_add(MPI_Aint base, MPI_Aint offset) { return (uintptr_t)base + offset; }

MPI_Aint MPI_Aint_diff(MPI_Aint one, MPI_Aint other) { return (uintptr_t)one - other; }
