//! Amounts of one node's resources, and their arithmetic.

use turno_model::config::NodeConfig;
use turno_model::limits::{NODE_GRES_KINDS_MAX, NODE_SHARED_GPUS_MAX};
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

/// A number of shards for each of a node's first GPUs. Sixteen bytes are added or subtracted in one
/// instruction, so this costs a cluster without shards next to nothing.
pub type ShardCounts = [u8; NODE_SHARED_GPUS_MAX];

/// Returns how many shards a whole GPU of the node counts for.
///
/// A GPU that is not shared counts as one shard. So if a site stops sharing GPUs, the jobs that
/// still share one keep whole-GPU jobs off it.
pub fn shards_in_gpu(node: &NodeConfig) -> u8 {
    node.gpu_shards.max(1) as u8
}

fn shard_counts(gpus: u128, each: u8) -> ShardCounts {
    if gpus == 0 {
        return ShardCounts::default();
    }
    std::array::from_fn(|gpu| if gpus >> gpu & 1 == 1 { each } else { 0 })
}

fn combine<T: Copy, const N: usize>(
    left: [T; N],
    right: [T; N],
    operation: impl Fn(T, T) -> T,
) -> [T; N] {
    std::array::from_fn(|index| operation(left[index], right[index]))
}

/// An amount of one node's resources.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Capacity {
    pub cpus: u32,
    pub memory_mib: u64,
    /// One bit for each position in the node's list of GPUs. A job that shares a GPU does not take
    /// its bit, so ask [`Node::whole_gpus`](super::node::Node::whole_gpus) which ones are unused.
    pub gpus: u128,
    /// The shards of each GPU. A job that has a whole GPU takes all of them.
    pub shards: ShardCounts,
    pub scratch_mib: u64,
    pub gres: GresAmounts,
}

impl Capacity {
    /// Returns a set of the node's GPUs, with all their shards.
    pub fn of_gpus(gpus: u128, node: &NodeConfig) -> Self {
        Self {
            gpus,
            shards: shard_counts(gpus, shards_in_gpu(node)),
            ..Self::default()
        }
    }

    pub fn of(share: &NodeShare, node: &NodeConfig) -> Self {
        let positions = gpu_bits(share.gpus.iter().copied());
        let mut gpus = Self::of_gpus(positions, node);
        if let Some(part) = share.gpu_share {
            let shards = part.shards_out_of(shards_in_gpu(node).into());
            gpus.gpus = 0;
            gpus.shards = shard_counts(positions, shards as u8);
        }
        Self {
            cpus: share.cpus,
            memory_mib: share.memory_mib,
            scratch_mib: share.scratch_mib,
            gres: gres_amounts(&share.gres, node),
            ..gpus
        }
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            cpus: self.cpus + other.cpus,
            memory_mib: self.memory_mib + other.memory_mib,
            gpus: self.gpus | other.gpus,
            shards: combine(self.shards, other.shards, u8::saturating_add),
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
            shards: combine(self.shards, other.shards, u8::saturating_sub),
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
            shards: combine(self.shards, other.shards, u8::min),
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
