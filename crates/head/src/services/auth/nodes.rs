//! Authenticates workers and standby heads, and decides for which users they may speak.

use turno_model::ids::{Digest, JobId, Uid, User};
use turno_model::joined_node::NodeKey;
use turno_model::problem::{Problem, ProblemKind};
use turno_model::text;
use turno_policy::{Action, Caller, ContainedJob, Via, authorize};
use turno_store::Store;
use turno_sys::accounts;
use turno_sys::tls::HeadIdentity;

use super::Auth;
use super::authenticate::Peer;
use crate::event_loop::state::joined_nodes::NodeCredential;
use crate::problems::refuse;
use crate::services::shared::node_credentials::unknown_credential;

/// The node name under which a standby presents itself. No node can have it.
const STANDBY_NAME: &str = "(standby)";

const IDENTITY_SETTING: &str = "tls";

const SECRET_SETTING: &str = "standby_secret";

/// Proof that a request comes from a worker. Only [`Auth`] issues it.
pub struct Worker {
    /// None for a worker on the head's socket.
    credential: Option<NodeCredential>,
    is_login_node: bool,
}

impl Worker {
    /// Refuses a login node. Returns the worker's credential, unless it is on the head's socket.
    pub fn into_compute_node(self) -> Result<Option<NodeCredential>, Problem> {
        if self.is_login_node {
            return Err(ProblemKind::Forbidden.with_detail("a login node takes no jobs"));
        }
        Ok(self.credential)
    }
}

impl Auth {
    /// Accepts a worker on the head's own socket.
    pub fn local_worker(&self, caller: &Caller) -> Result<Worker, Problem> {
        authorize(caller, Action::ServeAsNode)?;
        Ok(Worker {
            credential: None,
            is_login_node: false,
        })
    }

    /// Accepts the worker of a joined machine or a pilot. Needs no caller: it checks the
    /// credential.
    pub async fn remote_worker(&self, credential: NodeCredential) -> Result<Worker, Problem> {
        let is_login_node = self.credentials.check(credential.clone()).await?;
        Ok(Worker {
            credential: Some(credential),
            is_login_node,
        })
    }

    /// Returns the peer for a connection that a standby or a worker passes on for `user`.
    ///
    /// `presented` is the request's credential, which may be a standby's. If it is not, `worker`
    /// must be valid.
    pub async fn forwarded_peer(
        &self,
        presented: Option<NodeCredential>,
        worker: Result<Worker, Problem>,
        user: User,
    ) -> Result<Peer, Problem> {
        if let Some(presented) = &presented
            && self.is_standby(presented).await?
        {
            return Ok(Peer::Standby(user));
        }

        let Some(credential) = worker?.credential else {
            return refuse("the head's own socket needs no forwarded identity");
        };
        let pilot_owner = self.credentials.pilot_owner(&credential).await?;
        if pilot_owner.is_some_and(|owner| owner != user.uid) {
            return Err(ProblemKind::Forbidden.with_detail("a pilot speaks only for its owner"));
        }
        Ok(Peer::Forwarded(credential, user))
    }

    /// Returns the peer for a connection that a worker passes on for a contained job, and that
    /// job's owner.
    pub async fn job_peer(&self, worker: Worker, id: JobId) -> Result<(Peer, Uid), Problem> {
        let credential = worker.into_compute_node()?;
        let job = self.running_contained_job(credential.clone(), id).await?;
        Ok((Peer::Job(credential, id), job.spec.owner.uid))
    }

    /// Returns a contained job that is running. With a credential, it must run on that node.
    pub(super) async fn running_contained_job(
        &self,
        credential: Option<NodeCredential>,
        id: JobId,
    ) -> Result<ContainedJob, Problem> {
        self.handle
            .ask(move |state, _| {
                let mut job = state.cluster.job(id).filter(|job| job.running().is_some());
                if let Some(NodeCredential { node, secret }) = credential {
                    if state.joined_node_with(&node, secret).is_none() {
                        return Err(unknown_credential(&node));
                    }
                    job = job.filter(|job| job.nodes().any(|name| *name == node));
                }
                job.and_then(ContainedJob::of).ok_or_else(|| {
                    ProblemKind::Forbidden
                        .with_detail(format!("job {id} is not a contained job that runs here"))
                })
            })
            .await?
    }

    /// Returns whether this is the standby's credential. Whoever can read its secret can write the
    /// whole database, so it gives them no more than they have.
    async fn is_standby(&self, credential: &NodeCredential) -> Result<bool, Problem> {
        if &*credential.node != STANDBY_NAME {
            return Ok(false);
        }
        let secret = self.handle.store.setting(SECRET_SETTING).await?;
        Ok(secret.is_some_and(|secret| Digest::of(secret.as_bytes()) == credential.secret))
    }

    /// Checks that a machine may speak for this user, and returns what kind of machine it is.
    pub(super) async fn check_forwarded_user(
        &self,
        credential: NodeCredential,
        user: &User,
    ) -> Result<Via, Problem> {
        let NodeCredential { node, secret } = credential;
        let uid = user.uid;
        let name = text::shorten(&user.name, 80).into_owned();
        let is_ordinary = accounts::is_ordinary(uid);
        self.handle
            .ask(move |state, _| {
                let Some(joined) = state.joined_node_with(&node, secret) else {
                    return Err(unknown_credential(&node));
                };
                if joined.is_login {
                    if !is_ordinary {
                        return Err(ProblemKind::Forbidden.with_detail(format!(
                            "the login node {node} speaks only for ordinary users; as {name}, \
                             work on the head"
                        )));
                    }
                    return Ok(Via::LoginNode);
                }
                if !state.cluster.runs_a_job_of(&node, uid) {
                    return Err(ProblemKind::Forbidden.with_detail(format!(
                        "the node {node} speaks only for users whose jobs run there; work on the \
                         head or a login node"
                    )));
                }
                Ok(Via::ComputeNode)
            })
            .await?
    }

    /// Returns the head's TLS identity for nodes, and makes it the first time. Needs no caller: it
    /// is for start-up.
    ///
    /// It is kept in the database, so that whichever head leads looks the same to the nodes.
    pub async fn tls_identity(&self) -> anyhow::Result<HeadIdentity> {
        let fresh = serde_json::to_string(&HeadIdentity::generate()?)?;
        let stored = self
            .handle
            .store
            .setting_or_insert(IDENTITY_SETTING, fresh)
            .await?;
        Ok(serde_json::from_str(&stored)?)
    }

    /// Makes the standby's secret, if there is a standby and it has none. Needs no caller: it is
    /// for start-up.
    pub async fn prepare_for_standby(&self) -> anyhow::Result<()> {
        if !self.handle.config().heads.is_empty() {
            self.handle
                .store
                .setting_or_insert(SECRET_SETTING, turno_sys::random_hex::<32>())
                .await?;
        }
        Ok(())
    }
}

/// Returns the key with which a standby connects to the leader at `address`, or None until a leader
/// that knows of a standby has started.
pub async fn standby_key(store: &Store, address: &str) -> anyhow::Result<Option<NodeKey>> {
    let Some(identity) = store.setting(IDENTITY_SETTING).await? else {
        return Ok(None);
    };
    let Some(secret) = store.setting(SECRET_SETTING).await? else {
        return Ok(None);
    };
    let pin = serde_json::from_str::<HeadIdentity>(&identity)?.pin();
    Ok(Some(NodeKey {
        name: STANDBY_NAME.into(),
        address: address.to_owned(),
        pin,
        secret,
    }))
}
