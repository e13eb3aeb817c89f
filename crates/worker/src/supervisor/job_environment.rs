//! Builds a native program's environment. It runs in the forked child, as the job's owner.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::io::{Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Command, Stdio};

use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::unistd::Pid;
use turno_model::environment::{Environment, SANDBOX_PREFIX};
use turno_model::spec::Program;
use turno_sys::identity::UnixIdentity;

use super::messages::Assignment;

/// The `PATH` of a job that brings none.
pub(super) const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// Environment variables in order. Of two with one name, the later counts.
type Variables = Vec<(OsString, OsString)>;

fn to_variable((name, value): (&[u8], &[u8])) -> (OsString, OsString) {
    (
        OsStr::from_bytes(name).to_owned(),
        OsStr::from_bytes(value).to_owned(),
    )
}

/// Returns the program's variables: any login environment, the launch's, and the process's own.
pub fn variables(assignment: &Assignment, identity: &UnixIdentity) -> Variables {
    let task = &assignment.launch.task;
    let mut variables = if task.login_environment {
        login_variables(assignment, identity)
    } else {
        Vec::new()
    };
    variables.extend(assignment.launch.environment.iter().map(to_variable));
    variables.extend([
        ("PWD".into(), task.chdir.os_str().to_owned()),
        ("SLURM_TASK_PID".into(), Pid::this().to_string().into()),
        ("SLURM_JOB_GID".into(), identity.gid.to_string().into()),
    ]);
    variables
}

/// Prefixes the variables' names, so that they do not affect the process that runs a sandboxed
/// script, and adds those that it needs itself.
pub fn wrap_for_sandbox(variables: &mut Variables, assignment: &Assignment) {
    let launch = &assignment.launch;
    for (name, _) in variables.iter_mut() {
        *name = [OsStr::new(SANDBOX_PREFIX), name].join(OsStr::new(""));
    }
    if let Some(socket) = launch.environment.get("TURNO_HEAD") {
        variables.push(("TURNO_HEAD".into(), OsStr::from_bytes(socket).to_owned()));
    }
    // With the job's id, the script's launches wait for a head that is away.
    variables.push(("SLURM_JOB_ID".into(), launch.run.job.to_string().into()));
    if let Some(settings) = &assignment.script_settings {
        let (name, value) = settings.to_variable();
        variables.push((name.into(), value.into()));
    }
}

/// Returns what the user would have after a login, with turno's commands first on `PATH`.
fn login_variables(assignment: &Assignment, identity: &UnixIdentity) -> Variables {
    let user = &identity.user.name;
    let mut variables: Variables = vec![
        ("HOME".into(), identity.home.clone().into()),
        ("SHELL".into(), identity.shell.clone().into()),
        ("USER".into(), user.into()),
        ("LOGNAME".into(), user.into()),
        ("PATH".into(), DEFAULT_PATH.into()),
    ];

    // A profile is native code, which a guest may have written. If it fails, the basic variables
    // remain, as at a login.
    let task = &assignment.launch.task;
    let may_run_profile = !task.sandboxed && !matches!(task.program, Program::Module(_));
    if may_run_profile && let Ok(profile) = profile_variables(&variables) {
        variables.extend(profile.iter().map(to_variable));
    }

    if let Some((_, search)) = variables.iter_mut().rfind(|(name, _)| name == "PATH") {
        *search = [assignment.commands.as_os_str(), search].join(OsStr::new(":"));
    }
    variables
}

/// Runs a login shell and returns what its profile files set. This is where `module` comes from.
fn profile_variables(basics: &[(OsString, OsString)]) -> io::Result<Environment> {
    // The output goes to a file, since a daemon that a profile starts would hold a pipe open.
    let mut listing = File::from(memfd_create("environment", MFdFlags::MFD_CLOEXEC)?);
    let shell = if Path::new("/bin/bash").exists() {
        "/bin/bash"
    } else {
        "/bin/sh"
    };
    Command::new(shell)
        .args(["-l", "-c", r"printf '\0\0'; exec /usr/bin/env -0"])
        .env_clear()
        .envs(basics.iter().cloned())
        .stdin(Stdio::null())
        .stdout(listing.try_clone()?)
        .stderr(Stdio::null())
        .status()?;

    let mut printed = Vec::new();
    listing.rewind()?;
    listing.read_to_end(&mut printed)?;
    // Whatever the profile printed comes before the two zero bytes.
    let start = printed
        .windows(2)
        .position(|pair| pair == b"\0\0")
        .unwrap_or(printed.len());
    Ok(Environment(printed.split_off(start).into()))
}
