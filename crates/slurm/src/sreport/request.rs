//! Reads which report the operands of `sreport` ask for, and its settings.

use jiff::Timestamp;
use turno_model::ids::JobSelector;
use turno_model::scheduling::ROOT_ACCOUNT;
use turno_model::submission::JobFilter;
use turno_model::view::JobView;

use super::amounts::{Amounts, TimeFormat, Tres};
use crate::time::Clock;
use crate::{InputError, hostlist, time, values};

/// The most sizes that `grouping=` can name. Each is a column.
const GROUPS_MAX: usize = 1000;

/// A kind of report.
#[derive(Clone, Copy, PartialEq)]
pub enum Report {
    Utilization,
    AccountsByUser,
    UsersByAccount,
    TopUsers,
    JobSizes,
}

/// The two words that name each report. An abbreviation means its first match.
const REPORTS: [(&str, &str, Report); 5] = [
    ("cluster", "Utilization", Report::Utilization),
    (
        "cluster",
        "AccountUtilizationByUser",
        Report::AccountsByUser,
    ),
    (
        "cluster",
        "UserUtilizationByAccount",
        Report::UsersByAccount,
    ),
    ("user", "TopUsage", Report::TopUsers),
    ("job", "SizesByAccount", Report::JobSizes),
];

fn abbreviates(word: &str, whole: &str) -> bool {
    !word.is_empty() && whole.to_lowercase().starts_with(&word.to_lowercase())
}

impl Report {
    fn parse(operands: &[String]) -> Result<Self, InputError> {
        if let [subject, name, ..] = operands {
            for (known_subject, known_name, report) in REPORTS {
                if abbreviates(subject, known_subject) && abbreviates(name, known_name) {
                    return Ok(report);
                }
            }
        }
        let known = REPORTS.map(|(subject, name, _)| format!("`{subject} {name}`"));
        Err(InputError::new(format!(
            "name one of the reports that turno has: {}",
            known.join(", ")
        )))
    }

    /// Returns the settings that this report takes, besides those that all take.
    fn own_settings(self) -> &'static [&'static str] {
        match self {
            Self::Utilization => &[],
            Self::AccountsByUser => &["accounts", "users", "tree"],
            Self::UsersByAccount => &["accounts", "users"],
            Self::TopUsers => &["accounts", "users", "topcount", "group"],
            Self::JobSizes => &[
                "accounts",
                "users",
                "partitions",
                "jobs",
                "nodes",
                "grouping",
                "flatview",
                "acctasparent",
                "printjobcount",
            ],
        }
    }
}

/// A report with its settings.
#[derive(Clone)]
pub struct Request {
    pub report: Report,
    pub start: Timestamp,
    /// The first moment after the period.
    pub end: Timestamp,
    /// The value of `--tres`. Without that option, the report is on CPUs.
    pub tres: Vec<Tres>,
    pub time_format: TimeFormat,
    /// The clusters that were named.
    pub clusters: Vec<String>,
    /// The users, and for the sizes of jobs also the partitions, nodes and ids.
    pub filter: JobFilter,
    /// Whether the report lacks other users, whom the caller may not see.
    pub is_partial: bool,
    pub(super) accounts: Vec<String>,
    pub(super) format: Option<String>,
    pub(super) top_count: u32,
    /// The lowest size of each group of jobs but the first. `None` gives each size its own group.
    pub(super) grouping: Option<Vec<u32>>,
    /// The settings without a value that were given, by their full names.
    flags: Vec<&'static str>,
}

impl Request {
    /// Parses operands such as `user top start=2030-01-01`. The period is yesterday by default.
    pub fn parse(operands: &[String], clock: &Clock) -> Result<Self, InputError> {
        let midnight = time::parse_past_moment("today", clock)?;
        let mut request = Self {
            report: Report::parse(operands)?,
            start: time::parse_past_moment("yesterday", clock)?,
            end: midnight,
            tres: Vec::new(),
            time_format: TimeFormat::default(),
            clusters: Vec::new(),
            filter: JobFilter::default(),
            is_partial: false,
            accounts: Vec::new(),
            format: None,
            top_count: 10,
            grouping: Some(vec![50, 250, 500, 1000]),
            flags: Vec::new(),
        };

        let mut has_end = false;
        for operand in &operands[2..] {
            let name = request
                .add_setting(operand, clock)
                .map_err(|cause| cause.at(operand))?;
            has_end |= name == "end";
        }
        if !has_end && request.start >= midnight {
            request.end = clock.now;
        }
        if request.end <= request.start {
            return Err(InputError::new(
                "the period must end after it starts; give an earlier start=",
            ));
        }
        Ok(request)
    }

    /// Applies one operand, and returns the full name of its setting.
    fn add_setting(&mut self, operand: &str, clock: &Clock) -> Result<&'static str, InputError> {
        const COMMON: [&str; 5] = ["start", "end", "format", "clusters", "all_clusters"];
        const FLAGS: [&str; 6] = [
            "all_clusters",
            "tree",
            "group",
            "flatview",
            "acctasparent",
            "printjobcount",
        ];

        let (key, value) = operand.split_once('=').unwrap_or((operand, ""));
        let known = [&COMMON, self.report.own_settings()].concat();
        let is_meant =
            |name: &&str| abbreviates(key, name) && FLAGS.contains(name) == value.is_empty();
        let Some(name) = known.iter().copied().find(is_meant) else {
            let with_sign =
                |name: &&str| format!("{name}{}", if FLAGS.contains(name) { "" } else { "=…" });
            let known: Vec<_> = known.iter().map(with_sign).collect();
            return Err(InputError::new(format!(
                "this report takes only {}",
                known.join(", ")
            )));
        };

        let items = values::owned_items(value);
        match name {
            "start" => self.start = time::parse_past_moment(value, clock)?,
            "end" => self.end = time::parse_past_moment(value, clock)?,
            "format" => self.format = Some(value.to_owned()),
            "clusters" => self.clusters.extend(items),
            "accounts" => self.accounts.extend(items),
            "users" => self.filter.users.extend(items),
            "partitions" => self.filter.partitions.extend(items),
            "nodes" => self.filter.nodes.extend(hostlist::expand(value)?),
            "jobs" => {
                let ids = JobSelector::parse_list(value);
                self.filter
                    .ids
                    .extend(ids.map_err(|cause| InputError::new(cause.to_string()))?);
            }
            "topcount" => self.top_count = values::parse_count(value)?,
            "grouping" => self.grouping = parse_grouping(value)?,
            flag => self.flags.push(flag),
        }
        Ok(name)
    }

    pub(super) fn has(&self, flag: &str) -> bool {
        self.flags.contains(&flag)
    }

    /// Returns the resources to report on.
    pub fn resources(&self) -> &[Tres] {
        if self.tres.is_empty() {
            &[Tres::Cpu]
        } else {
            &self.tres
        }
    }

    /// Returns what each of a job's runs held, and for how many seconds of the period. Runs outside
    /// the period are left out.
    pub fn runs_of(&self, job: &JobView, now: Timestamp) -> Vec<(Amounts, f64)> {
        let earlier = job
            .earlier_runs
            .iter()
            .map(|run| (&run.shares, run.started, run.ended));
        // As in the head's sums, a suspension counts as a later start.
        let suspended = std::time::Duration::from_secs(job.suspended_s);
        let last = job
            .started
            .map(|started| (&job.shares, started + suspended, job.ended.unwrap_or(now)));

        let mut runs = Vec::new();
        for (shares, started, ended) in earlier.chain(last) {
            if started < self.end && ended >= self.start {
                let held = ended.min(self.end).duration_since(started.max(self.start));
                runs.push((
                    Amounts::of_shares(shares, job.billing),
                    held.as_secs_f64().max(0.0),
                ));
            }
        }
        runs
    }

    /// Returns the account under which a report lists a job's account or label.
    pub fn account_name(account: Option<&str>) -> &str {
        account
            .filter(|name| !name.is_empty())
            .unwrap_or(ROOT_ACCOUNT)
    }

    pub(super) fn title(&self) -> String {
        match self.report {
            Report::Utilization => "Cluster Utilization".into(),
            Report::AccountsByUser => "Cluster/Account/User Utilization".into(),
            Report::UsersByAccount => "Cluster/User/Account Utilization".into(),
            Report::TopUsers => format!("Top {} Users", self.top_count),
            Report::JobSizes => "Job Sizes".into(),
        }
    }

    /// Returns the lines of the banner that say what the numbers are.
    pub(super) fn unit_lines(&self) -> String {
        if self.report != Report::JobSizes {
            let prefix = if self.tres.is_empty() {
                "CPU "
            } else {
                "TRES "
            };
            return format!("Usage reported in {}", self.time_format.describe(prefix));
        }

        let unit = if self.has("printjobcount") {
            "Units are in number of jobs ran".to_owned()
        } else {
            format!("Time reported in {}", self.time_format.describe(""))
        };
        match self.tres.first() {
            Some(tres) => format!("TRES type is {}\n{unit}", tres.name()),
            None => unit,
        }
    }
}

fn parse_grouping(list: &str) -> Result<Option<Vec<u32>>, InputError> {
    if abbreviates(list, "individual") {
        return Ok(None);
    }
    let mut sizes = values::items(list)
        .map(values::parse_count)
        .collect::<Result<Vec<_>, _>>()?;
    if sizes.len() > GROUPS_MAX {
        return Err(InputError::new(format!("name at most {GROUPS_MAX} sizes")));
    }
    sizes.sort_unstable();
    sizes.dedup();
    Ok(Some(sizes))
}
