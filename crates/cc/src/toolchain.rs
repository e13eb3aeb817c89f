//! Finds, checks and installs the toolchain: the libraries that guests are built with.
//!
//! The toolchain is built from source by the scripts in `toolchain/`. Its directory is named after a
//! hash of those files, so a release never uses libraries that were built for another.

use std::ffi::OsString;
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Where toolchains are installed for all of a machine's users.
pub const SYSTEM_DIRECTORY: &str = "/usr/local/lib/turno/toolchain";
/// The variable that names another directory of toolchains.
const DIRECTORY_VARIABLE: &str = "TURNO_TOOLCHAIN";
const CLANG_VERSION: u32 = 22;
/// The Debian packages that the compiler consists of.
const PACKAGES: &str = "clang-22 lld-22 libclang-rt-22-dev-wasm64";

macro_rules! recipe {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../toolchain/", $name)))),*]
    };
}

/// The files from which the toolchain is built, each with its text.
const RECIPE: &[(&str, &str)] = recipe![
    "build",
    "fetch",
    "guest.cfg",
    "cxx/unwind.cc",
    "include/__header_time.h",
    "include/pthread.h",
    "include/stdlib.h",
    "libc/cpu_time.c",
    "libc/exception_tags.s",
    "libc/getopt.c",
    "libc/grow.c",
    "libc/guest.h",
    "libc/machine.c",
    "libc/main_with_environment.c",
    "libc/memalign.c",
    "libc/random.c",
    "libc/random_r.c",
    "libc/scheduling.c",
    "libc/sort.c",
    "libc/stack_limit.s",
    "libc/start.c",
    "libc/stdout.c",
    "libc/thread_call.c",
    "libc/thread_exit.c",
    "libc/thread_start.s",
    "libc/wait.c",
    "libc/wasi_calls.c",
    "libc/wide_atomics.c",
    "openmp/invoke.cc",
];

/// Why guests cannot be built on this machine.
#[derive(Debug, thiserror::Error)]
pub enum ToolchainError {
    #[error(
        "the toolchain for guests is not installed for this version of turno; run `turno toolchain install`, as root for all users"
    )]
    NotInstalled,
    #[error("{} is not installed; on Debian: apt-get install {PACKAGES}", .0.display())]
    NoClang(OsString),
    #[error(
        "{} is not clang {CLANG_VERSION}; unset TURNO_CLANG, and on Debian: apt-get install {PACKAGES}",
        .0.display()
    )]
    WrongClang(OsString),
    #[error(
        "clang cannot link a guest, so its linker or its runtime library is missing; on Debian: apt-get install {PACKAGES}"
    )]
    CannotLink,
    #[error("the toolchain was not installed; the messages above give the cause")]
    ScriptFailed,
    #[error("cannot install into {}", .0.display())]
    Install(PathBuf, #[source] io::Error),
}

/// An installed toolchain.
pub struct Toolchain {
    directory: PathBuf,
}

impl Toolchain {
    /// Finds this release's toolchain in `TURNO_TOOLCHAIN`, or else in the system's directory or
    /// the user's.
    pub fn find() -> Result<Self, ToolchainError> {
        let parents = match std::env::var_os(DIRECTORY_VARIABLE) {
            Some(parent) => vec![Some(parent.into())],
            None => vec![Some(SYSTEM_DIRECTORY.into()), user_directory()],
        };
        for parent in parents.into_iter().flatten() {
            let directory = parent.join(version_of(RECIPE));
            if directory.is_dir() {
                return Ok(Self { directory });
            }
        }
        Err(ToolchainError::NotInstalled)
    }

    /// Builds the toolchain, unless it is there already. `sources` is a directory that holds the
    /// source archives, or that receives them.
    pub fn install(is_root: bool, sources: Option<&Path>) -> Result<Self, ToolchainError> {
        let parent = match (std::env::var_os(DIRECTORY_VARIABLE), user_directory()) {
            (Some(parent), _) => parent.into(),
            (None, Some(parent)) if !is_root => parent,
            _ => PathBuf::from(SYSTEM_DIRECTORY),
        };
        let directory = parent.join(version_of(RECIPE));
        let toolchain = Self { directory };
        if toolchain.directory.is_dir() && toolchain.check().is_ok() {
            return Ok(toolchain);
        }

        match build(&toolchain.directory, sources) {
            Ok(true) => {}
            Ok(false) => return Err(ToolchainError::ScriptFailed),
            Err(error) => return Err(ToolchainError::Install(parent, error)),
        }
        toolchain.check()?;
        Ok(toolchain)
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// Returns the value of `TURNO_TOOLCHAIN` with which this toolchain is found.
    pub fn parent_directory(&self) -> &Path {
        self.directory.parent().unwrap_or(&self.directory)
    }

    /// Returns a command that runs clang for this toolchain.
    pub(crate) fn clang(&self) -> Command {
        let mut clang = Command::new(clang_program());
        clang.arg("--config").arg(self.directory.join("guest.cfg"));
        clang
    }

    /// Checks that the right clang is installed, and can link a program.
    pub fn check(&self) -> Result<(), ToolchainError> {
        let program = clang_program();
        let Ok(version) = Command::new(&program).arg("-dumpversion").output() else {
            return Err(ToolchainError::NoClang(program));
        };
        let expected = format!("{CLANG_VERSION}.");
        if !version.stdout.starts_with(expected.as_bytes()) {
            return Err(ToolchainError::WrongClang(program));
        }

        let mut trial = self.clang();
        trial.args(["-x", "c", "/dev/null", "-o", "/dev/null"]);
        trial.args(["-nostartfiles", "-Wl,--no-entry", "--no-wasm-opt"]);
        let status = trial.stderr(Stdio::null()).status();
        if !status.is_ok_and(|status| status.success()) {
            return Err(ToolchainError::CannotLink);
        }
        Ok(())
    }
}

/// Runs the recipe's scripts, and returns whether they succeeded. The directory appears only when it
/// is complete.
fn build(directory: &Path, sources: Option<&Path>) -> io::Result<bool> {
    let directory = std::path::absolute(directory)?;
    let parent = directory.parent().unwrap_or(&directory);
    std::fs::create_dir_all(parent)?;
    let unfinished = tempfile::Builder::new()
        .prefix("unfinished-")
        .tempdir_in(parent)?;

    let work = tempfile::tempdir()?;
    let recipe = work.path().join("recipe");
    for (name, text) in RECIPE {
        let path = recipe.join(name);
        std::fs::create_dir_all(path.parent().unwrap_or(&recipe))?;
        std::fs::write(path, text)?;
    }
    let script = |name| {
        let mut bash = Command::new("bash");
        bash.arg(recipe.join(name)).env("CLANG", clang_program());
        bash
    };

    let sources = std::path::absolute(sources.unwrap_or(work.path()))?;
    if !script("fetch").arg(&sources).status()?.success() {
        return Ok(false);
    }
    if directory.is_dir() {
        // Only the compiler's packages were missing.
        return Ok(true);
    }
    let mut build = script("build");
    build.arg(&sources).arg(work.path()).arg(unfinished.path());
    if !build.status()?.success() {
        return Ok(false);
    }

    std::fs::set_permissions(unfinished.path(), Permissions::from_mode(0o755))?;
    std::fs::rename(unfinished.path(), &directory)?;
    Ok(true)
}

fn clang_program() -> OsString {
    std::env::var_os("TURNO_CLANG").unwrap_or(format!("clang-{CLANG_VERSION}").into())
}

fn user_directory() -> Option<PathBuf> {
    Some(xdg_directory("XDG_DATA_HOME", ".local/share")?.join("turno/toolchain"))
}

/// Returns the directory that the variable names, or else its default in the user's home.
pub(crate) fn xdg_directory(variable: &str, in_home: &str) -> Option<PathBuf> {
    let absolute = |name| {
        let path = PathBuf::from(std::env::var_os(name)?);
        path.is_absolute().then_some(path)
    };
    absolute(variable).or_else(|| Some(absolute("HOME")?.join(in_home)))
}

/// Returns a short hash of these files' names and texts.
pub(crate) fn version_of(files: &[(&str, &str)]) -> String {
    let mut hasher = blake3::Hasher::new();
    for (name, text) in files {
        hasher.update(name.as_bytes()).update(text.as_bytes());
    }
    hasher.finalize().to_hex()[..12].to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_recipe_has_every_file_of_its_directory() {
        let mut find = Command::new("find");
        find.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/toolchain"));
        let output = find.args(["-type", "f", "-printf", "%P\n"]).output();
        let found = String::from_utf8(output.unwrap().stdout).unwrap();
        let mut found: Vec<_> = found.lines().collect();
        let mut listed: Vec<_> = RECIPE.iter().map(|(name, _)| *name).collect();
        found.sort();
        listed.sort();
        assert_eq!(found, listed);
    }
}
