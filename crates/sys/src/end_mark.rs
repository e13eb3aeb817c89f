//! A byte stream that says where it ends.
//!
//! A Unix socket closes in the same way whether its process has finished or was killed. A proxy
//! sends its client's bytes in this form, so that the server can tell the end of the client from the
//! end of the proxy. Each chunk follows its length in two bytes, and an empty chunk is the end.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};

const LENGTH_BYTES: usize = size_of::<u16>();
const CHUNK_BYTES_MAX: usize = 32 * 1024;

/// Sends all that `from` yields, and then the end mark. An error of `from` counts as its end.
pub async fn copy(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let mut buffer = vec![0; LENGTH_BYTES + CHUNK_BYTES_MAX];
    loop {
        let count = from.read(&mut buffer[LENGTH_BYTES..]).await.unwrap_or(0);
        buffer[..LENGTH_BYTES].copy_from_slice(&(count as u16).to_be_bytes());
        to.write_all(&buffer[..LENGTH_BYTES + count]).await?;
        to.flush().await?;
        if count == 0 {
            return Ok(());
        }
    }
}

/// Reads what [`copy`] has sent. A stream that closes before its end mark gives an error.
pub struct Reader<R> {
    stream: R,
    /// The next chunk's length, of which `length_bytes` have been read.
    length: [u8; LENGTH_BYTES],
    length_bytes: usize,
    /// How much of the current chunk has not been read.
    unread: usize,
    has_ended: bool,
}

impl<R: AsyncRead + Unpin> Reader<R> {
    pub fn new(stream: R) -> Self {
        Self {
            stream,
            length: [0; LENGTH_BYTES],
            length_bytes: 0,
            unread: 0,
            has_ended: false,
        }
    }
}

/// Reads at least one byte, and returns how many it has read.
fn poll_some(
    stream: &mut (impl AsyncRead + Unpin),
    cx: &mut Context,
    into: &mut [u8],
) -> Poll<io::Result<usize>> {
    let mut buffer = ReadBuf::new(into);
    ready!(Pin::new(stream).poll_read(cx, &mut buffer))?;
    Poll::Ready(match buffer.filled().len() {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        count => Ok(count),
    })
}

impl<R: AsyncRead + Unpin> AsyncRead for Reader<R> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        while this.unread == 0 && !this.has_ended {
            let rest = &mut this.length[this.length_bytes..];
            this.length_bytes += ready!(poll_some(&mut this.stream, cx, rest))?;
            if this.length_bytes == LENGTH_BYTES {
                this.length_bytes = 0;
                this.unread = u16::from_be_bytes(this.length).into();
                this.has_ended = this.unread == 0;
            }
        }

        let room = buffer.remaining().min(this.unread);
        if room > 0 {
            let into = buffer.initialize_unfilled_to(room);
            let count = ready!(poll_some(&mut this.stream, cx, into))?;
            buffer.advance(count);
            this.unread -= count;
        }
        Poll::Ready(Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn bytes_arrive_whole_however_they_are_split() {
        let sent: Vec<u8> = (0..=u8::MAX).cycle().take(70_000).collect();
        let (near, far) = tokio::io::duplex(3);
        let mut reader = Reader::new(far);
        let mut received = Vec::new();
        tokio::try_join!(copy(&sent[..], near), reader.read_to_end(&mut received)).unwrap();
        assert_eq!(received, sent);
    }

    #[tokio::test]
    async fn a_stream_that_is_cut_anywhere_fails() {
        let mut encoded = Vec::new();
        copy(&b"request"[..], &mut encoded).await.unwrap();
        for length in 0..encoded.len() {
            let mut reader = Reader::new(&encoded[..length]);
            let error = reader.read_to_end(&mut Vec::new()).await.unwrap_err();
            assert_eq!(error.kind(), io::ErrorKind::UnexpectedEof);
        }
    }
}
