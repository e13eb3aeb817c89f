//! Answers a runner while its guest runs. Nothing that the runner sends is trusted.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::errno::Errno;
use turno_model::outcome::{Ending, Outcome};
use turno_model::text;
use turno_sys::accounts;
use turno_sys::fd_channel::FdChannel;
use turno_sys::path_guard::{FinalLink, ResolvedPath};
use turno_sys::socket::descriptor_path;

use super::directories::TaskDirectories;
use crate::messages::{FromRunner, PairCall};

/// Answers requests until the guest has ended. Returns its outcome, and whether it was the last that
/// the runner can run.
pub fn answer_until_done(
    runner: &mut FdChannel,
    directories: &TaskDirectories,
) -> io::Result<(Outcome, bool)> {
    loop {
        let request = runner.receive()?;
        let files: Vec<_> = runner.take_files().into_iter().map(File::from).collect();
        match (request, &files[..]) {
            (FromRunner::Ask(question), [file]) => {
                let answer = directories.guard.answer(question, &file.metadata()?);
                runner.send(&answer, &[])?;
            }
            (FromRunner::AcrossMounts(call, [old_name, new_name]), [old, new]) => {
                let result =
                    call_across_mounts(directories, call, (old, &old_name), (new, &new_name));
                let errno = match result {
                    Ok(()) => 0,
                    Err(error) => error.raw_os_error().unwrap_or(libc::EACCES),
                };
                runner.send(&errno, &[])?;
            }
            (FromRunner::ListRunners, _) => runner.send(&own_runners()?, &[])?,
            (FromRunner::Done { outcome, is_last }, _) => return Ok((of_guest(outcome), is_last)),
            (FromRunner::Crashed(cause), _) => {
                eprintln!(
                    "a WASI runner has failed: {:?}",
                    text::shorten(&cause, 2000)
                );
                // A runner that can still speak must not fill the log. It has exited, or soon will.
                while runner.receive::<FromRunner>().is_ok() {
                    runner.take_files();
                }
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            _ => return Err(io::Error::other("a request came without its files")),
        }
    }
}

/// Returns the process ids of this user's runners.
fn own_runners() -> io::Result<Vec<u32>> {
    let own_uid = accounts::own_uid().0;
    let mut runners = Vec::new();
    for process in fs::read_dir("/proc")?.flatten() {
        if let Ok(pid) = process.file_name().to_string_lossy().parse()
            && process.metadata().is_ok_and(|found| found.uid() == own_uid)
            && fs::read(process.path().join("comm")).is_ok_and(|name| name == b"turno-runner\n")
        {
            runners.push(pid);
        }
    }
    Ok(runners)
}

/// Keeps those parts of an outcome that a guest's end can have. A runner cannot, for example, blame
/// its node or send its job back to the queue.
fn of_guest(reported: Outcome) -> Outcome {
    let ending = match reported.ending {
        Ending::Exited | Ending::OutOfMemory | Ending::NotStarted => reported.ending,
        _ => Ending::Trapped,
    };
    Outcome {
        ending,
        cause: reported
            .cause
            .and_then(|cause| Outcome::failed(ending, cause).cause),
        usage: reported.usage,
        output_fault: reported.output_fault,
        ..Outcome::exited(reported.exit_code)
    }
}

/// Renames or links a file from one of the guest's directories to another, under the guest's rules.
///
/// The kernel refuses that in the sandbox, where each directory is a mount of its own.
fn call_across_mounts(
    directories: &TaskDirectories,
    call: PairCall,
    old: (&File, &str),
    new: (&File, &str),
) -> io::Result<()> {
    let old = resolve_writable(directories, old)?;
    let new = resolve_writable(directories, new)?;
    let guard = &directories.guard;
    let is_protected = match call {
        PairCall::Rename => guard.is_pinned(&old) || guard.is_pinned(&new),
        PairCall::Link => guard.is_read_only_elsewhere(&old),
    };
    if is_protected {
        return Err(Errno::EPERM.into());
    }

    let (Some(old_name), Some(new_name)) = (old.name.to_str(), new.name.to_str()) else {
        return Err(Errno::EILSEQ.into());
    };
    Ok(call.make((&old.parent, old_name), (&new.parent, new_name))?)
}

/// Finds a name of the sandbox on the node, and fails unless the guest may change it.
///
/// The runner's descriptor only suggests a path. That is resolved like any path of a guest's,
/// beneath a directory that the broker has opened itself.
fn resolve_writable(
    directories: &TaskDirectories,
    (parent, name): (&File, &str),
) -> io::Result<ResolvedPath> {
    let path = fs::read_link(descriptor_path(parent))?.join(name);
    for (preopen, start) in directories.grant.preopens.iter().zip(&directories.files) {
        let directory = &preopen.directory;
        let Ok(relative) = path.strip_prefix(directory.real_path.path()) else {
            continue;
        };
        if relative == Path::new("") {
            continue;
        }
        let resolved = directories.guard.resolve_beneath(
            start.clone(),
            directory.is_read_only,
            relative,
            FinalLink::Keep,
        )?;
        if resolved.refusal.is_some() || resolved.is_read_only {
            break;
        }
        return Ok(resolved);
    }
    Err(Errno::EPERM.into())
}
