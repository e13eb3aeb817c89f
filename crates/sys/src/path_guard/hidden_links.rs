//! Finds the files that a home directory's hidden entries link to.
//!
//! People often keep `~/.bashrc` as a link into `~/dotfiles`. Its target needs the same protection
//! as the link.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs::{DirEntry, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::{FileId, LINKS_MAX, is_hidden};
use crate::accounts;
use crate::directory::readable_entries;

/// The hidden directories whose entries are searched too. Searching all could take minutes.
const SEARCHED_DIRECTORIES: [&str; 5] =
    [".ssh", ".config", ".local/bin", ".bashrc.d", ".profile.d"];
/// The most entries that are searched in the subdirectories of those, breadth first.
const DEEPER_ENTRIES_MAX: usize = 2000;
/// A result is cached for this many times as long as the search took, which bounds the cost for
/// short tasks.
const CACHE_TIME_FACTOR: u32 = 50;

/// What the hidden entries of one home directory link to.
#[derive(Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HiddenLinks {
    /// The hidden entries themselves, so that two searches differ if one is new or was replaced.
    entries: HashSet<FileId>,
    targets: HashSet<FileId>,
    /// The real paths of those targets to which a symbolic link leads.
    #[serde(skip)]
    pub target_paths: Vec<PathBuf>,
    /// The targets that do not exist yet, as a directory and the first name that is missing in it.
    missing_targets: HashSet<(FileId, OsString)>,
    /// The directories and links on the way to the targets.
    traversed: HashSet<FileId>,
}

struct CachedSearch {
    home: PathBuf,
    expires: Instant,
    links: Arc<HiddenLinks>,
}

impl HiddenLinks {
    /// Searches the home directory, or returns the result of a recent search.
    pub fn of(home: &Path) -> Arc<Self> {
        static CACHE: Mutex<Vec<CachedSearch>> = Mutex::new(Vec::new());

        let mut cache = CACHE.lock().unwrap_or_else(PoisonError::into_inner);
        let started = Instant::now();
        cache.retain(|cached| started < cached.expires);
        if let Some(cached) = cache.iter().find(|cached| cached.home == home) {
            return cached.links.clone();
        }

        let links = Arc::new(Self::search(home));
        cache.push(CachedSearch {
            home: home.to_owned(),
            expires: started + started.elapsed() * CACHE_TIME_FACTOR,
            links: links.clone(),
        });
        links
    }

    fn search(home: &Path) -> Self {
        let mut links = Self::default();
        for entry in readable_entries(home) {
            if is_hidden(&entry.file_name())
                && let Ok(metadata) = entry.metadata()
            {
                links.entries.insert(FileId::of(&metadata));
                links.add_if_link(&entry, &metadata, home);
            }
        }
        for entry in nested_entries(home) {
            if let Ok(metadata) = entry.metadata() {
                links.add_if_link(&entry, &metadata, home);
            }
        }
        links
    }

    fn add_if_link(&mut self, entry: &DirEntry, metadata: &Metadata, home: &Path) {
        if metadata.is_symlink() {
            self.add_symbolic_link(&entry.path(), home);
        } else if metadata.is_file() && metadata.nlink() > 1 {
            self.targets.insert(FileId::of(metadata));
        }
    }

    fn add_symbolic_link(&mut self, link: &Path, home: &Path) {
        let Trace { traversed, end } = trace(link);
        match end {
            TraceEnd::Found(target) => {
                // Links to `/dev/null`, `/tmp` or the home directory itself must not close those.
                let id = FileId::of(&target);
                let is_users_data =
                    target.uid() == accounts::own_uid().0 && (target.is_file() || target.is_dir());
                if !is_users_data || trace(home).traversed.contains(&id) {
                    return;
                }
                if self.targets.insert(id) {
                    self.target_paths.extend(link.canonicalize());
                }
            }
            TraceEnd::Missing { parent, name } => {
                self.missing_targets.insert((parent, name));
            }
            TraceEnd::Unknown => {}
        }
        self.traversed.extend(traversed);
    }

    /// Returns whether a hidden entry links to the file.
    pub fn leads_to(&self, file: FileId) -> bool {
        self.targets.contains(&file)
    }

    /// Returns whether a hidden entry links to, or through, a name that does not exist yet.
    pub fn leads_to_missing(&self, parent: FileId, name: &OsStr) -> bool {
        !self.missing_targets.is_empty()
            && self.missing_targets.contains(&(parent, name.to_owned()))
    }

    /// Returns whether the file is on the way from a hidden entry to its target.
    pub fn traverses(&self, file: FileId) -> bool {
        self.traversed.contains(&file)
    }
}

/// Returns the entries of [`SEARCHED_DIRECTORIES`], and up to [`DEEPER_ENTRIES_MAX`] below those.
fn nested_entries(home: &Path) -> Vec<DirEntry> {
    let mut entries: Vec<_> = SEARCHED_DIRECTORIES
        .iter()
        .flat_map(|name| readable_entries(&home.join(name)))
        .collect();

    let entries_max = entries.len() + DEEPER_ENTRIES_MAX;
    let mut next = 0;
    while next < entries.len() && entries.len() < entries_max {
        let entry = &entries[next];
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            let remaining = entries_max - entries.len();
            let children = readable_entries(&entry.path()).take(remaining);
            entries.extend(children);
        }
        next += 1;
    }
    entries
}

/// The result of following a path.
pub struct Trace {
    /// Every directory and link on the way, and the end if it exists.
    pub traversed: Vec<FileId>,
    end: TraceEnd,
}

enum TraceEnd {
    Found(Metadata),
    /// The path cannot be followed past `name` in the directory `parent`.
    Missing {
        parent: FileId,
        name: OsString,
    },
    Unknown,
}

/// Follows an absolute path as the kernel would, and records what it traverses.
pub fn trace(path: &Path) -> Trace {
    let mut traversed = Vec::new();
    let mut current = PathBuf::new();
    let mut remaining = path.to_owned();
    let mut links_followed = 0;

    let end = loop {
        let mut components = remaining.iter();
        let Some(name) = components.next() else {
            break current
                .metadata()
                .map_or(TraceEnd::Unknown, TraceEnd::Found);
        };
        let next = current.join(name);
        let Ok(metadata) = next.symlink_metadata() else {
            let Some(parent) = FileId::at(&current) else {
                break TraceEnd::Unknown;
            };
            let name = name.to_owned();
            break TraceEnd::Missing { parent, name };
        };
        traversed.push(FileId::of(&metadata));

        if metadata.is_symlink() {
            links_followed += 1;
            let Ok(target) = next.read_link() else {
                break TraceEnd::Unknown;
            };
            if links_followed > LINKS_MAX {
                break TraceEnd::Unknown;
            }
            remaining = target.join(components.as_path());
        } else {
            remaining = components.as_path().to_owned();
            current = next;
        }
    };
    Trace { traversed, end }
}
