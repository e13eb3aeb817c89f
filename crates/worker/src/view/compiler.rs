//! Builds the view of a sandboxed script's compiler: the system's programs and libraries, the
//! toolchain, and the user's sources.
//!
//! Only the temporary directory is writable, and only the system's files can be executed. There is
//! no `/proc`, and no device but `/dev/null`.

use std::fs;
use std::io;
use std::path::Path;

use turno_model::bytes::ByteString;
use turno_sys::accounts;
use turno_sys::path_guard::FileId;
use turno_sys::sandbox::namespaces::Namespace;
use turno_sys::sandbox::{Access, During, NewRoot, Result, Tree};
use turno_sys::socket::open_directory;

use crate::cc::CompilerRequest;
use crate::cc::sources::{SourceDirectory, Sources};

/// The compiler's `$TMPDIR`. No directory of a user can be there.
pub const TEMPORARY_DIRECTORY: &str = "/dev/tmp";

/// The files with which clang runs, as far as they exist.
const SOFTWARE: [&str; 13] = [
    "/usr/bin",
    "/usr/include",
    "/usr/lib",
    "/usr/lib64",
    "/usr/libexec",
    "/usr/local/bin",
    "/usr/local/lib",
    "/usr/local/lib64",
    "/bin",
    "/lib",
    "/lib64",
    "/etc/alternatives",
    "/etc/ld.so.cache",
];

/// Moves the calling process, which must have one thread, into a new view.
pub fn enter(request: &CompilerRequest, sources: &Sources) -> Result<()> {
    if !accounts::is_root() {
        Namespace::User.unshare()?;
    }
    for namespace in [Namespace::Mount, Namespace::Ipc, Namespace::Network] {
        namespace.unshare()?;
    }

    let mut root = NewRoot::empty()?;
    mount_software(&mut root, request)?;
    let null = Path::new("/dev/null");
    root.bind(null, null, Access::Devices)?;
    let size = format!("size={}m", request.settings.files_mib.max(1));
    let temporary = Tree::new_filesystem(c"tmpfs", &["mode=700", &size], Access::Write);
    let temporary = temporary.and_then(Tree::without_execution);
    let temporary = temporary.during("make a temporary directory")?;
    root.mount(&temporary, Path::new(TEMPORARY_DIRECTORY))?;

    for directory in &sources.directories {
        mount_sources(&mut root, directory)?;
    }
    for (path, real_path) in &sources.aliases {
        // Without the link, the compiler says which file it cannot find.
        if !root.has(path) {
            _ = root.link(path, real_path);
        }
    }
    // Without a toolchain, `turno cc` says how to install one.
    let toolchain = request.toolchain.path();
    if toolchain.is_dir() {
        root.bind(toolchain, toolchain, Access::Read)?;
    }

    root.enter()?;
    std::env::set_current_dir(&sources.working_directory).during("enter the working directory")
}

/// Mounts [`SOFTWARE`], without any state directory or home that lies in it.
fn mount_software(root: &mut NewRoot, request: &CompilerRequest) -> Result<()> {
    // The job chooses one of the homes, and a system account's may be a directory of programs.
    let is_writable = |home: &&ByteString| {
        nix::unistd::eaccess(home.path(), nix::unistd::AccessFlags::W_OK).is_ok()
    };
    let homes = request.homes.iter().filter(is_writable);
    let private = homes.chain([&request.settings.state_directory]);
    let private: Vec<_> = private.flat_map(|it| fs::canonicalize(it.path())).collect();

    for path in SOFTWARE.map(Path::new) {
        let Ok(real_path) = path.canonicalize() else {
            continue;
        };
        if real_path != path && root.has(&real_path) {
            root.link(path, &real_path)?;
            continue;
        }
        let tree = root.bind(path, path, Access::Read)?;
        for relative in private.iter().flat_map(|it| it.strip_prefix(&real_path)) {
            root.hide(&tree, &Path::new(".").join(relative))?;
        }
    }
    Ok(())
}

fn mount_sources(root: &mut NewRoot, directory: &SourceDirectory) -> Result<()> {
    let path = &directory.real_path;
    let open = || {
        let file = open_directory(path)?;
        if FileId::of(&file.metadata()?) != directory.id {
            return Err(io::Error::other("it was replaced meanwhile"));
        }
        Tree::of(file, Access::Read)?.without_execution()
    };
    let tree = open().during(format_args!("mount {}", path.display()))?;
    root.mount(&tree, path)?;
    for relative in &directory.hidden {
        root.hide(&tree, relative)?;
    }
    Ok(())
}
