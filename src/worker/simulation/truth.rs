//! What has really happened, against which the head's and the nodes' accounts are checked.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use super::network::{Part, Role};
use crate::model::config::NodeConfig;
use crate::model::ids::{JobId, NodeName, RunId, StepId};
use crate::model::job::Job;
use crate::model::outcome::Ending;

#[derive(Default)]
pub struct Truth {
    /// No fault can come that may cost a job its run.
    is_mild: bool,
    pub story: Vec<String>,
    /// Of the story's lines.
    pub kinds: BTreeSet<String>,
    /// How many tasks each submission has whose id was printed.
    pub acknowledged: BTreeMap<JobId, u32>,
    /// The jobs whose `scancel` has returned.
    pub cancelled: BTreeSet<JobId>,
    started: BTreeSet<(RunId, NodeName)>,
    /// The runs of each task's script so far.
    scripts: BTreeMap<(JobId, Option<u32>), Vec<RunId>>,
    /// What the scripts that ended by themselves exited with.
    exits: BTreeMap<RunId, u8>,
    alive: BTreeSet<RunId>,
}

pub fn name(RunId { job, attempt, step }: RunId) -> String {
    match step {
        StepId::Main => format!("{job}#{attempt}"),
        StepId::Numbered(number) => format!("{job}#{attempt}.{number}"),
    }
}

impl Truth {
    pub fn new(is_mild: bool) -> Self {
        Self { is_mild, ..Self::default() }
    }

    pub fn tell(&mut self, kind: impl Into<String>, detail: impl Display) {
        let kind = kind.into();
        self.story.push(format!("{kind}: {detail}"));
        self.kinds.insert(kind);
    }

    /// `beside` is what else runs there.
    pub fn begin<'a>(&mut self, part: &'a Part, node: &NodeConfig, beside: impl Iterator<Item = &'a Part>) {
        let kind = match part.role {
            Role::Script(_) => "script",
            Role::Place => "place",
            Role::Step => "step",
        };
        self.tell(kind, format!("{} starts on {}", name(part.run), node.name));
        assert!(self.started.insert((part.run, node.name.clone())), "{} starts twice", name(part.run));
        if let Role::Script(task) = part.role {
            let earlier = self.scripts.entry(task).or_default();
            assert!(!earlier.contains(&part.run), "{} starts on two nodes", name(part.run));
            let is_alone = !earlier.iter().any(|run| self.alive.contains(run));
            assert!(is_alone || !self.is_mild, "{} starts beside an earlier run", name(part.run));
            earlier.push(part.run);
            self.alive.insert(part.run);
        }
        let shares: Vec<_> = beside.chain([part]).filter_map(|part| part.share.as_ref()).collect();
        let gpus: Vec<_> = shares.iter().flat_map(|share| &share.gpus).collect();
        assert!(
            shares.iter().map(|share| share.cpus).sum::<u32>() <= node.cpus
                && shares.iter().map(|share| share.memory_mib).sum::<u64>() <= node.memory_mib
                && gpus.iter().collect::<BTreeSet<_>>().len() == gpus.len(),
            "{} is overbooked with {shares:?}",
            node.name
        );
    }

    pub fn end(&mut self, part: &Part, exit_code: Option<u8>) {
        if let Role::Script(_) = part.role {
            self.alive.remove(&part.run);
            self.exits.extend(exit_code.map(|code| (part.run, code)));
        }
    }

    /// Of a job whose end is being stored.
    pub fn check_result(&mut self, job: &Job) {
        let ended = job.ended().expect("it has ended");
        for run in job.status.earlier.iter().chain([ended]) {
            self.tell(format!("ended {:?}", run.outcome.ending), job.id);
            assert!(run.outcome.ending != Ending::NodeFailed || !self.is_mild, "job {} was given up on", job.id);
        }
        if ended.outcome.ending == Ending::Exited {
            let real = self.exits.get(&job.run(StepId::Main));
            assert_eq!(Some(&ended.outcome.exit_code), real, "job {} has a result that is not its own", job.id);
        }
        let is_asked_for = job.status.cancelled_by.is_some() || ended.allocation.is_none();
        assert!(ended.outcome.ending != Ending::Cancelled || is_asked_for, "nobody has cancelled job {}", job.id);
    }

    pub fn check_runs(&self, job: &Job) {
        let runs = self.scripts.get(&(job.spec.id, job.array_index())).map_or(&[][..], Vec::as_slice);
        let allowed = if job.spec.requeue { job.runs().count() } else { job.runs().count().min(1) };
        assert!(runs.len() <= allowed, "job {} has run more often than its record says: {runs:?}", job.id);
    }
}
