/* The calls on communicators and groups that do part of their work in the guest. */

int MPI_Comm_dup(MPI_Comm comm, MPI_Comm *duplicate) {
    TRY(CALL_COLLECTIVE(comm, MPI_Comm_dup, comm, duplicate));
    return copy_attributes(__func__, comm, *duplicate);
}

int MPI_Comm_dup_with_info(MPI_Comm comm, MPI_Info info, MPI_Comm *duplicate) {
    TRY(check_hints(__func__, info));
    return MPI_Comm_dup(comm, duplicate);
}

int MPI_Comm_idup(MPI_Comm comm, MPI_Comm *duplicate, MPI_Request *request) {
    is_polling = 1;
    TRY(CALL(MPI_Comm_idup, comm, duplicate, request));
    return copy_attributes(__func__, comm, *duplicate);
}

int MPI_Comm_split(MPI_Comm comm, int colour, int key, MPI_Comm *part) {
    return CALL_COLLECTIVE(comm, MPI_Comm_split, comm, colour, key, part);
}

int MPI_Comm_split_type(MPI_Comm comm, int type, int key, MPI_Info info, MPI_Comm *part) {
    TRY(check_hints(__func__, info));
    return CALL_COLLECTIVE(comm, MPI_Comm_split_type, comm, type, key, info, part);
}

int MPI_Comm_create(MPI_Comm comm, MPI_Group group, MPI_Comm *part) {
    return CALL_COLLECTIVE(comm, MPI_Comm_create, comm, group, part);
}

int MPI_Cart_create(MPI_Comm comm, int dimensions, const int *sizes, const int *periods, int reorder, MPI_Comm *grid) {
    return CALL_COLLECTIVE(comm, MPI_Cart_create, comm, dimensions, sizes, periods, reorder, grid);
}

int MPI_Cart_sub(MPI_Comm comm, const int *kept, MPI_Comm *part) { return CALL_COLLECTIVE(comm, MPI_Cart_sub, comm, kept, part); }

int MPI_Comm_free(MPI_Comm *comm) {
    TRY(check_pointer(__func__, comm, sizeof *comm));
    if (*comm != MPI_COMM_WORLD && *comm != MPI_COMM_SELF && *comm >> KIND_SHIFT == KIND_COMM) TRY(remove_attributes(__func__, *comm));
    return CALL(MPI_Comm_free, comm);
}

int MPI_Comm_get_attr(MPI_Comm comm, int key, void *value, int *flag) {
    if (key < MPI_TAG_UB || key > MPI_LASTUSEDCODE) return get_attribute(__func__, KIND_COMM, comm, key, value, flag);
    TRY(check_object(KIND_COMM, comm));
    OUTPUT((int **)value, &world_attributes[key]);
    OUTPUT(flag, 1);
    return MPI_SUCCESS;
}

/* A guest has no call that makes an intercommunicator. */
int MPI_Comm_test_inter(MPI_Comm comm, int *flag) {
    TRY(check_object(KIND_COMM, comm));
    OUTPUT(flag, 0);
    return MPI_SUCCESS;
}

/* A guest is never spawned. */
int MPI_Comm_get_parent(MPI_Comm *parent) {
    OUTPUT(parent, MPI_COMM_NULL);
    return MPI_SUCCESS;
}

/* Lists the ranks of ranges that each have a first rank, a last one and a stride. Returns how many there are, or -1 if a
 * range is not valid, or if there are more than the group's `size`. */
static int expand_ranges(int range_count, int ranges[][3], int size, int *ranks) {
    int count = 0;
    for (int i = 0; i < range_count; i++) {
        int first = ranges[i][0], last = ranges[i][1], stride = ranges[i][2];
        if (stride == 0 || (stride > 0 && first > last) || (stride < 0 && first < last)) return -1;
        for (int64_t rank = first; stride > 0 ? rank <= last : rank >= last; rank += stride) {
            if (count == size) return -1;
            ranks[count++] = (int)rank;
        }
    }
    return count;
}

/* Derives a group with MPI_Group_incl or MPI_Group_excl from the ranks of the ranges. */
static int derive_from_ranges(const char *function, int (*derive)(MPI_Group, int, const int *, MPI_Group *), MPI_Group group,
                              int range_count, int ranges[][3], MPI_Group *new_group) {
    int size;
    TRY(MPI_Group_size(group, &size));
    if (range_count < 0) return raise_error(MPI_COMM_WORLD, MPI_ERR_ARG, function, "the number of ranges is negative");
    TRY(check_pointer(function, ranges, (uint64_t)range_count * sizeof *ranges));
    int *ranks = calloc(size + 1, sizeof *ranks);
    if (!ranks) return raise_error(MPI_COMM_WORLD, MPI_ERR_NO_MEM, function, "there is no memory for the list of ranks");

    int count = expand_ranges(range_count, ranges, size, ranks);
    int code = count >= 0 ? derive(group, count, ranks, new_group)
                          : raise_error(MPI_COMM_WORLD, MPI_ERR_ARG, function, "a range never ends, or has ranks that the group lacks");
    free(ranks);
    return code;
}

int MPI_Group_range_incl(MPI_Group group, int count, int ranges[][3], MPI_Group *new_group) {
    return derive_from_ranges(__func__, MPI_Group_incl, group, count, ranges, new_group);
}

int MPI_Group_range_excl(MPI_Group group, int count, int ranges[][3], MPI_Group *new_group) {
    return derive_from_ranges(__func__, MPI_Group_excl, group, count, ranges, new_group);
}
