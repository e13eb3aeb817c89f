//! Slurm's names for the states of nodes, and the selection of nodes by those names.

use turno_model::view::{NodeState, NodeView};

use crate::{InputError, values};

pub fn short_name(state: NodeState) -> &'static str {
    match state {
        NodeState::Down => "down*",
        NodeState::Draining => "drng",
        NodeState::Drained => "drain",
        NodeState::Maintenance => "maint",
        NodeState::Reserved => "resv",
        NodeState::Mixed => "mix",
        NodeState::Allocated => "alloc",
        NodeState::Idle => "idle",
    }
}

pub fn long_name(state: NodeState) -> &'static str {
    match state {
        NodeState::Down => "down*",
        NodeState::Draining => "draining",
        NodeState::Drained => "drained",
        NodeState::Maintenance => "maint",
        NodeState::Reserved => "reserved",
        NodeState::Mixed => "mixed",
        NodeState::Allocated => "allocated",
        NodeState::Idle => "idle",
    }
}

/// Returns a node's state as Slurm's base state with flags.
pub fn with_flags(node: &NodeView) -> &'static str {
    match node.state {
        NodeState::Down if node.drain.is_some() => "DOWN+DRAIN+NOT_RESPONDING",
        NodeState::Down => "DOWN+NOT_RESPONDING",
        NodeState::Draining if node.cpus_held < node.config.cpus => "MIXED+DRAIN",
        NodeState::Draining => "ALLOCATED+DRAIN",
        NodeState::Drained => "IDLE+DRAIN",
        NodeState::Maintenance => "IDLE+MAINTENANCE+RESERVED",
        NodeState::Reserved => "IDLE+RESERVED",
        NodeState::Mixed => "MIXED",
        NodeState::Allocated => "ALLOCATED",
        NodeState::Idle => "IDLE",
    }
}

fn has_flag(node: &NodeView, flag: &str) -> bool {
    with_flags(node).split('+').any(|own| own == flag)
}

/// Says whether a node is in one state.
type StateTest = fn(&NodeView) -> bool;

/// The value of `sinfo --states`: alternatives, each of which names states that must all hold.
pub struct StateFilter(Vec<Vec<StateTest>>);

impl StateFilter {
    /// Parses a list such as `mix,idle&drain`.
    pub fn parse(list: &str) -> Result<Self, InputError> {
        let list = list.to_ascii_lowercase();
        let alternatives =
            values::items(&list).map(|all| all.split('&').map(parse_state).collect());
        alternatives.collect::<Result<_, _>>().map(Self)
    }

    pub fn matches(&self, node: &NodeView) -> bool {
        self.0
            .iter()
            .any(|tests| tests.iter().all(|test| test(node)))
    }
}

/// Parses one state. Those that only Slurm has are accepted and match nothing.
fn parse_state(word: &str) -> Result<StateTest, InputError> {
    const SLURM_ONLY: &str = "cloud comp completing fail future futr npc perfctrs planned \
        power_down powering_down powered_down powering_up reboot_issued reboot_requested unk unknown";

    Ok(match word {
        "all" => |_| true,
        "idle" => |node| has_flag(node, "IDLE"),
        "mix" | "mixed" => |node| has_flag(node, "MIXED"),
        "alloc" | "allocated" => |node| has_flag(node, "ALLOCATED") || has_flag(node, "MIXED"),
        "down" | "no_respond" => |node| has_flag(node, "DOWN"),
        "drain" => |node| has_flag(node, "DRAIN"),
        "drng" | "draining" => |node| node.state == NodeState::Draining,
        "drained" => |node| has_flag(node, "DRAIN") && node.state != NodeState::Draining,
        "maint" => |node| has_flag(node, "MAINTENANCE"),
        "resv" | "reserved" => |node| has_flag(node, "RESERVED"),
        _ if SLURM_ONLY.split(' ').any(|name| name == word) => |_| false,
        _ => {
            return Err(InputError::new(format!(
                "{word} is not a node state; \
                 choose from idle, mixed, allocated, drain, reserved and down"
            )));
        }
    })
}
