//! The command line of `turno user`.

use anyhow::{Error, anyhow, bail};
use jiff::Timestamp;
use turno_model::people::{PersonChange, Role};
use turno_model::routes::ME;
use turno_model::spec::MailType;
use turno_slurm::values;

use crate::value_parsers;

/// Show your limits, request access, or manage users
#[derive(clap::Args)]
pub struct UserArgs {
    #[command(subcommand)]
    pub action: Action,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(clap::Subcommand)]
pub enum Action {
    /// Show a user's record, with their limits and their usage [default: yours]
    Show {
        /// The user's Unix account name
        name: Option<String>,
    },
    /// List the users that you may see
    List,
    /// Request access; a sponsor may do so for someone who has no Unix account yet
    Request {
        /// The user's Unix account name
        name: Option<String>,
        #[command(flatten)]
        details: ProfileArgs,
    },
    /// Confirm a request that names you as sponsor
    Confirm {
        /// The user's Unix account name
        name: String,
        /// Fail if the request has changed since this revision, which the mail or `turno user show`
        /// gives
        #[arg(long)]
        revision: Option<String>,
    },
    /// Allow a mail address or an external identity to sign in to your account; root may do so for
    /// anyone
    ConfirmAddress {
        /// An address that `turno user show` lists
        address: String,
        /// The user whose address it is [default: you]
        #[arg(long, value_name = "NAME")]
        user: Option<String>,
    },
    /// Approve a request, and link or make its Unix account (admins)
    Approve {
        #[command(flatten)]
        record: RecordArgs,
        /// Fail if the request has changed since this revision, which the mail or `turno user show`
        /// gives
        #[arg(long)]
        revision: Option<String>,
    },
    /// Decline a request (its sponsor, or admins)
    Decline {
        /// The user's Unix account name
        name: String,
        /// The reason, which is mailed to the user and recorded in the audit log
        #[arg(long)]
        reason: String,
    },
    /// Register a new user (admins)
    Add(RecordArgs),
    /// Change a user's record; an empty value clears a field (admins; anyone may change their own
    /// language and mail settings)
    Set(RecordArgs),
    /// Add or change the users in a CSV file; if any row is invalid, nothing is imported (admins)
    Import(super::import::ImportArgs),
    /// Record a warning, and mail it (admins)
    Warn(SanctionArgs),
    /// Cancel a user's jobs, and block their tokens and new jobs for a time (admins)
    Suspend {
        #[command(flatten)]
        sanction: SanctionArgs,
        /// How long, like 14d, or the last day [default: until reinstated]
        #[arg(
            long = "for",
            visible_alias = "until",
            value_name = "TIME",
            value_parser = value_parsers::end_moment
        )]
        until: Option<Timestamp>,
    },
    /// Cancel a user's jobs, delete their tokens and end their access (admins)
    Revoke(SanctionArgs),
    /// End a suspension or revocation (admins)
    Reinstate(SanctionArgs),
    /// Measure a user's disk usage now, for example after deleting files [default: yours]
    Measure {
        /// The user's Unix account name
        name: Option<String>,
    },
}

/// The fields that a user fills in when they request access.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct ProfileArgs {
    /// The user's full name
    #[arg(long, value_name = "TEXT")]
    pub full_name: Option<String>,
    /// The user's mail address
    #[arg(long, value_name = "ADDRESS")]
    pub email: Option<String>,
    /// A profile that `turno policy show` lists
    #[arg(long, value_name = "NAME")]
    pub profile: Option<String>,
    /// What the cluster is used for
    #[arg(long, value_name = "TEXT")]
    pub purpose: Option<String>,
    /// The user who is responsible for them
    #[arg(long, value_name = "USER")]
    pub sponsor: Option<String>,
    /// The language of the rules and of mail, like en, pt, es or fr
    #[arg(long, value_name = "CODE")]
    pub language: Option<String>,
}

/// A user's name, with all the fields that an admin can set.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct RecordArgs {
    /// The user's Unix account name
    #[arg(default_value = ME, hide_default_value = true)]
    pub name: String,
    #[command(flatten)]
    pub details: ProfileArgs,
    /// When to send mail for batch jobs that have no --mail-type, like END,FAIL or NONE
    #[arg(long, value_name = "TYPES", value_parser = mail_types)]
    // The full path makes clap parse one value into the whole list.
    pub mail_type: Option<::std::vec::Vec<MailType>>,
    /// The last day of access, like 2030-12-31
    #[arg(long, value_name = "DATE")]
    pub expires: Option<String>,
    /// The complete list of their accounts
    #[arg(
        long,
        visible_alias = "accounts",
        value_name = "NAMES",
        value_delimiter = ','
    )]
    pub account: Option<Vec<String>>,
    /// Their weight in fairshare
    #[arg(long, value_name = "N")]
    pub shares: Option<u32>,
    /// The complete list of their roles, from user, sponsor, support, auditor and admin
    #[arg(
        long,
        visible_alias = "roles",
        value_name = "ROLES",
        value_delimiter = ',',
        value_parser = role
    )]
    pub role: Option<Vec<Role>>,
    /// The complete list of their other mail addresses, and of their external identities as
    /// ISSUER#SUBJECT
    #[arg(long, value_name = "IDENTITIES", value_delimiter = ',')]
    pub identity: Option<Vec<String>>,
}

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct SanctionArgs {
    /// The user's Unix account name
    pub name: String,
    /// The reason, which is mailed to the user and recorded in the audit log
    #[arg(long)]
    pub reason: String,
    /// The id of the rule that was broken
    #[arg(long)]
    pub rule: Option<String>,
}

/// Parses a role. An empty name means the plain role, so that `--role ''` removes the others.
fn role(name: &str) -> anyhow::Result<Role> {
    let name = if name.is_empty() { "user" } else { name };
    serde_json::from_value(name.into())
        .map_err(|_| anyhow!("choose from user, sponsor, support, auditor and admin"))
}

fn mail_types(list: &str) -> anyhow::Result<Vec<MailType>> {
    let mut types = Vec::new();
    let unsupported = values::parse_mail_types(list, &mut types).map_err(Error::msg)?;
    if let Some(name) = unsupported.last() {
        bail!("{name} has no effect in turno");
    }
    Ok(types)
}

impl From<ProfileArgs> for PersonChange {
    fn from(args: ProfileArgs) -> Self {
        Self {
            full_name: args.full_name,
            email: args.email,
            profile: args.profile,
            purpose: args.purpose,
            sponsor: args.sponsor,
            language: args.language,
            ..Self::default()
        }
    }
}

impl RecordArgs {
    /// Returns the user's name, and the changes to their record.
    pub fn into_change(self) -> (String, PersonChange) {
        let change = PersonChange {
            mail_on: self.mail_type,
            expires: self.expires,
            accounts: self.account,
            shares: self.shares,
            roles: self.role,
            identities: self.identity,
            ..self.details.into()
        };
        (self.name, change)
    }
}
