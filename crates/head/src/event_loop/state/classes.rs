//! Creates, changes and ends classes, and keeps their members' access in step with them.

use std::sync::Arc;

use jiff::Timestamp;
use turno_desk::i18n::phrase;
use turno_model::audit::{AuditEvent, AuditKind, SYSTEM_ACTOR};
use turno_model::people::{AccountRecord, Class};
use turno_model::problem::{Problem, ProblemKind};
use turno_model::text;
use turno_policy::PolicySnapshot;

use super::State;

/// Returns the class with this name.
pub fn find_class<'a>(snapshot: &'a PolicySnapshot, name: &str) -> Result<&'a Class, Problem> {
    snapshot.classes.get(name).map(Arc::as_ref).ok_or_else(|| {
        ProblemKind::NotFound.with_detail(format!(
            "there is no class {:?}; `turno class list` shows them",
            text::shorten(name, 80)
        ))
    })
}

/// Returns the class with this name, unless it has ended.
pub fn running_class<'a>(snapshot: &'a PolicySnapshot, name: &str) -> Result<&'a Class, Problem> {
    let class = find_class(snapshot, name)?;
    if class.has_ended {
        return Err(ProblemKind::Conflict.with_detail(format!(
            "the class {name} has ended; give it a new last day to start it again"
        )));
    }
    Ok(class)
}

fn page_of(class: &Class) -> String {
    format!("/classes/{}", class.name)
}

impl State {
    /// Creates a class, with an account below its sponsor's.
    pub fn add_class(&mut self, class: Class, by: &str, now: Timestamp) -> Result<(), Problem> {
        let snapshot = self.policy();
        let name = &class.name;
        // Students would confuse two names that differ only in case.
        let mut accounts = snapshot.scheduling.accounts.iter().map(|it| &it.name);
        if let Some(name) = accounts.find(|other| other.eq_ignore_ascii_case(name)) {
            return Err(ProblemKind::Conflict.with_detail(format!(
                "there is a class or an account {name} already; choose another name"
            )));
        }
        let parent = snapshot
            .scheduling
            .accounts_of(&class.sponsor)
            .map(|account| account.name.clone())
            .find(|name| !snapshot.classes.contains_key(name));
        let account = AccountRecord {
            parent,
            shares: None,
        };
        self.put_account(by, name.clone(), account)?;
        self.save_class(class, by, now);
        Ok(())
    }

    /// Stores and audits a changed class, tells those whom it concerns, and moves the end of its
    /// members' access.
    pub fn save_class(&mut self, class: Class, by: &str, now: Timestamp) {
        let before = self.policy().classes.get(&class.name).cloned();
        if before.as_deref() == Some(&class) {
            return;
        }
        self.audit_class(before.as_deref(), &class, by);
        self.governance.changes.accounts.insert(class.name.clone());
        let classes = &mut Arc::make_mut(&mut self.policy).classes;
        classes.insert(class.name.clone(), Arc::new(class.clone()));

        let mut concerned = class.members.clone();
        concerned.extend(before.iter().flat_map(|before| before.members.clone()));
        self.update_class_access(concerned.keys(), by, now);
        self.refresh_accounts();
        for user in concerned.keys() {
            self.tell_member(before.as_deref(), &class, user, by, now);
        }
    }

    /// Ends the classes whose last day is over.
    pub fn end_due_classes(&mut self, now: Timestamp) {
        for class in self.policy().clone().classes.values() {
            if !class.has_ended && class.ends <= now {
                self.save_class(class.ended_at(now), SYSTEM_ACTOR, now);
            }
        }
    }

    fn audit_class(&mut self, before: Option<&Class>, class: &Class, by: &str) {
        let name = &class.name;
        if class.has_ended && before.is_some_and(|before| !before.has_ended) {
            return self.record(AuditEvent::new(AuditKind::ClassEnded, by, name));
        }

        let mut detail = format!(
            "{name}: sponsor={} ends={}",
            class.sponsor,
            self.end_time(class.ends)
        );
        let old_members = before.map(|before| &before.members);
        for (user, joined) in &class.members {
            if old_members.and_then(|old| old.get(user)) != Some(joined) {
                let mark = if joined.is_some() { '+' } else { '?' };
                detail += &format!(" {mark}{user}");
            }
        }
        for user in old_members.into_iter().flat_map(|old| old.keys()) {
            if !class.members.contains_key(user) {
                detail += &format!(" -{user}");
            }
        }
        self.record(AuditEvent::new(AuditKind::ClassChanged, by, detail));
    }

    /// Lets the access of those who have it only through classes last until their last class ends.
    fn update_class_access<'a>(
        &mut self,
        users: impl Iterator<Item = &'a String>,
        by: &str,
        now: Timestamp,
    ) {
        let snapshot = self.policy().clone();
        let mut changed = Vec::new();
        for person in users.filter_map(|user| snapshot.person_named(user)) {
            if !person.has_class_access {
                continue;
            }
            let mut person = person.clone();
            let classes = snapshot.classes.values();
            let last = classes
                .filter(|class| class.joined(&person.name).is_some())
                .max_by_key(|class| class.ends);
            match last {
                Some(class) => {
                    person.expires = Some(class.ends);
                    person.sponsor = Some(class.sponsor.clone());
                    person.profile.clone_from(&class.profile);
                }
                None => person.expires = Some(person.expires.map_or(now, |end| end.min(now))),
            }
            changed.push(person);
        }
        self.register(changed, by, None);
    }

    /// Mails a user if they have been invited or added, or are no longer in the class.
    fn tell_member(
        &mut self,
        before: Option<&Class>,
        class: &Class,
        user: &str,
        by: &str,
        now: Timestamp,
    ) {
        let Some(person) = self.policy().person_named(user) else {
            return;
        };
        let name = &class.name;
        let title = &class.title;
        let sponsor = &class.sponsor;
        let was_member = before.is_some_and(|before| before.joined(user).is_some());
        let is_member = class.joined(user).is_some();
        let has_new_sponsor = before.is_some_and(|before| before.sponsor != *sponsor);
        let is_newly_listed = before.is_none_or(|before| !before.members.contains_key(user));

        let text = if was_member && !is_member && person.has_expired(now) {
            let text = phrase!("note-class-access-over", name, title);
            self.cancel_waiting_jobs(user, by, now);
            text
        } else if person.awaits_welcome {
            return;
        } else if was_member && !is_member {
            phrase!("note-class-over", name, title)
        } else if is_member && (!was_member || has_new_sponsor) {
            let until = self.end_time(class.ends);
            phrase!("note-class-member", name, title, sponsor, until)
        } else if !is_member && is_newly_listed {
            phrase!("note-class-invited", name, title, sponsor)
        } else {
            return;
        };
        self.mail(user, text, page_of(class));
    }

    /// Cancels the jobs that could never start, now that their owner's access is over.
    fn cancel_waiting_jobs(&mut self, user: &str, by: &str, now: Timestamp) {
        let waiting = self
            .cluster
            .jobs_of(user)
            .filter(|job| job.running().is_none());
        for id in Vec::from_iter(waiting.map(|job| job.id)) {
            self.cluster.cancel(id, None, by, now);
        }
    }
}
