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
                self.launch(&job, run, Step::plain(job.spec.task.clone(), environment), script.to_vec().into())
            }
        }))
    }

    fn launch(&self, job: &Job, run: RunId, step: Step, script: ByteString) -> ToWorker {
        let allocation = job.allocation().expect("only running jobs are started");
        let Step { task, mut environment, time_limit_s, memory_mib, cpus_per_task } = step;
        variables::add(&mut environment, &self.config.name, job, allocation, run.step);
        if let Some(cpus) = cpus_per_task {
            environment.push("SLURM_CPUS_PER_TASK", cpus.to_string().as_bytes());
        }
        // A step ends with its job. If the job's limit struck the step first, the script would carry
        // on as after any failure, so for a step it is only a backstop that is sure to come later.
        let slack_s = if run.step == StepId::Main { 0 } else { self.config.run_limits.kill_wait_s + 1 };
        let limit_s = allocation.time_limit_s.map(|seconds| seconds + slack_s).into_iter().chain(time_limit_s).min();
        ToWorker::Start(Box::new(Launch {
            run,
            owner: job.spec.owner.clone(),
            task: Task { streams: pattern::resolve(&task, job, run.step), ..task },
            script,
            environment,
            time_limit_ms: limit_s.map(|seconds| seconds * 1000),
            memory_mib: allocation.shares[0].memory_mib.min(memory_mib.unwrap_or(u64::MAX)),
            limits: self.config.run_limits,
        }))
    }
}
