//! Reservations of only some CPUs and GPUs of each node.
//!
//! The reserved part of a node is a pool of its own: only the jobs that name the reservation use
//! it, and they use nothing else.

use jiff::tz::TimeZone;
use turno_model::reservation::Reservation;

use super::capacity::{Capacity, gpu_bits, gpu_positions};
use super::node::Node;
use super::reservations::{ReservationError, overlap};

/// Returns the part of a node that a partial reservation has.
pub fn part_of(reservation: &Reservation, node: &Node) -> Capacity {
    let (cpus, memory_mib) = cpus_and_memory(reservation, node);
    let positions = reservation.gpu_positions.get(node.name());
    let gpus = gpu_bits(positions.into_iter().flatten().copied()) & node.total.gpus;
    Capacity {
        cpus: cpus.min(node.total.cpus),
        memory_mib: memory_mib.min(node.total.memory_mib),
        ..Capacity::of_gpus(gpus, &node.config)
    }
}

/// Returns what the reservation's jobs may use of `node_has`. Scratch space and generic resources
/// are not reserved, so they share those with all jobs.
pub fn pool_of(reservation: &Reservation, node: &Node, node_has: Capacity) -> Capacity {
    Capacity {
        scratch_mib: node_has.scratch_mib,
        gres: node_has.gres,
        ..part_of(reservation, node).intersection(node_has)
    }
}

fn cpus_and_memory(reservation: &Reservation, node: &Node) -> (u32, u64) {
    let config = &node.config;
    let gpus = reservation.gpus_per_node.unwrap_or(0);
    let cpus_for_gpus = config.cpus.saturating_mul(gpus) / (config.gpus.len() as u32).max(1);
    let cpus = reservation.cpus_per_node.unwrap_or(cpus_for_gpus.max(1));
    let memory_for_cpus = config.memory_mib.saturating_mul(cpus.into()) / u64::from(config.cpus);
    let memory_mib = reservation.memory_mib_per_node.unwrap_or(memory_for_cpus);
    (cpus, memory_mib)
}

/// Returns what the partial reservations among `others` leave of a node while `new` lasts.
fn left_by<'a>(
    others: impl Iterator<Item = &'a Reservation>,
    new: &Reservation,
    node: &Node,
    zone: &TimeZone,
) -> Capacity {
    others
        .filter(|other| other.is_partial() && other.name != new.name && overlap(other, new, zone))
        .fold(node.total, |left, other| left.minus(part_of(other, node)))
}

/// Checks that the node has room for a partial reservation beside its `others`.
pub fn check_room<'a>(
    new: &Reservation,
    node: &Node,
    others: impl Iterator<Item = &'a Reservation>,
    zone: &TimeZone,
) -> Result<(), ReservationError> {
    let left = left_by(others, new, node, zone);
    let (cpus, memory_mib) = cpus_and_memory(new, node);
    let gpus = left.gpus.count_ones();
    if cpus <= left.cpus && memory_mib <= left.memory_mib && new.gpus_per_node <= Some(gpus) {
        return Ok(());
    }
    Err(ReservationError::NoRoom {
        node: node.name().clone(),
        cpus: left.cpus,
        gpus,
        memory: turno_slurm::values::memory(left.memory_mib),
    })
}

/// Returns the positions of the GPUs that a partial reservation should have on a node.
///
/// It prefers healthy GPUs, then those that it has already, then those that no job will hold at its
/// start, and then the last ones, since jobs take the first.
pub fn choose_gpus<'a>(
    reservation: &Reservation,
    node: &Node,
    others: impl Iterator<Item = &'a Reservation>,
    zone: &TimeZone,
) -> Vec<u32> {
    let own = part_of(reservation, node).gpus;
    let mut gpus: Vec<_> = gpu_positions(left_by(others, reservation, node, zone).gpus).collect();
    gpus.sort_by_key(|&gpu| {
        let is_busy = node
            .gpu_holders(gpu)
            .any(|(_, allocation)| allocation.until.is_none_or(|end| end > reservation.start));
        let is_in = |set: u128| set >> gpu & 1 == 1;
        std::cmp::Reverse((is_in(node.usable.gpus), is_in(own), !is_busy, gpu))
    });
    gpus.truncate(reservation.gpus_per_node.unwrap_or(0) as usize);
    gpus.sort_unstable();
    gpus
}
