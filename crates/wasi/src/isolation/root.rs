//! Builds the root directory of a sandbox: a guest's directories at their real paths, and nothing
//! else.
//!
//! Each directory is a bind mount, so `..` leads from it into the empty root and not to the node.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::path::Path;

use nix::fcntl::OFlag;
use serde::{Deserialize, Serialize};
use turno_model::bytes::ByteString;
use turno_sys::path_guard::{FileId, PathRefusal};
use turno_sys::sandbox::{Access, During, NewRoot, Result, Tree};
use turno_sys::socket::open_directory;

use super::mpi_files;
use crate::filesystem::PLACEHOLDER_FILE;

/// Where the mounts of [`pin`] are made. No guest can have a directory there.
const PINS: &str = "/dev/pins";

/// One of a guest's directories on the node.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Directory {
    /// Its path without any link.
    pub real_path: ByteString,
    pub id: FileId,
    pub is_read_only: bool,
}

impl Directory {
    /// Opens the directory only to refer to it, and fails if another has taken its place.
    pub fn open(&self) -> io::Result<File> {
        let file = open_directory(self.real_path.path())?;
        if FileId::of(&file.metadata()?) != self.id {
            let cause = "it was replaced while the job started; submit the job again";
            return Err(io::Error::other(cause));
        }
        Ok(file)
    }
}

/// What a sandbox holds. The default is an empty one.
#[derive(Default, Serialize, Deserialize)]
pub struct RootPlan {
    pub directories: Vec<Directory>,
    /// The real paths to hide wherever a mount would show them, each with the reason.
    pub protected: Vec<(ByteString, PathRefusal)>,
    /// The directories of the MPI library and of those that it needs. `None` without MPI.
    pub mpi_directories: Option<Vec<ByteString>>,
}

/// What the plan has for one path.
enum Entry<'a> {
    Directory(&'a Directory),
    Protected(PathRefusal),
}

/// What has been mounted at a path.
enum Mounted {
    Tree(Tree, Access),
    Cover,
}

/// Builds the root and moves the calling process into it. Returns the mounts that hide files.
pub fn enter(plan: &RootPlan) -> Result<Vec<(FileId, PathRefusal)>> {
    let mut builder = Builder {
        root: NewRoot::empty()?,
        mounted: BTreeMap::new(),
        to_pin: BTreeSet::new(),
        covers: Vec::new(),
    };
    if let Some(directories) = &plan.mpi_directories {
        builder.add_mpi_files(directories)?;
    }

    let placeholder = Path::new(PLACEHOLDER_FILE);
    if !plan.directories.is_empty() && !builder.root.has(placeholder) {
        builder.root.write_file(placeholder, b"")?;
    }

    // A map's order puts each directory before what is in it.
    let mut entries = BTreeMap::new();
    for directory in &plan.directories {
        entries.insert(directory.real_path.path(), Entry::Directory(directory));
    }
    for (path, refusal) in &plan.protected {
        entries.insert(path.path(), Entry::Protected(*refusal));
    }
    for (path, entry) in entries {
        match entry {
            Entry::Directory(directory) => builder.add_directory(directory)?,
            Entry::Protected(refusal) => builder.hide(path, refusal)?,
        }
    }

    pin(&mut builder.root, &builder.to_pin)?;
    builder.root.enter()?;
    Ok(builder.covers)
}

struct Builder<'a> {
    root: NewRoot,
    mounted: BTreeMap<&'a Path, Mounted>,
    /// The directories on the way to what is hidden or read-only. If one were renamed, something
    /// else could take the place of the protected file.
    to_pin: BTreeSet<&'a Path>,
    covers: Vec<(FileId, PathRefusal)>,
}

impl<'a> Builder<'a> {
    fn add_mpi_files(&mut self, library_directories: &'a [ByteString]) -> Result<()> {
        mpi_files::mount_kernel_files(&self.root)?;
        for path in mpi_files::software(library_directories) {
            if path.exists() && !self.root.has(path) {
                let tree = self.root.bind(path, path, Access::Read)?;
                self.mounted.insert(path, Mounted::Tree(tree, Access::Read));
            }
        }
        Ok(())
    }

    /// Returns the innermost mount that holds the path, with its own path.
    fn mount_around(&self, path: &'a Path) -> Option<(&'a Path, &Mounted)> {
        path.ancestors()
            .find_map(|ancestor| Some((ancestor, self.mounted.get(ancestor)?)))
    }

    fn add_directory(&mut self, directory: &'a Directory) -> Result<()> {
        let path = directory.real_path.path();
        let access = if directory.is_read_only {
            Access::Read
        } else {
            Access::Write
        };
        if let Some((_, Mounted::Tree(_, around))) = self.mount_around(path)
            && *around == access
        {
            return Ok(());
        }

        let tree = directory.open().and_then(|file| Tree::of(file, access));
        let tree = tree.during(format_args!("mount {}", path.display()))?;
        self.root.mount(&tree, path)?;
        self.mounted.retain(|inner, _| !inner.starts_with(path));
        self.pin_parents(path);
        self.mounted.insert(path, Mounted::Tree(tree, access));
        Ok(())
    }

    fn hide(&mut self, path: &'a Path, refusal: PathRefusal) -> Result<()> {
        let Some((top, Mounted::Tree(tree, _))) = self.mount_around(path) else {
            return Ok(());
        };
        let step = format!("hide {}", path.display());
        let tree = tree.try_clone().during(&step)?;
        let relative = path.strip_prefix(top).expect("it is one of its ancestors");
        self.root.hide(&tree, &Path::new(".").join(relative))?;

        let cover = match self.root.open(path, OFlag::O_PATH | OFlag::O_NOFOLLOW) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            opened => opened.and_then(|cover| cover.metadata()).during(&step)?,
        };
        // The guard knows a home's hidden entries by their names.
        if refusal != PathRefusal::Hidden {
            self.covers.push((FileId::of(&cover), refusal));
        }
        self.pin_parents(path);
        self.mounted.insert(path, Mounted::Cover);
        Ok(())
    }

    /// Notes the directories between the path and the writable mount that holds it, if one does.
    fn pin_parents(&mut self, path: &'a Path) {
        if let Some((top, Mounted::Tree(_, Access::Write))) = self.mount_around(path) {
            let parents = path.ancestors().skip(1);
            let below_top = parents.take_while(|parent| *parent != top);
            self.to_pin.extend(below_top);
        }
    }
}

/// Keeps the directories from being renamed or removed.
///
/// The kernel refuses that for a directory that is a mount point anywhere in the caller's namespace.
/// A mount in the directory's own place would also stop files from being moved in and out. So each
/// is made in a second mount of the directory's parent, which is then hidden.
fn pin(root: &mut NewRoot, directories: &BTreeSet<&Path>) -> Result<()> {
    if directories.is_empty() {
        return Ok(());
    }
    for (number, directory) in directories.iter().enumerate() {
        let (Some(parent), Some(name)) = (directory.parent(), directory.file_name()) else {
            continue;
        };
        let place = Path::new(PINS).join(number.to_string());
        root.bind(parent, &place, Access::Read)?;
        root.mount_empty(&place.join(name))?;
    }
    root.mount_empty(Path::new(PINS))
}
