//! `turno ssh`: opens a shell in a running job, and lets OpenSSH's own commands reach jobs.
//!
//! OpenSSH's `ssh` runs `turno ssh --proxy` as its `ProxyCommand`. That starts a step of the job,
//! which runs `sshd` on its standard streams (`internal::sshd`). So the head authorises a connection
//! as it does any step, and no node opens a port.
//!
//! | module | owns |
//! | --- | --- |
//! | `target` | finding the job and the node that the user means |
//! | `keys` | the user's keys for the client and the server |
//! | `settings` | the settings with which `ssh` reaches a job |
//! | `config_file` | keeping those in `~/.ssh/config` |
//! | `proxy` | the step, and the bytes to and from it |

mod config_file;
mod keys;
mod proxy;
mod settings;
mod target;

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Error, anyhow};
use turno_client::Client;
use turno_model::routes::ME;

use self::keys::Keys;
use self::settings::HOST_SUFFIX;
use self::target::Target;
use crate::exit::Status;
use crate::{print, runtime};

/// The prefix of this command's messages.
const NAME: &str = "turno ssh";

/// Open a shell in one of your running jobs, or set up ssh, scp and VS Code for that
#[derive(clap::Args)]
#[command(
    arg_required_else_help = true,
    override_usage = "turno ssh [OPTIONS] <JOB> [COMMAND]...\n       turno ssh --config | --install"
)]
pub struct SshArgs {
    /// The job's id or name
    #[arg(required_unless_present_any = ["config", "install"])]
    job: Option<String>,
    /// A command to run in place of a shell
    #[arg(trailing_var_arg = true)]
    command: Vec<OsString>,
    /// The node to enter, if the job has several [default: its first]
    #[arg(short = 'w', long)]
    node: Option<String>,
    /// Give the command a terminal
    #[arg(short, long)]
    tty: bool,
    /// Wait for a pending job to start
    #[arg(long)]
    wait: bool,
    /// Print the entry for ~/.ssh/config with which ssh, scp, rsync and VS Code reach JOB.turno
    #[arg(long, exclusive = true)]
    config: bool,
    /// Add that entry to ~/.ssh/config, or update it there
    #[arg(long, exclusive = true)]
    install: bool,
    /// Act as ssh's ProxyCommand, for a host name such as 12.turno
    #[arg(long, conflicts_with_all = ["node", "tty"])]
    proxy: bool,
    /// With --proxy, start commands in the job's working directory
    #[arg(long, hide = true, requires = "proxy")]
    in_workdir: bool,
}

pub fn main(args: SshArgs) -> Status {
    let client = Client::from_environment()?;
    let Some(job) = args.job else {
        return set_up(&client, args.install);
    };
    if args.proxy {
        return runtime::block_on(async {
            let target = Target::of_host(&client, &job, args.wait).await?;
            proxy::run(&client, &target, args.in_workdir).await
        });
    }

    let target = Target::find(&client, &job, args.node.as_deref(), args.wait);
    let target = runtime::block_on(target)?;
    run_ssh(&target, args.tty, &args.command)
}

/// Prints the entry for `~/.ssh/config`, or installs it.
fn set_up(client: &Client, installs: bool) -> Status {
    let user = runtime::block_on(async { Ok(client.person(ME).await?.person.name) })?;
    let entry = settings::entry(&Keys::find_or_create()?, &user)?;
    if !installs {
        return print::text(&entry);
    }

    let path = config_file::path()?;
    let has_changed = config_file::install(&path, &entry).with_context(|| {
        format!(
            "cannot update {}, to which you can add the output of `turno ssh --config` by hand",
            path.display()
        )
    })?;
    let result = if has_changed {
        "Wrote turno's entry to"
    } else {
        "turno's entry is already in"
    };
    print::text(&format!(
        "{result} {}.\nReach a job by its id or its name, as in `ssh 12{HOST_SUFFIX}`.\n",
        path.display()
    ))
}

/// Replaces this process with `ssh`, which reads none of the user's own settings.
fn run_ssh(target: &Target, has_terminal: bool, command: &[OsString]) -> Status {
    let keys = Keys::find_or_create()?;
    let mut ssh = Command::new("ssh");
    ssh.args(["-F", "/dev/null", "-o", "LogLevel=ERROR"]);
    for setting in settings::for_one_command(&keys, &target.job.user)? {
        ssh.arg("-o").arg(setting);
    }
    if has_terminal {
        ssh.arg("-t");
    }
    let error = ssh.arg("--").arg(target.host()).args(command).exec();
    Err(cannot_run("ssh", error))
}

/// Returns the error for one of the OpenSSH client's programs that did not start.
fn cannot_run(program: &str, error: io::Error) -> Error {
    if error.kind() == io::ErrorKind::NotFound {
        return anyhow!("this machine has no {program}; install OpenSSH's client (openssh-client)");
    }
    Error::new(error).context(format!("cannot run {program}"))
}
