//! Shows the policy's limits in the fields that Slurm has for them.

use turno_model::policy::{LimitAmounts, Measure, Policy, Rule};
use turno_slurm::{time, values};

use super::records::Record;

/// The lowest limits of some rules.
#[derive(Default)]
pub struct Limits {
    /// The limits on each job and on each user.
    pub each: LimitAmounts,
    /// The limits on all jobs together.
    pub together: LimitAmounts,
}

impl Limits {
    /// Returns the limits of the rules that cover all jobs of an account, or with `None` all jobs.
    pub fn of_account(policy: &Policy, account: Option<&str>) -> Self {
        Self::of_rules(policy, |rule| {
            let is_listed = match account {
                Some(account) => rule.accounts.iter().any(|name| name == account),
                None => rule.accounts.is_empty(),
            };
            is_listed && rule.qos.is_empty()
        })
    }

    /// Returns the limits of the rules that cover all jobs of a QOS, and name it.
    pub fn of_qos(policy: &Policy, qos: &str) -> Self {
        Self::of_rules(policy, |rule| {
            rule.accounts.is_empty() && rule.qos.iter().any(|name| name == qos)
        })
    }

    fn of_rules(policy: &Policy, is_wanted: impl Fn(&Rule) -> bool) -> Self {
        let mut limits = Self::default();
        for rule in &policy.rules {
            if !is_wanted(rule) || !rule.profiles.is_empty() || !rule.partitions.is_empty() {
                continue;
            }
            for (&measure, &max) in &rule.max {
                let is_shared = rule.together && !measure.is_for_one_job();
                let amounts = if is_shared {
                    &mut limits.together
                } else {
                    &mut limits.each
                };
                let lowest = amounts.entry(measure).or_insert(max);
                *lowest = max.min(*lowest);
            }
        }
        limits
    }

    /// Returns the limits of one user in one account. That association's jobs are all the user's,
    /// so Slurm shows the limits on their resources as those of a group.
    pub fn of_user(amounts: &LimitAmounts) -> Self {
        let mut together = amounts.clone();
        together.retain(|measure, _| !matches!(measure, Measure::RunningJobs | Measure::Queued));
        Self {
            each: amounts.clone(),
            together,
        }
    }

    pub fn add_to(&self, record: &mut Record) {
        use Measure::*;
        let Self { each, together } = self;
        let number = |amounts: &LimitAmounts, measure| amounts.get(&measure).map(u64::to_string);
        let running = [RunningCpus, RunningGpus, RunningMemory];

        let fields = [
            (
                "job_tres",
                tres(each, &[JobCpus, JobGpus, JobMemory, JobNodes]),
            ),
            ("job_cpus", number(each, JobCpus)),
            ("job_nodes", number(each, JobNodes)),
            ("job_time", each.get(&JobTime).copied().map(time::long)),
            ("user_jobs", number(each, RunningJobs)),
            ("user_submit", number(each, Queued)),
            ("user_tres", tres(each, &running)),
            ("user_cpus", number(each, RunningCpus)),
            ("group_jobs", number(together, RunningJobs)),
            ("group_submit", number(together, Queued)),
            ("group_tres", tres(together, &running)),
            ("group_cpus", number(together, RunningCpus)),
            ("group_memory", number(together, RunningMemory)),
            ("group_tres_minutes", self.tres_minutes()),
            (
                "group_cpu_minutes",
                together
                    .get(&CpuHours)
                    .map(|hours| (hours * 60).to_string()),
            ),
        ];
        record.extend(
            fields
                .into_iter()
                .filter_map(|(key, value)| Some((key, value?))),
        );
    }

    /// Returns the limits on hours in minutes, as in `cpu=6000,gres/gpu=600`.
    pub fn tres_minutes(&self) -> Option<String> {
        tres(&self.together, &[Measure::CpuHours, Measure::GpuHours])
    }
}

/// Formats those of the measures that are limited, as in `cpu=4,mem=8G`.
fn tres(amounts: &LimitAmounts, measures: &[Measure]) -> Option<String> {
    let mut parts = Vec::new();
    for measure in measures {
        let Some(&max) = amounts.get(measure) else {
            continue;
        };
        parts.push(match measure {
            Measure::JobCpus | Measure::RunningCpus => format!("cpu={max}"),
            Measure::JobGpus | Measure::RunningGpus => format!("gres/gpu={max}"),
            Measure::JobMemory | Measure::RunningMemory => format!("mem={}", values::memory(max)),
            Measure::JobNodes => format!("node={max}"),
            Measure::CpuHours => format!("cpu={}", max * 60),
            Measure::GpuHours => format!("gres/gpu={}", max * 60),
            _ => continue,
        });
    }
    (!parts.is_empty()).then(|| parts.join(","))
}
