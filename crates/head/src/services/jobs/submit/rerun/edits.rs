//! Changes the submission that repeats a job.

use std::path::Path;

use serde_json::{Value, json};
use turno_model::bytes::ByteString;
use turno_model::job::Job;
use turno_model::problem::Problem;
use turno_model::submission::Submission;
use turno_slurm::script;
use turno_slurm::time::Clock;

use crate::problems::{refuse, refused};
use crate::services::jobs::submit::sources;

/// The fields that options set, and from which the field `gpus` is derived.
const GPU_FIELDS: [&str; 3] = ["gpus_in_all", "gpus_per_node", "gpus_per_task"];

/// Returns the submission with the fields of `changes` in place of its own.
///
/// The submission has every option of the first job, and those would override the directives of a
/// new script. So it forgets each option whose directive was edited, added or removed.
pub fn apply(
    mut original: Submission,
    mut changes: Submission,
    clock: &Clock,
) -> Result<Submission, Problem> {
    if changes.gpus_in_all.is_some()
        || changes.gpus_per_node.is_some()
        || changes.gpus_per_task.is_some()
    {
        original.gpus = None;
    }
    let has_new_program = changes.script.is_some()
        || changes.sources.is_some()
        || changes.module.is_some()
        || changes.command.is_some();
    if !has_new_program {
        return Ok(changes.or(original));
    }
    changes.file_name = changes.file_name.or(original.file_name.take());
    sources::recognize(&mut changes);
    let old_script = original.script.take();
    original.sources = None;
    original.module = None;
    original.command = None;
    let Some(new_script) = &changes.script else {
        return Ok(changes.or(original));
    };

    let name = changes.file_name.as_ref();
    let name = name.map_or("script".into(), ByteString::to_string_lossy);
    let new_directives = directives(&name, new_script, clock).or_else(refuse)?;
    let old_directives = old_script
        .and_then(|script| directives(&name, &script, clock).ok())
        .unwrap_or_default();

    let is_edited = |field: &str| old_directives[field] != new_directives[field];
    if GPU_FIELDS.into_iter().any(is_edited) {
        original.gpus = None;
    }
    // A native job's mounts are all in one field, whichever option has named them.
    if is_edited("mounts") {
        original.container_mounts = None;
    }
    let mut fields = json!(original);
    if let Some(fields) = fields.as_object_mut() {
        fields.retain(|field, _| !is_edited(field));
    }
    let kept = serde_json::from_value(fields).map_err(refused)?;
    Ok(changes.or(kept))
}

/// Returns the fields that a script's directives set.
fn directives(name: &str, script: &[u8], clock: &Clock) -> Result<Value, turno_slurm::InputError> {
    Ok(json!(script::read(name, script, clock)?.options.submission))
}

/// Replaces a directory's name in all paths and arguments. The name is an upload's, so nothing else
/// contains it.
pub fn rename_directory(submission: &mut Submission, old_name: &str, new_name: &str) {
    let single_paths = [
        &mut submission.chdir,
        &mut submission.submit_dir,
        &mut submission.file_name,
        &mut submission.command,
        &mut submission.input,
        &mut submission.output,
        &mut submission.error,
        &mut submission.container_workdir,
    ];
    if let Some(image) = &mut submission.container_image {
        *image = image.replacen(old_name, new_name, 1);
    }
    let mounts = [&mut submission.mounts, &mut submission.container_mounts];
    let mounts = mounts.into_iter().flatten().flatten();
    let texts = single_paths
        .into_iter()
        .flatten()
        .chain(submission.args.iter_mut().flatten())
        .chain(mounts.map(|mount| &mut mount.host));
    for text in texts {
        if let Some(start) = memchr::memmem::find(text, old_name.as_bytes()) {
            text.0
                .splice(start..start + old_name.len(), new_name.bytes());
        }
    }
}

/// Adds the new job's id to the names of output files that would overwrite the first job's, and
/// returns a warning for each.
pub fn keep_earlier_output(submission: &mut Submission, job: &Job) -> Vec<String> {
    let first = &job.spec.task;
    let is_same_directory = submission.chdir.as_ref() == Some(&first.chdir);
    if submission.append == Some(true) || job.allocation().is_none() {
        return Vec::new();
    }

    let mut warnings = Vec::new();
    for pattern in [&mut submission.output, &mut submission.error]
        .into_iter()
        .flatten()
    {
        let is_reused = [&first.streams.output, &first.streams.error]
            .into_iter()
            .any(|earlier| earlier.as_ref() == Some(pattern));
        let is_same_file = is_reused && (is_same_directory || pattern.path().is_absolute());
        if is_same_file && !has_job_id(pattern) && !pattern.path().starts_with("/dev") {
            let renamed = with_job_id(pattern.path());
            let old = pattern.to_string_lossy();
            let new = renamed.to_string_lossy();
            warnings.push(format!(
                "the new job writes to {new}, where %j is its id, so that {old} is not overwritten"
            ));
            *pattern = renamed;
        }
    }
    warnings.dedup();
    warnings
}

/// Returns whether a file name pattern has `%j`, `%J` or `%A`, with or without a width.
fn has_job_id(pattern: &[u8]) -> bool {
    pattern.split(|&byte| byte == b'%').skip(1).any(|rest| {
        let letter = rest.iter().find(|byte| !byte.is_ascii_digit());
        matches!(letter, Some(b'j' | b'J' | b'A'))
    })
}

/// Puts `-%j` before the file name's extension.
fn with_job_id(pattern: &Path) -> ByteString {
    let mut name = pattern.file_stem().unwrap_or_default().to_owned();
    name.push("-%j");
    if let Some(extension) = pattern.extension() {
        name.push(".");
        name.push(extension);
    }
    ByteString::from_os(pattern.with_file_name(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_without_the_jobs_id_gets_it() {
        let patterns = ["out-%j.log", "%8A_%a", "%x.out", "100%"];
        assert_eq!(
            patterns.map(|pattern| has_job_id(pattern.as_bytes())),
            [true, true, false, false]
        );
        for (pattern, expected) in [("logs/a.b.out", "logs/a.b-%j.out"), ("/x/out", "/x/out-%j")] {
            assert_eq!(with_job_id(Path::new(pattern)).to_string_lossy(), expected);
        }
    }
}
