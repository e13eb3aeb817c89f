//! Looks up Unix accounts, and caches the results.
//!
//! A lookup may ask a directory server, so these calls can block for a few seconds.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use nix::unistd;
use turno_model::bytes::ByteString;
use turno_model::ids::{Uid, User, UserEntry};
use turno_model::text;

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);
/// The timeout for a name that is only wanted for a message.
const DISPLAY_NAME_TIMEOUT: Duration = Duration::from_millis(200);
/// The lowest uid of a person. Most systems start at 1000, but some start at 500.
const ORDINARY_UID_MIN: Uid = Uid(500);

/// The last account that was found for each uid.
static CACHE: Mutex<BTreeMap<Uid, Account>> = Mutex::new(BTreeMap::new());
/// The threads of the lookups that have timed out, by what they look up.
static HUNG_LOOKUPS: Mutex<BTreeMap<String, JoinHandle<()>>> = Mutex::new(BTreeMap::new());

/// A lookup did not finish in time, so it is unknown whether the account exists.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the lookup of the account gets no answer")]
pub struct LookupTimeout;

/// A Unix account.
#[derive(Clone, Debug)]
pub struct Account {
    pub user: User,
    /// `None` for a uid that has no entry in the system's user database.
    pub home: Option<ByteString>,
}

impl From<unistd::User> for Account {
    fn from(entry: unistd::User) -> Self {
        let user = User {
            uid: Uid(entry.uid.as_raw()),
            name: entry.name,
        };
        Self {
            user,
            home: Some(ByteString::from_os(entry.dir)),
        }
    }
}

/// Returns this process's effective uid.
pub fn own_uid() -> Uid {
    Uid(unistd::geteuid().as_raw())
}

/// Returns whether the uid is a person's: neither a system account's, nor this process's.
pub fn is_ordinary(uid: Uid) -> bool {
    uid >= ORDINARY_UID_MIN && uid != own_uid()
}

/// Returns whether this process runs as root.
pub fn is_root() -> bool {
    unistd::geteuid().is_root()
}

/// Caches an account that another process has looked up.
pub fn cache_account(user: &User, home: &Path) {
    let account = Account {
        user: user.clone(),
        home: Some(ByteString::from_os(home)),
    };
    lock(&CACHE).insert(user.uid, account);
}

/// Returns the cached account for the uid. This never blocks.
pub fn cached_account(uid: Uid) -> Option<Account> {
    lock(&CACHE).get(&uid).cloned()
}

/// Looks up the account as it is now, and caches it. A directory server that is down may look like
/// a missing account.
pub fn look_up(uid: Uid) -> Result<Option<Account>, LookupTimeout> {
    let account = look_up_with_timeout(format!("the uid {uid}"), move || {
        unistd::User::from_uid(uid.0.into())
            .ok()?
            .map(Account::from)
    })?;
    if let Some(account) = &account {
        lock(&CACHE).insert(uid, account.clone());
    }
    Ok(account)
}

/// Looks up the account, and falls back on the cached one.
///
/// A uid that never had an account, as is common in containers, gets its number as its name.
pub fn by_uid(uid: Uid) -> Account {
    _ = look_up(uid);
    cached_account(uid).unwrap_or_else(|| Account {
        user: User {
            uid,
            name: uid.to_string(),
        },
        home: None,
    })
}

/// Returns the user's name for a message, or else the uid as text.
///
/// This looks each uid up only once, and waits only a moment for a directory server.
pub fn name_without_blocking(uid: Uid) -> String {
    static LOOKED_UP: Mutex<Vec<Uid>> = Mutex::new(Vec::new());

    let mut looked_up = lock(&LOOKED_UP);
    if !looked_up.contains(&uid) {
        looked_up.push(uid);
        let (sender, receiver) = mpsc::channel();
        _ = thread::Builder::new().spawn(move || sender.send(by_uid(uid)));
        _ = receiver.recv_timeout(DISPLAY_NAME_TIMEOUT);
    }

    match cached_account(uid) {
        Some(account) => account.user.name,
        None => uid.to_string(),
    }
}

/// Looks up an account by name. The result is not cached.
pub fn look_up_name(name: &str) -> Result<Option<Account>, LookupTimeout> {
    let name = name.to_owned();
    look_up_with_timeout(format!("the account {name}"), move || {
        unistd::User::from_name(&name).ok()?.map(Account::from)
    })
}

/// Looks up an account by name, and treats a timeout like a missing account.
pub fn by_name(name: &str) -> Option<Account> {
    look_up_name(name).ok().flatten()
}

/// Looks up a user's primary group and full name. Each name is looked up only once, so this suits a
/// command but not a daemon.
pub fn entry_of(name: &str) -> Option<UserEntry> {
    static ENTRIES: Mutex<BTreeMap<String, Option<UserEntry>>> = Mutex::new(BTreeMap::new());

    let look_up = |name: &String| {
        let name = name.clone();
        let subject = format!("the account {name}");
        look_up_with_timeout(subject, move || read_entry(&name)).ok()?
    };
    let mut entries = lock(&ENTRIES);
    entries
        .entry(name.to_owned())
        .or_insert_with_key(look_up)
        .clone()
}

fn read_entry(name: &str) -> Option<UserEntry> {
    let user = unistd::User::from_name(name).ok()??;
    let group = unistd::Group::from_gid(user.gid).ok().flatten();
    // The full name is the first of the comment's fields.
    let comment = user.gecos.to_string_lossy();
    Some(UserEntry {
        uid: Uid(user.uid.as_raw()),
        gid: user.gid.as_raw(),
        group: group.map_or(user.gid.to_string(), |group| group.name),
        full_name: comment.split(',').next().unwrap_or_default().to_owned(),
    })
}

/// Runs a lookup on a new thread, and abandons the thread if it hangs. While it hangs, another
/// lookup of the same `subject` fails at once.
pub(crate) fn look_up_with_timeout<T: Send + 'static>(
    subject: String,
    lookup: impl FnOnce() -> Option<T> + Send + 'static,
) -> Result<Option<T>, LookupTimeout> {
    lock(&HUNG_LOOKUPS).retain(|_, thread| !thread.is_finished());
    if lock(&HUNG_LOOKUPS).contains_key(&subject) {
        return Err(LookupTimeout);
    }

    let (sender, receiver) = mpsc::channel();
    let thread = thread::Builder::new()
        .spawn(move || _ = sender.send(lookup()))
        .map_err(|_| LookupTimeout)?;
    let Ok(result) = receiver.recv_timeout(LOOKUP_TIMEOUT) else {
        tracing::warn!(
            "the lookup of {} gets no answer; check the directory server",
            text::printable(&subject)
        );
        lock(&HUNG_LOOKUPS).insert(subject, thread);
        return Err(LookupTimeout);
    };
    Ok(result)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
