//! Converts the limits of associations and QOS into the policy's rules.
//!
//! In Slurm, one setting of each limit counts: that of the partition's QOS, or else of the job's
//! QOS, or else of the nearest association. In turno, every rule that covers a job counts. So a
//! rule must leave out the partitions, QOS, accounts and users for which Slurm has a higher limit.

mod amounts;
mod associations;
mod qos;
mod rules;

use std::collections::BTreeMap;

use turno_model::limits::POLICY_ITEMS_MAX;
use turno_model::policy::Period;
use turno_slurm::time;

use self::amounts::Reader;
use self::qos::QosLimits;
use self::rules::Rules;
use super::Converter;
use super::accounts::Tree;
use super::partitions::Partition;
use super::toml_text::{Table, quoted};
use crate::slurm::accounting::Accounting;
use crate::slurm::settings::Settings;

/// The profile of the users who have no limits of their own.
const STANDARD_PROFILE: &str = "standard";

/// The contents of `policy.toml`, and who has which of its profiles.
pub struct Policy {
    pub tables: Vec<Table>,
    pub rule_count: usize,
    pub profile_of_user: BTreeMap<String, String>,
}

pub fn convert(converter: &mut Converter, partitions: &[Partition]) -> Policy {
    let site = converter.site;
    let none = Accounting::default();
    let accounting = site.accounting.as_ref().unwrap_or(&none);
    let tree = Tree::new(accounting);
    let period = budget_period(&site.conf.global);

    let mut reader = Reader::new(&mut converter.notes, period);
    let mut rules = Rules::default();
    let qos = QosLimits::read(accounting, &tree, partitions, &mut reader);
    let profiles = associations::add_rules(&tree, &qos, &mut reader, &mut rules);
    qos.add_rules(&tree, &mut rules);

    let mut top = Table::new("");
    top.set("name", site.name());
    let mut profile_table = Table::new("[profiles]");
    if !profiles.names.is_empty() {
        top.set("default_profile", STANDARD_PROFILE);
        profile_table.set(STANDARD_PROFILE, "Users with no limits of their own");
    }
    for name in &profiles.names {
        profile_table.set(&quoted(name), "Users who had limits of their own in Slurm");
    }

    let mut rule_tables = Vec::from_iter(registration_rule(converter, !rules.is_empty()));
    for (id, table) in rules.tables(period) {
        if rule_tables.len() < POLICY_ITEMS_MAX {
            rule_tables.push(table);
        } else {
            converter.notes.not_carried(
                format!("the limits of {id}"),
                format!(
                    "A policy has at most {POLICY_ITEMS_MAX} rules. Give accounts with equal \
                     limits one rule, and add these."
                ),
            );
        }
    }
    Policy {
        rule_count: rule_tables.len(),
        tables: [vec![top, profile_table], rule_tables].concat(),
        profile_of_user: profiles.of_user,
    }
}

/// Converts `AccountingStorageEnforce`. Returns a rule if only Slurm's users may submit jobs.
fn registration_rule(converter: &mut Converter, has_limits: bool) -> Option<Table> {
    const KEY: &str = "AccountingStorageEnforce";
    // Without the list of users, the rule would shut everyone out.
    converter.site.accounting.as_ref()?;
    let enforced = converter.carry(KEY).unwrap_or_default().to_lowercase();
    let has_any = |words: &[&str]| words.iter().any(|word| enforced.contains(word));

    if has_limits && !has_any(&["limits", "safe", "all", "2"]) {
        converter.notes.changed(
            format!("no `limits` in {KEY}"),
            "Slurm had limits that it did not enforce, and turno does enforce them. Delete the \
             rules in policy/policy.toml that you do not want.",
        );
    }
    if !has_any(&["assoc", "limits", "safe", "qos", "wckeys", "all", "1", "2"]) {
        return None;
    }
    let mut rule = Table::new("[[rule]]");
    rule.set("id", "registered");
    rule.set("message", "Only registered users may submit jobs.");
    rule.set_list("requires", &["registration".to_owned()]);
    Some(rule)
}

/// Returns the calendar period for limits on hours: the one after which Slurm resets usage, or else
/// the one that is nearest to the time in which usage decays.
fn budget_period(global: &Settings) -> Period {
    const DAY_S: u64 = 24 * 3600;
    let reset = global.get("PriorityUsageResetPeriod").unwrap_or_default();
    match reset.to_uppercase().as_str() {
        "DAILY" => return Period::Day,
        "WEEKLY" => return Period::Week,
        "MONTHLY" => return Period::Month,
        "QUARTERLY" | "YEARLY" => return Period::Year,
        _ => {}
    }

    let half_life = global.get("PriorityDecayHalfLife").unwrap_or("7-0");
    match time::parse_limit(half_life).unwrap_or(0) {
        0 => Period::Year,
        seconds if seconds < 2 * DAY_S => Period::Day,
        seconds if seconds < 10 * DAY_S => Period::Week,
        seconds if seconds < 73 * DAY_S => Period::Month,
        _ => Period::Year,
    }
}
