//! The form that submits a script, a WebAssembly module or source code, with its input files.
//!
//! With `?from=JOB`, it is filled in from that job, and submits it again with the changes.

mod directory;
pub(super) mod options;
mod original;
mod program;

use serde_json::json;
use turno_model::problem::{Problem, ProblemKind};
use turno_model::routes;
use turno_model::submission::Submission;
use turno_model::view::Receipt;

use self::directory::NewDirectory;
use self::original::Original;
use super::jobs::show_submitted;
use crate::web::context::Context;
use crate::web::form::Form;
use crate::web::reply::{PageResult, page};

pub async fn show(context: Context) -> PageResult {
    let cluster = context.api.call_json(routes::get_cluster()).await?;
    let nodes_have_gpus = cluster["nodes"]
        .as_array()
        .is_some_and(|nodes| nodes.iter().any(|node| node["gpus"] != json!([])));
    let config = context.backend().config();
    let slurm_has_gpus = config.slurm_backends().any(|slurm| slurm.largest.gpus > 0);
    let original = Original::find(&context).await?;

    let values = json!({
        "partitions": cluster["partitions"],
        "has_gpus": nodes_have_gpus || slurm_has_gpus,
        "shares_gpus": config.nodes.iter().any(|node| node.gpu_shards > 0),
        "original": original.map(|original| original.form_values()),
        "suggested": options::suggested_fields(context.query_param("options")),
    });
    page("submit", values)
}

/// Submits the job, and redirects to its page.
pub async fn submit(context: Context, mut form: Form) -> PageResult {
    let result = submit_job(&context, &mut form).await;
    form.discard_unread().await;
    show_submitted(result?)
}

async fn submit_job(context: &Context, form: &mut Form) -> Result<Receipt, Problem> {
    if let Some(earlier) = earlier_submission(context, form).await? {
        return Ok(earlier);
    }

    let original = Original::find(context).await?;
    let options = options::parse(context, form, original.is_some())?;
    let mut job = options.submission;
    program::add(context, form, original.as_ref(), &mut job).await?;
    options::settle_directory(context, &mut job)?;

    let mut receipt = match original {
        Some(original) => original.submit_again(context, form, job).await?,
        None => submit_new(context, form, job).await?,
    };
    receipt.warnings.extend(options.warnings);
    Ok(receipt)
}

/// Returns the job that this very form has made before, even if the head has restarted since.
async fn earlier_submission(context: &Context, form: &Form) -> Result<Option<Receipt>, Problem> {
    let Some(key) = form.idempotency_key else {
        return Ok(None);
    };
    match context.api.call(routes::find_submission(key)).await {
        Ok(receipt) => Ok(Some(receipt)),
        Err(problem) if problem.is(ProblemKind::NotFound) => Ok(None),
        Err(problem) => Err(problem),
    }
}

/// Submits a job in the directory that it names, or else in a new one with its input files.
async fn submit_new(
    context: &Context,
    form: &mut Form,
    mut job: Submission,
) -> Result<Receipt, Problem> {
    let api = context.api.with_key(form.idempotency_key);
    if !directory::is_wanted(&job) {
        directory::refuse_inputs(form)?;
        return api.send(routes::submit_job(), &job).await;
    }

    // A trial submission refuses a bad job before any upload, and tells where the job would run.
    let trial_job = Submission {
        test_only: Some(true),
        ..job.clone()
    };
    let receipt = context.api.send(routes::submit_job(), &trial_job).await?;
    let placement = receipt.trial.map(|trial| trial.shares).unwrap_or_default();

    let directory = NewDirectory::create(context, &placement).await?;
    let result = async {
        directory.store_inputs(context, form).await?;
        job.chdir = Some(directory.upload.folder.clone());
        directory.keep_on_its_node(&mut job, &placement)?;
        api.send(routes::submit_job(), &job).await
    };
    directory.remove_unless_used(context, result.await).await
}
