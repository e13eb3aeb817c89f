//! Holds the signals that arrive before a run's program has begun, and decides when to deliver
//! them.

use std::time::{Duration, Instant};

use nix::unistd::Pid;
use turno_model::link::Signal;

/// The most signals that wait. Further ones are dropped, as the kernel merges the repeats of a
/// pending signal.
const SIGNALS_MAX: usize = 64;
/// How long a program has to install its handlers before it gets the signals anyway.
const SETUP_TIME: Duration = Duration::from_secs(1);
const POLL_PERIOD: Duration = Duration::from_millis(20);

/// Adds a signal to those that wait for a run's start.
pub fn queue(signals: &mut Vec<Signal>, signal: Signal) {
    // Of STOP and CONT, only the later counts.
    let is_job_control =
        |signal: &Signal| [libc::SIGSTOP, libc::SIGCONT].contains(&signal.number.into());
    if is_job_control(&signal) {
        signals.retain(|waiting| !is_job_control(waiting));
    }
    if signals.len() < SIGNALS_MAX && !signals.contains(&signal) {
        signals.push(signal);
    }
}

/// The signals that wait for a program to install its handlers.
pub struct EarlySignals {
    pub waiting: Vec<Signal>,
    /// When the program was first seen to have begun.
    began: Option<Instant>,
}

impl EarlySignals {
    pub fn new(waiting: Vec<Signal>) -> Self {
        Self {
            waiting,
            began: None,
        }
    }

    /// Returns when to call [`Self::take_due`] again.
    pub fn next_check(&self) -> Option<Instant> {
        if self.began.is_none() || self.waiting.is_empty() {
            return None;
        }
        Some(Instant::now() + POLL_PERIOD)
    }

    /// Takes the signals once `process` handles them all or has had its time. Call it only after
    /// the program has begun.
    pub fn take_due(&mut self, process: Option<Pid>) -> Vec<Signal> {
        if self.waiting.is_empty() {
            return Vec::new();
        }
        let caught = process.and_then(caught_by).unwrap_or(0);
        let is_caught = |signal: &Signal| {
            let bit = u32::from(signal.number).wrapping_sub(1);
            caught.checked_shr(bit).is_some_and(|rest| rest & 1 == 1)
        };
        let began = *self.began.get_or_insert_with(Instant::now);
        let is_due = began.elapsed() >= SETUP_TIME;
        if is_due || self.waiting.iter().all(is_caught) {
            std::mem::take(&mut self.waiting)
        } else {
            Vec::new()
        }
    }
}

/// Returns one bit for each signal for which the process has a handler, starting with signal 1.
fn caught_by(process: Pid) -> Option<u64> {
    let status = std::fs::read(format!("/proc/{process}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let mask = status
        .lines()
        .find_map(|line| line.strip_prefix("SigCgt:"))?;
    u64::from_str_radix(mask.trim(), 16).ok()
}
