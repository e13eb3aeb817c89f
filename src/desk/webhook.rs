//! Tells other programs of events, signed as Standard Webhooks has it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::Method;
use jiff::Timestamp;
use ring::hmac;
use url::Position;

use crate::mail::Failure;
use crate::model::config::{Config, Webhook};
use crate::model::ids::Digest;
use crate::os::outside::Server;
use crate::store::Letter;

const EVENTS: [(&str, &[&str]); 3] = [
    ("job", &["submitted", "started", "requeued", "ended"]),
    ("ticket", &["opened", "replied", "changed", "closed", "reopened", "merged"]),
    // These have their names in the audit log.
    (
        "policy",
        &[
            "refused",
            "stopped",
            "idle-warning",
            "disk-warning",
            "case-opened",
            "case-closed",
            "warning",
            "suspension",
            "revocation",
            "reinstatement",
            "exception-granted",
            "exception-ended",
            "access-requested",
            "access-confirmed",
            "access-approved",
            "access-declined",
            "rules-accepted",
            "policy-changed",
            "policy-refused",
        ],
    ),
];

/// A family, or one of its events.
pub fn check_event(name: &str) -> Result<String, String> {
    let (family, event) = name.split_once('.').map_or((name, None), |(family, event)| (family, Some(event)));
    match EVENTS.iter().find(|(own, _)| *own == family) {
        Some((_, events)) if event.is_none_or(|event| events.contains(&event)) => Ok(name.to_owned()),
        Some((_, events)) => {
            Err(format!("write {family} for all its events, or {family}. and one of {}", events.join(", ")))
        }
        None => Err("choose from job, ticket and policy, or name one event, like job.ended".to_owned()),
    }
}

/// `whsec_` and base64, as that standard's libraries take it, or any other text.
pub fn signing_key(secret: &str) -> Vec<u8> {
    secret.strip_prefix("whsec_").and_then(|key| STANDARD.decode(key).ok()).unwrap_or_else(|| secret.into())
}

pub fn channel(hook: &Webhook) -> String {
    format!("webhook:{}", &Digest::of(hook.server.url.as_str().as_bytes()).to_string()[..8])
}

fn family(event: &str) -> &str {
    event.split('.').next().unwrap_or_default()
}

pub fn any_wants(config: &Config, wanted: &str) -> bool {
    config.webhooks.iter().flat_map(|hook| &hook.events).any(|event| family(event) == wanted)
}

/// One for each webhook that wants the event.
pub fn letters(config: &Config, event: &str, data: impl Fn() -> serde_json::Value, now: Timestamp) -> Vec<Letter> {
    let wants = |hook: &&Webhook| {
        hook.events.iter().any(|own| own == event || own == family(event)) && check_event(event).is_ok()
    };
    let letter = |hook: &Webhook| Letter {
        message: serde_json::json!({"type": event, "timestamp": now, "cluster": config.name, "data": data()})
            .to_string()
            .into(),
        ..Letter::new(&channel(hook), &hook.server.url[Position::BeforeHost..Position::AfterPort], event, now)
    };
    config.webhooks.iter().filter(wants).map(letter).collect()
}

fn signature(secret: &str, id: &str, second: i64, body: &[u8]) -> String {
    let signed = [format!("{id}.{second}.").as_bytes(), body].concat();
    format!("v1,{}", STANDARD.encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &signing_key(secret)), &signed)))
}

pub async fn send(server: &Server, secret: &str, Letter { id, message, .. }: Letter) -> Result<(), Failure> {
    let second = Timestamp::now().as_second();
    let headers = [
        ("webhook-signature", signature(secret, &id, second, &message)),
        ("webhook-timestamp", second.to_string()),
        ("webhook-id", id),
    ];
    let (status, body) =
        server.call(Method::POST, &server.url[Position::BeforePath..Position::AfterQuery], &headers, message).await?;
    if status.is_success() { Ok(()) } else { Err(Failure::of_answer(status, &body)) }
}
