//! The sockets between the supervisor of a job's main run and the supervisors of its steps.
//!
//! The job's container goes to the steps, and notice of a memory kill comes back. When the main
//! run's side hangs up, the step must end. When the step's side hangs up, it has ended. So none of
//! this needs a worker.

use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};

use turno_model::ids::StepId;
use turno_sys::fd_channel::FdChannel;
use turno_sys::frame::Decoder;

use super::container;
use super::container::JobContainer;
use super::poll_set::PollSet;

/// One supervisor's links: to its job if it runs a step, or to the steps if it has the main run.
#[derive(Default)]
pub struct StepLinks {
    /// A step's link to its job. It stays open when the job is over, since the job's supervisor
    /// waits for it to close.
    job: Option<FdChannel>,
    pub job_is_over: bool,
    /// The steps that have been sent the container.
    steps: Vec<(StepId, FdChannel)>,
    /// The steps that have not been sent it yet.
    waiting: Vec<(StepId, FdChannel)>,
    pub has_had_steps: bool,
    /// The first memory kill that a step has reported.
    memory_kill: Option<String>,
}

fn channel(socket: OwnedFd) -> FdChannel {
    FdChannel::new(socket.into(), Decoder::default())
}

impl StepLinks {
    /// Creates the links of a run. Only a step has `to_job`.
    pub fn new(to_job: Option<OwnedFd>) -> Self {
        Self {
            job_is_over: to_job.is_none(),
            job: to_job.map(channel),
            ..Self::default()
        }
    }

    /// Adds the open links to `poll_set`.
    pub fn register<'a>(&'a self, poll_set: &mut PollSet<'a>) {
        if let Some(job) = &self.job
            && !self.job_is_over
        {
            poll_set.readable(job.socket.as_fd());
        }
        for (_, step) in &self.steps {
            poll_set.readable(step.socket.as_fd());
        }
    }

    /// Returns the container if the main run's supervisor has sent it, and notices if that has hung
    /// up.
    pub fn receive_container(&mut self) -> Option<JobContainer> {
        let job = self.job.as_mut()?;
        let Ok(received) = job.try_receive() else {
            self.job_is_over = true;
            return None;
        };
        let mut container: JobContainer = received?;
        container.set_files(job.take_files());
        Some(container)
    }

    pub fn add_step(&mut self, step: StepId, socket: OwnedFd) {
        self.waiting.push((step, channel(socket)));
    }

    /// Sends the container to the steps that wait for it.
    pub fn send_container(&mut self, container: &JobContainer) {
        for (step, channel) in self.waiting.drain(..) {
            if channel.send(container, &container.files()).is_ok() {
                self.steps.push((step, channel));
                self.has_had_steps = true;
            }
        }
    }

    /// Reads the steps' messages, and drops the steps that have hung up.
    pub fn read_steps(&mut self, container: &JobContainer) {
        self.steps.retain_mut(|(step, channel)| {
            loop {
                match channel.try_receive() {
                    Ok(None) => return true,
                    Ok(Some(cause)) => _ = self.memory_kill.get_or_insert(cause),
                    Err(_) => {
                        // The step's cgroup still has processes only if its supervisor was killed.
                        if let Some(job) = &container.cgroup {
                            job.run_child(&container::run_cgroup_name(*step)).kill();
                        }
                        return false;
                    }
                }
            }
        });
    }

    /// Reports this run's memory kill to its job, since a kill in a step counts for the job too.
    /// Returns the kill that counts for this run: its own, or else a step's.
    pub fn share_memory_kill(
        &mut self,
        cause: Option<String>,
        container: &JobContainer,
    ) -> Option<String> {
        if let Some(job) = &self.job
            && let Some(cause) = &cause
        {
            _ = job.send(cause, &[]);
        }
        self.read_steps(container);
        cause.or(self.memory_kill.take())
    }

    /// Tells every step to end.
    pub fn end_steps(&mut self) {
        self.waiting.clear();
        for (_, step) in &self.steps {
            _ = step.socket.shutdown(Shutdown::Write);
        }
    }

    pub fn has_steps(&self) -> bool {
        !self.steps.is_empty()
    }
}
