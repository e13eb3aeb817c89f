/* The WASI calls whose arguments hold a pointer or a size in memory. Those have 64 bits in the program, and 32 bits in
 * WASI. The build renames wasi-libc's own versions from `__wasi_` to `__wasi32_`. */
#include <limits.h>
#include <stdint.h>
#include <wasi/api.h>

typedef struct {
    uint32_t address;
    uint32_t bytes;
} iovec32;

typedef struct {
    uint8_t tag;
    uint32_t name_bytes;
} prestat32;

__wasi_errno_t __wasi32_args_get(void *pointers, uint8_t *text);
__wasi_errno_t __wasi32_args_sizes_get(size_t *count, size_t *bytes);
__wasi_errno_t __wasi32_environ_get(void *pointers, uint8_t *text);
__wasi_errno_t __wasi32_environ_sizes_get(size_t *count, size_t *bytes);
__wasi_errno_t __wasi32_fd_read(__wasi_fd_t fd, const iovec32 *buffers, size_t count, size_t *done);
__wasi_errno_t __wasi32_fd_write(__wasi_fd_t fd, const iovec32 *buffers, size_t count, size_t *done);
__wasi_errno_t __wasi32_fd_pread(__wasi_fd_t fd, const iovec32 *buffers, size_t count, uint64_t offset, size_t *done);
__wasi_errno_t __wasi32_fd_pwrite(__wasi_fd_t fd, const iovec32 *buffers, size_t count, uint64_t offset, size_t *done);
__wasi_errno_t __wasi32_fd_prestat_get(__wasi_fd_t fd, prestat32 *prestat);
__wasi_errno_t __wasi32_fd_readdir(__wasi_fd_t fd, uint8_t *buffer, size_t bytes, uint64_t cookie, size_t *done);
__wasi_errno_t __wasi32_path_readlink(__wasi_fd_t fd, const char *path, uint8_t *buffer, size_t bytes, size_t *done);
__wasi_errno_t __wasi32_poll_oneoff(const __wasi_subscription_t *in, __wasi_event_t *out, size_t count, size_t *done);
__wasi_errno_t __wasi32_random_get(uint8_t *buffer, size_t bytes);

/* Zeroes a result, of which the host writes only the lower half. */
static size_t *cleared(size_t *result) {
    *result = 0;
    return result;
}

/* Returns a buffer's length for the host. It reads the first byte, so that a null pointer traps in the guest. */
static uint32_t checked_length(const uint8_t *buffer, size_t bytes) {
    if (bytes > 0) {
        (void)*(const volatile uint8_t *)buffer;
    }
    return bytes < INT32_MAX ? bytes : INT32_MAX;
}

/* Converts the first buffer that is not empty. Every read and write may be partial, so the others can wait. */
static iovec32 first_buffer(const __wasi_ciovec_t *buffers, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (buffers[i].buf_len > 0) {
            return (iovec32){(uintptr_t)buffers[i].buf, checked_length(buffers[i].buf, buffers[i].buf_len)};
        }
    }
    return (iovec32){0, 0};
}

/* Widens an array of 32-bit addresses in place. It goes backwards, so that none is overwritten before it is read. */
static void widen_pointers(uint8_t **pointers, size_t count) {
    const uint32_t *addresses = (const uint32_t *)pointers;
    while (count > 0) {
        count--;
        pointers[count] = (uint8_t *)(uintptr_t)addresses[count];
    }
}

__wasi_errno_t __wasi_args_sizes_get(size_t *count, size_t *bytes) {
    return __wasi32_args_sizes_get(cleared(count), cleared(bytes));
}

__wasi_errno_t __wasi_environ_sizes_get(size_t *count, size_t *bytes) {
    return __wasi32_environ_sizes_get(cleared(count), cleared(bytes));
}

__wasi_errno_t __wasi_args_get(uint8_t **pointers, uint8_t *text) {
    size_t count, bytes;
    __wasi_errno_t error = __wasi_args_sizes_get(&count, &bytes);
    if (!error) {
        error = __wasi32_args_get(pointers, text);
        widen_pointers(pointers, count);
    }
    return error;
}

__wasi_errno_t __wasi_environ_get(uint8_t **pointers, uint8_t *text) {
    size_t count, bytes;
    __wasi_errno_t error = __wasi_environ_sizes_get(&count, &bytes);
    if (!error) {
        error = __wasi32_environ_get(pointers, text);
        widen_pointers(pointers, count);
    }
    return error;
}

__wasi_errno_t __wasi_fd_read(__wasi_fd_t fd, const __wasi_iovec_t *buffers, size_t count, size_t *done) {
    iovec32 buffer = first_buffer((const __wasi_ciovec_t *)buffers, count);
    return __wasi32_fd_read(fd, &buffer, 1, cleared(done));
}

__wasi_errno_t __wasi_fd_write(__wasi_fd_t fd, const __wasi_ciovec_t *buffers, size_t count, size_t *done) {
    iovec32 buffer = first_buffer(buffers, count);
    return __wasi32_fd_write(fd, &buffer, 1, cleared(done));
}

__wasi_errno_t __wasi_fd_pread(__wasi_fd_t fd, const __wasi_iovec_t *buffers, size_t count, uint64_t offset, size_t *done) {
    iovec32 buffer = first_buffer((const __wasi_ciovec_t *)buffers, count);
    return __wasi32_fd_pread(fd, &buffer, 1, offset, cleared(done));
}

__wasi_errno_t __wasi_fd_pwrite(__wasi_fd_t fd, const __wasi_ciovec_t *buffers, size_t count, uint64_t offset, size_t *done) {
    iovec32 buffer = first_buffer(buffers, count);
    return __wasi32_fd_pwrite(fd, &buffer, 1, offset, cleared(done));
}

__wasi_errno_t __wasi_fd_prestat_get(__wasi_fd_t fd, __wasi_prestat_t *prestat) {
    prestat32 narrow = {0};
    __wasi_errno_t error = __wasi32_fd_prestat_get(fd, &narrow);
    prestat->tag = narrow.tag;
    prestat->u.dir.pr_name_len = narrow.name_bytes;
    return error;
}

__wasi_errno_t __wasi_fd_readdir(__wasi_fd_t fd, uint8_t *buffer, size_t bytes, uint64_t cookie, size_t *done) {
    return __wasi32_fd_readdir(fd, buffer, checked_length(buffer, bytes), cookie, cleared(done));
}

__wasi_errno_t __wasi_path_readlink(__wasi_fd_t fd, const char *path, uint8_t *buffer, size_t bytes, size_t *done) {
    return __wasi32_path_readlink(fd, path, buffer, checked_length(buffer, bytes), cleared(done));
}

__wasi_errno_t __wasi_poll_oneoff(const __wasi_subscription_t *in, __wasi_event_t *out, size_t count, size_t *done) {
    return __wasi32_poll_oneoff(in, out, count, cleared(done));
}

__wasi_errno_t __wasi_random_get(uint8_t *buffer, size_t bytes) {
    return __wasi32_random_get(buffer, checked_length(buffer, bytes));
}
