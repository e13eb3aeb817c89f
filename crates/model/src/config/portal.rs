//! The settings of the web portal, and of signing in to it.

use std::net::IpAddr;
use std::path::PathBuf;

use super::Endpoint;

/// The settings of the web portal.
#[derive(Clone, PartialEq)]
pub struct PortalConfig {
    /// The portal's public URL, without a trailing slash. None means the address that the head
    /// listens at.
    pub url: Option<String>,
    /// Set if the head serves HTTPS itself.
    pub certificate: Option<CertificateFiles>,
    /// The proxies whose `X-Forwarded-For` header is trusted.
    pub trusted_proxies: Vec<IpAddr>,
    /// How long a browser stays signed in.
    pub sign_in_lifetime_s: u64,
    /// Whether people can sign in with a link that is mailed to them.
    pub sign_in_by_mail: bool,
    /// The mail domains from which people without an account may sign in to request access. None
    /// allows all.
    pub newcomer_domains: Option<Vec<String>>,
    pub oidc: Option<OidcConfig>,
}

impl PortalConfig {
    /// Returns whether a person without an account may sign in with this address.
    pub fn allows_newcomer(&self, address: &str) -> bool {
        self.newcomer_domains
            .as_ref()
            .is_none_or(|domains| crate::text::is_in_domains(address, domains))
    }
}

/// The files with a TLS certificate chain and its private key.
#[derive(Clone, PartialEq)]
pub struct CertificateFiles {
    pub chain: PathBuf,
    pub key: PathBuf,
}

/// An OpenID Connect provider that people can sign in with.
#[derive(Clone, PartialEq)]
pub struct OidcConfig {
    /// The issuer's URL, with the client's secret.
    pub server: Endpoint,
    /// The provider's name on the sign-in button.
    pub name: String,
    pub client_id: String,
    /// The claim that is trusted to name the Unix account.
    pub account_claim: Option<String>,
}
