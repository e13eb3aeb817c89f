//! Builds C and C++ programs as WASI guests.

pub mod mpi_files;
pub mod toolchain;
