//! Mail about jobs: worded when it is owed, stored in the outbox, and delivered from there.

mod compose;
mod deliver;
mod transport;

pub use self::compose::{Composer, address_of};
pub use self::deliver::deliver_for_ever;
pub use self::transport::{Transport, is_loopback};
