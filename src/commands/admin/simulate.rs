//! `turno simulate`: replays a workload through the scheduler with other settings.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use serde::Serialize;
use turno_client::{Client, JobQuery};
use turno_model::config::PartitionConfig;
use turno_model::limits::{COUNT_MAX, MIB, TIME_LIMIT_S_MAX};
use turno_model::scheduling::{Scheduling, Weights};
use turno_model::text;
use turno_model::text::count;
use turno_model::view::JobView;
use turno_sched::sim::workload::Trace;
use turno_sched::sim::{Summary, workload};
use turno_sched::{ClusterLayout, sim};
use turno_slurm::time;

use crate::exit::Status;
use crate::{clock, print, prompt};

/// Several times the largest trace of the Parallel Workloads Archive.
const TRACE_BYTES_MAX: usize = 1024 * MIB;

/// Replay a workload with other scheduler settings
///
/// The workload is a trace, or this cluster's history.
#[derive(clap::Args)]
pub struct SimulateArgs {
    /// A trace in the Standard Workload Format, or - for standard input
    #[arg(required_unless_present = "history", conflicts_with = "history")]
    trace: Option<PathBuf>,
    /// Replay the jobs that this cluster has run
    #[arg(long)]
    history: bool,
    /// With --history, only jobs that ended since then, like 2030-01-01 or now-30days
    #[arg(long, value_name = "WHEN", conflicts_with = "trace")]
    since: Option<String>,
    /// Take nodes, partitions and settings from this configuration [default: for history, the
    /// running head's]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Run on a single pool of this many CPUs [default: for a trace with no --config, its MaxProcs]
    #[arg(
        long,
        value_name = "N",
        value_parser = clap::value_parser!(u32).range(1..=i64::from(COUNT_MAX))
    )]
    cpus: Option<u32>,
    /// The order in which jobs start
    #[arg(long, default_value = "fairshare")]
    order: Order,
    /// Whether a job may start early if that delays no other [default: as configured, or on]
    #[arg(long)]
    backfill: Option<Switch>,
    /// The time after which past usage counts half, like 3d [default: as configured, or 7d]
    #[arg(long, value_name = "TIME", value_parser = span_s)]
    half_life: Option<u64>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Order {
    Fifo,
    Fairshare,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Switch {
    Off,
    On,
}

fn span_s(text: &str) -> anyhow::Result<u64> {
    time::parse_with_units(text)
        .filter(|seconds| *seconds > 0)
        .context("write a time with a unit, like 12h or 30d")
}

/// The jobs to replay, and the cluster to replay them on.
struct Scenario {
    trace: Trace,
    layout: ClusterLayout,
    /// For history: the mean wait that its jobs really had.
    recorded_mean_wait_s: Option<f64>,
}

/// The result of a simulation.
#[derive(Serialize)]
struct Replayed {
    #[serde(flatten)]
    summary: Summary,
    /// How many jobs were skipped because they never ran or have no size.
    skipped: usize,
    /// For history: the mean wait that its jobs really had.
    #[serde(skip_serializing_if = "Option::is_none")]
    recorded_mean_wait_s: Option<f64>,
}

/// Reads the workload. The layout is that of `--config` if there is one.
async fn load(args: &SimulateArgs) -> anyhow::Result<Scenario> {
    let mut configured = None;
    if let Some(file) = &args.config {
        let config = turno_config::load(Some(file), turno_worker::machine::detect()?)?;
        configured = Some(ClusterLayout::from(&config));
    }

    let Some(file) = &args.trace else {
        let mut scenario = load_history(args.since.as_deref()).await?;
        if let Some(layout) = configured {
            scenario.layout = layout;
        }
        return Ok(scenario);
    };
    let layout = configured.unwrap_or_else(|| ClusterLayout {
        nodes: Vec::new(),
        partitions: vec![PartitionConfig::new("main", Vec::new())],
        scheduling: Scheduling::default(),
    });
    Ok(Scenario {
        trace: read_trace(file, &layout)?,
        layout,
        recorded_mean_wait_s: None,
    })
}

/// Applies the options that change the cluster or its scheduler.
fn apply_options(
    args: &SimulateArgs,
    layout: &mut ClusterLayout,
    trace: &mut Trace,
) -> anyhow::Result<()> {
    if args.cpus.is_some() || layout.nodes.is_empty() {
        let cpus = args
            .cpus
            .or(trace.cpus)
            .context("the trace has no MaxProcs line; give --cpus")?;
        workload::make_pool(layout, &mut trace.arrivals, cpus);
    }

    let settings = &mut layout.scheduling;
    if args.order == Order::Fifo {
        settings.weights = Weights::NONE;
        // No job is ever overdue, since none is passed over.
        settings.max_age_s = 100 * TIME_LIMIT_S_MAX;
        for arrival in &mut trace.arrivals {
            arrival.spec.nice = 0;
        }
    }
    if let Some(switch) = args.backfill {
        settings.backfill = switch == Switch::On;
    }
    if let Some(seconds) = args.half_life {
        settings.half_life_s = seconds;
    }
    Ok(())
}

pub async fn main(args: SimulateArgs) -> Status {
    let Scenario {
        mut trace,
        mut layout,
        recorded_mean_wait_s,
    } = load(&args).await?;
    ensure!(
        !trace.arrivals.is_empty(),
        "there is no job that ran, so there is nothing to replay"
    );
    apply_options(&args, &mut layout, &mut trace)?;

    let replayed = Replayed {
        summary: sim::replay(layout, trace.arrivals),
        skipped: trace.skipped,
        recorded_mean_wait_s,
    };
    if let Some(first) = &replayed.summary.first_refusal {
        let refused = count(replayed.summary.refused as u64, "job");
        print::note(
            "turno simulate",
            &format!("warning: left out {refused} that could never run; for the first, {first}"),
        );
    }
    if args.json {
        return print::json(&replayed);
    }
    print_totals(&replayed)?;
    print_users(&replayed.summary)
}

fn read_trace(file: &Path, layout: &ClusterLayout) -> anyhow::Result<Trace> {
    let path = if file == Path::new("-") {
        Path::new("/dev/stdin")
    } else {
        file
    };
    let bytes = prompt::read_file(path, TRACE_BYTES_MAX)
        .with_context(|| format!("cannot read the trace {}", file.display()))?;
    ensure!(
        bytes.len() <= TRACE_BYTES_MAX,
        "{} is over {}; replay a part of it",
        file.display(),
        text::size(TRACE_BYTES_MAX)
    );

    let partition = layout
        .partitions
        .iter()
        .find(|partition| partition.default)
        .context("there is no default partition")?;
    workload::read_swf(&bytes, partition).map_err(|cause| anyhow!("{}:{cause}", file.display()))
}

/// Returns the jobs that the running head has finished, with its layout.
async fn load_history(since: Option<&str>) -> anyhow::Result<Scenario> {
    let client = Client::from_environment()?;
    let mut query = JobQuery::default();
    if let Some(text) = since {
        let clock = clock::now();
        let since = crate::value_parsers::past_moment(text).context("--since")?;
        let age_s = clock.now.duration_since(since).as_secs();
        query.ended_within_s = Some(age_s.clamp(0, u32::MAX.into()));
    }
    let mut jobs = client.jobs(&query).await?;
    jobs.retain(|job| job.ended.is_some());

    let cluster = client.cluster().await?;
    let layout = ClusterLayout {
        nodes: cluster.nodes.into_iter().map(|node| node.config).collect(),
        partitions: cluster.partitions,
        scheduling: cluster.scheduling,
    };
    Ok(Scenario {
        trace: workload::from_history(&jobs),
        layout,
        recorded_mean_wait_s: Some(mean_wait_s(&jobs)),
    })
}

fn mean_wait_s(jobs: &[JobView]) -> f64 {
    let mut waits = Vec::new();
    for job in jobs {
        if let Some(started) = job.started
            && let Some(eligible) = job.eligible
        {
            waits.push(started.duration_since(eligible).as_secs_f64().max(0.0));
        }
    }
    waits.iter().sum::<f64>() / waits.len().max(1) as f64
}

fn duration(seconds: f64) -> String {
    time::long(seconds.round() as u64)
}

fn percent(fraction: f64) -> String {
    format!("{:.1}%", 100.0 * fraction)
}

fn print_totals(replayed: &Replayed) -> Status {
    let summary = &replayed.summary;
    let figures = &summary.figures;
    let mut text = String::new();
    let mut add = |name: &str, value: String| text += &format!("{name:21} {value}\n");

    add(
        "jobs",
        format!("{} over {}", figures.jobs, duration(summary.span_s)),
    );
    if replayed.skipped > 0 {
        add("skipped, never ran", replayed.skipped.to_string());
    }
    add("mean wait", duration(figures.mean_wait_s));
    if let Some(seconds) = replayed.recorded_mean_wait_s {
        add("as it really was", duration(seconds));
    }
    let waits = [
        figures.median_wait_s,
        figures.p95_wait_s,
        figures.max_wait_s,
    ];
    add("median, 95%, longest", waits.map(duration).join(", "));
    add(
        "bounded slowdown",
        format!("{:.2}", figures.bounded_slowdown),
    );
    add("CPUs in use", percent(summary.cpu_utilization));
    if figures.gpu_hours > 0.0 {
        add("GPUs in use", percent(summary.gpu_utilization));
    }
    if summary.preemptions > 0 {
        add("preemptions", summary.preemptions.to_string());
    }
    print::text(&(text + "\n"))
}

fn print_users(summary: &Summary) -> Status {
    let mut rows = vec![print::title_row(&[
        "USER",
        "JOBS",
        "CPU_HOURS",
        "GPU_HOURS",
        "SHARE",
        "MEAN_WAIT",
        "SLOWDOWN",
    ])];
    for user in &summary.users {
        let figures = &user.figures;
        rows.push(vec![
            user.user.clone(),
            figures.jobs.to_string(),
            format!("{:.2}", figures.cpu_hours),
            format!("{:.2}", figures.gpu_hours),
            percent(user.share),
            duration(figures.mean_wait_s),
            format!("{:.2}", figures.bounded_slowdown),
        ]);
    }
    print::columns(&rows, 1)
}
