//! Connects the X11 clients of a step's tasks to this process's own display.
//!
//! The tasks present a cookie that was made up for the step. It is checked here and replaced with
//! the real one, which so never leaves this machine.

use std::collections::HashMap;
use std::io;
use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::{Context, bail};
use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream};
use tokio::sync::{Notify, mpsc};
use turno_model::environment::Variables;
use turno_model::stream::{CHUNK_BYTES_MAX, ToTasks, X11Message};
use turno_model::task_setup::{X11Forwarding, X11Nodes};
use turno_sys::frame;

use crate::print;

/// The TCP port of display 0.
const BASE_PORT: u16 = 6000;
/// The length of a connection's setup request before its two texts.
const SETUP_HEADER_BYTES: usize = 12;
/// How many pieces of a client's data may wait for the X server.
const PIECES_QUEUED_MAX: usize = 16;

#[derive(Debug, PartialEq)]
enum Address {
    Socket(String),
    Tcp(String, u16),
}

/// This process's display, and the cookies for a step that is forwarded to it.
pub struct LocalDisplay {
    address: Address,
    /// The X server's cookie, if this user has one.
    real_cookie: Option<Vec<u8>>,
    pub forwarding: X11Forwarding,
}

/// Parses `[HOST]:NUMBER[.SCREEN]` into the server's address and the display's number.
fn parse_display(display: &str) -> Option<(Address, u16)> {
    let (host, rest) = display.rsplit_once(':')?;
    let number: u16 = rest.split('.').next()?.parse().ok()?;
    let address = match host {
        "" | "unix" => Address::Socket(format!("/tmp/.X11-unix/X{number}")),
        _ if host.starts_with('/') => Address::Socket(format!("{host}:{number}")),
        _ => Address::Tcp(host.to_owned(), BASE_PORT.checked_add(number)?),
    };
    Some((address, number))
}

fn decode_hex(text: &str) -> Option<Vec<u8>> {
    let pairs = text.as_bytes().chunks(2);
    pairs
        .map(|pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok())
        .collect()
}

/// Asks `xauth` for the display's cookie. Without one, the X server decides whom it admits.
fn real_cookie(display: &str, number: u16) -> Option<Vec<u8>> {
    let mut xauth = Command::new("xauth");
    xauth.args(["-i", "list", display]).stdin(Stdio::null());
    // sshd files its cookie under the local display of the same number.
    if display.starts_with("localhost:") {
        xauth.arg(format!("unix:{number}"));
    }
    let listing = String::from_utf8(xauth.output().ok()?.stdout).ok()?;
    listing.lines().find_map(|line| {
        let (_, cookie) = line.split_once(X11Forwarding::PROTOCOL)?;
        decode_hex(cookie.trim())
    })
}

/// Returns the value of `DISPLAY`, or an error that says how to get one.
pub fn require_display(variables: &Variables) -> anyhow::Result<String> {
    match variables
        .get("DISPLAY")
        .filter(|display| !display.is_empty())
    {
        Some(display) => Ok(display.to_string()),
        None => bail!("--x11 needs a display, and DISPLAY is not set; log in with `ssh -Y`"),
    }
}

impl LocalDisplay {
    pub fn find(variables: &Variables, nodes: X11Nodes) -> anyhow::Result<Self> {
        let display = require_display(variables)?;
        let (address, number) = parse_display(&display).with_context(|| {
            format!("DISPLAY={display} names no display; log in again with `ssh -Y`")
        })?;
        let cookie = decode_hex(&turno_sys::random_hex::<{ X11Forwarding::COOKIE_BYTES }>());
        Ok(Self {
            address,
            real_cookie: real_cookie(&display, number),
            forwarding: X11Forwarding {
                nodes,
                cookie: cookie.expect("it is hexadecimal").into(),
            },
        })
    }

    /// Checks the setup request at the start of a client's data, and replaces its cookie.
    ///
    /// Returns `None` while the request is incomplete, and an error if its cookie is wrong.
    fn authorize(&self, data: &[u8]) -> io::Result<Option<Vec<u8>>> {
        let Some(header) = data.get(..SETUP_HEADER_BYTES) else {
            return Ok(None);
        };
        // This converts a number between the client's byte order and this machine's, either way.
        let reorder = match header[0] {
            b'B' => u16::to_be,
            b'l' => u16::to_le,
            _ => return Err(io::ErrorKind::PermissionDenied.into()),
        };
        let length_at = |at: usize| reorder(u16::from_ne_bytes([header[at], header[at + 1]]));
        let name_bytes = usize::from(length_at(6));
        let cookie_bytes = usize::from(length_at(8));
        let cookie_start = SETUP_HEADER_BYTES + name_bytes.next_multiple_of(4);
        let Some(rest) = data.get(cookie_start + cookie_bytes.next_multiple_of(4)..) else {
            return Ok(None);
        };
        // Comparing hashes takes the same time however much of a guess is right.
        let cookie = &data[cookie_start..][..cookie_bytes];
        if blake3::hash(cookie) != blake3::hash(&self.forwarding.cookie) {
            return Err(io::ErrorKind::PermissionDenied.into());
        }

        let texts: [&[u8]; 2] = match &self.real_cookie {
            Some(cookie) => [X11Forwarding::PROTOCOL.as_bytes(), cookie],
            None => [b"", b""],
        };
        let mut request = header[..6].to_vec();
        for text in texts {
            request.extend(reorder(text.len() as u16).to_ne_bytes());
        }
        request.extend([0, 0]);
        for text in texts {
            request.extend(text);
            request.resize(request.len().next_multiple_of(4), 0);
        }
        request.extend(rest);
        Ok(Some(request))
    }
}

/// The launcher's side of one connection.
struct Client {
    id: u32,
    data: mpsc::Receiver<Vec<u8>>,
    /// Notified when the launcher has taken the last data.
    taken: Arc<Notify>,
    to_launcher: mpsc::Sender<Bytes>,
}

impl Client {
    /// Serves the connection until either end hangs up.
    async fn serve(&mut self, display: &LocalDisplay) -> io::Result<()> {
        let mut start = Vec::new();
        let request = loop {
            let Some(piece) = self.data.recv().await else {
                return Ok(());
            };
            start.extend(piece);
            if let Some(request) = display.authorize(&start)? {
                break request;
            }
        };
        match &display.address {
            Address::Socket(path) => self.splice(UnixStream::connect(path).await?, request).await,
            Address::Tcp(host, port) => {
                let server = TcpStream::connect((host.as_str(), *port)).await?;
                server.set_nodelay(true)?;
                self.splice(server, request).await
            }
        }
        Ok(())
    }

    async fn splice(&mut self, server: impl AsyncRead + AsyncWrite, request: Vec<u8>) {
        let (mut from_server, mut to_server) = tokio::io::split(server);
        let send_requests = async {
            let mut piece = request;
            while to_server.write_all(&piece).await.is_ok()
                && let Some(next) = self.data.recv().await
            {
                piece = next;
            }
        };
        let send_replies = async {
            let mut buffer = vec![0; CHUNK_BYTES_MAX / 2];
            while let Ok(count @ 1..) = from_server.read(&mut buffer).await {
                let data = X11Message::Data(buffer[..count].into());
                send(&self.to_launcher, self.id, data).await;
                self.taken.notified().await;
            }
        };
        tokio::select! {
            () = send_requests => {}
            () = send_replies => {}
        }
    }
}

async fn send(to_launcher: &mpsc::Sender<Bytes>, id: u32, message: X11Message) {
    _ = to_launcher
        .send(frame::encode(&ToTasks::X11(id, message)).into())
        .await;
}

/// The X11 connections of one node's launcher.
pub struct Forwarder {
    /// The prefix of its messages.
    name: String,
    display: Arc<LocalDisplay>,
    to_launcher: mpsc::Sender<Bytes>,
    connections: HashMap<u32, (mpsc::Sender<Vec<u8>>, Arc<Notify>)>,
}

impl Forwarder {
    pub fn new(name: &str, display: Arc<LocalDisplay>, to_launcher: mpsc::Sender<Bytes>) -> Self {
        Self {
            name: name.to_owned(),
            display,
            to_launcher,
            connections: HashMap::new(),
        }
    }

    /// Handles a message from the launcher. It waits while the X server is behind.
    pub async fn on_message(&mut self, id: u32, message: X11Message) {
        match message {
            X11Message::Data(data) => {
                if !self.connections.contains_key(&id) {
                    self.open(id);
                }
                _ = self.connections[&id].0.send(data.0).await;
            }
            X11Message::Taken => {
                if let Some((_, taken)) = self.connections.get(&id) {
                    taken.notify_one();
                }
            }
            X11Message::Closed => _ = self.connections.remove(&id),
        }
    }

    fn open(&mut self, id: u32) {
        let (sender, data) = mpsc::channel(PIECES_QUEUED_MAX);
        let taken = Arc::new(Notify::new());
        self.connections.insert(id, (sender, taken.clone()));
        let mut client = Client {
            id,
            data,
            taken,
            to_launcher: self.to_launcher.clone(),
        };
        let display = self.display.clone();
        let name = self.name.clone();
        tokio::spawn(async move {
            // Anyone on the node can cause a refusal, so that is not reported.
            if let Err(error) = client.serve(&display).await
                && error.kind() != io::ErrorKind::PermissionDenied
            {
                print::note(
                    &name,
                    &format!("cannot reach the X server of $DISPLAY: {error}"),
                );
            }
            send(&client.to_launcher, id, X11Message::Closed).await;
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_display_is_a_socket_or_a_port() {
        let socket = Address::Socket("/tmp/.X11-unix/X1".into());
        assert_eq!(parse_display(":1"), Some((socket, 1)));
        let port = Address::Tcp("localhost".into(), 6012);
        assert_eq!(parse_display("localhost:12.0"), Some((port, 12)));
        assert_eq!(parse_display("localhost"), None);
    }
}
