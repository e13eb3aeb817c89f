//! The exchanges with the provider: discovery, the authorization URL, tokens and user information.

use openidconnect::core::{CoreAuthenticationFlow, CoreClient, CoreTokenResponse};
use openidconnect::{
    AccessToken, AuthType, AuthUrl, AuthorizationCode, ClientId, ClientSecret, EndpointNotSet,
    EndpointSet, IssuerUrl, JsonWebKeySet, OAuth2TokenResponse, PkceCodeChallenge, RedirectUrl,
    RequestTokenError, Scope, TokenResponse, TokenUrl,
};
use serde::Deserialize;
use serde_json::Value;
use turno_model::config::OidcConfig;
use turno_model::sign_in::ExternalIdentity;
use url::Url;

use super::claims::Claims;
use super::error::OidcError;
use super::flow::Flow;
use super::http::ProviderHttp;
use super::id_token::{self, Expected};

/// The library's client, with the authorization and token endpoints set.
type Client = CoreClient<EndpointSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointSet>;

/// The part of a provider's metadata that a sign-in needs.
#[derive(Deserialize)]
struct Metadata {
    issuer: IssuerUrl,
    authorization_endpoint: AuthUrl,
    token_endpoint: TokenUrl,
    jwks_uri: String,
    userinfo_endpoint: Option<String>,
    token_endpoint_auth_methods_supported: Option<Vec<String>>,
}

impl Metadata {
    /// Returns how to send the client's secret: in a header, unless the provider rules that out.
    fn auth_type(&self) -> AuthType {
        match &self.token_endpoint_auth_methods_supported {
            Some(methods) if !methods.iter().any(|method| method == "client_secret_basic") => {
                AuthType::RequestBody
            }
            _ => AuthType::BasicAuth,
        }
    }
}

/// An OpenID Connect provider whose metadata has been fetched.
pub struct Provider {
    config: OidcConfig,
    http: ProviderHttp,
    metadata: Metadata,
    client: Client,
}

impl Provider {
    /// Fetches the provider's metadata. Every sign-in does this, so its keys and URLs may change.
    ///
    /// The library's own discovery is not used. It compares issuers exactly, but the configured URL
    /// may differ from the issuer by a trailing slash.
    pub async fn discover(config: &OidcConfig, redirect_url: String) -> Result<Self, OidcError> {
        let http = ProviderHttp {
            ca_file: config.server.ca_file.clone(),
        };
        let issuer = config.server.url.as_str().trim_end_matches('/');
        let url = format!("{issuer}/.well-known/openid-configuration");
        let metadata: Metadata =
            serde_json::from_value(http.get(&url, &[]).await?).map_err(OidcError::Metadata)?;
        if metadata.issuer.trim_end_matches('/') != issuer {
            return Err(OidcError::OtherIssuer(metadata.issuer.to_string()));
        }

        // The client needs no keys, because `id_token` verifies the token.
        let client_id = ClientId::new(config.client_id.clone());
        let client = CoreClient::new(client_id, metadata.issuer.clone(), JsonWebKeySet::default())
            .set_client_secret(ClientSecret::new(config.server.secret.clone()))
            .set_auth_type(metadata.auth_type())
            .set_auth_uri(metadata.authorization_endpoint.clone())
            .set_token_uri(metadata.token_endpoint.clone())
            .set_redirect_uri(RedirectUrl::new(redirect_url).map_err(OidcError::RedirectUrl)?);
        Ok(Self {
            config: config.clone(),
            http,
            metadata,
            client,
        })
    }

    /// Returns the URL at which the user signs in to the provider.
    pub fn authorization_url(&self, flow: &Flow) -> Url {
        let state = flow.state();
        let nonce = flow.nonce();
        let challenge = PkceCodeChallenge::from_code_verifier_sha256(&flow.pkce_verifier());
        let (url, _, _) = self
            .client
            .authorize_url(
                CoreAuthenticationFlow::AuthorizationCode,
                || state,
                || nonce,
            )
            .add_scope(Scope::new("email".to_owned()))
            .add_scope(Scope::new("profile".to_owned()))
            .set_pkce_challenge(challenge)
            .url();
        url
    }

    /// Exchanges an authorization code for the verified identity of the user.
    pub async fn identity(&self, flow: &Flow, code: &str) -> Result<ExternalIdentity, OidcError> {
        let tokens = self.exchange_code(flow, code).await?;
        let keys = self.http.get(&self.metadata.jwks_uri, &[]).await?;
        let keys = serde_json::from_value(keys).map_err(OidcError::KeySet)?;
        let token = tokens.id_token().ok_or(OidcError::NoIdToken)?;
        let expected = Expected {
            issuer: self.metadata.issuer.clone(),
            client_id: self.client.client_id().clone(),
            nonce: flow.nonce(),
        };
        let mut claims = id_token::verify(token, &keys, &expected)?;

        if let Err(error) = self.add_user_info(&mut claims, tokens.access_token()).await {
            let error = error.for_log();
            tracing::warn!("the sign-on provider gives no user information: {error}");
        }
        claims.to_identity(&self.metadata.issuer, self.config.account_claim.as_deref())
    }

    async fn exchange_code(&self, flow: &Flow, code: &str) -> Result<CoreTokenResponse, OidcError> {
        let request = self
            .client
            .exchange_code(AuthorizationCode::new(code.to_owned()))
            .set_pkce_verifier(flow.pkce_verifier());
        match request.request_async(&self.http).await {
            Ok(tokens) => Ok(tokens),
            Err(RequestTokenError::Request(error)) => Err(error),
            Err(error) => Err(OidcError::TokenResponse(error.into())),
        }
    }

    /// Adds the claims that many providers give only at their user information endpoint.
    async fn add_user_info(
        &self,
        claims: &mut Claims,
        token: &AccessToken,
    ) -> Result<(), OidcError> {
        let Some(url) = &self.metadata.userinfo_endpoint else {
            return Ok(());
        };
        let headers = [("authorization", format!("Bearer {}", token.secret()))];
        match self.http.get(url, &headers).await? {
            Value::Object(user_info) => claims.merge_user_info(user_info),
            _ => Err(OidcError::OtherSubject),
        }
    }
}
