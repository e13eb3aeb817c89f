//! The life cycle of a run in its supervisor: set up or borrow the job's container, run, wait for
//! the steps, and clean up.

use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use turno_model::health::GpuUse;
use turno_model::ids::{RunId, StepId};
use turno_model::link::{Signal, Timing};
use turno_model::outcome::{Ending, Outcome};
use turno_model::text::error_chain;
use turno_sys::identity::UnixIdentity;

use super::container::JobContainer;
use super::messages::{Assignment, Finished, SocketPurpose};
use super::poll_set::PollSet;
use super::run::{Run, scratch_paths};
use super::state::SupervisorState;
use super::step_links::StepLinks;
use super::view_builder::{self, BuildProgress, ViewBuilder};
use super::{connector, early_signals};
use crate::confine::{ConfinementPlan, namespaces};
use crate::helpers::job_setup::{SetupFailure, SetupProcess, SetupResult, SetupTask};
use crate::view;

/// How long, beyond `kill_wait`, the steps' supervisors have to finish before their job's cgroup is
/// killed.
const STEPS_SLACK: Duration = Duration::from_secs(5);

enum Stage {
    /// The prolog runs and the namespaces are created, or a step waits for its job's container.
    SettingUp(PendingStart),
    Running(Box<Run>),
    /// The main run is over, and its steps have been told to end.
    AwaitingSteps {
        result: Finished,
        until: Instant,
    },
    /// The epilog runs and the container is removed.
    CleaningUp(Finished),
}

/// A run that has not started, and what has arrived for it.
struct PendingStart {
    assignment: Box<Assignment>,
    sockets: Vec<(SocketPurpose, OwnedFd)>,
    stopped: Option<Ending>,
    view_builder: Option<ViewBuilder>,
}

/// What a run holds for a view that was built for it.
struct OwnView {
    _image_lock: Option<File>,
}

/// One run, from its assignment to its result.
pub struct Lifecycle {
    pub id: RunId,
    /// The current stage. `None` only while it is being replaced.
    stage: Option<Stage>,
    /// The job's container. `None` for a step until its job's supervisor has sent it.
    container: Option<JobContainer>,
    step_links: StepLinks,
    /// The helper that is setting up or cleaning up.
    setup: Option<SetupProcess>,
    own_view: Option<OwnView>,
    kill_wait: Duration,
    /// The GPU use that the worker last sent. It is kept here because this process outlives the
    /// worker.
    pub gpu_use: Option<GpuUse>,
}

/// What [`Lifecycle::advance`] has reached.
pub enum Progress {
    Continuing,
    /// The result has just become known, and cleaning up will take a while.
    Ended(Finished),
    /// Nothing of the run is left.
    Finished(Finished),
}

impl Lifecycle {
    /// Begins to set up a run. A step comes with `to_job`, a socket to the supervisor of its job.
    pub fn begin(
        mut assignment: Box<Assignment>,
        to_job: Option<OwnedFd>,
        state: &mut SupervisorState,
    ) -> Self {
        let launch = &assignment.launch;
        let is_guest = assignment.module.is_some();
        let plan = assignment.plan.take();
        let mut lifecycle = Self {
            id: launch.run,
            stage: None,
            container: plan.map(|plan| JobContainer::new(plan, is_guest)),
            step_links: StepLinks::new(to_job),
            setup: None,
            own_view: None,
            kill_wait: Duration::from_secs(launch.limits.kill_wait_s),
            gpu_use: None,
        };

        let stage = match lifecycle.open_container(&assignment.owner, state) {
            Ok(()) => Stage::SettingUp(PendingStart {
                assignment,
                sockets: Vec::new(),
                stopped: None,
                view_builder: None,
            }),
            Err(failure) => {
                // No prolog has run, so no epilog does.
                if let Some(container) = &mut lifecycle.container {
                    container.plan.epilog = None;
                }
                lifecycle.end(Finished::for_node_fault(lifecycle.id, failure))
            }
        };
        lifecycle.stage = Some(stage);
        lifecycle
    }

    /// Opens a main run's container, and starts a helper for what may take long.
    fn open_container(
        &mut self,
        owner: &UnixIdentity,
        state: &mut SupervisorState,
    ) -> Result<(), SetupFailure> {
        let Some(container) = &mut self.container else {
            return Ok(());
        };
        container.open(self.id.job, &state.cgroup_prefix, owner)?;

        if container.plan.prolog.is_some() || container.plan.has_namespaces() {
            let task = SetupTask::Open {
                job: self.id.job,
                plan: Box::new(container.plan.clone()),
                owner: owner.clone(),
            };
            self.setup = Some(state.start_setup_task(&task, &[])?);
        } else if container.plan.has_private_shm {
            container.namespaces = namespaces::create_without_entering(&container.plan, owner)
                .map_err(|cause| SetupFailure::temporary(error_chain(&cause)))?;
        }
        Ok(())
    }

    /// Returns what the run holds of the node. A step holds nothing of its own.
    pub fn plan(&self) -> Option<&ConfinementPlan> {
        if self.is_step() {
            return None;
        }
        self.container.as_ref().map(|container| &container.plan)
    }

    fn is_step(&self) -> bool {
        self.id.step != StepId::Main
    }

    pub fn run_mut(&mut self) -> Option<&mut Run> {
        match &mut self.stage {
            Some(Stage::Running(run)) => Some(run),
            _ => None,
        }
    }

    /// Adds what the run waits for to `poll_set`.
    pub fn register<'a>(&'a self, state: &'a SupervisorState, poll_set: &mut PollSet<'a>) {
        self.step_links.register(poll_set);
        if let Some(setup) = &self.setup {
            poll_set.readable(setup.channel.socket.as_fd());
        }
        match &self.stage {
            Some(Stage::SettingUp(pending)) => {
                if let Some(builder) = &pending.view_builder {
                    builder.register(poll_set);
                }
            }
            Some(Stage::Running(run)) => run.register(state, poll_set),
            Some(Stage::AwaitingSteps { until, .. }) => poll_set.until(Some(*until)),
            _ => {}
        }
    }

    /// Stops the run. A prolog is left to finish, or the node would be in an unknown state.
    pub fn stop(&mut self, ending: Ending) {
        match &mut self.stage {
            Some(Stage::SettingUp(pending)) => _ = pending.stopped.get_or_insert(ending),
            Some(Stage::Running(run)) => run.stop(ending),
            _ => {}
        }
    }

    /// Changes the run's time limit and warning signal.
    pub fn retime(&mut self, timing: Timing) {
        match &mut self.stage {
            Some(Stage::SettingUp(pending)) => pending.assignment.launch.timing = timing,
            Some(Stage::Running(run)) => run.retime(timing),
            _ => {}
        }
    }

    /// Delivers a signal from the head, or keeps it until the run has started.
    pub fn signal(&mut self, signal: Signal) {
        match &mut self.stage {
            Some(Stage::Running(run)) => run.forward_signal(signal),
            _ if signal.is_kill() => self.stop(Ending::Cancelled),
            Some(Stage::SettingUp(pending)) => {
                early_signals::queue(&mut pending.assignment.signals, signal)
            }
            _ => {}
        }
    }

    /// Takes a socket from the worker. It is closed if the run is over.
    pub fn accept_socket(
        &mut self,
        purpose: SocketPurpose,
        socket: OwnedFd,
        state: &mut SupervisorState,
    ) {
        match (purpose, &mut self.stage) {
            (SocketPurpose::Step(step), Some(Stage::SettingUp(_) | Stage::Running(_))) => {
                self.step_links.add_step(step, socket)
            }
            (SocketPurpose::ReportUsage, Some(Stage::Running(run))) => {
                run.report_usage(socket, self.step_links.has_had_steps)
            }
            (SocketPurpose::Connect(port), Some(Stage::Running(_))) => {
                if let Some(container) = &self.container
                    && let Ok(child) = connector::start(container, port, socket)
                {
                    state.add_unrelated_child(child);
                }
            }
            (SocketPurpose::ReportUsage | SocketPurpose::Connect(_), _) => {}
            (_, Some(Stage::SettingUp(pending))) => {
                super::queue_socket(&mut pending.sockets, (purpose, socket))
            }
            (_, Some(Stage::Running(run))) => run.accept_socket(purpose, socket),
            _ => {}
        }
    }

    /// Does what is due. One call may pass through several stages.
    pub fn advance(&mut self, state: &mut SupervisorState) -> Progress {
        if self.is_step() {
            while let Some(container) = self.step_links.receive_container() {
                self.container = Some(container);
            }
            if self.step_links.job_is_over {
                self.stop(Ending::Cancelled);
            }
        }

        let mut stage = self.stage.take().expect("a life cycle has a stage");
        let had_ended = matches!(stage, Stage::AwaitingSteps { .. } | Stage::CleaningUp(_));
        if let Stage::SettingUp(pending) = stage {
            stage = self.start_if_ready(pending, state);
        }
        if let Stage::Running(run) = &mut stage
            && let Some(container) = &self.container
        {
            if !self.is_step() {
                self.step_links.send_container(container);
                self.step_links.read_steps(container);
            }
            if let Some(result) = run.advance(state, container, &mut self.step_links) {
                stage = self.end(result);
            }
        }
        if let Stage::AwaitingSteps { result, until } = stage {
            stage = self.clean_up_if_ready(result, until, state);
        }
        if self.is_step() && matches!(stage, Stage::CleaningUp(_)) {
            self.remove_view_of_step(state);
        }
        if let Stage::CleaningUp(result) = &mut stage
            && let Some(cleanup) = self.cleanup_result()
        {
            if let Err(failure) = cleanup {
                result.node_fault.drain.get_or_insert(failure.cause);
            }
            return Progress::Finished(result.clone());
        }

        match self.stage.insert(stage) {
            Stage::AwaitingSteps { result, .. } | Stage::CleaningUp(result) if !had_ended => {
                Progress::Ended(result.clone())
            }
            _ => Progress::Continuing,
        }
    }

    /// Starts to delete the writable layer of a step that has had a view of its own. If that fails,
    /// the layer goes with the job's scratch directory.
    fn remove_view_of_step(&mut self, state: &mut SupervisorState) {
        if self.own_view.take().is_some()
            && let Some(container) = self.container.take()
            && let Some(scratch) = container.plan.scratch_path()
        {
            drop(container.view);
            let task = SetupTask::RemoveView(scratch.join(view::directory_name(self.id.step)));
            self.setup = state.start_setup_task(&task, &container.namespaces).ok();
        }
    }

    /// Has the run's view built, unless the container has it. Returns whether the run can start, or
    /// the result of a run that cannot.
    fn prepare_view(
        &mut self,
        pending: &mut PendingStart,
        state: &mut SupervisorState,
    ) -> Result<bool, Box<Finished>> {
        let id = self.id;
        let not_started =
            |cause: &str| Finished::now(id, Outcome::failed(Ending::NotStarted, cause));
        let Some(container) = &mut self.container else {
            return Ok(false);
        };
        if id.step != StepId::Main
            && pending.assignment.launch.task.view.is_some()
            && let Some(scratch) = container.plan.scratch_path()
        {
            scratch_paths::localize(&mut pending.assignment.launch, &scratch);
        }
        let assignment = &pending.assignment;
        let view = assignment.launch.task.view.as_deref();
        if view.is_some_and(|view| container.has_view(view)) {
            return Ok(true);
        }
        // The head refuses these steps too.
        let is_contained = assignment.launch.task.is_contained();
        if id.step != StepId::Main && (is_contained || container.plan.view.is_contained) {
            return Err(not_started("a contained step must have the view of its job").into());
        }
        let Some(view) = view else {
            container.view = None;
            return Ok(true);
        };

        let Some(builder) = &mut pending.view_builder else {
            let started = view_builder::lock_image(assignment).and_then(|_image_lock| {
                self.own_view = Some(OwnView { _image_lock });
                ViewBuilder::start(assignment, view, container)
            });
            let builder = started.map_err(|cause| Finished::for_spawn_error(id, &cause.into()))?;
            state.add_unrelated_child(builder.pid);
            pending.view_builder = Some(builder);
            return Ok(false);
        };
        match builder.progress() {
            BuildProgress::Building => Ok(false),
            BuildProgress::Built(built) => {
                pending.view_builder = None;
                container.view = Some(built);
                Ok(true)
            }
            BuildProgress::Failed(cause) => {
                pending.view_builder = None;
                Err(not_started(&cause).into())
            }
            BuildProgress::Stalled => {
                Err(not_started("a directory that it mounts did not answer").into())
            }
        }
    }

    /// Ends a run that has not started, and kills any child that is still building its view.
    fn end_before_start(&mut self, pending: PendingStart, mut result: Finished) -> Stage {
        if let Some(builder) = pending.view_builder {
            builder.kill();
            // It may be stuck in a filesystem.
            result.leaves_process = true;
        }
        self.end(result)
    }

    /// Returns the result of the clean-up, or `None` while its helper is still running.
    fn cleanup_result(&mut self) -> Option<SetupResult> {
        match &mut self.setup {
            Some(helper) => helper.try_result(),
            None => Some(Ok(())),
        }
    }

    /// Starts the run once its container is ready, and returns the next stage.
    fn start_if_ready(&mut self, mut pending: PendingStart, state: &mut SupervisorState) -> Stage {
        if let Some(setup) = &mut self.setup
            && let Some(container) = &mut self.container
        {
            let Some(result) = setup.try_result() else {
                return Stage::SettingUp(pending);
            };
            container.namespaces = setup.channel.take_files();
            self.setup = None;
            if let Err(failure) = result {
                return self.end(Finished::for_node_fault(self.id, failure));
            }
        }
        if let Some(ending) = pending.stopped {
            let outcome = Outcome {
                ending,
                ..Outcome::exited(0)
            };
            return self.end_before_start(pending, Finished::now(self.id, outcome));
        }
        match self.prepare_view(&mut pending, state) {
            Ok(true) => {}
            Ok(false) => return Stage::SettingUp(pending),
            Err(result) => return self.end_before_start(pending, *result),
        }

        let is_step = self.is_step();
        let Some(container) = &mut self.container else {
            return Stage::SettingUp(pending);
        };
        let mut run = match Run::start(*pending.assignment, container, state) {
            Ok(run) => run,
            Err(cause) => return self.end(Finished::for_spawn_error(self.id, &cause)),
        };
        for (purpose, socket) in pending.sockets {
            run.accept_socket(purpose, socket);
        }
        if is_step && self.own_view.is_none() {
            // A step must not keep its job's filesystem mounted.
            container.namespaces.clear();
            container.view = None;
        }
        Stage::Running(Box::new(run))
    }

    /// Returns the stage that follows a result. A main run's steps are told to end.
    fn end(&mut self, mut result: Finished) -> Stage {
        result.outcome.gpu_use = self.gpu_use.clone().map(Box::new);
        if self.is_step() {
            return Stage::CleaningUp(result);
        }
        self.step_links.end_steps();
        Stage::AwaitingSteps {
            result,
            until: Instant::now() + self.kill_wait + STEPS_SLACK,
        }
    }

    /// Starts to clean up once the steps have ended or `until` has passed, and returns the next
    /// stage.
    fn clean_up_if_ready(
        &mut self,
        mut result: Finished,
        until: Instant,
        state: &mut SupervisorState,
    ) -> Stage {
        let Some(container) = &mut self.container else {
            return Stage::CleaningUp(result);
        };
        self.step_links.read_steps(container);
        if self.step_links.has_steps() && Instant::now() < until {
            return Stage::AwaitingSteps { result, until };
        }
        self.step_links = StepLinks::default();

        // A process that is stuck after KILL runs no more code and holds next to nothing, so the
        // job's resources count as free.
        if result.leaves_process
            && let Some(cgroup) = container.cgroup.take()
        {
            cgroup.kill();
            state.stale_cgroups.push(cgroup);
        }

        // A contained job's files may have to be copied out of its view.
        let view_namespaces = match container.view.take() {
            Some(built) if built.view.is_contained => built.namespaces,
            _ => Vec::new(),
        };
        let is_closed = container.try_close();
        self.own_view = None;
        if !is_closed {
            container.plan.pass_exit_code_to_epilog(&result.outcome);
            let task = SetupTask::Close {
                job: self.id.job,
                cgroups: Vec::from_iter(container.cgroup.take()),
                plan: Some(Box::new(container.plan.clone())),
                view_namespace_count: view_namespaces.len(),
            };
            let mut namespaces = std::mem::take(&mut container.namespaces);
            namespaces.extend(view_namespaces);
            match state.start_setup_task(&task, &namespaces) {
                Ok(helper) => self.setup = Some(helper),
                Err(failure) => result.node_fault.drain = Some(failure.cause),
            }
        }
        Stage::CleaningUp(result)
    }
}
