//! Checks that a run's output can be written, and appends the line that says why it ended.
//!
//! Both are done in a child that has become the run's owner.

use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use nix::unistd::Pid;
use turno_model::bytes::ByteString;
use turno_model::link::Launch;
use turno_model::outcome::{Outcome, OutputFault};
use turno_sys::files::{Access, TaskFiles};
use turno_sys::identity::UnixIdentity;

use super::container::{JoinError, JoinTarget};
use super::fork::fork;
use super::output_check;

const PERIOD_MIN: Duration = Duration::from_secs(2);
const PERIOD_MAX: Duration = Duration::from_secs(30);

/// The checks of one run's output files.
pub struct OutputWatch {
    owner: UnixIdentity,
    /// The namespaces of the run's view, in which its paths must be opened.
    pub namespaces: Vec<OwnedFd>,
    guest_directories: Vec<ByteString>,
    is_sandboxed: bool,
    error_file: Option<ByteString>,
    /// The inode of the error file that the run opened. A later run of the job may have replaced
    /// that file.
    pub error_inode: Option<u64>,
    /// The files to check. A guest has none here, since its runner sees each write fail.
    checked_files: Vec<ByteString>,
    began: Instant,
    pub check_at: Option<Instant>,
    child: Option<Pid>,
    /// Whether the child appends the last line.
    is_appending: bool,
    /// When the last line had been appended.
    pub appended_at: Option<Instant>,
    pub fault: Option<OutputFault>,
}

impl OutputWatch {
    pub fn new(launch: &Launch, owner: UnixIdentity, is_native: bool) -> Self {
        // The paths of a step with a launcher are not yet filled in for its tasks.
        let streams = launch.ranks.is_none().then_some(&launch.task.streams);
        let checked_files = match streams {
            Some(streams) if is_native => streams.written_files(),
            _ => Vec::new(),
        };
        let began = Instant::now();
        Self {
            owner,
            namespaces: Vec::new(),
            guest_directories: launch.task.guest_folders(),
            is_sandboxed: launch.task.sandboxed,
            error_file: streams.and_then(|streams| streams.error_file()).cloned(),
            error_inode: None,
            check_at: (!checked_files.is_empty()).then(|| began + PERIOD_MIN),
            checked_files,
            began,
            child: None,
            is_appending: false,
            appended_at: None,
            fault: None,
        }
    }

    /// Starts a check if one is due and the last has ended. Returns whether it started a child.
    pub fn check_if_due(&mut self, now: Instant) -> bool {
        if self.check_at.take_if(|at| *at <= now).is_none() || self.fault.is_some() {
            return false;
        }
        self.check_at = Some(now + ((now - self.began) / 20).clamp(PERIOD_MIN, PERIOD_MAX));
        self.child.is_none() && self.start_child(None)
    }

    /// Starts the child that appends the run's last line and makes the last check. Returns whether
    /// it started one.
    pub fn finish(&mut self, last_line: Option<String>) -> bool {
        self.check_at = None;
        let last_line = if self.error_file.is_some() {
            last_line
        } else {
            None
        };
        if last_line.is_none() && self.checked_files.is_empty() {
            return false;
        }
        self.is_appending = last_line.is_some();
        self.start_child(last_line)
    }

    fn start_child(&mut self, line: Option<String>) -> bool {
        let work = |joined: Result<(), JoinError>| {
            if joined.is_err() || self.owner.assume().is_err() {
                return 1;
            }
            let files = &TaskFiles::new(
                &self.guest_directories,
                self.is_sandboxed,
                &[&self.owner.home],
            );
            if let Some(line) = line
                && let Some(path) = &self.error_file
            {
                _ = self.append(files, path, &line);
            }
            let fault = self
                .checked_files
                .iter()
                .find_map(|path| output_check::check(files, path.path()));
            output_check::exit_code(fault)
        };
        let target = JoinTarget {
            namespaces: &self.namespaces,
            ..JoinTarget::default()
        };
        self.child = fork(&target, &[], work).ok();
        self.child.is_some()
    }

    /// Appends a line to the error file, unless that is no longer the file that the run opened.
    fn append(&self, files: &TaskFiles, path: &ByteString, line: &str) -> std::io::Result<()> {
        let mut file = files.open(
            path.path(),
            Access::Append,
            libc::O_NONBLOCK | libc::O_NOCTTY,
        )?;
        let inode = file.metadata()?.ino();
        if self.error_inode.is_some_and(|opened| opened != inode) {
            return Ok(());
        }
        file.write_all(line.as_bytes())
    }

    /// Takes the result if the process was this watch's child, and returns whether it was.
    pub fn child_ended(&mut self, pid: Pid, outcome: &Outcome) -> bool {
        let is_child = self.child.take_if(|child| *child == pid).is_some();
        if is_child {
            self.fault = self.fault.or(output_check::fault_of(outcome.exit_code));
            if self.is_appending {
                self.appended_at = Some(Instant::now());
            }
        }
        is_child
    }
}
