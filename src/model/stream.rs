//! What `srun` and a run's supervisor say to each other, through the head and the worker.
//!
//! Each side keeps what the other has not confirmed, so the conversation survives a restart of
//! either daemon between them.

use serde::{Deserialize, Serialize};

use super::bytes::ByteString;
use super::outcome::Outcome;

/// The protocol's name in HTTP's `Upgrade` header.
pub const UPGRADE: &str = "turno-stream";
pub const CHUNK_BYTES_MAX: usize = 64 * 1024;
pub const FRAME_BYTES_MAX: usize = 2 * CHUNK_BYTES_MAX;

#[derive(Debug, Serialize, Deserialize)]
pub enum FromSrun {
    /// How many bytes of whole frames have been dealt with. A connection starts with this.
    Received(u64),
    /// Numbered from 0, and sent only once the one before is taken. No data ends the input.
    Input { number: u64, data: ByteString },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ToSrun {
    Output(ByteString),
    Error(ByteString),
    InputTaken,
    End(Outcome),
}
