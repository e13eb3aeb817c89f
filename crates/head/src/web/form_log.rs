//! Remembers what recent forms have done, so that one that arrives again gets the same response.
//!
//! It is only in memory. Jobs, tickets and replies also pass their form's key to the API, which
//! stores it.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use axum::http::HeaderValue;
use tokio::sync::OwnedMutexGuard;
use turno_model::ids::Digest;

use super::notice::Notice;

const LIFETIME: Duration = Duration::from_secs(15 * 60);
/// Beyond this many, the oldest forms are forgotten early.
const FORMS_MAX: usize = 2000;

/// The response to a form that has succeeded.
#[derive(Clone)]
pub struct Outcome {
    pub path: String,
    pub notice: Option<Notice>,
    pub cookies: Vec<HeaderValue>,
}

/// The recent forms of all browsers.
#[derive(Default)]
pub struct FormLog(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    by_key: HashMap<Digest, Arc<tokio::sync::Mutex<Option<Outcome>>>>,
    oldest_first: VecDeque<(Instant, Digest)>,
}

impl FormLog {
    /// Returns the place for a form's outcome. It waits while the same form is being handled.
    pub async fn lock(
        &self,
        browser_secret: &str,
        form_key: Digest,
    ) -> OwnedMutexGuard<Option<Outcome>> {
        let key = Digest::of(format!("{browser_secret} {form_key}").as_bytes());
        let entry = {
            let mut entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            entries.forget_old();
            if !entries.by_key.contains_key(&key) {
                entries.oldest_first.push_back((Instant::now(), key));
            }
            entries.by_key.entry(key).or_default().clone()
        };
        entry.lock_owned().await
    }
}

impl Entries {
    fn forget_old(&mut self) {
        while let Some(&(arrived, key)) = self.oldest_first.front()
            && (arrived.elapsed() > LIFETIME || self.by_key.len() > FORMS_MAX)
        {
            self.oldest_first.pop_front();
            self.by_key.remove(&key);
        }
    }
}
