//! Divides a job's total of tasks or GPUs among the nodes that were chosen for it.

use super::placement::largest_fitting;

/// Gives each node one, and fills the nodes with the rest in order, each up to its maximum.
pub fn in_order(total: u32, maxima: impl ExactSizeIterator<Item = u32>) -> Vec<u32> {
    let mut spare = total.saturating_sub(maxima.len() as u32);
    let mut counts = Vec::new();
    for max in maxima {
        let extra = spare.min(max.saturating_sub(1));
        spare -= extra;
        counts.push(max.min(1) + extra);
    }
    counts
}

/// Gives each node at least one, and otherwise a part in proportion to its weight. Each node comes
/// as its maximum and its weight, which are both at least 1.
pub fn by_weight(total: u32, nodes: impl Iterator<Item = (u32, u32)> + Clone) -> Vec<u32> {
    let weight_max = nodes.clone().map(|(_, weight)| weight).max().unwrap_or(1);
    // From one level to the next, a node gains at most one.
    let at_level = |level: u32| {
        nodes.clone().map(move |(max, weight)| {
            let part = u64::from(level) * u64::from(weight) / u64::from(weight_max);
            part.clamp(1, max.into()) as u32
        })
    };
    let fits = |level| at_level(level).map(u64::from).sum::<u64>() <= total.into();
    let level = largest_fitting(0, total.saturating_mul(weight_max), fits);

    let mut spare = total.saturating_sub(at_level(level).sum());
    let mut counts = Vec::new();
    for (count, next) in at_level(level).zip(at_level(level.saturating_add(1))) {
        let extra = spare.min(next - count);
        spare -= extra;
        counts.push(count + extra);
    }
    counts
}
