//! Makes, lists and revokes API tokens. `authenticate` checks the token of a request.

use jiff::{SignedDuration, Timestamp};
use turno_model::audit::{AuditEvent, AuditKind};
use turno_model::ids::{Digest, Uid, User};
use turno_model::limits::{LABEL_BYTES_MAX, TIME_LIMIT_S_MAX, TOKENS_PER_USER_MAX};
use turno_model::problem::{Problem, ProblemKind};
use turno_model::submission::TokenRequest;
use turno_model::text;
use turno_model::view::TokenView;
use turno_policy::{Action, Caller, authorize, may};
use turno_store::AuditBatch;
use turno_sys::random_hex;

use super::Auth;
use crate::problems::refused;
use crate::services::shared::unix_users::unix_user;

const LIFETIME_S_DEFAULT: u64 = 90 * 24 * 3600;

/// Returns the owner of the tokens that can only read the metrics. No Unix account can have this
/// name or this uid.
pub(super) fn scraper() -> User {
    User {
        uid: Uid(u32::MAX),
        name: "(metrics)".to_owned(),
    }
}

impl Auth {
    /// Returns the `named` user, or else the caller, if the caller may make that user's tokens.
    pub(super) fn token_owner(
        &self,
        caller: &Caller,
        named: Option<String>,
    ) -> Result<User, Problem> {
        let owner = match named {
            None => caller.user.clone(),
            Some(name) => unix_user(&name)
                .ok_or_else(|| refused(format!("there is no Unix account {name:?}")))?,
        };
        let owner_has_roles = self
            .handle
            .policy()
            .person_named(&owner.name)
            .is_some_and(|person| !person.roles.is_empty());
        authorize(
            caller,
            Action::CreateToken {
                owner: &owner,
                owner_has_roles,
            },
        )?;
        Ok(owner)
    }

    /// Returns the owner of the token that a request asks for, if the caller may make it.
    fn owner_of_new_token(&self, caller: &Caller, request: &TokenRequest) -> Result<User, Problem> {
        if !request.metrics_only {
            let owner = self.token_owner(caller, request.user.clone())?;
            let denial = self.handle.policy().access_denial(&owner, Timestamp::now());
            return match denial {
                Some(denial) => Err(denial.into()),
                None => Ok(owner),
            };
        }

        let owner = scraper();
        let action = Action::CreateToken {
            owner: &owner,
            owner_has_roles: false,
        };
        authorize(caller, action)?;
        if request.user.is_some() {
            return Err(refused(
                "a token for the metrics belongs to no user; leave out the user",
            ));
        }
        Ok(owner)
    }

    /// Makes a token. Its secret is in the answer, and is not stored.
    pub async fn create_token(
        &self,
        caller: &Caller,
        request: TokenRequest,
    ) -> Result<TokenView, Problem> {
        let owner = self.owner_of_new_token(caller, &request)?;
        let snapshot = self.handle.policy();

        let name = request.name.unwrap_or_default();
        Problem::check_size(
            "the token's name",
            name.len(),
            LABEL_BYTES_MAX,
            "shorten it",
        )?;
        let lifetime_s @ 1..=TIME_LIMIT_S_MAX = request.lifetime_s.unwrap_or(LIFETIME_S_DEFAULT)
        else {
            return Err(
                ProblemKind::Refused.with_detail("a token lasts from a second to ten years")
            );
        };

        let secret = format!("turno_{}", random_hex::<24>());
        let created = Timestamp::now();
        let digest = Digest::of(secret.as_bytes());
        let token = TokenView {
            id: random_hex::<6>(),
            user: owner.name.clone(),
            name: text::printable(&name).into_owned(),
            created,
            expires: created + SignedDuration::from_secs(lifetime_s as i64),
            token: Some(secret),
        };
        let event = AuditEvent::new(
            AuditKind::TokenCreated,
            &caller.user.name,
            format!("{}, until {:.0}", token.id, token.expires),
        );
        let audit = AuditBatch {
            events: &[event.with_user(&token.user)],
            policy: &snapshot.policy.version,
            now: created,
        };
        let is_added = self
            .handle
            .store
            .add_token(&token, owner.uid, digest, TOKENS_PER_USER_MAX, audit)
            .await?;
        if !is_added {
            return Err(ProblemKind::TooMany.with_detail(format!(
                "a user has at most {TOKENS_PER_USER_MAX} tokens; revoke some with `turno token \
                 revoke`"
            )));
        }
        Ok(token)
    }

    /// Returns the valid tokens that the caller may manage, without their secrets.
    pub async fn tokens(&self, caller: &Caller) -> Result<Vec<TokenView>, Problem> {
        let mut tokens = self.handle.store.tokens(Timestamp::now()).await?;
        tokens.retain(|(owner, _)| may(caller, Action::ManageToken { owner }));
        Ok(tokens.into_iter().map(|(_, token)| token).collect())
    }

    /// Revokes the token with this id.
    pub async fn revoke_token(&self, caller: &Caller, id: &str) -> Result<(), Problem> {
        let tokens = self.handle.store.tokens(Timestamp::now()).await?;
        let Some((owner, token)) = tokens.into_iter().find(|(_, token)| token.id == id) else {
            return Err(ProblemKind::NotFound
                .with_detail("there is no such token; `turno token list` shows their ids"));
        };
        authorize(caller, Action::ManageToken { owner: &owner })?;

        let event =
            AuditEvent::new(AuditKind::TokenRevoked, &caller.user.name, id).with_user(&token.user);
        let snapshot = self.handle.policy();
        let audit = AuditBatch {
            events: &[event],
            policy: &snapshot.policy.version,
            now: Timestamp::now(),
        };
        self.handle.store.delete_token(id, audit).await?;
        Ok(())
    }

    /// Revokes the token with this secret, if there is one.
    pub async fn revoke_token_by_secret(
        &self,
        caller: &Caller,
        secret: &str,
    ) -> Result<(), Problem> {
        match self
            .handle
            .store
            .token_id(Digest::of(secret.as_bytes()))
            .await?
        {
            Some(id) => self.revoke_token(caller, &id).await,
            None => Ok(()),
        }
    }
}
