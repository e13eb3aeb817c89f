//! The settings of `scontrol create reservation` and `scontrol update ReservationName=…`.

use std::time::Duration;

use turno_model::config::PartitionConfig;
use turno_model::ids::NodeName;
use turno_model::reservation::Reservation;
use turno_model::text;
use turno_model::view::ClusterView;

use super::node::expand_nodes;
use super::{Setting, Sign};
use crate::time::Clock;
use crate::{InputError, time, values};

const KEYS: &[&str] = &[
    "ReservationName|Name",
    "StartTime",
    "EndTime",
    "Duration",
    "Nodes",
    "NodeCnt|NodeCount",
    "PartitionName",
    "Users",
    "Accounts",
    "Groups",
    "Flags",
    "TRES",
    "TRESPerNode",
    "CoreCnt|CoreCount|CPUCnt",
];

/// Returns the reservation that results from applying the settings to `old`, or to a new one.
pub fn reservation(
    old: Option<&Reservation>,
    settings: &[Setting],
    cluster: &ClusterView,
    clock: &Clock,
) -> Result<Reservation, InputError> {
    let mut new = old.cloned().unwrap_or_else(|| Reservation {
        start: clock.now,
        ..Reservation::default()
    });
    let old_duration_s =
        old.and_then(|old| Some(old.end?.duration_since(old.start).as_secs() as u64));
    // An existing reservation keeps its duration when only its start moves. 0 means no end.
    let mut duration_s = old.is_some().then_some(old_duration_s.unwrap_or(0));
    let mut end = None;
    let mut node_count = None;
    let mut partition = None;
    let mut totals = Amounts::default();
    let mut per_node = Amounts::default();

    for setting in settings {
        let moment = || setting.parse(|text| time::parse_moment(text, clock));
        match setting.match_key(KEYS)? {
            "ReservationName" => new.name = setting.value.to_owned(),
            "StartTime" => new.start = moment()?,
            "EndTime" => end = Some(moment()?),
            "Duration" if setting.value == "0" => {
                return Err(InputError::new(
                    "Duration=0 reserves nothing; for no end, write UNLIMITED",
                ));
            }
            "Duration" => duration_s = Some(setting.duration_s(old_duration_s)?),
            "Nodes" => {
                setting.edit_list(&mut new.nodes, |list| expand_nodes(cluster, list))?;
                let (sign, list) = setting.split_sign();
                new.all_nodes = sign != Some(Sign::Minus) && list.eq_ignore_ascii_case("all");
                new.partition = None;
            }
            "TRES" => totals = setting.parse(Amounts::parse)?,
            "TRESPerNode" => per_node = setting.parse(Amounts::parse)?,
            "CoreCnt" => totals.cpus = Some(setting.parse(values::parse_count)?),
            "Groups" => setting.edit_list(&mut new.groups, |list| Ok(values::owned_items(list)))?,
            "NodeCnt" => node_count = Some(setting.parse(values::parse_count)? as usize),
            "PartitionName" => partition = Some(find_partition(cluster, setting)?),
            "Users" => setting.edit_list(&mut new.users, |list| Ok(values::owned_items(list)))?,
            "Accounts" => {
                setting.edit_list(&mut new.accounts, |list| Ok(values::owned_items(list)))?
            }
            "Flags" => set_flags(&mut new, setting)?,
            key => unreachable!("{key} is in KEYS, so it needs an arm here"),
        }
    }

    new.end = match (end, duration_s) {
        (Some(end), _) => Some(end),
        (None, Some(0)) => None,
        (None, Some(seconds)) => new.start.checked_add(Duration::from_secs(seconds)).ok(),
        (None, None) => {
            return Err(InputError::new(
                "say how long it lasts, with Duration= or EndTime=",
            ));
        }
    };
    if new.nodes.is_empty() && (totals != Amounts::default() || per_node != Amounts::default()) {
        node_count.get_or_insert(1);
    }
    per_node.apply(&mut new, 1)?;
    let wants_gpus = totals.gpus.or(new.gpus_per_node) > Some(0);
    choose_nodes(&mut new, partition, node_count, wants_gpus, cluster)?;
    let nodes = new.nodes.len().max(1) as u32;
    totals.apply(&mut new, nodes)?;
    if new.name.is_empty() {
        new.name = unused_name(&new, cluster);
    }
    Ok(new)
}

/// The value of `TRES` or `TRESPerNode`.
#[derive(Default, PartialEq)]
struct Amounts {
    cpus: Option<u32>,
    gpus: Option<u32>,
    memory_mib: Option<u64>,
}

impl Amounts {
    /// Parses a list like `cpu=4,mem=16G,gres/gpu=1`. Slurm also takes `gres/gpu:1`.
    fn parse(list: &str) -> Result<Self, InputError> {
        let invalid = || InputError::new("write it like cpu=4,mem=16G,gres/gpu=1");
        let mut amounts = Self::default();
        for item in values::items(list) {
            let (name, amount) = item.rsplit_once(['=', ':']).ok_or_else(invalid)?;
            match name.to_lowercase().as_str() {
                "cpu" => amounts.cpus = Some(values::parse_count(amount)?),
                "gres/gpu" | "gpu" => amounts.gpus = Some(values::parse_count(amount)?),
                "mem" => amounts.memory_mib = Some(values::parse_memory_mib(amount)?),
                _ => return Err(invalid()),
            }
        }
        Ok(amounts)
    }

    /// Divides the amounts evenly among `nodes`, and gives the reservation that part of each.
    fn apply(&self, reservation: &mut Reservation, nodes: u32) -> Result<(), InputError> {
        if *self == Self::default() {
            return Ok(());
        }
        let mut counts = self.cpus.into_iter().chain(self.gpus);
        if counts.any(|count| count % nodes != 0) {
            return Err(InputError::new(format!(
                "the CPUs and GPUs cannot be divided evenly among {nodes} nodes; use TRESPerNode="
            )));
        }
        reservation.cpus_per_node = self.cpus.map(|cpus| cpus / nodes);
        reservation.gpus_per_node = self.gpus.map(|gpus| gpus / nodes);
        reservation.memory_mib_per_node = self.memory_mib.map(|mib| mib / u64::from(nodes));
        Ok(())
    }
}

/// Applies `PartitionName` and `NodeCnt` to the reservation's nodes. A count with neither nodes nor
/// a partition chooses from the default partition, or from the nodes with GPUs if it wants some.
fn choose_nodes(
    new: &mut Reservation,
    partition: Option<&PartitionConfig>,
    node_count: Option<usize>,
    wants_gpus: bool,
    cluster: &ClusterView,
) -> Result<(), InputError> {
    if let Some(partition) = partition {
        new.all_nodes |= new.nodes.is_empty();
        new.partition = new.all_nodes.then(|| partition.name.clone());
        if new.nodes.is_empty() {
            new.nodes.clone_from(&partition.nodes);
        } else {
            new.nodes.retain(|node| partition.nodes.contains(node));
        }
    } else if wants_gpus && new.nodes.is_empty() {
        let with_gpus = cluster
            .nodes
            .iter()
            .filter(|node| !node.config.gpus.is_empty());
        new.nodes = with_gpus.map(|node| node.config.name.clone()).collect();
    } else if node_count.is_some()
        && new.nodes.is_empty()
        && let Some(default) = cluster
            .partitions
            .iter()
            .find(|partition| partition.default)
    {
        new.nodes.clone_from(&default.nodes);
    }

    if let Some(count) = node_count {
        keep_best_nodes(new, count, cluster)?;
        new.all_nodes = false;
        new.partition = None;
    }
    Ok(())
}

fn find_partition<'a>(
    cluster: &'a ClusterView,
    setting: &Setting,
) -> Result<&'a PartitionConfig, InputError> {
    cluster
        .partitions
        .iter()
        .find(|partition| *partition.name == *setting.value)
        .ok_or_else(|| setting.invalid("there is no such partition"))
}

/// Keeps `count` of the reservation's nodes. It prefers nodes that are in no other reservation,
/// then those in service, and then the least busy.
fn keep_best_nodes(
    reservation: &mut Reservation,
    count: usize,
    cluster: &ClusterView,
) -> Result<(), InputError> {
    let available = reservation.nodes.len();
    if available < count {
        return Err(InputError::new(format!(
            "there are only {available} nodes to choose from"
        )));
    }

    reservation.nodes.sort_by_cached_key(|name: &NodeName| {
        let is_reserved = cluster
            .reservations
            .iter()
            .any(|other| other.name != reservation.name && other.nodes.contains(name));
        let node = cluster.nodes.iter().find(|node| node.config.name == *name);
        let load = node.map(|node| (!node.in_service(), node.cpus_held));
        (is_reserved, load)
    });
    reservation.nodes.truncate(count);
    Ok(())
}

/// Makes a name such as `ana_1` from the reservation's first user or account.
fn unused_name(reservation: &Reservation, cluster: &ClusterView) -> String {
    let holder = reservation.users.first().or(reservation.accounts.first());
    let group = reservation
        .groups
        .iter()
        .find(|name| text::is_plain_name(name));
    let stem = match holder.or(group) {
        Some(name) => name,
        None if reservation.maintenance => "maint",
        None => "reservation",
    };
    (1..)
        .map(|number| format!("{stem}_{number}"))
        .find(|name| cluster.reservations.iter().all(|other| other.name != *name))
        .unwrap_or_default()
}

fn set_flags(reservation: &mut Reservation, setting: &Setting) -> Result<(), InputError> {
    let (sign, flags) = setting.split_sign();
    let enable = sign != Some(Sign::Minus);
    for flag in values::items(&flags.to_uppercase()) {
        match flag {
            "MAINT" | "MAINTENANCE" => reservation.maintenance = enable,
            "DAILY" | "WEEKLY" if !enable => reservation.repeat_days = None,
            "DAILY" => reservation.repeat_days = Some(1),
            "WEEKLY" => reservation.repeat_days = Some(7),
            // turno's reservations always behave as these flags ask.
            "IGNORE_JOBS" | "SPEC_NODES" | "ALL_NODES" | "PART_NODES" => {}
            _ => return Err(setting.invalid("choose from MAINT, DAILY, WEEKLY and IGNORE_JOBS")),
        }
    }
    Ok(())
}
