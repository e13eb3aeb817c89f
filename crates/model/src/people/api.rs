//! The API types for showing, changing and importing people.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Person, Publication, Role};
use crate::is_default;
use crate::policy::{Measure, Requirement};
use crate::spec::MailType;

/// A person's record, with what follows from it.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct PersonView {
    #[serde(flatten)]
    pub person: Person,
    /// The status, or else `suspended`, `revoked` or `expired`.
    pub standing: String,
    /// The profile that a Unix group gives the person. Their own `profile` comes first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub group_profile: Option<String>,
    /// All the person's accounts, with the default first. Besides those of their own record, they
    /// can come from the configuration, Unix groups and classes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub member_of: Vec<String>,
    /// The first thing that the rules require and the person lacks. Their jobs are refused until
    /// they have it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lacks: Option<Requirement>,
    /// The version of the record. Pass it as `?revision=` to have a request refused if the record
    /// has changed since.
    #[serde(default)]
    pub revision: String,
    /// The limits that apply to the person. They are given only when a single person is requested.
    #[serde(default, skip_serializing_if = "is_default")]
    pub limits: Vec<LimitView>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub warnings: Vec<String>,
}

/// One limit that applies to a person, and how much of it is used.
#[derive(Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LimitView {
    /// The id of the rule that sets the limit.
    pub rule: String,
    pub measure: Measure,
    pub max: u64,
    /// How much is used. Hours include the whole time limits of running jobs. Null for a limit on a
    /// single job.
    pub used: Option<f64>,
}

/// A change to a person's record. An omitted field stays as it is, and an empty text clears a
/// field.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PersonChange {
    /// The person to change, if the route's path does not name one.
    #[serde(skip_serializing_if = "is_default")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub full_name: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub email: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub identities: Option<Vec<String>>,
    #[serde(skip_serializing_if = "is_default")]
    pub profile: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub purpose: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub sponsor: Option<String>,
    /// The last day of access, like `2030-12-31`, or an exact time.
    #[serde(skip_serializing_if = "is_default")]
    pub expires: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub language: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub mail_on: Option<Vec<MailType>>,
    #[serde(skip_serializing_if = "is_default")]
    pub accounts: Option<Vec<String>>,
    #[serde(skip_serializing_if = "is_default")]
    pub shares: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub roles: Option<Vec<Role>>,
}

/// A request to add or change many people at once.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Import {
    /// The people to add, or to change if they are known. If one entry is invalid, nothing is
    /// changed.
    pub people: Vec<PersonChange>,
    /// Whether to only report what would be done.
    #[serde(default)]
    pub dry_run: bool,
    /// Whether the people who are added get no welcome mail.
    #[serde(default, skip_serializing_if = "is_default")]
    pub no_mail: bool,
}

/// The result of importing people.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Imported {
    /// The names of the people who were added.
    pub added: Vec<String>,
    /// The names of the people whose records were changed.
    pub changed: Vec<String>,
    /// How many records were already as requested.
    pub unchanged: usize,
    /// The users who were only invited to the class, because they have access without it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub invited: Vec<String>,
    /// The people whose Unix accounts were made.
    #[serde(default, skip_serializing_if = "is_default")]
    pub accounts_made: Vec<String>,
    /// The people who were sent a welcome mail.
    #[serde(default, skip_serializing_if = "is_default")]
    pub welcomed: Vec<String>,
    /// The people who cannot work yet, because they have no Unix account.
    #[serde(default, skip_serializing_if = "is_default")]
    pub without_account: Vec<String>,
    /// Whether the site's command has failed to make an account. The warnings say why.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_failures: bool,
    pub warnings: Vec<String>,
}

/// A request to correct or remove a publication.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PublicationChange {
    /// The publication as it is recorded.
    pub old: Publication,
    /// What replaces it. Null removes it.
    pub new: Option<Publication>,
}

/// A request body that contains only a reason.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Reasoned)]
pub struct ReasonBody {
    pub reason: String,
}

/// A request to confirm that an address or identity belongs to a person.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AddressConfirmation {
    /// A mail address, or an external identity as `ISSUER#SUBJECT`.
    pub address: String,
}

/// A request to accept the lab's rules.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Consent)]
pub struct AcceptRulesRequest {
    /// The version of the text that the person has read.
    pub version: String,
}
