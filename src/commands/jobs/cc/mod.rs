//! `turno cc` and `turno c++`: build C and C++ for the sandbox, as `mpicc` does for a node.

pub mod make;
pub mod toolchain;

use std::ffi::{OsStr, OsString};

use turno_cc::{BuildError, Language};

use crate::exit::Status;

/// The names under which the binary acts as a compiler for guests, when it is started through a link.
pub const COMPILER_NAMES: [(&str, Language); 8] = [
    ("cc", Language::C),
    ("gcc", Language::C),
    ("mpicc", Language::C),
    ("c++", Language::Cxx),
    ("g++", Language::Cxx),
    ("mpicxx", Language::Cxx),
    ("mpic++", Language::Cxx),
    ("mpiCC", Language::Cxx),
];

/// Build a C or C++ program as a WASI module
///
/// The program may use MPI, OpenMP and threads. This command takes gcc's options, so it works as CC
/// and CXX in a Makefile. It needs `turno toolchain install` first.
#[derive(clap::Args)]
#[command(
    arg_required_else_help = true,
    after_help = "Example:\n  turno cc -fopenmp heat.c -o heat.wasm"
)]
pub struct CcArgs {
    /// Files and options, as for gcc
    #[arg(
        trailing_var_arg = true,
        allow_hyphen_values = true,
        value_name = "ARGUMENT"
    )]
    pub args: Vec<OsString>,
}

/// Returns the language of the compiler that has this name.
pub fn language_of(program: &OsStr) -> Option<Language> {
    let (_, language) = COMPILER_NAMES.iter().find(|(name, _)| program == *name)?;
    Some(*language)
}

pub fn main(language: Language, args: Vec<OsString>) -> Status {
    match turno_cc::build(language, args) {
        Ok(()) => Ok(0),
        Err(BuildError::Reported) => Ok(1),
        Err(error) => Err(error.into()),
    }
}
