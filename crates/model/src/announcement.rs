//! Messages from the staff to all users, or to some.
//!
//! [`Announcement`] is stored as JSON: give a new field a default, and never change or remove a
//! serialised name.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::reservation::Reservation;
use crate::scheduling::Scheduling;

/// A message that is mailed once, and then shown in the portal and by `sbatch` until it expires.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Announcement {
    pub id: u64,
    pub subject: String,
    pub text: String,
    pub audience: Audience,
    /// Who wrote it.
    pub by: String,
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    /// When it is no longer shown.
    #[schema(value_type = String, format = DateTime)]
    pub until: Timestamp,
}

/// The people whom an announcement is for: anyone on one of the lists, or everyone if all are empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Audience {
    pub users: Vec<String>,
    /// Accounts or classes, with the accounts below them.
    pub accounts: Vec<String>,
    /// Unix groups.
    pub groups: Vec<String>,
    /// Profiles of the policy.
    pub profiles: Vec<String>,
}

impl Audience {
    /// Returns whether it includes the user, who has this profile.
    pub fn includes(&self, user: &str, profile: Option<&String>, settings: &Scheduling) -> bool {
        *self == Self::default()
            || settings.is_user_listed(user, &self.users, &self.accounts)
            || settings.is_in_groups(user, &self.groups)
            || profile.is_some_and(|profile| self.profiles.contains(profile))
    }
}

/// A request to announce something.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewAnnouncement {
    /// One line, which `sbatch` shows. The default is the first line of the text.
    pub subject: String,
    pub text: String,
    pub audience: Audience,
    /// When it is no longer shown. The default is in seven days.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub until: Option<Timestamp>,
    /// Whether to only count the recipients.
    pub dry_run: bool,
}

/// The response to an announcement.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Announced {
    /// Its id. Null with `dry_run`.
    pub id: Option<u64>,
    /// How many people get it by mail.
    pub recipients: usize,
}

/// What is announced at present.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Announcements {
    /// The announcements, oldest first.
    pub announcements: Vec<Announcement>,
    /// The maintenance that has begun, or begins within two weeks.
    pub maintenance: Vec<Reservation>,
}
