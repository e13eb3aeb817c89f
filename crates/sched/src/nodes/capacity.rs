//! Amounts of one node's resources, and their arithmetic.

use turno_model::config::NodeConfig;
use turno_model::limits::NODE_GRES_KINDS_MAX;
use turno_model::request::{Amounts, NodeShare};

/// An amount for each of a node's generic resources, in the order of [`NodeConfig::gres`].
pub type GresAmounts = [u64; NODE_GRES_KINDS_MAX];

/// Returns `amounts` in the order of the node's kinds. A kind that it does not have is left out.
pub fn gres_amounts(amounts: &Amounts, node: &NodeConfig) -> GresAmounts {
    let mut ordered = GresAmounts::default();
    for (amount, kind) in ordered.iter_mut().zip(node.gres.keys()) {
        *amount = amounts.get(kind).copied().unwrap_or(0);
    }
    ordered
}

fn combine(left: GresAmounts, right: GresAmounts, operation: fn(u64, u64) -> u64) -> GresAmounts {
    std::array::from_fn(|kind| operation(left[kind], right[kind]))
}

/// An amount of one node's resources.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Capacity {
    pub cpus: u32,
    pub memory_mib: u64,
    /// One bit for each position in the node's list of GPUs.
    pub gpus: u128,
    pub scratch_mib: u64,
    pub gres: GresAmounts,
}

impl Capacity {
    pub fn of(share: &NodeShare, node: &NodeConfig) -> Self {
        Self {
            cpus: share.cpus,
            memory_mib: share.memory_mib,
            gpus: gpu_bits(share.gpus.iter().copied()),
            scratch_mib: share.scratch_mib,
            gres: gres_amounts(&share.gres, node),
        }
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            cpus: self.cpus + other.cpus,
            memory_mib: self.memory_mib + other.memory_mib,
            gpus: self.gpus | other.gpus,
            scratch_mib: self.scratch_mib.saturating_add(other.scratch_mib),
            gres: combine(self.gres, other.gres, u64::saturating_add),
        }
    }

    /// Subtracts `other`, stopping at zero for each resource.
    pub fn minus(self, other: Self) -> Self {
        Self {
            cpus: self.cpus.saturating_sub(other.cpus),
            memory_mib: self.memory_mib.saturating_sub(other.memory_mib),
            gpus: self.gpus & !other.gpus,
            scratch_mib: self.scratch_mib.saturating_sub(other.scratch_mib),
            gres: combine(self.gres, other.gres, u64::saturating_sub),
        }
    }

    /// Returns what both have.
    pub fn intersection(self, other: Self) -> Self {
        Self {
            cpus: self.cpus.min(other.cpus),
            memory_mib: self.memory_mib.min(other.memory_mib),
            gpus: self.gpus & other.gpus,
            scratch_mib: self.scratch_mib.min(other.scratch_mib),
            gres: combine(self.gres, other.gres, u64::min),
        }
    }

    pub fn is_empty(self) -> bool {
        self == Self::default()
    }

    /// Returns whether this has at least as much of everything as `other`.
    pub fn contains(self, other: Self) -> bool {
        other.minus(self).is_empty()
    }
}

/// Returns the positions in a set of GPUs, in ascending order.
pub fn gpu_positions(bits: u128) -> impl Iterator<Item = u32> {
    (0..u128::BITS).filter(move |position| bits >> position & 1 == 1)
}

/// Returns the set of the GPUs at these positions.
pub fn gpu_bits(positions: impl Iterator<Item = u32>) -> u128 {
    positions.fold(0, |bits, position| {
        bits | 1u128.checked_shl(position).unwrap_or(0)
    })
}
