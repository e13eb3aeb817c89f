//! `scancel` (`turno cancel`): cancels or signals jobs.

use anyhow::{bail, ensure};
use turno_client::{Client, JobQuery};
use turno_model::ids::JobSelector;
use turno_model::job::StateName;
use turno_model::problem::ProblemKind;
use turno_model::submission::{Cancellation, JobFilter, SignalScope};
use turno_model::text;
use turno_model::view::Cancelled;
use turno_slurm::getopt::{COMMON, Grammar, fulfilled, ignored, opt, refused};
use turno_slurm::{squeue, values};

use crate::exit::Status;
use crate::option_variables::{self, OptionVariable};
use crate::slurm_command::{Invocation, SlurmCommand};
use crate::{cluster_options, filter, print, prompt, runtime, slurm_command};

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
            opt("-i --interactive", "ask before each job"),
            fulfilled("-H --hurry"),
            fulfilled("--ctld"),
            ignored("-v --verbose"),
            refused("--sibling=CLUSTER").with_note("this cluster is in no federation"),
            refused("--wckey=KEY")
                .with_note("turno does not record these keys, so name the jobs by id"),
        ],
        cluster_options::OPTIONS,
        COMMON,
    ],
    runs_program: false,
};

const VARIABLES: &[OptionVariable] = &[
    ("SCANCEL_BATCH", "batch"),
    ("SCANCEL_FULL", "full"),
    ("SCANCEL_INTERACTIVE", "interactive"),
    ("SCANCEL_VERBOSE", "verbose"),
    option_variables::CLUSTERS,
];

/// The variables that narrow the selection of jobs.
const FILTER_VARIABLES: &[OptionVariable] = &[
    ("SCANCEL_ACCOUNT", "account"),
    ("SCANCEL_NAME", "name"),
    ("SCANCEL_PARTITION", "partition"),
    ("SCANCEL_QOS", "qos"),
    ("SCANCEL_STATE", "states"),
    ("SCANCEL_USER", "user"),
    ("SCANCEL_WCKEY", "wckey"),
];

/// How many ids go into one request.
const IDS_PER_REQUEST: usize = 500;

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

/// Joins neighbouring targets that are ids, so that a long list needs few requests. All of them must
/// come from the same base filter.
fn join_ids(targets: Vec<Target>) -> Vec<Target> {
    let mut joined = Vec::new();
    for target in targets {
        match (joined.last_mut(), target) {
            (Some(Target::Jobs(last)), Target::Jobs(next)) if last.ids.len() < IDS_PER_REQUEST => {
                last.ids.extend(next.ids)
            }
            (_, target) => joined.push(target),
        }
    }
    joined
}

/// Returns a target for each id of a filter.
fn split_ids(mut filter: JobFilter) -> impl DoubleEndedIterator<Item = Target> {
    let ids = std::mem::take(&mut filter.ids).into_iter();
    ids.map(move |id| {
        Target::Jobs(JobFilter {
            ids: vec![id],
            ..filter.clone()
        })
    })
}

/// Asks about each live job of a target, and returns the parts that the user has confirmed.
async fn confirm(client: &Client, target: Target, verb: &str) -> anyhow::Result<Vec<Target>> {
    let mut filter = match &target {
        Target::Jobs(filter) | Target::Named(_, filter) | Target::Script(filter) => filter.clone(),
        Target::Step(selector, _) => JobFilter {
            ids: vec![selector.clone()],
            ..JobFilter::default()
        },
    };
    if filter.states.is_empty() {
        filter.states = StateName::LIVE.to_vec();
    }
    let ids = JobSelector::merge(&filter.ids);
    let query = JobQuery {
        filter,
        ended_within_s: Some(0),
    };
    let mut jobs = client.jobs(&query).await?;
    filter::narrow_arrays(&mut jobs, &ids);

    let mut confirmed = Vec::new();
    for job in jobs {
        let label = job.label();
        let only_job = JobFilter {
            ids: vec![label.clone()],
            ..JobFilter::default()
        };
        let (subject, part) = match target {
            Target::Jobs(_) | Target::Named(..) => {
                (format!("job_id={label}"), Target::Jobs(only_job))
            }
            Target::Script(_) => (format!("step_id={label}.batch"), Target::Script(only_job)),
            Target::Step(_, step) => (format!("step_id={label}.{step}"), Target::Step(label, step)),
        };
        let name = text::printable(&job.name);
        let partition = squeue::partitions(&job);
        let answer = prompt::ask(&format!(
            "{verb} {subject} name={name} partition={partition} [y/n]? "
        ))?;
        if answer.is_some_and(|answer| answer.starts_with(['y', 'Y'])) {
            confirmed.push(part);
        }
    }
    Ok(confirmed)
}

fn main(invocation: &Invocation) -> Status {
    // A variable that is empty by mistake must not widen the selection.
    for (variable, _) in FILTER_VARIABLES {
        let is_empty = std::env::var_os(variable).is_some_and(|value| value.is_empty());
        ensure!(
            !is_empty,
            "{variable} is empty; give it a value or unset it"
        );
    }
    let invocation = &invocation.with_variables(&[VARIABLES, FILTER_VARIABLES].concat())?;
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
    mut targets: Vec<Target>,
    signal: Option<u8>,
    scope: SignalScope,
) -> Status {
    let is_quiet = invocation.arguments.has("quiet");
    let client = Client::from_environment()?;
    cluster_options::checked_name(&client, &invocation.arguments, false).await?;
    if invocation.arguments.has("interactive") {
        let verb = if signal.is_some() { "Signal" } else { "Cancel" };
        for target in std::mem::take(&mut targets) {
            targets.extend(confirm(&client, target, verb).await?);
        }
    }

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
    let mut remaining = join_ids(targets);
    remaining.reverse();
    while let Some(target) = remaining.pop() {
        let result = match target {
            Target::Jobs(filter) => match cancel(filter.clone(), scope, None).await {
                // The head has changed nothing, so each id can be tried by itself.
                Err(error) if filter.ids.len() > 1 && concerns_one_job(&error) => {
                    remaining.extend(split_ids(filter).rev());
                    continue;
                }
                result => result,
            },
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
            Err(error) if concerns_one_job(&error) => {
                let message = if error.is(ProblemKind::NotFound) {
                    filter::invalid_id(error)
                } else {
                    error.to_string()
                };
                invocation.note(&format!("error: {message}"));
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

fn concerns_one_job(error: &turno_client::Error) -> bool {
    error.is(ProblemKind::NotFound) || error.is(ProblemKind::Forbidden)
}

fn no_job_named(name: &str) -> turno_client::Error {
    let cause =
        format!("{name:?} is no job id, and no job of yours that waits or runs has that name");
    ProblemKind::NotFound.with_detail(cause).into()
}
