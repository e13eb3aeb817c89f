//! `turno app list`: the caller's apps, or those that the site offers.

use turno_client::Client;
use turno_model::app::{AppState, AppView};
use turno_model::text;
use turno_slurm::time;

use crate::exit::Status;
use crate::print;

pub async fn main(available: bool, json: bool) -> Status {
    let client = Client::from_environment()?;
    if available {
        return list_available(&client, json).await;
    }
    let apps = client.apps().await?;
    if json {
        return print::json(&apps);
    }
    let titles = ["ID", "APP", "STATE", "TIME_LEFT", "NODE", "NOTE"];
    print::table(titles, apps.iter().map(row))
}

fn row(app: &AppView) -> [String; 6] {
    [
        app.job.id.to_string(),
        app.app.clone(),
        app.state.to_string(),
        print::or_dash(app.time_left_s.map(time::short)),
        print::or_dash(app.job.nodes().next()),
        note(app),
    ]
}

/// Returns what an app's owner should know: that it is idle, or why it cannot be opened.
fn note(app: &AppView) -> String {
    if let Some(idle) = app.idle {
        return format!("idle; stops in {}", time::short(idle.stops_in_s));
    }
    if !app.job.state.is_live() {
        let mut lines = app.log.iter().flat_map(|log| log.lines());
        let last_line = lines.rfind(|line| !line.trim().is_empty());
        // The first sentence only gives the job's state.
        let sentences = app.explanation.iter().flat_map(|why| &why.sentences);
        let cause = last_line.or(sentences.take(2).last().map(String::as_str));
        return text::shorten(&text::printable(cause.unwrap_or_default()), 100).into_owned();
    }
    match &app.explanation {
        Some(why) if app.state != AppState::Ready => {
            why.sentences.first().cloned().unwrap_or_default()
        }
        _ => String::new(),
    }
}

async fn list_available(client: &Client, json: bool) -> Status {
    let offers = client.app_catalog().await?.apps;
    if json {
        return print::json(&offers);
    }
    let rows = offers
        .into_iter()
        .map(|offer| [offer.name, offer.title, offer.description]);
    print::table(["APP", "TITLE", "DESCRIPTION"], rows)
}
