//! The routes that the OpenAPI document leaves out: those for nodes, and the document itself.

use serde_json::Value;

use super::{NoBody, RawBytes, Upgrade};
use crate::joined_node::{JoinRequest, JoinResponse};
use crate::view::ClusterView;

define_routes! {
    openapi_document(): GET "/api/v1/openapi.json", NoBody => Value;

    /// Opens the WebSocket that carries the messages between a node and the head.
    link_connect(): GET "/api/v1/link", NoBody => Upgrade;
    /// Exchanges a join token for a node's credential.
    link_join(): POST "/api/v1/link/join", JoinRequest => JoinResponse;
    /// Opens a connection whose requests the head treats as those of a user on the node.
    link_forward_identity(): GET "/api/v1/link/vouch", NoBody => Upgrade;
    /// Opens a connection whose requests the head treats as those of a contained job on the node.
    link_forward_job(id): GET "/api/v1/link/jobs/{id}", NoBody => Upgrade;
    /// Returns the head's term as leader, and fails on a head that is not the leader.
    link_term(): GET "/api/v1/link/term", NoBody => String;
    /// Returns the addresses of the cluster's heads.
    link_heads(): GET "/api/v1/link/heads", NoBody => Vec<String>;
    link_cluster(): GET "/api/v1/link/cluster", NoBody => ClusterView;
    /// Opens a connection that the head has asked the node for.
    link_dial(ticket): GET "/api/v1/link/dials/{ticket}", NoBody => Upgrade;
    link_module(digest): GET "/api/v1/link/modules/{digest}", NoBody => RawBytes;
}
