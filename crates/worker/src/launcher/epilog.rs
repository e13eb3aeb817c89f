//! Runs a step's `--task-epilog` after each of its tasks.

use std::io::{PipeReader, Read};
use std::path::Path;
use std::time::{Duration, Instant};

use nix::unistd::Pid;
use turno_model::outcome::Outcome;
use turno_model::spec::Streams;
use turno_model::text::error_chain;
use turno_sys::identity::UnixIdentity;

use super::binding::note;
use crate::process_tree;
use crate::supervisor::container::JoinTarget;
use crate::supervisor::messages::Assignment;
use crate::supervisor::native::{self, StartOptions};

/// How long an epilog may run before it is killed.
const EPILOG_TIME_MAX: Duration = Duration::from_secs(30);

/// Returns what to start after a task, given what the task was started from. That is `None` if the
/// step has no epilog.
pub fn assignment_after(task: &Assignment) -> Option<Box<Assignment>> {
    let epilog = task.launch.ranks.as_ref()?.setup.epilog.clone()?;
    let mut assignment = Box::new(task.clone());
    assignment.launch.ranks = None;
    assignment.launch.task.argv = vec![epilog];
    assignment.launch.task.streams = Streams::default();
    Some(assignment)
}

struct Epilog {
    rank: u32,
    pid: Pid,
    status_pipe: PipeReader,
    /// When it is killed. `None` once it has been.
    kill_at: Option<Instant>,
}

/// The epilogs that are running.
#[derive(Default)]
pub struct Epilogs(Vec<Epilog>);

impl Epilogs {
    pub fn are_over(&self) -> bool {
        self.0.is_empty()
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.0.iter().filter_map(|epilog| epilog.kill_at).min()
    }

    /// Starts the epilog of a task that has ended.
    pub fn start(&mut self, rank: u32, assignment: &Assignment, identity: &UnixIdentity) {
        let options = StartOptions {
            target: JoinTarget::default(),
            inherited: None,
            has_terminal: false,
            reports_opening: false,
        };
        match native::start(assignment, identity, Path::new(""), None, &options) {
            Ok((pid, status_pipe)) => self.0.push(Epilog {
                rank,
                pid,
                status_pipe,
                kill_at: Some(Instant::now() + EPILOG_TIME_MAX),
            }),
            Err(error) => report_failure(rank, &error_chain(&error)),
        }
    }

    /// Handles the end of a process, if it is an epilog. A failure does not fail the step.
    pub fn on_exit(&mut self, pid: Pid, exit: &Outcome) {
        let Some(position) = self.0.iter().position(|epilog| epilog.pid == pid) else {
            return;
        };
        let mut epilog = self.0.swap_remove(position);
        let mut cause = String::new();
        _ = epilog.status_pipe.read_to_string(&mut cause);
        if epilog.kill_at.is_none() {
            cause = format!("it took more than {} seconds", EPILOG_TIME_MAX.as_secs());
        } else if cause.is_empty() {
            cause = format!("it ended with status {}", exit.shell_status());
        }
        if !exit.succeeded() {
            report_failure(epilog.rank, &cause);
        }
    }

    /// Kills the epilogs that have run for too long, with their process groups.
    pub fn kill_overdue(&mut self, now: Instant) {
        for epilog in &mut self.0 {
            if epilog.kill_at.take_if(|at| *at <= now).is_some() {
                process_tree::signal(Pid::from_raw(-epilog.pid.as_raw()), libc::SIGKILL);
            }
        }
    }
}

fn report_failure(rank: u32, cause: &str) {
    note(&format!(
        "warning: the --task-epilog of task {rank} failed: {cause}"
    ));
}
