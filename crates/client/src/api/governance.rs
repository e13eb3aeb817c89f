//! Calls about users, accounts, the policy and the audit log.

use jiff::Timestamp;
use turno_model::audit::{AuditFilter, AuditPage, AuditReport, Checkpoint, Verification};
use turno_model::people::{
    AcceptRulesRequest, AccountRecord, AddressConfirmation, Case, CloseCaseRequest, Exception,
    Import, Imported, PersonChange, PersonView, Publication, ReasonBody, Sanction,
};
use turno_model::policy::{DraftResult, Policy, PolicyDraft, Reloaded, RulesView};
use turno_model::routes;

use crate::retry::RetryPolicy::{Brief, Unsent};
use crate::transport::encode_query;
use crate::{Client, Error};

impl Client {
    /// Returns the records of all users that the caller may see.
    pub async fn people(&self) -> Result<Vec<PersonView>, Error> {
        self.get(routes::list_users()).await
    }

    /// Returns one user's record. The name [`routes::ME`] stands for the caller.
    pub async fn person(&self, name: &str) -> Result<PersonView, Error> {
        self.get(routes::get_user(name)).await
    }

    pub async fn add_person(&self, person: &PersonChange) -> Result<PersonView, Error> {
        self.post(routes::add_user(), person).await
    }

    pub async fn change_person(
        &self,
        name: &str,
        change: &PersonChange,
    ) -> Result<PersonView, Error> {
        self.call_with(routes::change_user(name), change, Brief)
            .await
    }

    /// Adds or updates many users at once, or adds them to a class.
    pub async fn import(&self, import: &Import, class: Option<&str>) -> Result<Imported, Error> {
        let request = class.map_or_else(routes::import_users, routes::import_class);
        self.post(request, import).await
    }

    /// Warns, suspends, revokes or reinstates a user.
    pub async fn add_sanction(&self, name: &str, sanction: &Sanction) -> Result<PersonView, Error> {
        self.post(routes::add_sanction(name), sanction).await
    }

    /// Grants a user an exception to a rule.
    pub async fn grant_exception(
        &self,
        name: &str,
        exception: &Exception,
    ) -> Result<PersonView, Error> {
        self.post(routes::grant_exception(name), exception).await
    }

    /// Adds a publication to a user's record.
    pub async fn add_publication(
        &self,
        name: &str,
        publication: &Publication,
    ) -> Result<PersonView, Error> {
        self.post(routes::add_publication(name), publication).await
    }

    /// Confirms one of a user's mail addresses.
    pub async fn confirm_address(
        &self,
        name: &str,
        confirmation: &AddressConfirmation,
    ) -> Result<PersonView, Error> {
        self.post(routes::confirm_address(name), confirmation).await
    }

    /// Measures a user's disk usage now, and returns their record with the result.
    pub async fn measure_disk_usage(&self, name: &str) -> Result<PersonView, Error> {
        self.call(routes::measure_disk_usage(name), Unsent).await
    }

    /// Ends a user's exceptions to a rule, or with `only` just the one that has this scope.
    pub async fn end_exception(
        &self,
        name: &str,
        rule: &str,
        only: Option<&str>,
    ) -> Result<PersonView, Error> {
        let request = routes::end_exception(name, rule).optional_query("only", only);
        self.call(request, Unsent).await
    }

    pub async fn request_access(&self, request: &PersonChange) -> Result<PersonView, Error> {
        self.post(routes::request_access(), request).await
    }

    /// Confirms a user's request for access, as their sponsor.
    ///
    /// With a `revision`, the head refuses if the request has changed since that revision.
    pub async fn confirm_access(
        &self,
        name: &str,
        revision: Option<&str>,
    ) -> Result<PersonView, Error> {
        let request = routes::confirm_access(name).optional_query("revision", revision);
        self.call(request, Unsent).await
    }

    /// Approves a user's request for access, and applies `change` to their record.
    ///
    /// With a `revision`, the head refuses if the request has changed since that revision.
    pub async fn approve_access(
        &self,
        name: &str,
        revision: Option<&str>,
        change: &PersonChange,
    ) -> Result<PersonView, Error> {
        let request = routes::approve_access(name).optional_query("revision", revision);
        self.post(request, change).await
    }

    /// Declines a user's request for access.
    pub async fn decline_access(&self, name: &str, reason: String) -> Result<PersonView, Error> {
        self.post(routes::decline_access(name), &ReasonBody { reason })
            .await
    }

    /// Stores an account, or deletes it if `record` is `None`.
    pub async fn set_account(
        &self,
        name: &str,
        record: Option<&AccountRecord>,
    ) -> Result<(), Error> {
        let Some(record) = record else {
            return self.execute(routes::delete_account(name), Unsent).await;
        };
        self.execute_with(routes::put_account(name), record, Unsent)
            .await
    }

    /// Returns the policy in force.
    pub async fn policy(&self) -> Result<Policy, Error> {
        self.get(routes::get_policy()).await
    }

    /// Makes the head read its policy files again.
    pub async fn reload_policy(&self) -> Result<Reloaded, Error> {
        self.call(routes::reload_policy(), Unsent).await
    }

    /// Evaluates a draft of the policy without putting it in force.
    pub async fn try_policy(&self, draft: &PolicyDraft) -> Result<DraftResult, Error> {
        self.post(routes::try_policy(), draft).await
    }

    /// Returns the lab's rules as users read them.
    pub async fn rules(&self, language: Option<&str>) -> Result<RulesView, Error> {
        self.get(routes::get_rules().optional_query("language", language))
            .await
    }

    pub async fn accept_rules(&self, consent: &AcceptRulesRequest) -> Result<(), Error> {
        self.execute_with(routes::accept_rules(), consent, Brief)
            .await
    }

    /// Lists the cases of suspected forbidden use.
    pub async fn cases(&self) -> Result<Vec<Case>, Error> {
        self.get(routes::list_cases()).await
    }

    pub async fn close_case(&self, id: u64, verdict: &CloseCaseRequest) -> Result<Case, Error> {
        self.post(routes::close_case(id), verdict).await
    }

    /// Returns one page of the audit log.
    pub async fn audit(&self, filter: &AuditFilter) -> Result<AuditPage, Error> {
        self.get(routes::list_audit_entries().encoded_query(&encode_query(filter)))
            .await
    }

    /// Verifies the audit log's hash chain, and that it contains `checkpoint` if one is given.
    pub async fn verify_audit(
        &self,
        checkpoint: Option<&Checkpoint>,
    ) -> Result<Verification, Error> {
        let query = encode_query(&[("checkpoint", checkpoint)]);
        self.get(routes::verify_audit().encoded_query(&query)).await
    }

    /// Returns a summary of the audit log for a period.
    pub async fn audit_report(
        &self,
        from: Option<Timestamp>,
        to: Option<Timestamp>,
    ) -> Result<AuditReport, Error> {
        let request = routes::audit_report()
            .optional_query("from", from)
            .optional_query("to", to);
        self.get(request).await
    }
}
