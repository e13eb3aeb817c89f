//! Checks a job against its owner's limits. The job may run now, may have to wait for other jobs
//! to end, or may never fit.

use jiff::Timestamp;
use turno_model::limits::{GPU_SHARDS_MAX, MEMORY_MIB_MAX, TIME_LIMIT_S_MAX};
use turno_model::people::{Exception, LimitView, Person};
use turno_model::policy::{LimitAmounts, Measure, Period, Rule, Violation};
use turno_model::request::{NodeShare, Request};
use turno_model::shards::{MILLIONTHS_PER_GPU, format_gpus};
use turno_model::text::count;
use turno_slurm::{time, values};

use crate::rules::lifts_whole_rule;
use crate::{PolicySnapshot, Subject};

/// How far a sum of fractions of GPUs may be above its true value.
const ROUNDING_ERROR: f64 = 1e-9;

/// The resources that one job counts against limits.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Demand {
    pub cpus: u64,
    /// A part of a GPU counts as its fraction.
    pub gpus: f64,
    pub memory_mib: u64,
    pub nodes: u64,
    pub time_limit_s: Option<u64>,
    /// What makes the job hold more CPUs or GPUs than it has named, if anything does.
    pub enlarged_by: Option<&'static str>,
}

impl Demand {
    /// Returns the smallest demand that satisfies a request, on any nodes.
    pub fn at_least(request: &Request, time_limit_s: Option<u64>) -> Self {
        let gpus = if request.shares_gpu() {
            f64::from(request.nodes_min()) / f64::from(GPU_SHARDS_MAX)
        } else {
            request.gpus_min().into()
        };
        Self {
            cpus: request.cpus_min().into(),
            gpus,
            memory_mib: request.memory_mib_min(),
            nodes: request.nodes_min().into(),
            time_limit_s,
            enlarged_by: None,
        }
    }

    /// Returns the demand of a job that has these shares of nodes.
    pub fn of(shares: &[NodeShare], time_limit_s: Option<u64>) -> Self {
        let gpu_millionths: u64 = shares.iter().map(NodeShare::gpu_millionths).sum();
        Self {
            cpus: shares.iter().map(|share| u64::from(share.cpus)).sum(),
            gpus: gpu_millionths as f64 / MILLIONTHS_PER_GPU as f64,
            memory_mib: shares.iter().map(|share| share.memory_mib).sum(),
            nodes: shares.len() as u64,
            time_limit_s,
            enlarged_by: None,
        }
    }

    /// Returns the demand in a measure's unit. Without a time limit, its hours are infinite.
    pub fn amount(&self, measure: Measure) -> f64 {
        let seconds = self
            .time_limit_s
            .map_or(f64::INFINITY, |seconds| seconds as f64);
        let hours = |units: f64| {
            if units == 0.0 {
                0.0
            } else {
                units * seconds / 3600.0
            }
        };

        match measure {
            Measure::JobCpus | Measure::RunningCpus => self.cpus as f64,
            Measure::JobGpus | Measure::RunningGpus => self.gpus,
            Measure::JobMemory | Measure::RunningMemory => self.memory_mib as f64,
            Measure::JobNodes => self.nodes as f64,
            Measure::JobTime => seconds,
            Measure::RunningJobs => 1.0,
            Measure::CpuHours => hours(self.cpus as f64),
            Measure::GpuHours => hours(self.gpus),
            Measure::Queued | Measure::DiskSpace | Measure::DiskFiles => 0.0,
        }
    }
}

/// Reads and shows the amounts of a limit, in the units that Slurm's users know.
pub trait MeasureFormat {
    /// Reads an amount as a policy or an exception writes it.
    fn parse(self, text: &str) -> Result<u64, AmountError>;

    /// Returns the amount with its unit, such as "4 GPUs".
    fn show(self, amount: f64) -> String;
}

/// The amount of a limit is not written as its measure requires.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AmountError {
    #[error("write a size with its unit, like \"64G\"")]
    Size,
    #[error("write a time with its unit, like \"12h\" or \"2d\"")]
    Time,
    #[error("write a whole number from 0 up")]
    Count,
}

impl MeasureFormat for Measure {
    fn parse(self, text: &str) -> Result<u64, AmountError> {
        match self {
            Self::JobMemory | Self::RunningMemory | Self::DiskSpace => {
                let has_unit = text.contains(char::is_alphabetic);
                match values::parse_memory_mib(text) {
                    Ok(mib) if has_unit => Ok(mib),
                    _ => Err(AmountError::Size),
                }
            }
            Self::JobTime => match time::parse_with_units(text) {
                Some(seconds @ 1..=TIME_LIMIT_S_MAX) => Ok(seconds),
                _ => Err(AmountError::Time),
            },
            _ => match text.parse() {
                Ok(amount @ ..=MEMORY_MIB_MAX) => Ok(amount),
                _ => Err(AmountError::Count),
            },
        }
    }
    fn show(self, amount: f64) -> String {
        let whole = amount.ceil() as u64;
        match self {
            Self::JobCpus | Self::RunningCpus => count(whole, "CPU"),
            Self::JobGpus | Self::RunningGpus => match format_gpus(amount).as_str() {
                "1" => count(1u64, "GPU"),
                amount => format!("{amount} GPUs"),
            },
            Self::JobMemory | Self::RunningMemory => format!("{} of memory", values::memory(whole)),
            Self::JobNodes => count(whole, "node"),
            Self::JobTime => time::long(whole),
            Self::RunningJobs | Self::Queued => count(whole, "job"),
            Self::CpuHours => format!("{} CPU hours", (amount * 100.0).round() / 100.0),
            Self::GpuHours => format!("{} GPU hours", (amount * 100.0).round() / 100.0),
            Self::DiskSpace => format!("{} of disk space", values::memory(whole)),
            Self::DiskFiles => count(whole, "file"),
        }
    }
}

/// Lists amounts with the names of their limits, as in `job_gpus = 2 GPUs, queued = 500 jobs`.
pub fn describe_amounts(amounts: &LimitAmounts) -> String {
    let describe = |(measure, max): (&Measure, &u64)| {
        format!("{} = {}", measure.name(), measure.show(*max as f64))
    };
    amounts.iter().map(describe).collect::<Vec<_>>().join(", ")
}

/// One of a rule's limits, after the person's exceptions are applied.
pub struct Limit<'a> {
    pub rule: &'a Rule,
    pub measure: Measure,
    /// The most that is allowed, in the measure's unit.
    pub max: f64,
}

impl Limit<'_> {
    /// Returns the period over which a limit on hours is counted.
    pub fn period(&self) -> Period {
        self.rule.period.unwrap_or(Period::Month)
    }

    /// Returns how messages refer to this limit.
    fn label(&self) -> &'static str {
        if self.rule.together {
            "the shared limit"
        } else {
            "the limit"
        }
    }

    /// Returns a violation that names the limit as a request for an exception must name it.
    fn violation(&self, cause: &str) -> Violation {
        let cause = format!("{cause} (limit {})", self.measure.name());
        Violation {
            limit: Some(self.measure),
            ..self.rule.violation(cause)
        }
    }

    /// Returns a violation if the job exceeds this limit by itself.
    fn permanent_violation(&self, demand: &Demand) -> Option<Violation> {
        let measure = self.measure;
        let amount = demand.amount(measure);
        if amount <= self.max {
            return None;
        }
        if amount.is_infinite() {
            return Some(self.violation("the job has no time limit; give it one with --time"));
        }

        let mut requested = measure.show(amount);
        let is_enlarged = matches!(
            measure,
            Measure::JobCpus | Measure::RunningCpus | Measure::JobGpus | Measure::RunningGpus
        );
        if let Some(cause) = demand.enlarged_by.filter(|_| is_enlarged) {
            requested = format!("{requested} {cause}");
        }
        let max = measure.show(self.max);
        let cause = if measure == Measure::JobTime {
            format!("the job asks for a time of {requested}; ask for --time={max} or less")
        } else if measure == Measure::RunningJobs {
            "no job may run here; ask the staff for an exception".to_owned()
        } else if measure.is_hours() {
            let period = self.period().to_string();
            format!("the job could take {requested}, and a {period} has {max}; ask for less time")
        } else if measure.is_for_one_job() {
            format!("the job asks for {requested}, and the limit is {max}; ask for less")
        } else {
            let limit = self.label();
            format!("the job asks for {requested}, and {limit} is {max} at once; ask for less")
        };
        Some(self.violation(&cause))
    }

    /// Returns a violation if the job exceeds this limit together with what is `used` already.
    fn temporary_violation(&self, demand: &Demand, used: f64) -> Option<Violation> {
        let measure = self.measure;
        let amount = demand.amount(measure);
        let exceeds = amount > 0.0 && used + amount > self.max + ROUNDING_ERROR;
        if !exceeds {
            return None;
        }

        let max = measure.show(self.max);
        let used = measure.show(used);
        let cause = if measure.is_hours() {
            let requested = measure.show(amount);
            let period = self.period().to_string();
            format!(
                "it could take {requested}, and {used} of this {period}'s {max} are used or set \
                 aside for running jobs; it starts when they suffice, or sooner with a shorter \
                 time limit"
            )
        } else {
            let limit = self.label();
            format!(
                "{limit} is {max} at once, with {used} in use; it starts when enough have ended"
            )
        };
        Some(self.violation(&cause))
    }
}

/// Returns a warning for each of the person's exceptions that cannot take full effect, because its
/// whole rule is lifted or because another of the person's `limits` is lower.
pub fn overruled_grants(person: &Person, limits: &[LimitView], now: Timestamp) -> Vec<String> {
    let mut warnings = Vec::new();
    for exception in &person.exceptions {
        if now >= exception.until || exception.max.is_empty() {
            continue;
        }

        let rule = &exception.rule;
        if person.exceptions_to(rule, now).any(lifts_whole_rule) {
            warnings.push(format!(
                "the whole rule {rule} is lifted, so its granted limits do not apply; \
                 `turno exception end {} {rule} --only whole` ends that",
                person.name
            ));
        }
        warn_about_lower_limits(exception, limits, &mut warnings);
    }
    warnings
}

fn warn_about_lower_limits(
    exception: &Exception,
    limits: &[LimitView],
    warnings: &mut Vec<String>,
) {
    for (&measure, &granted) in &exception.max {
        for limit in limits {
            let is_same_resource =
                limit.measure == measure || Some(limit.measure) == measure.for_all_running();
            if is_same_resource && limit.rule != exception.rule && limit.max < granted {
                warnings.push(format!(
                    "{} is granted under the rule {}, but the rule {} still has {} at {}; it \
                     needs an exception too",
                    measure.show(granted as f64),
                    exception.rule,
                    limit.rule,
                    limit.measure.name(),
                    limit.measure.show(limit.max as f64),
                ));
            }
        }
    }
}

/// Returns the lowest of the limits for each measure, without those that several users share.
fn lowest_own<'a>(limits: impl Iterator<Item = Limit<'a>>) -> LimitAmounts {
    let mut amounts = LimitAmounts::new();
    for limit in limits.filter(|limit| !limit.rule.together) {
        let lowest = amounts.entry(limit.measure).or_insert(u64::MAX);
        *lowest = (*lowest).min(limit.max as u64);
    }
    amounts
}

impl PolicySnapshot {
    /// Returns the limits on a user's own jobs in an account, whatever their partition and QOS.
    pub fn limits_in_account(&self, user: &str, account: &str, now: Timestamp) -> LimitAmounts {
        let subject = Subject {
            person: self.person_named(user),
            account: Some(account),
            ..Subject::default()
        };
        lowest_own(self.limits(subject, now))
    }

    /// Returns the limits that each user of an account has, whatever their profile.
    pub fn common_limits_in_account(&self, account: &str, now: Timestamp) -> LimitAmounts {
        let subject = Subject {
            account: Some(account),
            ..Subject::default()
        };
        let limits = self.limits(subject, now);
        lowest_own(limits.filter(|limit| limit.rule.profiles.is_empty()))
    }

    /// Returns the limits of all rules that cover the subject, as its exceptions change them.
    pub fn limits<'a>(
        &'a self,
        subject: Subject<'a>,
        now: Timestamp,
    ) -> impl Iterator<Item = Limit<'a>> {
        self.rules_for(subject, now).flat_map(move |rule| {
            rule.max.iter().map(move |(&measure, &max)| {
                let granted = |measure| subject.person?.granted_max(&rule.id, measure, now);
                // An exception for a larger job also raises the limit on all running jobs, or that
                // job could never start.
                let granted_for_one_job = Measure::ALL
                    .into_iter()
                    .find(|per_job| per_job.for_all_running() == Some(measure))
                    .and_then(granted);
                let max = granted(measure)
                    .unwrap_or(max)
                    .max(granted_for_one_job.unwrap_or(0));
                Limit {
                    rule,
                    measure,
                    max: max as f64,
                }
            })
        })
    }

    /// Returns why the job can never run, however long it waits: its partition is not allowed, or
    /// it exceeds a limit by itself.
    pub fn permanent_violation(
        &self,
        subject: Subject,
        demand: &Demand,
        now: Timestamp,
    ) -> Option<Violation> {
        for rule in self.rules_for(subject, now) {
            if let (Some(allowed), Some(partition)) = (&rule.allowed_partitions, subject.partition)
                && allowed.iter().all(|name| name != partition)
            {
                let allowed = allowed.join(" or ");
                return Some(rule.violation(format!(
                    "the partition {partition} is not open to you; use --partition={allowed}"
                )));
            }
        }
        self.limits(subject, now)
            .find_map(|limit| limit.permanent_violation(demand))
    }

    /// Returns why the job must wait: other jobs have used up a limit, or its owner's disk use has
    /// been over a limit for too long. `used` gives the amount that already counts against a limit.
    pub fn start_blocker(
        &self,
        subject: Subject,
        demand: &Demand,
        now: Timestamp,
        used: impl Fn(&Limit) -> f64,
    ) -> Option<Violation> {
        self.limits(subject, now)
            .filter(|limit| !limit.measure.is_for_one_job() && demand.amount(limit.measure) > 0.0)
            .find_map(|limit| limit.temporary_violation(demand, used(&limit)))
            .or_else(|| self.overdue_disk_violation(subject, now))
    }

    /// Returns a violation if `tasks` more waiting jobs or array tasks would exceed a limit on the
    /// queue. `used` gives the number that already counts against a limit.
    pub fn queue_full(
        &self,
        subject: Subject,
        tasks: u32,
        now: Timestamp,
        used: impl Fn(&Limit) -> f64,
    ) -> Option<Violation> {
        for limit in self.limits(subject, now) {
            if limit.measure != Measure::Queued {
                continue;
            }
            let waiting = used(&limit);
            if waiting + f64::from(tasks) > limit.max {
                let cause = format!(
                    "{} is {} waiting jobs or tasks, with {waiting} there and {tasks} more asked \
                     for; submit fewer, or later",
                    limit.label(),
                    limit.max
                );
                return Some(limit.violation(&cause));
            }
        }
        None
    }
}
