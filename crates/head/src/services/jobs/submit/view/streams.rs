//! Keeps a task's input and output files inside its view.
//!
//! The node opens them inside the view, and `turno logs` opens them outside it. So each path must
//! name the same file in both places.

use std::path::{Component, Path};

use turno_model::bytes::ByteString;
use turno_model::problem::Problem;
use turno_model::spec::{Spec, Task, View};
use turno_slurm::pattern;

use super::{add_mount, at_own_path, is_reserved, normalized};
use crate::problems::refuse;

/// A task's streams, with what decides where they may be.
pub(super) struct TaskStreams<'a> {
    pub task: &'a Task,
    /// The job, whose name and owner the patterns may refer to.
    pub job: &'a Spec,
    /// The job's `$TMPDIR`, which the streams of a step may use too.
    pub scratch: Option<&'a ByteString>,
}

impl TaskStreams<'_> {
    fn patterns(&self) -> impl Iterator<Item = &ByteString> {
        let streams = &self.task.streams;
        [&streams.output, &streams.error, &streams.input]
            .into_iter()
            .flatten()
    }

    fn is_inside(&self, pattern: &ByteString, view: &View) -> bool {
        let path = pattern::example(pattern, self.task.chdir.path(), self.job);
        let is_in_scratch = self
            .scratch
            .is_some_and(|scratch| path.starts_with(scratch.path()) && !has_parent_part(&path));
        path == Path::new("/dev/null") || is_in_scratch || view.shares_path(&path)
    }

    /// Refuses a stream whose file is outside the view.
    pub fn check(&self, view: &View) -> Result<(), Problem> {
        match self.patterns().find(|it| !self.is_inside(it, view)) {
            Some(pattern) => refuse(format!(
                "the job cannot see {pattern}; choose a file in its working folder, or give the \
                 job that file's folder with --mount"
            )),
            None => Ok(()),
        }
    }

    /// Completes a new view with the streams' directories, unless it is contained. What a
    /// contained job sees is only what its user has named.
    pub fn fit_into(&self, view: &mut View) -> Result<(), Problem> {
        let directory = self.task.chdir.path();
        let written = self.task.streams.written_files();
        for pattern in self.patterns() {
            if view.is_contained || self.is_inside(pattern, view) {
                continue;
            }
            let is_input = !written.contains(pattern);
            // The input's directory might be /etc, which would hide the image's own.
            let path = if is_input && pattern::is_plain(pattern) {
                normalized(directory, pattern.path())
            } else {
                normalized(directory, &pattern::fixed_directory(pattern, directory))
            };
            if !is_reserved(&path) {
                add_mount(view, at_own_path(&path, is_input)?)?;
            }
        }
        self.check(view)
    }
}

/// Refuses a job whose input or output file is outside its view.
pub fn check_job_streams(spec: &Spec) -> Result<(), Problem> {
    let streams = TaskStreams {
        task: &spec.task,
        job: spec,
        scratch: None,
    };
    match &spec.task.view {
        Some(view) => streams.check(view),
        None => Ok(()),
    }
}

/// Replaces each stream's name that has `..` by an absolute one without it. In a view, the
/// directory above a mount is not the node's.
pub(super) fn resolve_parents(task: &mut Task) {
    if !pattern::is_plain(&task.chdir) {
        return;
    }
    let streams = &mut task.streams;
    let names = [&mut streams.input, &mut streams.output, &mut streams.error];
    for name in names.into_iter().flatten() {
        if has_parent_part(name.path()) {
            *name = ByteString::from_os(normalized(task.chdir.path(), name.path()));
        }
    }
}

fn has_parent_part(path: &Path) -> bool {
    path.components().any(|part| part == Component::ParentDir)
}
