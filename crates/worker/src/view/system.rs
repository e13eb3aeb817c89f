//! The parts of a view that come from the node or from an image, and not from the user.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use nix::fcntl::OFlag;
use nix::unistd::{AccessFlags, eaccess};
use turno_model::spec::View;
use turno_sys::accounts;
use turno_sys::identity::UnixIdentity;
use turno_sys::sandbox::{Access, During, NewRoot, Tree};
use turno_sys::socket::{descriptor_path, open_directory};

use super::build::{ViewDirectory, mount_text};
use super::{ViewError, ViewPlan, home};

/// The directories with the system's software and its settings, as far as they exist.
const SOFTWARE: [&str; 10] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/opt",
    "/etc",
    // Debian's TeX and font caches are needed to use those programs.
    "/var/lib/texmf",
];

/// The entries of `/etc` with the machine's secrets. Their permissions would not keep out a job of
/// root's.
const SECRETS: [&str; 12] = [
    "shadow",
    "shadow-",
    "gshadow",
    "gshadow-",
    "sudoers",
    "sudoers.d",
    "ssh",
    "ssl/private",
    "krb5.keytab",
    "sssd",
    "munge",
    "turno",
];

/// The mount points that must be real directories. A job could redirect a link in its image.
const FIXED_DIRECTORIES: [&str; 6] = ["/proc", "/dev", "/sys", "/tmp", "/var/tmp", "/.turno"];

/// The most that is read of an image's `/etc/passwd` or `/etc/group`.
const ACCOUNTS_BYTES_MAX: u64 = 4 << 20;

/// Returns an image's files with a writable layer on top.
pub fn overlay(image: &Path, directory: &ViewDirectory) -> Result<Tree, ViewError> {
    let mount = || {
        let lower = open_directory(image)?;
        let upper = directory.create_directory("upper")?;
        let work = directory.create_directory("work")?;
        let layers = [
            ("lowerdir", &lower),
            ("upperdir", &upper),
            ("workdir", &work),
        ]
        .map(|(name, file)| format!("{name}={}", descriptor_path(file).display()));

        let mut options: Vec<_> = layers.iter().map(String::as_str).collect();
        // The layer ends with the job, so it need not be written to disk when it is unmounted.
        options.push("volatile");
        if accounts::is_root() {
            // Without this, a directory of the image cannot be renamed.
            options.push("redirect_dir=on");
        } else {
            options.push("userxattr");
        }
        Tree::new_filesystem(c"overlay", &options, Access::Write)
    };
    let step = "mount the image with overlayfs, whose writable layer needs a scratch directory on \
                a local filesystem";
    Ok(mount().during(step)?)
}

/// Begins a root directory with an image's files.
pub fn image_root(overlay: Tree) -> Result<NewRoot, ViewError> {
    let root = NewRoot::on(overlay)?;
    for path in FIXED_DIRECTORIES {
        root.remove_file(Path::new(path));
    }
    Ok(root)
}

/// Begins a root directory with the node's software, read-only.
pub fn software_root() -> Result<NewRoot, ViewError> {
    let mut root = NewRoot::empty()?;
    for path in SOFTWARE.map(Path::new) {
        let Ok(real_path) = path.canonicalize() else {
            continue;
        };
        if real_path != path && real_path.starts_with("/usr") {
            root.link(path, &real_path)?;
            continue;
        }
        let tree = root.bind(path, path, Access::Read)?;
        if path == Path::new("/etc") {
            for secret in SECRETS.map(Path::new) {
                // What the user cannot reach is hidden already, and a link leads to no secret.
                let metadata = path.join(secret).symlink_metadata();
                if metadata.is_ok_and(|metadata| !metadata.is_symlink()) {
                    _ = root.hide(&tree, secret);
                }
            }
        }
    }
    Ok(root)
}

/// Mounts the site's own software, read-only.
pub fn mount_site_software(
    root: &NewRoot,
    plan: &ViewPlan,
    homes: &[&Path],
) -> Result<(), ViewError> {
    // Not every node has all of it, and not every user may read it.
    for path in plan.software.iter().filter(|path| path.exists()) {
        let places = places_in(path, &real_paths(homes));
        if places.iter().any(|place| place != path) {
            let path = path.clone();
            let reason =
                "home directories are in it; ask an admin to narrow `software` in [worker]";
            return Err(ViewError::Forbidden { path, reason });
        }
        root.bind(path, path, Access::Read)?;
    }
    Ok(())
}

/// Covers turno's state directories and the owner's home, where they lie in the node's software.
pub fn cover_private_directories(
    root: &mut NewRoot,
    plan: &ViewPlan,
    homes: &[&Path],
) -> Result<(), ViewError> {
    // A system account's home may be a directory of programs, such as `/usr/sbin`.
    let mut homes = homes.to_vec();
    homes.retain(|home| eaccess(*home, AccessFlags::W_OK).is_ok());
    let homes = real_paths(&homes);
    let state_directories = real_paths(&plan.state_directories);

    let site_software = plan.software.iter().map(PathBuf::as_path);
    for software in SOFTWARE.map(Path::new).into_iter().chain(site_software) {
        for place in places_in(software, &state_directories) {
            root.mount_empty(&place)?;
        }
        for place in places_in(software, &homes) {
            home::mount_empty(root, &place)?;
        }
    }
    Ok(())
}

fn real_paths(paths: &[impl AsRef<Path>]) -> Vec<PathBuf> {
    paths.iter().flat_map(fs::canonicalize).collect()
}

/// Returns the paths in `software` of those `real_paths` that are there.
fn places_in(software: &Path, real_paths: &[PathBuf]) -> Vec<PathBuf> {
    let Ok(top) = software.canonicalize() else {
        return Vec::new();
    };
    let relative = real_paths.iter().flat_map(|path| path.strip_prefix(&top));
    relative.map(|path| software.join(path)).collect()
}

/// Makes a `/dev` with the job's own GPUs.
pub fn mount_devices(root: &mut NewRoot, view: &View, plan: &ViewPlan) -> Result<(), ViewError> {
    root.mount_devices()?;
    let mut devices: Vec<_> = plan.gpu_devices.iter().map(PathBuf::as_path).collect();
    if !plan.no_network {
        devices.push(Path::new("/dev/infiniband"));
    }
    for device in devices {
        if let Some(name) = device.file_name()
            && device.exists()
        {
            root.bind(device, &Path::new("/dev").join(name), Access::Devices)?;
        }
    }

    let shared_memory = Path::new("/dev/shm");
    if view.is_contained {
        let tree = Tree::new_filesystem(c"tmpfs", &["mode=1777"], Access::Write);
        root.mount(&tree.during("mount /dev/shm")?, shared_memory)?;
    } else {
        root.bind(shared_memory, shared_memory, Access::Write)?;
    }
    Ok(())
}

/// Mounts `/sys`. A new one has only the view's own network interfaces, and no cgroups, but a worker
/// that is not root can mount one only with a network namespace.
pub fn mount_sys(root: &NewRoot, view: &View, can_mount_new: bool) -> Result<(), ViewError> {
    let path = Path::new("/sys");
    if view.is_contained && can_mount_new {
        let tree = Tree::new_filesystem(c"sysfs", &[], Access::Read);
        root.mount(&tree.during("mount /sys")?, path)?;
    } else {
        root.bind(path, path, Access::Read)?;
    }
    Ok(())
}

/// Adds the files by which programs look up their user and other machines. The node's directory
/// service is out of reach, and an image knows neither.
pub fn add_accounts_and_hosts(
    root: &NewRoot,
    view: &View,
    owner: &UnixIdentity,
    plan: &ViewPlan,
) -> Result<(), ViewError> {
    let name = &owner.user.name;
    let gid = owner.gid;
    let account = format!(
        "{name}:x:{}:{gid}::{}:/bin/sh\n",
        owner.user.uid,
        owner.home.display()
    );
    let group = match nix::unistd::Group::from_gid(gid.into()) {
        Ok(Some(group)) => group.name,
        _ => name.clone(),
    };

    // The first line that matches counts, so these come before an image's own user of that uid.
    let mut files = vec![
        with_first_line(root, "/etc/passwd", account),
        with_first_line(root, "/etc/group", format!("{group}:x:{gid}:\n")),
    ];
    if plan.no_network {
        // MPI libraries look up the machine's own name.
        let host = nix::unistd::gethostname().unwrap_or_default();
        let short_host = turno_sys::host_name();
        let hosts = format!("127.0.0.1 localhost {} {short_host}\n", host.display());
        files.push(("/etc/hosts", hosts.into_bytes()));
    } else {
        for path in ["/etc/hosts", "/etc/resolv.conf"] {
            files.push((path, fs::read(path).unwrap_or_default()));
        }
    }

    for (path, content) in files {
        let path = Path::new(path);
        if view.image.is_some() {
            root.write_file(path, &content)?;
        } else if let Ok(real_path) = path.canonicalize() {
            mount_text(root, &real_path, &content)?;
        }
    }
    Ok(())
}

/// Returns a path of the view with the content of its file, after one more line.
fn with_first_line(root: &NewRoot, path: &'static str, line: String) -> (&'static str, Vec<u8>) {
    let mut content = line.into_bytes();
    if let Ok(file) = root.open(Path::new(path), OFlag::O_RDONLY | OFlag::O_NONBLOCK) {
        _ = file.take(ACCOUNTS_BYTES_MAX).read_to_end(&mut content);
    }
    (path, content)
}
