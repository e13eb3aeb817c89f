//! The lab's rules as pure decisions: who may do what, which jobs may run, and what counts as a
//! forbidden use. Nothing here does I/O, and the time is always an argument.
//!
//! Two things are central. [`authorize`] decides whether a [`Caller`] may perform an [`Action`].
//! A [`PolicySnapshot`] holds the policy and the people, and applies the lab's own rules.
//!
//! | module | owns |
//! | --- | --- |
//! | `access` | roles and permissions |
//! | [`mod@file`] | parsing a policy's files |
//! | `snapshot` | [`PolicySnapshot`], and looking people up in it |
//! | `rules` | which rules cover a job or a person |
//! | `requirements` | suspension, expiry, registration and acceptance of the rules |
//! | [`limits`], `disk_limits` | limits on jobs and on disk use |
//! | [`scanner`], `commands` | finding forbidden uses in scripts, commands and programs |
//! | [`sandbox`] | the small script language for jobs that may run only WASI |
//! | [`people`], [`user_import`] | validating changes to people; reading them from CSV |

mod access;
mod commands;
mod disk_limits;
pub mod file;
pub mod limits;
pub mod people;
mod requirements;
mod rules;
pub mod sandbox;
pub mod scanner;
mod snapshot;
pub mod user_import;

pub use self::access::{Action, Caller, ContainedJob, Via, authorize, may};
pub use self::rules::Subject;
pub use self::snapshot::PolicySnapshot;
