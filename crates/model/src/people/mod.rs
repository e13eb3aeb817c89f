//! The people of a lab, their accounts, and the cases that are opened about them.
//!
//! The records are stored as JSON: give a new field a default, and never change or remove a
//! serialised name.

mod api;
mod case;
mod class;
mod person;
mod sanction;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::api::{
    AcceptRulesRequest, AddressConfirmation, Import, Imported, LimitView, PersonChange, PersonView,
    PublicationChange, ReasonBody,
};
pub use self::case::{Case, CloseCaseRequest};
pub use self::class::{Class, ClassChange, ClassMember, ClassView, MemberStanding};
pub use self::person::{Acceptance, AccessStatus, DiskUse, Person, Publication, Role};
pub use self::sanction::{Exception, Sanction, SanctionKind};

/// An account that was created by a command, and not in the configuration.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AccountRecord {
    /// The parent account. Null means the root.
    pub parent: Option<String>,
    /// Its shares among its siblings. The default is 1.
    pub shares: Option<u32>,
}

/// An [`AccountRecord`] as it is stored, with the class that the account stands for.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StoredAccount {
    pub parent: Option<String>,
    pub shares: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class: Option<Class>,
}
