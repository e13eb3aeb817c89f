//! `ssh`'s `ProxyCommand`: starts the step that runs `sshd`, and connects the standard streams to it.

use std::io::IsTerminal;
use std::time::Duration;

use bytes::Bytes;
use tokio::io::AsyncWriteExt;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use turno_client::{AttachEvent, AttachInput, Client};
use turno_model::bytes::ByteString;
use turno_model::outcome::{Ending, Outcome};
use turno_model::request::NodeCount;
use turno_model::step::Mpi;
use turno_model::stream::{CHUNK_BYTES_MAX, INPUT_WINDOW_MAX};
use turno_model::submission::Submission;
use turno_sys::frame;

use super::NAME;
use super::keys::Keys;
use super::target::Target;
use crate::commands::internal::sshd::{self, Setup, StartDirectory};
use crate::commands::jobs::srun::streams;
use crate::exit::Status;
use crate::{outcome, print, prompt};

/// How long the step gets to end by itself after `ssh` has left. Otherwise it is cancelled.
const END_TIME_MAX: Duration = Duration::from_secs(5);
/// The most that is read of `~/.ssh/authorized_keys`.
const AUTHORIZED_KEYS_BYTES_MAX: usize = 1 << 20;
/// The most that is shown of the step's own errors.
const ERROR_BYTES_MAX: usize = 8 * 1024;

/// Serves one connection of `ssh`.
pub async fn run(client: &Client, target: &Target, commands_use_workdir: bool) -> Status {
    // `ssh` sends this signal when it exits, which would cancel a step that is about to complete.
    // The end of the input says the same.
    let _ignored = signal(SignalKind::hangup())?;

    let setup = frame::encode(&setup(target, commands_use_workdir)?);
    let job = target.job.id;
    let step = client.start_step(job, &step(target), None, false).await?;
    print::warnings(NAME, &step.receipt.warnings);

    let (to_step, input) = mpsc::channel(1);
    let (_signals, control) = mpsc::unbounded_channel();
    let channels = AttachInput {
        input,
        input_window: INPUT_WINDOW_MAX,
        control,
    };
    let mut output = tokio::io::stdout();
    let mut errors = Vec::new();
    let on_event = async |event| match event {
        AttachEvent::Output(bytes) => {
            // If `ssh` has left, its input ends too.
            _ = output.write_all(&bytes).await;
            _ = output.flush().await;
        }
        AttachEvent::Error(bytes) if errors.len() < ERROR_BYTES_MAX => errors.extend(bytes.0),
        _ => {}
    };
    let node = step.receipt.nodes.first().copied().unwrap_or(0);
    let send_and_wait = async {
        send_input(&setup, to_step).await;
        tokio::time::sleep(END_TIME_MAX).await;
    };
    let outcome = tokio::select! {
        outcome = client.attach(job, Some((&step, node)), channels, on_event) => outcome?,
        () = send_and_wait => return Ok(0),
    };

    let outcome = outcome.unwrap_or_else(Outcome::cancelled);
    report_end(target, &outcome, &String::from_utf8_lossy(&errors));
    Ok(outcome.shell_status())
}

/// Returns the step, which has all that the job has on the node.
fn step(target: &Target) -> Submission {
    Submission {
        name: Some("ssh".to_owned()),
        // On the node, this is the worker's own binary.
        command: Some("/proc/self/exe".into()),
        args: Some(vec![sshd::SUBCOMMAND.into()]),
        chdir: Some("/".into()),
        attach: Some(true),
        tasks: Some(1),
        nodes: Some(NodeCount { min: 1, max: 1 }),
        required_nodes: Some(vec![target.node.clone()]),
        external_launcher: Some(true),
        mpi: Some(Mpi::None),
        job_environment: Some(true),
        preserve_env: Some(true),
        ..Submission::default()
    }
}

fn setup(target: &Target, commands_use_workdir: bool) -> anyhow::Result<Setup> {
    let keys = Keys::find_or_create()?;
    let mut authorized_keys = keys.public_client_key()?;
    authorized_keys.push(b'\n');
    authorized_keys.extend(keys_for_this_machine().unwrap_or_default());

    // The head shows no details of another user's job, and will refuse the step.
    let details = target.job.details.clone().unwrap_or_default();
    Ok(Setup {
        host_key: keys.private_host_key()?.into(),
        authorized_keys: ByteString::from(authorized_keys),
        start: StartDirectory {
            path: details.container_workdir.unwrap_or(details.chdir),
            is_for_commands: commands_use_workdir,
        },
    })
}

/// Returns the public keys with which the user logs in to this machine. A laptop without turno runs
/// this command on a login node, and has only those.
fn keys_for_this_machine() -> Option<Vec<u8>> {
    let path = std::env::home_dir()?.join(".ssh/authorized_keys");
    prompt::read_file(&path, AUTHORIZED_KEYS_BYTES_MAX).ok()
}

/// Sends `setup` and then standard input to the step, until the input ends.
async fn send_input(setup: &[u8], to_step: mpsc::Sender<Bytes>) {
    for piece in setup.chunks(CHUNK_BYTES_MAX) {
        _ = to_step.send(Bytes::copy_from_slice(piece)).await;
    }
    let mut input = streams::read_input();
    while let Some(piece) = input.recv().await {
        _ = to_step.send(piece).await;
    }
}

/// Says why the step has ended, unless `ssh` has simply left.
fn report_end(target: &Target, outcome: &Outcome, errors: &str) {
    let job = target.job.label();
    let own_prefix = format!("turno {}: ", sshd::SUBCOMMAND);
    let mut lines: Vec<_> = errors
        .lines()
        .map(|line| line.trim_start_matches(&own_prefix).to_owned())
        .collect();
    if outcome.ending == Ending::Cancelled {
        lines.push(format!(
            "job {job} has ended, or this connection's step was cancelled"
        ));
    } else if lines.is_empty()
        && let Some(cause) = outcome::explain(outcome)
    {
        lines.push(format!("job {job}: {cause}"));
    }

    for line in lines {
        print::note(NAME, &line);
        // `ssh` may have the terminal in raw mode.
        if std::io::stderr().is_terminal() {
            eprint!("\r");
        }
    }
}
