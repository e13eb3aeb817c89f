/* The older forms of aligned allocation. */
#include <errno.h>
#include <stdlib.h>

weak void *memalign(size_t alignment, size_t bytes) {
    void *memory = NULL;
    int error = posix_memalign(&memory, alignment < sizeof(void *) ? sizeof(void *) : alignment, bytes);
    if (error) {
        errno = error;
    }
    return memory;
}

weak void *valloc(size_t bytes) { return memalign(4096, bytes); }
