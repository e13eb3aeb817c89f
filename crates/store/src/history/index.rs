//! A bitmap index that finds ended jobs by any combination of filters.
//!
//! The table `job_words` has a bitmap of jobs for each term that a filter can name, such as a user
//! or a partition. A planner would take one column's index and read every job that it lists, which
//! is slow for a combination of common terms that few jobs have together. Here a term costs at most
//! one row for a block of 64 jobs.
//!
//! The terms are a stored format: changing how one is spelled makes old jobs unfindable.

use std::collections::{BTreeMap, VecDeque};
use std::ops::{Bound, Range, RangeBounds};

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use sea_query::SelectStatement;
use sqlx::{AnyConnection, Row};
use turno_model::job::{Job, StateName};
use turno_model::paging::{PageOrder, Paging};
use turno_model::scheduling::DEFAULT_QOS;
use turno_model::submission::JobFilter;
use turno_model::usage_slice::{ALL_TIME, Granularity};

use crate::database::transaction::BulkInsert;
use crate::sql::bind_statement;
use crate::{Result, Transaction, jobs};

const BLOCK_JOBS: i64 = 64;
/// How many blocks a search reads at first. That usually fills its page.
const WINDOW_BLOCKS_MIN: i64 = 128;
/// How many blocks a search reads at once, after its window has grown.
const WINDOW_BLOCKS_MAX: i64 = 16_384;

/// A set of jobs: for each block number, one bit for each job in the block.
type Bitmap = BTreeMap<i64, i64>;

/// The attribute of a job that a term describes. The numbers are stored: change none.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Facet {
    State = 1,
    /// The owner, both by name and by uid.
    User = 2,
    Name = 3,
    Partition = 4,
    Account = 5,
    Node = 6,
    Qos = 7,
    Reservation = 8,
    /// Each local day on which the job ran.
    Day = 9,
    HourOfEnd = 10,
}

/// The primary key of `job_words`.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct RowKey {
    facet: Facet,
    /// The column `word`.
    term: String,
    block: i64,
}

/// Returns the term for the hour that contains a time. These terms sort in order of time.
fn hour_term(at: Timestamp) -> String {
    format!("{:08}", at.as_second().max(0) / 3600)
}

/// Returns a job's terms: all by which [`JobFilter::matches`] could select it, and when it ran and
/// ended.
fn terms_of(job: &Job, zone: &TimeZone) -> Vec<(Facet, String)> {
    let spec = &job.spec;
    let ended = job.ended().map(|ended| ended.at).unwrap_or_default();
    let qos = spec.qos.as_deref().unwrap_or(DEFAULT_QOS);
    let mut terms = vec![
        (Facet::State, job.state_name().as_str().to_owned()),
        (Facet::User, spec.owner.name.clone()),
        (Facet::User, spec.owner.uid.to_string()),
        (Facet::Name, spec.name.clone()),
        (Facet::Qos, qos.to_owned()),
        (Facet::HourOfEnd, hour_term(ended)),
    ];

    if let Some(account) = job.account() {
        terms.push((Facet::Account, account.clone()));
    }
    if let Some(reservation) = &spec.reservation {
        terms.push((Facet::Reservation, reservation.clone()));
    }
    for partition in job.partitions().iter() {
        terms.push((Facet::Partition, partition.to_string()));
    }
    for node in job.nodes() {
        terms.push((Facet::Node, node.to_string()));
    }
    for slice in job.usage_slices(&ALL_TIME, Granularity::Day, zone, ended) {
        terms.push((Facet::Day, slice.period.first_day.to_string()));
    }
    terms
}

/// Returns the bits that these jobs have in each row of the index.
fn bits_by_row(jobs: &[Job], zone: &TimeZone) -> BTreeMap<RowKey, i64> {
    let mut rows = BTreeMap::new();
    for job in jobs {
        let block = job.id.0 / BLOCK_JOBS;
        let bit = 1 << (job.id.0 % BLOCK_JOBS);
        for (facet, term) in terms_of(job, zone) {
            *rows.entry(RowKey { facet, term, block }).or_default() |= bit;
        }
    }
    rows
}

impl Transaction {
    pub(super) async fn add_to_index(&mut self, ended: &[Job], zone: &TimeZone) -> Result<()> {
        let rows: Vec<_> = bits_by_row(ended, zone).into_iter().collect();
        let upsert = BulkInsert {
            table: "job_words",
            columns: "facet, word, block, bits",
            on_conflict: "ON CONFLICT (facet, word, block) \
                DO UPDATE SET bits = job_words.bits | excluded.bits",
        };
        self.insert_rows(upsert, &rows, |query, (key, bits)| {
            query
                .bind(key.facet as i64)
                .bind(key.term.clone())
                .bind(key.block)
                .bind(*bits)
        })
        .await
    }

    pub(super) async fn remove_from_index(&mut self, ended: &[Job], zone: &TimeZone) -> Result<()> {
        const DELETE_IF_EMPTIED: &str = "DELETE FROM job_words \
            WHERE facet = $1 AND word = $2 AND block = $3 AND (bits & $4) = 0";
        const CLEAR_BITS: &str = "UPDATE job_words SET bits = bits & $4 \
            WHERE facet = $1 AND word = $2 AND block = $3";

        for (key, bits) in bits_by_row(ended, zone) {
            let on_row = |sql: &'static str| {
                sqlx::query(sql)
                    .bind(key.facet as i64)
                    .bind(&key.term)
                    .bind(key.block)
                    .bind(!bits)
            };
            let deleted = on_row(DELETE_IF_EMPTIED).execute(&mut *self.sql).await?;
            if deleted.rows_affected() == 0 {
                on_row(CLEAR_BITS).execute(&mut *self.sql).await?;
            }
        }
        Ok(())
    }
}

/// Builds the queries of a search. A *criterion* selects the `block` and `bits` of the jobs that
/// satisfy one part of a filter.
mod criterion {
    use sea_query::{Expr, ExprTrait, Query, SelectStatement};

    use super::{BLOCK_JOBS, Facet};
    use crate::sql::literal;

    fn of_facet(facet: Facet, term_condition: Expr) -> SelectStatement {
        Query::select()
            .columns(["block", "bits"])
            .from("job_words")
            .and_where(Expr::col("facet").eq(literal(facet as i64)))
            .and_where(term_condition)
            .take()
    }

    /// Selects the jobs that have any of these terms.
    pub fn any_term(facet: Facet, terms: Vec<String>) -> SelectStatement {
        of_facet(facet, Expr::col("word").is_in(terms))
    }

    /// Selects the jobs with a term that contains this text in any case, and maybe some others.
    pub fn term_containing(facet: Facet, part: &str) -> SelectStatement {
        // The databases fold only ASCII letters, so any other character becomes a wildcard.
        let is_plain = |c: char| c.is_ascii_alphanumeric() || " ,.-".contains(c);
        let pattern: String = part
            .chars()
            .map(|c| {
                if is_plain(c) {
                    c.to_ascii_lowercase()
                } else {
                    '_'
                }
            })
            .collect();
        of_facet(
            facet,
            Expr::cust("LOWER(word)").like(format!("%{pattern}%")),
        )
    }

    /// Selects the jobs that have this term or one that sorts after it.
    pub fn term_at_least(facet: Facet, term: String) -> SelectStatement {
        of_facet(facet, Expr::col("word").gte(term))
    }

    /// Selects the jobs with these ids, and all tasks of the arrays with these ids.
    pub fn any_id(ids: impl Iterator<Item = i64>) -> SelectStatement {
        let ids: Vec<_> = ids.map(literal).collect();
        let block = Expr::col("id").div(literal(BLOCK_JOBS));
        let bit = format!("CAST(1 AS BIGINT) << CAST(id % {BLOCK_JOBS} AS INTEGER)");
        let is_job = Expr::col("id").is_in(ids.clone());
        let is_task = Expr::col("submission").is_in(ids);
        Query::select()
            .expr_as(block, "block")
            .expr_as(Expr::cust(bit), "bits")
            .from("jobs")
            .and_where(is_job.or(is_task))
            .take()
    }

    /// Selects a criterion's rows in a range of blocks as one text, `BLOCK:BITS BLOCK:BITS …`.
    /// Separate rows would cost sqlx several times what they cost the database.
    pub fn packed(criterion: &SelectStatement, first: i64, last: i64) -> SelectStatement {
        let text = Expr::cust("COALESCE(string_agg(block || ':' || bits, ' '), '')");
        Query::select()
            .expr(text)
            .from_subquery(criterion.clone(), "matching")
            .and_where(Expr::col("block").between(literal(first), literal(last)))
            .take()
    }
}

/// Returns the jobs that satisfy a criterion, in the blocks from `first` to `last`.
async fn read_bitmap(
    connection: &mut AnyConnection,
    criterion: &SelectStatement,
    first: i64,
    last: i64,
) -> Result<Bitmap> {
    let query = bind_statement(&criterion::packed(criterion, first, last));
    let packed: String = query.fetch_one(connection).await?.try_get(0)?;

    let mut bitmap = Bitmap::new();
    for row in packed.split(' ') {
        if let Some((block, bits)) = row.split_once(':')
            && let Ok(block) = block.parse()
            && let Ok(bits) = bits.parse::<i64>()
        {
            *bitmap.entry(block).or_default() |= bits;
        }
    }
    Ok(bitmap)
}

/// Returns a filter's criteria. Those that are likely to match the fewest jobs come first.
fn criteria_of(filter: &JobFilter) -> Vec<SelectStatement> {
    let mut users = filter.users.clone();
    for user in &filter.users {
        if let Ok(uid) = user.parse::<u32>() {
            users.push(uid.to_string());
        }
    }
    // An empty filter still needs a criterion, and every ended job has a state.
    let states = if filter.item_count() == 0 {
        &StateName::ALL[..]
    } else {
        &filter.states
    };
    let states = states.iter().map(|state| state.as_str().to_owned());

    let mut criteria = Vec::new();
    if !filter.ids.is_empty() {
        let ids = filter.ids.iter().map(|selector| selector.id.0);
        criteria.push(criterion::any_id(ids));
    }
    let term_lists = [
        (Facet::Name, filter.names.clone()),
        (Facet::Reservation, filter.reservations.clone()),
        (Facet::User, users),
        (Facet::Node, filter.nodes.clone()),
        (Facet::Account, filter.accounts.clone()),
        (Facet::State, states.collect()),
        (Facet::Partition, filter.partitions.clone()),
        (Facet::Qos, filter.qos.clone()),
    ];
    for (facet, terms) in term_lists {
        if !terms.is_empty() {
            criteria.push(criterion::any_term(facet, terms));
        }
    }
    if let Some(part) = &filter.name_part {
        criteria.push(criterion::term_containing(Facet::Name, part));
    }
    criteria
}

/// A search in progress.
///
/// It yields the ids of all ended jobs that a filter selects, and of a few that it does not: those
/// that ended earlier in the same hour, and an array's other or live tasks.
pub(super) struct Search {
    criteria: Vec<SelectStatement>,
    paging: Paging,
    unread_blocks: Range<i64>,
    /// How many blocks are read next.
    window_blocks: i64,
    /// The ids that were found and not yet taken.
    found: VecDeque<i64>,
}

impl Search {
    pub async fn new(
        connection: &mut AnyConnection,
        filter: &JobFilter,
        paging: Paging,
    ) -> Result<Self> {
        let last_id = jobs::last_id(connection).await?.0;
        let block_of = |bound: Bound<i64>| match bound {
            Bound::Included(id) | Bound::Excluded(id) => {
                Some(id.clamp(0, last_id.max(0)) / BLOCK_JOBS)
            }
            Bound::Unbounded => None,
        };
        let (low, high) = paging.remaining_range(|id| id);
        let first_block = block_of(low).unwrap_or(0);
        let last_block = block_of(high).unwrap_or(last_id / BLOCK_JOBS);

        Ok(Self {
            criteria: criteria_of(filter),
            paging,
            unread_blocks: first_block..last_block + 1,
            window_blocks: WINDOW_BLOCKS_MIN,
            found: VecDeque::new(),
        })
    }

    /// Narrows the search to the jobs that ended in the hour of `since` or later.
    pub fn only_ended_since(&mut self, since: Timestamp) {
        let criterion = criterion::term_at_least(Facet::HourOfEnd, hour_term(since));
        self.criteria.insert(0, criterion);
    }

    /// Narrows the search to the jobs that ran on either of these days.
    pub fn only_running_on(&mut self, days: [Date; 2]) {
        let terms = days.iter().map(Date::to_string).collect();
        self.criteria
            .insert(0, criterion::any_term(Facet::Day, terms));
    }

    /// Returns the next `count` ids, or fewer at the end.
    pub async fn take(&mut self, connection: &mut AnyConnection, count: usize) -> Result<Vec<i64>> {
        while self.found.len() < count && !self.unread_blocks.is_empty() {
            let blocks = self.next_window();
            let bitmap = self.intersect(connection, blocks).await?;

            let ids = bitmap.into_iter().flat_map(|(block, bits)| {
                (0..BLOCK_JOBS)
                    .filter(move |bit| bits >> bit & 1 == 1)
                    .map(move |bit| block * BLOCK_JOBS + bit)
            });
            let remaining_ids = self.paging.remaining_range(|id| id);
            let ids = self.paging.order.arrange(ids);
            self.found
                .extend(ids.filter(|id| remaining_ids.contains(id)));
        }
        Ok(self.found.drain(..count.min(self.found.len())).collect())
    }

    /// Splits the next blocks off the unread ones, and widens the window.
    fn next_window(&mut self) -> Range<i64> {
        let Range { start, end } = self.unread_blocks;
        let width = self.window_blocks.min(end - start);
        self.window_blocks = (self.window_blocks * 8).min(WINDOW_BLOCKS_MAX);

        match self.paging.order {
            PageOrder::Oldest => {
                self.unread_blocks.start += width;
                start..start + width
            }
            PageOrder::Newest => {
                self.unread_blocks.end -= width;
                end - width..end
            }
        }
    }

    /// Returns the jobs in these blocks that satisfy every criterion.
    async fn intersect(
        &self,
        connection: &mut AnyConnection,
        blocks: Range<i64>,
    ) -> Result<Bitmap> {
        let mut candidates: Bitmap = blocks.map(|block| (block, !0)).collect();
        for criterion in &self.criteria {
            let Some(&first) = candidates.keys().next() else {
                break;
            };
            let last = *candidates.keys().next_back().unwrap_or(&first);
            let matching = read_bitmap(connection, criterion, first, last).await?;
            candidates.retain(|block, bits| {
                *bits &= matching.get(block).unwrap_or(&0);
                *bits != 0
            });
        }
        Ok(candidates)
    }
}
