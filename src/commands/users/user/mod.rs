//! `turno user`: shows and manages users, their access requests and their sanctions.

mod args;
pub mod import;
mod show;

use anyhow::ensure;
use jiff::Timestamp;
use turno_client::Client;
use turno_model::people::{AddressConfirmation, PersonChange, PersonView, Sanction, SanctionKind};
use turno_model::routes::ME;

pub use self::args::UserArgs;
use self::args::{Action, SanctionArgs};
use crate::exit::Status;
use crate::print;

pub async fn main(UserArgs { action, json }: UserArgs) -> Status {
    let client = &Client::from_environment()?;
    let shows_details = matches!(action, Action::Show { .. } | Action::Measure { .. });
    let view = match action {
        Action::List if json => return print::json(&client.people().await?),
        Action::List => return show::list(client.people().await?),
        Action::Import(args) => return import::main(client, args, None, json).await,
        Action::Show { name } => client.person(name.as_deref().unwrap_or(ME)).await?,
        Action::Measure { name } => {
            let name = name.as_deref().unwrap_or(ME);
            client.measure_disk_usage(name).await?
        }
        Action::Request { name, details } => {
            let request = PersonChange {
                name,
                ..details.into()
            };
            client.request_access(&request).await?
        }
        Action::Confirm { name, revision } => {
            client.confirm_access(&name, revision.as_deref()).await?
        }
        Action::ConfirmAddress { address, user } => {
            let name = user.as_deref().unwrap_or(ME);
            let body = AddressConfirmation { address };
            client.confirm_address(name, &body).await?
        }
        Action::Decline { name, reason } => client.decline_access(&name, reason).await?,
        Action::Approve { record, revision } => {
            let (name, change) = record.into_change();
            client
                .approve_access(&name, revision.as_deref(), &change)
                .await?
        }
        Action::Add(record) => {
            let (name, mut change) = record.into_change();
            ensure!(name != ME, "name the Unix account to add");
            change.name = Some(name);
            client.add_person(&change).await?
        }
        Action::Set(record) => {
            let (name, change) = record.into_change();
            client.change_person(&name, &change).await?
        }
        Action::Warn(args) => sanction(client, SanctionKind::Warning, args, None).await?,
        Action::Suspend {
            sanction: args,
            until,
        } => sanction(client, SanctionKind::Suspension, args, until).await?,
        Action::Revoke(args) => sanction(client, SanctionKind::Revocation, args, None).await?,
        Action::Reinstate(args) => {
            sanction(client, SanctionKind::Reinstatement, args, None).await?
        }
    };

    if json {
        print::json(&view)
    } else if shows_details {
        show::details(view)
    } else {
        show::summary(&view)
    }
}

async fn sanction(
    client: &Client,
    kind: SanctionKind,
    args: SanctionArgs,
    until: Option<Timestamp>,
) -> anyhow::Result<PersonView> {
    let sanction = Sanction {
        kind,
        reason: args.reason,
        rule: args.rule,
        until,
        // The head fills these in.
        by: Default::default(),
        at: Default::default(),
    };
    Ok(client.add_sanction(&args.name, &sanction).await?)
}
