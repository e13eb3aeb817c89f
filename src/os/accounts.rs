//! Unix accounts. Looking one up may ask a directory server, so these calls can block.

use nix::unistd;

use crate::model::bytes::ByteString;
use crate::model::ids::{Uid, User};

#[derive(Clone, Debug)]
pub struct Account {
    pub user: User,
    pub home: Option<ByteString>,
}

impl From<unistd::User> for Account {
    fn from(entry: unistd::User) -> Self {
        let user = User { uid: Uid(entry.uid.as_raw()), name: entry.name };
        Self { user, home: Some(ByteString::from_os(entry.dir)) }
    }
}

pub fn own_uid() -> Uid {
    Uid(unistd::geteuid().as_raw())
}

/// A person's, and neither the system's nor that of this process.
pub fn is_ordinary(uid: Uid) -> bool {
    /// Also where people's start at 500.
    const ORDINARY_UID_MIN: Uid = Uid(500);
    uid >= ORDINARY_UID_MIN && uid != own_uid()
}

pub fn is_root() -> bool {
    unistd::geteuid().is_root()
}

/// A number with no entry, as is common in containers, is its own name.
pub fn by_uid(uid: Uid) -> Account {
    match unistd::User::from_uid(uid.0.into()) {
        Ok(Some(entry)) => entry.into(),
        _ => Account { user: User { uid, name: uid.to_string() }, home: None },
    }
}

pub fn by_name(name: &str) -> Option<Account> {
    unistd::User::from_name(name).ok().flatten().map(Account::from)
}
