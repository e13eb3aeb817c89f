//! Chooses the GPU for a job that asks for a part of one.

use turno_model::request::Request;
use turno_model::shards::GpuShare;

use crate::nodes::capacity::Capacity;
use crate::nodes::node::Node;

/// A part of one GPU that a job could have.
#[derive(Clone, Copy)]
pub struct ShardOffer {
    /// The GPU's position on its node.
    pub gpu: u32,
    pub share: GpuShare,
    /// How many of the GPU's shards are free before the job gets its own.
    pub free_shards: u32,
}

impl ShardOffer {
    /// Returns whether taking it leaves one GPU fewer for jobs that need a whole one.
    pub fn divides_gpu(self) -> bool {
        self.free_shards == self.share.shards_per_gpu
    }

    /// Returns a key by which better offers come first: those that leave whole GPUs alone, and then
    /// the smaller parts.
    pub fn cost(self) -> (bool, u64) {
        (self.divides_gpu(), self.share.millionths())
    }
}

/// Returns the smallest part of a GPU that satisfies the request, if the GPU is shared and has that.
///
/// If the GPU's size is not known, only all of it is sure to have the memory that a job asks for.
fn share_for(request: &Request, node: &Node, gpu: usize) -> Option<GpuShare> {
    let shards_per_gpu = node.config.shards_of(gpu);
    let all = u64::from(shards_per_gpu);
    let gpu_mib = node.gpu_memory_mib(gpu);
    let for_memory = match (request.gpu_memory_mib, gpu_mib) {
        (Some(wanted_mib), Some(gpu_mib)) => (wanted_mib * all).div_ceil(gpu_mib),
        (Some(_), None) => all,
        (None, _) => 0,
    };
    let shards = for_memory.max(request.shards.as_ref().map_or(0, |shards| shards.count));
    if !(1..=all).contains(&shards) {
        return None;
    }
    Some(GpuShare {
        shards: shards as u32,
        shards_per_gpu,
        memory_mib: gpu_mib.map(|mib| mib * shards / all),
    })
}

/// Returns an offer for each GPU of which `free` has enough for the request.
pub fn offers(request: &Request, node: &Node, free: Capacity) -> impl Iterator<Item = ShardOffer> {
    let suitable = free.gpus & node.gpus_for(request);
    let counts = (0..).zip(free.shards);
    counts.filter_map(move |(gpu, free_shards): (u32, u8)| {
        if suitable >> gpu & 1 == 0 {
            return None;
        }
        let offer = ShardOffer {
            gpu,
            share: share_for(request, node, gpu as usize)?,
            free_shards: free_shards.into(),
        };
        // An exclusive job gets its GPUs whole.
        let fits = if request.exclusive {
            offer.divides_gpu()
        } else {
            offer.share.shards <= offer.free_shards
        };
        fits.then_some(offer)
    })
}

/// Returns the offer of the fullest GPU that has room, so that whole GPUs stay free.
pub fn best_offer(request: &Request, node: &Node, free: Capacity) -> Option<ShardOffer> {
    offers(request, node, free).min_by_key(|offer| offer.free_shards)
}
