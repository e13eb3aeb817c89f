//! The scheduler: it decides which jobs wait, where they run, and what follows from each event.
//!
//! The crate does no I/O and reads no clock. Each event is a method of [`Cluster`] that is given
//! the time. What must happen as a result collects in [`Effects`], which the head stores before it
//! acts on any of them.
//!
//! [`Cluster`] has only the entry points, each in the module of its subject. Behind them are three
//! kinds of code:
//!
//! - Each part of the state (`LiveJobs`, `NodeTable`, `Queue`, `PilotTable` and so on) maintains its own
//!   data.
//! - Read-only views (`Topology`, `Ranker`, `PolicyCheck`) make the decisions that change nothing.
//! - A transition that touches several parts is a function that takes the cluster, such as
//!   `jobs::eviction::evict`.
//!
//! | module | owns |
//! | --- | --- |
//! | `cluster`, `restore`, `reconfigure`, `effects` | the state, how it is built and reconfigured, and its output |
//! | `jobs` | live jobs: submission, dependencies, time limits, eviction and results |
//! | `steps` | the steps that `srun` starts inside a job |
//! | `nodes` | nodes and partitions: health, drains, reservations, outages and joining |
//! | `queue` | the order of pending jobs: priority and fairshare |
//! | `scheduling` | admission, placement, the quick pass, backfill and preemption |
//! | `policy` | the policy's limits, and the usage that counts against them |
//! | `pilots` | nodes that are borrowed from a Slurm cluster, and their autoscaling |
//! | `explain` | why a job is pending, and what would let it start |
//! | [`sim`] | replaying a workload through the scheduler |

mod cluster;
mod effects;
mod explain;
mod jobs;
mod nodes;
mod pilots;
mod policy;
mod queue;
mod reconfigure;
mod restore;
mod scheduling;
pub mod sim;
mod steps;
#[cfg(test)]
mod tests;

pub use self::cluster::Cluster;
pub use self::effects::{Effects, NodeCommand};
pub use self::explain::queue_position::QueuePosition;
pub use self::explain::{AHEAD_MAX, Diagnosis, PendingStatus, UnmetDependency};
pub use self::jobs::control::RequeueError;
pub use self::jobs::suspension::SuspensionError;
pub use self::jobs::time_limit::time_limit_in;
pub use self::nodes::UnknownNode;
pub use self::nodes::reservations::ReservationError;
pub use self::pilots::PilotGroup;
pub use self::pilots::outlook::PilotOutlook;
pub use self::pilots::slurm_calls::{SlurmAction, SlurmCall};
pub use self::policy::usage::period_start;
pub use self::reconfigure::NewLayout;
pub use self::restore::ClusterLayout;
pub use self::scheduling::admission::Refusal;
pub use self::scheduling::backfill::BOOKINGS_MAX;
pub use self::scheduling::extension::ExtensionRefusal;
pub use self::scheduling::partition_rules::{Exclusion, access_exclusion};
pub use self::scheduling::plan::BookingKind;
pub use self::steps::layout::{step_gpus, step_memory_mib};
pub use self::steps::{NewStep, StepRefusal};
