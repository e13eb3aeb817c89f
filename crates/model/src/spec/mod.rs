//! The description of a job, once its submission has been accepted.
//!
//! These types are stored as JSON: give a new field a default, and never change or remove a
//! serialised name.

mod mail_type;
mod streams;
mod task;
mod view;

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::mail_type::MailType;
pub use self::streams::{KeepEarlier, OpenMode, Streams};
pub use self::task::{Mount, Program, SoftLimits, Task, is_wasm};
pub use self::view::View;
use crate::app::AppSpec;
use crate::array::Array;
use crate::binding::{GpuBind, SocketOrder};
use crate::bytes::ByteString;
use crate::dependency::Dependency;
use crate::ids::{Digest, JobId, User};
use crate::interned::{Interned, Interner};
use crate::is_default;
use crate::request::Request;

/// An accepted submission. The tasks of an array share one, and an update gives a job a new one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    /// The id that was returned to the submitter. For an array, it is the array's id.
    pub id: JobId,
    pub owner: User,
    pub name: String,
    pub submitted: Timestamp,
    pub request: Interned<Request>,
    pub task: Task,
    /// The digest of the job's environment variables, which are stored separately.
    pub environment: Digest,
    pub submit_dir: Interned<ByteString>,
    pub submit_host: Interned<String>,
    /// The command line that submitted the job, if a command did.
    #[serde(default, skip_serializing_if = "is_default")]
    pub submit_line: Option<Interned<String>>,
    /// Whether the job may run again, as after a preemption or a restart of its node.
    pub requeue: bool,
    /// The earliest time at which the job may start.
    #[serde(default, skip_serializing_if = "is_default")]
    pub begin: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub array: Option<Array>,
    /// The account that the submitter named.
    #[serde(default, skip_serializing_if = "is_default")]
    pub account: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub comment: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub mail_on: Vec<MailType>,
    /// The recipients of the job's mail. If empty, mail goes to the owner.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mail_to: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub dependency: Option<Box<Dependency>>,
    /// Whether the job is cancelled if its dependency can never be met.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cancel_if_unsatisfiable: bool,
    /// What is subtracted from the job's priority.
    #[serde(default, skip_serializing_if = "is_default")]
    pub nice: i32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub qos: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub reservation: Option<String>,
    /// Whether the job may use its reservation although its owner is not on the reservation's list.
    #[serde(default, skip_serializing_if = "is_default")]
    pub admitted_by_admin: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub warning: Option<Warning>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub isolation: Isolation,
    /// The default of [`crate::step::StepIo::plane`] for the job's steps.
    #[serde(default, skip_serializing_if = "is_default")]
    pub plane: u32,
    /// The job's other defaults for its steps, if it has any.
    #[serde(default, skip_serializing_if = "is_default")]
    pub step_defaults: Option<Box<StepDefaults>>,
    /// The contained job that submitted this one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub parent: Option<JobId>,
    /// Set if the job is an app.
    #[serde(default, skip_serializing_if = "is_default")]
    pub app: Option<Box<AppSpec>>,
    /// Whether the job has been changed since it was submitted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub updated: bool,
}

impl Spec {
    /// Returns a spec that has the default for every other option.
    pub fn new(owner: User, request: Request, task: Task) -> Self {
        Self {
            id: JobId::default(),
            owner,
            name: String::new(),
            submitted: Timestamp::UNIX_EPOCH,
            request: request.into(),
            submit_dir: task.chdir.clone().into(),
            task,
            environment: Digest::of(b""),
            submit_host: Interned::default(),
            requeue: true,
            begin: None,
            array: None,
            account: None,
            comment: None,
            mail_on: Vec::new(),
            mail_to: Vec::new(),
            dependency: None,
            cancel_if_unsatisfiable: false,
            nice: 0,
            qos: None,
            reservation: None,
            admitted_by_admin: false,
            warning: None,
            isolation: Isolation::default(),
            plane: 0,
            step_defaults: None,
            submit_line: None,
            parent: None,
            app: None,
            updated: false,
        }
    }
}

/// The options that a job's steps get unless they have their own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StepDefaults {
    pub socket_order: Option<SocketOrder>,
    pub pack: Option<bool>,
    pub gpu_bind: Option<GpuBind>,
}

/// Lets the specs of a long queue share the values that they have in common.
#[derive(Default)]
pub struct SpecInterner {
    requests: Interner<Request>,

    directories: Interner<ByteString>,
    hosts: Interner<String>,
    submit_lines: Interner<String>,
}

impl SpecInterner {
    /// Replaces the spec's common values with shared copies, and returns it ready to be stored in a
    /// job.
    pub fn intern(&mut self, mut spec: Spec) -> Arc<Spec> {
        self.requests.intern(&mut spec.request);
        self.directories.intern(&mut spec.submit_dir);
        self.hosts.intern(&mut spec.submit_host);
        if let Some(line) = &mut spec.submit_line {
            self.submit_lines.intern(line);
        }
        spec.task.argv.shrink_to_fit();
        Arc::new(spec)
    }
}

/// What a native job is isolated from, besides other jobs' resources.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Isolation {
    /// Whether it has its own `/tmp`, `/dev/shm` and System V objects.
    pub private_tmp: bool,
    /// Whether its only network is a loopback interface of its own.
    pub no_network: bool,
}

impl Isolation {
    /// Returns the isolation that has the restrictions of both.
    pub fn union(self, other: Self) -> Self {
        Self {
            private_tmp: self.private_tmp || other.private_tmp,
            no_network: self.no_network || other.no_network,
        }
    }
}

/// A signal that a job gets before its time limit, and before it is preempted.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Warning {
    /// The signal's number.
    pub signal: u8,
    /// How long before the time limit it is sent.
    pub before_s: u32,
    /// Whether only the batch script gets it, instead of the steps that `srun` started.
    #[serde(default)]
    pub to_script: bool,
}

impl Warning {
    /// Returns how long after the start of a run with this limit the signal is due. A signal that
    /// would be due by the start is sent halfway instead.
    pub fn after_ms(self, limit_s: u64) -> u64 {
        let before_s = u64::from(self.before_s);
        if before_s < limit_s {
            (limit_s - before_s) * 1000
        } else {
            limit_s * 500
        }
    }
}
