//! The head: the daemon that owns the cluster's state and serves the API and the portal.
//!
//! A request goes down these layers, and imports point the same way:
//!
//! | module | owns |
//! | --- | --- |
//! | [`proxy`] | browsers' requests to apps, which pass the portal and the API by |
//! | [`web`] | the portal, which calls the API inside this process |
//! | [`api`] | HTTP: each handler parses a request, calls one service and formats the answer |
//! | `services` | what can be done and by whom: jobs, nodes, users, the desk, files and so on |
//! | `event_loop` | the one task that changes the cluster's state, and commits before it answers |
//!
//! [`Head`] starts the event loop and the services, after the checks in `startup`. [`doctor`]
//! examines an installation whether or not a head is running.
pub mod api;
mod blob_cache;
mod build_script;
pub mod doctor;
mod event_loop;
mod head;
mod job_view;
mod policy_files;
mod problems;
pub mod proxy;
mod services;
mod startup;
mod time_zone;
pub mod web;

pub use self::head::{Head, RunningHead, is_transient};
pub use self::policy_files::{PolicyFileError, read_policy_directory};
pub use self::services::configuration::read_configuration_again;
