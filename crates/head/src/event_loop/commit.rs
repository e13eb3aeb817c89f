//! Stores a change set in one transaction, with the audit entries and mail that it causes.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use turno_desk::tickets::{DeskContext, TicketTx};
use turno_desk::webhook;
use turno_model::audit::AuditEvent;
use turno_model::ids::{Digest, JobId, NodeName, Uid};
use turno_model::joined_node::JoinedNode;
use turno_model::people::{Class, StoredAccount};
use turno_model::spec::Spec;
use turno_policy::PolicySnapshot;
use turno_sched::Effects;
use turno_store::{
    AuditBatch, BlobKind, Idempotency, NewSubmission, OutboxItem, Table, Transaction,
};

use super::handle::Handle;
use super::notifications;
use super::state::blob_uses::{BlobUses, blobs_of};
use super::state::changes::{ChangeSet, GovernanceChanges, UserMail};
use super::state::{POLICY_IN_FORCE, State};
use crate::blob_cache::{BlobCache, BlobKey};

/// What the loop must know about a commit that has succeeded.
#[derive(Default)]
pub struct Committed {
    /// Whether an environment was deleted, and so may linger in the database's log.
    pub deleted_secrets: bool,
    /// The size of each script that was stored for the first time, with its user.
    pub new_scripts: Vec<(Uid, u64)>,
}

/// Writes change sets to the store.
pub struct Committer {
    pub handle: Handle,
    pub blobs: Arc<BlobCache>,
}

impl Committer {
    /// Stores `changes`. They name what has changed, and `state` has the new values.
    ///
    /// This module's patterns name every field, so the compiler notices one that is not stored.
    pub async fn commit(
        &self,
        changes: &ChangeSet,
        state: &mut State,
        now: Timestamp,
    ) -> turno_store::Result<Committed> {
        let mut committed = Committed::default();
        if changes.is_empty() {
            return Ok(committed);
        }

        let ChangeSet {
            effects,
            governance,
            joined_nodes,
            plots,
            new_blobs,
            submissions_by_key,
        } = changes;
        let mut transaction = self.handle.store.begin().await?;

        add_submissions(&mut transaction, &effects.submitted, submissions_by_key).await?;
        committed.new_scripts = self
            .add_blobs(
                &mut transaction,
                &effects.submitted,
                new_blobs,
                &mut state.blob_uses,
            )
            .await?;
        self.save_jobs(&mut transaction, effects, state).await?;
        transaction.save_plots(plots).await?;
        committed.deleted_secrets = self
            .release_blobs(&mut transaction, &effects.closed, &mut state.blob_uses)
            .await?;
        save_cluster_records(&mut transaction, effects, joined_nodes, state).await?;

        notifications::queue(
            &mut transaction,
            &effects.submitted,
            &effects.notices,
            state.policy(),
            &state.desk.config,
            now,
        )
        .await?;
        self.save_governance(&mut transaction, governance, state, now)
            .await?;
        transaction.commit().await?;
        Ok(committed)
    }

    /// Stores the jobs that have changed or ended, and adds the ended ones to the history's index.
    async fn save_jobs(
        &self,
        transaction: &mut Transaction,
        effects: &Effects,
        state: &State,
    ) -> turno_store::Result<()> {
        let jobs: Vec<_> = effects
            .changed
            .iter()
            .filter_map(|id| state.cluster.job(*id))
            .chain(&effects.ended)
            .collect();
        transaction.save_jobs(&jobs).await?;
        transaction
            .index_jobs(&effects.ended, &self.handle.zone)
            .await
    }

    /// Stores the blobs that no live job used before. Returns the owner and size of each new
    /// script.
    async fn add_blobs(
        &self,
        transaction: &mut Transaction,
        submitted: &[Arc<Spec>],
        new_blobs: &HashMap<BlobKey, Arc<Vec<u8>>>,
        uses: &mut BlobUses,
    ) -> turno_store::Result<Vec<(Uid, u64)>> {
        let mut new_scripts = Vec::new();
        for spec in submitted {
            for key @ (kind, digest) in blobs_of(spec) {
                let is_first_use = uses.add(key);
                if is_first_use && let Some(content) = new_blobs.get(&key) {
                    if kind != BlobKind::Script {
                        transaction.add_blob(kind, digest, content.to_vec()).await?;
                    } else if transaction
                        .add_script(digest, content, spec.owner.uid)
                        .await?
                    {
                        new_scripts.push((spec.owner.uid, content.len() as u64));
                    }
                    self.blobs.remember(key, content.clone());
                }
            }
        }
        Ok(new_scripts)
    }

    /// Deletes the environments that no live job needs any more. Returns whether there were any.
    async fn release_blobs(
        &self,
        transaction: &mut Transaction,
        closed: &[Arc<Spec>],
        uses: &mut BlobUses,
    ) -> turno_store::Result<bool> {
        let mut deleted_any = false;
        for spec in closed {
            for key @ (kind, digest) in blobs_of(spec) {
                let was_last_use = uses.remove(key);
                if was_last_use && kind == BlobKind::Environment {
                    transaction.delete_environment(digest).await?;
                    self.blobs.forget(key);
                    deleted_any = true;
                }
            }
        }
        Ok(deleted_any)
    }

    /// Stores the changes outside the scheduler, with their audit entries, mail and tickets.
    async fn save_governance(
        &self,
        transaction: &mut Transaction,
        changes: &GovernanceChanges,
        state: &State,
        now: Timestamp,
    ) -> turno_store::Result<()> {
        let GovernanceChanges {
            audit_events,
            signed_out,
            mails,
            tickets,
            node_alerts,
            // `save_governance_records` stores these.
            people: _,
            accounts: _,
            cases: _,
            policy: _,
            memos: _,
        } = changes;
        let snapshot = state.policy();
        let governance = &state.governance;

        save_governance_records(transaction, changes, state).await?;
        for user in signed_out {
            sign_out(transaction, snapshot, user).await?;
        }
        transaction
            .record(AuditBatch {
                events: audit_events,
                policy: &snapshot.policy.version,
                now,
            })
            .await?;
        for node in node_alerts {
            transaction
                .save_record(Table::NodeAlerts, node, governance.node_alerts.get(node))
                .await?;
        }

        let outbox = Self::outbox_items(&state.desk, mails, audit_events, snapshot, now);
        transaction.add_to_outbox(&outbox).await?;

        let mut ticket_tx = TicketTx {
            desk: state.desk.clone(),
            transaction,
            policy: snapshot,
            now,
        };
        for ticket in tickets {
            ticket_tx.apply_automatic(ticket).await?;
        }
        Ok(())
    }

    /// Returns the outbox's items for mails to users, and for the webhooks about audit events.
    fn outbox_items(
        desk: &DeskContext,
        mails: &[UserMail],
        audit_events: &[AuditEvent],
        snapshot: &PolicySnapshot,
        now: Timestamp,
    ) -> Vec<OutboxItem> {
        let mut outbox = Vec::new();
        for UserMail {
            user,
            address,
            text,
            page,
        } in mails
        {
            if let Some(item) =
                desk.composer
                    .render_notice(snapshot, user, address.as_deref(), text, page, now)
            {
                outbox.push(item);
            }
        }

        let config = &desk.config;
        if webhook::any_wants(config, "policy") {
            for event in audit_events {
                let name = format!("policy.{}", event.kind);
                outbox.extend(webhook::outbox_items(
                    config,
                    &name,
                    || serde_json::json!(event),
                    now,
                ));
            }
        }
        outbox
    }
}

/// Stores new submissions, each with its idempotency key if it has one.
async fn add_submissions(
    transaction: &mut Transaction,
    submitted: &[Arc<Spec>],
    by_key: &HashMap<Digest, (JobId, Digest)>,
) -> turno_store::Result<()> {
    let keys: HashMap<_, _> = by_key
        .iter()
        .map(|(&key, &(id, request))| (id, Idempotency { key, request }))
        .collect();
    let submissions: Vec<_> = submitted
        .iter()
        .map(|spec| NewSubmission {
            spec,
            idempotency: keys.get(&spec.id).copied(),
        })
        .collect();
    transaction.add_submissions(&submissions).await
}

/// Stores the changes to nodes, steps, usage, pilots and reservations.
async fn save_cluster_records(
    transaction: &mut Transaction,
    effects: &Effects,
    joined_nodes: &BTreeMap<NodeName, Option<JoinedNode>>,
    state: &State,
) -> turno_store::Result<()> {
    let Effects {
        steps,
        charged_users,
        incarnations,
        inventories,
        pilots,
        drains,
        reservations,
        // The other steps of `Committer::commit` store these.
        submitted: _,
        changed: _,
        ended: _,
        closed: _,
        notices: _,
        // `State::take_changes` has moved these to `GovernanceChanges`.
        audit_events: _,
        // These are for the loop and the workers, and are not stored.
        reported: _,
        commands: _,
    } = effects;

    for (node, incarnation) in incarnations {
        transaction.save_incarnation(node, incarnation).await?;
    }
    transaction.add_steps(steps).await?;
    for user in charged_users {
        let usage = state.cluster.stored_usage(user);
        transaction
            .save_record(Table::UserUsage, user, Some(&usage))
            .await?;
    }
    save_changed(transaction, Table::JoinedNodes, joined_nodes).await?;
    save_changed(transaction, Table::Pilots, pilots).await?;
    for (node, inventory) in inventories {
        transaction
            .save_record(Table::Inventories, node, Some(inventory))
            .await?;
    }
    save_changed(transaction, Table::Drains, drains).await?;
    save_changed(transaction, Table::Reservations, reservations).await
}

/// Stores the changed people, accounts, cases, memos and policy files.
async fn save_governance_records(
    transaction: &mut Transaction,
    changes: &GovernanceChanges,
    state: &State,
) -> turno_store::Result<()> {
    let snapshot = state.policy();
    let governance = &state.governance;

    for name in &changes.people {
        transaction
            .save_record(Table::People, name, snapshot.person_named(name))
            .await?;
    }
    for name in &changes.accounts {
        let stored = governance.accounts.get(name).map(|account| StoredAccount {
            parent: account.parent.clone(),
            shares: account.shares,
            class: snapshot.classes.get(name).map(|class| Class::clone(class)),
        });
        transaction
            .save_record(Table::Accounts, name, stored.as_ref())
            .await?;
    }

    for id in &changes.cases {
        transaction
            .save_record(Table::Cases, &id.to_string(), governance.cases.get(id))
            .await?;
    }
    for (name, memo) in &changes.memos {
        transaction
            .save_record(Table::Memos, name, Some(memo))
            .await?;
    }
    if let Some(files) = &changes.policy {
        for name in [POLICY_IN_FORCE, &snapshot.policy.version] {
            transaction
                .save_record(Table::Policies, name, Some(files))
                .await?;
        }
    }

    Ok(())
}

/// Stores changed records in `table`. A value of None deletes its record.
async fn save_changed(
    transaction: &mut Transaction,
    table: Table,
    changed: &BTreeMap<impl ToString + Sync, Option<impl Serialize + Sync>>,
) -> turno_store::Result<()> {
    for (key, record) in changed {
        transaction
            .save_record(table, &key.to_string(), record.as_ref())
            .await?;
    }
    Ok(())
}

/// Deletes a user's tokens, sessions and sign-in links.
async fn sign_out(
    transaction: &mut Transaction,
    snapshot: &PolicySnapshot,
    user: &str,
) -> turno_store::Result<()> {
    transaction.delete_tokens_of(user).await?;
    // A session that was opened before an approval is stored under its address or identity.
    if let Some(person) = snapshot.person_named(user) {
        for holder in person.email.iter().chain(&person.identities) {
            transaction.delete_sessions_of(holder).await?;
        }
    }
    transaction.delete_sessions_of(user).await?;
    Ok(())
}
