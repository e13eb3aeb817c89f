//! The system calls that the compiler and the runner may make.
//!
//! None starts a process or a program, changes a file's mode or owner, or names another process.

use libc::*;
use turno_sys::sandbox::seccomp::{AllowList, Condition};

/// The calls that Wasmtime, Tokio and the C library make, whatever their arguments.
#[rustfmt::skip]
const COMMON: &[c_long] = &[
    // Open files
    SYS_read, SYS_write, SYS_readv, SYS_writev, SYS_pread64, SYS_pwrite64, SYS_preadv, SYS_pwritev,
    SYS_preadv2, SYS_pwritev2, SYS_lseek, SYS_close, SYS_dup, SYS_dup3, SYS_fstat, SYS_ftruncate,
    SYS_fsync, SYS_fdatasync, SYS_fadvise64, SYS_getdents64, SYS_recvmsg, SYS_sendmsg,
    SYS_recvfrom, SYS_sendto,
    // Paths
    SYS_statx, SYS_newfstatat, SYS_faccessat, SYS_faccessat2, SYS_readlinkat, SYS_mkdirat,
    SYS_unlinkat, SYS_renameat, SYS_renameat2, SYS_linkat, SYS_symlinkat, SYS_utimensat, SYS_chdir,
    SYS_fchdir, SYS_getcwd, SYS_umask,
    // Memory
    SYS_brk, SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise, SYS_membarrier,
    SYS_memfd_create,
    // Threads, and their own signals
    SYS_futex, SYS_rseq, SYS_set_robust_list, SYS_sched_yield, SYS_sched_getaffinity, SYS_exit,
    SYS_exit_group, SYS_sigaltstack, SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn,
    SYS_restart_syscall,
    // Waiting
    SYS_nanosleep, SYS_clock_nanosleep, SYS_ppoll, SYS_epoll_create1, SYS_epoll_ctl,
    SYS_epoll_pwait, SYS_eventfd2,
    // Facts about the process
    SYS_getpid, SYS_gettid, SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_getrusage,
    SYS_getrandom, SYS_clock_gettime, SYS_clock_getres, SYS_gettimeofday, SYS_uname,
];

/// The further calls that MPI libraries make.
#[rustfmt::skip]
const FOR_MPI: &[c_long] = &[
    // The network
    SYS_bind, SYS_listen, SYS_accept, SYS_accept4, SYS_connect, SYS_shutdown, SYS_getsockname,
    SYS_getpeername, SYS_getsockopt, SYS_setsockopt, SYS_sendmmsg, SYS_recvmmsg,
    // Shared and pinned memory
    SYS_shmget, SYS_shmat, SYS_shmdt, SYS_shmctl, SYS_mlock, SYS_munlock, SYS_msync, SYS_mincore,
    SYS_mbind, SYS_get_mempolicy, SYS_set_mempolicy, SYS_fallocate, SYS_flock,
    // Waiting
    SYS_pipe2, SYS_pselect6, SYS_timerfd_create, SYS_timerfd_settime,
    // Facts about the machine
    SYS_statfs, SYS_fstatfs, SYS_sysinfo, SYS_getcpu, SYS_getppid, SYS_times, SYS_capget,
];

/// The older forms of calls in the lists above, which only this architecture has.
#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
const OLDER_FORMS: &[c_long] = &[
    SYS_stat, SYS_lstat, SYS_access, SYS_readlink, SYS_mkdir, SYS_rmdir, SYS_unlink, SYS_rename,
    SYS_dup2, SYS_pipe, SYS_poll, SYS_select, SYS_epoll_create, SYS_epoll_wait, SYS_time,
];
#[cfg(not(target_arch = "x86_64"))]
const OLDER_FORMS: &[c_long] = &[];

/// The commands of `fcntl` that are allowed. `F_SETOWN` would send signals to another process.
const FILE_COMMANDS: [c_int; 6] = [F_DUPFD, F_DUPFD_CLOEXEC, F_GETFD, F_SETFD, F_GETFL, F_SETFL];
/// The requests `FIOSETOWN` and `SIOCSPGRP`, which do for a socket what `F_SETOWN` does.
const SET_OWNER_REQUESTS: [u32; 2] = [0x8901, 0x8902];
/// The bits of a socket's type that are not flags.
const SOCKET_TYPE_MASK: u32 = 0xf;

/// Returns the calls that the calling process is to be allowed.
pub fn allowed(uses_mpi: bool) -> AllowList {
    let mut list = AllowList::default();
    list.allow(COMMON);
    list.allow(OLDER_FORMS);

    // No file may be created setuid. A filter cannot read the mode that `openat2` is given.
    let plain_mode = |argument| Condition::masked(argument, S_ISUID | S_ISGID, 0);
    list.allow_if(SYS_openat, &[plain_mode(3)]);
    #[cfg(target_arch = "x86_64")]
    list.allow_if(SYS_open, &[plain_mode(2)]);

    for command in FILE_COMMANDS {
        list.allow_if(SYS_fcntl, &[Condition::equals(1, command as u32)]);
    }
    for request in [FIONREAD, FIONBIO, TCGETS, TIOCGWINSZ] {
        list.allow_if(SYS_ioctl, &[Condition::equals(1, request as u32)]);
    }

    let thread = CLONE_THREAD as u32;
    list.allow_if(SYS_clone, &[Condition::masked(0, thread, thread)]);
    list.allow_if(SYS_prctl, &[Condition::equals(0, PR_SET_NAME as u32)]);
    list.allow_if(SYS_tgkill, &[Condition::equals(0, std::process::id())]);
    list.allow_if(SYS_prlimit64, &[Condition::equals(0, 0)]);
    // Unlike a pair for datagrams, this one can never be pointed at another socket.
    list.allow_if(SYS_socketpair, &[socket_type(SOCK_STREAM)]);

    if uses_mpi {
        allow_mpi(&mut list);
    }
    list
}

fn allow_mpi(list: &mut AllowList) {
    list.allow(FOR_MPI);
    list.allow_if(SYS_sched_setaffinity, &[Condition::equals(0, 0)]);

    let family = |family: c_int| Condition::equals(0, family as u32);
    for network in [AF_INET, AF_INET6, AF_NETLINK] {
        list.allow_if(SYS_socket, &[family(network)]);
    }
    // UCX wakes a rank with a datagram. Services such as D-Bus and X11 take only streams.
    list.allow_if(SYS_socket, &[family(AF_UNIX), socket_type(SOCK_DGRAM)]);

    // Network cards are driven through requests of their own.
    for request in SET_OWNER_REQUESTS {
        list.deny_if(SYS_ioctl, &[Condition::equals(1, request)]);
    }
    list.allow(&[SYS_ioctl]);
}

fn socket_type(kind: c_int) -> Condition {
    Condition::masked(1, SOCKET_TYPE_MASK, kind as u32)
}
