//! The filter that closes the kernel's riskier system calls to a sandbox.
//!
//! A closed call fails with an error, so that a program that merely probes for it goes on.

mod allow_list;

use libc::{c_long, sock_filter};
use nix::errno::Errno;

pub use self::allow_list::{AllowList, Condition};
use super::{During, Result};

#[cfg(target_arch = "x86_64")]
const OWN_ARCHITECTURE: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
const OWN_ARCHITECTURE: u32 = 0xc000_00b7;

/// The number of the last call that was considered for this filter, `mseal`. Later ones are closed,
/// and so are those of the x32 ABI, whose numbers are higher still.
const LAST_KNOWN_CALL: u32 = 462;

/// The calls that fail with `EPERM`.
#[rustfmt::skip]
const FORBIDDEN: &[c_long] = {
    use libc::*;
    &[
        // Namespaces and mounts
        SYS_unshare, SYS_setns, SYS_mount, SYS_umount2, SYS_pivot_root, SYS_chroot, SYS_open_tree,
        SYS_move_mount, SYS_fsopen, SYS_fsconfig, SYS_fsmount, SYS_fspick, SYS_mount_setattr,
        SYS_open_by_handle_at, SYS_name_to_handle_at,
        // Large interfaces through which the kernel has often been attacked
        SYS_bpf, SYS_perf_event_open, SYS_userfaultfd, SYS_io_uring_setup, SYS_io_uring_enter,
        SYS_io_uring_register, SYS_fanotify_init,
        // The user's keys, which no namespace hides
        SYS_keyctl, SYS_add_key, SYS_request_key,
        // Managing the machine
        SYS_init_module, SYS_finit_module, SYS_delete_module, SYS_kexec_load, SYS_reboot,
        SYS_swapon, SYS_swapoff, SYS_acct, SYS_quotactl, SYS_quotactl_fd, SYS_syslog,
    ]
};

const NAMESPACE_FLAGS: i32 = libc::CLONE_NEWUSER
    | libc::CLONE_NEWNS
    | libc::CLONE_NEWNET
    | libc::CLONE_NEWPID
    | libc::CLONE_NEWIPC
    | libc::CLONE_NEWUTS
    | libc::CLONE_NEWCGROUP;

/// The kinds of socket that are open. Some others, such as vsock, ignore network namespaces.
const SOCKET_FAMILIES: [i32; 4] = [
    libc::AF_UNIX,
    libc::AF_INET,
    libc::AF_INET6,
    libc::AF_NETLINK,
];

// The offsets in `struct seccomp_data`. Of an argument, only the lower half is read.
const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;
const FIRST_ARGUMENT: u32 = 16;
const SECOND_ARGUMENT: u32 = 24;
const FOURTH_ARGUMENT: u32 = 40;

/// The calls behind the C library's `chown`, each with the offset of its group.
const CHOWN_CALLS: &[(c_long, u32)] = &[
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chown, SECOND_ARGUMENT + 8),
    (libc::SYS_fchownat, FOURTH_ARGUMENT),
];

/// A classic BPF program.
#[derive(Default)]
struct Program(Vec<sock_filter>);

impl Program {
    fn push(&mut self, code: u32, skip_if_true: u8, skip_if_false: u8, k: u32) {
        self.0.push(sock_filter {
            code: code as u16,
            jt: skip_if_true,
            jf: skip_if_false,
            k,
        });
    }

    fn load(&mut self, offset: u32) {
        self.push(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0, offset);
    }

    fn finish_with(&mut self, action: u32) {
        self.push(libc::BPF_RET, 0, 0, action);
    }

    /// Adds `action` for the case that the loaded value passes `test` against `operand`.
    fn finish_if(&mut self, test: u32, operand: u32, action: u32) {
        self.push(libc::BPF_JMP | test, 0, 1, operand);
        self.finish_with(action);
    }

    /// Adds the rules for one call. They must finish on every path.
    fn for_call(&mut self, call: c_long, add_rules: impl FnOnce(&mut Self)) {
        let mut rules = Self::default();
        add_rules(&mut rules);
        let length = rules.0.len() as u8;
        self.push(libc::BPF_JMP | libc::BPF_JEQ, 0, length, call as u32);
        self.0.extend(rules.0);
    }
}

fn fail(error: i32) -> u32 {
    libc::SECCOMP_RET_ERRNO | error as u32
}

fn program() -> Program {
    use libc::{BPF_JEQ, BPF_JGT, BPF_JMP, BPF_JSET, SECCOMP_RET_ALLOW};

    let mut program = Program::default();
    // A 32-bit call has other numbers, and would pass the rules below.
    program.load(ARCHITECTURE);
    program.push(BPF_JMP | BPF_JEQ, 1, 0, OWN_ARCHITECTURE);
    program.finish_with(libc::SECCOMP_RET_KILL_PROCESS);

    program.load(NUMBER);
    program.finish_if(BPF_JGT, LAST_KNOWN_CALL, fail(libc::ENOSYS));
    // A filter cannot read the flags of `clone3`. On this error, the C library uses `clone`.
    program.finish_if(BPF_JEQ, libc::SYS_clone3 as u32, fail(libc::ENOSYS));
    for &call in FORBIDDEN {
        program.finish_if(BPF_JEQ, call as u32, fail(libc::EPERM));
    }

    program.for_call(libc::SYS_clone, |rules| {
        rules.load(FIRST_ARGUMENT);
        rules.finish_if(BPF_JSET, NAMESPACE_FLAGS as u32, fail(libc::EPERM));
        rules.finish_with(SECCOMP_RET_ALLOW);
    });
    for call in [libc::SYS_socket, libc::SYS_socketpair] {
        program.for_call(call, |rules| {
            rules.load(FIRST_ARGUMENT);
            for family in SOCKET_FAMILIES {
                rules.finish_if(BPF_JEQ, family as u32, SECCOMP_RET_ALLOW);
            }
            rules.finish_with(fail(libc::EAFNOSUPPORT));
        });
    }
    // These two requests type into a terminal, which another program may read.
    program.for_call(libc::SYS_ioctl, |rules| {
        rules.load(SECOND_ARGUMENT);
        for request in [libc::TIOCSTI, libc::TIOCLINUX] {
            rules.finish_if(BPF_JEQ, request as u32, fail(libc::EPERM));
        }
        rules.finish_with(SECCOMP_RET_ALLOW);
    });
    program.finish_with(SECCOMP_RET_ALLOW);
    program
}

/// Applies the filter to the calling thread and to all that it starts, for good.
pub fn install() -> Result<()> {
    apply(program())
}

/// Makes each attempt to give a file to this group fail with `error`, in the calling thread and in
/// all that it starts, for good. Programs can then no longer gain privileges.
pub fn fail_chown_to_group(gid: u32, error: Errno) -> Result<()> {
    use libc::{BPF_JEQ, BPF_JMP, SECCOMP_RET_ALLOW};

    let mut program = Program::default();
    program.load(ARCHITECTURE);
    program.push(BPF_JMP | BPF_JEQ, 1, 0, OWN_ARCHITECTURE);
    program.finish_with(SECCOMP_RET_ALLOW);
    program.load(NUMBER);
    for &(call, group_argument) in CHOWN_CALLS {
        program.for_call(call, |rules| {
            rules.load(group_argument);
            rules.finish_if(BPF_JEQ, gid, fail(error as i32));
            rules.finish_with(SECCOMP_RET_ALLOW);
        });
    }
    program.finish_with(SECCOMP_RET_ALLOW);
    apply(program)
}

fn apply(Program(mut instructions): Program) -> Result<()> {
    let filter = libc::sock_fprog {
        len: instructions.len() as u16,
        filter: instructions.as_mut_ptr(),
    };
    nix::sys::prctl::set_no_new_privs().during("forbid new privileges")?;
    // Without this flag, kernels before 5.16 turn on mitigations that slow computation down.
    let flags = libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    let operation = libc::SECCOMP_SET_MODE_FILTER;
    // SAFETY: the kernel only reads the filter and its instructions, which outlive the call.
    let result = unsafe { libc::syscall(libc::SYS_seccomp, operation, flags, &raw const filter) };
    Errno::result(result).during("install the seccomp filter")?;
    Ok(())
}
