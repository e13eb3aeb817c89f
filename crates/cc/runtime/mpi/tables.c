/* What the guest's own tables have in common. These hold attributes, info objects and error handlers. */

static atomic_flag tables_lock = ATOMIC_FLAG_INIT;

/* Locks all the tables. The holder calls neither the runner nor a function of the program. */
static void lock_tables(void) {
    while (atomic_flag_test_and_set(&tables_lock)) turno_import_yield();
}

static void unlock_tables(void) { atomic_flag_clear(&tables_lock); }

/* Adds an item to an array that comes from malloc. Its value is 0 if there is no memory for that. */
#define APPEND(array, count, item)                                    \
    ({                                                                \
        void *larger = realloc(array, (count + 1) * sizeof *(array)); \
        if (larger) {                                                 \
            array = larger;                                           \
            array[count++] = (item);                                  \
        }                                                             \
        larger != NULL;                                               \
    })
