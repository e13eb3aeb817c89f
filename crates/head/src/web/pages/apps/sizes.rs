//! The sizes that the form offers, and the partition in which a size fits.

use serde::Serialize;
use turno_model::request::Request;

use super::partitions::{GpuShape, NodeShape, OpenPartition};

const GIB: u64 = 1024;
/// The least memory of a size. JupyterLab with a kernel, or VS Code with an extension, needs about
/// half of it.
const MEMORY_MIB_MIN: u64 = 2 * GIB;
/// The most sizes that the form lists.
const SIZES_MAX: usize = 16;

/// The CPUs and memory of each kind of size, where the nodes and the policy have room for them.
const SMALL: (u64, u64) = (2, 4 * GIB);
const LARGE: (u64, u64) = (8, 16 * GIB);
const WITH_SHARE: (u64, u64) = (2, 8 * GIB);
const WITH_GPU: (u64, u64) = (4, 16 * GIB);

/// One size of an app.
#[derive(Debug, PartialEq, Serialize)]
pub struct Size {
    pub cpus: u64,
    pub memory_mib: u64,
    pub gpu: Option<GpuPart>,
}

/// A whole GPU, or a share of one.
#[derive(Debug, PartialEq, Serialize)]
pub struct GpuPart {
    model: String,
    /// The shards of a share, and those of the whole GPU.
    share: Option<(u64, u64)>,
    memory_mib: Option<u64>,
}

impl Size {
    /// Returns the options of `sbatch` that ask for this size.
    pub fn options(&self) -> String {
        let base = format!("--cpus-per-task={} --mem={}M", self.cpus, self.memory_mib);
        let Some(gpu) = &self.gpu else {
            return base;
        };
        let (kind, count) = match gpu.share {
            Some((shards, _)) => ("shard", shards),
            None => ("gpu", 1),
        };
        match gpu.model.as_str() {
            "" => format!("{base} --gres={kind}:{count}"),
            model => format!("{base} --gres={kind}:{model}:{count}"),
        }
    }

    /// Returns a size that is at most `wanted`, and takes about a `parts`th of a node at most. There
    /// is none if the node or the policy leaves too little memory.
    fn fitted(
        wanted: (u64, u64),
        parts: u64,
        node: &NodeShape,
        partition: &OpenPartition,
        gpu: Option<GpuPart>,
    ) -> Option<Self> {
        let cpus = wanted.0.min(node.cpus / parts).max(1);
        let memory_mib = wanted.1.min(node.memory_mib / parts).max(MEMORY_MIB_MIN);
        let size = Self {
            cpus: cpus.min(partition.cpus_max),
            memory_mib: memory_mib
                .min(node.memory_mib)
                .min(partition.memory_mib_max)
                / GIB
                * GIB,
            gpu,
        };
        (size.cpus > 0 && size.memory_mib >= MEMORY_MIB_MIN).then_some(size)
    }
}

/// Returns the sizes that these partitions can give: first those without a GPU, then shares of a
/// GPU, and then whole GPUs. Each comes with the first partition that has it.
pub fn offered(partitions: &[OpenPartition]) -> Vec<(Size, &OpenPartition)> {
    let mut sizes: Vec<(Size, &OpenPartition)> = Vec::new();
    let cpu_sizes = partitions.iter().find_map(|partition| {
        let node = partition.nodes.iter().max_by_key(|node| node.memory_mib)?;
        // The small size leaves room for a second app on a small node.
        let small = Size::fitted(SMALL, 2, node, partition, None)?;
        let large = Size::fitted(LARGE, 1, node, partition, None)?;
        Some([(small, partition), (large, partition)])
    });
    sizes.extend(cpu_sizes.into_iter().flatten());
    sizes.dedup_by(|large, small| large.0 == small.0);

    for partition in partitions.iter().filter(|partition| partition.gpus_max > 0) {
        for size in partition
            .nodes
            .iter()
            .flat_map(|node| gpu_sizes(node, partition))
        {
            if !sizes.iter().any(|(known, _)| has_same_gpu(known, &size)) {
                sizes.push((size, partition));
            }
        }
    }
    sizes.sort_by_key(|(size, _)| size.gpu.as_ref().map(|gpu| gpu.share.is_none()));
    sizes.truncate(SIZES_MAX);
    sizes
}

/// Returns whether two sizes ask for a GPU with the same option.
fn has_same_gpu(one: &Size, other: &Size) -> bool {
    let (Some(one), Some(other)) = (&one.gpu, &other.gpu) else {
        return false;
    };
    let shards = |gpu: &GpuPart| gpu.share.map(|(shards, _)| shards);
    one.model == other.model && shards(one) == shards(other)
}

/// Returns the sizes with one shard, with half of a GPU and with all of it, for each GPU of a node.
fn gpu_sizes(node: &NodeShape, partition: &OpenPartition) -> Vec<Size> {
    let gpu_count = node.gpus.len() as u64;
    let mut sizes = Vec::new();
    for gpu in &node.gpus {
        for shards in [1, gpu.shards / 2] {
            if !(1..gpu.shards).contains(&shards) {
                continue;
            }
            let share = GpuPart {
                model: gpu.model.clone(),
                share: Some((shards, gpu.shards)),
                memory_mib: gpu.memory_mib.map(|mib| mib * shards / gpu.shards),
            };
            let parts = gpu_count * gpu.shards / shards;
            sizes.extend(Size::fitted(
                WITH_SHARE,
                parts,
                node,
                partition,
                Some(share),
            ));
        }
        let whole = GpuPart {
            model: gpu.model.clone(),
            share: None,
            memory_mib: gpu.memory_mib,
        };
        sizes.extend(Size::fitted(
            WITH_GPU,
            gpu_count,
            node,
            partition,
            Some(whole),
        ));
    }
    sizes
}

/// Returns the first partition in which a request for one node fits.
pub fn partition_for<'a>(
    request: &Request,
    partitions: &'a [OpenPartition],
) -> Option<&'a OpenPartition> {
    let cpus = u64::from(request.cpus_min());
    let memory_mib = request.memory_mib_min();
    let gpus = u64::from(request.gpus_min()).max(request.uses_gpus().into());
    let has_room = |node: &NodeShape| {
        let suitable = node.gpus.iter().filter(|gpu| suits(gpu, request));
        node.cpus >= cpus && node.memory_mib >= memory_mib && suitable.count() as u64 >= gpus
    };
    partitions.iter().find(|partition| {
        cpus <= partition.cpus_max
            && memory_mib <= partition.memory_mib_max
            && gpus <= partition.gpus_max
            && request.time_limit_s.unwrap_or(0) <= partition.time_s_max
            && partition.nodes.iter().any(has_room)
    })
}

fn suits(gpu: &GpuShape, request: &Request) -> bool {
    let shards = request.shards.as_ref().map_or(0, |shards| shards.count);
    request.gpu_model().is_none_or(|model| *model == gpu.model)
        && shards <= gpu.shards
        && gpu
            .memory_mib
            .is_none_or(|mib| mib >= request.gpu_memory_mib.unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use turno_model::request::{Gpus, GpusPer};

    use super::*;

    fn partition(name: &str, cpus: u64, memory_gib: u64, gpu_shards: &[u64]) -> OpenPartition {
        let gpu = |&shards| GpuShape {
            model: "l40s".to_owned(),
            shards,
            memory_mib: Some(48 * GIB),
        };
        OpenPartition {
            name: name.into(),
            nodes: vec![NodeShape {
                cpus,
                memory_mib: memory_gib * GIB,
                gpus: gpu_shards.iter().map(gpu).collect(),
            }],
            cpus_max: u64::MAX,
            gpus_max: u64::MAX,
            memory_mib_max: u64::MAX,
            time_s_max: u64::MAX,
            default_time_s: None,
        }
    }

    fn listed(partitions: &[OpenPartition]) -> Vec<String> {
        let sizes = offered(partitions).into_iter();
        sizes
            .map(|(size, partition)| format!("{} {}", partition.name, size.options()))
            .collect()
    }

    #[test]
    fn shares_are_offered_where_gpus_have_shards_and_leave_room_for_each_other() {
        let partitions = [
            partition("cpu", 32, 120, &[]),
            partition("gpu", 16, 64, &[6, 6]),
        ];
        assert_eq!(
            listed(&partitions),
            [
                "cpu --cpus-per-task=2 --mem=4096M",
                "cpu --cpus-per-task=8 --mem=16384M",
                "gpu --cpus-per-task=1 --mem=5120M --gres=shard:l40s:1",
                "gpu --cpus-per-task=2 --mem=8192M --gres=shard:l40s:3",
                "gpu --cpus-per-task=4 --mem=16384M --gres=gpu:l40s:1",
            ]
        );
    }

    #[test]
    fn no_size_passes_the_nodes_or_the_policy_or_has_too_little_memory() {
        assert_eq!(listed(&[partition("tiny", 4, 1, &[4])]), [""; 0]);
        assert_eq!(
            listed(&[partition("small", 1, 2, &[0])]),
            [
                "small --cpus-per-task=1 --mem=2048M",
                "small --cpus-per-task=1 --mem=2048M --gres=gpu:l40s:1",
            ]
        );
        let limited = OpenPartition {
            cpus_max: 2,
            gpus_max: 0,
            memory_mib_max: 3 * GIB,
            ..partition("class", 32, 240, &[4])
        };
        assert_eq!(listed(&[limited]), ["class --cpus-per-task=2 --mem=3072M"]);
    }

    #[test]
    fn a_request_goes_to_the_first_partition_that_can_give_it() {
        let partitions = [
            partition("cpu", 32, 120, &[]),
            partition("gpu", 16, 64, &[0]),
        ];
        let chosen = |request: &Request| partition_for(request, &partitions).map(|it| &*it.name);
        let mut request = Request::default();
        assert_eq!(chosen(&request), Some("cpu"));
        request.gpus = Some(Gpus {
            count: 1,
            per: GpusPer::Node,
            model: None,
        });
        assert_eq!(chosen(&request), Some("gpu"));
        request.gpu_memory_mib = Some(80 * GIB);
        assert_eq!(chosen(&request), None);
    }
}
