//! Builds C and C++ programs as WASI guests that give their native results. This is `turno cc`.
//!
//! clang compiles each source for wasm64, against the toolchain's libraries. The objects are linked,
//! and the module is then rewritten for wasm32.
//!
//! | module or directory | owns |
//! | --- | --- |
//! | `options` | reading gcc's options |
//! | `compile`, `link` | running clang and the linker |
//! | `formats` | correcting the conversions of `printf` |
//! | `lower` | the rewriting |
//! | [`mpi_files`], `runtime/` | `mpi.h`, and the guest's side of MPI |
//! | [`toolchain`], `toolchain/` | finding and building the C, C++ and OpenMP libraries |

mod compile;
mod formats;
mod link;
mod lower;
pub mod mpi_files;
mod options;
pub mod toolchain;

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

use crate::compile::Compiler;
pub use crate::lower::LowerError;
pub use crate::options::Language;
use crate::options::{Invocation, LinkArgument};
use crate::toolchain::{Toolchain, ToolchainError};

/// Why a build has failed.
#[derive(Debug, thiserror::Error)]
pub enum BuildError {
    /// The compiler or the linker has printed the cause.
    #[error("the build failed")]
    Reported,
    #[error(transparent)]
    Toolchain(#[from] ToolchainError),
    #[error("a guest is one program, so {0} cannot be used")]
    SharedLibrary(String),
    #[error("the output {} is also an input; give another name after -o", .0.display())]
    OutputIsInput(PathBuf),
    #[error(transparent)]
    Lower(#[from] LowerError),
    #[error("cannot write {}", .0.display())]
    Write(PathBuf, #[source] io::Error),
    #[error("cannot use a temporary directory")]
    Scratch(#[from] io::Error),
}

/// Does what gcc or g++ would do with these arguments, for a guest.
pub fn build(language: Language, arguments: Vec<OsString>) -> Result<(), BuildError> {
    let invocation = Invocation::parse(arguments)?;
    let scratch = tempfile::tempdir()?;
    let compiler = Compiler::new(Toolchain::find()?, language, scratch.path())?;
    if invocation.links() || invocation.output.is_some() {
        invocation.check_output()?;
    }
    if !invocation.links() && !invocation.makes_objects() {
        return compiler.run_unchanged(&invocation);
    }

    let mut linker = link::Linker::new(&compiler, scratch.path());
    let mut has_failed = false;
    for (position, argument) in invocation.link_arguments.iter().enumerate() {
        match argument {
            LinkArgument::Source(source) => {
                let object = if invocation.links() {
                    scratch.path().join(format!("{position}.o"))
                } else {
                    invocation.object_of(source)
                };
                // Like gcc, go on to report the errors in every file.
                match compiler.compile(&invocation, source, &object) {
                    Err(BuildError::Reported) => has_failed = true,
                    result => result?,
                }
                linker.add_object(object, &source.path);
            }
            LinkArgument::Other(argument) => linker.add_argument(argument),
        }
    }
    if has_failed {
        return Err(BuildError::Reported);
    }
    if invocation.links() {
        linker.link(invocation.program())?;
    }
    Ok(())
}
