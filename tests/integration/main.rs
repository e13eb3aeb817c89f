//! turno as its users meet it: real daemons, real commands and real jobs.
//!
//! Tests that need root or an outside program are `#[ignore]`d, so that `cargo test` passes with
//! Rust alone. `tests/run` provides what they need and runs them too.

mod access;
mod accounting;
mod audit;
mod bridges;
mod browser;
mod cc;
mod conformance;
mod crashes;
mod daemons;
mod database;
mod doctor;
mod forbidden;
mod full;
mod fuzzing;
mod gpus;
mod history;
mod http;
mod installing;
mod jobs;
mod joining;
mod lab;
mod laptop;
mod limits;
mod mail;
mod mail_in;
mod manual;
mod monitoring;
mod mpi;
mod people;
mod pilots;
mod portal;
mod post;
mod postgres;
mod ruled;
mod rules;
mod sandbox;
mod scheduling;
mod site;
mod srun;
mod standby;
mod steps;
mod terminals;
mod tickets;
mod tls_proxy;
mod uploads;
mod users;
mod vm;
mod wasi;
mod wasi_mpi;
