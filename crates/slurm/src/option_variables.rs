//! The environment variables that set the options of `sbatch`, `srun` and `salloc`.

use turno_model::bytes::ByteString;
use turno_model::environment::Variables;

use crate::getopt::{Grammar, Opt, Parsed};
use crate::job_options::JobOptions;
use crate::option_table::{SALLOC, SBATCH, SRUN};
use crate::time::Clock;
use crate::{InputError, variables};

/// The variables that one command reads.
pub struct OptionVariables {
    grammar: &'static Grammar,
    /// What precedes the suffixes in `tables`.
    prefix: &'static str,
    /// Each suffix, with the option that it sets. A later entry overrides an earlier one.
    tables: &'static [&'static [(&'static str, &'static str)]],
    /// Whole names, with their options, that those with the prefix override.
    fallbacks: &'static [(&'static str, &'static str)],
    /// Whole names, with their options, that override those with the prefix.
    overrides: &'static [(&'static str, &'static str)],
    /// The variables that Slurm reads, and that have no option and no effect here.
    ignored: &'static [&'static str],
}

/// The suffixes that all three commands have.
const SHARED: &[(&str, &str)] = &[
    ("ACCOUNT", "account"),
    ("ACCTG_FREQ", "acctg-freq"),
    ("BURST_BUFFER", "bb"),
    ("CLUSTERS", "clusters"),
    ("CONSTRAINT", "constraint"),
    ("CORE_SPEC", "core-spec"),
    ("CPUS_PER_GPU", "cpus-per-gpu"),
    ("DEBUG", "verbose"),
    ("DELAY_BOOT", "delay-boot"),
    ("EXCLUSIVE", "exclusive"),
    ("GPU_BIND", "gpu-bind"),
    ("GPU_FREQ", "gpu-freq"),
    ("GPUS", "gpus"),
    ("GPUS_PER_NODE", "gpus-per-node"),
    ("GPUS_PER_TASK", "gpus-per-task"),
    ("GRES", "gres"),
    ("GRES_FLAGS", "gres-flags"),
    ("HINT", "hint"),
    ("MEM_BIND", "mem-bind"),
    ("MEM_PER_CPU", "mem-per-cpu"),
    ("MEM_PER_GPU", "mem-per-gpu"),
    ("MEM_PER_NODE", "mem"),
    ("NETWORK", "network"),
    ("NO_KILL", "no-kill"),
    ("OVERCOMMIT", "overcommit"),
    ("PARTITION", "partition"),
    ("POWER", "power"),
    ("PROFILE", "profile"),
    ("QOS", "qos"),
    ("REQ_SWITCH", "switches"),
    ("RESERVATION", "reservation"),
    ("SIGNAL", "signal"),
    ("SPREAD_JOB", "spread-job"),
    ("THREAD_SPEC", "thread-spec"),
    ("THREADS_PER_CORE", "threads-per-core"),
    ("TIMELIMIT", "time"),
    ("USE_MIN_NODES", "use-min-nodes"),
    ("WAIT4SWITCH", "switches"),
    ("WCKEY", "wckey"),
];

/// The variables of NVIDIA's pyxis, which all three commands read.
const PYXIS: &[(&str, &str)] = &[
    ("PYXIS_CONTAINER_ENTRYPOINT", "container-entrypoint"),
    ("PYXIS_CONTAINER_ENTRYPOINT_LOG", "container-entrypoint-log"),
    ("PYXIS_CONTAINER_ENV", "container-env"),
    ("PYXIS_CONTAINER_IMAGE", "container-image"),
    ("PYXIS_CONTAINER_MOUNT_HOME", "container-mount-home"),
    ("PYXIS_CONTAINER_MOUNTS", "container-mounts"),
    ("PYXIS_CONTAINER_NAME", "container-name"),
    ("PYXIS_CONTAINER_READONLY", "container-readonly"),
    ("PYXIS_CONTAINER_REMAP_ROOT", "container-remap-root"),
    ("PYXIS_CONTAINER_SAVE", "container-save"),
    ("PYXIS_CONTAINER_WORKDIR", "container-workdir"),
    ("PYXIS_CONTAINER_WRITABLE", "container-writable"),
];

/// The variables with `SLURM_` that `sbatch` and `salloc` read too.
const GENERAL: &[(&str, &str)] = &[("SLURM_CLUSTERS", "clusters"), ("SLURM_HINT", "hint")];

pub const SBATCH_VARIABLES: OptionVariables = OptionVariables {
    grammar: &SBATCH,
    prefix: "SBATCH_",
    tables: &[
        SHARED,
        &[
            ("ARRAY_INX", "array"),
            ("BATCH", "batch"),
            ("CONTAINER", "container"),
            ("DISTRIBUTION", "distribution"),
            ("ERROR", "error"),
            ("EXPORT", "export"),
            ("GET_USER_ENV", "get-user-env"),
            ("IGNORE_PBS", "ignore-pbs"),
            ("INPUT", "input"),
            ("JOB_NAME", "job-name"),
            ("NO_REQUEUE", "no-requeue"),
            ("OPEN_MODE", "open-mode"),
            ("OUTPUT", "output"),
            ("REQUEUE", "requeue"),
            ("WAIT", "wait"),
            ("WAIT_ALL_NODES", "wait-all-nodes"),
        ],
    ],
    fallbacks: GENERAL,
    overrides: &[],
    ignored: &["SLURM_DEBUG_FLAGS", "SLURM_STEP_KILLED_MSG_NODE_ID"],
};

pub const SALLOC_VARIABLES: OptionVariables = OptionVariables {
    grammar: &SALLOC,
    prefix: "SALLOC_",
    tables: &[
        SHARED,
        &[
            ("BELL", "bell"),
            ("CONTAINER", "container"),
            ("IMMEDIATE", "immediate"),
            ("KILL_CMD", "kill-command"),
            ("NO_BELL", "no-bell"),
            ("WAIT_ALL_NODES", "wait-all-nodes"),
        ],
    ],
    fallbacks: GENERAL,
    overrides: &[],
    ignored: &["SLURM_DEBUG_FLAGS"],
};

pub const SRUN_VARIABLES: OptionVariables = OptionVariables {
    grammar: &SRUN,
    prefix: "SLURM_",
    tables: &[
        SHARED,
        &[
            ("BCAST", "bcast"),
            ("BCAST_EXCLUDE", "bcast-exclude"),
            ("COMPRESS", "compress"),
            ("CPU_BIND", "cpu-bind"),
            ("CPU_FREQ_REQ", "cpu-freq"),
            ("DEPENDENCY", "dependency"),
            ("DISABLE_STATUS", "disable-status"),
            ("DISTRIBUTION", "distribution"),
            ("EPILOG", "epilog"),
            ("EXACT", "exact"),
            ("EXPORT_ENV", "export"),
            ("IMMEDIATE", "immediate"),
            ("JOB_NAME", "job-name"),
            ("KILL_BAD_EXIT", "kill-on-bad-exit"),
            ("LABELIO", "label"),
            ("MPI_TYPE", "mpi"),
            ("NNODES", "nodes"),
            ("JOB_NUM_NODES", "nodes"),
            ("NPROCS", "ntasks"),
            ("NTASKS", "ntasks"),
            ("NTASKS_PER_CORE", "ntasks-per-core"),
            ("NTASKS_PER_GPU", "ntasks-per-gpu"),
            ("NTASKS_PER_NODE", "ntasks-per-node"),
            ("NTASKS_PER_SOCKET", "ntasks-per-socket"),
            ("OPEN_MODE", "open-mode"),
            ("OVERLAP", "overlap"),
            ("PROLOG", "prolog"),
            ("REMOTE_CWD", "chdir"),
            ("RESV_PORTS", "resv-ports"),
            ("SEND_LIBS", "send-libs"),
            ("STDERRMODE", "error"),
            ("STDINMODE", "input"),
            ("STDOUTMODE", "output"),
            ("STEP_GRES", "gres"),
            ("TASK_EPILOG", "task-epilog"),
            ("TASK_PROLOG", "task-prolog"),
            ("THREADS", "threads"),
            ("UNBUFFEREDIO", "unbuffered"),
            ("WAIT", "wait"),
            ("WORKING_DIR", "chdir"),
            ("X11", "x11"),
        ],
    ],
    fallbacks: &[],
    overrides: &[
        ("SLURMD_DEBUG", "slurmd-debug"),
        ("SRUN_CONTAINER", "container"),
        ("SRUN_CPUS_PER_TASK", "cpus-per-task"),
        ("SRUN_EXPORT_ENV", "export"),
    ],
    ignored: &[
        "PMI_FANOUT",
        "PMI_FANOUT_OFF_HOST",
        "PMI_TIME",
        "SLURM_DEBUG_FLAGS",
        "SLURM_SRUN_REDUCE_TASK_EXIT_MSG",
        "SLURM_STEP_KILLED_MSG_NODE_ID",
        "SLURM_TEST_EXEC",
    ],
};

impl OptionVariables {
    /// Returns each variable's name and its option's, with the one that wins last.
    fn entries(&self) -> impl Iterator<Item = (String, &'static str)> {
        let whole = |&(name, option): &(&str, &'static str)| (name.to_owned(), option);
        let prefixed = self.tables.iter().copied().flatten();
        let prefixed = prefixed.map(|(suffix, option)| ([self.prefix, suffix].concat(), *option));
        let fallbacks = PYXIS.iter().chain(self.fallbacks).map(whole);
        fallbacks
            .chain(prefixed)
            .chain(self.overrides.iter().map(whole))
    }

    /// Returns the options that the variables set.
    pub fn read(&self, variables: &Variables, clock: &Clock) -> Result<JobOptions, InputError> {
        let mut options = JobOptions::default();
        for (variable, name) in self.entries() {
            let Some(value) = variables.get(&variable) else {
                continue;
            };
            if variables::is_from_job(variables, &variable) {
                continue;
            }
            let opt = self
                .grammar
                .named(name)
                .expect("the table names options of its command");
            let place = format!("the variable {variable}");
            let mut given = parse(opt, &with_plane_size(value, name, variables))
                .and_then(|parsed| JobOptions::from_parsed(&parsed, clock))
                .map_err(|error| error.at(&place))?;
            for warning in &mut given.warnings {
                *warning = format!("{place}: {warning}");
            }
            options = given.or(options);
        }

        for variable in self.ignored {
            if variables.contains_key(*variable) {
                let warning = format!("the variable {variable} has no effect in turno");
                options.warnings.push(warning);
            }
        }
        Ok(options)
    }
}

/// Completes `SLURM_DISTRIBUTION=plane` with the size in `SLURM_DIST_PLANESIZE`.
fn with_plane_size(value: &ByteString, option: &str, variables: &Variables) -> ByteString {
    match variables.get("SLURM_DIST_PLANESIZE") {
        Some(size) if option == "distribution" && **value == *b"plane" => {
            format!("plane={size}").into()
        }
        _ => value.clone(),
    }
}

/// Parses a variable's value as that of an option.
///
/// As in Slurm, a flag is set by an empty value, by `yes`, and by a number other than 0. A flag of
/// pyxis is also set by `true` and by `y`.
fn parse(opt: &'static Opt, value: &ByteString) -> Result<Parsed, InputError> {
    let text = value.to_string_lossy();
    let number = text.parse::<i64>().ok();
    let is_word = |word| text.eq_ignore_ascii_case(word);
    let is_of_pyxis = opt.name().starts_with("container-");
    let is_yes =
        text.is_empty() || is_word("yes") || (is_of_pyxis && (is_word("true") || is_word("y")));
    let has_numeric_value = ["immediate", "kill-on-bad-exit", "kill-command"].contains(&opt.name());
    let is_flag = !opt.takes_value()
        || (!opt.needs_value() && (is_yes || (number.is_some() && !has_numeric_value)));

    let mut parsed = Parsed::default();
    let no_arguments = &mut std::iter::empty();
    if !is_flag && !text.is_empty() {
        parsed.add_option(opt, Some(value), no_arguments)?;
    } else if is_flag && (is_yes || number.is_some_and(|number| number != 0)) {
        parsed.add_option(opt, None, no_arguments)?;
    }
    Ok(parsed)
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use jiff::tz::TimeZone;

    use super::*;

    fn read(table: &OptionVariables, pairs: &[(&str, &str)]) -> Result<JobOptions, InputError> {
        let variables = pairs
            .iter()
            .map(|&(name, value)| (name.to_owned(), value.into()))
            .collect();
        let clock = Clock {
            now: Timestamp::UNIX_EPOCH,
            zone: TimeZone::UTC,
            format: None,
        };
        table.read(&variables, &clock)
    }

    #[test]
    fn every_variable_names_an_option_of_its_command() {
        for table in [SBATCH_VARIABLES, SRUN_VARIABLES, SALLOC_VARIABLES] {
            for (variable, name) in table.entries() {
                assert!(table.grammar.named(name).is_some(), "{variable}");
            }
        }
    }

    #[test]
    fn zero_turns_a_flag_off() {
        for (value, is_set) in [("", true), ("yes", true), ("1", true), ("0", false)] {
            let names = ["SLURM_LABELIO", "SLURM_KILL_BAD_EXIT", "SLURM_EXCLUSIVE"];
            let options = read(&SRUN_VARIABLES, &names.map(|name| (name, value))).unwrap();
            assert_eq!(options.command.label, is_set);
            assert_eq!(options.command.kill_on_bad_exit, Some(is_set));
            assert_eq!(options.submission.exclusive.is_some(), is_set);
        }
    }

    #[test]
    fn a_variable_without_effect_is_named() {
        let options = read(&SBATCH_VARIABLES, &[("SBATCH_POWER", "level")]).unwrap();
        let warning = "the variable SBATCH_POWER: --power has no effect in turno";
        assert_eq!(options.warnings, [warning]);
        assert!(read(&SRUN_VARIABLES, &[("SRUN_CONTAINER", "/image")]).is_err());
    }
}
