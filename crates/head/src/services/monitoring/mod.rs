//! The head's health and its figures for Prometheus. No label names a user or a job.

mod live_jobs;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use jiff::Timestamp;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use turno_model::doctor::DoctorReport;
use turno_model::limits::MIB;
use turno_model::problem::{Problem, ProblemKind};
use turno_model::view::{GpuView, NodeView};
use turno_policy::{Action, Caller, authorize};
use turno_store::BacklogCounts;
use turno_sys::paths::StateDir;

use self::live_jobs::{Held, LiveJobFigures};
use super::shared::Dependencies;
use crate::doctor;
use crate::event_loop::Handle;
use crate::event_loop::counters::{JobCounters, Labels, labels};

const READY_TIME_MAX: Duration = Duration::from_secs(5);

/// The service for monitoring the head.
pub struct Monitoring {
    handle: Handle,
    counters: Arc<JobCounters>,
    state_dir: StateDir,
    /// Tells this period as leader from every other.
    term: String,
}

impl Monitoring {
    pub(super) fn new(dependencies: &Dependencies) -> Self {
        Self {
            handle: dependencies.handle.clone(),
            counters: dependencies.counters.clone(),
            state_dir: dependencies.state_dir.clone(),
            term: turno_sys::random_hex::<8>(),
        }
    }

    /// Returns the figures in the OpenMetrics text format.
    pub async fn metrics(&self, caller: &Caller) -> Result<String, Problem> {
        authorize(caller, Action::SeeCluster)?;
        let (nodes, jobs) = self
            .handle
            .ask(|state, now| (state.cluster.node_views(now), state.cluster.job_counts()))
            .await?;
        let mut scrape = Scrape(Registry::with_prefix("turno"));
        let head_labels = labels([
            ("cluster", &self.handle.config().name),
            ("version", env!("CARGO_PKG_VERSION")),
        ]);
        scrape.gauge("head", "Always 1", [(head_labels, 1.0)]);

        let mut job_counts = Vec::new();
        for (partition, [waiting, running]) in &jobs {
            for (state, count) in [("PENDING", waiting), ("RUNNING", running)] {
                job_counts.push((
                    labels([("state", state), ("partition", partition)]),
                    *count as f64,
                ));
            }
        }
        scrape.gauge(
            "jobs",
            "Jobs and tasks of arrays that have not ended",
            job_counts,
        );
        scrape.0.register(
            "jobs_submitted",
            "Jobs and tasks admitted",
            self.counters.submitted.clone(),
        );
        scrape.0.register(
            "jobs_ended",
            "Jobs and tasks that have ended",
            self.counters.ended.clone(),
        );
        let live_jobs = LiveJobFigures::collect(&self.handle).await?;
        scrape.add_waits(&live_jobs, &self.counters);
        scrape.add_accounts(&live_jobs, &self.counters);
        scrape.add_nodes(&nodes);
        scrape.add_gpus(&nodes);
        scrape.add_backlog(self.handle.store.backlog(Timestamp::now()).await?);
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &scrape.0)
            .expect("a string takes all that is written");
        Ok(text)
    }

    /// Runs the head's part of `turno doctor`.
    pub async fn doctor(&self, caller: &Caller) -> Result<DoctorReport, Problem> {
        authorize(caller, Action::CheckHead)?;
        let findings = doctor::check(
            &self.handle.config(),
            &self.state_dir,
            Some(&self.handle.store),
        )
        .await;
        Ok(DoctorReport { findings })
    }

    /// Checks that the event loop and the database answer. Needs no caller: load balancers ask
    /// this.
    pub async fn check_ready(&self) -> Result<(), Problem> {
        let late = |what| {
            ProblemKind::Unavailable.with_detail(format!(
                "{what} does not answer in time; see the head's log"
            ))
        };
        tokio::time::timeout(READY_TIME_MAX, self.handle.ask(|_, _| ()))
            .await
            .map_err(|_| late("the scheduler"))??;
        tokio::time::timeout(READY_TIME_MAX, self.handle.store.audit_length())
            .await
            .map_err(|_| late("the database"))??;
        Ok(())
    }

    /// Returns the id of this head's term, and answers only while it leads. Needs no caller:
    /// whoever asks learns only that this head leads.
    pub async fn term(&self) -> Result<String, Problem> {
        self.handle.ask(|_, _| ()).await?;
        Ok(self.term.clone())
    }
}

/// The metrics that one scrape collects.
struct Scrape(Registry);

impl Scrape {
    fn gauge(&mut self, name: &str, help: &str, values: impl IntoIterator<Item = (Labels, f64)>) {
        let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
        for (labels, value) in values {
            family.get_or_create(&labels).inc_by(value);
        }

        self.0.register(name, help, family);
    }

    fn add_waits(&mut self, live_jobs: &LiveJobFigures, counters: &JobCounters) {
        let mut longest_waits = Vec::new();
        for (partition, wait_s) in &live_jobs.longest_wait_s {
            let partition = labels([("partition", partition)]);
            // Prometheus misses the first increase of a series that did not begin at 0.
            drop(counters.waits.get_or_create(&partition));
            longest_waits.push((partition, *wait_s));
        }
        self.gauge(
            "queue_longest_wait_seconds",
            "How long the job that has waited the longest for its first start has done so",
            longest_waits,
        );
        self.0.register(
            "job_wait_seconds",
            "How long jobs waited for their first start",
            counters.waits.clone(),
        );
    }

    fn add_accounts(&mut self, live_jobs: &LiveJobFigures, counters: &JobCounters) {
        let accounts = live_jobs
            .held_by_account
            .iter()
            .map(|(account, held)| (labels([("account", account)]), held));
        let mut add_gauge = |name, help, value: fn(&Held) -> f64| {
            let values = accounts.clone();
            self.gauge(
                name,
                help,
                values.map(|(account, held)| (account, value(held))),
            );
        };
        add_gauge("account_jobs_running", "Its running jobs", |held| {
            held.jobs as f64
        });
        add_gauge("account_cpus_held", "The CPUs that its jobs hold", |held| {
            held.cpus as f64
        });
        add_gauge("account_gpus_held", "The GPUs that its jobs hold", |held| {
            held.gpus
        });

        let totals = [
            (
                "account_cpu_seconds",
                "The CPU time that its ended jobs held",
                &counters.cpu_seconds,
            ),
            (
                "account_gpu_seconds",
                "The GPU time that its ended jobs held",
                &counters.gpu_seconds,
            ),
        ];
        for (name, help, family) in totals {
            for (account, _) in accounts.clone() {
                drop(family.get_or_create(&account));
            }
            self.0.register(name, help, family.clone());
        }
    }

    fn add_nodes(&mut self, nodes: &[NodeView]) {
        let states = nodes.iter().map(|node| {
            (
                labels([("node", &node.config.name), ("state", node.state.name())]),
                1.0,
            )
        });
        self.gauge("node_state", "1 for the state that a node is in", states);
        let mut add_gauge = |name, help, value: fn(&NodeView) -> f64| {
            self.gauge(
                name,
                help,
                nodes
                    .iter()
                    .map(|node| (labels([("node", &node.config.name)]), value(node))),
            );
        };
        add_gauge("node_in_service", "0 if it is down or drained", |node| {
            node.in_service().into()
        });
        add_gauge("node_cpus", "Its CPUs", |node| node.config.cpus.into());
        add_gauge("node_cpus_held", "The CPUs that jobs hold", |node| {
            node.cpus_held.into()
        });
        add_gauge("node_memory_bytes", "Its memory for jobs", |node| {
            bytes(node.config.memory_mib)
        });
        add_gauge(
            "node_memory_held_bytes",
            "The memory that jobs hold",
            |node| bytes(node.memory_mib_held),
        );
        add_gauge("node_gpus", "Its GPUs", |node| {
            node.config.gpus.len() as f64
        });
        add_gauge("node_gpus_held", "The GPUs that jobs hold", |node| {
            node.gpu_amount_held()
        });
    }

    fn add_gpus(&mut self, nodes: &[NodeView]) {
        let gpus = nodes.iter().flat_map(|node| {
            node.gpu_states
                .iter()
                .enumerate()
                .map(move |gpu| (node, gpu))
        });
        let mut add_gauge = |name, help, value: fn(&GpuView) -> Option<f64>| {
            let values = gpus.clone().filter_map(|(node, (position, gpu))| {
                let gpu_labels = [
                    ("node", &*node.config.name),
                    ("gpu", &position.to_string()),
                    ("model", &gpu.health.model),
                ];
                Some((labels(gpu_labels), value(gpu)?))
            });
            self.gauge(name, help, values);
        };
        add_gauge(
            "gpu_held",
            "The part of it that jobs hold, from 0 to 1",
            |gpu| Some(gpu.held_fraction()),
        );
        add_gauge(
            "gpu_out",
            "1 if it is given to no job, as after a fault",
            |gpu| Some(gpu.health.out.is_some().into()),
        );
        add_gauge(
            "gpu_busy_ratio",
            "The share of the time in which a kernel ran",
            |gpu| Some(f64::from(gpu.health.sample?.busy_percent?) / 100.0),
        );
        add_gauge("gpu_memory_bytes", "Its memory", |gpu| {
            Some(bytes(gpu.health.sample?.memory_mib))
        });
        add_gauge("gpu_memory_used_bytes", "Its memory in use", |gpu| {
            Some(bytes(gpu.health.sample?.memory_used_mib))
        });
    }

    fn add_backlog(&mut self, backlog: BacklogCounts) {
        let BacklogCounts {
            outbox: mut channels,
            tickets: (open, waiting, overdue),
            unmatched_mails: unmatched,
        } = backlog;

        // An alert needs a series also while all is well.
        channels.push((turno_store::MAIL_CHANNEL.to_owned(), 0, 0, 0));
        let mut items = Vec::new();
        for (channel, untried, retrying, given_up) in &channels {
            for (state, count) in [
                ("untried", untried),
                ("retrying", retrying),
                ("given_up", given_up),
            ] {
                items.push((
                    labels([("channel", channel), ("state", state)]),
                    *count as f64,
                ));
            }
        }

        self.gauge(
            "outbox_letters",
            "Mail, webhooks and calls to another desk that are not delivered",
            items,
        );
        let tickets = [("open", open), ("waiting", waiting)]
            .map(|(state, count)| (labels([("state", state)]), count as f64));
        self.gauge("tickets", "Tickets that are not closed", tickets);
        self.gauge(
            "tickets_overdue",
            "Tickets whose answer is late",
            [(Labels::new(), overdue as f64)],
        );
        self.gauge(
            "mails_aside",
            "Mail to the desk that was set aside",
            [(Labels::new(), unmatched as f64)],
        );
    }
}

fn bytes(mib: u64) -> f64 {
    mib as f64 * MIB as f64
}
