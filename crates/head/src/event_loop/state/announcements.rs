//! Announcements to users: those that the staff write, and those about maintenance.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use turno_desk::i18n::{Phrase, phrase};
use turno_model::announcement::{Announcement, Announcements, Audience};
use turno_model::audit::{AuditEvent, AuditKind};
use turno_model::job::Job;
use turno_model::limits::ANNOUNCEMENTS_MAX;
use turno_model::people::AccessStatus;
use turno_model::problem::{Problem, ProblemKind};
use turno_model::reservation::Reservation;
use turno_model::text;
use turno_slurm::hostlist;

use super::State;

/// The name under which the [`AnnouncementBoard`] is stored.
pub const ANNOUNCEMENTS_MEMO: &str = "announcements";

const PAGE: &str = "/announcements";

/// The stored announcements. Those that have expired are dropped when another is made.
#[derive(Default, Serialize, Deserialize)]
pub struct AnnouncementBoard {
    last_id: u64,
    all: Vec<Announcement>,
}

impl State {
    /// Returns all stored announcements and all maintenance, whatever their times.
    pub fn announcements(&self) -> Announcements {
        let reservations = self.cluster.reservations().iter();
        Announcements {
            announcements: self.governance.announcements.all.clone(),
            maintenance: reservations.filter(|it| it.maintenance).cloned().collect(),
        }
    }

    /// Returns the people in the audience who may use the cluster.
    pub fn recipients(&self, audience: &Audience, now: Timestamp) -> Vec<String> {
        let snapshot = self.policy();
        let mut names = Vec::new();
        for person in snapshot.people.values() {
            let is_user = matches!(
                person.status,
                AccessStatus::Registered | AccessStatus::Enrolled
            );
            let profile = snapshot.profile(Some(person));
            if is_user
                && person.is_in_good_standing(now)
                && audience.includes(&person.name, profile, &snapshot.scheduling)
            {
                names.push(person.name.clone());
            }
        }
        names
    }

    /// Stores and mails an announcement, and returns the id that it gets. One that repeats a
    /// current announcement is refused, so that nobody gets it twice.
    pub fn announce(&mut self, mut new: Announcement) -> Result<u64, Problem> {
        let board = &mut self.governance.announcements;
        board.all.retain(|old| old.until > new.at);
        let is_same = |old: &&Announcement| {
            (&old.subject, &old.text, &old.audience) == (&new.subject, &new.text, &new.audience)
        };
        if let Some(Announcement { id, .. }) = board.all.iter().find(is_same) {
            return Err(ProblemKind::Conflict.with_detail(format!(
                "announcement {id} says the same; end it first, to send it again"
            )));
        }
        if board.all.len() >= ANNOUNCEMENTS_MAX {
            return Err(ProblemKind::TooMany.with_detail(format!(
                "there are {ANNOUNCEMENTS_MAX} announcements, which is the limit; end some"
            )));
        }
        board.last_id += 1;
        new.id = board.last_id;
        board.all.push(new.clone());
        self.store_announcements();

        let mail = phrase!(
            "note-announcement",
            subject = new.subject,
            text = new.text,
            by = new.by
        );
        let count = self.mail_audience(&new.audience, &mail, new.at);
        let detail = format!("{} to {count}: {}", new.id, new.subject);
        self.record(AuditEvent::new(AuditKind::Announced, &new.by, detail));
        Ok(new.id)
    }

    /// Stops showing an announcement.
    pub fn end_announcement(&mut self, id: u64, by: &str) {
        self.governance.announcements.all.retain(|old| old.id != id);
        self.store_announcements();
        self.record(AuditEvent::new(AuditKind::AnnouncementEnded, by, id));
    }

    /// Tells all users that maintenance is planned, has moved, or is off. `old` and `new` are a
    /// reservation before and after a change.
    pub fn announce_maintenance(
        &mut self,
        old: Option<&Reservation>,
        new: Option<&Reservation>,
        now: Timestamp,
    ) {
        let zone = self.cluster.zone();
        let describe = |reservation: Option<&Reservation>| {
            let maintenance = reservation.filter(|reservation| reservation.maintenance)?;
            Some(maintenance_phrase(maintenance, zone))
        };
        let mail = match (describe(old), describe(new), old) {
            (before, Some(after), _) if before.as_ref() != Some(&after) => after,
            (Some(_), None, Some(old)) if old.is_active(now) => {
                phrase!("note-maintenance-over", nodes = hostlist::fold(&old.nodes))
            }
            (Some(_), None, Some(old)) => {
                phrase!(
                    "note-maintenance-off",
                    start = text::minute(old.start, zone)
                )
            }
            _ => return,
        };
        self.mail_audience(&Audience::default(), &mail, now);
    }

    /// Returns a warning for each reservation that a running job would reach with this time limit.
    pub fn reservation_warnings(&self, job: &Job, limit_s: Option<u64>) -> Vec<String> {
        let warn = |reservation: &Reservation| {
            let label = job.label();
            let name = &reservation.name;
            let start = text::minute(reservation.start, self.cluster.zone());
            if reservation.maintenance {
                format!("job {label} may now run into the maintenance {name}, which begins {start}")
            } else {
                format!("job {label} may now run into the reservation {name}, which begins {start}")
            }
        };
        let reached = self.cluster.reservations_reached(job, limit_s);
        reached.into_iter().map(warn).collect()
    }

    fn mail_audience(&mut self, audience: &Audience, mail: &Phrase, now: Timestamp) -> usize {
        let recipients = self.recipients(audience, now);
        for user in &recipients {
            self.mail(user, mail.clone(), PAGE);
        }
        recipients.len()
    }

    fn store_announcements(&mut self) {
        let board = serde_json::json!(self.governance.announcements);
        self.governance
            .changes
            .memos
            .insert(ANNOUNCEMENTS_MEMO, board);
    }
}

/// Returns the message that says when and where there is maintenance.
pub fn maintenance_phrase(reservation: &Reservation, zone: &jiff::tz::TimeZone) -> Phrase {
    let nodes = hostlist::fold(&reservation.nodes);
    let start = text::minute(reservation.start, zone);
    match reservation.end {
        Some(end) => phrase!(
            "note-maintenance",
            nodes,
            start,
            end = text::minute(end, zone)
        ),
        None => phrase!("note-maintenance-open", nodes, start),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_record_keeps_its_format() {
        let recorded = include_str!("../../../../../tests/formats/database.tsv");
        turno_testing::assert_recorded_value::<AnnouncementBoard>(recorded, "announcements");
    }
}
