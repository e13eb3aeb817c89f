//! Gives a job that is submitted again a directory of its own, with the first job's input files.

use std::path::Path;

use turno_model::files::{
    DiskAmount, FileReply, Upload, UploadOperation, UploadRequest, upload_name_in,
};
use turno_model::ids::NodeName;
use turno_model::job::Job;
use turno_model::problem::{Problem, ProblemKind};
use turno_policy::Caller;

use super::Files;
use crate::services::shared::dialer::node_with_files;

/// The upload in which a repeated job runs.
pub struct RerunUpload {
    pub upload: Upload,
    /// Whether the first job's upload was still there to copy from.
    pub has_inputs: bool,
}

impl Files {
    /// Copies the input files of a job that ran in an upload into the upload `target`, or else into
    /// a new one. Returns `None` if the job ran elsewhere.
    pub(in crate::services) async fn upload_for_rerun(
        &self,
        caller: &Caller,
        job: &Job,
        target: Option<&str>,
    ) -> Result<Option<RerunUpload>, Problem> {
        let Some(source) = upload_name_in(job.spec.task.chdir.path()) else {
            return Ok(None);
        };
        let upload = match target {
            Some(id) => self.find_upload(caller, id).await?,
            None => {
                let request = UploadRequest {
                    node: self.node_with_upload(job),
                    ..UploadRequest::default()
                };
                self.create_upload(caller, async { Ok(Some(request)) })
                    .await?
            }
        };

        let result = self.copy_inputs(caller, job, source, &upload).await;
        if target.is_none() && !matches!(result, Ok(Some(_))) {
            _ = self.remove_upload(caller, &upload.id).await;
        }
        Ok(result?.map(|has_inputs| RerunUpload { upload, has_inputs }))
    }

    /// Returns a node that sees a job's directory, if one is known.
    fn node_with_upload(&self, job: &Job) -> Option<NodeName> {
        match job.allocation() {
            Some(allocation) => {
                Some(node_with_files(&self.handle.config(), job, allocation).clone())
            }
            None => job.spec.request.required_nodes.first().cloned(),
        }
    }

    async fn find_upload(&self, caller: &Caller, id: &str) -> Result<Upload, Problem> {
        let (name, node) = self.locate(&caller.user, id).await?;
        let operation = UploadOperation::Find(name);
        Ok(Upload {
            id: id.to_owned(),
            folder: self.directory_on(&node, &caller.user, operation).await?,
            node: None,
        })
    }

    /// Copies the inputs of the upload `source`, and returns whether it still exists. Returns `None`
    /// if the job's directory only has the name of an upload, and is not among the user's uploads.
    async fn copy_inputs(
        &self,
        caller: &Caller,
        job: &Job,
        source: &str,
        target: &Upload,
    ) -> Result<Option<bool>, Problem> {
        let user = &caller.user;
        let uploads = target.folder.path().parent().unwrap_or(Path::new("/"));
        if !job.spec.task.chdir.path().starts_with(uploads.join(source)) {
            return Ok(None);
        }

        let _slot = self.transfer_slot(user)?;
        let _permit = self.writing_permit(user).await?;
        let (name, node) = self.locate(user, &target.id).await?;
        let room = self.admit_upload(caller, DiskAmount::default()).await?;
        let operation = UploadOperation::CopyInputs {
            from: source.to_owned(),
            to: name,
            quota_left: room.unwrap_or(DiskAmount::UNLIMITED),
        };
        let mut helper = self.upload_helper(&node, user, operation).await?;
        let copied = helper.expect(|reply| match reply {
            FileReply::Done(written) => Some(written),
            _ => None,
        });
        match copied.await {
            Ok(written) if room.is_some() => {
                self.disk_meter.count_upload(user.clone(), written).await?;
                Ok(Some(true))
            }
            Ok(_) => Ok(Some(true)),
            Err(problem) if problem.is(ProblemKind::NotFound) => Ok(Some(false)),
            Err(problem) => Err(problem),
        }
    }
}
