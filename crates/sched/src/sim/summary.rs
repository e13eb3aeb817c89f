//! The statistics of a replay: waits, slowdown, utilisation and each user's share.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;
use turno_model::config::NodeConfig;
use turno_model::job::Job;

use crate::Refusal;

/// The run time that shorter jobs count as, so that they do not dominate the mean slowdown.
const SLOWDOWN_RUN_S_MIN: f64 = 10.0;

/// A submission that the cluster refused.
pub struct RefusedJob {
    pub tasks: usize,
    pub refusal: Refusal,
}

/// The last run of a job that has ended.
pub struct Run {
    user: String,
    submitted: Timestamp,
    ended: Timestamp,
    wait_s: f64,
    run_s: f64,
    cpus: u32,
    gpus: f64,
    billing: f64,
    preemptions: usize,
}

impl Run {
    /// Returns the job's last run, or `None` if it has not both run and ended.
    pub fn of(job: &Job) -> Option<Self> {
        let allocation = job.allocation()?;
        let ended = job.ended()?.at;
        Some(Self {
            user: job.spec.owner.name.clone(),
            submitted: job.spec.submitted,
            ended,
            wait_s: allocation
                .started
                .duration_since(job.spec.submitted)
                .as_secs_f64(),
            run_s: ended.duration_since(allocation.started).as_secs_f64(),
            cpus: allocation.cpus(),
            gpus: allocation.gpus(),
            billing: allocation.billing,
            preemptions: job.status.earlier_runs.len(),
        })
    }
}

/// The statistics of a set of jobs.
#[derive(Debug, Serialize)]
pub struct Figures {
    pub jobs: usize,
    pub mean_wait_s: f64,
    pub median_wait_s: f64,
    pub p95_wait_s: f64,
    pub max_wait_s: f64,
    /// The mean of max(1, (wait + run) / max(run, 10 s)).
    pub bounded_slowdown: f64,
    pub cpu_hours: f64,
    pub gpu_hours: f64,
}

/// The statistics of one user's jobs.
#[derive(Debug, Serialize)]
pub struct UserSummary {
    pub user: String,
    /// The user's fraction of all that was billed.
    pub share: f64,
    #[serde(flatten)]
    pub figures: Figures,
}

/// The statistics of a whole replay.
#[derive(Debug, Serialize)]
pub struct Summary {
    #[serde(flatten)]
    pub figures: Figures,
    /// The time from the first submission to the last end.
    pub span_s: f64,
    /// The fraction of the CPUs' time in the span that jobs held.
    pub cpu_utilization: f64,
    pub gpu_utilization: f64,
    pub preemptions: usize,
    /// How many jobs could never run with these settings.
    pub refused: usize,
    /// Why the first of those could not.
    pub first_refusal: Option<String>,
    /// The users, with the largest share first.
    pub users: Vec<UserSummary>,
}

fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

fn sum(runs: &[&Run], each: impl Fn(&Run) -> f64) -> f64 {
    runs.iter().fold(0.0, |sum, run| sum + each(run))
}

impl Figures {
    fn of(runs: &[&Run]) -> Self {
        let mut waits: Vec<_> = runs.iter().map(|run| run.wait_s).collect();
        waits.sort_by(f64::total_cmp);
        let percentile = |percent: usize| {
            let index = (waits.len() * percent).div_ceil(100).saturating_sub(1);
            waits.get(index).copied().unwrap_or(0.0)
        };
        let slowdown =
            |run: &Run| ((run.wait_s + run.run_s) / run.run_s.max(SLOWDOWN_RUN_S_MIN)).max(1.0);
        Self {
            jobs: runs.len(),
            mean_wait_s: ratio(sum(runs, |run| run.wait_s), runs.len() as f64),
            median_wait_s: percentile(50),
            p95_wait_s: percentile(95),
            max_wait_s: percentile(100),
            bounded_slowdown: ratio(sum(runs, slowdown), runs.len() as f64),
            cpu_hours: sum(runs, |run| run.run_s * f64::from(run.cpus)) / 3600.0,
            gpu_hours: sum(runs, |run| run.run_s * run.gpus) / 3600.0,
        }
    }
}

impl Summary {
    pub(super) fn of(runs: &[Run], refused: &[RefusedJob], nodes: &[NodeConfig]) -> Self {
        let runs: Vec<_> = runs.iter().collect();
        let figures = Figures::of(&runs);
        let span_s = span_s(&runs);
        let cpus: f64 = nodes.iter().map(|node| f64::from(node.cpus)).sum();
        let gpus: f64 = nodes.iter().map(|node| node.gpus.len() as f64).sum();
        Self {
            span_s,
            cpu_utilization: ratio(figures.cpu_hours, cpus * span_s / 3600.0),
            gpu_utilization: ratio(figures.gpu_hours, gpus * span_s / 3600.0),
            preemptions: runs.iter().map(|run| run.preemptions).sum(),
            refused: refused.iter().map(|job| job.tasks).sum(),
            first_refusal: refused.first().map(|job| job.refusal.to_string()),
            figures,
            users: summarize_users(&runs),
        }
    }
}

/// Returns the time from the first submission to the last end.
fn span_s(runs: &[&Run]) -> f64 {
    let first = runs.iter().map(|run| run.submitted).min();
    let last = runs.iter().map(|run| run.ended).max();
    match (first, last) {
        (Some(first), Some(last)) => last.duration_since(first).as_secs_f64(),
        _ => 0.0,
    }
}

fn summarize_users(runs: &[&Run]) -> Vec<UserSummary> {
    let billed = |runs: &[&Run]| sum(runs, |run| run.billing * run.run_s);
    let all_billed = billed(runs);
    let mut by_user: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for &run in runs {
        by_user.entry(&run.user).or_default().push(run);
    }

    let mut users = Vec::new();
    for (user, runs) in by_user {
        users.push(UserSummary {
            user: user.clone(),
            share: ratio(billed(&runs), all_billed),
            figures: Figures::of(&runs),
        });
    }
    users.sort_by(|a, b| b.share.total_cmp(&a.share));
    users
}
