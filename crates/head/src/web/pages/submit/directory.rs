//! The new working directory that a job from the form gets, with its input files.

use std::collections::HashSet;
use std::path::{Component, Path};

use turno_model::files::{Upload, UploadRequest};
use turno_model::problem::{Problem, ProblemKind};
use turno_model::request::{NodeCount, NodeShare};
use turno_model::routes;
use turno_model::submission::Submission;
use turno_model::view::Receipt;

use crate::problems::refuse;
use crate::web::context::Context;
use crate::web::form::Form;

/// Returns whether a job names no directory. The directory `.` means the same as none.
pub fn is_wanted(job: &Submission) -> bool {
    let is_current = |path: &Path| path.components().all(|part| part == Component::CurDir);
    job.chdir
        .as_ref()
        .is_none_or(|chdir| is_current(chdir.path()))
}

/// Returns whether the form has input files. The program must have been taken out of its files.
pub fn has_inputs(form: &Form) -> bool {
    form.streamed_files.is_some() || !form.files.is_empty()
}

/// Refuses input files, for a job that gets no new directory.
pub fn refuse_inputs(form: &Form) -> Result<(), Problem> {
    if has_inputs(form) {
        return refuse(
            "input files get a new folder; leave the working folder empty, and give no --chdir",
        );
    }
    Ok(())
}

/// An upload that was made for one submission.
pub struct NewDirectory {
    pub upload: Upload,
}

impl NewDirectory {
    /// Creates the directory, so that the first node of `placement` sees it.
    pub async fn create(context: &Context, placement: &[NodeShare]) -> Result<Self, Problem> {
        let request = UploadRequest {
            node: placement.first().map(|share| share.node.clone()),
            ..UploadRequest::default()
        };
        let upload = context.api.send(routes::create_upload(), &request).await?;
        Ok(Self { upload })
    }

    /// Stores the form's input files.
    pub async fn store_inputs(&self, context: &Context, form: &mut Form) -> Result<(), Problem> {
        let mut names = HashSet::new();
        let mut request_for = |name: String| {
            if !names.insert(name.clone()) {
                return refuse(format!(
                    "two input files are named {name}; rename one of them"
                ));
            }
            Ok(routes::put_upload_file(&self.upload.id).query("path", name))
        };
        for file in std::mem::take(&mut form.files) {
            let request = request_for(file.name)?;
            context.api.upload(request, file.content.0.into()).await?;
        }
        if let Some(inputs) = &mut form.streamed_files {
            while let Some((name, content)) = inputs.next().await? {
                context.api.upload(request_for(name)?, content).await?;
            }
        }
        Ok(())
    }

    /// Ties a job to the directory's node, if no other node sees the directory.
    pub fn keep_on_its_node(
        &self,
        job: &mut Submission,
        placement: &[NodeShare],
    ) -> Result<(), Problem> {
        let Some(node) = &self.upload.node else {
            return Ok(());
        };
        if placement.len() > 1 {
            return refuse(
                "not every node sees a new folder; ask for one node, or name a working folder that \
                 all see",
            );
        }
        job.required_nodes = Some(vec![node.clone()]);
        job.nodes = Some(NodeCount { min: 1, max: 1 });
        Ok(())
    }

    /// Deletes the directory if the submission has made no job in it, and returns `result`.
    pub async fn remove_unless_used(
        &self,
        context: &Context,
        result: Result<Receipt, Problem>,
    ) -> Result<Receipt, Problem> {
        let is_unused = match &result {
            Ok(receipt) => receipt.repeated,
            // After an outage, the job may have been accepted.
            Err(problem) => !problem.is(ProblemKind::Unavailable),
        };
        if is_unused {
            let request = routes::delete_upload(&self.upload.id);
            _ = context.api.call_json(request).await;
        }
        result
    }
}
