//! The hidden commands that run inside jobs: a sandboxed script with its launches, the receiver of
//! `sbcast`, and the server of `turno ssh`.

pub mod launch;
pub mod receive;
pub mod script;
pub mod sshd;

use std::path::{Path, PathBuf};

use turno_model::bytes::ByteString;
use turno_model::environment::{SANDBOX_PREFIX, Variables};
use turno_sys::accounts;
use turno_sys::files::TaskFiles;

pub use super::jobs::srun::ranks;
use crate::submission;

/// Returns the job's variables. The worker passes them under a prefix, so that none of them can
/// influence the loader or a library.
pub fn job_variables() -> Variables {
    submission::environment()
        .into_iter()
        .filter_map(|(name, value)| Some((name.strip_prefix(SANDBOX_PREFIX)?.to_owned(), value)))
        .collect()
}

/// Returns the path of turno in the view that this process is in, if it is in one. In an image, the
/// process's own program is the node's loader.
pub fn program_in_view() -> Option<PathBuf> {
    let path = Path::new(turno_worker::VIEW_COMMANDS_PATH).join("turno");
    path.exists().then_some(path)
}

/// Returns a file opener that follows the sandbox's rules, for a process that has the job's
/// `variables`.
pub fn guarded_files(variables: &Variables) -> TaskFiles {
    let homes = protected_homes(variables);
    let homes: Vec<_> = homes.iter().map(ByteString::path).collect();
    TaskFiles::new(&[], true, &homes)
}

/// Returns the account's home directory, and the one that the job's `variables` name.
fn protected_homes(variables: &Variables) -> Vec<ByteString> {
    let account = accounts::by_uid(accounts::own_uid());
    let homes = account.home.iter().chain(variables.get("HOME"));
    homes.cloned().collect()
}
