//! `sbcast` (`turno broadcast`): copies a file to every node of a job.
//!
//! It runs a step with one task on each node, whose input is the file. So the copy is written as
//! the job's owner, and inside the job's own `/tmp` if it has one.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use turno_client::Client;
use turno_model::bytes::ByteString;
use turno_model::environment::Variables;
use turno_model::ids::JobSelector;
use turno_slurm::getopt::{Grammar, fulfilled, opt, refused};
use turno_slurm::option_table::SRUN;

use super::srun;
use crate::commands::internal::receive::{self, Delivery};
use crate::exit::Status;
use crate::slurm_command::{Invocation, SlurmCommand, option_value};
use crate::{filter, runtime, submission};

const LIBRARIES_ADVICE: &str = "copy each library with an sbcast of its own";

const GRAMMAR: Grammar = Grammar {
    usage: "[OPTIONS] SOURCE DESTINATION",
    about: "Copy a file to every node of a job. A destination under $TMPDIR means each node's own.",
    tables: &[&[
        opt("-f --force", "replace the destination if it exists"),
        opt("-p --preserve", "keep the file's times"),
        opt(
            "-j --jobid=ID",
            "the job, if this command is not run inside it",
        ),
        opt("-h --help|usage", "show this help"),
        opt("-V --version", "show the version"),
        // These only tune how the same bytes travel.
        fulfilled("-C --compress[=LIBRARY]"),
        fulfilled("-F --fanout=N"),
        fulfilled("-s --size=SIZE"),
        fulfilled("-t --timeout=SECONDS"),
        fulfilled("-v --verbose"),
        fulfilled("--exclude=PATHS"),
        refused("--send-libs[=yes|no]").with_note(LIBRARIES_ADVICE),
    ]],
    runs_program: false,
};

pub const COMMAND: SlurmCommand = SlurmCommand {
    name: "broadcast",
    slurm_name: "sbcast",
    summary: "Copy a file to every node of a job",
    grammar: &GRAMMAR,
    main,
};

fn main(invocation: &Invocation) -> Status {
    let arguments = &invocation.arguments;
    let variables = submission::environment();
    let [source, destination] = &arguments.operands[..] else {
        bail!("name a file and its path on the nodes, as in `sbcast data $TMPDIR/data`");
    };
    let is_set = |name: &str| {
        let value = variables.get(name);
        value.is_some_and(|value| !matches!(&value[..], b"0" | b"no"))
    };
    ensure!(
        !is_set("SBCAST_SEND_LIBS"),
        "turno does not support SBCAST_SEND_LIBS; {LIBRARIES_ADVICE}"
    );
    ensure!(
        !destination.ends_with(b"/"),
        "{destination} names a directory; add the file's name"
    );

    let file = File::open(source.path()).with_context(|| format!("cannot open {source}"))?;
    let metadata = file.metadata()?;
    ensure!(
        metadata.is_file(),
        "{source} is not a file; pack it with tar first"
    );
    let mut times = None;
    if arguments.has("preserve") || is_set("SBCAST_PRESERVE") {
        times = Some((metadata.accessed()?, metadata.modified()?));
    }
    let delivery = Delivery {
        path: ByteString::from_os(path_on_nodes(destination.path(), &variables)?),
        bytes: metadata.len(),
        mode: metadata.mode() & 0o777,
        times,
        replaces: arguments.has("force") || is_set("SBCAST_FORCE"),
    };

    let job = find_job(invocation, &variables)?;
    nix::unistd::dup2_stdin(&file)?;
    run_step(invocation, &job, &delivery)
}

/// Returns the destination as an absolute path, or relative to the job's scratch directory if it is
/// inside that. The scratch directory has a different name on each node.
fn path_on_nodes(destination: &Path, variables: &Variables) -> anyhow::Result<std::path::PathBuf> {
    let absolute = std::path::absolute(destination)?;
    let scratch = variables.get("SLURM_TMPDIR");
    match scratch.and_then(|scratch| absolute.strip_prefix(scratch.path()).ok()) {
        Some(relative) => Ok(relative.to_owned()),
        None => Ok(absolute),
    }
}

/// Returns the id of the job to copy to.
fn find_job(invocation: &Invocation, variables: &Variables) -> anyhow::Result<String> {
    let Some(given) = option_value(&invocation.arguments, "jobid") else {
        let id = variables.get("SLURM_JOB_ID").filter(|id| !id.is_empty());
        let id = id.context("run this inside a job, or name one with --jobid")?;
        return Ok(id.to_string());
    };
    let selector: JobSelector = given
        .parse()
        .map_err(|_| anyhow::anyhow!("--jobid={given}: name a whole job, like 12 or 12_3"))?;
    if selector.tasks.is_none() {
        return Ok(given);
    }
    runtime::block_on(async {
        let jobs = filter::find_jobs(&Client::from_environment()?, &selector).await?;
        Ok(jobs[0].id.to_string())
    })
}

fn run_step(invocation: &Invocation, job: &str, delivery: &Delivery) -> Status {
    let words = [
        &format!("--jobid={job}"),
        "--job-name=sbcast",
        "--ntasks-per-node=1",
        "--overlap",
        "--gres=none",
        "--mpi=none",
        "--cpu-bind=none",
        "--chdir=/",
        // On the node, this is the worker's own binary.
        "/proc/self/exe",
        receive::SUBCOMMAND,
        &serde_json::to_string(delivery)?,
    ];
    let step = Invocation {
        name: invocation.name.clone(),
        grammar: &SRUN,
        arguments: SRUN.parse(words.map(ByteString::from))?,
    };
    let variables = Variables::from([("PATH".to_owned(), turno_sys::SYSTEM_PATH.into())]);
    srun::with_variables(&step, variables, srun::Access::Native)
}
