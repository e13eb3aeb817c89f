//! Checks a step, and starts it when its job has room.

use std::sync::Arc;

use jiff::Timestamp;
use turno_model::bytes::ByteString;
use turno_model::environment::Environment;
use turno_model::ids::{Digest, JobId, StepId};
use turno_model::job::{Allocation, Job};
use turno_model::limits::{PATH_BYTES_MAX, TASKS_PER_STEP_MAX};
use turno_model::problem::{Problem, ProblemKind};
use turno_model::shards::is_shard;
use turno_model::spec::{KeepEarlier, Program, Spec, Task};
use turno_model::step::{StepIo, StepRequest};
use turno_model::submission::{Resources, Submission};
use turno_model::view::StepReceipt;
use turno_policy::{Caller, authorize};
use turno_sched::{NewStep, StepRefusal};
use turno_slurm::{gres, hostlist, pattern, values};
use turno_store::BlobKind;
use turno_sys::accounts::Account;

use super::{default_name, policy_check, task, task_setup, view};
use crate::problems::refuse;
use crate::services::input::{Input, checked_label};
use crate::services::jobs::Jobs;

/// How a step is to be started.
pub struct StepOptions {
    /// The client's idempotency key.
    pub key: Option<Digest>,
    /// Whether to wait while other steps have what this one needs.
    pub waits: bool,
}

impl Jobs {
    /// Starts a step in one of the caller's jobs. `account` is the caller's Unix account.
    pub async fn start_step(
        &self,
        caller: &Caller,
        account: &Account,
        id: JobId,
        submission: impl Input<Submission>,
        options: StepOptions,
    ) -> Result<StepReceipt, Problem> {
        let job = self.lookup.job(id).await?;
        authorize(caller, caller.enter_job(&job))?;
        let submission = submission.await?;
        let mut warnings = Vec::new();
        let checked = self.checked_step(caller, account, &job, submission, &mut warnings);
        let receipt = match checked.await {
            Ok(step) => {
                self.launch_step(&job, Arc::new(step), options, warnings)
                    .await
            }
            Err(problem) => Err(problem),
        };
        self.refusals.audited(caller, Some(id), receipt).await
    }

    /// Turns a submission into a step of this job.
    async fn checked_step(
        &self,
        caller: &Caller,
        account: &Account,
        job: &Job,
        submission: Submission,
        warnings: &mut Vec<String>,
    ) -> Result<NewStep, Problem> {
        let scratch = callers_scratch(&submission, job);
        let task::Prepared {
            mut task,
            script,
            mut environment,
            mut job_options,
            view_options,
            ..
        } = task::prepare(submission, account, &self.handle.clock())?;
        task.sandboxed = job.spec.task.sandboxed;
        if matches!(task.program, Program::Script(_) | Program::Nothing) || !task.streams.attached {
            return refuse("a step is a command or a module, with \"attach\": true");
        }

        let is_jobs_module = matches!(job.spec.task.program, Program::Module(_));
        if is_jobs_module && !are_jobs_ranks(&task, job) {
            return refuse(format!(
                "job {} is a WASI module, which has no other steps; start them from a script",
                job.id
            ));
        }
        if job.spec.task.is_wasi_program() {
            task.mounts.clone_from(&job.spec.task.mounts);
        }

        let has_job_environment = job_options.job_environment == Some(true);
        if has_job_environment {
            environment = self.add_to_job_variables(job, &environment).await?;
            task.login_environment = job.spec.task.login_environment;
            task.umask = job.spec.task.umask;
            task.soft_limits = job.spec.task.soft_limits;
        }

        let scratch = scratch.filter(|_| task.program == Program::Command);
        if let Some(directory) = &scratch {
            environment.push("SLURM_TMPDIR", directory);
        }
        view::step::choose(&mut task, &view_options, job, scratch.as_ref())?;
        let named = view::variables::named(&job_options);
        let is_contained = caller.contained_job().is_some();
        let warning = view::variables::select(&mut environment, &task, named, is_contained);
        warnings.extend(warning);
        let setup = task_setup::checked(&job_options, &task, &job.spec)?;
        let mut resources = step_resources(job_options.take_resources(), job)?;
        // The job's own module and arguments were checked at its submission.
        if !is_jobs_module {
            self.check_step_policy(account, job, &task, &script).await?;
        }
        if job.spec.task.builds_sources {
            let tasks = job.allocation().map_or(1, Allocation::tasks);
            let idle_tasks = self.idle_tasks_warning(task.program, &job.spec, tasks);
            if let Some(warning) = idle_tasks.await? {
                warnings.push(warning);
                resources.tasks = Some(1);
            }
        }
        for command in task_setup::other_commands(&setup) {
            let other = Task {
                argv: command,
                ..task.clone()
            };
            self.check_step_policy(account, job, &other, &[]).await?;
        }

        let task_nodes = job_options.task_nodes.take().unwrap_or_default();
        if task_nodes.len() > TASKS_PER_STEP_MAX as usize {
            return refuse(format!(
                "task_nodes has at most {TASKS_PER_STEP_MAX} entries"
            ));
        }
        let job_packs = job
            .spec
            .step_defaults
            .as_ref()
            .and_then(|defaults| defaults.pack);
        let is_launcher = job_options.external_launcher == Some(true);
        Ok(NewStep {
            has_own_name: job_options.name.is_some() && !has_job_environment,
            name: checked_label("the step's name", job_options.name)?
                .unwrap_or_else(|| default_name(&task)),
            task,
            environment,
            time_limit_s: resources.time_limit_s.filter(|seconds| *seconds > 0),
            request: StepRequest {
                tasks: resources.tasks,
                nodes: resources.nodes,
                tasks_per_node: resources.tasks_per_node,
                cpus_per_task: resources.cpus_per_task,
                memory: resources.memory,
                gpus: resources.gpus,
                required_nodes: hostlist::in_order(resources.required_nodes.unwrap_or_default()),
                excluded_nodes: resources.excluded_nodes.unwrap_or_default(),
                relative: job_options.relative.unwrap_or(0),
                overcommit: resources.overcommit == Some(true),
                overlap: job_options.overlap == Some(true) || is_launcher,
                whole_nodes: is_launcher,
                is_exact: job_options.exact == Some(true)
                    || resources.exclusive == Some(true)
                    || resources.cpus_per_task.is_some(),
                is_packed: job_options.pack.or(job_packs) == Some(true),
                task_nodes,
                constraint: resources.constraint,
            },
            setup,
            io: StepIo {
                plane: job_options.plane.unwrap_or(job.spec.plane),
                mpi: job_options.mpi.unwrap_or_default(),
                terminal: job_options.terminal,
                input_task: job_options.input_task,
                unbuffered: job_options.unbuffered == Some(true),
                preserves_variables: job_options.preserve_env == Some(true),
            },
        })
    }

    /// Returns the variables with which a job was submitted, followed by `added`.
    async fn add_to_job_variables(
        &self,
        job: &Job,
        added: &Environment,
    ) -> Result<Environment, Problem> {
        let key = (BlobKind::Environment, job.spec.environment);
        // They are deleted when the job ends.
        let Some(stored) = self.blobs.get(key).await? else {
            return Err(ProblemKind::Conflict.with_detail(StepRefusal::NotRunning(job.id)));
        };
        Ok(Environment([&stored[..], &added.0].concat().into()))
    }

    /// Refuses a step that the policy forbids. `module` is its module, if that came with it.
    async fn check_step_policy(
        &self,
        account: &Account,
        job: &Job,
        task: &Task,
        module: &[u8],
    ) -> Result<(), Problem> {
        let published = self.handle.published();
        let mut spec = Spec::clone(&job.spec);
        if let Some(allocation) = job.allocation() {
            spec.request.partitions = vec![allocation.partition.clone()];
        }

        if let Some(image) = task.image()
            && task.image() != spec.task.image()
        {
            policy_check::check_image(&published.snapshot, &spec, image, Timestamp::now())?;
        }
        if spec.task.sandboxed {
            match published
                .snapshot
                .first_rule(&spec, Timestamp::now(), |rule| rule.only_wasi)
            {
                Some(rule) => policy_check::check_sandbox(rule, task, &[], 0)?,
                None if task.program == Program::Command => {
                    return Err(ProblemKind::AgainstPolicy.with_detail(format!(
                        "job {} was admitted to run only WebAssembly modules; submit it again",
                        job.id
                    )));
                }
                None => {}
            }
        }

        self.require_module(&account.user, task.program, module)
            .await?;

        let mut matches = self.scan(&published, task, module).await?;
        if task.image() != spec.task.image() {
            matches.extend(policy_check::signatures_in_image(&published.scanner, task));
        }
        if matches.is_empty() {
            return Ok(());
        }
        let id = job.id;
        let violation = self.handle.ask(move |state, now| {
            matches
                .iter()
                .find_map(|found| state.evaluate_match(&spec, Some(id), found, now))
        });
        match violation.await? {
            Some(violation) => Err(violation.into()),
            None => Ok(()),
        }
    }

    /// Has the scheduler place and start the step.
    async fn launch_step(
        &self,
        job: &Job,
        step: Arc<NewStep>,
        options: StepOptions,
        warnings: Vec<String>,
    ) -> Result<StepReceipt, Problem> {
        let StepOptions { key, waits } = options;
        let record = loop {
            let id = job.id;
            let step = step.clone();
            let tried = self.handle.ask(move |state, now| {
                let started = state.cluster.start_step(id, &step, key, now);
                let change = if started.is_err() {
                    state.watch(id)
                } else {
                    None
                };
                (started, change)
            });
            match tried.await? {
                (Ok(record), _) => break record,
                (Err(StepRefusal::Busy), Some(mut change)) if waits => _ = change.changed().await,
                (Err(refusal), _) => return Err(problem_kind(&refusal).with_detail(refusal)),
            }
        };
        let tasks = record.tasks();
        let id = StepId::Numbered(record.number);
        let has_launcher = step.needs_launcher(&record);
        let [output, error] = if has_launcher {
            pattern::written_by_srun(&step.task, job, id)
        } else {
            [None, None]
        };
        let nodes = record.layout.iter().map(|piece| piece.node).collect();
        let keeps_earlier =
            pattern::keep_earlier(&step.task.streams, job) == KeepEarlier::OutputAndError;
        Ok(StepReceipt {
            step: record.number,
            tasks,
            nodes,
            has_launcher,
            warnings,
            output,
            error,
            keeps_earlier,
            sandboxed: step.task.sandboxed,
        })
    }
}

/// Returns whether a step is the one that runs a module in all the tasks of its batch job.
fn are_jobs_ranks(step: &Task, job: &Job) -> bool {
    let own = &job.spec.task;
    let has_tasks = job.allocation().is_some_and(|held| held.tasks() > 1);
    own.is_batch() && has_tasks && step.program == own.program && step.argv == own.argv
}

/// Returns the job's scratch directory on the node where `srun` runs, if it runs inside the job.
/// Each node of the step replaces that path with its own.
fn callers_scratch(submission: &Submission, job: &Job) -> Option<ByteString> {
    let variables = submission.env.as_ref()?;
    let is_inside = variables.get("SLURM_JOB_ID")?.to_string() == job.id.to_string();
    let directory = variables.get("SLURM_TMPDIR")?;
    let is_path = directory.len() <= PATH_BYTES_MAX && !directory.contains(&0);
    (is_inside && is_path).then(|| directory.clone())
}

/// Checks what a step asks of its job, and fills in what its options for GPUs imply.
fn step_resources(mut resources: Resources, job: &Job) -> Result<Resources, Problem> {
    resources.check_ranges()?;
    resources.combine_gpu_options()?;
    if resources.tasks_per_gpu.is_some() {
        if resources.gpus.is_none() && resources.tasks.is_none() {
            resources.gpus.clone_from(&job.spec.request.gpus);
        }
        resources.fill_implied_counts()?;
    }

    let Some(allocation) = job.allocation() else {
        return Ok(resources);
    };
    for (wanted, amount) in resources.gres.iter().flatten() {
        let mut held = allocation.shares.iter().flat_map(|share| &share.gres);
        let is_held = held.any(|(kind, held)| gres::serves(kind, wanted) && held >= amount)
            || (is_shard(wanted) && has_shards(allocation, *amount));
        if *amount > 0 && !is_held {
            return refuse(format!(
                "the job has less than {wanted}:{} on a node; give that --gres to sbatch or salloc too",
                gres::amount(*amount)
            ));
        }
    }
    if let Some(mib @ 1..) = resources.gpu_memory_mib
        && !has_gpu_memory(allocation, mib)
    {
        return refuse(format!(
            "the job has less than {} of GPU memory on a node; give that --gpu-memory to sbatch or salloc too",
            values::memory(mib)
        ));
    }
    Ok(resources)
}

/// Returns whether a job has so many shards, or a whole GPU, on one of its nodes.
fn has_shards(allocation: &Allocation, shards: u64) -> bool {
    allocation.shares.iter().any(|share| match share.gpu_share {
        Some(part) => u64::from(part.shards) >= shards,
        None => !share.gpus.is_empty(),
    })
}

/// Returns whether a job has so much GPU memory, or a whole GPU, on one of its nodes.
fn has_gpu_memory(allocation: &Allocation, mib: u64) -> bool {
    allocation.shares.iter().any(|share| match share.gpu_share {
        Some(part) => part.memory_mib.is_none_or(|held| held >= mib),
        None => !share.gpus.is_empty(),
    })
}

fn problem_kind(refusal: &StepRefusal) -> ProblemKind {
    match refusal {
        StepRefusal::NotRunning(_) => ProblemKind::Conflict,
        StepRefusal::Busy => ProblemKind::StepBusy,
        StepRefusal::NeverFits(_) => ProblemKind::Refused,
        StepRefusal::TooMany | StepRefusal::UsedUp => ProblemKind::TooMany,
        StepRefusal::NodeDown(_) => ProblemKind::Unavailable,
    }
}
