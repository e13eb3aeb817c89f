//! Parts of a GPU. A node's `gpu_shards` divides each of its GPUs into that many equal *shards*.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::is_default;
use crate::request::Amounts;

/// The name of shards in `--gres`.
pub const SHARD: &str = "shard";

/// One GPU in the unit in which fractions are added and subtracted without error.
pub const MILLIONTHS_PER_GPU: u64 = 1_000_000;

/// Returns whether a kind of generic resource is `shard` or `shard:MODEL`.
pub fn is_shard(kind: &str) -> bool {
    kind.split(':').next() == Some(SHARD)
}

/// Returns `shard:MODEL`, or `shard` if the model is empty.
pub fn kind_of_shards(model: &str) -> String {
    match model {
        "" => SHARD.to_owned(),
        model => format!("{SHARD}:{model}"),
    }
}

/// The shards that a job asks for on each node. They all lie on one GPU.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct ShardRequest {
    pub count: u64,
    /// The required model of GPU. Without one, any model is accepted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub model: Option<String>,
}

impl ShardRequest {
    /// Removes the first request for shards from generic resources, and returns it.
    pub fn take_from(gres: &mut Amounts) -> Option<Self> {
        let kind = gres.keys().find(|kind| is_shard(kind))?.clone();
        Some(Self {
            count: gres.remove(&kind)?,
            model: kind.split_once(':').map(|(_, model)| model.to_owned()),
        })
    }

    /// Adds the shards to generic resources, as `shard` or `shard:MODEL`.
    pub fn add_to(&self, gres: &mut Amounts) {
        let model = self.model.as_deref().unwrap_or_default();
        gres.insert(kind_of_shards(model), self.count);
    }
}

/// A job's part of a GPU that other jobs may use too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct GpuShare {
    pub shards: u32,
    /// How many shards the GPU had when the job started.
    pub shards_per_gpu: u32,
    /// The GPU memory that the job may use. Absent if the GPU's size is not known.
    #[serde(default, skip_serializing_if = "is_default")]
    pub memory_mib: Option<u64>,
}

impl GpuShare {
    /// Returns the part of the GPU that this is, from 0 to 1.
    pub fn fraction(self) -> f64 {
        f64::from(self.shards) / f64::from(self.shards_per_gpu)
    }

    /// Returns [`Self::fraction`] in millionths. It is rounded down, so that all shards of a GPU
    /// never add up to more than one.
    pub fn millionths(self) -> u64 {
        MILLIONTHS_PER_GPU * u64::from(self.shards) / u64::from(self.shards_per_gpu)
    }

    /// Returns how many shards cover this part if the GPU has `shards_per_gpu`. That differs from
    /// `shards` after the node's setting has changed.
    pub fn shards_out_of(self, shards_per_gpu: u32) -> u32 {
        (self.shards * shards_per_gpu).div_ceil(self.shards_per_gpu)
    }
}

/// Formats an amount of GPUs with at most two decimals: `2`, `0.5`, `0.33`.
pub fn format_gpus(gpus: f64) -> String {
    ((gpus * 100.0).round() / 100.0).to_string()
}
