//! Chooses which of its job's CPUs a step is kept to, so that steps side by side get different ones.

use std::collections::BTreeSet;

use turno_model::job::Running;
use turno_model::step::StepShare;

/// Gives each share of a new step its own positions among the job's usable CPUs. A share that has
/// all of them needs none.
///
/// Unless the step `is_exact`, it also needs none on a node where no other step holds CPUs.
pub fn assign(layout: &mut [StepShare], running: &Running, is_exact: bool) {
    for share in layout {
        let usable = running.allocation.shares[share.node as usize].usable_cpus();
        let others = running
            .step_records
            .iter()
            .filter(|step| step.is_exclusive)
            .flat_map(|step| &step.layout)
            .filter(|other| other.node == share.node);

        let mut taken = BTreeSet::new();
        let mut held_without_slots = 0;
        for other in others {
            taken.extend(other.cpu_slots.iter().copied());
            if other.cpu_slots.is_empty() {
                held_without_slots += other.cpus as usize;
            }
        }
        let is_alone = taken.is_empty() && held_without_slots == 0;
        if share.cpus >= usable || (is_alone && !is_exact) {
            continue;
        }

        // A bound step without slots deals its tasks from the first CPUs on.
        share.cpu_slots = (0..usable)
            .filter(|slot| !taken.contains(slot))
            .skip(held_without_slots)
            .take(share.cpus as usize)
            .collect();
    }
}
