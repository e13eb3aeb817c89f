//! Slurm's user interface: its options, output formats and environment variables, converted to and
//! from turno's own types.
//!
//! The behaviour follows Slurm's manuals and what its commands are seen to do, never its source.
//! Nothing here does I/O or reads a clock. Every parser fails with an [`InputError`].
//!
//! | job | modules |
//! | --- | --- |
//! | read a command line | [`getopt`], [`option_table`], [`option_variables`], [`job_options`], [`update`] |
//! | read a file | [`script`], [`multi_prog`] |
//! | read and print values | [`values`], [`gres`], [`time`], [`hostlist`] |
//! | set up a job | [`variables`], [`export`], [`pattern`] |
//! | print listings | [`squeue`] and [`sinfo`] with [`table`]; [`sacct`], [`sstat`] and [`sreport`] with [`sacct_table`]; all with [`context`] |
//! | print `scontrol show` | [`records`] |
//! | talk to a real Slurm | [`pilot`] |

pub mod context;
mod distribution;
mod error;
pub mod export;
pub mod getopt;
mod gpu_share_variables;
pub mod gres;
pub mod hostlist;
pub mod job_options;
pub mod multi_prog;
pub mod option_table;
pub mod option_variables;
mod pasted;
pub mod pattern;
pub mod pilot;
pub mod records;
pub mod sacct;
pub mod sacct_table;
pub mod script;
pub mod sinfo;
pub mod squeue;
pub mod sreport;
pub mod sstat;
pub mod table;
pub mod time;
pub mod update;
pub mod values;
pub mod variables;

pub use self::error::InputError;
