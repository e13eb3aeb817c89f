//! The errors of the API, in the form of RFC 9457 (`application/problem+json`).

use axum_core::response::{IntoResponse, Response};
use http::{HeaderValue, StatusCode, header};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::macros::serde_as_text;
use crate::policy::{Measure, Violation};
use crate::text;

/// The media type of a problem.
pub const PROBLEM_JSON: &str = "application/problem+json";

/// An error of the API, as in RFC 9457.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, thiserror::Error)]
#[error("{detail}")]
pub struct Problem {
    /// The kind of problem: `urn:turno:problem:`, followed by a name that programs can rely on.
    #[serde(rename = "type")]
    #[schema(value_type = String)]
    pub kind: ProblemKind,
    /// A short summary, which is the same for all problems of this kind.
    pub title: String,
    /// The HTTP status.
    pub status: u16,
    /// The cause, and what to do about it.
    pub detail: String,
    /// The id of the policy rule that forbids the request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    /// The rule's limit that the request would pass.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<Measure>,
}

/// The kind of a [`Problem`]. It is serialised as a URN.
#[derive(Clone, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
pub enum ProblemKind {
    /// The request is invalid.
    #[strum(serialize = "urn:turno:problem:malformed")]
    Malformed,
    /// The request has no valid token.
    #[strum(serialize = "urn:turno:problem:unauthenticated")]
    Unauthenticated,
    /// The caller lacks the permission.
    #[strum(serialize = "urn:turno:problem:forbidden")]
    Forbidden,
    /// The lab's policy forbids the request.
    #[strum(serialize = "urn:turno:problem:against-policy")]
    AgainstPolicy,
    /// There is no such route or record.
    #[strum(serialize = "urn:turno:problem:not-found")]
    NotFound,
    /// The route does not have this HTTP method.
    #[strum(serialize = "urn:turno:problem:method-not-allowed")]
    MethodNotAllowed,
    /// The present state of the job or record does not allow the request.
    #[strum(serialize = "urn:turno:problem:conflict")]
    Conflict,
    /// The step never began, and must be sent again.
    #[strum(serialize = "urn:turno:problem:step-lost")]
    StepLost,
    /// The step would have to wait for other steps.
    #[strum(serialize = "urn:turno:problem:step-busy")]
    StepBusy,
    /// The request exceeds a limit on size.
    #[strum(serialize = "urn:turno:problem:too-large")]
    TooLarge,
    /// The request is well-formed but cannot be accepted, like a job that could never run.
    #[strum(serialize = "urn:turno:problem:refused")]
    Refused,
    /// The module is not stored, and must be uploaded first.
    #[strum(serialize = "urn:turno:problem:unknown-module")]
    UnknownModule,
    /// The request exceeds a limit on a count or a rate.
    #[strum(serialize = "urn:turno:problem:too-many")]
    TooMany,
    /// The database or a node is unavailable for now.
    #[strum(serialize = "urn:turno:problem:unavailable")]
    Unavailable,
    /// The request reached no leading head. Nothing was done, so any request may be sent again.
    #[strum(serialize = "urn:turno:problem:no-leader")]
    NoLeader,
    /// A URN that this version does not know, as from a newer head. It is kept whole, because a
    /// worker passes the head's problems on to commands.
    #[strum(default)]
    Other(String),
}
serde_as_text!(ProblemKind);

impl ProblemKind {
    /// Returns the HTTP status and the title of problems of this kind.
    fn status_and_title(&self) -> (u16, &'static str) {
        match self {
            Self::Malformed => (400, "The request cannot be read"),
            Self::Unauthenticated => (401, "A valid token is needed"),
            Self::Forbidden => (403, "You may not do this"),
            Self::AgainstPolicy => (403, "The lab's rules do not allow this"),
            Self::NotFound => (404, "There is no such thing"),
            Self::MethodNotAllowed => (405, "This route takes other methods"),
            Self::Conflict => (409, "This cannot be done in the present state"),
            Self::StepLost => (409, "The step must be asked for again"),
            Self::StepBusy => (409, "Other steps have what this one needs"),
            Self::TooLarge => (413, "A size limit is passed"),
            Self::Refused => (422, "The request is refused"),
            Self::UnknownModule => (422, "The module must be uploaded first"),
            Self::TooMany => (429, "A limit on numbers is reached"),
            Self::Unavailable => (503, "Try again later"),
            Self::NoLeader => (503, "No head that leads was reached"),
            Self::Other(_) => (500, "The request has failed"),
        }
    }

    /// Returns a problem of this kind with the given detail, which is shortened if it is very long.
    pub fn with_detail(self, detail: impl ToString) -> Problem {
        const DETAIL_BYTES_MAX: usize = 4096;
        let (status, title) = self.status_and_title();
        let detail = text::shorten(&detail.to_string(), DETAIL_BYTES_MAX).into_owned();
        Problem {
            kind: self,
            title: title.to_owned(),
            status,
            detail,
            rule: None,
            limit: None,
        }
    }
}

impl From<Violation> for Problem {
    fn from(violation: Violation) -> Self {
        Self {
            rule: violation.rule,
            limit: violation.limit,
            ..ProblemKind::AgainstPolicy.with_detail(violation.message)
        }
    }
}

impl Problem {
    /// Returns whether the problem is of this kind.
    pub fn is(&self, kind: ProblemKind) -> bool {
        self.kind == kind
    }

    /// Returns the problem for a database that the head cannot use.
    pub fn database_unavailable() -> Self {
        ProblemKind::Unavailable.with_detail(
            "the head cannot use its database just now; try again, and tell an admin if it lasts",
        )
    }

    /// Formats a complete HTTP response, for a connection that is refused before it reaches a
    /// server.
    pub fn to_http_response(&self) -> String {
        let body = serde_json::json!(self).to_string();
        let headers = format!(
            "content-type: {PROBLEM_JSON}\r\ncontent-length: {}\r\nconnection: close",
            body.len()
        );
        format!(
            "HTTP/1.1 {} {}\r\n{headers}\r\n\r\n{body}",
            self.status, self.title
        )
    }

    /// Refuses `what` if its size is over the limit. The refusal ends with `advice`.
    pub fn check_size(
        what: &str,
        bytes: usize,
        bytes_max: usize,
        advice: &str,
    ) -> Result<(), Self> {
        if bytes <= bytes_max {
            return Ok(());
        }
        let limit = text::size(bytes_max);
        Err(ProblemKind::TooLarge
            .with_detail(format!("{what} is over the limit of {limit}; {advice}")))
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let body = serde_json::json!(self).to_string();
        let mut response = (status, [(header::CONTENT_TYPE, PROBLEM_JSON)], body).into_response();
        if status == StatusCode::UNAUTHORIZED {
            response
                .headers_mut()
                .insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_kind_is_serialised_as_a_urn() {
        let written = json!(ProblemKind::NotFound.with_detail("there is no job 7"));
        let expected = json!({
            "type": "urn:turno:problem:not-found",
            "title": "There is no such thing",
            "status": 404,
            "detail": "there is no job 7",
        });
        assert_eq!(written, expected);
        let read = Problem::deserialize(&written).unwrap();
        assert!(read.is(ProblemKind::NotFound));
    }

    #[test]
    fn a_problem_of_an_unknown_kind_is_read_and_passed_on_unchanged() {
        for urn in ["urn:turno:problem:from-the-future", "about:blank"] {
            let received = json!({"type": urn, "title": "New", "status": 418, "detail": "why"});
            let problem = Problem::deserialize(&received).unwrap();
            assert_eq!(problem.kind, ProblemKind::Other(urn.to_owned()));
            assert_eq!(json!(problem), received);
        }
    }
}
