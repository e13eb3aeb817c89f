/* Writes standard output. It replaces musl's version, which buffers all but the first line unless it has a terminal.
 * A student's output would then be lost with a crash or a time limit, and mislead about where that happened. */
#include "stdio_impl.h"

/* A program that prints more lines than this cares more about speed, and gets the usual buffering. */
#define UNBUFFERED_LINES 10000

size_t __stdout_write(FILE *file, const unsigned char *bytes, size_t length) {
    static int lines;
    if (++lines == UNBUFFERED_LINES) {
        file->write = __stdio_write;
        int has_chosen_buffering = file->flags & F_SVB;
        if (!has_chosen_buffering) {
            file->lbf = EOF;
        }
    }
    return __stdio_write(file, bytes, length);
}
