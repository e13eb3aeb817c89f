//! Carries out the head's orders.

use std::os::unix::net::UnixStream;

use tracing::Instrument;
use turno_model::app::JobPort;
use turno_model::ids::RunId;
use turno_model::link::{StreamPurpose, ToWorker};
use turno_model::outcome::{Ending, Outcome};
use turno_model::policy::Signatures;
use turno_sys::frame;

use super::Node;
use super::runs::RunHolder;
use crate::head_link::{port_stream, streams, usage_stream};
use crate::monitor::process_scanner::ProcessScanner;
use crate::pilot::slurm_stream;
use crate::supervisor::early_signals;
use crate::supervisor::messages::{Finished, SocketPurpose, ToSupervisor};

impl Node {
    /// Carries out one message from the head, without waiting.
    pub fn handle_order(&mut self, order: ToWorker) {
        match order {
            ToWorker::Welcome { setup, .. } => self.configure(*setup),
            ToWorker::Recheck { clears_gpu_faults } => {
                self.lookups.forget_failures();
                self.machine.health_changed = true;
                self.machine.recheck(clears_gpu_faults);
            }
            ToWorker::SetSignatures(signatures) => self.set_signatures(signatures),
            ToWorker::Start(launch) => self.start(launch),
            ToWorker::Stop(run, ending) => self.stop(run, ending),
            ToWorker::SetTiming(run, timing) => {
                self.machine.set_suspended(run, timing.is_suspended);
                match self.runs.holder(run) {
                    RunHolder::Preparation(preparation) => preparation.timing = timing,
                    _ => self.send_to_supervisor(run, &ToSupervisor::Retime(run, timing), None),
                }
            }
            ToWorker::Signal(run, signal) => match self.runs.holder(run) {
                RunHolder::Preparation(_) if signal.is_kill() => self.stop(run, Ending::Cancelled),
                RunHolder::Preparation(preparation) => {
                    early_signals::queue(&mut preparation.signals, signal)
                }
                _ => self.send_to_supervisor(run, &ToSupervisor::Signal(run, signal), None),
            },
            ToWorker::Stored(run) => {
                if let Some(id) = self.runs.confirm(run) {
                    self.pool.confirmed(&id, run);
                }
            }
            ToWorker::UseImage(run, digest) => self.images.answer_pin(run, digest),
            ToWorker::OpenStream { ticket, purpose } => self.open_stream(ticket, purpose),
        }
    }

    /// Stops every run, as having lost its node.
    pub fn stop_all(&mut self) {
        let runs: Vec<_> = self.runs.all().collect();
        for run in runs {
            self.stop(run, Ending::NodeFailed);
        }
    }

    /// Stops a run. One that has no supervisor yet ends at once, as cancelled.
    pub(super) fn stop(&mut self, run: RunId, ending: Ending) {
        match self.runs.holder(run) {
            RunHolder::Preparation(preparation) => {
                if let Some(compiling) = &preparation.compiling {
                    compiling.abort();
                }
                self.finish(Finished::now(run, Outcome::cancelled()), None);
            }
            RunHolder::Supervisor(id) => {
                self.pool.send(id, &ToSupervisor::Stop(run, ending), None);
                self.pool.resume(id);
            }
            RunHolder::Nobody => {}
        }
    }

    /// Restarts the process scanner if the signatures have changed.
    fn set_signatures(&mut self, signatures: Signatures) {
        if let Some((current, _)) = &self.scanner
            && *current == signatures
        {
            return;
        }

        if signatures.signatures.is_empty() {
            self.scanner = None;
        } else {
            let scanner = ProcessScanner::start(&signatures, self.event_sender.clone());
            self.scanner = Some((signatures, scanner));
        }
    }

    /// Starts a task that dials the head with `ticket` and serves the stream.
    fn open_stream(&mut self, ticket: String, purpose: StreamPurpose) {
        let client = self.client.clone();
        match &purpose {
            StreamPurpose::Attach(run) => {
                self.open_run_stream(*run, SocketPurpose::Attach, ticket, purpose)
            }
            StreamPurpose::Observe(run) => {
                self.open_run_stream(*run, SocketPurpose::Observe, ticket, purpose)
            }
            StreamPurpose::Read(read) => {
                self.open_run_stream(read.run, SocketPurpose::AwaitOutput, ticket, purpose)
            }
            StreamPurpose::MeasureDisk(user, directories) => {
                let request = frame::encode(&(user, directories));
                tokio::spawn(streams::serve_disk_usage(client, ticket, request));
            }
            StreamPurpose::MeasureRuns(runs) => {
                let supervisors = runs
                    .iter()
                    .filter_map(|&run| Some((run, self.ask_usage(run)?)));
                tokio::spawn(usage_stream::serve(client, ticket, supervisors.collect()));
            }
            StreamPurpose::Slurm(request) => {
                let request = (**request).clone();
                let state = self.options.state.clone();
                tokio::spawn(slurm_stream::serve(client, ticket, request, state));
            }
            StreamPurpose::Files(request) => {
                tokio::spawn(streams::serve_files(client, ticket, frame::encode(request)));
            }
            &StreamPurpose::Port(run, port) => self.open_port_stream(run, port, ticket),
        }
    }

    fn open_port_stream(&mut self, run: RunId, port: JobPort, ticket: String) {
        let (ours, theirs) = match UnixStream::pair() {
            Ok(pair) => pair,
            Err(e) => {
                return tracing::warn!(job = %run.job, "cannot connect to job {}: {e}", run.job);
            }
        };
        // A run that is still being prepared has no server, so nothing waits for it.
        if let RunHolder::Supervisor(_) = self.runs.holder(run) {
            self.pass_socket(run, SocketPurpose::Connect(port), theirs.into());
        }
        tokio::spawn(port_stream::serve(self.client.clone(), ticket, port, ours));
    }

    /// Asks a run's supervisor what the run has used, and returns the socket for the answer.
    fn ask_usage(&mut self, run: RunId) -> Option<UnixStream> {
        let RunHolder::Supervisor(id) = self.runs.holder(run) else {
            return None;
        };
        if !self.pool.has_revision(id, 2) {
            return None;
        }
        let (ours, theirs) = UnixStream::pair().ok()?;
        self.pass_socket(run, SocketPurpose::ReportUsage, theirs.into());
        Some(ours)
    }

    fn open_run_stream(
        &mut self,
        run: RunId,
        socket_purpose: SocketPurpose,
        ticket: String,
        purpose: StreamPurpose,
    ) {
        match UnixStream::pair() {
            Ok((ours, theirs)) => {
                self.pass_socket(run, socket_purpose, theirs.into());
                let stream = streams::serve_run(self.client.clone(), ticket, purpose, ours);
                tokio::spawn(stream.instrument(tracing::debug_span!("stream", job = %run.job)));
            }
            Err(e) => {
                tracing::warn!(job = %run.job, "cannot open a stream for job {}: {e}", run.job)
            }
        }
    }
}
