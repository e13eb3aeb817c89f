//! The resources that a report can count, and the units in which it shows their time.

use std::ops::{AddAssign, Index};

use turno_model::request::NodeShare;
use turno_model::view::ClusterView;

use crate::{InputError, values};

/// A resource whose use can be reported. Slurm calls it a trackable resource.
#[derive(Clone, Copy, PartialEq)]
pub enum Tres {
    Cpu,
    Memory,
    Node,
    Billing,
    Gpu,
}

impl Tres {
    const ALL: [Self; 5] = [
        Self::Cpu,
        Self::Memory,
        Self::Node,
        Self::Billing,
        Self::Gpu,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Memory => "mem",
            Self::Node => "node",
            Self::Billing => "billing",
            Self::Gpu => "gres/gpu",
        }
    }

    /// Parses the value of `--tres`.
    pub fn parse_list(list: &str) -> Result<Vec<Self>, InputError> {
        let mut all = Vec::new();
        for name in values::items(&list.to_lowercase()) {
            match Self::ALL.into_iter().find(|tres| tres.name() == name) {
                Some(tres) => all.push(tres),
                // Jobs share nodes, so a sum of their nodes says little unless it is asked for.
                None if name == "all" => {
                    all.extend(Self::ALL.into_iter().filter(|tres| *tres != Self::Node))
                }
                None => {
                    let known = Self::ALL.map(Self::name).join(", ");
                    return Err(InputError::new(format!(
                        "turno does not report on {name}; choose from all, {known}"
                    )));
                }
            }
        }
        Ok(all)
    }

    /// Returns whether the head keeps sums of this resource. The others are summed from the jobs.
    pub fn has_stored_sums(self) -> bool {
        matches!(self, Self::Cpu | Self::Gpu)
    }
}

/// An amount of each resource, or that amount multiplied by seconds. Memory is in MiB.
#[derive(Clone, Copy, Default)]
pub struct Amounts([f64; 5]);

impl Amounts {
    /// Returns the seconds for hours of CPUs and GPUs.
    pub fn of_hours(cpu_hours: f64, gpu_hours: f64) -> Self {
        Self([cpu_hours, 0.0, 0.0, 0.0, gpu_hours]).times(3600.0)
    }

    /// Returns what a job holds with these shares of nodes.
    pub fn of_shares(shares: &[NodeShare], billing: f64) -> Self {
        let mut sum = Self([0.0, 0.0, 0.0, billing, 0.0]);
        for share in shares {
            let gpus = share.gpu_amount();
            sum += Self([share.cpus.into(), share.memory_mib as f64, 1.0, 0.0, gpus]);
        }
        sum
    }

    /// Returns what all nodes of the cluster have.
    pub fn of_cluster(cluster: &ClusterView) -> Self {
        let rates = &cluster.scheduling.billing;
        let gpu_rate = |model: &String| {
            *rates
                .gpu_models
                .get(&model.to_lowercase())
                .unwrap_or(&rates.gpu)
        };

        let mut sum = Self::default();
        for node in cluster.nodes.iter().map(|node| &node.config) {
            let cpus = f64::from(node.cpus);
            let memory_mib = node.memory_mib as f64;
            let billing = cpus * rates.cpu
                + memory_mib / 1024.0 * rates.memory_gib
                + node.gpus.iter().map(gpu_rate).sum::<f64>();
            sum += Self([cpus, memory_mib, 1.0, billing, node.gpus.len() as f64]);
        }
        sum
    }

    pub fn times(self, factor: f64) -> Self {
        Self(self.0.map(|amount| amount * factor))
    }

    /// Returns only the amounts of the resources that have no stored sums.
    pub fn without_stored_sums(mut self) -> Self {
        for tres in Tres::ALL.into_iter().filter(|tres| tres.has_stored_sums()) {
            self.0[tres as usize] = 0.0;
        }
        self
    }
}

impl Index<Tres> for Amounts {
    type Output = f64;

    fn index(&self, tres: Tres) -> &f64 {
        &self.0[tres as usize]
    }
}

impl AddAssign for Amounts {
    fn add_assign(&mut self, other: Self) {
        for (amount, added) in self.0.iter_mut().zip(other.0) {
            *amount += added;
        }
    }
}

/// How a report shows a time: in a unit, as a percentage, or as both.
#[derive(Clone, Copy)]
pub struct TimeFormat {
    /// The name of the unit, and its length in seconds.
    unit: Option<(&'static str, f64)>,
    has_percentage: bool,
}

const SECONDS: (&str, f64) = ("Seconds", 1.0);
const MINUTES: (&str, f64) = ("Minutes", 60.0);
const HOURS: (&str, f64) = ("Hours", 3600.0);

impl Default for TimeFormat {
    fn default() -> Self {
        Self {
            unit: Some(MINUTES),
            has_percentage: false,
        }
    }
}

impl TimeFormat {
    /// Parses the value of `-t`, which may be abbreviated.
    pub fn parse(text: &str) -> Result<Self, InputError> {
        let formats = [
            ("seconds", Some(SECONDS), false),
            ("minutes", Some(MINUTES), false),
            ("hours", Some(HOURS), false),
            ("percent", None, true),
            ("secper", Some(SECONDS), true),
            ("minper", Some(MINUTES), true),
            ("hourper", Some(HOURS), true),
        ];
        let text = text.to_lowercase();
        match formats
            .into_iter()
            .find(|(name, ..)| name.starts_with(&text))
        {
            Some((_, unit, has_percentage)) if !text.is_empty() => Ok(Self {
                unit,
                has_percentage,
            }),
            _ => Err(InputError::new(
                "write seconds, minutes, hours, percent, secper, minper or hourper",
            )),
        }
    }

    /// Returns whether a cell has both a time and a percentage, and so needs a wide column.
    pub(super) fn is_wide(self) -> bool {
        self.unit.is_some() && self.has_percentage
    }

    /// Returns the format's name in a banner. `prefix` goes before a unit.
    pub(super) fn describe(self, prefix: &str) -> String {
        let unit = self.unit.map(|(name, _)| format!("{prefix}{name}"));
        let percentage = self
            .has_percentage
            .then(|| "Percentage of Total".to_owned());
        unit.into_iter()
            .chain(percentage)
            .collect::<Vec<_>>()
            .join("/")
    }

    /// Formats `seconds`, which are a part of `whole`.
    pub(super) fn show(self, seconds: f64, whole: f64) -> String {
        match self.unit {
            None => percentage(seconds, whole),
            Some((_, length)) if self.has_percentage => {
                format!("{:.0}({})", seconds / length, percentage(seconds, whole))
            }
            Some((_, length)) => format!("{:.0}", seconds / length),
        }
    }
}

pub(super) fn percentage(part: f64, whole: f64) -> String {
    let ratio = if whole > 0.0 { part / whole } else { 0.0 };
    format!("{:.2}%", 100.0 * ratio)
}
