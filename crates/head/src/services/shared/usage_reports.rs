//! Sums the hours that jobs held, one report at a time.

use std::sync::Arc;

use jiff::Timestamp;
use turno_model::accounting::ReportRow;
use turno_model::problem::Problem;
use turno_store::ReportQuery;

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
        let Handle { store, zone, .. } = &self.handle;
        Ok(store
            .usage_report(query, &self.handle.config().prices, zone, Timestamp::now())
            .await?)
    }
}
