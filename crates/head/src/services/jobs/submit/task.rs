//! Checks the part of a submission that says what to run, which jobs and steps have in common.

use std::path::{Component, Path};

use turno_model::bytes::ByteString;
use turno_model::environment::{Environment, Variables};
use turno_model::ids::Digest;
use turno_model::limits::{
    ARGUMENTS_BYTES_MAX, ENVIRONMENT_BYTES_MAX, MOUNTS_MAX, PATH_BYTES_MAX, SCRIPT_BYTES_MAX,
};
use turno_model::problem::Problem;
use turno_model::spec::{Isolation, Mount, Program, Streams, Task, is_wasm};
use turno_model::submission::Submission;
use turno_model::text;
use turno_slurm::time::Clock;
use turno_slurm::{export, script, variables};
use turno_sys::accounts::Account;

use super::sources;
use super::view::{self, ViewOptions};
use crate::problems::refuse;

/// The name of an allocation for a shell.
pub const INTERACTIVE: &str = "interactive";

/// A submission whose task has been checked and taken out.
pub struct Prepared {
    pub task: Task,
    /// The script, or a module that came in its place.
    pub script: Vec<u8>,
    /// How many empty lines stood before the script's first.
    pub skipped_lines: usize,
    pub environment: Environment,
    pub submit_dir: ByteString,
    /// The submission with the script's directives filled in, and without the fields that went into
    /// the above.
    pub job_options: Submission,
    pub view_options: ViewOptions,
    pub warnings: Vec<String>,
}

/// Reads the script and its directives, and checks the program, arguments, paths and environment.
pub fn prepare(
    mut given: Submission,
    account: &Account,
    clock: &Clock,
) -> Result<Prepared, Problem> {
    let Source {
        program,
        name,
        script,
        skipped_lines,
        builds_sources,
        warnings,
    } = take_source(&mut given, clock)?;
    let mut argv = vec![name];
    argv.extend(given.args.take().unwrap_or_default());
    check_arguments(&argv)?;

    let chdir = path("the working folder", given.chdir.take())?;
    let absolute_chdir = chdir.clone().filter(|chdir| chdir.path().is_absolute());
    let submit_dir = path("submit_dir", given.submit_dir.take())?
        .or(absolute_chdir)
        .or(account.home.clone());
    let Some(submit_dir) = submit_dir.filter(|directory| directory.path().is_absolute()) else {
        return refuse("give \"chdir\" or \"submit_dir\" as an absolute path");
    };
    let mut mounts = Vec::new();
    if builds_sources || matches!(program, Program::Module(_)) {
        mounts = given.mounts.take().unwrap_or_default();
    }
    let view_options = ViewOptions::take(&mut given, &submit_dir)?;

    let (environment, from_login) = environment(given.env.take(), given.export.as_deref())?;
    let task = Task {
        program,
        argv,
        chdir: within(&submit_dir, &chdir.unwrap_or_default()),
        umask: given.umask.unwrap_or(0o022) & 0o777,
        login_environment: from_login || given.login_environment == Some(true),
        streams: streams(&mut given)?,
        soft_limits: given.soft_limits.take().unwrap_or_default(),
        mounts: checked_mounts(mounts, &submit_dir)?,
        sandboxed: builds_sources,
        builds_sources,
        view: None,
    };
    Ok(Prepared {
        task,
        script,
        skipped_lines,
        environment,
        submit_dir,
        job_options: given,
        view_options,
        warnings,
    })
}

/// What a submission runs.
struct Source {
    program: Program,
    /// The first word of the command line.
    name: ByteString,
    script: Vec<u8>,
    skipped_lines: usize,
    builds_sources: bool,
    warnings: Vec<String>,
}

/// Takes the script, sources, module or command out of a submission, and fills in the script's
/// directives.
fn take_source(given: &mut Submission, clock: &Clock) -> Result<Source, Problem> {
    let mut warnings = Vec::new();
    let mut skipped_lines = 0;
    sources::recognize(given);
    let file_name = path("the file name", given.file_name.take())?;
    let builds_sources = given.sources.is_some();
    let alternatives = (
        given.script.take(),
        given.sources.take(),
        given.module,
        given.command.take(),
    );
    let (program, name, script) = match alternatives {
        (None, None, None, name) if given.allocate == Some(true) => (
            Program::Nothing,
            name.or(file_name).unwrap_or(INTERACTIVE.into()),
            Vec::new(),
        ),
        (Some(file), None, None, None) => {
            Problem::check_size(
                "the script",
                file.len(),
                SCRIPT_BYTES_MAX,
                "keep data in files, and upload a large module first",
            )?;
            if is_wasm(&file) {
                (
                    Program::Module(Digest::of(&file)),
                    file_name.unwrap_or("module.wasm".into()),
                    file.0,
                )
            } else {
                let name = file_name.unwrap_or("script".into());
                let script = script::read(&name.to_string_lossy(), &file, clock).or_else(refuse)?;
                script.options.check_node_files(given).or_else(refuse)?;
                *given = std::mem::take(given).or(script.options.submission);
                warnings = script.options.warnings;
                if script.has_only_foreign_directives && given.ignore_pbs != Some(true) {
                    warnings.push(format!(
                        "{name}: #PBS and #BSUB lines have no effect in turno; write them as \
                         #SBATCH lines"
                    ));
                }
                skipped_lines = script.skipped_lines;
                (Program::Script(Digest::of(&script.text)), name, script.text)
            }
        }
        (None, Some(files), None, None) => {
            let (name, script) = sources::to_script(files, file_name)?;
            (Program::Script(Digest::of(&script)), name, script)
        }
        (None, None, Some(digest), None) => (
            Program::Module(digest),
            file_name.unwrap_or("module.wasm".into()),
            Vec::new(),
        ),
        (None, None, None, Some(command)) if !command.is_empty() => {
            (Program::Command, command, Vec::new())
        }
        _ => {
            return refuse(
                "give exactly one of \"script\", \"sources\", \"module\" and \"command\"",
            );
        }
    };

    Ok(Source {
        program,
        name,
        script,
        skipped_lines,
        builds_sources,
        warnings,
    })
}

pub(super) fn check_arguments(argv: &[ByteString]) -> Result<(), Problem> {
    let argv_bytes = argv
        .iter()
        .map(|word| word.len() + size_of::<usize>())
        .sum();
    Problem::check_size(
        "the list of arguments",
        argv_bytes,
        ARGUMENTS_BYTES_MAX,
        "pass long data in a file",
    )?;
    if argv.iter().any(|word| word.contains(&0)) {
        return refuse("an argument has a zero byte, which no program can be given");
    }

    Ok(())
}

/// Refuses a native job with a private `/tmp` that names a path there. It cannot see the node's
/// `/tmp`, and what it writes in its own is deleted.
pub fn check_private_tmp(task: &Task, isolation: Isolation) -> Result<(), Problem> {
    if !isolation.private_tmp || matches!(task.program, Program::Module(_)) {
        return Ok(());
    }
    let streams = [
        &task.streams.input,
        &task.streams.output,
        &task.streams.error,
    ];
    let mut paths = [&task.chdir]
        .into_iter()
        .chain(streams.into_iter().flatten());
    let is_hidden = |path: &&ByteString| {
        ["/tmp", "/dev/shm"]
            .iter()
            .any(|private| path.path().starts_with(private))
    };
    match paths.find(is_hidden) {
        Some(path) => refuse(format!(
            "the job has a /tmp and a /dev/shm of its own, so it cannot use {path}; choose \
             another folder"
        )),
        None => Ok(()),
    }
}

/// Takes the standard streams out of a submission. `/dev/stdout` and the like mean the task's own
/// streams; on the node they would be a helper's.
fn streams(given: &mut Submission) -> Result<Streams, Problem> {
    let is_file =
        |name: &ByteString| !matches!(&name[..], b"/dev/stdin" | b"/dev/stdout" | b"/dev/stderr");
    let error = path("the error file's name", given.error.take())?.filter(is_file);
    let output = match path("the output file's name", given.output.take())? {
        Some(name) if *name == *b"/dev/stderr" => error.clone(),
        name => name.filter(is_file),
    };
    let input = path("the input file's name", given.input.take())?.filter(is_file);
    Ok(Streams {
        input,
        output,
        error,
        append: given.append == Some(true),
        truncate: given.append == Some(false),
        keep_earlier: Default::default(),
        attached: given.attach == Some(true),
        errors_to_srun: false,
    })
}

/// Checks a path. An empty one counts as none.
pub(super) fn path(what: &str, path: Option<ByteString>) -> Result<Option<ByteString>, Problem> {
    let Some(path) = path.filter(|path| !path.is_empty()) else {
        return Ok(None);
    };
    Problem::check_size(what, path.len(), PATH_BYTES_MAX, "shorten it")?;
    if path.contains(&0) {
        refuse(format!("{what} has a zero byte, which no path can have"))
    } else {
        Ok(Some(path))
    }
}

/// Joins two paths without looking at any disk. `..` stays, since it may follow a link.
fn within(directory: &ByteString, path: &ByteString) -> ByteString {
    ByteString::from_os(
        directory
            .path()
            .join(path.path())
            .components()
            .collect::<std::path::PathBuf>(),
    )
}

pub(super) fn check_mount_count(count: usize) -> Result<(), Problem> {
    if count > MOUNTS_MAX {
        return refuse(format!(
            "a job has at most {MOUNTS_MAX} mounts; mount a folder above them"
        ));
    }
    Ok(())
}

/// Checks the mounts of a WASI guest.
fn checked_mounts(mounts: Vec<Mount>, submit_dir: &ByteString) -> Result<Vec<Mount>, Problem> {
    check_mount_count(mounts.len())?;

    let mut checked: Vec<Mount> = Vec::new();
    for Mount {
        host,
        mut guest,
        read_only,
    } in mounts
    {
        let Some(host) = path("a mount's folder", Some(host))? else {
            return refuse("a mount needs a folder on the node");
        };
        if guest.is_empty() {
            let own_path = view::normalized(submit_dir.path(), host.path());
            guest = own_path.to_string_lossy().into_owned();
        }
        path("a mount's place", Some(guest.as_str().into()))?;
        let place: std::path::PathBuf = Path::new("/").join(&guest).components().collect();
        let shown = text::shorten(&guest, 80);
        if place.parent().is_none() || place.components().any(|part| part == Component::ParentDir) {
            return refuse(format!(
                "cannot mount at {shown:?}: the working folder is /, so choose a place like /data"
            ));
        }

        let guest = place.to_string_lossy().into_owned();
        if checked.iter().any(|other| other.guest == guest) {
            return refuse(format!(
                "two folders are mounted at {shown}; give each its own place"
            ));
        }
        checked.push(Mount {
            host: within(submit_dir, &host),
            guest,
            read_only,
        });
    }
    Ok(checked)
}

/// Returns the job's variables, and whether those of a login should be set beneath them.
fn environment(
    given: Option<Variables>,
    export: Option<&str>,
) -> Result<(Environment, bool), Problem> {
    let mut chosen = given.unwrap_or_default();
    variables::forget_parent_job(&mut chosen);
    let from_login = export::apply(export.unwrap_or("ALL"), &mut chosen).or_else(refuse)?;
    let unusable = |(name, value): &(&String, &ByteString)| {
        name.is_empty() || name.contains(['=', '\0']) || value.contains(&0)
    };
    if let Some((name, _)) = chosen.iter().find(unusable) {
        return refuse(format!(
            "the variable {:?} cannot be set: a name has no =, and nothing has a zero byte",
            text::shorten(name, 80)
        ));
    }

    let environment = Environment::pack(&chosen);
    Problem::check_size(
        "the environment",
        environment.0.len(),
        ENVIRONMENT_BYTES_MAX,
        "unset large variables, or use --export",
    )?;
    Ok((environment, from_login))
}
