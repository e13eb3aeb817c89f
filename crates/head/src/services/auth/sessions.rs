//! The portal's sessions, which a sign-in link or a sign-on provider opens.
//!
//! Most methods here need no caller, since they are how a browser becomes one. They take a secret
//! or a checked credential instead.

use jiff::{SignedDuration, Timestamp};
use turno_model::audit::{AuditEvent, AuditKind};
use turno_model::ids::{Digest, User};
use turno_model::problem::{Problem, ProblemKind};
use turno_model::sign_in::{Credential, Session, SignInView};
use turno_policy::{Action, Caller, may};
use turno_store::{AuditBatch, SessionKind, Transaction};
use turno_sys::{accounts, random_hex};

use super::Auth;
use crate::services::shared::unix_users::unix_user;

/// Returns a session, or a link, that lasts `lifetime_s` from now.
pub(super) fn new_session(credential: Credential, browser: String, lifetime_s: u64) -> Session {
    let created = Timestamp::now();
    let expires = created + SignedDuration::from_secs(lifetime_s as i64);
    Session {
        id: random_hex::<6>(),
        credential,
        browser,
        created,
        expires,
    }
}

impl Auth {
    /// Returns the sessions that the caller may end.
    pub async fn sessions(&self, caller: &Caller) -> Result<Vec<SignInView>, Problem> {
        let sessions = self.manageable_sessions(caller).await?;
        Ok(sessions.into_iter().map(|(_, view)| view).collect())
    }

    /// Ends the session with this id.
    pub async fn end_session(&self, caller: &Caller, id: &str) -> Result<(), Problem> {
        let sessions = self.manageable_sessions(caller).await?;
        let Some((digest, _)) = sessions.into_iter().find(|(_, view)| view.id == id) else {
            return Err(
                ProblemKind::NotFound.with_detail("you have no such sign-in; it may have ended")
            );
        };
        self.close_session(digest, Some(&caller.user.name)).await
    }

    /// Ends the browser's own session. Needs no caller: it takes the session's secret.
    pub async fn sign_out(&self, secret: &str) -> Result<(), Problem> {
        self.close_session(Digest::of(secret.as_bytes()), None)
            .await
    }

    /// Returns the account that a credential opens, or None for a newcomer. No address opens a
    /// system account. Needs no caller: it is part of signing in.
    ///
    /// This may wait for a directory server. Call it before a transaction begins, since that holds
    /// the only writer.
    pub fn holder_of(&self, credential: &Credential) -> Option<User> {
        let snapshot = self.handle.policy();
        let (person, claimed) = match credential {
            Credential::Cluster(user) => return Some(user.clone()),
            Credential::Mail(address) => (snapshot.owner_of(address), None),
            Credential::Provider(identity) => (
                snapshot.owner_of_identity(&identity.id),
                identity.account.clone(),
            ),
        };
        let person = person.filter(|person| person.has_confirmed(credential.label()));
        let user = match person {
            Some(person) => match person.uid {
                Some(uid) => Some(User {
                    uid,
                    name: person.name.clone(),
                }),
                None => unix_user(&person.name),
            },
            None => claimed,
        };
        user.filter(|user| accounts::is_ordinary(user.uid))
    }

    /// Opens a session, and returns its secret. Needs no caller: the portal has checked
    /// `credential` with the sign-on provider.
    pub async fn sign_in(
        &self,
        credential: Credential,
        browser: String,
    ) -> Result<String, Problem> {
        let user = self.holder_of(&credential);
        self.open_session(self.handle.store.begin().await?, credential, user, browser)
            .await
    }

    /// Returns the session with this secret. If the configuration has closed a way of signing in,
    /// its sessions no longer count. Needs no caller: it takes the session's secret.
    pub async fn session(&self, secret: &str) -> Result<Option<Session>, Problem> {
        let session = self
            .handle
            .store
            .session(
                SessionKind::Session,
                Digest::of(secret.as_bytes()),
                Timestamp::now(),
            )
            .await?;
        Ok(session.filter(|session| match session.credential {
            Credential::Cluster(_) => true,
            Credential::Mail(_) => self.handle.config().portal.sign_in_by_mail,
            Credential::Provider(_) => self.handle.config().portal.oidc.is_some(),
        }))
    }

    /// Commits a transaction together with its audit event.
    pub(super) async fn commit_with(
        &self,
        mut transaction: Transaction,
        event: Option<AuditEvent>,
    ) -> Result<(), Problem> {
        let snapshot = self.handle.policy();
        transaction
            .record(AuditBatch {
                events: event.as_slice(),
                policy: &snapshot.policy.version,
                now: Timestamp::now(),
            })
            .await?;
        Ok(transaction.commit().await?)
    }

    /// Stores a session, commits `transaction`, and returns the session's secret.
    pub(super) async fn open_session(
        &self,
        mut transaction: Transaction,
        credential: Credential,
        user: Option<User>,
        browser: String,
    ) -> Result<String, Problem> {
        let secret = random_hex::<24>();
        let session = new_session(
            credential,
            browser,
            self.handle.config().portal.sign_in_lifetime_s,
        );
        let detail = format!(
            "{}, to the portal by {}: {}",
            session.id,
            session.credential.method_name(),
            session.browser
        );
        let user = user.map(|user| user.name);
        let event = user
            .as_ref()
            .map(|name| AuditEvent::new(AuditKind::SignedIn, name, detail).with_user(name));
        let holder = user.as_deref().unwrap_or(session.credential.label());
        transaction
            .add_session(
                SessionKind::Session,
                Digest::of(secret.as_bytes()),
                holder,
                &session,
            )
            .await?;
        self.commit_with(transaction, event).await?;
        Ok(secret)
    }

    /// Ends a session. `by` is None if its own browser signs out.
    async fn close_session(&self, digest: Digest, by: Option<&str>) -> Result<(), Problem> {
        let session = self
            .handle
            .store
            .session(SessionKind::Session, digest, Timestamp::now())
            .await?;
        let holder = session.and_then(|session| self.holder_of(&session.credential));
        let mut transaction = self.handle.store.begin().await?;
        let ended = transaction
            .take_session(SessionKind::Session, digest, Timestamp::now())
            .await?;
        let event = ended.zip(holder).map(|(ended, user)| {
            AuditEvent::new(AuditKind::SignedOut, by.unwrap_or(&user.name), ended.id)
                .with_user(&user.name)
        });
        self.commit_with(transaction, event).await
    }

    /// Returns the sessions that the caller may end, with the digests of their secrets.
    async fn manageable_sessions(
        &self,
        caller: &Caller,
    ) -> Result<Vec<(Digest, SignInView)>, Problem> {
        let mut views = Vec::new();
        for (digest, session) in self.handle.store.sessions(Timestamp::now()).await? {
            let holder = self.holder_of(&session.credential);
            let action = match &holder {
                Some(owner) => Action::ManageToken { owner },
                None => Action::ManagePeople,
            };
            if !may(caller, action) {
                continue;
            }

            let view = SignInView {
                id: session.id,
                user: holder
                    .map_or_else(|| session.credential.label().to_owned(), |user| user.name),
                means: session.credential.method_name().to_owned(),
                browser: session.browser,
                created: session.created,
                expires: session.expires,
            };
            views.push((digest, view));
        }
        Ok(views)
    }
}
