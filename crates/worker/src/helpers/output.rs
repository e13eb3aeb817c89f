//! The helper that reads a job's output file. It runs as the job's owner, so that no link can lead
//! it to a file that the owner may not read.

use std::fs::File;
use std::io;
use std::io::Write;
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, MetadataExt};

use anyhow::{Context, ensure};
use jiff::Timestamp;
use nix::poll::{PollFd, PollFlags, poll};
use turno_model::link::{FilePiece, ReadFile};
use turno_model::stream::CHUNK_BYTES_MAX;
use turno_sys::files::{Access, TaskFiles};
use turno_sys::frame;
use turno_sys::frame::Decoder;
use turno_sys::identity::UnixIdentity;

/// How often a followed file is checked. A shared filesystem does not notify of other machines'
/// writes.
const FOLLOW_PERIOD_MS: u8 = 100;

/// Runs the helper. It reads a [`ReadFile`] from standard input, and writes [`FilePiece`] frames to
/// standard output. Closing its input makes it stop following the file.
pub fn main() -> anyhow::Result<()> {
    let read: ReadFile = Decoder::default().receive(io::stdin())?;
    let mut pieces = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let last = match copy(&read, &mut pieces) {
        Ok(()) => FilePiece::End,
        Err(cause) => FilePiece::Failed(format!("{cause:#}")),
    };
    // If this fails, the client has gone.
    _ = frame::send(pieces, &last);
    Ok(())
}

fn copy(read: &ReadFile, pieces: &mut impl Write) -> anyhow::Result<()> {
    let identity = UnixIdentity::look_up(&read.owner)?;
    identity.assume()?;
    let mut homes = vec![identity.home.as_path()];
    homes.extend(read.other_home.iter().map(|home| home.path()));
    let files = TaskFiles::new(&read.guest_folders, read.sandboxed, &homes);
    let file = files.open(
        read.path.path(),
        Access::Read,
        libc::O_NONBLOCK | libc::O_NOCTTY,
    );
    let file = file.with_context(|| format!("cannot read the job's output {}", read.path))?;
    ensure!(
        file.metadata()?.is_file(),
        "the job's output goes to {}, which keeps nothing",
        read.path
    );
    if let Some(end) = read.unchanged_since {
        let metadata = file.metadata()?;
        let changed = Timestamp::new(metadata.ctime(), metadata.ctime_nsec().try_into()?)?;
        ensure!(
            changed <= end,
            "{} has changed since the job ended, so only its owner may read it",
            read.path
        );
    }
    frame::send(&mut *pieces, &FilePiece::Opened)?;

    let mut buffer = vec![0; CHUNK_BYTES_MAX];
    let tail_start = file
        .metadata()?
        .len()
        .saturating_sub(read.tail_bytes.unwrap_or(u64::MAX));
    let mut offset = read.offset.max(tail_start);
    let mut is_following = read.follow;
    loop {
        // Read up to a length taken beforehand, or a fast writer would keep this going for ever.
        let length = file.metadata()?.len();
        while offset < length
            && let count @ 1.. = file.read_at(&mut buffer, offset)?
        {
            frame::send(&mut *pieces, &FilePiece::Data(buffer[..count].into()))?;
            offset += count as u64;
        }
        if !is_following {
            return Ok(());
        }
        let input = io::stdin();
        let mut hang_up = [PollFd::new(input.as_fd(), PollFlags::POLLIN)];
        is_following = poll(&mut hang_up, FOLLOW_PERIOD_MS)? == 0;
    }
}
