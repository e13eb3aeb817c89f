//! Gives a step's tasks an X11 display on this node, whose connections lead to `srun`.
//!
//! Any user of the node can connect to the display's port. `srun` admits only the connections that
//! present the step's cookie.

use std::collections::BTreeMap;
use std::io::ErrorKind::{AddrInUse, WouldBlock};
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::ops::Range;
use std::os::fd::AsFd;
use std::path::Path;

use nix::poll::{PollFd, PollFlags};
use tempfile::NamedTempFile;
use turno_model::environment::Environment;
use turno_model::stream::{CHUNK_BYTES_MAX, FromTasks, X11Message};
use turno_model::task_setup::X11Forwarding;

/// The TCP port of display 0.
const BASE_PORT: u16 = 6000;
/// The displays to try. Lower ones belong to real X servers.
const DISPLAYS: Range<u16> = 10..1000;
const CONNECTIONS_MAX: usize = 256;

struct Connection {
    socket: TcpStream,
    /// What is left of the last data from `srun`.
    unwritten: Vec<u8>,
    /// Whether the X server has hung up, so that the socket closes after `unwritten`.
    is_closing: bool,
}

/// A display that is forwarded to `srun`.
pub struct X11Display {
    number: u16,
    listener: TcpListener,
    /// The file in which X clients find the cookie.
    authority: NamedTempFile,
    connections: BTreeMap<u32, Connection>,
    next_id: u32,
}

fn listen_on_free_display() -> io::Result<(u16, TcpListener)> {
    for number in DISPLAYS {
        match TcpListener::bind((Ipv4Addr::LOCALHOST, BASE_PORT + number)) {
            Err(error) if error.kind() == AddrInUse => {}
            bound => return Ok((number, bound?)),
        }
    }
    Err(AddrInUse.into())
}

/// Returns an entry of an Xauthority file that is valid for this display number on any host.
fn authority_entry(display: u16, cookie: &[u8]) -> Vec<u8> {
    const ANY_FAMILY: u16 = 0xffff;
    let display = display.to_string();
    let mut entry = ANY_FAMILY.to_be_bytes().to_vec();
    for field in [
        b"",
        display.as_bytes(),
        X11Forwarding::PROTOCOL.as_bytes(),
        cookie,
    ] {
        entry.extend((field.len() as u16).to_be_bytes());
        entry.extend(field);
    }
    entry
}

impl X11Display {
    /// Opens a display, and writes its cookie to a private file in `scratch`.
    pub fn open(forwarding: &X11Forwarding, scratch: &Path) -> io::Result<Self> {
        let (number, listener) = listen_on_free_display()?;
        listener.set_nonblocking(true)?;
        let mut authority = NamedTempFile::with_prefix_in(".Xauthority-", scratch)?;
        authority.write_all(&authority_entry(number, &forwarding.cookie))?;
        Ok(Self {
            number,
            listener,
            authority,
            connections: BTreeMap::new(),
            next_id: 0,
        })
    }

    /// Sets the variables by which X clients find the display.
    pub fn add_variables(&self, environment: &mut Environment) {
        let display = format!("localhost:{}.0", self.number);
        let authority = self.authority.path().as_os_str();
        environment.push("DISPLAY", display.as_bytes());
        environment.push("XAUTHORITY", authority.as_encoded_bytes());
        // With this, an `srun` inside the step forwards the display to its own tasks.
        environment.push("SLURM_X11", b"all");
    }

    /// Adds what the display waits for to `files`.
    pub fn register<'a>(&'a self, files: &mut Vec<PollFd<'a>>) {
        if self.connections.len() < CONNECTIONS_MAX {
            files.push(PollFd::new(self.listener.as_fd(), PollFlags::POLLIN));
        }
        for connection in self.connections.values() {
            let mut events = PollFlags::POLLIN;
            events.set(PollFlags::POLLOUT, !connection.unwritten.is_empty());
            files.push(PollFd::new(connection.socket.as_fd(), events));
        }
    }

    /// Handles a message from `srun`.
    pub fn receive(&mut self, id: u32, message: X11Message) {
        let Some(connection) = self.connections.get_mut(&id) else {
            return;
        };
        match message {
            X11Message::Data(data) => connection.unwritten.extend(data.0),
            X11Message::Closed => connection.is_closing = true,
            X11Message::Taken => {}
        }
    }

    /// Accepts, reads and writes without waiting, and returns the messages for `srun`.
    pub fn pump(&mut self) -> Vec<FromTasks> {
        while self.connections.len() < CONNECTIONS_MAX
            && let Ok((socket, _)) = self.listener.accept()
        {
            if socket
                .set_nonblocking(true)
                .and(socket.set_nodelay(true))
                .is_ok()
            {
                let connection = Connection {
                    socket,
                    unwritten: Vec::new(),
                    is_closing: false,
                };
                self.connections.insert(self.next_id, connection);
                self.next_id += 1;
            }
        }

        let mut messages = Vec::new();
        self.connections.retain(|&id, connection| {
            let mut send = |message| messages.push(FromTasks::X11(id, message));
            let is_open = connection.pump(&mut send);
            if !is_open {
                send(X11Message::Closed);
            }
            is_open
        });
        messages
    }
}

impl Connection {
    /// Writes and reads once, and returns whether the connection is still open.
    fn pump(&mut self, send: &mut impl FnMut(X11Message)) -> bool {
        if !self.unwritten.is_empty() {
            match self.socket.write(&self.unwritten) {
                Ok(count) => _ = self.unwritten.drain(..count),
                Err(error) if error.kind() == WouldBlock => {}
                Err(_) => return false,
            }
            if self.unwritten.is_empty() {
                send(X11Message::Taken);
            }
        }

        let mut buffer = [0; CHUNK_BYTES_MAX / 2];
        match self.socket.read(&mut buffer) {
            Ok(count @ 1..) => send(X11Message::Data(buffer[..count].into())),
            Err(error) if error.kind() == WouldBlock => {}
            _ => return false,
        }
        !(self.is_closing && self.unwritten.is_empty())
    }
}
