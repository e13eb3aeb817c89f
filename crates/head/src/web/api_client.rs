//! Calls the API inside this process, as the signed-in user.
//!
//! Every call takes a request from `turno_model::routes`. The methods that end in `_json` leave the
//! body and the response untyped. Templates take a response as it is, and the API itself checks
//! what a user has typed, so that its refusal is the same as for any other client.

use std::fmt::Display;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use bytes::Bytes;
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use turno_model::ids::{Digest, User};
use turno_model::problem::{Problem, ProblemKind};
use turno_model::routes::{ApiRequest, NoBody, RawBytes};

use crate::api::Peer;

/// A client of the API that acts for one user, or anonymously.
pub struct ApiClient {
    api: Router,
    user: Option<User>,
    idempotency_key: Option<Digest>,
}

impl ApiClient {
    pub fn new(api: Router, user: Option<User>) -> Self {
        Self {
            api,
            user,
            idempotency_key: None,
        }
    }

    /// Returns a client whose requests carry this idempotency key.
    pub fn with_key(&self, idempotency_key: Option<Digest>) -> Self {
        Self {
            api: self.api.clone(),
            user: self.user.clone(),
            idempotency_key,
        }
    }

    /// Calls a route that takes no body.
    pub async fn call<R: DeserializeOwned>(
        &self,
        request: ApiRequest<NoBody, R>,
    ) -> Result<R, Problem> {
        parse_json(self.exchange(request.untyped(), Body::empty()).await?).await
    }

    /// Calls a route that takes no body, and returns its response as untyped JSON.
    pub async fn call_json<R>(&self, request: ApiRequest<NoBody, R>) -> Result<Value, Problem> {
        parse_json(self.exchange(request.untyped(), Body::empty()).await?).await
    }

    /// Calls a route that takes a JSON body.
    pub async fn send<B: Serialize, R: DeserializeOwned>(
        &self,
        request: ApiRequest<B, R>,
        body: &B,
    ) -> Result<R, Problem> {
        let body =
            serde_json::to_vec(body).map_err(|cause| ProblemKind::Malformed.with_detail(cause))?;
        parse_json(self.exchange(request.untyped(), body.into()).await?).await
    }

    /// Calls a route that takes a JSON body, with both the body and the response untyped.
    pub async fn send_json<B, R>(
        &self,
        request: ApiRequest<B, R>,
        body: Value,
    ) -> Result<Value, Problem> {
        self.send(request.untyped(), &body).await
    }

    /// Calls a route that takes raw bytes.
    pub async fn upload<R: DeserializeOwned>(
        &self,
        request: ApiRequest<RawBytes, R>,
        body: Body,
    ) -> Result<R, Problem> {
        parse_json(self.exchange(request.untyped(), body).await?).await
    }

    /// Calls a route that returns raw bytes, and returns the response before its body is read.
    pub async fn download(
        &self,
        request: ApiRequest<NoBody, RawBytes>,
    ) -> Result<Response, Problem> {
        self.exchange(request.untyped(), Body::empty()).await
    }

    /// Calls a route that returns raw bytes, and reads them all.
    pub async fn bytes(&self, request: ApiRequest<NoBody, RawBytes>) -> Result<Bytes, Problem> {
        read_body(self.download(request).await?).await
    }

    /// Sends a request, and turns a refusal into an error.
    async fn exchange(
        &self,
        request: ApiRequest<Value, Value>,
        body: Body,
    ) -> Result<Response, Problem> {
        let (method, target) = request.into_parts();
        let mut builder = Request::builder().method(method).uri(target);
        if let Some(user) = &self.user {
            builder = builder.extension(Peer::Portal(user.clone()));
        }
        if let Some(key) = self.idempotency_key {
            builder = builder.header("idempotency-key", key.to_string());
        }
        let request = builder.body(body).map_err(|_| {
            ProblemKind::Malformed.with_detail("the address is too long; shorten it")
        })?;

        let response = dispatch(&self.api, request).await;
        if !response.status().is_success() {
            return Err(parse_json(response).await?);
        }
        Ok(response)
    }
}

/// Passes a request to the API's router unchanged.
pub async fn dispatch(api: &Router, request: Request) -> Response {
    let Ok(response) = TowerToHyperService::new(api.clone()).call(request).await;
    response
}

async fn read_body(response: Response) -> Result<Bytes, Problem> {
    let body = axum::body::to_bytes(response.into_body(), usize::MAX);
    body.await.map_err(unreadable_response)
}

/// Parses the body of a response. An empty body is read as `null`.
async fn parse_json<T: DeserializeOwned>(response: Response) -> Result<T, Problem> {
    let body = read_body(response).await?;
    let json: &[u8] = if body.is_empty() { b"null" } else { &body };
    serde_json::from_slice(json).map_err(unreadable_response)
}

/// Logs why a response cannot be read, and returns the problem that the user sees.
fn unreadable_response(cause: impl Display) -> Problem {
    tracing::error!("the portal cannot read a response of the API: {cause}");
    ProblemKind::Unavailable
        .with_detail("the page cannot be made; tell an admin, whose log has the cause")
}
