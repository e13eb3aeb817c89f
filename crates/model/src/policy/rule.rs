//! The rules of a policy, and their violations.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{LimitAmounts, Measure, Period};
use crate::image::ImageName;
use crate::macros::impl_variant_name;
use crate::{is_default, text};

/// One rule of a policy. It covers the jobs that match each of `profiles`, `accounts`, `qos` and
/// `partitions` that is not empty.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Rule {
    pub id: String,
    /// The article of the lab's regulations that the rule implements.
    #[serde(skip_serializing_if = "is_default")]
    pub article: Option<String>,
    /// The text that a refusal under this rule includes.
    pub message: String,
    /// That text in other languages, by their codes.
    #[serde(skip_serializing_if = "is_default")]
    pub translations: BTreeMap<String, String>,
    /// The profiles whose users the rule covers.
    #[serde(skip_serializing_if = "is_default")]
    pub profiles: Vec<String>,
    /// The accounts whose jobs the rule covers.
    #[serde(skip_serializing_if = "is_default")]
    pub accounts: Vec<String>,
    /// The QOS whose jobs the rule covers.
    #[serde(skip_serializing_if = "is_default")]
    pub qos: Vec<String>,
    /// The partitions whose jobs the rule covers.
    #[serde(skip_serializing_if = "is_default")]
    pub partitions: Vec<String>,
    /// What a user needs in order to run jobs.
    #[serde(skip_serializing_if = "is_default")]
    pub requires: Vec<Requirement>,
    /// The rule's limits. Sizes are in MiB, and `job_time` is in seconds.
    #[serde(skip_serializing_if = "is_default")]
    pub max: LimitAmounts,
    /// Whether running, waiting and past jobs are counted for all covered users together.
    #[serde(skip_serializing_if = "is_default")]
    pub together: bool,
    /// The period in which `cpu_hours` and `gpu_hours` are counted.
    #[serde(skip_serializing_if = "is_default")]
    pub period: Option<Period>,
    /// The time from the warning about disk use until new jobs wait.
    #[serde(skip_serializing_if = "is_default")]
    pub grace_s: u64,
    /// The only partitions that covered jobs may use.
    #[serde(skip_serializing_if = "is_default")]
    pub allowed_partitions: Option<Vec<String>>,
    /// Whether covered jobs run without a network.
    #[serde(skip_serializing_if = "is_default")]
    pub no_network: bool,
    /// Whether covered jobs may run only WASI modules.
    #[serde(skip_serializing_if = "is_default")]
    pub only_wasi: bool,
    /// Whether covered jobs may run native programs only in the sandbox.
    #[serde(skip_serializing_if = "is_default")]
    pub only_contained: bool,
    /// The only sources of covered jobs' images. Each is a registry's host, a path below one, or
    /// `archive` for files.
    #[serde(skip_serializing_if = "is_default")]
    pub registries: Option<Vec<String>>,
    #[serde(skip_serializing_if = "is_default")]
    pub idle_gpu: Option<IdleGpu>,
    /// The forbidden uses, such as `mining`.
    #[serde(skip_serializing_if = "is_default")]
    pub forbids: Vec<String>,
    /// The domains, with their subdomains, to which `--mail-user` may send besides the owner's own
    /// addresses.
    #[serde(skip_serializing_if = "is_default")]
    pub mail_domains: Option<Vec<String>>,
}

impl Rule {
    /// The entry of `registries` that stands for images in files.
    pub const ARCHIVES: &str = "archive";

    /// Returns whether the rule can keep a job from starting because of what the job requests.
    pub fn limits_jobs(&self) -> bool {
        !self.max.is_empty()
            || self.allowed_partitions.is_some()
            || self.limits_runtime()
            || self.registries.is_some()
    }

    /// Returns whether the rule keeps covered jobs in a sandbox of either kind.
    pub fn limits_runtime(&self) -> bool {
        self.only_wasi || self.only_contained
    }

    /// Returns the violation if the rule does not allow the image with this full name.
    pub fn image_violation(&self, image: &str) -> Option<Violation> {
        let sources = self.registries.as_ref()?;
        let path = match image.parse() {
            Ok(ImageName::Registry(name)) => format!("{}/{}", name.registry, name.repository),
            Ok(ImageName::Archive(_)) => Self::ARCHIVES.to_owned(),
            Err(_) => String::new(),
        };
        let is_archive = path == Self::ARCHIVES;
        let allows = |source: &String| {
            Path::new(&path).starts_with(source) && is_archive == (source == Self::ARCHIVES)
        };
        if sources.iter().any(allows) {
            return None;
        }
        if sources.is_empty() {
            return Some(self.violation("no images are allowed; leave out --container-image"));
        }
        let image = text::shorten(image, 200);
        let sources = sources.join(", ");
        Some(self.violation(format!(
            "the image {image} is not allowed; take one from {sources}"
        )))
    }

    /// Returns the rule's message in a language, or else as the policy has it. `pt` serves for
    /// `pt-BR`.
    pub fn message_in(&self, language: &str) -> &str {
        let without_region = language.split('-').next().unwrap_or(language);
        self.translations
            .get(language)
            .or(self.translations.get(without_region))
            .unwrap_or(&self.message)
    }

    /// Returns a violation of this rule, whose text adds the rule's message and id to the cause.
    pub fn violation(&self, cause: impl Display) -> Violation {
        let article = self
            .article
            .as_ref()
            .map_or(String::new(), |article| format!(", article {article}"));
        Violation {
            rule: Some(self.id.clone()),
            limit: None,
            message: format!("{cause}. {} (rule {}{article})", self.message, self.id),
        }
    }
}

/// Why the policy does not allow something.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Breach)]
pub struct Violation {
    /// The id of the rule. Null for a cause that no policy can change, such as a suspension.
    pub rule: Option<String>,
    /// The rule's limit that is passed, if that is the cause.
    #[serde(default, skip_serializing_if = "is_default")]
    pub limit: Option<Measure>,
    /// The cause, the rule and what to do about it.
    #[serde(rename = "words")]
    pub message: String,
}

/// Something that a rule requires of a user.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Requirement {
    /// The user is registered.
    Registration,
    /// The user has stated a purpose.
    Purpose,
    /// The user has a sponsor.
    Sponsor,
    /// The user has accepted the rules.
    Acceptance,
}
impl_variant_name!(Requirement);

/// What happens to a job whose GPU is idle.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct IdleGpu {
    /// How long a GPU may be idle before the owner is warned.
    pub warn_s: u64,
    /// How long a GPU may be idle before the job is cancelled. Null means that it never is.
    pub cancel_s: Option<u64>,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(sources: &[&str], image: &str) -> bool {
        let rule = Rule {
            registries: Some(sources.iter().map(ToString::to_string).collect()),
            ..Rule::default()
        };
        rule.image_violation(image).is_none()
    }

    #[test]
    fn a_source_matches_whole_hosts_and_whole_parts_of_a_path() {
        let sources = ["nvcr.io", "docker.io/library"];
        assert!(allows(&sources, "nvcr.io/nvidia/cuda:12"));
        assert!(allows(&sources, "$oauthtoken@nvcr.io#nvidia/cuda:12"));
        assert!(allows(&sources, "docker.io/library/ubuntu:24.04"));
        assert!(!allows(&sources, "docker.io/library-two/ubuntu:24.04"));
        assert!(!allows(&sources, "nvcr.io.example.org/cuda:12"));
        assert!(!allows(&sources, "nvcr.io:5000/cuda:12"));
        assert!(!allows(&sources, "nvcr.io@example.org#cuda:12"));
    }

    #[test]
    fn archives_must_be_listed_and_are_not_a_host() {
        assert!(!allows(&["nvcr.io"], "/data/nvcr.io/image.tar"));
        assert!(allows(&["archive"], "/data/image.tar"));
        assert!(!allows(&["archive"], "archive#lab/image:1"));
        assert!(!allows(&[], "docker.io/library/ubuntu:24.04"));
    }
}
