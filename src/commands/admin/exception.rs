//! `turno exception`: manages exceptions, which lift or change a rule for one user for a time.

use jiff::Timestamp;
use turno_client::Client;
use turno_model::people::{Exception, PersonView};
use turno_model::policy::Measure;
use turno_model::text;
use turno_policy::limits;

use crate::exit::Status;
use crate::{clock, describe, print, value_parsers};

/// Grant, end and list exceptions to the rules
///
/// Only admins can grant and end them.
#[derive(clap::Args)]
pub struct ExceptionArgs {
    #[command(subcommand)]
    action: Action,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Lift a rule for a user, or change only some of its limits
    Grant {
        /// The user that the exception is for
        user: String,
        /// The rule's id, from `turno policy show`
        rule: String,
        /// How long, like 14d, or the last day
        #[arg(
            long = "for",
            visible_alias = "until",
            value_name = "TIME",
            value_parser = value_parsers::end_moment
        )]
        until: Timestamp,
        /// A limit that replaces the rule's, like job_gpus=4; may be repeated
        #[arg(long, value_name = "LIMIT=VALUE", value_parser = value_parsers::limit)]
        max: Vec<(Measure, u64)>,
        /// The reason, for the audit log
        #[arg(long)]
        reason: String,
    },
    /// End a user's exceptions to a rule now
    End {
        /// The user that the exception is for
        user: String,
        /// The rule's id, from `turno policy show`
        rule: String,
        /// End only the exception for these limits (like job_gpus), for this signature, or for the
        /// `whole` rule
        #[arg(long, value_name = "LIMITS")]
        only: Option<String>,
    },
    /// List the current exceptions of the users that you may see
    List,
}

#[derive(serde::Serialize)]
struct Row {
    user: String,
    #[serde(flatten)]
    exception: Exception,
}

pub async fn main(ExceptionArgs { action, json }: ExceptionArgs) -> Status {
    let client = Client::from_environment()?;
    let clock = clock::now();
    let people = match action {
        Action::List => client.people().await?,
        Action::End { user, rule, only } => {
            vec![client.end_exception(&user, &rule, only.as_deref()).await?]
        }
        Action::Grant {
            user,
            rule,
            until,
            max,
            reason,
        } => {
            let exception = Exception {
                rule,
                reason,
                until,
                max: max.into_iter().collect(),
                signature: None,
                by: String::new(),
            };
            let granted = client.grant_exception(&user, &exception).await?;
            print::warnings(
                "turno exception",
                &limits::overruled_grants(&granted.person, &granted.limits, clock.now),
            );
            vec![granted]
        }
    };

    let mut rows = Vec::new();
    for PersonView { person, .. } in people {
        for exception in person.exceptions {
            rows.push(Row {
                user: person.name.clone(),
                exception,
            });
        }
    }
    if json {
        return print::json(&rows);
    }
    let cells = |Row { user, exception }| {
        let scope = describe::exception_scope(&exception);
        [
            user,
            exception.rule,
            text::end_time(exception.until, &clock.zone),
            scope,
            exception.by,
            exception.reason,
        ]
    };
    print::table(
        ["USER", "RULE", "UNTIL", "FOR", "BY", "REASON"],
        rows.into_iter().map(cells),
    )
}
