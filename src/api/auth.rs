//! Who is asking: the kernel says on the head's socket, and a token says everywhere else.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use axum::extract::FromRequestParts;
use axum::http::header;
use axum::http::request::Parts;
use jiff::Timestamp;

use super::App;
use crate::head::database_problem;
use crate::model::ids::{Digest, Uid};
use crate::model::problem::{Kind, Problem};
use crate::os::accounts::{self, Account};
use crate::policy::{self, Action, Caller};

/// The user at the other end of a Unix socket, which the server puts in each request.
#[derive(Clone, Copy)]
pub struct Peer(pub Uid);

pub struct Identity {
    pub caller: Caller,
    pub account: Account,
    _slot: Option<tokio::sync::OwnedSemaphorePermit>,
}

impl Identity {
    pub fn authorize(&self, action: Action) -> Result<(), Problem> {
        policy::authorize(&self.caller, action)
    }
}

/// Spares the directory server a question for every request.
#[derive(Default)]
pub struct Accounts(Mutex<HashMap<Uid, (Instant, Account)>>);

impl Accounts {
    fn by_uid(&self, uid: Uid) -> Account {
        const AGE_MAX: Duration = Duration::from_secs(2);
        let known = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, account)) = known().get(&uid).filter(|(at, _)| at.elapsed() < AGE_MAX) {
            return account.clone();
        }
        let account = tokio::task::block_in_place(|| accounts::by_uid(uid));
        known().insert(uid, (Instant::now(), account.clone()));
        account
    }
}

impl FromRequestParts<Arc<App>> for Identity {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        let peer = parts.extensions.get::<Peer>();
        let account = match peer {
            Some(Peer(uid)) => app.accounts.by_uid(*uid),
            None => by_token(parts, app).await?,
        };
        let too_many = || Kind::TooMany.because(format!("you have {} requests open; let some end", app.requests.each));
        let slot = peer.is_none().then(|| app.requests.try_take(account.user.uid).ok_or_else(too_many)).transpose()?;
        Ok(Self {
            caller: Caller::new(account.user.clone(), accounts::own_uid(), peer.is_some()),
            account,
            _slot: slot,
        })
    }
}

async fn by_token(parts: &Parts, app: &App) -> Result<Account, Problem> {
    let unauthenticated =
        |what| Kind::Unauthenticated.because(format!("{what}; `turno token create` on the cluster gives one"));
    let header = parts.headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let Some((_, token)) = header.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) else {
        return Err(unauthenticated("send a token, as Authorization: Bearer TOKEN"));
    };
    let user = app
        .head
        .store
        .token_user(Digest::of(token.trim().as_bytes()), Timestamp::now())
        .await
        .map_err(database_problem)?;
    // An account's number may be given to someone else after it is deleted.
    let account = user.and_then(|user| Some(app.accounts.by_uid(user.uid)).filter(|account| account.user == user));
    account.ok_or_else(|| unauthenticated("the token is unknown, expired or revoked"))
}
