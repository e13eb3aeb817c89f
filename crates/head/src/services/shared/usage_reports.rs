//! Sums the hours that jobs held, one report at a time.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use jiff::Timestamp;
use jiff::civil::Date;
use turno_model::accounting::ReportRow;
use turno_model::committee::WaitSum;
use turno_model::people::AccessStatus;
use turno_model::problem::Problem;
use turno_model::usage_slice::Granularity;
use turno_store::{ReportContext, ReportQuery};

use crate::event_loop::Handle;

/// Runs reports over the job history.
#[derive(Clone)]
pub struct UsageReports {
    handle: Handle,
    running: Arc<tokio::sync::Mutex<()>>,
}

impl UsageReports {
    pub fn new(handle: Handle) -> Self {
        Self {
            handle,
            running: Arc::default(),
        }
    }

    /// Waits until no other long read of the history runs. Each keeps one of the database's few
    /// connections for as long as it reads.
    pub async fn exclusive(&self) -> tokio::sync::MutexGuard<'_, ()> {
        self.running.lock().await
    }

    pub async fn run(&self, query: &ReportQuery) -> Result<Vec<ReportRow>, Problem> {
        let _exclusive = self.exclusive().await;
        let context = ReportContext {
            prices: &self.handle.config().prices,
            sponsors: &self.sponsors(),
            zone: &self.handle.zone,
            now: Timestamp::now(),
        };
        Ok(self.handle.store.usage_report(query, context).await?)
    }

    /// Runs several reports on the history of one moment, and also sums the waits on these days.
    pub async fn run_with_waits<const N: usize>(
        &self,
        queries: &[ReportQuery; N],
        days: Range<Date>,
        grain: Granularity,
        now: Timestamp,
    ) -> Result<([Vec<ReportRow>; N], Vec<WaitSum>), Problem> {
        let _exclusive = self.exclusive().await;
        let context = ReportContext {
            prices: &self.handle.config().prices,
            sponsors: &self.sponsors(),
            zone: &self.handle.zone,
            now,
        };
        let store = &self.handle.store;
        Ok(store.usage_and_waits(queries, days, grain, context).await?)
    }

    /// Returns the sponsor of each user who has one. A sponsor whom a request for access merely
    /// names does not count.
    fn sponsors(&self) -> BTreeMap<String, String> {
        let mut sponsors = BTreeMap::new();
        for person in self.handle.policy().people.values() {
            let is_unconfirmed = matches!(
                person.status,
                AccessStatus::Requested | AccessStatus::Declined
            );
            if !is_unconfirmed && let Some(sponsor) = &person.sponsor {
                sponsors.insert(person.name.clone(), sponsor.clone());
            }
        }
        sponsors
    }
}
