//! `turno cc`: builds C and C++ for the sandbox with the installed clang, as `mpicc` does for a
//! node.

use std::ffi::OsString;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, bail};
use turno_cc::mpi_files::{HEADERS, SOURCES};

use crate::exit::Status;
use crate::print;

const LIBC: &str = include_str!("../../../../crates/cc/runtime/libc.c");

/// The Debian packages to suggest when a tool is missing.
const C_PACKAGES: &str = "clang lld wasi-libc libclang-rt-dev-wasm32";
const CPP_PACKAGES: &str = "libc++-dev-wasm32";

/// The user's flags come after these, and so override them. Without the interleaving, loops wait
/// for one vector at a time. Only the runtime gets `-mbulk-memory`, because clang 14 then fails on
/// thread-local variables such as `errno`.
const COMPILE_FLAGS: &str = "--target=wasm32-wasi -Qunused-arguments -O3 -msimd128 -mnontrapping-fptoint \
    -msign-ext -mllvm -force-vector-interleave=4 -D_WASI_EMULATED_PROCESS_CLOCKS -D_WASI_EMULATED_SIGNAL \
    -D_WASI_EMULATED_MMAN -D_WASI_EMULATED_GETPID -Werror=main-return-type";
/// The stack is as large as a native program's, and comes first so that an overflow traps instead
/// of corrupting data. Warnings are fatal because the linker only warns of a call that does not
/// match its function, as with `void main()`, and that call would trap.
const LINK_FLAGS: &str = "-Wl,-z,stack-size=8388608,--stack-first,--export-table,--fatal-warnings";
const LIBRARIES: &str = "-lc-printscan-long-double -lwasi-emulated-process-clocks -lwasi-emulated-signal \
    -lwasi-emulated-mman -lwasi-emulated-getpid";

/// Build a C or C++ program as a WASI module
///
/// The program may use MPI. This command takes clang's options, so it works as CC and CXX in a
/// Makefile. Set TURNO_CLANG to use another clang.
#[derive(clap::Args)]
#[command(
    arg_required_else_help = true,
    after_help = "Example:\n  turno cc heat.c -o heat.wasm"
)]
pub struct CcArgs {
    /// Files and options for clang
    #[arg(
        trailing_var_arg = true,
        allow_hyphen_values = true,
        value_name = "ARGUMENT"
    )]
    args: Vec<OsString>,
}

/// What the user's arguments ask for.
#[derive(Debug, Default, PartialEq)]
struct Build {
    /// The arguments to pass on to clang.
    args: Vec<OsString>,
    has_input: bool,
    has_cpp: bool,
    stops_before_link: bool,
    has_debug_info: bool,
    wants_threads: bool,
}

impl Build {
    /// Reads clang's arguments, and drops those that make sense only for a native build.
    fn parse(args: Vec<OsString>) -> Self {
        const OPTIONS_WITH_VALUE: &str =
            "-o -I -D -U -L -x -MF -MT -MQ -include -isystem -iquote -Xlinker -Xclang -mllvm";
        const HOST_OPTION_PREFIXES: [&str; 7] = [
            "-march=",
            "-mtune=",
            "-mcpu=",
            "-mavx",
            "-msse",
            "-mfma",
            "-mcmodel=",
        ];

        let mut build = Self::default();
        let mut args = args.into_iter();
        while let Some(arg) = args.next() {
            match &*arg.to_string_lossy() {
                option if OPTIONS_WITH_VALUE.split(' ').any(|known| known == option) => {
                    let value = args.next();
                    build.has_cpp |=
                        option == "-x" && value.as_ref().is_some_and(|language| language == "c++");
                    build.args.push(arg);
                    if let Some(value) = value {
                        build.args.push(value);
                    }
                }
                "-fopenmp" => build.wants_threads = true,
                "-m64" | "-pthread" | "-fPIC" | "-fpic" | "-lmpi" | "-lmpich" | "-lmpi_cxx"
                | "-lstdc++" => {}
                option
                    if HOST_OPTION_PREFIXES
                        .iter()
                        .any(|start| option.starts_with(start)) => {}
                other => {
                    let is_input = other == "-" || !other.starts_with('-');
                    let extension = other
                        .rsplit_once('.')
                        .map_or("", |(_, extension)| extension);
                    build.has_input |= is_input;
                    build.has_cpp |=
                        is_input && ["cpp", "cc", "cxx", "c++", "C"].contains(&extension);
                    build.stops_before_link |=
                        ["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"].contains(&other);
                    build.has_debug_info |= other.starts_with("-g") && other != "-g0";
                    build.args.push(arg);
                }
            }
        }
        build
    }
}

fn clang() -> Command {
    let mut clang = Command::new(std::env::var_os("TURNO_CLANG").unwrap_or("clang".into()));
    clang.args(COMPILE_FLAGS.split_whitespace());
    clang
}

fn install_hint(what: &str, packages: &str) -> String {
    format!(
        "{what}; on Debian or Ubuntu: apt-get install {packages}; or set TURNO_CLANG to the clang of a wasi-sdk"
    )
}

/// Returns whether clang accepts `source`, which it gets on its standard input.
fn compiles(clang: &mut Command, language: &str, source: &str) -> anyhow::Result<bool> {
    clang
        .args(["-x", language, "-"])
        .stdin(Stdio::piped())
        .stderr(Stdio::null());
    let spawned = clang.spawn();
    let program = clang.get_program().display();
    let mut child = match spawned {
        Ok(child) => child,
        Err(error) if error.kind() == ErrorKind::NotFound => bail!(install_hint(
            &format!("{program} is not installed"),
            C_PACKAGES
        )),
        Err(error) => return Err(error).context(format!("cannot run {program}")),
    };

    if let Some(mut stdin) = child.stdin.take() {
        _ = stdin.write_all(source.as_bytes());
    }
    Ok(child.wait()?.success())
}

/// Builds trivial programs, and fails with what to install if those do not build either.
fn check_tools(build: &Build, scratch: &Path) -> anyhow::Result<()> {
    let trial = || {
        let mut clang = clang();
        clang.arg("-o").arg(scratch.join("trial"));
        clang
    };

    let c = "#include <stdio.h>\nint main(void) { return puts(\"\"); }\n";
    if !compiles(&mut trial(), "c", c)? {
        bail!(install_hint(
            "clang cannot build for WASI: its linker, C library or runtime is missing",
            C_PACKAGES
        ));
    }

    let cpp = "#include <new>\nint main() { delete new int; }\n";
    if build.has_cpp && !compiles(trial().args(["-lc++", "-lc++abi"]), "c++", cpp)? {
        bail!(install_hint(
            "the C++ library for WASI is missing",
            CPP_PACKAGES
        ));
    }
    Ok(())
}

fn write_headers(directory: &Path) -> std::io::Result<()> {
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

/// Writes the headers and returns their directory. It prefers the user's cache to `scratch`,
/// because dependency files name the headers after this command has ended.
fn header_directory(scratch: &Path) -> anyhow::Result<PathBuf> {
    let variable = |name| {
        std::env::var_os(name)
            .map(PathBuf::from)
            .filter(|path| path.is_absolute())
    };
    let cache = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    let version = blake3::hash(format!("{HEADERS:?}").as_bytes()).to_hex();
    if let Some(cache) = cache {
        let directory = cache.join(format!("turno/include-{}", &version[..12]));
        if write_headers(&directory).is_ok() {
            return Ok(directory);
        }
    }

    write_headers(scratch).context("cannot write mpi.h")?;
    Ok(scratch.to_owned())
}

/// Returns whether the C++ library is installed. Object files do not say what their language was,
/// so that library is linked whenever it exists.
fn has_cpp_library() -> bool {
    let output = clang()
        .arg("-print-file-name=libc++abi.a")
        .stderr(Stdio::null())
        .output();
    output.is_ok_and(|output| output.stdout.starts_with(b"/"))
}

pub fn main(CcArgs { args }: CcArgs) -> Status {
    let build = Build::parse(args);
    let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
    if build.wants_threads {
        print::note(
            "turno cc",
            "warning: a guest has one thread, so -fopenmp is left out",
        );
    }

    let headers = header_directory(scratch.path())?;
    let mut command = clang();
    // This is the first include directory, so that it wins over another MPI in the user's flags.
    command.arg("-I").arg(&headers);
    if build.has_input && !build.stops_before_link {
        let runtime = compile_runtime(&build, &headers, scratch.path())?;
        command.arg(LINK_FLAGS);
        if !build.has_debug_info {
            command.arg("-Wl,--strip-debug");
        }
        command.arg(runtime).args(&build.args);
        command.args(LIBRARIES.split_whitespace());
        if build.has_cpp || has_cpp_library() {
            command.args(["-lc++", "-lc++abi"]);
        }
    } else {
        command.args(&build.args);
    }

    let status = command.status();
    if !status.as_ref().is_ok_and(|status| status.success()) {
        check_tools(&build, scratch.path())?;
    }
    let status = status.context("cannot run clang")?;
    Ok(crate::exit::shell_status(status))
}

/// Compiles [`RUNTIME`], and returns the path of the object file.
fn compile_runtime(build: &Build, headers: &Path, scratch: &Path) -> anyhow::Result<PathBuf> {
    let object = scratch.join("turno.o");
    let mut command = clang();
    command.args(["-c", "-O2", "-mbulk-memory"]);
    command.arg("-I").arg(headers).arg("-o").arg(&object);
    if !compiles(&mut command, "c", &(SOURCES.concat() + LIBC))? {
        check_tools(build, scratch)?;
        bail!(
            "this clang cannot compile turno's runtime for guests; clang 14 and wasi-libc of Debian 12 can"
        );
    }
    Ok(object)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_options_value_is_no_input_and_the_hosts_options_are_left_out() {
        let read = |line: &str| Build::parse(line.split(' ').map(Into::into).collect());
        let build = read("-march=native -o -c -I x.cpp -lmpi -pthread a.c -lm");
        assert_eq!(build.args, ["-o", "-c", "-I", "x.cpp", "a.c", "-lm"]);
        assert!(build.has_input && !build.has_cpp && !build.stops_before_link);
        assert!(matches!(
            read("-g -c a.cc"),
            Build {
                has_cpp: true,
                stops_before_link: true,
                has_debug_info: true,
                ..
            }
        ));
        assert!(!read("--version").has_input);
    }
}
