//! The program that a job or a step runs.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Streams, View};
use crate::bytes::ByteString;
use crate::ids::Digest;
use crate::is_default;

/// The program that a step runs, and its surroundings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub program: Program,
    /// The arguments, starting with the program's name as the user gave it.
    pub argv: Vec<ByteString>,
    /// The working directory.
    pub chdir: ByteString,
    pub umask: u32,
    /// Whether it starts from the variables of a login, as when the submitter's are not exported.
    #[serde(default, skip_serializing_if = "is_default")]
    pub login_environment: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub streams: Streams,
    #[serde(default, skip_serializing_if = "is_default")]
    pub mounts: Vec<Mount>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub soft_limits: SoftLimits,
    /// Whether a rule keeps it in the WASI sandbox. A script then runs without a shell, and its
    /// steps are modules.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sandboxed: bool,
    /// Whether its script is one that the head has written, to build C or C++ sources and run them.
    /// Such a task is always `sandboxed`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub builds_sources: bool,
    /// What a native task sees of its node. `None` means everything.
    #[serde(default, skip_serializing_if = "is_default")]
    pub view: Option<Box<View>>,
}

impl Task {
    /// Returns a task that runs this command in `/`, without arguments.
    pub fn command(name: &str) -> Self {
        Self {
            program: Program::Command,
            argv: vec![name.into()],
            chdir: "/".into(),
            umask: 0o22,
            login_environment: false,
            streams: Streams::default(),
            mounts: Vec::new(),
            soft_limits: SoftLimits::default(),
            sandboxed: false,
            builds_sources: false,
            view: None,
        }
    }

    /// Returns the task of a job that only holds its nodes.
    pub fn allocation_only() -> Self {
        Self {
            program: Program::Nothing,
            ..Self::command("")
        }
    }

    /// Returns whether this is a job that `srun` created for one task. Such a job is its own step
    /// 0.
    pub fn is_first_step(&self) -> bool {
        self.streams.attached && self.program != Program::Nothing
    }

    /// Returns whether no `srun` or `salloc` is attached to it.
    pub fn is_batch(&self) -> bool {
        !self.streams.attached && self.program != Program::Nothing
    }

    /// Returns whether the user has submitted one WASI program, as a module or as sources.
    pub fn is_wasi_program(&self) -> bool {
        self.builds_sources || matches!(self.program, Program::Module(_))
    }

    /// Returns whether the task runs in the sandbox for native programs.
    pub fn is_contained(&self) -> bool {
        self.view.as_ref().is_some_and(|view| view.is_contained)
    }

    /// Returns the full name of the task's image, if it has one.
    pub fn image(&self) -> Option<&str> {
        self.view.as_ref()?.image.as_deref()
    }

    /// Returns the view's [other home](View::other_home).
    pub fn other_home(&self) -> Option<&ByteString> {
        self.view.as_ref()?.other_home.as_ref()
    }

    /// Returns whether the task runs native code that no sandbox holds.
    pub fn runs_openly(&self) -> bool {
        !self.protects_home() && !matches!(self.program, Program::Module(_))
    }

    /// Returns whether the hidden entries of the home are closed to whatever turno opens on the
    /// task's behalf.
    pub fn protects_home(&self) -> bool {
        self.sandboxed || self.is_contained()
    }

    /// Returns the mounts of the task's view, or else those of its WASI guest.
    pub fn all_mounts(&self) -> &[Mount] {
        match &self.view {
            Some(view) => &view.mounts,
            None => &self.mounts,
        }
    }

    /// Returns the directories out of which no link may be followed on the task's behalf: those
    /// that its WASI guests can write, and all that it sees if it is contained.
    pub fn guest_folders(&self) -> Vec<ByteString> {
        if let Some(view) = &self.view
            && view.is_contained
        {
            return view.mounts.iter().map(|mount| mount.host.clone()).collect();
        }
        let mut writable: Vec<_> = self
            .mounts
            .iter()
            .filter(|mount| !mount.read_only)
            .map(|mount| mount.host.clone())
            .collect();
        if self.is_wasi_program() {
            writable.push(self.chdir.clone());
        }
        writable
    }
}

/// The kind of program that a task runs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Program {
    /// The batch script with this digest.
    Script(Digest),
    /// The WebAssembly module with this digest.
    Module(Digest),
    /// The program that `argv[0]` names, which is looked up on the node.
    Command,
    /// No program: the job only holds its nodes for steps.
    Nothing,
}

/// Returns whether the file starts with WebAssembly's magic number.
pub fn is_wasm(file: &[u8]) -> bool {
    file.starts_with(b"\0asm")
}

/// A directory of the node that a task sees. For a native task it may also be a file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Mount {
    /// The directory's path on the node.
    pub host: ByteString,
    /// The path at which the task sees it. In a submission, the default is its path on the node.
    #[serde(default)]
    pub guest: String,
    #[serde(default)]
    pub read_only: bool,
}

/// The submitter's `ulimit` values. A native program gets them as far as the node's hard limits
/// allow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SoftLimits {
    pub stack_bytes: Option<u64>,
    pub core_bytes: Option<u64>,
    pub open_files: Option<u64>,
}
