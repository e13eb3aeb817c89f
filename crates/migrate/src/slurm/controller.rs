//! Asks slurmctld for what no file has: changes made by command, reservations and live jobs.

use std::collections::HashSet;
use std::path::PathBuf;

use super::commands::Commands;
use super::conf_file::Section;
use super::settings::Settings;
use crate::{Error, Result};

/// The present state of a cluster, as slurmctld reports it.
#[derive(Default)]
pub struct Controller {
    /// The path of `slurm.conf` on the controller.
    pub conf_file: Option<PathBuf>,
    pub next_job_id: i64,
    pub nodes: Vec<Section>,
    pub partitions: Vec<Section>,
    pub reservations: Vec<Section>,
    pub licenses: Vec<Section>,
    /// The ids of the jobs that wait or run.
    pub live_jobs: HashSet<i64>,
    /// The ids of the jobs that have just ended. Accounting may not know that yet.
    pub recent_jobs: HashSet<i64>,
}

impl Controller {
    /// Returns `None` if no slurmctld answers.
    pub fn read(commands: &Commands) -> Result<Option<Self>> {
        let config = match commands.output("scontrol", &["show", "config"]) {
            Err(Error::CommandFailed { cause, .. }) if cause.contains("Unable to contact") => {
                return Ok(None);
            }
            result => result?,
        };
        let value_of = |name: &str| {
            let mut settings = config.lines().filter_map(|line| line.split_once('='));
            let found = settings.find(|(key, _)| key.trim() == name);
            found.map(|(_, value)| value.trim())
        };
        let show = |kind: &str, first_key: &str| {
            let output = commands.output("scontrol", &["--all", "--oneliner", "show", kind])?;
            Ok::<_, Error>(parse_records(&output, first_key))
        };

        let next_job_id = value_of("NEXT_JOB_ID").and_then(|id| id.parse().ok());
        let mut controller = Self {
            conf_file: value_of("SLURM_CONF").map(PathBuf::from),
            next_job_id: next_job_id.unwrap_or(1),
            nodes: show("nodes", "NodeName")?,
            partitions: show("partitions", "PartitionName")?,
            reservations: show("reservations", "ReservationName")?,
            licenses: show("licenses", "LicenseName")?,
            ..Self::default()
        };
        controller.read_jobs(commands)?;
        Ok(Some(controller))
    }

    fn read_jobs(&mut self, commands: &Commands) -> Result<()> {
        const ENDED: [&str; 9] = ["BF", "CA", "CD", "DL", "F", "NF", "OOM", "PR", "TO"];
        let arguments = ["--all", "--noheader", "--states=all", "--format=%A %t"];
        for line in commands.output("squeue", &arguments)?.lines() {
            let Some((id, state)) = line.trim().split_once(' ') else {
                continue;
            };
            let Ok(id) = id.parse() else { continue };
            if ENDED.contains(&state) {
                self.recent_jobs.insert(id);
            } else {
                self.live_jobs.insert(id);
            }
        }
        Ok(())
    }
}

/// Parses the output of `scontrol --oneliner show`. Each record begins with `first_key`.
pub fn parse_records(output: &str, first_key: &str) -> Vec<Section> {
    let mut sections = Vec::new();
    for line in output.lines().filter(|line| line.starts_with(first_key)) {
        // These come last, and their free text may look like settings.
        let free_text = [" Reason=", " Comment=", " Extra="];
        let starts = free_text.iter().filter_map(|key| line.find(key));
        let (fixed, free) = line.split_at(starts.min().unwrap_or(line.len()));

        let mut settings = Settings::parse_record(fixed);
        if let Some((key, value)) = free.trim().split_once('=') {
            settings.push(key, value);
        }
        if let Some(name) = settings.take(first_key) {
            sections.push(Section {
                place: format!("{first_key}={name} in `scontrol show`"),
                name,
                settings,
            });
        }
    }
    sections
}
