/* Calls a `main` that is neither `int main(void)` nor one with two parameters. The compiler renames those two forms, so
 * this file is linked only for the others. `turno cc` converts the call if the types differ. */
#include <wasi/libc-environ.h>

int program_main(int count, char **arguments, char **environment) __asm__("main");

int __main_argc_argv(int count, char **arguments) {
    return program_main(count, arguments, __wasilibc_get_environ());
}
