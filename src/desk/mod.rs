//! The help desk: what happens to a ticket, who hears of it, and the bridges to other desks.
//!
//! Tickets live in the database alone. A [`Clerk`] changes them in a transaction, with all the mail that this owes.

mod announce;
pub mod checks;
mod clerk;
pub mod inbound;
mod matters;
pub mod quotes;
pub mod report;
pub mod rt;
pub mod secrets;
pub mod webhook;

use std::sync::Arc;

use crate::mail::Composer;
use crate::model::config::Config;

pub use self::announce::Audience;
pub use self::clerk::{Clerk, Post};
pub use self::matters::{Matter, Step};

pub struct Desk {
    pub config: Arc<Config>,
    pub composer: Composer,
    /// The head's own user, who stands in while nobody has a role.
    pub operator: String,
}
