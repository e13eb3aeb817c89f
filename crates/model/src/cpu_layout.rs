//! How a node's CPUs are arranged in sockets, cores and threads. A CPU is one hardware thread.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The sockets, cores and threads of a node.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CpuLayout {
    pub sockets: u32,
    pub cores_per_socket: u32,
    pub threads_per_core: u32,
}

impl CpuLayout {
    /// Returns the layout that Slurm assumes if only the CPUs are known: a socket for each.
    pub fn flat(cpus: u32) -> Self {
        Self {
            sockets: cpus,
            cores_per_socket: 1,
            threads_per_core: 1,
        }
    }

    /// Returns the layout of so many CPUs, or `None` if they cannot be divided evenly.
    pub fn divide(cpus: u32, sockets: u32, threads_per_core: u32) -> Option<Self> {
        let cpus_per_core_row = sockets.checked_mul(threads_per_core)?;
        if cpus == 0 || !cpus.is_multiple_of(cpus_per_core_row) {
            return None;
        }
        Some(Self {
            sockets,
            cores_per_socket: cpus / cpus_per_core_row,
            threads_per_core,
        })
    }

    /// Returns the layout of a node that offers `cpus` of this machine's CPUs to jobs.
    ///
    /// A node with no more CPUs than the machine has cores uses one thread of each. The result is
    /// `None` if the node claims more CPUs than the machine has.
    pub fn narrowed_to(self, cpus: u32) -> Option<Self> {
        let cores = self.sockets.saturating_mul(self.cores_per_socket);
        if cpus > cores.saturating_mul(self.threads_per_core) {
            return None;
        }
        let threads = if cpus <= cores {
            1
        } else {
            self.threads_per_core
        };
        Self::divide(cpus, self.sockets, threads).or_else(|| Self::divide(cpus, 1, threads))
    }
}

#[cfg(test)]
mod tests {
    use super::CpuLayout;

    #[test]
    fn a_node_may_offer_a_part_of_its_machine() {
        let machine = CpuLayout::divide(32, 2, 2).unwrap();
        let narrowed = |cpus| {
            let layout = machine.narrowed_to(cpus)?;
            Some((
                layout.sockets,
                layout.cores_per_socket,
                layout.threads_per_core,
            ))
        };
        assert_eq!(narrowed(32), Some((2, 8, 2)));
        assert_eq!(narrowed(30), Some((1, 15, 2)));
        assert_eq!(narrowed(16), Some((2, 8, 1)));
        assert_eq!(narrowed(31), None);
        assert_eq!(narrowed(64), None);
    }
}
