//! Decides which failed calls are tried again, how often and for how long.

use std::io::{IsTerminal, Write};
use std::sync::Once;
use std::time::{Duration, Instant};

use turno_model::problem::ProblemKind;
use turno_model::text;

use crate::{Client, Error, env_var};

/// The default time limit for retries, which is long enough for the head to be restarted.
const RETRY_TIME_DEFAULT: Duration = Duration::from_secs(30);
/// How long a head that has accepted a request gets to answer it, at least. Slurm waits as long.
const ANSWER_TIME_MIN: Duration = Duration::from_secs(20);
const PAUSE_FIRST: Duration = Duration::from_millis(20);
const PAUSE_MAX: Duration = Duration::from_secs(1);
/// How long a command waits before it tells its user why.
const NOTICE_DELAY: Duration = Duration::from_secs(3);

/// When a call is tried again.
#[derive(Clone, Copy, PartialEq)]
pub enum RetryPolicy {
    /// Not at all. This is for finding out whether the head is up.
    Never,
    /// Only while the request cannot be sent at all. This is for calls that are unsafe to repeat.
    Unsent,
    /// After any outage, within the time limit.
    Brief,
    /// After any outage, without a time limit. This is for waiting on a job, which keeps running
    /// while the head is down.
    Endless,
}

/// The calls of a client that have no time limit for retries, whatever their policy.
#[derive(Clone, Copy, PartialEq)]
pub enum RetryForever {
    /// All but `GET` requests.
    Writes,
    All,
}

/// Paces the attempts at one call while the head is unavailable.
pub struct Retry<'a> {
    client: &'a Client,
    policy: RetryPolicy,
    is_endless: bool,
    failing_since: Option<Instant>,
    pause: Duration,
}

impl<'a> Retry<'a> {
    pub fn new(client: &'a Client, policy: RetryPolicy) -> Self {
        Self {
            client,
            policy,
            is_endless: policy == RetryPolicy::Endless
                || client.retry_forever == Some(RetryForever::All),
            failing_since: None,
            pause: PAUSE_FIRST,
        }
    }

    /// Does the same as [`Self::new`], for a call that changes something.
    pub fn for_write(client: &'a Client, policy: RetryPolicy) -> Self {
        let mut retry = Self::new(client, policy);
        retry.is_endless |= client.retry_forever.is_some();
        retry
    }

    /// Returns how long one attempt at a quick call may take, if there is a limit.
    pub fn silence_max(&self) -> Option<Duration> {
        (!self.is_endless).then(|| retry_time().max(ANSWER_TIME_MIN))
    }

    /// Pauses if another attempt is worth making, and otherwise returns the error.
    pub async fn pause_or_fail(&mut self, mut error: Error) -> Result<(), Error> {
        let has_reached_head = self.client.has_reached_head();
        let is_transient = if !has_reached_head {
            self.client.has_head_served_before && error.looks_like_restart()
        } else if self.policy == RetryPolicy::Unsent {
            error.is_unsent()
        } else {
            error.is_outage()
        };
        if !is_transient || self.policy == RetryPolicy::Never {
            return Err(error);
        }

        let waited = self
            .failing_since
            .get_or_insert_with(Instant::now)
            .elapsed();
        let has_time_limit = !(self.is_endless && has_reached_head);
        if has_time_limit && waited >= retry_time() {
            if let Error::NoHead { was_expected, .. } = &mut error {
                *was_expected = true;
            }
            return Err(error);
        }

        if waited >= NOTICE_DELAY {
            print_waiting_notice(&error);
        }
        tokio::time::sleep(self.pause).await;
        self.pause = (self.pause * 2).min(PAUSE_MAX);
        Ok(())
    }
}

/// Returns how long a command waits for the head: `TURNO_RETRY_SECONDS`, or else the default.
fn retry_time() -> Duration {
    let seconds = env_var("TURNO_RETRY_SECONDS").and_then(|text| text.to_str()?.parse().ok());
    seconds.map_or(RETRY_TIME_DEFAULT, Duration::from_secs)
}

/// Tells a user at a terminal, once, why the command does not return. Scripts see nothing.
fn print_waiting_notice(error: &Error) {
    static PRINTED: Once = Once::new();

    if !std::io::stderr().is_terminal() {
        return;
    }
    let cause = if error.is(ProblemKind::Unavailable) {
        error.to_string()
    } else {
        "the head does not answer".to_owned()
    };
    PRINTED.call_once(|| {
        let cause = text::printable(&cause);
        _ = write!(std::io::stderr(), "turno: still trying: {cause}\r\n");
    });
}
