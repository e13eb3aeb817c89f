//! Assembles a view. This runs in a child of the supervisor, which ends up inside it.
//!
//! The child first opens what only the worker may. From then on it has the file permissions of the
//! job's owner, so no path that the user has chosen is ever opened as root.

use std::fs::{DirBuilder, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::sys::stat::{Mode, umask};
use turno_model::spec::View;
use turno_sys::accounts;
use turno_sys::identity::UnixIdentity;
use turno_sys::sandbox::namespaces::Namespace;
use turno_sys::sandbox::{Access, During, NewRoot, Tree, privileges};
use turno_sys::socket::{descriptor_path, open_directory};

use super::commands::Commands;
use super::user_mounts::UserMounts;
use super::{BuiltView, ViewError, ViewPlan, directory_name, gpu_driver, home, stand_in, system};
use crate::confine::ConfinementPlan;
use crate::supervisor::messages::Assignment;

/// Builds the view of a run.
pub fn build(
    assignment: &Assignment,
    view: &View,
    plan: &ConfinementPlan,
) -> Result<BuiltView, ViewError> {
    if let Some(cause) = &assignment.image_failure {
        return Err(ViewError::Pull(cause.clone()));
    }
    let owner = &assignment.owner;
    let is_root = accounts::is_root();
    umask(Mode::from_bits_truncate(0o022));
    let namespaces = create_namespaces(view, &plan.view)?;

    let scratch_path = plan.scratch_path();
    let scratch_path = scratch_path.ok_or(ViewError::Incomplete("scratch directory"))?;
    let name = directory_name(assignment.launch.run.step);
    let directory = ViewDirectory::create(scratch_path.join(&name), owner)
        .during("make the job's temporary directories")?;
    let scratch = open_directory(&scratch_path).and_then(|file| Tree::of(file, Access::Write));
    let scratch = scratch.during("mount the job's scratch directory")?;
    let temporary = directory.temporary_trees().during("mount /tmp")?;
    let commands = Commands::open(assignment, view, &plan.view)?;
    let overlay = match (&view.image, &assignment.image) {
        (None, _) => None,
        (Some(_), Some(image)) => Some(system::overlay(&image.root, &directory)?),
        (Some(_), None) => return Err(ViewError::Incomplete("image")),
    };
    let home_record = directory.create_file(stand_in::RECORD_NAME);
    let home_record = home_record.during("make the job's temporary directories")?;

    owner.assume_for_files().during("become the job's owner")?;
    privileges::keep_only_for_mounting()?;

    let mut root = match overlay {
        Some(overlay) => system::image_root(overlay)?,
        None => system::software_root()?,
    };
    system::mount_devices(&mut root, view, &plan.view)?;
    system::mount_sys(&root, view, is_root || plan.view.no_network)?;
    system::add_accounts_and_hosts(&root, view, owner, &plan.view)?;
    let has_gpu_driver = view.image.is_some() && !plan.view.gpu_devices.is_empty();
    if has_gpu_driver {
        gpu_driver::mount(&root, plan.view.nvml_library.as_deref())?;
    }
    for (path, tree) in &temporary {
        root.mount(tree, Path::new(path))?;
    }
    if view.image.is_none() {
        let homes = home::homes_of(assignment);
        system::mount_site_software(&root, &plan.view, &homes)?;
        system::cover_private_directories(&mut root, &plan.view, &homes)?;
    }

    UserMounts::new(assignment, view, &plan.view, home_record).mount(&mut root)?;
    root.mount(&scratch, &scratch_path)?;
    root.hide(&scratch, Path::new(&name))?;
    commands.mount(&mut root, &assignment.launch)?;
    // This comes last, so that a contained run finds it on top, and can replace it.
    root.bind(Path::new("/proc"), Path::new("/proc"), Access::Write)?;
    root.enter()?;

    let image_variables = assignment.image.iter().flat_map(|it| &it.environment);
    Ok(BuiltView {
        view: view.clone(),
        image_variables: image_variables.cloned().collect(),
        has_gpu_driver,
        namespace_count: namespaces.len(),
        namespaces,
    })
}

/// Moves this process into the view's namespaces, and returns them in the order of entering.
fn create_namespaces(view: &View, plan: &ViewPlan) -> Result<Vec<OwnedFd>, ViewError> {
    let mut kinds = Vec::new();
    if !accounts::is_root() {
        kinds.push(Namespace::User);
    }
    kinds.push(Namespace::Mount);
    if view.is_contained {
        kinds.push(Namespace::Ipc);
    }
    if plan.no_network {
        kinds.push(Namespace::Network);
    }
    let created: Result<_, _> = kinds.into_iter().map(Namespace::create).collect();
    Ok(created?)
}

/// The worker's own directory in a job's scratch directory.
pub(super) struct ViewDirectory<'a> {
    directory: File,
    owner: &'a UnixIdentity,
}

impl<'a> ViewDirectory<'a> {
    fn create(path: PathBuf, owner: &'a UnixIdentity) -> io::Result<Self> {
        DirBuilder::new().mode(0o700).create(&path)?;
        let directory = File::options()
            .read(true)
            .custom_flags(libc::O_DIRECTORY | libc::O_NOFOLLOW)
            .open(&path)?;
        // The user owns the scratch directory, and may have put one of theirs in its place.
        if directory.metadata()?.uid() != accounts::own_uid().0 {
            return Err(io::ErrorKind::AlreadyExists.into());
        }
        Ok(Self { directory, owner })
    }

    /// Creates a subdirectory that belongs to the job's owner.
    pub fn create_directory(&self, name: &str) -> io::Result<File> {
        let path = descriptor_path(&self.directory).join(name);
        DirBuilder::new().mode(0o755).create(&path)?;
        let directory = File::open(path)?;
        self.owner.chown(&directory)?;
        Ok(directory)
    }

    fn create_file(&self, name: &str) -> io::Result<File> {
        File::create_new(descriptor_path(&self.directory).join(name))
    }

    /// Returns the mounts for the directories of temporary files, with their places.
    fn temporary_trees(&self) -> io::Result<[(&'static str, Tree); 2]> {
        let tree = |name| Tree::of(self.create_directory(name)?, Access::Write);
        Ok([("/tmp", tree("tmp")?), ("/var/tmp", tree("var-tmp")?)])
    }
}

/// Mounts a file with this content at `path`, which may be in a read-only directory.
pub(super) fn mount_text(root: &NewRoot, path: &Path, content: &[u8]) -> Result<(), ViewError> {
    // A mount keeps its file, even after the file's name has been given to the next one.
    let staged = Path::new("/dev/staged");
    root.write_file(staged, content)?;
    let file = root.open(staged, nix::fcntl::OFlag::O_PATH);
    let tree = file.and_then(|file| Tree::of(file, Access::Read));
    root.mount(&tree.during("mount a generated file")?, path)?;
    root.remove_file(staged);
    Ok(())
}
