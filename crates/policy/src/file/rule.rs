//! The `[[rule]]` sections of `policy.toml`.

use std::collections::BTreeMap;

use serde::Deserialize;
use turno_model::config_error::{ConfigError, SpannedQuantity, SpannedText};
use turno_model::image::{self, Reference};
use turno_model::limits::LABEL_BYTES_MAX;
use turno_model::policy::{
    IdleGpu, LimitAmounts, Measure, Period, Policy, Requirement, Rule, Signature,
};
use turno_model::text;

use super::value;
use super::value::SpannedList;
use crate::limits::MeasureFormat;

const DEFAULT_GRACE_S: u64 = 24 * 3600;
/// In `mail_to`, this stands for the addresses of the job's owner, which are always allowed.
const OWN_ADDRESSES: &str = "own";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RuleSection {
    pub id: SpannedText,
    message: SpannedText,
    #[serde(default)]
    translations: BTreeMap<String, SpannedText>,
    article: Option<SpannedQuantity>,
    profiles: Option<SpannedList>,
    accounts: Option<SpannedList>,
    qos: Option<SpannedList>,
    partitions: Option<SpannedList>,
    #[serde(default)]
    requires: Vec<Requirement>,
    #[serde(default)]
    max: BTreeMap<Measure, SpannedQuantity>,
    #[serde(default)]
    together: bool,
    period: Option<Period>,
    grace: Option<SpannedQuantity>,
    allowed_partitions: Option<SpannedList>,
    network: Option<bool>,
    runtime: Option<Runtime>,
    registries: Option<SpannedList>,
    idle_gpu: Option<IdleSection>,
    #[serde(default)]
    forbids: Vec<SpannedText>,
    mail_to: Option<SpannedList>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Runtime {
    Any,
    Contained,
    Wasi,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct IdleSection {
    warn: SpannedQuantity,
    cancel: Option<SpannedQuantity>,
}

/// Checks a rule against the part of the `policy` that has been read so far.
pub fn check(
    section: &RuleSection,
    policy: &Policy,
    signatures: &[Signature],
) -> Result<Rule, ConfigError> {
    let names = |key, list: &Option<SpannedList>| value::list(key, list.as_ref(), value::name);
    let profile = |key: &str, name: &SpannedText| value::one_of(key, name, policy.profiles.keys());
    let forbidden_use = |kind| {
        let known = signatures.iter().map(|signature| &signature.kind);
        value::one_of("forbids", kind, known)
    };

    let rule = Rule {
        id: value::name("id", &section.id)?,
        article: section.article.as_ref().map(article),
        message: message(&section.message)?,
        translations: translations(&section.translations)?,
        max: limits(&section.max)?,
        mail_domains: section.mail_to.as_ref().map(mail_domains).transpose()?,
        profiles: value::list("profiles", section.profiles.as_ref(), profile)?,
        accounts: names("accounts", &section.accounts)?,
        qos: names("qos", &section.qos)?,
        partitions: names("partitions", &section.partitions)?,
        requires: section.requires.clone(),
        together: section.together,
        period: section.period,
        grace_s: grace_s(section)?,
        allowed_partitions: match section.allowed_partitions {
            Some(_) => Some(names("allowed_partitions", &section.allowed_partitions)?),
            None => None,
        },
        no_network: section.network == Some(false),
        only_wasi: section.runtime == Some(Runtime::Wasi),
        only_contained: section.runtime == Some(Runtime::Contained),
        registries: section.registries.as_ref().map(registries).transpose()?,
        idle_gpu: section.idle_gpu.as_ref().map(idle_gpu).transpose()?,
        forbids: section
            .forbids
            .iter()
            .map(forbidden_use)
            .collect::<Result<_, _>>()?,
    };

    if let Some(conflict) = find_conflict(&rule, policy) {
        let cause = format!("the rule {} {conflict}", rule.id);
        return Err(ConfigError::at(&section.id, cause));
    }
    Ok(rule)
}

/// Returns how a rule contradicts itself or the policy, as the end of "the rule ID …".
fn find_conflict(rule: &Rule, policy: &Policy) -> Option<&'static str> {
    let limits_hours = rule.max.keys().any(|measure| measure.is_hours());
    let limits_disk = rule.max.keys().any(|measure| measure.is_disk());
    let is_per_person = rule.qos.is_empty() && rule.partitions.is_empty() && !rule.together;

    if policy.rule(&rule.id).is_some() {
        Some("is defined twice")
    } else if limits_hours && rule.period.is_none() {
        Some("limits hours, so it needs a period, like \"month\"")
    } else if limits_disk && policy.disk.is_none() {
        Some("limits disk space, so [disk] must say which folders count")
    } else if limits_disk && !is_per_person {
        Some(
            "limits disk space, which is each person's own; leave out qos, partitions and together",
        )
    } else if rule.requires.contains(&Requirement::Acceptance) && policy.texts.is_empty() {
        Some("requires acceptance, so there must be a text like rules.en.md")
    } else {
        None
    }
}

fn article(setting: &SpannedQuantity) -> String {
    let article = value::as_text(setting);
    text::printable(&text::shorten(&article, 64)).into_owned()
}

/// Returns the rule's message on one line.
fn message(setting: &SpannedText) -> Result<String, ConfigError> {
    let words: Vec<_> = setting.get_ref().split_whitespace().collect();
    let message = words.join(" ");
    if !(1..=LABEL_BYTES_MAX).contains(&message.len()) {
        let cause =
            format!("message: say the rule in plain words, in up to {LABEL_BYTES_MAX} bytes");
        return Err(ConfigError::at(setting, cause));
    }
    Ok(text::printable(&message).into_owned())
}

fn translations(
    settings: &BTreeMap<String, SpannedText>,
) -> Result<BTreeMap<String, String>, ConfigError> {
    let mut translations = BTreeMap::new();
    for (language, setting) in settings {
        if !super::is_language(language) {
            let cause = "translations: name each by its language, like pt or pt-BR";
            return Err(ConfigError::at(setting, cause));
        }
        translations.insert(language.clone(), message(setting)?);
    }
    Ok(translations)
}

fn limits(settings: &BTreeMap<Measure, SpannedQuantity>) -> Result<LimitAmounts, ConfigError> {
    let mut limits = LimitAmounts::new();
    for (&measure, setting) in settings {
        let amount = measure
            .parse(&value::as_text(setting))
            .map_err(|cause| ConfigError::at(setting, format!("{}: {cause}", measure.name())))?;
        limits.insert(measure, amount);
    }
    Ok(limits)
}

/// Returns the grace period for disk limits, which is 0 in a rule that has none of them.
fn grace_s(section: &RuleSection) -> Result<u64, ConfigError> {
    let seconds = match &section.grace {
        Some(grace) => value::seconds("grace", grace, 0)?,
        None => DEFAULT_GRACE_S,
    };
    let limits_disk = section.max.keys().any(|measure| measure.is_disk());
    Ok(if limits_disk { seconds } else { 0 })
}

fn idle_gpu(section: &IdleSection) -> Result<IdleGpu, ConfigError> {
    let warn_s = value::seconds("warn", &section.warn, 1)?;
    let cancel_s = match &section.cancel {
        Some(cancel) => Some(value::seconds("cancel", cancel, 1)?),
        None => None,
    };
    if cancel_s.is_some_and(|cancel_s| cancel_s <= warn_s) {
        return Err(ConfigError::at(
            &section.warn,
            "warn must come before cancel",
        ));
    }
    Ok(IdleGpu { warn_s, cancel_s })
}

/// Returns the sources of images. An empty list allows none.
fn registries(setting: &SpannedList) -> Result<Vec<String>, ConfigError> {
    setting.get_ref().iter().map(image_source).collect()
}

/// Checks a registry's host with an optional path, and returns it as an image's full name has it.
fn image_source(setting: &SpannedText) -> Result<String, ConfigError> {
    let source = setting.get_ref().trim().trim_end_matches('/');
    let (host, path) = source.split_at(source.find('/').unwrap_or(source.len()));
    let example = format!("{host}#a{path}/a").parse::<Reference>();
    if source.contains('@') || example.is_err() {
        let cause = "registries: write a host like \"nvcr.io\", a path like \"docker.io/library\", \
                     or \"archive\" for files";
        return Err(ConfigError::at(setting, cause));
    }
    Ok(image::canonical_registry(host) + path)
}

fn mail_domains(setting: &SpannedList) -> Result<Vec<String>, ConfigError> {
    let mut domains = value::list("mail_to", Some(setting), mail_domain)?;
    domains.retain(|domain| domain != OWN_ADDRESSES);
    Ok(domains)
}

fn mail_domain(key: &str, setting: &SpannedText) -> Result<String, ConfigError> {
    let domain = setting.get_ref().trim().trim_start_matches(['*', '@', '.']);
    let is_valid = text::is_plain_name(domain) && (domain == OWN_ADDRESSES || domain.contains('.'));
    if !is_valid {
        let cause = format!(
            "{key}: write \"own\" for the user's own addresses, or a domain like \"example.org\""
        );
        return Err(ConfigError::at(setting, cause));
    }
    Ok(domain.to_lowercase())
}
