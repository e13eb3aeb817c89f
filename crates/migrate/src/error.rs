//! The reasons for which a migration stops.

use std::io;
use std::path::PathBuf;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a migration cannot go on. Each message names the way out.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "Slurm's {0} is not on PATH; run this on a machine of the Slurm cluster, or convert a \
         copy of its files with --conf FILE"
    )]
    CommandMissing(&'static str),
    #[error("the only {0} on PATH is turno's own; add the directory with Slurm's commands to PATH")]
    OnlyTurnosCommand(&'static str),
    #[error("cannot run {command}")]
    CannotRun { command: String, source: io::Error },
    #[error("`{command}` failed: {cause}")]
    CommandFailed { command: String, cause: String },
    #[error(
        "cannot read Slurm's accounting: {0}. Start slurmdbd and run this again, or convert only \
         the configuration files with --conf FILE"
    )]
    AccountingDown(String),
    #[error("`{command}` printed a line that turno does not understand: {line}")]
    UnexpectedOutput { command: String, line: String },
    #[error(
        "Slurm hides other users' data from you (PrivateData={0}); run this as root or as an \
         operator of Slurm"
    )]
    PrivateData(String),
    #[error("cannot find slurm.conf; set SLURM_CONF to its path")]
    NoConfFile,
    #[error("correct or unset SLURM_CONF, which names {}", .path.display())]
    WrongConfVariable { path: PathBuf, source: io::Error },
    #[error("{} is the configuration of slurmdbd; give slurm.conf", .0.display())]
    AccountingConfFile(PathBuf),
    #[error("cannot read {}", .path.display())]
    Unreadable { path: PathBuf, source: io::Error },
    /// A line of one of Slurm's files is invalid. `place` is the file and the line's number.
    #[error("{place}: {cause}")]
    InvalidLine { place: String, cause: String },
    #[error(
        "turno cannot use the converted files, so it has written nothing: {0}. Change that setting \
         in a copy of slurm.conf, and set SLURM_CONF to the copy"
    )]
    Unusable(String),
    #[error(
        "this database holds the Slurm cluster {stored}, and cannot also take {found}; give \
         another --state"
    )]
    OtherCluster { stored: String, found: String },
    #[error(
        "{} was converted from a running Slurm, and --conf would take its accounts, QOS and rules \
         away; leave out --conf, or give another directory",
        .0.display()
    )]
    WouldDropAccounts(PathBuf),
    #[error(
        "the last import with these files went into {}; give that as --state, or delete {} to \
         start another database",
        .earlier.display(),
        .record.display()
    )]
    OtherState { earlier: PathBuf, record: PathBuf },
    #[error(
        "the database has an earlier import, but {} has no turno.toml; give the directory of that \
         import, or first make new files with --config-only",
        .0.display()
    )]
    OtherDirectory(PathBuf),
    #[error("cannot keep Slurm's history in a temporary file; check the free space")]
    Spool(#[source] io::Error),
    #[error(transparent)]
    Write(#[from] turno_sys::PathError),
    #[error(transparent)]
    Store(#[from] turno_store::Error),
}
