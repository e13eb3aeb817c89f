//! Handles what happens on the node: supervisors' messages, timers, and background tasks' results.

use std::time::Duration;

use turno_model::health::GpuUse;
use turno_model::ids::{RunId, StepId, Uid};
use turno_model::link::{Launch, ToHead};
use turno_model::outcome::Ending;
use turno_model::plot::UsageReading;
use turno_model::policy::SignatureMatch;

use super::Node;
use super::account_lookup::LookupResult;
use super::images::ImageEvent;
use super::module_cache::CompileResult;
use super::runs::RunHolder;
use super::start::PendingRun;
use crate::gpu::JobsBySupervisor;
use crate::helpers::job_setup::SetupFailure;
use crate::machine::MachineEvent;
use crate::monitor::disk_watch::DiskTargets;
use crate::monitor::job_processes::RunsByJournal;
use crate::monitor::usage_sampler::SampleTargets;
use crate::pool::spool::SupervisorId;
use crate::supervisor::messages::{Finished, SupervisorStatus, ToSupervisor, unkillable_message};

/// How long an `srun` is given to attach again after the link is back. A live one needs less.
const REATTACH_TIME: Duration = Duration::from_secs(60);

/// Something that the node's event loop must handle.
pub enum NodeEvent {
    /// A WASI run's module has been compiled, or cannot be.
    Compiled(Box<Launch>, CompileResult),
    AccountLookup(LookupResult),
    Image(RunId, ImageEvent),

    Finished(SupervisorId, Box<Finished>),
    /// The node must take no jobs until this run is over, for the given cause.
    Unhealthy(RunId, String),
    StuckInFilesystem(RunId),
    /// The run's `srun` has been away for a long time.
    Unattended {
        run: RunId,
        was_attached: bool,
    },
    /// A supervisor has sent its status, which is its first message on a connection.
    StatusReceived(SupervisorId, Box<SupervisorStatus>),
    SupervisorGone(SupervisorId),

    /// The user's directories that hung have answered the probe.
    DirectoryAnswers(Uid),
    DiskCheckDue,
    /// The job of this main run must be stopped, for the given cause.
    FillsDisk(RunId, String),
    Machine(MachineEvent),
    ProcessScanDue,
    /// One of the run's processes matches a signature of the policy.
    SignatureMatched(RunId, SignatureMatch),
    SampleDue,
    Sampled(Vec<(RunId, UsageReading)>),
}

impl Node {
    /// Waits for an event or a deadline, and handles all that is ready. It is safe to cancel.
    pub async fn handle_events(&mut self) {
        let deadlines = [self.pool.next_retirement, self.throttle.next_at()];
        let mut next = match deadlines.into_iter().flatten().min() {
            Some(at) => tokio::time::timeout_at(at, self.events.recv())
                .await
                .unwrap_or_default(),
            None => self.events.recv().await,
        };
        if next.is_none() {
            self.pool.retire_idle();
        }

        while let Some(event) = next {
            self.handle_event(event);
            next = self.events.try_recv().ok();
        }
        self.start_throttled_runs();
    }

    fn handle_event(&mut self, event: NodeEvent) {
        match event {
            NodeEvent::Compiled(launch, module) => self.resume_preparation(PendingRun {
                launch,
                module: Some(module),
            }),
            NodeEvent::AccountLookup(result) => self.handle_lookup(result),
            NodeEvent::Image(run, event) => self.handle_image_event(run, event),
            NodeEvent::Finished(id, finished) => self.finish(*finished, Some(id)),
            NodeEvent::Unhealthy(run, cause) => self.machine.block_until_run_ends(run, cause),
            NodeEvent::StuckInFilesystem(run) => self.handle_stuck_run(run),
            NodeEvent::Unattended { run, was_attached } => {
                self.handle_absent_srun(run, was_attached)
            }
            NodeEvent::StatusReceived(id, status) => self.handle_late_status(id, *status),
            NodeEvent::SupervisorGone(id) => {
                self.machine.health_changed |= !self.health.unresponsive_jobs.is_empty();
                if let Some(status) = self.pool.disconnected(&id) {
                    self.pool.clean_up_after(id, status);
                }
            }
            NodeEvent::DirectoryAnswers(user) => {
                self.hung_directories.probe_ended(user);
                self.machine.health_changed = true;
            }
            NodeEvent::DiskCheckDue => {
                self.pool.resume_long_stopped();
                self.disk_watch.check(DiskTargets {
                    disks: self.machine.disks(),
                    runs: self.runs_by_journal(),
                    scratch_directories: self.machine.scratch_directories(),
                });
            }
            NodeEvent::FillsDisk(run, cause) => self.stop_for_disk(run, cause),
            NodeEvent::Machine(event) => {
                let supervisors = self.jobs_by_supervisor();
                for (run, gpu_use) in self.machine.handle_event(event, &supervisors) {
                    self.send_to_supervisor(run, &ToSupervisor::GpuUse(run, gpu_use.clone()), None);
                    if gpu_use.is_over_share {
                        self.stop_for_gpu_memory(run, &gpu_use);
                    }
                    self.messages.push(ToHead::GpuUse(run, gpu_use));
                }
            }
            NodeEvent::ProcessScanDue => {
                if let Some((_, scanner)) = &self.scanner {
                    _ = scanner.runs.try_send(self.runs_by_journal());
                }
            }
            NodeEvent::SignatureMatched(run, found) => {
                self.messages.push(ToHead::SignatureMatched(run, found))
            }
            NodeEvent::SampleDue => self.request_sample(),
            NodeEvent::Sampled(mut readings) => {
                for (run, reading) in &mut readings {
                    self.machine.add_gpu_samples(*run, reading);
                }
                self.messages.push(ToHead::Readings(readings));
            }
        }
    }

    fn request_sample(&self) {
        let mut cgroups = Vec::new();
        for (run, id) in self.runs.supervised() {
            if run.step == StepId::Main
                && let Some(cgroup) = self.machine.cgroup_of(run.job, &id.cgroup_prefix())
            {
                cgroups.push((run, cgroup));
            }
        }
        let runs = self.runs_by_journal();
        _ = self.sampler.try_send(SampleTargets { runs, cgroups });
    }

    fn handle_stuck_run(&mut self, run: RunId) {
        match self.machine.owner_of(run) {
            Some(owner) => {
                self.machine.health_changed |= self.hung_directories.mark_stuck(run, &owner.user)
            }
            None => self
                .machine
                .block_until_run_ends(run, unkillable_message(run)),
        }
    }

    /// Reports a run that has lost its `srun`, or cancels one that never had it.
    ///
    /// An `srun` cannot attach while the link is down, so only its absence on a working link
    /// counts.
    fn handle_absent_srun(&mut self, run: RunId, was_attached: bool) {
        let had_time = self
            .linked_since
            .is_some_and(|since| since.elapsed() >= REATTACH_TIME);
        if !had_time {
            return;
        }

        if was_attached {
            self.messages.push(ToHead::Unattended(run));
        } else {
            self.stop(run, Ending::Cancelled);
        }
    }

    /// Corrects what was assumed of a supervisor while it did not answer.
    fn handle_late_status(&mut self, id: SupervisorId, status: SupervisorStatus) {
        let Some(run) = self.pool.status_received(&id, &status) else {
            return;
        };
        tracing::info!(job = %run.job, "the supervisor process of job {} answers again", run.job);
        self.machine.health_changed = true;

        if status.running == Some(run) {
            if let Some(plan) = &status.plan {
                self.machine.release(run);
                self.machine
                    .reserve(run, plan, &id, status.gpu_use.unwrap_or_default());
            }
            return;
        }

        let result = status.finished.into_iter().find(|result| result.run == run);
        let result = result.unwrap_or_else(|| {
            let cause = "the worker died while it was starting the job".to_owned();
            Finished::for_node_fault(run, SetupFailure::temporary(cause))
        });
        self.finish(result, Some(id));
    }

    fn stop_for_disk(&mut self, run: RunId, cause: String) {
        if let RunHolder::Supervisor(id) = self.runs.holder(run)
            && self.pool.has_revision(id, 1)
        {
            let name = &self.options.name;
            tracing::warn!(job = %run.job, "{name}: job {} is stopped: {cause}", run.job);
            self.pool
                .send(id, &ToSupervisor::StopForDisk(run, cause), None);
            self.pool.resume(id);
        }
    }

    /// Stops all runs of a job that has used more than its part of a GPU. The steps are told too,
    /// since they would otherwise get the usual time to end, and keep the memory meanwhile.
    fn stop_for_gpu_memory(&mut self, main_run: RunId, gpu_use: &GpuUse) {
        let Some(cause) = gpu_use.excess_cause() else {
            return;
        };
        let name = &self.options.name;
        tracing::info!(job = %main_run.job, "{name}: job {} is stopped: {cause}", main_run.job);

        let mut runs: Vec<_> = self.runs.supervised().collect();
        runs.retain(|(run, _)| run.job == main_run.job && run.attempt == main_run.attempt);
        // The script is first, or it would carry on after its step.
        runs.sort_by_key(|(run, _)| run.step != StepId::Main);
        for (run, id) in runs {
            if self.pool.has_revision(id, 3) {
                let order = ToSupervisor::StopForGpuMemory(run, cause.clone());
                self.pool.send(id, &order, None);
                self.pool.resume(id);
            }
        }
    }

    fn jobs_by_supervisor(&self) -> JobsBySupervisor {
        self.runs
            .supervised()
            .filter_map(|(run, id)| Some((self.pool.pid(id)?.as_raw() as u32, run.job)))
            .collect()
    }

    fn runs_by_journal(&self) -> RunsByJournal {
        self.runs
            .supervised()
            .map(|(run, id)| (self.pool.spool.journal(id), run))
            .collect()
    }
}
