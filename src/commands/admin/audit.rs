//! `turno audit`: reads, exports, verifies and summarises the audit log.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{anyhow, bail};
use jiff::Timestamp;
use serde_json::json;
use turno_client::Client;
use turno_model::audit::{
    AuditEntry, AuditEvent, AuditFilter, AuditKind, AuditReport, Checkpoint, Verification,
};
use turno_model::text;
use turno_model::text::{CsvFormat, count, printable};
use turno_slurm::time::Clock;

use crate::exit::Status;
use crate::print::or_dash;
use crate::{clock, print, value_parsers};

/// Read, export and verify the audit log
///
/// Only admins and auditors can use this command.
#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct AuditArgs {
    #[command(subcommand)]
    action: Option<Action>,
    /// Only entries that this user caused, or that concern them
    #[arg(long)]
    user: Option<String>,
    /// Only entries that cite the rule with this id
    #[arg(long)]
    rule: Option<String>,
    /// Only entries about this job, or the array with this id
    #[arg(long, value_name = "ID")]
    job: Option<i64>,
    /// Only this kind of event, like refused or suspension
    #[arg(long)]
    event: Option<String>,
    #[command(flatten)]
    period: PeriodArgs,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
    /// Export as JSON Lines
    #[arg(long, conflicts_with_all = ["json", "csv"])]
    jsonl: bool,
    /// Export as CSV; with en, es, fr or pt, for a spreadsheet in that language
    #[arg(
        long,
        value_name = "LANGUAGE",
        num_args = 0..=1,
        default_missing_value = "plain",
        conflicts_with = "json"
    )]
    csv: Option<CsvFormat>,
}

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
struct PeriodArgs {
    /// The start of the period, like 2030-01-01 or now-30days
    #[arg(
        long,
        visible_alias = "since",
        value_name = "WHEN",
        value_parser = value_parsers::past_moment
    )]
    from: Option<Timestamp>,
    /// The end of the period, which is not included
    #[arg(
        long,
        visible_alias = "until",
        value_name = "WHEN",
        value_parser = value_parsers::past_moment
    )]
    to: Option<Timestamp>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Check that no entry was edited, removed or moved; exits with 1 if one was
    Verify {
        /// A checkpoint, or a file that ends with one. With it, a truncated or rebuilt log is
        /// detected too
        #[arg(long, value_parser = checkpoint)]
        checkpoint: Option<Checkpoint>,
    },
    /// Verify the log, and print a checkpoint to store where the head cannot change it
    Checkpoint,
    /// Summarise a period for the lab's committee
    Report(PeriodArgs),
}

/// Parses a checkpoint, or reads the last one from the file that `given` names.
fn checkpoint(given: &str) -> anyhow::Result<Checkpoint> {
    let mut text = given.to_owned();
    if Path::new(given).is_file()
        && let Ok(bytes) = std::fs::read(given)
    {
        text = text::decode_file(&bytes);
    }
    let last_word = text.split_whitespace().next_back().unwrap_or_default();
    last_word.parse().map_err(|_| {
        anyhow!(
            "give NUMBER:HASH as `turno audit checkpoint` prints it, or a file that ends with one"
        )
    })
}

/// How entries are exported.
#[derive(Clone, Copy, PartialEq)]
enum Format {
    Text,
    Json,
    JsonLines,
    Csv(CsvFormat),
}

impl AuditArgs {
    fn format(&self) -> Format {
        if self.json {
            Format::Json
        } else if let Some(csv) = self.csv {
            Format::Csv(csv)
        } else if self.jsonl {
            Format::JsonLines
        } else {
            Format::Text
        }
    }
}

pub async fn main(args: AuditArgs) -> Status {
    let client = Client::from_environment()?;
    let format = args.format();
    match args.action {
        Some(Action::Verify { checkpoint }) => {
            verify(&client, checkpoint.as_ref(), args.json).await
        }
        Some(Action::Checkpoint) => print_checkpoint(&client, args.json).await,
        Some(Action::Report(period)) => {
            let report = client.audit_report(period.from, period.to).await?;
            if args.json {
                print::json(&report)?;
            } else {
                print::text(&format_report(&report, &period))?;
            }
            Ok(exit_status(&report.chain))
        }
        None => {
            let filter = AuditFilter {
                user: args.user,
                rule: args.rule,
                job: args.job,
                event: args.event,
                from: args.period.from,
                to: args.period.to,
                ..AuditFilter::default()
            };
            export(&client, filter, format).await
        }
    }
}

async fn verify(client: &Client, checkpoint: Option<&Checkpoint>, json: bool) -> Status {
    let verification = client.verify_audit(checkpoint).await?;
    if json {
        print::json(&verification)?;
    } else {
        print::text(&format_verification(&verification))?;
    }
    Ok(exit_status(&verification))
}

async fn print_checkpoint(client: &Client, json: bool) -> Status {
    if json {
        return verify(client, None, json).await;
    }
    let verification = client.verify_audit(None).await?;
    match &verification.checkpoint {
        Some(checkpoint) if verification.faults.is_empty() => {
            print::text(&format!("{checkpoint}\n"))
        }
        // Standard output goes into a file of checkpoints, so anything else must be an error.
        _ => bail!("{}", format_verification(&verification).trim_end()),
    }
}

fn exit_status(verification: &Verification) -> u8 {
    u8::from(!verification.faults.is_empty())
}

fn format_verification(verification: &Verification) -> String {
    if !verification.faults.is_empty() {
        let mut text = "The chain is BROKEN:\n".to_owned();
        for fault in &verification.faults {
            text += &format!("  {fault}\n");
        }
        return text;
    }

    let mut entries = verification.entries.to_string();
    if verification.pruned > 0 {
        entries += &format!(", after {} that were pruned", verification.pruned);
    }
    let checkpoint = or_dash(verification.checkpoint.as_ref());
    format!("The chain is whole. Entries: {entries}. Checkpoint: {checkpoint}\n")
}

/// Formats an entry as one line, without a newline.
fn format_entry(entry: &AuditEntry, clock: &Clock) -> String {
    let AuditEvent {
        kind: event,
        actor,
        user,
        job,
        rule,
        detail,
    } = &entry.event;
    let date = clock.date(entry.at);
    let mut line = format!("{:>6}  {date}  {event:17}  {actor:10}  ", entry.number);
    if let Some(user) = user
        && user != actor
    {
        line += &format!("user={user} ");
    }
    if let Some(job) = job {
        line += &format!("job={job} ");
    }
    if let Some(rule) = rule {
        line += &format!("rule={rule} ");
    }
    line += detail;
    printable(line.trim_end()).to_string()
}

/// Prints the entries one page at a time, so that a long log needs little memory, except as JSON.
async fn export(client: &Client, mut filter: AuditFilter, format: Format) -> Status {
    let clock = clock::now();
    let mut page = client.audit(&filter).await?;
    let mut all = Vec::new();
    if page.entries.is_empty() {
        print::note(
            "turno audit",
            "no entry matches; --user, --rule and --event take exact names, and --to is the first moment after the period",
        );
    }
    if let Format::Csv(csv) = format {
        print::bytes(&csv.header(&AuditEntry::csv_header()))?;
    }

    loop {
        match format {
            Format::Json => all.extend(page.entries),
            Format::Csv(csv) => {
                let rows: Vec<_> = page
                    .entries
                    .into_iter()
                    .map(AuditEntry::into_csv_row)
                    .collect();
                print::bytes(&csv.rows(&rows))?;
            }
            Format::JsonLines => {
                let line = |entry| print::escape_json(json!(entry).to_string());
                print::lines(page.entries.iter().map(line))?;
            }
            Format::Text => {
                print::lines(page.entries.iter().map(|entry| format_entry(entry, &clock)))?;
            }
        }
        let Some(next) = page.next else { break };
        filter.after = Some(next);
        page = client.audit(&filter).await?;
    }
    if format == Format::Json {
        print::json(&all)?;
    }
    Ok(0)
}

/// Returns the lines indented, or a dash if there are none.
fn indented(lines: &[String]) -> String {
    let text = or_dash(Some(lines.join("\n")));
    text.lines()
        .map(|line| format!("  {}\n", printable(line)))
        .collect()
}

/// Formats how often a rule caused each kind of event.
fn format_rule_counts(rule: &str, events: &BTreeMap<String, u64>) -> String {
    let counts: Vec<_> = events
        .iter()
        .map(|(event, times)| format!("{times} {event}"))
        .collect();
    format!("{rule}: {}", counts.join(", "))
}

fn format_report(report: &AuditReport, PeriodArgs { from, to }: &PeriodArgs) -> String {
    let clock = clock::now();
    let times = |event: AuditKind| report.events.get(&event.to_string()).copied().unwrap_or(0);
    let by_rule: Vec<_> = report
        .rules
        .iter()
        .map(|(rule, events)| format_rule_counts(rule, events))
        .collect();
    let notable: Vec<_> = report
        .notable
        .iter()
        .map(|entry| format_entry(entry, &clock))
        .collect();

    let parts = [
        format!(
            "From {} to {}\n",
            from.map_or("the beginning".to_owned(), |at| clock.date(at)),
            clock.date(to.unwrap_or(clock.now))
        ),
        format!(
            "Use\n  {} admitted for {}, {} refused, {} stopped\n  {:.1} CPU hours and {:.1} GPU hours\n",
            count(times(AuditKind::Admitted), "job"),
            count(report.active_users as u64, "user"),
            times(AuditKind::Refused),
            times(AuditKind::Stopped),
            report.cpu_hours,
            report.gpu_hours
        ),
        format!(
            "People\n  {} added or approved, {} declined, {} of the rules, {}\n",
            times(AuditKind::UserAdded) + times(AuditKind::AccessApproved),
            times(AuditKind::AccessDeclined),
            count(times(AuditKind::RulesAccepted), "acceptance"),
            count(times(AuditKind::Publication), "publication")
        ),
        format!(
            "Cases\n  {} opened, {} closed, {} open now\n",
            times(AuditKind::CaseOpened),
            times(AuditKind::CaseClosed),
            report.open_cases
        ),
        format!("By rule\n{}", indented(&by_rule)),
        format!("Decisions and publications\n{}", indented(&notable)),
        format_verification(&report.chain),
    ];
    parts.join("\n")
}
