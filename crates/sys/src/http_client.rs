//! Connections to the servers that an admin has configured, such as a mailbox, another help desk,
//! a webhook's receiver or an OpenID provider.
//!
//! HTTP requests use the proxy that `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY` select,
//! except for requests to this machine. Plain connections, as for IMAP, never use a proxy.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use hyper::{Method, StatusCode, Uri, header};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, InvalidDnsNameError, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use turno_model::config::Endpoint;
use turno_model::limits::MAIL_BYTES_MAX;
use turno_model::text;
use url::{Position, Url};

/// The time limit of one HTTP request, from connecting to the end of the response.
const REQUEST_TIME_MAX: Duration = Duration::from_secs(60);
/// The largest responses are the attachments of another help desk's tickets.
const RESPONSE_BYTES_MAX: usize = MAIL_BYTES_MAX;

/// A connection, with or without TLS.
pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send + std::fmt::Debug {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send + std::fmt::Debug> Stream for T {}

/// Returns whether `host` is `localhost` or a loopback address.
pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.is_loopback())
}

/// Returns whether traffic to `url` is safe from others: it uses HTTPS or stays on this machine.
pub fn is_private(url: &Url) -> bool {
    url.scheme() == "https" || url.host_str().is_some_and(is_loopback)
}

/// Why a server cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{} holds no certificate in PEM", .0.display())]
    NoCertificate(PathBuf),
    #[error(transparent)]
    TlsSettings(#[from] rustls::Error),
    #[error(transparent)]
    HostName(#[from] InvalidDnsNameError),
    /// The connection, the TLS handshake or the HTTP exchange has failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The TLS handshake has failed on a kind of certificate that only OpenSSL accepts.
    #[error("{advice}")]
    UnsupportedCertificate {
        advice: String,
        #[source]
        cause: io::Error,
    },
    #[error("a path must begin with a slash")]
    RelativePath,
    #[error("it does not answer")]
    Timeout,
    #[error("through the proxy {proxy}")]
    Proxied {
        /// The proxy's URI, without any password.
        proxy: String,
        #[source]
        cause: Box<Error>,
    },
}

impl Error {
    /// Wraps an error that may come from a TLS handshake, with advice if the certificate is at fault.
    fn from_handshake(cause: io::Error) -> Self {
        match certificate_advice(&cause.to_string()) {
            Some(advice) => Self::UnsupportedCertificate { advice, cause },
            None => Self::Io(cause),
        }
    }
}

impl From<reqwest::Error> for Error {
    /// Keeps only the root cause, such as "Connection refused".
    ///
    /// The outer layers add only the URL, whose path may be a secret.
    fn from(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let mut cause: &dyn std::error::Error = &error;
        while let Some(source) = cause.source() {
            cause = source;
        }
        Self::from_handshake(io::Error::other(cause.to_string()))
    }
}

/// Another library's failure to connect. It is displayed as advice if the server's certificate is
/// at fault, and otherwise as its source.
#[derive(Debug, thiserror::Error)]
pub struct ConnectError<E> {
    advice: Option<String>,
    source: E,
}

impl<E: fmt::Display> fmt::Display for ConnectError<E> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.advice {
            Some(advice) => formatter.write_str(advice),
            None => self.source.fmt(formatter),
        }
    }
}

/// Adds advice to another library's error about a certificate that only OpenSSL accepts.
pub fn explain_certificate<E: std::error::Error>(source: E) -> ConnectError<E> {
    let advice = certificate_advice(&text::error_chain(&source));
    ConnectError { advice, source }
}

/// Returns advice if an error is about a kind of certificate that OpenSSL accepts and rustls does not.
///
/// It matches the error's text, because the libraries in between pass the error on only as text.
fn certificate_advice(message: &str) -> Option<String> {
    let flaw = if message.contains("UnsupportedCertVersion") {
        "is of X.509 version 1"
    } else if message.contains("CaUsedAsEndEntity") {
        "is marked as an authority (CA:TRUE)"
    } else {
        return None;
    };
    Some(format!(
        "the server's certificate {flaw}, which turno cannot use; make it again with the extensions \
         `basicConstraints=CA:FALSE` and `subjectAltName=DNS:HOST`, each after -addext of `openssl req -x509`"
    ))
}

/// A server's URL, with the certificate authorities that are trusted for it.
pub struct Server {
    pub url: Url,
    tls: Arc<ClientConfig>,
}

impl Server {
    /// Returns the server of a configured endpoint.
    pub fn new(endpoint: &Endpoint) -> Result<Self, Error> {
        Self::at(&endpoint.url, endpoint.ca_file.as_deref())
    }

    /// Returns the server at `url`, trusting the system's authorities and those in `ca_file`.
    ///
    /// This blocks while it reads the certificates.
    pub fn at(url: &Url, ca_file: Option<&Path>) -> Result<Self, Error> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        if let Some(file) = ca_file {
            let certificates = match CertificateDer::pem_file_iter(file) {
                Ok(certificates) => certificates.flatten().collect(),
                Err(_) => Vec::new(),
            };
            let (added, _ignored) = roots.add_parsable_certificates(certificates);
            if added == 0 {
                return Err(Error::NoCertificate(file.to_owned()));
            }
        }
        Self::trusting(url, roots)
    }

    fn trusting(url: &Url, roots: RootCertStore) -> Result<Self, Error> {
        let tls = ClientConfig::builder_with_provider(crate::tls::provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        Ok(Self {
            url: url.clone(),
            tls: Arc::new(tls),
        })
    }

    /// Returns the host, without the brackets of an IPv6 address.
    pub fn host(&self) -> &str {
        let host = self.url.host_str().unwrap_or_default();
        host.trim_matches(['[', ']'])
    }

    /// Returns the host and port, for messages. The rest of a URL may be a secret.
    pub fn name(&self) -> &str {
        &self.url[Position::BeforeHost..Position::AfterPort]
    }

    /// Opens a connection, with TLS from the start if the URL's scheme ends in `s`.
    pub async fn connect(&self, default_port: u16) -> Result<Box<dyn Stream>, Error> {
        let port = self.url.port_or_known_default().unwrap_or(default_port);
        let stream = TcpStream::connect((self.host(), port)).await?;
        crate::tls::keep_alive(&stream);
        if self.url.scheme().ends_with('s') {
            self.secure(Box::new(stream)).await
        } else {
            Ok(Box::new(stream))
        }
    }

    /// Starts TLS on an open connection to this server.
    pub async fn secure(&self, stream: Box<dyn Stream>) -> Result<Box<dyn Stream>, Error> {
        let name = ServerName::try_from(self.host().to_owned())?;
        let connector = TlsConnector::from(self.tls.clone());
        let secured = connector.connect(name, stream).await;
        Ok(Box::new(secured.map_err(Error::from_handshake)?))
    }

    /// Sends one HTTP request, and returns the status and body of the response.
    ///
    /// `target` is the path with its query. The body is sent as JSON unless `headers` has another
    /// content type. Redirects are not followed, so that data goes only where an admin has sent it.
    pub async fn call(
        &self,
        method: Method,
        target: &str,
        headers: &[(&str, String)],
        body: Vec<u8>,
    ) -> Result<(StatusCode, Vec<u8>), Error> {
        self.call_via(&Matcher::from_env(), method, target, headers, body)
            .await
    }

    /// Does the work of [`Self::call`], with the given proxy settings.
    async fn call_via(
        &self,
        proxies: &Matcher,
        method: Method,
        target: &str,
        headers: &[(&str, String)],
        body: Vec<u8>,
    ) -> Result<(StatusCode, Vec<u8>), Error> {
        if !target.starts_with('/') {
            return Err(Error::RelativePath);
        }
        let proxy = self.choose_proxy(proxies);
        let client = self.http_client(proxy.as_ref())?;

        let mut request = client.request(method, self.origin() + target);
        for (name, value) in headers {
            request = request.header(*name, value);
        }
        let has_content_type = headers
            .iter()
            .any(|(name, _)| header::CONTENT_TYPE == *name);
        if !has_content_type {
            request = request.header(header::CONTENT_TYPE, "application/json");
        }

        let exchange = async {
            let response = request.body(body).send().await?;
            Ok((response.status(), read_body(response).await))
        };
        let result = tokio::time::timeout(REQUEST_TIME_MAX, exchange)
            .await
            .unwrap_or(Err(Error::Timeout));
        match (result, proxy) {
            (Err(cause), Some(proxy)) => Err(Error::Proxied {
                proxy: proxy.uri().to_string(),
                cause: Box::new(cause),
            }),
            (result, _) => result,
        }
    }

    /// Returns the scheme, host and port. It omits any user name and password in the URL, which
    /// reqwest would send.
    fn origin(&self) -> String {
        format!("{}://{}", self.url.scheme(), self.name())
    }

    /// Returns the proxy for this server, if it has one.
    ///
    /// A server on this machine never has one. Secrets go to it without TLS, and to a proxy its
    /// address would mean another machine.
    fn choose_proxy(&self, proxies: &Matcher) -> Option<Intercept> {
        let is_local = match self.host().parse::<IpAddr>() {
            Ok(address) => address.to_canonical().is_loopback(),
            Err(_) => self.host().trim_end_matches('.').rsplit('.').next() == Some("localhost"),
        };
        if is_local {
            return None;
        }
        proxies.intercept(&self.origin().parse::<Uri>().ok()?)
    }

    /// Builds a client for one request. That is cheap, because the TLS settings are ready.
    fn http_client(&self, proxy: Option<&Intercept>) -> reqwest::Result<reqwest::Client> {
        let mut builder = reqwest::Client::builder()
            .tls_backend_preconfigured(ClientConfig::clone(&self.tls))
            .redirect(reqwest::redirect::Policy::none())
            .user_agent("turno")
            // reqwest's default would end a stalled request before `REQUEST_TIME_MAX`.
            .tcp_user_timeout(None)
            // Otherwise reqwest would read the proxy variables itself, for loopback too.
            .no_proxy();
        if let Some(intercept) = proxy {
            let mut proxy = reqwest::Proxy::all(intercept.uri().to_string())?;
            if let Some(credentials) = intercept.basic_auth() {
                proxy = proxy.custom_http_auth(credentials.clone());
            }
            builder = builder.proxy(proxy);
        }
        builder.build()
    }
}

/// Returns a client for the server at `url` alone, for a caller that streams responses. It has no
/// time limits and follows no redirects.
///
/// For HTTPS, this blocks while it reads the system's certificates.
pub fn client_for(url: &Url) -> Result<reqwest::Client, Error> {
    let server = match url.scheme() {
        "https" => Server::at(url, None)?,
        _ => Server::trusting(url, RootCertStore::empty())?,
    };
    let proxy = server.choose_proxy(&Matcher::from_env());
    Ok(server.http_client(proxy.as_ref())?)
}

/// Reads a response's body until it ends, breaks or would exceed the size limit.
///
/// A break is not an error, because many servers close TLS without `close_notify`. The status is
/// still valid then, and truncated JSON fails to parse.
async fn read_body(mut response: reqwest::Response) -> Vec<u8> {
    let mut body = Vec::new();
    while let Ok(Some(chunk)) = response.chunk().await {
        if body.len() + chunk.len() > RESPONSE_BYTES_MAX {
            break;
        }
        body.extend_from_slice(&chunk);
    }
    body
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddr;

    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
    use tokio::net::TcpListener;
    use tokio::task::JoinHandle;

    use super::*;

    const OK: &str = "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nhi";

    /// Answers one request on a loopback port. The task returns the request's line and headers.
    async fn mock(response: impl Into<String>) -> (SocketAddr, JoinHandle<String>) {
        let response = response.into();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let task = tokio::spawn(async move {
            let mut stream = BufReader::new(listener.accept().await.unwrap().0);
            let mut request = String::new();
            while !request.ends_with("\r\n\r\n") {
                assert_ne!(stream.read_line(&mut request).await.unwrap(), 0);
            }
            _ = stream.write_all(response.as_bytes()).await;
            request.to_lowercase()
        });
        (address, task)
    }

    fn server(url: &str) -> Server {
        Server::at(&url.parse().unwrap(), None).unwrap()
    }

    fn proxy_at(address: SocketAddr) -> Matcher {
        Matcher::builder()
            .all(format!("http://ann:hunter2@{address}"))
            .no("direct.invalid")
            .build_lossy()
    }

    async fn get(url: &str, proxies: &Matcher) -> Result<(StatusCode, Vec<u8>), Error> {
        server(url)
            .call_via(proxies, Method::GET, "/secret?a=b", &[], Vec::new())
            .await
    }

    #[tokio::test]
    async fn a_request_to_another_machine_goes_through_the_proxy() {
        let (proxy, request) = mock(OK).await;

        let response = get("http://desk.invalid", &proxy_at(proxy)).await.unwrap();

        assert_eq!(response, (StatusCode::OK, b"hi".to_vec()));
        let request = request.await.unwrap();
        assert!(request.starts_with("get http://desk.invalid/secret?a=b "));
        assert!(request.contains("proxy-authorization: basic "));
    }

    #[tokio::test]
    async fn https_uses_a_tunnel_and_its_failure_reveals_no_secret() {
        let (proxy, request) = mock("HTTP/1.1 403 Forbidden\r\n\r\n").await;

        let error = get("https://desk.invalid", &proxy_at(proxy)).await;

        let request = request.await.unwrap();
        assert!(request.starts_with("connect desk.invalid:443 "));
        assert!(request.contains("proxy-authorization: basic "));
        let error = text::error_chain(&error.unwrap_err());
        assert!(error.contains(&proxy.to_string()), "{error}");
        assert!(!error.contains("secret") && !error.contains("hunter2"));
    }

    #[tokio::test]
    async fn loopback_and_exempt_hosts_bypass_the_proxy() {
        let (proxy, proxied) = mock(OK).await;
        let (local, request) = mock(OK).await;
        let proxies = proxy_at(proxy);

        get(&format!("http://user:password@{local}"), &proxies)
            .await
            .unwrap();

        assert!(!proxied.is_finished());
        let request = request.await.unwrap();
        assert!(request.starts_with("get /secret?a=b "));
        assert!(!request.contains("authorization"));
        for host in ["localhost", "[::1]", "[::ffff:127.0.0.1]", "direct.invalid"] {
            let proxy = server(&format!("https://{host}")).choose_proxy(&proxies);
            assert!(proxy.is_none(), "{host}");
        }
    }

    #[tokio::test]
    async fn a_redirect_is_not_followed() {
        let (local, _) = mock("HTTP/1.1 302 Found\r\nlocation: /other\r\n\r\n").await;
        let no_proxies = Matcher::builder().build_lossy();

        let (status, _) = get(&format!("http://{local}"), &no_proxies).await.unwrap();

        assert_eq!(status, StatusCode::FOUND);
    }

    #[tokio::test]
    async fn a_long_response_is_cut_at_the_limit() {
        let body = "x".repeat(RESPONSE_BYTES_MAX + 1);
        let (local, _) = mock(format!("HTTP/1.1 200 OK\r\n\r\n{body}")).await;
        let no_proxies = Matcher::builder().build_lossy();

        let (status, body) = get(&format!("http://{local}"), &no_proxies).await.unwrap();

        assert_eq!(status, StatusCode::OK);
        assert!((1..=RESPONSE_BYTES_MAX).contains(&body.len()));
    }
}
