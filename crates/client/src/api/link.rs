//! Calls that a node's worker makes to the head.

use bytes::Bytes;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use turno_model::ids::{Digest, JobId, NodeName, User};
use turno_model::joined_node::{JoinRequest, JoinResponse};
use turno_model::link::PROTOCOL;
use turno_model::routes;

use crate::retry::RetryPolicy::{Brief, Endless};
use crate::transport::{Call, encode_query};
use crate::{Client, Error};

const READ_BUFFER_BYTES: usize = 32 * 1024;

impl Client {
    /// Opens the WebSocket that carries the messages between `node` and the head.
    pub async fn link(&self, node: &NodeName) -> Result<WebSocketStream<TokioIo<Upgraded>>, Error> {
        let request = routes::link_connect()
            .query("protocol", PROTOCOL)
            .query("node", node);
        let call = Call::new(request)
            .header("upgrade", "websocket")
            .header("sec-websocket-version", "13")
            .header("sec-websocket-key", generate_key());
        let connection = self.upgrade(call).await?;

        let config = WebSocketConfig::default().read_buffer_size(READ_BUFFER_BYTES);
        Ok(WebSocketStream::from_raw_socket(connection, Role::Client, Some(config)).await)
    }

    /// Exchanges a join token for the node's credential.
    pub async fn join(&self, request: &JoinRequest) -> Result<JoinResponse, Error> {
        self.call_with(routes::link_join(), request, Brief).await
    }

    /// Returns the addresses of the cluster's heads.
    pub async fn heads(&self) -> Result<Vec<String>, Error> {
        self.get(routes::link_heads()).await
    }

    /// Opens a connection on which the head treats every request as coming from `user`.
    pub async fn forward_identity(&self, user: &User) -> Result<TokioIo<Upgraded>, Error> {
        let request = routes::link_forward_identity().encoded_query(&encode_query(user));
        self.open_stream(request).await
    }

    /// Opens a connection on which the head treats every request as coming from a contained job.
    /// The requests must be sent with `turno_sys::end_mark`.
    pub async fn forward_job(&self, job: JobId) -> Result<TokioIo<Upgraded>, Error> {
        self.open_stream(routes::link_forward_job(job)).await
    }

    /// Opens the connection that the head has asked for with `ticket`.
    pub async fn dial(&self, ticket: &str) -> Result<TokioIo<Upgraded>, Error> {
        self.open_stream(routes::link_dial(ticket)).await
    }

    /// Downloads a WebAssembly module, waiting out any outage.
    pub async fn module(&self, digest: Digest) -> Result<Bytes, Error> {
        self.download(routes::link_module(digest), Endless).await
    }
}
