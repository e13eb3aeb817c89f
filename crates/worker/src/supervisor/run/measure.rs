//! Samples what a run uses, and reports its use so far to whoever asks.

use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use turno_model::limits::LISTED_PROCESSES_MAX;
use turno_model::live_usage::RunUsage;
use turno_model::outcome::Usage;
use turno_model::task_usage::{Figures, TaskStats, TaskUsage};
use turno_sys::frame;

use super::Run;
use super::process::Process;
use crate::process_tree;

pub const SAMPLE_PERIOD_MIN: Duration = Duration::from_millis(250);
const SAMPLE_PERIOD_MAX: Duration = Duration::from_secs(5);

impl Run {
    /// Returns when to sample the run next. A guest's memory is known without samples.
    pub(super) fn sample_at(&self) -> Option<Instant> {
        if self.process.is_guest() || self.outcome.is_some() {
            return None;
        }
        Some(self.next_sample)
    }

    /// Samples the run, and with `with_steps` the whole job's memory too. Returns the ids of the
    /// tasks' processes.
    pub(super) fn sample(&mut self, with_steps: bool) -> Vec<i32> {
        let period = (self.began.elapsed() / 8).clamp(SAMPLE_PERIOD_MIN, SAMPLE_PERIOD_MAX);
        self.next_sample = Instant::now() + period;

        if let Some(cgroup) = &mut self.cgroup {
            cgroup.sample(with_steps);
        }
        self.read_launcher_reports();
        match &mut self.meter {
            Some(meter) => meter.sample(),
            None => Vec::new(),
        }
    }

    /// Writes what the run has used so far to a socket from the worker.
    pub fn report_usage(&mut self, socket: OwnedFd, with_steps: bool) {
        let report = match self.process {
            Process::Guest { usage_before, .. } => self.guest_usage(usage_before),
            _ => self.usage_so_far(with_steps),
        };
        // The report fits the socket's buffer, and the supervisor must never wait for a reader.
        let mut socket = UnixStream::from(socket);
        if socket.set_nonblocking(true).is_ok() {
            _ = socket.write_all(&frame::encode(&report));
        }
    }

    fn usage_so_far(&mut self, with_steps: bool) -> RunUsage {
        let mut pids = self.sample(with_steps);
        pids.truncate(LISTED_PROCESSES_MAX);

        let sampled = self.meter.as_ref().map(|meter| meter.usage());
        let usage = match &mut self.cgroup {
            Some(cgroup) => cgroup.usage(sampled.unwrap_or_default(), with_steps),
            None if self.outcome.is_some() => self.usage,
            None => sampled.unwrap_or_default(),
        };
        let tasks = self.meter.as_ref().map(|meter| meter.live_stats(usage));
        RunUsage {
            usage,
            tasks: tasks.unwrap_or_default(),
            pids,
        }
    }

    /// Measures a guest's runner. Its other counts would include earlier guests, so this gives only
    /// the CPU time and the present memory.
    fn guest_usage(&self, before: Usage) -> RunUsage {
        let Some(pid) = self.pid.filter(|_| self.exit.is_none()) else {
            return RunUsage::default();
        };
        let runner = process_tree::usage_of(pid.as_raw()).unwrap_or_default();
        let usage = Usage {
            user_cpu_ms: runner.cpu_ms.saturating_sub(before.cpu_ms()),
            peak_memory_kib: runner.memory_bytes >> 10,
            ..Usage::default()
        };
        let task = TaskUsage {
            rank: 0,
            node: 0,
            used: Figures::from(usage),
        };
        RunUsage {
            usage,
            tasks: TaskStats::of(vec![task]),
            pids: vec![pid.as_raw()],
        }
    }
}
