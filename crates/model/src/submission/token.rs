//! Creating API tokens.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::is_default;

/// A request to create an API token.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TokenRequest {
    /// A reminder of what the token is for.
    pub name: Option<String>,
    /// The user whom the token authenticates. Only an admin may name someone else.
    pub user: Option<String>,
    /// How long the token is valid. The default is 90 days.
    pub lifetime_s: Option<u64>,
    /// Whether the token is for a scraper. It then belongs to no user, and can only read
    /// `/metrics`.
    #[serde(skip_serializing_if = "is_default")]
    pub metrics_only: bool,
}
