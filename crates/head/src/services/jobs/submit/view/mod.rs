//! Decides what a native task sees of its node: whether it is contained, its image and its mounts.
//!
//! [`ViewOptions`] are what a submission asks for. [`job`] and [`step`] turn them into the task's
//! view, and `streams` keeps the task's input and output files inside that.

pub mod job;
pub mod step;
mod streams;
pub mod variables;

use std::path::{Component, Path, PathBuf};

use turno_model::bytes::ByteString;
use turno_model::image::ImageName;
use turno_model::problem::Problem;
use turno_model::spec::{Mount, Program, Task, View};
use turno_model::submission::Submission;
use turno_model::text;

pub use self::streams::check_job_streams;
use super::task;
use crate::problems::{refuse, refused};

/// The places that every view fills by itself, with all that is below them.
const RESERVED_TREES: [&str; 3] = ["/proc", "/sys", "/.turno"];
/// The places that every view fills by itself, and below which a mount is possible.
const RESERVED_PLACES: [&str; 2] = ["/", "/dev"];
/// The directories that a contained job has of its own.
const PRIVATE_DIRECTORIES: [&str; 2] = ["/tmp", "/dev/shm"];

/// The options of a submission that concern its view. Their paths are absolute and normalised.
#[derive(Default)]
pub struct ViewOptions {
    pub contain: bool,
    pub allow_network: bool,
    /// The image's full name.
    pub image: Option<String>,
    mounts: Vec<Mount>,
    /// A directory that the task must be able to read if it gets a view.
    pub software: Option<ByteString>,
    workdir: Option<ByteString>,
    mounts_home: Option<bool>,
}

impl ViewOptions {
    /// Takes these options out of a submission, and checks each by itself. Relative paths start at
    /// `directory`.
    pub fn take(given: &mut Submission, directory: &ByteString) -> Result<Self, Problem> {
        let directory = directory.path();
        let allow_network = given.allow_network == Some(true);
        if allow_network && given.no_network == Some(true) {
            return refuse("--allow-network and --no-network contradict each other; keep one");
        }

        let mut given_mounts = given.mounts.take().unwrap_or_default();
        given_mounts.extend(given.container_mounts.take().unwrap_or_default());
        task::check_mount_count(given_mounts.len())?;
        let mut mounts = Vec::new();
        for mount in given_mounts {
            mounts.push(checked_mount(mount, directory)?);
        }

        let mut workdir = task::path("the working folder", given.container_workdir.take())?;
        if let Some(path) = &mut workdir {
            if !path.path().is_absolute() {
                return refuse("--container-workdir must start with /, like /workspace");
            }
            *path = ByteString::from_os(normalized(directory, path.path()));
        }

        let image = given.container_image.take().filter(|name| !name.is_empty());
        Ok(Self {
            contain: given.contain == Some(true),
            allow_network,
            image: image.map(|name| full_name(&name, directory)).transpose()?,
            mounts,
            software: None,
            workdir,
            mounts_home: given.container_mount_home,
        })
    }

    /// Returns whether a view has all that these options ask for.
    fn are_met_by(&self, view: &View) -> bool {
        (self.image.is_none() || self.image == view.image)
            && (self.workdir.is_none() || self.workdir == view.workdir)
            && self.mounts_home.is_none_or(|home| home == view.mounts_home)
            && self.mounts.iter().all(|mount| view.mounts.contains(mount))
    }

    /// Refuses the options that need a view, for a task that gets none.
    fn refuse_without_view(&self, task: &Task) -> Result<(), Problem> {
        let shapes_view =
            !self.mounts.is_empty() || self.workdir.is_some() || self.mounts_home == Some(true);
        if !shapes_view && self.image.is_none() {
            return Ok(());
        }
        if task.sandboxed || matches!(task.program, Program::Module(_)) {
            return refuse(
                "a WASI job takes no --container options, and only a module takes --mount; in a \
                 script, give that to srun",
            );
        }
        refuse(
            "mounts and --container-workdir need --contain or --container-image; without those, \
             the job sees all your files anyway",
        )
    }

    /// Returns a new view for a task, with its working directory and these options' mounts.
    fn build(&self, task: &mut Task, is_contained: bool) -> Result<View, Problem> {
        let mounts_home = self.mounts_home == Some(true);
        if mounts_home && is_contained {
            return refuse(
                "a contained job cannot have --container-mount-home; name the folders that it \
                 needs with --mount",
            );
        }

        let mut view = View {
            is_contained,
            image: self.image.clone(),
            mounts: vec![working_directory(task, is_contained)?],
            mounts_home,
            other_home: None,
            workdir: self.workdir.clone(),
        };
        for mount in &self.mounts {
            add_mount(&mut view, mount.clone())?;
        }
        if let Some(software) = &self.software
            && !view.shares_path(software.path())
        {
            let mount = Mount {
                host: software.clone(),
                guest: String::new(),
                read_only: true,
            };
            add_mount(&mut view, checked_mount(mount, task.chdir.path())?)?;
        }
        streams::resolve_parents(task);
        Ok(view)
    }
}

/// Joins two paths, and resolves `.` and `..` as a shell's `cd` does: without following links.
pub fn normalized(directory: &Path, path: &Path) -> PathBuf {
    let mut result = PathBuf::new();
    for part in directory.join(path).components() {
        match part {
            Component::ParentDir => _ = result.pop(),
            part => result.push(part),
        }
    }
    result
}

/// Returns an image's name in the form that a view holds.
fn full_name(name: &str, directory: &Path) -> Result<String, Problem> {
    match name.parse().map_err(refused)? {
        ImageName::Archive(path) => {
            let path = as_text(&normalized(directory, &path))?;
            // The node parses the whole path again.
            let name: ImageName = path.parse().map_err(refused)?;
            Ok(name.to_string())
        }
        reference => Ok(reference.to_string()),
    }
}

fn as_text(path: &Path) -> Result<String, Problem> {
    match path.to_str() {
        Some(text) => Ok(text.to_owned()),
        None => refuse(format!(
            "{} is not UTF-8, as the paths of a sandbox or an image must be; rename it",
            path.display()
        )),
    }
}

fn is_reserved(place: &Path) -> bool {
    RESERVED_PLACES.iter().any(|path| place == Path::new(path))
        || RESERVED_TREES.iter().any(|tree| place.starts_with(tree))
}

/// Returns the mount that shows a path of the node at its own place.
fn at_own_path(path: &Path, read_only: bool) -> Result<Mount, Problem> {
    Ok(Mount {
        host: ByteString::from_os(path),
        guest: as_text(path)?,
        read_only,
    })
}

fn checked_mount(mount: Mount, directory: &Path) -> Result<Mount, Problem> {
    let Some(host) = task::path("a mount's folder", Some(mount.host))? else {
        return refuse("a mount needs a folder on the node");
    };
    let host = normalized(directory, host.path());
    let place = match task::path("a mount's place", Some(mount.guest.into()))? {
        Some(place) => place.path().to_owned(),
        None => host.clone(),
    };

    let is_absolute = place.is_absolute();
    let guest = normalized(Path::new("/"), &place);
    if !is_absolute || is_reserved(&guest) {
        let place = place.to_string_lossy();
        let place = text::shorten(&place, 80);
        return refuse(format!(
            "nothing can be mounted at {place}; choose a place like /data"
        ));
    }
    Ok(Mount {
        host: ByteString::from_os(host),
        guest: as_text(&guest)?,
        read_only: mount.read_only,
    })
}

/// Normalises a task's working directory, and returns its mount.
fn working_directory(task: &mut Task, is_contained: bool) -> Result<Mount, Problem> {
    let path = normalized(Path::new("/"), task.chdir.path());
    let is_private = PRIVATE_DIRECTORIES.iter().any(|own| path == Path::new(own));
    if is_reserved(&path) || (is_contained && is_private) {
        return refuse(format!(
            "{} cannot be the working folder of a sandbox or an image; change to a folder of \
             your own, or give --chdir",
            path.display()
        ));
    }
    task.chdir = ByteString::from_os(&path);
    at_own_path(&path, false)
}

/// Adds a mount to a view. Naming one again, as users of pyxis do with the working directory, can
/// only make it read-only.
fn add_mount(view: &mut View, mount: Mount) -> Result<(), Problem> {
    let same_place = view.mounts.iter_mut().find(|it| it.guest == mount.guest);
    match same_place {
        Some(earlier) if earlier.host == mount.host => earlier.read_only |= mount.read_only,
        Some(_) => {
            let shown = text::shorten(&mount.guest, 80);
            return refuse(format!(
                "two folders are mounted at {shown}; give each its own place"
            ));
        }
        None => view.mounts.push(mount),
    }
    // The working directory does not count.
    task::check_mount_count(view.mounts.len() - 1)
}

/// Gives a task the job's working directory, if it was submitted from the job's `workdir`. That
/// path means nothing on the node.
fn leave_workdir(task: &mut Task, job: &Task) {
    if let Some(view) = &job.view
        && view.workdir.as_ref() == Some(&task.chdir)
        && !view.shares_path(task.chdir.path())
    {
        task.chdir = job.chdir.clone();
    }
}
