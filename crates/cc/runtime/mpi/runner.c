/* How a guest calls the runner. The other sources are joined to this one, in the order of src/mpi_files.rs.
 *
 * Every parameter of an import has 32 bits, whatever the size of the guest's pointers and of long. */
#include <complex.h>
#include <mpi.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Stands for a pointer that does not fit in 32 bits. The runner refuses it, unless the call ignores that argument. */
#define UNREACHABLE_ADDRESS (UINT32_MAX - 1)
enum { WASM_PAGE_BYTES = 65536 };

static inline uint32_t narrow_pointer(const void *pointer) {
    if (pointer == MPI_IN_PLACE) return UINT32_MAX;
    uintptr_t address = (uintptr_t)pointer;
    return address < UNREACHABLE_ADDRESS ? (uint32_t)address : UNREACHABLE_ADDRESS;
}

static inline uint32_t narrow_integer(uint32_t value) { return value; }

static inline void *widen_pointer(uint32_t address) { return (void *)(uintptr_t)address; }

/* Expands to `macro(n, item)` for each item, separated by commas. The numbers count down, and the last is 1. */
#define EACH(macro, ...) EACH_COUNTED(__VA_ARGS__, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0)(macro, __VA_ARGS__)
#define EACH_COUNTED(a, b, c, d, e, f, g, h, i, j, k, l, m, n, count, ...) EACH_##count
#define EACH_1(macro, item) macro(1, item)
#define EACH_2(macro, item, ...) macro(2, item), EACH_1(macro, __VA_ARGS__)
#define EACH_3(macro, item, ...) macro(3, item), EACH_2(macro, __VA_ARGS__)
#define EACH_4(macro, item, ...) macro(4, item), EACH_3(macro, __VA_ARGS__)
#define EACH_5(macro, item, ...) macro(5, item), EACH_4(macro, __VA_ARGS__)
#define EACH_6(macro, item, ...) macro(6, item), EACH_5(macro, __VA_ARGS__)
#define EACH_7(macro, item, ...) macro(7, item), EACH_6(macro, __VA_ARGS__)
#define EACH_8(macro, item, ...) macro(8, item), EACH_7(macro, __VA_ARGS__)
#define EACH_9(macro, item, ...) macro(9, item), EACH_8(macro, __VA_ARGS__)
#define EACH_10(macro, item, ...) macro(10, item), EACH_9(macro, __VA_ARGS__)
#define EACH_11(macro, item, ...) macro(11, item), EACH_10(macro, __VA_ARGS__)
#define EACH_12(macro, item, ...) macro(12, item), EACH_11(macro, __VA_ARGS__)
#define EACH_13(macro, item, ...) macro(13, item), EACH_12(macro, __VA_ARGS__)
#define EACH_14(macro, item, ...) macro(14, item), EACH_13(macro, __VA_ARGS__)

#define AS_WORD(number, item) uint32_t
#define AS_PARAMETER(number, type) type argument_##number
#define AS_ARGUMENT(number, type) argument_##number
/* A long has no case here, so that the compiler reports one that was not checked first. */
#define AS_NARROWED(number, value) _Generic((value), int: narrow_integer, uint32_t: narrow_integer, default: narrow_pointer)(value)

#define IMPORT(name) __attribute__((import_module("turno_mpi"), import_name(#name))) turno_import_##name

void IMPORT(start)(uint32_t allocate, uint32_t apply);
void IMPORT(finalize)(void);
void IMPORT(yield)(void);
int32_t IMPORT(progress)(void);
double IMPORT(MPI_Wtime)(void);

/* Declares the import of this name, and calls it with the arguments narrowed. Its value is an error class. */
#define CALL_UNHANDLED(name, ...)                            \
    ({                                                       \
        int32_t IMPORT(name)(EACH(AS_WORD, __VA_ARGS__));    \
        turno_import_##name(EACH(AS_NARROWED, __VA_ARGS__)); \
    })

static void run_created_handler(int code);

/* Passes the error of this thread's latest call to the error handler that the program has created for it, if any. */
static inline int handle_error(int code) {
    if (code != MPI_SUCCESS) run_created_handler(code);
    return code;
}

#define CALL(name, ...) handle_error(CALL_UNHANDLED(name, __VA_ARGS__))

/* Defines the MPI function that has these types of parameters, as a call of the import of the same name. */
#define FORWARD(name, ...) \
    int name(EACH(AS_PARAMETER, __VA_ARGS__)) { return CALL(name, EACH(AS_ARGUMENT, __VA_ARGS__)); }

/* Returns from the enclosing function if an expression gives an error. */
#define TRY(expression)                         \
    do {                                        \
        int tried = (expression);               \
        if (tried != MPI_SUCCESS) return tried; \
    } while (0)

static _Atomic int is_initialized, is_finalized;

/* Reports an error that the guest's side has found to the error handler of `object`, as the runner does with its own. */
static int raise_error(int object, int error_class, const char *function, const char *cause) {
    if (!is_initialized || is_finalized) {
        fprintf(stderr, "%s: %s\n", function, cause);
        abort();
    }
    CALL_UNHANDLED(raise, object, function, cause);
    return handle_error(error_class);
}

/* Checks a pointer that the guest's side reads or writes itself, so that a bad one is an error as in any other call. */
static int check_pointer(const char *function, const void *pointer, uint64_t bytes) {
    uint64_t address = (uintptr_t)pointer;
    uint64_t memory_bytes = (uint64_t)__builtin_wasm_memory_size(0) * WASM_PAGE_BYTES;
    if (bytes == 0) return MPI_SUCCESS;
    if (address < WASM_PAGE_BYTES) return raise_error(MPI_COMM_WORLD, MPI_ERR_ARG, function, "an argument is a null pointer");
    if (address > memory_bytes || bytes > memory_bytes - address)
        return raise_error(MPI_COMM_WORLD, MPI_ERR_ARG, function, "an argument points outside the program's memory");
    return MPI_SUCCESS;
}

/* Returns an error of this class from the enclosing MPI function, unless a condition holds. */
#define REQUIRE(condition, object, error_class, cause)                              \
    do {                                                                            \
        if (!(condition)) return raise_error(object, error_class, __func__, cause); \
    } while (0)

/* Writes a result of the enclosing MPI function, or returns an error if the pointer is bad. */
#define OUTPUT(pointer, value)                                    \
    do {                                                          \
        TRY(check_pointer(__func__, pointer, sizeof *(pointer))); \
        *(pointer) = (value);                                     \
    } while (0)
