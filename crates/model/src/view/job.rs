//! A job, as the API shows it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::accounting::{Estimate, Priority};
use crate::array::Indices;
use crate::bytes::ByteString;
use crate::health::GpuUse;
use crate::ids::{JobId, JobSelector, NodeName, PartitionName, Uid};
use crate::image::{ImagePull, PinnedImage};
use crate::interned::Interned;
use crate::is_default;
use crate::job::{Reason, StateName};
use crate::macros::impl_variant_name;
use crate::outcome::{Ending, OutputFault, Usage};
use crate::request::{NodeShare, Request};
use crate::shards::GpuShare;
use crate::spec::{MailType, Mount};
use crate::task_usage::TaskStats;

/// A job, as the API shows it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct JobView {
    pub id: JobId,
    pub name: String,
    /// The owner's name.
    pub user: String,
    pub uid: Uid,
    pub state: StateName,
    /// Why the job waits, or `NodeDown` for a running job whose node is out of contact.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: Option<Reason>,
    /// Why the job ended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ending: Option<Ending>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub exit_code: Option<u8>,
    /// The signal that ended the job.
    #[serde(default, skip_serializing_if = "is_default")]
    pub signal: Option<u8>,
    /// The user who cancelled the job.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cancelled_by: Option<String>,
    /// Set if output may be missing, because there was no space to write it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub output_fault: Option<OutputFault>,
    /// The account that the job named, or else the one that is charged.
    #[serde(default, skip_serializing_if = "is_default")]
    pub account: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub array: Option<ArrayView>,
    pub request: Request,
    /// The partition in which the job runs or ran.
    #[serde(default, skip_serializing_if = "is_default")]
    pub partition: Option<PartitionName>,
    /// The job's part of each node on which it runs or ran.
    #[serde(default, skip_serializing_if = "is_default")]
    pub shares: Vec<NodeShare>,
    /// The time limit. Absent if there is none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub time_limit_s: Option<u64>,
    /// How long the job has run.
    pub elapsed_s: u64,
    /// How long it has been suspended. That time is not part of `elapsed_s`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspended_s: u64,
    /// What is added to its time limit for the images that were pulled while it ran.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pull_credit_s: u64,
    /// When it was suspended, while it is.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub suspended_since: Option<Timestamp>,
    #[schema(value_type = String, format = DateTime)]
    pub submitted: Timestamp,
    /// The earliest start that was requested.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub begin: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "is_default")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub started: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "is_default")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub ended: Option<Timestamp>,
    /// The time from which it could have run. Absent while a hold or a dependency keeps it waiting.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub eligible: Option<Timestamp>,
    /// The conditions of its dependency that are not met yet.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dependency: Option<String>,
    /// What is subtracted from its priority.
    #[serde(default, skip_serializing_if = "is_default")]
    pub nice: i32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub qos: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub reservation: Option<String>,
    /// Its priority in each of its partitions, while it waits.
    #[serde(default, skip_serializing_if = "is_default")]
    pub priorities: Vec<Priority>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub estimate: Option<Estimate>,
    /// What each second of it adds to its owner's usage.
    #[serde(default, skip_serializing_if = "is_default")]
    pub billing: f64,
    /// What `billing` would be if it held the least that it asks for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub billing_requested: f64,
    /// The CPU time and memory of its script or main program, once it has ended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub usage: Option<Usage>,
    /// More figures of its script or main program, once it has ended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub task_usage: Option<Box<TaskStats>>,
    /// How it has used its GPUs, once they have been sampled.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gpu_use: Option<Box<GpuUse>>,
    /// How many steps `srun` has started inside it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub steps: u32,
    /// The CPU time and memory of the steps that have ended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub steps_usage: Usage,
    /// The highest status among the steps that have ended: the exit code times 256, plus the
    /// signal.
    #[serde(default, skip_serializing_if = "is_default")]
    pub steps_status: u16,
    /// Whether it runs only steps, like a job of `salloc`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allocation_only: bool,
    /// Whether it was created by `srun` or `salloc`, and ends with that command.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attached: bool,
    /// The runs after which it went back to the queue.
    #[serde(default, skip_serializing_if = "is_default")]
    pub earlier_runs: Vec<EarlierRun>,
    /// Whether it may run again, as after a preemption or a restart of its node.
    pub requeue: bool,
    /// How often it went back to the queue after its program had begun.
    pub restarts: u32,
    pub runtime: Runtime,
    /// Whether it runs native programs in the sandbox.
    #[serde(default, skip_serializing_if = "is_default")]
    pub contained: bool,
    /// The app that it runs, if it is one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub app: Option<String>,
    /// The fields that only the job's owner and admins may see.
    #[serde(default, skip_serializing_if = "is_default")]
    pub details: Option<JobDetails>,
}

impl JobView {
    /// Returns the id that users see, like `12`, `12_3` or `12_[4-9]`.
    pub fn label(&self) -> JobSelector {
        label(self.id, self.array.as_ref())
    }

    /// Returns the nodes on which the job runs or ran.
    pub fn nodes(&self) -> impl Iterator<Item = &NodeName> {
        self.shares.iter().map(|share| &share.node)
    }

    /// Returns the highest priority in any of the job's partitions.
    pub fn priority(&self) -> Option<i64> {
        self.priorities.iter().map(|priority| priority.total).max()
    }

    /// Returns the usage of the job including its steps, once it has ended.
    pub fn total_usage(&self) -> Option<Usage> {
        self.usage.map(|usage| usage.plus(self.steps_usage))
    }

    /// Returns the job's part of a GPU on its first node, once it has started with one.
    pub fn gpu_share(&self) -> Option<GpuShare> {
        self.shares.first()?.gpu_share
    }

    /// Returns the resources that the job holds. Before it starts, returns the least that it will
    /// hold.
    pub fn size(&self) -> JobSize {
        let request = &self.request;
        let shares = &self.shares;
        if shares.is_empty() {
            return JobSize {
                nodes: request.nodes_min(),
                tasks: request.tasks_min(),
                cpus: request.cpus_min(),
                gpus: request.gpus_min(),
                memory_mib: request.memory_mib_min(),
            };
        }
        JobSize {
            nodes: shares.len() as u32,
            tasks: shares.iter().map(|share| share.tasks).sum(),
            cpus: shares.iter().map(|share| share.cpus).sum(),
            gpus: shares
                .iter()
                .map(|share| share.whole_gpus().len() as u32)
                .sum(),
            memory_mib: shares.iter().map(|share| share.memory_mib).sum(),
        }
    }
}

/// Returns the id that users see, like `12`, `12_3` or `12_[4-9]`.
pub fn label(id: JobId, array: Option<&ArrayView>) -> JobSelector {
    match array {
        Some(array) => JobSelector {
            id: array.id,
            tasks: Some(array.tasks.clone()),
        },
        None => id.into(),
    }
}

/// A job's resources on all its nodes together.
pub struct JobSize {
    pub nodes: u32,
    pub tasks: u32,
    pub cpus: u32,
    /// The whole GPUs. A part of a GPU is not counted.
    pub gpus: u32,
    pub memory_mib: u64,
}

/// A run after which the job went back to the queue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct EarlierRun {
    /// The number by which its steps can be asked for.
    #[serde(default)]
    pub run: u32,
    pub state: StateName,
    pub partition: PartitionName,
    pub shares: Vec<NodeShare>,
    #[schema(value_type = String, format = DateTime)]
    pub started: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub ended: Timestamp,
    /// How long it was suspended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspended_s: u64,
    /// The CPU time and memory of its script or main program.
    #[serde(default, skip_serializing_if = "is_default")]
    pub usage: Option<Usage>,
    /// The CPU time and memory of its steps.
    #[serde(default, skip_serializing_if = "is_default")]
    pub steps_usage: Usage,
    /// What went wrong. Only those who may read the job's details see it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cause: Option<String>,
}

/// Whether a job runs a native program or a WASI module.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Runtime {
    Native,
    Wasi,
}
impl_variant_name!(Runtime);

/// The array that a job belongs to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ArrayView {
    /// The array's id.
    pub id: JobId,
    /// The tasks that this job stands for: one index, or all that have not started.
    #[schema(value_type = String)]
    pub tasks: Indices,
    /// The most tasks that may run at once. Null means no limit.
    pub running_max: Option<u32>,
}

/// The private fields of a job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct JobDetails {
    /// The program's name and arguments.
    #[schema(value_type = Vec<ByteString>)]
    pub argv: Interned<Vec<ByteString>>,
    /// Whether it builds its program from C or C++ sources, which are then part of its script.
    #[serde(default, skip_serializing_if = "is_default")]
    pub builds_sources: bool,
    /// The working directory.
    pub chdir: ByteString,
    /// The machine from which the job was submitted.
    #[serde(skip_serializing_if = "is_default")]
    pub submit_host: String,
    /// The file for standard input.
    #[serde(skip_serializing_if = "is_default")]
    pub input: Option<ByteString>,
    /// The file for standard output.
    #[serde(skip_serializing_if = "is_default")]
    pub output: Option<ByteString>,
    /// The file for standard error.
    #[serde(skip_serializing_if = "is_default")]
    pub error: Option<ByteString>,
    /// For several pending tasks of an array, the three files have 4294967294 in place of the
    /// index. These are the digits to which each pads the real one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub index_widths: [usize; 3],
    /// The node's directories and files that a WASI guest, a contained job or a job in an image
    /// sees.
    #[serde(skip_serializing_if = "is_default")]
    pub mounts: Vec<Mount>,
    /// The full name of the image that it runs in.
    #[serde(skip_serializing_if = "is_default")]
    pub container_image: Option<String>,
    /// The directory in the image where its program starts, if that is not `chdir`.
    #[serde(skip_serializing_if = "is_default")]
    pub container_workdir: Option<ByteString>,
    /// Whether its owner's home directory is mounted in the image.
    #[serde(skip_serializing_if = "is_default")]
    pub container_mount_home: bool,
    /// The digests of its image and of its steps' images. The tasks of an array share them.
    #[serde(skip_serializing_if = "is_default")]
    pub images: Vec<PinnedImage>,
    /// The pulls that it waits for, by node and step. At most 16 are listed.
    #[serde(skip_serializing_if = "is_default")]
    pub image_pulls: Vec<ImagePull>,
    #[serde(skip_serializing_if = "is_default")]
    pub comment: Option<String>,
    /// The command line that submitted it, if a command did.
    #[serde(skip_serializing_if = "is_default")]
    pub submit_line: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub mail_on: Vec<MailType>,
    #[serde(skip_serializing_if = "is_default")]
    pub mail_to: Vec<String>,
    /// What went wrong, if the exit code does not show it.
    #[serde(skip_serializing_if = "is_default")]
    pub cause: Option<String>,
}

/// One page of jobs.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct JobPage {
    /// The jobs, sorted by id in the requested order. A page may be short or empty, and still have
    /// a next page.
    pub jobs: Vec<JobView>,
    /// The `after` of the next page, or null on the last.
    pub next: Option<JobId>,
}
