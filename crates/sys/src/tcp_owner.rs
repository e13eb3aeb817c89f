//! Asks the kernel which user owns a TCP socket in this network namespace, as `ss` does.
//!
//! The messages are those of `sock_diag(7)`.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::AsRawFd;

use nix::sys::socket::{
    AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType, recv, send, socket,
};
use turno_model::ids::Uid;

const SOCK_DIAG_BY_FAMILY: u16 = 20;
/// The size of `nlmsghdr` and `inet_diag_req_v2` together.
const REQUEST_BYTES: u32 = 72;

// Offsets in a reply: `nlmsghdr`, and then an error number or `inet_diag_msg`.
const TYPE_AT: usize = 4;
const ERROR_AT: usize = 16;
const PEER_PORT_AT: usize = 22;
const UID_AT: usize = 80;
const INODE_AT: usize = 84;

/// Returns the owner of the socket that would accept a connection to `address`.
pub fn of_listener(address: SocketAddr) -> io::Result<Option<Uid>> {
    let nobody = match address {
        SocketAddr::V4(_) => IpAddr::from(Ipv4Addr::UNSPECIFIED),
        SocketAddr::V6(_) => IpAddr::from(Ipv6Addr::UNSPECIFIED),
    };
    of_connection(address, SocketAddr::new(nobody, 0))
}

/// Returns the owner of the socket at `own` that is connected to `peer`. There is none if that
/// socket is on another machine, or if its program has closed it.
pub fn of_connection(own: SocketAddr, peer: SocketAddr) -> io::Result<Option<Uid>> {
    let kernel = socket(
        AddressFamily::Netlink,
        SockType::Datagram,
        SockFlag::SOCK_CLOEXEC,
        SockProtocol::NetlinkSockDiag,
    )?;
    send(kernel.as_raw_fd(), &request(own, peer), MsgFlags::empty())?;
    let mut reply = [0; 1024];
    recv(kernel.as_raw_fd(), &mut reply, MsgFlags::empty())?;

    if u16::from_ne_bytes(field(&reply, TYPE_AT)) != SOCK_DIAG_BY_FAMILY {
        return match -i32::from_ne_bytes(field(&reply, ERROR_AT)) {
            libc::ENOENT => Ok(None),
            code => Err(io::Error::from_raw_os_error(code)),
        };
    }
    // If there is no such connection, the kernel answers with a listener at `own`.
    let is_same_socket = u16::from_be_bytes(field(&reply, PEER_PORT_AT)) == peer.port();
    // A closed socket has no inode, and seems to be root's.
    let is_open = u32::from_ne_bytes(field(&reply, INODE_AT)) != 0;
    if !is_same_socket || !is_open {
        return Ok(None);
    }
    Ok(Some(Uid(u32::from_ne_bytes(field(&reply, UID_AT)))))
}

fn request(own: SocketAddr, peer: SocketAddr) -> Vec<u8> {
    let family = match own {
        SocketAddr::V4(_) => libc::AF_INET,
        SocketAddr::V6(_) => libc::AF_INET6,
    };
    let mut bytes = Vec::new();
    bytes.extend(REQUEST_BYTES.to_ne_bytes());
    bytes.extend(SOCK_DIAG_BY_FAMILY.to_ne_bytes());
    bytes.extend((libc::NLM_F_REQUEST as u16).to_ne_bytes());
    // The sequence number and the sender's id are unused.
    bytes.extend([0; 8]);

    bytes.extend([family as u8, libc::IPPROTO_TCP as u8, 0, 0]);
    let all_states = u32::MAX;
    bytes.extend(all_states.to_ne_bytes());
    bytes.extend(own.port().to_be_bytes());
    bytes.extend(peer.port().to_be_bytes());
    bytes.extend(address_field(own.ip()));
    bytes.extend(address_field(peer.ip()));
    let any_interface = 0u32;
    bytes.extend(any_interface.to_ne_bytes());
    let any_cookie = u64::MAX;
    bytes.extend(any_cookie.to_ne_bytes());
    bytes
}

fn address_field(address: IpAddr) -> [u8; 16] {
    let mut field = [0; 16];
    match address {
        IpAddr::V4(address) => field[..4].copy_from_slice(&address.octets()),
        IpAddr::V6(address) => field = address.octets(),
    }
    field
}

fn field<const N: usize>(reply: &[u8; 1024], at: usize) -> [u8; N] {
    *reply[at..].first_chunk().expect("the offset is in range")
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;
    use crate::accounts::own_uid;

    #[test]
    fn only_an_open_socket_has_an_owner() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = listener.local_addr().unwrap();
        assert_eq!(of_listener(server).unwrap(), Some(own_uid()));

        let stream = TcpStream::connect(server).unwrap();
        let (_accepted, client) = listener.accept().unwrap();
        assert_eq!(of_connection(client, server).unwrap(), Some(own_uid()));
        let stranger = "127.0.0.1:1".parse().unwrap();
        assert_eq!(of_connection(server, stranger).unwrap(), None);

        drop(stream);
        assert_eq!(of_connection(client, server).unwrap(), None);
        drop(listener);
        assert_eq!(of_listener(server).unwrap(), None);
    }
}
