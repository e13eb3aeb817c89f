//! The request bodies with which clients submit, change and cancel jobs, drain nodes and create
//! tokens.

mod filter;
mod node_change;
mod rerun;
mod source;
mod token;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::filter::{Cancellation, JobFilter, SignalScope};
pub use self::node_change::{NodeAction, NodeChange};
pub use self::rerun::{RerunRequest, TaskChoice};
pub use self::source::{BUILD_FAILED_CODE, SourceFile, SourceKind, is_runnable, is_source_program};
pub use self::token::TokenRequest;
use crate::array::Array;
use crate::binding::{CpuBind, GpuBind, SocketOrder};
use crate::bytes::ByteString;
use crate::constraint::Constraint;
use crate::dependency::Dependency;
use crate::environment::Variables;
use crate::ids::{Digest, NodeName, PartitionName};
use crate::request::{Amounts, Gpus, Memory, NodeChoice, NodeCount};
use crate::spec::{MailType, Mount, SoftLimits, Warning};
use crate::step::{Mpi, StepIo, WindowSize};
use crate::task_setup::{RankProgram, TaskSetup, X11Forwarding};

/// Declares a struct with every field wrapped in `Option`. With `merged`, the struct also gets
/// `or`.
macro_rules! all_optional {
    ($(#[$meta:meta])* pub struct $name:ident { $($(#[$field_meta:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$meta])*
        pub struct $name {
            $($(#[$field_meta])* #[serde(skip_serializing_if = "Option::is_none")] pub $field: Option<$type>,)*
        }
    };
    (merged $(#[$meta:meta])* pub struct $name:ident { $($(#[$field_meta:meta])* $field:ident: $type:ty,)* }) => {
        all_optional! { $(#[$meta])* pub struct $name { $($(#[$field_meta])* $field: $type,)* } }

        impl $name {
            /// Returns this value with its unset fields taken from `fallback`.
            pub fn or(self, fallback: Self) -> Self {
                Self { $($field: self.$field.or(fallback.$field),)* }
            }
        }
    };
}

/// Declares `Resources`, and a `Submission` that has its fields as well.
///
/// The API lists those fields directly in a submission. `#[serde(flatten)]` would do that too, but
/// it cannot refuse a misspelt field by name.
macro_rules! submission_and_resources {
    (
        $(#[$resources_meta:meta])*
        pub struct Resources { $($(#[$resource_meta:meta])* $resource:ident: $type:ty,)* }
        $(#[$submission_meta:meta])*
        pub struct Submission { $($other_fields:tt)* }
    ) => {
        all_optional! {
            merged $(#[$resources_meta])*
            pub struct Resources { $($(#[$resource_meta])* $resource: $type,)* }
        }
        all_optional! {
            merged $(#[$submission_meta])*
            pub struct Submission { $($other_fields)* $($(#[$resource_meta])* $resource: $type,)* }
        }

        impl Submission {
            /// Removes the resources from the submission, and returns them.
            pub fn take_resources(&mut self) -> Resources {
                Resources { $($resource: self.$resource.take(),)* }
            }
        }

        impl From<Resources> for Submission {
            fn from(resources: Resources) -> Self {
                Self { $($resource: resources.$resource,)* ..Self::default() }
            }
        }
    };
}

submission_and_resources! {
    /// The resources that a job or a step requests, before defaults are filled in.
    ///
    /// To add a resource, add a field here and in `Request`. The compiler then points at the two
    /// conversions in `resources.rs`.
    #[derive(Clone, Debug, Default, Serialize, ToSchema)]
    pub struct Resources {
        /// The partitions that the job may use. It runs in the one that can start it first.
        partitions: Vec<PartitionName>,
        /// The time limit, or 0 for no limit.
        time_limit_s: u64,
        nodes: NodeCount,
        tasks: u32,
        tasks_per_node: u32,
        cpus_per_task: u32,
        cpus_per_gpu: u32,
        /// The fewest CPUs that the job needs on each node.
        cpus_per_node_min: u32,
        memory: Memory,
        /// The job's GPUs. This overrides the next three fields.
        gpus: Gpus,
        /// As in `sbatch --gpus`.
        gpus_in_all: Gpus,
        /// As in `sbatch --gpus-per-node`.
        gpus_per_node: Gpus,
        /// As in `sbatch --gpus-per-task`.
        gpus_per_task: Gpus,
        /// The GPU memory that the job needs on each node. It gets a part of one GPU, or a whole GPU
        /// where none are shared. If the job also asks for GPUs, this is the least size of each.
        gpu_memory_mib: u64,
        /// The size of `$TMPDIR` on each node.
        scratch_mib: u64,
        /// Whether the job shares its nodes with no other job.
        exclusive: bool,
        /// Whether the tasks on a node share the CPUs of one task.
        overcommit: bool,
        /// The nodes that the job must have, as in `sbatch --nodelist`.
        required_nodes: Vec<NodeName>,
        /// The nodes that the job must not use.
        excluded_nodes: Vec<NodeName>,
        /// A condition on the nodes' features, as in `sbatch --constraint`.
        #[schema(value_type = Option<String>)]
        constraint: Constraint,
        /// The features that the job's nodes should have, as in `sbatch --prefer`.
        #[schema(value_type = Option<String>)]
        preference: Constraint,
        node_choice: NodeChoice,
        /// The fewest sockets that each node must have.
        sockets_per_node: u32,
        /// The fewest cores that each socket must have.
        cores_per_socket: u32,
        /// How many threads of each core the job uses, or 0 for all. It holds the others too.
        threads_per_core: u32,
        /// The most tasks on one core.
        tasks_per_core: u32,
        /// The most tasks on one socket.
        tasks_per_socket: u32,
        tasks_per_gpu: u32,
        /// The generic resources other than whole GPUs that the job needs on each node. `shard` and
        /// `shard:MODEL` ask for a part of one GPU.
        #[schema(value_type = Option<std::collections::BTreeMap<String, u64>>)]
        gres: Amounts,
        /// The licences that the job holds while it runs.
        #[schema(value_type = Option<std::collections::BTreeMap<String, u64>>)]
        licenses: Amounts,
        /// How far the time limit may be lowered, if that lets the job start sooner.
        time_min_s: u64,
        /// The time by which the job must have ended.
        #[schema(value_type = Option<String>, format = DateTime)]
        deadline: Timestamp,
    }

    /// A job or a step to run. Give one of `script`, `sources`, `module` and `command`. A field that
    /// is left out is taken from the script's `#SBATCH` lines, and then from the cluster's defaults.
    #[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
    #[serde(deny_unknown_fields)]
    pub struct Submission {
        /// A batch script, or a WebAssembly module of up to 4 MiB. With a `file_name` like `a.c` or
        /// `a.cpp`, it may also be one source file.
        script: ByteString,
        /// C or C++ files, with their headers. The job builds them as a WASI guest, and runs that.
        sources: Vec<SourceFile>,
        /// The digest of an uploaded module.
        #[schema(value_type = Option<String>)]
        module: Digest,
        /// A program on the node.
        command: ByteString,
        /// The name of the file that the script or module came from.
        file_name: ByteString,
        /// The program's arguments.
        args: Vec<ByteString>,
        /// The environment variables. Unless they include `PATH`, a native job gets them in
        /// addition to those of a login.
        #[schema(value_type = Option<std::collections::BTreeMap<String, ByteString>>)]
        env: Variables,
        /// Which variables of `env` reach the job, as in `sbatch --export`.
        export: String,
        /// Whether the job starts from the variables of a login.
        login_environment: bool,
        /// The working directory. The default is `submit_dir`, or else the owner's home.
        chdir: ByteString,
        /// The directory from which the job was submitted.
        submit_dir: ByteString,
        /// The machine from which the job was submitted.
        submit_host: String,
        /// The command line that submitted the job, for `sacct`.
        submit_line: String,
        /// The clusters that the job is meant for, as in `sbatch --clusters`.
        clusters: Vec<String>,
        /// Do not warn about the script's `#PBS` and `#BSUB` lines.
        ignore_pbs: bool,
        umask: u32,
        soft_limits: SoftLimits,
        /// The file for standard input.
        input: ByteString,
        /// The file for standard output, with the `%` patterns of `sbatch --output`.
        output: ByteString,
        /// The file for standard error. Without one, errors go where the output goes.
        error: ByteString,
        /// Whether existing output files are appended to.
        append: bool,
        /// Connect the standard streams to a client, as `srun` does.
        attach: bool,
        /// Run nothing, and hold the nodes for steps, as `salloc` does. `command` only names the
        /// job.
        allocate: bool,
        /// The directories that a WASI guest, a contained job or a job in an image sees besides
        /// its working directory.
        mounts: Vec<Mount>,
        /// Run a native program in the sandbox. A WASI module is in one anyway.
        contain: bool,
        /// Give a contained job the node's network, if the policy allows that.
        allow_network: bool,
        /// The image to run in: a registry reference, or the path of an OCI archive on the nodes.
        container_image: String,
        /// More directories or files for a contained job or a job in an image.
        container_mounts: Vec<Mount>,
        /// The directory in the image where the program starts.
        container_workdir: ByteString,
        /// Whether a job in an image sees its owner's home directory. By default it does not.
        container_mount_home: bool,
        /// The names of the job's variables that its image does not replace.
        container_env: Vec<String>,
        name: String,
        account: String,
        comment: String,
        /// The earliest time at which the job may start.
        #[schema(value_type = Option<String>, format = DateTime)]
        begin: Timestamp,
        /// The indices of an array's tasks, as in `sbatch --array`.
        #[schema(value_type = Option<String>)]
        array: Array,
        /// Give the job a `/tmp` and a `/dev/shm` of its own.
        private_tmp: bool,
        /// Run the job without a network.
        no_network: bool,
        /// Whether the job may run again, as after a preemption or a restart of its node.
        requeue: bool,
        /// Hold the job until it is released.
        hold: bool,
        /// The conditions on other jobs, as in `sbatch --dependency`.
        #[schema(value_type = Option<String>)]
        dependency: Dependency,
        /// Cancel the job if its dependency can no longer be met.
        cancel_if_unsatisfiable: bool,
        /// What is subtracted from the job's priority. Only an admin may give less than 0.
        nice: i32,
        qos: String,
        reservation: String,
        warning: Warning,
        /// The events to send mail about.
        mail_on: Vec<MailType>,
        /// The recipients of the job's mail. The default is the owner.
        mail_to: Vec<String>,
        /// How many consecutive tasks of a step each node gets in turn. With 0, a node gets all its
        /// tasks at once.
        plane: u32,
        /// The order in which a node's CPUs are dealt to tasks.
        socket_order: SocketOrder,
        /// Whether a step fills one node with tasks before it uses the next.
        pack: bool,
        /// Which GPUs each task of a step sees, as in `srun --gpu-bind`.
        #[schema(value_type = Option<String>)]
        gpu_bind: GpuBind,
        /// For a step: which CPUs each task runs on, as in `srun --cpu-bind`.
        #[schema(value_type = Option<String>)]
        cpu_bind: CpuBind,
        /// For a step: keep its tasks to the CPUs that it asks for. `cpus_per_task` implies this.
        exact: bool,
        /// For a step: the node of each task, in the order of their ranks.
        task_nodes: Vec<NodeName>,
        /// For a step: a program that runs before each task, and may set its variables.
        task_prolog: ByteString,
        /// For a step: a program that runs after each task.
        task_epilog: ByteString,
        /// For a step: a program for each rank. `command` then only names the step.
        programs: Vec<RankProgram>,
        /// For a step: give its tasks an X11 display that leads to the client.
        x11: X11Forwarding,
        /// For a step: leave the job's numbers of tasks and nodes in its variables.
        preserve_env: bool,
        /// For a step: start from the variables, umask and limits with which the job was submitted,
        /// and add `env` to those.
        job_environment: bool,
        /// For a step: share CPUs with other steps, and wait for none of them.
        overlap: bool,
        /// For a step: overlap, and get all of the job's CPUs, memory and GPUs on its nodes, as the
        /// daemons of `mpirun` need.
        external_launcher: bool,
        /// For a step: how many of the job's nodes to skip.
        relative: u32,
        /// For a step: the protocol by which its MPI ranks find each other.
        mpi: Mpi,
        /// For a step: give the first task a terminal of this size.
        terminal: WindowSize,
        /// For a step: the one task that gets the input.
        input_task: u32,
        /// For a step: forward output at once, instead of line by line.
        unbuffered: bool,
        /// Only check the job, and do not queue it.
        test_only: bool,
    }
}

impl Submission {
    /// Returns whether this, if submitted as a job of its own, could be more than one plain task.
    pub fn needs_launcher(&self) -> bool {
        let nodes = match (self.nodes, &self.required_nodes) {
            (Some(nodes), _) => nodes.max,
            (None, Some(names)) => names.len() as u32,
            (None, None) => 1,
        };
        let tasks_per_node = self.tasks_per_node.unwrap_or(1);
        let tasks = self.tasks.unwrap_or(nodes.saturating_mul(tasks_per_node));
        let io = StepIo {
            mpi: self.mpi.unwrap_or_default(),
            terminal: self.terminal,
            ..StepIo::default()
        };
        let shapes_tasks = self.tasks_per_gpu.is_some()
            || self.has_several_gpu_options()
            || self.sockets_per_node.is_some()
            || self.cores_per_socket.is_some()
            || self.fills_cpus_with_tasks();
        io.needs_launcher(tasks)
            || self.input_task > Some(0)
            || shapes_tasks
            || self.task_setup().needs_launcher()
    }

    /// Returns whether the job may get more CPUs than one task needs, and leaves it to them how many
    /// tasks there are.
    pub fn fills_cpus_with_tasks(&self) -> bool {
        let may_get_more = self.exclusive == Some(true) || self.cpus_per_node_min.is_some();
        let has_task_count = self.tasks.is_some() || self.tasks_per_node.is_some();
        may_get_more && !has_task_count && self.cpus_per_task.is_some()
    }

    /// Returns the options that concern a step's single tasks.
    pub fn task_setup(&self) -> TaskSetup {
        TaskSetup {
            cpu_bind: self.cpu_bind.clone(),
            socket_order: self.socket_order.unwrap_or_default(),
            threads_per_core: self.threads_per_core.filter(|threads| *threads > 0),
            gpu_bind: self.gpu_bind.clone(),
            prolog: self.task_prolog.clone(),
            epilog: self.task_epilog.clone(),
            programs: self.programs.clone().unwrap_or_default(),
            x11: self.x11.clone(),
        }
    }
}

all_optional! {
    /// A change to a job. The fields are those of a submission, and an empty text or list removes a
    /// setting. For a running job, only `name`, `comment`, `time_limit_s`, `requeue`, `mail_on` and
    /// `mail_to` can be changed.
    #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
    #[serde(deny_unknown_fields)]
    pub struct JobChange {
        name: String,
        comment: String,
        /// The new time limit. Only an admin may raise that of a running job.
        time_limit_s: u64,
        requeue: bool,
        mail_on: Vec<MailType>,
        mail_to: Vec<String>,
        /// The most tasks of an array that may run at once, or 0 for no limit.
        running_max: u32,
        account: String,
        qos: String,
        reservation: String,
        nice: i32,
        #[schema(value_type = Option<String>, format = DateTime)]
        begin: Timestamp,
        #[schema(value_type = Option<String>)]
        dependency: Dependency,
        partitions: Vec<PartitionName>,
        nodes: NodeCount,
        tasks: u32,
        tasks_per_node: u32,
        cpus_per_task: u32,
        memory: Memory,
        gpus: Gpus,
        #[schema(value_type = Option<std::collections::BTreeMap<String, u64>>)]
        gres: Amounts,
        #[schema(value_type = Option<std::collections::BTreeMap<String, u64>>)]
        licenses: Amounts,
        time_min_s: u64,
        #[schema(value_type = Option<String>, format = DateTime)]
        deadline: Timestamp,
        exclusive: bool,
        required_nodes: Vec<NodeName>,
        excluded_nodes: Vec<NodeName>,
        constraint: String,
    }
}
