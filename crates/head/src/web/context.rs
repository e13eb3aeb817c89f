//! What a handler knows about its request: who sent it, in which language, and its parameters.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, PoisonError};

use axum::extract::{FromRequestParts, RawPathParams};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue};
use jiff::Timestamp;
use jiff::civil::Date;
use turno_model::ids::{Digest, User};
use turno_model::problem::{Problem, ProblemKind};
use turno_model::sign_in::{Credential, Session};
use turno_model::text;
use turno_policy::{Action, Caller, Via, people};
use turno_sys::{accounts, random_hex};

use super::api_client::ApiClient;
use super::backend::Backend;
use super::cookies::Cookie;
use super::{Portal, preferences};

/// The header that marks a request from the portal's own script. Its value is the page's key.
const SCRIPT_HEADER: &str = "turno-script";
/// The lifetime of the secret of a browser that has not signed in.
const ANONYMOUS_SECRET_LIFETIME_S: u64 = 24 * 3600;

/// The shared handle that handlers take.
pub type Context = Arc<RequestContext>;

/// One request from a browser.
pub struct RequestContext {
    pub portal: Arc<Portal>,
    /// Calls the API as `user`.
    pub api: ApiClient,
    headers: HeaderMap,
    /// The request's path, without the portal's base path.
    pub path: String,
    path_params: BTreeMap<String, String>,
    pub raw_query: String,
    /// The query's parameters, without empty ones, which a form sends for its unused filters.
    pub query: BTreeMap<String, String>,
    pub client_address: IpAddr,
    /// The value of [`Cookie::Secret`].
    pub browser_secret: String,
    pub session: Option<Session>,
    /// The signed-in user. A newcomer has a session but no user.
    pub user: Option<User>,
    caller: Option<Caller>,
    pub language: String,
    pub theme: Option<String>,
    /// The random key that the page's forms carry, by which a form that arrives twice is recognised.
    /// A page keeps its key while its script reloads parts of it.
    pub page_key: String,
    /// The `Set-Cookie` headers for the response.
    new_cookies: Mutex<Vec<HeaderValue>>,
}

impl RequestContext {
    /// Looks up the request's session. A browser that has no secret yet is given one.
    pub async fn load(portal: Arc<Portal>, mut request: Parts) -> Result<Self, Problem> {
        let backend = &portal.backend;
        let secret = portal.cookies.read(&request.headers, Cookie::Secret);
        let is_new_browser = secret.is_none();
        let session = match &secret {
            Some(secret) => backend.session(secret).await?,
            None => None,
        };
        let user = session
            .as_ref()
            .and_then(|session| backend.user_of(&session.credential));

        let policy = backend.policy();
        let page_key = match request.headers.get(SCRIPT_HEADER).map(HeaderValue::to_str) {
            Some(Ok(key)) => key.to_owned(),
            _ => random_hex::<16>(),
        };
        let caller = user
            .clone()
            .map(|user| policy.caller(user, accounts::own_uid(), Via::Portal, Timestamp::now()));
        let path_params = path_params(&mut request).await;
        let raw_query = request.uri.query().unwrap_or_default().to_owned();

        let mut context = Self {
            api: ApiClient::new(portal.api.clone(), user.clone()),
            path: request.uri.path().to_owned(),
            path_params,
            query: parse_query(&raw_query),
            raw_query,
            client_address: backend.client_address(&request),
            theme: portal.cookies.read(&request.headers, Cookie::Theme),
            headers: request.headers,
            browser_secret: secret.unwrap_or_else(random_hex::<24>),
            session,
            user,
            caller,
            language: String::new(),
            page_key,
            new_cookies: Mutex::default(),
            portal,
        };
        context.language = preferences::choose_language(&context, &policy);
        if is_new_browser {
            let secret = &context.browser_secret;
            context.set_cookie(Cookie::Secret, secret, ANONYMOUS_SECRET_LIFETIME_S);
        }
        Ok(context)
    }

    pub fn backend(&self) -> &Backend {
        &self.portal.backend
    }

    /// Returns the signed-in user's name, or an empty string if there is no user.
    pub fn user_name(&self) -> &str {
        self.user.as_ref().map_or("", |user| &user.name)
    }

    /// Returns the credential of someone who has signed in and has no account.
    pub fn newcomer(&self) -> Option<&Credential> {
        match (&self.user, &self.session) {
            (None, Some(session)) => Some(&session.credential),
            _ => None,
        }
    }

    /// Returns one of the portal's messages in the page's language.
    pub fn translate(&self, id: &str, values: &[(&str, String)]) -> String {
        let translator = self.portal.renderer.catalog.translator([&*self.language]);
        translator.fill(id, values).unwrap_or_else(|| id.to_owned())
    }

    /// Returns whether the user may do `action`.
    ///
    /// This only chooses what a page offers. The API makes the decision that counts.
    pub fn may(&self, action: Action) -> bool {
        self.caller
            .as_ref()
            .is_some_and(|caller| turno_policy::may(caller, action))
    }

    /// Counts a sign-in attempt against the rate limit of the client's address.
    pub fn count_sign_in_attempt(&self) -> Result<(), Problem> {
        self.portal
            .sign_in_attempts
            .try_acquire_for_address(self.client_address)
    }

    /// Returns whether the portal's own script has sent the request.
    pub fn is_from_script(&self) -> bool {
        self.headers.contains_key(SCRIPT_HEADER)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Returns a parameter of the path, or an empty string if it is not valid UTF-8.
    pub fn path_param(&self, name: &str) -> &str {
        self.path_params.get(name).map_or("", String::as_str)
    }

    pub fn query_param(&self, name: &str) -> Option<&str> {
        self.query.get(name).map(String::as_str)
    }

    /// Returns the name and value of each of these parameters that the query has.
    pub fn query_params<'a>(&'a self, names: &[&'a str]) -> Vec<(&'a str, &'a str)> {
        names
            .iter()
            .filter_map(|name| Some((*name, self.query_param(name)?)))
            .collect()
    }

    pub fn path_and_query(&self) -> String {
        if self.raw_query.is_empty() {
            self.path.clone()
        } else {
            format!("{}?{}", self.path, self.raw_query)
        }
    }

    pub fn cookie(&self, cookie: Cookie) -> Option<String> {
        self.portal.cookies.read(&self.headers, cookie)
    }

    /// Makes the response set a cookie.
    pub fn set_cookie(&self, cookie: Cookie, value: &str, lifetime_s: u64) {
        self.add_cookie_headers([self.portal.cookies.header(cookie, value, lifetime_s)]);
    }

    /// Adds `Set-Cookie` headers to the response.
    pub fn add_cookie_headers(&self, headers: impl IntoIterator<Item = HeaderValue>) {
        let mut new_cookies = self
            .new_cookies
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        new_cookies.extend(headers);
    }

    /// Makes the response delete a cookie.
    pub fn remove_cookie(&self, cookie: Cookie) {
        self.set_cookie(cookie, "", 0);
    }

    /// Takes the `Set-Cookie` headers for the response.
    pub fn take_new_cookies(&self) -> Vec<HeaderValue> {
        let mut new_cookies = self
            .new_cookies
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        std::mem::take(&mut new_cookies)
    }

    /// Returns the token that every form carries. Only this browser's own pages can know it.
    pub fn csrf_token(&self) -> String {
        Digest::of(format!("form {}", self.browser_secret).as_bytes()).to_string()
    }

    /// Returns whether the browser says that one of the portal's own pages has made the request.
    pub fn is_same_origin(&self) -> bool {
        self.header("sec-fetch-site") == Some("same-origin")
    }

    /// Refuses a request that has the wrong CSRF token, or that comes from another site.
    pub fn check_csrf_token(&self, token: &str) -> Result<(), Problem> {
        let is_cross_site = self.header("sec-fetch-site").is_some() && !self.is_same_origin();
        // Digests are compared, so that the time taken reveals nothing about the token.
        let is_right = Digest::of(token.as_bytes()) == Digest::of(self.csrf_token().as_bytes());
        if is_cross_site || !is_right {
            let url = self.backend().portal_url()?;
            return Err(ProblemKind::Forbidden.with_detail(format!(
                "this form is from an earlier sign-in or another site, or cookies are off; \
                 open {url} and load the page again"
            )));
        }
        Ok(())
    }

    /// Parses a date or a time in the head's zone. A date alone means the start of that day.
    pub fn parse_time(&self, text: &str) -> Result<Timestamp, Problem> {
        let local = text.parse().map_err(|_| invalid_date(text))?;
        let zone = self.backend().zone();
        zone.to_timestamp(local).map_err(|_| invalid_date(text))
    }

    /// Parses a date, and returns the end of that day in the head's zone.
    pub fn parse_end_of_day(&self, text: &str) -> Result<Timestamp, Problem> {
        people::parse_expiry(text, self.backend().zone()).ok_or_else(|| invalid_date(text))
    }
}

async fn path_params(request: &mut Parts) -> BTreeMap<String, String> {
    let Ok(params) = RawPathParams::from_request_parts(request, &()).await else {
        return BTreeMap::new();
    };
    params
        .iter()
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect()
}

/// Parses a query, trimming its values and leaving out the empty ones.
fn parse_query(query: &str) -> BTreeMap<String, String> {
    url::form_urlencoded::parse(query.as_bytes())
        .map(|(name, value)| (name.into_owned(), value.trim().to_owned()))
        .filter(|(_, value)| !value.is_empty())
        .collect()
}

fn invalid_date(date: &str) -> Problem {
    let date = text::shorten(date, 80);
    if date.parse::<Date>().is_ok_and(|date| date.year() > 0) {
        return ProblemKind::Refused
            .with_detail(format!("{date} is too far ahead; give an earlier date"));
    }
    ProblemKind::Refused.with_detail(format!("{date:?} is no date; write it like 2030-12-31"))
}
