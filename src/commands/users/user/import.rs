//! `turno user import` and `turno class import`: add or change the users in a CSV file.

use std::path::PathBuf;

use anyhow::{Context, anyhow};
use turno_client::Client;
use turno_model::limits::REQUEST_BYTES_MAX;
use turno_model::people::{Import, Imported};
use turno_model::problem::Problem;
use turno_model::text::{count, truncated_list};
use turno_policy::user_import;
use turno_policy::user_import::DateOrder;
use turno_sys::accounts;

use crate::exit::Status;
use crate::{print, prompt};

/// The file to import, and how.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct ImportArgs {
    /// The file. Its first row names the columns: user, full name, email, language, purpose, and
    /// except for a class also profile, sponsor, expires, accounts, shares, roles
    file: PathBuf,
    /// Whether dates like 03/04/2030 have the day or the month first
    #[arg(long, value_name = "ORDER")]
    dates: Option<DateOrder>,
    /// Show what would change, without changing anything
    #[arg(long)]
    dry_run: bool,
    /// Send no welcome mail
    #[arg(long)]
    no_mail: bool,
}

pub async fn main(client: &Client, args: ImportArgs, class: Option<&str>, json: bool) -> Status {
    let name = args.file.display().to_string();
    let bytes = prompt::read_file(&args.file, REQUEST_BYTES_MAX)
        .with_context(|| format!("cannot read {name}"))?;
    Problem::check_size(&name, bytes.len(), REQUEST_BYTES_MAX, "import it in parts")?;
    let parsed = user_import::read(&bytes, args.dates, |name| accounts::by_name(name).is_some())
        .map_err(|cause| anyhow!("{name}: {cause}"))?;

    let import = Import {
        people: parsed.people,
        dry_run: args.dry_run,
        no_mail: args.no_mail,
    };
    let mut result = match client.import(&import, class).await {
        Err(error) if error.is_outage() => {
            return Err(error).context("the import may be incomplete; run it again");
        }
        result => result.with_context(|| format!("nobody in {name} was imported"))?,
    };
    result.warnings.splice(..0, parsed.warnings);
    if json {
        print::json(&result)?;
    } else {
        let command = class.map_or("turno user", |_| "turno class");
        print::warnings(command, &result.warnings);
        print::lines(describe(&result, args.dry_run))?;
    }
    // An admin may register people ahead of their accounts, but a class is meant to start work.
    let is_unfinished = class.is_some() && !result.without_account.is_empty();
    Ok(u8::from(result.has_failures || is_unfinished))
}

fn describe(result: &Imported, dry_run: bool) -> Vec<String> {
    let mut lines = Vec::new();
    let lists = [
        ("add", &result.added),
        ("change", &result.changed),
        ("invite", &result.invited),
    ];
    for (verb, names) in lists {
        lines.extend(names.iter().map(|name| format!("{verb} {name}")));
    }
    let suffix = if dry_run {
        " (a dry run: nothing is stored)"
    } else {
        ""
    };
    lines.push(format!(
        "{} added, {} changed, {} unchanged{suffix}",
        result.added.len(),
        result.changed.len(),
        result.unchanged
    ));

    let (made, sent) = if dry_run {
        ("to make", "to send")
    } else {
        ("made", "sent")
    };
    if !result.accounts_made.is_empty() || !result.welcomed.is_empty() {
        let accounts = count(result.accounts_made.len() as u64, "Unix account");
        let mails = count(result.welcomed.len() as u64, "welcome mail");
        lines.push(format!("{accounts} {made}, {mails} {sent}"));
    }
    if !result.invited.is_empty() {
        let invited = result.invited.len();
        lines.push(format!(
            "{invited} invited: users of the cluster join a class themselves"
        ));
    }
    if !result.without_account.is_empty() {
        lines.push(format!(
            "{} cannot work yet, for lack of a Unix account: {}",
            result.without_account.len(),
            truncated_list(&result.without_account)
        ));
    }
    lines
}
