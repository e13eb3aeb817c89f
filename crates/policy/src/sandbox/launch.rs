//! Turns each way of starting a module into the `srun` that does the same.

use turno_model::bytes::ByteString;
use turno_slurm::option_table::SRUN;

use super::{Unsupported, is_listed, is_unknown, shown};

/// The commands that launch a module.
pub const LAUNCHERS: [&str; 4] = ["srun", "prun", "mpiexec", "mpirun"];

/// The programs and the endings of scripts that are refused at submission already. Of any other
/// name, only the node can tell whether it is a module.
const NATIVE_PROGRAMS: &str = "sh bash env hostname python python3 perl java Rscript";
const SCRIPT_ENDINGS: [&str; 4] = [".sh", ".py", ".pl", ".R"];

/// The options of `mpirun` that turno ignores, by the number of values that they take. They tune
/// the MPI library, or place ranks on the job's CPUs and nodes, which `srun` does itself.
const IGNORED_OPTIONS: [&str; 3] = [
    "allow-run-as-root report-bindings display-map display-allocation use-hwthread-cpus genvall \
     envall nooversubscribe q quiet v verbose",
    "bind-to rank-by hostfile machinefile f",
    "mca",
];

/// The start of a module, as a step of the job.
#[derive(Debug, Default, PartialEq)]
pub struct Launch {
    pub srun_arguments: Vec<ByteString>,
    /// What `mpirun -x` or `env` exports: each a name, or `NAME=VALUE`.
    pub exported: Vec<ByteString>,
}

impl Launch {
    /// Returns the launch of a command that is itself a module.
    pub(super) fn of_module(words: &[ByteString]) -> Result<Self, Unsupported> {
        let options = ["--ntasks=1", "--nodes=1", "--"].map(ByteString::from);
        let launch = Self {
            srun_arguments: [&options, words].concat(),
            exported: Vec::new(),
        };
        launch.check()?;
        Ok(launch)
    }

    /// Returns what the command `name` launches, or `None` if it is no launcher.
    pub(super) fn by_launcher(
        name: &str,
        arguments: &[ByteString],
    ) -> Result<Option<Self>, Unsupported> {
        let mut launch = Self::default();
        match name {
            "srun" | "prun" => launch.srun_arguments = arguments.to_vec(),
            "mpiexec" | "mpirun" => launch.add_mpirun_arguments(name, arguments)?,
            _ => return Ok(None),
        }
        launch.check()?;
        Ok(Some(launch))
    }

    /// Translates the options of Open MPI's and MPICH's `mpirun`. Others are taken as `srun`'s.
    fn add_mpirun_arguments(
        &mut self,
        command: &str,
        mut arguments: &[ByteString],
    ) -> Result<(), Unsupported> {
        while let [option, rest @ ..] = arguments
            && option.starts_with(b"-")
        {
            let text = option.to_string_lossy();
            let text = text.trim_start_matches('-');
            let (name, inline) = match text.split_once('=') {
                Some((name, value)) => (name, Some(ByteString::from(value))),
                None => (text, None),
            };
            let Some(count) = value_count(name) else {
                break;
            };
            let mut values = Vec::from_iter(inline);
            let missing = || Unsupported::MissingValue(shown(option));
            let following = count.saturating_sub(values.len());
            let (taken, rest) = rest.split_at_checked(following).ok_or_else(missing)?;
            values.extend_from_slice(taken);
            arguments = rest;

            match name {
                "np" | "n" | "c" => self.add_option("ntasks", &values),
                "ppn" | "N" | "npernode" | "perhost" => self.add_option("ntasks-per-node", &values),
                "oversubscribe" => self.add_option("overcommit", &[]),
                "tag-output" | "prepend-rank" | "l" => self.add_option("label", &[]),
                "wdir" => self.add_option("chdir", &values),
                "map-by" => self.add_mapping(command, &values[0])?,
                "x" => self.exported.extend(values),
                "genv" | "env" => {
                    let parts: Vec<_> = values.iter().map(|value| &value[..]).collect();
                    self.exported.push(parts.join(&b'=').into());
                }
                _ if IGNORED_OPTIONS.iter().any(|list| is_listed(list, name)) => {}
                _ => self.add_option(name, &values),
            }
        }
        self.srun_arguments.extend_from_slice(arguments);
        Ok(())
    }

    fn add_option(&mut self, name: &str, values: &[ByteString]) {
        let mut option = format!("--{name}").into_bytes();
        if let Some(value) = values.first() {
            option.push(b'=');
            option.extend_from_slice(value);
        }
        self.srun_arguments.push(option.into());
    }

    /// Translates the parts of `--map-by` that change how many ranks and CPUs there are.
    fn add_mapping(&mut self, command: &str, mapping: &ByteString) -> Result<(), Unsupported> {
        let text = mapping.to_string_lossy().to_lowercase();
        let parts: Vec<_> = text.split([':', ',']).collect();
        match parts[..] {
            ["ppr", count, "node", ..] => self.add_option("ntasks-per-node", &[count.into()]),
            ["ppr", ..] if !is_unknown(mapping) => {
                return Err(Unsupported::argument(command, mapping));
            }
            _ => {}
        }
        for part in parts {
            if let Some(cpus) = part.strip_prefix("pe=") {
                self.add_option("cpus-per-task", &[cpus.into()]);
            } else if part == "oversubscribe" {
                self.add_option("overcommit", &[]);
            }
        }
        Ok(())
    }

    /// Refuses a launch that is known to be wrong or native.
    fn check(&self) -> Result<(), Unsupported> {
        let arguments = &self.srun_arguments;
        let parsed = match SRUN.parse(arguments.iter().cloned()) {
            Ok(parsed) => parsed,
            Err(_) if arguments.iter().any(|argument| is_unknown(argument)) => return Ok(()),
            Err(error) => return Err(Unsupported::LaunchOptions(error)),
        };
        if parsed.has("local") {
            return Err(Unsupported::LocalLaunch);
        }

        let Some(program) = parsed.operands.first() else {
            // A variable may hold both an option's value and the module.
            if arguments.iter().any(|argument| is_unknown(argument)) {
                return Ok(());
            }
            return Err(Unsupported::EmptyLaunch);
        };
        let name = program.to_string_lossy();
        let is_script = SCRIPT_ENDINGS.iter().any(|ending| name.ends_with(ending));
        if is_script || is_listed(NATIVE_PROGRAMS, &name) {
            return Err(Unsupported::NativeCommand(shown(program)));
        }
        Ok(())
    }
}

/// Returns how many values follow an option of `mpirun`, or `None` if the option is not known.
fn value_count(name: &str) -> Option<usize> {
    match name {
        "oversubscribe" | "tag-output" | "prepend-rank" | "l" => Some(0),
        "np" | "n" | "c" | "ppn" | "N" | "npernode" | "perhost" | "wdir" | "map-by" | "x" => {
            Some(1)
        }
        "genv" | "env" => Some(2),
        _ => {
            let of_srun = || Some(usize::from(SRUN.named(name)?.takes_value()));
            let mut lists = IGNORED_OPTIONS.iter();
            let ignored = lists.position(|list| is_listed(list, name));
            ignored.or_else(of_srun)
        }
    }
}
