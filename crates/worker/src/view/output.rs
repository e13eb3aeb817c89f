//! Opens a job's output files from outside its view, before that exists.

use std::fs::File;
use std::io::Write;

use nix::sys::stat::{Mode, umask};
use turno_model::bytes::ByteString;
use turno_model::spec::OpenMode;
use turno_sys::files::TaskFiles;

use super::home;
use crate::supervisor::messages::Assignment;

/// Creates the job's output files. The process must have the file permissions of the job's owner.
///
/// Errors are ignored, since the job reports them when it opens the files itself.
pub fn create_files(assignment: &Assignment) {
    let streams = &assignment.launch.task.streams;
    open(assignment, streams.output.as_ref(), streams.output_mode());
    open(assignment, streams.error.as_ref(), streams.error_mode());
}

/// Writes why a batch job's view could not be built to the job's error file, if that can be opened.
pub fn report_failure(assignment: &Assignment, cause: &str) {
    let task = &assignment.launch.task;
    if !task.is_batch() || assignment.owner.assume_for_files().is_err() {
        return;
    }
    let mode = match task.streams.error {
        Some(_) => task.streams.error_mode(),
        None => task.streams.output_mode(),
    };
    if let Some(mut file) = open(assignment, task.streams.error_file(), mode) {
        _ = file.write_all(format!("turno: {cause}\n").as_bytes());
    }
}

fn open(assignment: &Assignment, path: Option<&ByteString>, mode: OpenMode) -> Option<File> {
    let path = path?.path();
    // Opening a pipe would wait.
    if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
        return None;
    }
    let task = &assignment.launch.task;
    let files = TaskFiles::of_task(task, &home::homes_of(assignment));
    let own_umask = umask(Mode::from_bits_truncate(task.umask));
    let file = files.open_output(path, mode);
    umask(own_umask);
    file.ok()
}
