//! The head's side of the help desk and of mail: who may do what to a ticket, and the tasks that carry mail in and out.

mod canned;
mod couriers;
mod dossier;
mod inbox;
mod postman;
mod tickets;
mod triage;

use jiff::Timestamp;

use super::Head;
use crate::desk::Clerk;
use crate::model::ids::TicketId;
use crate::model::problem::{Kind, Problem};
use crate::model::ticket::Ticket;
use crate::policy::{self, Action, Caller, Charter};
use crate::store::Transaction;

pub use self::couriers::start_couriers;

/// The ticket, if it exists and the caller may see it.
fn visible(caller: &Caller, id: TicketId, found: Option<Ticket>) -> Result<Ticket, Problem> {
    let ticket = found.ok_or_else(|| {
        Kind::NotFound.because(format!("there is no ticket {id}; `turno ticket list --all` shows them"))
    })?;
    policy::authorize(caller, Action::UseTicket { is_on_it: ticket.has(&caller.user.name) }).map(|()| ticket)
}

fn refused(cause: impl ToString) -> Problem {
    Kind::Refused.because(cause)
}

impl Head {
    fn clerk<'a>(&'a self, transaction: &'a mut Transaction, charter: &'a Charter) -> Clerk<'a> {
        Clerk { desk: &self.desk, transaction, charter, now: Timestamp::now() }
    }
}
