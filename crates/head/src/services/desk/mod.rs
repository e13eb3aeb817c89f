//! The help desk and mail: who may do what to a ticket, and the tasks that carry mail in and out.

mod approval;
mod background;
mod canned;
mod inbox;
mod job_mailer;
mod more_time;
mod newcomers;
pub mod outbox;
mod tickets;
mod triage;

use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::watch;
use turno_desk::tickets::TicketTx;
use turno_model::ids::TicketId;
use turno_model::problem::{Problem, ProblemKind};
use turno_model::ticket::Ticket;
use turno_policy::{Action, Caller, PolicySnapshot, authorize};
use turno_store::Transaction;
use turno_sys::paths::StateDir;
use turno_sys::user_semaphore::PerUserSemaphore;

pub(super) use self::background::check_channels;
use super::shared::Dependencies;
use super::shared::job_inspector::JobInspector;
use super::shared::job_lookup::JobLookup;
use super::users::Users;
use crate::event_loop::Handle;

/// The service for tickets and mail.
pub struct Desk {
    handle: Handle,
    cluster_id: String,
    state_dir: StateDir,
    inspector: JobInspector,
    lookup: JobLookup,
    users: Arc<Users>,
    large_bodies: Arc<PerUserSemaphore>,
    /// Changes when an admin has failed items of the outbox tried again.
    retried: watch::Sender<()>,
    /// Held during an approval, so that two admins cannot both grant one request.
    approving: tokio::sync::Mutex<()>,
}

impl Desk {
    pub(super) fn new(dependencies: &Dependencies, users: Arc<Users>) -> Self {
        Self {
            handle: dependencies.handle.clone(),
            cluster_id: dependencies.cluster_id.clone(),
            state_dir: dependencies.state_dir.clone(),
            inspector: dependencies.inspector.clone(),
            lookup: dependencies.lookup.clone(),
            users,
            large_bodies: dependencies.large_bodies.clone(),
            retried: watch::Sender::new(()),
            approving: Default::default(),
        }
    }

    /// Returns the operations on tickets within a transaction.
    fn ticket_tx<'a>(
        &'a self,
        transaction: &'a mut Transaction,
        snapshot: &'a PolicySnapshot,
    ) -> TicketTx<'a> {
        TicketTx {
            desk: self.handle.desk(),
            transaction,
            policy: snapshot,
            now: Timestamp::now(),
        }
    }
}

/// Returns the ticket that was looked up under `id`, if it exists and the caller may see it.
pub(super) fn visible_ticket(
    caller: &Caller,
    id: TicketId,
    found: Option<Ticket>,
) -> Result<Ticket, Problem> {
    let ticket = found.ok_or_else(|| {
        ProblemKind::NotFound.with_detail(format!(
            "there is no ticket {id}; `turno ticket list --all` shows them"
        ))
    })?;
    let is_on_it = ticket.includes(&caller.user.name);
    authorize(caller, Action::UseTicket { is_on_it })?;
    Ok(ticket)
}

/// Returns the action of reading or writing this ticket's internal notes.
pub(super) fn read_notes(caller: &Caller, ticket: &Ticket) -> Action<'static> {
    Action::ReadNotes {
        is_requester: ticket.is_from(&caller.user.name),
    }
}
