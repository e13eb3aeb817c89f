//! Writes the converted files, without losing an edit that was made since an earlier run.
//!
//! A copy of each file as it was last generated shows which changes are the admin's and which are
//! Slurm's, so that the two can be merged.

use std::ffi::OsString;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::convert::{GeneratedFile, check_file};
use crate::{Conversion, Error, Result};

/// The name of the configuration file in the output directory.
pub const CONFIG_FILE: &str = "turno.toml";
/// The directory that holds the files as they were last generated.
const GENERATED_DIRECTORY: &str = ".generated";
/// The file there whose presence says that the files came from a running Slurm.
const LIVE_FILE: &str = "from-running-slurm";
/// The file there that names the state directory of the last import.
const STATE_FILE: &str = "state-directory";

/// What happened to one file.
#[derive(Debug, PartialEq)]
pub enum FileOutcome {
    Written,
    /// The file was edited, and Slurm has nothing new for it.
    EditsKept,
    /// The file was edited, and Slurm's changes were added to it. The earlier version is at this
    /// path.
    Merged(PathBuf),
    /// The file was left alone, because the edits conflict with Slurm's changes. The new version is
    /// at this path.
    Conflict(PathBuf),
}

/// Writes each file of a conversion below `directory`, and returns what happened to it.
pub fn write_files(
    conversion: &Conversion,
    directory: &Path,
) -> Result<Vec<(PathBuf, FileOutcome)>> {
    let live_path = directory.join(GENERATED_DIRECTORY).join(LIVE_FILE);
    if conversion.is_live {
        write(&live_path, b"", 0o644)?;
    } else if live_path.exists() {
        return Err(Error::WouldDropAccounts(directory.to_owned()));
    }

    let mut outcomes = Vec::new();
    for file in &conversion.files {
        let path = directory.join(file.name);
        let generated_path = directory.join(GENERATED_DIRECTORY).join(file.name);
        let generated = read(&generated_path)?;

        let outcome = update(file, &path, generated.as_deref())?;
        write(&generated_path, file.text.as_bytes(), 0o644)?;
        outcomes.push((path, outcome));
    }
    Ok(outcomes)
}

/// Refuses a state directory other than that of the last import into `directory`, unless that one
/// is gone.
pub fn check_state_directory(directory: &Path, state: &Path) -> Result<()> {
    let record = directory.join(GENERATED_DIRECTORY).join(STATE_FILE);
    let Some(earlier) = read(&record)? else {
        return Ok(());
    };
    let earlier = PathBuf::from(OsString::from_vec(earlier));
    match earlier.canonicalize() {
        Ok(real) if state.canonicalize().ok().as_ref() != Some(&real) => {
            Err(Error::OtherState { earlier, record })
        }
        _ => Ok(()),
    }
}

/// Records the state directory for [`check_state_directory`].
pub fn record_state_directory(directory: &Path, state: &Path) -> Result<()> {
    let record = directory.join(GENERATED_DIRECTORY).join(STATE_FILE);
    write(&record, state.as_os_str().as_encoded_bytes(), 0o644)
}

/// Brings one file up to date. `generated` is what the previous run made of it.
fn update(file: &GeneratedFile, path: &Path, generated: Option<&[u8]>) -> Result<FileOutcome> {
    let new = file.text.as_bytes();
    let new_path = path.with_added_extension("new");
    let present = read(path)?;
    let edited = present.filter(|present| present != new && Some(&**present) != generated);
    let Some(edited) = edited else {
        write(path, new, file.mode)?;
        _ = fs::remove_file(new_path);
        return Ok(FileOutcome::Written);
    };

    // While the file of an earlier conflict exists, that conflict is not resolved.
    if let Some(generated) = generated.filter(|_| !new_path.exists()) {
        if generated == new {
            return Ok(FileOutcome::EditsKept);
        }
        if let Ok(merged) = diffy::merge_bytes(generated, &edited, new)
            && check_file(file.name, &merged, path).is_ok()
        {
            let old_path = path.with_added_extension("old");
            // The edits may include a password.
            write(&old_path, &edited, 0o600)?;
            write(path, &merged, file.mode)?;
            return Ok(FileOutcome::Merged(old_path));
        }
    }
    write(&new_path, new, file.mode)?;
    Ok(FileOutcome::Conflict(new_path))
}

fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Ok(bytes) => Ok(Some(bytes)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(source) => Err(Error::Unreadable {
            path: path.to_owned(),
            source,
        }),
    }
}

/// Replaces a file, which keeps its owner and its permissions. A new file gets `mode`.
fn write(path: &Path, content: &[u8], mode: u32) -> Result<()> {
    if let Some(directory) = path.parent().filter(|directory| !directory.is_dir()) {
        turno_sys::create_directory(directory, 0o755)?;
    }
    let Ok(earlier) = fs::metadata(path) else {
        return Ok(turno_sys::replace_file(path, content, mode)?);
    };

    let target = path.canonicalize().unwrap_or(path.to_owned());
    turno_sys::replace_file(&target, content, earlier.mode() & 0o777)?;
    // Only root can give a file away.
    _ = std::os::unix::fs::chown(target, Some(earlier.uid()), Some(earlier.gid()));
    Ok(())
}
