//! Turns the core's orders into messages that a worker can act on with nothing else.

use super::Head;
use crate::model::bytes::ByteString;
use crate::model::environment::Environment;
use crate::model::ids::{RunId, StepId};
use crate::model::job::Job;
use crate::model::link::{Launch, ToWorker};
use crate::model::spec::{Program, Task};
use crate::sched::{Order, Step};
use crate::slurm::{pattern, variables};
use crate::store::{self, ContentKind};

impl Head {
    /// The inner error names a run whose script or environment is not in the database.
    pub(super) async fn message_for(&self, order: Order) -> store::Result<Result<ToWorker, RunId>> {
        Ok(Ok(match order {
            Order::Stop(run) => ToWorker::Stop(run),
            Order::Signal(run, signal) => ToWorker::Signal(run, signal),
            Order::Stored(run) => ToWorker::Stored(run),
            Order::StartStep(job, run, step) => self.launch(&job, run, *step, ByteString::default()),
            Order::Start(job) => {
                let run = job.run(StepId::Main);
                let script = match job.spec.task.program {
                    Program::Script(digest) => self.contents.get((ContentKind::Script, digest)).await?,
                    Program::Module(_) | Program::Command => Some(Default::default()),
                };
                let environment = self.contents.get((ContentKind::Environment, job.spec.environment)).await?;
                let Some((script, environment)) = script.zip(environment) else { return Ok(Err(run)) };
                let environment = Environment(environment.to_vec().into());
                self.launch(
                    &job,
                    run,
                    Step { task: job.spec.task.clone(), environment, time_limit_s: None, memory_mib: None },
                    script.to_vec().into(),
                )
            }
        }))
    }

    fn launch(&self, job: &Job, run: RunId, step: Step, script: ByteString) -> ToWorker {
        let allocation = job.allocation().expect("only running jobs are started");
        let Step { task, mut environment, time_limit_s, memory_mib } = step;
        variables::add(&mut environment, &self.config.name, job, allocation, run.step);
        let used_ms = match run.step {
            StepId::Main => 0,
            StepId::Numbered(_) => self.clock().now.duration_since(allocation.started).as_millis().max(0) as u64,
        };
        let left_ms = allocation.time_limit_s.map(|seconds| (seconds * 1000).saturating_sub(used_ms));
        ToWorker::Start(Box::new(Launch {
            run,
            owner: job.spec.owner.clone(),
            task: Task { streams: pattern::resolve(&task, job, run.step), ..task },
            script,
            environment,
            time_limit_ms: left_ms.into_iter().chain(time_limit_s.map(|seconds| seconds.saturating_mul(1000))).min(),
            memory_mib: allocation.shares[0].memory_mib.min(memory_mib.unwrap_or(u64::MAX)),
            limits: self.config.run_limits,
        }))
    }
}
