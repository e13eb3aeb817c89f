//! Pilots: jobs on another Slurm cluster that become nodes here. The scheduler decides on them, and
//! this service has a worker run Slurm's commands.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use hyper_util::rt::TokioIo;
use jiff::Timestamp;
use tokio::sync::{Semaphore, SetOnce};
use tokio::task::JoinSet;
use turno_model::ids::{Digest, NodeName};
use turno_model::joined_node::{NodeKey, SECRET_BYTES};
use turno_model::limits::MIB;
use turno_model::link::{HelperError, StreamPurpose};
use turno_model::pilot::{
    Pilot, PilotJoinInfo, PilotView, SlurmBackend, SlurmCommand, SlurmRequest, SlurmResponse,
};
use turno_model::problem::Problem;
use turno_model::{joined_node, pilot};
use turno_policy::{Action, Caller, authorize, may};
use turno_sched::{PilotGroup, SlurmAction, SlurmCall};
use turno_sys::frame::Decoder;

use super::nodes::joining::NodeListener;
use super::shared::Dependencies;
use super::shared::dialer::{Dialer, slurm_backend};
use super::shared::node_credentials::NodeCredentials;
use crate::event_loop::{Handle, State};

const AUTOSCALE_PERIOD: Duration = Duration::from_secs(1);

/// How long a call may take. It is a little more than a worker gives Slurm.
const ANSWER_TIME_MAX: Duration = Duration::from_secs(90);

/// The most calls at once for all users together, to spare Slurm's controller.
const CALLS_AT_ONCE_MAX: usize = 8;

/// Why a call to Slurm has given no usable answer. The scheduler shows this text to the pilot's
/// owner.
#[derive(Debug, thiserror::Error)]
enum CallError {
    #[error("the worker on {0} did not answer; it must be connected, and as new as the head")]
    NoAnswer(NodeName),
    #[error("the worker's answer makes no sense")]
    WrongAnswer,
    /// The worker's own report of the failure.
    #[error(transparent)]
    Failed(HelperError),
}

/// The service for pilots.
pub struct Pilots {
    handle: Handle,
    credentials: NodeCredentials,
    dialer: Dialer,
    /// Where pilots join. None is submitted before this is set.
    listener: SetOnce<NodeListener>,
}

impl Pilots {
    pub(super) fn new(dependencies: &Dependencies) -> Self {
        Self {
            handle: dependencies.handle.clone(),
            credentials: dependencies.credentials.clone(),
            dialer: dependencies.dialer.clone(),
            listener: SetOnce::new(),
        }
    }

    pub(super) fn start(self: &Arc<Self>, tasks: &mut JoinSet<()>) {
        if self.handle.config().slurm_backends().next().is_some() {
            tasks.spawn(self.clone().autoscale());
        }
    }

    /// Sets where pilots join. Needs no caller: it is for start-up.
    pub fn set_listener(&self, listener: NodeListener) {
        _ = self.listener.set(listener);
    }

    /// Returns the caller's pilots, or everyone's for those who manage nodes.
    pub async fn list(&self, caller: &Caller) -> Result<Vec<PilotView>, Problem> {
        authorize(caller, Action::SeeCluster)?;
        let user = caller.user.clone();
        let sees_all = may(caller, Action::ManageNodes);
        self.handle
            .ask(move |state, _| {
                state
                    .cluster
                    .pilot_views(|owner| sees_all || *owner == user)
            })
            .await
    }

    /// Makes the calls to Slurm that the scheduler asks for, one at a time for each group of
    /// pilots.
    async fn autoscale(self: Arc<Self>) {
        let listener = *self.listener.wait().await;
        let mut calls = JoinSet::new();
        let mut busy = HashSet::<PilotGroup>::new();
        let permits = Arc::new(Semaphore::new(CALLS_AT_ONCE_MAX));
        loop {
            while let Some(done) = calls.try_join_next() {
                busy.remove(&done.expect("a call to Slurm does not panic"));
            }

            // Only what is stored comes back, so Slurm hears of no pilot that a crash could make
            // the head forget.
            let (decided, mut secrets) = self.decide(busy.clone()).await.unwrap_or_default();
            for call in decided {
                let secret = match &call.action {
                    SlurmAction::Submit(pilot) => secrets.remove(&pilot.secret).unwrap_or_default(),
                    SlurmAction::Poll(_) => String::new(),
                };
                let pilots = self.clone();
                let permits = permits.clone();
                let group = call.group.clone();
                busy.insert(group.clone());
                calls.spawn(async move {
                    let _permit = permits.acquire().await;
                    _ = pilots.make_call(call, secret, listener).await;
                    group
                });
            }
            tokio::time::sleep(AUTOSCALE_PERIOD).await;
        }
    }

    /// Returns the calls to make for the groups that are not `busy`, and the new pilots' secrets by
    /// digest.
    async fn decide(
        &self,
        busy: HashSet<PilotGroup>,
    ) -> Result<(Vec<SlurmCall>, HashMap<Digest, String>), Problem> {
        self.change_pilots(move |state, now| {
            let mut secrets = HashMap::new();
            let new_secret = || {
                let secret = turno_sys::random_hex::<SECRET_BYTES>();
                let digest = Digest::of(secret.as_bytes());
                secrets.insert(digest, secret);
                digest
            };
            let calls =
                state
                    .cluster
                    .autoscale_pilots(|group| busy.contains(group), new_secret, now);
            (calls, secrets)
        })
        .await
    }

    /// Runs `change` in the event loop, and disconnects the nodes of any pilot that it ends.
    async fn change_pilots<T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut State, Timestamp) -> T + Send + 'static,
    ) -> Result<T, Problem> {
        let changed = self.handle.ask(move |state, now| {
            let before = state.links.len();
            let value = change(state, now);
            state
                .links
                .retain(|name, _| state.cluster.node_config(name).is_some());
            (value, state.links.len() < before)
        });
        let (value, has_disconnected) = changed.await?;
        if has_disconnected {
            self.credentials.notify_revoked();
        }
        Ok(value)
    }

    /// Returns what a pilot needs in order to join.
    fn join_info(
        &self,
        pilot: &Pilot,
        backend: &SlurmBackend,
        secret: String,
        listener: NodeListener,
    ) -> PilotJoinInfo {
        let address = joined_node::head_address(
            backend.site.head_address.as_deref(),
            listener.address,
            turno_sys::full_host_name,
        )
        .expect("the configuration was checked");
        PilotJoinInfo {
            key: NodeKey {
                name: pilot::node_name_prefix(pilot.id).into(),
                address,
                pin: listener.pin,
                secret,
            },
            heads: self.handle.config().heads.clone(),
            asked: pilot.asked,
            scratch: backend.site.scratch.clone(),
            head_timeout_s: self.handle.config().scheduling.node_timeout_s,
        }
    }

    /// Makes one call to Slurm, and gives the scheduler its result.
    async fn make_call(
        &self,
        call: SlurmCall,
        secret: String,
        listener: NodeListener,
    ) -> Result<(), Problem> {
        let SlurmCall {
            group,
            owner,
            action,
        } = call;
        let config = self.handle.config();
        let Some(backend) = slurm_backend(&config, &group.0) else {
            return Ok(());
        };
        let node = &backend.submit_node;
        let request = |command| SlurmRequest {
            owner,
            site: backend.site.clone(),
            command,
        };
        match action {
            SlurmAction::Submit(pilot) => {
                let join_info = self.join_info(&pilot, backend, secret, listener);
                let command = SlurmCommand::Submit {
                    name: pilot.name.clone(),
                    arguments: turno_slurm::pilot::sbatch_arguments(&pilot, backend),
                    script: turno_slurm::pilot::script(&join_info),
                };
                let job = match self.ask_slurm(node, request(command)).await {
                    Ok(SlurmResponse::Submitted(job)) => Ok(job),
                    Ok(SlurmResponse::Statuses(_)) => Err(CallError::WrongAnswer),
                    Err(error) => Err(error),
                };
                let job = job.map_err(|error| error.to_string());
                self.change_pilots(move |state, now| {
                    state.cluster.pilot_submitted(pilot.id, job, now)
                })
                .await
            }
            SlurmAction::Poll(query) => {
                let statuses = match self
                    .ask_slurm(node, request(SlurmCommand::Query(query)))
                    .await
                {
                    Ok(SlurmResponse::Statuses(statuses)) => Ok(statuses),
                    Ok(SlurmResponse::Submitted(_)) => Err(CallError::WrongAnswer),
                    Err(error) => Err(error),
                };
                let statuses = statuses.map_err(|error| error.to_string());
                self.change_pilots(move |state, now| {
                    state.cluster.pilots_polled(&group, statuses, now)
                })
                .await
            }
        }
    }

    /// Has the worker on `node` run a Slurm command.
    async fn ask_slurm(
        &self,
        node: &NodeName,
        request: SlurmRequest,
    ) -> Result<SlurmResponse, CallError> {
        let no_answer = || CallError::NoAnswer(node.clone());
        let purpose = StreamPurpose::Slurm(Box::new(request));
        let dialled = self
            .dialer
            .dial(node, purpose)
            .await
            .map_err(|_| no_answer())?;
        let link_lost = dialled.link_lost();
        let mut connection = TokioIo::new(dialled.connection);
        let mut decoder = Decoder::with_limit(4 * MIB);
        let answer: Result<SlurmResponse, HelperError> = tokio::select! {
            answer = decoder.receive_async(&mut connection) => answer.map_err(|_| no_answer())?,
            _ = tokio::time::timeout(ANSWER_TIME_MAX, link_lost) => return Err(no_answer()),
        };
        answer.map_err(CallError::Failed)
    }
}
