//! Extractors for who makes a request. They read its parts, and the `Auth` service judges them.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{Method, header};
use turno_model::ids::Digest;
use turno_model::problem::{Problem, ProblemKind};

use super::app::App;
use crate::event_loop::state::joined_nodes::NodeCredential;
use crate::services::auth::authenticate::{Identity, MaybeSuspended, Peer};
use crate::services::auth::nodes::Worker;

/// The node credential that a request presents. It has not been checked.
pub struct PresentedCredential(pub NodeCredential);

/// The network address of a request's client.
pub struct Remote(pub IpAddr);

impl Remote {
    /// Returns the client's address. Each trusted proxy names the address that it got the request
    /// from; anything before that in `X-Forwarded-For` is only the client's claim.
    pub fn of(parts: &Parts, trusted_proxies: &[IpAddr]) -> Self {
        let Some(Peer::Tcp(peer)) = parts.extensions.get() else {
            return Self(Ipv4Addr::LOCALHOST.into());
        };
        let lists = parts
            .headers
            .get_all("x-forwarded-for")
            .iter()
            .filter_map(|list| list.to_str().ok());
        let hops = lists
            .flat_map(|list| list.split(','))
            .rev()
            .map_while(|hop| hop.trim().parse::<IpAddr>().ok());
        let mut address = peer.to_canonical();
        for earlier in hops {
            if !trusted_proxies.contains(&address) {
                break;
            }
            address = earlier.to_canonical();
        }
        Self(address)
    }
}

impl FromRequestParts<Arc<App>> for Remote {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        Ok(Self::of(parts, &app.config.portal.trusted_proxies))
    }
}

pub(super) fn bearer(parts: &Parts) -> Option<&str> {
    let (scheme, token) = parts
        .headers
        .get(header::AUTHORIZATION)?
        .to_str()
        .ok()?
        .split_once(' ')?;
    if !scheme.eq_ignore_ascii_case("bearer") {
        return None;
    }
    Some(token.trim())
}

fn is_at_node_listener(parts: &Parts) -> bool {
    matches!(parts.extensions.get(), Some(Peer::Tls))
}

impl FromRequestParts<Arc<App>> for PresentedCredential {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &Arc<App>) -> Result<Self, Problem> {
        let missing =
            || ProblemKind::Unauthenticated.with_detail("a node shows its credential, over TLS");
        if !is_at_node_listener(parts) {
            return Err(missing());
        }
        let presented = bearer(parts).and_then(|token| token.split_once('/'));
        let (node, secret) = presented.ok_or_else(missing)?;
        Ok(Self(NodeCredential {
            node: node.into(),
            secret: Digest::of(secret.as_bytes()),
        }))
    }
}

impl FromRequestParts<Arc<App>> for Worker {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        if !is_at_node_listener(parts) {
            let identity = Identity::from_request_parts(parts, app).await?;
            return app.services.auth.local_worker(&identity.caller);
        }
        let PresentedCredential(credential) =
            PresentedCredential::from_request_parts(parts, app).await?;
        app.services.auth.remote_worker(credential).await
    }
}

impl FromRequestParts<Arc<App>> for Identity {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        MaybeSuspended::from_request_parts(parts, app)
            .await?
            .require_access()
    }
}

impl FromRequestParts<Arc<App>> for MaybeSuspended {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        let peer = parts.extensions.get::<Peer>();
        let is_read = parts.method == Method::GET;
        let services = &app.services;
        let user = services
            .auth
            .authenticate(peer, bearer(parts), is_read)
            .await?;
        services.users.note_request(&user.identity.caller).await;
        Ok(user)
    }
}
