//! `scancel` (`turno cancel`): cancels or signals jobs.

use anyhow::bail;
use turno_client::Client;
use turno_model::ids::JobSelector;
use turno_model::problem::ProblemKind;
use turno_model::submission::{Cancellation, JobFilter, SignalScope};
use turno_model::view::Cancelled;
use turno_slurm::getopt::{COMMON, Grammar, ignored, opt, refused};
use turno_slurm::values;

use crate::exit::Status;
use crate::slurm_command::{Invocation, SlurmCommand};
use crate::{filter, print, runtime, slurm_command};

const GRAMMAR: Grammar = Grammar {
    usage: "[OPTIONS] [JOB_ID | JOB_ID_INDEX | JOB_ID.STEP | JOB_NAME]...",
    about: "Cancel jobs: their processes get TERM, and then KILL if they do not exit. A name means your own jobs of that name.",
    tables: &[
        filter::OPTIONS,
        &[
            opt(
                "-s --signal=SIGNAL",
                "send this to what srun started, instead of cancelling",
            ),
            opt("-b --batch", "send the signal to the batch script alone"),
            opt("-f --full", "send the signal to every process"),
            opt("-Q --quiet", "do not report jobs that do not exist"),
            ignored("-H --hurry"),
            refused("-i --interactive"),
        ],
        COMMON,
    ],
    runs_program: false,
};

pub const COMMAND: SlurmCommand = SlurmCommand {
    name: "cancel",
    slurm_name: "scancel",
    summary: "Cancel or signal jobs",
    grammar: &GRAMMAR,
    main,
};

/// What one operand selects.
enum Target {
    Jobs(JobFilter),
    /// The jobs with this name. It is an error if there are none.
    Named(String, JobFilter),
    Step(JobSelector, u32),
    /// The batch script of these jobs, written like `12.batch`.
    Script(JobFilter),
}

/// Parses an operand: a list of ids, a step like `12.0`, or else a job name.
fn parse_targets(operand: &str, base: &JobFilter) -> Vec<Target> {
    if let Ok(ids) = JobSelector::parse_list(operand) {
        return ids
            .into_iter()
            .map(|id| {
                Target::Jobs(JobFilter {
                    ids: vec![id],
                    ..base.clone()
                })
            })
            .collect();
    }
    if let Some((job, step)) = operand.split_once('.')
        && let Ok(job) = job.parse()
    {
        if let Ok(step) = step.parse() {
            return vec![Target::Step(job, step)];
        }
        if step == "batch" {
            return vec![Target::Script(JobFilter {
                ids: vec![job],
                ..base.clone()
            })];
        }
    }

    let mut filter = base.clone();
    filter.names = vec![operand.to_owned()];
    if filter.users.is_empty() {
        filter.users.push(filter::current_user());
    }
    vec![Target::Named(operand.to_owned(), filter)]
}

fn main(invocation: &Invocation) -> Status {
    let arguments = &invocation.arguments;
    invocation.warn_all(&arguments.warnings);
    let Some(base) = filter::read(arguments)? else {
        return Ok(0);
    };
    let mut signal = slurm_command::parse_option(arguments, "signal", values::parse_signal)?;
    let scope = if arguments.has("full") {
        SignalScope::Everything
    } else if arguments.has("batch") {
        SignalScope::Script
    } else {
        SignalScope::Steps
    };
    // As in Slurm, a plain KILL cancels the job.
    if signal == Some(libc::SIGKILL as u8) && scope == SignalScope::Steps {
        signal = None;
    }

    let mut targets = Vec::new();
    for operand in slurm_command::operands(arguments) {
        targets.extend(parse_targets(&operand, &base));
    }
    if arguments.operands.is_empty() && base.item_count() > 0 {
        targets.push(Target::Jobs(base));
    }
    if targets.is_empty() {
        bail!("name the jobs: by id, by name, or with --user, --name or --me");
    }

    runtime::block_on(cancel_all(invocation, targets, signal, scope))
}

/// Cancels or signals each target. One that is missing or forbidden does not stop the others.
async fn cancel_all(
    invocation: &Invocation,
    targets: Vec<Target>,
    signal: Option<u8>,
    scope: SignalScope,
) -> Status {
    let is_quiet = invocation.arguments.has("quiet");
    let client = Client::from_environment()?;
    let cancel = async |filter, reach, step| {
        let cancellation = Cancellation {
            filter,
            signal,
            reach,
            step,
        };
        client
            .cancel(&cancellation)
            .await
            .map(|cancelled| cancelled.jobs)
    };

    let mut total = 0;
    let mut status = 0;
    let mut has_warned = false;
    for target in targets {
        let result = match target {
            Target::Jobs(filter) => cancel(filter, scope, None).await,
            Target::Script(filter) => cancel(filter, SignalScope::Script, None).await,
            Target::Named(name, filter) => match cancel(filter, scope, None).await {
                Ok(0) => Err(no_job_named(&name)),
                result => result,
            },
            Target::Step(selector, step) if signal.is_some() => {
                let missing = format!("job {selector} has no running step {step}");
                let filter = JobFilter {
                    ids: vec![selector],
                    ..JobFilter::default()
                };
                match cancel(filter, scope, Some(step)).await {
                    Ok(0) if !is_quiet => {
                        invocation.warn(&missing);
                        has_warned = true;
                        Ok(0)
                    }
                    result => result,
                }
            }
            Target::Step(selector, step) => {
                let jobs = filter::find_jobs(&client, &selector).await?;
                client.stop_step(jobs[0].id, step).await.map(|()| 1)
            }
        };
        match result {
            Ok(jobs) => total += jobs,
            Err(error) if error.is(ProblemKind::NotFound) && is_quiet => {}
            Err(error) if error.is(ProblemKind::NotFound) || error.is(ProblemKind::Forbidden) => {
                invocation.note(&format!("error: {error}"));
                status = 1;
            }
            Err(error) => return Err(error.into()),
        }
    }

    if signal.is_some() && total == 0 && status == 0 && !is_quiet && !has_warned {
        invocation
            .warn("no process got the signal; a batch script gets one only with --batch or --full");
    }
    if invocation.arguments.has("json") {
        print::json(&Cancelled { jobs: total })?;
    }
    Ok(status)
}

fn no_job_named(name: &str) -> turno_client::Error {
    let cause =
        format!("{name:?} is no job id, and no job of yours that waits or runs has that name");
    ProblemKind::NotFound.with_detail(cause).into()
}
