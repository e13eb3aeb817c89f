//! Reads, verifies and summarises the audit log.

use jiff::Timestamp;
use turno_model::audit::{
    AuditFilter, AuditPage, AuditReport, AuditStatus, Checkpoint, Verification,
};
use turno_model::problem::{Problem, ProblemKind};
use turno_policy::{Action, Caller, authorize};
use turno_store::{ReportQuery, audit};

use super::shared::Dependencies;
use super::shared::usage_reports::UsageReports;
use crate::event_loop::Handle;
use crate::services::shared::cases::all_cases;

/// The service for the audit log.
pub struct Audit {
    handle: Handle,
    reports: UsageReports,
}

impl Audit {
    pub(super) fn new(dependencies: &Dependencies) -> Self {
        Self {
            handle: dependencies.handle.clone(),
            reports: dependencies.reports.clone(),
        }
    }

    /// Returns one page of the log.
    pub async fn entries(
        &self,
        caller: &Caller,
        filter: &AuditFilter,
    ) -> Result<AuditPage, Problem> {
        authorize(caller, Action::ReadAudit)?;
        Ok(self.handle.store.audit(filter, filter.paging()?).await?)
    }

    /// Checks the log's hash chain, and against `checkpoint` if there is one. The result is kept
    /// for [`status`](Self::status).
    pub async fn verify(
        &self,
        caller: &Caller,
        checkpoint: Option<Checkpoint>,
    ) -> Result<Verification, Problem> {
        authorize(caller, Action::ReadAudit)?;
        let verification = audit::verify(
            &self.handle.store,
            checkpoint,
            &self.handle.config().retention,
        )
        .await?;
        audit::remember(&self.handle.store, &verification, Timestamp::now()).await;
        Ok(verification)
    }

    /// Returns the log's length, and what the last check found.
    pub async fn status(&self, caller: &Caller) -> Result<AuditStatus, Problem> {
        authorize(caller, Action::ReadAudit)?;
        Ok(audit::status(&self.handle.store).await?)
    }

    /// Summarises a period: its audit entries, its hours and the cases that are open now.
    pub async fn report(
        &self,
        caller: &Caller,
        from: Option<Timestamp>,
        to: Option<Timestamp>,
    ) -> Result<AuditReport, Problem> {
        authorize(caller, Action::ReadAudit)?;
        // The totals are of everyone's hours.
        authorize(caller, Action::ReportOnOthers)?;
        if from.zip(to).is_some_and(|(from, to)| to <= from) {
            return Err(ProblemKind::Malformed.with_detail("the period must end after it starts"));
        }

        let period = AuditFilter {
            from,
            to,
            ..AuditFilter::default()
        };
        let mut report =
            audit::summarize(&self.handle.store, period, &self.handle.config().retention).await?;

        let everything = ReportQuery::total(
            from.unwrap_or(Timestamp::UNIX_EPOCH),
            to.unwrap_or(Timestamp::MAX),
        );
        let totals = self.reports.run(&everything).await?;
        report.cpu_hours = totals.first().map_or(0.0, |total| total.cpu_hours);
        report.gpu_hours = totals.first().map_or(0.0, |total| total.gpu_hours);
        let cases = all_cases(&self.handle.store).await?;
        report.open_cases = cases.iter().filter(|case| case.closed.is_none()).count();
        Ok(report)
    }
}
