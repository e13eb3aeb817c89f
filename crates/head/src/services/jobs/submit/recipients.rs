//! Limits how many outside addresses one user's jobs can mail, so that the cluster cannot be used
//! for spam.

use jiff::Timestamp;
use turno_desk::mail;
use turno_model::ids::User;
use turno_model::limits::{MAIL_RECIPIENTS_MAX, OUTSIDE_ADDRESSES_MAX};
use turno_model::problem::{Problem, ProblemKind};
use turno_store::RateLimit;

use crate::services::jobs::Jobs;

const DAY_S: u32 = 24 * 3600;
const NEW_ADDRESSES: RateLimit = RateLimit {
    burst: OUTSIDE_ADDRESSES_MAX,
    period_s: DAY_S,
};
/// An address is not new again for this long after it has been counted.
const KNOWN_ADDRESS: RateLimit = RateLimit {
    burst: 1,
    period_s: 90 * DAY_S,
};

impl Jobs {
    /// Counts the recipients that are neither the user, nor a registered person, nor named lately.
    /// Refuses them if the user has named too many.
    pub(in crate::services::jobs) async fn admit_recipients(
        &self,
        user: &User,
        recipients: &[String],
    ) -> Result<(), Problem> {
        let snapshot = self.handle.policy();
        let now = Timestamp::now();
        let mut new = Vec::new();
        // A longer list is refused by the check of its length.
        for recipient in recipients
            .iter()
            .take(MAIL_RECIPIENTS_MAX)
            .filter(|recipient| **recipient != user.name)
        {
            let Some(address) = mail::address_of(
                snapshot.address_of(recipient),
                &self.handle.config().mail.domain,
            ) else {
                continue;
            };
            let address = address.to_string().to_lowercase();
            let key = format!("address {address} of {}", user.name);
            if snapshot.owner_of(&address).is_none()
                && self.handle.store.spent(&key, KNOWN_ADDRESS, now).await? == 0
            {
                new.push((address, key));
            }
        }

        if new.is_empty() {
            return Ok(());
        }
        let budget = format!("new addresses of {}", user.name);
        let mut transaction = self.handle.store.begin().await?;
        for (address, key) in new {
            let is_new = transaction.spend(&key, KNOWN_ADDRESS, 1, now).await?;
            if is_new && !transaction.spend(&budget, NEW_ADDRESSES, 1, now).await? {
                return Err(ProblemKind::TooMany.with_detail(format!(
                    "--mail-user={address}: your jobs may mail {OUTSIDE_ADDRESSES_MAX} outside \
                     addresses, and then one more each day; use one that you have used before, \
                     or leave it out"
                )));
            }
        }
        Ok(transaction.commit().await?)
    }
}
