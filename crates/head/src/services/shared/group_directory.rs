//! Asks the system which Unix groups people are in, and keeps their records up to date.
//!
//! A directory server that is down looks like one that has no such user or group. So a membership
//! ends only when both the user and the group can be found.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio::task::block_in_place;
use turno_model::ids::{Uid, User};
use turno_model::problem::{Problem, ProblemKind};
use turno_policy::PolicySnapshot;
use turno_sys::accounts::LookupTimeout;
use turno_sys::groups;

use crate::event_loop::Handle;
use crate::event_loop::state::groups::Memberships;

/// How long the groups of a user who makes requests are not looked up again.
const AGE_MAX: Duration = Duration::from_secs(2);
/// How often everyone's groups are looked up.
const PERIOD: Duration = Duration::from_secs(600);

/// The id of each group that matters, once it has been found.
type GroupIds = BTreeMap<String, Option<u32>>;

/// Looks up the groups that the configuration, the reservations and the announcements name.
#[derive(Clone)]
pub struct GroupDirectory {
    handle: Handle,
    cache: Arc<Mutex<Cache>>,
}

#[derive(Default)]
struct Cache {
    ids: GroupIds,
    looked_up: HashMap<Uid, Instant>,
}

impl GroupDirectory {
    pub fn new(handle: Handle) -> Self {
        Self {
            handle,
            cache: Arc::default(),
        }
    }

    fn cache(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Learns which groups matter now, and returns them. Call it when that may have changed.
    pub async fn track_named_groups(&self) -> Result<BTreeSet<String>, Problem> {
        let names = self.handle.ask(|state, _| state.named_groups()).await?;
        *self.cache() = Cache {
            ids: names.iter().map(|name| (name.clone(), None)).collect(),
            looked_up: HashMap::new(),
        };
        Ok(names)
    }

    /// Brings one user's groups up to date. If that fails, they stay as they were last seen.
    pub async fn refresh(&self, user: &User) {
        let mut ids = {
            let mut cache = self.cache();
            let last = cache.looked_up.get(&user.uid);
            if cache.ids.is_empty() || last.is_some_and(|at| at.elapsed() < AGE_MAX) {
                return;
            }
            cache.looked_up.insert(user.uid, Instant::now());
            cache.ids.clone()
        };
        let snapshot = self.handle.policy();
        let found = block_in_place(|| {
            find_ids(&mut ids)?;
            groups_of(user, &ids, &snapshot)
        });
        for (name, id) in &mut self.cache().ids {
            *id = ids.get(name).copied().flatten().or(*id);
        }

        let known = snapshot.person(user).map_or(&[][..], |it| &it.groups);
        if let Ok(Some(groups)) = found
            && groups != known
        {
            let memberships = Memberships {
                names: ids.into_keys().collect(),
                of_users: vec![(user.clone(), groups)],
            };
            _ = self.save(memberships).await;
        }
    }

    /// Looks up these groups for everyone who has a record. Also returns the names of those that do
    /// not exist.
    pub fn look_up(&self, names: BTreeSet<String>) -> Result<(Memberships, Vec<String>), Problem> {
        let snapshot = self.handle.policy();
        let mut ids: GroupIds = names.iter().map(|name| (name.clone(), None)).collect();
        let mut of_users = Vec::new();
        let mut look_up_all = || {
            find_ids(&mut ids)?;
            for person in snapshot.people.values() {
                let Some(uid) = person.uid else { continue };
                let name = person.name.clone();
                let user = User { uid, name };
                if let Some(groups) = groups_of(&user, &ids, &snapshot)? {
                    of_users.push((user, groups));
                }
            }
            Ok(())
        };
        if !names.is_empty() {
            block_in_place(&mut look_up_all).map_err(|cause: LookupTimeout| {
                ProblemKind::Conflict.with_detail(format!(
                    "{cause}; check the directory server, and try again"
                ))
            })?;
        }
        ids.retain(|_, id| id.is_none());
        Ok((Memberships { names, of_users }, ids.into_keys().collect()))
    }

    /// As [`Self::look_up`], for groups that a request names. One that does not exist is refused.
    pub fn look_up_existing(&self, names: &[String]) -> Result<Memberships, Problem> {
        let (memberships, unknown) = self.look_up(names.iter().cloned().collect())?;
        match unknown.first() {
            None => Ok(memberships),
            Some(name) => Err(ProblemKind::Refused.with_detail(unknown_group(name))),
        }
    }

    async fn save(&self, memberships: Memberships) -> Result<(), Problem> {
        self.handle
            .ask(move |state, _| state.save_memberships(&memberships))
            .await
    }

    /// Looks up everyone's groups once in each period, until the task is aborted.
    pub async fn run(self) {
        loop {
            if let Err(problem) = self.refresh_everyone().await {
                tracing::warn!("cannot look up people's groups: {problem}");
            }
            tokio::time::sleep(PERIOD).await;
        }
    }

    async fn refresh_everyone(&self) -> Result<(), Problem> {
        let (memberships, unknown) = self.look_up(self.track_named_groups().await?)?;
        for name in unknown {
            tracing::warn!("{}", unknown_group(&name));
        }
        self.save(memberships).await
    }
}

/// Returns the message about a group that cannot be found.
pub fn unknown_group(name: &str) -> String {
    let name = turno_model::text::shorten(name, 80);
    format!("the head finds no Unix group {name:?}; check the name, and the directory server")
}

fn find_ids(ids: &mut GroupIds) -> Result<(), LookupTimeout> {
    for (name, id) in ids.iter_mut().filter(|(_, id)| id.is_none()) {
        *id = groups::look_up(name)?.map(|group| group.id);
    }
    Ok(())
}

/// Returns those of the groups that the user is in, or `None` if the user cannot be found.
fn groups_of(
    user: &User,
    ids: &GroupIds,
    snapshot: &PolicySnapshot,
) -> Result<Option<Vec<String>>, LookupTimeout> {
    let Some(own_ids) = groups::ids_of(user)? else {
        return Ok(None);
    };
    let before = snapshot.person(user).map_or(&[][..], |it| &it.groups);
    let mut names = Vec::new();
    for (name, id) in ids {
        let mut is_member = id.is_some_and(|id| own_ids.contains(&id));
        if !is_member && before.contains(name) {
            is_member = groups::look_up(name)?.is_none_or(|group| {
                own_ids.contains(&group.id) || group.members.contains(&user.name)
            });
        }
        if is_member {
            names.push(name.clone());
        }
    }
    Ok(Some(names))
}
