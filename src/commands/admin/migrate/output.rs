//! What `turno migrate` prints: its progress, and the report that it also keeps in a file.

use std::cell::Cell;
use std::path::{Path, PathBuf};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use turno_migrate::{CONFIG_FILE, Conversion, FileOutcome, Progress, Summary};
use turno_model::text::{count, truncated_list};
use turno_sys::paths::StateDir;

use crate::exit::Status;
use crate::print;

const REPORT_FILE: &str = "migration-report.txt";

/// A bar on standard error, if that is a terminal. It is cleared when it is dropped.
pub struct ProgressDisplay {
    bar: ProgressBar,
    is_storing: Cell<bool>,
}

impl ProgressDisplay {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{prefix} [{wide_bar}] {msg}, {eta} left")
            .expect("the template is valid")
            .progress_chars("=> ");
        let bar = ProgressBar::new(1).with_style(style);
        Self {
            bar: bar.with_finish(ProgressFinish::AndClear),
            is_storing: Cell::new(false),
        }
    }

    pub fn show(&self, progress: Progress) {
        let (prefix, position, length, message) = match progress {
            Progress::Reading { jobs, highest_id } => {
                ("Reading", jobs, highest_id.max(jobs), count(jobs, "job"))
            }
            Progress::Storing { done, total } => {
                if !self.is_storing.replace(true) {
                    self.bar.reset();
                }
                ("Storing", done, total, format!("{done}/{total} jobs"))
            }
        };
        self.bar.set_prefix(prefix);
        self.bar.set_message(message);
        self.bar.set_length(length);
        self.bar.set_position(position);
    }
}

/// Prints the notes and then what was done, and writes the same to the report's file. The status
/// is 1 if a file could not be updated.
pub fn report(
    directory: &Path,
    conversion: &Conversion,
    files: &[(PathBuf, FileOutcome)],
    import: Option<(&Summary, &StateDir)>,
) -> Status {
    let path = directory.join(REPORT_FILE);
    let mut lines = vec![format!("Converted {}.", conversion.contents)];
    lines.extend(files.iter().map(|(path, outcome)| file_line(path, outcome)));
    let has_conflict = files
        .iter()
        .any(|(_, outcome)| matches!(outcome, FileOutcome::Conflict(_)));
    if let Some((summary, state)) = import {
        lines.extend(import_lines(summary));
        let start = if has_conflict {
            "Once the files are complete, start"
        } else {
            "Start"
        };
        lines.push(format!(
            "{start} the head: turno head --config {} --state {}",
            directory.join(CONFIG_FILE).display(),
            state.path().display()
        ));
    }
    let report = conversion.notes.report() + &lines.join("\n") + "\n";

    turno_sys::replace_file(&path, report.as_bytes(), 0o640)?;
    print::text(&format!("{report}This report is in {}.\n", path.display()))?;
    Ok(has_conflict.into())
}

fn file_line(path: &Path, outcome: &FileOutcome) -> String {
    let path = path.display();
    match outcome {
        FileOutcome::Written => format!("Wrote {path}."),
        FileOutcome::EditsKept => {
            format!("Kept your edits to {path}; Slurm has nothing new for it.")
        }
        FileOutcome::Merged(old) => format!(
            "Added Slurm's changes to {path}, and kept your edits. It was {} before.",
            old.display()
        ),
        FileOutcome::Conflict(new) => format!(
            "Did NOT update {path}, because what it says does not merge with Slurm's settings. \
             Copy what you need from {}, and then delete that file.",
            new.display()
        ),
    }
}

fn import_lines(summary: &Summary) -> Vec<String> {
    let mut lines = vec![format!(
        "Imported {} and {}. The next job id is {}.",
        count(summary.users_added, "new user"),
        count(summary.jobs_added, "new job"),
        summary.next_job_id
    )];
    if !summary.reservations.is_empty() {
        let names = truncated_list(&summary.reservations);
        lines.push(format!("Reservations from Slurm: {names}."));
    }
    if summary.jobs_unfinished > 0 {
        lines.push(format!(
            "Left {} in Slurm. Run this again when all have ended.",
            count(summary.jobs_unfinished, "unfinished job")
        ));
    }
    lines
}
