//! Writes to all users, or to some of them.

use jiff::{SignedDuration, Timestamp};
use turno_model::announcement::{
    Announced, Announcement, Announcements, Audience, NewAnnouncement,
};
use turno_model::limits::{ANNOUNCEMENT_BYTES_MAX, FILTER_ITEMS_MAX};
use turno_model::problem::{Problem, ProblemKind};
use turno_model::text;
use turno_policy::{Action, Caller, PolicySnapshot, authorize, may};

use super::input::Input;
use super::shared::Dependencies;
use super::shared::announcements::current_announcements;
use super::shared::group_directory::GroupDirectory;
use crate::event_loop::Handle;
use crate::problems::refuse;

const DEFAULT_LIFETIME: SignedDuration = SignedDuration::from_hours(7 * 24);
const SUBJECT_BYTES_MAX: usize = 200;

/// The service for announcements.
pub struct Announcer {
    handle: Handle,
    groups: GroupDirectory,
}

impl Announcer {
    pub(super) fn new(dependencies: &Dependencies) -> Self {
        Self {
            handle: dependencies.handle.clone(),
            groups: dependencies.groups.clone(),
        }
    }

    /// Returns what is announced to the caller. Those who may announce get every announcement.
    pub fn list(&self, caller: &Caller) -> Result<Announcements, Problem> {
        authorize(caller, Action::SeeCluster)?;
        let reader = (!may(caller, Action::Announce)).then_some(&caller.user);
        Ok(current_announcements(&self.handle, reader))
    }

    /// Mails an announcement, and shows it until it expires.
    pub async fn announce(
        &self,
        caller: &Caller,
        request: impl Input<NewAnnouncement>,
    ) -> Result<Announced, Problem> {
        authorize(caller, Action::Announce)?;
        let request = request.await?;
        let dry_run = request.dry_run;
        let announcement = checked(request, caller, &self.handle.policy())?;
        let memberships = self
            .groups
            .look_up_existing(&announcement.audience.groups)?;

        let announced = self.handle.ask(move |state, now| {
            state.save_memberships(&memberships);
            let recipients = state.recipients(&announcement.audience, now).len();
            let id = if dry_run {
                None
            } else {
                Some(state.announce(announcement)?)
            };
            Ok(Announced { id, recipients })
        });
        let announced = announced.await?;
        self.groups.track_named_groups().await?;
        announced
    }

    /// Stops showing an announcement.
    pub async fn end(&self, caller: &Caller, id: u64) -> Result<(), Problem> {
        authorize(caller, Action::Announce)?;
        let current = current_announcements(&self.handle, None).announcements;
        if current.iter().all(|announcement| announcement.id != id) {
            return Err(ProblemKind::NotFound
                .with_detail(format!("announcement {id} has ended, or was never made")));
        }
        let by = caller.user.name.clone();
        self.handle
            .ask(move |state, _| state.end_announcement(id, &by))
            .await
    }
}

/// Returns the announcement that a request asks for, without an id.
fn checked(
    request: NewAnnouncement,
    caller: &Caller,
    snapshot: &PolicySnapshot,
) -> Result<Announcement, Problem> {
    if request.text.len() + request.subject.len() > ANNOUNCEMENT_BYTES_MAX {
        let limit = text::size(ANNOUNCEMENT_BYTES_MAX);
        return refuse(format!("an announcement has at most {limit}; shorten it"));
    }
    let mut body = text::printable_multiline(request.text.trim());
    let mut subject = text::one_line(&request.subject);
    if subject.is_empty() {
        subject = text::one_line(body.lines().next().unwrap_or_default());
    }
    if subject.is_empty() {
        return refuse("the announcement is empty; write what to announce");
    }
    if body.is_empty() {
        body.clone_from(&subject);
    }

    let at = Timestamp::now();
    let until = request.until.unwrap_or(at + DEFAULT_LIFETIME);
    if until <= at {
        return refuse("the announcement must end in the future");
    }
    check_audience(&request.audience, snapshot)?;
    Ok(Announcement {
        id: 0,
        subject: text::shorten(&subject, SUBJECT_BYTES_MAX).into_owned(),
        text: body,
        audience: request.audience,
        by: caller.user.name.clone(),
        at,
        until,
    })
}

/// Refuses a user, an account or a profile that does not exist.
fn check_audience(audience: &Audience, snapshot: &PolicySnapshot) -> Result<(), Problem> {
    let Audience {
        users,
        accounts,
        groups,
        profiles,
    } = audience;
    if users.len() + accounts.len() + groups.len() + profiles.len() > FILTER_ITEMS_MAX {
        return refuse(format!(
            "list up to {FILTER_ITEMS_MAX} users and accounts, each by its plain name"
        ));
    }
    let unknown = (users
        .iter()
        .find(|name| snapshot.person_named(name).is_none()))
    .or(accounts
        .iter()
        .find(|name| snapshot.scheduling.account(name).is_none()))
    .or(profiles
        .iter()
        .find(|name| !snapshot.policy.profiles.contains_key(*name)));
    match unknown {
        None => Ok(()),
        Some(name) => refuse(format!(
            "there is no user, account or profile {:?}; check the name",
            text::shorten(name, 80)
        )),
    }
}
