//! The record of what did not carry over exactly, and the report that is made from it.

use std::collections::{BTreeMap, BTreeSet};

use turno_model::text;

const LINE_WIDTH: usize = 100;

/// What became of a setting. The report lists them in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    NotCarried,
    Changed,
    NotNeeded,
}

impl Fate {
    fn heading(self) -> &'static str {
        match self {
            Self::NotCarried => "Not carried over",
            Self::Changed => "Carried over with a difference",
            Self::NotNeeded => "Not needed by turno",
        }
    }
}

/// What an admin must know about a migration. Settings with the same explanation are listed
/// together.
#[derive(Debug, Default)]
pub struct Notes {
    subjects: BTreeMap<(Fate, String), BTreeSet<String>>,
    /// The names of the settings that carried over exactly.
    carried: BTreeSet<String>,
}

impl Notes {
    /// Records something that turno does not have. `explanation` says why, and what to do.
    pub(crate) fn not_carried(&mut self, subject: impl AsRef<str>, explanation: impl AsRef<str>) {
        self.add(Fate::NotCarried, subject.as_ref(), explanation.as_ref());
    }

    /// Records something that turno has in another form.
    pub(crate) fn changed(&mut self, subject: impl AsRef<str>, explanation: impl AsRef<str>) {
        self.add(Fate::Changed, subject.as_ref(), explanation.as_ref());
    }

    /// Records a setting that only concerns how Slurm works inside.
    pub(crate) fn not_needed(&mut self, subject: impl AsRef<str>, explanation: impl AsRef<str>) {
        self.add(Fate::NotNeeded, subject.as_ref(), explanation.as_ref());
    }

    pub(crate) fn carried(&mut self, name: &str) {
        self.carried.insert(name.to_owned());
    }

    fn add(&mut self, fate: Fate, subject: &str, explanation: &str) {
        let key = (fate, text::one_line(explanation));
        let subjects = self.subjects.entry(key).or_default();
        subjects.insert(text::one_line(subject));
    }

    /// Returns the report as plain text.
    pub fn report(&self) -> String {
        let mut report = String::new();
        let mut section = None;
        for ((fate, explanation), subjects) in &self.subjects {
            if section.replace(*fate) != Some(*fate) {
                report += &heading(fate.heading());
            }
            if *fate == Fate::NotNeeded {
                report += &wrap("  ", &join(subjects));
            } else {
                for subject in subjects {
                    report += &format!("  {subject}\n");
                }
            }
            report += &wrap("      ", explanation);
            report.push('\n');
        }
        if !self.carried.is_empty() {
            report += &heading("Carried over");
            report += &wrap("  ", &join(&self.carried));
            report.push('\n');
        }
        report
    }

    /// Returns the explanation of the first subject that contains `part`.
    #[cfg(test)]
    pub(crate) fn about(&self, part: &str) -> Option<&str> {
        let mut notes = self.subjects.iter();
        let found = notes.find(|(_, subjects)| subjects.iter().any(|one| one.contains(part)));
        found.map(|((_, explanation), _)| explanation.as_str())
    }
}

fn heading(title: &str) -> String {
    format!("{title}\n{}\n", "-".repeat(title.len()))
}

fn join(items: &BTreeSet<String>) -> String {
    Vec::from_iter(items.iter().map(String::as_str)).join(", ")
}

/// Breaks a text into indented lines.
fn wrap(indent: &str, text: &str) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < LINE_WIDTH => {
                line.push(' ');
                line.push_str(word);
            }
            _ => lines.push(format!("{indent}{word}")),
        }
    }
    lines.join("\n") + "\n"
}
