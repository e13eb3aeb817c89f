//! An HTTP server on loopback whose answers a test decides, for what a real registry does not do.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// A request without a body.
#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// The path with its query.
    pub path: String,
    headers: Vec<String>,
}

impl Request {
    /// Returns the value of the header with this name in lower case.
    pub fn header(&self, wanted: &str) -> Option<&str> {
        self.headers.iter().find_map(|line| {
            let (name, value) = line.split_once(": ")?;
            name.eq_ignore_ascii_case(wanted).then_some(value)
        })
    }
}

/// An answer to a request.
pub struct Reply {
    pub status: u16,
    pub body: Vec<u8>,
    /// How much of the body is sent before the connection breaks.
    pub breaks_after: Option<usize>,
    /// The pause before each of the body's bytes.
    pub byte_pause: Option<Duration>,
    headers: String,
}

impl Reply {
    pub fn status(status: u16) -> Self {
        Self {
            status,
            body: Vec::new(),
            breaks_after: None,
            byte_pause: None,
            headers: String::new(),
        }
    }

    pub fn ok(body: impl Into<Vec<u8>>) -> Self {
        Self {
            body: body.into(),
            ..Self::status(200)
        }
    }

    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }
}

/// A running server. It stops listening when it is dropped.
pub struct Server {
    /// Its address and port.
    pub host: String,
    requests: Arc<Mutex<Vec<Request>>>,
    is_stopped: Arc<AtomicBool>,
}

impl Server {
    /// Starts a server. Each request has its own thread, so `answer` may block.
    pub fn start(answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            host: listener.local_addr().unwrap().to_string(),
            requests: Arc::default(),
            is_stopped: Arc::default(),
        };
        let requests = server.requests.clone();
        let answer = Arc::new(move |request: &Request| {
            requests.lock().unwrap().push(request.clone());
            answer(request)
        });
        let is_stopped = server.is_stopped.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                if is_stopped.load(Ordering::SeqCst) {
                    break;
                }
                let answer = answer.clone();
                std::thread::spawn(move || serve(stream, &*answer));
            }
        });
        server
    }

    /// Returns the requests so far.
    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    /// Returns how often a blob has been asked for with GET.
    pub fn downloads_of(&self, blob: &[u8]) -> usize {
        let digest = super::digest_of(blob);
        let is_download = |it: &&Request| it.method == "GET" && it.path.ends_with(&digest);
        self.requests().iter().filter(is_download).count()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.is_stopped.store(true, Ordering::SeqCst);
        _ = TcpStream::connect(&self.host);
    }
}

fn serve(mut stream: TcpStream, answer: &dyn Fn(&Request) -> Reply) -> io::Result<()> {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let mut lines = lines.take_while(|line| !line.is_empty());
    let first_line = lines.next().unwrap_or_default();
    let [method, path, _] = first_line.split(' ').collect::<Vec<_>>()[..] else {
        return Ok(());
    };
    let reply = answer(&Request {
        method: method.to_owned(),
        path: path.to_owned(),
        headers: lines.collect(),
    });

    let Reply {
        status, headers, ..
    } = &reply;
    let length = reply.body.len();
    write!(stream, "HTTP/1.1 {status} X\r\n{headers}")?;
    write!(
        stream,
        "Content-Length: {length}\r\nConnection: close\r\n\r\n"
    )?;
    if method == "HEAD" {
        return Ok(());
    }
    let body = &reply.body[..reply.breaks_after.unwrap_or(length)];
    let Some(pause) = reply.byte_pause else {
        return stream.write_all(body);
    };
    for byte in body {
        std::thread::sleep(pause);
        stream.write_all(&[*byte])?;
    }
    Ok(())
}
