//! Sends a typed request to the leader, retries it, and decodes the response.

use std::convert::Infallible;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::upgrade::Upgraded;
use hyper::{Method, Response};
use hyper_util::rt::TokioIo;
use serde::Serialize;
use serde::de::DeserializeOwned;
use turno_model::limits::REQUEST_BYTES_MAX;
use turno_model::problem::Problem;
use turno_model::routes::{ApiRequest, NoBody, NoContent, RawBytes, Upgrade};
use turno_model::stream::UPGRADE;

use crate::retry::{Retry, RetryPolicy};
use crate::{Client, Error, failover};

/// The body of a request, which is in memory or streamed.
pub type RequestBody = UnsyncBoxBody<Bytes, Infallible>;

/// An encoded request, kept so that it can be sent again.
#[derive(Clone)]
pub struct Call {
    pub method: Method,
    /// The path with its query.
    pub target: String,
    pub headers: Vec<(&'static str, String)>,
    body: Bytes,
    /// Whether a working head answers at once, so that a long silence is an error.
    is_quick: bool,
}

impl Call {
    /// Returns a call with an empty body.
    pub fn new<B, R>(request: ApiRequest<B, R>) -> Self {
        let (method, target) = request.into_parts();
        Self {
            method,
            target,
            headers: Vec::new(),
            body: Bytes::new(),
            is_quick: false,
        }
    }

    /// Makes the call fail if the head accepts it and then stays silent.
    pub fn quick(self) -> Self {
        Self {
            is_quick: true,
            ..self
        }
    }

    pub fn header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub fn body(self, body: Bytes) -> Self {
        Self { body, ..self }
    }

    pub fn json(self, body: &impl Serialize) -> Self {
        let body = serde_json::to_vec(body).expect("requests have only text keys");
        self.body(body.into())
            .header("content-type", "application/json")
    }

    /// Refuses a body that is over the head's limit.
    ///
    /// The head would close the connection on such a request before it could say why.
    pub fn check_size(&self, advice: &str) -> Result<(), Problem> {
        Problem::check_size("the request", self.body.len(), REQUEST_BYTES_MAX, advice)
    }
}

// These methods take a route, which determines the types of the body and the response.
impl Client {
    /// Calls a route that only reads.
    pub(crate) async fn get<R: DeserializeOwned>(
        &self,
        request: ApiRequest<NoBody, R>,
    ) -> Result<R, Error> {
        self.call(request, RetryPolicy::Brief).await
    }

    /// Calls a route that is unsafe to repeat, after checking the size of the body.
    pub(crate) async fn post<B: Serialize, R: DeserializeOwned>(
        &self,
        request: ApiRequest<B, R>,
        body: &B,
    ) -> Result<R, Error> {
        let call = Call::new(request).json(body);
        call.check_size("send it in parts")?;
        self.fetch(call, RetryPolicy::Unsent).await
    }

    /// Calls a route that takes no body and returns JSON.
    pub(crate) async fn call<R: DeserializeOwned>(
        &self,
        request: ApiRequest<NoBody, R>,
        policy: RetryPolicy,
    ) -> Result<R, Error> {
        self.fetch(Call::new(request), policy).await
    }

    /// Calls a route that takes and returns JSON.
    pub(crate) async fn call_with<B: Serialize, R: DeserializeOwned>(
        &self,
        request: ApiRequest<B, R>,
        body: &B,
        policy: RetryPolicy,
    ) -> Result<R, Error> {
        self.fetch(Call::new(request).json(body), policy).await
    }

    /// Calls a route that takes no body and returns nothing.
    pub(crate) async fn execute(
        &self,
        request: ApiRequest<NoBody, NoContent>,
        policy: RetryPolicy,
    ) -> Result<(), Error> {
        self.fetch_bytes(Call::new(request), policy).await?;
        Ok(())
    }

    /// Calls a route that takes JSON and returns nothing.
    pub(crate) async fn execute_with<B: Serialize>(
        &self,
        request: ApiRequest<B, NoContent>,
        body: &B,
        policy: RetryPolicy,
    ) -> Result<(), Error> {
        let call = Call::new(request).json(body);
        self.fetch_bytes(call, policy).await?;
        Ok(())
    }

    /// Calls a route that returns bytes, and reads them into memory.
    pub(crate) async fn download(
        &self,
        request: ApiRequest<NoBody, RawBytes>,
        policy: RetryPolicy,
    ) -> Result<Bytes, Error> {
        self.fetch_bytes(Call::new(request), policy).await
    }

    /// Calls a route that switches to turno's stream protocol, without retries.
    pub(crate) async fn open_stream(
        &self,
        request: ApiRequest<NoBody, Upgrade>,
    ) -> Result<TokioIo<Upgraded>, Error> {
        let call = Call::new(request).header("upgrade", UPGRADE);
        self.upgrade(call).await
    }
}

// These methods take a `Call`, for requests that need headers or a raw body.
impl Client {
    /// Sends a call with retries, and parses the response as JSON.
    pub(crate) async fn fetch<R: DeserializeOwned>(
        &self,
        call: Call,
        policy: RetryPolicy,
    ) -> Result<R, Error> {
        parse_json(&self.fetch_bytes(call, policy).await?)
    }

    /// Sends a call with retries, and returns the response's body.
    pub(crate) async fn fetch_bytes(
        &self,
        call: Call,
        policy: RetryPolicy,
    ) -> Result<Bytes, Error> {
        let mut retry = if call.method == Method::GET {
            Retry::new(self, policy)
        } else {
            Retry::for_write(self, policy)
        };
        loop {
            let attempt = async { read_body(self.send(call.clone()).await?).await };
            let result = match retry.silence_max().filter(|_| call.is_quick) {
                Some(limit) => {
                    let answered = tokio::time::timeout(limit, attempt).await;
                    answered.map_err(|_| Error::Silent(limit.as_secs()))?
                }
                None => attempt.await,
            };
            match result {
                Ok(body) => return Ok(body),
                Err(error) => retry.pause_or_fail(error).await?,
            }
        }
    }

    /// Sends a call that has an `Upgrade` header, and returns the upgraded connection.
    pub(crate) async fn upgrade(&self, call: Call) -> Result<TokioIo<Upgraded>, Error> {
        let response = self.send(call.header("connection", "upgrade")).await?;
        let upgraded = hyper::upgrade::on(response).await.map_err(Error::lost)?;
        Ok(TokioIo::new(upgraded))
    }

    /// Sends a call once, and returns when the response's headers have arrived.
    pub(crate) async fn send(&self, call: Call) -> Result<Response<Incoming>, Error> {
        let body = Full::new(call.body.clone()).boxed_unsync();
        self.send_with_body(call, body).await
    }

    /// Does the same as [`Self::send`], with `body` in place of the call's body.
    pub(crate) async fn send_with_body(
        &self,
        call: Call,
        body: RequestBody,
    ) -> Result<Response<Incoming>, Error> {
        let result = self.send_to_leader(call, body).await;
        if let Err(error) = &result {
            if matches!(error, Error::NoLeader(_)) {
                self.is_head_known_up.store(true, Ordering::Relaxed);
            }
            if error.is_unsent() {
                self.heads.forget_term();
            }
        }
        result
    }

    async fn send_to_leader(
        &self,
        call: Call,
        body: RequestBody,
    ) -> Result<Response<Incoming>, Error> {
        let head = self.heads.leader().await?;
        let stream = tokio::select! {
            stream = head.connect() => stream?,
            () = self.heads.until_replaced(&head) => {
                return Err(Error::NoLeader(failover::takeover_error().to_string()));
            }
        };
        self.is_head_known_up.store(true, Ordering::Relaxed);

        let stream = self.heads.break_on_takeover(&head, stream);
        head.exchange(stream, call, body).await
    }
}

/// Encodes the fields of a struct as a query.
pub fn encode_query(query: &impl Serialize) -> String {
    serde_urlencoded::to_string(query).expect("queries are flat")
}

pub fn parse_json<T: DeserializeOwned>(body: &[u8]) -> Result<T, Error> {
    serde_json::from_slice(body).map_err(|cause| {
        Error::Unusable(format!(
            "the head's answer cannot be read ({cause}); is it another version, or another server?"
        ))
    })
}

/// Reads a response's whole body into memory.
pub async fn read_body(response: Response<Incoming>) -> Result<Bytes, Error> {
    let collected = response.into_body().collect().await;
    Ok(collected.map_err(Error::lost)?.to_bytes())
}
