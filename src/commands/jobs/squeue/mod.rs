//! `squeue` (`turno queue`): lists jobs.
//!
//! A queue can be very long, so there are three ways to print it. From the cheapest:
//!
//! - [`summary_table`] asks the head only for summaries of the jobs.
//! - [`write_line_by_line`] fetches whole jobs, but keeps only the line of each.
//! - [`write_from_whole_jobs`] keeps the jobs, which `--sort`, `--json` and fitted columns need.

mod steps;

use std::cell::RefCell;
use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use anyhow::Error;
use turno_client::{Client, JobQuery};
use turno_model::array::Indices;
use turno_model::ids::JobSelector;
use turno_model::job::StateName;
use turno_model::limits::RECENT_JOB_AGE_S;
use turno_model::problem::ProblemKind;
use turno_model::summary::JobSummary;
use turno_model::view;
use turno_model::view::JobView;
use turno_slurm::context::Context;
use turno_slurm::getopt::{COMMON, Grammar, Parsed, opt};
use turno_slurm::table::TableLayout;
use turno_slurm::{squeue, table, values};

use crate::exit::Status;
use crate::option_variables::{self, OptionVariable};
use crate::slurm_command::{Invocation, SlurmCommand};
use crate::steps::NamedSteps;
use crate::task_rows::TaskRow;
use crate::{cluster_options, filter, listing, print, slurm_command, task_rows};

const GRAMMAR: Grammar = Grammar {
    usage: "[OPTIONS] [JOB_IDS]",
    about: "List pending and running jobs. With --states=all, also those that ended in the last five minutes.",
    tables: &[
        &[
            opt("-j --jobs|job=IDS", "only these jobs"),
            opt("-r --array", "one line for each task of a pending array"),
            opt("--start", "list pending jobs, with their planned starts"),
            opt(
                "-s --steps[=STEPS]",
                "list running steps instead, or only these: 12.0,13.1",
            ),
            opt(
                "-L --licenses=NAMES",
                "only jobs that ask for one of these licences",
            ),
            opt(
                "-P --priority",
                "one line for each partition of a pending job",
            ),
            opt(
                "--array-unique",
                "one line for a pending array (this is the default)",
            ),
            opt(
                "--sibling",
                "a federation's copies of jobs, of which there are none",
            ),
        ],
        cluster_options::OPTIONS,
        filter::OPTIONS,
        listing::OPTIONS,
        COMMON,
    ],
    runs_program: false,
};

const VARIABLES: &[OptionVariable] = &[
    ("SQUEUE_ACCOUNT", "account"),
    ("SQUEUE_ARRAY", "array"),
    ("SQUEUE_LICENSES", "licenses"),
    ("SQUEUE_NAMES", "name"),
    ("SQUEUE_PARTITION", "partition"),
    ("SQUEUE_PRIORITY", "priority"),
    ("SQUEUE_QOS", "qos"),
    ("SQUEUE_SORT", "sort"),
    ("SQUEUE_STATES", "states"),
    ("SQUEUE_USERS", "user"),
    option_variables::CLUSTERS,
];

pub const COMMAND: SlurmCommand = SlurmCommand {
    name: "queue",
    slurm_name: "squeue",
    summary: "List pending and running jobs",
    grammar: &GRAMMAR,
    main,
};

fn main(invocation: &Invocation) -> Status {
    let invocation = &invocation.with_variables(VARIABLES)?;
    let result = if invocation.arguments.has("steps") {
        steps::main(invocation)
    } else {
        list_jobs(invocation)
    };

    let cause = result
        .as_ref()
        .err()
        .and_then(Error::downcast_ref::<turno_client::Error>);
    let message = match cause {
        // Open OnDemand looks for these words.
        Some(error @ turno_client::Error::Silent(_)) => {
            format!("Socket timed out on send/recv operation: {error}")
        }
        // JupyterHub's batchspawner takes any other failure to mean that the job is gone.
        Some(error) if error.is_outage() => format!("Unable to contact slurm controller: {error}"),
        Some(error) if error.is(ProblemKind::NotFound) => filter::invalid_id(error),
        _ => return result,
    };
    print::note("slurm_load_jobs error", &message);
    Ok(1)
}

fn list_jobs(invocation: &Invocation) -> Status {
    let arguments = &invocation.arguments;
    let default_format = default_format(arguments);
    let variables: &[&str] = if default_format == squeue::DEFAULT {
        &["SQUEUE_FORMAT", "SQUEUE_FORMAT2"]
    } else {
        &[]
    };
    let layout = Arc::new(listing::layout(
        arguments,
        variables,
        default_format,
        squeue::FIELDS,
    )?);
    // This is `None` if a column needs more than a job's summary.
    let mut summary_layout = None;
    if listing::indices_bytes_max()?.is_none() {
        let brief = listing::layout(arguments, variables, default_format, squeue::BRIEF_FIELDS);
        summary_layout = brief.ok().map(Arc::new);
    }

    let query = read_query(arguments)?;
    let fetcher = Fetcher {
        client: Client::from_environment()?,
        query,
        one_line_per_task: arguments.has("array"),
        one_line_per_partition: arguments.has("priority"),
        by_start: arguments.has("start"),
        licenses: values::owned_items(&arguments.texts("licenses").join(",")),
    };
    let sort_keys = slurm_command::option_value(arguments, "sort").unwrap_or_default();
    let has_header = !arguments.has("noheader");
    let needs_whole_jobs = !sort_keys.is_empty() || arguments.has("json") || layout.is_fitted();

    listing::show_streamed(invocation, async |output| {
        let client = &fetcher.client;
        let cluster =
            cluster_options::checked_name(client, arguments, layout.has("Cluster")).await?;
        output.write(&cluster_options::heading(arguments, &cluster))?;
        if !needs_whole_jobs
            && let Some(layout) = &summary_layout
            && let Some(query) = fetcher.summary_query()
        {
            output.write(&summary_table(client, query, layout.clone(), has_header).await?)?;
            return Ok(());
        }

        let context = listing::context(arguments, cluster)?;
        if needs_whole_jobs {
            write_from_whole_jobs(&fetcher, &layout, &context, &sort_keys, arguments, output).await
        } else {
            write_line_by_line(&fetcher, layout.clone(), context, has_header, output).await
        }
    })
}

fn default_format(arguments: &Parsed) -> &'static str {
    if arguments.has("start") {
        squeue::START
    } else if arguments.has("long") {
        squeue::LONG
    } else {
        squeue::DEFAULT
    }
}

/// Builds the query from the options and operands. Returns `None` if no job can match.
fn read_query(arguments: &Parsed) -> anyhow::Result<Option<JobQuery>> {
    let filter = filter::read(arguments)?;
    let ids = NamedSteps::parse(&slurm_command::operands(arguments))?.jobs;
    let Some(mut filter) = filter else {
        return Ok(None);
    };

    filter.ids.extend(ids);
    if filter.states.is_empty() {
        filter.states = if arguments.has("start") {
            vec![StateName::Pending]
        } else {
            StateName::LIVE.to_vec()
        };
    }
    // A job that is asked for by id is shown however long ago it ended.
    let ended_within_s = filter.ids.is_empty().then_some(RECENT_JOB_AGE_S);
    Ok(Some(JobQuery {
        filter,
        ended_within_s,
    }))
}

/// Prints the listing with all of its jobs in memory.
async fn write_from_whole_jobs(
    fetcher: &Fetcher,
    layout: &TableLayout<squeue::Cell>,
    context: &Context,
    sort_keys: &str,
    arguments: &Parsed,
    output: &mut print::Output,
) -> anyhow::Result<()> {
    let (mut jobs, mut rows) = fetcher.fetch_sorted(|job| job).await?;
    let shared = RefCell::new(&mut jobs);
    let row_cell = |cell: &squeue::Cell, row: &TaskRow| {
        cell(row.apply(&mut shared.borrow_mut()[row.record]), context)
    };
    table::sort(&mut rows, sort_keys, squeue::FIELDS, row_cell).map_err(Error::msg)?;

    if arguments.has("json") {
        return output.write_json_list(&rows, |row| {
            print::json_text(row.apply(&mut jobs[row.record]))
        });
    }
    for line in layout.lines(!arguments.has("noheader"), &rows, row_cell) {
        if !output.write(&line)? {
            break;
        }
    }
    Ok(())
}

/// What is kept of a job until the whole queue is sorted.
enum Kept {
    Line(String),
    /// An array of which each task gets a line.
    Array(Box<JobView>),
}

/// Prints the listing and keeps only the line of each job, which saves most of the memory that a
/// long queue needs.
async fn write_line_by_line(
    fetcher: &Fetcher,
    layout: Arc<TableLayout<squeue::Cell>>,
    context: Context,
    has_header: bool,
    output: &mut print::Output,
) -> anyhow::Result<()> {
    let cell = move |cell: &squeue::Cell, job: &JobView| cell(job, &context);
    let header = layout.render(has_header, &[], &cell);
    let line_of =
        Arc::new(move |job: &JobView| layout.render(false, std::slice::from_ref(job), &cell));

    let one_line_per_task = fetcher.one_line_per_task;
    let render = line_of.clone();
    let keep = move |job: JobView| {
        if job.array.is_some() && one_line_per_task {
            Kept::Array(Box::new(job))
        } else {
            Kept::Line(render(&job))
        }
    };
    let (mut kept, rows) = fetcher.fetch_sorted(keep).await?;

    output.write(&header)?;
    for row in rows {
        let has_reader = match &mut kept[row.record] {
            Kept::Line(line) => output.write(line)?,
            Kept::Array(job) => output.write(&line_of(row.apply(job)))?,
        };
        if !has_reader {
            break;
        }
    }
    Ok(())
}

/// Returns the listing, made from summaries of the jobs, in the order of [`Fetcher::fetch_sorted`].
async fn summary_table(
    client: &Client,
    query: &JobQuery,
    layout: Arc<TableLayout<squeue::BriefCell>>,
    has_header: bool,
) -> anyhow::Result<String> {
    let mut table = layout.render(has_header, &[], |cell, job| cell(job));
    let convert = move |jobs: Vec<JobSummary>| {
        let (text, lines) = layout.render_apart(&jobs, |cell, job| cell(job));
        let text = Arc::<str>::from(text);
        let row = |(job, line): (JobSummary, _)| {
            let JobSelector { id, tasks } = view::label(job.id, job.array.as_deref());
            let task = tasks.and_then(|tasks| tasks.first());
            let sort_key = (job.partition, job.state, Reverse(job.priority), id, task);
            (sort_key, text.clone(), line)
        };
        jobs.into_iter().zip(lines).map(row).collect()
    };

    let mut rows: Vec<(_, _, Range<usize>)> = client.summaries_as(query, convert).await?;
    rows.sort_unstable_by(|(one, ..), (other, ..)| one.cmp(other));
    table.reserve(rows.iter().map(|(.., line)| line.len()).sum());
    for (_, text, line) in rows {
        table += &text[line];
    }
    Ok(table)
}

/// Fetches the jobs to list, and puts them in Slurm's order.
struct Fetcher {
    client: Client,
    /// The query, or `None` if no job can match.
    query: Option<JobQuery>,
    one_line_per_task: bool,
    one_line_per_partition: bool,
    /// Whether to order the jobs by their planned starts, for `--start`.
    by_start: bool,
    /// If there are any, only jobs that ask for one of these licences are listed.
    licenses: Vec<String>,
}

impl Fetcher {
    /// Returns the query if summaries can answer it.
    fn summary_query(&self) -> Option<&JobQuery> {
        if self.one_line_per_task
            || self.one_line_per_partition
            || self.by_start
            || !self.licenses.is_empty()
        {
            return None;
        }
        let query = self.query.as_ref()?;
        let is_whole_queue =
            query.filter.ids.is_empty() && query.filter.states.iter().all(|state| state.is_live());
        is_whole_queue.then_some(query)
    }

    /// Returns what `keep` makes of each job, and the rows of the listing in the default order.
    async fn fetch_sorted<T: Send + 'static>(
        &self,
        keep: impl Fn(JobView) -> T + Send + Sync + 'static,
    ) -> anyhow::Result<(Vec<T>, Vec<TaskRow>)> {
        let Some(query) = &self.query else {
            return Ok(Default::default());
        };
        let ids = JobSelector::merge(&query.filter.ids);
        let partitions = self
            .one_line_per_partition
            .then(|| query.filter.partitions.clone());
        let by_start = self.by_start;
        let record = move |job: JobView| {
            let start = by_start.then(|| squeue::start(&job).unwrap_or(jiff::Timestamp::MAX));
            let label = job.label();
            let sort_key = (
                start,
                squeue::partitions(&job),
                job.state,
                Reverse(job.priority()),
                label.id,
            );
            (sort_key, label.tasks, keep(job))
        };
        let licenses = self.licenses.clone();
        let convert = move |mut jobs: Vec<JobView>| {
            if !licenses.is_empty() {
                jobs.retain(|job| {
                    licenses
                        .iter()
                        .any(|name| job.request.licenses.contains_key(name))
                });
            }
            filter::narrow_arrays(&mut jobs, &ids);
            if let Some(wanted) = &partitions {
                jobs = jobs
                    .into_iter()
                    .flat_map(|job| split_by_partition(job, wanted))
                    .collect();
            }
            jobs.into_iter().map(&record).collect()
        };
        let mut records: Vec<(_, Option<Indices>, T)> = self.client.jobs_as(query, convert).await?;
        if let ([], [only]) = (&records[..], &query.filter.ids[..]) {
            // This fails if the job never existed.
            self.client.job(only.id).await?;
        }
        let first = |tasks: &Option<Indices>| tasks.as_ref().and_then(Indices::first);
        records.sort_by(|one, other| (&one.0, first(&one.1)).cmp(&(&other.0, first(&other.1))));
        let rows = if self.one_line_per_task {
            task_rows::expand(
                records
                    .iter()
                    .map(|(sort_key, tasks, _)| (sort_key, tasks.as_ref())),
            )
        } else {
            (0..records.len()).map(TaskRow::of_whole).collect()
        };
        Ok((records.into_iter().map(|(.., kept)| kept).collect(), rows))
    }
}

/// Returns a copy of a pending job for each of its partitions, or for each that is `wanted`.
fn split_by_partition(job: JobView, wanted: &[String]) -> Vec<JobView> {
    if job.partition.is_some() {
        return vec![job];
    }
    let mut copies = Vec::new();
    for partition in &job.request.partitions {
        if wanted.is_empty() || wanted.iter().any(|name| **name == **partition) {
            let mut copy = job.clone();
            copy.request.partitions = vec![partition.clone()];
            copy.priorities
                .retain(|priority| priority.partition == *partition);
            copies.push(copy);
        }
    }
    copies
}
