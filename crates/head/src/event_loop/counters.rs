//! Counts submitted, started and ended jobs for the metrics.

use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use turno_model::committee::WAIT_BUCKETS_S;
use turno_model::job::Job;
use turno_sched::{Effects, NodeCommand};

/// The labels of one Prometheus series.
pub type Labels = Vec<(&'static str, String)>;

pub fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.map(|(name, value)| (name, value.to_owned())).into()
}

/// Counts of jobs since the head started. Each task of an array counts.
pub struct JobCounters {
    pub submitted: Counter,
    pub ended: Family<Labels, Counter>,
    /// The waits for jobs' first starts, by partition.
    pub waits: Family<Labels, Histogram>,
    /// The CPU time that ended jobs held, by configured account.
    pub cpu_seconds: Family<Labels, Counter<f64, AtomicU64>>,
    /// The GPU time that ended jobs held, by configured account.
    pub gpu_seconds: Family<Labels, Counter<f64, AtomicU64>>,
}

impl Default for JobCounters {
    fn default() -> Self {
        Self {
            submitted: Counter::default(),
            ended: Family::default(),
            waits: Family::new_with_constructor(|| Histogram::new(WAIT_BUCKETS_S.map(f64::from))),
            cpu_seconds: Family::default(),
            gpu_seconds: Family::default(),
        }
    }
}

impl JobCounters {
    pub fn count(&self, effects: &Effects) {
        for spec in &effects.submitted {
            self.submitted.inc_by(
                spec.array
                    .as_ref()
                    .map_or(1, |array| array.indices.len())
                    .into(),
            );
        }

        for (_, command) in &effects.commands {
            // A start that is only ordered again, after a worker has reconnected, changes no job.
            if let NodeCommand::Start(job) = command
                && effects.changed.contains(&job.id)
            {
                self.count_start(job);
            }
        }

        let kind = |job: &Job| (job.state_name(), job.partitions().first().cloned());
        for alike in effects.ended.chunk_by(|a, b| kind(a) == kind(b)) {
            let (state, partition) = kind(&alike[0]);
            let labels = labels([
                ("state", state.as_str()),
                ("partition", partition.as_deref().unwrap_or_default()),
            ]);
            self.ended
                .get_or_create(&labels)
                .inc_by(alike.iter().map(|job| u64::from(job.task_count())).sum());
        }
        for job in &effects.ended {
            self.count_usage(job);
        }
    }

    fn count_start(&self, job: &Job) {
        if job.status.earlier_runs.is_empty()
            && let Some((run, wait_ms)) = job.first_wait_ms()
        {
            self.waits
                .get_or_create(&labels([("partition", &run.partition)]))
                .observe(wait_ms as f64 / 1000.0);
        }
    }

    /// Adds what a job's runs held. An account that is only a label is a user's own text, so it
    /// counts as none.
    fn count_usage(&self, job: &Job) {
        for (run, end) in job.runs() {
            let Some(end) = end else { continue };
            let seconds = end.duration_since(run.counted_from(end)).as_secs_f64();
            let seconds = seconds.max(0.0);
            let account = labels([("account", run.account.as_deref().unwrap_or_default())]);
            self.cpu_seconds
                .get_or_create(&account)
                .inc_by(seconds * f64::from(run.cpus()));
            self.gpu_seconds
                .get_or_create(&account)
                .inc_by(seconds * run.gpus());
        }
    }
}
