//! Reads the parts of a request, within limits and with every failure as a [`Problem`].

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::FromRequestParts;
use axum::extract::path::ErrorKind;
use axum::extract::rejection::PathRejection;
use axum::http::HeaderMap;
use axum::http::request::Parts;
use http_body_util::BodyExt;
use serde::de::DeserializeOwned;
use turno_model::ids::Digest;
use turno_model::limits::{KIB, REQUEST_BYTES_MAX};
use turno_model::problem::{Problem, ProblemKind};
use turno_model::text;
use turno_store::Idempotency;

use crate::services::auth::authenticate::Identity;

/// How long a client may pause while it sends a body.
const SILENCE_MAX: Duration = Duration::from_secs(60);

/// Like axum's `Path`, but it fails with a [`Problem`].
pub struct Path<T>(pub T);

/// Like axum's `Query`, but it fails with a [`Problem`].
pub struct Query<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Path<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0)).map_err(invalid_path)
    }
}

/// Says what is wrong with a path, without the names of Rust's types.
fn invalid_path(rejection: PathRejection) -> Problem {
    let PathRejection::FailedToDeserializePathParams(failure) = &rejection else {
        return ProblemKind::Malformed.with_detail(rejection.body_text());
    };
    ProblemKind::Malformed.with_detail(match failure.kind() {
        ErrorKind::ParseError { value, .. }
        | ErrorKind::ParseErrorAtIndex { value, .. }
        | ErrorKind::ParseErrorAtKey { value, .. } => {
            format!(
                "{:?} is no id; an id is a whole number",
                text::shorten(value, 80)
            )
        }
        ErrorKind::Message(message) | ErrorKind::DeserializeError { message, .. } => {
            message.clone()
        }
        _ => "the address is not valid UTF-8; check it".to_owned(),
    })
}

/// Returns the digest of the request's idempotency key, if it has one.
pub fn idempotency_key(identity: &Identity, headers: &HeaderMap) -> Option<Digest> {
    let key = headers
        .get("idempotency-key")
        .filter(|key| !key.is_empty())?;
    Some(key_digest(identity, key.as_bytes()))
}

/// Returns the digest of an idempotency key. It includes the uid, so each user has keys of their own.
pub fn key_digest(identity: &Identity, key: &[u8]) -> Digest {
    Digest::of(&[&identity.caller.user.uid.0.to_le_bytes(), key].concat())
}

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let query = axum::extract::Query::try_from_uri(&parts.uri);
        query.map(|query| Self(query.0)).map_err(|rejection| {
            let cause = rejection
                .body_text()
                .replace("Failed to deserialize query string", "a parameter is wrong")
                .replace("invalid digit found in string", "give a whole number")
                .replace(
                    "number too large to fit in target type",
                    "give a smaller number",
                );
            ProblemKind::Malformed.with_detail(cause)
        })
    }
}

/// Reads a body of at most `bytes_max`; `what` names it in errors. A body that says it is too long
/// is refused before any of it is read.
pub async fn bytes(mut body: Body, what: &str, bytes_max: usize) -> Result<Vec<u8>, Problem> {
    let check = |bytes: usize| {
        Problem::check_size(
            what,
            bytes,
            bytes_max,
            "keep large data in files on the cluster",
        )
    };
    check(body.size_hint().lower().try_into().unwrap_or(usize::MAX))?;
    let mut bytes = Vec::new();
    let broken = |cause: &dyn std::fmt::Display| {
        ProblemKind::Malformed.with_detail(format!("{what} did not arrive whole: {cause}"))
    };
    while let Some(frame) = tokio::time::timeout(SILENCE_MAX, body.frame())
        .await
        .map_err(|e| broken(&e))?
    {
        if let Some(data) = frame.map_err(|e| broken(&e))?.data_ref() {
            check(bytes.len() + data.len())?;
            bytes.extend_from_slice(data);
        }
    }
    Ok(bytes)
}

/// Reads a body within the usual limit.
pub async fn request_bytes(body: Body) -> Result<Vec<u8>, Problem> {
    bytes(body, "the request", REQUEST_BYTES_MAX).await
}

/// Parses a body as JSON. An empty one counts as `{}`.
///
/// The content type is ignored, so that a plain `curl -d` works. No cookie authenticates
/// here, so a form on another site gains nothing by that.
pub fn parse_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Problem> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let axum::Json(value) = axum::Json::from_bytes(if bytes.is_empty() { b"{}" } else { bytes })
        .map_err(|e| ProblemKind::Malformed.with_detail(e.body_text()))?;
    Ok(value)
}

/// Reads and parses a JSON body within the usual limit.
pub async fn json<T: DeserializeOwned>(body: Body) -> Result<T, Problem> {
    parse_json(&request_bytes(body).await?)
}

/// Reads and parses a JSON body, and ties the request's idempotency key to its bytes.
pub async fn json_with_key<T: DeserializeOwned>(
    body: Body,
    key: Option<Digest>,
) -> Result<(T, Option<Idempotency>), Problem> {
    let bytes = request_bytes(body).await?;
    let idempotency = key.map(|key| Idempotency {
        key,
        request: Digest::of(&bytes),
    });
    Ok((parse_json(&bytes)?, idempotency))
}

/// Reads and parses a small JSON body, for a route that anyone can reach.
pub async fn small_json<T: DeserializeOwned>(body: Body) -> Result<T, Problem> {
    parse_json(&bytes(body, "the request", 4 * KIB).await?)
}
