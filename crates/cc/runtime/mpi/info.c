/* Info objects. They hold hints, which MPI lets an implementation ignore, so the runner never sees them. */

/* A key and its value. Each info object also has an entry with an empty key, which shows that the object exists. */
struct info_entry {
    MPI_Info info;
    char key[MPI_MAX_INFO_KEY + 1], value[MPI_MAX_INFO_VAL + 1];
};

/* The entries of all info objects, in the order in which their keys were first set. */
static struct info_entry *info_entries;
static size_t info_entry_count;
static _Atomic MPI_Info newest_info = MPI_INFO_ENV;

/* Returns the index of an entry, or `info_entry_count`. The tables must be locked. */
static size_t info_index(MPI_Info info, const char *key) {
    size_t index = 0;
    while (index < info_entry_count && (info_entries[index].info != info || strcmp(info_entries[index].key, key) != 0)) index++;
    return index;
}

/* Returns whether there is such an entry, and gives a copy if so. */
static int find_info_entry(MPI_Info info, const char *key, struct info_entry *found) {
    lock_tables();
    size_t index = info_index(info, key);
    int is_found = index < info_entry_count;
    if (is_found) *found = info_entries[index];
    unlock_tables();
    return is_found;
}

/* Gives the entry at `position` among the keys of an info object, and returns how many keys that has. */
static int list_info_entry(MPI_Info info, int position, struct info_entry *found) {
    int count = 0;
    lock_tables();
    for (size_t index = 0; index < info_entry_count; index++) {
        if (info_entries[index].info != info || info_entries[index].key[0] == '\0') continue;
        if (count == position) *found = info_entries[index];
        count++;
    }
    unlock_tables();
    return count;
}

static int store_info_entry(const char *function, const struct info_entry *entry) {
    int has_room = 1;
    lock_tables();
    size_t index = info_index(entry->info, entry->key);
    if (index < info_entry_count)
        info_entries[index] = *entry;
    else
        has_room = APPEND(info_entries, info_entry_count, *entry);
    unlock_tables();
    return has_room ? MPI_SUCCESS : raise_error(MPI_COMM_WORLD, MPI_ERR_NO_MEM, function, "there is no memory for the info object");
}

/* Removes the entry with this key, or all the object's entries if the key is null. Returns how many it has removed. */
static size_t remove_info_entries(MPI_Info info, const char *key) {
    size_t kept = 0;
    lock_tables();
    for (size_t index = 0; index < info_entry_count; index++) {
        struct info_entry *entry = &info_entries[index];
        int is_removed = entry->info == info && (!key || strcmp(entry->key, key) == 0);
        if (!is_removed) info_entries[kept++] = *entry;
    }
    size_t removed = info_entry_count - kept;
    info_entry_count = kept;
    unlock_tables();
    return removed;
}

static int check_info(const char *function, MPI_Info info) {
    struct info_entry entry;
    if (info == MPI_INFO_ENV || find_info_entry(info, "", &entry)) return MPI_SUCCESS;
    return raise_error(MPI_COMM_WORLD, MPI_ERR_INFO, function, "the info object is null, or has been freed");
}

/* Checks the info object of a call that also takes MPI_INFO_NULL. */
static int check_hints(const char *function, MPI_Info info) { return info == MPI_INFO_NULL ? MPI_SUCCESS : check_info(function, info); }

static int check_info_key(const char *function, MPI_Info info, const char *key) {
    TRY(check_info(function, info));
    TRY(check_pointer(function, key, 1));
    if (key[0] != '\0' && strlen(key) <= MPI_MAX_INFO_KEY) return MPI_SUCCESS;
    return raise_error(MPI_COMM_WORLD, MPI_ERR_INFO_KEY, function, "the key is empty, or longer than MPI_MAX_INFO_KEY");
}

int MPI_Info_create(MPI_Info *info) {
    struct info_entry entry = {.info = ++newest_info};
    OUTPUT(info, entry.info);
    return store_info_entry(__func__, &entry);
}

int MPI_Info_free(MPI_Info *info) {
    TRY(check_pointer(__func__, info, sizeof *info));
    TRY(check_info(__func__, *info));
    REQUIRE(*info != MPI_INFO_ENV, MPI_COMM_WORLD, MPI_ERR_INFO, "MPI_INFO_ENV cannot be freed");
    remove_info_entries(*info, NULL);
    *info = MPI_INFO_NULL;
    return MPI_SUCCESS;
}

int MPI_Info_dup(MPI_Info info, MPI_Info *duplicate) {
    struct info_entry entry;
    TRY(check_info(__func__, info));
    TRY(MPI_Info_create(duplicate));
    for (int position = 0; position < list_info_entry(info, position, &entry); position++) {
        entry.info = *duplicate;
        TRY(store_info_entry(__func__, &entry));
    }
    return MPI_SUCCESS;
}

int MPI_Info_set(MPI_Info info, const char *key, const char *value) {
    struct info_entry entry = {.info = info};
    TRY(check_info_key(__func__, info, key));
    TRY(check_pointer(__func__, value, 1));
    REQUIRE(strlen(value) <= MPI_MAX_INFO_VAL, MPI_COMM_WORLD, MPI_ERR_INFO_VALUE, "the value is longer than MPI_MAX_INFO_VAL");
    strncpy(entry.key, key, MPI_MAX_INFO_KEY);
    strncpy(entry.value, value, MPI_MAX_INFO_VAL);
    return store_info_entry(__func__, &entry);
}

int MPI_Info_delete(MPI_Info info, const char *key) {
    TRY(check_info_key(__func__, info, key));
    size_t removed = remove_info_entries(info, key);
    REQUIRE(removed > 0, MPI_COMM_WORLD, MPI_ERR_INFO_NOKEY, "the info object does not have this key");
    return MPI_SUCCESS;
}

int MPI_Info_get(MPI_Info info, const char *key, int length_max, char *value, int *flag) {
    struct info_entry entry;
    TRY(check_info_key(__func__, info, key));
    REQUIRE(length_max >= 0, MPI_COMM_WORLD, MPI_ERR_ARG, "the length is negative");
    int is_found = find_info_entry(info, key, &entry);
    OUTPUT(flag, is_found);
    if (!is_found) return MPI_SUCCESS;

    if (length_max < MPI_MAX_INFO_VAL) entry.value[length_max] = '\0';
    TRY(check_pointer(__func__, value, strlen(entry.value) + 1));
    strcpy(value, entry.value);
    return MPI_SUCCESS;
}

int MPI_Info_get_valuelen(MPI_Info info, const char *key, int *length, int *flag) {
    struct info_entry entry;
    TRY(check_info_key(__func__, info, key));
    int is_found = find_info_entry(info, key, &entry);
    OUTPUT(flag, is_found);
    if (is_found) OUTPUT(length, (int)strlen(entry.value));
    return MPI_SUCCESS;
}

int MPI_Info_get_nkeys(MPI_Info info, int *count) {
    struct info_entry entry;
    TRY(check_info(__func__, info));
    OUTPUT(count, list_info_entry(info, 0, &entry));
    return MPI_SUCCESS;
}

int MPI_Info_get_nthkey(MPI_Info info, int position, char *key) {
    struct info_entry entry;
    TRY(check_info(__func__, info));
    int count = list_info_entry(info, position, &entry);
    REQUIRE(position >= 0 && position < count, MPI_COMM_WORLD, MPI_ERR_ARG, "the info object has no key with this number");
    TRY(check_pointer(__func__, key, strlen(entry.key) + 1));
    strcpy(key, entry.key);
    return MPI_SUCCESS;
}

/* Defines the calls for the hints of a kind of object. A program gets back the hints that are in use, which are none. */
#define HINT_CALLS(prefix, kind)                        \
    int prefix##_set_info(int object, MPI_Info info) {  \
        TRY(check_object(kind, object));                \
        return check_hints(__func__, info);             \
    }                                                   \
    int prefix##_get_info(int object, MPI_Info *info) { \
        TRY(check_object(kind, object));                \
        return MPI_Info_create(info);                   \
    }

HINT_CALLS(MPI_Comm, KIND_COMM)
HINT_CALLS(MPI_Win, KIND_WINDOW)
