//! Parses a policy's files: `policy.toml`, and a `rules.LANGUAGE.md` for each language.
//!
//! An error names the file, the line and the cause.

mod disk;
mod rule;
mod signatures;
mod value;

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::Spanned;
use turno_model::config_error::{ConfigError, SpannedQuantity, SpannedText};
use turno_model::ids::Digest;
use turno_model::limits::{POLICY_FILE_BYTES_MAX, POLICY_FILES_MAX, POLICY_ITEMS_MAX};
use turno_model::policy::{Policy, PolicyFiles, Signature, Signatures};
use turno_model::text;

use self::disk::DiskSection;
use self::rule::RuleSection;

/// The name of the file that holds a policy's rules.
pub const MAIN_FILE: &str = "policy.toml";

const DEFAULT_SCAN_PERIOD_S: u64 = 10;

/// Why a policy's files are refused.
#[derive(Debug, thiserror::Error)]
pub enum PolicyError {
    #[error(
        "{MAIN_FILE}: a policy has at most {POLICY_FILES_MAX} files of {}",
        text::size(POLICY_FILE_BYTES_MAX)
    )]
    TooLarge,
    #[error("{file}: name it after its language, like rules.en.md")]
    UnknownFile { file: String },
    #[error("{file}: it is empty; write the rules there, or delete it")]
    EmptyText { file: String },
    #[error("{MAIN_FILE} is missing; start from a copy of policies/lab")]
    MissingMainFile,
    #[error("{MAIN_FILE}:1: it is empty; a policy with no rules needs at least its name")]
    EmptyMainFile,
    #[error("{MAIN_FILE}:{line_and_cause}")]
    Invalid { line_and_cause: String },
}

/// The contents of `policy.toml`, before they are checked.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    name: Option<SpannedText>,
    language: Option<SpannedText>,
    default_profile: Option<SpannedText>,
    class_profile: Option<SpannedText>,
    scan_period: Option<SpannedQuantity>,
    acknowledgement: BTreeMap<SpannedText, String>,
    profiles: BTreeMap<SpannedText, String>,
    disk: Option<DiskSection>,
    rule: Vec<RuleSection>,
    signature: Vec<Spanned<Signature>>,
}

/// Returns whether the text is a language code such as `en` or `pt-BR`.
pub fn is_language(code: &str) -> bool {
    let (language, region) = code.split_once('-').unwrap_or((code, "x"));
    (2..=3).contains(&language.len())
        && language.bytes().all(|byte| byte.is_ascii_lowercase())
        && (1..=8).contains(&region.len())
        && region.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

/// Returns the `LANGUAGE` of a file named `rules.LANGUAGE.md`.
pub fn language_of(file_name: &str) -> Option<&str> {
    file_name.strip_prefix("rules.")?.strip_suffix(".md")
}

/// Returns the files of the built-in "open" policy, for a cluster that configures none.
pub fn default_policy_files() -> PolicyFiles {
    let source = include_str!("../policies/open/policy.toml");
    PolicyFiles::from([(MAIN_FILE.to_owned(), source.to_owned())])
}

/// Parses and checks a policy.
pub fn parse(files: &PolicyFiles) -> Result<Policy, PolicyError> {
    if files.len() > POLICY_FILES_MAX
        || files
            .values()
            .any(|text| text.len() > POLICY_FILE_BYTES_MAX)
    {
        return Err(PolicyError::TooLarge);
    }
    let texts = rules_texts(files)?;
    let source = files.get(MAIN_FILE).ok_or(PolicyError::MissingMainFile)?;
    // A failed save can leave an empty file, which must not lift every rule.
    if source
        .lines()
        .map(str::trim)
        .all(|line| line.is_empty() || line.starts_with('#'))
    {
        return Err(PolicyError::EmptyMainFile);
    }

    let digest = Digest::of(&serde_json::to_vec(files).expect("it is all text"));
    let version = digest.to_string()[..12].to_owned();
    parse_main_file(source, version, texts).map_err(|error| PolicyError::Invalid {
        line_and_cause: error.with_line(source),
    })
}

/// Returns the text that people accept, by language.
fn rules_texts(files: &PolicyFiles) -> Result<BTreeMap<String, String>, PolicyError> {
    let mut texts = BTreeMap::new();
    for (name, text) in files.iter().filter(|(name, _)| *name != MAIN_FILE) {
        let Some(code) = language_of(name).filter(|code| is_language(code)) else {
            return Err(PolicyError::UnknownFile { file: name.clone() });
        };
        if text.trim().is_empty() {
            return Err(PolicyError::EmptyText { file: name.clone() });
        }
        texts.insert(code.to_owned(), text.clone());
    }
    Ok(texts)
}

fn parse_main_file(
    source: &str,
    version: String,
    texts: BTreeMap<String, String>,
) -> Result<Policy, ConfigError> {
    let file: File = toml::from_str(source)?;
    if let Some(extra) = file.rule.get(POLICY_ITEMS_MAX) {
        let cause = format!("a policy has at most {POLICY_ITEMS_MAX} rules");
        return Err(ConfigError::at(&extra.id, cause));
    }

    let name = file.name.as_ref().map_or("policy", |name| name.get_ref());
    let mut policy = Policy {
        name: text::printable(name).into_owned(),
        version,
        language: main_language(file.language.as_ref(), &texts)?,
        texts,
        ..Policy::default()
    };
    for (profile, purpose) in &file.profiles {
        policy
            .profiles
            .insert(value::name("profiles", profile)?, purpose.clone());
    }
    for (code, sentence) in &file.acknowledgement {
        policy
            .acknowledgements
            .insert(value::language(code)?, sentence.trim().to_owned());
    }
    if let Some(profile) = &file.class_profile {
        let known = policy.profiles.keys();
        policy.class_profile = Some(value::one_of("class_profile", profile, known)?);
    }
    if let Some(profile) = &file.default_profile {
        let known = policy.profiles.keys();
        policy.default_profile = Some(value::one_of("default_profile", profile, known)?);
    }
    if let Some(section) = &file.disk {
        policy.disk = Some(disk::check(section)?);
    }

    let mut signatures = signatures::with_built_in(file.signature)?;
    for section in &file.rule {
        policy
            .rules
            .push(rule::check(section, &policy, &signatures)?);
    }
    // Nodes scan only for the uses that some rule forbids.
    signatures.retain(|signature| {
        policy
            .rules
            .iter()
            .any(|rule| rule.forbids.contains(&signature.kind))
    });
    let period_s = match &file.scan_period {
        Some(period) => value::seconds("scan_period", period, 1)?,
        None => DEFAULT_SCAN_PERIOD_S,
    };
    policy.signatures = Signatures {
        signatures,
        period_s,
    };
    Ok(policy)
}

/// Returns the language of the original text. By default it is English if there is an English
/// text or none at all, and otherwise that of the first text.
fn main_language(
    setting: Option<&SpannedText>,
    texts: &BTreeMap<String, String>,
) -> Result<String, ConfigError> {
    match setting {
        Some(code) if texts.is_empty() => value::language(code),
        Some(code) => value::one_of("language, by the rules.*.md files", code, texts.keys()),
        None => match texts.keys().next() {
            Some(first) if !texts.contains_key("en") => Ok(first.clone()),
            _ => Ok("en".to_owned()),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mistakes_are_refused_with_line_and_cause() {
        let error_for = |rest: &str| {
            let source =
                format!("[profiles]\nstudent = ''\n[[rule]]\nid = 'a'\nmessage = 'No.'\n{rest}");
            parse(&[(MAIN_FILE.to_owned(), source)].into())
                .unwrap_err()
                .to_string()
        };
        let cases = [
            "profile = ['student']",
            "profiles = ['students']",
            "partitions = []",
            "max = { job_gpu = 1 }",
            "max = { job_gpus = -1 }",
            "max = { job_memory = 64 }",
            "max = { job_time = '2' }",
            "max = { gpu_hours = 5 }",
            "max = { disk_files = 5 }",
            "forbids = ['gambling']",
            "requires = ['acceptance']",
            "idle_gpu = { warn = '2h', cancel = '1h' }",
            "runtime = “wasi”",
            "[[rule]]\nid = 'a'\nmessage = 'Again.'",
            "[[rule]]\nid = 'b'",
            "[[signature]]\nid = 'all'\nuse = 'games'\nevidence = 'weak'\nprogram = ['*']",
        ];
        insta::assert_snapshot!(cases.map(error_for).join("\n"));
    }
}
