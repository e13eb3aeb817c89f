//! A lab's policy, after `turno-policy` has read and validated its files.

mod api;
mod measure;
mod rule;
mod signature;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::api::{DraftResult, PolicyDraft, RefusedJob, Reloaded, RulesView};
pub use self::measure::{LimitAmounts, Measure, Period};
pub use self::rule::{IdleGpu, Requirement, Rule, Violation};
pub use self::signature::{Evidence, Signature, SignatureMatch, Signatures};
use crate::files::UPLOADS_FOLDER_DEFAULT;
use crate::is_default;

/// The text of each file of a policy, by file name.
pub type PolicyFiles = BTreeMap<String, String>;

/// A lab's rules of use.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Policy {
    pub name: String,
    /// An identifier that changes whenever any of the policy's files changes.
    pub version: String,
    /// The language for people who have chosen none.
    pub language: String,
    /// The description of each profile, by name.
    pub profiles: BTreeMap<String, String>,
    /// The profile of a person who has not been given one.
    pub default_profile: Option<String>,
    /// The profile of the people whom a class registers. Absent means `default_profile`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub class_profile: Option<String>,
    pub rules: Vec<Rule>,
    /// The text of the rules that people accept, by language.
    pub texts: BTreeMap<String, String>,
    /// The sentence with which publications acknowledge the lab, by language.
    pub acknowledgements: BTreeMap<String, String>,
    pub disk: Option<DiskSettings>,
    /// The signatures of the uses that some rule forbids.
    #[serde(skip)]
    pub signatures: Signatures,
}

impl Policy {
    /// Returns the rule with this id.
    pub fn rule(&self, id: &str) -> Option<&Rule> {
        self.rules.iter().find(|rule| rule.id == id)
    }

    /// Returns the pattern of a user's directory of uploads, which contains `{user}` or `{home}`.
    pub fn uploads_folder(&self) -> PathBuf {
        self.disk
            .as_ref()
            .and_then(|disk| disk.uploads.clone())
            .unwrap_or(UPLOADS_FOLDER_DEFAULT.into())
    }

    /// Returns the entry in the given language, or else in the policy's default language, or else
    /// in any.
    pub fn in_language<'a>(
        &self,
        by_language: &'a BTreeMap<String, String>,
        language: Option<&str>,
    ) -> Option<(&'a String, &'a String)> {
        let preferred = language.into_iter().chain([self.language.as_str()]);
        preferred
            .filter_map(|language| by_language.get_key_value(language))
            .chain(by_language)
            .next()
    }
}

/// How users' disk use is measured.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct DiskSettings {
    /// The directories to measure. Their paths contain `{user}` or `{home}`.
    #[schema(value_type = Vec<String>)]
    pub folders: Vec<PathBuf>,
    /// The time between two measurements.
    pub period_s: u64,
    /// The node that measures. Null means any node.
    pub node: Option<String>,
    /// The directory of each user's uploads, instead of `{home}/turno-uploads`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schema(value_type = Option<String>)]
    pub uploads: Option<PathBuf>,
}
