//! The fields that `sinfo` can show.
//!
//! For a setting of Slurm that turno lacks, a field has the text that Slurm prints by default.

use turno_model::config::{PartitionConfig, PartitionState};
use turno_model::health::NodeLoad;
use turno_model::reservation::Drain;
use turno_model::view::{NodeState, NodeView};

use self::Cell::{Constant, Drained, Node, Partition, Total, Varying};
use super::{cpu_layout, cpu_load, features, preempt_mode, reason, scratch_mib, states};
use crate::context::Context;
use crate::table::{Field, field};
use crate::{gres, hostlist, time, values};

/// Gives the text of a field, and decides whether the field separates rows.
pub enum Cell {
    /// A text that is the same for every partition and node.
    Constant(&'static str),
    /// A property of the partition. Partitions that differ in it get separate rows.
    Partition(fn(&PartitionConfig) -> String),
    /// A property of a node. Nodes that differ in it get separate rows.
    Node(fn(&NodeView) -> String),
    /// As `Node`, for a property of the node's drain.
    Drained(fn(&Drain, &Context) -> String),
    /// A number of each node, shown as a range. It separates rows only with `--exact`.
    Varying(fn(&[&NodeView]) -> String),
    /// A sum or list over the row's nodes.
    Total(fn(&[&NodeView]) -> String),
}

/// Every field that `-o` and `-O` can name.
pub static FIELDS: &[Field<Cell>] = &[
    // The partition.
    field(
        'P',
        "Partition",
        "PARTITION",
        Partition(|partition| {
            let mark = if partition.default { "*" } else { "" };
            format!("{}{mark}", partition.name)
        }),
    ),
    field(
        'R',
        "PartitionName",
        "PARTITION",
        Partition(|partition| partition.name.to_string()),
    ),
    field('a', "Available", "AVAIL", Partition(availability)),
    field(
        'l',
        "Time",
        "TIMELIMIT",
        Partition(|partition| partition.max_time_s.map_or("infinite".into(), time::short)),
    ),
    field(
        'L',
        "DefaultTime",
        "DEFAULTTIME",
        Partition(|partition| partition.default_time_s.map_or("n/a".into(), time::short)),
    ),
    field(
        'I',
        "PriorityJobFactor",
        "PRIO_JOB_FACTOR",
        Partition(|partition| partition.priority.to_string()),
    ),
    field(
        'p',
        "PriorityTier|Priority",
        "PRIO_TIER",
        Partition(|partition| u8::from(!partition.preemptible).to_string()),
    ),
    field(
        'M',
        "PreemptMode",
        "PREEMPT_MODE",
        Partition(|partition| preempt_mode(partition).into()),
    ),
    field(
        'B',
        "MaxCPUsPerNode",
        "MAX_CPUS_PER_NODE",
        Constant("UNLIMITED"),
    ),
    field('g', "Groups", "GROUPS", Partition(groups)),
    field('h', "OverSubscribe", "OVERSUBSCRIBE", Constant("NO")),
    field('r', "Root", "ROOT", Constant("no")),
    field('s', "Size", "JOB_SIZE", Partition(job_size)),
    field('S', "AllocNodes", "ALLOCNODES", Constant("all")),
    field('V', "Cluster", "CLUSTER", Constant("N/A")),
    // Sums over the nodes.
    field(
        'D',
        "Nodes",
        "NODES",
        Total(|nodes| nodes.len().to_string()),
    ),
    field(
        'N',
        "NodeList",
        "NODELIST",
        Total(|nodes| hostlist::fold(nodes.iter().map(|node| &node.config.name))),
    ),
    field(
        'A',
        "NodeAI",
        "NODES(A/I)",
        Total(|nodes| join_with_slashes(&node_counts(nodes)[..2])),
    ),
    field(
        'F',
        "NodeAIOT",
        "NODES(A/I/O/T)",
        Total(|nodes| join_with_slashes(&node_counts(nodes))),
    ),
    field(
        'C',
        "CPUsState",
        "CPUS(A/I/O/T)",
        Total(|nodes| join_with_slashes(&cpu_counts(nodes))),
    ),
    // What each node is.
    field(
        'n',
        "NodeHost",
        "HOSTNAMES",
        Node(|node| node.config.name.to_string()),
    ),
    field(
        'o',
        "NodeAddr",
        "NODE_ADDR",
        Node(|node| node.config.name.to_string()),
    ),
    field(
        'v',
        "Version",
        "VERSION",
        Node(|node| node.version.clone().unwrap_or("N/A".into())),
    ),
    field(
        'c',
        "CPUs",
        "CPUS",
        Varying(|nodes| least(nodes, |node| node.config.cpus.into())),
    ),
    field('X', "Sockets", "SOCKETS", Varying(sockets)),
    field('Y', "Cores", "CORES", Varying(cores)),
    field('Z', "Threads", "THREADS", Varying(threads)),
    field(
        'z',
        "SocketCoreThread",
        "S:C:T",
        Varying(|nodes| [sockets(nodes), cores(nodes), threads(nodes)].join(":")),
    ),
    field(
        'm',
        "Memory",
        "MEMORY",
        Varying(|nodes| least(nodes, |node| node.config.memory_mib)),
    ),
    field(
        'd',
        "Disk",
        "TMP_DISK",
        Varying(|nodes| least(nodes, scratch_mib)),
    ),
    field('f', "Features", "AVAIL_FEATURES", Node(features)),
    field('b', "features_act", "ACTIVE_FEATURES", Node(features)),
    field('G', "Gres", "GRES", Node(super::gres)),
    field('w', "Weight", "WEIGHT", Constant("1")),
    field(' ', "Port", "PORT", Constant("0")),
    field(' ', "Comment", "COMMENT", Constant("(null)")),
    field(' ', "Extra", "EXTRA", Constant("(null)")),
    // The state of each node.
    field(
        't',
        "StateCompact",
        "STATE",
        Node(|node| states::short_name(node.state).into()),
    ),
    field(
        'T',
        "StateLong",
        "STATE",
        Node(|node| states::long_name(node.state).into()),
    ),
    field(
        ' ',
        "StateComplete",
        "STATECOMPLETE",
        Node(|node| states::with_flags(node).to_lowercase()),
    ),
    field(
        'E',
        "Reason",
        "REASON",
        Node(|node| reason(node).unwrap_or("none".into())),
    ),
    field('u', "User", "USER", Drained(|drain, _| drain.by.clone())),
    field(
        'U',
        "UserLong",
        "USER",
        Drained(|drain, context| match (context.find_user)(&drain.by) {
            Some(user) => format!("{}({})", drain.by, user.uid),
            None => drain.by.clone(),
        }),
    ),
    field(
        'H',
        "TimeStamp",
        "TIMESTAMP",
        Drained(|drain, context| context.clock.date(drain.at)),
    ),
    field(
        ' ',
        "AllocMem",
        "ALLOCMEM",
        Node(|node| node.memory_mib_held.to_string()),
    ),
    field(' ', "GresUsed", "GRES_USED", Node(gres_used)),
    field(
        'e',
        "FreeMem",
        "FREE_MEM",
        Varying(|nodes| load_range(nodes, |load| load.free_memory_mib, |mib| mib.to_string())),
    ),
    field(
        'O',
        "CPUsLoad",
        "CPU_LOAD",
        Varying(|nodes| load_range(nodes, |load| load.cpu_load_hundredths.into(), cpu_load)),
    ),
];

fn availability(partition: &PartitionConfig) -> String {
    match partition.state {
        PartitionState::Inactive => "inact".to_owned(),
        state => state.to_string(),
    }
}

fn groups(partition: &PartitionConfig) -> String {
    match &partition.access.allow_groups[..] {
        [] => "all".to_owned(),
        groups => groups.join(","),
    }
}

fn job_size(partition: &PartitionConfig) -> String {
    match partition.max_nodes {
        None => "1-infinite".to_owned(),
        Some(1) => "1".to_owned(),
        Some(max) => format!("1-{max}"),
    }
}

/// Returns the lowest of the nodes' values, with a `+` if some have more.
fn least(nodes: &[&NodeView], value: fn(&NodeView) -> u64) -> String {
    let values = nodes.iter().map(|node| value(node));
    let lowest = values.clone().min().unwrap_or(0);
    let mark = if values.max() > Some(lowest) { "+" } else { "" };
    format!("{lowest}{mark}")
}

fn sockets(nodes: &[&NodeView]) -> String {
    least(nodes, |node| cpu_layout(node).sockets.into())
}

fn cores(nodes: &[&NodeView]) -> String {
    least(nodes, |node| cpu_layout(node).cores_per_socket.into())
}

fn threads(nodes: &[&NodeView]) -> String {
    least(nodes, |node| cpu_layout(node).threads_per_core.into())
}

/// Returns the range of one value among the nodes that have reported their load.
fn load_range(
    nodes: &[&NodeView],
    value: fn(NodeLoad) -> u64,
    format: fn(u64) -> String,
) -> String {
    let values = nodes.iter().filter_map(|node| node.load).map(value);
    match (values.clone().min(), values.max()) {
        (Some(low), Some(high)) if low < high => format!("{}-{}", format(low), format(high)),
        (Some(only), _) => format(only),
        (None, _) => "N/A".into(),
    }
}

/// Returns the allocated generic resources, with the GPUs' positions: `gpu:l40s:1(IDX:0),nvme:3`.
fn gres_used(node: &NodeView) -> String {
    let is_held = |position: &u32| {
        let gpu = node.gpu_states.get(*position as usize);
        gpu.is_some_and(|gpu| gpu.job.is_some())
    };
    let mut kinds = Vec::new();
    let mut first = 0;
    for same in node.config.gpus.chunk_by(|a, b| a == b) {
        let end = first + same.len() as u32;
        let held: Vec<_> = (first..end).filter(is_held).collect();
        let model = values::or_null(same[0].clone());
        kinds.push(format!("gpu:{model}:{}(IDX:{})", held.len(), ranges(&held)));
        first = end;
    }
    if kinds.is_empty() {
        kinds.push("gpu:0".to_owned());
    }
    let gres_held = node.gres_held_with_shards();
    for kind in node.config.gres_with_shards().keys() {
        let held = gres_held.get(kind).copied().unwrap_or(0);
        kinds.push(format!("{kind}:{}", gres::amount(held)));
    }
    kinds.join(",")
}

/// Formats ascending numbers as `0-2,5`, or as `N/A` if there are none.
pub(crate) fn ranges(numbers: &[u32]) -> String {
    if numbers.is_empty() {
        return "N/A".into();
    }
    let runs = numbers.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(",")
}

fn join_with_slashes(counts: &[u32]) -> String {
    counts
        .iter()
        .map(u32::to_string)
        .collect::<Vec<_>>()
        .join("/")
}

/// Returns the allocated, idle, other and total amounts of something. `size` gives how much of it a
/// node has, and `in_use` how much is allocated.
fn counts(
    nodes: &[&NodeView],
    size: fn(&NodeView) -> u32,
    in_use: fn(&NodeView) -> u32,
) -> [u32; 4] {
    let up = || nodes.iter().filter(|node| node.state != NodeState::Down);
    let total = nodes.iter().map(|node| size(node)).sum::<u32>();
    let allocated = up().map(|node| in_use(node).min(size(node))).sum::<u32>();
    let idle = up()
        .filter(|node| node.in_service())
        .map(|node| size(node).saturating_sub(in_use(node)))
        .sum::<u32>();
    [allocated, idle, total - allocated - idle, total]
}

fn node_counts(nodes: &[&NodeView]) -> [u32; 4] {
    counts(nodes, |_| 1, |node| node.cpus_held)
}

fn cpu_counts(nodes: &[&NodeView]) -> [u32; 4] {
    counts(nodes, |node| node.config.cpus, |node| node.cpus_held)
}
