//! The local port of `turno forward`, which only its own user's programs can use.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};

use anyhow::Context;
use tokio::net::{TcpListener, TcpStream};
use turno_sys::socket::accept_with_retry;
use turno_sys::{accounts, tcp_owner};

/// A port on the loopback interface.
pub struct LocalPort {
    pub number: u16,
    ipv4: TcpListener,
    /// Browsers try this address of `localhost` first, so no other user may have it.
    ipv6: Option<TcpListener>,
}

impl LocalPort {
    /// Listens at a port, or at any free one for 0.
    pub async fn bind(port: u16) -> io::Result<Self> {
        loop {
            let ipv4 = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
            let number = ipv4.local_addr()?.port();
            let ipv6 = match TcpListener::bind((Ipv6Addr::LOCALHOST, number)).await {
                Ok(listener) => Some(listener),
                // The machine has no IPv6.
                Err(error) if error.kind() != io::ErrorKind::AddrInUse => None,
                Err(_) if port == 0 => continue,
                Err(error) => return Err(error),
            };
            return Ok(Self { number, ipv4, ipv6 });
        }
    }

    /// Waits for the next connection, whoever has made it.
    pub async fn accept(&self) -> TcpStream {
        let from_ipv6 = async {
            match &self.ipv6 {
                Some(listener) => accept_with_retry(|| listener.accept()).await,
                None => std::future::pending().await,
            }
        };
        let (stream, _) = tokio::select! {
            accepted = accept_with_retry(|| self.ipv4.accept()) => accepted,
            accepted = from_ipv6 => accepted,
        };
        stream
    }
}

/// Fails unless a program of this process's user is at the other end.
pub fn check_peer(stream: &TcpStream) -> anyhow::Result<()> {
    let owner = tcp_owner::of_connection(stream.peer_addr()?, stream.local_addr()?)
        .context("refused a connection, since the kernel does not say whose it is")?;
    match owner {
        Some(uid) if uid == accounts::own_uid() => Ok(()),
        Some(uid) => anyhow::bail!(
            "refused a connection of the user {}; only your own programs get through",
            accounts::by_uid(uid).user.name
        ),
        None => anyhow::bail!("dropped a connection that no program on this machine has open"),
    }
}
