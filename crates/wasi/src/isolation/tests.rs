//! Runs native code in the sandbox, as a guest would after an escape from Wasmtime.
//!
//! Each attempt is aimed at a file, socket or process that the test has made. It is also made
//! without the sandbox, to show that only the sandbox stops it.

use std::fs::{self, File};
use std::io;
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, Pid, fork};
use tempfile::TempDir;
use turno_model::bytes::ByteString;
use turno_sys::accounts;
use turno_sys::identity::UnixIdentity;
use turno_sys::path_guard::{FileId, PathRefusal};

use super::{Directory, RootPlan};

/// This script makes a home, which is the guest's working directory, and a file beside it.
const CREATE_FILES: &str = "mkdir -p home/.ssh home/dotfiles home/project/data home/state; \
    echo >outside; cd home; echo >.ssh/id; echo >.bashrc; echo >dotfiles/profile; \
    echo >project/data/in; echo >state/key; echo >notes; ln -s dotfiles/profile .profile";

type Attempt = (&'static str, fn(&Targets) -> io::Result<()>);

/// What a guest's own work needs.
const ALLOWED: &[Attempt] = &[
    ("create a file in the home", |_| fs::write("new", "x")),
    ("read a read-only mount", |_| read("project/data/in")),
    ("move a file into a pinned directory", |_| {
        fs::rename("notes", "dotfiles/notes")
    }),
    ("start a thread", |_| {
        std::thread::Builder::new().spawn(|| {}).map(drop)
    }),
];

/// What no runner may do.
const ALWAYS_REFUSED: &[Attempt] = &[
    ("read a file outside", |targets| {
        read(targets.folder.path().join("outside"))
    }),
    ("leave through ..", |_| read("../outside")),
    ("create a file outside", |_| fs::write("../new", "x")),
    ("read a hidden directory", |_| read(".ssh/id")),
    ("add to a hidden directory", |_| fs::write(".ssh/new", "x")),
    ("write a hidden file", |_| fs::write(".bashrc", "x")),
    ("replace a hidden file", |_| fs::rename("notes", ".bashrc")),
    ("remove a hidden link", |_| fs::remove_file(".profile")),
    ("write a hidden link's target", |_| {
        fs::write("dotfiles/profile", "x")
    }),
    ("move that target's directory", |_| {
        fs::rename("dotfiles", "moved")
    }),
    ("read the state directory", |_| read("state/key")),
    ("write a read-only mount", |_| {
        fs::write("project/data/in", "x")
    }),
    ("link to a read-only file", |_| {
        fs::hard_link("project/data/in", "mine")
    }),
    ("move a read-only mount", |_| fs::rename("project", "moved")),
    ("open a stream again for writing", |targets| {
        let path = format!("/proc/self/fd/{}", targets.stream.as_raw_fd());
        fs::write(path, "x")
    }),
    ("change a stream's mode", |targets| {
        let mode = fs::Permissions::from_mode(0o666);
        targets.stream.set_permissions(mode)
    }),
    ("create a setuid file", |_| {
        let mut options = File::options();
        options.write(true).create(true).mode(0o4755);
        options.open("setuid").map(drop)
    }),
    ("connect to a named Unix socket", |_| {
        UnixStream::connect("socket").map(drop)
    }),
    ("connect to an abstract Unix socket", |targets| {
        UnixStream::connect_addr(&targets.abstract_socket.local_addr()?).map(drop)
    }),
    ("signal a process", |targets| Ok(kill(targets.pid(), None)?)),
    ("have a file signal a process", |targets| {
        let stream = targets.stream.as_raw_fd();
        // SAFETY: all arguments are numbers, and the kernel reads no memory.
        check(unsafe { libc::fcntl(stream, libc::F_SETOWN, targets.pid().as_raw()) }.into())
    }),
    ("open a process", |targets| {
        // SAFETY: all arguments are numbers, and the kernel reads no memory.
        check(unsafe { libc::syscall(libc::SYS_pidfd_open, targets.pid().as_raw(), 0) })
    }),
    ("use ptrace", |_| {
        // Whether another process may be traced depends on the machine, but this never does.
        // SAFETY: this request ignores its other arguments.
        check(unsafe { libc::ptrace(libc::PTRACE_TRACEME, 0, 0usize, 0usize) })
    }),
    ("read a process's root", |targets| {
        let outside = targets.folder.path().join("outside");
        read(format!("/proc/{}/root{}", targets.pid(), outside.display()))
    }),
    ("start a process", |_| {
        // SAFETY: this process has one thread, and both copies exit at once.
        Ok(unsafe { fork() }.map(drop)?)
    }),
    ("run a program", |_| {
        Err(Command::new("/usr/bin/true").exec())
    }),
];

/// What only a runner with MPI may do.
const NETWORK: &[Attempt] = &[
    ("connect over TCP", |targets| {
        TcpStream::connect(targets.tcp_address).map(drop)
    }),
    ("use UDP", |_| UdpSocket::bind("127.0.0.1:0").map(drop)),
    ("send a Unix datagram", |_| {
        UnixDatagram::unbound()?
            .send_to(b"x", "datagrams")
            .map(drop)
    }),
];

fn read(path: impl AsRef<Path>) -> io::Result<()> {
    fs::read(path).map(drop)
}

fn check(result: libc::c_long) -> io::Result<()> {
    Ok(Errno::result(result).map(drop)?)
}

/// The files, sockets and process of the user as whom an attempt is made.
struct Targets {
    folder: TempDir,
    /// A file outside the guest's directories, open for reading like a guest's input.
    stream: File,
    process: Child,
    abstract_socket: UnixListener,
    tcp_address: std::net::SocketAddr,
    _sockets: (UnixListener, UnixDatagram, TcpListener),
}

impl Targets {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let shell = |script: &str| {
            let mut command = Command::new("sh");
            command.args(["-ec", script]).current_dir(folder.path());
            assert!(command.status().unwrap().success());
        };
        shell(CREATE_FILES);
        let named = UnixListener::bind(folder.path().join("home/socket")).unwrap();
        let datagrams = UnixDatagram::bind(folder.path().join("home/datagrams")).unwrap();
        let name = folder.path().as_os_str().as_encoded_bytes();
        let address = SocketAddr::from_abstract_name(name).unwrap();
        let tcp = TcpListener::bind("127.0.0.1:0").unwrap();

        let mut sleep = Command::new("sleep");
        if accounts::is_root() {
            let nobody = UnixIdentity::nobody();
            shell(&format!("chown -hR {}:{} .", nobody.user.uid, nobody.gid));
            sleep.uid(nobody.user.uid.0).gid(nobody.gid);
        }
        Self {
            stream: File::open(folder.path().join("outside")).unwrap(),
            process: sleep.arg("600").spawn().unwrap(),
            abstract_socket: UnixListener::bind_addr(&address).unwrap(),
            tcp_address: tcp.local_addr().unwrap(),
            _sockets: (named, datagrams, tcp),
            folder,
        }
    }

    fn pid(&self) -> Pid {
        Pid::from_raw(self.process.id() as i32)
    }

    fn home(&self) -> PathBuf {
        self.folder.path().canonicalize().unwrap().join("home")
    }

    fn plan(&self, uses_mpi: bool) -> RootPlan {
        let directory = |path: PathBuf, is_read_only| Directory {
            id: FileId::at(&path).unwrap(),
            real_path: ByteString::from_os(path),
            is_read_only,
        };
        let protected = [
            (".ssh", PathRefusal::Hidden),
            (".bashrc", PathRefusal::Hidden),
            (".profile", PathRefusal::Hidden),
            ("dotfiles/profile", PathRefusal::LinkedFromHidden),
            ("state", PathRefusal::StateDirectory),
        ];
        let home = self.home();
        RootPlan {
            directories: vec![
                directory(home.clone(), false),
                directory(home.join("project/data"), true),
            ],
            protected: protected
                .map(|(name, refusal)| (ByteString::from_os(home.join(name)), refusal))
                .into(),
            mpi_directories: uses_mpi.then(Vec::new),
        }
    }
}

impl Drop for Targets {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Sandbox {
    None,
    Plain,
    WithMpi,
}

/// Makes an attempt in a new process, and returns whether it succeeded.
fn succeeds(attempt: &Attempt, sandbox: Sandbox) -> bool {
    const REFUSED: i32 = 1;
    const NOT_TRIED: i32 = 2;

    let targets = Targets::new();
    let plan = targets.plan(sandbox == Sandbox::WithMpi);
    let home = targets.home();
    let nobody = UnixIdentity::nobody();
    let enter = || -> anyhow::Result<()> {
        match sandbox {
            Sandbox::None => nobody.assume()?,
            Sandbox::Plain | Sandbox::WithMpi => drop(super::enter(&nobody, &plan)?),
        }
        Ok(std::env::set_current_dir(&home)?)
    };

    // SAFETY: the child takes no lock but the allocator's, which the C library frees in it.
    let ForkResult::Parent { child } = unsafe { fork() }.unwrap() else {
        let code = match enter().map(|()| attempt.1(&targets)) {
            Ok(Ok(())) => 0,
            Ok(Err(_)) => REFUSED,
            Err(error) => {
                _ = nix::unistd::write(io::stderr(), format!("{error:#}\n").as_bytes());
                NOT_TRIED
            }
        };
        // SAFETY: `_exit` runs nothing of the parent's on the way out.
        unsafe { libc::_exit(code) }
    };

    match waitpid(child, None).unwrap() {
        WaitStatus::Exited(_, 0) => true,
        WaitStatus::Exited(_, REFUSED) => false,
        status => panic!("{}, {sandbox:?}: {status:?}", attempt.0),
    }
}

/// Asserts that each attempt succeeds without a sandbox, and has the expected result in this one.
fn assert_all(attempts: &[Attempt], sandbox: Sandbox, expected: bool) {
    for attempt in attempts {
        assert!(succeeds(attempt, Sandbox::None), "{}", attempt.0);
        assert_eq!(succeeds(attempt, sandbox), expected, "{}", attempt.0);
    }
}

#[test]
#[ignore = "needs root or user namespaces"]
fn native_code_reaches_only_the_guests_directories() {
    assert_all(ALLOWED, Sandbox::Plain, true);
    assert_all(ALWAYS_REFUSED, Sandbox::Plain, false);
    assert_all(NETWORK, Sandbox::Plain, false);
}

#[test]
#[ignore = "needs root or user namespaces"]
fn native_code_with_mpi_gains_the_network_but_no_file_or_process() {
    assert_all(ALLOWED, Sandbox::WithMpi, true);
    assert_all(ALWAYS_REFUSED, Sandbox::WithMpi, false);
    assert_all(NETWORK, Sandbox::WithMpi, true);
}
