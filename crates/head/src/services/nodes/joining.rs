//! Invites machines, lets them and pilots join over TLS, and revokes them.

use std::net::SocketAddr;
use std::time::Duration;

use jiff::Timestamp;
use turno_model::audit::{AuditEvent, AuditKind, SYSTEM_ACTOR};
use turno_model::ids::{Digest, NodeName};
use turno_model::joined_node::{
    Invitation, InvitationRequest, JoinRequest, JoinResponse, JoinedNodeView, NodeKey, SECRET_BYTES,
};
use turno_model::limits::{MEMORY_MIB_MAX, NODE_CPUS_MAX};
use turno_model::pilot::SlurmAllocation;
use turno_model::problem::{Problem, ProblemKind};
use turno_model::{joined_node, text};
use turno_policy::{Action, Caller, authorize};

use super::Nodes;
use crate::event_loop::State;
use crate::event_loop::state::joined_nodes::NodeCredential;
use crate::problems::refused;
use crate::services::input::Input;

const INVITATION_TIME: Duration = Duration::from_secs(24 * 3600);

/// Where the head listens for nodes.
#[derive(Clone, Copy)]
pub struct NodeListener {
    pub address: SocketAddr,
    /// The digest of its TLS certificate.
    pub pin: Digest,
}

impl Nodes {
    /// Invites a machine, and returns its join token. `listen` starts the listener for nodes,
    /// unless that is running.
    pub async fn invite(
        &self,
        caller: &Caller,
        request: impl Input<InvitationRequest>,
        listen: impl Future<Output = anyhow::Result<NodeListener>>,
    ) -> Result<Invitation, Problem> {
        authorize(caller, Action::AdmitMachines)?;
        let request = request.await?;
        let bad_address = || refused("write the address as HOST or HOST:PORT");
        if let Some(address) = &request.address
            && joined_node::with_port(address, 0).is_none()
        {
            return Err(bad_address());
        }

        let listener = listen.await.map_err(|cause| {
            ProblemKind::Conflict.with_detail(text::error_chain(cause.as_ref()))
        })?;
        let address = joined_node::head_address(
            request.address.as_deref(),
            listener.address,
            turno_sys::full_host_name,
        )
        .ok_or_else(bad_address)?;

        let key = NodeKey {
            name: request.name.clone(),
            address,
            pin: listener.pin,
            secret: turno_sys::random_hex::<SECRET_BYTES>(),
        };
        let secret = Digest::of(key.secret.as_bytes());
        let expires = Timestamp::now() + INVITATION_TIME;
        let by = caller.user.name.clone();
        self.handle
            .ask(move |state, _| {
                state.invite_node(&request, secret, expires)?;
                state.record(AuditEvent::new(
                    AuditKind::NodeInvited,
                    &by,
                    serde_json::json!(request),
                ));
                Ok(Invitation {
                    token: key.to_string(),
                    expires,
                })
            })
            .await?
    }

    /// Lets a machine or a pilot join. Needs no caller: `token` has the secret of its invitation.
    pub async fn join(
        &self,
        token: NodeCredential,
        request: JoinRequest,
    ) -> Result<JoinResponse, Problem> {
        if !(1..=NODE_CPUS_MAX).contains(&request.size.cpus)
            || !(1..=MEMORY_MIB_MAX).contains(&request.size.memory_mib)
        {
            return Err(ProblemKind::Refused.with_detail(format!(
                "a node has some memory, and from 1 to {NODE_CPUS_MAX} CPUs"
            )));
        }

        if let Some(allocation) = request.pilot.clone() {
            return self.join_pilot(token, request, allocation).await;
        }

        self.handle
            .ask(move |state, now| {
                let node = &token.node;
                let is_retry = state.joined_node_with(node, request.credential).is_some();
                let Some(response) = state.admit_node(&token, &request, now) else {
                    let node = text::shorten(node, 80);
                    return Err(ProblemKind::Unauthenticated.with_detail(format!(
                        "the join token is used, lapsed or replaced; `turno node add {node}` on \
                         the head gives another"
                    )));
                };
                if !is_retry {
                    state.record(AuditEvent::new(AuditKind::NodeJoined, SYSTEM_ACTOR, node));
                    // Disconnect whichever machine had the name before.
                    if state.links.remove(node).is_some() {
                        state.cluster.node_disconnected(node, Duration::ZERO, now);
                    }
                }
                Ok(response)
            })
            .await?
    }

    /// Lets one of a pilot's nodes join. `token` has the pilot's secret.
    async fn join_pilot(
        &self,
        token: NodeCredential,
        request: JoinRequest,
        allocation: SlurmAllocation,
    ) -> Result<JoinResponse, Problem> {
        let admit = move |state: &mut State, now| {
            state.admit_pilot_node(&token, &request, &allocation, now)
        };
        if !self.handle.ask(admit).await? {
            return Err(ProblemKind::Unauthenticated
                .with_detail("the head does not know this pilot, or has let go of it"));
        }
        Ok(JoinResponse { is_login: false })
    }

    /// Revokes a machine's credential and invitation, and disconnects it.
    pub async fn revoke(&self, caller: &Caller, node: NodeName) -> Result<(), Problem> {
        authorize(caller, Action::ManageNodes)?;
        let by = caller.user.name.clone();
        let revoked = self
            .handle
            .ask(move |state, now| {
                let has_joined = state
                    .joined_nodes()
                    .get(&node)
                    .is_some_and(|joined| joined.credential.is_some());
                if has_joined {
                    state.links.remove(&node);
                }
                if !state.revoke_node(&node, &by, now) {
                    return Err(ProblemKind::NotFound.with_detail(format!(
                        "no machine {:?} has joined or is invited; `turno node list` shows them",
                        text::shorten(&node, 80)
                    )));
                }
                state.record(AuditEvent::new(AuditKind::NodeRevoked, &by, &node));
                Ok(())
            })
            .await?;
        self.credentials.notify_revoked();
        revoked
    }

    /// Returns the machines that have joined or are invited.
    pub async fn list_joined(&self, caller: &Caller) -> Result<Vec<JoinedNodeView>, Problem> {
        authorize(caller, Action::ManageNodes)?;
        self.handle
            .ask(|state, now| {
                let views = state
                    .joined_nodes()
                    .iter()
                    .map(|(name, joined)| JoinedNodeView {
                        name: name.clone(),
                        login: joined.is_login,
                        joined: joined.credential.map(|(_, at)| at),
                        invited_until: joined
                            .invitation
                            .map(|(_, until)| until)
                            .filter(|until| *until > now),
                    });
                views.collect()
            })
            .await
    }

    /// Returns whether the head must listen for nodes from its start: if there is a standby, a
    /// machine has joined or is invited, or pilots may come. Needs no caller: it is for start-up.
    pub async fn needs_listener(&self) -> Result<bool, Problem> {
        if !self.handle.config().heads.is_empty()
            || self.handle.config().slurm_backends().next().is_some()
        {
            return Ok(true);
        }
        self.handle
            .ask(|state, _| !state.joined_nodes().is_empty())
            .await
    }
}
