//! Lets the browser of an app's owner in.
//!
//! The owner asks for a link, whose *ticket* works once. The app's origin exchanges it for a *pass*
//! in a cookie. A pass is signed and not stored, so it outlasts a restart of the head.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use turno_model::app::{AppLink, AppLinkRequest, is_url_path};
use turno_model::audit::{AuditEvent, AuditKind};
use turno_model::ids::{Digest, JobId, Uid};
use turno_model::problem::{Problem, ProblemKind};
use turno_policy::Caller;
use turno_store::SessionKind;

use super::Apps;
use crate::problems::refuse;
use crate::services::input::Input;
use crate::services::shared::job_ports::PortTarget;

/// The path at an app's origin that takes a ticket, which follows it.
pub const LINK_PATH: &str = "/.turno/open/";
const TICKET_LIFETIME: Duration = Duration::from_secs(300);
/// A user's oldest ticket is dropped beyond this number.
const TICKETS_PER_USER_MAX: usize = 64;
/// How long the check of a pass holds for further requests.
const ADMISSION_LIFETIME: Duration = Duration::from_secs(2);

/// The right of a browser to use one app.
#[derive(Serialize, Deserialize)]
struct Pass {
    job: JobId,
    /// Tells the job from one that has its id after a backup was restored.
    submitted: Timestamp,
    expires: Timestamp,
    source: Source,
}

/// The credential with which a pass was obtained. The pass ends with it.
#[derive(Serialize, Deserialize)]
enum Source {
    UnixAccount,
    Session(Digest),
    Token(Digest),
}

struct Ticket {
    owner: Uid,
    created: Instant,
    pass: Pass,
    path: String,
}

/// The unused tickets, by the digests of their secrets.
#[derive(Default)]
pub(super) struct Tickets(Mutex<HashMap<Digest, Ticket>>);

impl Tickets {
    fn valid(&self) -> MutexGuard<'_, HashMap<Digest, Ticket>> {
        let mut tickets = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        tickets.retain(|_, ticket| ticket.created.elapsed() < TICKET_LIFETIME);
        tickets
    }

    /// Adds a ticket, and returns its secret.
    fn add(&self, ticket: Ticket) -> String {
        let mut tickets = self.valid();
        let own = tickets.iter().filter(|(_, it)| it.owner == ticket.owner);
        if own.clone().count() >= TICKETS_PER_USER_MAX
            && let Some((&oldest, _)) = own.min_by_key(|(_, it)| it.created)
        {
            tickets.remove(&oldest);
        }
        let secret = turno_sys::random_hex::<24>();
        tickets.insert(Digest::of(secret.as_bytes()), ticket);
        secret
    }
}

/// The passes that were checked a moment ago, by their text.
#[derive(Default)]
pub(super) struct Admissions(Mutex<HashMap<String, (Instant, PortTarget)>>);

impl Admissions {
    fn get(&self, pass: &str) -> Option<PortTarget> {
        let admissions = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (checked, target) = admissions.get(pass)?;
        (checked.elapsed() < ADMISSION_LIFETIME).then(|| target.clone())
    }

    fn add(&self, pass: &str, target: PortTarget) {
        let mut admissions = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        admissions.retain(|_, (checked, _)| checked.elapsed() < ADMISSION_LIFETIME);
        admissions.insert(pass.to_owned(), (Instant::now(), target));
    }
}

fn not_signed_in() -> Problem {
    ProblemKind::Unauthenticated
        .with_detail("this browser is not signed in to the app; open the app again")
}

impl Apps {
    /// Returns a link that opens one of the caller's apps. `token` is the digest of the API token
    /// that the caller has used, if any.
    pub async fn create_link(
        &self,
        caller: &Caller,
        id: JobId,
        token: Option<Digest>,
        request: impl Input<AppLinkRequest>,
    ) -> Result<AppLink, Problem> {
        let (job, app) = self.own_app(caller, id).await?;
        let request = request.await?;
        let target = self.ports.target(&job, app.port, None).await?;
        let config = self.handle.config();
        let Some(origins) = &config.apps.origins else {
            return Err(ProblemKind::Conflict.with_detail(format!(
                "apps have no web address here until an admin sets url under [apps] in \
                 turno.toml; meanwhile, use `turno forward {id}`"
            )));
        };
        let path = request.path.unwrap_or(app.path);
        if !is_url_path(&path) || path.starts_with(LINK_PATH) {
            return refuse("the path in the app must be written as in a URL, starting with /");
        }

        let lifetime = SignedDuration::from_secs(config.portal.sign_in_lifetime_s as i64);
        let pass = Pass {
            job: id,
            submitted: job.spec.submitted,
            expires: Timestamp::now() + lifetime,
            source: match (token, request.session) {
                (Some(token), _) => Source::Token(token),
                (None, Some(session)) => Source::Session(session),
                (None, None) => Source::UnixAccount,
            },
        };
        let name = &caller.user.name;
        let event = AuditEvent::new(AuditKind::LinkCreated, name, "to open an app");
        self.handle
            .record(event.with_user(name).with_job(id))
            .await?;
        target.traffic.note();
        let secret = self.tickets.add(Ticket {
            owner: caller.user.uid,
            created: Instant::now(),
            pass,
            path,
        });
        Ok(AppLink {
            url: format!("{}{LINK_PATH}{secret}", origins.of(id)),
            valid_s: TICKET_LIFETIME.as_secs(),
        })
    }

    /// Uses up a ticket, and returns its pass and the path to open. Needs no caller: it takes the
    /// ticket's secret.
    pub fn redeem(&self, job: JobId, secret: &str) -> Result<(String, String), Problem> {
        let ticket = self.tickets.valid().remove(&Digest::of(secret.as_bytes()));
        let Some(ticket) = ticket.filter(|ticket| ticket.pass.job == job) else {
            return Err(ProblemKind::Forbidden
                .with_detail("this link has been used or has expired; open the app again"));
        };
        let json = serde_json::json!(ticket.pass).to_string();
        let content = BASE64_URL_SAFE_NO_PAD.encode(json);
        let pass = format!("{content}.{}", self.signature(&content));
        Ok((pass, ticket.path))
    }

    fn signature(&self, content: &str) -> String {
        let desk = self.handle.desk();
        desk.composer.signer.mac(&format!("app pass {content}"), 64)
    }

    fn verified(&self, pass: &str) -> Option<Pass> {
        let (content, signature) = pass.split_once('.')?;
        // Comparing digests takes a time that says nothing about the signature.
        if Digest::of(signature.as_bytes()) != Digest::of(self.signature(content).as_bytes()) {
            return None;
        }
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(content).ok()?).ok()
    }

    /// Returns the app's server if one of a browser's passes is valid for it. Needs no caller: it
    /// takes the passes.
    pub async fn admit(&self, id: JobId, passes: &[String]) -> Result<PortTarget, Problem> {
        // Another app can set a cookie of the same name for the whole domain.
        for text in passes {
            if let Some(target) = self.admissions.get(text)
                && target.run.job == id
            {
                return Ok(target);
            }
            if let Some(pass) = self.verified(text)
                && pass.job == id
            {
                let target = self.check(&pass).await?;
                self.admissions.add(text, target.clone());
                return Ok(target);
            }
        }
        Err(not_signed_in())
    }

    async fn check(&self, pass: &Pass) -> Result<PortTarget, Problem> {
        let now = Timestamp::now();
        let store = &self.handle.store;
        let has_source = match pass.source {
            Source::UnixAccount => true,
            Source::Session(digest) => {
                let session = store.session(SessionKind::Session, digest, now);
                session.await?.is_some()
            }
            Source::Token(digest) => store.token_user(digest, now).await?.is_some(),
        };
        let job = self.lookup.job(pass.job).await?;
        let is_valid = has_source && now < pass.expires && job.spec.submitted == pass.submitted;
        if !is_valid {
            return Err(not_signed_in());
        }
        let app = job.spec.app.as_ref().ok_or_else(not_signed_in)?;
        if let Some(denial) = self.handle.policy().access_denial(&job.spec.owner, now) {
            return Err(denial.into());
        }
        self.ports.target(&job, app.port, None).await
    }
}
