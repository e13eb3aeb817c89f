//! The formats of the database, and bringing one up to date.

use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::{AssertSqlSafe, SqlSafeStr};

use super::Store;

/// Never edit one that has been released: add another.
pub(super) const MIGRATIONS: &[(i64, &str, &str)] = &[
    (1, "jobs", include_str!("../../migrations/0001_jobs.sql")),
    (2, "scheduling", include_str!("../../migrations/0002_scheduling.sql")),
    (3, "inventories", include_str!("../../migrations/0003_inventories.sql")),
    (4, "members", include_str!("../../migrations/0004_members.sql")),
    (5, "policy", include_str!("../../migrations/0005_policy.sql")),
    (6, "desk", include_str!("../../migrations/0006_desk.sql")),
    (7, "history", include_str!("../../migrations/0007_history.sql")),
    (8, "passes", include_str!("../../migrations/0008_passes.sql")),
];

impl Store {
    pub(super) async fn migrated(self) -> anyhow::Result<Self> {
        self.migrate(MIGRATIONS).await.map(|()| self)
    }

    pub(super) fn in_own_dialect(&self, sql: &str) -> String {
        let (id, bytes) = if self.is_sqlite { ("INTEGER", "BLOB") } else { ("BIGINT", "BYTEA") };
        let sql = sql.replace("{clustered}", if self.is_sqlite { "WITHOUT ROWID" } else { "" });
        sql.replace("{id}", id).replace("{bytes}", bytes)
    }

    pub(super) async fn migrate(&self, migrations: &[(i64, &'static str, &str)]) -> anyhow::Result<()> {
        let migrations = migrations.iter().map(|&(version, name, text)| {
            let sql = AssertSqlSafe(self.in_own_dialect(text)).into_sql_str();
            Migration::new(version, name.into(), MigrationType::Simple, sql, false)
        });
        match Migrator::with_migrations(migrations.collect()).run(&self.writer).await {
            Err(MigrateError::VersionMissing(version)) => {
                anyhow::bail!("it has format {version}, from a newer turno; run that version or a later one")
            }
            result => Ok(result?),
        }
    }
}
