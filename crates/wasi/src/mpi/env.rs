//! Prepares the runner's process for loading the MPI library, so that the job cannot control how the
//! library behaves.

use std::fs::File;
use std::os::fd::{IntoRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::{dup2_stderr, dup2_stdout};
use serde::{Deserialize, Serialize};
use turno_model::environment::Environment;

use super::error::InitError;
use super::peers;
use crate::broker_link::BrokerLink;

/// The job's variables that reach the library unchanged. Each only chooses among the node's
/// networks, by name. So does `UCX_TLS`, which is passed on after editing.
const PASSED_VARIABLES: [&str; 3] = ["UCX_NET_DEVICES", "FI_PROVIDER", "FI_TCP_IFACE"];

/// The variables that always have these values.
const FIXED_VARIABLES: [(&str, &str); 5] = [
    ("UCX_LOG_LEVEL", "error"),
    // UCX's error handling would replace Wasmtime's signal stack with a small one.
    ("UCX_HANDLE_ERRORS", "none"),
    // A runner cannot be traced, so its peers cannot read its memory or open its descriptors.
    ("UCX_POSIX_USE_PROC_LINK", "n"),
    ("FI_SHM_DISABLE_CMA", "1"),
    ("MPIR_CVAR_CH4_CMA_ENABLE", "0"),
];

/// The signals whose handlers are restored after the library has started.
const PRESERVED_SIGNALS: [libc::c_int; 7] = [
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGILL,
    libc::SIGFPE,
    libc::SIGHUP,
    libc::SIGINT,
    libc::SIGTERM,
];

/// A guest's rank in its step, and the number of ranks there. The launcher sends this to the runner.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct RankInfo {
    pub rank: u32,
    pub size: u32,
}

/// A rank's connection to the launcher's PMI server, through which the ranks find each other.
pub struct PmiConnection {
    pub rank_info: RankInfo,
    pub socket: OwnedFd,
}

/// What is the same for the MPI of all of a runner's guests.
#[derive(Clone)]
pub struct MpiSetup {
    /// The library that the site has configured, if it has.
    pub library_path: Option<PathBuf>,
    /// The broker, if the runner is in a sandbox.
    pub broker: Option<Arc<BrokerLink>>,
}

/// What the runner needs in order to load the library for a guest.
pub struct MpiEnv {
    pub setup: MpiSetup,
    /// `None` if the guest is the only rank of its world.
    pub pmi: Option<PmiConnection>,
    pub job_environment: Environment,
    /// The job's error stream, which gets whatever the library prints.
    pub error_file: File,
}

impl MpiEnv {
    /// Prepares the process and calls `start`, which loads and starts the library. It gets the
    /// library's path, and a second descriptor of the PMI socket.
    ///
    /// The runner cannot run another guest afterwards.
    pub fn enter<T>(
        self,
        start: impl FnOnce(Option<PathBuf>, Option<UnixStream>) -> Result<T, InitError>,
    ) -> Result<T, InitError> {
        // UCX reads `ucx.conf` in the working directory. A guest can write that file, and it can
        // name code to load.
        std::env::set_current_dir("/")?;
        dup2_stdout(&self.error_file)?;
        dup2_stderr(&self.error_file)?;
        // Over TCP there is a socket for each peer.
        let (_, hard_limit) = getrlimit(Resource::RLIMIT_NOFILE)?;
        setrlimit(Resource::RLIMIT_NOFILE, hard_limit, hard_limit)?;

        let mut variables = library_variables(&self.job_environment);
        let mut pmi_socket = None;
        if let Some(PmiConnection { rank_info, socket }) = self.pmi {
            pmi_socket = Some(UnixStream::from(socket.try_clone()?));
            variables.push(("PMI_RANK", rank_info.rank.to_string()));
            variables.push(("PMI_SIZE", rank_info.size.to_string()));
            variables.push(("PMI_FD", socket.into_raw_fd().to_string()));
        }
        for (name, value) in variables {
            // SAFETY: no other thread reads the environment. The runner's other threads only wait
            // for this one or for timers, or measure files.
            unsafe { std::env::set_var(name, value) };
        }

        if let Some(broker) = &self.setup.broker {
            peers::describe(broker, pmi_socket.as_ref())?;
        }
        preserving_signal_handlers(|| start(self.setup.library_path, pmi_socket))
    }
}

/// Returns the environment variables to set for the library.
fn library_variables(job: &Environment) -> Vec<(&'static str, String)> {
    let transports = ucx_transports(plain_value(job, "UCX_TLS"));
    let mut variables = vec![("UCX_TLS", transports)];
    for name in PASSED_VARIABLES {
        if let Some(value) = plain_value(job, name) {
            variables.push((name, value.to_owned()));
        }
    }
    for (name, value) in FIXED_VARIABLES {
        variables.push((name, value.to_owned()));
    }
    variables
}

/// Returns the value of one of the job's variables, if it is only a short list of names.
fn plain_value<'a>(job: &'a Environment, name: &str) -> Option<&'a str> {
    let value = job.get(name)?;
    let is_allowed = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-.,:;^".contains(byte);
    if !(1..=256).contains(&value.len()) || !value.iter().all(is_allowed) {
        return None;
    }
    str::from_utf8(value).ok()
}

/// Returns the value for `UCX_TLS`: the transports that the job requests, without two of them.
///
/// `cma` reads another process's memory, and `posix` would leave files behind if a rank is killed.
fn ucx_transports(requested: Option<&str>) -> String {
    let requested = requested.unwrap_or("all");
    if requested.split(',').any(|name| name == "all") {
        return "^cma,posix".to_owned();
    }
    // A list that starts with `^` names the transports to leave out.
    if requested.starts_with('^') {
        return format!("{requested},cma,posix");
    }

    let transports: Vec<_> = requested
        .split(',')
        .map(|name| match name {
            "sm" | "shm" | "mm" | "posix" | "cma" => "sysv",
            _ => name,
        })
        .collect();
    transports.join(",")
}

/// Runs `work`, and then restores the handlers of [`PRESERVED_SIGNALS`].
///
/// Libraries take over the signals of faults for their backtraces, but Wasmtime needs them for a
/// guest's traps.
fn preserving_signal_handlers<T>(work: impl FnOnce() -> T) -> T {
    let saved = PRESERVED_SIGNALS.map(|signal| (signal, current_action(signal)));
    let result = work();
    for (signal, action) in saved {
        // SAFETY: `action` is what the kernel reported for this signal, so its handler is valid.
        unsafe { libc::sigaction(signal, &action, std::ptr::null_mut()) };
    }
    result
}

fn current_action(signal: libc::c_int) -> libc::sigaction {
    // SAFETY: all zeros is a valid `sigaction`, which means the default action.
    let mut action: libc::sigaction = unsafe { std::mem::zeroed() };
    // SAFETY: with a null new action the call changes nothing, and `action` is valid for writing.
    unsafe { libc::sigaction(signal, std::ptr::null(), &mut action) };
    action
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_choices_of_a_network_reach_the_library() {
        let job = "LD_PRELOAD=x.so\0UCX_MODULE_DIR=.\0PMI_PORT=a:1\0FI_PROVIDER=../x\0\
            UCX_LOG_LEVEL=trace\0UCX_NET_DEVICES=mlx5_0:1\0UCX_TLS=self,sm\0";
        let variables = library_variables(&Environment(job.into()));
        let (passed, fixed) = variables.split_at(variables.len() - FIXED_VARIABLES.len());
        assert_eq!(
            passed,
            [
                ("UCX_TLS", "self,sysv".to_owned()),
                ("UCX_NET_DEVICES", "mlx5_0:1".to_owned())
            ]
        );
        assert!(fixed.contains(&("UCX_LOG_LEVEL", "error".to_owned())));
        assert_eq!(
            [None, Some("all"), Some("^tcp")].map(ucx_transports),
            ["^cma,posix", "^cma,posix", "^tcp,cma,posix"]
        );
    }
}
