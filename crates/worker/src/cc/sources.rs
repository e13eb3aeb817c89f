//! Decides which of the user's files the compiler sees.
//!
//! A guest's every path passes the [`Guard`], but the compiler opens files itself. So the guard is
//! asked beforehand about each entry below the compiler's directories, and what it refuses is
//! hidden. A subdirectory that is too large to check is hidden whole.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use turno_model::bytes::ByteString;
use turno_sys::path_guard::{FileId, FinalLink, Guard};
use turno_sys::socket::descriptor_path;
use turno_sys::{accounts, mounts};

use super::CompilerRequest;

/// The most entries that are checked below one directory of the compiler.
const ENTRIES_MAX: usize = 50_000;
/// The most entries that are checked below each of that directory's subdirectories.
const SUBDIRECTORY_ENTRIES_MAX: usize = 5_000;
/// How deep the check goes into a subdirectory.
const DEPTH_MAX: usize = 64;
/// The most directories that a compiler gets.
const DIRECTORIES_MAX: usize = 64;
/// The most notes about directories that the compiler does not see.
const NOTES_MAX: usize = 5;

/// The user's part of the compiler's view.
pub struct Sources {
    /// The real path of the working directory.
    pub working_directory: PathBuf,
    /// The directories to mount. Each comes before those inside it.
    pub directories: Vec<SourceDirectory>,
    /// The paths by which the script knows directories, each with the real path.
    pub aliases: Vec<(PathBuf, PathBuf)>,
    /// Explanations of the directories that are left out.
    pub notes: Vec<String>,
}

pub struct SourceDirectory {
    pub real_path: PathBuf,
    pub id: FileId,
    /// The relative paths to hide in it.
    pub hidden: Vec<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum SourceError {
    #[error("cannot compile in {path}")]
    WorkingDirectory { path: ByteString, source: io::Error },
    #[error("a compile line can name at most {DIRECTORIES_MAX} directories")]
    TooManyDirectories,
    #[error("cannot list the mounts")]
    MountTable(#[source] io::Error),
}

/// A directory that the guard allows.
struct Allowed {
    real_path: PathBuf,
    file: Arc<File>,
}

struct Checker {
    guard: Guard,
    kernel_mount_points: Vec<PathBuf>,
}

impl Sources {
    /// Finds and checks the working directory, the job's directory, and those named directories
    /// that belong to the user.
    pub fn find(request: &CompilerRequest) -> Result<Self, SourceError> {
        let mount_table = mounts::list().map_err(SourceError::MountTable)?;
        let checker = Checker {
            guard: Guard::new(request.homes.iter().map(ByteString::path)),
            kernel_mount_points: mounts::kernel_mount_points(mount_table),
        };
        let working_error = |source| SourceError::WorkingDirectory {
            path: request.working_directory.clone(),
            source,
        };
        let working = checker.open(request.working_directory.path());
        let working = working.map_err(working_error)?;

        let mut sources = Self {
            working_directory: working.real_path.clone(),
            directories: Vec::new(),
            aliases: Vec::new(),
            notes: Vec::new(),
        };
        sources.add_alias(request.working_directory.path(), &working);
        let mut allowed = sources.open_others(request, &checker);
        allowed.push(working);
        allowed.sort_by(|first, second| first.real_path.cmp(&second.real_path));
        allowed.dedup_by(|later, earlier| later.real_path == earlier.real_path);
        if allowed.len() > DIRECTORIES_MAX {
            return Err(SourceError::TooManyDirectories);
        }

        for directory in allowed {
            match sources.add(&directory, &checker) {
                Ok(()) => {}
                Err(error) if directory.real_path == sources.working_directory => {
                    return Err(working_error(error));
                }
                Err(error) => sources.note(&directory.real_path, &error.to_string()),
            }
        }
        Ok(sources)
    }

    /// Opens the directories that the compiler gets beside its working directory.
    fn open_others(&mut self, request: &CompilerRequest, checker: &Checker) -> Vec<Allowed> {
        let mut allowed = Vec::new();
        if let Ok(directory) = checker.open(request.job_directory.path()) {
            self.add_alias(request.job_directory.path(), &directory);
            allowed.push(directory);
        }

        let mut foreign = Vec::new();
        for path in request.named_directories.iter().map(ByteString::path) {
            match checker.open(path) {
                Ok(directory) if directory.belongs_to_user() => {
                    self.add_alias(path, &directory);
                    allowed.push(directory);
                }
                Ok(directory) => foreign.push(directory.real_path),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => self.note(path, &error.to_string()),
            }
        }

        for path in foreign {
            let is_visible = path.starts_with(&self.working_directory)
                || allowed.iter().any(|it| path.starts_with(&it.real_path));
            if !is_visible {
                self.note(&path, "it is not yours; copy what you need from it");
            }
        }
        allowed
    }

    fn add_alias(&mut self, path: &Path, directory: &Allowed) {
        if path != directory.real_path {
            let alias = (path.to_owned(), directory.real_path.clone());
            self.aliases.push(alias);
        }
    }

    fn note(&mut self, path: &Path, reason: &str) {
        if self.notes.len() < NOTES_MAX {
            let note = format!("the compiler does not see {}: {reason}", path.display());
            self.notes.push(note);
        }
    }

    /// Returns whether a directory that has been added shows this real path.
    fn shows(&self, path: &Path) -> bool {
        self.directories.iter().any(|directory| {
            path.strip_prefix(&directory.real_path)
                .is_ok_and(|relative| !directory.hidden.iter().any(|it| relative.starts_with(it)))
        })
    }

    /// Checks a directory's entries and adds it, unless the compiler sees it already.
    fn add(&mut self, directory: &Allowed, checker: &Checker) -> io::Result<()> {
        if self.shows(&directory.real_path) {
            return Ok(());
        }
        let mut search = Search {
            guard: &checker.guard,
            entries_left: ENTRIES_MAX,
            hidden: Vec::new(),
        };
        let subdirectories = search.check_entries(&directory.file, Path::new(""))?;

        let mut entries_left = search.entries_left;
        for path in subdirectories {
            let allowance = entries_left.min(SUBDIRECTORY_ENTRIES_MAX);
            let hidden_before = search.hidden.len();
            search.entries_left = allowance;
            if let Err(error) = search.check_tree(&directory.file, &path) {
                if error.kind() == io::ErrorKind::QuotaExceeded {
                    let reason = "it has too many files; name the directory that you need with -I";
                    self.note(&directory.real_path.join(&path), reason);
                }
                search.hidden.truncate(hidden_before);
                search.hidden.push(path);
            }
            entries_left -= allowance - search.entries_left;
        }

        self.directories.push(SourceDirectory {
            real_path: directory.real_path.clone(),
            id: FileId::of(&directory.file.metadata()?),
            hidden: search.hidden,
        });
        Ok(())
    }
}

impl Allowed {
    /// Returns whether the job's owner has the directory. The system's directories are root's, so
    /// for root this is never so.
    fn belongs_to_user(&self) -> bool {
        let owner = self.file.metadata().map(|metadata| metadata.uid());
        !accounts::is_root() && owner.is_ok_and(|owner| owner == accounts::own_uid().0)
    }
}

impl Checker {
    /// Opens a directory, if a guest could have it.
    fn open(&self, path: &Path) -> io::Result<Allowed> {
        let resolved = self.guard.resolve(path, FinalLink::Follow, &[])?;
        if let Some(refusal) = resolved.refusal {
            return Err(refusal.into());
        }
        let file = Arc::new(resolved.open_directory()?);
        let real_path = fs::read_link(descriptor_path(&*file))?;
        for mount_point in &self.kernel_mount_points {
            if mount_point.starts_with(&real_path) || real_path.starts_with(mount_point) {
                return Err(io::Error::other(format!(
                    "it leads to {}, which guests may not see; choose a folder of your own",
                    mount_point.display()
                )));
            }
        }
        Ok(Allowed { real_path, file })
    }
}

/// The search for what must be hidden below one directory.
struct Search<'a> {
    guard: &'a Guard,
    entries_left: usize,
    hidden: Vec<PathBuf>,
}

impl Search<'_> {
    /// Checks all that is below the subdirectory `path`, whose parent is `parent`.
    fn check_tree(&mut self, parent: &Arc<File>, path: &Path) -> io::Result<()> {
        if path.components().count() > DEPTH_MAX {
            return Err(too_many_entries());
        }
        let name = Path::new(path.file_name().unwrap_or_default());
        let resolved = self
            .guard
            .resolve_beneath(parent.clone(), true, name, FinalLink::Keep)?;
        let directory = Arc::new(resolved.open_directory()?);

        for subdirectory in self.check_entries(&directory, path)? {
            match self.check_tree(&directory, &subdirectory) {
                Err(error) if error.kind() == io::ErrorKind::QuotaExceeded => return Err(error),
                Err(_) => self.hidden.push(subdirectory),
                Ok(()) => {}
            }
        }
        Ok(())
    }

    /// Checks the entries of the directory at `path`, and returns its allowed subdirectories.
    fn check_entries(&mut self, directory: &Arc<File>, path: &Path) -> io::Result<Vec<PathBuf>> {
        let mut refused = Vec::new();
        let mut subdirectories = Vec::new();
        for entry in fs::read_dir(descriptor_path(&**directory))? {
            self.entries_left = self
                .entries_left
                .checked_sub(1)
                .ok_or_else(too_many_entries)?;
            let name = PathBuf::from(entry?.file_name());
            let resolved =
                self.guard
                    .resolve_beneath(directory.clone(), true, &name, FinalLink::Keep)?;
            if resolved.refusal.is_some() {
                refused.push(path.join(name));
            } else if resolved.metadata.is_some_and(|metadata| metadata.is_dir()) {
                subdirectories.push(path.join(name));
            }
        }
        self.hidden.extend(refused);
        subdirectories.sort();
        Ok(subdirectories)
    }
}

fn too_many_entries() -> io::Error {
    let cause = format!("it has more than {ENTRIES_MAX} files; keep the sources in a smaller one");
    io::Error::new(io::ErrorKind::QuotaExceeded, cause)
}
