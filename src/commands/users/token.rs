//! `turno token`: manages the tokens that authenticate a user over HTTP.

use anyhow::Context;
use turno_client::Client;
use turno_model::submission::TokenRequest;
use turno_slurm::time;

use crate::exit::Status;
use crate::{clock, print};

/// Create, list and revoke tokens for the HTTP API
#[derive(clap::Args)]
pub struct TokenArgs {
    #[command(subcommand)]
    action: Action,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Create a token and print it. It is shown only once
    Create {
        /// A reminder of what it is for
        #[arg(long)]
        name: Option<String>,
        /// How long it lasts, like 12h or 30d [default: 90d]
        #[arg(long, value_name = "TIME", value_parser = lifetime_s)]
        expires: Option<u64>,
        /// Create it for another user (admins only)
        #[arg(long)]
        user: Option<String>,
        /// Create it for a scraper such as Prometheus. It needs no Unix account, and can only read
        /// /metrics (admins only)
        #[arg(long, conflicts_with = "user")]
        metrics: bool,
    },
    /// List your tokens; an admin sees everyone's
    List,
    /// Revoke a token
    Revoke {
        /// The token's id, from `turno token list`
        id: String,
    },
}

fn lifetime_s(text: &str) -> anyhow::Result<u64> {
    time::parse_with_units(text).context("write a time with a unit, like 12h or 30d")
}

pub async fn main(TokenArgs { action, json }: TokenArgs) -> Status {
    let client = Client::from_environment()?;
    match action {
        Action::Create {
            name,
            expires,
            user,
            metrics,
        } => {
            let request = TokenRequest {
                name,
                user,
                lifetime_s: expires,
                metrics_only: metrics,
            };
            let created = client.create_token(&request).await?;
            if json {
                print::json(&created)
            } else {
                print::text(&format!("{}\n", created.token.unwrap_or_default()))
            }
        }
        Action::List if json => print::json(&client.tokens().await?),
        Action::List => list(&client).await,
        Action::Revoke { id } => {
            client.revoke_token(&id).await?;
            Ok(0)
        }
    }
}

async fn list(client: &Client) -> Status {
    let clock = clock::now();
    let line = |id: &str, user: &str, expires: &str, name: &str| {
        format!("{id:12}  {user:12}  {expires:19}  {name}")
    };
    let mut lines = vec![line("ID", "USER", "EXPIRES", "NAME")];
    for token in client.tokens().await? {
        let expires = clock.date(token.expires);
        lines.push(line(&token.id, &token.user, &expires, &token.name));
    }
    print::lines(lines)
}
