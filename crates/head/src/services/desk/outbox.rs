//! Shows, retries and drops the mail and other calls that could not be delivered.

use jiff::Timestamp;
use turno_desk::tickets::rt;
use turno_desk::webhook;
use turno_model::audit::{AuditEvent, AuditKind};
use turno_model::limits::FILTER_ITEMS_MAX;
use turno_model::mail::{OutboxSelection, UndeliveredItem};
use turno_model::problem::{Problem, ProblemKind};
use turno_policy::{Action, Caller, authorize};
use turno_store::{AuditBatch, MAIL_CHANNEL, Transaction};

use super::Desk;
use crate::problems::refuse;
use crate::services::input::Input;

/// What to do with failed items of the outbox.
#[derive(Clone, Copy, PartialEq)]
pub enum OutboxAction {
    Retry,
    Drop,
}

impl Desk {
    /// Lists what could not be delivered, including bounces.
    pub async fn undelivered(&self, caller: &Caller) -> Result<Vec<UndeliveredItem>, Problem> {
        authorize(caller, Action::WorkAtDesk)?;
        Ok(self.handle.store.undelivered(None).await?)
    }

    /// Retries or drops failed items, and returns how many. A bounce can only be dropped.
    pub async fn resolve_undelivered(
        &self,
        caller: &Caller,
        selection: impl Input<OutboxSelection>,
        action: OutboxAction,
    ) -> Result<u64, Problem> {
        authorize(caller, Action::ManageOutbox)?;
        let selection = selection.await?;
        if selection.all != selection.ids.is_empty() || selection.ids.len() > FILTER_ITEMS_MAX {
            return refuse("give some ids from `turno mail failed`, or --all");
        }

        let now = Timestamp::now();
        let mut transaction = self.handle.store.begin().await?;
        let count = match action {
            OutboxAction::Retry => transaction.retry_outbox_items(&selection, now).await?,
            OutboxAction::Drop => drop_items(&mut transaction, &selection).await?,
        };
        if count == 0 && !selection.all {
            return Err(ProblemKind::NotFound.with_detail(
                "none of these has failed and is still held; a bounce cannot be \
                 retried, since the mail had gone",
            ));
        }

        if action == OutboxAction::Drop && count > 0 {
            let which = if selection.all {
                "all".to_owned()
            } else {
                selection.ids.join(" ")
            };
            let event = AuditEvent::new(
                AuditKind::MailDropped,
                &caller.user.name,
                format!("{count}: {which}"),
            );
            transaction
                .record(AuditBatch {
                    events: &[event],
                    policy: &self.handle.policy().policy.version,
                    now,
                })
                .await?;
        }
        transaction.commit().await?;

        self.give_up_on_lost_channels().await?;
        self.retried.send_replace(());
        Ok(count)
    }

    /// Marks as failed what is queued for a webhook or a desk that is no longer configured. It
    /// would otherwise wait forever, unseen.
    pub(super) async fn give_up_on_lost_channels(&self) -> Result<(), Problem> {
        let mut channels = vec![MAIL_CHANNEL.to_owned()];
        if self.handle.config().desk.rt.is_some() {
            channels.push(rt::CHANNEL.to_owned());
        }
        channels.extend(self.handle.config().webhooks.iter().map(webhook::channel));
        Ok(self
            .handle
            .store
            .give_up_other_channels(&channels, "its url is no longer in the configuration")
            .await?)
    }
}

/// Deletes the selected items and bounces, and returns how many there were.
async fn drop_items(
    transaction: &mut Transaction,
    selection: &OutboxSelection,
) -> Result<u64, Problem> {
    let mut count = transaction.drop_outbox_items(selection).await?;
    for id in &selection.ids {
        // Only a bounce has a number as its id.
        if let Ok(bounce) = id.parse() {
            count += transaction.delete_unmatched_mails(Some(bounce)).await?;
        }
    }

    if selection.all {
        count += transaction.delete_unmatched_mails(None).await?;
    }
    Ok(count)
}
