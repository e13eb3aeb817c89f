//! Checks what a job or a step would run against the policy: its owner, the sandbox, and forbidden
//! uses.

use std::collections::HashSet;
use std::sync::PoisonError;

use jiff::Timestamp;
use turno_model::config::Config;
use turno_model::image::ImageName;
use turno_model::limits::KIB;
use turno_model::policy::{Evidence, Rule, SignatureMatch, Violation};
use turno_model::problem::Problem;
use turno_model::spec::{Program, Spec, Task};
use turno_model::text;
use turno_policy::scanner::Scanner;
use turno_policy::{PolicySnapshot, sandbox};
use turno_store::BlobKind;

use crate::event_loop::PublishedPolicy;
use crate::services::jobs::Jobs;

/// Below this size, scanning is quicker than moving to a blocking thread.
const QUICK_BYTES: usize = 16 * KIB;

const MODULES_REMEMBERED_MAX: usize = 4096;

/// Returns the signatures found in a task's command and in `content`, which is its script or
/// module.
pub fn find_signatures(scanner: &Scanner, task: &Task, content: &[u8]) -> Vec<SignatureMatch> {
    let mut argv: Vec<_> = task
        .argv
        .iter()
        .map(|word| String::from_utf8_lossy(word).into_owned())
        .collect();
    let mut found = match task.program {
        Program::Script(_) => {
            // A script's file name is not the name of a program.
            argv[0] = "script".to_owned();
            scanner.in_script(content)
        }
        Program::Module(_) => scanner.in_file("the module's data", content),
        Program::Command | Program::Nothing => Vec::new(),
    };
    found.extend(scanner.in_command("the command", &argv));
    found
}

/// Returns the signatures found in the name of a task's image. Each part of the repository's path
/// counts as the name of a program, since an image is usually named after what it runs.
pub fn signatures_in_image(scanner: &Scanner, task: &Task) -> Vec<SignatureMatch> {
    const PLACE: &str = "the image's name";

    let path = match task.image().map(str::parse) {
        Some(Ok(ImageName::Registry(reference))) => reference.repository,
        Some(Ok(ImageName::Archive(path))) => {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            name.split('.').next().unwrap_or_default().to_owned()
        }
        Some(Err(_)) | None => return Vec::new(),
    };
    let mut found = Vec::new();
    for part in path.split('/') {
        found.extend(scanner.in_command(PLACE, &[part.to_owned()]));
    }
    found.extend(scanner.in_file(PLACE, task.image().unwrap_or_default().as_bytes()));

    let mut seen = HashSet::new();
    found
        .retain(|found| seen.insert((found.signature.clone(), found.evidence == Evidence::Strong)));
    found
}

/// Refuses an image from a source that one of the job's rules does not list.
pub fn check_image(
    snapshot: &PolicySnapshot,
    spec: &Spec,
    image: &str,
    now: Timestamp,
) -> Result<(), Violation> {
    let rule = snapshot.first_rule(spec, now, |rule| rule.image_violation(image).is_some());
    match rule.and_then(|rule| rule.image_violation(image)) {
        Some(violation) => Err(violation),
        None => Ok(()),
    }
}

/// Refuses a task that would run native code under a WASI-only rule. `skipped_lines` is the number
/// of lines that were dropped before the script's first.
pub fn check_sandbox(
    rule: &Rule,
    task: &Task,
    script: &[u8],
    skipped_lines: usize,
) -> Result<(), Violation> {
    let name = task.argv[0]
        .path()
        .file_name()
        .unwrap_or_default()
        .to_string_lossy();
    match task.program {
        Program::Module(_) => Ok(()),
        Program::Script(_) => sandbox::read(script, skipped_lines)
            .map(drop)
            .map_err(|cause| rule.violation(format!("{name} {cause}"))),
        // What `salloc` starts runs where it is called, and each step is judged by itself.
        Program::Nothing
            if name == super::task::INTERACTIVE || sandbox::LAUNCHERS.contains(&&*name) =>
        {
            Ok(())
        }
        Program::Command | Program::Nothing => Err(rule.violation(format!(
            "{} is no WebAssembly module; build it for WASI",
            text::shorten(&name, 80)
        ))),
    }
}

/// Moves a job that names no partition to an allowed one, if the default is closed to its owner.
pub fn choose_open_partition(
    snapshot: &PolicySnapshot,
    spec: &mut Spec,
    config: &Config,
    now: Timestamp,
) {
    let closes = |rule: &Rule| {
        rule.allowed_partitions.as_ref().is_some_and(|open| {
            spec.request
                .partitions
                .iter()
                .all(|name| !open.contains(&name.to_string()))
        })
    };
    let Some(rule) = snapshot.first_rule(spec, now, closes) else {
        return;
    };
    let first_allowed = rule
        .allowed_partitions
        .iter()
        .flatten()
        .find_map(|name| config.partitions.iter().find(|known| *known.name == **name));
    if let Some(partition) = first_allowed {
        spec.request.partitions = vec![partition.name.clone()];
    }
}

/// Refuses a job whose owner is banned, or has not met a requirement of the policy.
pub fn check_owner(
    snapshot: &PolicySnapshot,
    spec: &Spec,
    now: Timestamp,
) -> Result<(), Violation> {
    if let Some(denial) = snapshot.access_denial(&spec.owner, now) {
        return Err(denial);
    }

    for subject in snapshot.subjects(spec) {
        if let Some(unmet) = snapshot.unmet_requirement(subject, now, |_| true) {
            return Err(unmet);
        }
    }
    Ok(())
}

/// Returns a warning if the job's owner is over a disk limit.
pub fn disk_warning(snapshot: &PolicySnapshot, spec: &Spec, now: Timestamp) -> Option<String> {
    let person = snapshot.person(&spec.owner)?;
    let (_, excess) = snapshot
        .disk_excesses(snapshot.subject_of(person), now)
        .next()?;
    Some(excess.message)
}

impl Jobs {
    /// Returns the policy's signatures that are found in a task. A stored module is scanned once
    /// for each policy, however many jobs name it.
    pub(super) async fn scan(
        &self,
        published: &PublishedPolicy,
        task: &Task,
        script: &[u8],
    ) -> Result<Vec<SignatureMatch>, Problem> {
        let PublishedPolicy { snapshot, scanner } = published;
        if snapshot.policy.signatures.signatures.is_empty() {
            return Ok(Vec::new());
        }

        let bytes = script.len() + task.argv.iter().map(|word| word.len()).sum::<usize>();
        let scan_task = || find_signatures(scanner, task, script);
        let mut found = if bytes < QUICK_BYTES {
            scan_task()
        } else {
            tokio::task::block_in_place(scan_task)
        };
        if let (Program::Module(digest), []) = (task.program, script) {
            let key = (digest, snapshot.policy.version.clone());
            let known = || {
                self.scanned_modules
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
            };
            if let Some(inside) = known().get(&key) {
                return Ok([found, inside.clone()].concat());
            }

            if let Some(module) = self.handle.store.blob(BlobKind::Module, digest).await? {
                let inside =
                    tokio::task::block_in_place(|| scanner.in_file("the module's data", &module));
                let mut known = known();
                if known.len() >= MODULES_REMEMBERED_MAX {
                    known.clear();
                }
                found.extend(known.entry(key).or_insert(inside).iter().cloned());
            }
        }
        Ok(found)
    }
}
