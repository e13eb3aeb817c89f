//! Records, corrects and removes a person's publications.

use jiff::Timestamp;
use turno_model::audit::{AuditEvent, AuditKind};
use turno_model::people::{PersonView, Publication, PublicationChange};
use turno_model::problem::{Problem, ProblemKind};
use turno_policy::{Action, Caller, authorize, people};

use super::{Edit, Users};
use crate::event_loop::state::sanctions::push_bounded;
use crate::problems::{refuse, refused};
use crate::services::input::Input;
use crate::services::shared::unix_users::unix_user;

const FIRST_YEAR: i16 = 1950;
/// A paper that is accepted may appear some years later.
const YEARS_AHEAD_MAX: i16 = 5;

impl Users {
    /// Adds a publication to a person's record, unless it is there already.
    pub async fn add_publication(
        &self,
        caller: &Caller,
        name: String,
        given: impl Input<Publication>,
    ) -> Result<PersonView, Problem> {
        let is_self = name == caller.user.name;
        authorize(caller, Action::EditPersonSettings { is_self })?;
        let publication = self.checked_publication(given.await?)?;

        let account = unix_user(&name);
        self.update(caller, name, move |state, Edit { name, by, .. }| {
            let mut person = state.person_or_account(name, account.as_ref())?;
            if person.publications.contains(&publication) {
                return Ok(());
            }
            let event = AuditEvent::new(AuditKind::Publication, by, describe(&publication));
            push_bounded(&mut person.publications, publication, "publications")?;
            state.record(event.with_user(name));
            state.save_people([person]);
            Ok(())
        })
        .await
    }

    /// Corrects or removes one of a person's publications.
    pub async fn change_publication(
        &self,
        caller: &Caller,
        name: String,
        change: impl Input<PublicationChange>,
    ) -> Result<PersonView, Problem> {
        let is_self = name == caller.user.name;
        authorize(caller, Action::EditPersonSettings { is_self })?;
        let PublicationChange { old, new } = change.await?;
        let new = new.map(|new| self.checked_publication(new)).transpose()?;

        self.update(caller, name, move |state, Edit { name, by, .. }| {
            let mut person = state.person(name)?;
            let Some(position) = person.publications.iter().position(|known| *known == old) else {
                return Err(ProblemKind::Conflict.with_detail(
                    "that publication was changed or removed since it was shown; read the list again",
                ));
            };
            if new.as_ref() == Some(&old) {
                return Ok(());
            }

            person.publications.remove(position);
            let removal = AuditEvent::new(AuditKind::PublicationRemoved, by, describe(&old));
            state.record(removal.with_user(name));
            if let Some(new) = new.filter(|new| !person.publications.contains(new)) {
                let addition = AuditEvent::new(AuditKind::Publication, by, describe(&new));
                state.record(addition.with_user(name));
                person.publications.insert(position, new);
            }
            state.save_people([person]);
            Ok(())
        })
        .await
    }

    fn checked_publication(&self, given: Publication) -> Result<Publication, Problem> {
        let title = people::check_line("the title", &given.title).map_err(refused)?;
        let title = title.ok_or_else(|| refused("give its title"))?;
        let link = people::check_line("the link", given.link.as_deref().unwrap_or_default())
            .map_err(refused)?;

        let last_year = self.handle.zone.to_datetime(Timestamp::now()).year() + YEARS_AHEAD_MAX;
        if let Some(year) = given.year
            && !i16::try_from(year).is_ok_and(|year| (FIRST_YEAR..=last_year).contains(&year))
        {
            return refuse(format!(
                "{year} cannot be the year of a publication; give one from {FIRST_YEAR} to {last_year}"
            ));
        }
        Ok(Publication {
            title,
            link,
            ..given
        })
    }
}

/// Describes a publication for the audit log.
fn describe(publication: &Publication) -> String {
    let parts = [
        Some(publication.title.clone()),
        publication.year.map(|year| year.to_string()),
        publication.link.clone(),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
