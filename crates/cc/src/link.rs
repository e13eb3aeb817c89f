//! Links a program's objects, and writes the guest.
//!
//! Some of what a program needs is known only from a first attempt. So the linker runs again
//! until an attempt shows nothing new.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use crate::BuildError;
use crate::compile::Compiler;
use crate::lower::LinkedModule;
use crate::mpi_files;

/// The stack has 8 MiB, as a native program's has, and comes first. Its other 64 KiB are the null
/// page. The runner calls an operation of `MPI_Op_create` through the table.
const LINKER_OPTIONS: &str = "--no-wasm-opt -Wl,--stack-first,-z,stack-size=8454144 \
    -Wl,--max-memory=4294967296,--export-table,--error-limit=0";
/// The linker takes from these only what a program uses. Objects do not say what their language was.
const LIBRARIES: [&str; 2] = ["-lomp", "-lstdc++"];
/// The start of the name of each lock that clang makes for OpenMP. These are common symbols, which
/// WebAssembly lacks, so they are left undefined.
const OPENMP_LOCK_PREFIX: &str = ".gomp_critical_user_";

/// Advice on the linker's errors, each with the texts that call for it.
const HINTS: [(&[&str], &str); 4] = [
    (&["symbol: main\n"], "the program has no function `main`"),
    (
        &["unknown file type", "wasm32 object file", "neither Wasm"],
        "another compiler made that file; delete it (make clean) and build again",
    ),
    (
        &["symbol: fork\n", "symbol: system\n", "symbol: popen\n"],
        "a guest cannot start a process; use threads or MPI",
    ),
    (
        &["unable to find library"],
        "a guest cannot use the machine's libraries; build that library's sources with it",
    ),
];

pub struct Linker<'a> {
    compiler: &'a Compiler,
    scratch: &'a Path,
    arguments: Vec<OsString>,
    /// The temporary objects, each with the source that messages should name instead.
    objects: Vec<(PathBuf, PathBuf)>,
    /// The symbols for which something has been added.
    handled_symbols: BTreeSet<String>,
    has_mpi: bool,
}

impl<'a> Linker<'a> {
    pub fn new(compiler: &'a Compiler, scratch: &'a Path) -> Self {
        Self {
            compiler,
            scratch,
            arguments: Vec::new(),
            objects: Vec::new(),
            handled_symbols: BTreeSet::new(),
            has_mpi: false,
        }
    }

    pub fn add_argument(&mut self, argument: impl AsRef<OsStr>) {
        self.arguments.push(argument.as_ref().to_owned());
    }

    pub fn add_object(&mut self, object: PathBuf, source: &Path) {
        self.add_argument(&object);
        self.objects.push((object, source.to_owned()));
    }

    pub fn link(mut self, program: &Path) -> Result<(), BuildError> {
        let linked = self.scratch.join("linked.wasm");
        loop {
            let arguments_before = self.arguments.len();
            if let Some(errors) = self.run(&linked)? {
                self.define_missing(&errors)?;
                if self.arguments.len() == arguments_before {
                    self.report(errors);
                    return Err(BuildError::Reported);
                }
                continue;
            }

            let bytes = std::fs::read(&linked)?;
            let module = LinkedModule::parse(&bytes)?;
            for function in module.miscalled_functions() {
                if self.handled_symbols.insert(function.to_owned()) {
                    self.add_argument("-Xlinker");
                    self.add_argument(format!("--export-if-defined={function}"));
                }
            }
            if self.arguments.len() == arguments_before {
                let written = write_program(program, &module.lower()?);
                return written.map_err(|error| BuildError::Write(program.to_owned(), error));
            }
        }
    }

    /// Runs the linker, and returns its errors if it fails. Its warnings are dropped: they are about
    /// calls of a wrong type, which the rewriting converts or refuses.
    fn run(&self, linked: &Path) -> Result<Option<String>, BuildError> {
        let toolchain = &self.compiler.toolchain;
        let mut clang = toolchain.clang();
        clang.args(LINKER_OPTIONS.split_whitespace());
        clang.args(&self.arguments).args(LIBRARIES);
        clang.arg("-o").arg(linked);

        let errors = match clang.output() {
            Ok(output) if output.status.success() => return Ok(None),
            Ok(output) => String::from_utf8_lossy(&output.stderr).into_owned(),
            Err(error) => error.to_string(),
        };
        if undefined_symbols(&errors).is_empty() {
            toolchain.check()?;
        }
        Ok(Some(errors))
    }

    /// Adds MPI and OpenMP's locks, if the errors ask for them.
    fn define_missing(&mut self, errors: &str) -> Result<(), BuildError> {
        let mut locks = String::new();
        for symbol in undefined_symbols(errors) {
            if symbol.contains("MPI_") && !self.has_mpi {
                self.has_mpi = true;
                self.add_source(&mpi_files::SOURCES.concat())?;
            } else if symbol.starts_with(OPENMP_LOCK_PREFIX)
                && self.handled_symbols.insert(symbol.to_owned())
            {
                let number = self.handled_symbols.len();
                locks += &format!("long lock{number}[4] __asm__(\"{symbol}\");\n");
            }
        }
        if !locks.is_empty() {
            self.add_source(&locks)?;
        }
        Ok(())
    }

    fn add_source(&mut self, text: &str) -> Result<(), BuildError> {
        let name = format!("turno-{}.c", self.arguments.len());
        let source = self.scratch.join(name);
        let object = self.compiler.compile_addition(&source, text)?;
        self.add_argument(object);
        Ok(())
    }

    fn report(&self, mut errors: String) {
        for (object, source) in &self.objects {
            errors = errors.replace(&*object.to_string_lossy(), &source.to_string_lossy());
        }
        // The linker repeats an error for each use of the symbol.
        let mut seen = BTreeSet::new();
        for line in errors.lines() {
            let is_about_call_type =
                line.contains("signature mismatch") || line.starts_with(">>> defined as");
            let is_noise =
                line.is_empty() || is_about_call_type || line.contains("linker command failed");
            if !is_noise && seen.insert(line) {
                eprintln!("{line}");
            }
        }
        for (causes, hint) in HINTS {
            if causes.iter().any(|cause| errors.contains(cause)) {
                eprintln!("note: {hint}");
            }
        }
    }
}

fn undefined_symbols(errors: &str) -> Vec<&str> {
    let lines = errors.lines();
    let causes = lines.filter_map(|line| line.rsplit_once("undefined symbol: "));
    causes.map(|(_, symbol)| symbol).collect()
}

/// Writes the program as a new file, so that a job that is reading the old one keeps it whole.
fn write_program(path: &Path, module: &[u8]) -> io::Result<()> {
    if path.symlink_metadata().is_ok_and(|old| old.is_file()) {
        std::fs::remove_file(path)?;
    }
    let mut options = File::options();
    options.write(true).create(true).truncate(true).mode(0o777);
    options.open(path)?.write_all(module)
}
