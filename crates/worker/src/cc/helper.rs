//! The helper that contains one run of the compiler. Its standard input is a socket to its caller.
//!
//! It enters the compiler's view itself. The compiler is its child, and the first process of a PID
//! namespace, so that nothing the compiler starts can outlive it or reach another process.

use std::convert::Infallible;
use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixStream;
use std::path::Path;

use anyhow::{Context, ensure};
use nix::sys::prctl;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigHandler, Signal};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{self, ForkResult};
use turno_sys::fd_channel::FdChannel;
use turno_sys::frame::Decoder;
use turno_sys::sandbox::{self, namespaces, privileges, seccomp};

use super::sources::Sources;
use super::{Compiled, CompilerRequest};
use crate::supervisor::fork::{close_all_but, exit_now};
use crate::view::compiler::{self, TEMPORARY_DIRECTORY};

const PATH: &str = "/usr/local/bin:/usr/bin:/bin";
/// The name of the compiler's result in its temporary directory.
const OUTPUT_NAME: &str = "output";

pub fn main() -> anyhow::Result<()> {
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let null = File::options().read(true).write(true).open("/dev/null")?;
    unistd::dup2_stdin(&null)?;
    let mut channel = FdChannel::new(socket, Decoder::default());
    let request: CompilerRequest = channel.receive()?;

    let reply = compile(&request).map_err(|error| format!("{error:#}"));
    // The caller takes the reply only after both streams have ended.
    unistd::dup2_stdout(&null)?;
    unistd::dup2_stderr(&null)?;
    let output = reply.iter().flat_map(|compiled| &compiled.output);
    let files: Vec<_> = output.map(AsFd::as_fd).collect();
    Ok(channel.send(&reply, &files)?)
}

fn compile(request: &CompilerRequest) -> anyhow::Result<Compiled> {
    let sources = Sources::find(request)?;
    let program = File::options()
        .read(true)
        .custom_flags(libc::O_PATH)
        .open("/proc/self/exe")?;
    contain(request, &sources).context(
        "this node cannot contain the compiler, so it compiles nothing; an admin can see why with \
         `turno doctor`",
    )?;

    // SAFETY: this process has one thread, so the child's copy of every lock is free.
    let child = match unsafe { unistd::fork() }? {
        ForkResult::Parent { child } => child,
        ForkResult::Child => {
            let Err(error) = exec_compiler(request, &program);
            eprintln!("turno: cannot start the compiler: {error:#}");
            exit_now(126)
        }
    };
    let status = match waitpid(child, None)? {
        WaitStatus::Exited(_, code) => code as u8,
        WaitStatus::Signaled(_, signal, _) => 128 + signal as u8,
        other => anyhow::bail!("the compiler has the unexpected status {other:?}"),
    };

    let mut output = None;
    if status == 0 && request.has_output {
        output = Some(open_output().context("the compiler has written no result")?);
    }
    Ok(Compiled {
        status,
        notes: sources.notes,
        output,
    })
}

/// Moves this process into the compiler's view, and takes all its privileges away.
fn contain(request: &CompilerRequest, sources: &Sources) -> sandbox::Result<()> {
    compiler::enter(request, sources)?;
    namespaces::create_for_children()?;
    privileges::forbid_regaining()?;
    privileges::drop_all()?;
    seccomp::install()
}

/// Replaces this process with `turno cc`. `program` is turno's own file, which is not in the view.
fn exec_compiler(request: &CompilerRequest, program: &File) -> anyhow::Result<Infallible> {
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
    // SAFETY: the default action is no handler, so no code of ours runs on a signal.
    unsafe { nix::sys::signal::signal(Signal::SIGPIPE, SigHandler::SigDfl) }?;
    close_all_but(&[program.as_raw_fd()]);

    let mut arguments = vec![CString::new("turno")?];
    for argument in &request.arguments {
        arguments.push(CString::new(argument.to_vec())?);
    }
    if request.has_output {
        arguments.push(CString::new("-o")?);
        arguments.push(CString::new(format!(
            "{TEMPORARY_DIRECTORY}/{OUTPUT_NAME}"
        ))?);
    }

    let mut variables = vec![
        CString::new(format!("PATH={PATH}"))?,
        CString::new(format!("TMPDIR={TEMPORARY_DIRECTORY}"))?,
    ];
    for (name, value) in &request.settings.compiler_variables {
        let variable = [name.as_bytes(), value].join(&b'=');
        variables.push(CString::new(variable)?);
    }
    Ok(unistd::fexecve(program, &arguments, &variables)?)
}

fn open_output() -> anyhow::Result<File> {
    let file = File::options()
        .read(true)
        .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
        .open(Path::new(TEMPORARY_DIRECTORY).join(OUTPUT_NAME))?;
    ensure!(file.metadata()?.is_file(), "it is no regular file");
    Ok(file)
}
