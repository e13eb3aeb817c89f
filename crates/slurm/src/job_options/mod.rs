//! Turns the options of `sbatch`, `srun` and `salloc` into a submission.

mod command;
mod cpu_shape;
mod view;

use turno_model::bytes::ByteString;
use turno_model::request::{GpusPer, Memory, NodeChoice};
use turno_model::submission::Submission;
use turno_model::text;

pub use self::command::CommandOptions;
use crate::getopt::{Parsed, ParsedOption};
use crate::time::Clock;
use crate::{InputError, distribution, gres, hostlist, time, values};

/// The names of the resource limits that reach a job.
const PROPAGATED_LIMITS: [&str; 3] = ["STACK", "CORE", "NOFILE"];

/// The options from one source: a script, the environment or the command line.
#[derive(Default)]
pub struct JobOptions {
    pub submission: Submission,
    pub command: CommandOptions,
    pub warnings: Vec<String>,
    /// The option that set the memory, so that a second one can be refused.
    memory_option: Option<&'static str>,
}

impl JobOptions {
    /// Returns the options that a command line sets.
    pub fn from_parsed(parsed: &Parsed, clock: &Clock) -> Result<Self, InputError> {
        let mut options = Self::default();
        options.apply(parsed, clock)?;
        Ok(options)
    }

    /// Takes whatever these options leave unset from `fallback`.
    pub fn or(mut self, mut fallback: Self) -> Self {
        if self.submission.required_nodes.is_some() {
            fallback.command.node_file = None;
        }
        if self.submission.excluded_nodes.is_some() {
            fallback.command.exclude_file = None;
        }
        self.submission = self.submission.or(fallback.submission);
        self.command.fill_from(fallback.command);
        self.warnings.extend(fallback.warnings);
        self
    }

    /// Refuses a list of nodes that is in a file, unless `submission` has its content. Only a
    /// command can read the user's files.
    pub fn check_node_files(&self, submission: &Submission) -> Result<(), InputError> {
        let is_unread = (self.command.node_file.is_some() && submission.required_nodes.is_none())
            || (self.command.exclude_file.is_some() && submission.excluded_nodes.is_none());
        if is_unread {
            return Err(InputError::new(
                "only sbatch can read nodes from a file; name them in --nodelist or --exclude",
            ));
        }
        Ok(())
    }

    /// Applies a parsed command line or directive. A later option overrides an earlier one.
    pub fn apply(&mut self, parsed: &Parsed, clock: &Clock) -> Result<(), InputError> {
        self.warnings.extend_from_slice(&parsed.warnings);
        for option in &parsed.options {
            let is_known = self.apply_resource_option(option)?
                || self.apply_node_option(option)?
                || cpu_shape::apply(&mut self.submission, option)?
                || self.apply_queue_option(option, clock)?
                || self.apply_environment_option(option)?
                || view::apply(&mut self.submission, option)?
                || self.apply_step_option(option)?
                || self.command.apply(option)?;
            if !is_known {
                let name = option.opt.name();
                return Err(InputError::new(format!("--{name} cannot be used here")));
            }
        }
        Ok(())
    }

    /// Applies an option that sets the job's size. Returns false for any other option.
    fn apply_resource_option(&mut self, option: &ParsedOption) -> Result<bool, InputError> {
        let job = &mut self.submission;
        let count = || option.parse(values::parse_count);
        let gpus = |per| option.parse(|text| values::parse_gpus(text, per));
        match option.opt.name() {
            "nodes" => job.nodes = Some(option.parse(values::parse_node_count)?),
            "ntasks" => job.tasks = Some(count()?),
            "ntasks-per-node" => job.tasks_per_node = Some(count()?),
            "cpus-per-task" => job.cpus_per_task = Some(count()?),
            "cpus-per-gpu" => job.cpus_per_gpu = Some(count()?),
            "mincpus" => job.cpus_per_node_min = Some(count()?),
            "mem" => self.set_memory(option, Memory::MibPerNode)?,
            "mem-per-cpu" => self.set_memory(option, Memory::MibPerCpu)?,
            "mem-per-gpu" => self.set_memory(option, Memory::MibPerGpu)?,
            "tmp" => job.scratch_mib = Some(option.parse(values::parse_memory_mib)?),
            "gres" => {
                let gres = option.parse(gres::parse)?;
                job.gpus_per_node = gres.gpus.or(job.gpus_per_node.take());
                job.gres = Some(gres.others);
            }
            "licenses" => job.licenses = Some(option.parse(gres::parse_licenses)?),
            "ntasks-per-gpu" => job.tasks_per_gpu = Some(count()?),
            "gpus" => job.gpus_in_all = Some(gpus(GpusPer::Job)?),
            "gpus-per-node" => job.gpus_per_node = Some(gpus(GpusPer::Node)?),
            "gpus-per-task" => job.gpus_per_task = Some(gpus(GpusPer::Task)?),
            "gpu-memory" => job.gpu_memory_mib = Some(option.parse(values::parse_memory_mib)?),
            "overcommit" => job.overcommit = Some(true),
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Applies an option that chooses among nodes. Returns false for any other option.
    fn apply_node_option(&mut self, option: &ParsedOption) -> Result<bool, InputError> {
        let job = &mut self.submission;
        let command = &mut self.command;
        let is_file = option.value.contains(&b'/');
        match option.opt.name() {
            "nodefile" => command.node_file = Some(option.value.clone()),
            "nodelist" if is_file => command.node_file = Some(option.value.clone()),
            "nodelist" => {
                job.required_nodes = Some(option.parse(hostlist::expand_with_repeats)?);
                command.node_file = None;
            }
            "exclude" if is_file => command.exclude_file = Some(option.value.clone()),
            "exclude" => {
                job.excluded_nodes = Some(option.parse(hostlist::expand_node_names)?);
                command.exclude_file = None;
            }
            "prefer" if option.value.is_empty() => job.preference = None,
            "prefer" => job.preference = Some(option.parse(str::parse)?),
            "use-min-nodes" => job.node_choice = Some(NodeChoice::Fewest),
            "spread-job" => job.node_choice = Some(NodeChoice::Most),
            "clusters" => job.clusters = Some(values::owned_items(&option.text())),
            "constraint" if option.value.is_empty() => job.constraint = None,
            "constraint" => job.constraint = Some(option.parse(str::parse)?),
            "exclusive" => {
                match &*option.text() {
                    "" => {}
                    scope @ ("user" | "mcs") => self.warnings.push(format!(
                        "--exclusive={scope} takes whole nodes in turno, as --exclusive does"
                    )),
                    _ => return Err(option.invalid("write --exclusive alone")),
                }
                job.exclusive = Some(true);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Applies an option that says when and under what terms the job runs, or who is told about it.
    /// Returns false for any other option.
    fn apply_queue_option(
        &mut self,
        option: &ParsedOption,
        clock: &Clock,
    ) -> Result<bool, InputError> {
        let job = &mut self.submission;
        match option.opt.name() {
            "job-name" => job.name = Some(option.text()),
            "comment" => job.comment = Some(option.text()),
            "partition" => {
                job.partitions = Some(values::items(&option.text()).map(Into::into).collect())
            }
            "account" => job.account = Some(option.text()),
            "qos" => job.qos = Some(option.text()),
            "reservation" => job.reservation = Some(option.text()),
            "time" => job.time_limit_s = Some(option.parse(time::parse_limit)?),
            "begin" => job.begin = Some(option.parse(|text| time::parse_moment(text, clock))?),
            "time-min" => job.time_min_s = Some(option.parse(time::parse_limit)?),
            "deadline" => {
                job.deadline = Some(option.parse(|text| time::parse_moment(text, clock))?)
            }
            "ignore-pbs" => job.ignore_pbs = Some(true),
            "array" => job.array = Some(option.parse(str::parse)?),
            "dependency" => job.dependency = Some(option.parse(str::parse)?),
            "kill-on-invalid-dep" => {
                job.cancel_if_unsatisfiable = Some(option.parse(values::parse_yes)?)
            }
            "hold" => job.hold = Some(true),
            "nice" => job.nice = Some(option.parse(values::parse_nice)?),
            "requeue" => job.requeue = Some(true),
            "no-requeue" => job.requeue = Some(false),
            "test-only" => job.test_only = Some(true),
            "signal" => job.warning = Some(option.parse(values::parse_warning)?),
            "mail-user" => job.mail_to = Some(values::owned_items(&option.text())),
            "mail-type" => {
                let types = job.mail_on.get_or_insert_default();
                for word in option.parse(|list| values::parse_mail_types(list, types))? {
                    let word = text::shorten(&word, 80);
                    self.warnings
                        .push(format!("--mail-type: {word} is no event, and is ignored"));
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Applies an option that sets the job's files, variables or isolation. Returns false for any
    /// other option.
    fn apply_environment_option(&mut self, option: &ParsedOption) -> Result<bool, InputError> {
        let job = &mut self.submission;
        match option.opt.name() {
            "chdir" => job.chdir = Some(option.value.clone()),
            "input" => job.input = Some(stream_file(option)),
            "output" => job.output = Some(stream_file(option)),
            "error" => job.error = Some(stream_file(option)),
            "open-mode" => job.append = Some(option.parse(parse_is_append)?),
            "export" => job.export = Some(option.text()),
            "get-user-env" => job.login_environment = Some(true),
            "propagate" => self.set_propagated_limits(&option.text().to_ascii_uppercase()),
            "private-tmp" => job.private_tmp = Some(true),
            "no-network" => job.no_network = Some(true),
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Applies an option that says how tasks are launched. Returns false for any other option.
    fn apply_step_option(&mut self, option: &ParsedOption) -> Result<bool, InputError> {
        let job = &mut self.submission;
        match option.opt.name() {
            "distribution" => {
                let distribution = option.parse(distribution::parse)?;
                job.plane = Some(distribution.plane);
                job.socket_order = distribution.socket_order;
                job.pack = distribution.pack;
                self.command.is_arbitrary = Some(distribution.is_arbitrary);
            }
            "unbuffered" => job.unbuffered = Some(true),
            "overlap" => job.overlap = Some(true),
            "external-launcher" => job.external_launcher = Some(true),
            "relative" => {
                let parse = |text: &str| text.parse().map_err(|_| "write a number from 0 up");
                job.relative = Some(option.parse(parse)?);
            }
            "mpi" if *option.value == *b"list" => self.command.lists_mpi = true,
            "mpi" => job.mpi = Some(option.parse(values::parse_mpi)?),
            "cpu-bind" => job.cpu_bind = Some(option.parse(str::parse)?),
            "gpu-bind" => job.gpu_bind = Some(option.parse(str::parse)?),
            "exact" => job.exact = Some(true),
            "preserve-env" => job.preserve_env = Some(true),
            "task-prolog" => job.task_prolog = Some(option.value.clone()),
            "task-epilog" => job.task_epilog = Some(option.value.clone()),
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Applies `--propagate`, and warns of each limit that cannot be passed on.
    fn set_propagated_limits(&mut self, list: &str) {
        let mut names = Vec::new();
        for name in values::items(if list.is_empty() { "ALL" } else { list }) {
            match name {
                "ALL" => names.extend(PROPAGATED_LIMITS.map(str::to_owned)),
                "NONE" => {}
                _ if PROPAGATED_LIMITS.contains(&name) => names.push(name.to_owned()),
                _ => self.warnings.push(format!(
                    "--propagate={} has no effect in turno; set it with ulimit in the job",
                    text::shorten(name, 80)
                )),
            }
        }
        self.command.propagate = Some(names);
    }

    fn set_memory(
        &mut self,
        option: &ParsedOption,
        unit: fn(u64) -> Memory,
    ) -> Result<(), InputError> {
        let name = option.opt.name();
        if let Some(other) = self.memory_option.replace(name)
            && other != name
        {
            return Err(InputError::new(format!(
                "--{other} and --{name} both set the memory; keep one of them"
            )));
        }

        let memory = match option.parse(values::parse_memory_mib)? {
            0 => Memory::WholeNode,
            mib => unit(mib),
        };
        self.submission.memory = Some(memory);
        Ok(())
    }
}

/// Returns the file of `--input`, `--output` or `--error`, where `none` means `/dev/null`.
fn stream_file(option: &ParsedOption) -> ByteString {
    if *option.value == *b"none" {
        "/dev/null".into()
    } else {
        option.value.clone()
    }
}

/// Parses the value of `--open-mode`.
fn parse_is_append(text: &str) -> Result<bool, InputError> {
    match text.to_ascii_lowercase().as_str() {
        "append" | "a" => Ok(true),
        "truncate" | "t" => Ok(false),
        _ => Err(InputError::new("write append or truncate")),
    }
}
