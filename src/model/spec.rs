//! An accepted submission. It never changes, and the tasks of an array share one.
//!
//! These types are stored as JSON: add fields with a default, and rename or remove none.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::array::Array;
use super::bytes::ByteString;
use super::ids::{Digest, JobId, User};
use super::is_default;
use super::request::Request;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    /// The id that the submitter was told.
    pub id: JobId,
    pub owner: User,
    pub name: String,
    pub submitted: Timestamp,
    pub request: Request,
    pub task: Task,
    pub environment: Digest,
    pub submit_dir: ByteString,
    pub submit_host: String,
    /// Whether the job runs again after its node restarts under it.
    pub requeue: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub begin: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub array: Option<Array>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub account: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub comment: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub mail_on: Vec<MailType>,
    /// Empty means the owner.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mail_to: Vec<String>,
}

/// What a step runs, and in which surroundings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub program: Program,
    /// Starts with the program's name as the user gave it.
    pub argv: Vec<ByteString>,
    pub chdir: ByteString,
    pub umask: u32,
    /// Start from the variables of a login, as when the submitter's are not exported.
    #[serde(default, skip_serializing_if = "is_default")]
    pub login_environment: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub streams: Streams,
    #[serde(default, skip_serializing_if = "is_default")]
    pub mounts: Vec<Mount>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub soft_limits: SoftLimits,
}

impl Task {
    /// The folders that the task's guest can write, if it has one.
    pub fn guest_folders(&self) -> Vec<ByteString> {
        let mounted = self.mounts.iter().filter(|mount| !mount.read_only).map(|mount| &mount.host);
        mounted.chain(matches!(self.program, Program::Module(_)).then_some(&self.chdir)).cloned().collect()
    }
}

/// The submitter's `ulimit`s, which a native program gets as far as the node's hard limits allow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SoftLimits {
    pub stack_bytes: Option<u64>,
    pub core_bytes: Option<u64>,
    pub open_files: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Program {
    Script(Digest),
    Module(Digest),
    /// `argv[0]`, looked up on the node.
    Command,
}

pub fn is_wasm(file: &[u8]) -> bool {
    file.starts_with(b"\0asm")
}

/// Files for a task's standard streams: patterns in a [`Spec`], and paths once a node has them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Streams {
    #[serde(skip_serializing_if = "is_default")]
    pub input: Option<ByteString>,
    #[serde(skip_serializing_if = "is_default")]
    pub output: Option<ByteString>,
    /// Without one, errors go where the output goes.
    #[serde(skip_serializing_if = "is_default")]
    pub error: Option<ByteString>,
    #[serde(skip_serializing_if = "is_default")]
    pub append: bool,
    /// The streams that have no file are connected to `srun`.
    #[serde(skip_serializing_if = "is_default")]
    pub attached: bool,
}

impl Streams {
    pub fn error_file(&self) -> Option<&ByteString> {
        self.error.as_ref().or(self.output.as_ref())
    }
}

/// A folder that a WASI guest sees besides its working folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Mount {
    pub host: ByteString,
    pub guest: String,
    #[serde(default)]
    pub read_only: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum MailType {
    Begin,
    End,
    Fail,
    Requeue,
    TimeLimit,
    /// Mail about each task of an array, in place of the array as a whole.
    ArrayTasks,
}
