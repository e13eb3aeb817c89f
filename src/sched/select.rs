//! Reads the books: pages of live jobs, and the nodes.

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Unbounded};

use super::Cluster;
use crate::model::ids::JobId;
use crate::model::job::Job;
use crate::model::submission::JobFilter;
use crate::model::view::{NodeState, NodeView};

/// How much comparing one page may cost, so that no listing holds up the cluster.
const PAGE_WORK_MAX: usize = 200_000;

impl Cluster {
    /// Up to `limit` jobs after `after` in order of id, and where to go on if there may be more.
    pub fn select(&self, filter: &JobFilter, after: JobId, limit: usize) -> (Vec<&Job>, Option<JobId>) {
        let later = (Excluded(after), Unbounded);
        let look_max = (PAGE_WORK_MAX / filter.items().max(1)).max(100);
        let (named, none): (BTreeSet<JobId>, _);
        let candidates: Box<dyn Iterator<Item = &Job>> = match &filter.users[..] {
            _ if !filter.ids.is_empty() => {
                let ids: BTreeSet<_> = filter.ids.iter().map(|selector| selector.id).collect();
                let arrays = ids.iter().filter_map(|id| self.arrays.get(id));
                let tasks = arrays.flat_map(|array| array.jobs.range(later).take(look_max + 1));
                named = tasks.chain(&ids).copied().collect();
                Box::new(named.range(later).filter_map(|id| self.jobs.get(id)))
            }
            [name] if name.parse::<u32>().is_err() => {
                none = BTreeSet::new();
                Box::new(self.jobs_by_user.get(name).unwrap_or(&none).range(later).map(|id| &self.jobs[id]))
            }
            _ => Box::new(self.jobs.range(later).map(|(_, job)| job)),
        };
        let (mut page, mut last) = (Vec::new(), after);
        for (looked, job) in candidates.enumerate() {
            if page.len() == limit || looked == look_max {
                return (page, Some(last));
            }
            last = job.id;
            if filter.matches(job) {
                page.push(job);
            }
        }
        (page, None)
    }

    pub fn node_views(&self) -> Vec<NodeView> {
        let views = self.nodes.iter().enumerate().map(|(position, node)| {
            let partitions =
                self.partitions.iter().filter(|partition| partition.nodes.binary_search(&position).is_ok());
            NodeView {
                config: node.config.clone(),
                state: match node.cpus_held {
                    _ if !node.up => NodeState::Down,
                    0 => NodeState::Idle,
                    held if held < node.config.cpus => NodeState::Mixed,
                    _ => NodeState::Allocated,
                },
                partitions: partitions.map(|partition| partition.config.name.clone()).collect(),
                cpus_held: node.cpus_held,
                memory_mib_held: node.memory_mib_held,
                gpus_held: node.gpus_held.len() as u32,
            }
        });
        views.collect()
    }
}
