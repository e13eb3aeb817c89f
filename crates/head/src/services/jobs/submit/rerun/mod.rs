//! Submits an ended job again, as it was or with changes, without overwriting its results.
//!
//! `original` turns the job back into a submission, and `edits` changes that.

mod edits;
mod original;

use turno_model::array::Indices;
use turno_model::files::upload_name_in;
use turno_model::ids::{Digest, JobId};
use turno_model::image::{ImageName, PinnedImage};
use turno_model::job::{Job, StateName};
use turno_model::problem::{Problem, ProblemKind};
use turno_model::submission::{RerunRequest, Submission, TaskChoice};
use turno_model::view::Receipt;
use turno_policy::{Action, Caller, authorize};
use turno_store::Idempotency;
use turno_sys::accounts::Account;

use super::SubmitRequest;
use crate::problems::refuse;
use crate::services::files::RerunUpload;
use crate::services::input::Input;
use crate::services::jobs::Jobs;

impl Jobs {
    /// Submits an ended job again, as it was after its last update. `request` comes with its
    /// idempotency key, if the client has sent one.
    pub async fn rerun(
        &self,
        caller: &Caller,
        account: &Account,
        id: JobId,
        request: impl Input<(RerunRequest, Option<Idempotency>)>,
    ) -> Result<Receipt, Problem> {
        let _permit = self.submissions.acquire(caller.user.uid).await;
        let job = self.lookup.job(id).await?;
        let owner = &job.spec.owner;
        authorize(caller, Action::RerunJob { owner })?;
        if job.spec.app.is_some() {
            return refuse(format!("job {id} is an app; start a new one instead"));
        }
        let (request, idempotency) = request.await?;

        let mut submission = self.resubmission(account, &job).await?;
        if let Some(choice) = request.tasks {
            let indices = self.chosen_tasks(&job, choice).await?;
            if let Some(array) = &mut submission.array {
                array.indices = indices;
            }
        }
        let mut warnings = differences(&job, request.tasks);
        let names_directory = request
            .changes
            .as_ref()
            .is_some_and(|new| new.chdir.is_some());
        if let Some(changes) = request.changes {
            submission = edits::apply(submission, changes, &self.handle.clock())?;
        }

        // Some tasks of an array complete the results of the others, so they run where those are.
        let is_whole_job = job.spec.array.is_none() || request.tasks == Some(TaskChoice::All);
        let is_repeated = self.is_key_used(idempotency).await?;
        let mut new_upload = None;
        if is_whole_job && !names_directory && !is_repeated && submission.chdir.is_some() {
            let target = request.upload.as_deref();
            new_upload = self.files.upload_for_rerun(caller, &job, target).await?;
        }
        match &new_upload {
            Some(new) => move_to_upload(&mut submission, &job, new, &mut warnings),
            None if request.upload.is_some() && !is_repeated => {
                return refuse("new input files need a job that ran in an upload; leave them out");
            }
            None => warnings.extend(edits::keep_earlier_output(&mut submission, &job)),
        }

        let images = images_to_keep(&job, &submission);
        let submit = SubmitRequest {
            app: None,
            submission,
            idempotency,
        };
        let receipt = self.admit(caller, account, submit, &images).await;
        let is_unused = match &receipt {
            Ok(receipt) => receipt.repeated || receipt.id.is_none(),
            // After an outage, the job may have been accepted.
            Err(problem) => !problem.is(ProblemKind::Unavailable),
        };
        if is_unused
            && request.upload.is_none()
            && let Some(new) = new_upload
        {
            _ = self.files.remove_upload(caller, &new.upload.id).await;
        }

        let mut receipt = self.refusals.audited(caller, None, receipt).await?;
        if !receipt.repeated {
            receipt.warnings.splice(..0, warnings);
        }
        Ok(receipt)
    }

    async fn is_key_used(&self, idempotency: Option<Idempotency>) -> Result<bool, Problem> {
        let Some(Idempotency { key, .. }) = idempotency else {
            return Ok(false);
        };
        Ok(!self
            .handle
            .store
            .submissions_by_key(&[key])
            .await?
            .is_empty())
    }

    /// Returns the chosen tasks of a job's array, all of which must have ended.
    async fn chosen_tasks(&self, job: &Job, choice: TaskChoice) -> Result<Indices, Problem> {
        let id = job.spec.id;
        let Some(array) = &job.spec.array else {
            return refuse(format!("job {id} is no array; leave out \"tasks\""));
        };
        let counts = self.handle.store.count_tasks(id).await?;
        let is_live = |name: &str| StateName::LIVE.iter().any(|state| state.as_str() == name);
        if counts.iter().any(|(state, _)| is_live(state)) {
            return Err(ProblemKind::Conflict.with_detail(format!(
                "some tasks of array {id} have not ended; wait for them, or cancel them"
            )));
        }

        let states: Vec<_> = match choice {
            TaskChoice::All => return Ok(array.indices.clone()),
            TaskChoice::Failed => StateName::ALL
                .into_iter()
                .filter(|state| state.is_failure())
                .collect(),
            TaskChoice::Cancelled => vec![StateName::Cancelled],
        };
        let indices = self.handle.store.tasks_in_states(id, &states).await?;
        if indices.is_empty() {
            return Err(ProblemKind::Conflict.with_detail(format!(
                "array {id} has no such tasks, so there is nothing to run"
            )));
        }
        Ok(indices)
    }
}

/// Returns the digests of a job's images, without that of its own if the new job has another.
fn images_to_keep(job: &Job, submission: &Submission) -> Vec<PinnedImage> {
    let parse = |name: &str| name.parse::<ImageName>().ok();
    let new_image = submission.container_image.as_deref().and_then(parse);
    let mut images = job.status.images.clone();
    images.retain(|it| job.spec.task.image() != Some(&it.name) || parse(&it.name) == new_image);
    images
}

/// Makes the submission run in the new upload instead of the first job's.
fn move_to_upload(
    submission: &mut Submission,
    job: &Job,
    new: &RerunUpload,
    warnings: &mut Vec<String>,
) {
    let old_name = upload_name_in(job.spec.task.chdir.path()).unwrap_or_default();
    let new_name = upload_name_in(new.upload.folder.path()).unwrap_or_default();
    edits::rename_directory(submission, old_name, new_name);
    if let Some(node) = &new.upload.node {
        submission.required_nodes = Some(vec![node.clone()]);
    }
    if !new.has_inputs {
        let id = job.label();
        warnings.push(format!(
            "the folder of job {id} was deleted, so the new job has none of its input files"
        ));
    }
}

/// Returns a warning for each way in which the new job differs from the old.
fn differences(job: &Job, tasks: Option<TaskChoice>) -> Vec<String> {
    let id = match tasks {
        Some(_) => job.spec.id.into(),
        None => job.label(),
    };
    let mut warnings = Vec::new();
    if job.spec.environment != Digest::of(b"") {
        warnings.push(format!(
            "the environment of job {id} was deleted when it ended, so the new job has only the \
             variables of a login and those that its script sets; if it needs others, submit it \
             with sbatch"
        ));
    }

    if let Some(dependency) = &job.spec.dependency {
        warnings.push(format!(
            "the new job does not wait for the dependency {dependency}"
        ));
    }
    if tasks.is_none()
        && let Some(array) = &job.spec.array
        && Some(&array.indices) != job.status.tasks.as_ref()
    {
        warnings.push(format!(
            "only {id} runs again, and not the rest of its array"
        ));
    }
    warnings
}
