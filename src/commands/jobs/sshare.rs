//! `sshare` (`turno share`): shows the fairshare tree.

use anyhow::{Error, ensure};
use turno_client::Client;
use turno_model::accounting::ShareView;
use turno_model::policy::Policy;
use turno_model::scheduling::ROOT_ACCOUNT;
use turno_slurm::getopt::{COMMON_WITH_H, Grammar, ignored, opt};
use turno_slurm::sacct_table::{Column, SacctTable, column};
use turno_slurm::{sacct_table, values};
use turno_sys::accounts;

use super::sacctmgr;
use crate::exit::Status;
use crate::slurm_command::{Invocation, SlurmCommand};
use crate::{cluster_options, filter, listing, print};

const GRAMMAR: Grammar = Grammar {
    usage: "[OPTIONS]",
    about: "Show shares and recent use. Jobs of the user with the highest FairShare go first.\n\
        By default it lists every account, and of the users only you (for root, all).",
    tables: &[
        &[
            opt("-a --all", "every user"),
            opt("-u --user|users=USERS", "these users"),
            opt("-U --Users", "only the lines of users"),
            opt("-A --account|accounts=NAMES", "only these accounts"),
            opt("-l --long", "more columns"),
            opt(
                "-o --format=FIELDS",
                "columns, with widths: Account,User%20,FairShare",
            ),
            opt("-e --helpformat", "list the fields"),
            opt("-m --partition", "add the column Partition, which is empty"),
            ignored("-v --verbose"),
        ],
        cluster_options::OPTIONS,
        sacct_table::OPTIONS,
        COMMON_WITH_H,
    ],
    runs_program: false,
};

pub const COMMAND: SlurmCommand = SlurmCommand {
    name: "share",
    slurm_name: "sshare",
    summary: "Show fairshare: shares and recent use",
    grammar: &GRAMMAR,
    main,
};

const DEFAULT: &str = "Account,User,RawShares,NormShares,RawUsage,EffectvUsage,FairShare";
const LONG: &str = "Account,User,RawShares,NormShares,RawUsage,NormUsage,EffectvUsage,FairShare,LevelFS,\
    GrpTRESMins,TRESRunMins";

/// Returns `text`, or an empty cell in the row of the root account.
fn unless_root(share: &ShareView, text: String) -> String {
    if share.depth > 0 { text } else { String::new() }
}

/// What cells need besides their row. The name and the policy are empty unless a column needs them.
struct Surroundings {
    cluster: String,
    policy: Policy,
    only_users: bool,
}

type Cell = fn(&ShareView, &Surroundings) -> String;

static COLUMNS: &[Column<Cell>] = &[
    column("Account", -20, |share, surroundings| {
        account_label(share, surroundings.only_users)
    }),
    column("User", 10, |share, _| {
        share.user.clone().unwrap_or_default()
    }),
    column("RawShares", 10, |share, _| {
        unless_root(share, share.shares.to_string())
    }),
    column("NormShares", 11, |share, _| {
        format!("{:.6}", share.share_fraction)
    }),
    column("RawUsage", 11, |share, _| format!("{:.0}", share.usage)),
    column("NormUsage", 11, |share, _| {
        unless_root(share, format!("{:.6}", share.cluster_fraction))
    }),
    column("EffectvUsage", 13, |share, _| {
        let fraction = if share.depth > 0 {
            share.usage_fraction
        } else {
            1.0
        };
        format!("{fraction:.6}")
    }),
    column("FairShare", 10, |share, _| {
        share
            .fairshare
            .map(|factor| format!("{factor:.6}"))
            .unwrap_or_default()
    }),
    column("LevelFS", 10, |share, _| {
        let level = share.level_fairshare();
        let text = if level >= 1000.0 {
            format!("{level:.4e}")
        } else {
            format!("{level:.6}")
        };
        unless_root(share, text)
    }),
    column("Partition", 12, |_, _| String::new()),
    column("GrpTRESMins", 30, |share, surroundings| {
        let limits = sacctmgr::limits_of(share, &surroundings.policy);
        limits.tres_minutes().unwrap_or_default()
    }),
    column("Cluster", 10, |_, surroundings| {
        surroundings.cluster.clone()
    }),
    column("ID", 6, |_, _| String::new()),
    column("GrpTRESRaw", 30, |_, _| String::new()),
    column("TRESRunMins", 30, |_, _| String::new()),
];

fn main(invocation: &Invocation) -> Status {
    let invocation = &invocation.with_variables(&[])?;
    let arguments = &invocation.arguments;
    ensure!(
        arguments.operands.is_empty(),
        "it takes only options; choose with --user or --account"
    );
    if arguments.has("helpformat") {
        return listing::field_names(&[COLUMNS]);
    }

    let mut default_format = if arguments.has("long") { LONG } else { DEFAULT }.to_owned();
    if arguments.has("partition") {
        default_format = default_format.replace("User,", "User,Partition,");
    }
    let format = listing::fields(arguments).unwrap_or(default_format);
    let table = SacctTable::new(&format, &[COLUMNS]).map_err(Error::msg)?;

    let names = |option| values::owned_items(&arguments.texts(option).join(","));
    let mut users = names("user");
    let accounts = names("account");
    let only_users = arguments.has("Users");
    if arguments.has("all") {
        users.clear();
    } else if users.is_empty() && (only_users || !accounts::is_root()) {
        users.push(filter::current_user());
    }
    let is_listed = |list: &[String], name: &String| list.is_empty() || list.contains(name);

    let client = Client::from_environment()?;
    listing::show(invocation, async || {
        let mut surroundings = Surroundings {
            cluster: cluster_options::checked_name(&client, arguments, table.has("Cluster"))
                .await?,
            policy: Policy::default(),
            only_users,
        };
        if table.has("GrpTRESMins") {
            surroundings.policy = client.policy().await?;
        }
        let shares = client.shares().await?;
        let shares = shares.iter().filter(|share| {
            is_listed(&accounts, &share.account)
                && share
                    .user
                    .as_ref()
                    .map_or(!only_users, |user| is_listed(&users, user))
        });
        if arguments.has("json") {
            return print::json_text(&shares.collect::<Vec<_>>());
        }

        let rows = shares.map(|share| table.cells(share, |cell, share| cell(share, &surroundings)));
        let rows = rows.filter(|cells| cells.iter().any(|cell| !cell.is_empty()));
        let heading = cluster_options::heading(arguments, &surroundings.cluster);
        Ok(heading + &table.render(&listing::style(arguments), rows))
    })
}

/// Returns the text of the Account column: indented by its depth in the tree, or plain for
/// `--Users`.
fn account_label(share: &ShareView, only_users: bool) -> String {
    if !only_users {
        return " ".repeat(share.depth as usize) + &share.account;
    }
    // Tools offer a user only the accounts in this list, but a user who is in no account may give
    // any label.
    if share.account == ROOT_ACCOUNT {
        return String::new();
    }
    share.account.clone()
}
