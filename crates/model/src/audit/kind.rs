//! The kinds of event that the audit log records.

use crate::macros::serde_as_text;
use crate::people::SanctionKind;

/// What an entry of the audit log records.
///
/// The names are stored and hashed in kebab case, so a variant must never be renamed.
#[derive(Clone, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::EnumIter)]
#[strum(serialize_all = "kebab-case")]
pub enum AuditKind {
    AccessApproved,
    AccessConfirmed,
    AccessDeclined,
    AccessRequested,
    AccessWithdrawn,
    AccountChanged,
    AccountCommand,
    AccountRemoved,
    AddressConfirmed,
    Admitted,
    Announced,
    AnnouncementEnded,
    AuditPruned,
    CaseClosed,
    CaseOpened,
    ClassChanged,
    ClassEnded,
    ConfigurationChanged,
    ConfigurationRefused,
    DiskWarning,
    Enrolled,
    ExceptionEnded,
    ExceptionGranted,
    GroupsChanged,
    IdleWarning,
    JobCancelled,
    JobChanged,
    JobHeld,
    JobReleased,
    JobRequeued,
    JobResumed,
    JobSignalled,
    JobSuspended,
    JobsPruned,
    LinkCreated,
    MailDropped,
    Migrated,
    NodeInvited,
    NodeJoined,
    NodeRevoked,
    NodesChanged,
    PartitionChanged,
    PilotEnded,
    PilotJoined,
    PilotRequested,
    PolicyChanged,
    PolicyRefused,
    PolicyTried,
    Publication,
    PublicationRemoved,
    Refused,
    Reinstatement,
    ReservationDeleted,
    Reserved,
    Restored,
    Revocation,
    RulesAccepted,
    SignInRefused,
    SignedIn,
    SignedOut,
    StepStopped,
    Stopped,
    Suspension,
    TicketShared,
    TokenCreated,
    TokenRevoked,
    UserAdded,
    UserChanged,
    Warning,
    /// A stored name that this version does not know. Verification must still be able to hash it.
    #[strum(default)]
    Unknown(String),
}
serde_as_text!(AuditKind);

impl AuditKind {
    /// Returns every kind that this version records.
    pub fn known() -> impl Iterator<Item = Self> {
        <Self as strum::IntoEnumIterator>::iter().filter(|kind| !matches!(kind, Self::Unknown(_)))
    }
}

impl From<SanctionKind> for AuditKind {
    fn from(sanction: SanctionKind) -> Self {
        match sanction {
            SanctionKind::Warning => Self::Warning,
            SanctionKind::Suspension => Self::Suspension,
            SanctionKind::Revocation => Self::Revocation,
            SanctionKind::Reinstatement => Self::Reinstatement,
        }
    }
}
