//! What must hold after every commit.

use turno_model::job::{Allocation, Job};
use turno_model::policy::{Measure, Period};
use turno_model::request::Request;
use turno_model::shards::GpuShare;

use super::Lab;
use crate::nodes::node::Node;

impl Lab {
    pub(super) fn check_invariants(&self) {
        let jobs = &self.cluster.jobs;
        let stored = self.stored.values().filter(|job| job.ended().is_none());
        assert!(
            stored.eq(jobs.iter()),
            "the live jobs differ from the stored ones"
        );

        let allocations: Vec<_> = jobs.iter().filter_map(Job::allocation).collect();
        let pending_tasks: u32 = jobs
            .iter()
            .filter(|job| job.running().is_none())
            .map(Job::task_count)
            .sum();
        let running_cpus: u32 = allocations.iter().map(|allocation| allocation.cpus()).sum();
        assert_eq!(self.counted_usage(Measure::Queued), pending_tasks);
        assert_eq!(self.counted_usage(Measure::RunningCpus), running_cpus);
        let running_gpus: f64 = allocations.iter().map(|allocation| allocation.gpus()).sum();
        assert!((self.counted_amount(Measure::RunningGpus) - running_gpus).abs() < 0.001);

        for node in self.cluster.nodes.iter() {
            check_node(node, &allocations);
        }
        for job in jobs.iter() {
            if let Some(running) = job.running() {
                check_allocation(&job.spec.request, &running.allocation);
            }
        }
    }

    fn counted_usage(&self, measure: Measure) -> u32 {
        self.counted_amount(measure) as u32
    }

    fn counted_amount(&self, measure: Measure) -> f64 {
        let counters = self.cluster.usage.counters();
        counters
            .map(|counter| counter.used(measure, Period::Day, self.now))
            .sum()
    }
}

/// Checks that the node holds what the jobs say, and no more than it has.
fn check_node(node: &Node, allocations: &[&Allocation]) {
    let shares: Vec<_> = allocations
        .iter()
        .flat_map(|allocation| &allocation.shares)
        .filter(|share| share.node == *node.name())
        .collect();
    let cpus: u32 = allocations
        .iter()
        .filter(|allocation| allocation.suspended_since.is_none())
        .flat_map(|allocation| &allocation.shares)
        .filter(|share| share.node == *node.name())
        .map(|share| share.cpus)
        .sum();
    let memory_mib: u64 = shares.iter().map(|share| share.memory_mib).sum();
    let gpus: usize = shares.iter().map(|share| share.whole_gpus().len()).sum();
    for gpu in 0..node.config.gpus.len() as u32 {
        let holders = shares.iter().filter(|share| share.gpus.contains(&gpu));
        let parts = holders.map(|share| share.gpu_share.map_or(1.0, GpuShare::fraction));
        assert!(parts.sum::<f64>() < 1.000_001, "GPU {gpu} is overbooked");
    }

    let held = node.held();
    assert_eq!(held.cpus, cpus);
    assert_eq!(held.memory_mib, memory_mib);
    assert_eq!(
        held.gpus.count_ones() as usize,
        gpus,
        "a GPU is given twice"
    );
    assert!(node.total.contains(held), "{} is overbooked", node.name());
}

/// Checks that a job has what it asked for.
fn check_allocation(request: &Request, allocation: &Allocation) {
    let shares = &allocation.shares;
    let nodes = shares.len() as u32;
    let tasks: u32 = shares.iter().map(|share| share.tasks).sum();
    assert!((request.nodes_min()..=request.nodes_max()).contains(&nodes));
    assert!(request.tasks.is_none_or(|asked| asked == tasks));
    assert!(allocation.cpus() >= request.cpus_min());
    assert!(allocation.gpus() >= request.gpus_min().into());
    for share in shares {
        let is_shared = request.shares_gpu() && !request.exclusive;
        assert_eq!(share.gpu_share.is_some(), is_shared);
        assert!(!request.shares_gpu() || !share.gpus.is_empty());
        if let Some(part) = share.gpu_share {
            assert_eq!(share.gpus.len(), 1);
            assert!(
                request
                    .shards
                    .as_ref()
                    .is_none_or(|asked| asked.count <= part.shards.into())
            );
            assert!(
                part.memory_mib
                    .is_none_or(|mib| Some(mib) >= request.gpu_memory_mib)
            );
        }
    }
}
