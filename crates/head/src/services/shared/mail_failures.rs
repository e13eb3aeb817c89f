//! Tells when mail to someone does not arrive.

use jiff::Timestamp;
use turno_desk::mail::Composer;
use turno_model::problem::Problem;

use crate::event_loop::Handle;

/// Returns a warning if mail to this user or address has failed in the last 30 days.
pub async fn mail_failure_warning(
    handle: &Handle,
    composer: &Composer,
    party: &str,
) -> Result<Option<String>, Problem> {
    const AGE_MAX_S: i64 = 30 * 24 * 3600;
    let Some(address) = composer.address_of(&handle.policy(), party) else {
        return Ok(None);
    };
    let undelivered = handle.store.undelivered(Some(&address)).await?;
    let Some(last) = undelivered.iter().rfind(|item| !item.error.is_empty()) else {
        return Ok(None);
    };
    if Timestamp::now().duration_since(last.created).as_secs() >= AGE_MAX_S {
        return Ok(None);
    }
    Ok(Some(format!(
        "mail to {address} fails, last on {}: {}",
        composer.date(last.created),
        last.error
    )))
}
