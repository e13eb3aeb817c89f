//! `squeue`: lists jobs.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use anyhow::Error;

use super::{Invocation, SlurmCommand, Status, filter, listing, print};
use crate::client::{Client, JobQuery};
use crate::model::ids::JobSelector;
use crate::model::job::StateName;
use crate::model::limits::RECENT_JOB_AGE_S;
use crate::model::submission::JobFilter;
use crate::model::summary::JobSummary;
use crate::model::view::{self, JobView};
use crate::slurm::getopt::{COMMON, Grammar, opt, refused};
use crate::slurm::squeue;
use crate::slurm::table::{self, Layout};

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
    // A job that is asked for by id is shown however long ago it ended.
    let query = filter.map(|mut filter| {
        if filter.states.is_empty() {
            filter.states = StateName::LIVE.to_vec();
        }
        JobQuery { ended_within_s: filter.ids.is_empty().then_some(RECENT_JOB_AGE_S), filter }
    });
    let source = Source { client: Client::from_environment()?, query, one_line_a_task: arguments.has("array"), starts };
    let (layout, sort_keys) = (Arc::new(layout), listing::value(arguments, "sort").unwrap_or_default());
    let has_header = !arguments.has("noheader");
    let is_line_by_line = sort_keys.is_empty() && !arguments.has("json") && !layout.is_fitted();
    let brief_layout = listing::layout(arguments, "SQUEUE_FORMAT", standard, squeue::BRIEF_FIELDS).ok().map(Arc::new);
    listing::show(invocation, async || {
        if let Some((layout, query)) = brief_layout.clone().zip(source.brief_query()).filter(|_| is_line_by_line) {
            return brief_table(&source.client, query, layout, has_header).await;
        }
        let clock = super::clock();
        let cell = move |cell: &squeue::Cell, job: &JobView| cell(job, &clock);
        if is_line_by_line {
            // Keeping only its line of each job spares most of the memory of a long queue.
            let (header, layout) = (layout.render(has_header, &[], &cell), layout.clone());
            let lines = source.in_order(move |job| layout.render(false, &[job], &cell)).await?;
            return Ok(lines.into_iter().fold(header, |table, line| table + &line));
        }
        let mut jobs = source.in_order(|job| job).await?;
        table::sort(&mut jobs, &sort_keys, squeue::FIELDS, &cell).map_err(Error::msg)?;
        if arguments.has("json") { print::json_text(&jobs) } else { Ok(layout.render(has_header, &jobs, cell)) }
    })
}

/// In the order of [`Source::in_order`].
async fn brief_table(
    client: &Client,
    query: &JobQuery,
    layout: Arc<Layout<squeue::BriefCell>>,
    has_header: bool,
) -> anyhow::Result<String> {
    let mut table = layout.render(has_header, &[], |cell, job| cell(job));
    let digest = move |jobs: Vec<JobSummary>| {
        let (text, lines) = layout.render_apart(&jobs, |cell, job| cell(job));
        let text = Arc::<str>::from(text);
        let row = |(job, line): (JobSummary, _)| {
            let JobSelector { id, tasks } = view::label(job.id, job.array.as_deref());
            let task = tasks.and_then(|tasks| tasks.first());
            ((job.partition, job.state, Reverse(job.priority), id, task), text.clone(), line)
        };
        jobs.into_iter().zip(lines).map(row).collect()
    };
    let mut rows: Vec<(_, _, Range<usize>)> = client.summaries_as(query, digest).await?;
    rows.sort_unstable_by(|(one, ..), (other, ..)| one.cmp(other));
    table.reserve(rows.iter().map(|(.., line)| line.len()).sum());
    Ok(rows.into_iter().fold(table, |table, (_, text, line)| table + &text[line]))
}

struct Source {
    client: Client,
    /// None if no job can match.
    query: Option<JobQuery>,
    one_line_a_task: bool,
    starts: bool,
}

impl Source {
    /// None unless summaries can answer it.
    fn brief_query(&self) -> Option<&JobQuery> {
        let is_of_queue =
            |filter: &JobFilter| filter.ids.is_empty() && filter.states.iter().all(|state| state.is_live());
        self.query.as_ref().filter(|query| is_of_queue(&query.filter) && !self.one_line_a_task && !self.starts)
    }

    /// What `keep` makes of each job, in the usual order.
    async fn in_order<T: Send + 'static>(
        &self,
        keep: impl Fn(JobView) -> T + Send + Sync + 'static,
    ) -> anyhow::Result<Vec<T>> {
        let Self { client, query: Some(query), one_line_a_task, starts } = self else { return Ok(Vec::new()) };
        let (ids, one_line_a_task, starts) = (query.filter.ids.clone(), *one_line_a_task, *starts);
        let place = move |job: &JobView| {
            let (start, label) = (starts.then(|| squeue::start(job).unwrap_or(jiff::Timestamp::MAX)), job.label());
            let task = label.tasks.and_then(|tasks| tasks.first());
            (start, squeue::partitions(job), job.state, Reverse(job.priority()), label.id, task)
        };
        let digest = move |jobs| {
            filter::narrow_arrays(jobs, &ids, one_line_a_task).into_iter().map(|job| (place(&job), keep(job))).collect()
        };
        let mut rows: Vec<(_, T)> = client.jobs_as(query, digest).await?;
        if let ([], [only]) = (&rows[..], &query.filter.ids[..]) {
            // Fails if there never was such a job.
            client.job(only.id).await?;
        }
        rows.sort_by(|(one, _), (other, _)| one.cmp(other));
        Ok(rows.into_iter().map(|(_, kept)| kept).collect())
    }
}
