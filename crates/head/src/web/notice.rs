//! The message that tells a user what a form has done, on the page that follows it.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use turno_model::ids::Digest;

use super::reply::{PageResult, Reply};

/// How long a notice is kept for a browser that does not follow its redirect.
const NOTICE_LIFETIME: Duration = Duration::from_secs(60);

/// What a form has done.
#[derive(Clone, Default, Serialize)]
pub struct Notice {
    /// The message's id in the translation catalog.
    message: &'static str,
    /// The values of the message's variables.
    arguments: Map<String, Value>,
    /// Whether some of the work has failed or remains.
    is_partial: bool,
    warnings: Vec<String>,
    /// A secret that is shown only this once, such as a new token.
    secret: Option<String>,
    /// Whether the form had arrived before, and has done nothing this time.
    pub is_repeat: bool,
    /// The fields that were typed and not used, which the next page fills in again.
    #[serde(skip)]
    pub kept_fields: Value,
}

impl Notice {
    /// Returns a notice of success, given the message's id in the translation catalog.
    pub fn done(message: &'static str) -> Self {
        Self {
            message,
            ..Self::default()
        }
    }

    /// Sets one of the message's variables.
    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.arguments
            .insert(name.to_owned(), value.to_string().into());
        self
    }

    pub fn partial(self, is_partial: bool) -> Self {
        Self { is_partial, ..self }
    }

    pub fn repeat(self, is_repeat: bool) -> Self {
        Self { is_repeat, ..self }
    }

    pub fn keeping(self, kept_fields: Value) -> Self {
        Self {
            kept_fields,
            ..self
        }
    }

    pub fn with_warnings(self, warnings: Vec<String>) -> Self {
        Self { warnings, ..self }
    }

    /// Adds the warnings in a response of the API, if it has any.
    pub fn with_warnings_of(self, response: &Value) -> Self {
        self.with_warnings(Vec::deserialize(&response["warnings"]).unwrap_or_default())
    }

    pub fn with_secret(self, secret: Option<String>) -> Self {
        Self { secret, ..self }
    }

    /// Redirects to a path of the portal, whose page then shows this notice.
    pub fn show_at(self, path: &str) -> PageResult {
        Ok(Reply::Redirect {
            path: path.to_owned(),
            notice: Some(self),
        })
    }
}

/// Holds each browser's notice, from the response to its form until its next page.
#[derive(Default)]
pub struct NoticeStore(Mutex<HashMap<Digest, (Instant, Notice)>>);

impl NoticeStore {
    pub fn put(&self, browser_secret: &str, notice: Notice) {
        let key = Digest::of(browser_secret.as_bytes());
        let mut notices = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        notices.retain(|_, (stored_at, _)| stored_at.elapsed() < NOTICE_LIFETIME);
        notices.insert(key, (Instant::now(), notice));
    }

    pub fn take(&self, browser_secret: &str) -> Option<Notice> {
        let key = Digest::of(browser_secret.as_bytes());
        let mut notices = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        notices.remove(&key).map(|(_, notice)| notice)
    }
}
