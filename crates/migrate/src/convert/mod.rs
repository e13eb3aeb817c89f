//! Turns a Slurm site into turno's configuration, policy, people and reservations, without I/O.
//!
//! Each part removes the settings that it handles. `leftovers` then explains all that remain, so
//! no setting is dropped in silence.

mod accounts;
mod generic_resources;
mod leftovers;
mod limits;
mod nodes;
mod partitions;
mod people;
mod priority;
mod reservations;
mod site_settings;
mod toml_text;

use std::path::Path;

use turno_model::config::NodeConfig;
use turno_model::policy::PolicyFiles;
use turno_model::reservation::Reservation;
use turno_model::text::{self, count};
use turno_policy::file::MAIN_FILE;

pub use self::people::Member;
use self::toml_text::Table;
use crate::slurm::settings::Settings;
use crate::{CONFIG_FILE, Error, Notes, Result, Site};

const POLICY_FILE: &str = "policy/policy.toml";

/// A file for the output directory.
pub struct GeneratedFile {
    /// Its path below that directory.
    pub name: &'static str,
    pub text: String,
    pub mode: u32,
}

/// What a Slurm site becomes in turno.
pub struct Conversion {
    pub(crate) files: Vec<GeneratedFile>,
    /// Whether the daemons were asked. Otherwise only files were read.
    pub(crate) is_live: bool,
    pub(crate) members: Vec<Member>,
    /// `None` if slurmctld was not asked, or did not answer.
    pub(crate) reservations: Option<Vec<Reservation>>,
    /// How many nodes, partitions and so on the files have, as a phrase.
    pub contents: String,
    pub notes: Notes,
}

/// The state of a conversion, which all its parts share.
struct Converter<'a> {
    site: &'a Site,
    /// The settings of `slurm.conf` that no part has handled yet.
    remaining: Settings,
    notes: Notes,
}

impl Converter<'_> {
    /// Takes a setting of `slurm.conf` that carries over exactly.
    fn carry(&mut self, key: &str) -> Option<String> {
        let value = self.remaining.take(key)?;
        self.notes.carried(key);
        Some(value)
    }

    /// Takes and parses a setting of `slurm.conf`. A value that cannot be used is reported.
    fn carry_parsed<T>(&mut self, key: &str, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
        let value = self.remaining.take(key)?;
        let parsed = parse(&value);
        if parsed.is_some() {
            self.notes.carried(key);
        } else {
            self.notes.not_carried(
                format!("{key}={value}"),
                "turno cannot use this value, so its own default applies.",
            );
        }
        parsed
    }
}

/// Converts a site, and checks the result with turno's own loaders. `directory` is the absolute
/// path at which the files will be.
pub fn convert(site: &Site, directory: &Path) -> Result<Conversion> {
    let mut converter = Converter {
        site,
        remaining: site.conf.global.clone(),
        notes: Notes::default(),
    };
    let nodes = nodes::convert(&mut converter)?;
    let mut partitions = partitions::convert(&mut converter, &nodes)?;
    let accounts = accounts::convert(&mut converter, &partitions);
    let policy = limits::convert(&mut converter, &partitions);
    let members = people::convert(&mut converter, &policy.profile_of_user);
    let reservations = reservations::convert(&mut converter, &nodes);

    let mut files = Vec::new();
    let mut tables = site_settings::convert(&mut converter, &nodes, directory, &mut files);
    tables.extend(priority::convert(&mut converter, &nodes, &mut partitions));
    tables.extend(nodes::tables(&nodes));
    tables.extend(partitions.iter().map(partitions::Partition::table));
    let contents = format!(
        "{}, {}, {}, {} QOS and {}",
        count(nodes.len() as u64, "node"),
        count(partitions.len() as u64, "partition"),
        count(accounts.accounts.len() as u64, "account"),
        accounts.qos.len(),
        count(policy.rule_count as u64, "rule"),
    );
    tables.extend(accounts.accounts);
    tables.extend(accounts.qos);
    leftovers::explain_site(&mut converter);

    for (name, tables) in [(POLICY_FILE, policy.tables), (CONFIG_FILE, tables)] {
        let text = file_text(&tables);
        check_file(name, text.as_bytes(), Path::new(name)).map_err(Error::Unusable)?;
        let mode = 0o644;
        files.insert(0, GeneratedFile { name, text, mode });
    }
    Ok(Conversion {
        files,
        is_live: site.is_live,
        members,
        reservations,
        contents,
        notes: converter.notes,
    })
}

fn file_text(tables: &[Table]) -> String {
    const INTRODUCTION: &str =
        "# `turno migrate slurm` wrote this file. You can edit it: another run keeps your edits.\n";
    let mut text = INTRODUCTION.to_owned();
    for table in tables.iter().filter(|table| !table.is_empty()) {
        text += &format!("\n{table}");
    }
    text
}

/// Loads the generated file `name` as the head would from `path`, and returns the error.
pub fn check_file(name: &str, content: &[u8], path: &Path) -> Result<(), String> {
    match name {
        CONFIG_FILE => {
            let machine = NodeConfig::new("localhost", 1, 1024);
            let config = turno_config::parse(path, content, machine);
            config.map(drop).map_err(|error| text::error_chain(&error))
        }
        POLICY_FILE => {
            let files = PolicyFiles::from([(MAIN_FILE.to_owned(), text::decode_file(content))]);
            let policy = turno_policy::file::parse(&files);
            policy.map(drop).map_err(|error| error.to_string())
        }
        _ => Ok(()),
    }
}

/// Returns whether turno accepts this as the name of an account, a QOS or a partition.
fn is_usable_name(name: &str) -> bool {
    text::is_plain_name(name) && name.len() <= 64
}

const UNUSABLE_NAME: &str = "A name in turno has up to 64 letters, digits, -, _ and ., and begins \
    with a letter or a digit. Add it to turno.toml under another name.";
