//! What sponsors, admins and members do with classes. Importing members is in `import`.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use turno_model::limits::RUNNING_CLASSES_PER_SPONSOR_MAX;
use turno_model::people::{
    Class, ClassChange, ClassMember, ClassView, MemberStanding, PersonChange,
};
use turno_model::problem::{Problem, ProblemKind};
use turno_policy::{Action, Caller, PolicySnapshot, authorize, may, people};
use turno_store::ReportQuery;

use super::Users;
use crate::event_loop::state::classes::{find_class, running_class};
use crate::problems::{refuse, refused};
use crate::services::input::Input;

/// How far ahead a sponsor may put a class's end.
const SPONSORED_DURATION_MAX: SignedDuration = SignedDuration::from_hours(2 * 366 * 24);

/// Returns the action of changing this class.
pub(super) fn manage(caller: &Caller, class: &Class) -> Action<'static> {
    Action::ManageClass {
        is_sponsor: class.sponsor == caller.user.name,
    }
}

/// Returns the action of seeing all members of this class.
fn see_members(caller: &Caller, class: &Class) -> Action<'static> {
    Action::SeePerson {
        is_self: false,
        is_sponsor: class.sponsor == caller.user.name,
    }
}

/// Returns the class as the caller may see it, without its usage.
fn view_of(caller: &Caller, class: &Class) -> Result<ClassView, Problem> {
    let mut class = class.clone();
    if !may(caller, see_members(caller, &class)) {
        class.members.retain(|name, _| *name == caller.user.name);
        if class.members.is_empty() {
            return Err(ProblemKind::Forbidden
                .with_detail("only its sponsor, its members and the staff may see a class"));
        }
    }
    Ok(ClassView {
        may_manage: may(caller, manage(caller, &class)),
        class,
        people: Vec::new(),
        warnings: Vec::new(),
    })
}

impl Users {
    /// Returns the classes that the caller sponsors or is in. The staff get all.
    pub fn classes(&self, caller: &Caller) -> Vec<ClassView> {
        let snapshot = self.handle.policy();
        let classes = snapshot.classes.values();
        classes.flat_map(|class| view_of(caller, class)).collect()
    }

    /// Returns a class, with what each member that the caller may see has used.
    pub async fn class(&self, caller: &Caller, name: &str) -> Result<ClassView, Problem> {
        let snapshot = self.handle.policy();
        let class = find_class(&snapshot, name)?;
        let mut view = view_of(caller, class)?;
        let mut query = ReportQuery {
            by_user: true,
            accounts: vec![name.to_owned()],
            ..ReportQuery::total(class.created, Timestamp::now())
        };
        if !may(caller, see_members(caller, class)) {
            query.users = vec![caller.user.name.clone()];
        }

        let mut people = BTreeMap::new();
        for name in view.class.members.keys() {
            people.insert(name.clone(), member(class, name, &snapshot));
        }
        for row in self.reports.run(&query).await? {
            let name = row.user.unwrap_or_default();
            let member = people.entry(name.clone()).or_default();
            member.name = name;
            member.jobs = row.jobs;
            member.cpu_hours = row.cpu_hours;
            member.gpu_hours = row.gpu_hours;
        }
        view.people = people.into_values().collect();
        Ok(view)
    }

    /// Creates a class.
    pub async fn add_class(
        &self,
        caller: &Caller,
        change: impl Input<ClassChange>,
    ) -> Result<ClassView, Problem> {
        authorize(caller, Action::ManageClass { is_sponsor: true })?;
        let change = change.await?;
        let Some(name) = change.name.clone().filter(|_| change.ends.is_some()) else {
            return refuse("a class needs a name and a last day");
        };
        let (author, class_name) = (caller.clone(), name.clone());
        let added = self.handle.ask(move |state, now| {
            let snapshot = state.policy();
            let policy = &snapshot.policy;
            let start = Class {
                title: class_name.clone(),
                name: class_name,
                sponsor: author.user.name.clone(),
                profile: policy
                    .class_profile
                    .clone()
                    .or(policy.default_profile.clone()),
                created: now,
                ends: now,
                has_ended: true,
                members: BTreeMap::new(),
            };
            let class = changed(start, &change, &author, snapshot, now)?;
            state.add_class(class, &author.user.name, now)
        });
        added.await??;
        self.class(caller, &name).await
    }

    /// Changes a class. A new last day starts one that has ended again.
    pub async fn change_class(
        &self,
        caller: &Caller,
        name: String,
        change: impl Input<ClassChange>,
    ) -> Result<ClassView, Problem> {
        self.authorize_for_class(caller, &name)?;
        let change = change.await?;
        if change.name.is_some() || change == ClassChange::default() {
            return refuse("give a class's new title, last day, sponsor or profile");
        }
        let author = caller.clone();
        self.edit_class(caller, name, move |snapshot, name, now| {
            changed(
                find_class(snapshot, name)?.clone(),
                &change,
                &author,
                snapshot,
                now,
            )
        })
        .await
    }

    /// Ends a class now.
    pub async fn end_class(&self, caller: &Caller, name: String) -> Result<ClassView, Problem> {
        self.authorize_for_class(caller, &name)?;
        self.edit_class(caller, name, |snapshot, name, now| {
            Ok(running_class(snapshot, name)?.ended_at(now))
        })
        .await
    }

    /// Accepts the caller's invitation to a class.
    pub async fn join_class(&self, caller: &Caller, name: String) -> Result<ClassView, Problem> {
        authorize(caller, Action::ActForOneself)?;
        let user = caller.user.name.clone();
        self.edit_class(caller, name, move |snapshot, name, now| {
            let mut class = running_class(snapshot, name)?.clone();
            let Some(joined) = class.members.get_mut(&user) else {
                return Err(ProblemKind::Forbidden.with_detail(format!(
                    "you are not invited to the class {name}; ask its sponsor"
                )));
            };
            joined.get_or_insert(now);
            Ok(class)
        })
        .await
    }

    /// Takes someone out of a class. Members may do that for themselves.
    pub async fn remove_from_class(
        &self,
        caller: &Caller,
        name: String,
        user: String,
    ) -> Result<(), Problem> {
        if user != caller.user.name {
            self.authorize_for_class(caller, &name)?;
        }
        let by = caller.user.name.clone();
        let removed = self.handle.ask(move |state, now| {
            let mut class = running_class(state.policy(), &name)?.clone();
            if class.members.remove(&user).is_none() {
                let user = turno_model::text::shorten(&user, 80);
                return Err(
                    ProblemKind::NotFound.with_detail(format!("{user} is not in the class {name}"))
                );
            }
            state.save_class(class, &by, now);
            Ok(())
        });
        removed.await?
    }

    pub(super) fn authorize_for_class(&self, caller: &Caller, name: &str) -> Result<(), Problem> {
        authorize(caller, Action::ManageClass { is_sponsor: true })?;
        let snapshot = self.handle.policy();
        authorize(caller, manage(caller, find_class(&snapshot, name)?))
    }

    /// Stores the class that an authorised `edit` returns, and shows it.
    async fn edit_class(
        &self,
        caller: &Caller,
        name: String,
        edit: impl FnOnce(&PolicySnapshot, &str, Timestamp) -> Result<Class, Problem> + Send + 'static,
    ) -> Result<ClassView, Problem> {
        let (by, edited) = (caller.user.name.clone(), name.clone());
        let saved = self.handle.ask(move |state, now| {
            let class = edit(state.policy(), &edited, now)?;
            state.save_class(class, &by, now);
            Ok::<_, Problem>(())
        });
        saved.await??;
        self.class(caller, &name).await
    }
}

fn member(class: &Class, name: &str, snapshot: &PolicySnapshot) -> ClassMember {
    let person = snapshot.person_named(name).cloned().unwrap_or_default();
    let standing = if class.has_ended {
        MemberStanding::Former
    } else if class.joined(name).is_none() {
        MemberStanding::Invited
    } else if person.uid.is_none() {
        MemberStanding::NoAccount
    } else if person.is_unclaimed {
        MemberStanding::Welcomed
    } else {
        MemberStanding::Member
    };
    // An invitation alone must not reveal a person's details.
    let is_shown = class.members[name].is_some();
    ClassMember {
        name: name.to_owned(),
        full_name: person.full_name.filter(|_| is_shown),
        email: person.email.filter(|_| is_shown),
        standing,
        ..ClassMember::default()
    }
}

/// Returns the class with the change applied, if the caller may make it.
fn changed(
    mut class: Class,
    change: &ClassChange,
    caller: &Caller,
    snapshot: &PolicySnapshot,
    now: Timestamp,
) -> Result<Class, Problem> {
    let is_admin = may(caller, Action::ManagePeople);
    let was_running = !class.has_ended;
    // A class gives its people these fields, so they are checked as a person's are.
    let as_person = PersonChange {
        purpose: change.title.clone(),
        expires: change.ends.clone(),
        profile: change.profile.clone(),
        ..PersonChange::default()
    };
    let fields =
        people::apply(Default::default(), &as_person, snapshot, &snapshot.zone).map_err(refused)?;
    class.title = fields.purpose.unwrap_or(class.title);

    let profile = fields.profile.or(class.profile.clone());
    let sponsor = change.sponsor.clone().unwrap_or(class.sponsor.clone());
    if (&profile, &sponsor) != (&class.profile, &class.sponsor) && !is_admin {
        return Err(ProblemKind::Forbidden
            .with_detail("only an admin may choose a class's sponsor or profile"));
    }
    (class.profile, class.sponsor) = (profile, sponsor);
    if !snapshot.is_sponsor(&class.sponsor, now) {
        return refuse(format!(
            "{} cannot sponsor a class; name an active user with the role sponsor",
            turno_model::text::shorten(&class.sponsor, 80)
        ));
    }
    if class.profile.is_none() && !snapshot.policy.profiles.is_empty() {
        return refuse("the policy gives classes no profile; ask an admin to set class_profile");
    }

    if change.ends.is_some() {
        let Some(ends) = fields.expires.filter(|ends| *ends > now) else {
            return refuse("a class's last day must be in the future");
        };
        if !is_admin && ends > now + SPONSORED_DURATION_MAX {
            return refuse("only an admin may let a class run for more than two years");
        }
        (class.ends, class.has_ended) = (ends, false);
    }
    let is_running_for_sponsor =
        |other: &&std::sync::Arc<Class>| !other.has_ended && other.sponsor == class.sponsor;
    let running = snapshot.classes.values().filter(is_running_for_sponsor);
    if !was_running && !class.has_ended && running.count() >= RUNNING_CLASSES_PER_SPONSOR_MAX {
        return refuse(format!(
            "a sponsor has at most {RUNNING_CLASSES_PER_SPONSOR_MAX} classes at a time; end some"
        ));
    }
    Ok(class)
}
