//! The files that the site's MPI library needs in a runner's sandbox.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Command, Stdio};

use turno_model::bytes::ByteString;
use turno_sys::sandbox::{Access, During, NewRoot, Result, Tree};

use crate::mpi::DEFAULT_LIBRARIES;

/// The system's libraries, and the settings of the loader, the resolver and the networks.
const SOFTWARE: [&str; 17] = [
    "/usr",
    "/lib",
    "/lib64",
    "/opt",
    "/etc/alternatives",
    "/etc/ld.so.cache",
    "/etc/localtime",
    "/etc/gai.conf",
    "/etc/host.conf",
    "/etc/hosts",
    "/etc/nsswitch.conf",
    "/etc/resolv.conf",
    "/etc/libfabric.conf",
    "/etc/libibverbs.d",
    "/etc/libnl",
    "/etc/rdma",
    "/etc/ucx",
];

/// The kernel's descriptions of the machine and of the runner. None leads to a file or to another
/// process.
const DESCRIPTIONS: [&str; 16] = [
    "/proc/cpuinfo",
    "/proc/meminfo",
    "/proc/net/route",
    "/proc/self/maps",
    "/proc/self/ns",
    "/proc/self/stat",
    "/proc/self/status",
    "/proc/sys/kernel",
    "/proc/sys/net",
    "/proc/sys/vm",
    "/sys/bus",
    "/sys/class",
    "/sys/dev",
    "/sys/devices",
    "/sys/kernel/mm",
    "/sys/module",
];

/// How the names in `/dev` begin of the common devices and of fast networks' cards.
const DEVICES: [&str; 6] = ["null", "zero", "urandom", "infiniband", "hfi1_", "cxi"];

/// The directory in which the ranks of a node share memory.
const SHARED_MEMORY: &str = "/dev/shm";

/// Returns the paths of the software, all of which is read-only. Some may not exist.
pub fn software(library_directories: &[ByteString]) -> impl Iterator<Item = &Path> {
    let libraries = library_directories.iter().map(ByteString::path);
    SOFTWARE.into_iter().map(Path::new).chain(libraries)
}

/// Mounts the parts of `/proc`, `/sys` and `/dev` that the library uses.
pub fn mount_kernel_files(root: &NewRoot) -> Result<()> {
    // The runner writes there what the library must know of the other ranks.
    let proc = Tree::in_memory().during("make a directory in memory")?;
    root.mount(&proc, Path::new("/proc"))?;
    for path in DESCRIPTIONS.map(Path::new) {
        if path.exists() {
            root.bind(path, path, Access::Read)?;
        }
    }
    for entry in std::fs::read_dir("/dev").into_iter().flatten().flatten() {
        let name = entry.file_name();
        let is_named = |start: &&str| name.as_bytes().starts_with(start.as_bytes());
        if DEVICES.iter().any(is_named) {
            root.bind(&entry.path(), &entry.path(), Access::Devices)?;
        }
    }
    let shared_memory = Path::new(SHARED_MEMORY);
    if shared_memory.exists() {
        root.bind(shared_memory, shared_memory, Access::Write)?;
    }
    Ok(())
}

/// Returns the directories of the MPI library and of all the libraries that it needs.
///
/// The system's loader lists them as it does for `ldd`, and runs none of their code.
pub fn library_directories(configured: Option<&Path>) -> io::Result<Vec<ByteString>> {
    let libraries = match configured {
        Some(path) => path.as_os_str().to_owned(),
        None => DEFAULT_LIBRARIES.join(":").into(),
    };
    let listing = Command::new("/proc/self/exe")
        .env_clear()
        .env("LD_TRACE_LOADED_OBJECTS", "1")
        .env("LD_PRELOAD", libraries)
        .current_dir("/")
        .stdin(Stdio::null())
        .output()?;

    let words = listing.stdout.split(u8::is_ascii_whitespace);
    let words = words.map(|word| Path::new(OsStr::from_bytes(word)));
    let mut directories = BTreeSet::new();
    for file in words.chain(configured).filter(|word| word.is_absolute()) {
        if let Ok(real_file) = file.canonicalize() {
            directories.extend(file.parent().map(Path::to_owned));
            directories.extend(real_file.parent().map(Path::to_owned));
        }
    }
    Ok(directories.into_iter().map(ByteString::from_os).collect())
}
