//! Who is asking, and the credentials that people use to say so.
//!
//! The kernel names the user on the head's socket, a node's worker on the node's socket, and the
//! portal for its browsers. Everywhere else a token does.

mod account_cache;
pub mod authenticate;
pub mod device_logins;
pub mod nodes;
mod sessions;
pub mod sign_in_links;
mod tokens;

use std::sync::{Arc, OnceLock};

use turno_model::problem::{Problem, ProblemKind};
use turno_sys::user_semaphore::PerUserSemaphore;

use self::account_cache::AccountCache;
use self::authenticate::AuditedTokens;
use self::device_logins::DeviceLogins;
use super::shared::Dependencies;
use super::shared::node_credentials::NodeCredentials;
use crate::event_loop::Handle;

/// The service for authentication, tokens and sessions.
pub struct Auth {
    handle: Handle,
    credentials: NodeCredentials,
    portal_url: Arc<OnceLock<String>>,
    accounts: AccountCache,
    audited_tokens: AuditedTokens,
    logins: DeviceLogins,
    /// Limits each user's open requests, since each holds one of the TCP connections that all
    /// share.
    requests: PerUserSemaphore,
}

impl Auth {
    pub(super) fn new(dependencies: &Dependencies) -> Self {
        Self {
            handle: dependencies.handle.clone(),
            credentials: dependencies.credentials.clone(),
            portal_url: dependencies.portal_url.clone(),
            accounts: AccountCache::default(),
            audited_tokens: AuditedTokens::default(),
            logins: DeviceLogins::default(),
            requests: PerUserSemaphore::new(512),
        }
    }

    /// Returns the portal's public URL, without a trailing slash. Needs no caller: it is public.
    pub fn portal_url(&self) -> Result<&str, Problem> {
        let url = self.portal_url.get().ok_or_else(|| {
            ProblemKind::Unavailable.with_detail("this head serves no portal just now")
        });
        url.map(String::as_str)
    }
}
