//! Reads the limits of one association or QOS as turno's measures.

use std::collections::BTreeMap;

use turno_model::policy::{Measure, Period};
use turno_slurm::time;

use crate::Notes;
use crate::slurm::settings::{Settings, is_one_of};
use crate::slurm::tres;

/// Whose jobs count against a limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sharing {
    /// One job, or the jobs of one user.
    Each,
    /// The jobs of one account.
    EachAccount,
    /// All jobs of the association or QOS.
    Together,
}

/// One kind of limit.
pub type Kind = (Sharing, Measure);
/// Limits in seconds, MiB, hours or things.
pub type Limits = BTreeMap<Kind, u64>;

/// What one of Slurm's limits is about.
#[derive(Clone, Copy)]
enum Subject {
    One(Measure),
    ResourcesOfJob,
    RunningResources,
    ResourceMinutes,
}

/// Returns the meaning of a column of `sacctmgr`, if turno has such a limit.
fn meaning(column: &str) -> Option<(Sharing, Subject)> {
    let jobs = Subject::One(Measure::RunningJobs);
    let queued = Subject::One(Measure::Queued);
    Some(match column.to_lowercase().as_str() {
        "maxwall" => (Sharing::Each, Subject::One(Measure::JobTime)),
        "maxtres" => (Sharing::Each, Subject::ResourcesOfJob),
        "maxjobs" | "maxjobspu" => (Sharing::Each, jobs),
        "maxsubmit" | "maxsubmitpu" => (Sharing::Each, queued),
        "maxtrespu" => (Sharing::Each, Subject::RunningResources),
        "maxjobspa" => (Sharing::EachAccount, jobs),
        "maxsubmitpa" => (Sharing::EachAccount, queued),
        "maxtrespa" => (Sharing::EachAccount, Subject::RunningResources),
        "grpjobs" => (Sharing::Together, jobs),
        "grpsubmit" => (Sharing::Together, queued),
        "grptres" => (Sharing::Together, Subject::RunningResources),
        "grptresmins" => (Sharing::Together, Subject::ResourceMinutes),
        _ => return None,
    })
}

/// Returns turno's measure for one resource of a limit.
fn measure_of(subject: Subject, resource: &str) -> Option<Measure> {
    Some(match (subject, resource) {
        (Subject::ResourcesOfJob, "cpu") => Measure::JobCpus,
        (Subject::ResourcesOfJob, "gres/gpu") => Measure::JobGpus,
        (Subject::ResourcesOfJob, "mem") => Measure::JobMemory,
        (Subject::ResourcesOfJob, "node") => Measure::JobNodes,
        (Subject::RunningResources, "cpu") => Measure::RunningCpus,
        (Subject::RunningResources, "gres/gpu") => Measure::RunningGpus,
        (Subject::RunningResources, "mem") => Measure::RunningMemory,
        (Subject::ResourceMinutes, "cpu") => Measure::CpuHours,
        (Subject::ResourceMinutes, "gres/gpu") => Measure::GpuHours,
        _ => return None,
    })
}

fn parse_amount(measure: Measure, text: &str) -> Option<u64> {
    match measure {
        Measure::JobTime => time::parse_limit(text).ok().filter(|seconds| *seconds > 0),
        Measure::JobMemory | Measure::RunningMemory => tres::memory_mib(text),
        Measure::CpuHours | Measure::GpuHours => Some((tres::amount(text)? / 60.0).ceil() as u64),
        _ => Some(tres::amount(text)? as u64),
    }
}

/// Reads limits, and reports those that turno does not have.
pub struct Reader<'a> {
    pub notes: &'a mut Notes,
    period: Period,
}

impl<'a> Reader<'a> {
    pub fn new(notes: &'a mut Notes, period: Period) -> Self {
        Self { notes, period }
    }

    /// Reads the settings of the association or QOS that `owner` names.
    pub fn read(&mut self, settings: &Settings, owner: &str) -> Limits {
        let mut limits = Limits::new();
        for (column, value) in settings.effective() {
            let Some((sharing, subject)) = meaning(column) else {
                self.explain_other(column, value, owner);
                continue;
            };
            let mut add = |measure: Option<Measure>, amount: &str, written: &str| {
                let note_subject = format!("{column}={written} ({owner})");
                if let Some(limit) = self.convert(measure, amount, note_subject) {
                    limits.insert((sharing, limit.0), limit.1);
                }
            };
            if let Subject::One(measure) = subject {
                add(Some(measure), value, value);
            }
            for (resource, amount) in tres::items(value) {
                let written = format!("{resource}={amount}");
                add(measure_of(subject, resource), amount, &written);
            }
        }
        limits
    }

    /// Returns one limit with its amount, and reports any difference.
    fn convert(
        &mut self,
        measure: Option<Measure>,
        text: &str,
        subject: String,
    ) -> Option<(Measure, u64)> {
        let limit = measure.and_then(|measure| Some((measure, parse_amount(measure, text)?)));
        match limit {
            None => self.notes.not_carried(
                subject,
                "turno limits CPUs, memory and GPUs of any model, the nodes of one job, and CPU \
                 and GPU hours. A rule for a partition can limit the GPUs that are in it.",
            ),
            Some((Measure::Queued, _)) => self.notes.changed(
                subject,
                "It is `max.queued`, which counts waiting jobs. Slurm also counted running ones.",
            ),
            Some((Measure::CpuHours | Measure::GpuHours, _)) => self.notes.changed(
                subject,
                format!(
                    "It is a number of hours for each calendar {}, and turno counts the imported \
                     jobs of this one. Check the rule's `period`.",
                    self.period
                ),
            ),
            Some(_) => {}
        }
        limit
    }

    fn explain_other(&mut self, column: &str, value: &str, owner: &str) {
        let is_default = is_one_of(value, &["00:00:00", "cluster"])
            || (column == "UsageFactor" && value.parse() == Ok(1.0))
            || (column == "Priority" && value == "0");
        if is_default {
            return;
        }
        let explanation = match column {
            "Preempt" | "PreemptMode" | "PreemptExemptTime" | "GraceTime" => {
                "turno preempts by partition. Put the jobs that may be stopped in a partition with \
                 `preemptible = true`."
            }
            "Flags" => {
                "turno's QOS have no flags. It refuses a job that exceeds a limit by itself, and a \
                 partition's `max_time` and `max_nodes` apply to every QOS."
            }
            "Priority" | "UsageFactor" | "UsageThres" => {
                "turno bills every job alike, and gives points for fairshare, age, size, partition \
                 and QOS only."
            }
            _ => "turno has no such limit. Its manual lists those that a rule can have.",
        };
        let subject = format!("{column}={value} ({owner})");
        self.notes.not_carried(subject, explanation);
    }
}

/// Returns whether `limits` has this kind with more than `amount`.
pub fn allows_more(limits: &Limits, kind: Kind, amount: u64) -> bool {
    limits.get(&kind).is_some_and(|other| *other > amount)
}
