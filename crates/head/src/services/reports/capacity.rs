//! Records how many CPUs and GPUs the cluster has, so that a report can compare use with capacity.

use std::time::Duration;

use jiff::Timestamp;
use turno_model::committee::Capacity;
use turno_model::problem::Problem;
use turno_model::view::NodeView;

use crate::event_loop::Handle;

const SAMPLE_PERIOD: Duration = Duration::from_secs(10);

/// Samples the capacity and stores each change, until the task is aborted.
pub(super) async fn record_forever(handle: Handle) {
    loop {
        if let Err(problem) = record(&handle).await {
            // The event loop already logs that the database is unavailable.
            tracing::debug!("cannot record the cluster's capacity: {problem}");
        }
        tokio::time::sleep(SAMPLE_PERIOD).await;
    }
}

async fn record(handle: &Handle) -> Result<(), Problem> {
    let nodes = handle
        .ask(|state, now| state.cluster.node_views(now))
        .await?;
    let capacity = capacity_of(&nodes);
    Ok(handle
        .store
        .record_capacity(capacity, Timestamp::now())
        .await?)
}

fn capacity_of(nodes: &[NodeView]) -> Capacity {
    let mut capacity = Capacity::default();
    for node in nodes {
        let cpus = i64::from(node.config.cpus);
        let gpus = node.config.gpus.len() as i64;
        capacity.cpus += cpus;
        capacity.gpus += gpus;
        if node.in_service() {
            capacity.cpus_in_service += cpus;
            capacity.gpus_in_service += gpus - node.gpu_fault_messages().count() as i64;
        }
    }
    capacity
}
