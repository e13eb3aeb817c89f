//! Thin wrappers of the operating system, shared by the head, the worker and the commands.
//!
//! | subject | modules |
//! | --- | --- |
//! | users | [`accounts`] and [`groups`] look accounts and groups up; [`identity`] drops privileges to one |
//! | a task's files | [`path_guard`] decides what the sandbox may reach; [`files`] and [`stdio`] open it |
//! | isolation | [`sandbox`] gives a process another view of the machine |
//! | turno's files | [`paths`] lays out the state directory; `directory`, `replace`, `lock_file` |
//! | file transfers | [`archive`] packs and unpacks tar streams |
//! | local messages | [`frame`] encodes them; [`socket`] and [`fd_channel`] carry them |
//! | the network | [`tls`], [`http_client`], [`tcp_owner`]; [`end_mark`] shows where a proxy's client has ended |
//! | limits per client | [`rate_limit`], [`user_semaphore`] |
//! | the machine | [`disk_use`], [`mounts`], [`openssh`], [`program`], [`terminal`], `clock`, `host`, `rusage` |
//!
//! The functions of the small private modules are exported from the crate's root.
//!
//! An error's own message leaves out its cause. [`turno_model::text::error_chain`] gives the two together.

#![allow(
    unsafe_code,
    reason = "this crate makes system calls and calls C libraries"
)]

pub mod accounts;
pub mod archive;
mod clock;
mod directory;
pub mod disk_use;
pub mod end_mark;
mod error;
pub mod fd_channel;
pub mod files;
pub mod frame;
pub mod groups;
mod host;
pub mod http_client;
pub mod identity;
mod lock_file;
pub mod mounts;
pub mod openssh;
pub mod path_guard;
pub mod paths;
pub mod program;
mod random;
pub mod rate_limit;
mod replace;
mod rusage;
pub mod sandbox;
pub mod socket;
pub mod stdio;
pub mod tcp_owner;
pub mod terminal;
pub mod tls;
pub mod user_semaphore;

pub use self::clock::{clock_state, time_zone};
pub use self::directory::{ClaimError, claim_directory, create_directory};
pub use self::disk_use::total_and_free_mib;
pub use self::error::PathError;
pub use self::host::{full_host_name, host_address, host_name};
pub use self::lock_file::lock;
pub use self::paths::SYSTEM_PATH;
pub use self::random::random_hex;
pub use self::replace::replace_file;
pub use self::rusage::usage_of;
pub use self::socket::set_nonblocking;
