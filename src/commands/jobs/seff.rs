//! `seff` (`turno efficiency`): shows how much of its allocation a job used.

use anyhow::{Error, ensure};
use serde::Serialize;
use turno_client::Client;
use turno_model::ids::JobSelector;
use turno_model::job::StateName;
use turno_model::outcome::Usage;
use turno_model::problem::ProblemKind;
use turno_model::text;
use turno_model::view::JobView;
use turno_slurm::getopt::{COMMON_WITH_H, Grammar};
use turno_slurm::time;

use crate::exit::Status;
use crate::slurm_command::{Invocation, SlurmCommand};
use crate::{filter, print, runtime, slurm_command};

const GRAMMAR: Grammar = Grammar {
    usage: "[OPTIONS] JOB_ID...",
    about: "Show how much of its CPUs, memory and GPUs a job used, or has used so far. An array's id means all its tasks.",
    tables: &[COMMON_WITH_H],
    runs_program: false,
};

pub const COMMAND: SlurmCommand = SlurmCommand {
    name: "efficiency",
    slurm_name: "seff",
    summary: "Show how much of its allocation a job used",
    grammar: &GRAMMAR,
    main,
};

/// A job with its efficiency figures. They are `None` if its nodes have not measured them.
#[derive(Serialize)]
struct Efficiency<'a> {
    #[serde(flatten)]
    job: &'a JobView,
    /// What the job used, or has used so far.
    #[serde(skip)]
    used: Option<Usage>,
    cpu_s_held: f64,
    cpu_s_used: Option<f64>,
    cpu_efficiency: Option<f64>,
    memory_efficiency: Option<f64>,
}

/// Formats an amount as Slurm's `seff` does.
fn format_memory(kib: u64) -> String {
    if kib >= 1 << 20 {
        format!("{:.2} GB", kib as f64 / f64::from(1 << 20))
    } else {
        format!("{:.2} MB", kib as f64 / 1024.0)
    }
}

impl<'a> Efficiency<'a> {
    fn of(job: &'a JobView, usage: Option<Usage>) -> Self {
        let size = job.size();
        let ran_s = match (job.started, job.ended) {
            (Some(started), Some(ended)) => {
                ended.duration_since(started).as_secs_f64() - job.suspended_s as f64
            }
            _ => job.elapsed_s as f64,
        };
        let cpu_s_held = ran_s * f64::from(size.cpus);
        let cpu_s_used = usage.map(|usage| usage.cpu_ms() as f64 / 1000.0);
        let ratio = |part: f64, whole: f64| if whole > 0.0 { part / whole } else { 0.0 };
        let memory_mib_per_node = || (size.memory_mib / u64::from(size.nodes)) as f64;

        Self {
            job,
            used: usage,
            cpu_s_held,
            cpu_s_used,
            cpu_efficiency: cpu_s_used.map(|used| ratio(used, cpu_s_held)),
            memory_efficiency: usage
                .map(|usage| ratio(usage.peak_memory_kib as f64 / 1024.0, memory_mib_per_node())),
        }
    }

    fn text(&self, cluster: &str) -> String {
        let lines = [
            self.job_lines(cluster),
            self.usage_lines(),
            self.gpu_lines(),
        ]
        .concat();
        text::printable_lines(&lines.join("\n")) + "\n"
    }

    /// Returns the lines that say which job this is and what it held.
    fn job_lines(&self, cluster: &str) -> Vec<String> {
        let job = self.job;
        let mut lines = vec![format!("Job ID: {}", job.id)];
        if job.array.is_some() {
            lines.push(format!("Array Job ID: {}", job.label()));
        }
        lines.push(format!("Cluster: {cluster}"));
        lines.push(format!("User: {}", job.user));

        let code = match (job.signal, job.exit_code) {
            (Some(signal), _) => format!(" (signal {signal})"),
            (None, Some(code)) => format!(" (exit code {code})"),
            (None, None) => String::new(),
        };
        lines.push(format!("State: {}{code}", job.state.as_str()));

        let size = job.size();
        if size.cpus == 1 {
            lines.push("Cores: 1".to_owned());
        } else {
            lines.push(format!("Nodes: {}", size.nodes));
            lines.push(format!("Cores per node: {}", size.cpus / size.nodes));
        }
        if size.gpus > 0 {
            lines.push(format!("GPUs: {}", size.gpus));
        }
        if let Some(share) = self.job.gpu_share() {
            lines.push(format!(
                "GPU Shards: {} of {}",
                share.shards, share.shards_per_gpu
            ));
        }
        lines
    }

    /// Returns the lines on CPU and memory use, or on why there are no figures.
    fn usage_lines(&self) -> Vec<String> {
        let job = self.job;
        let wall_clock = format!("Job Wall-clock time: {}", time::long(job.elapsed_s));
        let Some(usage) = self.used else {
            if job.state == StateName::Pending {
                return vec!["Efficiency is known once the job has run.".to_owned()];
            }
            let reason = if job.state.is_live() {
                "The use so far is shown to the job's owner, if all its nodes answer."
            } else {
                "Nothing was measured for this job."
            };
            return vec![wall_clock, reason.to_owned()];
        };

        let size = job.size();
        let cpu_used = time::long(usage.cpu_ms().saturating_add(500) / 1000);
        let cpu_held = time::long(job.elapsed_s * u64::from(size.cpus));
        let cpu_percent = 100.0 * self.cpu_efficiency.unwrap_or(0.0);
        let memory_held =
            format_memory(size.memory_mib.saturating_mul(1024) / u64::from(size.nodes));
        let memory_percent = 100.0 * self.memory_efficiency.unwrap_or(0.0);
        let per_node = if size.nodes > 1 { " per node" } else { "" };
        let mut lines = vec![
            format!("CPU Utilized: {cpu_used}"),
            format!("CPU Efficiency: {cpu_percent:.2}% of {cpu_held} core-walltime"),
            wall_clock,
            format!("Memory Utilized: {}", format_memory(usage.peak_memory_kib)),
            format!("Memory Efficiency: {memory_percent:.2}% of {memory_held}{per_node}"),
        ];
        if job.state.is_live() {
            lines.push("The job has not ended, so these figures are its use so far.".to_owned());
        }
        lines
    }

    fn gpu_lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        let Some(gpu) = &self.job.gpu_use else {
            return lines;
        };
        if gpu.samples > 0 {
            lines.push(format!("GPU Utilization: {:.2}%", gpu.busy_percent));
        }
        if gpu.memory_mib > 0 {
            let peak = format_memory(gpu.peak_memory_mib.saturating_mul(1024));
            let total = format_memory(gpu.memory_mib.saturating_mul(1024));
            lines.push(format!("GPU Memory Utilized: {peak} of {total}"));
        }
        if let Some(fault) = &gpu.fault {
            lines.push(format!("GPU Fault: {fault}"));
        }
        lines
    }
}

/// Returns what a job used. For a running job that is its use so far, if the caller may see that and
/// all its nodes answer.
async fn usage_of(client: &Client, job: &JobView) -> anyhow::Result<Option<Usage>> {
    if job.started.is_none() || job.ended.is_some() {
        return Ok(job.total_usage());
    }
    match client.live_usage(job.id).await {
        Ok(live) => Ok(live.total.filter(|_| live.silent_nodes.is_empty())),
        Err(error) if error.is(ProblemKind::Forbidden) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

fn main(invocation: &Invocation) -> Status {
    let ids = slurm_command::operands(&invocation.arguments).join(",");
    let selectors = JobSelector::parse_list(&ids).map_err(Error::msg)?;
    ensure!(
        !selectors.is_empty(),
        "name a job, as in `{} 12`",
        invocation.name
    );

    runtime::block_on(async {
        let client = Client::from_environment()?;
        let jobs = filter::find_all(&client, &selectors).await?;
        let mut figures = Vec::new();
        for job in &jobs {
            figures.push(Efficiency::of(job, usage_of(&client, job).await?));
        }
        if invocation.arguments.has("json") {
            return print::json(&figures);
        }
        let cluster = client.cluster().await?.name;
        let reports: Vec<_> = figures.iter().map(|job| job.text(&cluster)).collect();
        print::text(&reports.join("\n"))
    })
}
