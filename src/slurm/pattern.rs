//! The `%` patterns in the names of a job's input and output files.

use crate::model::bytes::ByteString;
use crate::model::ids::StepId;
use crate::model::job::Job;
use crate::model::spec::{Streams, Task};

pub fn default_output(is_array: bool) -> ByteString {
    if is_array { "slurm-%A_%a.out" } else { "slurm-%j.out" }.into()
}

/// The task's streams with absolute paths in place of patterns.
pub fn resolve(task: &Task, job: &Job, step: StepId) -> Streams {
    let path = |pattern: &Option<ByteString>| {
        pattern.as_ref().map(|pattern| ByteString::from_os(task.chdir.path().join(fill(pattern, job, step).path())))
    };
    let Streams { input, output, error, .. } = &task.streams;
    Streams { input: path(input), output: path(output), error: path(error), ..task.streams }
}

fn fill(pattern: &[u8], job: &Job, step: StepId) -> ByteString {
    /// What Slurm puts for `%a` in a job that is no array.
    const NO_INDEX: u32 = u32::MAX - 1;
    const WIDTH_MAX: usize = 10;
    // A backslash anywhere turns the patterns off.
    if pattern.contains(&b'\\') {
        return pattern.iter().copied().filter(|&byte| byte != b'\\').collect::<Vec<_>>().into();
    }
    let mut filled = Vec::new();
    let mut rest = pattern;
    while let Some((&byte, after)) = rest.split_first() {
        let digits = if byte == b'%' { after.iter().take_while(|byte| byte.is_ascii_digit()).count() } else { 0 };
        let width =
            after[..digits].iter().fold(0, |width, digit| (width * 10 + usize::from(digit - b'0')).min(WIDTH_MAX));
        let number = |number: i64| Some(format!("{number:0width$}"));
        let value = match (after.get(digits).filter(|_| byte == b'%'), step) {
            (Some(b'%'), _) => Some("%".to_owned()),
            (Some(b'J'), StepId::Numbered(step)) => number(job.id.0).map(|id| format!("{id}.{step}")),
            (Some(b'j' | b'J'), _) => number(job.id.0),
            (Some(b'A'), _) => number(job.spec.id.0),
            (Some(b'a'), _) => number(job.array_index().unwrap_or(NO_INDEX).into()),
            (Some(b's'), StepId::Numbered(step)) => number(step.into()),
            (Some(b's'), StepId::Main) if !job.spec.task.streams.attached => Some("batch".to_owned()),
            (Some(b's' | b't' | b'n'), _) => number(0),
            (Some(b'N'), _) => job.allocation().map(|allocation| allocation.first_node().to_string()),
            (Some(b'u'), _) => Some(job.spec.owner.name.clone()),
            (Some(b'x'), _) => Some(job.spec.name.clone()),
            _ => None,
        };
        rest = match value {
            Some(value) => {
                filled.extend(value.bytes());
                &after[digits + 1..]
            }
            None => {
                filled.push(byte);
                after
            }
        };
    }
    filled.into()
}
