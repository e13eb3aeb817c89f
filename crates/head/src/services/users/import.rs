//! Registers people: one, a list, or the members of a class.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use turno_model::ids::{Uid, User};
use turno_model::limits::{CLASS_MEMBERS_MAX, PEOPLE_MAX};
use turno_model::people::{
    AccessStatus, Class, Import, Imported, Person, PersonChange, PersonView,
};
use turno_model::policy::Requirement;
use turno_model::problem::{Problem, ProblemKind};
use turno_policy::{Action, Caller, PolicySnapshot, authorize, may, people};
use turno_sys::accounts;

use super::Users;
use super::addresses::{confirmation_warnings, may_confirm, track_confirmation};
use crate::event_loop::State;
use crate::event_loop::state::classes::running_class;
use crate::event_loop::state::people::check_people_fit;
use crate::problems::{refuse, refused};
use crate::services::input::Input;
use crate::services::shared::unix_users::uid_of;

/// What an import does with someone who is registered already.
#[derive(Clone, Copy, PartialEq)]
enum KnownPeople {
    Change,
    /// It fails, unless nothing would change.
    Refuse,
}

/// Each listed person's Unix account, if there is one, and their row.
type Rows = BTreeMap<String, (Option<Uid>, PersonChange)>;

impl Users {
    /// Registers one person. Someone who is registered already is refused, unless nothing would
    /// change.
    pub async fn add(
        self: &Arc<Self>,
        caller: &Caller,
        person: impl Input<PersonChange>,
    ) -> Result<PersonView, Problem> {
        authorize(caller, Action::ManagePeople)?;
        let person = person.await?;
        let name = person.name.clone().unwrap_or_default();
        let import = Import {
            people: vec![person],
            // Only someone whose account is made now needs to be told of it.
            no_mail: self.handle.config().create_account.is_none() || uid_of(&name).is_some(),
            ..Import::default()
        };
        let result = self.run_import(caller, import, None, KnownPeople::Refuse);
        let result = result.await?;
        let mut view = self.show(caller, name).await?;
        if !result.without_account.is_empty() {
            view.warnings.extend(result.warnings.into_iter().last());
        }
        Ok(view)
    }

    /// Registers or changes many people at once.
    pub async fn import(
        self: &Arc<Self>,
        caller: &Caller,
        import: impl Input<Import>,
    ) -> Result<Imported, Problem> {
        authorize(caller, Action::ManagePeople)?;
        self.run_import(caller, import.await?, None, KnownPeople::Change)
            .await
    }

    /// Adds people to a class, and registers those who have no access yet.
    pub async fn import_class(
        self: &Arc<Self>,
        caller: &Caller,
        class: String,
        import: impl Input<Import>,
    ) -> Result<Imported, Problem> {
        self.authorize_for_class(caller, &class)?;
        self.run_import(caller, import.await?, Some(class), KnownPeople::Change)
            .await
    }

    /// Registers everyone or nobody. Then it makes their accounts and welcomes them, one by one.
    async fn run_import(
        self: &Arc<Self>,
        caller: &Caller,
        import: Import,
        class: Option<String>,
        known: KnownPeople,
    ) -> Result<Imported, Problem> {
        if class.is_some() {
            check_class_size(import.people.len())?;
        }
        let rows = rows_by_name(import.people)?;
        for (name, (uid, _)) in &rows {
            // Someone whom a Unix group gives access must not be taken for a newcomer.
            if let (Some(_), &Some(uid)) = (&class, uid) {
                let name = name.clone();
                self.groups.refresh(&User { uid, name }).await;
            }
        }

        let plan = Plan {
            caller: caller.clone(),
            class,
            known,
            dry_run: import.dry_run,
            welcomes: !import.no_mail,
        };
        let by = caller.user.name.clone();
        let users = self.clone();
        // A task of its own goes on to the end even if the command is interrupted.
        let task = tokio::spawn(async move {
            let registered = users
                .handle
                .ask(move |state, now| plan.carry_out(rows, state, now));
            let (mut result, names) = registered.await??;
            if !import.dry_run {
                users.provision(names, &by, &mut result).await?;
            }
            let config = users.handle.config();
            if !result.without_account.is_empty() && config.create_account.is_none() {
                result.warnings.push(
                    "turno makes no Unix accounts here; an admin must make them, or set \
                     `create_account` and repeat this"
                        .to_owned(),
                );
            }
            let snapshot = users.handle.policy();
            if !import.dry_run {
                let listed = result.added.iter().chain(&result.changed);
                let people = listed.filter_map(|name| snapshot.person_named(name));
                let unconfirmed = Vec::from_iter(people.flat_map(confirmation_warnings));
                result.warnings.splice(..0, unconfirmed);
            }
            Ok(result)
        });
        task.await.map_err(|_| Problem::database_unavailable())?
    }
}

fn rows_by_name(changes: Vec<PersonChange>) -> Result<Rows, Problem> {
    let mut rows = Rows::new();
    for change in changes.into_iter().take(PEOPLE_MAX + 1) {
        let name = change
            .name
            .clone()
            .ok_or_else(|| refused("each person needs a name"))?;
        people::check_name(&name).map_err(refused)?;
        if rows.insert(name.clone(), (uid_of(&name), change)).is_some() {
            return Err(refused(format!("{name} is listed twice; keep one")));
        }
    }
    Ok(rows)
}

fn check_class_size(members: usize) -> Result<(), Problem> {
    if members > CLASS_MEMBERS_MAX {
        return refuse(format!(
            "a class has at most {CLASS_MEMBERS_MAX} members; split it"
        ));
    }
    Ok(())
}

/// How an import is to be done.
struct Plan {
    caller: Caller,
    class: Option<String>,
    known: KnownPeople,
    dry_run: bool,
    welcomes: bool,
}

impl Plan {
    /// Stores the records. Also returns the people who may need an account or a welcome.
    fn carry_out(
        &self,
        rows: Rows,
        state: &mut State,
        now: Timestamp,
    ) -> Result<(Imported, Vec<String>), Problem> {
        let snapshot = state.policy().clone();
        let mut importer = Importer {
            plan: self,
            snapshot: &snapshot,
            can_create: state.desk.config.create_account.is_some(),
            now,
            summary: Imported::default(),
            changed: Vec::new(),
            registered: Vec::new(),
        };
        let class = self
            .class
            .as_ref()
            .map(|name| running_class(&snapshot, name));
        let mut class = class.transpose()?.cloned();
        for (name, (uid, change)) in rows {
            match &mut class {
                Some(class) => importer.add_to_class(class, name, uid, change)?,
                None => importer.add(name, uid, &change, false)?,
            }
        }
        check_people_fit(&snapshot, &importer.changed, now)?;
        check_class_size(class.as_ref().map_or(0, |class| class.members.len()))?;

        if !self.dry_run {
            let by = &self.caller.user.name;
            state.register(importer.changed, by, None);
            if let Some(class) = class {
                state.save_class(class, by, now);
            }
        }
        Ok((importer.summary, importer.registered))
    }
}

/// Works out the records that an import would write.
struct Importer<'a> {
    plan: &'a Plan,
    snapshot: &'a PolicySnapshot,
    /// Whether the site has a command that makes Unix accounts.
    can_create: bool,
    now: Timestamp,
    summary: Imported,
    changed: Vec<Person>,
    /// The people whose records the import is responsible for, changed or not.
    registered: Vec<String>,
}

impl Importer<'_> {
    /// Adds one person to a class.
    ///
    /// A sponsor may not change the record of someone who has access without the class, nor read
    /// their jobs unasked. So such a person is only invited.
    fn add_to_class(
        &mut self,
        class: &mut Class,
        name: String,
        uid: Option<Uid>,
        row: PersonChange,
    ) -> Result<(), Problem> {
        let is_admin = may(&self.plan.caller, Action::ManagePeople);
        check_class_row(class, &name, uid, &row)?;
        let before = self.snapshot.person_named(&name);
        let must_register =
            self.snapshot.lacking(before, self.now) == Some(Requirement::Registration);
        let is_newcomer = match before.map(|person| person.status) {
            Some(AccessStatus::Registered) => false,
            Some(AccessStatus::Enrolled) => must_register,
            Some(_) => true,
            // Under an open policy, a Unix account alone gives access.
            None => uid.is_none() || must_register || is_admin,
        };
        if !is_admin && before.is_some_and(|person| person.status == AccessStatus::Declined) {
            return refuse(format!(
                "a request of {name} was declined; ask an admin, or take them off the list"
            ));
        }

        let is_student = is_newcomer || before.is_some_and(|person| person.has_class_access);
        let is_own = before.is_some_and(|it| it.sponsor.as_ref() == Some(&class.sponsor));
        let was_listed = class.members.get(&name).copied();
        let joined = class.members.entry(name.clone()).or_default();
        if is_student || is_admin {
            joined.get_or_insert(self.now);
        }
        let joined = *joined;

        if is_newcomer {
            let change = PersonChange {
                purpose: row.purpose.clone().or(Some(class.title.clone())),
                sponsor: Some(class.sponsor.clone()),
                profile: class.profile.clone(),
                expires: Some(class.ends.to_string()),
                ..row
            };
            return self.add(name, uid, &change, true);
        }
        let may_correct = is_student && is_own && before.is_some_and(Person::is_unused);
        if may_correct && was_listed.is_some() {
            return self.add(name, uid, &row, true);
        }

        let is_other = |given: &Option<String>, known: Option<&String>| {
            let given = given.as_ref().filter(|given| !given.trim().is_empty());
            given.is_some_and(|it| known.is_none_or(|known| !known.eq_ignore_ascii_case(it.trim())))
        };
        if is_other(&row.email, before.and_then(|person| person.email.as_ref())) {
            self.summary.warnings.push(format!(
                "{name} is a user already and keeps their own address; check that it is the same person"
            ));
        }
        match joined {
            _ if was_listed == Some(joined) => self.summary.unchanged += 1,
            Some(_) => self.summary.changed.push(name),
            None => self.summary.invited.push(name),
        }
        Ok(())
    }

    /// Adds one person. `uid` is that of the Unix account of their name, if there is one.
    fn add(
        &mut self,
        name: String,
        uid: Option<Uid>,
        change: &PersonChange,
        has_class_access: bool,
    ) -> Result<(), Problem> {
        let before = self.snapshot.person_named(&name);
        let registered = before.filter(|before| before.status == AccessStatus::Registered);
        let base = self.base_record(&name, uid)?;
        let mut person = people::apply(base, change, self.snapshot, &self.snapshot.zone)
            .map_err(|cause| refused(format!("{name}: {cause}")))?;
        person.has_class_access |= has_class_access;
        if self.plan.known == KnownPeople::Refuse
            && let Some(before) = registered
        {
            let with_old_uid = Person {
                uid: before.uid,
                ..person.clone()
            };
            if *before != with_old_uid {
                return Err(ProblemKind::Conflict.with_detail(format!(
                    "{name} is registered already; choose another name, or change that person \
                     with `turno user set {name}`"
                )));
            }
        }

        // A mistyped address can be corrected for as long as nobody has used the account.
        let confirms = person.is_unclaimed || may_confirm(&self.plan.caller, &name, self.snapshot);
        track_confirmation(before, &mut person, change, confirms);
        let needs_welcome =
            registered.is_none_or(|before| before.is_unused() && before.email != person.email);
        if person.has_expired(self.now) {
            let warning = format!("the last day of {name} is past");
            self.summary.warnings.push(warning);
        } else {
            person.awaits_welcome |= needs_welcome && self.plan.welcomes;
            self.registered.push(name.clone());
        }
        if self.plan.dry_run {
            self.predict(&person);
        }

        match registered {
            Some(before) if *before == person => self.summary.unchanged += 1,
            Some(_) => self.summary.changed.push(name),
            None => self.summary.added.push(name),
        }
        if before != Some(&person) {
            self.changed.push(person);
        }
        Ok(())
    }

    /// Adds to a dry run's summary what would be done after the person is registered.
    fn predict(&mut self, person: &Person) {
        let name = person.name.clone();
        let summary = &mut self.summary;
        if person.awaits_welcome && (person.uid.is_some() || self.can_create) {
            summary.welcomed.push(name.clone());
        }
        match person.uid {
            Some(_) => summary.warnings.extend(confirmation_warnings(person)),
            None if self.can_create => summary.accounts_made.push(name),
            None => summary.without_account.push(name),
        }
    }

    /// Returns the registered record to which the import's change is applied.
    fn base_record(&mut self, name: &str, uid: Option<Uid>) -> Result<Person, Problem> {
        let mut base = self
            .snapshot
            .person_named(name)
            .cloned()
            .unwrap_or_default();
        if base.uid.zip(uid).is_some_and(|(old, new)| old != new) {
            return refuse(format!(
                "{name} has another uid than before; if it is the same person, run `turno user \
                 set {name}` first"
            ));
        }

        match base.status {
            AccessStatus::Requested | AccessStatus::Confirmed => {
                return Err(ProblemKind::Conflict.with_detail(format!(
                    "a request of {name} waits; answer it with `turno user approve {name}` or \
                     `decline` first"
                )));
            }

            // What was asked for and declined is not taken over.
            AccessStatus::Declined => {
                self.summary
                    .warnings
                    .push(format!("a request of {name} was declined before"));
                base = Person {
                    profile: None,
                    purpose: None,
                    sponsor: None,
                    email: None,
                    ..base.without_unverified_data()
                };
            }
            _ => {}
        }
        Ok(Person {
            name: name.to_owned(),
            status: AccessStatus::Registered,
            uid: uid.or(base.uid),
            ..base
        })
    }
}

/// Refuses a row that sets what the class decides, or that names an account of the system.
fn check_class_row(
    class: &Class,
    name: &str,
    uid: Option<Uid>,
    row: &PersonChange,
) -> Result<(), Problem> {
    if uid.is_some_and(|uid| !accounts::is_ordinary(uid)) {
        return refuse(format!(
            "{name} is an account of the system; give that person another name"
        ));
    }
    let other_fields = PersonChange {
        name: None,
        full_name: None,
        email: None,
        language: None,
        purpose: None,
        sponsor: row.sponsor.clone().filter(|name| *name != class.sponsor),
        ..row.clone()
    };
    if other_fields != PersonChange::default() {
        return refuse(format!(
            "the row of {name} sets what the class decides; keep only the columns user, full \
             name, email, language and purpose"
        ));
    }
    Ok(())
}
