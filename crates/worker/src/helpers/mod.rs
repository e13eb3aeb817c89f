//! Helper processes: this same program, started again in one [`Role`].
//!
//! A helper does what must run as a user, what may hang or crash, or what must outlive the worker.
//! This module starts helpers and dispatches to their entry points. The submodules are the helpers
//! that belong to no other subject.

mod disk_usage;
mod files;
pub mod job_setup;
mod output;
pub mod site_script;

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use anyhow::bail;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::AsyncWriteExt;
use turno_image::HelperKind;
use turno_sys::frame;
use turno_sys::frame::Decoder;

use crate::confine::wasi_sandbox;
use crate::monitor::hung_directories;
use crate::node::account_lookup;
use crate::pilot::slurm_commands;
use crate::{cc, gpu, launcher, mpi, supervisor};

/// The first argument that makes the binary one of the worker's helper processes.
pub const HELPER_VERB: &str = "__helper";

/// The first argument that makes the binary run a sandboxed job's script.
pub const SCRIPT_VERB: &str = "__script";
/// The first argument that makes the binary start a job's module on all the job's tasks.
pub const RANKS_VERB: &str = "__ranks";

/// What a helper process does.
///
/// A role's name is on the helper's command line and in its process name, `turno-ROLE`. A worker
/// recognises an earlier version's processes by these names, so they must not change.
#[derive(Clone, Copy, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    Supervisor,
    Launcher,
    Pmix,
    #[strum(serialize = "chore")]
    JobSetup,
    #[strum(serialize = "gpus")]
    Nvml,
    Runner,
    Compiler,
    #[strum(serialize = "trial")]
    SandboxTrial,
    #[strum(serialize = "account")]
    AccountLookup,
    #[strum(serialize = "probe")]
    DirectoryProbe,
    #[strum(serialize = "measurer")]
    DiskUsage,
    #[strum(serialize = "slurm")]
    SlurmCommands,
    #[strum(serialize = "porter")]
    Files,
    #[strum(serialize = "reader")]
    Output,
    Fetcher,
    Unpacker,
    Cc,
}

/// Returns the command that starts a helper, with an empty environment.
///
/// It runs the caller's own executable, even after an upgrade has replaced the file.
pub fn command(role: Role) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command
        .arg0("turno")
        .arg(HELPER_VERB)
        .arg(role.to_string())
        .env_clear()
        .current_dir("/");
    command
}

/// Starts a helper with pipes for its input and output. Dropping the child kills the helper.
///
/// The helper does not inherit the worker's log, which a user's link to `/dev/stderr` would reach.
pub fn spawn_piped(role: Role) -> io::Result<tokio::process::Child> {
    tokio::process::Command::from(command(role))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()
}

/// Takes the input and output of a helper that was started with pipes for both.
pub fn take_pipes(
    child: &mut tokio::process::Child,
) -> (tokio::process::ChildStdin, tokio::process::ChildStdout) {
    let input = child.stdin.take().expect("its input is piped");
    let output = child.stdout.take().expect("its output is piped");
    (input, output)
}

/// Starts a helper, sends it one request and awaits one reply. Dropping the future kills the
/// helper.
pub async fn call<Reply: DeserializeOwned>(
    role: Role,
    request: &impl Serialize,
) -> io::Result<Reply> {
    let mut child = spawn_piped(role)?;
    let (mut input, mut output) = take_pipes(&mut child);
    input.write_all(&frame::encode(request)).await?;
    Decoder::default().receive_async(&mut output).await
}

/// Runs this process as a helper. `arguments` are those after [`HELPER_VERB`].
pub fn run_helper(arguments: &[OsString]) -> anyhow::Result<()> {
    let name = arguments
        .first()
        .map(|name| name.to_string_lossy())
        .unwrap_or_default();
    nix::sys::prctl::set_name(&std::ffi::CString::new(format!("turno-{name}"))?)?;

    match (name.parse(), arguments) {
        (Ok(Role::Supervisor), [_, journal, script, cgroup_prefix]) => supervisor::main(
            journal.as_ref(),
            script.as_ref(),
            cgroup_prefix.to_string_lossy().into(),
        ),
        (Ok(Role::Launcher), _) => launcher::main(None),
        (Ok(Role::Pmix), _) => mpi::pmix::helper::main(),
        (Ok(Role::JobSetup), [_, rest @ ..]) => job_setup::main(rest.first().map(AsRef::as_ref)),
        (Ok(Role::Nvml), _) => gpu::nvml::main(),
        (Ok(Role::Runner), _) => turno_wasi::runner::main(),
        (Ok(Role::Compiler), [_, memory_mib, is_isolated]) => {
            let memory_mib = memory_mib.to_string_lossy().parse()?;
            turno_wasi::compiler::main(memory_mib, is_isolated.to_string_lossy().parse()?)
        }
        (Ok(Role::SandboxTrial), [_, as_user]) => {
            wasi_sandbox::main(as_user.to_string_lossy().parse()?)
        }
        (Ok(Role::AccountLookup), _) => account_lookup::main(),
        (Ok(Role::DirectoryProbe), _) => hung_directories::main(),
        (Ok(Role::DiskUsage), _) => disk_usage::main(),
        (Ok(Role::SlurmCommands), _) => slurm_commands::main(),
        (Ok(Role::Files), _) => files::main(),
        (Ok(Role::Output), _) => output::main(),
        (Ok(Role::Fetcher), _) => Ok(turno_image::run_helper(HelperKind::Fetcher)?),
        (Ok(Role::Unpacker), _) => Ok(turno_image::run_helper(HelperKind::Unpacker)?),
        (Ok(Role::Cc), _) => cc::helper::main(),
        _ => bail!("helpers are started by the worker"),
    }
}
