//! Turns a job that has ended back into a submission.

use turno_model::array::Array;
use turno_model::bytes::ByteString;
use turno_model::job::Job;
use turno_model::problem::{Problem, ProblemKind};
use turno_model::request::Request;
use turno_model::spec::{Mount, Program, Spec, Task};
use turno_model::submission::{Resources, Submission};
use turno_store::BlobKind;
use turno_sys::accounts::Account;

use crate::build_script;
use crate::problems::refuse;
use crate::services::jobs::Jobs;

impl Jobs {
    /// Returns the submission that repeats a job, with its script or module.
    pub(super) async fn resubmission(
        &self,
        account: &Account,
        job: &Job,
    ) -> Result<Submission, Problem> {
        let id = job.label();
        let task = &job.spec.task;
        if job.ended().is_none() {
            return Err(ProblemKind::Conflict.with_detail(format!(
                "job {id} has not ended; wait for it, or requeue it"
            )));
        }

        if task.streams.attached || task.program == Program::Nothing {
            return refuse(format!(
                "job {id} belonged to an srun or salloc; run that command again"
            ));
        }
        let mut submission = as_submission(job);

        let gone = |what| {
            ProblemKind::Refused.with_detail(format!(
                "the {what} of job {id} is no longer kept; submit the file again"
            ))
        };
        match task.program {
            Program::Script(digest) => {
                let script = self.handle.store.blob(BlobKind::Script, digest).await?;
                let script = script.ok_or_else(|| gone("script"))?;
                if task.builds_sources {
                    let sources = build_script::read(&script).ok_or_else(|| gone("script"))?;
                    submission.sources = Some(sources);
                } else {
                    submission.script = Some(ByteString(script));
                }
            }
            Program::Module(digest) => {
                // The job shows that its owner has had the module, however old the upload is.
                if !self
                    .handle
                    .store
                    .has_uploaded(account.user.uid, digest, self.handle.clock().now)
                    .await?
                {
                    self.check_may_store(&account.user)?;
                    let module = self.handle.store.blob(BlobKind::Module, digest).await?;
                    self.store_module(account.user.uid, module.ok_or_else(|| gone("module"))?)
                        .await?;
                }
                submission.module = Some(digest);
            }
            Program::Command | Program::Nothing => submission.command = submission.file_name.take(),
        }
        Ok(submission)
    }
}

/// Returns a job's submission, without its program.
///
/// Every field is named, so that a new one cannot be forgotten. Empty values are given too, since
/// the script's directives would otherwise fill in what an update has taken away.
fn as_submission(job: &Job) -> Submission {
    let Spec {
        name,
        request,
        task,
        submit_dir,
        submit_host,
        requeue,
        array,
        account,
        comment,
        mail_on,
        mail_to,
        nice,
        qos,
        reservation,
        warning,
        isolation,
        plane,
        step_defaults,
        submit_line: _,
        id: _,
        owner: _,
        submitted: _,
        environment: _,
        begin: _,
        dependency: _,
        cancel_if_unsatisfiable: _,
        admitted_by_admin: _,
        parent: _,
        app: _,
        updated: _,
    } = Spec::clone(&job.spec);
    let step_defaults = *step_defaults.unwrap_or_default();
    Submission {
        submit_dir: Some((*submit_dir).clone()),
        submit_host: Some((*submit_host).clone()),
        name: Some(name),
        account: Some(account.unwrap_or_default()),
        comment: Some(comment.unwrap_or_default()),
        array: array
            .zip(job.status.tasks.clone())
            .map(|(array, indices)| Array { indices, ..array }),
        private_tmp: Some(isolation.private_tmp),
        no_network: Some(isolation.no_network && !task.is_contained()),
        allow_network: Some(!isolation.no_network && task.is_contained()),
        requeue: Some(requeue),
        hold: Some(false),
        dependency: Some(Default::default()),
        nice: Some(nice),
        qos: Some(qos.unwrap_or_default()),
        reservation: Some(reservation.unwrap_or_default()),
        warning,
        mail_on: Some(mail_on),
        mail_to: Some(mail_to),
        plane: Some(plane),
        socket_order: step_defaults.socket_order,
        pack: step_defaults.pack,
        gpu_bind: step_defaults.gpu_bind,
        // The deadline was meant for the first job.
        deadline: None,
        ..task_submission(task, &request)
    }
}

/// Returns a submission with only the fields that a task and a request for resources fill in.
fn task_submission(task: Task, request: &Request) -> Submission {
    let Task {
        argv,
        chdir,
        umask,
        streams,
        mounts,
        soft_limits,
        view,
        program: _,
        login_environment: _,
        sandboxed: _,
        builds_sources: _,
    } = task;
    let view = *view.unwrap_or_default();
    let mut argv = argv.into_iter();
    Submission {
        file_name: argv.next(),
        args: Some(argv.collect()),
        contain: Some(view.is_contained),
        container_image: Some(view.image.unwrap_or_default()),
        container_mounts: Some(mounts_to_repeat(view.mounts, &chdir)),
        container_workdir: Some(view.workdir.unwrap_or_default()),
        container_mount_home: Some(view.mounts_home),
        chdir: Some(chdir),
        umask: Some(umask),
        soft_limits: Some(soft_limits),
        input: streams.input,
        output: streams.output,
        error: streams.error,
        append: (streams.append || streams.truncate).then_some(streams.append),
        mounts: Some(mounts),
        ..Resources::from(request.clone()).into()
    }
}

/// Returns a view's mounts as a submission gives them, so that they follow a job that runs again in
/// another directory.
fn mounts_to_repeat(mut mounts: Vec<Mount>, chdir: &ByteString) -> Vec<Mount> {
    for mount in &mut mounts {
        if *mount.host == *mount.guest.as_bytes() {
            mount.guest.clear();
        }
    }
    // The new job's working directory is mounted anyway.
    mounts.retain(|mount| mount.host != *chdir || !mount.guest.is_empty() || mount.read_only);
    mounts
}
