//! Compares two versions of the configuration file, setting by setting.

use std::collections::{BTreeMap, BTreeSet};

use toml::{Table, Value};
use turno_model::text;

/// The text of each setting, by a name such as `partition.gpu.max_time`.
pub type Settings = BTreeMap<String, String>;

/// The sections and keys that may hold a password or a token.
const SECRET: [&str; 5] = ["database", "mail", "desk", "portal", "webhook"];

/// The sections and keys that a head reads only when it starts.
const READ_AT_START: [&str; 11] = [
    "database",
    "heads",
    "listen",
    "node_listen",
    "simulate",
    "time_zone",
    "portal.url",
    "portal.certificate_file",
    "portal.key_file",
    "portal.trusted_proxies",
    "portal.oidc",
];

const SHOWN_VALUE_BYTES_MAX: usize = 200;

/// Returns all settings of a parsed file.
pub(crate) fn written_settings(file: &Table) -> Settings {
    let mut settings = Settings::new();
    for (key, value) in file {
        add(key.clone(), value, &mut settings);
    }
    settings
}

fn add(name: String, value: &Value, settings: &mut Settings) {
    match value {
        Value::Table(table) => {
            for (key, value) in table {
                add(format!("{name}.{key}"), value, settings);
            }
        }
        Value::Array(sections) if sections.iter().any(Value::is_table) => {
            for (number, section) in (1..).zip(sections) {
                let label = section.get("name").or(section.get("names"));
                let label = label.and_then(Value::as_str);
                let label = label.map_or(number.to_string(), str::to_owned);
                add(format!("{name}.{label}"), section, settings);
            }
        }
        value => _ = settings.insert(name, value.to_string()),
    }
}

/// Returns whether the setting is one of `names`, or is in one of those sections.
fn is_among(setting: &str, names: &[&str]) -> bool {
    names.iter().any(|name| {
        let rest = setting.strip_prefix(name);
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    })
}

fn changed_names<'a>(old: &'a Settings, new: &'a Settings) -> impl Iterator<Item = &'a String> {
    let names: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    names
        .into_iter()
        .filter(|name| old.get(*name) != new.get(*name))
}

/// Returns the settings whose values may be stored and shown.
pub fn without_secrets(settings: &Settings) -> Settings {
    let mut public = settings.clone();
    public.retain(|name, _| !is_among(name, &SECRET));
    public
}

/// Returns a line for each setting that differs. It shows no value that may be secret.
pub fn describe(old: &Settings, new: &Settings) -> Vec<String> {
    let shown = |value: Option<&String>| match value {
        Some(value) => text::shorten(&text::one_line(value), SHOWN_VALUE_BYTES_MAX).into_owned(),
        None => "not set".to_owned(),
    };
    let mut lines = Vec::new();
    for name in changed_names(old, new) {
        if is_among(name, &SECRET) {
            lines.push(format!("{name}: changed"));
        } else {
            let before = shown(old.get(name));
            let after = shown(new.get(name));
            lines.push(format!("{name}: {before} -> {after}"));
        }
    }
    lines
}

/// Returns the names of the changed settings that cannot change while a head runs.
pub fn needing_restart<'a>(old: &'a Settings, new: &'a Settings) -> Vec<&'a String> {
    let is_for_pilots = |name: &str| {
        let section = name.rsplit_once('.').map_or("", |(section, _)| section);
        let partition = section.strip_prefix("partition.");
        partition.is_some_and(|partition| partition.ends_with(".slurm"))
    };
    changed_names(old, new)
        .filter(|name| is_among(name, &READ_AT_START) || is_for_pilots(name))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(source: &str) -> Settings {
        written_settings(&toml::from_str(source).unwrap())
    }

    #[test]
    fn a_change_is_named_by_its_section_and_shows_no_secret() {
        let old = settings("[[partition]]\nname = 'gpu'\nmax_time = 60\n[mail]\npassword = 'one'");
        let new = settings("[mail]\npassword = 'two'\n[[partition]]\nname = 'gpu'\npriority = 2");
        assert_eq!(
            describe(&old, &new),
            [
                "mail.password: changed",
                "partition.gpu.max_time: 60 -> not set",
                "partition.gpu.priority: not set -> 2",
            ]
        );
        assert!(needing_restart(&old, &new).is_empty());
        assert!(!without_secrets(&new).contains_key("mail.password"));
    }

    #[test]
    fn listeners_and_pilots_need_a_restart() {
        let new = settings(
            "listen = 'a'\n[[partition]]\nname = 'slurm'\n[partition.slurm]\ntime = 1\n\
             [portal]\nsign_in_by_mail = true\n[portal.oidc]\nname = 'b'",
        );
        assert_eq!(
            needing_restart(&Settings::new(), &new),
            ["listen", "partition.slurm.slurm.time", "portal.oidc.name"]
        );
    }
}
