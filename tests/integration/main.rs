//! turno as its users meet it: real daemons, real commands and real jobs.
//!
//! Tests that need root or an outside program are `#[ignore]`d, so that `cargo test` passes with
//! Rust alone. `tests/run` provides what they need and runs them too.

mod accounting;
mod conformance;
mod crashes;
mod daemons;
mod full;
mod http;
mod jobs;
mod lab;
mod mail;
mod scheduling;
mod srun;
mod users;
mod wasi;
