//! A client of the part of the OCI distribution protocol that reads images.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::rc::Rc;

use reqwest::header::{ACCEPT, LOCATION, RANGE, WWW_AUTHENTICATE};
use reqwest::{Client, Method, Response, StatusCode};
use serde::Deserialize;
use tokio::runtime::Runtime;
use turno_model::image::{DOCKER_HUB, ImageDigest, Reference};
use turno_sys::http_client::{self, is_loopback};
use url::{Origin, Position, Url};

use super::challenge::Challenge;
use super::credentials::{CredentialFiles, Login};
use super::error::FetchError;
use super::listener;
use super::manifest::{self, Documents, Layer};
use crate::limits::DOCUMENT_BYTES_MAX;
use crate::sha256;

const DOCKER_HUB_HOST: &str = "registry-1.docker.io";
const REDIRECTS_MAX: usize = 5;
/// How often a layer's download is continued after its connection has broken.
const RESUMES_MAX: usize = 3;

/// One repository of a registry, as one user sees it.
pub struct Registry {
    runtime: Rc<Runtime>,
    reference: Reference,
    /// The scheme, host and port of the registry.
    base: Url,
    clients: HashMap<Origin, Client>,
    credential_files: CredentialFiles,
    /// The user's login. It is looked for only when the registry asks for one.
    login: Option<Rc<Login>>,
    authorization: Authorization,
}

/// What a request shows to the server that it is addressed to.
#[derive(Clone)]
enum Authorization {
    None,
    Basic(Rc<Login>),
    Bearer(String),
}

/// A token server's answer, which has at least one of the fields.
#[derive(Deserialize)]
struct TokenAnswer {
    token: Option<String>,
    access_token: Option<String>,
}

impl Registry {
    /// Prepares a client, without connecting yet.
    pub fn new(reference: Reference, credential_files: CredentialFiles) -> io::Result<Self> {
        let host = match reference.registry.as_str() {
            DOCKER_HUB => DOCKER_HUB_HOST,
            host => host,
        };
        let url_with = |scheme| Url::parse(&format!("{scheme}://{host}")).map_err(io::Error::other);
        let mut base = url_with("http")?;
        if !is_on_loopback(&base) {
            base = url_with("https")?;
        }

        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        Ok(Self {
            runtime: Rc::new(runtime),
            reference,
            base,
            clients: HashMap::new(),
            credential_files,
            login: None,
            authorization: Authorization::None,
        })
    }

    /// Returns a text that identifies the registry's server, if anything does.
    pub fn origin(&self) -> Option<String> {
        let registry = &self.reference.registry;
        if !is_on_loopback(&self.base) {
            return Some(registry.clone());
        }
        let owner = listener::owner_of_port(self.base.port_or_known_default()?)?;
        Some(format!("{registry} of uid {owner}"))
    }

    /// Returns the digest that the reference has now.
    pub fn resolve(&mut self) -> Result<ImageDigest, FetchError> {
        if let Some(digest) = self.reference.digest {
            return Ok(digest);
        }
        let path = format!("manifests/{}", self.reference.tag.as_deref().unwrap_or(""));

        // A registry that limits pulls usually does not count this request.
        let response = self.request(Method::HEAD, &path, 0)?;
        if response.status() == StatusCode::OK
            && let Some(digest) = header(&response, "docker-content-digest")
            && let Ok(digest) = digest.parse()
        {
            return Ok(digest);
        }
        Ok(sha256::of_bytes(&self.document(&path)?))
    }

    /// Returns whether the registry would give the layer to this user.
    pub fn offers(&mut self, layer: Layer) -> Result<bool, FetchError> {
        let response = self.request(Method::HEAD, &format!("blobs/{}", layer.digest), 0)?;
        Ok(response.status() == StatusCode::OK)
    }

    /// Downloads a layer into `output`.
    pub fn copy(&mut self, layer: Layer, mut output: File) -> Result<(), FetchError> {
        let path = format!("blobs/{}", layer.digest);
        let mut resumes = 0;
        loop {
            let offset = output.stream_position().map_err(FetchError::Write)?;
            let response = self.request(Method::GET, &path, offset)?;
            self.check_status(&response, &path)?;
            if response.status() != StatusCode::PARTIAL_CONTENT {
                output.set_len(0).map_err(FetchError::Write)?;
                output.rewind().map_err(FetchError::Write)?;
            }
            match self.write_body(response, layer, &mut output) {
                Err(FetchError::Connection { .. }) if resumes < RESUMES_MAX => resumes += 1,
                result => return result,
            }
        }
    }

    fn write_body(
        &self,
        mut response: Response,
        layer: Layer,
        output: &mut File,
    ) -> Result<(), FetchError> {
        let mut size = output.stream_position().map_err(FetchError::Write)?;
        while let Some(chunk) = self.next_chunk(&mut response)? {
            size += chunk.as_ref().len() as u64;
            if size > layer.size {
                return Err(FetchError::WrongSize(layer.digest));
            }
            output
                .write_all(chunk.as_ref())
                .map_err(FetchError::Write)?;
        }
        Ok(())
    }

    fn next_chunk(
        &self,
        response: &mut Response,
    ) -> Result<Option<impl AsRef<[u8]> + use<>>, FetchError> {
        let chunk = self.runtime.block_on(response.chunk());
        chunk.map_err(|error| connection_error(response.url(), error))
    }

    /// Downloads a manifest or a configuration.
    fn document(&mut self, path: &str) -> Result<Vec<u8>, FetchError> {
        let response = self.request(Method::GET, path, 0)?;
        self.check_status(&response, path)?;
        self.read_document(response)
    }

    fn read_document(&self, mut response: Response) -> Result<Vec<u8>, FetchError> {
        let mut document = Vec::new();
        while let Some(chunk) = self.next_chunk(&mut response)? {
            document.extend_from_slice(chunk.as_ref());
            if document.len() as u64 > DOCUMENT_BYTES_MAX {
                return Err(FetchError::DocumentTooLarge);
            }
        }
        Ok(document)
    }

    /// Requests a path in the repository from `offset` on, and logs in if the registry asks for it.
    fn request(&mut self, method: Method, path: &str, offset: u64) -> Result<Response, FetchError> {
        let mut url = self.base.clone();
        url.set_path(&format!("/v2/{}/{path}", self.reference.repository));
        let response = self.send(&method, url.clone(), self.authorization.clone(), offset)?;

        // This is how a server that expects TLS answers plain HTTP.
        if response.status() == StatusCode::BAD_REQUEST
            && self.base.scheme() == "http"
            && self.base.set_scheme("https").is_ok()
        {
            return self.request(method, path, offset);
        }

        // A server that the registry has redirected to may not ask for the user's login.
        if response.status() == StatusCode::UNAUTHORIZED
            && response.url().origin() == self.base.origin()
            && let Some(challenge) = challenge_of(&response)
        {
            self.authorization = self.log_in(challenge)?;
            return self.send(&method, url, self.authorization.clone(), offset);
        }
        Ok(response)
    }

    fn log_in(&mut self, challenge: Challenge) -> Result<Authorization, FetchError> {
        self.login = self.credential_files.find(&self.reference)?.map(Rc::new);
        let basic = match &self.login {
            Some(login) => Authorization::Basic(login.clone()),
            None => Authorization::None,
        };
        let Challenge::Bearer { realm, service } = challenge else {
            return Ok(basic);
        };

        let mut url = Url::parse(&realm).map_err(|_| self.fault("names no valid token server"))?;
        let scope = format!("repository:{}:pull", self.reference.repository);
        url.query_pairs_mut()
            .extend_pairs(service.map(|service| ("service", service)))
            .append_pair("scope", &scope);
        let response = self.send(&Method::GET, url, basic, 0)?;
        self.check_status(&response, "token")?;

        let answer = serde_json::from_slice::<TokenAnswer>(&self.read_document(response)?).ok();
        let token = answer.and_then(|answer| answer.token.or(answer.access_token));
        let token = token.ok_or_else(|| self.fault("has a token server that gives no token"))?;
        Ok(Authorization::Bearer(token))
    }

    /// Sends a request and follows redirects. Only the first server gets the authorization.
    fn send(
        &mut self,
        method: &Method,
        mut url: Url,
        mut authorization: Authorization,
        offset: u64,
    ) -> Result<Response, FetchError> {
        for _ in 0..=REDIRECTS_MAX {
            let mut request = self.client(&url)?.request(method.clone(), url.clone());
            request = request.header(ACCEPT, format!("{}, */*", manifest::MEDIA_TYPES));
            if offset > 0 {
                request = request.header(RANGE, format!("bytes={offset}-"));
            }
            request = match &authorization {
                Authorization::None => request,
                Authorization::Basic(login) => {
                    request.basic_auth(&login.name, Some(&login.password))
                }
                Authorization::Bearer(token) => request.bearer_auth(token),
            };
            let sent = self.runtime.block_on(async { request.send().await });
            let response = sent.map_err(|error| connection_error(&url, error))?;
            if !response.status().is_redirection() {
                return Ok(response);
            }

            let next = header(&response, LOCATION.as_str())
                .and_then(|location| url.join(location).ok())
                .ok_or_else(|| self.fault("redirects to no valid address"))?;
            if next.origin() != url.origin() {
                authorization = Authorization::None;
            }
            url = next;
        }
        Err(self.fault("redirects too often"))
    }

    /// Returns the client for a URL's server, if the registry may send the user there.
    fn client(&mut self, url: &Url) -> Result<Client, FetchError> {
        if !may_lead_to(&self.base, url) {
            return Err(self.fault("points to a server without HTTPS, or on this machine"));
        }
        if let Some(client) = self.clients.get(&url.origin()) {
            return Ok(client.clone());
        }
        let client = http_client::client_for(url).map_err(|error| connection_error(url, error))?;
        self.clients.insert(url.origin(), client.clone());
        Ok(client)
    }

    fn check_status(&self, response: &Response, path: &str) -> Result<(), FetchError> {
        let registry = self.reference.registry.clone();
        Err(match response.status() {
            StatusCode::OK | StatusCode::PARTIAL_CONTENT => return Ok(()),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => match &self.login {
                Some(login) => FetchError::LoginRefused {
                    registry,
                    file: login.file.clone(),
                },
                None => FetchError::LoginNeeded { registry },
            },
            StatusCode::NOT_FOUND => FetchError::NotFound {
                registry,
                wanted: match path.strip_prefix("blobs/") {
                    Some(digest) => format!("part {digest} of this image"),
                    None => "such image".to_owned(),
                },
            },
            StatusCode::TOO_MANY_REQUESTS => FetchError::RateLimited { registry },
            status => FetchError::Status { registry, status },
        })
    }

    fn fault(&self, fault: &'static str) -> FetchError {
        let registry = self.reference.registry.clone();
        FetchError::Protocol { registry, fault }
    }
}

impl Documents for Registry {
    fn manifest(&mut self, digest: ImageDigest) -> Result<Vec<u8>, FetchError> {
        self.document(&format!("manifests/{digest}"))
    }

    fn configuration(&mut self, digest: ImageDigest) -> Result<Vec<u8>, FetchError> {
        self.document(&format!("blobs/{digest}"))
    }
}

fn is_on_loopback(url: &Url) -> bool {
    url.host_str().is_some_and(is_loopback)
}

/// Returns whether a registry may send a client to a URL. Only a registry on loopback may point to
/// loopback, and only there is plain HTTP allowed.
fn may_lead_to(registry: &Url, url: &Url) -> bool {
    if is_on_loopback(url) {
        return is_on_loopback(registry);
    }
    url.scheme() == "https"
}

fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

fn challenge_of(response: &Response) -> Option<Challenge> {
    let mut headers = response.headers().get_all(WWW_AUTHENTICATE).iter();
    headers.find_map(|value| Challenge::parse(value.to_str().ok()?))
}

/// Names only the host, since the rest of a redirect's URL often grants access.
fn connection_error(url: &Url, error: impl Into<http_client::Error>) -> FetchError {
    FetchError::Connection {
        host: url[Position::BeforeHost..Position::AfterPort].to_owned(),
        source: error.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_stays_on_loopback() {
        let leads =
            |from: &str, to: &str| may_lead_to(&from.parse().unwrap(), &to.parse().unwrap());
        assert!(leads("https://a.test", "https://b.test"));
        assert!(leads("http://localhost:1", "http://127.0.0.1:2"));
        assert!(!leads("https://a.test", "http://a.test"));
        assert!(!leads("https://a.test", "http://localhost"));
        assert!(!leads("http://localhost:1", "http://a.test"));
    }
}
