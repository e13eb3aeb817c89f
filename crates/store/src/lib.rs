//! turno's database: all of its SQL, and the audit chain.
//!
//! [`Store`] is the handle for reading, and [`Transaction`] groups changes. Each module adds the
//! methods for its own tables to both.
//!
//! Every query is written once and runs on SQLite and PostgreSQL through sqlx's `Any` driver, which
//! carries only integers, text and bytes. Fixed queries are plain SQL, and queries whose conditions
//! depend on a filter are built with sea-query. Table and column names are stored formats, so some
//! differ from the names in the code.
//!
//! - `database` opens and migrates the database, and owns transactions and the leader's lease.
//! - `jobs` stores submissions, live jobs, their scripts and their usage samples.
//! - `history` searches, sums and prunes the jobs that have ended.
//! - [`audit`] appends to the audit log, searches it and verifies its hash chain.
//! - `desk` stores tickets, incoming mail, the outbox and rate limits.
//! - `auth` stores API tokens and the portal's sessions.
//! - `backup` writes and restores backups, and copies a database to PostgreSQL.
//! - `error` and `sql` hold the error of a query and the helpers that all of these share.

pub mod audit;
mod auth;
mod backup;
mod database;
mod desk;
mod error;
mod history;
mod jobs;
mod sql;
#[cfg(test)]
mod tests;

pub use self::audit::entries::AuditBatch;
pub use self::auth::sessions::SessionKind;
pub use self::backup::StagedBackup;
pub use self::backup::error::BackupError;
pub use self::database::Store;
pub use self::database::diagnostics::DatabaseDiagnostics;
pub use self::database::error::{CANNOT_OPEN_POSTGRES, OpenError};
pub use self::database::lease::{Lease, LeaseError};
pub use self::database::records::Table;
pub use self::database::transaction::Transaction;
pub use self::desk::backlog::BacklogCounts;
pub use self::desk::inbox::DedupKey;
pub use self::desk::notices::{JobNotice, NoticeRecipient, PendingNotices};
pub use self::desk::outbox::{MAIL_CHANNEL, OutboxItem};
pub use self::desk::rate_limit::RateLimit;
pub use self::desk::tickets::TicketViewer;
pub use self::error::{
    CorruptionError, Error, RESTORE_ADVICE, Result, explain_corruption, is_outage, unreadable,
};
pub use self::history::prune::PRUNE_JOBS_MAX;
pub use self::history::report::{ReportContext, ReportQuery};
pub use self::jobs::blobs::BlobKind;
pub use self::jobs::{Idempotency, NewSubmission};
