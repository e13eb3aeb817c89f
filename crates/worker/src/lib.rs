//! The worker: the daemon on each node, and the processes that it starts to run jobs.
//!
//! The worker stands between the head and the supervisors that own the jobs. It keeps nothing that
//! it cannot find again in its spool, so it can be killed at any moment. Supervisors outlive it.
//!
//! An order from the head arrives in `head_link`. `node` prepares the run, `machine` plans its
//! confinement, and `pool` hands it to a `supervisor`. The result goes back the same way, and stays
//! on the node until the head has stored it.
//!
//! | module | owns |
//! | --- | --- |
//! | `head_link` | the connection to the head, joining, streams, and the socket for commands |
//! | `node` | the event loop: the head's orders, the start of runs with their images, and reports |
//! | `machine` | the node's health and scratch space, and each job's share of the machine |
//! | `pool` | the worker's side of its supervisors, their spool, and recovery after a crash |
//! | `monitor` | periodic checks: full disks, hung directories, usage, forbidden programs |
//! | `supervisor` | one run at a time: start, time limit, signals, output, result and journal |
//! | `confine` | cgroups, limits on memory, CPUs and devices, namespaces, and `$TMPDIR` |
//! | `view` | what a job sees in an image or in the sandbox |
//! | [`cc`], `script_settings` | the contained compiler of sandboxed scripts; what their interpreter is told |
//! | `launcher` | the tasks of a step on this node |
//! | `mpi` | the PMI and PMIx servers for those tasks |
//! | `gpu` | finding, watching and assigning GPUs |
//! | `helpers` | helper processes, among them those for users' files, prologs and epilogs |
//! | `pilot` | a worker inside a Slurm allocation |
//! | `process_tree` | reaping, signalling and inspecting processes |
//! | `errors` | the text of an error with its causes |
//! | `doctor` | the node's checks for `turno doctor` |
//! | `simulation` | a test of a whole cluster under crashes and network faults |

#![allow(
    unsafe_code,
    reason = "this crate makes system calls and calls C libraries"
)]

pub mod cc;
mod confine;
pub mod doctor;
mod errors;
mod gpu;
mod head_link;
mod helpers;
mod launcher;
pub mod machine;
mod monitor;
mod mpi;
mod node;
pub mod pilot;
mod pool;
mod process_figures;
mod process_tree;
mod script_settings;
#[cfg(test)]
mod simulation;
mod supervisor;
mod view;

pub use self::head_link::{Options, membership, run, socket_proxy};
pub use self::helpers::{HELPER_VERB, RANKS_VERB, SCRIPT_VERB, run_helper};
pub use self::script_settings::ScriptSettings;
pub use self::view::COMMANDS_PATH as VIEW_COMMANDS_PATH;
