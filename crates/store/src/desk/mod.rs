//! The tables of the help desk: tickets, incoming mail, and everything that waits to be sent.

pub(crate) mod backlog;
mod figures;
pub(crate) mod inbox;
pub(crate) mod notices;
pub(crate) mod outbox;
pub(crate) mod rate_limit;
pub(crate) mod tickets;
