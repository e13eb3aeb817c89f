//! Lets the pulls that need the same thing take turns, so that only the first does the work.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, Weak};
use std::time::Instant;

use turno_model::text::error_chain;

use crate::error::ImageError;

/// Values that exist only for as long as some pull holds them.
pub struct Shared<Key, Value>(Mutex<HashMap<Key, Weak<Value>>>);

impl<Key, Value> Default for Shared<Key, Value> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<Key: Eq + Hash, Value: Default> Shared<Key, Value> {
    /// Returns the value that other pulls hold for the key, or else a new one.
    pub fn get(&self, key: Key) -> Arc<Value> {
        let mut values = self.0.lock().expect("no holder of the lock panics");
        if let Some(value) = values.get(&key).and_then(Weak::upgrade) {
            return value;
        }
        values.retain(|_, value| value.strong_count() > 0);
        let value = Arc::default();
        values.insert(key, Arc::downgrade(&value));
        value
    }
}

/// Work that one pull does at a time. If it fails, the pulls that wait fail with it, so that fifty
/// tasks do not wait for the same dead registry one after another.
#[derive(Default)]
pub struct Turn {
    /// The last failure, and when it happened.
    failure: tokio::sync::Mutex<Option<(Instant, String)>>,
}

impl Turn {
    /// Waits for the turn, and then does the work.
    pub async fn take<T>(
        &self,
        work: impl Future<Output = Result<T, ImageError>>,
    ) -> Result<T, ImageError> {
        let waiting_since = Instant::now();
        let mut failure = self.failure.lock().await;
        if let Some((at, cause)) = &*failure
            && *at > waiting_since
        {
            return Err(ImageError::Reported(cause.clone()));
        }

        let result = work.await;
        if let Err(error) = &result {
            *failure = Some((Instant::now(), error_chain(error)));
        }
        result
    }
}
