//! Checks a job's account, QOS, reservation and mail, and builds the spec of an updated job.

use jiff::Timestamp;
use turno_desk::mail;
use turno_model::config::Config;
use turno_model::ids::User;
use turno_model::job::Job;
use turno_model::limits::MAIL_RECIPIENTS_MAX;
use turno_model::policy::Violation;
use turno_model::problem::{Problem, ProblemKind};
use turno_model::request::Request;
use turno_model::scheduling::{DEFAULT_QOS, Scheduling};
use turno_model::spec::{MailType, Spec};
use turno_model::submission::JobChange;
use turno_model::text;
use turno_policy::{Action, Caller, PolicySnapshot, authorize, may};
use turno_slurm::time;

use super::{request, view};
use crate::event_loop::State;
use crate::problems::{refuse, refused};
use crate::services::input::checked_label;

/// Returns the account of a job that names none.
///
/// A class's sponsor reads the jobs in its account. So a class is the default only of those who
/// have access through classes alone.
pub fn default_account(owner: &User, snapshot: &PolicySnapshot) -> Option<String> {
    let is_student = snapshot
        .person(owner)
        .is_some_and(|person| person.has_class_access);
    snapshot
        .scheduling
        .accounts_of(&owner.name)
        .map(|account| &account.name)
        .find(|name| is_student || !snapshot.classes.contains_key(*name))
        .cloned()
}

/// Checks that the owner is in the job's account, if it names one.
pub fn check_account(
    spec: &Spec,
    settings: &Scheduling,
    warnings: &mut Vec<String>,
) -> Result<(), Problem> {
    let user = &spec.owner.name;
    let memberships: Vec<_> = settings
        .accounts_of(user)
        .map(|account| account.name.as_str())
        .collect();
    let Some(name) = &spec.account else {
        return Ok(());
    };
    match (settings.account(name), memberships.first()) {
        _ if memberships.contains(&name.as_str()) => {}
        (Some(_), None) => {
            return refuse(format!(
                "{user} is not in the account {name}; leave out --account, or ask an admin"
            ));
        }
        (Some(_), Some(_)) => {
            return refuse(format!(
                "{user} is not in the account {name}; choose from {}",
                memberships.join(", ")
            ));
        }
        (None, Some(default)) => warnings.push(format!(
            "the account {name} is only a label; the job is charged to {default}"
        )),
        (None, None) if settings.accounts.is_empty() => {}
        (None, None) => warnings.push(format!(
            "the account {name} is only a label; the job is charged to {user}"
        )),
    }
    Ok(())
}

/// Checks that the caller may use the job's QOS.
pub fn check_qos(
    spec: &mut Spec,
    settings: &Scheduling,
    caller: &Caller,
    warnings: &mut Vec<String>,
) -> Result<(), Problem> {
    let Some(name) = spec.qos.take().filter(|name| name != DEFAULT_QOS) else {
        return Ok(());
    };
    if settings.qos.is_empty() {
        warnings.push(format!(
            "--qos={name} has no effect: this cluster has only the QOS {DEFAULT_QOS}"
        ));
        return Ok(());
    }

    let open = settings.qos.iter().filter(|qos| {
        qos.is_for_all()
            || may(
                caller,
                Action::UsePrivilege {
                    listed: settings.is_user_listed(&spec.owner.name, &qos.users, &qos.accounts),
                },
            )
    });
    let open: Vec<_> = open
        .map(|qos| qos.name.as_str())
        .filter(|name| *name != DEFAULT_QOS)
        .collect();
    if !open.contains(&name.as_str()) {
        return refuse(format!(
            "you have no QOS {name}; choose from {}",
            [&[DEFAULT_QOS], &open[..]].concat().join(", ")
        ));
    }
    spec.qos = Some(name);
    Ok(())
}

/// Checks that only an admin raises a job's priority.
pub fn check_nice(nice: Option<i32>, caller: &Caller) -> Result<(), Problem> {
    if nice.is_some_and(i32::is_negative) {
        authorize(caller, Action::RaisePriority)
    } else {
        Ok(())
    }
}

/// Checks the signal that `--signal` asks for.
pub fn check_warning(spec: &Spec, warnings: &mut Vec<String>) -> Result<(), Problem> {
    let Some(warning) = spec.warning else {
        return Ok(());
    };
    if !(1..=64).contains(&warning.signal) {
        return refuse("warning.signal must be from 1 to 64");
    }

    if let Some(limit) = spec
        .request
        .time_limit_s
        .filter(|limit| (1..=warning.before_s.into()).contains(limit))
    {
        let after = time::long(warning.after_ms(limit) / 1000);
        warnings.push(format!(
            "--signal would come before the start, so it comes after {after}"
        ));
    }
    Ok(())
}

/// Refuses a deadline that has passed, and warns of one that the job cannot meet.
pub fn check_deadline(
    request: &Request,
    now: Timestamp,
    warnings: &mut Vec<String>,
) -> Result<(), Problem> {
    if request.deadline.is_some_and(|deadline| deadline <= now) {
        return refuse("the --deadline has passed; give a later one");
    }
    if request.latest_start.is_some_and(|latest| latest <= now) {
        let warning = "the time limit reaches past --deadline, so the job will not run";
        warnings.push(warning.to_owned());
    }
    Ok(())
}

/// Warns if `--clusters` names only other clusters than this one.
pub fn check_clusters(clusters: &[String], config: &Config, warnings: &mut Vec<String>) {
    let is_ours = |name: &String| name == "all" || name.eq_ignore_ascii_case(&config.name);
    if !clusters.is_empty() && !clusters.iter().any(is_ours) {
        warnings.push(format!(
            "--clusters names another cluster, and the job goes to this one, {}",
            config.name
        ));
    }
}

/// Returns whether the caller may use a QOS or a reservation without being on its list.
pub fn may_use_any_reservation(caller: &Caller) -> bool {
    may(caller, Action::UsePrivilege { listed: false })
}

/// Checks that the job's reservation exists, and that the caller may use it.
pub fn check_reservation(spec: &Spec, caller: &Caller, state: &State) -> Result<(), Problem> {
    let Some(name) = &spec.reservation else {
        return Ok(());
    };
    let Some(reservation) = state.cluster.reservation(name) else {
        return refuse(format!(
            "there is no reservation {:?}; `sinfo -T` lists them",
            text::shorten(name, 80)
        ));
    };
    let settings = &state.policy().scheduling;
    let listed = settings.is_reserved_for(&spec.owner.name, reservation);
    if !may(caller, Action::UsePrivilege { listed }) {
        return refuse(format!(
            "the reservation {name} is not for {}; leave out --reservation, or ask an admin",
            spec.owner.name
        ));
    }
    Ok(())
}

/// Checks the job's mail recipients. Unless it `asks_for_mail`, a bad one causes only a warning.
pub fn check_mail(
    spec: &mut Spec,
    asks_for_mail: bool,
    config: &Config,
    snapshot: &PolicySnapshot,
    warnings: &mut Vec<String>,
) -> Result<(), Problem> {
    if spec.mail_to.len() > MAIL_RECIPIENTS_MAX {
        return refuse(format!(
            "--mail-user takes at most {MAIL_RECIPIENTS_MAX} addresses"
        ));
    }
    spec.mail_on = MailType::distinct(&spec.mail_on);
    let domain = &config.mail.domain;
    let fault = |recipient: &String| match mail::address_of(recipient, domain) {
        Some(_) => snapshot
            .mail_violation(spec, recipient, domain, jiff::Timestamp::now())
            .map(Problem::from),
        None => Some(ProblemKind::Refused.with_detail(format!(
            "--mail-user={}: write an address like name@example.org",
            text::shorten(recipient, 80)
        ))),
    };
    let Some(problem) = spec.mail_to.iter().find_map(fault) else {
        return Ok(());
    };
    if asks_for_mail {
        return Err(problem);
    }

    // Templates leave a placeholder here, which does no harm while no mail is asked for.
    warnings.push(problem.detail);
    spec.mail_to.clear();
    Ok(())
}

/// Returns the job's spec with the change applied. Only what changes is checked again.
pub fn revise(
    old: &Spec,
    change: &JobChange,
    config: &Config,
    caller: &Caller,
    state: &State,
) -> Result<Spec, Problem> {
    let mut spec = Spec {
        updated: true,
        ..old.clone()
    };
    let change = change.clone();
    let settings = &*state.policy().scheduling;
    let warnings = &mut Vec::new();
    spec.request = request::revise(&old.request, &change, config)?.into();
    if spec.request.partitions != old.request.partitions {
        state.cluster.drop_closed_partitions(&mut spec.request)?;
    }
    revise_labels(&mut spec, change.name, change.comment)?;
    if spec.name != old.name {
        view::check_job_streams(&spec)?;
    }
    if change.account.is_some() {
        spec.account = checked_label("the account", change.account)?;
        check_account(&spec, settings, &mut Vec::new())?;
    }

    if change.qos.is_some() {
        spec.qos = checked_label("the QOS", change.qos)?;
        check_qos(&mut spec, settings, caller, warnings)?;
    }
    if change.reservation.is_some() {
        spec.reservation = checked_label("the reservation", change.reservation)?;
        spec.admitted_by_admin = spec.reservation.is_some() && may_use_any_reservation(caller);
        check_reservation(&spec, caller, state)?;
    }

    if let Some(limit) = change.running_max {
        set_array_throttle(&mut spec, limit)?;
    }
    if change.requeue == Some(true) && spec.task.streams.attached {
        return refuse("a job that belongs to an srun cannot run twice");
    }
    check_nice(change.nice, caller)?;
    if change.mail_on.is_some() || change.mail_to.is_some() {
        spec.mail_on = change.mail_on.unwrap_or(spec.mail_on);
        spec.mail_to = change.mail_to.unwrap_or(spec.mail_to);
        check_mail(&mut spec, true, config, state.policy(), warnings)?;
        if let Some(sender) = caller.contained_job()
            && spec.mail_to != old.mail_to
        {
            view::job::check_recipients(&spec, &sender.spec, state.policy())?;
        }
    }

    if let Some(dependency) = change.dependency {
        spec.dependency = (!dependency.conditions.is_empty()).then(|| Box::new(dependency));
    }
    spec.nice = change.nice.unwrap_or(spec.nice);
    spec.requeue = change.requeue.unwrap_or(spec.requeue);
    spec.begin = change.begin.or(spec.begin);
    // At submission these are only warnings. Here they would mean a change that does not happen.
    match warnings.pop() {
        Some(warning) => refuse(warning),
        None => Ok(spec),
    }
}

/// Replaces the job's name and its comment, where new ones are given.
fn revise_labels(
    spec: &mut Spec,
    name: Option<String>,
    comment: Option<String>,
) -> Result<(), Problem> {
    if let Some(name) = name {
        let name = checked_label("the job's name", Some(name))?;
        spec.name = name.ok_or_else(|| refused("a job needs a name"))?;
    }

    if let Some(comment) = comment {
        spec.comment = super::checked_comment(Some(&comment))?;
    }
    Ok(())
}

/// Sets how many tasks of an array may run at once. A limit of 0 removes the throttle.
fn set_array_throttle(spec: &mut Spec, limit: u32) -> Result<(), Problem> {
    let Some(array) = &mut spec.array else {
        return refuse(format!(
            "job {} is not an array, so it has no throttle",
            spec.id
        ));
    };
    array.running_max = (limit > 0).then_some(limit);
    Ok(())
}

/// Checks an updated job against the policy. A waiting job that asks for something else must pass
/// the rules as a new one would.
pub fn check_revised(
    state: &State,
    job: &Job,
    spec: &mut Spec,
    now: Timestamp,
) -> Result<(), Violation> {
    let old = &job.spec;
    let cluster = &state.cluster;
    let snapshot = state.policy();
    let moves = (&spec.account, &spec.qos, &spec.request.partitions)
        != (&old.account, &old.qos, &old.request.partitions);
    if job.running().is_some() || (!moves && spec.request == old.request) {
        return Ok(());
    }
    super::policy_check::check_owner(snapshot, spec, now)?;
    cluster.apply_policy_defaults(snapshot, spec, now);
    if let Some(violation) = cluster.permanent_violation(snapshot, spec, now) {
        return Err(violation);
    }

    if moves
        && let Some(violation) =
            cluster.queue_limit_violation(spec, job.task_count(), Some(old), now)
    {
        return Err(violation);
    }
    Ok(())
}
