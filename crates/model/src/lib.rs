//! The data types that turno's other crates share: ids, requests, states, configuration and
//! messages. Nothing here does I/O.
//!
//! | subject | modules |
//! | --- | --- |
//! | what a job requests | [`submission`], [`spec`], [`request`], [`shards`], [`mod@array`], [`constraint`], [`dependency`], [`environment`], [`image`] |
//! | a job's life | [`job`], [`running`], [`step`], [`task_setup`], [`binding`], [`outcome`], [`app`] |
//! | usage and priority | [`scheduling`], [`accounting`], [`next_action`], [`usage_slice`], [`plot`], [`task_usage`], [`live_usage`] |
//! | nodes | [`cpu_layout`], [`health`], [`joined_node`], [`pilot`], [`reservation`], [`announcement`] |
//! | messages between processes | [`link`], [`stream`], [`files`] |
//! | people and rules | [`people`], [`policy`], [`audit`], [`sign_in`], [`login`] |
//! | the help desk | [`ticket`], [`mail`] |
//! | the HTTP API | [`routes`], [`view`], [`summary`], [`paging`], [`problem`] |
//! | operating a cluster | [`config`], [`config_error`], [`database`], [`stored`], [`doctor`] |
//! | building blocks | [`ids`], [`limits`], [`bytes`], [`text`], [`interned`] |
//!
//! The serialised names of fields and variants are formats: the database, the link to the workers
//! and the API all depend on them. To rename one in the code, keep its old name with
//! `#[serde(rename)]`; `tests/formats/README.md` has the rules. The doc comments of types that
//! derive `ToSchema` are also the descriptions in the OpenAPI document.

pub mod accounting;
pub mod announcement;
pub mod app;
pub mod array;
pub mod audit;
pub mod binding;
pub mod bytes;
pub mod committee;
pub mod config;
pub mod config_error;
pub mod constraint;
pub mod cpu_layout;
pub mod database;
pub mod dependency;
pub mod doctor;
pub mod environment;
pub mod files;
mod gpu_options;
pub mod health;
pub mod ids;
pub mod image;
pub mod interned;
pub mod job;
pub mod joined_node;
pub mod limits;
pub mod link;
pub mod live_usage;
pub mod login;
mod macros;
pub mod mail;
pub mod next_action;
pub mod outcome;
pub mod paging;
pub mod people;
pub mod pilot;
pub mod plot;
pub mod policy;
pub mod problem;
pub mod request;
pub mod reservation;
mod resources;
pub mod routes;
mod running;
pub mod scheduling;
pub mod shards;
pub mod sign_in;
pub mod spec;
pub mod step;
pub mod stored;
pub mod stream;
pub mod submission;
pub mod summary;
pub mod task_setup;
pub mod task_usage;
pub mod text;
pub mod ticket;
pub mod usage_slice;
pub mod view;

/// Returns whether a value is its type's default. With `skip_serializing_if`, it keeps stored jobs
/// and long listings small.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
