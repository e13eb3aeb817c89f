//! Everything that the portal takes from the head without going through the API.
//!
//! That is the configuration, the policy, the announcements, the steps of signing in, and a
//! newcomer's request. The last two happen before there is a user that the API would accept.

use std::net::IpAddr;
use std::sync::Arc;

use axum::http::request::Parts;
use jiff::tz::TimeZone;
use turno_model::announcement::Announcements;
use turno_model::config::Config;
use turno_model::ids::User;
use turno_model::people::PersonChange;
use turno_model::problem::Problem;
use turno_model::sign_in::{Credential, Session};
use turno_model::ticket::Message;
use turno_policy::PolicySnapshot;
use turno_slurm::time::Clock;

use crate::Head;
use crate::api::Remote;

/// The portal's direct access to the head.
#[derive(Clone)]
pub struct Backend {
    head: Arc<Head>,
}

impl Backend {
    pub fn new(head: Arc<Head>) -> Self {
        Self { head }
    }

    pub fn config(&self) -> Arc<Config> {
        self.head.config()
    }

    /// Returns what is announced to a user, for the top of each page.
    pub fn announcements_for(&self, user: &User) -> Announcements {
        self.head.announcements_for(user)
    }

    /// Returns the time zone in which the portal shows and reads times.
    pub fn zone(&self) -> &TimeZone {
        &self.head.zone
    }

    /// Returns the clock against which `sbatch`'s options are read.
    pub fn clock(&self) -> Clock {
        self.head.clock()
    }

    /// Returns the policy in force, with the users and accounts.
    pub fn policy(&self) -> Arc<PolicySnapshot> {
        self.head.policy()
    }

    /// Returns the portal's public URL, without a trailing slash.
    pub fn portal_url(&self) -> Result<&str, Problem> {
        self.head.services.auth.portal_url()
    }

    /// Returns the browser's IP address, as the connection or a trusted proxy gives it.
    pub fn client_address(&self, request: &Parts) -> IpAddr {
        Remote::of(request, &self.config().portal.trusted_proxies).0
    }

    /// Returns the session that has this secret, unless it has ended.
    pub async fn session(&self, secret: &str) -> Result<Option<Session>, Problem> {
        self.head.services.auth.session(secret).await
    }

    /// Returns the user that a credential belongs to, or `None` for a newcomer.
    pub fn user_of(&self, credential: &Credential) -> Option<User> {
        self.head.services.auth.holder_of(credential)
    }

    /// Mails a sign-in link to an address.
    pub async fn mail_link(&self, address: &str, language: &str) -> Result<(), Problem> {
        self.head.services.auth.mail_link(address, language).await
    }

    /// Returns the name or address that a link would sign in, without using the link up.
    pub async fn link_holder(&self, link_secret: &str) -> Result<String, Problem> {
        self.head.services.auth.link_holder(link_secret).await
    }

    /// Uses up a sign-in link, and returns the secret of the new session.
    pub async fn redeem_link(&self, link_secret: &str, browser: String) -> Result<String, Problem> {
        self.head
            .services
            .auth
            .redeem_link(link_secret, browser)
            .await
    }

    /// Opens a session for a credential that has been verified, and returns its secret.
    pub async fn sign_in(
        &self,
        credential: Credential,
        browser: String,
    ) -> Result<String, Problem> {
        self.head.services.auth.sign_in(credential, browser).await
    }

    /// Ends the session that has this secret.
    pub async fn sign_out(&self, secret: &str) -> Result<(), Problem> {
        self.head.services.auth.sign_out(secret).await
    }

    /// Adds an OpenID Connect identity to a user's record.
    pub async fn link_identity(&self, user: String, identity: String) -> Result<(), Problem> {
        self.head.services.users.link_identity(user, identity).await
    }

    /// Stores the access request of someone who has signed in but has no account.
    pub async fn request_as_newcomer(
        &self,
        credential: &Credential,
        request: PersonChange,
    ) -> Result<(), Problem> {
        self.head
            .services
            .users
            .request_as_newcomer(credential, request)
            .await
    }

    pub async fn withdraw_as_newcomer(&self, credential: &Credential) -> Result<(), Problem> {
        let users = &self.head.services.users;
        users.withdraw_as_newcomer(credential).await
    }

    /// Sets the language of the mail about a newcomer's request.
    pub async fn set_newcomers_language(
        &self,
        credential: &Credential,
        language: String,
    ) -> Result<(), Problem> {
        let users = &self.head.services.users;
        users.set_newcomers_language(credential, language).await
    }

    /// Returns what a newcomer and the staff have written to each other about the request.
    pub async fn newcomers_messages(
        &self,
        credential: &Credential,
    ) -> Result<Vec<Message>, Problem> {
        self.head.services.desk.newcomers_messages(credential).await
    }

    pub async fn reply_as_newcomer(
        &self,
        credential: &Credential,
        text: &str,
    ) -> Result<(), Problem> {
        let desk = &self.head.services.desk;
        desk.reply_as_newcomer(credential, text).await
    }
}
