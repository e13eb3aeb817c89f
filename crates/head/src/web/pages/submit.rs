//! The form that submits a script or a WebAssembly module, with its input files.

use serde_json::json;
use turno_model::bytes::ByteString;
use turno_model::files::{Upload, UploadRequest};
use turno_model::problem::{Problem, ProblemKind};
use turno_model::request::NodeCount;
use turno_model::routes;
use turno_model::spec::is_wasm;
use turno_model::submission::Submission;
use turno_model::view::Receipt;
use turno_slurm::job_options::JobOptions;
use turno_slurm::option_table::SBATCH;
use turno_slurm::{InputError, script};

use super::jobs::show_submitted;
use crate::web::context::Context;
use crate::web::form::{Form, StreamedFiles};
use crate::web::reply::{PageResult, page};

/// The fields that have the name of an option of `sbatch`, and are parsed as that option.
const OPTION_FIELDS: [&str; 7] = [
    "job-name",
    "partition",
    "time",
    "cpus-per-task",
    "mem",
    "gpus",
    "chdir",
];

pub async fn show(context: Context) -> PageResult {
    let cluster = context.api.call_json(routes::get_cluster()).await?;
    let nodes_have_gpus = cluster["nodes"]
        .as_array()
        .is_some_and(|nodes| nodes.iter().any(|node| node["gpus"] != json!([])));
    let config = context.backend().config();
    let slurm_has_gpus = config.slurm_backends().any(|slurm| slurm.largest.gpus > 0);

    let values = json!({
        "partitions": cluster["partitions"],
        "has_gpus": nodes_have_gpus || slurm_has_gpus,
    });
    page("submit", values)
}

/// Submits the job, and redirects to its page.
pub async fn submit(context: Context, mut form: Form) -> PageResult {
    let result = submit_job(&context, &mut form).await;
    if let Some(unread) = form.streamed_files.take() {
        unread.discard().await;
    }
    show_submitted(result?)
}

async fn submit_job(context: &Context, form: &mut Form) -> Result<Receipt, Problem> {
    let options =
        parse_options(context, form).map_err(|cause| ProblemKind::Refused.with_detail(cause))?;
    let mut job = options.submission;
    add_program(context, form, &mut job).await?;
    if job.test_only.is_some() {
        let detail = "--test-only is for the command line; leave it out";
        return Err(ProblemKind::Refused.with_detail(detail));
    }

    let inputs = form.streamed_files.as_mut();
    let mut receipt = if job.chdir.is_none() {
        submit_in_new_directory(context, job, inputs).await?
    } else if inputs.is_none() {
        context.api.send(routes::submit_job(), &job).await?
    } else {
        let detail = "input files get a new folder; leave the working folder empty";
        return Err(ProblemKind::Refused.with_detail(detail));
    };
    receipt.warnings.extend(options.warnings);
    Ok(receipt)
}

/// Parses the form's options and arguments as `sbatch` would.
fn parse_options(context: &Context, form: &Form) -> Result<JobOptions, InputError> {
    let mut words = Vec::new();
    for name in OPTION_FIELDS {
        if let Some(value) = form.optional(name) {
            words.push(ByteString::from(format!("--{name}={value}")));
        }
    }
    let clock = context.backend().clock();
    let mut options = JobOptions::from_parsed(&SBATCH.parse(words)?, &clock)?;
    script::apply_directive(form.text("options"), &mut options, &clock)?;

    options.check_node_files(&options.submission)?;

    let arguments = script::split_words(form.text("arguments"), None)?;
    options.submission.args = Some(arguments.into_iter().map(Into::into).collect());
    Ok(options)
}

/// Sets the job's script from the form, or uploads its module.
async fn add_program(
    context: &Context,
    form: &mut Form,
    job: &mut Submission,
) -> Result<(), Problem> {
    // The form comes with the `#!` line already filled in, so that line does not count.
    let has_typed_script = form
        .raw("script")
        .lines()
        .any(|line| !line.trim().is_empty() && !line.starts_with("#!"));
    let (file_name, content) = match (form.files.pop(), has_typed_script) {
        (Some(file), false) => (file.name, file.content),
        (None, true) => ("job.sh".to_owned(), form.raw("script").into()),
        (Some(_), true) => {
            let detail = "there is both a typed script and a file to run; keep one";
            return Err(ProblemKind::Refused.with_detail(detail));
        }
        (None, false) => {
            let detail = "there is nothing to run; type a script, or choose a file";
            return Err(ProblemKind::Refused.with_detail(detail));
        }
    };

    job.file_name = Some(file_name.into());
    if is_wasm(&content) {
        let receipt = context
            .api
            .upload(routes::upload_module(), content.0.into())
            .await?;
        job.module = Some(receipt.digest);
    } else {
        job.script = Some(content);
    }
    Ok(())
}

/// Creates a working directory with the input files in it, and submits the job there.
async fn submit_in_new_directory(
    context: &Context,
    job: Submission,
    inputs: Option<&mut StreamedFiles>,
) -> Result<Receipt, Problem> {
    // A trial submission refuses a bad job before any upload, and tells where the job would run.
    let trial_job = Submission {
        test_only: Some(true),
        ..job.clone()
    };
    let receipt = context.api.send(routes::submit_job(), &trial_job).await?;
    let placement = receipt.trial.map(|trial| trial.shares).unwrap_or_default();

    let request = UploadRequest {
        node: placement.first().map(|share| share.node.clone()),
        ..UploadRequest::default()
    };
    let upload = context.api.send(routes::create_upload(), &request).await?;
    let upload_id = upload.id.clone();
    let result = submit_in_upload(context, job, upload, placement.len(), inputs).await;

    // A directory that no job uses would count against its owner's disk space. After an outage it
    // stays, because the job may have been accepted.
    if let Err(problem) = &result
        && !problem.is(ProblemKind::Unavailable)
    {
        _ = context
            .api
            .call_json(routes::delete_upload(upload_id))
            .await;
    }
    result
}

/// Stores the input files in `upload`, and submits the job with that as its working directory.
async fn submit_in_upload(
    context: &Context,
    mut job: Submission,
    upload: Upload,
    node_count: usize,
    inputs: Option<&mut StreamedFiles>,
) -> Result<Receipt, Problem> {
    if upload.node.is_some() && node_count > 1 {
        return Err(ProblemKind::Refused.with_detail(
            "not every node sees a new folder; ask for one node, or name a working folder that \
             all see",
        ));
    }
    if let Some(inputs) = inputs {
        while let Some((name, content)) = inputs.next().await? {
            let request = routes::put_upload_file(&upload.id).query("path", name);
            context.api.upload(request, content).await?;
        }
    }

    job.chdir = Some(upload.folder);
    if let Some(node) = upload.node {
        job.required_nodes = Some(vec![node]);
        job.nodes = Some(NodeCount { min: 1, max: 1 });
    }
    context.api.send(routes::submit_job(), &job).await
}
