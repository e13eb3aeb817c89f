//! The methods of [`Client`](crate::Client), by subject.
//!
//! Most of them pass a route from `turno_model::routes` to the transport, with the retry policy
//! that is safe for it.

mod apps;
mod attach;
mod auth;
mod classes;
mod cluster;
mod desk;
mod files;
mod governance;
mod jobs;
mod link;
mod listing;
mod ports;

pub use self::attach::{AttachEvent, AttachInput};
pub use self::jobs::{OutputQuery, StartedStep};
pub use self::listing::JobQuery;
pub use self::ports::JobServer;
