//! Takes a run from the head's order to a supervisor.
//!
//! The steps are: compile its module, look up its owner, pull its image, pass the start throttle,
//! plan its confinement, and hand it over. A run can be stopped between any two of them.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use tokio::task::AbortHandle;
use tokio::time::Instant;
use turno_model::health::{GpuUse, UserFaultKind};
use turno_model::ids::{RunId, StepId};
use turno_model::link::{Launch, Signal, Timing};
use turno_model::outcome::{Ending, Outcome};
use turno_model::spec::Program;
use turno_model::text::error_chain;
use turno_sys::identity::UnixIdentity;

use super::Node;
use super::account_lookup::{AccountState, LookupResult};
use super::compiler::CompileOptions;
use super::events::NodeEvent;
use super::module_cache::CompileResult;
use super::runs::RunHolder;
use crate::helpers::job_setup::SetupFailure;
use crate::machine;
use crate::machine::StartError;
use crate::pool::spool::SupervisorId;
use crate::script_settings::ScriptSettings;
use crate::supervisor::messages::{Assignment, Finished, SocketPurpose, ToSupervisor};

/// A run that has no supervisor yet.
pub struct PendingRun {
    pub launch: Box<Launch>,
    /// The compiled module of a WASI run.
    pub module: Option<CompileResult>,
}

/// What has arrived for a run while its module is compiled, its owner is looked up, its image is
/// pulled, or it waits in the start throttle.
#[derive(Default)]
pub struct Preparation {
    pub compiling: Option<AbortHandle>,
    pub sockets: Vec<(SocketPurpose, OwnedFd)>,
    pub timing: Timing,
    pub signals: Vec<Signal>,
}

impl Node {
    /// Begins to prepare a run. A repeated order is ignored.
    pub(super) fn start(&mut self, launch: Box<Launch>) {
        let run = launch.run;
        if !self.runs.is_new(run) {
            return;
        }
        let preparation = Preparation {
            timing: launch.timing,
            ..Preparation::default()
        };
        self.runs.prepare(run, preparation);

        let Some(digest) = launch.guest_module() else {
            return self.look_up_owner(PendingRun {
                launch,
                module: None,
            });
        };
        let module = self.modules.recent_result(digest);
        if module.is_some() {
            return self.look_up_owner(PendingRun { launch, module });
        }

        let options = CompileOptions {
            limits: launch.limits,
            is_isolated: self.machine.wasi_sandbox().for_helpers,
        };
        let compiling = self.modules.compile(digest, launch.owner.uid, options);
        let events = self.event_sender.clone();
        let task = tokio::spawn(async move {
            let module = compiling.await;
            _ = events.send(NodeEvent::Compiled(launch, module));
        });
        if let RunHolder::Preparation(preparation) = self.runs.holder(run) {
            preparation.compiling = Some(task.abort_handle());
        }
    }

    /// Continues with a run after a wait, unless it has been stopped meanwhile.
    pub(super) fn resume_preparation(&mut self, pending: PendingRun) {
        if let RunHolder::Preparation(_) = self.runs.holder(pending.launch.run) {
            self.look_up_owner(pending);
        }
    }

    /// Continues with the runs that waited for an account lookup.
    pub(super) fn handle_lookup(&mut self, result: LookupResult) {
        self.machine.health_changed |= self.lookups.record(&result);
        let user = match &result {
            LookupResult::Found(identity, _) => &identity.user,
            LookupResult::Failed(user, _) => user,
        };

        let waiting: Vec<_> = self
            .awaiting_lookup
            .extract_if(.., |pending| pending.launch.owner == *user)
            .collect();
        for pending in waiting {
            self.resume_preparation(pending);
        }
    }

    /// Continues with a run if its owner's account is known, or has it wait for that.
    fn look_up_owner(&mut self, mut pending: PendingRun) {
        let run = pending.launch.run;
        // A step uses its job's identity, so it is not affected if the directory server has failed
        // since the job began.
        let account = match self.machine.owner_of(run) {
            Some(owner) => AccountState::Known(owner),
            None => self.lookups.get(&pending.launch.owner),
        };

        match account {
            AccountState::Known(owner) => match pending.launch.image.take() {
                Some(order) => self.pull_image(pending, owner, order),
                None => {
                    self.throttle.add(run, (pending, owner));
                    self.start_throttled_runs();
                }
            },
            AccountState::Awaited => self.awaiting_lookup.push(pending),
            AccountState::Failing(cause) => {
                let cause = format!("on {}, {cause}", self.options.name);
                let result = Finished::for_user_fault(run, UserFaultKind::Account, &cause);
                self.finish(result, None);
            }
        }
    }

    /// Starts as many waiting runs as the throttle allows.
    pub(super) fn start_throttled_runs(&mut self) {
        while let Some((PendingRun { mut launch, module }, owner)) =
            self.throttle.next(Instant::now())
        {
            let run = launch.run;
            let RunHolder::Preparation(preparation) = self.runs.holder(run) else {
                continue;
            };
            launch.timing = preparation.timing;
            let signals = std::mem::take(&mut preparation.signals);

            match self.assign(*launch, module, owner, signals) {
                Ok(id) => {
                    if let Some(preparation) = self.runs.supervise(run, id) {
                        for (purpose, socket) in preparation.sockets {
                            self.pass_socket(run, purpose, socket);
                        }
                    }
                }
                Err(StartError::Temporary(cause)) => {
                    let failure = SetupFailure::temporary(cause);
                    self.finish(Finished::for_node_fault(run, failure), None);
                }
                Err(StartError::Permanent(cause)) => {
                    let outcome = Outcome::failed(Ending::NotStarted, cause);
                    self.finish(Finished::now(run, outcome), None);
                }
            }
        }
    }

    /// Completes a run's launch, plans its confinement, and gives it to a supervisor.
    fn assign(
        &mut self,
        mut launch: Launch,
        module: Option<CompileResult>,
        mut owner: UnixIdentity,
        signals: Vec<Signal>,
    ) -> Result<SupervisorId, StartError> {
        let is_guest = module.is_some();
        owner.may_use_setuid = self.machine.allows_setuid() && !is_guest && !launch.task.sandboxed;
        if is_guest {
            launch.state_folder = Some(self.options.state.path().to_owned());
            let sandbox = self.machine.wasi_sandbox();
            launch.isolates_runner = match launch.ranks {
                Some(_) => sandbox.for_step_tasks,
                None => sandbox.for_helpers,
            };
        } else if launch.task.program != Program::Nothing {
            let socket = self.options.head_socket.as_os_str().as_encoded_bytes();
            launch.environment.push("TURNO_HEAD", socket);
        }

        let last_cpus = self.pool.last_cpus(is_guest.then_some(launch.owner.uid));
        let plan = match launch.resources.take() {
            Some(grant) => Some(self.machine.plan(&launch, &grant, &owner, last_cpus)?),
            None => None,
        };

        // A compilation that failed on a full disk is not the job's fault.
        if matches!(module, Some(Err(_))) {
            machine::check_disk_space(&self.options.directory()).map_err(temporary)?;
        }

        let mut socket_directory = None;
        if launch.run.step == StepId::Main && launch.task.is_contained() {
            let listening = self.job_sockets.listen(launch.run, launch.owner.uid);
            let directory =
                listening.map_err(|cause| StartError::Temporary(format!("{cause:#}")))?;
            socket_directory = Some(directory);
        }

        let mut script_settings = None;
        if launch.task.sandboxed && matches!(launch.task.program, Program::Script(_)) {
            let state_directory = self.options.state.path();
            script_settings = Some(ScriptSettings::new(state_directory, &launch.limits));
        }

        let assignment = Box::new(Assignment {
            script_settings,
            image: self.images.unpacked(launch.run),
            image_failure: self.images.failure(launch.run),
            launch,
            owner,
            signals,
            plan,
            module,
            commands: self.options.state.commands(),
            socket_directory,
        });
        self.hand_over(assignment)
    }

    /// Sends an assignment to a free supervisor. A step's supervisor is also connected to its
    /// job's.
    fn hand_over(&mut self, assignment: Box<Assignment>) -> Result<SupervisorId, StartError> {
        let run = assignment.launch.run;
        let step_link = match run.step {
            StepId::Main => None,
            StepId::Numbered(_) => Some(UnixStream::pair().map_err(temporary)?),
        };
        let (to_job, to_step) = step_link.unzip();

        let id = self.pool.take(&assignment).map_err(temporary)?;
        if let Some(plan) = &assignment.plan {
            self.machine.reserve(run, plan, &id, GpuUse::default());
        }
        if let Some(socket) = to_step {
            let main_run = RunId {
                step: StepId::Main,
                ..run
            };
            self.pass_socket(main_run, SocketPurpose::Step(run.step), socket.into());
        }

        let to_job = to_job.map(OwnedFd::from);
        self.pool
            .send(&id, &ToSupervisor::Start(assignment), to_job);
        self.pool.resume(&id);
        self.disk_watch.arm();
        Ok(id)
    }
}

/// Returns the error that sends a job back to the queue for a fault of the node.
fn temporary(cause: impl std::error::Error) -> StartError {
    StartError::Temporary(error_chain(&cause))
}
