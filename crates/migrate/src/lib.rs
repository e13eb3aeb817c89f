//! Brings a Slurm cluster over to turno, for `turno migrate slurm`.
//!
//! Slurm is read through its commands and files, and is never changed. Whatever does not carry over
//! exactly is recorded in [`Notes`].
//!
//! | step | module | owns |
//! | --- | --- | --- |
//! | 1 | `slurm` | reads the configuration files and asks the daemons, which gives a [`Site`] |
//! | 2 | `convert` | turns a site into turno's files, people and reservations, without I/O |
//! | 3 | `files` | writes those files, and keeps the edits that were made to them |
//! | 4 | `state` | stores people, usage and reservations, and reserves Slurm's job ids |
//! | 5 | `history` | stores the jobs that have ended |
//!
//! Every step can be repeated. The database records what earlier runs brought over, in the same
//! transactions that stored it.

mod convert;
mod error;
mod files;
mod history;
mod notes;
mod slurm;
mod state;
#[cfg(test)]
mod tests;

pub use self::convert::{Conversion, convert};
pub use self::error::{Error, Result};
pub use self::files::{
    CONFIG_FILE, FileOutcome, check_state_directory, record_state_directory, write_files,
};
pub use self::history::Progress;
pub use self::notes::Notes;
pub use self::slurm::Site;
pub use self::slurm::commands::Commands;
pub use self::state::{Import, Summary, check_cluster};
