//! Puts the node's NVIDIA driver into an image.
//!
//! The driver's libraries must have the version of the kernel's module, so no image can bring them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use turno_sys::SYSTEM_PATH;
use turno_sys::sandbox::{Access, NewRoot};

use super::ViewError;

/// Where NVIDIA's own images expect the driver.
pub const LIBRARY_PATH: &str = "/usr/local/nvidia/lib64";
pub const PROGRAM_PATH: &str = "/usr/local/nvidia/bin";

/// How the names of the driver's libraries for computing and for video begin. The CUDA toolkit's
/// libraries, such as `libcudart`, belong to the image.
const LIBRARY_PREFIXES: [&str; 5] = [
    "libcuda.so",
    "libcudadebugger.so",
    "libnvidia-",
    "libnvcuvid.so",
    "libnvoptix.so",
];
const PROGRAMS: [&str; 2] = ["nvidia-smi", "nvidia-cuda-mps-control"];

/// Mounts the driver's libraries and programs. `nvml_library` is the site's setting.
pub fn mount(root: &NewRoot, nvml_library: Option<&Path>) -> Result<(), ViewError> {
    for (name, path) in libraries(nvml_library) {
        root.bind(&path, &Path::new(LIBRARY_PATH).join(name), Access::Read)?;
    }
    for name in PROGRAMS {
        let directories = [PROGRAM_PATH].into_iter().chain(SYSTEM_PATH.split(':'));
        let mut paths = directories.map(|directory| Path::new(directory).join(name));
        if let Some(path) = paths.find(|path| path.is_file()) {
            root.bind(&path, &Path::new(PROGRAM_PATH).join(name), Access::Read)?;
        }
    }
    Ok(())
}

/// Returns the path of each of the driver's libraries, by the name under which programs load it.
fn libraries(nvml_library: Option<&Path>) -> BTreeMap<String, PathBuf> {
    let mut candidates = Vec::new();
    let site_directory = nvml_library.and_then(Path::parent);
    for directory in site_directory.into_iter().chain([Path::new(LIBRARY_PATH)]) {
        let entries = fs::read_dir(directory).into_iter().flatten().flatten();
        candidates.extend(entries.map(|entry| entry.path()));
    }
    let cache = Command::new("/sbin/ldconfig")
        .arg("-p")
        .stdin(Stdio::null())
        .output();
    if let Ok(cache) = cache {
        candidates.extend(native_libraries(&String::from_utf8_lossy(&cache.stdout)));
    }

    let mut libraries = BTreeMap::new();
    for path in candidates {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if is_driver_library(&name) && path.is_file() {
            libraries.entry(name.into_owned()).or_insert(path);
        }
    }
    libraries
}

fn is_driver_library(name: &str) -> bool {
    LIBRARY_PREFIXES.iter().any(|start| name.starts_with(start))
}

/// Returns the 64-bit libraries in the output of `ldconfig -p`, whose lines are like
/// `NAME (libc6,x86-64) => PATH`. The toolkit's stubs, which cannot compute, are left out.
fn native_libraries(listing: &str) -> impl Iterator<Item = PathBuf> {
    listing.lines().filter_map(|line| {
        let (description, path) = line.split_once(" => ")?;
        let (_, kind) = description.split_once('(')?;
        (kind.contains("64") && !path.contains("/stubs/")).then(|| path.into())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_drivers_own_64_bit_libraries_are_taken() {
        let listing = "5 libs found in cache `/etc/ld.so.cache'\n\
            \tlibcuda.so.1 (libc6,x86-64) => /lib/x86_64-linux-gnu/libcuda.so.1\n\
            \tlibcuda.so.1 (libc6) => /lib/i386-linux-gnu/libcuda.so.1\n\
            \tlibcuda.so (libc6,x86-64) => /usr/local/cuda/lib64/stubs/libcuda.so\n\
            \tlibcudart.so.12 (libc6,x86-64) => /usr/local/cuda/lib64/libcudart.so.12\n\
            \tlibnvidia-ml.so.1 (libc6,AArch64) => /usr/lib64/libnvidia-ml.so.1\n";
        let mut found: Vec<_> = native_libraries(listing).collect();
        found.retain(|path| is_driver_library(path.file_name().unwrap().to_str().unwrap()));
        let expected = [
            "/lib/x86_64-linux-gnu/libcuda.so.1",
            "/usr/lib64/libnvidia-ml.so.1",
        ];
        assert_eq!(found, expected.map(PathBuf::from));
    }
}
