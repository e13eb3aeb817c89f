/* Like glibc's getopt, and unlike musl's, this one also finds the options that follow an operand. musl's getopt_long
 * does that already, and the build renames the function that it calls. */
#include <getopt.h>
#include <stdlib.h>

weak int getopt(int count, char *const arguments[], const char *options) {
    return getopt_long(count, arguments, options, NULL, NULL);
}
