//! `turno ticket open`: shows the user what will be attached, and opens the ticket.

use std::io::IsTerminal;

use anyhow::bail;
use turno_client::Client;
use turno_model::ids::JobSelector;
use turno_model::problem::ProblemKind;
use turno_model::text;
use turno_model::ticket::{ExceptionRequest, JobReport, NewTicket, TicketView};

use super::args::OpenArgs;
use super::{NAME, show};
use crate::{describe, print, prompt};

/// Opens a ticket. Returns `None` for `--dry-run`.
pub async fn main(
    client: &Client,
    args: OpenArgs,
    json: bool,
) -> anyhow::Result<Option<TicketView>> {
    let attachments = args.body.read_attachments()?;
    let mut report = None;
    if let Some(job) = &args.job
        && !args.no_report
    {
        report = fetch_report(client, job).await?;
        if json && args.dry_run {
            print::json(&report)?;
        }
        if !json && let Some(JobReport { text, .. }) = &report {
            let asks = !args.yes && !args.dry_run && std::io::stdin().is_terminal();
            if !review_report(client, job, text, asks).await? {
                report = None;
            }
        }
    }
    if args.dry_run {
        return Ok(None);
    }

    let draft = args.body.read_draft()?;
    let exception = ExceptionRequest::from(args.exception);
    let ticket = NewTicket {
        subject: args.subject.unwrap_or(args.title.join(" ")),
        text: draft.text.clone(),
        kind: args.kind,
        job: args.job,
        no_report: report.is_none(),
        report,
        wish: (exception != ExceptionRequest::default()).then_some(exception),
        more_time_s: args.more_time,
        copied: args.cc,
        requester: args.requester,
        attachments,
    };
    let view = draft.keep_if_failed(client.open_ticket(&ticket).await)?;
    Ok(Some(view))
}

/// Returns a job's report, or `None` if the caller's token is good only for tickets.
async fn fetch_report(client: &Client, job: &JobSelector) -> anyhow::Result<Option<JobReport>> {
    match client.job_report(job).await {
        Ok(report) => Ok(Some(report)),
        Err(error) if error.is(ProblemKind::AgainstPolicy) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// Shows `turno why` for the job, which may make a ticket unnecessary, and then the report. Returns
/// whether to attach the report.
async fn review_report(
    client: &Client,
    job: &JobSelector,
    report: &str,
    asks: bool,
) -> anyhow::Result<bool> {
    print::text(&describe::explanation(&client.explain_job(job).await?))?;
    if asks && !confirm("\nDo you still want to open a ticket?")? {
        bail!("no ticket is opened");
    }

    print::text(&format!(
        "\nThis goes to the staff with the ticket, with likely secrets masked:\n\n{}\n\n",
        show::indented(report)
    ))?;
    Ok(!asks || confirm("Attach it?")?)
}

/// Asks until the user answers yes or no. An empty line means yes, and the end of the input means
/// no.
fn confirm(question: &str) -> anyhow::Result<bool> {
    loop {
        let Some(answer) = prompt::ask(&format!("{question} [Y/n] "))? else {
            return Ok(false);
        };
        match &*text::fold_case_and_accents(answer.trim()) {
            "" | "y" | "yes" | "s" | "si" | "sim" | "o" | "oui" => return Ok(true),
            "n" | "no" | "nao" | "non" => return Ok(false),
            _ => print::note(NAME, "answer y or n; your text comes afterwards"),
        }
    }
}
