//! Decides which of the submitter's variables reach a task that has a view.

use turno_model::environment::{EXPORTED_NAMES, Environment};
use turno_model::spec::Task;
use turno_model::submission::Submission;
use turno_model::text;
use turno_slurm::export;

/// The last words of the names of variables that usually hold credentials.
const SECRET_ENDINGS: [&str; 9] = [
    "TOKEN",
    "SECRET",
    "PASSWORD",
    "PASSWD",
    "APIKEY",
    "API_KEY",
    "ACCESS_KEY",
    "SECRET_KEY",
    "PRIVATE_KEY",
];

/// Returns the variables that a submission names with `--export` or `--container-env`.
pub fn named(submission: &Submission) -> Vec<String> {
    let mut names = export::names(submission.export.as_deref().unwrap_or_default());
    names.extend(submission.container_env.iter().flatten().cloned());
    names
}

/// Notes the `named` variables, so that an image does not replace them. Unless the
/// submitter `is_contained` itself, a contained task loses the other variables that look secret.
///
/// Returns a warning if it has lost any.
pub fn select(
    environment: &mut Environment,
    task: &Task,
    mut named: Vec<String>,
    is_contained: bool,
) -> Option<String> {
    task.view.as_ref()?;
    // A job that runs again, or a step, keeps what was named for its job.
    let earlier = String::from_utf8_lossy(environment.get(EXPORTED_NAMES).unwrap_or_default());
    named.extend(export::names(&earlier));
    // The image supplies a variable that is named but not set.
    named.retain(|name| environment.get(name).is_some());
    named.sort();
    named.dedup();

    let keeps_secrets = is_contained || !task.is_contained();
    let mut kept = Environment::default();
    let mut withheld = Vec::new();
    for (name, value) in environment.iter() {
        let name = String::from_utf8_lossy(name).into_owned();
        if !keeps_secrets && looks_secret(&name) && !named.contains(&name) {
            withheld.push(text::printable(&text::shorten(&name, 80)).into_owned());
        } else if name != EXPORTED_NAMES {
            kept.push(&name, value);
        }
    }
    if !named.is_empty() {
        kept.push(EXPORTED_NAMES, named.join(",").as_bytes());
    }
    *environment = kept;

    if withheld.is_empty() {
        return None;
    }
    Some(format!(
        "the contained job does not get {}, which may be secret; to pass a variable, name it like \
         --export=ALL,NAME",
        text::truncated_list(&withheld)
    ))
}

fn looks_secret(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    SECRET_ENDINGS.iter().any(|ending| {
        name.strip_suffix(ending)
            .is_some_and(|start| start.is_empty() || start.ends_with('_'))
    }) || name == "PGPASSWORD"
}
