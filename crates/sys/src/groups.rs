//! Looks up Unix groups through the system's name service, which may ask a directory server.
//!
//! These calls can block for a few seconds.

use std::ffi::CString;

use nix::unistd;
use turno_model::ids::User;

use crate::accounts::{LookupTimeout, look_up_with_timeout};

/// A Unix group.
pub struct Group {
    pub id: u32,
    /// The members that it lists. That leaves out those whose primary group it is, and a directory
    /// server may list none.
    pub members: Vec<String>,
}

/// Looks up a group by name.
pub fn look_up(name: &str) -> Result<Option<Group>, LookupTimeout> {
    let name = name.to_owned();
    look_up_with_timeout(format!("the group {name}"), move || {
        let group = unistd::Group::from_name(&name).ok()??;
        Some(Group {
            id: group.gid.as_raw(),
            members: group.mem,
        })
    })
}

/// Returns the ids of all of a user's groups, or `None` if there is no such account.
pub fn ids_of(user: &User) -> Result<Option<Vec<u32>>, LookupTimeout> {
    let user = user.clone();
    look_up_with_timeout(format!("the groups of {}", user.name), move || {
        let entry = unistd::User::from_name(&user.name).ok()??;
        if entry.uid.as_raw() != user.uid.0 {
            return None;
        }
        let ids = unistd::getgrouplist(&CString::new(user.name).ok()?, entry.gid).ok()?;
        Some(ids.into_iter().map(unistd::Gid::as_raw).collect())
    })
}
