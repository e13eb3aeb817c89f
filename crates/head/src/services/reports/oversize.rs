//! Finds the jobs that keep asking for far more than they use, and works out a request that fits.
//!
//! A user's jobs with the same request and a similar name form a *series*. Advice starts from the
//! most that any job of the series used, and doubles that. Where a job may have needed more than
//! was measured, no advice is given.

use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::Timestamp;
use turno_model::ids::{Digest, JobId, NodeName, Uid, User};
use turno_model::job::{Allocation, Ended, Job};
use turno_model::outcome::Ending;
use turno_model::request::{Memory, Request};
use turno_model::spec::Program;
use turno_slurm::{time, values};

/// The most series that are examined. Jobs of further series are ignored.
const SERIES_MAX: usize = 50_000;
/// A series gets advice once so many of its jobs have completed.
const COMPLETED_MIN: u64 = 5;
/// A shorter job says too little about its needs to count as completed.
const RUN_S_MIN: u64 = 60;
/// Advised time and memory are so many times the most that a job used.
const MARGIN: u64 = 2;
/// Advised CPUs are so many times the most that a job kept busy.
const CPU_MARGIN: f64 = 1.2;
const TIME_S_MIN: u64 = 600;
const MEMORY_MIB_MIN: u64 = 256;
/// Advice must at least halve a request, and save this much.
const TIME_SAVED_S_MIN: u64 = 3600;
const MEMORY_SAVED_MIB_MIN: u64 = 1024;
/// GPUs count as unused if no job had a higher mean load.
const GPU_IDLE_PERCENT_MAX: f64 = 5.0;

/// What one series of jobs should ask for.
#[derive(Debug, PartialEq)]
pub struct Advice {
    /// The name and the id of the series' last completed job.
    pub example: (String, JobId),
    pub jobs: u64,
    /// The time limit, and the longest run time.
    pub time_s: Option<(u64, u64)>,
    /// The CPUs held, and the most that a job kept busy.
    pub cpus: Option<(u32, f64)>,
    /// The memory held, and the highest peak.
    pub memory_mib: Option<(u64, u64)>,
    /// The highest mean load of the GPUs, if they were hardly used.
    pub gpu_percent: Option<f64>,
    /// The options of `sbatch` to use. They are safe only together.
    pub options: Vec<String>,
}

#[derive(PartialEq, Eq, Hash)]
struct SeriesKey {
    owner: (String, u32),
    /// The name without its digits, so that `run-1` and `run-2` are alike.
    name: String,
    request: Request,
}

/// The most that the jobs of a series have used.
#[derive(Default)]
struct Series {
    example: (String, JobId),
    jobs: u64,
    completed: u64,
    total_s: u64,
    /// The shortest time limit, the fewest CPUs and the least memory that a job had.
    held: Option<(Option<u64>, u32, u64)>,
    longest_s: u64,
    /// The earliest that a job wants its `--signal` before the time limit.
    warning_s: u64,
    cpu_s_max: u64,
    busy_cpus_max: f64,
    peak_mib: u64,
    gpu_percent_max: Option<f64>,
    /// Whether a job reached its time limit.
    may_need_more_time: bool,
    /// Whether a job ran out of memory, its peak is not known, or its steps may ask for amounts of
    /// their own.
    must_keep_size: bool,
}

/// Collects what jobs have used.
pub struct Survey {
    series: HashMap<SeriesKey, Series>,
    /// The nodes that measure the memory of all of a job's processes together.
    nodes_with_cgroups: HashSet<NodeName>,
    now: Timestamp,
}

impl Survey {
    pub fn new(nodes_with_cgroups: HashSet<NodeName>, now: Timestamp) -> Self {
        Self {
            series: HashMap::new(),
            nodes_with_cgroups,
            now,
        }
    }

    /// Adds a job that has ended or is running.
    pub fn add(&mut self, job: &Job) {
        let Some(allocation) = job.allocation() else {
            return;
        };
        let spec = &job.spec;
        let key = SeriesKey {
            owner: (spec.owner.name.clone(), spec.owner.uid.0),
            name: spec.name.replace(|c: char| c.is_ascii_digit(), ""),
            request: Request::clone(&spec.request),
        };
        if self.series.len() >= SERIES_MAX && !self.series.contains_key(&key) {
            return;
        }

        let is_guest = matches!(spec.task.program, Program::Module(_));
        // An imported job has no environment. Slurm only sampled its memory, and may have missed the
        // peak.
        let is_imported = spec.environment == Digest::of(b"");
        let has_cgroups = self.nodes_with_cgroups.contains(allocation.first_node());
        let is_measured = is_guest || (has_cgroups && !is_imported);
        let series = self.series.entry(key).or_default();
        series.add(job, allocation, self.now);
        series.must_keep_size |= !is_measured;
    }

    /// Returns each user's advice, with that for the series that ran the longest first.
    pub fn into_advice(self) -> Vec<(User, Vec<Advice>)> {
        let mut all: Vec<_> = self.series.into_iter().collect();
        all.sort_by_key(|(_, series)| (std::cmp::Reverse(series.total_s), series.example.1));

        let mut by_owner: BTreeMap<_, Vec<Advice>> = BTreeMap::new();
        for (key, series) in all {
            if let Some(advice) = series.advice(&key.request) {
                by_owner.entry(key.owner).or_default().push(advice);
            }
        }
        let mut advice_by_user = Vec::new();
        for ((name, uid), advice) in by_owner {
            let uid = Uid(uid);
            advice_by_user.push((User { uid, name }, advice));
        }
        advice_by_user
    }
}

fn run_time_s(allocation: &Allocation, end: Timestamp) -> u64 {
    time::seconds_between(allocation.counted_from(end), end)
}

/// Rounds a time up to five minutes, or to whole hours from four hours on.
fn round_time_s(seconds: u64) -> u64 {
    seconds.next_multiple_of(if seconds >= 4 * 3600 { 3600 } else { 300 })
}

/// Rounds memory up to 256 MiB, or to whole GiB from two GiB on.
fn round_memory_mib(mib: u64) -> u64 {
    mib.next_multiple_of(if mib >= 2048 { 1024 } else { 256 })
}

impl Series {
    fn add(&mut self, job: &Job, allocation: &Allocation, now: Timestamp) {
        // A requeued job may have continued from a checkpoint, so its runs are added up.
        let elapsed_s: u64 = job
            .runs()
            .map(|(run, end)| run_time_s(run, end.unwrap_or(now)))
            .sum();
        self.jobs += 1;
        self.total_s += elapsed_s;
        self.longest_s = self.longest_s.max(elapsed_s);
        if let Some(warning) = job.spec.warning {
            self.warning_s = self.warning_s.max(warning.before_s.into());
        }

        let share = &allocation.shares[0];
        let limit_s = allocation.time_limit_s;
        let held = (limit_s, share.usable_cpus(), share.memory_mib);
        self.must_keep_size |= allocation.shares.len() > 1
            || self
                .held
                .is_some_and(|(_, cpus, mib)| (cpus, mib) != (held.1, held.2));
        self.held = Some(self.held.map_or(held, |earlier| earlier.min(held)));

        let mut cpu_s = 0;
        for run in job.status.earlier_runs.iter().chain(job.ended()) {
            cpu_s += self.add_run(run);
        }
        self.cpu_s_max = self.cpu_s_max.max(cpu_s);
        if allocation.gpus() > 0.0 && elapsed_s >= RUN_S_MIN {
            for percent in job.gpu_busy_percents() {
                // A load that was not measured may have been full.
                let percent = percent.unwrap_or(100.0);
                self.gpu_percent_max = Some(self.gpu_percent_max.unwrap_or(0.0).max(percent));
            }
        }

        let has_succeeded = job.ended().is_some_and(|end| end.outcome.succeeded());
        if has_succeeded && elapsed_s >= RUN_S_MIN {
            self.completed += 1;
            self.example = (job.spec.name.clone(), job.id);
        }
    }

    /// Adds a run that has ended, and returns the CPU seconds that it used.
    fn add_run(&mut self, run: &Ended) -> u64 {
        if run.never_began {
            return 0;
        }
        let Some(allocation) = &run.allocation else {
            return 0;
        };
        self.may_need_more_time |= run.outcome.ending == Ending::TimeLimit;
        self.must_keep_size |= matches!(
            run.outcome.ending,
            Ending::OutOfMemory | Ending::OutOfGpuMemory
        ) || run.steps > 0;

        let elapsed_s = run_time_s(allocation, run.at);
        let Some(usage) = run.outcome.usage.filter(|usage| usage.peak_memory_kib > 0) else {
            self.must_keep_size |= elapsed_s > 0;
            return 0;
        };
        let cpu_s = usage.cpu_ms().div_ceil(1000);
        self.peak_mib = self.peak_mib.max(usage.peak_memory_kib.div_ceil(1024));
        if elapsed_s >= RUN_S_MIN {
            self.busy_cpus_max = self.busy_cpus_max.max(cpu_s as f64 / elapsed_s as f64);
        }
        cpu_s
    }

    fn advice(self, request: &Request) -> Option<Advice> {
        // If most jobs failed or were cancelled, those that completed may not be typical.
        if self.completed < COMPLETED_MIN || 2 * self.completed < self.jobs {
            return None;
        }
        let (limit_s, cpus_held, memory_held_mib) = self.held?;

        let cpus = self.fewer_cpus(request, cpus_held, limit_s);
        let time_s = self.time_needed_s(request, cpus);
        let saves_time = request.time_limit_s.is_some()
            && !self.may_need_more_time
            && limit_s.is_some_and(|limit_s| is_far_more(limit_s, time_s, TIME_SAVED_S_MIN));
        let memory_mib = round_memory_mib((MARGIN * self.peak_mib).max(MEMORY_MIB_MIN));
        let saves_memory = self.may_resize(request)
            && is_far_more(memory_held_mib, memory_mib, MEMORY_SAVED_MIB_MIN);

        let mut options = Vec::new();
        if saves_time {
            options.push(format!("--time={}", time::long(time_s)));
        }
        if let Some(cpus) = cpus {
            options.push(format!("--cpus-per-task={cpus}"));
        }
        // Memory that is asked for by the CPU would shrink with the CPUs.
        let follows_cpus = cpus.is_some() && matches!(request.memory, Memory::MibPerCpu(_));
        if saves_memory || follows_cpus {
            let memory_mib = memory_mib.min(memory_held_mib);
            options.push(memory_option(
                request,
                memory_mib,
                cpus.unwrap_or(cpus_held),
            ));
        }

        let gpu_percent = self
            .gpu_percent_max
            .filter(|percent| *percent <= GPU_IDLE_PERCENT_MAX);
        if options.is_empty() && gpu_percent.is_none() {
            return None;
        }
        Some(Advice {
            example: self.example,
            jobs: self.jobs,
            time_s: limit_s
                .filter(|_| saves_time)
                .map(|limit_s| (limit_s, self.longest_s)),
            cpus: cpus.map(|_| (cpus_held, self.busy_cpus_max)),
            memory_mib: saves_memory.then_some((memory_held_mib, self.peak_mib)),
            gpu_percent,
            options,
        })
    }

    /// Returns whether the jobs' CPUs and memory are known well enough to advise less.
    fn may_resize(&self, request: &Request) -> bool {
        !self.must_keep_size && !request.exclusive
    }

    /// Returns the CPUs to ask for, if they are far fewer and the jobs would still end in time.
    fn fewer_cpus(&self, request: &Request, held: u32, limit_s: Option<u64>) -> Option<u32> {
        // Other options would overrule `--cpus-per-task`, or conflict with it.
        let is_plain = request.cpus_per_task == Some(held)
            && request.tasks_min() == 1
            && request.cpus_per_gpu.is_none()
            && request.cpus_per_node_min.is_none()
            && !request.takes_whole_cores();
        if !is_plain || !self.may_resize(request) || self.may_need_more_time {
            return None;
        }

        let cpus = (self.busy_cpus_max * CPU_MARGIN).ceil().max(1.0) as u32;
        let needed_s = self.time_needed_s(request, Some(cpus));
        let ends_in_time = limit_s.is_none_or(|limit_s| needed_s <= limit_s);
        (2 * cpus <= held && ends_in_time).then_some(cpus)
    }

    /// Returns a safe time limit for the jobs, with their present CPUs or with fewer.
    fn time_needed_s(&self, request: &Request, fewer_cpus: Option<u32>) -> u64 {
        // The mean load hides bursts. At worst, all of a job's CPU time has to queue for the CPUs.
        let slowdown_s = fewer_cpus.map_or(0, |cpus| self.cpu_s_max.div_ceil(cpus.into()));
        let needed_s = MARGIN * (self.longest_s + slowdown_s) + self.warning_s;
        round_time_s(
            needed_s
                .max(TIME_S_MIN)
                .max(request.time_min_s.unwrap_or(0)),
        )
    }
}

fn is_far_more(held: u64, needed: u64, saved_min: u64) -> bool {
    held >= 2 * needed && held - needed >= saved_min
}

/// Returns the option for so much memory in all. It has the unit of the request, since `sbatch`
/// refuses two options for memory.
fn memory_option(request: &Request, mib: u64, cpus: u32) -> String {
    let (option, count) = match request.memory {
        Memory::MibPerNode(_) | Memory::WholeNode => ("--mem", 1),
        Memory::MibPerCpu(_) => ("--mem-per-cpu", cpus),
        Memory::MibPerGpu(_) => ("--mem-per-gpu", request.gpus_min()),
    };
    let each_mib = mib.div_ceil(count.max(1).into());
    format!("{option}={}", values::memory(each_mib))
}

#[cfg(test)]
mod tests;
