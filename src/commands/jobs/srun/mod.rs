//! `srun` (`turno run`): runs tasks with their input and output connected to this process. Outside
//! a job it submits a job of its own, and inside one it starts a step.

mod coordinator;
mod follow;
pub mod ranks;
mod request;
pub mod streams;
pub mod x11;

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Error, bail, ensure};
use bytes::Bytes;
use turno_client::{Client, StartedStep};
use turno_model::environment::Variables;
use turno_model::ids::JobId;
use turno_model::outcome::{Ending, Outcome};
use turno_model::problem::ProblemKind;
use turno_model::spec::OpenMode;
use turno_model::submission::Submission;
use turno_model::text::count;
use turno_slurm::getopt::Grammar;
use turno_slurm::job_options::{CommandOptions, JobOptions};
use turno_slurm::option_table::SRUN;
use turno_slurm::option_variables::SRUN_VARIABLES;
use turno_sys::files::TaskFiles;

use self::follow::Follower;
use self::streams::Outputs;
use self::x11::LocalDisplay;
use crate::commands::daemons::private_cluster;
use crate::commands::internal;
use crate::exit::{ExitWith, Status};
use crate::pull_progress::PullWatcher;
use crate::session::Session;
use crate::signals::StopSignals;
use crate::slurm_command::{Invocation, SlurmCommand};
use crate::{clock, node_lists, print, runtime, session, submission};

pub const COMMAND: SlurmCommand = SlurmCommand {
    name: "run",
    slurm_name: "srun",
    summary: "Run tasks, with their output in this terminal",
    grammar: &SRUN,
    main,
};

/// OpenHPC's launcher, for sites that do not have it. `srun` works with either MPI, so unlike the
/// original this has nothing to choose.
pub const PRUN: SlurmCommand = SlurmCommand {
    name: "prun",
    slurm_name: "prun",
    summary: "Run an MPI program on all of a job's tasks",
    grammar: &Grammar {
        about: "Run an MPI program on all of a job's tasks. It is srun under OpenHPC's name.",
        ..SRUN
    },
    main,
};

fn main(invocation: &Invocation) -> Status {
    with_variables(invocation, submission::environment(), Access::Native)
}

/// How often a step with `--immediate` asks again for its resources.
const IMMEDIATE_RETRY_PERIOD: Duration = Duration::from_millis(100);

/// What `srun` may use on this machine.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// All that its user may.
    Native,
    /// It acts for a sandboxed script, so it reads no file but the module.
    Sandboxed,
}

/// Refuses the options that would have a sandboxed script read a file or reach a display.
fn check_sandboxed(command: &CommandOptions, variables: &Variables) -> anyhow::Result<()> {
    let reads_nodes = command.node_file.is_some()
        || command.exclude_file.is_some()
        || node_lists::host_file(variables).is_some();
    ensure!(
        !reads_nodes,
        "a sandboxed script cannot read nodes from a file; name them in --nodelist or --exclude"
    );
    ensure!(
        !command.multi_prog && command.x11.is_none(),
        "--multi-prog and --x11 work only with native programs, and this script is sandboxed"
    );
    Ok(())
}

/// Runs `srun` as if `variables` were its environment.
pub fn with_variables(invocation: &Invocation, variables: Variables, access: Access) -> Status {
    let clock = clock::now();
    let given = JobOptions::from_parsed(&invocation.arguments, &clock).map_err(Error::msg)?;
    let mut options = given.or(SRUN_VARIABLES.read(&variables, &clock)?);
    invocation.warn_all(&options.warnings);
    if options.command.lists_mpi {
        return print::text("MPI plugin types are...\n\tnone\n\tpmi2\n\tpmix\n");
    }

    if access == Access::Sandboxed {
        check_sandboxed(&options.command, &variables)?;
    }

    let mut display = None;
    if let Some(nodes) = options.command.x11 {
        let found = LocalDisplay::find(&variables, nodes)?;
        options.submission.x11 = Some(found.forwarding.clone());
        display = Some(Arc::new(found));
    }
    let module = request::complete(invocation, &mut options, variables)?;
    if access == Access::Sandboxed
        && let Some(program) = &options.submission.command
    {
        bail!("{program} is no WebAssembly module; compile it in the script, or with `turno cc`");
    }
    if !options.command.local {
        let client = Client::from_environment()?.for_steps();
        return runtime::block_on(run(invocation, &client, &options, module, display));
    }
    runtime::block_on_threads(private_cluster::run(async |client| {
        run(invocation, client, &options, module, display).await
    }))
}

async fn run(
    invocation: &Invocation,
    client: &Client,
    options: &JobOptions,
    module: Option<Bytes>,
    display: Option<Arc<LocalDisplay>>,
) -> Status {
    let submission = &options.submission;
    let command = &options.command;
    let session = Session {
        invocation,
        client,
        command,
        signals: StopSignals::listen()?,
    };
    let srun = Srun {
        name: &invocation.name,
        client,
        command,
        display,
        is_connected: Cell::new(false),
    };

    if let Some(job) = command.job_id {
        check_step_options(invocation, submission)?;
        return srun.run_as_step(session, job, submission, module).await;
    }
    if submission.relative.is_some() {
        invocation.warn("--relative has no effect outside a job");
    }
    srun.run_as_job(session, submission, module).await
}

/// Refuses, or warns of, the options that do not suit a step.
fn check_step_options(invocation: &Invocation, submission: &Submission) -> anyhow::Result<()> {
    if let Some(nodes) = submission.nodes
        && let Some(tasks) = submission.tasks
        && tasks < nodes.min
    {
        invocation.warn(&format!(
            "{} cannot use {} nodes, so the step gets {tasks}",
            count(tasks, "task"),
            nodes.min
        ));
    }
    ensure!(
        submission.test_only.is_none(),
        "--test-only is for jobs, and inside a job srun starts a step"
    );
    for name in JOB_ONLY_OPTIONS {
        if invocation.arguments.has(name) {
            invocation.warn(&format!(
                "--{name} has no effect on a step; give it to sbatch or salloc"
            ));
        }
    }
    Ok(())
}

/// Returns a warning if `--cpus-per-task` alone has left a step with fewer tasks than its job has.
fn fewer_tasks_warning(step: &Submission, tasks: u32) -> Option<String> {
    let has_size = step.tasks.is_some()
        || step.tasks_per_node.is_some()
        || step.nodes.is_some()
        || step.required_nodes.is_some()
        || step.excluded_nodes.is_some();
    let cpus = step.cpus_per_task.filter(|_| !has_size)?;
    let of_job = step.env.as_ref()?.get("SLURM_NTASKS")?;
    let of_job: u32 = of_job.to_string().parse().ok()?;
    (tasks < of_job).then(|| {
        format!(
            "with --cpus-per-task={cpus}, only {tasks} of the job's {of_job} tasks fit and are started"
        )
    })
}

/// The options that have no effect on a step.
const JOB_ONLY_OPTIONS: [&str; 22] = [
    "partition",
    "account",
    "comment",
    "mail-user",
    "dependency",
    "hold",
    "begin",
    "nice",
    "qos",
    "reservation",
    "signal",
    "tmp",
    "private-tmp",
    "no-network",
    "allow-network",
    "prefer",
    "licenses",
    "deadline",
    "time-min",
    "mail-type",
    "cpus-per-gpu",
    "mincpus",
];

/// One run of `srun`, from its submission to its end.
struct Srun<'a> {
    name: &'a str,
    client: &'a Client,
    command: &'a CommandOptions,
    display: Option<Arc<LocalDisplay>>,
    /// Set once the tasks have their resources.
    is_connected: Cell<bool>,
}

impl Srun<'_> {
    /// Runs the tasks as a step of an existing job.
    async fn run_as_step(
        &self,
        mut session: Session<'_>,
        job: JobId,
        submission: &Submission,
        module: Option<Bytes>,
    ) -> Status {
        let step = tokio::select! {
            step = self.start_step(job, submission, module) => step?,
            number = session.signals.next() => return Err(ExitWith::signal(number).into()),
        };

        print::warnings(self.name, &step.receipt.warnings);
        if let Some(warning) = fewer_tasks_warning(submission, step.receipt.tasks) {
            print::warnings(self.name, &[warning]);
        }

        let follow = self.follow(job, Some(&step), submission);
        let stop = self.client.stop_step(job, step.receipt.step);
        let pulls = PullWatcher::new(&session, submission);
        let outcome = tokio::select! {
            outcome = session::interruptible(&mut session.signals, follow, stop) => outcome?,
            never = pulls.watch(job, Some(step.receipt.step), &self.is_connected) => never,
        };

        let subject = format!("step {job}.{}", step.receipt.step);
        explain(&session, &subject, &outcome, step.receipt.tasks > 1);
        Ok(outcome.shell_status())
    }

    /// Starts a step. If other steps have the resources, it says so and waits for them.
    async fn start_step(
        &self,
        job: JobId,
        submission: &Submission,
        module: Option<Bytes>,
    ) -> anyhow::Result<StartedStep> {
        // With `--immediate` it asks again and again. A waiting request that was abandoned could
        // still start the step.
        let began = Instant::now();
        loop {
            match self
                .client
                .start_step(job, submission, module.clone(), false)
                .await
            {
                Err(error) if error.is(ProblemKind::StepBusy) => {}
                started => return Ok(started?),
            }
            match self.command.immediate {
                None => break,
                Some(patience) if began.elapsed() >= patience => {
                    let cause = format!("other steps of job {job} have the CPUs or GPUs");
                    return Err(session::give_up(self.name, &cause));
                }
                Some(_) => tokio::time::sleep(IMMEDIATE_RETRY_PERIOD).await,
            }
        }

        let waiting = if submission.overlap == Some(true) {
            format!("waiting until job {job} is resumed")
        } else {
            format!(
                "waiting for CPUs or GPUs that other steps of job {job} have; --overlap would share them"
            )
        };
        tokio::select! {
            step = self.client.start_step(job, submission, module, true) => Ok(step?),
            never = self.report_if_waiting(&waiting) => never,
        }
    }

    /// Runs the tasks in a job of their own. A single plain task is the job itself, which saves a
    /// round trip and a supervisor. Anything else is a step inside an allocation.
    async fn run_as_job(
        &self,
        mut session: Session<'_>,
        submission: &Submission,
        module: Option<Bytes>,
    ) -> Status {
        let (job, step) = if submission.needs_launcher() {
            let (allocation, step) = request::split_into_job_and_step(submission);
            (session.submit(&allocation, None).await?, Some(step))
        } else {
            (session.submit(submission, module.clone()).await?, None)
        };

        let immediate = session.enforce_immediate(job);
        let work = async {
            immediate.await?;
            let Some(step) = &step else {
                self.follow(job, None, submission).await?;
                return Ok(None);
            };
            let run_step = async |_, _| match self.client.start_step(job, step, module, true).await
            {
                Ok(started) => self.follow(job, Some(&started), step).await,
                Err(error) => Ok(Outcome::failed(Ending::NotStarted, error.to_string())),
            };
            session::hold(self.client, job, &self.is_connected, run_step).await
        };
        let cancel = session::cancel(self.client, job);
        let waiting = format!("job {job} queued and waiting for resources");
        let pulls = PullWatcher::new(&session, submission);
        let step_outcome = tokio::select! {
            outcome = session::interruptible(&mut session.signals, work, cancel) => outcome?,
            never = self.report_if_waiting(&waiting) => never,
            never = pulls.watch(job, None, &self.is_connected) => never,
        };

        let job_outcome = session.wait_for_end(job).await?;
        let has_several_tasks = step.is_some() && submission.terminal.is_none();
        explain(
            &session,
            &format!("job {job}"),
            &job_outcome,
            has_several_tasks,
        );
        match step_outcome {
            Some(outcome) if !outcome.succeeded() => Ok(outcome.shell_status()),
            _ => Ok(job_outcome.shell_status()),
        }
    }

    async fn report_if_waiting<Never>(&self, note: &str) -> Never {
        session::report_if_waiting(self.name, self.command.quiet, &self.is_connected, note).await
    }

    /// Follows a step, or a job that has none, until it ends, and returns its outcome.
    async fn follow(
        &self,
        job: JobId,
        step: Option<&StartedStep>,
        submission: &Submission,
    ) -> anyhow::Result<Outcome> {
        let stop = async || match step {
            Some(step) => self.client.stop_step(job, step.receipt.step).await,
            None => session::cancel(self.client, job).await,
        };
        let outputs = match self.open_outputs(step, submission) {
            Ok(outputs) => outputs,
            Err(error) => {
                stop().await?;
                return Ok(Outcome::failed(Ending::NotStarted, format!("{error:#}")));
            }
        };

        let follower = Follower {
            name: self.name,
            client: self.client,
            job,
            outputs: &outputs,
            reads_input: submission.input.is_none(),
            is_connected: &self.is_connected,
            display: self.display.as_ref(),
        };
        let follow = async {
            match step {
                Some(step) if step.receipt.has_launcher => {
                    follower.launchers(step, self.command).await
                }
                _ => follower.single_task(step).await,
            }
        };
        let stop_when_output_closes = async {
            outputs.closed.notified().await;
            _ = stop().await;
            std::future::pending().await
        };
        let mut outcome = tokio::select! {
            outcome = follow => outcome?,
            never = stop_when_output_closes => never,
        };
        if let Some(error) = outputs.failure.get() {
            bail!("cannot write the tasks' output: {error}");
        }

        // Only the head knows what became of a node that reported nothing.
        if outcome.is_none()
            && let Some(step) = step
        {
            outcome = self.recorded_outcome(job, step).await?;
        }
        Ok(outcome.unwrap_or_else(Outcome::cancelled))
    }

    /// Returns the outcome of a step as the head has recorded it.
    async fn recorded_outcome(
        &self,
        job: JobId,
        step: &StartedStep,
    ) -> anyhow::Result<Option<Outcome>> {
        let records = self.client.steps(job).await?;
        let record = records
            .into_iter()
            .find(|record| record.number == step.receipt.step);
        Ok(record.and_then(|record| record.outcome))
    }

    /// Opens the files that `srun` writes for all tasks, which the step's receipt names.
    fn open_outputs(
        &self,
        step: Option<&StartedStep>,
        submission: &Submission,
    ) -> anyhow::Result<Outputs> {
        let receipt = step.map(|step| &step.receipt);
        let output = receipt.and_then(|receipt| receipt.output.as_ref());
        let error = receipt.and_then(|receipt| receipt.error.as_ref());
        if self.command.label && submission.output.is_some() && output.is_none() {
            print::note(
                self.name,
                "warning: --label has no effect on a file that a task writes by itself",
            );
        }

        let tasks = receipt.map_or(1, |receipt| receipt.tasks);
        let labelled_tasks = self.command.label.then_some(tasks);
        let mode = if submission.append == Some(true) {
            OpenMode::Append
        } else if receipt.is_some_and(|receipt| receipt.keeps_earlier) {
            OpenMode::MoveAside
        } else {
            OpenMode::Truncate
        };
        let is_sandboxed = receipt.is_some_and(|receipt| receipt.sandboxed);
        let files = if is_sandboxed && (output.is_some() || error.is_some()) {
            internal::guarded_files(submission.env.as_ref().unwrap_or(&Variables::new()))
        } else {
            TaskFiles::new(&[], false, &[])
        };
        Outputs::new(&files, [output, error], mode, labelled_tasks)
    }
}

/// Prints why a run ended, unless its tasks failed by themselves and each was reported already.
fn explain(session: &Session, subject: &str, outcome: &Outcome, has_several_tasks: bool) {
    let is_task_failure = outcome.ending == Ending::Trapped
        || (outcome.ending == Ending::Exited && outcome.cause.is_none());
    if !(has_several_tasks && is_task_failure) {
        session.explain(subject, outcome);
    }
}
