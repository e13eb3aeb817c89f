//! Tests the WASI sandbox.

mod cc;
mod compiling;
mod course;
mod files;
mod guests;
mod isolation;
mod mpi;
mod names;
mod ranks;
mod scripts;
mod shell;
mod sources;
mod threads;
