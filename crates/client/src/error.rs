//! The client's error types, and how its errors are classified for retries.

use std::io;
use std::path::PathBuf;

use turno_model::limits::HEADS_MAX;
use turno_model::problem::{Problem, ProblemKind};
use turno_model::text;

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Nothing accepts connections at the local socket.
    #[error("no head answers at {at} ({cause}); {}", advice_for_no_head(*was_expected))]
    NoHead {
        at: String,
        cause: io::Error,
        /// Whether the client waited for a head that it knew to exist.
        was_expected: bool,
    },
    /// A head on the network could not be reached.
    #[error("cannot reach the head at {at} ({cause}); {advice}")]
    Unreachable {
        at: String,
        cause: io::Error,
        advice: &'static str,
    },
    /// A head answered, but none is the leader. The request has had no effect.
    #[error("{0}")]
    NoLeader(String),
    /// The connection broke. The request may or may not have taken effect.
    #[error("the connection to the head broke: {0}")]
    Lost(String),
    /// The head accepted a request that changes nothing, and has not answered for so many seconds.
    #[error("the head has not answered for {0} seconds; try again later or tell an admin")]
    Silent(u64),
    /// The settings, the request or the response cannot be used, so a retry would not help.
    #[error("{0}")]
    Unusable(String),
    /// The head refused the request.
    #[error(transparent)]
    Problem(#[from] Problem),
}

/// Why a cluster's URL, or the login for it, cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum LoginError {
    #[error("write the cluster's URL like https://lab.example or https://lab.example:8443/turno")]
    InvalidUrl,
    #[error("a cluster has {HEADS_MAX} heads at most")]
    TooManyUrls,
    #[error("the variable TURNO_URL")]
    UrlVariable(#[source] Box<LoginError>),
    #[error("TURNO_URL needs TURNO_TOKEN, or a sign-in; run `turno login {url}`")]
    NoToken { url: String },
    #[error("HOME is not set, so there is no place for a sign-in")]
    NoHome,
    #[error("cannot read {}; run `turno logout --forget`, and sign in again", file.display())]
    Read {
        file: PathBuf,
        #[source]
        cause: io::Error,
    },
    #[error(transparent)]
    Write(Box<dyn std::error::Error + Send + Sync>),
    #[error("cannot delete {}", file.display())]
    Delete {
        file: PathBuf,
        #[source]
        cause: io::Error,
    },
    #[error(transparent)]
    Tls(#[from] turno_sys::http_client::Error),
}

fn advice_for_no_head(was_expected: bool) -> &'static str {
    if was_expected {
        "try again later or tell an admin; on a cluster of your own, start it with `turno up`"
    } else {
        "start one with `turno up`, set TURNO_HEAD to its socket, or sign in with `turno login URL`"
    }
}

impl Error {
    /// Returns whether the head refused the request with a problem of this kind.
    pub fn is(&self, kind: ProblemKind) -> bool {
        matches!(self, Self::Problem(problem) if problem.is(kind))
    }

    /// Returns whether the head is down or cannot work, as opposed to having refused the request.
    pub fn is_outage(&self) -> bool {
        self.is_unsent()
            || matches!(self, Self::Lost(_) | Self::Silent(_))
            || self.is(ProblemKind::Unavailable)
    }

    pub(crate) fn lost(cause: impl ToString) -> Self {
        Self::Lost(cause.to_string())
    }

    pub(crate) fn unusable(cause: LoginError) -> Self {
        Self::Unusable(text::error_chain(&cause))
    }

    /// Returns whether a restarting head would cause this error, unlike a wrong address or a lack
    /// of permission.
    pub(crate) fn looks_like_restart(&self) -> bool {
        use io::ErrorKind::{ConnectionRefused, ConnectionReset, NotFound, UnexpectedEof};

        match self {
            Self::NoHead { cause, .. } => matches!(cause.kind(), NotFound | ConnectionRefused),
            Self::Unreachable { cause, .. } => matches!(
                cause.kind(),
                ConnectionRefused | ConnectionReset | UnexpectedEof
            ),
            _ => false,
        }
    }

    /// Returns whether no part of the request has reached the leader.
    pub(crate) fn is_unsent(&self) -> bool {
        matches!(
            self,
            Self::NoHead { .. } | Self::Unreachable { .. } | Self::NoLeader(_)
        )
    }
}
