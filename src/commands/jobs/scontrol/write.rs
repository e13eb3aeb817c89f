//! `scontrol write batch_script`: copies a job's script to a file.

use anyhow::{Context, Error, bail};
use turno_client::Client;
use turno_model::ids::JobSelector;

use crate::exit::Status;
use crate::slurm_command::Invocation;
use crate::{filter, print};

pub async fn main(invocation: &Invocation, operands: &[String]) -> Status {
    let is_script =
        |word: &String| !word.is_empty() && "batch_script".starts_with(&word.to_lowercase());
    let (job, file) = match operands {
        [subject, job] if is_script(subject) => (job, None),
        [subject, job, file] if is_script(subject) => (job, Some(file.clone())),
        _ => bail!(
            "write `{} write batch_script JOB_ID [FILE]`, where the file - is standard output",
            invocation.name
        ),
    };
    let selector: JobSelector = job.parse().map_err(Error::msg)?;

    let client = Client::from_environment()?;
    let jobs = filter::find_jobs(&client, &selector).await?;
    let script = client.script(jobs[0].id).await?;
    let file = file.unwrap_or(format!("slurm-{}.sh", selector.id));
    if file == "-" {
        return print::untrusted_file(&script);
    }
    std::fs::write(&file, &script).with_context(|| format!("cannot write {file}"))?;
    print::text(&format!(
        "batch script for job {} written to {file}\n",
        selector.id
    ))
}
