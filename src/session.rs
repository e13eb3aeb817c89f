//! Jobs that live only as long as the command that submitted them, as those of `srun` and `salloc`
//! do.

use std::cell::Cell;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{mpsc, oneshot};
use turno_client::{AttachEvent, AttachInput, Client};
use turno_model::environment::Environment;
use turno_model::ids::JobId;
use turno_model::job::StateName;
use turno_model::outcome::Outcome;
use turno_model::stream::FromSrun;
use turno_model::submission::{Cancellation, JobFilter, Submission};
use turno_slurm::job_options::CommandOptions;

use crate::exit::ExitWith;
use crate::signals::StopSignals;
use crate::slurm_command::Invocation;
use crate::{exit, outcome, print, submission};

/// How long an interrupted submission still waits for the head's answer.
const LAST_ANSWER_TIME: Duration = Duration::from_secs(3);
/// A job that starts sooner than this is not reported as waiting.
const QUIET_WAIT: Duration = Duration::from_secs(1);

/// The least time that `--immediate` gives the scheduler.
const IMMEDIATE_WAIT_MIN: Duration = Duration::from_secs(1);

/// What a command needs to submit such a job and to wait for its end.
pub struct Session<'a> {
    pub invocation: &'a Invocation,
    pub client: &'a Client,
    pub command: &'a CommandOptions,
    pub signals: StopSignals,
}

/// Cancels one job.
pub async fn cancel(client: &Client, job: JobId) -> Result<(), turno_client::Error> {
    cancel_in_states(client, job, Vec::new()).await.map(drop)
}

/// Cancels a job if it is in one of `states`, or in any if there are none. Returns whether it did.
pub async fn cancel_in_states(
    client: &Client,
    job: JobId,
    states: Vec<StateName>,
) -> Result<bool, turno_client::Error> {
    let filter = JobFilter {
        ids: vec![job.into()],
        states,
        ..JobFilter::default()
    };
    let cancellation = Cancellation {
        filter,
        ..Cancellation::default()
    };
    Ok(client.cancel(&cancellation).await?.jobs > 0)
}

/// Polls until the job no longer waits, and returns its state.
pub async fn wait_while_pending(client: &Client, job: JobId) -> anyhow::Result<StateName> {
    let mut pause = Duration::from_millis(20);
    loop {
        match client.job(job).await?.state {
            StateName::Pending => tokio::time::sleep(pause).await,
            state => return Ok(state),
        }
        pause = (pause * 2).min(Duration::from_secs(2));
    }
}

/// Returns the error with which `--immediate` gives up, after printing its cause.
pub fn give_up(name: &str, cause: &str) -> anyhow::Error {
    print::note(
        name,
        &format!("error: {cause}, and --immediate forbids a longer wait"),
    );
    let variables = ["SLURM_EXIT_IMMEDIATE", "SLURM_EXIT_ERROR"];
    let status = variables.into_iter().find_map(exit::status_from_variable);
    ExitWith(status.unwrap_or(1)).into()
}

/// Prints `note` unless `has_started` is set soon. It never returns, so that it can be a branch of
/// `select!`.
pub async fn report_if_waiting<Never>(
    name: &str,
    is_quiet: bool,
    has_started: &Cell<bool>,
    note: &str,
) -> Never {
    tokio::time::sleep(QUIET_WAIT).await;
    if !has_started.get() && !is_quiet {
        print::note(name, note);
    }
    std::future::pending().await
}

/// Runs `work`. The first signal runs `stop` and keeps waiting for the rest of the work's output.
/// The second signal ends the command at once.
pub async fn interruptible<T>(
    signals: &mut StopSignals,
    work: impl Future<Output = anyhow::Result<T>>,
    stop: impl Future<Output = Result<(), turno_client::Error>>,
) -> anyhow::Result<T> {
    let interrupt = async {
        signals.next().await;
        let stop_and_wait = async {
            _ = stop.await;
            std::future::pending().await
        };
        tokio::select! {
            number = signals.next() => number,
            never = stop_and_wait => never,
        }
    };
    tokio::select! {
        done = work => done,
        number = interrupt => Err(ExitWith::signal(number).into()),
    }
}

/// Receives the job's outcome when it ends.
type JobEnd = oneshot::Receiver<Option<Outcome>>;

/// Holds an allocation, and starts `work` once the nodes are granted. `work` gets the job's
/// variables and a channel that reports the job's end, and its outcome becomes the job's. Returns
/// `None` if it never started.
pub async fn hold(
    client: &Client,
    job: JobId,
    is_granted: &Cell<bool>,
    work: impl AsyncFnOnce(Environment, JobEnd) -> anyhow::Result<Outcome>,
) -> anyhow::Result<Option<Outcome>> {
    let (to_node, control) = mpsc::unbounded_channel();
    let (grant_sender, granted) = oneshot::channel();
    let (end_sender, ended) = oneshot::channel();

    let stay_attached = async {
        let mut grant_sender = Some(grant_sender);
        let on_event = async |event| {
            if let AttachEvent::Granted(variables) = event {
                is_granted.set(true);
                if let Some(sender) = grant_sender.take() {
                    _ = sender.send(variables);
                }
            }
        };
        let input = AttachInput {
            input: closed_input(),
            input_window: 1,
            control,
        };
        let outcome = client.attach(job, None, input, on_event).await?;
        _ = end_sender.send(outcome);
        anyhow::Ok(())
    };
    let use_nodes = async {
        let Ok(variables) = granted.await else {
            return Ok(None);
        };
        let outcome = work(variables, ended).await?;
        _ = to_node.send(FromSrun::Exit(outcome.clone()));
        Ok(Some(outcome))
    };

    let ((), outcome) = tokio::try_join!(stay_attached, use_nodes)?;
    Ok(outcome)
}

/// Returns an input channel that never delivers anything.
pub fn closed_input() -> mpsc::Receiver<Bytes> {
    let (_sender, receiver) = mpsc::channel(1);
    receiver
}

impl<'a> Session<'a> {
    /// Submits a job. With `--test-only`, it prints what would happen and ends the command.
    pub async fn submit(
        &mut self,
        submission: &Submission,
        module: Option<Bytes>,
    ) -> anyhow::Result<JobId> {
        let mut submitting = std::pin::pin!(self.client.submit(submission, module));
        let submitted = tokio::select! {
            submitted = &mut submitting => submitted,
            number = self.signals.next() => {
                // The head may be about to answer, and its job must not be left behind.
                if let Ok(Ok(receipt)) = tokio::time::timeout(LAST_ANSWER_TIME, submitting).await
                    && let Some(job) = receipt.id
                {
                    cancel(self.client, job).await?;
                }
                return Err(ExitWith::signal(number).into());
            }
        };

        let receipt = submitted.map_err(|error| submission::explain_error(self.client, error))?;
        self.invocation.warn_all(&receipt.warnings);
        if !self.command.quiet && !self.command.json {
            self.invocation.note_all(&receipt.notices);
        }
        if let Some(job) = receipt.id {
            return Ok(job);
        }

        if self.command.json {
            print::json(&receipt)?;
        } else {
            submission::report_trial(self.invocation, &receipt);
        }
        Err(ExitWith(0).into())
    }

    /// Returns a future that carries out `--immediate`. It waits for the job to start, and cancels it
    /// if that takes too long. Without the option, it ends at once.
    pub fn enforce_immediate(
        &self,
        job: JobId,
    ) -> impl Future<Output = anyhow::Result<()>> + use<'a> {
        let Self {
            invocation,
            client,
            command,
            ..
        } = *self;
        async move {
            let Some(patience) = command.immediate else {
                return Ok(());
            };
            let patience = patience.max(IMMEDIATE_WAIT_MIN);
            if let Ok(state) = tokio::time::timeout(patience, wait_while_pending(client, job)).await
            {
                return state.map(drop);
            }
            // The filter spares a job that has started meanwhile.
            if cancel_in_states(client, job, vec![StateName::Pending]).await? {
                return Err(give_up(&invocation.name, "the job cannot start now"));
            }
            Ok(())
        }
    }

    /// Waits for the job's end, so that it has its final state in every listing once the command
    /// returns.
    pub async fn wait_for_end(&mut self, job: JobId) -> anyhow::Result<Outcome> {
        tokio::select! {
            ended = self.client.wait(job, true) => Ok(outcome::of_job(&ended?)),
            number = self.signals.next() => Err(ExitWith::signal(number).into()),
        }
    }

    /// Prints why a job or step ended, if its exit status does not say it all.
    pub fn explain(&self, subject: &str, outcome: &Outcome) {
        if let Some(why) = outcome::explain(outcome) {
            self.invocation.note(&format!("{subject}: {why}"));
        }
    }
}
