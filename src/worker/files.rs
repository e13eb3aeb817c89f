//! Opens the paths that a task names, as its owner.
//!
//! A guest cannot follow a link out of its folders, but it can leave one there, named like the
//! next job's output file or mount. So a path inside a folder that the task's guest can write is
//! never followed out of that folder.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt as _};

use crate::model::bytes::ByteString;
use crate::os::socket;

/// The folders that the task's guest can write. A native task has none.
#[derive(Clone, Copy)]
pub struct Files<'a>(pub &'a [ByteString]);

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    Append,
    AppendOrCreate,
}

impl Files<'_> {
    /// Calls `beneath` with the outermost of the folders that holds `path`, or else `anywhere`.
    fn resolve<T>(
        self,
        path: &Path,
        beneath: impl FnOnce(Dir, &Path) -> io::Result<T>,
        anywhere: impl FnOnce() -> io::Result<T>,
    ) -> io::Result<T> {
        let holders = self.0.iter().filter_map(|folder| Some((folder, path.strip_prefix(folder.path()).ok()?)));
        let inside = holders.filter(|(_, rest)| !rest.as_os_str().is_empty() && !rest.starts_with(".."));
        let Some((folder, rest)) = inside.min_by_key(|(folder, _)| folder.len()) else { return anywhere() };
        beneath(Dir::from_std_file(socket::open_folder(folder.path())?), rest).map_err(|error| {
            let escapes = error.kind() == io::ErrorKind::PermissionDenied && error.raw_os_error().is_none();
            let advice = "a link leads out of the guest's folder, and a guest may have made it; give the real path";
            if escapes { io::Error::other(advice) } else { error }
        })
    }

    /// `flags` are further ones of `open(2)`.
    pub fn open(self, path: &Path, access: Access, flags: i32) -> io::Result<File> {
        let (read, create) = (access == Access::Read, access == Access::AppendOrCreate);
        let beneath = |folder: Dir, rest: &Path| {
            let file =
                folder.open_with(rest, OpenOptions::new().read(read).append(!read).create(create).custom_flags(flags));
            file.map(cap_std::fs::File::into_std)
        };
        self.resolve(path, beneath, || {
            File::options().read(read).append(!read).create(create).custom_flags(flags).open(path)
        })
    }

    pub fn open_folder(self, path: &Path) -> io::Result<File> {
        self.resolve(path, |folder, rest| folder.open_dir(rest).map(Dir::into_std_file), || socket::open_folder(path))
    }

    pub fn make_folders(self, path: &Path) -> io::Result<()> {
        self.resolve(path, |folder, rest| folder.create_dir_all(rest), || fs::create_dir_all(path))
    }
}
