//! Counts the jobs that did not carry over exactly, for the report.

use turno_model::job::Job;
use turno_model::text::count;

use super::record::{Field, Run};
use crate::{Import, Notes};

const EXAMPLES_MAX: usize = 20;

/// A number of jobs, with the first few.
#[derive(Default)]
struct Tally {
    jobs: u64,
    examples: Vec<String>,
}

impl Tally {
    fn add(&mut self, example: impl FnOnce() -> String) {
        self.jobs += 1;
        if self.examples.len() < EXAMPLES_MAX {
            self.examples.push(example());
        }
    }

    /// Returns the subject of a note, unless there are no such jobs.
    fn subject(&self, which: &str) -> Option<String> {
        let mut examples = self.examples.join(", ");
        if self.jobs > self.examples.len() as u64 {
            examples += " and more";
        }
        (self.jobs > 0).then(|| format!("{} {which}: {examples}", count(self.jobs, "job")))
    }
}

#[derive(Default)]
pub struct Findings {
    unreadable: Tally,
    renumbered: Tally,
    heterogeneous: Tally,
    without_index: Tally,
    without_user: Tally,
}

impl Findings {
    pub fn add_unreadable(&mut self, slurm_id: i64, field: &str) {
        self.unreadable.add(|| format!("{slurm_id} ({field})"));
    }

    pub fn add_job(&mut self, slurm_id: i64, last: &Run, job: &Job) {
        let label = last.row.text(Field::JobId);
        let change = || format!("{label} is {}", job.label());
        if job.id.0 != slurm_id && job.spec.array.is_none() {
            self.renumbered.add(change);
        } else if label.contains('+') {
            self.heterogeneous.add(change);
        } else if label.contains('_') && job.spec.array.is_none() {
            self.without_index.add(|| job.id.to_string());
        } else if last
            .array_tasks()
            .is_some_and(|(id, _)| id != job.spec.id.0)
        {
            self.renumbered.add(change);
        }
        if last.row.bytes(Field::User).is_empty() {
            self.without_user.add(|| job.label().to_string());
        }
    }

    pub fn report(&self, import: &Import, notes: &mut Notes) {
        if let Some(subject) = self.unreadable.subject("with a field that cannot be read") {
            notes.not_carried(
                subject,
                "Look at these with Slurm's `sacct --duplicates --jobs`.",
            );
        }
        for (tally, which, explanation) in [
            (
                &self.renumbered,
                "with a new id",
                "A job in turno or a later job in Slurm has the old id. `sacct --format=JobID,\
                 Comment` shows it.",
            ),
            (
                &self.heterogeneous,
                "from heterogeneous jobs",
                "turno has no heterogeneous jobs, so each part is a job under its own number.",
            ),
            (
                &self.without_index,
                "from arrays",
                "The index is above turno's highest, so the task is a job under its own number.",
            ),
            (
                &self.without_user,
                "of deleted users",
                "Slurm knows only the uid, which is therefore also the user's name.",
            ),
        ] {
            if let Some(subject) = tally.subject(which) {
                notes.changed(subject, explanation);
            }
        }

        notes.changed(
            "the history of jobs",
            "It has no scripts, environments, energy or disk traffic, and no licences or generic \
             resources besides GPUs. Keep a dump of Slurm's database if you need those.",
        );
        let has_gpus = import.config.nodes.iter().any(|node| !node.gpus.is_empty());
        let global = &import.site.conf.global;
        if has_gpus && !global.mentions("AccountingStorageTRES", "gres/gpu") {
            notes.not_carried(
                "the GPU hours of past jobs",
                "Slurm has not recorded them, because AccountingStorageTRES lacks gres/gpu.",
            );
        }
    }
}
