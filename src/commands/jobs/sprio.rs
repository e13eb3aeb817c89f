//! `sprio` (`turno priority`): shows the parts of each pending job's priority.

use anyhow::{Error, ensure};
use serde::Serialize;
use turno_client::{Client, JobQuery};
use turno_model::accounting::Priority;
use turno_model::ids::JobId;
use turno_model::job::StateName;
use turno_model::scheduling::{DEFAULT_QOS, Weights};
use turno_slurm::getopt::{COMMON, Grammar, Parsed, ignored, opt};
use turno_slurm::table;
use turno_slurm::table::{Field, TableLayout, field};

use crate::exit::Status;
use crate::option_variables::{self, OptionVariable};
use crate::slurm_command::{Invocation, SlurmCommand};
use crate::{cluster_options, filter, listing, print, slurm_command};

const GRAMMAR: Grammar = Grammar {
    usage: "[OPTIONS]",
    about: "Show the priority of each pending job that could start, and its parts. The job with the highest total starts first.",
    tables: &[
        &[
            opt("-j --jobs|job=IDS", "only these jobs"),
            opt("-u --user|users=USERS", "only these users' jobs"),
            opt("-p --partition|partitions=NAMES", "only these partitions"),
            opt("-l --long", "more columns"),
            opt("-n --norm", "each part from 0 to 1, before its weight"),
            opt("-w --weights", "show the weights instead"),
            opt(
                "-o --format=FORMAT",
                "columns by letter, with widths: '%.10i %Y'",
            ),
            opt(
                "-S --sort=LETTERS",
                "sort by these columns; a - before a letter reverses it",
            ),
            opt("-h --noheader", "do not print the header line"),
            opt(
                "--sibling",
                "a federation's copies of jobs, of which there are none",
            ),
            ignored("-v --verbose"),
        ],
        cluster_options::OPTIONS,
        COMMON,
    ],
    runs_program: false,
};

const VARIABLES: &[OptionVariable] = &[("SPRIO_FORMAT", "format"), option_variables::CLUSTERS];

pub const COMMAND: SlurmCommand = SlurmCommand {
    name: "priority",
    slurm_name: "sprio",
    summary: "Show the parts of pending jobs' priorities",
    grammar: &GRAMMAR,
    main,
};

const DEFAULT: &str = "%.15i %9r %.10Y %.10A %.10F %.10J %.10P %.10Q %.11N";
const LONG: &str = "%.15i %9r %.8u %.8o %.10Y %.10A %.10F %.10J %.10P %.10Q %.11N";
const NORMALIZED: &str = "%.15i %9r %.10Y %.10a %.10f %.10j %.10p %.10q";
const WEIGHTS: &str = "%.15i %.10A %.10F %.10J %.10P %.10Q";

/// A job's priority in one partition, or the row of the weights.
#[derive(Serialize)]
struct Row {
    /// The job, or `None` in the row of the weights.
    id: Option<JobId>,
    user: String,
    account: Option<String>,
    qos_name: String,
    nice: i32,
    #[serde(flatten)]
    points: Priority,
}

/// Formats the points of one part as a fraction of its weight.
fn fraction(points: u32, weight: u32) -> String {
    format!("{:.7}", f64::from(points) / f64::from(weight.max(1)))
}

type Cell = fn(&Row, &Weights) -> String;

static FIELDS: &[Field<Cell>] = &[
    field('i', "JobID", "JOBID", |row, _| {
        row.id.map_or("Weights".into(), |id| id.to_string())
    }),
    field('r', "PartitionName", "PARTITION", |row, _| {
        row.points.partition.to_string()
    }),
    field('u', "User", "USER", |row, _| row.user.clone()),
    field('o', "Account", "ACCOUNT", |row, _| {
        row.account.clone().unwrap_or_default()
    }),
    field('n', "QOSName", "QOSNAME", |row, _| row.qos_name.clone()),
    field('Y', "Priority", "PRIORITY", |row, _| {
        row.points.total.to_string()
    }),
    field('y', "PriorityNorm", "PRIORITY", |row, _| {
        format!("{:.8}", row.points.total as f64 / f64::from(u32::MAX))
    }),
    field('N', "Nice", "NICE", |row, _| row.nice.to_string()),
    field('A', "Age", "AGE", |row, _| row.points.age.to_string()),
    field('F', "Fairshare", "FAIRSHARE", |row, _| {
        row.points.fairshare.to_string()
    }),
    field('J', "JobSize", "JOBSIZE", |row, _| {
        row.points.size.to_string()
    }),
    field('P', "Partition", "PARTITION", |row, _| {
        row.points.partition_points.to_string()
    }),
    field('Q', "QOS", "QOS", |row, _| row.points.qos.to_string()),
    field('a', "AgeNorm", "AGE", |row, weights| {
        fraction(row.points.age, weights.age)
    }),
    field('f', "FairshareNorm", "FAIRSHARE", |row, weights| {
        fraction(row.points.fairshare, weights.fairshare)
    }),
    field('j', "JobSizeNorm", "JOBSIZE", |row, weights| {
        fraction(row.points.size, weights.size)
    }),
    field('p', "PartitionNorm", "PARTITION", |row, weights| {
        fraction(row.points.partition_points, weights.partition)
    }),
    field('q', "QOSNorm", "QOS", |row, weights| {
        fraction(row.points.qos, weights.qos)
    }),
    // turno's priorities have none of these parts.
    field('S', "Site", "SITE", |_, _| "0".into()),
    field('B', "Association", "ASSOC", |_, _| "0".into()),
    field('b', "AssociationNorm", "ASSOC", |_, _| fraction(0, 1)),
    field('T', "TRES", "TRES", |_, _| String::new()),
    field('t', "TRESNorm", "TRES", |_, _| String::new()),
    field('c', "Cluster", "CLUSTER", |_, _| "N/A".into()),
];

fn weights_row(weights: Weights) -> Row {
    let points = Priority {
        partition: "".into(),
        total: 0,
        fairshare: weights.fairshare,
        age: weights.age,
        size: weights.size,
        partition_points: weights.partition,
        qos: weights.qos,
    };
    Row {
        id: None,
        user: String::new(),
        account: None,
        qos_name: String::new(),
        nice: 0,
        points,
    }
}

/// Returns a row for each pending job in each of its partitions that the query selects.
async fn job_rows(client: &Client, query: &JobQuery) -> anyhow::Result<Vec<Row>> {
    let partitions = &query.filter.partitions;
    let mut rows = Vec::new();
    for job in client.jobs(query).await? {
        let qos_name = job.qos.unwrap_or(DEFAULT_QOS.into());
        for points in job.priorities {
            if partitions.is_empty() || partitions.iter().any(|name| **name == *points.partition) {
                rows.push(Row {
                    id: Some(job.id),
                    user: job.user.clone(),
                    account: job.account.clone(),
                    qos_name: qos_name.clone(),
                    nice: job.nice,
                    points,
                });
            }
        }
    }
    rows.sort_by_key(|row| row.id);
    Ok(rows)
}

fn default_format(arguments: &Parsed) -> &'static str {
    if arguments.has("weights") {
        WEIGHTS
    } else if arguments.has("norm") {
        NORMALIZED
    } else if arguments.has("long") {
        LONG
    } else {
        DEFAULT
    }
}

fn main(invocation: &Invocation) -> Status {
    let invocation = &invocation.with_variables(VARIABLES)?;
    let arguments = &invocation.arguments;
    ensure!(
        arguments.operands.is_empty(),
        "it takes only options; name jobs with --jobs"
    );

    let format = slurm_command::option_value(arguments, "format")
        .unwrap_or(default_format(arguments).into());
    let sort_keys = slurm_command::option_value(arguments, "sort").unwrap_or_default();
    let layout = TableLayout::from_letters(&format, FIELDS).map_err(Error::msg)?;
    let mut query = JobQuery {
        filter: filter::read(arguments)?.unwrap_or_default(),
        ended_within_s: None,
    };
    query.filter.states = vec![StateName::Pending];

    let client = Client::from_environment()?;
    listing::show(invocation, async || {
        let cluster = client.cluster().await?;
        cluster_options::check_names(&arguments.texts("clusters"), &cluster.name)?;
        let weights = cluster.scheduling.weights;
        if arguments.has("weights") && arguments.has("json") {
            return print::json_text(&weights);
        }
        let mut rows = if arguments.has("weights") {
            vec![weights_row(weights)]
        } else {
            job_rows(&client, &query).await?
        };

        let cell = |cell: &Cell, row: &Row| cell(row, &weights);
        table::sort(&mut rows, &sort_keys, FIELDS, cell).map_err(Error::msg)?;
        if arguments.has("json") {
            print::json_text(&rows)
        } else {
            Ok(layout.render(!arguments.has("noheader"), &rows, cell))
        }
    })
}
