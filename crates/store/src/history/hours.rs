//! The CPU and GPU time of ended jobs, summed for each local day and month, so that a report need
//! not read the jobs.

use std::collections::BTreeMap;
use std::ops::Range;

use futures_util::TryStreamExt;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use sea_query::{Cond, Expr, ExprTrait, Query, SelectStatement};
use sqlx::{Any, AssertSqlSafe, Row};
use turno_model::job::Job;
use turno_model::paging::Paging;
use turno_model::submission::JobFilter;
use turno_model::usage_slice::{ALL_TIME, Granularity};

use super::ended_among;
use super::index::Search;
use crate::database::Dialect;
use crate::database::transaction::BulkInsert;
use crate::jobs::{JobReader, SELECT_JOBS};
use crate::sql::{bind_statement, literal};
use crate::{Result, Store, Transaction};

/// What one row sums. The numbers are stored: change none.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    Day = 1,
    Month = 2,
    /// One day of all users together, which spares a plot of years a row for each user and day.
    DayOfAll = 3,
}

/// Which jobs a row sums. Its number plus the level's is stored in the column `grain`.
///
/// Pruned jobs cannot be summed again in a rebuild, so their sums are kept a second time, in rows
/// that no report reads.
#[derive(Clone, Copy)]
pub(super) enum SumSet {
    All = 0,
    Pruned = 10,
}

/// Returns a date as it is stored, such as 20260131.
pub(super) fn day_number(day: Date) -> i64 {
    i64::from(day.year()) * 10_000 + i64::from(day.month()) * 100 + i64::from(day.day())
}

pub(super) fn date_of(day_number: i64) -> Date {
    let year = (day_number / 10_000) as i16;
    let month = (day_number / 100 % 100) as i8;
    let day = (day_number % 100) as i8;
    Date::new(year, month, day).unwrap_or_default()
}

/// The primary key of the `hours` table.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct RowKey<'a> {
    level: Level,
    first_day: i64,
    user: &'a str,
    uid: u32,
    account: &'a str,
    is_charged: bool,
    /// In the row that counts a job for a period, when that job last ran before the period.
    /// Otherwise -1. It lets a sum over several periods count each job once.
    previous_ms: i64,
    partition: &'a str,
}

#[derive(Default)]
struct RowSums {
    jobs: i64,
    cpu_ms: i64,
    gpu_ms: i64,
    gpu_measured_ms: i64,
    gpu_idle_ms: i64,
}

/// Adds an ended job's usage to the rows of these levels, whose periods are of this grain.
fn add_job_to_rows<'a>(
    rows: &mut BTreeMap<RowKey<'a>, RowSums>,
    job: &'a Job,
    levels: &[Level],
    grain: Granularity,
    zone: &TimeZone,
) {
    let Some(ended) = job.ended() else { return };
    let owner = &job.spec.owner;

    for slice in job.usage_slices(&ALL_TIME, grain, zone, ended.at) {
        let is_first_in_period = slice.previous_ms < Ord::max(slice.period.ms.start, 0);
        for &level in levels {
            let (user, uid) = match level {
                Level::DayOfAll => ("", 0),
                Level::Day | Level::Month => (owner.name.as_str(), owner.uid.0),
            };
            let key = RowKey {
                level,
                first_day: day_number(slice.period.first_day),
                user,
                uid,
                account: slice.account,
                is_charged: slice.is_charged,
                previous_ms: if is_first_in_period {
                    slice.previous_ms
                } else {
                    -1
                },
                partition: slice.partition,
            };
            let sums = rows.entry(key).or_default();
            sums.jobs += i64::from(is_first_in_period);
            sums.cpu_ms += slice.cpu_ms;
            sums.gpu_ms += slice.gpu_ms;
            sums.gpu_measured_ms += slice.gpu_measured_ms;
            sums.gpu_idle_ms += slice.gpu_idle_ms;
        }
    }
}

impl Transaction {
    /// Resets the sums of hours and of waits to those of the pruned jobs, at the start of a rebuild.
    pub(super) async fn reset_hours(&mut self) -> Result<()> {
        const OTHER_COLUMNS: &str = "first_day, user_name, uid, account, is_charged, previous_ms, \
            partition_name, jobs, cpu_ms, gpu_ms, gpu_measured_ms, gpu_idle_ms";
        let pruned = SumSet::Pruned as i64;
        let sql = format!(
            "DELETE FROM hours WHERE grain < {pruned}; \
             INSERT INTO hours (grain, {OTHER_COLUMNS}) \
             SELECT grain - {pruned}, {OTHER_COLUMNS} FROM hours"
        );
        sqlx::raw_sql(AssertSqlSafe(sql))
            .execute(&mut *self.sql)
            .await?;
        self.reset_waits().await
    }

    /// Adds the usage and the waits of ended jobs to one set of sums.
    pub(super) async fn add_hours(
        &mut self,
        set: SumSet,
        ended: &[Job],
        zone: &TimeZone,
    ) -> Result<()> {
        self.add_waits(set, ended, zone).await?;

        let mut rows = BTreeMap::new();
        for job in ended {
            let daily = [Level::Day, Level::DayOfAll];
            add_job_to_rows(&mut rows, job, &daily, Granularity::Day, zone);
            add_job_to_rows(&mut rows, job, &[Level::Month], Granularity::Month, zone);
        }
        let rows: Vec<_> = rows.into_iter().collect();

        let upsert = BulkInsert {
            table: "hours",
            columns: "grain, first_day, user_name, uid, account, is_charged, previous_ms, \
                partition_name, jobs, cpu_ms, gpu_ms, gpu_measured_ms, gpu_idle_ms",
            on_conflict: "\
                ON CONFLICT (grain, first_day, user_name, uid, account, is_charged, previous_ms, \
                partition_name) \
                DO UPDATE SET jobs = hours.jobs + excluded.jobs, \
                cpu_ms = hours.cpu_ms + excluded.cpu_ms, gpu_ms = hours.gpu_ms + excluded.gpu_ms, \
                gpu_measured_ms = hours.gpu_measured_ms + excluded.gpu_measured_ms, \
                gpu_idle_ms = hours.gpu_idle_ms + excluded.gpu_idle_ms",
        };
        self.insert_rows(upsert, &rows, |query, (key, sums)| {
            query
                .bind(set as i64 + key.level as i64)
                .bind(key.first_day)
                .bind(key.user.to_owned())
                .bind(i64::from(key.uid))
                .bind(key.account.to_owned())
                .bind(i64::from(key.is_charged))
                .bind(key.previous_ms)
                .bind(key.partition.to_owned())
                .bind(sums.jobs)
                .bind(sums.cpu_ms)
                .bind(sums.gpu_ms)
                .bind(sums.gpu_measured_ms)
                .bind(sums.gpu_idle_ms)
        })
        .await
    }
}

/// A selection and grouping of the stored sums.
pub(super) struct HoursQuery<'a> {
    /// Whether the sums of days or those of months are read.
    pub grain: Granularity,
    /// The first days of the periods.
    pub days: Range<Date>,
    /// `None` keeps the periods apart. Otherwise they are added up, as part of a sum that starts at
    /// this time.
    pub sum_start_ms: Option<i64>,
    pub by_user: bool,
    pub by_partition: bool,
    /// The accounts to keep apart from the rest, or `None` for all.
    pub accounts: Option<&'a [String]>,
    /// The users to include, by name or uid. If empty, all are included.
    pub users: &'a [String],
}

impl HoursQuery<'_> {
    /// Builds the query. Its columns are the fields of [`Hours`], in order.
    fn to_select(&self) -> SelectStatement {
        let mut select = Query::select();
        select.from("hours").cond_where(self.row_condition());
        self.add_key_columns(&mut select);

        let jobs = match self.sum_start_ms {
            // A job that already ran since the sum's start is counted in an earlier period.
            Some(start_ms) => {
                let is_new = Expr::col("previous_ms").lt(literal(start_ms));
                Expr::case(is_new, Expr::col("jobs"))
                    .finally(literal(0))
                    .into()
            }
            None => Expr::col("jobs"),
        };
        let times = ["cpu_ms", "gpu_ms", "gpu_measured_ms", "gpu_idle_ms"].map(Expr::col);
        for amount in [jobs].into_iter().chain(times) {
            select.expr(amount.sum().cast_as("BIGINT"));
        }
        select
    }

    fn row_condition(&self) -> Cond {
        let level = match self.grain {
            Granularity::Month | Granularity::Year => Level::Month,
            Granularity::Day if self.by_user || !self.users.is_empty() => Level::Day,
            Granularity::Day => Level::DayOfAll,
        };
        let condition = Cond::all()
            .add(Expr::col("grain").eq(literal(level as i64)))
            .add(Expr::col("first_day").gte(literal(day_number(self.days.start))))
            .add(Expr::col("first_day").lt(literal(day_number(self.days.end))));
        if self.users.is_empty() {
            return condition;
        }

        let mut is_user = Expr::col("user_name").is_in(self.users.to_vec());
        let uids: Vec<_> = self
            .users
            .iter()
            .filter_map(|user| user.parse::<u32>().ok())
            .map(|uid| literal(uid.into()))
            .collect();
        if !uids.is_empty() {
            is_user = is_user.or(Expr::col("uid").is_in(uids));
        }
        condition.add(is_user)
    }

    /// Adds the columns for the day, user, account, `is_charged` and partition, and groups by those
    /// that are wanted. Grouping by no more than that lets the rows be summed in their stored order.
    fn add_key_columns(&self, select: &mut SelectStatement) {
        let account = match self.accounts {
            None => Some(Expr::col("account")),
            Some([]) => None,
            Some(named) => {
                let is_named = Expr::col("account").is_in(named.to_vec());
                Some(
                    Expr::case(is_named, Expr::col("account"))
                        .finally(Expr::cust("''"))
                        .into(),
                )
            }
        };
        let day = self.sum_start_ms.is_none().then(|| Expr::col("first_day"));
        let user = self.by_user.then(|| Expr::col("user_name"));
        let is_charged = account.is_some().then(|| Expr::col("is_charged"));
        let partition = self.by_partition.then(|| Expr::col("partition_name"));

        // Each key, with what fills its column if it is not wanted.
        let keys = [
            (day, "MIN(first_day)"),
            (user, "CAST('' AS TEXT)"),
            (account, "CAST('' AS TEXT)"),
            (is_charged, "MIN(is_charged)"),
            (partition, "CAST('' AS TEXT)"),
        ];
        let mut is_grouped = false;
        for (position, (key, filler)) in (1..).zip(keys) {
            if let Some(key) = key {
                select.expr(key).add_group_by([literal(position)]);
                is_grouped = true;
            } else {
                select.expr(Expr::cust(filler));
            }
        }
        if !is_grouped {
            // Otherwise a period without usage would give one row of NULLs.
            select.and_having(Expr::cust("COUNT(*) > 0"));
        }
    }
}

/// The usage of one group of jobs.
pub(super) struct Hours {
    pub first_day: Date,
    /// The user's name. This, the account and the partition are empty unless the query asked for
    /// them.
    pub user: String,
    pub account: String,
    pub is_charged: bool,
    pub partition: String,
    pub jobs: i64,
    pub cpu_ms: i64,
    pub gpu_ms: i64,
    pub gpu_measured_ms: i64,
    pub gpu_idle_ms: i64,
}

/// A consistent view of the jobs and their sums, so that a job which ends during a report counts
/// exactly once.
pub(super) struct HoursSnapshot(pub(super) sqlx::Transaction<'static, Any>);

impl Store {
    pub(super) async fn hours_snapshot(&self) -> Result<HoursSnapshot> {
        let mut sql = self.readers.begin().await?;
        if self.dialect == Dialect::Postgres {
            sqlx::raw_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
                .execute(&mut *sql)
                .await?;
        }
        Ok(HoursSnapshot(sql))
    }
}

impl HoursSnapshot {
    /// Returns the stored sums that a query selects.
    pub async fn hours(&mut self, query: HoursQuery<'_>) -> Result<Vec<Hours>> {
        let rows = bind_statement(&query.to_select())
            .fetch_all(&mut *self.0)
            .await?;
        let mut sums = Vec::with_capacity(rows.len());
        for row in rows {
            sums.push(Hours {
                first_day: date_of(row.try_get(0)?),
                user: row.try_get(1)?,
                account: row.try_get(2)?,
                is_charged: row.try_get::<i64, _>(3)? != 0,
                partition: row.try_get(4)?,
                jobs: row.try_get(5)?,
                cpu_ms: row.try_get(6)?,
                gpu_ms: row.try_get(7)?,
                gpu_measured_ms: row.try_get(8)?,
                gpu_idle_ms: row.try_get(9)?,
            });
        }
        Ok(sums)
    }

    /// Returns the first and the last day on which an ended job ran.
    pub async fn days_with_usage(&mut self) -> Result<Option<(Date, Date)>> {
        let (first, last): (i64, i64) = sqlx::query_as(
            "SELECT COALESCE((SELECT MIN(first_day) FROM hours WHERE grain = $1), 0), \
             COALESCE((SELECT MAX(first_day) FROM hours WHERE grain = $1), 0)",
        )
        .bind(Level::DayOfAll as i64)
        .fetch_one(&mut *self.0)
        .await?;
        Ok((first > 0).then(|| (date_of(first), date_of(last))))
    }

    /// Visits the live jobs that are running or have run before.
    pub async fn for_each_started(&mut self, mut visit: impl FnMut(Job)) -> Result<()> {
        let sql = format!(
            "{SELECT_JOBS} WHERE j.ended_ms IS NULL \
             AND (j.state <> 'PENDING' OR j.status LIKE '%\"earlier\":%')"
        );
        let mut rows = sqlx::query(AssertSqlSafe(sql)).fetch(&mut *self.0);
        let mut reader = JobReader::default();
        while let Some(row) = rows.try_next().await? {
            visit(reader.read(&row)?);
        }
        Ok(())
    }

    /// Visits the ended jobs that ran on either day. If `users` is not empty, it visits only
    /// theirs.
    pub async fn for_each_ended(
        &mut self,
        days: [Date; 2],
        users: &[String],
        mut visit: impl FnMut(Job),
    ) -> Result<()> {
        const CHUNK_JOBS: usize = 1000;
        let filter = JobFilter {
            users: users.to_vec(),
            ..JobFilter::default()
        };
        let mut search = Search::new(&mut self.0, &filter, Paging::oldest(0, CHUNK_JOBS)).await?;
        search.only_running_on(days);

        loop {
            let ids = search.take(&mut self.0, CHUNK_JOBS).await?;
            if ids.is_empty() {
                return Ok(());
            }
            for job in ended_among(&mut self.0, &ids).await? {
                visit(job);
            }
        }
    }
}
