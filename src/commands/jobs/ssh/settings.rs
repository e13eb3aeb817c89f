//! The settings with which OpenSSH's client reaches a job, in the syntax of ssh_config(5).

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use super::keys::{HOST_KEY_ALIAS, Keys};
use crate::commands::internal;

/// The end of a job's host name.
pub const HOST_SUFFIX: &str = ".turno";
/// The first line of the entry.
pub const BEGIN_MARKER: &str = "# BEGIN turno ssh";
/// The last line of the entry.
pub const END_MARKER: &str = "# END turno ssh";

/// The settings that a user's `Host *` must not change, since `ssh` takes the first value of each.
/// A job may run code that its owner does not trust, so it gets no agent or display by default.
const FIXED_SETTINGS: [&str; 11] = [
    "CanonicalizeHostname no",
    "StrictHostKeyChecking yes",
    "HostKeyAlgorithms ssh-ed25519",
    "UpdateHostKeys no",
    "VerifyHostKeyDNS no",
    "PubkeyAuthentication yes",
    "PreferredAuthentications publickey",
    "IdentitiesOnly yes",
    "AddKeysToAgent no",
    "ForwardAgent no",
    "ForwardX11 no",
];

/// Returns the entry for `~/.ssh/config`.
///
/// It ends with `Host *`, so that the lines after it apply to every host, as they did at the top of
/// the file.
pub fn entry(keys: &Keys, user: &str) -> anyhow::Result<String> {
    // An editor runs `ssh` without the variables of the user's shell.
    let mut proxy = vec!["env".to_owned()];
    for (name, value) in variables_to_keep(keys)? {
        proxy.push(format!("{name}={}", shell_word(&value)?));
    }
    proxy.push(proxy_command("")?);

    let mut entry = format!("{BEGIN_MARKER}\nHost *{HOST_SUFFIX}\n");
    for setting in settings(keys, user, &proxy.join(" "))? {
        entry += &format!("    {setting}\n");
    }
    Ok(entry + &format!("Host *\n{END_MARKER}\n"))
}

/// Returns the settings for the `ssh` that `turno ssh JOB` runs.
pub fn for_one_command(keys: &Keys, user: &str) -> anyhow::Result<Vec<String>> {
    settings(keys, user, &proxy_command("--in-workdir ")?)
}

fn settings(keys: &Keys, user: &str, proxy_command: &str) -> anyhow::Result<Vec<String>> {
    let mut settings = vec![
        format!("ProxyCommand {proxy_command}"),
        format!("User {}", quoted(user)),
        format!("IdentityFile {}", file_name(&keys.client_key_path())?),
        format!(
            "UserKnownHostsFile {}",
            file_name(&keys.known_hosts_path())?
        ),
        format!("HostKeyAlias {HOST_KEY_ALIAS}"),
    ];
    settings.extend(FIXED_SETTINGS.map(str::to_owned));
    Ok(settings)
}

fn proxy_command(options: &str) -> anyhow::Result<String> {
    let turno = shell_word(&own_program()?)?;
    Ok(format!("{turno} ssh --proxy {options}'%n'"))
}

fn own_program() -> anyhow::Result<PathBuf> {
    if let Some(in_view) = internal::program_in_view() {
        return Ok(in_view);
    }
    std::env::current_exe().context("cannot find turno's own program")
}

/// Returns the variables that lead to the keys and to the cluster. A token is never among them.
fn variables_to_keep(keys: &Keys) -> anyhow::Result<Vec<(&'static str, PathBuf)>> {
    let value_of = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    let mut variables = vec![("XDG_CONFIG_HOME", keys.config_home().to_owned())];
    if let Some(socket) = value_of("TURNO_HEAD") {
        variables.push(("TURNO_HEAD", std::path::absolute(socket)?));
    } else if let Some(url) = value_of("TURNO_URL") {
        variables.push(("TURNO_URL", url.into()));
        if let Some(file) = value_of("TURNO_CA_FILE") {
            variables.push(("TURNO_CA_FILE", std::path::absolute(file)?));
        }
    }
    Ok(variables)
}

/// Returns a path as text in which `ssh` expands nothing.
fn literal(path: &Path) -> anyhow::Result<String> {
    let text = path.to_string_lossy();
    ensure!(
        path.to_str().is_some() && !text.contains(char::is_control) && !text.contains("${"),
        "ssh's settings cannot hold the path {path:?}; rename it"
    );
    Ok(text.replace('%', "%%"))
}

/// Returns a path as the argument of a setting.
fn file_name(path: &Path) -> anyhow::Result<String> {
    Ok(quoted(&literal(path)?))
}

/// Returns a path as a word of the `ProxyCommand`, which a shell reads.
fn shell_word(path: &Path) -> anyhow::Result<String> {
    let text = literal(path)?;
    if is_plain(&text) {
        return Ok(text);
    }
    // Only outside quotes does a backslash mean the same to every shell, and to `ssh`.
    let mut word = String::from("'");
    for c in text.chars() {
        match c {
            '\'' | '\\' => word += &format!("'\\{c}'"),
            _ => word.push(c),
        }
    }
    Ok(word + "'")
}

fn quoted(text: &str) -> String {
    if is_plain(text) {
        return text.to_owned();
    }
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""))
}

fn is_plain(text: &str) -> bool {
    text.chars()
        .all(|c| c.is_ascii_alphanumeric() || "/._-:@".contains(c))
}
