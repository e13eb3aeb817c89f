//! `squeue`: lists jobs.

use anyhow::Error;

use super::{Invocation, SlurmCommand, Status, filter, listing, print};
use crate::client::{Client, JobQuery};

use crate::model::ids::JobSelector;
use crate::model::job::StateName;
use crate::model::limits::RECENT_JOB_AGE_S;
use crate::model::submission::JobFilter;
use crate::model::view::JobView;
use crate::slurm::getopt::{COMMON, Grammar, opt, refused};
use crate::slurm::{squeue, table};

const GRAMMAR: Grammar = Grammar {
    usage: "[OPTIONS] [JOB_IDS]",
    about: "List the jobs that wait or run. With --states=all, also those that ended in the last five minutes.",
    tables: &[
        &[
            opt("-j --jobs|job=IDS", "only these jobs"),
            opt("-r --array", "one line for each task of a waiting array"),
            opt("--start", "the waiting jobs, with their planned starts"),
            refused("-s --steps[=STEPS]"),
        ],
        filter::OPTIONS,
        listing::OPTIONS,
        COMMON,
    ],
    runs_program: false,
};

pub const COMMAND: SlurmCommand =
    SlurmCommand { verb: "queue", slurm_name: "squeue", summary: "List jobs", grammar: &GRAMMAR, main };

fn main(invocation: &Invocation) -> Status {
    let arguments = &invocation.arguments;
    let starts = arguments.has("start");
    let standard = match arguments.has("long") {
        _ if starts => squeue::START,
        true => squeue::LONG,
        false => squeue::DEFAULT,
    };
    let layout = listing::layout(arguments, "SQUEUE_FORMAT", standard, squeue::FIELDS)?;
    let mut filter = filter::read(arguments)?;
    for list in super::operand_texts(arguments) {
        let ids = JobSelector::parse_list(&list).map_err(Error::msg)?;
        filter.iter_mut().for_each(|filter| filter.ids.extend_from_slice(&ids));
    }
    if let Some(filter) = filter.as_mut().filter(|filter| starts && filter.states.is_empty()) {
        filter.states.push(StateName::Pending);
    }
    let client = Client::from_environment()?;
    listing::show(invocation, async || {
        let mut jobs = match &filter {
            Some(filter) => fetch(&client, filter.clone(), arguments.has("array")).await?,
            None => Vec::new(),
        };
        let clock = super::clock();
        let cell = |cell: &squeue::Cell, job: &JobView| cell(job, &clock);
        jobs.sort_by_cached_key(|job| {
            let start = starts.then(|| squeue::start(job).unwrap_or(jiff::Timestamp::MAX));
            (
                start,
                squeue::partitions(job),
                job.state,
                std::cmp::Reverse(job.priority()),
                job.label().id,
                job.label().tasks.and_then(|tasks| tasks.first()),
            )
        });
        table::sort(&mut jobs, &listing::value(arguments, "sort").unwrap_or_default(), squeue::FIELDS, cell)
            .map_err(Error::msg)?;
        if arguments.has("json") {
            print::json_text(&jobs)
        } else {
            Ok(layout.render(!arguments.has("noheader"), &jobs, cell))
        }
    })
}

async fn fetch(client: &Client, mut filter: JobFilter, one_line_a_task: bool) -> anyhow::Result<Vec<JobView>> {
    if filter.states.is_empty() {
        filter.states = StateName::LIVE.to_vec();
    }
    // A job that is asked for by id is shown however long ago it ended.
    let query = JobQuery { ended_within_s: filter.ids.is_empty().then_some(RECENT_JOB_AGE_S), filter };
    let jobs = client.jobs(&query).await?;
    let ids = &query.filter.ids;
    if let ([], [only]) = (&jobs[..], &ids[..]) {
        // Fails if there never was such a job.
        client.job(only.id).await?;
    }
    Ok(filter::narrow_arrays(jobs, ids, one_line_a_task))
}
