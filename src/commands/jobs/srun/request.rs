//! Turns `srun`'s command line and environment into what it asks the head for.

use std::path::Path;

use anyhow::{Context, Error, bail, ensure};
use bytes::Bytes;
use turno_client::remote::SavedLogin;
use turno_model::bytes::ByteString;
use turno_model::environment::Variables;
use turno_model::ids::{Digest, JobSelector};
use turno_model::step::Mpi;
use turno_model::submission::Submission;
use turno_model::task_setup::RankProgram;
use turno_slurm::job_options::JobOptions;
use turno_slurm::{multi_prog, pattern, values};
use turno_sys::program::uses_open_mpi;

use crate::slurm_command::Invocation;
use crate::{node_lists, submission};

/// The programs that `mpirun` and `mpiexec` start on each node. Only Open MPI 5 passes
/// `--external-launcher` by itself.
const MPI_DAEMONS: [&str; 5] = [
    "orted",
    "prted",
    "hydra_pmi_proxy",
    "hydra_bstrap_proxy",
    "pmi_proxy",
];
const SHELLS: [&str; 8] = ["sh", "bash", "dash", "zsh", "ksh", "csh", "tcsh", "fish"];

/// Completes the submission in `options`. Returns the program's content if it is a module.
pub fn complete(
    invocation: &Invocation,
    options: &mut JobOptions,
    mut variables: Variables,
) -> anyhow::Result<Option<Bytes>> {
    options.submission.task_nodes = node_lists::apply(options, &variables)?;
    if !options.command.local {
        inherit_from_job(options, &variables)?;
    }
    let Some((program, arguments)) = invocation.arguments.operands.split_first() else {
        bail!(
            "name a program or a module to run, as in `{} hostname`",
            invocation.name
        );
    };

    let submission = &mut options.submission;
    resolve_streams(submission)?;
    if options.command.multi_prog {
        set_programs(submission, program, arguments, &variables)?;
    }
    if options.command.pty {
        attach_terminal(submission, program)?;
    }
    if has_name_among(program, &MPI_DAEMONS) {
        submission.external_launcher = Some(true);
    }
    if !options.command.local {
        refuse_remote_shared_file(submission)?;
    }
    let module = set_program(submission, program, &variables)?;

    let address = ByteString::from(turno_sys::host_address().to_string());
    for name in ["SLURM_LAUNCH_NODE_IPADDR", "SLURM_SRUN_COMM_HOST"] {
        variables.insert(name.to_owned(), address.clone());
    }
    submission.args = Some(arguments.to_vec());
    submission.attach = Some(true);
    submission::add_environment(invocation, submission, &options.command, variables)?;
    Ok(module)
}

/// Makes the run a step of the job that this process is in, if it is in one.
pub fn inherit_from_job(options: &mut JobOptions, variables: &Variables) -> anyhow::Result<()> {
    let Some(id) = variables.get("SLURM_JOB_ID").filter(|id| !id.is_empty()) else {
        return Ok(());
    };
    let job: JobSelector = id
        .to_string_lossy()
        .parse()
        .map_err(Error::msg)
        .context("the variable SLURM_JOB_ID")?;
    options.command.job_id.get_or_insert(job.id);

    // The head knows the job's task count, but not that of the step that this process is in.
    let submission = &mut options.submission;
    let is_in_step = variables.contains_key("SLURM_STEP_ID");
    let has_size = submission.tasks.is_some()
        || submission.nodes.is_some()
        || submission.tasks_per_node.is_some()
        || submission.required_nodes.is_some();
    if is_in_step
        && !has_size
        && let Some(tasks) = variables.get("SLURM_NTASKS")
    {
        submission.tasks = values::parse_count(&tasks.to_string_lossy()).ok();
    }

    // A step inside a step would wait for ever for the CPUs of the outer one.
    if is_in_step {
        submission.overlap = Some(true);
    }
    Ok(())
}

/// Reads the file of `--multi-prog`. If neither the step nor its job has a number of tasks, there is
/// one for each rank in the file.
fn set_programs(
    submission: &mut Submission,
    path: &ByteString,
    arguments: &[ByteString],
    variables: &Variables,
) -> anyhow::Result<()> {
    let file = submission::read_option_file(path)?;
    let mut programs = multi_prog::parse(&path.to_string(), &file)?;
    ensure!(
        !programs
            .iter()
            .any(|program| program.command[0].ends_with(b".wasm")),
        "--multi-prog works only with native programs; start each module with an srun of its own"
    );
    multi_prog::append_arguments(&mut programs, arguments);

    let has_default = programs.iter().any(|program| program.ranks.is_empty());
    let has_count = submission.tasks.is_some()
        || submission.tasks_per_node.is_some()
        || variables.contains_key("SLURM_NTASKS");
    if !has_default && !has_count {
        submission.tasks = RankProgram::last_rank(&programs).map(|last| last.saturating_add(1));
    }
    submission.programs = Some(programs);
    Ok(())
}

/// Handles the values of `--input`, `--output` and `--error` that name tasks instead of files.
fn resolve_streams(submission: &mut Submission) -> anyhow::Result<()> {
    submission.input_task = submission
        .input
        .as_ref()
        .and_then(|input| input.to_string_lossy().parse().ok());
    submission.input.take_if(|input| {
        submission.input_task.is_some() || matches!(&input[..], b"all" | b"/dev/stdin")
    });

    for file in [&mut submission.output, &mut submission.error] {
        file.take_if(|name| **name == *b"all");
        let names_a_task = file
            .as_ref()
            .is_some_and(|name| name.to_string_lossy().parse::<u32>().is_ok());
        ensure!(
            !names_a_task,
            "turno cannot show only one task's output; use --label, or a file for each with %t"
        );
    }
    Ok(())
}

/// Applies `--pty`.
fn attach_terminal(submission: &mut Submission, program: &ByteString) -> anyhow::Result<()> {
    // A program that is started by hand in a shell is not a rank of the other tasks' MPI world.
    if has_name_among(program, &SHELLS) {
        submission.mpi.get_or_insert(Mpi::None);
    }
    let has_files =
        submission.input.is_some() || submission.output.is_some() || submission.error.is_some();
    ensure!(
        !has_files,
        "--pty connects the task to this terminal; leave out --input, --output and --error"
    );
    submission.terminal = Some(turno_sys::terminal::window_size());
    Ok(())
}

fn has_name_among(program: &ByteString, names: &[&str]) -> bool {
    program
        .path()
        .file_name()
        .is_some_and(|name| names.iter().any(|known| name == *known))
}

/// Refuses an output file that several tasks share if the head is at a URL. `srun` itself writes
/// such a file, and would write it on the wrong machine.
fn refuse_remote_shared_file(submission: &Submission) -> anyhow::Result<()> {
    let shares_file = [&submission.output, &submission.error]
        .into_iter()
        .flatten()
        .any(|name| pattern::is_shared(name));
    if shares_file && submission.needs_launcher() && SavedLogin::from_environment()?.is_some() {
        bail!(
            "from this machine, tasks cannot share an output file; put %t in its name, or redirect srun's output"
        );
    }
    Ok(())
}

/// Sets the module or the native command to run. Returns the module's content, if it is one.
fn set_program(
    submission: &mut Submission,
    program: &ByteString,
    variables: &Variables,
) -> anyhow::Result<Option<Bytes>> {
    if let Some(module) = submission::read_if_module(program.path())? {
        submission.module = Some(Digest::of(&module));
        submission.file_name = Some(program.clone());
        return Ok(Some(module.into()));
    }
    if program.ends_with(b".wasm") {
        std::fs::File::open(program.path()).with_context(|| format!("cannot open {program}"))?;
        bail!("{program} is not a WebAssembly module; build it again");
    }
    submission.command = Some(program.clone());

    // A single task gets no MPI server unless it asks, and Open MPI will not start in a step
    // without one.
    let search_path = variables.get("PATH").map_or(&[][..], |path| path);
    let directory = submission
        .chdir
        .as_ref()
        .map_or(Path::new("."), ByteString::path);
    if submission.mpi.is_none() && uses_open_mpi(program.path(), search_path, directory) {
        submission.mpi = Some(Mpi::Pmix);
    }
    Ok(None)
}

/// Splits a request for several tasks into a job that only holds their nodes, and a step that uses
/// all of it.
pub fn split_into_job_and_step(submission: &Submission) -> (Submission, Submission) {
    let mut job = submission.clone();
    job.allocate = Some(true);
    let step = Submission {
        // These concern only the step.
        module: job.module.take(),
        args: job.args.take(),
        env: job.env.take(),
        export: job.export.take(),
        container_env: job.container_env.take(),
        input: job.input.take(),
        output: job.output.take(),
        error: job.error.take(),
        cpu_bind: job.cpu_bind.take(),
        task_nodes: job.task_nodes.take(),
        task_prolog: job.task_prolog.take(),
        task_epilog: job.task_epilog.take(),
        programs: job.programs.take(),
        x11: job.x11.take(),
        preserve_env: job.preserve_env.take(),
        // With this, the step gets as many tasks as the job's CPUs hold.
        cpus_per_task: job
            .cpus_per_task
            .filter(|_| submission.fills_cpus_with_tasks()),
        // These concern both.
        command: job.command.clone(),
        file_name: job.file_name.clone(),
        chdir: job.chdir.clone(),
        submit_dir: job.submit_dir.clone(),
        umask: job.umask,
        soft_limits: job.soft_limits,
        append: job.append,
        attach: job.attach,
        name: job.name.clone(),
        mpi: job.mpi,
        terminal: job.terminal,
        input_task: job.input_task,
        unbuffered: job.unbuffered,
        external_launcher: job.external_launcher,
        mounts: job.mounts.clone(),
        container_image: job.container_image.clone(),
        container_mounts: job.container_mounts.clone(),
        container_workdir: job.container_workdir.clone(),
        container_mount_home: job.container_mount_home,
        overlap: Some(true),
        ..Submission::default()
    };
    if let Some(variables) = &step.env {
        job.env = Some(submission::allocation_variables(&job, variables));
    }
    // A module's mounts are its step's alone, and a contained job could not run it.
    if step.module.is_some() {
        job.mounts = None;
        job.contain = None;
    }
    (job, step)
}
