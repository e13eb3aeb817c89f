//! The job from which the submission form is filled in, to edit it and submit it again.

use serde_json::{Value, json};
use turno_model::problem::{Problem, ProblemKind};
use turno_model::request::Memory;
use turno_model::routes;
use turno_model::submission::{RerunRequest, SourceFile, Submission, TaskChoice};
use turno_model::view::{JobDetails, Receipt, Runtime};
use turno_slurm::{time, values};

use super::directory::{self, NewDirectory};
use super::program::as_shown;
use crate::build_script;
use crate::problems::refuse;
use crate::web::context::Context;
use crate::web::form::Form;
use crate::web::pages::jobs::{Selection, is_in_upload};

/// The job that the query's `from` names.
pub struct Original {
    selection: Selection,
    /// Its script, if it has one that is text.
    pub script: Option<String>,
    /// Its C or C++ files, if it has those in place of a script.
    pub sources: Vec<SourceFile>,
}

impl Original {
    pub async fn find(context: &Context) -> Result<Option<Self>, Problem> {
        let Some(id) = context.query_param("from") else {
            return Ok(None);
        };
        let selection = Selection::find(context, id).await?;
        let script = match context
            .api
            .bytes(routes::job_script(selection.job.id))
            .await
        {
            Ok(script) => Some(script),
            Err(problem) if problem.is(ProblemKind::NotFound) => None,
            Err(problem) => return Err(problem),
        };

        let details = selection.job.details.as_ref();
        let (script, sources) = if details.is_some_and(|details| details.builds_sources) {
            (None, script.and_then(|script| build_script::read(&script)))
        } else {
            let text = script.and_then(|script| String::from_utf8(script.into()).ok());
            (text, None)
        };
        Ok(Some(Self {
            selection,
            script,
            sources: sources.unwrap_or_default(),
        }))
    }

    /// Returns whether the new job gets a new directory with the original's input files. Single
    /// tasks of an array do not, because they complete the results of the others.
    fn has_inputs_to_copy(&self) -> bool {
        is_in_upload(&self.selection.job) && self.selection.selector.tasks.is_none()
    }

    /// Returns the values of the form's fields, and what the page says about the original.
    pub fn form_values(&self) -> Value {
        let job = &self.selection.job;
        let request = &job.request;
        let details = job.details.clone().unwrap_or_default();
        let mut words = details.argv.iter().map(|word| word.to_string_lossy());
        let program = words.next();
        let arguments: Vec<_> = words.map(|word| quoted(&word)).collect();
        let partitions: Vec<_> = request.partitions.iter().map(ToString::to_string).collect();
        let memory = match request.memory {
            Memory::MibPerNode(mib) => Some(values::memory(mib)),
            _ => None,
        };
        let gpus = request.gpus.as_ref().map(|gpus| match &gpus.model {
            Some(model) => format!("{model}:{}", request.gpus_min()),
            None => request.gpus_min().to_string(),
        });
        let has_inputs = self.has_inputs_to_copy();
        let shown = |file: &SourceFile| json!({"name": file.name, "text": as_shown(&file.content)});
        let sources: Vec<_> = self.sources.iter().map(shown).collect();

        json!({
            "label": self.selection.selector.to_string(),
            "is_array": self.selection.is_whole_array(),
            "has_inputs": has_inputs,
            "program": program,
            "script": self.script,
            "sources": sources,
            "job-name": job.name,
            "arguments": arguments.join(" "),
            "partition": partitions.join(","),
            "time": job.time_limit_s.map(time::long),
            "ntasks": request.tasks,
            "cpus-per-task": request.cpus_per_task,
            "mem": memory,
            "gpus": gpus,
            "gpu-memory": request.gpu_memory_mib.map(values::memory),
            "chdir": (!has_inputs).then(|| details.chdir.to_string_lossy()),
            "contain": job.contained.to_string(),
            "container-image": details.container_image,
            "container-mounts": (job.runtime == Runtime::Native).then(|| mount_list(&details)),
            "container-workdir": details.container_workdir.as_ref().map(ToString::to_string),
        })
    }

    /// Submits the job again with these changes.
    pub async fn submit_again(
        &self,
        context: &Context,
        form: &mut Form,
        mut changes: Submission,
    ) -> Result<Receipt, Problem> {
        let job = &self.selection.job;
        let api = context.api.with_key(form.idempotency_key);
        let mut request = RerunRequest {
            tasks: form.choice("tasks")?,
            ..RerunRequest::default()
        };
        let is_part_of_array = request.tasks.is_some_and(|tasks| tasks != TaskChoice::All);
        let copies_inputs = self.has_inputs_to_copy() && !is_part_of_array;

        let names_directory = !directory::is_wanted(&changes);
        if names_directory || !(copies_inputs || form.is_changed("chdir")) {
            if is_part_of_array && directory::has_inputs(form) {
                return refuse(
                    "these tasks run in their array's folder; run all tasks, or add no input files",
                );
            }
            directory::refuse_inputs(form)?;
            if !names_directory {
                changes.chdir = None;
            }
            request.changes = Some(changes);
            return api.send(routes::rerun_job(job.id), &request).await;
        }

        let directory = NewDirectory::create(context, &job.shares).await?;
        let result = async {
            directory.store_inputs(context, form).await?;
            directory.keep_on_its_node(&mut changes, &job.shares)?;
            if copies_inputs {
                changes.chdir = None;
                request.upload = Some(directory.upload.id.clone());
            } else {
                changes.chdir = Some(directory.upload.folder.clone());
            }
            request.changes = Some(changes);
            api.send(routes::rerun_job(job.id), &request).await
        };
        directory.remove_unless_used(context, result.await).await
    }
}

/// Writes a job's mounts as `--container-mounts` takes them, without its working directory.
fn mount_list(details: &JobDetails) -> String {
    let mut items = Vec::new();
    for mount in &details.mounts {
        let is_at_own_path = *mount.host == *mount.guest.as_bytes();
        if is_at_own_path && mount.host == details.chdir && !mount.read_only {
            continue;
        }
        let mode = if mount.read_only { ":ro" } else { "" };
        items.push(format!("{}:{}{mode}", mount.host, mount.guest));
    }
    items.join(",")
}

/// Writes an argument so that the form reads it back as the same single word.
fn quoted(word: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "-_./=:,+@%".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.to_owned();
    }
    format!("'{}'", word.replace('\\', "\\\\").replace('\'', "\\'"))
}
