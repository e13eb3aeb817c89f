//! turno, a workload manager for the shared clusters of university labs.
//!
//! Programs talk to it through its commands and its HTTP API, so the library exports only the
//! entry point. `docs/architecture.md` explains the modules and the order in which they import.

mod api;
mod audit;
mod cli;
mod client;
mod desk;
mod head;
mod mail;
mod model;
mod os;
mod policy;
mod sched;
mod sim;
mod slurm;
mod store;
mod web;
mod why;
mod words;
mod worker;

pub use cli::main;
