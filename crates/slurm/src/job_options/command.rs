//! The options that affect `sbatch`, `srun` or `salloc` itself rather than the job.

use std::time::Duration;

use turno_model::bytes::ByteString;
use turno_model::ids::{JobId, JobSelector};
use turno_model::task_setup::X11Nodes;

use crate::getopt::ParsedOption;
use crate::{InputError, values};

/// The options that affect the command itself rather than the job.
#[derive(Default)]
pub struct CommandOptions {
    pub wrap: Option<ByteString>,
    pub upload: Option<ByteString>,
    pub job_id: Option<JobId>,
    pub wait: bool,
    pub parsable: bool,
    pub quiet: bool,
    pub json: bool,
    pub local: bool,
    pub label: bool,
    pub pty: bool,
    pub no_shell: bool,
    /// Whether `--mpi=list` was given.
    pub lists_mpi: bool,
    pub kill_on_bad_exit: Option<bool>,
    /// The signal that `salloc` sends to its command if the job ends first.
    pub kill_command: Option<u8>,
    /// How long to wait for resources before giving up.
    pub immediate: Option<Duration>,
    /// How long the other tasks may run after the first has ended. Zero means no limit.
    pub wait_after_first_exit: Option<Duration>,
    pub multi_prog: bool,
    pub x11: Option<X11Nodes>,
    /// The file that lists the nodes to run on.
    pub node_file: Option<ByteString>,
    /// The file that lists the nodes to avoid.
    pub exclude_file: Option<ByteString>,
    /// Whether the list of nodes gives the node of each task.
    pub is_arbitrary: Option<bool>,
    /// The names of the resource limits to pass on. `None` passes all.
    pub propagate: Option<Vec<String>>,
}

impl CommandOptions {
    /// Takes whatever a script or a variable may set, and is unset here, from `fallback`.
    pub(super) fn fill_from(&mut self, fallback: Self) {
        self.wait |= fallback.wait;
        self.parsable |= fallback.parsable;
        self.quiet |= fallback.quiet;
        self.label |= fallback.label;
        self.kill_on_bad_exit = self.kill_on_bad_exit.or(fallback.kill_on_bad_exit);
        self.kill_command = self.kill_command.or(fallback.kill_command);
        self.immediate = self.immediate.or(fallback.immediate);
        self.wait_after_first_exit = self
            .wait_after_first_exit
            .or(fallback.wait_after_first_exit);
        self.x11 = self.x11.or(fallback.x11);
        self.is_arbitrary = self.is_arbitrary.or(fallback.is_arbitrary);
        self.node_file = self.node_file.take().or(fallback.node_file);
        self.exclude_file = self.exclude_file.take().or(fallback.exclude_file);
        self.propagate = self.propagate.take().or(fallback.propagate);
    }

    /// Applies an option of the command itself. Returns false for any other option.
    pub(super) fn apply(&mut self, option: &ParsedOption) -> Result<bool, InputError> {
        match option.opt.name() {
            "wrap" => self.wrap = Some(option.value.clone()),
            "upload" => self.upload = Some(option.value.clone()),
            "jobid" => self.job_id = Some(option.parse(str::parse::<JobSelector>)?.id),
            // The `--wait` of `srun` has a value, and that of `sbatch` has none.
            "wait" if option.opt.takes_value() => {
                self.wait_after_first_exit = Some(option.parse(parse_seconds)?)
            }
            "wait" => self.wait = true,
            "immediate" if option.value.is_empty() => self.immediate = Some(Duration::ZERO),
            "immediate" => self.immediate = Some(option.parse(parse_seconds)?),
            "multi-prog" => self.multi_prog = true,
            "x11" => self.x11 = Some(option.parse(parse_x11_nodes)?),
            "parsable" => self.parsable = true,
            "quiet" => self.quiet = true,
            "json" => self.json = true,
            "local" => self.local = true,
            "label" => self.label = true,
            "pty" => self.pty = true,
            "no-shell" => self.no_shell = true,
            "kill-on-bad-exit" => self.kill_on_bad_exit = Some(*option.value != *b"0"),
            "kill-command" if option.value.is_empty() => {
                self.kill_command = Some(libc::SIGHUP as u8)
            }
            "kill-command" => self.kill_command = Some(option.parse(values::parse_signal)?),
            // The command has answered these before it applies any option.
            "help" | "version" => {}
            _ => return Ok(false),
        }
        Ok(true)
    }
}

fn parse_seconds(text: &str) -> Result<Duration, InputError> {
    match text.parse::<u32>() {
        Ok(seconds) => Ok(Duration::from_secs(seconds.into())),
        Err(_) => Err(InputError::new("write a number of seconds, like 60")),
    }
}

fn parse_x11_nodes(text: &str) -> Result<X11Nodes, InputError> {
    match text {
        "" => Ok(X11Nodes::All),
        "batch" => Ok(X11Nodes::First),
        _ => text
            .parse()
            .map_err(|_| InputError::new("write all, first or last")),
    }
}
