//! The messages between a runner and its broker.
//!
//! The broker sends one [`Setup`], and then a [`GuestOrder`] for each guest. While a guest runs, the
//! runner sends [`FromRunner`] messages, of which the broker believes nothing.

use std::fs::File;
use std::path::PathBuf;

use nix::fcntl::{AtFlags, renameat};
use nix::unistd::linkat;
use serde::{Deserialize, Serialize};
use turno_model::bytes::ByteString;
use turno_model::environment::Environment;
use turno_model::outcome::Outcome;
use turno_sys::path_guard::{GuardRules, Question};

use crate::isolation::{Directory, RootPlan};
use crate::mpi::RankInfo;

/// What all of a runner's guests have in common. It comes with the compiled program.
#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub grant: Grant,
    /// `None` on a machine that cannot build the sandbox.
    pub sandbox: Option<RootPlan>,
    pub mpi_library: Option<PathBuf>,
}

/// A guest's directories, and the rules for the files in them.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    /// The working directory, and then the mounts.
    pub preopens: Vec<Preopen>,
    pub rules: GuardRules,
}

/// A directory, with the path under which the guest sees it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Preopen {
    pub directory: Directory,
    pub guest_path: String,
}

/// One guest to run. It comes with its three streams, and a rank also with its PMI socket.
#[derive(Serialize, Deserialize)]
pub struct GuestOrder {
    pub argv: Vec<ByteString>,
    pub environment: Environment,
    pub umask: u32,
    pub memory_mib: u64,
    pub output_mib: u64,
    pub files_mib: u64,
    pub rank_info: Option<RankInfo>,
}

/// A message from a runner to its broker.
#[derive(Serialize, Deserialize)]
pub enum FromRunner {
    /// A question about the file that comes with it. The answer is a `bool`.
    Ask(Question),
    /// A call on two names, whose directories come with it and are on different mounts of the
    /// sandbox. The answer is 0 or an `errno`.
    AcrossMounts(PairCall, [String; 2]),
    /// A request for the process ids of the user's runners, among which are the guest's peers. The
    /// answer is a list.
    ListRunners,
    /// The guest has ended. If `is_last`, the runner cannot run another.
    Done { outcome: Outcome, is_last: bool },
    /// The runner has failed, with this message for the worker's log.
    Crashed(String),
}

/// A call that takes an old name and a new one.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum PairCall {
    Rename,
    Link,
}

impl PairCall {
    /// Makes the call. Each side is an open directory and one name in it.
    pub fn make(self, old: (&File, &str), new: (&File, &str)) -> nix::Result<()> {
        match self {
            Self::Rename => renameat(old.0, old.1, new.0, new.1),
            Self::Link => linkat(old.0, old.1, new.0, new.1, AtFlags::empty()),
        }
    }
}
