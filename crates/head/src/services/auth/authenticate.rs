//! Turns a connection and its token into a [`Caller`].

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::sync::OwnedSemaphorePermit;
use turno_model::audit::{AuditEvent, AuditKind};
use turno_model::ids::{Digest, JobId, Uid, User};
use turno_model::policy::Violation;
use turno_model::problem::{Problem, ProblemKind};
use turno_policy::{Caller, ContainedJob, PolicySnapshot, Via};
use turno_sys::accounts;
use turno_sys::accounts::Account;

use super::Auth;
use super::tokens::scraper;
use crate::event_loop::state::joined_nodes::NodeCredential;

/// What the server knows about the other end of a connection. It puts this in each request.
#[derive(Clone)]
pub enum Peer {
    /// A process at the head's socket, as the kernel names it.
    Socket(Uid),
    /// A client at `listen`, with or without TLS.
    Tcp(IpAddr),
    /// The portal, inside this process, for a browser that is signed in.
    Portal(User),
    /// A client at the listener for nodes.
    Tls,
    /// A machine's worker says that this user is at its socket.
    Forwarded(NodeCredential, User),
    /// A standby head says that this user is at its socket, which counts like the leader's.
    Standby(User),
    /// A worker says that this connection is from a contained job's socket. The worker has no
    /// credential if it is on the head's socket.
    Job(Option<NodeCredential>, JobId),
}

/// Where a request has come from.
enum Origin {
    User(Via),
    Job(ContainedJob),
}

/// An authenticated user.
pub struct Identity {
    pub caller: Caller,
    pub account: Account,
    /// One of the user's open requests, if it has come over the network.
    _slot: Option<tokio::sync::OwnedSemaphorePermit>,
}

/// A user, or a scraper whose token can only read the metrics. No other route may accept this.
pub struct MetricsReader {
    pub caller: Caller,
    _slot: Option<OwnedSemaphorePermit>,
}

/// An authenticated user who may be shut out. Such a user must still be able to learn why, and to
/// reach the staff. So their own record, the rules, tickets and signing out accept this.
pub struct MaybeSuspended {
    pub identity: Identity,
    /// Why their token or session is good for nothing else.
    pub denial: Option<Violation>,
}

impl MaybeSuspended {
    /// Returns the identity, or refuses a user who is shut out.
    pub fn require_access(self) -> Result<Identity, Problem> {
        match self.denial {
            Some(denial) => Err(denial.into()),
            None => Ok(self.identity),
        }
    }
}

/// When each token's use, or its refusal, was last audited. An entry for every request would be too
/// much.
#[derive(Default)]
pub(super) struct AuditedTokens(Mutex<HashMap<(Digest, bool), Instant>>);

impl AuditedTokens {
    const PERIOD: Duration = Duration::from_secs(12 * 3600);

    fn is_due(&self, token: Digest, is_refused: bool) -> bool {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .get(&(token, is_refused))
            .is_none_or(|at| at.elapsed() > Self::PERIOD)
    }

    fn note(&self, token: Digest, is_refused: bool) {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        known.retain(|_, at| at.elapsed() <= Self::PERIOD);
        known.insert((token, is_refused), Instant::now());
    }
}

impl Auth {
    /// Works out who makes a request. Needs no caller: it is what makes one.
    ///
    /// `token` is the request's bearer token, and `is_read` says whether its method is GET.
    pub async fn authenticate(
        &self,
        peer: Option<&Peer>,
        token: Option<&str>,
        is_read: bool,
    ) -> Result<MaybeSuspended, Problem> {
        let snapshot = self.handle.policy();
        let (account, origin, denial) = self
            .account_of_peer(peer, token, is_read, &snapshot)
            .await?;
        let mut caller = match origin {
            Origin::User(via) => {
                let user = account.user.clone();
                snapshot.caller(user, accounts::own_uid(), via, Timestamp::now())
            }
            Origin::Job(job) => Caller::in_job(job),
        };

        let slot = self.request_slot(account.user.uid, caller.via)?;
        let is_operator = account.user.uid == Uid(0) || account.user.uid == accounts::own_uid();
        if !is_operator && let Some(mismatch) = snapshot.mismatch(&account.user) {
            return Err(mismatch.into());
        }
        if denial.is_some() {
            caller = caller.without_privileges();
        }

        let identity = Identity {
            caller,
            account,
            _slot: slot,
        };
        Ok(MaybeSuspended { identity, denial })
    }

    /// Works out who asks for the metrics. Needs no caller: it is what makes one.
    pub async fn authenticate_metrics_reader(
        &self,
        peer: Option<&Peer>,
        token: Option<&str>,
    ) -> Result<MetricsReader, Problem> {
        if let (Some(Peer::Tcp(_)), Some(token)) = (peer, token) {
            let digest = Digest::of(token.as_bytes());
            let store = &self.handle.store;
            if let Some(user) = store.token_user(digest, Timestamp::now()).await?
                && user == scraper()
            {
                self.audit_token_use(digest, &user.name, None).await?;
                return Ok(MetricsReader {
                    _slot: self.request_slot(user.uid, Via::Token)?,
                    caller: Caller::new(user, Vec::new(), accounts::own_uid(), Via::Token),
                });
            }
        }

        let user = self.authenticate(peer, token, true).await?;
        let Identity { caller, _slot, .. } = user.require_access()?;
        Ok(MetricsReader { caller, _slot })
    }

    /// Returns the account behind a request, the way that it has come, and why its user is shut
    /// out if they are.
    async fn account_of_peer(
        &self,
        peer: Option<&Peer>,
        token: Option<&str>,
        is_read: bool,
        snapshot: &PolicySnapshot,
    ) -> Result<(Account, Origin, Option<Violation>), Problem> {
        match peer {
            Some(Peer::Socket(uid)) => {
                let account = self.accounts.at_socket(*uid, snapshot, is_read)?;
                Ok((account, Origin::User(Via::Socket), None))
            }
            Some(Peer::Tls) => Err(port_is_for_nodes()),
            Some(Peer::Forwarded(credential, user)) => {
                let account =
                    self.accounts
                        .on_machine(&credential.node, user, snapshot, is_read)?;
                let via = self
                    .check_forwarded_user(credential.clone(), &account.user)
                    .await?;
                Ok((account, Origin::User(via), None))
            }
            Some(Peer::Standby(user)) => {
                let account = self
                    .accounts
                    .on_machine("the standby", user, snapshot, is_read)?;
                Ok((account, Origin::User(Via::Socket), None))
            }
            Some(Peer::Job(credential, id)) => {
                let job = self.running_contained_job(credential.clone(), *id).await?;
                let owner = &job.spec.owner;
                let account =
                    self.accounts
                        .on_machine("the job's node", owner, snapshot, is_read)?;
                Ok((account, Origin::Job(job), None))
            }
            Some(Peer::Portal(user)) => {
                let denial = snapshot.access_denial(user, Timestamp::now());
                let Some(account) = self.accounts.of(user)? else {
                    return Err(ProblemKind::Unauthenticated
                        .with_detail("the Unix account of this sign-in is gone; sign in again"));
                };
                Ok((account, Origin::User(Via::Portal), denial))
            }
            Some(Peer::Tcp(_)) | None => {
                let (account, denial) = self.account_of_token(token).await?;
                Ok((account, Origin::User(Via::Token), denial))
            }
        }
    }

    /// Takes one of the user's slots for a request that has come over the network.
    fn request_slot(&self, user: Uid, via: Via) -> Result<Option<OwnedSemaphorePermit>, Problem> {
        if !matches!(via, Via::Token | Via::Portal) {
            return Ok(None);
        }
        match self.requests.try_acquire(user) {
            Some(slot) => Ok(Some(slot)),
            None => Err(ProblemKind::TooMany.with_detail(format!(
                "you have {} requests open; let some end",
                self.requests.permits_per_user
            ))),
        }
    }

    /// Returns the account behind a token, and why its user is shut out if they are.
    async fn account_of_token(
        &self,
        token: Option<&str>,
    ) -> Result<(Account, Option<Violation>), Problem> {
        let unauthenticated = |what| {
            ProblemKind::Unauthenticated.with_detail(format!(
                "{what}; `turno token create` on the cluster gives one"
            ))
        };
        let Some(token) = token else {
            return Err(unauthenticated(
                "send a token, as Authorization: Bearer TOKEN",
            ));
        };
        let digest = Digest::of(token.as_bytes());
        let now = Timestamp::now();
        let user = self.handle.store.token_user(digest, now).await?;
        if user == Some(scraper()) {
            return Err(ProblemKind::Forbidden
                .with_detail("this token can only read /metrics; use a user's token"));
        }
        let account = user
            .map(|user| self.accounts.of(&user))
            .transpose()?
            .flatten();
        let account =
            account.ok_or_else(|| unauthenticated("the token is unknown, expired or revoked"))?;
        let denial = self.handle.policy().access_denial(&account.user, now);
        self.audit_token_use(digest, &account.user.name, denial.as_ref())
            .await?;
        Ok((account, denial))
    }

    /// Records that a token was used or refused, unless that was recorded recently.
    async fn audit_token_use(
        &self,
        digest: Digest,
        name: &str,
        denial: Option<&Violation>,
    ) -> Result<(), Problem> {
        if self.audited_tokens.is_due(digest, denial.is_some()) {
            let event = match denial {
                Some(denial) => AuditEvent::new(AuditKind::SignInRefused, name, &denial.message),
                None => AuditEvent::new(AuditKind::SignedIn, name, "with a token"),
            };
            self.handle.record(event.with_user(name)).await?;
            self.audited_tokens.note(digest, denial.is_some());
        }
        Ok(())
    }
}

/// Returns the refusal for a user's request at the listener for nodes.
pub fn port_is_for_nodes() -> Problem {
    ProblemKind::Unauthenticated
        .with_detail("this port is for nodes; the API is at the head's `listen`")
}
