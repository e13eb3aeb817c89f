//! The directory that a contained job sees as its owner's home, and the move of its new entries into
//! the real one.
//!
//! The directory is in the home, so a node's crash loses nothing in it, and all of the job's nodes
//! share it.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, DirBuilder, File, Metadata};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::fcntl::{AT_FDCWD, AtFlags, OFlag, open, openat};
use nix::sys::stat::{Mode, fstatat};
use serde::{Deserialize, Serialize};
use turno_model::bytes::ByteString;
use turno_model::ids::{JobId, RunId, StepId};
use turno_sys::frame::{self, Decoder};
use turno_sys::identity::UnixIdentity;
use turno_sys::path_guard::is_hidden;
use turno_sys::sandbox;
use turno_sys::socket::{descriptor_path, open_directory};

use super::directory_name;
use super::home::CACHE_PATH;
use super::home_move::{Mover, names_in, open_without_links, while_writable};
use super::user_mounts::Source;

/// The name of the file that records the [`StandIn`]s of a view.
pub const RECORD_NAME: &str = "homes";

/// A hidden directory in a home, which a contained job sees as that home.
#[derive(Serialize, Deserialize)]
pub struct StandIn {
    home: ByteString,
    name: String,
    /// Where the view has it.
    place: ByteString,
    /// The entries that only stand for those of the home.
    placeholders: Vec<Placeholder>,
}

/// An entry of the home, as it was when the job started.
#[derive(Serialize, Deserialize)]
struct Placeholder {
    name: ByteString,
    version: Option<FileVersion>,
}

/// What changes when a file is written: its size, and its time in seconds and nanoseconds.
#[derive(PartialEq, Serialize, Deserialize)]
struct FileVersion(u64, i64, i64);

impl FileVersion {
    fn of(metadata: &Metadata) -> Self {
        Self(metadata.len(), metadata.mtime(), metadata.mtime_nsec())
    }
}

impl StandIn {
    /// Records a run's stand-in, creates it unless another node has, and opens it.
    pub(super) fn create(
        run: RunId,
        home: &Source,
        place: &Path,
        names: &[ByteString],
        record: &File,
    ) -> io::Result<OwnedFd> {
        let placeholder = |name: &ByteString| {
            let metadata = descriptor_path(&home.file)
                .join(name.path())
                .symlink_metadata();
            Placeholder {
                name: name.clone(),
                version: metadata.ok().as_ref().map(FileVersion::of),
            }
        };
        let stand_in = Self {
            home: ByteString::from_os(&home.real_path),
            name: format!(".turno-job-{}-{}", run.job, run.attempt),
            place: ByteString::from_os(place),
            placeholders: names.iter().map(placeholder).collect(),
        };
        frame::send(record, &stand_in)?;
        let path = descriptor_path(&home.file).join(&stand_in.name);
        if let Err(error) = DirBuilder::new().mode(0o700).create(path)
            && error.kind() != io::ErrorKind::AlreadyExists
        {
            return Err(error);
        }
        open_without_links(&home.file, stand_in.name.as_ref())
    }

    /// Moves the new entries to the home. Those that cannot be moved go into a directory `job-ID`.
    fn empty(&self, job: JobId, account_home: &Path) -> io::Result<()> {
        let home = self.home.path();
        let open_home = open_without_links(AT_FDCWD, home)?;
        let directory = open_without_links(&open_home, self.name.as_ref())?;
        let mover = Mover::new(job, home, account_home);

        let moved = while_writable(&directory, || self.move_entries(job, &directory, &mover));
        if moved.is_err() {
            let visible = home.join(format!("job-{job}"));
            return mover.move_entry(&open_home, self.name.as_ref(), visible);
        }
        fs::remove_dir(descriptor_path(&open_home).join(&self.name))
    }

    /// Moves all new entries that can be moved, and fails if one stays.
    fn move_entries(&self, job: JobId, directory: &OwnedFd, mover: &Mover) -> io::Result<()> {
        let home = self.home.path();
        let placeholders: HashSet<_> = self
            .placeholders
            .iter()
            .map(|it| it.name.os_str())
            .collect();
        let mut result = Ok(());
        for name in names_in(directory)? {
            let path = descriptor_path(directory).join(&name);
            let original = home.join(&name);
            // Another node may have seen an entry of the home that this one has not.
            let has_original = placeholders.contains(&*name) || original.symlink_metadata().is_ok();
            if is_cache_link(&path) || (has_original && is_placeholder(&path, &original)) {
                _ = fs::remove_file(&path).or_else(|_| fs::remove_dir(&path));
                continue;
            }
            let mut new_name = OsString::new();
            if is_hidden(&name) {
                new_name.push(format!("job-{job}"));
            }
            new_name.push(&name);
            if let Err(error) = mover.move_entry(directory, &name, home.join(new_name)) {
                result = Err(error);
            }
        }
        result
    }

    /// Copies each mounted file into the stand-in, if it has changed since the job started and the
    /// home no longer has it under its name. Such a file would otherwise end with the view.
    ///
    /// The calling process is in the view, and `node_root` is the root directory outside it.
    fn copy_detached_files(&self, node_root: &File) -> io::Result<()> {
        let below_root: PathBuf = self.home.path().components().skip(1).collect();
        let home = open_without_links(node_root, &below_root)?;
        let directory = open_without_links(&home, self.name.as_ref())?;
        for placeholder in &self.placeholders {
            _ = self.copy_if_detached(&home, &directory, placeholder);
        }
        Ok(())
    }

    fn copy_if_detached(
        &self,
        home: &OwnedFd,
        directory: &OwnedFd,
        placeholder: &Placeholder,
    ) -> io::Result<()> {
        let name = placeholder.name.os_str();
        let mounted = self.place.path().join(name);
        let metadata = mounted.symlink_metadata()?;
        let is_in_home = fstatat(home, name, AtFlags::AT_SYMLINK_NOFOLLOW)
            .is_ok_and(|it| (it.st_dev, it.st_ino) == (metadata.dev(), metadata.ino()));
        let is_unchanged = placeholder.version == Some(FileVersion::of(&metadata));
        if !metadata.is_file() || is_in_home || is_unchanged {
            return Ok(());
        }

        let flags = OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC;
        let mut source = File::from(open(&mounted, flags, Mode::empty())?);
        let flags = flags | OFlag::O_WRONLY | OFlag::O_CREAT;
        let mut mount_point = File::from(openat(directory, name, flags, Mode::S_IRWXU)?);
        // Anything else there is the job's own, or the copy of another node.
        if mount_point.metadata()?.len() == 0 {
            mount_point.set_permissions(metadata.permissions())?;
            io::copy(&mut source, &mut mount_point)?;
        }
        Ok(())
    }
}

/// Saves in its stand-ins what an ended job has written to files that its homes no longer have. The
/// calling process enters the view through its `namespaces`, and becomes the job's owner.
pub fn keep_detached_files(
    scratch: &Path,
    namespaces: &[OwnedFd],
    owner: &UnixIdentity,
) -> io::Result<()> {
    let stand_ins = read_record(scratch)?;
    let node_root = open_directory(Path::new("/"))?;
    sandbox::namespaces::enter(namespaces).map_err(io::Error::other)?;
    owner.assume().map_err(io::Error::other)?;
    for stand_in in stand_ins {
        _ = stand_in.copy_detached_files(&node_root);
    }
    Ok(())
}

/// Moves what an ended job has added to its stand-ins into the real homes, and deletes the
/// stand-ins. The calling process becomes the job's owner.
pub fn keep_new_entries(job: JobId, scratch: &Path, owner: &UnixIdentity) -> io::Result<()> {
    let stand_ins = read_record(scratch)?;
    owner.assume().map_err(io::Error::other)?;
    for stand_in in stand_ins {
        // Another of the job's nodes may be emptying it too, or may have deleted it.
        _ = stand_in.empty(job, &owner.home);
    }
    Ok(())
}

fn read_record(scratch: &Path) -> io::Result<Vec<StandIn>> {
    let record = File::options()
        .read(true)
        .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
        .open(record_path(scratch))?;
    let mut decoder = Decoder::default();
    Ok(std::iter::from_fn(|| decoder.receive(&record).ok()).collect())
}

/// Returns the path of the record of the job's stand-ins. The file is empty if there are none.
pub fn record_path(scratch: &Path) -> PathBuf {
    scratch.join(directory_name(StepId::Main)).join(RECORD_NAME)
}

fn is_cache_link(path: &Path) -> bool {
    path.read_link().is_ok_and(|it| it.starts_with(CACHE_PATH))
}

/// Returns whether an entry is a mere mount point, or the same link as in the home.
fn is_placeholder(path: &Path, original: &Path) -> bool {
    if let Ok(target) = path.read_link() {
        return original.read_link().is_ok_and(|it| it == target);
    }
    match fs::read_dir(path) {
        Ok(mut entries) => entries.next().is_none(),
        Err(_) => path.metadata().is_ok_and(|it| it.len() == 0),
    }
}
