//! The text of `turno --help`, which groups the commands by who uses them.

use clap::Command;

/// Each heading, with the names of the commands under it.
const GROUPS: &[(&str, &[&str])] = &[
    (
        "Running jobs",
        &[
            "submit",
            "run",
            "alloc",
            "prun",
            "app",
            "queue",
            "why",
            "logs",
            "attach",
            "ssh",
            "wait",
            "cancel",
            "control",
            "history",
            "stats",
            "efficiency",
            "utilization",
            "nodes",
            "share",
            "priority",
            "associations",
            "broadcast",
            "forward",
            "fetch",
            "uploads",
            "cc",
            "c++",
            "make",
            "toolchain",
        ],
    ),
    (
        "Your account and the help desk",
        &[
            "login",
            "logout",
            "token",
            "user",
            "rules",
            "ticket",
            "report",
            "cite",
            "publication",
            "class",
        ],
    ),
    (
        "For staff and admins",
        &[
            "account",
            "announce",
            "policy",
            "exception",
            "case",
            "desk",
            "mail",
            "audit",
            "node",
            "pilot",
            "db",
            "migrate",
            "simulate",
        ],
    ),
    (
        "Running the daemons",
        &["init", "up", "head", "worker", "doctor"],
    ),
    ("Setting up your shell", &["completions", "man-pages"]),
];

/// Returns whether a command line that starts with `first_arg` can lead to the top-level help.
/// Other command lines skip building it.
pub fn may_be_shown(first_arg: &str) -> bool {
    first_arg.is_empty() || first_arg == "help" || first_arg.starts_with('-')
}

/// Returns the help template for `turno`. clap itself can only list subcommands under one heading.
pub fn template(turno: &Command) -> String {
    let width = turno
        .get_subcommands()
        .map(|command| label(command).len())
        .max()
        .unwrap_or(0);

    let mut template = String::from("{about-with-newline}\n{usage-heading} {usage}\n");
    for (heading, names) in GROUPS {
        template += &format!("\n{heading}:\n");
        for command in names.iter().filter_map(|name| turno.find_subcommand(name)) {
            let about = command.get_about().cloned().unwrap_or_default();
            template += &format!("  {:width$}  {about}\n", label(command));
        }
    }
    template + "\nOptions:\n{options}\n\nRun `turno COMMAND --help` for the options of a command."
}

/// Returns a command's name, followed by Slurm's name for it if there is one.
fn label(command: &Command) -> String {
    match command.get_visible_aliases().next() {
        Some(alias) => format!("{} ({alias})", command.get_name()),
        None => command.get_name().to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::commands::clap_command;

    #[test]
    fn every_visible_command_is_in_exactly_one_group() {
        let turno = clap_command();
        let mut visible: Vec<_> = turno
            .get_subcommands()
            .filter(|command| !command.is_hide_set())
            .map(Command::get_name)
            .collect();
        let mut grouped: Vec<_> = GROUPS
            .iter()
            .flat_map(|(_, names)| *names)
            .copied()
            .collect();
        visible.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(grouped, visible);
    }

    #[test]
    fn only_commands_start_a_line_with_two_spaces_and_a_letter() {
        let template = template(&clap_command());
        let help = clap_command()
            .help_template(template)
            .render_help()
            .to_string();
        let listed: Vec<_> = help
            .lines()
            .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
            .filter(|word| word.starts_with(char::is_alphabetic))
            .collect();
        let grouped: Vec<_> = GROUPS
            .iter()
            .flat_map(|(_, names)| *names)
            .copied()
            .collect();
        assert_eq!(listed, grouped);
    }
}
