//! The options of `sacct` that select jobs by their size, time limit, features or group.

use std::ops::RangeInclusive;

use turno_model::view::JobView;
use turno_slurm::context::Context;
use turno_slurm::getopt::Parsed;
use turno_slurm::{InputError, time, values};

use crate::slurm_command::parse_option;

/// The conditions that the head's filter does not have.
pub struct Bounds {
    nodes: Option<RangeInclusive<u32>>,
    cpus: Option<RangeInclusive<u32>>,
    time_limit_s: Option<RangeInclusive<u64>>,
    /// The features, all of which a job must have asked for.
    features: Vec<String>,
    /// The owners' primary groups, by name or id.
    groups: Vec<String>,
}

/// Parses `N` or `MIN-MAX`.
fn parse_range(text: &str) -> Result<RangeInclusive<u32>, InputError> {
    let (min, max) = text.split_once('-').unwrap_or((text, text));
    match (min.parse(), max.parse()) {
        (Ok(min), Ok(max)) if min <= max => Ok(min..=max),
        _ => Err(InputError::new(
            "write a number like 4, or a range like 2-8",
        )),
    }
}

/// Parses a time limit into seconds, where no limit is the highest value.
fn parse_limit(text: &str) -> Result<u64, InputError> {
    let seconds = time::parse_limit(text)?;
    Ok(if seconds == 0 && text != "0" {
        u64::MAX
    } else {
        seconds
    })
}

impl Bounds {
    pub fn read(arguments: &Parsed) -> anyhow::Result<Self> {
        let limit_min = parse_option(arguments, "timelimit-min", parse_limit)?;
        let limit_max = parse_option(arguments, "timelimit-max", parse_limit)?;
        let items = |name| values::owned_items(&arguments.texts(name).join(","));
        Ok(Self {
            nodes: parse_option(arguments, "nnodes", parse_range)?,
            cpus: parse_option(arguments, "ncpus", parse_range)?,
            // As in Slurm, the minimum alone means exactly that limit.
            time_limit_s: limit_max
                .or(limit_min)
                .map(|max| limit_min.unwrap_or(0)..=max),
            features: items("constraints"),
            groups: items("gid"),
        })
    }

    pub fn include(&self, job: &JobView, context: &Context) -> bool {
        let size = job.size();
        let limit_s = job.time_limit_s.unwrap_or(u64::MAX);
        self.nodes
            .as_ref()
            .is_none_or(|range| range.contains(&size.nodes))
            && self
                .cpus
                .as_ref()
                .is_none_or(|range| range.contains(&size.cpus))
            && self
                .time_limit_s
                .as_ref()
                .is_none_or(|range| range.contains(&limit_s))
            && self.features.iter().all(|feature| asks_for(job, feature))
            && (self.groups.is_empty() || self.has_group(job, context))
    }

    fn has_group(&self, job: &JobView, context: &Context) -> bool {
        context.owner(job).is_some_and(|owner| {
            self.groups.contains(&owner.group) || self.groups.contains(&owner.gid.to_string())
        })
    }
}

fn asks_for(job: &JobView, feature: &str) -> bool {
    let constraint = job.request.constraint.as_ref();
    let text = constraint.map(ToString::to_string).unwrap_or_default();
    text == feature
        || text
            .split(['&', '|', ',', '(', ')', '[', ']'])
            .any(|name| name == feature)
}
