//! The bridge from a guest's MPI calls to the site's MPI library.
//!
//! The library is native code that trusts its caller, so nothing from a guest reaches it unchecked:
//!
//! - A guest's handles are looked up in tables (`handles`).
//! - Every byte that a call may touch is first found in the guest's memory, and lists are copied
//!   (`memory`, `layout`, `buffers`).
//! - The ranks compare their arguments before a collective (`collective_check`).
//! - The bytes at the target of a one-sided call are checked at its origin (`one_sided`).
//!
//! `imports` defines the functions that a guest can call. Each goes through `bridge` to a method of
//! `RankState` (`rank`), which checks the arguments and calls `library`. Those methods are grouped
//! like the chapters of the MPI standard:
//!
//! | subject | modules |
//! | --- | --- |
//! | start and end | `env`, `peers`, `rank`, `finalize`, `error_handlers` |
//! | messages | `point_to_point`, `requests`, `status` |
//! | datatypes | `datatypes`, `derived_types`, `packing` |
//! | collectives | `collectives`, `vector_collectives`, `alltoallw`, `nonblocking` |
//! | reductions | `reductions`, `operations`, `gathered_reductions` |
//! | one-sided calls | `windows`, `shared_memory`, `epochs`, `one_sided` |
//! | sets of ranks | `communicators`, `groups`, `topologies` |

mod alltoallw;
mod bridge;
mod buffers;
#[cfg(test)]
mod checks_tests;
mod collective_check;
mod collectives;
mod communicators;
mod datatypes;
mod derived_types;
mod env;
mod epochs;
mod error;
mod error_handlers;
mod finalize;
mod gathered_reductions;
mod groups;
mod handles;
mod imports;
mod layout;
mod library;
mod memory;
mod nonblocking;
mod one_sided;
mod operations;
mod packing;
mod peers;
mod point_to_point;
mod rank;
mod reductions;
mod requests;
mod shared_memory;
mod status;
mod topologies;
mod vector_collectives;
mod windows;

pub(crate) use self::bridge::{Bridge, HasBridge};
pub use self::env::RankInfo;
pub(crate) use self::env::{MpiEnv, MpiSetup, PmiConnection};
pub(crate) use self::imports::{IMPORT_MODULE, add_to_linker, is_used_by};
pub(crate) use self::library::DEFAULT_LIBRARIES;
