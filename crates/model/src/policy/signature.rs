//! The patterns that are evidence of forbidden uses.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::macros::impl_variant_name;

/// What a node needs in order to look for forbidden uses.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Signatures {
    pub signatures: Vec<Signature>,
    /// The time between two scans of jobs' processes.
    pub period_s: u64,
}

/// A pattern that is evidence of a forbidden use. `policies/signatures.toml` explains the syntax.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Signature {
    pub id: String,
    /// The use that it is evidence of, such as `mining`.
    #[serde(rename = "use")]
    pub kind: String,
    pub evidence: Evidence,
    /// The names of programs, of which one must match.
    #[serde(default)]
    pub program: Vec<String>,
    /// Lists of patterns. Each list must be matched by some argument.
    #[serde(default)]
    pub arguments: Vec<Vec<String>>,
    /// Lists of patterns. Each list must be matched by some text in a command or in a program's
    /// file.
    #[serde(default)]
    pub text: Vec<Vec<String>>,
}

/// How certain it is that a match shows a forbidden use.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Evidence {
    /// The job runs, and a case is opened for the staff.
    Weak,
    /// The job is refused or stopped.
    Strong,
}
impl_variant_name!(Evidence);

/// A match of a signature.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SignatureMatch {
    /// The signature's id.
    pub signature: String,
    pub evidence: Evidence,
    /// Where it matched, and the words that matched. It quotes nothing else, because commands may
    /// contain secrets.
    pub what: String,
}
