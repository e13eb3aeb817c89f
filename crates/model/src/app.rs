//! Apps: web servers such as JupyterLab, which run as jobs and which the head proxies.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::accounting::Explanation;
use crate::bytes::ByteString;
use crate::ids::Digest;
use crate::is_default;
use crate::limits::KIB;
use crate::plot::Sample;
use crate::submission::Submission;
use crate::view::JobView;

/// The name of the socket in a job's `$TMPDIR` at which an app listens, unless it has a port.
pub const SOCKET_NAME: &str = "app.sock";

/// How many bytes each relay of a connection to a job holds, in each direction.
pub const RELAY_BUFFER_BYTES: usize = 128 * KIB;

/// The cause with which an idle app is cancelled.
pub const IDLE_CAUSE: &str = "the app was idle for too long";

/// Returns whether this can follow an origin in a URL, with all special characters encoded.
pub fn is_url_path(text: &str) -> bool {
    let is_ascii = text.bytes().all(|byte| byte.is_ascii_graphic());
    text.starts_with('/') && is_ascii && text.len() <= 8 * KIB
}

/// Where a server in a job listens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum JobPort {
    /// A TCP port on the job's loopback interface.
    Tcp(u16),
    /// The Unix socket [`SOCKET_NAME`].
    AppSocket,
}

/// What makes a job an app. It is stored with the job, so a change of the catalogue does not affect
/// the apps that have been submitted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AppSpec {
    /// The app's name in the catalogue.
    pub name: String,
    pub title: String,
    pub port: JobPort,
    /// The path that a browser opens first.
    pub path: String,
}

/// The apps that a site offers.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct AppCatalog {
    pub apps: Vec<AppOffer>,
    /// Whether the site has given apps an address. Without one, only `turno forward` reaches them.
    pub has_origin: bool,
    /// How long an app may be idle before it is stopped. Absent if it never is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub idle_stop_s: Option<u64>,
}

/// One app that can be started.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct AppOffer {
    /// Like `jupyter`.
    pub name: String,
    /// Like `JupyterLab`.
    pub title: String,
    pub description: String,
    /// Whether it can have a network. An app that listens on a TCP port cannot.
    pub may_use_network: bool,
}

/// A request to start an app.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AppRequest {
    /// The app's name in the catalogue.
    pub app: String,
    /// The directory of a virtual environment or a conda environment, or the name of a conda
    /// environment. A relative path starts at the working directory, and `~/` at the home.
    #[serde(default, skip_serializing_if = "is_default")]
    pub environment: Option<ByteString>,
    /// The job's options, such as its size, `container_image` and `chdir`. It names no program, and
    /// its `args` go to the app.
    #[serde(default)]
    pub job: Submission,
}

/// How far an app has come.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum AppState {
    /// Its job waits in the queue.
    Waiting,
    /// Its job runs, and it does not listen yet.
    Starting,
    /// It can be opened.
    Ready,
    /// Its job is suspended, or its node is out of contact.
    Unreachable,
    /// Its job is being stopped.
    Stopping,
    /// It was stopped, has reached its time limit, or has exited with status 0.
    Stopped,
    /// Its job has ended in any other way.
    Failed,
}

/// An app that has been started.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct AppView {
    /// The app's name in the catalogue.
    pub app: String,
    pub title: String,
    pub state: AppState,
    pub job: JobView,
    /// Why it waits, cannot be reached, or has ended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub explanation: Option<Explanation>,
    /// The end of its log, while it starts and after it has ended by itself.
    #[serde(default, skip_serializing_if = "is_default")]
    pub log: Option<String>,
    /// The time until its limit, while it runs and has one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub time_left_s: Option<u64>,
    /// What it uses at the moment.
    #[serde(default, skip_serializing_if = "is_default")]
    pub usage: Option<Sample>,
    /// Set once its owner has been warned that it is idle.
    #[serde(default, skip_serializing_if = "is_default")]
    pub idle: Option<IdleWarning>,
}

/// How long an app has been idle, and when it is stopped for that.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct IdleWarning {
    pub idle_s: u64,
    pub stops_in_s: u64,
}

/// A request for a link that opens an app in a browser.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AppLinkRequest {
    /// The path and query to open in the app, in place of its first page.
    #[serde(skip_serializing_if = "is_default")]
    pub path: Option<String>,
    /// For the portal: the digest of its session's secret. The browser's access to the app ends
    /// with that session.
    #[serde(skip_serializing_if = "is_default")]
    #[schema(value_type = Option<String>)]
    pub session: Option<Digest>,
}

/// A link that opens an app in a browser. It works once.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct AppLink {
    pub url: String,
    /// How long it can be used.
    pub valid_s: u64,
}

/// A request for more time for a running app.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AppExtension {
    /// The app's new time limit, counted from its start. A repeated request therefore adds nothing.
    pub time_limit_s: u64,
}
