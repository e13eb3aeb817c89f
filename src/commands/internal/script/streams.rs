//! A command's standard streams, and its redirections.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::rc::Rc;

use anyhow::anyhow;
use nix::sys::memfd::{MFdFlags, memfd_create};
use turno_model::bytes::ByteString;
use turno_policy::sandbox::syntax::{Target, Word};
use turno_sys::files::Access;
use turno_sys::socket::descriptor_path;

use super::shell::{Flow, Shell};

#[derive(Clone)]
pub struct Streams {
    pub input: Rc<File>,
    pub output: Rc<File>,
    pub error: Rc<File>,
}

impl Streams {
    /// Returns the streams of this process.
    pub fn standard() -> io::Result<Self> {
        let copy = |stream: BorrowedFd| stream.try_clone_to_owned().map(File::from).map(Rc::new);
        Ok(Self {
            input: copy(io::stdin().as_fd())?,
            output: copy(io::stdout().as_fd())?,
            error: copy(io::stderr().as_fd())?,
        })
    }

    fn by_descriptor(&mut self, descriptor: usize) -> &mut Rc<File> {
        match descriptor {
            0 => &mut self.input,
            1 => &mut self.output,
            _ => &mut self.error,
        }
    }
}

/// A file in memory, which holds one command's output for another.
pub struct Buffer(Rc<File>);

impl Buffer {
    pub fn new() -> io::Result<Self> {
        let file = File::from(memfd_create("output", MFdFlags::MFD_CLOEXEC)?);
        let appending = File::options().append(true).open(descriptor_path(&file))?;
        Ok(Self(Rc::new(appending)))
    }

    pub fn writer(&self) -> Rc<File> {
        self.0.clone()
    }

    /// Opens the buffer for reading from its start.
    pub fn reader(&self) -> io::Result<File> {
        File::open(descriptor_path(&*self.0))
    }
}

impl Shell {
    /// Returns a command's streams after its redirections.
    pub fn redirect(&mut self, redirections: &[(usize, Target)], outer: &Streams) -> Flow<Streams> {
        let mut streams = outer.clone();
        for (descriptor, target) in redirections {
            let file = match target {
                Target::Stream(other) => streams.by_descriptor(*other).clone(),
                Target::Read(word) => {
                    let path = self.expand_to_path(word, outer)?;
                    self.open_input(&path, &streams)?
                }
                Target::Write { file, append } => {
                    let path = self.expand_to_path(file, outer)?;
                    self.open_output(&path, *append, &streams)?
                }
                Target::Text(word) => {
                    let text = self.expand_to_text(word, outer)?;
                    let buffer = Buffer::new()?;
                    (&*buffer.writer()).write_all(&[&text[..], b"\n"].concat())?;
                    Rc::new(buffer.reader()?)
                }
            };
            *streams.by_descriptor(*descriptor) = file;
        }
        Ok(streams)
    }

    fn expand_to_path(&mut self, word: &Word, streams: &Streams) -> Flow<ByteString> {
        let paths = self.expand_words(std::slice::from_ref(word), streams)?;
        match <[ByteString; 1]>::try_from(paths) {
            Ok([path]) => Ok(path),
            Err(_) => {
                Err(anyhow!("a redirection needs exactly one file; put its name in quotes").into())
            }
        }
    }

    pub fn open_input(&self, path: &ByteString, streams: &Streams) -> anyhow::Result<Rc<File>> {
        match stream_named(path, streams) {
            Some(stream) => Ok(stream),
            None => self.open(path, Access::Read, 0).map(Rc::new),
        }
    }

    pub fn open_output(
        &self,
        path: &ByteString,
        appends: bool,
        streams: &Streams,
    ) -> anyhow::Result<Rc<File>> {
        let flags = if appends { 0 } else { libc::O_TRUNC };
        match stream_named(path, streams) {
            Some(stream) => Ok(stream),
            None => self.open(path, Access::AppendOrCreate, flags).map(Rc::new),
        }
    }
}

fn stream_named(path: &[u8], streams: &Streams) -> Option<Rc<File>> {
    match path {
        b"/dev/stdin" => Some(streams.input.clone()),
        b"/dev/stdout" => Some(streams.output.clone()),
        b"/dev/stderr" => Some(streams.error.clone()),
        _ => None,
    }
}
