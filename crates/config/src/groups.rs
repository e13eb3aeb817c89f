//! The `[[group]]` sections.

use serde::Deserialize;
use turno_model::config_error::{ConfigError, SpannedText};
use turno_model::limits::{GROUPS_MAX, LABEL_BYTES_MAX};
use turno_model::scheduling::GroupConfig;
use turno_model::text;

use crate::value;
use crate::value::InvalidValue;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GroupSection {
    name: SpannedText,
    profile: Option<SpannedText>,
    account: Option<SpannedText>,
    purpose: Option<SpannedText>,
    sponsor: Option<SpannedText>,
}

/// Returns the groups, in the order of the file.
pub fn check(sections: &[GroupSection]) -> Result<Vec<GroupConfig>, ConfigError> {
    let mut groups: Vec<GroupConfig> = Vec::new();
    for section in sections {
        let group = GroupConfig {
            name: value::parse("name", &section.name, group_name)?,
            profile: value::parse_optional("profile", &section.profile, line)?,
            account: value::parse_optional("account", &section.account, value::plain_name)?,
            purpose: value::parse_optional("purpose", &section.purpose, line)?,
            sponsor: value::parse_optional("sponsor", &section.sponsor, line)?,
        };
        let name = &group.name;
        let fault = if groups.iter().any(|other| other.name == *name) {
            format!("the group {name} is defined twice")
        } else if group.profile.is_none() && group.account.is_none() {
            format!("the group {name} needs a `profile` or an `account`")
        } else if groups.len() == GROUPS_MAX {
            format!("a cluster has at most {GROUPS_MAX} groups")
        } else {
            groups.push(group);
            continue;
        };
        return Err(ConfigError::at(&section.name, fault));
    }
    Ok(groups)
}

/// Checks the name of a Unix group.
pub fn group_name(name: &str) -> Result<String, InvalidValue> {
    if !text::is_group_name(name) {
        return Err(InvalidValue::new(
            "write the name of one Unix group, as `id` shows it",
        ));
    }
    Ok(name.to_owned())
}

fn line(line: &str) -> Result<String, InvalidValue> {
    if !(1..=LABEL_BYTES_MAX).contains(&line.len()) || text::printable(line) != line {
        return Err(InvalidValue::new("write one line of text"));
    }
    Ok(line.to_owned())
}
