//! Starts and ends a browser's session, whichever way it has signed in.

use turno_model::problem::Problem;

use crate::web::context::Context;
use crate::web::cookies::Cookie;
use crate::web::pages::apps;
use crate::web::reply::{PageResult, redirect};

// Each entry is a word in `User-Agent` and the name to show. The order matters, because a browser
// also names those that it descends from.
const BROWSERS: &[(&str, &str)] = &[
    ("Edg", "Edge"),
    ("Firefox", "Firefox"),
    ("Chrome", "Chrome"),
    ("Safari", "Safari"),
];
const SYSTEMS: &[(&str, &str)] = &[
    ("Android", "Android"),
    ("iPhone", "iPhone"),
    ("iPad", "iPad"),
    ("Windows", "Windows"),
    ("Mac", "macOS"),
    ("Linux", "Linux"),
];

/// Gives the browser a new session's secret, and redirects to the page that it had requested.
///
/// The browser's previous secret is not reused, so one that was planted in it opens nothing.
pub async fn start(context: &Context, secret: &str) -> PageResult {
    end(context).await?;
    let lifetime_s = context.backend().config().portal.sign_in_lifetime_s;
    context.set_cookie(Cookie::Secret, secret, lifetime_s);
    context.remove_cookie(Cookie::ReturnTo);
    let requested = context.cookie(Cookie::ReturnTo).unwrap_or_default();
    redirect(&apps::path_after_form(&requested))
}

/// Ends the browser's session, if it has one.
pub async fn end(context: &Context) -> Result<(), Problem> {
    if context.session.is_some() {
        context.backend().sign_out(&context.browser_secret).await?;
    }
    Ok(())
}

/// Names the browser, its system and its address, so that users can tell their sessions apart.
pub fn describe_browser(context: &Context) -> String {
    let user_agent = context.header("user-agent").unwrap_or_default();
    let address = context.client_address.to_string();
    let mut parts = Vec::new();
    for table in [BROWSERS, SYSTEMS] {
        if let Some((_, name)) = table.iter().find(|(word, _)| user_agent.contains(word)) {
            parts.push(*name);
        }
    }
    parts.push(&address);
    parts.join(", ")
}
