//! The `%` patterns in the names of a job's input and output files, such as `slurm-%j.out`.

use std::path::{Path, PathBuf};

use turno_model::bytes::ByteString;
use turno_model::ids::StepId;
use turno_model::job::Job;
use turno_model::spec::{KeepEarlier, Spec, Streams, Task};

/// Stands for `%t` until the task's rank is known. No path can contain this byte. The next byte is
/// `b'0'` plus the width.
const TASK_PLACEHOLDER: u8 = 0;

/// Slurm's value of `%a` in a job that is not an array.
const NO_ARRAY_INDEX: u32 = u32::MAX - 1;

/// The most digits to which `%4j` and the like pad a number.
const WIDTH_MAX: usize = 10;

/// Returns the pattern of the output file for a job that names none.
pub fn default_output(is_array: bool) -> ByteString {
    if is_array {
        "slurm-%A_%a.out".into()
    } else {
        "slurm-%j.out".into()
    }
}

/// Everything that a pattern can refer to.
struct Expander<'a> {
    task: &'a Task,
    job: &'a Job,
    step: StepId,
    node_index_in_step: usize,
    node_index_in_job: u32,
    /// A launcher starts several tasks, so `%t` is left for [`for_task`].
    has_launcher: bool,
}

/// Returns the streams of a single task on the first node, with absolute paths for the patterns.
pub fn resolve(task: &Task, job: &Job, step: StepId) -> Streams {
    resolve_on_node(task, job, step, (0, 0), false)
}

/// Returns the streams on one node, which is given by its index in the step and in the job.
///
/// With a launcher, the paths still need [`for_task`], and the files that `srun` writes are left
/// out.
pub fn resolve_on_node(
    task: &Task,
    job: &Job,
    step: StepId,
    (node_index_in_step, node_index_in_job): (usize, u32),
    has_launcher: bool,
) -> Streams {
    let expander = Expander {
        task,
        job,
        step,
        node_index_in_step,
        node_index_in_job,
        has_launcher,
    };
    let is_written_by_srun = |pattern: &ByteString| has_launcher && is_shared(pattern);
    let written_here = |pattern: &Option<ByteString>| match pattern {
        Some(pattern) if !is_written_by_srun(pattern) => Some(expander.path(pattern)),
        _ => None,
    };

    let streams = &task.streams;
    Streams {
        input: streams.input.as_ref().map(|pattern| expander.path(pattern)),
        output: written_here(&streams.output),
        error: written_here(&streams.error),
        errors_to_srun: streams.error.as_ref().is_some_and(is_written_by_srun),
        append: streams.append || is_rerun_sharing_array_file(streams, job),
        keep_earlier: keep_earlier(streams, job),
        ..task.streams
    }
}

/// Returns which existing output files must be kept rather than overwritten.
///
/// As in Slurm, a first run truncates the files that its user named. Any other file may hold output
/// that is still wanted: that of an earlier run, or of another cluster's job with the same id.
pub fn keep_earlier(streams: &Streams, job: &Job) -> KeepEarlier {
    if streams.append || streams.truncate {
        KeepEarlier::Nothing
    } else if job.restarts() > 0 {
        KeepEarlier::OutputAndError
    } else if streams.output == Some(default_output(job.spec.array.is_some())) {
        KeepEarlier::Output
    } else {
        KeepEarlier::Nothing
    }
}

/// Returns whether this is a rerun of an array task that shares a file with the other tasks, which
/// may still be writing to it.
fn is_rerun_sharing_array_file(streams: &Streams, job: &Job) -> bool {
    let mut files = streams.output.iter().chain(&streams.error);
    job.spec.array.is_some()
        && job.restarts() > 0
        && !streams.truncate
        && files.any(|pattern| is_file_without_specifiers(pattern, b"ajJ"))
}

/// Returns the output file and the error file, each only if all tasks share it. `srun` writes such
/// files itself, because nodes that append to one file over NFS lose lines.
pub fn written_by_srun(task: &Task, job: &Job, step: StepId) -> [Option<ByteString>; 2] {
    let expander = Expander {
        task,
        job,
        step,
        node_index_in_step: 0,
        node_index_in_job: 0,
        has_launcher: false,
    };
    let if_shared = |pattern: Option<&ByteString>| match pattern {
        Some(pattern) if is_shared(pattern) => Some(expander.path(pattern)),
        _ => None,
    };
    [
        if_shared(task.streams.output.as_ref()),
        if_shared(task.streams.error_file()),
    ]
}

/// Returns whether the pattern names the same file for every task and node.
pub fn is_shared(pattern: &[u8]) -> bool {
    is_file_without_specifiers(pattern, b"tnN")
}

/// Returns whether the pattern names a real file and has none of `specifiers` after a `%`.
fn is_file_without_specifiers(pattern: &[u8], specifiers: &[u8]) -> bool {
    if pattern == b"/dev/null" {
        return false;
    }
    if is_literal(pattern) {
        return true;
    }

    let mut bytes = pattern.iter();
    while bytes.any(|&byte| byte == b'%') {
        let specifier = bytes.find(|byte| !byte.is_ascii_digit());
        if specifier.is_some_and(|specifier| specifiers.contains(specifier)) {
            return false;
        }
    }
    true
}

/// Returns whether the name has a backslash, which turns off all of its `%` patterns.
fn is_literal(pattern: &[u8]) -> bool {
    pattern.contains(&b'\\')
}

/// Completes a path from [`resolve_on_node`] by putting the task's rank in place of each `%t`.
pub fn for_task(path: &[u8], rank: u32) -> ByteString {
    let mut pieces = path.split(|&byte| byte == TASK_PLACEHOLDER);
    let mut expanded = pieces.next().unwrap_or_default().to_vec();
    for (width, rest) in pieces.filter_map(<[u8]>::split_first) {
        let width = usize::from(width.saturating_sub(b'0'));
        expanded.extend(format!("{rank:0width$}").bytes());
        expanded.extend_from_slice(rest);
    }
    expanded.into()
}

/// Returns the digits to which the input, output and error files of a pending array pad its index.
pub fn index_widths(job: &Job) -> [usize; 3] {
    fn index_width(pattern: &ByteString) -> Option<usize> {
        let specifiers = pattern.split(|&byte| byte == b'%').skip(1);
        let mut widths = specifiers.map(split_width);
        widths.find_map(|(width, rest)| rest.starts_with(b"a").then_some(width))
    }

    if job.spec.array.is_none() || job.array_index().is_some() {
        return [0; 3];
    }
    let streams = &job.spec.task.streams;
    let patterns = [
        streams.input.as_ref(),
        streams.output.as_ref(),
        streams.error_file(),
    ];
    patterns.map(|pattern| pattern.and_then(index_width).unwrap_or(0))
}

/// Puts the index of one task into a path that was resolved for a whole pending array.
pub(crate) fn with_index(path: &str, index: u32, width: usize) -> String {
    path.replace(&NO_ARRAY_INDEX.to_string(), &format!("{index:0width$}"))
}

/// Returns a path like those that a pattern stands for in this job, whatever its ids and nodes are.
///
/// The job's name is filled in, since that alone can lead to another directory.
pub fn example(pattern: &[u8], directory: &Path, spec: &Spec) -> PathBuf {
    let name = expand(pattern, |letter, _| match letter {
        b'%' => Some("%".to_owned()),
        b'u' => Some(spec.owner.name.clone()),
        b'x' => Some(spec.name.clone()),
        _ => b"jJAastnN".contains(&letter).then(|| "0".to_owned()),
    });
    directory.join(ByteString(name).path())
}

/// Returns the innermost directory that all paths of a pattern are in, as far as its text shows.
pub fn fixed_directory(pattern: &[u8], directory: &Path) -> PathBuf {
    let mut fixed = expand(pattern, |_, _| None);
    if !is_literal(pattern)
        && let Some(percent) = fixed.iter().position(|&byte| byte == b'%')
    {
        fixed.truncate(percent);
    }
    let slash = fixed.iter().rposition(|&byte| byte == b'/');
    fixed.truncate(slash.map_or(0, |slash| slash + 1));
    directory.join(ByteString(fixed).path())
}

/// Returns whether a name stands for itself.
pub fn is_plain(name: &[u8]) -> bool {
    !name.contains(&b'%') && !is_literal(name)
}

/// Replaces each `%` pattern by what `value_of` gives for its letter and its width, if anything.
fn expand(pattern: &[u8], value_of: impl Fn(u8, usize) -> Option<String>) -> Vec<u8> {
    if is_literal(pattern) {
        return pattern
            .iter()
            .copied()
            .filter(|&byte| byte != b'\\')
            .collect();
    }

    let mut expanded = Vec::new();
    let mut rest = pattern;
    while let Some((&byte, after)) = rest.split_first() {
        if byte == b'%'
            && let (width, [specifier, tail @ ..]) = split_width(after)
            && let Some(value) = value_of(*specifier, width)
        {
            expanded.extend(value.bytes());
            rest = tail;
        } else {
            expanded.push(byte);
            rest = after;
        }
    }
    expanded
}

impl Expander<'_> {
    /// Expands a pattern, relative to the task's working directory.
    fn path(&self, pattern: &[u8]) -> ByteString {
        let name = ByteString::from(expand(pattern, |letter, width| self.value(letter, width)));
        ByteString::from_os(self.task.chdir.path().join(name.path()))
    }

    /// Returns the text for the letter after a `%`, or `None` if it stands for nothing here.
    fn value(&self, specifier: u8, width: usize) -> Option<String> {
        let job = self.job;
        let padded = |number: i64| format!("{number:0width$}");
        let value = match (specifier, self.step) {
            (b'%', _) => "%".to_owned(),
            (b'J', StepId::Numbered(step)) => format!("{}.{step}", padded(job.id.0)),
            (b'j' | b'J', _) => padded(job.id.0),
            (b'A', _) => padded(job.spec.id.0),
            (b'a', _) => padded(job.array_index().unwrap_or(NO_ARRAY_INDEX).into()),
            (b's', StepId::Numbered(step)) => padded(step.into()),
            (b's', StepId::Main) if !job.spec.task.streams.attached => "batch".to_owned(),
            (b't', _) if self.has_launcher => {
                String::from_iter([char::from(TASK_PLACEHOLDER), char::from(b'0' + width as u8)])
            }
            (b's' | b't', _) => padded(0),
            (b'n', _) => padded(self.node_index_in_step as i64),
            (b'N', _) => {
                let shares = &job.allocation()?.shares;
                shares[self.node_index_in_job as usize].node.to_string()
            }
            (b'u', _) => job.spec.owner.name.clone(),
            (b'x', _) => job.spec.name.clone(),
            _ => return None,
        };
        Some(value)
    }
}

/// Splits the text after a `%` into the width, which is 0 if there is none, and the rest.
fn split_width(mut text: &[u8]) -> (usize, &[u8]) {
    let mut width = 0;
    while let [digit @ b'0'..=b'9', rest @ ..] = text {
        width = (width * 10 + usize::from(digit - b'0')).min(WIDTH_MAX);
        text = rest;
    }
    (width, text)
}
