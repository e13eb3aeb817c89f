//! Where pending jobs wait: in lines of like jobs, whose first ones stand in their partitions.

use std::collections::hash_map::Entry;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::Cluster;
use crate::model::ids::{JobId, Uid};
use crate::model::request::Request;
use crate::model::spec::Spec;

/// All that placement looks at. It borrows a job's spec, so that a line copies no request.
pub struct LineKey(Arc<Spec>);

impl LineKey {
    fn parts(&self) -> (Uid, &Request) {
        (self.0.owner.uid, &self.0.request)
    }
}

impl PartialEq for LineKey {
    fn eq(&self, other: &Self) -> bool {
        self.parts() == other.parts()
    }
}

impl Eq for LineKey {}

impl Hash for LineKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.parts().hash(state);
    }
}

impl Cluster {
    pub(super) fn make_ready(&mut self, id: JobId, spec: &Arc<Spec>) {
        let line = self.lines.entry(LineKey(spec.clone())).or_default();
        let before = line.first().copied();
        line.insert(id);
        let after = line.first().copied();
        self.replace_first(spec, before, after);
    }

    pub(super) fn make_all_ready(&mut self, ids: impl IntoIterator<Item = JobId>) {
        for id in ids {
            self.make_ready(id, &self.jobs[&id].spec.clone());
        }
    }

    /// Takes a pending job out of whichever part of the queue it is in.
    pub(super) fn leave_queue(&mut self, id: JobId, spec: &Arc<Spec>) {
        self.parked.remove(&id);
        if let Some(begin) = spec.begin {
            self.deferred.remove(&(begin, id));
        }
        if let Some(array) = self.arrays.get_mut(&spec.id) {
            array.throttled.remove(&id);
        }
        let Entry::Occupied(mut line) = self.lines.entry(LineKey(spec.clone())) else { return };
        let before = line.get().first().copied();
        line.get_mut().remove(&id);
        let after = line.get().first().copied();
        if after.is_none() {
            line.remove();
        }
        self.replace_first(spec, before, after);
    }

    fn replace_first(&mut self, spec: &Spec, before: Option<JobId>, after: Option<JobId>) {
        if before == after {
            return;
        }
        for partition in self.partitions.iter_mut().filter(|p| spec.request.partitions.contains(&p.config.name)) {
            before.inspect(|id| _ = partition.ready.remove(id));
            partition.ready.extend(after);
        }
        self.needs_pass = true;
    }
}
