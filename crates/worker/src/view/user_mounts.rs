//! Mounts the directories and files that a job has named, as far as its view allows them.
//!
//! The calling process has the file permissions of the job's owner.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use turno_model::bytes::ByteString;
use turno_model::spec::{Mount, View};
use turno_sys::mounts;
use turno_sys::path_guard::{FileId, FinalLink, Guard};
use turno_sys::sandbox::{Access, During, NewRoot, Tree};
use turno_sys::socket::descriptor_path;

use super::{ViewError, ViewPlan, home};
use crate::supervisor::messages::Assignment;

/// The directories through which a contained job could reach the user's other processes or the
/// machine's services. Neither they nor anything in them can be mounted.
const SYSTEM_DIRECTORIES: [&str; 4] = ["/proc", "/sys", "/dev", "/run"];
/// The directories where other programs keep their sockets. Only what is in them can be mounted.
const SHARED_DIRECTORIES: [&str; 2] = ["/tmp", "/var/tmp"];

/// Mounts a job's own files in its view.
pub struct UserMounts<'a> {
    pub assignment: &'a Assignment,
    view: &'a View,
    homes: Vec<&'a Path>,
    guard: Guard,
    /// The real paths that a contained job must not reach through any mount.
    closed_paths: Vec<PathBuf>,
    /// The file that records a home directory's stand-in.
    pub home_record: File,
}

/// A file or directory of the node, which the job may have.
pub struct Source {
    pub file: File,
    pub real_path: PathBuf,
}

impl<'a> UserMounts<'a> {
    pub fn new(
        assignment: &'a Assignment,
        view: &'a View,
        plan: &ViewPlan,
        home_record: File,
    ) -> Self {
        let homes = home::homes_of(assignment);
        let mut closed_paths = Vec::new();
        let mut guard = Guard::new([]);
        if view.is_contained {
            guard = Guard::new(homes.iter().copied());
            closed_paths.extend(guard.linked_paths().cloned());
            let state_directories = plan.state_directories.iter();
            closed_paths.extend(state_directories.flat_map(|path| path.canonicalize()));
            // A directory sorts before its entries, and hiding it hides those.
            closed_paths.sort();
            closed_paths.dedup_by(|later, earlier| later.starts_with(earlier));
        }
        Self {
            assignment,
            view,
            homes,
            guard,
            closed_paths,
            home_record,
        }
    }

    /// Mounts all of the view's mounts, and something in place of each home that is not among them.
    pub fn mount(&self, root: &mut NewRoot) -> Result<(), ViewError> {
        let mut mounts = self.view.mounts.clone();
        if self.view.mounts_home {
            for home in self.homes.iter().filter(|home| home.is_dir()) {
                mounts.push(Mount {
                    host: ByteString::from_os(home),
                    guest: home.to_string_lossy().into_owned(),
                    read_only: false,
                });
            }
        }
        mounts.sort_by_key(|mount| Path::new(&mount.guest).components().count());

        for home in &self.homes {
            let is_mounted = mounts.iter().any(|mount| home.starts_with(&mount.guest));
            if !is_mounted && !root.has(home) {
                home::mount_empty(root, home)?;
            }
        }
        // An earlier job with this view may have left a link in any of its directories.
        let mut own_directories = Vec::new();
        if self.view.is_contained {
            let writable = mounts.iter().filter(|mount| !mount.read_only);
            own_directories.extend(writable.filter_map(|mount| FileId::at(mount.host.path())));
        }
        for mount in &mounts {
            self.mount_one(root, mount, &own_directories)?;
        }
        if !self.view.is_contained {
            self.mount_linked_output_directories(root)?;
        }
        Ok(())
    }

    /// Mounts each directory of the task's output to which a link leads out of the view.
    fn mount_linked_output_directories(&self, root: &mut NewRoot) -> Result<(), ViewError> {
        for file in self.assignment.launch.task.streams.written_files() {
            let mut directories = file.path().ancestors().skip(1);
            if let Some(directory) = directories.find(|path| path.is_dir())
                && !root.has(directory)
                && let Ok(source) = self.open(directory, &[])
                && source.real_path != directory
            {
                self.attach(root, &source, &source.real_path, Access::Write)?;
            }
        }
        Ok(())
    }

    fn mount_one(
        &self,
        root: &mut NewRoot,
        mount: &Mount,
        own_directories: &[FileId],
    ) -> Result<(), ViewError> {
        let path = mount.host.path();
        let source_error = |source| ViewError::Source {
            path: path.to_owned(),
            source,
        };
        if !self.view.is_contained && self.holds_output(path) {
            // If this fails, so does opening it.
            _ = fs::create_dir_all(path);
        }
        let source = self.open(path, own_directories).map_err(source_error)?;
        let place = Path::new(&mount.guest);
        let access = match (mount.read_only, self.view.is_contained) {
            (_, false) if source.real_path.starts_with("/dev") => Access::WriteWithDevices,
            (true, _) => Access::Read,
            (false, _) => Access::Write,
        };
        if !self.view.is_contained {
            return self.attach(root, &source, place, access);
        }

        if let Some(reason) = self.refusal(&source.real_path).map_err(source_error)? {
            let path = path.to_owned();
            return Err(ViewError::Forbidden { path, reason });
        }
        let metadata = source.file.metadata().map_err(source_error)?;
        if metadata.is_dir() && self.guard.is_home(&metadata) {
            return home::mount_visible_entries(self, root, &source, place, access);
        }
        if !metadata.is_dir() && !metadata.is_file() {
            let path = path.to_owned();
            let reason = "it is neither a directory nor a regular file";
            return Err(ViewError::Forbidden { path, reason });
        }
        self.attach(root, &source, place, access)
    }

    /// Returns whether the path is a directory of the task's output, other than its working
    /// directory. turno creates those for every job.
    fn holds_output(&self, path: &Path) -> bool {
        let task = &self.assignment.launch.task;
        let files = task.streams.written_files();
        let mut directories = files.iter().filter_map(|file| file.path().parent());
        !task.chdir.path().starts_with(path) && directories.any(|it| it.starts_with(path))
    }

    /// Opens a path one name at a time. So a link in `/proc` cannot lead to a file that only this
    /// process has open.
    fn open(&self, path: &Path, own_directories: &[FileId]) -> io::Result<Source> {
        let resolved = self
            .guard
            .resolve(path, FinalLink::Follow, own_directories)?;
        if let Some(refusal) = resolved.refusal
            && self.view.is_contained
        {
            return Err(refusal.into());
        }
        let file = resolved.open_path()?;
        let real_path = fs::read_link(descriptor_path(&file))?;
        Ok(Source { file, real_path })
    }

    /// Returns why a contained job cannot have this real path, if it cannot.
    fn refusal(&self, path: &Path) -> io::Result<Option<&'static str>> {
        let is_in_system = SYSTEM_DIRECTORIES.iter().any(|it| path.starts_with(it));
        let is_above = |inner: &Path| inner.starts_with(path) && inner != path;
        let has_shared = SHARED_DIRECTORIES
            .iter()
            .any(|shared| Path::new(shared).starts_with(path));
        if is_in_system || has_shared {
            return Ok(Some(
                "other programs can be reached through it; use a directory of your own",
            ));
        }
        let mut homes = self.homes.iter().flat_map(|home| home.canonicalize());
        if homes.any(|home| is_above(&home)) {
            return Ok(Some(
                "your home directory is in it; name the directories that the job needs",
            ));
        }
        let has_proc = mounts::list()?
            .iter()
            .any(|mount| mount.fs_type == "proc" && mount.mount_point.starts_with(path));
        Ok(has_proc.then_some("a /proc is mounted in it; use another directory"))
    }

    /// Returns whether a contained job must not reach this real path.
    pub fn is_closed(&self, path: &Path) -> bool {
        self.closed_paths.iter().any(|it| path.starts_with(it))
    }

    /// Mounts a source, and hides the closed paths in it.
    pub fn attach(
        &self,
        root: &mut NewRoot,
        source: &Source,
        place: &Path,
        access: Access,
    ) -> Result<(), ViewError> {
        let tree = Tree::of(&source.file, access)
            .during(format_args!("mount {}", source.real_path.display()))?;
        root.mount(&tree, place)?;
        for closed in &self.closed_paths {
            if let Ok(relative) = closed.strip_prefix(&source.real_path) {
                root.pin_parents(&tree, relative, access)?;
                root.hide(&tree, relative)?;
            }
        }
        Ok(())
    }
}
