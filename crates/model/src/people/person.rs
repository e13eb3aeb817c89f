//! The record of a person.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Exception, Sanction, SanctionKind};
use crate::ids::{Digest, Uid};
use crate::is_default;
use crate::macros::impl_variant_name;
use crate::policy::Measure;
use crate::spec::MailType;

/// The record of a person who uses the cluster, or has requested access.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Person {
    /// The name of the person's Unix account.
    pub name: String,
    /// The number of the Unix account. Null until the account exists.
    pub uid: Option<Uid>,
    pub status: AccessStatus,
    pub full_name: Option<String>,
    /// The main mail address.
    pub email: Option<String>,
    /// Further mail addresses, and external identities as `ISSUER#SUBJECT`.
    pub identities: Vec<String>,
    /// The address or identity that requested this account in the portal, without proving that it
    /// owns the account.
    #[serde(skip_serializing_if = "is_default")]
    pub outsider: Option<String>,
    /// Who supplied the address or identity of an access request, if that was not the account's
    /// owner.
    #[serde(skip_serializing_if = "is_default")]
    pub address_given_by: Option<String>,
    /// The `identities` that no admin has set or approved. A new role removes them, as it revokes
    /// tokens.
    #[serde(skip_serializing_if = "is_default")]
    pub self_linked: Vec<String>,
    /// The addresses in `email` and `identities` that cannot sign in yet, because neither the
    /// account's owner nor root has confirmed them.
    #[serde(skip_serializing_if = "is_default")]
    pub unconfirmed: Vec<String>,
    /// The policy's profile that the person has, which decides the rules that apply.
    pub profile: Option<String>,
    /// What the person uses the cluster for.
    pub purpose: Option<String>,
    /// The user who vouches for the person.
    pub sponsor: Option<String>,
    /// When the person's access ends.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires: Option<Timestamp>,
    /// Whether the person has access only through classes, so that it ends with the last of them.
    #[serde(skip_serializing_if = "is_default")]
    pub has_class_access: bool,
    /// Whether the person gets a welcome mail as soon as their Unix account exists.
    #[serde(skip_serializing_if = "is_default")]
    pub awaits_welcome: bool,
    /// Whether an import has made the Unix account, and nobody has used turno with it yet.
    #[serde(skip_serializing_if = "is_default")]
    pub is_unclaimed: bool,
    /// The language that the person prefers.
    pub language: Option<String>,
    /// The mails to send about batch jobs that have no `--mail-type`.
    #[serde(skip_serializing_if = "is_default")]
    pub mail_on: Vec<MailType>,
    /// The accounts that the person is a member of.
    pub accounts: Vec<String>,
    /// The person's Unix groups as the head last saw them, of those that the configuration or a
    /// reservation names.
    #[serde(skip_serializing_if = "is_default")]
    pub groups: Vec<String>,
    /// The person's shares among the members of each account. The default is 1.
    pub shares: Option<u32>,
    pub roles: Vec<Role>,
    /// The person's acceptance of the rules.
    pub accepted: Option<Acceptance>,
    /// All sanctions and reinstatements, oldest first.
    pub sanctions: Vec<Sanction>,
    /// The exceptions to rules that have not expired.
    pub exceptions: Vec<Exception>,
    /// The publications that the person has reported.
    pub publications: Vec<Publication>,
    /// The last measurement of the person's disk use.
    pub disk: Option<DiskUse>,
}

impl Person {
    /// Returns a short digest that changes with every field that an admin's or a sponsor's decision
    /// depends on.
    pub fn revision(&self) -> String {
        let reviewed = Self {
            language: None,
            mail_on: Vec::new(),
            groups: Vec::new(),
            awaits_welcome: false,
            is_unclaimed: false,
            accepted: None,
            publications: Vec::new(),
            disk: None,
            ..self.clone()
        };
        let json = serde_json::to_vec(&reviewed).expect("all maps have string keys");
        Digest::of(&json).to_string()[..12].to_owned()
    }

    /// Returns the mail addresses and external identities.
    pub fn addresses(&self) -> impl Iterator<Item = &String> {
        self.email.iter().chain(&self.identities)
    }

    /// Returns whether the account's owner or root has confirmed that this address or identity is
    /// the person's.
    pub fn has_confirmed(&self, address: &str) -> bool {
        let is_address = |other: &String| other.eq_ignore_ascii_case(address);
        self.addresses().any(is_address)
            && !self.unconfirmed.iter().any(is_address)
            && !self.unverified_addresses().any(is_address)
    }

    /// Returns the record without the data that an unverified applicant entered. Nobody who gets
    /// access in another way may inherit that data.
    pub fn without_unverified_data(&self) -> Self {
        if self.outsider.is_none() || self.status == AccessStatus::Registered {
            return self.clone();
        }
        Self {
            name: self.name.clone(),
            uid: self.uid,
            accepted: self.accepted.clone(),
            sanctions: self.sanctions.clone(),
            disk: self.disk.clone(),
            ..Self::default()
        }
    }

    /// Returns the addresses and identities that someone else supplied, and that could sign in as
    /// this account once it is approved.
    pub fn unverified_addresses(&self) -> impl Iterator<Item = &String> {
        let are_unverified =
            self.address_given_by.is_some() && self.status != AccessStatus::Registered;
        let unverified = if are_unverified {
            Some(self.addresses())
        } else {
            None
        };
        unverified.into_iter().flatten()
    }

    /// Returns the suspension or revocation that is in force.
    pub fn active_ban(&self, now: Timestamp) -> Option<&Sanction> {
        let since_reinstatement = self
            .sanctions
            .iter()
            .rev()
            .take_while(|sanction| sanction.kind != SanctionKind::Reinstatement);
        since_reinstatement
            .filter(|sanction| sanction.kind != SanctionKind::Warning)
            .find(|ban| ban.until.is_none_or(|until| now < until))
    }

    /// Returns whether the person's request for access waits for an answer.
    pub fn is_waiting(&self) -> bool {
        matches!(
            self.status,
            AccessStatus::Requested | AccessStatus::Confirmed
        )
    }

    /// Returns whether the person has no Unix account yet, or a new one that nobody has used.
    pub fn is_unused(&self) -> bool {
        self.uid.is_none() || self.is_unclaimed
    }

    /// Returns whether the person's access has ended.
    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.expires.is_some_and(|at| at <= now)
    }

    /// Returns whether the person's access is not suspended, revoked or expired.
    pub fn is_in_good_standing(&self, now: Timestamp) -> bool {
        self.active_ban(now).is_none() && !self.has_expired(now)
    }

    /// Returns the exceptions to this rule that are in force, oldest first.
    pub fn exceptions_to(
        &self,
        rule: &str,
        now: Timestamp,
    ) -> impl DoubleEndedIterator<Item = &Exception> {
        self.exceptions
            .iter()
            .filter(move |exception| exception.rule == rule && now < exception.until)
    }

    /// Returns the limit that the newest exception sets for this measure of this rule.
    pub fn granted_max(&self, rule: &str, measure: Measure, now: Timestamp) -> Option<u64> {
        self.exceptions_to(rule, now)
            .rev()
            .find_map(|exception| exception.max.get(&measure).copied())
    }
}

/// How far a person's registration has come.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schema(as = Status)]
pub enum AccessStatus {
    /// The person is known only from using the cluster, under a policy that requires no
    /// registration.
    #[default]
    Enrolled,
    /// Access has been requested.
    Requested,
    /// The sponsor has confirmed the request.
    Confirmed,
    /// The request was declined.
    Declined,
    /// The person is registered.
    Registered,
}
impl_variant_name!(AccessStatus);

/// A set of permissions.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    /// Everyone has this role.
    User,
    /// Confirms or declines the access requests that name them.
    Sponsor,
    /// Works at the help desk, and may read any job's script and output.
    Support,
    /// Reads the audit log, the cases and all reports.
    Auditor,
    /// Has all permissions.
    Admin,
}
impl_variant_name!(Role);

/// A person's acceptance of the lab's rules.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Acceptance {
    /// The digest of the accepted text.
    pub version: String,
    /// The language of the accepted text.
    pub language: String,
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
}

/// A publication that resulted from work on the cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Publication {
    pub title: String,
    /// A DOI or a URL.
    #[serde(default, skip_serializing_if = "is_default")]
    pub link: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub year: Option<u16>,
}

/// A measurement of one person's disk use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct DiskUse {
    pub bytes: u64,
    pub files: u64,
    /// How many directories the scan could not read.
    pub unreadable: u64,
    /// When the measurement was made.
    #[schema(value_type = String, format = DateTime)]
    pub measured: Timestamp,
    /// When the person was warned, if the use is over a limit.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub over_since: Option<Timestamp>,
}

impl DiskUse {
    /// Returns the use in the unit of a disk measure, or None for any other measure.
    pub fn amount(&self, measure: Measure) -> Option<f64> {
        match measure {
            Measure::DiskSpace => Some(self.bytes as f64 / f64::from(1 << 20)),
            Measure::DiskFiles => Some(self.files as f64),
            _ => None,
        }
    }
}
