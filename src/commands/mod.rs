//! All commands, grouped by who uses them.
//!
//! To add a command, give it a file in its group, list it in [`Command`] or [`SLURM_COMMANDS`], and
//! name it in `GROUPS` in `help.rs`.

mod admin;
mod daemons;
pub mod internal;
mod jobs;
mod shell;
mod users;

use clap::{CommandFactory, FromArgMatches};
use turno_cc::Language;

pub use self::jobs::cc;
pub use self::jobs::missing::MISSING_COMMANDS;
pub use self::shell::man_pages::write_pages;
use crate::exit::Status;
use crate::help;
use crate::runtime::block_on;
use crate::slurm_command::SlurmCommand;

/// The commands that parse their options as Slurm does.
pub const SLURM_COMMANDS: &[SlurmCommand] = &[
    jobs::sbatch::COMMAND,
    jobs::srun::COMMAND,
    jobs::salloc::COMMAND,
    jobs::squeue::COMMAND,
    jobs::scancel::COMMAND,
    jobs::sinfo::COMMAND,
    jobs::scontrol::COMMAND,
    jobs::sacct::COMMAND,
    jobs::sstat::COMMAND,
    jobs::seff::COMMAND,
    jobs::sreport::COMMAND,
    jobs::sshare::COMMAND,
    jobs::sprio::COMMAND,
    jobs::sacctmgr::COMMAND,
    jobs::sattach::COMMAND,
    jobs::sbcast::COMMAND,
    jobs::srun::PRUN,
];

/// The commands that clap parses.
#[derive(clap::Parser)]
#[command(
    name = "turno",
    version,
    about = "A workload manager for a lab's shared cluster",
    long_about = None,
    arg_required_else_help = true,
    next_display_order = 1
)]
enum Command {
    Logs(jobs::logs::LogsArgs),
    Fetch(jobs::fetch::FetchArgs),
    Forward(jobs::forward::ForwardArgs),
    Uploads(jobs::uploads::UploadsArgs),
    Wait(jobs::wait::WaitArgs),
    Why(jobs::why::WhyArgs),
    Ssh(jobs::ssh::SshArgs),
    App(jobs::app::AppArgs),
    #[command(alias = "mpicc")]
    Cc(jobs::cc::CcArgs),
    /// Build a C++ program as a WASI module, as g++ would
    #[command(name = "c++", aliases = ["mpicxx", "mpic++"], long_about = None)]
    Cxx(jobs::cc::CcArgs),
    Make(jobs::cc::make::MakeArgs),
    Toolchain(jobs::cc::toolchain::ToolchainArgs),
    Login(users::login::LoginArgs),
    Logout(users::logout::LogoutArgs),
    Token(users::token::TokenArgs),
    User(Box<users::user::UserArgs>),
    Rules(users::rules::RulesArgs),
    Ticket(users::ticket::TicketArgs),
    Report(users::report::ReportArgs),
    Cite(users::cite::CiteArgs),
    Class(users::class::ClassArgs),
    Publication(users::publication::PublicationArgs),
    Account(admin::account::AccountArgs),
    Announce(admin::announce::AnnounceArgs),
    Policy(admin::policy::PolicyArgs),
    Exception(admin::exception::ExceptionArgs),
    Case(admin::case::CaseArgs),
    Desk(admin::desk::DeskArgs),
    Mail(admin::mail::MailArgs),
    Audit(admin::audit::AuditArgs),
    Node(admin::node::NodeArgs),
    Pilot(admin::pilot::PilotArgs),
    Db(admin::db::DbArgs),
    Migrate(admin::migrate::MigrateArgs),
    Simulate(admin::simulate::SimulateArgs),
    Init(daemons::init::InitArgs),
    Up(daemons::up::UpArgs),
    Head(daemons::head::HeadArgs),
    Worker(daemons::worker::WorkerArgs),
    Doctor(daemons::doctor::DoctorArgs),
    Completions(shell::completions::CompletionsArgs),
    ManPages(shell::man_pages::ManPagesArgs),
}

/// Returns clap's description of `turno`. Slurm's commands are in it only for the help and for
/// suggestions.
pub fn clap_command() -> clap::Command {
    let slurm_commands = SLURM_COMMANDS.iter().map(|command| {
        clap::Command::new(command.name)
            .visible_aliases(command.alias())
            .about(command.summary)
            .display_order(0)
    });
    Command::command().subcommands(slurm_commands)
}

/// Parses this process's arguments with clap, and runs the command that they name.
pub fn parse_and_run(first_arg: &str) -> Status {
    let mut turno = clap_command();
    if help::may_be_shown(first_arg) {
        let template = help::template(&turno);
        turno = turno.help_template(template);
    }

    match Command::from_arg_matches(&turno.get_matches())? {
        Command::Logs(args) => block_on(jobs::logs::main(args)),
        Command::Fetch(args) => block_on(jobs::fetch::main(args)),
        Command::Forward(args) => block_on(jobs::forward::main(args)),
        Command::Uploads(args) => block_on(jobs::uploads::main(args)),
        Command::Wait(args) => block_on(jobs::wait::main(args)),
        Command::Why(args) => block_on(jobs::why::main(args)),
        Command::Ssh(args) => jobs::ssh::main(args),
        Command::App(args) => jobs::app::main(args),
        Command::Cc(args) => jobs::cc::main(Language::C, args.args),
        Command::Cxx(args) => jobs::cc::main(Language::Cxx, args.args),
        Command::Make(args) => jobs::cc::make::main(args),
        Command::Toolchain(args) => jobs::cc::toolchain::main(args),
        Command::Login(args) => block_on(users::login::main(args)),
        Command::Logout(args) => block_on(users::logout::main(args)),
        Command::Token(args) => block_on(users::token::main(args)),
        Command::User(args) => block_on(users::user::main(*args)),
        Command::Rules(args) => block_on(users::rules::main(args)),
        Command::Ticket(args) => block_on(users::ticket::main(args)),
        Command::Report(args) => block_on(users::report::main(args)),
        Command::Cite(args) => block_on(users::cite::main(args)),
        Command::Class(args) => block_on(users::class::main(args)),
        Command::Publication(args) => block_on(users::publication::main(args)),
        Command::Account(args) => block_on(admin::account::main(args)),
        Command::Announce(args) => block_on(admin::announce::main(args)),
        Command::Policy(args) => block_on(admin::policy::main(args)),
        Command::Exception(args) => block_on(admin::exception::main(args)),
        Command::Case(args) => block_on(admin::case::main(args)),
        Command::Desk(args) => block_on(admin::desk::main(args)),
        Command::Mail(args) => block_on(admin::mail::main(args)),
        Command::Audit(args) => block_on(admin::audit::main(args)),
        Command::Node(args) => block_on(admin::node::main(args)),
        Command::Pilot(args) => block_on(admin::pilot::main(args)),
        Command::Db(args) => block_on(admin::db::main(args)),
        Command::Migrate(args) => admin::migrate::main(args),
        Command::Simulate(args) => block_on(admin::simulate::main(args)),
        Command::Init(args) => daemons::init::main(args),
        Command::Up(args) => daemons::up::main(args),
        Command::Head(args) => daemons::head::main(args),
        Command::Worker(args) => block_on(daemons::worker::main(args)),
        Command::Doctor(args) => block_on(daemons::doctor::main(args)),
        Command::Completions(args) => shell::completions::main(args),
        Command::ManPages(args) => shell::man_pages::main(args),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_command_tree_is_consistent() {
        super::clap_command().debug_assert();
    }
}
