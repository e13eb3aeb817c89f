//! Reads the submission form's fields as the options of `sbatch`.

use serde_json::{Value, json};
use turno_model::bytes::ByteString;
use turno_model::problem::Problem;
use turno_model::spec::is_wasm;
use turno_model::submission::Submission;
use turno_slurm::job_options::JobOptions;
use turno_slurm::option_table::SBATCH;
use turno_slurm::script;
use turno_sys::accounts;

use crate::problems::{refuse, refused};
use crate::web::context::Context;
use crate::web::form::Form;

/// The fields that have the name of an option of `sbatch`, and are parsed as that option.
const OPTION_FIELDS: [&str; 12] = [
    "job-name",
    "partition",
    "time",
    "ntasks",
    "cpus-per-task",
    "mem",
    "gpus",
    "gpu-memory",
    "chdir",
    "container-image",
    "container-mounts",
    "container-workdir",
];

/// Sorts suggested options like `--mem=2G --requeue` into the form's fields.
pub fn suggested_fields(options: Option<&str>) -> Value {
    let mut fields = json!({});
    let mut others = Vec::new();
    for word in options.unwrap_or_default().split_whitespace() {
        match word
            .strip_prefix("--")
            .and_then(|rest| rest.split_once('='))
        {
            Some((name, value)) if OPTION_FIELDS.contains(&name) => fields[name] = json!([value]),
            _ => others.push(word),
        }
    }
    fields["options"] = json!([others.join(" ")]);
    fields
}

/// Parses the form's options and arguments. With `only_changes`, the form was filled in from
/// another job, and the fields that still have that job's values are left out.
pub fn parse(context: &Context, form: &Form, only_changes: bool) -> Result<JobOptions, Problem> {
    let clock = context.backend().clock();
    let mut options = JobOptions::default();
    script::apply_directive(form.text("options"), &mut options, &clock).map_err(refused)?;
    options
        .check_node_files(&options.submission)
        .map_err(refused)?;
    if options.submission.test_only.is_some() {
        return refuse("--test-only is for the command line; leave it out");
    }

    for name in OPTION_FIELDS {
        if only_changes && !form.is_changed(name) {
            continue;
        }
        let value = match form.optional(name) {
            Some(value) => value,
            None if !only_changes => continue,
            // The option has no value that means no image.
            None if name == "container-image" => {
                options.submission.container_image.get_or_insert_default();
                continue;
            }
            None => emptied_value(name)?,
        };
        let parsed = SBATCH.parse([ByteString::from(format!("--{name}={value}"))]);
        let field = JobOptions::from_parsed(&parsed.map_err(refused)?, &clock).map_err(refused)?;
        if contradict(&field.submission, &options.submission) {
            return refuse(format!(
                "--{name} is set both in its own field and in the further options; keep one"
            ));
        }
        options = field.or(options);
    }

    let job = &mut options.submission;
    // The field replaces the script's GPUs, whichever option the script uses for them.
    if form.has("gpus") || form.is_changed("gpus") {
        job.gpus = job.gpus_in_all.take();
    }
    // "false" is the default, so it only undoes what the other job had.
    let is_contained = form.text("contain") == "true";
    if is_contained || (only_changes && form.is_changed("contain")) {
        job.contain.get_or_insert(is_contained);
    }
    if !only_changes || form.is_changed("arguments") {
        let words = script::split_words(form.text("arguments"), None).map_err(|cause| {
            refused(format!("{}: {cause}", context.translate("arguments", &[])))
        })?;
        job.args = Some(words.into_iter().map(Into::into).collect());
    }

    let paths = [&mut job.input, &mut job.output, &mut job.error];
    for path in paths
        .into_iter()
        .flatten()
        .chain(job.args.iter_mut().flatten())
    {
        expand_home(context, path);
    }
    expand_home_in_view(context, job);
    Ok(options)
}

/// Expands the home directory in a job's mounts, and in the path of its image.
fn expand_home_in_view(context: &Context, job: &mut Submission) {
    let lists = [&mut job.mounts, &mut job.container_mounts];
    for mount in lists.into_iter().flatten().flatten() {
        expand_home(context, &mut mount.host);
    }
    if let Some(image) = &mut job.container_image {
        let mut path = ByteString::from(image.as_str());
        expand_home(context, &mut path);
        *image = path.to_string();
    }
}

/// Returns what a field means that had another job's value, and was emptied.
fn emptied_value(name: &str) -> Result<&'static str, Problem> {
    match name {
        "gpus" | "gpu-memory" => Ok("0"),
        "chdir" => Ok("."),
        "container-mounts" | "container-workdir" => Ok(""),
        _ => refuse(format!(
            "the field for --{name} was emptied, and a job that runs again has no default; fill it in"
        )),
    }
}

/// Returns whether two submissions give different values for the same setting.
fn contradict(one: &Submission, other: &Submission) -> bool {
    let other = json!(other);
    let one = json!(one);
    let mut fields = one.as_object().into_iter().flatten();
    fields.any(|(name, value)| other.get(name).is_some_and(|given| given != value))
}

/// Sets the job's working directory from its script if the form names none, and expands it.
pub fn settle_directory(context: &Context, job: &mut Submission) -> Result<(), Problem> {
    if job.chdir.is_none()
        && let Some(content) = job.script.as_ref().filter(|content| !is_wasm(content))
    {
        let name = job.file_name.clone().unwrap_or("script".into());
        let script = script::read(&name.to_string_lossy(), content, &context.backend().clock());
        job.chdir = script.map_err(refused)?.options.submission.chdir;
    }
    if let Some(directory) = &mut job.chdir {
        expand_home(context, directory);
    }
    Ok(())
}

/// Replaces a leading `~`, `~user` or `$HOME` with that home directory, as a shell would.
fn expand_home(context: &Context, path: &mut ByteString) {
    let first = path.split(|&byte| byte == b'/').next().unwrap_or_default();
    let user = match str::from_utf8(first) {
        Ok("~" | "$HOME" | "${HOME}") => context.user_name(),
        Ok(word) if word.starts_with('~') => &word[1..],
        _ => return,
    };
    let account = tokio::task::block_in_place(|| accounts::by_name(user));
    if let Some(home) = account.and_then(|account| account.home) {
        let length = first.len();
        path.0.splice(..length, home.0);
    }
}
