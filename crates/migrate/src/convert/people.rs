//! Converts Slurm's users into what turno records about people.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use turno_model::scheduling::ROOT_ACCOUNT;
use turno_policy::people::check_name;

use super::Converter;

/// What Slurm says about a user, apart from their accounts. It is stored as JSON, so that the next
/// run can tell what has changed in Slurm.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Member {
    pub name: String,
    pub is_admin: bool,
    /// The shares of a user who is only in the root account, if they are not 1.
    pub shares: Option<u32>,
    /// The profile that holds the user's own limits.
    pub profile: Option<String>,
}

/// Returns the users who have an association in this cluster.
pub fn convert(converter: &mut Converter, profiles: &BTreeMap<String, String>) -> Vec<Member> {
    let Some(accounting) = &converter.site.accounting else {
        return Vec::new();
    };
    let notes = &mut converter.notes;
    let mut associations_of: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for association in accounting.members() {
        let associations = associations_of.entry(&association.user).or_default();
        associations.push(association);
    }
    let users: HashMap<_, _> = accounting
        .users
        .iter()
        .map(|one| (&one.name, one))
        .collect();

    let mut members = Vec::new();
    for (name, associations) in associations_of {
        if check_name(name).is_err() {
            let explanation = "This cannot be the name of a Unix account.";
            notes.not_carried(format!("user {name}"), explanation);
            continue;
        }
        let admin_level = users.get(name).map_or("None", |user| &user.admin_level);
        if admin_level == "Operator" {
            notes.not_carried(
                format!("AdminLevel=Operator (user {name})"),
                "turno has no operators. Give the role admin or support with `turno user set`.",
            );
        }
        if let Some(user) = users.get(name).filter(|user| !user.coordinates.is_empty()) {
            notes.not_carried(
                format!("coordinator {name} of {}", user.coordinates),
                "turno has no coordinators. The role sponsor lets someone vouch for new users.",
            );
        }

        let is_in_root = associations.iter().all(|one| one.account == ROOT_ACCOUNT);
        let is_also_in_root = associations.iter().any(|one| one.account == ROOT_ACCOUNT);
        if is_also_in_root && !is_in_root {
            notes.not_carried(
                format!("user {name} in {ROOT_ACCOUNT}"),
                "In turno, only a user who is in no other account is in the root.",
            );
        }
        let shares = associations[0].shares;
        members.push(Member {
            name: name.clone(),
            // root is an admin without the role.
            is_admin: admin_level.starts_with("Admin") && name != "root",
            shares: shares.filter(|shares| is_in_root && *shares != 1),
            profile: profiles.get(name).cloned(),
        });
    }
    members
}
