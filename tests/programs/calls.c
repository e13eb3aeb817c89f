/* Makes the system call that its argument names, and exits with 0 only if the kernel has allowed it. */
#define _GNU_SOURCE
#include <linux/keyctl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static long call(const char *name) {
    char ring_parameters[120] = {0};
    if (!strcmp(name, "unshare")) return unshare(CLONE_NEWUSER);
    if (!strcmp(name, "clone")) return syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, 0, 0, 0, 0);
    if (!strcmp(name, "keyctl")) return syscall(SYS_keyctl, KEYCTL_GET_KEYRING_ID, KEY_SPEC_USER_KEYRING, 1);
    if (!strcmp(name, "io_uring")) return syscall(SYS_io_uring_setup, 1, ring_parameters);
    if (!strcmp(name, "userfaultfd")) return syscall(SYS_userfaultfd, 1);
    if (!strcmp(name, "vsock")) return socket(AF_VSOCK, SOCK_STREAM, 0);
    fprintf(stderr, "there is no call %s\n", name);
    return 0;
}

int main(int argc, char **argv) {
    if (argc == 2 && call(argv[1]) >= 0) return 0;
    perror("refused");
    return 1;
}
