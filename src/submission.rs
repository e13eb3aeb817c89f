//! What `sbatch`, `srun` and `salloc` share when they submit: the file to run, the environment, and
//! reporting the head's answer.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error};
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::stat::{Mode, umask};
use turno_client::Client;
use turno_client::remote::SavedLogin;
use turno_model::bytes::ByteString;
use turno_model::environment::Variables;
use turno_model::image::CREDENTIAL_VARIABLES;
use turno_model::limits::{MODULE_BYTES_MAX, SCRIPT_BYTES_MAX, SUBMIT_LINE_BYTES_MAX};
use turno_model::problem::Problem;
use turno_model::spec::{SoftLimits, is_wasm};
use turno_model::submission::Submission;
use turno_model::text::{self, count};
use turno_model::view::Receipt;
use turno_slurm::job_options::CommandOptions;
use turno_slurm::{export, hostlist};

use crate::clock;
use crate::slurm_command::Invocation;

/// The length of the magic number at the start of a WebAssembly module.
const MAGIC_BYTES: usize = 4;

/// Reads a script or a module, and stops at the size limit for its kind.
pub fn read_script_or_module(name: &str, mut source: impl Read) -> anyhow::Result<Vec<u8>> {
    let mut content = Vec::new();
    let mut read = |bytes: usize, content: &mut Vec<u8>| {
        source
            .by_ref()
            .take(bytes as u64)
            .read_to_end(content)
            .with_context(|| format!("cannot read {name}"))
    };

    read(MAGIC_BYTES, &mut content)?;
    let (bytes_max, advice) = if is_wasm(&content) {
        (MODULE_BYTES_MAX, "strip it, and keep data in files")
    } else {
        (SCRIPT_BYTES_MAX, "keep data in files beside the script")
    };
    if content.len() == MAGIC_BYTES {
        read(bytes_max, &mut content)?;
    }
    Problem::check_size(name, content.len(), bytes_max, advice)?;
    Ok(content)
}

/// Returns a file's content if it is a module, and `None` if it is anything else or cannot be
/// opened.
pub fn read_if_module(path: &Path) -> anyhow::Result<Option<Vec<u8>>> {
    if !path.is_file() {
        return Ok(None);
    }
    let Ok(mut file) = File::open(path) else {
        return Ok(None);
    };
    let mut magic = [0; MAGIC_BYTES];
    if file.read_exact(&mut magic).is_err() || !is_wasm(&magic) {
        return Ok(None);
    }
    read_script_or_module(&path.display().to_string(), magic.chain(file)).map(Some)
}

/// Reads a small file that an option names.
pub fn read_option_file(path: &ByteString) -> anyhow::Result<Vec<u8>> {
    let file = File::open(path.path()).with_context(|| format!("cannot open {path}"))?;
    let mut content = Vec::new();
    file.take(SCRIPT_BYTES_MAX as u64 + 1)
        .read_to_end(&mut content)
        .with_context(|| format!("cannot read {path}"))?;
    let advice = "check that this is the right file";
    Problem::check_size(&path.to_string(), content.len(), SCRIPT_BYTES_MAX, advice)?;
    Ok(content)
}

/// Returns this process's command line. The values in `--export` are left out, because they may be
/// secrets, and the line is kept after the job's environment is deleted.
fn submit_line(export: Option<&str>) -> String {
    let words: Vec<_> = std::env::args_os()
        .map(|word| word.to_string_lossy().into_owned())
        .collect();
    let mut line = words.join(" ");
    if let Some(list) = export.filter(|list| list.contains('=')) {
        line = line.replace(list, &export::without_values(list));
    }
    text::shorten(&line, SUBMIT_LINE_BYTES_MAX).into_owned()
}

/// Returns the umask for the job's files: that of `SLURM_UMASK`, or else this process's.
fn job_umask(variables: &Variables) -> anyhow::Result<u32> {
    // In a step, the variable only describes the job.
    if let Some(value) = variables.get("SLURM_UMASK")
        && !variables.contains_key("SLURM_STEP_ID")
    {
        return u32::from_str_radix(&value.to_string_lossy(), 8)
            .context("the variable SLURM_UMASK must be an octal number, like 022");
    }
    // The mask can only be read by setting it.
    let mask = umask(Mode::empty());
    umask(mask);
    Ok(mask.bits())
}

/// Returns this process's environment, without the variables whose names a job cannot have.
pub fn environment() -> Variables {
    let pairs = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, ByteString::from_os(value))));
    pairs.filter(|(name, _)| !name.contains('=')).collect()
}

/// Returns the current directory by the shell's name for it. That name is more likely to exist on a
/// node than one with its links resolved.
fn current_directory() -> anyhow::Result<PathBuf> {
    let real = std::env::current_dir().context("the current folder is gone; change to another")?;
    let identity = |path: &Path| {
        path.metadata()
            .ok()
            .map(|metadata| (metadata.dev(), metadata.ino()))
    };
    if let Some(from_shell) = std::env::var_os("PWD").map(PathBuf::from)
        && from_shell.is_absolute()
        && let Some(found) = identity(&from_shell)
        && identity(&real) == Some(found)
    {
        return Ok(from_shell);
    }
    Ok(real)
}

/// Returns the variables that a job needs although it only holds nodes: those with which the nodes
/// find the credentials for its image.
pub fn allocation_variables(submission: &Submission, variables: &Variables) -> Variables {
    if submission.container_image.is_none() {
        return Variables::new();
    }
    let mut needed = variables.clone();
    needed.retain(|name, _| CREDENTIAL_VARIABLES.contains(&name.as_str()));
    needed
}

/// Adds the caller's variables, limits, umask and directory to a submission. Variables that
/// `--export` leaves out never leave this process.
pub fn add_environment(
    invocation: &Invocation,
    submission: &mut Submission,
    command: &CommandOptions,
    mut variables: Variables,
) -> anyhow::Result<()> {
    submission.submit_host = Some(turno_sys::host_name());
    submission.submit_line = Some(submit_line(submission.export.as_deref()));
    if !invocation.arguments.has("local") && SavedLogin::from_environment()?.is_some() {
        return add_named_variables(invocation, submission, variables);
    }

    // A job reaches the head through its node, and the token would be stored with it unencrypted.
    let exports_token = submission
        .export
        .as_ref()
        .is_some_and(|list| list.contains("TURNO_TOKEN"));
    if !exports_token {
        variables.remove("TURNO_TOKEN");
    }
    if let Some(list) = &submission.export {
        export::apply(list, &mut variables).map_err(anyhow::Error::msg)?;
    }

    let soft_limit = |name: &str, resource| {
        let names = command.propagate.as_ref();
        let is_passed = names.is_none_or(|names| names.iter().any(|passed| passed == name));
        let (soft, _hard) = getrlimit(resource).ok()?;
        is_passed.then_some(soft)
    };
    submission.soft_limits = Some(SoftLimits {
        stack_bytes: soft_limit("STACK", Resource::RLIMIT_STACK),
        core_bytes: soft_limit("CORE", Resource::RLIMIT_CORE),
        open_files: soft_limit("NOFILE", Resource::RLIMIT_NOFILE),
    });
    submission.umask = Some(job_umask(&variables)?);
    submission.env = Some(variables);
    submission.submit_dir = Some(ByteString::from_os(current_directory()?));
    Ok(())
}

/// Adds only the variables that `--export` names, for a head at a URL. This machine's directories,
/// limits and variables mean nothing there, and some are secrets. Many scripts have `--export=ALL`
/// from a template, so not even that sends them.
fn add_named_variables(
    invocation: &Invocation,
    submission: &mut Submission,
    mut variables: Variables,
) -> anyhow::Result<()> {
    let list = submission.export.as_deref().unwrap_or_default();
    if export::has(list, "ALL") {
        invocation.warn(
            "from this machine, --export sends only the variables that it names, and ALL \
             sends none",
        );
    }
    let mut named = export::named(list, &variables).map_err(anyhow::Error::msg)?;
    if submission.terminal.is_some()
        && let Some(term) = variables.remove("TERM")
    {
        named.entry("TERM".to_owned()).or_insert(term);
    }
    submission.env = Some(named);
    Ok(())
}

/// Converts the error of a submission. If the request went out and no answer came, it adds that the
/// job may be queued all the same.
pub fn explain_error(client: &Client, error: turno_client::Error) -> Error {
    let is_connection_error = matches!(
        error,
        turno_client::Error::NoHead { .. }
            | turno_client::Error::Unreachable { .. }
            | turno_client::Error::Lost(_)
    );
    if is_connection_error && client.has_reached_head() {
        return Error::new(error).context(
            "the job may or may not be queued; look in squeue before you submit it again",
        );
    }
    error.into()
}

/// Prints when and where the job would run, if the receipt answers `--test-only`.
pub fn report_trial(invocation: &Invocation, receipt: &Receipt) {
    let Some(trial) = &receipt.trial else {
        return;
    };
    let when = match trial.start {
        _ if trial.starts_now => "start now".to_owned(),
        Some(start) => format!("start by {}", clock::now().date(start)),
        None => "wait its turn, and could then run".to_owned(),
    };
    let cpus: u32 = trial.shares.iter().map(|share| share.cpus).sum();
    let nodes = hostlist::fold(trial.shares.iter().map(|share| &share.node));
    invocation.note(&format!(
        "the job would {when} with {} on {nodes} in partition {}",
        count(cpus, "CPU"),
        trial.partition
    ));
}
