//! Selects the announcements that a user is shown.

use jiff::{SignedDuration, Timestamp};
use turno_desk::i18n::translate;
use turno_model::announcement::Announcements;
use turno_model::ids::User;

use crate::event_loop::Handle;
use crate::event_loop::state::announcements::maintenance_phrase;

/// How long before its start maintenance is shown.
const MAINTENANCE_NOTICE: SignedDuration = SignedDuration::from_hours(14 * 24);

/// Returns what is announced now to `reader`, or for `None` to anyone.
pub fn current_announcements(handle: &Handle, reader: Option<&User>) -> Announcements {
    let now = Timestamp::now();
    let mut current = Announcements::clone(&handle.announcements());
    current.announcements.retain(|it| now < it.until);
    current
        .maintenance
        .retain(|it| it.start <= now + MAINTENANCE_NOTICE);

    if let Some(user) = reader {
        let snapshot = handle.policy();
        let profile = snapshot.profile(snapshot.person(user));
        let settings = &snapshot.scheduling;
        current
            .announcements
            .retain(|it| it.audience.includes(&user.name, profile, settings));
        for announcement in &mut current.announcements {
            announcement
                .audience
                .users
                .retain(|name| *name == user.name);
        }
    }
    current
}

/// Returns a line for each thing that is announced to the user, in their language.
pub fn announcement_lines(handle: &Handle, user: &User) -> Vec<String> {
    let current = current_announcements(handle, Some(user));
    let desk = handle.desk();
    let snapshot = handle.policy();
    let translator = desk.composer.translator_for(&snapshot, &user.name);

    let mut lines = Vec::new();
    for maintenance in &current.maintenance {
        lines.push(translator.translate(&maintenance_phrase(maintenance, &handle.zone)));
    }
    for announcement in current.announcements {
        if announcement.text == announcement.subject {
            lines.push(announcement.subject);
        } else {
            let subject = announcement.subject;
            lines.push(translate!(translator, "announcement-has-more", subject));
        }
    }
    lines
}
