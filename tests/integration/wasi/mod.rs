//! Tests the WASI sandbox.

mod cc;
mod files;
mod guests;
mod isolation;
mod mpi;
mod names;
mod ranks;
mod scripts;
