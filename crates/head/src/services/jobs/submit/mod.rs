//! Takes in a submission: reads its script, checks it, and queues it as a job or starts it as a
//! step.

mod app;
mod enqueue;
mod modules;
pub mod policy_check;
mod recipients;
mod request;
mod rerun;
mod sources;
pub mod step;
mod task;
mod task_setup;
pub mod validate;
pub mod view;

use std::sync::Arc;

use jiff::Timestamp;
use turno_model::bytes::ByteString;
use turno_model::environment::Environment;
use turno_model::ids::{Digest, JobId};
use turno_model::image::PinnedImage;
use turno_model::job::Hold;
use turno_model::limits::SUBMIT_LINE_BYTES_MAX;
use turno_model::policy::Rule;
use turno_model::problem::{Problem, ProblemKind};
use turno_model::spec::{Isolation, MailType, Program, Spec, StepDefaults, Task};
use turno_model::submission::Submission;
use turno_model::text;
use turno_model::view::Receipt;
use turno_policy::{Action, Caller, PolicySnapshot, authorize};
use turno_slurm::pattern;
use turno_store::{BlobKind, Idempotency};
use turno_sys::accounts::Account;

pub use self::app::AppSubmission;
use self::enqueue::QueueEntry;
use super::Jobs;
use crate::blob_cache::BlobKey;
use crate::problems::refuse;
use crate::services::input::{Input, checked_label};
use crate::services::shared::announcements::announcement_lines;

/// Returns the default name of a job or a step: the file name of its program.
pub(super) fn default_name(task: &Task) -> String {
    let file_name = task.argv[0]
        .path()
        .file_name()
        .unwrap_or_default()
        .to_string_lossy();
    text::shorten(&text::printable(&file_name), 255).into_owned()
}

/// A submission, with its idempotency key if the client has sent one.
pub struct SubmitRequest {
    pub submission: Submission,
    pub idempotency: Option<Idempotency>,
    /// Set if the submission's script runs an app.
    pub app: Option<AppSubmission>,
}

/// Who submits, and under which policy.
struct Submitter<'a> {
    caller: &'a Caller,
    account: &'a Account,
    snapshot: &'a PolicySnapshot,
    now: Timestamp,
}

impl Jobs {
    /// Submits a job. It is in the database when this returns. `account` is the caller's Unix
    /// account.
    pub async fn submit(
        &self,
        caller: &Caller,
        account: &Account,
        request: impl Input<SubmitRequest>,
    ) -> Result<Receipt, Problem> {
        authorize(caller, Action::Submit)?;
        let _permit = self.submissions.acquire(caller.user.uid).await;
        let receipt = self.admit(caller, account, request.await?, &[]).await;
        self.refusals.audited(caller, None, receipt).await
    }

    /// Returns the job that the caller's request with this idempotency key has made.
    pub async fn find_submission(&self, caller: &Caller, key: Digest) -> Result<Receipt, Problem> {
        authorize(caller, Action::Submit)?;
        let found = self.handle.store.submissions_by_key(&[key]).await?;
        let Some(&(id, _)) = found.get(&key) else {
            return Err(
                ProblemKind::NotFound.with_detail("you have submitted no job with that key")
            );
        };
        Ok(Receipt {
            id: Some(id),
            repeated: true,
            ..Receipt::default()
        })
    }

    /// Checks a submission, and puts it in the queue. `images` are the digests of the job that it
    /// repeats.
    async fn admit(
        &self,
        caller: &Caller,
        account: &Account,
        request: SubmitRequest,
        images: &[PinnedImage],
    ) -> Result<Receipt, Problem> {
        let submission = request.submission;
        self.handle.store.check_disk_space()?;
        let clock = self.handle.clock();
        let published = self.handle.published();
        let snapshot = &*published.snapshot;
        let now = clock.now;
        let has_module_file_name = submission.file_name.is_some() && submission.command.is_none();
        let task::Prepared {
            task,
            script,
            skipped_lines,
            mut environment,
            submit_dir,
            job_options,
            mut view_options,
            mut warnings,
        } = task::prepare(submission, account, &clock)?;
        let test_only = job_options.test_only == Some(true);
        let hold = (job_options.hold == Some(true)).then_some(Hold::User);

        let submitter = Submitter {
            caller,
            account,
            snapshot,
            now,
        };
        let named = view::variables::named(&job_options);
        let gives_memory = job_options.memory.is_some();
        let digest = Digest::of(&environment.0);
        let mut spec = self.checked_spec(
            &submitter,
            task,
            job_options,
            digest,
            submit_dir,
            &mut warnings,
        )?;
        if let Some(app) = request.app {
            app.apply(&submitter, &mut spec, &mut view_options)?;
            if !gives_memory {
                let cluster = self.lookup.cluster_view().await?;
                app::raise_default_memory(&submitter, &mut spec, &cluster);
            }
        }
        let holds_nodes_for_module = spec.task.program == Program::Nothing && has_module_file_name;
        match caller.contained_job() {
            Some(parent) => view::job::inherit(&mut spec, &view_options, parent, snapshot, now)?,
            None => {
                let wants_view = view_options.contain || view_options.image.is_some();
                let is_for_module = holds_nodes_for_module && !wants_view;
                require_sandbox(&submitter, &mut spec, &script, skipped_lines, is_for_module)?;
                let rule = view::job::choose(&mut spec, &view_options, snapshot, now)?;
                warnings.extend(rule.map(view::job::contained_by_rule));
                view::job::note_home(&mut spec, &environment, account);
                warnings.extend(view::job::home_warning(&spec.task, account));
            }
        }
        if spec.task.view.is_some() {
            let is_contained = caller.contained_job().is_some();
            let warning =
                view::variables::select(&mut environment, &spec.task, named, is_contained);
            warnings.extend(warning);
            spec.environment = Digest::of(&environment.0);
        }
        let site_isolation = self.handle.config().worker.isolation;
        view::job::check_network(&spec, &view_options, site_isolation, snapshot, now)?;
        self.admit_recipients(&spec.owner, &spec.mail_to).await?;
        warnings.extend(policy_check::disk_warning(snapshot, &spec, now));

        let blobs = if test_only {
            Vec::new()
        } else {
            self.blobs_to_store(&spec, environment, &script).await?
        };

        let tasks = spec.request.tasks_min();
        let idle_tasks = self.idle_tasks_warning(spec.task.program, &spec, tasks);
        warnings.extend(idle_tasks.await?);

        let mut matches = self.scan(&published, &spec.task, &script).await?;
        matches.extend(policy_check::signatures_in_image(
            &published.scanner,
            &spec.task,
        ));
        let entry = QueueEntry {
            spec,
            hold,
            test_only,
            idempotency: request.idempotency,
            blobs,
            images: images.to_vec(),
            results: Vec::new(),
            caller: caller.clone(),
            matches,
            script_bytes_max: self.handle.config().scripts_mib_per_user << 20,
        };
        let mut receipt = self.enqueue(entry).await?;
        receipt.warnings = warnings;
        let announcements = announcement_lines(&self.handle, &caller.user);
        receipt.notices.extend(announcements);
        Ok(receipt)
    }

    /// Returns the environment and the script that must be stored with a job. A module is stored
    /// here and now, outside the event loop.
    async fn blobs_to_store(
        &self,
        spec: &Spec,
        environment: Environment,
        script: &[u8],
    ) -> Result<Vec<(BlobKey, Arc<Vec<u8>>)>, Problem> {
        let environment = Arc::new(environment.0.0);
        let mut blobs = vec![((BlobKind::Environment, spec.environment), environment)];
        match spec.task.program {
            Program::Script(digest) => {
                blobs.push(((BlobKind::Script, digest), Arc::new(script.to_vec())))
            }
            program => self.require_module(&spec.owner, program, script).await?,
        }
        Ok(blobs)
    }

    /// Builds the job's spec, and runs the checks that need neither the database nor the event
    /// loop.
    fn checked_spec(
        &self,
        submitter: &Submitter,
        mut task: Task,
        job_options: Submission,
        environment: Digest,
        submit_dir: ByteString,
        warnings: &mut Vec<String>,
    ) -> Result<Spec, Problem> {
        let &Submitter {
            caller,
            snapshot,
            now,
            ..
        } = submitter;
        if task.streams.attached && job_options.array.is_some() {
            return refuse("an array cannot be attached to; submit it with sbatch");
        }

        if job_options.allocate == Some(true) && job_options.array.is_some() {
            return refuse("an array needs a script to run");
        }
        if is_batch(&task) {
            task.streams
                .output
                .get_or_insert_with(|| pattern::default_output(job_options.array.is_some()));
        }

        let names_partition = job_options
            .partitions
            .as_ref()
            .is_some_and(|names| !names.is_empty());
        let asks_for_mail = job_options
            .mail_on
            .as_ref()
            .is_some_and(|kinds| !kinds.is_empty());
        let nice = job_options.nice;
        let gives_memory = job_options.memory.is_some();
        let clusters = job_options.clusters.as_deref().unwrap_or_default();
        validate::check_clusters(clusters, &self.handle.config(), warnings);
        let mut spec = self.build_spec(
            submitter,
            task,
            job_options,
            environment,
            submit_dir,
            warnings,
        )?;

        let config = &self.handle.config();
        task::check_private_tmp(&spec.task, spec.isolation.union(config.worker.isolation))?;
        if spec.account.is_none() {
            spec.account = validate::default_account(&spec.owner, snapshot);
        } else {
            validate::check_account(&spec, &snapshot.scheduling, warnings)?;
        }
        validate::check_qos(&mut spec, &snapshot.scheduling, caller, warnings)?;
        validate::check_nice(nice, caller)?;
        validate::check_warning(&spec, warnings)?;
        validate::check_deadline(&spec.request, now, warnings)?;
        if !names_partition {
            policy_check::choose_open_partition(snapshot, &mut spec, config, now);
        }
        request::apply_partition_defaults(&mut spec.request, gives_memory, config);
        policy_check::check_owner(snapshot, &spec, now)?;
        validate::check_mail(&mut spec, asks_for_mail, config, snapshot, warnings)?;
        Ok(spec)
    }

    /// Turns the fields of a submission into a spec, with the defaults filled in.
    fn build_spec(
        &self,
        submitter: &Submitter,
        task: Task,
        mut job_options: Submission,
        environment: Digest,
        submit_dir: ByteString,
        warnings: &mut Vec<String>,
    ) -> Result<Spec, Problem> {
        let names_reservation = job_options
            .reservation
            .as_ref()
            .is_some_and(|name| !name.is_empty());
        let step_defaults = StepDefaults {
            socket_order: job_options.socket_order,
            pack: job_options.pack,
            gpu_bind: job_options.gpu_bind.take(),
        };
        let submit_line = job_options.submit_line.as_deref().map(|line| {
            let line = text::shorten(line, SUBMIT_LINE_BYTES_MAX);
            text::printable(&line).into_owned().into()
        });

        Ok(Spec {
            submit_line,
            step_defaults: (step_defaults != StepDefaults::default()).then(|| step_defaults.into()),
            id: JobId::default(),
            owner: submitter.account.user.clone(),
            submitted: submitter.now,
            request: request::build(&mut job_options, &self.handle.config(), warnings)?.into(),
            name: checked_label("the job's name", job_options.name)?
                .unwrap_or_else(|| default_name(&task)),
            environment,
            submit_dir: submit_dir.into(),
            submit_host: checked_label("the submitting host's name", job_options.submit_host)?
                .unwrap_or_else(turno_sys::host_name)
                .into(),
            // An attached job is never requeued, because its client will have gone.
            requeue: job_options.requeue.unwrap_or(true) && is_batch(&task),
            begin: job_options.begin,
            array: job_options.array,
            account: checked_label("the account", job_options.account)?,
            comment: checked_comment(job_options.comment.as_deref())?,
            mail_on: job_options
                .mail_on
                .unwrap_or_else(|| default_mail_on(submitter, &task)),
            mail_to: job_options.mail_to.unwrap_or_default(),
            dependency: job_options
                .dependency
                .filter(|dependency| !dependency.conditions.is_empty())
                .map(Box::new),
            cancel_if_unsatisfiable: job_options
                .cancel_if_unsatisfiable
                .unwrap_or(task.streams.attached),
            nice: job_options.nice.unwrap_or(0),
            qos: checked_label("the QOS", job_options.qos)?,
            reservation: checked_label("the reservation", job_options.reservation)?,
            admitted_by_admin: names_reservation
                && validate::may_use_any_reservation(submitter.caller),
            warning: job_options.warning,
            isolation: Isolation {
                private_tmp: job_options.private_tmp == Some(true),
                no_network: job_options.no_network == Some(true),
            },
            plane: job_options.plane.unwrap_or(0),
            parent: None,
            app: None,
            updated: false,
            task,
        })
    }
}

/// Confines a job to the WASI sandbox if a rule says so, and refuses one that cannot run there.
///
/// `is_for_module` means that the job only holds nodes for the steps of a module.
fn require_sandbox(
    submitter: &Submitter,
    spec: &mut Spec,
    script: &[u8],
    skipped_lines: usize,
    is_for_module: bool,
) -> Result<(), Problem> {
    let &Submitter { snapshot, now, .. } = submitter;
    if is_for_module || matches!(spec.task.program, Program::Module(_)) {
        let rule = snapshot.first_rule(spec, now, Rule::limits_runtime);
        spec.task.sandboxed = rule.is_some();
    } else if let Some(rule) = snapshot.first_rule(spec, now, |rule| rule.only_wasi) {
        policy_check::check_sandbox(rule, &spec.task, script, skipped_lines)?;
        spec.task.sandboxed = true;
    }
    Ok(())
}

/// Returns the events that the submitter gets mail about if the job names none.
fn default_mail_on(submitter: &Submitter, task: &Task) -> Vec<MailType> {
    // Whoever sits at an srun or salloc needs no mail about it.
    match submitter.snapshot.person(&submitter.account.user) {
        Some(person) if is_batch(task) => person.mail_on.clone(),
        _ => Vec::new(),
    }
}

/// Checks a job's comment. Workflow tools put whole descriptions there, so control characters are
/// replaced and not refused.
fn checked_comment(comment: Option<&str>) -> Result<Option<String>, Problem> {
    let comment = comment.map(|comment| text::printable(comment).into_owned());
    checked_label("the comment", comment)
}

/// Returns whether the task runs by itself, with no `srun` or `salloc` waiting for it.
fn is_batch(task: &Task) -> bool {
    !task.streams.attached && task.program != Program::Nothing
}
