//! The directory `/.turno` of a view: turno's commands, the socket to the head, the job's script,
//! and in an image the node's SSH server.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use turno_model::link::Launch;
use turno_model::spec::{Program, View};
use turno_sys::openssh;
use turno_sys::sandbox::{Access, During, NewRoot, Tree};

use super::{ViewError, ViewPlan};
use crate::supervisor::messages::Assignment;

const TOP: &str = "/.turno";
/// The directory of the commands, which comes first on `PATH`.
pub const COMMANDS_PATH: &str = "/.turno/bin";
/// The directory that holds the socket.
pub const SOCKET_DIRECTORY: &str = "/.turno/socket";
/// Where a batch job's script is.
pub const SCRIPT_PATH: &str = "/.turno/script";
/// In an image, the directories of the node's programs and of its libraries.
const BINARY_PATH: &str = "/.turno/libexec";
const LIBRARY_PATH: &str = "/.turno/lib";

/// The mounts that the commands need, opened with the worker's permissions.
pub struct Commands {
    names: Vec<OsString>,
    binary: Tree,
    socket_directory: Tree,
    /// For an image, the node's dynamic loader. The image's C library may not suit the binary.
    loader: Option<PathBuf>,
}

impl Commands {
    pub fn open(assignment: &Assignment, view: &View, plan: &ViewPlan) -> Result<Self, ViewError> {
        let socket_directory = if view.is_contained {
            assignment.socket_directory.as_deref()
        } else {
            plan.head_socket.parent()
        };
        let socket_directory = socket_directory.ok_or(ViewError::Incomplete("socket"))?;
        let tree = |path: &Path| {
            let tree = fs::File::open(path).and_then(|file| Tree::of(file, Access::Read));
            tree.during(format_args!("mount {}", path.display()))
        };

        let entries = fs::read_dir(&assignment.commands).during("list turno's commands")?;
        let mut names: Vec<_> = entries.flatten().map(|entry| entry.file_name()).collect();
        names.retain(|name| name != "turno");
        Ok(Self {
            names,
            binary: tree(&assignment.commands.join("turno"))?,
            socket_directory: tree(socket_directory)?,
            loader: view.image.as_ref().and(own_loader()),
        })
    }

    pub fn mount(self, root: &mut NewRoot, launch: &Launch) -> Result<(), ViewError> {
        root.mount_empty(Path::new(TOP))?;
        root.mount(&self.socket_directory, Path::new(SOCKET_DIRECTORY))?;
        if matches!(launch.task.program, Program::Script(_)) {
            root.write_file(Path::new(SCRIPT_PATH), &launch.script)?;
        }

        let commands = Path::new(COMMANDS_PATH);
        self.link_names(root, commands)?;
        let Some(loader) = &self.loader else {
            return Ok(root.mount(&self.binary, &commands.join("turno"))?);
        };

        let binaries = Path::new(BINARY_PATH);
        self.link_names(root, binaries)?;
        root.mount(&self.binary, &binaries.join("turno"))?;
        let libraries = loader.parent().unwrap_or(loader);
        root.bind(libraries, Path::new(LIBRARY_PATH), Access::Read)?;
        let wrapper = wrapper_script(loader);
        root.write_file(&commands.join("turno"), wrapper.as_bytes())?;
        mount_ssh_programs(root, &wrapper)
    }

    /// Makes each command in the directory a link to `turno`.
    fn link_names(&self, root: &NewRoot, directory: &Path) -> Result<(), ViewError> {
        for name in &self.names {
            root.link(&directory.join(name), Path::new("turno"))?;
        }
        Ok(())
    }
}

/// Returns a script that runs the node's program of the script's own name with the node's libraries.
fn wrapper_script(loader: &Path) -> String {
    format!(
        "#!/bin/sh\nexec {LIBRARY_PATH}/{} --library-path {LIBRARY_PATH} \
         \"{BINARY_PATH}/${{0##*/}}\" \"$@\"\n",
        loader.file_name().unwrap_or_default().display()
    )
}

/// Gives an image those of the programs for `turno ssh` that the node has.
fn mount_ssh_programs(root: &NewRoot, wrapper: &str) -> Result<(), ViewError> {
    for name in openssh::SERVER_PROGRAMS {
        if let Some(program) = openssh::find_installed(name) {
            root.bind(&program, &Path::new(BINARY_PATH).join(name), Access::Read)?;
            let script = Path::new(openssh::IMAGE_DIRECTORY).join(name);
            root.write_file(&script, wrapper.as_bytes())?;
        }
    }
    Ok(())
}

/// Returns the real path of this process's dynamic loader, which is beside its C library. A static
/// binary has none.
fn own_loader() -> Option<PathBuf> {
    let maps = fs::read_to_string("/proc/self/maps").ok()?;
    let mut paths = maps.split_whitespace().filter(|word| word.starts_with('/'));
    let is_loader = |path: &&str| {
        path.rsplit('/')
            .next()
            .is_some_and(|it| it.starts_with("ld-"))
    };
    paths.find(is_loader).map(PathBuf::from)
}
