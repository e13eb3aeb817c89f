//! Gives a job its view and its network: from its options and the policy, or from the contained job
//! that submits it.

use std::path::Path;

use jiff::Timestamp;
use turno_model::bytes::ByteString;
use turno_model::environment::Environment;
use turno_model::limits::PATH_BYTES_MAX;
use turno_model::policy::Rule;
use turno_model::problem::{Problem, ProblemKind};
use turno_model::spec::{Isolation, Program, Spec, Task};
use turno_model::text;
use turno_policy::{ContainedJob, PolicySnapshot};
use turno_sys::accounts::Account;

use super::streams::{self, TaskStreams};
use super::{ViewOptions, check_job_streams, leave_workdir, normalized};
use crate::problems::refuse;

/// Gives a job the view that its options ask for. Returns the rule that has made it contained, if
/// its options have not.
pub fn choose<'a>(
    spec: &mut Spec,
    options: &ViewOptions,
    snapshot: &'a PolicySnapshot,
    now: Timestamp,
) -> Result<Option<&'a Rule>, Problem> {
    if spec.task.sandboxed || matches!(spec.task.program, Program::Module(_)) {
        options.refuse_without_view(&spec.task)?;
        return Ok(None);
    }

    let rule = snapshot
        .first_rule(spec, now, |rule| rule.only_contained && !options.contain)
        .and_then(|rule| snapshot.policy.rule(&rule.id));
    let is_contained = options.contain || rule.is_some();
    if !is_contained && options.image.is_none() {
        options.refuse_without_view(&spec.task)?;
        return Ok(None);
    }

    match (set_view(spec, options, is_contained), rule) {
        // Its user has not asked for a sandbox, and must learn where that comes from.
        (Err(problem), Some(rule)) => Err(rule.violation(problem.detail).into()),
        (result, _) => result.map(|()| rule),
    }
}

/// Makes a native job that has been admitted contained, as a rule would have at its submission.
pub fn contain(spec: &mut Spec) -> Result<(), Problem> {
    let view = *spec.task.view.take().unwrap_or_default();
    let options = ViewOptions {
        image: view.image,
        mounts: view.mounts,
        workdir: view.workdir,
        mounts_home: Some(view.mounts_home),
        ..ViewOptions::default()
    };
    set_view(spec, &options, true)
}

/// Gives a native job a new view.
fn set_view(spec: &mut Spec, options: &ViewOptions, is_contained: bool) -> Result<(), Problem> {
    let mut view = options.build(&mut spec.task, is_contained)?;
    let streams = TaskStreams {
        task: &spec.task,
        job: spec,
        scratch: None,
    };
    streams.fit_into(&mut view)?;
    spec.task.view = Some(Box::new(view));
    spec.isolation.no_network |= is_contained && !options.allow_network;
    Ok(())
}

/// Returns the warning for a job that a rule has made contained.
pub fn contained_by_rule(rule: &Rule) -> String {
    format!(
        "the job is contained, as the rule {} requires: of your files, it sees only its working \
         folder and its mounts",
        rule.id
    )
}

/// Refuses `--allow-network` for a job that would not get a network.
pub fn check_network(
    spec: &Spec,
    options: &ViewOptions,
    site: Isolation,
    snapshot: &PolicySnapshot,
    now: Timestamp,
) -> Result<(), Problem> {
    if !options.allow_network {
        return Ok(());
    }
    if let Some(rule) = snapshot.first_rule(spec, now, |rule| rule.no_network) {
        let cause = "the job cannot have a network; leave out --allow-network";
        return Err(rule.violation(cause).into());
    }
    if site.no_network {
        return refuse("no job on this cluster has a network; leave out --allow-network");
    }
    Ok(())
}

/// Gives a job exactly the view of the contained job that submits it, and refuses one that asks for
/// more.
pub fn inherit(
    spec: &mut Spec,
    options: &ViewOptions,
    parent: &ContainedJob,
    snapshot: &PolicySnapshot,
    now: Timestamp,
) -> Result<(), Problem> {
    let view = parent.view();
    refuse_module(&spec.task)?;
    if let Some(rule) = snapshot.first_rule(spec, now, |rule| rule.only_wasi) {
        return Err(rule.violation("it runs native code").into());
    }
    if !options.are_met_by(view) {
        return Err(other_view());
    }

    // A rule may have taken the parent's network after its submission.
    let parent_has_network = !parent.spec.isolation.no_network
        && snapshot
            .first_rule(&parent.spec, now, |rule| rule.no_network)
            .is_none();
    if options.allow_network && !parent_has_network {
        return Err(ProblemKind::Forbidden.with_detail(
            "a contained job without a network cannot give one to another job; leave out \
             --allow-network",
        ));
    }
    check_recipients(spec, &parent.spec, snapshot)?;

    leave_workdir(&mut spec.task, &parent.spec.task);
    let directory = normalized(Path::new("/"), spec.task.chdir.path());
    if !view.shares_path(&directory) {
        return Err(ProblemKind::Forbidden.with_detail(format!(
            "a contained job cannot start another in {}; give --chdir with a folder in {}",
            directory.display(),
            parent.spec.task.chdir
        )));
    }
    spec.task.chdir = ByteString::from_os(directory);
    streams::resolve_parents(&mut spec.task);
    spec.task.view = Some(Box::new(view.clone()));
    spec.isolation.no_network |= !parent_has_network;
    spec.parent = Some(parent.id);
    check_job_streams(spec)
}

/// Refuses a module that a contained job submits or starts. Its runner would open the node's paths.
pub(super) fn refuse_module(task: &Task) -> Result<(), Problem> {
    if task.is_wasi_program() {
        return Err(ProblemKind::Forbidden.with_detail(
            "a contained job cannot start a WASI module; submit the module as a job of its own, \
             from outside",
        ));
    }
    Ok(())
}

/// Returns the refusal of a job or a step that asks for another view than a contained job has.
pub(super) fn other_view() -> Problem {
    ProblemKind::Forbidden.with_detail(
        "what a contained job starts has that job's image and mounts; give those options to the \
         first job",
    )
}

/// Refuses the recipients that a contained job names for a job, unless they are its owner or its
/// own. Mail carries the end of a job's output.
pub fn check_recipients(
    spec: &Spec,
    sender: &Spec,
    snapshot: &PolicySnapshot,
) -> Result<(), Problem> {
    let owner = &spec.owner.name;
    let is_known = |recipient: &&String| {
        *recipient == owner
            || *recipient == snapshot.address_of(owner)
            || sender.mail_to.contains(recipient)
    };
    match spec.mail_to.iter().find(|recipient| !is_known(recipient)) {
        Some(recipient) => Err(ProblemKind::Forbidden.with_detail(format!(
            "a contained job cannot send mail to {}; give that --mail-user to the first job",
            text::shorten(recipient, 80)
        ))),
        None => Ok(()),
    }
}

/// Notes in a new contained view the job's `$HOME`, if that is not the account's.
pub fn note_home(spec: &mut Spec, environment: &Environment, account: &Account) {
    if let Some(view) = &mut spec.task.view
        && view.is_contained
        && let Some(home) = environment.get("HOME")
        && home.len() <= PATH_BYTES_MAX
        && account.home.as_ref().is_none_or(|own| **own != *home)
    {
        view.other_home = Some(home.to_vec().into());
    }
}

/// Returns a warning for a contained job that works in its owner's home itself.
pub fn home_warning(task: &Task, account: &Account) -> Option<String> {
    let mut homes = account.home.iter().chain(task.other_home());
    if !task.is_contained() || !homes.any(|home| home.path() == task.chdir.path()) {
        return None;
    }
    Some(
        "what a contained job creates at the top of your home appears there only when it ends; it \
         is better to work in a subfolder"
            .to_owned(),
    )
}
