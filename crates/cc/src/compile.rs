//! Runs clang on a program's sources.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::mpi_files::HEADERS;
use crate::options::{Invocation, Language, Source};
use crate::toolchain::{Toolchain, xdg_directory};
use crate::{BuildError, formats};

/// The user's options come after these, and so override them. Without the interleaving, loops wait
/// for one vector at a time. The source lines are for backtraces.
const DEFAULT_OPTIONS: &str = "-O3 -mllvm -force-vector-interleave=4 -gline-tables-only \
    -fdebug-compilation-dir=. -fno-strict-return -fno-strict-float-cast-overflow";
/// These make clang accept what gcc 12 accepts, with a warning where gcc gives one.
const GCC_DIALECT: &str = "-Wno-error=implicit-function-declaration -Wno-error=implicit-int \
    -Wno-error=int-conversion -Wno-error=incompatible-pointer-types \
    -Wno-error=incompatible-function-pointer-types -Wno-error=return-mismatch \
    -Wno-error=c++11-narrowing -Wno-error=register -Wno-error=reserved-user-defined-literal \
    -Wno-error=non-pod-varargs -Wno-vla-cxx-extension -Wno-deprecated-non-prototype \
    -Wno-unknown-warning-option -Wno-ignored-optimization-argument -Wno-pass-failed \
    -Wno-invalid-source-encoding";
/// Without `-O`, gcc optimises nothing: signed integers wrap, pointers of all types can stand for one
/// another, and an uninitialised variable is mostly zero. A guest is optimised all the same, so it
/// must be told to keep those results. `-fno-strict-aliasing` would make OpenMP's loops five times slower.
const UNOPTIMISED_RESULTS: &str = "-fwrapv -fno-pointer-tbaa -ftrivial-auto-var-init=zero \
    -ftrivial-auto-var-init-max-size=16";
/// Parts of the symbols that an object refers to if it uses pthreads or `std::thread`.
const THREAD_SYMBOLS: [&str; 3] = ["pthread_", "sem_wait", "_M_start_thread"];

/// clang, set up for guests.
pub struct Compiler {
    pub toolchain: Toolchain,
    language: Language,
    mpi_headers: PathBuf,
    scratch: PathBuf,
}

impl Compiler {
    pub fn new(toolchain: Toolchain, language: Language, scratch: &Path) -> io::Result<Self> {
        Ok(Self {
            toolchain,
            language,
            mpi_headers: header_directory(scratch)?,
            scratch: scratch.to_owned(),
        })
    }

    /// Returns the command with the user's options, and no file yet.
    fn command(&self, invocation: &Invocation) -> Command {
        let mut clang = self.toolchain.clang();
        if self.language == Language::Cxx {
            clang.args(["--driver-mode=g++", "-Wno-deprecated"]);
        }
        clang.args(DEFAULT_OPTIONS.split_whitespace());
        clang.args(GCC_DIALECT.split_whitespace());
        if !invocation.is_optimised {
            clang.args(UNOPTIMISED_RESULTS.split_whitespace());
        }
        // This is the first include directory, so that it wins over another MPI in the user's flags.
        clang.arg("-I").arg(&self.mpi_headers);
        clang.args(&invocation.compiler_options);
        clang
    }

    /// Runs a command that makes no object, such as one that preprocesses or asks for the version.
    pub fn run_unchanged(&self, invocation: &Invocation) -> Result<(), BuildError> {
        let mut clang = self.command(invocation);
        if let Some(output) = &invocation.output {
            clang.arg("-o").arg(output);
        }
        for source in invocation.sources() {
            clang.arg("-x").arg(&source.language).arg(&source.path);
        }
        self.run(&mut clang)
    }

    /// Compiles one source. The first pass gives the user's warnings, and shows whether the source
    /// needs a second one to give its native results.
    pub fn compile(
        &self,
        invocation: &Invocation,
        source: &Source,
        object: &Path,
    ) -> Result<(), BuildError> {
        let command = |options: &[OsString]| {
            let mut clang = self.command(invocation);
            clang.args(invocation.dependency_names()).args(options);
            clang.arg("-c").arg("-o").arg(object);
            clang.arg("-x").arg(&source.language).arg(&source.path);
            clang
        };
        self.run(&mut command(&[]))?;
        // Standard input cannot be read again.
        if !source.path.is_file() || !object.is_file() {
            return Ok(());
        }

        let code = std::fs::read(object)?;
        let refers_to = |name: &str| code.windows(name.len()).any(|text| text == name.as_bytes());
        let mut changes = Vec::new();
        if refers_to("printf") {
            let options = formats::ANALYSIS_OPTIONS.split_whitespace();
            let analysis = command(&options.map(OsString::from).collect::<Vec<_>>());
            let messages = without_silence(&analysis).output()?.stderr;
            changes = formats::correct(&String::from_utf8_lossy(&messages), &self.scratch)?;
        }
        // Courses teach threads with loops that wait on a plain variable. Those work only unoptimised.
        if !invocation.has_option("-O") && THREAD_SYMBOLS.into_iter().any(refers_to) {
            changes.push("-O0".into());
        }
        if changes.is_empty() {
            return Ok(());
        }
        changes.push("-w".into());
        self.run(&mut command(&changes))
    }

    /// Compiles C source that turno adds to a program, and returns the object's path.
    pub fn compile_addition(&self, source: &Path, text: &str) -> Result<PathBuf, BuildError> {
        std::fs::write(source, text)?;
        let object = source.with_extension("o");
        let mut clang = self.toolchain.clang();
        clang.args(["-c", "-O1", "-I"]).arg(&self.mpi_headers);
        clang.arg(source).arg("-o").arg(&object);
        self.run(&mut clang)?;
        Ok(object)
    }

    fn run(&self, clang: &mut Command) -> Result<(), BuildError> {
        if clang.status().is_ok_and(|status| status.success()) {
            return Ok(());
        }
        self.toolchain.check()?;
        Err(BuildError::Reported)
    }
}

/// Returns the same command without `-w`, which no later option can undo.
fn without_silence(clang: &Command) -> Command {
    let mut command = Command::new(clang.get_program());
    command.args(clang.get_args().filter(|argument| *argument != "-w"));
    command
}

/// Writes MPI's headers and returns their directory. It prefers the user's cache to `scratch`,
/// because dependency files name the headers after this command has ended.
fn header_directory(scratch: &Path) -> io::Result<PathBuf> {
    let version = crate::toolchain::version_of(HEADERS);
    if let Some(cache) = xdg_directory("XDG_CACHE_HOME", ".cache") {
        let directory = cache.join(format!("turno/include-{version}"));
        if write_headers(&directory).is_ok() {
            return Ok(directory);
        }
    }
    let directory = scratch.join("include");
    write_headers(&directory)?;
    Ok(directory)
}

fn write_headers(directory: &Path) -> io::Result<()> {
    std::fs::create_dir_all(directory)?;
    for (name, text) in HEADERS {
        let path = directory.join(name);
        if std::fs::read(&path).is_ok_and(|content| content == text.as_bytes()) {
            continue;
        }
        // Replace it atomically, since another build may be reading it under `make -j`.
        let mut file = tempfile::NamedTempFile::new_in(directory)?;
        file.write_all(text.as_bytes())?;
        file.persist(path)?;
    }
    Ok(())
}
