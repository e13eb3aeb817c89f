//! Empties the outbox, apart from the jobs: they never wait for mail.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use tokio::sync::Notify;

use super::transport::{Blame, Failure, Transport};
use crate::model::text;
use crate::store::{self, Store};

const PAUSE_MIN: Duration = Duration::from_secs(1);
const PAUSE_MAX: Duration = Duration::from_secs(15 * 60);
/// As long as mail servers keep trying (RFC 5321, 4.5.4.1).
const GIVE_UP_AFTER: SignedDuration = SignedDuration::from_hours(5 * 24);

/// Short trouble is noticed soon after it ends, and long trouble is not hammered at.
fn pause_after(trouble: Duration) -> Duration {
    (trouble / 4).clamp(PAUSE_MIN, PAUSE_MAX)
}

/// `posted` is notified whenever letters have been stored.
pub async fn deliver_for_ever(store: Store, transport: Transport, posted: Arc<Notify>) {
    let mut down_since = None;
    loop {
        if let Err(e) = deliver_next(&store, &transport, &posted, &mut down_since).await {
            tracing::error!("cannot read or update the outbox: {e}");
            tokio::time::sleep(5 * PAUSE_MIN).await;
        }
    }
}

async fn deliver_next(
    store: &Store,
    transport: &Transport,
    posted: &Notify,
    down_since: &mut Option<Instant>,
) -> store::Result<()> {
    let Some((letter, due)) = store.next_letter().await? else {
        *down_since = None;
        posted.notified().await;
        return Ok(());
    };
    if let Ok(wait) = Duration::try_from(due.duration_since(Timestamp::now())) {
        _ = tokio::time::timeout(wait, posted.notified()).await;
        return Ok(());
    }
    let Err(Failure { blame, cause }) = transport.send(&letter).await else {
        *down_since = None;
        // Until this is stored the letter would be sent again, so nothing else is tried.
        while let Err(e) = store.letter_delivered(&letter.id).await {
            tracing::error!("cannot record a delivered mail: {e}");
            tokio::time::sleep(5 * PAUSE_MIN).await;
        }
        return Ok(());
    };
    let (now, cause) = (Timestamp::now(), text::printable(&cause));
    let age = now.duration_since(letter.created);
    let given_up = blame == Blame::LetterForGood || age > GIVE_UP_AFTER;
    let fate = if given_up { "is given up" } else { "will be tried again" };
    tracing::warn!("mail to {} failed and {fate}: {cause}", letter.recipient);
    store.letter_failed(&letter.id, &cause, (!given_up).then(|| now + pause_after(age.unsigned_abs()))).await?;
    if blame == Blame::Transport && !given_up {
        tokio::time::sleep(pause_after(down_since.get_or_insert_with(Instant::now).elapsed())).await;
    }
    Ok(())
}
