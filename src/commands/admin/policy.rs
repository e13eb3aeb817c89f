//! `turno policy`: shows, checks, tries and reloads the lab's policy.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use turno_client::Client;
use turno_head::read_policy_directory;
use turno_model::policy::{Policy, PolicyDraft, RefusedJob, Rule};
use turno_model::text::{count, printable_lines};
use turno_slurm::time;

use crate::exit::Status;
use crate::{describe, print, value_parsers};

/// The prefix of this command's messages.
const NAME: &str = "turno policy";

/// Show, check, try and reload the lab's policy
#[derive(clap::Args)]
pub struct PolicyArgs {
    #[command(subcommand)]
    action: Action,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show the profiles and rules in force
    Show,
    /// Check a policy for errors. This needs no running head
    Check {
        /// The directory with policy.toml
        #[arg(value_name = "DIR", default_value = ".")]
        directory: PathBuf,
    },
    /// List the past jobs that a draft would have refused (admins and auditors)
    Try {
        /// The directory with the draft's policy.toml
        #[arg(value_name = "DIR")]
        directory: PathBuf,
        /// Skip the jobs before this time, like 2030-01-01 or now-30days
        #[arg(
            long,
            visible_alias = "from",
            value_name = "WHEN",
            value_parser = value_parsers::past_moment
        )]
        since: Option<Timestamp>,
    },
    /// Make the head read its policy directory again (admins)
    Reload,
}

pub async fn main(PolicyArgs { action, json }: PolicyArgs) -> Status {
    match action {
        Action::Show => show(json).await,
        Action::Check { directory } => check(&directory, json),
        Action::Try { directory, since } => try_draft(&directory, since, json).await,
        Action::Reload => reload(json).await,
    }
}

async fn show(json: bool) -> Status {
    let policy = Client::from_environment()?.policy().await?;
    if json {
        return print::json(&policy);
    }
    print::text(&(printable_lines(&format_policy(&policy)) + "\n"))
}

fn check(directory: &Path, json: bool) -> Status {
    let (_files, policy) = read_policy_directory(directory)?;
    if json {
        return print::json(&policy);
    }
    print::text(&format!("{} is valid\n", title(&policy)))
}

async fn try_draft(directory: &Path, since: Option<Timestamp>, json: bool) -> Status {
    let client = Client::from_environment()?;
    let (files, _policy) = read_policy_directory(directory)?;
    let result = client.try_policy(&PolicyDraft { files, since }).await?;
    if json {
        return print::json(&result);
    }

    print::warnings(NAME, &result.warnings);
    let refused: u64 = result.by_rule.values().sum();
    let total = count(result.jobs, "job");
    let mut lines = vec![format!("It would have refused {refused} of {total}")];
    for (rule, jobs) in &result.by_rule {
        lines.push(format!("  {jobs} by {rule}"));
    }
    print::lines(lines)?;

    if result.refused.is_empty() {
        return Ok(0);
    }
    let row = |refused: RefusedJob| {
        [
            refused.job.to_string(),
            refused.user,
            refused.violation.message,
        ]
    };
    print::table(["JOB", "USER", "WHY"], result.refused.into_iter().map(row))
}

async fn reload(json: bool) -> Status {
    let reloaded = Client::from_environment()?.reload_policy().await?;
    if json {
        return print::json(&reloaded);
    }
    print::warnings(NAME, &reloaded.warnings);
    let verb = if reloaded.changed {
        "is now"
    } else {
        "was already"
    };
    print::text(&format!("version {} {verb} in force\n", reloaded.version))
}

fn title(policy: &Policy) -> String {
    format!(
        "The policy {} (version {}, {})",
        policy.name,
        policy.version,
        count(policy.rules.len() as u64, "rule")
    )
}

/// Returns one line for each thing that a rule covers, requires or limits.
fn rule_terms(rule: &Rule) -> Vec<String> {
    let mut lines = Vec::new();
    let requires: Vec<_> = rule.requires.iter().map(ToString::to_string).collect();
    let allowed_partitions = rule.allowed_partitions.clone().unwrap_or_default();
    let lists = [
        ("for the profiles", &rule.profiles),
        ("for the accounts", &rule.accounts),
        ("for the QOS", &rule.qos),
        ("in the partitions", &rule.partitions),
        ("requires", &requires),
        ("forbids", &rule.forbids),
        ("allows only the partitions", &allowed_partitions),
    ];
    for (title, items) in lists {
        if !items.is_empty() {
            lines.push(format!("{title} {}", items.join(", ")));
        }
    }

    if rule.only_wasi {
        lines.push("allows only WebAssembly".to_owned());
    }
    if rule.only_contained {
        lines.push("allows only contained jobs and WebAssembly".to_owned());
    }
    match rule.registries.as_deref() {
        Some([]) => lines.push("allows no images".to_owned()),
        Some(sources) => lines.push(format!("allows only images from {}", sources.join(", "))),
        None => {}
    }
    if rule.no_network {
        lines.push("allows no network".to_owned());
    }
    if rule.together {
        lines.push("counts all whom it covers together".to_owned());
    }
    if let Some(period) = rule.period {
        lines.push(format!("counts hours by the {}", period));
    }
    if let Some(idle) = rule.idle_gpu {
        let warn_after = time::long(idle.warn_s);
        let mut line = format!("a job with an idle GPU is warned after {warn_after}");
        if let Some(seconds) = idle.cancel_s {
            line += &format!(", and cancelled after {}", time::long(seconds));
        }
        lines.push(line);
    }
    for (&measure, &max) in &rule.max {
        lines.push(describe::limit(measure, max));
    }
    lines
}

fn format_policy(policy: &Policy) -> String {
    let mut text = title(policy) + "\n";
    for (name, purpose) in &policy.profiles {
        text += &format!("    profile {name}: {purpose}\n");
    }

    for rule in &policy.rules {
        text += &format!("\n{}", rule.id);
        if let Some(article) = &rule.article {
            text += &format!(" (article {article})");
        }
        text += &format!(": {}\n", rule.message);
        for line in rule_terms(rule) {
            text += &format!("    {line}\n");
        }
    }
    text
}
