//! Frames messages on a byte stream: a little-endian length of four bytes, then MessagePack.

use std::io::{self, Read, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt};
use turno_model::text;

const HEADER_BYTES: usize = 4;
const READ_BYTES: usize = 64 * 1024;
/// The default limit, which is above the size of any message between turno's own processes.
const FRAME_BYTES_MAX: usize = 16 * 1024 * 1024;
/// The deepest nesting in a message. Some peers are users, and deep nesting in a field that is
/// skipped would overflow the stack.
const NESTING_MAX: usize = 32;

/// Returns the message as one frame.
pub fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut frame = Vec::with_capacity(256);
    encode_onto(&mut frame, message);
    frame
}

/// Appends the message to `buffer` as one frame.
pub fn encode_onto(buffer: &mut Vec<u8>, message: &impl Serialize) {
    let start = buffer.len();
    buffer.extend([0; HEADER_BYTES]);
    rmp_serde::encode::write_named(buffer, message).expect("our messages can all be encoded");
    let length = (buffer.len() - start - HEADER_BYTES) as u32;
    buffer[start..][..HEADER_BYTES].copy_from_slice(&length.to_le_bytes());
}

/// Writes the message as one frame.
pub fn send(mut writer: impl Write, message: &impl Serialize) -> io::Result<()> {
    writer.write_all(&encode(message))
}

/// Reads one short message, and none of the bytes that follow it.
pub async fn receive_exactly_async<T: DeserializeOwned>(
    reader: &mut (impl AsyncRead + Unpin),
) -> io::Result<T> {
    let length = reader.read_u32_le().await?;
    let mut decoder = Decoder::with_limit(READ_BYTES);
    decoder.feed(&length.to_le_bytes());
    decoder.receive_async(&mut reader.take(length.into())).await
}

/// Reads one message from a blocking reader, and none of the bytes that follow it.
pub fn receive_exactly<T: DeserializeOwned>(mut reader: impl Read) -> io::Result<T> {
    let mut header = [0; HEADER_BYTES];
    reader.read_exact(&mut header)?;
    let mut decoder = Decoder::default();
    decoder.feed(&header);
    decoder.receive(reader.take(u32::from_le_bytes(header).into()))
}

/// Buffers bytes as they arrive, and decodes the complete messages among them.
pub struct Decoder {
    /// The bytes that are not decoded yet are `buffer[start..end]`.
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    frame_bytes_max: usize,
    decoded_bytes: u64,
    has_logged_skip: bool,
}

impl Default for Decoder {
    fn default() -> Self {
        Self::with_limit(FRAME_BYTES_MAX)
    }
}

impl Decoder {
    /// Returns a decoder that refuses any message longer than `frame_bytes_max`.
    pub fn with_limit(frame_bytes_max: usize) -> Self {
        Self {
            buffer: Vec::new(),
            start: 0,
            end: 0,
            frame_bytes_max,
            decoded_bytes: 0,
            has_logged_skip: false,
        }
    }

    /// Returns the total size of the frames that have been decoded.
    pub fn decoded_bytes(&self) -> u64 {
        self.decoded_bytes
    }

    /// Adds bytes that the caller has read.
    pub fn feed(&mut self, bytes: &[u8]) {
        let spare = self.reserve(bytes.len());
        spare[..bytes.len()].copy_from_slice(bytes);
        self.end += bytes.len();
    }

    /// Reads once from `reader`. The end of the stream is an error.
    pub fn fill(&mut self, mut reader: impl Read) -> io::Result<()> {
        let count = reader.read(self.reserve(READ_BYTES))?;
        self.record_read(count)
    }

    /// Returns the next message, or `None` if it is not complete yet.
    pub fn next_message<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        let Some(length) = self.next_length() else {
            return Ok(None);
        };
        if length > self.frame_bytes_max {
            return Err(io::Error::new(
                io::ErrorKind::InvalidData,
                "a message is too long",
            ));
        }
        let Some(body) = self.pending()[HEADER_BYTES..].get(..length) else {
            return Ok(None);
        };

        let mut deserializer = rmp_serde::Deserializer::from_read_ref(body);
        deserializer.set_max_depth(NESTING_MAX);
        let message = T::deserialize(&mut deserializer)
            .map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?;

        self.start += HEADER_BYTES + length;
        self.decoded_bytes += (HEADER_BYTES + length) as u64;
        Ok(Some(message))
    }

    /// Works like [`Self::next_message`], but skips messages that cannot be decoded, such as those
    /// of a later release. One that is too long is still an error.
    ///
    /// Only the first skipped message is logged, so that no peer can fill the log.
    pub fn next_known<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        while let Some(length) = self.next_length() {
            let error = match self.next_message() {
                Err(error) if length <= self.frame_bytes_max => error,
                result => return result,
            };
            if !self.has_logged_skip {
                self.has_logged_skip = true;
                tracing::warn!(
                    "a message is skipped, and may be from another release: {}",
                    text::shorten(&error.to_string(), 200).escape_debug()
                );
            }
            self.start += HEADER_BYTES + length;
        }
        Ok(None)
    }

    /// Waits for the next message.
    pub fn receive<T: DeserializeOwned>(&mut self, mut reader: impl Read) -> io::Result<T> {
        loop {
            if let Some(message) = self.next_message()? {
                return Ok(message);
            }
            self.fill(&mut reader)?;
        }
    }

    /// Waits for the next message. No bytes are lost if the future is cancelled.
    pub async fn receive_async<T: DeserializeOwned>(
        &mut self,
        reader: &mut (impl AsyncRead + Unpin),
    ) -> io::Result<T> {
        loop {
            if let Some(message) = self.next_message()? {
                return Ok(message);
            }
            let count = reader.read(self.reserve(READ_BYTES)).await?;
            self.record_read(count)?;
        }
    }

    /// Returns the bytes that are not decoded yet.
    fn pending(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    /// Returns the length of the next message, if its header has arrived.
    fn next_length(&self) -> Option<usize> {
        let header = self.pending().first_chunk()?;
        Some(u32::from_le_bytes(*header) as usize)
    }

    /// Returns the free end of the buffer, after making it at least `bytes` long.
    fn reserve(&mut self, bytes: usize) -> &mut [u8] {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            self.end -= self.start;
            self.start = 0;
        }
        if self.buffer.len() < self.end + bytes {
            self.buffer.resize(self.end + bytes, 0);
        }
        &mut self.buffer[self.end..]
    }

    /// Records that `count` bytes were read into the free end of the buffer.
    fn record_read(&mut self, count: usize) -> io::Result<()> {
        if count == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.end += count;
        Ok(())
    }
}
