//! Collects limits into rules, and words each rule.

use std::collections::{BTreeMap, HashMap, HashSet};

use turno_model::policy::{Measure, Period};
use turno_model::text;
use turno_policy::limits::MeasureFormat;
use turno_slurm::values;

use crate::convert::toml_text::{Table, duration};

/// The jobs that a rule covers. An empty list covers all.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Scope {
    pub profiles: Vec<String>,
    pub accounts: Vec<String>,
    pub qos: Vec<String>,
    pub partitions: Vec<String>,
    pub together: bool,
}

/// Where in Slurm a limit was set.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Source {
    /// The start of the rule's id.
    pub id: String,
    /// The start of the rule's message, such as "In the account optics".
    pub words: String,
}

struct Rule {
    source: Source,
    scope: Scope,
    max: BTreeMap<Measure, u64>,
}

/// The rules so far. Limits with the same source and scope share one.
#[derive(Default)]
pub struct Rules {
    rules: Vec<Rule>,
    positions: HashMap<(Source, Scope), usize>,
}

impl Rules {
    pub fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    pub fn add(&mut self, source: &Source, scope: Scope, measure: Measure, amount: u64) {
        let key = (source.clone(), scope.clone());
        let position = *self.positions.entry(key).or_insert(self.rules.len());
        if position == self.rules.len() {
            self.rules.push(Rule {
                source: source.clone(),
                scope,
                max: BTreeMap::new(),
            });
        }
        let limit = self.rules[position].max.entry(measure).or_insert(amount);
        *limit = amount.min(*limit);
    }

    /// Returns each rule's id and `[[rule]]` section. `period` is for the limits on hours.
    pub fn tables(&self, period: Period) -> Vec<(String, Table)> {
        let mut ids = HashSet::new();
        let mut tables = Vec::new();
        for rule in &self.rules {
            let suffix = if rule.scope.together { "-together" } else { "" };
            let stem = format!("{}{suffix}", short_name(&rule.source.id));
            let mut id = stem.clone();
            for number in 2.. {
                if ids.insert(id.clone()) {
                    break;
                }
                id = format!("{stem}-{number}");
            }
            let table = rule.table(&id, period);
            tables.push((id, table));
        }
        tables
    }
}

/// Returns a name that leaves room for a suffix, and has only the characters that an id may have.
pub fn short_name(name: &str) -> String {
    let is_allowed = |c: &char| c.is_ascii_alphanumeric() || "-_.".contains(*c);
    name.chars().filter(is_allowed).take(48).collect()
}

impl Rule {
    fn table(&self, id: &str, period: Period) -> Table {
        let mut table = Table::new("[[rule]]");
        table.set("id", id);
        table.set("message", self.message(period));
        table.set_list("profiles", &self.scope.profiles);
        table.set_list("accounts", &self.scope.accounts);
        table.set_list("qos", &self.scope.qos);
        table.set_list("partitions", &self.scope.partitions);
        table.set_some("together", self.scope.together.then_some(true));
        if self.max.keys().any(|measure| measure.is_hours()) {
            table.set("period", period.to_string());
        }

        for (&measure, &amount) in &self.max {
            let key = format!("max.{measure}");
            match measure {
                Measure::JobTime => table.set(&key, duration(amount)),
                Measure::JobMemory | Measure::RunningMemory => {
                    table.set(&key, values::memory(amount));
                }
                _ => table.set(&key, amount as i64),
            }
        }
        table
    }

    fn message(&self, period: Period) -> String {
        let phrase = |(&measure, &amount): (&Measure, &u64)| {
            let shown = measure.show(amount as f64);
            match measure {
                Measure::RunningJobs => text::count(amount, "running job"),
                Measure::Queued => text::count(amount, "waiting job"),
                Measure::CpuHours | Measure::GpuHours => format!("{shown} in a {period}"),
                Measure::RunningCpus | Measure::RunningGpus | Measure::RunningMemory => {
                    format!("{shown} at once")
                }
                _ => format!("{shown} for a job"),
            }
        };
        let mut phrases: Vec<_> = self.max.iter().map(phrase).collect();
        let mut list = phrases.pop().unwrap_or_default();
        if !phrases.is_empty() {
            list = format!("{} and {list}", phrases.join(", "));
        }
        let who = if self.scope.together {
            "all users together"
        } else {
            "a user"
        };
        format!("{}, {who} may have at most {list}.", self.source.words)
    }
}
