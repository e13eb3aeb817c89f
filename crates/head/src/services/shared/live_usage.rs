//! Asks the nodes of a running job what it has used so far.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use hyper_util::rt::TokioIo;
use tokio::time::{Instant, timeout_at};
use turno_model::ids::{NodeName, RunId, StepId};
use turno_model::job::Job;
use turno_model::limits::LISTED_PROCESSES_MAX;
use turno_model::link::StreamPurpose;
use turno_model::live_usage::{LiveStep, LiveUsage, NodeProcesses, RunUsage};
use turno_model::outcome::Usage;
use turno_sys::frame::Decoder;

use super::dialer::Dialer;

/// How many nodes are asked at once. Each opens a connection for its answer.
const NODES_AT_ONCE: usize = 64;

/// Returns what a job has used so far, as far as its nodes answer within `time_max`.
pub async fn measure(dialer: &Dialer, job: &Job, time_max: Duration) -> LiveUsage {
    let Some(running) = job.running() else {
        return LiveUsage::default();
    };
    let mut runs_by_node: BTreeMap<NodeName, Vec<RunId>> = BTreeMap::new();
    for &step in &running.live_steps {
        for node in running.nodes_awaited(step) {
            let runs = runs_by_node.entry(node.clone()).or_default();
            runs.push(job.run_id(step));
        }
    }

    let deadline = Instant::now() + time_max;
    let questions: Vec<_> = runs_by_node
        .into_iter()
        .map(|(node, runs)| ask_node(dialer, node, runs, deadline))
        .collect();
    let mut answers = stream::iter(questions).buffered(NODES_AT_ONCE);

    let mut live = LiveUsage::default();
    let mut steps = BTreeMap::new();
    while let Some((node, reports)) = answers.next().await {
        let Some(reports) = reports else {
            live.silent_nodes.push(node);
            continue;
        };
        for (step, report) in reports {
            let so_far: Usage = live.total.unwrap_or(running.steps_usage);
            live.total = Some(report.usage.plus(so_far));
            add_to_step(steps.entry(step).or_default(), step, &node, report);
        }
    }
    live.steps = steps.into_values().collect();
    live
}

/// Returns the node's name, with its report on each of the runs if it answers in time.
async fn ask_node(
    dialer: &Dialer,
    node: NodeName,
    runs: Vec<RunId>,
    deadline: Instant,
) -> (NodeName, Option<BTreeMap<StepId, RunUsage>>) {
    let ask = async {
        let purpose = StreamPurpose::MeasureRuns(runs.clone());
        let mut connection = TokioIo::new(dialer.dial(&node, purpose).await.ok()?.connection);
        let mut decoder = Decoder::default();
        let reports: Vec<(RunId, RunUsage)> = decoder.receive_async(&mut connection).await.ok()?;
        let asked_for = reports.into_iter().filter(|(run, _)| runs.contains(run));
        Some(asked_for.map(|(run, report)| (run.step, report)).collect())
    };
    let reports = timeout_at(deadline, ask).await.ok().flatten();
    (node, reports)
}

fn add_to_step(step: &mut LiveStep, id: StepId, node: &NodeName, mut report: RunUsage) {
    if let StepId::Numbered(number) = id {
        step.number = Some(number);
    }
    step.tasks = std::mem::take(&mut step.tasks).merge(report.tasks);
    if !report.pids.is_empty() {
        report.pids.truncate(LISTED_PROCESSES_MAX);
        step.processes.push(NodeProcesses {
            node: node.clone(),
            pids: report.pids,
        });
    }
}
