//! The changes that a batch of events has made, and that the next commit must store.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use turno_desk::i18n::Phrase;
use turno_desk::tickets::AutoTicket;
use turno_model::audit::AuditEvent;
use turno_model::ids::{Digest, JobId, NodeName};
use turno_model::joined_node::JoinedNode;
use turno_model::plot::Plot;
use turno_model::policy::{PolicyFiles, Rule};
use turno_sched::Effects;

use super::State;
use crate::blob_cache::BlobKey;

/// Everything that one commit must store.
pub struct ChangeSet {
    /// What the scheduler has changed.
    pub effects: Effects,
    pub governance: GovernanceChanges,
    /// The invited and joined machines that have changed. `None` deletes one.
    pub joined_nodes: BTreeMap<NodeName, Option<JoinedNode>>,
    pub plots: Vec<(JobId, Plot)>,
    /// The content of the scripts and environments that came with new submissions.
    pub new_blobs: HashMap<BlobKey, Arc<Vec<u8>>>,
    /// For each idempotency key, the job that it made and the digest of its request.
    pub submissions_by_key: HashMap<Digest, (JobId, Digest)>,
}

impl ChangeSet {
    /// Returns whether there is nothing to store. The patterns name every field, so that a new one
    /// cannot be overlooked.
    pub fn is_empty(&self) -> bool {
        let Self {
            effects,
            governance,
            joined_nodes,
            plots,
            // These are stored only with a submission in `effects`.
            new_blobs: _,
            submissions_by_key: _,
        } = self;
        stores_nothing(effects)
            && governance.is_empty()
            && joined_nodes.is_empty()
            && plots.is_empty()
    }
}

/// Returns whether none of the scheduler's effects needs a transaction.
fn stores_nothing(effects: &Effects) -> bool {
    let Effects {
        submitted,
        changed,
        ended,
        closed,
        steps,
        charged_users,
        incarnations,
        inventories,
        audit_events,
        pilots,
        drains,
        reservations,
        notices,
        // These two are for the event loop and the workers.
        reported: _,
        commands: _,
    } = effects;
    submitted.is_empty()
        && changed.is_empty()
        && ended.is_empty()
        && closed.is_empty()
        && steps.is_empty()
        && charged_users.is_empty()
        && incarnations.is_empty()
        && inventories.is_empty()
        && audit_events.is_empty()
        && pilots.is_empty()
        && drains.is_empty()
        && reservations.is_empty()
        && notices.is_empty()
}

/// The changes outside the scheduler. The sets hold the keys of changed or removed records.
#[derive(Default)]
pub struct GovernanceChanges {
    pub audit_events: Vec<AuditEvent>,
    pub people: BTreeSet<String>,
    pub accounts: BTreeSet<String>,
    pub cases: BTreeSet<u64>,
    /// The files of a policy that has come into force.
    pub policy: Option<PolicyFiles>,
    /// The users whose tokens and sessions end.
    pub signed_out: Vec<String>,
    pub mails: Vec<UserMail>,
    pub tickets: Vec<AutoTicket>,
    /// The nodes whose alerts have changed.
    pub node_alerts: BTreeSet<String>,
    /// The new values of records in the table of memos.
    pub memos: BTreeMap<&'static str, serde_json::Value>,
}

impl GovernanceChanges {
    fn is_empty(&self) -> bool {
        let Self {
            audit_events,
            people,
            accounts,
            cases,
            policy,
            signed_out,
            mails,
            tickets,
            node_alerts,
            memos,
        } = self;
        audit_events.is_empty()
            && people.is_empty()
            && accounts.is_empty()
            && cases.is_empty()
            && policy.is_none()
            && signed_out.is_empty()
            && mails.is_empty()
            && tickets.is_empty()
            && node_alerts.is_empty()
            && memos.is_empty()
    }
}

/// A short mail to a user.
pub struct UserMail {
    pub user: String,
    /// Where it goes, or None for the user's address on record.
    pub address: Option<String>,
    pub text: Phrase,
    /// The path of the portal's page on which the user can act.
    pub page: String,
}

impl State {
    /// Takes everything that has changed since the last call.
    pub fn take_changes(&mut self) -> ChangeSet {
        let mut effects = self.cluster.take_effects();
        for event in effects.audit_events.drain(..) {
            self.record(event);
        }

        let joined_nodes = self.joined_nodes.take_changes();
        let changed_nodes = effects
            .reported
            .iter()
            .chain(effects.drains.keys())
            .chain(joined_nodes.keys());
        self.review_node_alerts(changed_nodes);

        ChangeSet {
            governance: std::mem::take(&mut self.governance.changes),
            joined_nodes,
            plots: self.plots.take_changed(&effects.ended),
            new_blobs: std::mem::take(&mut self.new_blobs),
            submissions_by_key: std::mem::take(&mut self.submissions_by_key),
            effects,
        }
    }

    /// Adds an audit event. It is stored together with the other changes of this batch, or neither
    /// is.
    pub fn record(&mut self, event: AuditEvent) {
        self.governance.changes.audit_events.push(event);
    }

    /// Queues a mail to the user's address on record, with a link to this page of the portal.
    pub fn mail(&mut self, user: &str, text: Phrase, page: impl Into<String>) {
        self.governance.changes.mails.push(UserMail {
            user: user.to_owned(),
            address: None,
            text,
            page: page.into(),
        });
    }

    /// Queues a mail about the user's settings to a given address.
    pub fn mail_to(&mut self, user: &str, address: &str, text: Phrase) {
        self.governance.changes.mails.push(UserMail {
            user: user.to_owned(),
            address: Some(address.to_owned()),
            text,
            page: "/account".to_owned(),
        });
    }

    /// Queues the opening, updating or closing of an automatic ticket.
    pub fn queue_ticket(&mut self, ticket: AutoTicket) {
        self.governance.changes.tickets.push(ticket);
    }

    /// Formats the end of a sanction or an exception, in the cluster's time zone.
    pub fn end_time(&self, end: Timestamp) -> String {
        turno_model::text::end_time(end, self.cluster.zone())
    }

    /// Returns a rule's message in a user's language.
    pub fn rule_message<'a>(&self, rule: &'a Rule, user: &str) -> &'a str {
        let [language, _] = self.policy().language_of(user);
        rule.message_in(language)
    }
}
