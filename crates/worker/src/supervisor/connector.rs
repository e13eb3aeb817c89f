//! Connects to a server in a job, and passes the connected socket to the worker.
//!
//! A child does that in the job's namespaces and as its owner. So it reaches a job that has no
//! network, and nothing that the owner could not.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;

use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, open, openat2};
use nix::sys::stat::Mode;
use nix::unistd::{Pid, alarm};
use turno_model::app::{JobPort, SOCKET_NAME};
use turno_model::ids::Uid;
use turno_model::link::PortError;
use turno_model::text::error_chain;
use turno_sys::fd_channel::FdChannel;
use turno_sys::frame::Decoder;
use turno_sys::socket::descriptor_path;
use turno_sys::tcp_owner;

use super::container::{JobContainer, JoinTarget};
use super::fork::fork;

/// How long the child may live. A server that accepts no connections keeps it waiting.
pub const CONNECT_TIME_MAX_S: u32 = 10;

/// Starts the child. It sends a `Result<(), PortError>` to `worker`, and the socket with `Ok`.
pub fn start(container: &JobContainer, port: JobPort, worker: OwnedFd) -> io::Result<Pid> {
    let mut kept = vec![worker.as_raw_fd()];
    kept.extend(container.files().iter().map(AsRawFd::as_raw_fd));
    // The child joins no cgroup and gets no PID namespace, since it runs nothing of the user's.
    fork(&JoinTarget::default(), &kept, |_| {
        alarm::set(CONNECT_TIME_MAX_S);
        let worker = FdChannel::new(worker.into(), Decoder::default());
        let sent = match connect(container, port) {
            Ok(socket) => worker.send(&Ok::<(), PortError>(()), &[socket.as_fd()]),
            Err(error) => worker.send(&Err::<(), _>(error), &[]),
        };
        sent.is_err().into()
    })
}

fn failed(error: impl std::error::Error + 'static) -> PortError {
    PortError::Failed(error_chain(&error))
}

fn connect(container: &JobContainer, port: JobPort) -> Result<OwnedFd, PortError> {
    let owner = container.plan.owner.as_ref().ok_or(PortError::NoAnswer)?;
    let target = JoinTarget {
        cgroup: None,
        namespaces: &container.namespaces,
        view: container.view.as_ref(),
    };
    target.join(false).map_err(failed)?;
    owner.assume().map_err(failed)?;

    match port {
        JobPort::Tcp(port) => connect_to_loopback(port, owner.user.uid),
        JobPort::AppSocket => {
            let scratch = container.plan.scratch_path().ok_or(PortError::Closed)?;
            let file = open_socket(&scratch.join(SOCKET_NAME), target.is_contained())?;
            let stream = UnixStream::connect(descriptor_path(&file)).map_err(closed_or_failed)?;
            Ok(stream.into())
        }
    }
}

/// Connects to a port at which the job's owner listens. Jobs on the node's own network share their
/// ports, and another user's server must not be taken for the owner's.
fn connect_to_loopback(port: u16, owner: Uid) -> Result<OwnedFd, PortError> {
    let mut refusal = PortError::Closed;
    for host in [
        IpAddr::from(Ipv4Addr::LOCALHOST),
        IpAddr::from(Ipv6Addr::LOCALHOST),
    ] {
        let address = SocketAddr::new(host, port);
        match tcp_owner::of_listener(address) {
            Ok(Some(uid)) if uid == owner => {
                let stream = TcpStream::connect(address).map_err(closed_or_failed)?;
                stream.set_nodelay(true).map_err(failed)?;
                return Ok(stream.into());
            }
            Ok(Some(_)) => refusal = PortError::OtherUser,
            Err(error) if host.is_ipv4() => return Err(failed(error)),
            // A node may have no IPv6.
            Ok(None) | Err(_) => {}
        }
    }
    Err(refusal)
}

/// Opens the file of a Unix socket. This process sees the node's `/proc`, so a contained job's link
/// to `/proc/PID/root` could lead it out of the job's view.
fn open_socket(path: &Path, is_contained: bool) -> Result<OwnedFd, PortError> {
    let opened = if is_contained {
        let how = OpenHow::new().flags(OFlag::O_PATH);
        openat2(
            AT_FDCWD,
            path,
            how.resolve(ResolveFlag::RESOLVE_NO_MAGICLINKS),
        )
    } else {
        open(path, OFlag::O_PATH, Mode::empty())
    };
    opened.map_err(|error| closed_or_failed(error.into()))
}

fn closed_or_failed(error: io::Error) -> PortError {
    match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused => PortError::Closed,
        _ => failed(error),
    }
}
