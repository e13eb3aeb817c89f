/* The attributes and the names of communicators, datatypes and windows. The guest keeps them, by the object's handle. */

/* The kinds of object, as the highest bits of their handles. */
enum kind { KIND_COMM = 1, KIND_TYPE = 2, KIND_WINDOW = 7 };
enum { KIND_SHIFT = 28 };

/* The keys under which this library keeps its own data. Their values come from malloc, and no copy inherits them. */
enum { NAME_KEY = -2, WINDOW_KEY = -3 };
/* The program's keys follow the predefined ones. */
enum { FIRST_KEY = 64 };

struct key {
    enum kind kind;
    int is_freed;
    MPI_Copy_function *copy;
    MPI_Delete_function *delete;
    void *extra_state;
};

struct attribute {
    int object, key;
    void *value;
};

/* A freed key keeps its place, since attributes may still have it. Both lists are in the order of creation. */
static struct key *keys;
static struct attribute *attributes;
static size_t key_count, attribute_count;

static int check_object(enum kind kind, int object) {
    int ignored;
    if (kind == KIND_COMM) return MPI_Comm_size(object, &ignored);
    if (kind == KIND_TYPE) return MPI_Type_size(object, &ignored);
    return MPI_Win_get_errhandler(object, &ignored);
}

/* Returns a copy of a key's entry. Its kind is 0 if the program has not created such a key. */
static struct key find_key(int key) {
    struct key found = {0};
    lock_tables();
    if (key >= FIRST_KEY && (size_t)(key - FIRST_KEY) < key_count) found = keys[key - FIRST_KEY];
    unlock_tables();
    return found;
}

static int check_key(const char *function, enum kind kind, int object, int key) {
    struct key found = find_key(key);
    if (found.kind == kind && !found.is_freed) return MPI_SUCCESS;
    return raise_error(object, MPI_ERR_KEYVAL, function, "the key was not created for this kind of object, or has been freed");
}

/* Returns the index of an attribute, or `attribute_count`. The tables must be locked. */
static size_t attribute_index(int object, int key) {
    size_t index = 0;
    while (index < attribute_count && (attributes[index].object != object || attributes[index].key != key)) index++;
    return index;
}

/* Returns whether the object has the attribute, and gives its value if so. */
static int find_attribute(int object, int key, void **value) {
    lock_tables();
    size_t index = attribute_index(object, key);
    int is_found = index < attribute_count;
    if (is_found) *value = attributes[index].value;
    unlock_tables();
    return is_found;
}

/* Gives the attribute at `position` among those of the object, and returns how many attributes the object has. */
static size_t list_attribute(int object, size_t position, struct attribute *found) {
    size_t count = 0;
    lock_tables();
    for (size_t index = 0; index < attribute_count; index++) {
        if (attributes[index].object != object) continue;
        if (count <= position) *found = attributes[index];
        count++;
    }
    unlock_tables();
    return count;
}

/* Calls the key's function for deletion, and removes the attribute. It does nothing if there is no such attribute. */
static int remove_attribute(const char *function, int object, int key) {
    void *value;
    if (!find_attribute(object, key, &value)) return MPI_SUCCESS;
    struct key found = find_key(key);
    int code = found.delete ? found.delete(object, key, value, found.extra_state) : MPI_SUCCESS;
    if (code != MPI_SUCCESS) return raise_error(object, code, function, "the program's function for deleting an attribute failed");

    lock_tables();
    size_t index = attribute_index(object, key);
    if (index < attribute_count) {
        if (key < 0) free(attributes[index].value);
        attribute_count--;
        memmove(&attributes[index], &attributes[index + 1], (attribute_count - index) * sizeof *attributes);
    }
    unlock_tables();
    return MPI_SUCCESS;
}

static int store_attribute(const char *function, int object, int key, void *value) {
    TRY(remove_attribute(function, object, key));
    lock_tables();
    int has_room = APPEND(attributes, attribute_count, ((struct attribute){object, key, value}));
    unlock_tables();
    return has_room ? MPI_SUCCESS : raise_error(object, MPI_ERR_NO_MEM, function, "there is no memory for the attribute");
}

/* Removes all the attributes of an object, the newest first. */
static int remove_attributes(const char *function, int object) {
    struct attribute newest;
    while (list_attribute(object, SIZE_MAX, &newest) > 0) TRY(remove_attribute(function, object, newest.key));
    return MPI_SUCCESS;
}

/* Gives a duplicate those attributes of the original that their keys' functions copy. */
static int copy_attributes(const char *function, int original, int duplicate) {
    struct attribute attribute;
    for (size_t position = 0; position < list_attribute(original, position, &attribute); position++) {
        struct key key = find_key(attribute.key);
        if (!key.copy) continue;
        void *value = NULL;
        int is_copied = 0;
        int code = key.copy(original, attribute.key, key.extra_state, attribute.value, &value, &is_copied);
        if (code != MPI_SUCCESS) return raise_error(original, code, function, "the program's function for copying an attribute failed");
        if (is_copied) TRY(store_attribute(function, duplicate, attribute.key, value));
    }
    return MPI_SUCCESS;
}

int MPI_DUP_FN(MPI_Comm comm, int key, void *extra_state, void *value, void *copy, int *is_copied) {
    *(void **)copy = value;
    *is_copied = 1;
    return MPI_SUCCESS;
}

static int create_key(const char *function, struct key new_key, int *key) {
    TRY(check_pointer(function, key, sizeof *key));
    lock_tables();
    int number = FIRST_KEY + (int)key_count;
    int has_room = APPEND(keys, key_count, new_key);
    unlock_tables();
    if (!has_room) return raise_error(MPI_COMM_WORLD, MPI_ERR_NO_MEM, function, "there is no memory for the key");
    *key = number;
    return MPI_SUCCESS;
}

static int free_key(const char *function, enum kind kind, int *key) {
    TRY(check_pointer(function, key, sizeof *key));
    int number = *key;
    TRY(check_key(function, kind, MPI_COMM_WORLD, number));
    lock_tables();
    keys[number - FIRST_KEY].is_freed = 1;
    unlock_tables();
    *key = MPI_KEYVAL_INVALID;
    return MPI_SUCCESS;
}

/* Gives the value of an attribute whose key the program has created. */
static int get_attribute(const char *function, enum kind kind, int object, int key, void *value, int *flag) {
    TRY(check_object(kind, object));
    TRY(check_key(function, kind, object, key));
    TRY(check_pointer(function, value, sizeof(void *)));
    TRY(check_pointer(function, flag, sizeof *flag));
    *flag = find_attribute(object, key, value);
    return MPI_SUCCESS;
}

static int set_name(const char *function, enum kind kind, int object, const char *name) {
    TRY(check_object(kind, object));
    TRY(check_pointer(function, name, 1));
    char *copy = calloc(MPI_MAX_OBJECT_NAME, 1);
    if (!copy) return raise_error(object, MPI_ERR_NO_MEM, function, "there is no memory for the name");
    strncpy(copy, name, MPI_MAX_OBJECT_NAME - 1);
    return store_attribute(function, object, NAME_KEY, copy);
}

/* Returns the name that an object has until the program sets one. */
static const char *default_name(int object) {
#define NAMED(handle) case handle: return #handle;
    switch (object) {
        NAMED(MPI_COMM_WORLD) NAMED(MPI_COMM_SELF)
        NAMED(MPI_INT8_T) NAMED(MPI_INT16_T) NAMED(MPI_INT32_T) NAMED(MPI_INT64_T)
        NAMED(MPI_UINT8_T) NAMED(MPI_UINT16_T) NAMED(MPI_UINT32_T) NAMED(MPI_UINT64_T)
        NAMED(MPI_CHAR) NAMED(MPI_SIGNED_CHAR) NAMED(MPI_SHORT) NAMED(MPI_INT) NAMED(MPI_LONG) NAMED(MPI_LONG_LONG_INT)
        NAMED(MPI_UNSIGNED_CHAR) NAMED(MPI_UNSIGNED_SHORT) NAMED(MPI_UNSIGNED) NAMED(MPI_UNSIGNED_LONG) NAMED(MPI_UNSIGNED_LONG_LONG)
        NAMED(MPI_WCHAR) NAMED(MPI_C_BOOL) NAMED(MPI_BYTE) NAMED(MPI_PACKED) NAMED(MPI_AINT) NAMED(MPI_OFFSET) NAMED(MPI_COUNT)
        NAMED(MPI_FLOAT) NAMED(MPI_DOUBLE) NAMED(MPI_LONG_DOUBLE)
        NAMED(MPI_C_COMPLEX) NAMED(MPI_C_DOUBLE_COMPLEX) NAMED(MPI_C_LONG_DOUBLE_COMPLEX)
        NAMED(MPI_FLOAT_INT) NAMED(MPI_DOUBLE_INT) NAMED(MPI_LONG_DOUBLE_INT) NAMED(MPI_SHORT_INT) NAMED(MPI_LONG_INT)
        NAMED(MPI_2INT) NAMED(MPI_2REAL) NAMED(MPI_2DOUBLE_PRECISION)
    }
#undef NAMED
    return "";
}

static int get_name(const char *function, enum kind kind, int object, char *name, int *length) {
    char copy[MPI_MAX_OBJECT_NAME];
    TRY(check_object(kind, object));
    lock_tables();
    size_t index = attribute_index(object, NAME_KEY);
    strcpy(copy, index < attribute_count ? attributes[index].value : default_name(object));
    unlock_tables();

    TRY(check_pointer(function, name, strlen(copy) + 1));
    TRY(check_pointer(function, length, sizeof *length));
    strcpy(name, copy);
    *length = (int)strlen(copy);
    return MPI_SUCCESS;
}

/* Defines the calls that are the same for each kind of object. That leaves out get_attr, which has predefined keys. */
#define ATTRIBUTE_CALLS(prefix, kind)                                                                          \
    int prefix##_create_keyval(MPI_Copy_function *copy, MPI_Delete_function *delete, int *key, void *state) { \
        return create_key(__func__, (struct key){kind, 0, copy, delete, state}, key);                          \
    }                                                                                                          \
    int prefix##_free_keyval(int *key) { return free_key(__func__, kind, key); }                               \
    int prefix##_set_attr(int object, int key, void *value) {                                                  \
        TRY(check_object(kind, object));                                                                       \
        TRY(check_key(__func__, kind, object, key));                                                           \
        return store_attribute(__func__, object, key, value);                                                  \
    }                                                                                                          \
    int prefix##_delete_attr(int object, int key) {                                                            \
        TRY(check_object(kind, object));                                                                       \
        TRY(check_key(__func__, kind, object, key));                                                           \
        return remove_attribute(__func__, object, key);                                                        \
    }                                                                                                          \
    int prefix##_set_name(int object, const char *name) { return set_name(__func__, kind, object, name); }     \
    int prefix##_get_name(int object, char *name, int *length) { return get_name(__func__, kind, object, name, length); }

ATTRIBUTE_CALLS(MPI_Comm, KIND_COMM)
ATTRIBUTE_CALLS(MPI_Type, KIND_TYPE)
ATTRIBUTE_CALLS(MPI_Win, KIND_WINDOW)
