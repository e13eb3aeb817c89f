//! `scontrol reconfigure`: has the head apply its edited configuration file.

use turno_client::Client;
use turno_model::config::{ReconfigureRequest, Reconfigured};
use turno_model::text::{count, printable};

use crate::exit::Status;
use crate::print;
use crate::slurm_command::Invocation;

pub async fn main(invocation: &Invocation, operands: &[String]) -> Status {
    anyhow::ensure!(
        operands.is_empty(),
        "reconfigure takes no file or node; the head reads the file that it was started with"
    );
    let arguments = &invocation.arguments;
    let dry_run = arguments.has("dry-run");
    let client = Client::from_environment()?;
    let done = client.reconfigure(&ReconfigureRequest { dry_run }).await?;
    if arguments.has("json") {
        return print::json(&done);
    }
    invocation.warn_all(&done.warnings);
    if arguments.has("quiet") && !dry_run {
        return Ok(0);
    }
    let lines = describe(&done, dry_run);
    print::lines(lines.iter().map(|line| printable(line)))
}

/// Returns the lines that say what has changed, or with `dry_run` what would.
pub fn describe(done: &Reconfigured, dry_run: bool) -> Vec<String> {
    let mut lines = done.changes.clone();
    for stranded in &done.stranded {
        let (job, user, cause) = (&stranded.job, &stranded.user, &stranded.cause);
        lines.push(format!("job {job} of {user} is stranded: {cause}"));
    }

    let file = &done.file;
    let changes = count(done.changes.len() as u64, "change");
    let jobs = count(done.stranded_count as u64, "waiting job");
    lines.push(match (dry_run, done.stranded_count) {
        (true, _) => format!("{file} has {changes}, and would strand {jobs}; nothing is applied."),
        (false, 0) => format!("{file} is in force, with {changes}."),
        (false, _) => {
            format!("{file} is in force, with {changes}. It strands {jobs}; the owners are told.")
        }
    });
    lines
}
