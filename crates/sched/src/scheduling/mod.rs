//! Decides when and where jobs run.
//!
//! | module | decides |
//! | --- | --- |
//! | `admission` | whether a new job could ever run |
//! | `partition_rules` | whom and what a partition accepts |
//! | `eligibility` | which nodes a job may use, when, and for how long |
//! | `placement` | how a request is laid out on given nodes |
//! | `shards` | which GPU a job gets a part of |
//! | `dispatch` | which jobs start in order of rank, after every event |
//! | `backfill` | when pending jobs will start, and which may start out of order |
//! | `plan`, `timeline` | what each node will have free over time, for backfill |
//! | `extension` | whether a running job may have more time |
//! | `preemption` | which jobs are preempted |
//! | `start` | what a job that starts is allocated and billed |

pub mod admission;
pub mod backfill;
mod dealing;
mod dispatch;
pub mod eligibility;
pub mod extension;
pub mod licenses;
pub mod partition_rules;
pub mod placement;
pub mod plan;
mod preemption;
pub mod shards;
mod start;
mod timeline;

/// A moment in milliseconds since the Unix epoch, or a span in milliseconds.
pub type Millis = i64;

/// How much longer a running job with no time limit is planned to take.
const HORIZON_MS: Millis = 366 * 24 * 3600 * 1000;
