//! The database's formats, and the migrations that bring it to the newest.

use std::path::Path;

use sqlx::migrate::{MigrationType, Migrator};
use sqlx::{AnyConnection, AssertSqlSafe, Connection, SqlSafeStr};

use super::{Dialect, connect};
use crate::backup::{self, copy};
use crate::{OpenError, Store};

/// The step from one format to the next.
pub(crate) struct Migration {
    /// The format that it produces.
    pub format: i64,
    pub name: &'static str,
    /// Its statements, with the placeholders that [`in_dialect`] fills in.
    pub sql: &'static str,
}

macro_rules! migration {
    ($format:literal, $name:literal, $file:literal) => {
        Migration {
            format: $format,
            name: $name,
            sql: include_str!(concat!("../../migrations/", $file)),
        }
    };
}

/// Every migration, in order. Never edit one that has been released: add another.
pub(crate) const MIGRATIONS: &[Migration] = &[
    migration!(1, "jobs", "0001_jobs.sql"),
    migration!(2, "scheduling", "0002_scheduling.sql"),
    migration!(3, "inventories", "0003_inventories.sql"),
    migration!(4, "members", "0004_members.sql"),
    migration!(5, "policy", "0005_policy.sql"),
    migration!(6, "desk", "0006_desk.sql"),
    migration!(7, "history", "0007_history.sql"),
    migration!(8, "passes", "0008_passes.sql"),
    migration!(9, "pilots", "0009_pilots.sql"),
    migration!(10, "script owners", "0010_script_owners.sql"),
    migration!(11, "outbox users", "0011_outbox_users.sql"),
    migration!(12, "reports", "0012_reports.sql"),
];

pub(crate) const NEWEST_FORMAT: i64 = MIGRATIONS[MIGRATIONS.len() - 1].format;

impl Store {
    /// Brings the database to the newest format. One of an earlier format is first backed up into
    /// the directory `backups`.
    pub(crate) async fn upgrade(&self, backups: &Path) -> Result<(), OpenError> {
        let mut connection = self.readers.acquire().await?;
        let format = read_format(&mut connection, self.dialect).await?;
        if (1..NEWEST_FORMAT).contains(&format) {
            backup::before_upgrade(&mut connection, self.dialect, format, backups)
                .await
                .map_err(|error| OpenError::BackupBeforeUpgrade(Box::new(error)))?;
        }
        drop(connection);

        self.migrate(MIGRATIONS).await
    }

    pub(crate) async fn migrate(&self, migrations: &[Migration]) -> Result<(), OpenError> {
        let mut connection = self.writer.acquire().await?;
        migrate(&mut connection, self.dialect, migrations).await
    }
}

/// Fills in `{id}`, `{bytes}` and `{clustered}`, which the two databases spell differently.
pub(crate) fn in_dialect(sql: &str, dialect: Dialect) -> String {
    let (id, bytes, clustered) = match dialect {
        Dialect::Sqlite => ("INTEGER", "BLOB", "WITHOUT ROWID"),
        Dialect::Postgres => ("BIGINT", "BYTEA", ""),
    };
    sql.replace("{clustered}", clustered)
        .replace("{id}", id)
        .replace("{bytes}", bytes)
}

/// Returns the migrations that produce this format from an empty database.
pub(crate) fn migrations_to(format: i64) -> &'static [Migration] {
    let count = MIGRATIONS.partition_point(|migration| migration.format <= format);
    &MIGRATIONS[..count]
}

/// Applies those of the migrations that the database lacks.
pub(crate) async fn migrate(
    database: &mut AnyConnection,
    dialect: Dialect,
    migrations: &[Migration],
) -> Result<(), OpenError> {
    read_format(database, dialect).await?;
    if dialect == Dialect::Postgres {
        // Otherwise each start logs that the table of migrations exists already.
        sqlx::raw_sql("SET client_min_messages = warning")
            .execute(&mut *database)
            .await?;
    }

    let prepare = |&Migration { format, name, sql }: &Migration| {
        let sql = AssertSqlSafe(in_dialect(sql, dialect)).into_sql_str();
        sqlx::migrate::Migration::new(format, name.into(), MigrationType::Simple, sql, false)
    };
    let migrator = Migrator::with_migrations(migrations.iter().map(prepare).collect());
    // The future of `run` is not `Send` on a borrowed connection.
    Ok(migrator.run_direct(None, database, false).await?)
}

pub(crate) async fn has_table(
    database: &mut AnyConnection,
    dialect: Dialect,
    name: &str,
) -> crate::Result<bool> {
    let sql = match dialect {
        Dialect::Sqlite => "SELECT COUNT(*) FROM sqlite_master WHERE type = 'table' AND name = $1",
        Dialect::Postgres => "SELECT COUNT(to_regclass($1))",
    };
    let count: i64 = sqlx::query_scalar(sql)
        .bind(name)
        .fetch_one(database)
        .await?;
    Ok(count > 0)
}

/// Returns the database's format, or 0 if no head has used it. Fails if the format is newer than
/// this turno knows. It writes nothing.
pub(crate) async fn read_format(
    database: &mut AnyConnection,
    dialect: Dialect,
) -> Result<i64, OpenError> {
    if !has_table(database, dialect, "_sqlx_migrations").await? {
        return Ok(0);
    }
    let format = sqlx::query_scalar("SELECT COALESCE(MAX(version), 0) FROM _sqlx_migrations")
        .fetch_one(database)
        .await?;
    if format > NEWEST_FORMAT {
        return Err(OpenError::NewerFormat { format });
    }
    Ok(format)
}

/// Returns whether the SQLite file exists and a head has used it. Nothing in it or beside it is
/// changed.
pub(super) async fn holds_cluster(file: &Path) -> Result<bool, OpenError> {
    copy::refuse_if_copied(file)?;
    // SQLite would delete the log of an empty file, and that log may be all that is left.
    if !file.try_exists()? || file.metadata()?.len() == 0 {
        return Ok(false);
    }

    let mut connection = connect::open_untouched(file).await?;
    let is_used = has_cluster_id(&mut connection).await;
    connection.close().await?;
    is_used
}

async fn has_cluster_id(sqlite: &mut AnyConnection) -> Result<bool, OpenError> {
    if read_format(sqlite, Dialect::Sqlite).await? == 0 {
        return Ok(false);
    }
    let query = sqlx::query("SELECT 1 FROM settings WHERE name = 'cluster_id'");
    Ok(query.fetch_optional(sqlite).await?.is_some())
}

/// Refuses an SQLite file that this turno must leave alone: one that was copied to PostgreSQL, or
/// that has a newer format.
pub(crate) async fn check_file(file: &Path) -> Result<(), OpenError> {
    copy::refuse_if_copied(file)?;
    if file.try_exists()? {
        let mut connection = connect::open_untouched(file).await?;
        let format = read_format(&mut connection, Dialect::Sqlite).await;
        connection.close().await?;
        format?;
    }
    Ok(())
}
