//! Waits until an app is ready, and prints a link to it.
//!
//! The link is only printed. Passing it to a browser as an argument would show it to every user of
//! this machine.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use serde_json::json;
use turno_client::{Client, JobServer};
use turno_model::app::{AppState, AppView};
use turno_model::ids::JobId;
use turno_model::text;

use super::NAME;
use crate::commands::jobs::forward;
use crate::exit::{ExitWith, Status};
use crate::signals::StopSignals;
use crate::{describe, print, prompt};

/// An app that starts sooner than this is not reported as waiting.
const QUIET_WAIT: Duration = Duration::from_secs(1);
const PAUSE_FIRST: Duration = Duration::from_millis(50);
const PAUSE_MAX: Duration = Duration::from_secs(1);

/// The command that opens the app.
#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    Start { is_quiet: bool },
    Open,
}

/// Waits for an app, and prints its link, or else its log and why it has ended.
pub async fn when_ready(client: &Client, id: JobId, occasion: Occasion, json: bool) -> Status {
    let is_quiet = occasion == Occasion::Start { is_quiet: true };
    let mut signals = StopSignals::listen()?;
    let app = tokio::select! {
        app = wait(client, id, is_quiet) => app?,
        number = signals.next() => {
            let advice = format!("`turno app open {id}` opens it, and `turno app stop {id}` stops it");
            print::note(NAME, &format!("app {id} goes on; {advice}"));
            return Err(ExitWith::signal(number).into());
        }
    };
    if app.state != AppState::Ready {
        return report_end(&app, json);
    }

    let open = async {
        if client.app_catalog().await?.has_origin {
            print_link(client, &app, is_quiet, json).await
        } else {
            offer_forward(client, &app, occasion, json).await
        }
    };
    tokio::select! {
        status = open => status,
        number = signals.next() => Err(ExitWith::signal(number).into()),
    }
}

/// Polls until the app is ready or has ended. It says why the app waits whenever that changes.
async fn wait(client: &Client, id: JobId, is_quiet: bool) -> anyhow::Result<AppView> {
    let since = Instant::now();
    let mut pause = PAUSE_FIRST;
    let mut reported = None;
    loop {
        let app = client.poll_app(id).await?;
        if app.state == AppState::Ready || !app.job.state.is_live() {
            return Ok(app);
        }
        let situation = Some((app.state, app.job.reason, app.explanation.is_some()));
        if situation != reported && !is_quiet && since.elapsed() > QUIET_WAIT {
            reported = situation;
            let mut report = format!("app {id} is {}.", app.state);
            for sentence in app.explanation.iter().flat_map(|why| &why.sentences) {
                report += &format!(" {sentence}");
            }
            print::note(NAME, &report);
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(PAUSE_MAX);
    }
}

/// Prints an ended app's log and its cause on standard error, and returns the status of a failure.
fn report_end(app: &AppView, json: bool) -> Status {
    if json {
        print::json(app)?;
    }
    let mut report = format!("error: app {} has {}", app.job.id, app.state);
    if let Some(log) = app.log.as_deref().filter(|log| !log.trim().is_empty()) {
        report += &format!("; its log ends with:\n\n{}\n", log.trim_end());
    }
    if let Some(why) = &app.explanation {
        report += &format!("\n{}", describe::explanation(why).trim_end());
    }
    print::note(NAME, &report);
    Ok(1)
}

async fn print_link(client: &Client, app: &AppView, is_quiet: bool, json: bool) -> Status {
    let id = app.job.id;
    let link = client.create_app_link(id).await?;
    if json {
        return print::json(&json!({ "id": id, "url": link.url, "valid_s": link.valid_s }));
    }
    if !is_quiet {
        let title = &app.title;
        let time = text::count((link.valid_s / 60).max(1), "minute");
        print::note(
            NAME,
            &format!("{title} is ready as app {id}; this link opens it once, within {time}"),
        );
    }
    print::text(&format!("{}\n", link.url))
}

/// Says how a site gives apps an address, and offers to forward a local port to the app instead.
async fn offer_forward(client: &Client, app: &AppView, occasion: Occasion, json: bool) -> Status {
    let id = app.job.id;
    print::note(
        NAME,
        &format!(
            "{} is ready as app {id}, but this cluster has no web address for apps; an admin sets \
             one up with `url` under [apps] in turno.toml\nUntil then, `turno forward {id}` \
             brings the app to a port of the machine on which you run it.",
            app.title
        ),
    );
    let is_interactive = std::io::stdin().is_terminal() && std::io::stdout().is_terminal();
    if is_interactive && !json && agrees("Run it now? [Y/n] ").await? {
        let server = JobServer {
            job: id,
            port: None,
            node: None,
        };
        return forward::run(client, &server, None).await;
    }
    if occasion == Occasion::Open {
        return Ok(1);
    }
    if json {
        return print::json(&json!({ "id": id }));
    }
    Ok(0)
}

/// Asks a question whose default answer is yes. It has its own thread, so that Ctrl-C ends the wait.
async fn agrees(question: &'static str) -> anyhow::Result<bool> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || sender.send(prompt::ask(question)));
    let Some(answer) = receiver.await?? else {
        return Ok(false);
    };
    Ok(["", "y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}
