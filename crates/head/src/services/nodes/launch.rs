//! Turns the scheduler's orders into messages that hold everything a worker needs to carry them
//! out.

use std::sync::Arc;

use jiff::Timestamp;
use turno_model::bytes::ByteString;
use turno_model::environment::Environment;
use turno_model::ids::{NodeName, RunId, StepId};
use turno_model::image::ImageOrder;
use turno_model::job::{Job, Running};
use turno_model::link::{Launch, NodeResources, Ranks, Signal, StepCpus, Timing, ToWorker};
use turno_model::policy::Rule;
use turno_model::request::{GpusPer, Request};
use turno_model::spec::{Program, Task};
use turno_sched::{NewStep, NodeCommand};
use turno_slurm::{pattern, variables};
use turno_store::BlobKind;

use super::Nodes;
use crate::services::shared::dialer::slurm_backend;

/// A running job, and the position of one of its nodes.
#[derive(Clone, Copy)]
struct JobOnNode<'a> {
    job: &'a Job,
    running: &'a Running,
    node: u32,
}

impl<'a> JobOnNode<'a> {
    fn of(job: &'a Job, name: &NodeName) -> Self {
        let running = job.running().expect("only running jobs have orders");
        Self {
            job,
            running,
            node: running
                .allocation
                .position_of(name)
                .expect("orders go to a job's own nodes"),
        }
    }
}

impl Nodes {
    /// Returns the message for an order. The inner error names a run whose script or environment is
    /// not in the database.
    pub(super) async fn message_for(
        &self,
        node: &NodeName,
        order: NodeCommand,
    ) -> turno_store::Result<Result<ToWorker, RunId>> {
        let start = |launch| ToWorker::Start(Box::new(launch));
        let message = match order {
            NodeCommand::Stop(run, why) => ToWorker::Stop(run, why),
            NodeCommand::SetTimeLimit(job, step) => ToWorker::SetTiming(
                job.run_id(step),
                self.timing(JobOnNode::of(&job, node), step),
            ),
            NodeCommand::Signal(run, signal) => ToWorker::Signal(run, signal),
            NodeCommand::Stored(run) => ToWorker::Stored(run),
            NodeCommand::UseImage(run, digest) => ToWorker::UseImage(run, digest),
            NodeCommand::Recheck { clears_gpu_faults } => ToWorker::Recheck { clears_gpu_faults },
            NodeCommand::StartStep(job, run, step) => {
                start(self.launch_step(JobOnNode::of(&job, node), run.step, &step))
            }
            NodeCommand::Hold(job) => {
                let place = JobOnNode::of(&job, node);
                let task = Task {
                    view: job.spec.task.view.clone(),
                    ..Task::allocation_only()
                };
                let mut launch = self.launch_main(place, task, Environment::default()).await;
                if let Some(order) = &mut launch.image {
                    let key = (BlobKind::Environment, job.spec.environment);
                    let environment = self.blobs.get(key).await?.unwrap_or_default();
                    order.add_variables(&Environment(environment.to_vec().into()));
                }
                start(launch)
            }
            NodeCommand::Start(job) => match self.launch_program(&job, node).await? {
                Some(launch) => start(launch),
                None => return Ok(Err(job.run_id(StepId::Main))),
            },
        };
        Ok(Ok(message))
    }

    /// Returns the launch of a job's own program, or None if its script or environment is missing.
    async fn launch_program(
        &self,
        job: &Job,
        node: &NodeName,
    ) -> turno_store::Result<Option<Launch>> {
        let script = match job.spec.task.program {
            Program::Script(digest) => self.blobs.get((BlobKind::Script, digest)).await?,
            Program::Module(_) | Program::Command | Program::Nothing => Some(Arc::default()),
        };
        let environment = self
            .blobs
            .get((BlobKind::Environment, job.spec.environment))
            .await?;
        let (Some(script), Some(environment)) = (script, environment) else {
            return Ok(None);
        };

        let environment = Environment(environment.to_vec().into());
        let mut task = Task {
            streams: pattern::resolve(&job.spec.task, job, StepId::Main),
            ..job.spec.task.clone()
        };
        // A module that was waiting when a rule on the runtime came into force may start, but under
        // that rule.
        if matches!(task.program, Program::Module(_)) {
            let snapshot = self.handle.policy();
            let rule = snapshot.first_rule(&job.spec, Timestamp::now(), Rule::limits_runtime);
            task.sandboxed |= rule.is_some();
        }

        let place = JobOnNode::of(job, node);
        let mut starts_ranks = false;
        if let Program::Module(digest) = task.program
            && task.is_batch()
            && place.running.allocation.tasks() > 1
        {
            starts_ranks = self.mpi_modules.uses_mpi(digest).await? == Some(true);
        }

        let launch = self.launch_main(place, task, environment).await;
        Ok(Some(Launch {
            script: script.to_vec().into(),
            starts_ranks,
            ..launch
        }))
    }

    /// Returns the time limit and the warning signal that this node must apply to a step.
    fn timing(&self, place: JobOnNode, step: StepId) -> Timing {
        let JobOnNode { job, running, node } = place;
        // The first node times the job. Another's clock may have begun a prolog earlier.
        if job.is_suspended() || (step == StepId::Main && node > 0) {
            return Timing {
                is_suspended: job.is_suspended(),
                ..Timing::default()
            };
        }

        let allocation = &running.allocation;
        let record = running.step_record(step);
        // A step ends with its job. If the job's limit hit the step first, the script would carry
        // on as after any failure, so for a step it is only a backstop that is sure to come later.
        let slack_s = if step == StepId::Main {
            0
        } else {
            self.handle.config().run_limits.kill_wait_s + 1
        };
        let added_ms = allocation.suspended_ms + allocation.pull_credit_ms;
        let job_limit_ms = allocation
            .time_limit_s
            .map(|seconds| (seconds + slack_s) * 1000 + added_ms);
        let step_limit_ms =
            record.and_then(|record| Some(record.time_limit_s? * 1000 + record.suspended_ms));

        let has_script = matches!(job.spec.task.program, Program::Script(_));
        let is_script = has_script && step == StepId::Main;
        let warning = job
            .spec
            .warning
            .filter(|warning| is_script == (warning.to_script && has_script));
        let warning = warning
            .zip(allocation.time_limit_s)
            .and_then(|(warning, limit_s)| {
                let late_ms = record.map_or(0, |record| {
                    record
                        .started
                        .duration_since(allocation.started)
                        .as_millis()
                        .max(0)
                });
                let due_ms = warning.after_ms(limit_s) + added_ms;
                // A warning that was due before a suspension or a pull has been given.
                let age = Timestamp::now().duration_since(allocation.started);
                if added_ms > 0 && age.as_millis() > due_ms.into() {
                    return None;
                }
                let after_ms = due_ms.checked_sub(late_ms as u64)?;
                let signal = Signal {
                    number: warning.signal,
                    whole_tree: !is_script,
                };
                Some((after_ms, signal))
            });
        Timing {
            limit_ms: job_limit_ms.into_iter().chain(step_limit_ms).min(),
            warning,
            is_suspended: false,
        }
    }

    /// Returns the lab's path of a library, or None for a job in a pilot, where that path means
    /// nothing.
    fn site_library<T: Clone>(&self, running: &Running, path: &Option<T>) -> Option<T> {
        match slurm_backend(&self.handle.config(), &running.allocation.partition) {
            Some(_) => None,
            None => path.clone(),
        }
    }

    /// Returns what the launches of a job and of a step have in common.
    fn launch(
        &self,
        place: JobOnNode,
        step: StepId,
        task: Task,
        mut environment: Environment,
        preserves_counts: bool,
    ) -> Launch {
        let JobOnNode { job, running, node } = place;
        variables::add_for_step(
            &mut environment,
            &self.handle.config().name,
            (job, running),
            node,
            step,
            preserves_counts,
        );
        Launch {
            run: job.run_id(step),
            owner: job.spec.owner.clone(),
            image: image_order(job, step, &task, &environment),
            task,
            script: ByteString::default(),
            environment,
            timing: self.timing(place, step),
            memory_mib: running.allocation.shares[node as usize].memory_mib,
            limits: self.handle.config().run_limits,
            resources: None,
            gpus: None,
            ranks: None,
            state_folder: None,
            isolates_runner: false,
            starts_ranks: false,
            mpi_library: self.site_library(running, &self.handle.config().worker.mpi_library),
        }
    }

    async fn launch_main(
        &self,
        place: JobOnNode<'_>,
        task: Task,
        environment: Environment,
    ) -> Launch {
        let mut grant = self.node_resources(place);
        if place.running.allocation.shares.len() > 1 {
            let nodes: Vec<_> = place.job.nodes().cloned().collect();
            // If this fails, the link is being dropped, and the order is given again on the next
            // one.
            grant.shares_machine = self
                .handle
                .ask(move |state, _| state.cluster.share_a_machine(&nodes))
                .await
                .unwrap_or(true);
        }
        Launch {
            resources: Some(grant),
            ..self.launch(place, StepId::Main, task, environment, false)
        }
    }

    fn launch_step(&self, place: JobOnNode, id: StepId, step: &NewStep) -> Launch {
        let JobOnNode { job, running, node } = place;
        let record = running
            .step_record(id)
            .expect("a step is started with its record");
        let node_index = record
            .layout
            .iter()
            .position(|piece| piece.node == node)
            .expect("it goes to its own nodes");
        let gpus = turno_sched::step_gpus(&step.request, &job.spec.request);
        let shares = &running.allocation.shares;
        let piece = &record.layout[node_index];
        let hosts = || {
            let pieces = record.layout.iter();
            pieces.map(|piece| &shares[piece.node as usize].node)
        };
        let ranks = step.needs_launcher(record).then(|| Ranks {
            hosts: hosts().cloned().collect(),
            task_hosts: (step.request.task_nodes.iter())
                .filter_map(|name| hosts().position(|host| host == name))
                .collect(),
            setup: step.setup.clone(),
            cpus: StepCpus {
                pinned: Vec::new(),
                usable: shares[node as usize].usable_cpus(),
                slots: piece.cpu_slots.clone(),
                per_task: record.cpus_per_task.unwrap_or(1),
                // A shell in a terminal and an MPI daemon start programs that need all the CPUs.
                binds_by_default: step.io.terminal.is_none() && !step.request.whole_nodes,
            },
            counts: record.layout.iter().map(|piece| piece.tasks).collect(),
            node_index,
            io: step.io,
            gpus_per_task: gpus
                .filter(|gpus| gpus.per == GpusPer::Task)
                .map(|gpus| gpus.count),
            pmix_library: self.site_library(running, &self.handle.config().worker.pmix_library),
        });
        let environment = step.environment.clone();
        let streams =
            pattern::resolve_on_node(&step.task, job, id, (node_index, node), ranks.is_some());
        let mut launch = self.launch(
            place,
            id,
            Task {
                streams,
                ..step.task.clone()
            },
            environment,
            step.io.preserves_variables,
        );
        if step.has_own_name {
            let name = step.name.as_bytes();
            launch.environment.push("SLURM_JOB_NAME", name);
        }
        let memory_mib = turno_sched::step_memory_mib(&step.request, piece)
            .unwrap_or(u64::MAX)
            .min(launch.memory_mib);
        Launch {
            memory_mib,
            gpus: piece
                .gpus
                .clone()
                .or_else(|| requested_gpus(&job.spec.request, step)),
            ranks,
            ..launch
        }
    }

    /// Returns what the job holds on this node, and how it is isolated there.
    fn node_resources(&self, place: JobOnNode) -> NodeResources {
        let JobOnNode { job, running, node } = place;
        let request = &job.spec.request;
        let share = &running.allocation.shares[node as usize];
        let settings = &self.handle.config().worker;
        let mut isolation = job.spec.isolation.union(settings.isolation);
        // A guest does not see `/tmp` anyway, and its directories may be there.
        isolation.private_tmp &= !matches!(job.spec.task.program, Program::Module(_));
        // The rule may be newer than the job, or an exception to it may have ended while the job
        // waited.
        let snapshot = self.handle.policy();
        let subject = snapshot.subject(&job.spec, &running.allocation.partition);
        isolation.no_network |= snapshot
            .rules_for(subject, running.allocation.started)
            .any(|rule| rule.no_network);
        let mut site_variables = Environment::default();
        if settings.prolog.is_some() || settings.epilog.is_some() {
            variables::add_for_step(
                &mut site_variables,
                &self.handle.config().name,
                (job, running),
                node,
                StepId::Main,
                false,
            );
        }
        NodeResources {
            cpus: share.cpus,
            gpus: share.gpus.clone(),
            gpu_share: share.gpu_share,
            scratch_mib: request.scratch_mib,
            isolation,
            site_variables,
            shares_machine: false,
            whole_cores: request.takes_whole_cores(),
            cpus_per_socket: request
                .tasks_per_socket
                .map(|tasks| share.cpus.div_ceil(share.tasks).saturating_mul(tasks)),
        }
    }
}

/// Returns the order to pull a task's image, unless it has none or shares its job's.
fn image_order(
    job: &Job,
    step: StepId,
    task: &Task,
    environment: &Environment,
) -> Option<ImageOrder> {
    let name = task.image()?;
    if step != StepId::Main && task.view == job.spec.task.view {
        return None;
    }
    let mut order = ImageOrder {
        pinned: job.pinned_digest(name),
        ..ImageOrder::default()
    };
    order.add_variables(environment);
    Some(order)
}

/// Returns the GPUs that a step of an exclusive job sees if it asks for none: as many as the job
/// asked for on each node, although it holds them all. `None` means all of the job's.
fn requested_gpus(job: &Request, step: &NewStep) -> Option<Vec<u32>> {
    let gpus = job.gpus.as_ref()?;
    let is_plain_count = gpus.per == GpusPer::Node && gpus.model.is_none();
    (job.exclusive && is_plain_count && !step.request.whole_nodes)
        .then(|| (0..gpus.count).collect())
}
