//! The form that starts an app.

use serde_json::{Value, json};
use turno_model::app::AppRequest;
use turno_model::bytes::ByteString;
use turno_model::problem::Problem;
use turno_model::request::Request;
use turno_model::routes;
use turno_model::shards::is_shard;
use turno_model::submission::Submission;
use turno_slurm::job_options::JobOptions;
use turno_slurm::script;

use super::partitions::OpenPartition;
use super::{LIST_PATH, again, parse_id, sizes};
use crate::problems::refused;
use crate::web::context::Context;
use crate::web::form::{Form, unknown_action};
use crate::web::notice::Notice;
use crate::web::pages::submit::options;
use crate::web::reply::PageResult;

/// The time limit that the form suggests, where every size may have that much and the site's
/// default is no shorter.
const TIME_S_SUGGESTED: u64 = 4 * 3600;

/// Returns what the form offers. With `?from=ID`, it is filled in from that app.
pub async fn form_values(
    context: &Context,
    partitions: &[OpenPartition],
) -> Result<Value, Problem> {
    let mut time_s = TIME_S_SUGGESTED;
    let mut sizes = Vec::new();
    for (size, partition) in sizes::offered(partitions) {
        time_s = time_s.min(partition.time_s_max);
        time_s = time_s.min(partition.default_time_s.unwrap_or(u64::MAX));
        let mut values = json!(size);
        values["options"] = size.options().into();
        sizes.push(values);
    }
    let has_gpus = partitions.iter().any(|partition| {
        partition.gpus_max > 0 && partition.nodes.iter().any(|node| !node.gpus.is_empty())
    });
    let names: Vec<_> = partitions.iter().map(|partition| &partition.name).collect();

    let mut values = json!({
        "sizes": sizes,
        "time": again::time_text(time_s),
        "has_gpus": has_gpus,
        "partitions": names,
    });
    if let Some(id) = context.query_param("from") {
        let app = context.api.call(routes::get_app(parse_id(id)?)).await?;
        values["again"] = json!({ "id": app.job.id, "app": app.app });
        values["suggested"] = again::fields(&app, context.query_param("options"));
    }
    Ok(values)
}

/// Starts the app whose button was pressed, and redirects to the cards.
pub async fn start(context: Context, form: Form) -> PageResult {
    let app = form.optional("app").ok_or_else(unknown_action)?;
    let typed = options::parse(&context, &form, false)?;
    let mut job = with_size(&context, typed.submission, form.text("size"))?;
    options::settle_directory(&context, &mut job)?;
    if form.has("network") {
        job.allow_network = Some(true);
    }
    if job.partitions.is_none() {
        choose_partition(&context, &mut job).await?;
    }

    let request = AppRequest {
        app: app.to_owned(),
        environment: form.optional("environment").map(ByteString::from),
        job,
    };
    let api = context.api.with_key(form.idempotency_key);
    let mut receipt = api.send(routes::start_app(), &request).await?;
    receipt.warnings.extend(typed.warnings);
    Notice::done("done-app-started")
        .repeat(receipt.repeated)
        .with_warnings(receipt.warnings)
        .show_at(LIST_PATH)
}

/// Fills in what the user has not typed from the chosen size, which is a list of options.
fn with_size(context: &Context, mut job: Submission, size: &str) -> Result<Submission, Problem> {
    let mut options = JobOptions::default();
    script::apply_directive(size, &mut options, &context.backend().clock()).map_err(refused)?;
    let size = options.submission;
    job.cpus_per_task = job.cpus_per_task.or(size.cpus_per_task);
    job.memory = job.memory.or(size.memory);

    let gpu_options = [
        &job.gpus,
        &job.gpus_in_all,
        &job.gpus_per_node,
        &job.gpus_per_task,
    ];
    let names_gpu = gpu_options.iter().any(|gpus| gpus.is_some())
        || job.gpu_memory_mib.is_some()
        || job.gres.iter().flatten().any(|(kind, _)| is_shard(kind));
    if !names_gpu {
        job.gpus_per_node = size.gpus_per_node;
        if let Some(shards) = size.gres {
            job.gres.get_or_insert_default().extend(shards);
        }
    }
    Ok(job)
}

/// Puts a job in the first partition that can give its size. If none can, the API says why.
async fn choose_partition(context: &Context, job: &mut Submission) -> Result<(), Problem> {
    let mut resources = job.clone().take_resources();
    resources.check_ranges()?;
    resources.fill_implied_counts()?;
    let mut request = Request::from(resources);
    request.gpus = request.gpus.filter(|gpus| gpus.count > 0);

    let cluster = context.api.call(routes::get_cluster()).await?;
    let partitions = OpenPartition::all(context, &cluster);
    // If only the time is too long, the refusal should be that of the partition with this size.
    let without_time = Request {
        time_limit_s: None,
        ..request.clone()
    };
    let chosen = sizes::partition_for(&request, &partitions)
        .or_else(|| sizes::partition_for(&without_time, &partitions));
    if let Some(partition) = chosen {
        job.partitions = Some(vec![partition.name.clone()]);
    }
    Ok(())
}
