//! Sums up the waiting and running jobs for the metrics.

use std::collections::BTreeMap;

use jiff::Timestamp;
use turno_model::job::Job;
use turno_model::paging::Paging;
use turno_model::problem::Problem;
use turno_model::submission::JobFilter;

use crate::event_loop::Handle;

/// How many jobs the event loop looks at before it turns to other events.
const PAGE_JOBS: usize = 5000;

/// What an account's running jobs hold.
#[derive(Default)]
pub struct Held {
    pub jobs: u64,
    pub cpus: u64,
    pub gpus: f64,
}

/// The figures of the live jobs.
#[derive(Default)]
pub struct LiveJobFigures {
    /// By the configured account that is charged, or by an empty name for none.
    pub held_by_account: BTreeMap<String, Held>,
    /// How long the job that has waited the longest for its first start has done so, by partition.
    pub longest_wait_s: BTreeMap<String, f64>,
}

impl LiveJobFigures {
    /// Reads all live jobs. Each configured account and partition gets figures, even without jobs.
    pub async fn collect(handle: &Handle) -> Result<Self, Problem> {
        let mut figures = Self::default();
        let snapshot = handle.policy();
        let accounts = snapshot.scheduling.accounts.iter();
        for name in accounts.map(|account| account.name.as_str()).chain([""]) {
            figures
                .held_by_account
                .insert(name.to_owned(), Held::default());
        }
        for partition in &handle.config().partitions {
            figures
                .longest_wait_s
                .insert(partition.name.to_string(), 0.0);
        }

        let mut next = Some(0);
        while let Some(after) = next {
            let page = handle.ask(move |state, now| {
                let paging = Paging::oldest(after, PAGE_JOBS);
                let (jobs, last) = state.cluster.list_jobs(&JobFilter::default(), paging);
                for job in jobs {
                    figures.add(job, now);
                }
                (figures, last.map(|id| id.0))
            });
            (figures, next) = page.await?;
        }
        Ok(figures)
    }

    fn add(&mut self, job: &Job, now: Timestamp) {
        if let Some(allocation) = job.allocation() {
            let account = allocation.account.clone().unwrap_or_default();
            let held = self.held_by_account.entry(account).or_default();
            held.jobs += 1;
            held.cpus += u64::from(allocation.cpus());
            held.gpus += allocation.gpus();
            return;
        }

        let awaits_first_start = job.status.hold.is_none()
            && job.unmet_dependency().is_none()
            && job.status.earlier_runs.is_empty();
        if awaits_first_start
            && let Some(partition) = job.partitions().first()
            && let Some(longest_s) = self.longest_wait_s.get_mut(&**partition)
        {
            let wait_s = now.duration_since(job.eligible_since()).as_secs_f64();
            *longest_s = longest_s.max(wait_s);
        }
    }
}
