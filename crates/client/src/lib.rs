//! The typed client of turno's HTTP API, for commands and workers.
//!
//! A [`Client`] has one method for each operation. It finds the head that is the leader, opens a
//! connection for each request, and retries while the head is unavailable. The routes that it calls
//! are described in `turno_model::routes`.
//!
//! | module | owns |
//! | --- | --- |
//! | `api/` | the methods of [`Client`], by subject |
//! | `connect` | the constructors, which decide where the head is |
//! | `transport` | sending a typed request and decoding its response |
//! | `retry` | which failures are retried, and for how long |
//! | `failover` | finding and following the leader among several heads |
//! | `address` | one connection to one head, and one HTTP exchange on it |
//! | [`remote`] | heads that are reached by URL |
//! | `saved_login` | the file that `turno login` writes |
//! | `error` | the error types |

mod address;
mod api;
mod connect;
mod error;
mod failover;
pub mod remote;
mod retry;
mod saved_login;
mod transport;

use std::ffi::OsString;
use std::sync::atomic::{AtomicBool, Ordering};

pub use self::api::{AttachEvent, AttachInput, JobQuery, JobServer, OutputQuery, StartedStep};
pub use self::error::{Error, LoginError};
use self::failover::Heads;
use self::retry::RetryForever;

/// A client of one cluster's API.
pub struct Client {
    heads: Heads,
    /// Whether a head is known to exist. If so, an outage is waited out and not reported at once.
    is_head_known_up: AtomicBool,
    /// Whether a head has served at this address before. If so, a command waits for it even if it
    /// has not answered yet.
    has_head_served_before: bool,
    /// The calls that are retried without a time limit. It is set inside a job, where giving up
    /// would fail the job's script.
    retry_forever: Option<RetryForever>,
}

impl Client {
    /// Returns whether a head is known to exist, usually because this client has connected to it.
    pub fn has_reached_head(&self) -> bool {
        self.is_head_known_up.load(Ordering::Relaxed)
    }
}

/// Returns an environment variable, treating an empty one as unset.
fn env_var(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}
