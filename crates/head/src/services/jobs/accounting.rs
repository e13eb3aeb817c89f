//! Reports on fairshare, on limits, and on the hours that jobs have held.

use jiff::Timestamp;
use turno_model::accounting::{ReportRow, ShareView};
use turno_model::problem::Problem;
use turno_policy::{Action, Caller, authorize, may};
use turno_store::ReportQuery;

use super::Jobs;

impl Jobs {
    /// Returns the fairshare tree, with each user's limits. It includes the caller even before
    /// their first job.
    pub async fn shares(&self, caller: &Caller) -> Result<Vec<ShareView>, Problem> {
        authorize(caller, Action::SeeCluster)?;
        let user = caller.user.name.clone();
        let mut shares = self
            .handle
            .ask(move |state, now| state.cluster.shares(&user, now))
            .await?;

        let snapshot = self.handle.policy();
        let now = Timestamp::now();
        for share in &mut shares {
            let Some(user) = &share.user else { continue };
            let see_person = Action::SeePerson {
                is_self: *user == caller.user.name,
                is_sponsor: false,
            };
            share.limits = if may(caller, see_person) {
                snapshot.limits_in_account(user, &share.account, now)
            } else {
                snapshot.common_limits_in_account(&share.account, now)
            };
        }
        Ok(shares)
    }

    /// Sums the hours that jobs held. Admins and auditors get every user's, and others their own.
    pub async fn usage_report(
        &self,
        caller: &Caller,
        mut query: ReportQuery,
    ) -> Result<Vec<ReportRow>, Problem> {
        authorize(caller, Action::SeeCluster)?;
        let is_other =
            |user: &String| *user != caller.user.name && *user != caller.user.uid.to_string();
        if query.users.iter().any(is_other) {
            authorize(caller, Action::ReportOnOthers)?;
        } else if !may(caller, Action::ReportOnOthers) {
            query.users = vec![caller.user.name.clone()];
        }

        self.reports.run(&query).await
    }

    /// Sums the hours that all jobs held in a period. Everyone may see this sum, which names nobody
    /// and has no price.
    pub async fn cluster_usage(
        &self,
        caller: &Caller,
        from: Timestamp,
        to: Timestamp,
    ) -> Result<ReportRow, Problem> {
        authorize(caller, Action::SeeCluster)?;
        let query = ReportQuery::total(from, to);
        let sum = self.reports.run(&query).await?.pop().unwrap_or_default();
        Ok(ReportRow {
            gpu_measured_hours: 0.0,
            gpu_idle_hours: 0.0,
            cost: None,
            currency: None,
            ..sum
        })
    }
}
