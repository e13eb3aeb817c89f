//! The task of `sbcast` on each node: writes its standard input to a file.

use std::ffi::OsString;
use std::fs::{FileTimes, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, bail};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use turno_model::bytes::ByteString;

use crate::exit::Status;
use crate::print;

/// The hidden subcommand by which `sbcast` starts this.
pub const SUBCOMMAND: &str = "__receive";

/// The file that follows on standard input.
#[derive(Serialize, Deserialize)]
pub struct Delivery {
    /// Where it goes. A relative path starts from the job's scratch directory.
    pub path: ByteString,
    pub bytes: u64,
    pub mode: u32,
    /// When it was last read and changed, if that is to be kept.
    pub times: Option<(SystemTime, SystemTime)>,
    pub replaces: bool,
}

/// Writes the file. As with Slurm's `sbcast`, the exit status of a failure is its `errno`.
pub fn main(args: &[OsString]) -> Status {
    let [description] = args else {
        bail!("this is started by sbcast");
    };
    let delivery: Delivery = serde_json::from_slice(description.as_encoded_bytes())?;
    let scratch = std::env::var_os("SLURM_TMPDIR").context("the job has no scratch directory")?;
    let path = PathBuf::from(scratch).join(delivery.path.path());

    let Err(error) = write(&delivery, &path) else {
        return Ok(0);
    };
    let node = std::env::var("SLURMD_NODENAME").unwrap_or_default();
    let advice = match error.kind() {
        io::ErrorKind::AlreadyExists => "; --force replaces it",
        io::ErrorKind::IsADirectory => "; add the file's name",
        _ => "",
    };
    let path = path.display();
    print::note(
        "sbcast",
        &format!("error: cannot write {path} on {node}: {error}{advice}"),
    );
    Ok(error.raw_os_error().unwrap_or(1) as u8)
}

/// Writes a temporary file beside `path`, which it replaces only once it is complete.
fn write(delivery: &Delivery, path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return Err(io::Error::from_raw_os_error(libc::EISDIR));
    }
    if !delivery.replaces && path.symlink_metadata().is_ok() {
        return Err(io::Error::from_raw_os_error(libc::EEXIST));
    }
    let directory = path.parent().unwrap_or(path);
    directory.metadata()?;

    let mut file = NamedTempFile::with_prefix_in(".sbcast-", directory)?;
    if io::copy(&mut io::stdin().lock(), file.as_file_mut())? != delivery.bytes {
        return Err(io::Error::other(
            "the source changed or the transfer broke off",
        ));
    }
    file.as_file()
        .set_permissions(Permissions::from_mode(delivery.mode))?;
    if let Some((accessed, modified)) = delivery.times {
        let times = FileTimes::new()
            .set_accessed(accessed)
            .set_modified(modified);
        file.as_file().set_times(times)?;
    }
    file.persist(path)?;
    Ok(())
}
