//! The columns of `sacct` that describe a job or a step as a whole.

use turno_model::job::StateName;
use turno_model::outcome::Usage;
use turno_model::scheduling::DEFAULT_QOS;
use turno_model::view::{JobDetails, JobView};

use super::{Cell, Row};
use crate::context::Context;
use crate::sacct_table::{Column, column};
use crate::{hostlist, squeue, time};

impl Row {
    /// Returns a cell that is empty for steps.
    fn job_cell(&self, text: impl FnOnce(&JobView) -> String) -> String {
        if self.step.is_none() {
            text(&self.job)
        } else {
            String::new()
        }
    }

    fn cpu_time(&self, part: fn(Usage) -> u64) -> String {
        match self.job.usage.map_or(0, part) {
            ms @ 1..3_600_000 => {
                format!("{:02}:{:02}.{:03}", ms / 60_000, ms / 1000 % 60, ms % 1000)
            }
            ms => time::long(ms / 1000),
        }
    }

    /// Returns a cell from the job's details, which is empty if the caller may not read them.
    fn details_cell(&self, text: fn(&JobDetails) -> Option<String>) -> String {
        self.job_cell(|job| job.details.as_ref().and_then(text).unwrap_or_default())
    }

    fn allocated_cpu_s(&self) -> u64 {
        self.job.elapsed_s * u64::from(self.job.size().cpus)
    }

    fn state(&self, context: &Context) -> String {
        let job = &self.job;
        match (job.state, &job.cancelled_by) {
            (StateName::Cancelled, Some(by)) => {
                let uid = if *by == job.user {
                    Some(job.uid.0)
                } else {
                    (context.find_user)(by).map(|user| user.uid.0)
                };
                format!(
                    "CANCELLED by {}",
                    uid.map_or(by.clone(), |uid| uid.to_string())
                )
            }
            // Slurm's accounting never shows COMPLETING, so tools would take it for a final state.
            (StateName::Completing, _) => StateName::Running.as_str().to_owned(),
            (state, _) => state.as_str().to_owned(),
        }
    }

    fn wait_time(&self, context: &Context) -> String {
        self.job_cell(|job| time::long(wait_s(job, context)))
    }
}

/// Returns how long the job was eligible before it started.
fn wait_s(job: &JobView, context: &Context) -> u64 {
    let until = job.started.or(job.ended).unwrap_or(context.clock.now);
    job.eligible
        .map_or(0, |eligible| time::seconds_between(eligible, until))
}

fn wait_cpu_s(job: &JobView, context: &Context) -> u64 {
    wait_s(job, context) * u64::from(job.request.cpus_min())
}

/// Formats a job's trackable resources (TRES).
fn resources(job: &JobView, context: &Context) -> String {
    let size = job.size();
    let mut items = Vec::from_iter(squeue::billing_item(job));
    items.push(format!("cpu={}", size.cpus));
    items.extend(squeue::named_resources(job));
    items.push(format!("mem={}", context.units.request(size.memory_mib)));
    items.push(format!("node={}", size.nodes));
    items.join(",")
}

/// Returns the job's images, each with its digest if it has one yet.
fn images(details: &JobDetails) -> Option<String> {
    if details.images.is_empty() {
        return details.container_image.clone();
    }
    let images: Vec<_> = details.images.iter().map(ToString::to_string).collect();
    Some(images.join(","))
}

const BLANK: Cell = |_, _| String::new();

/// The columns. The order matters: an abbreviated name means its first match.
pub static COLUMNS: &[Column<Cell>] = &[
    column("JobID", -12, Row::label),
    column("JobIDRaw", -12, |row, _| row.raw_id()),
    column("JobName", 10, |row, _| row.job.name.clone()),
    column("Partition", 10, |row, _| row.job_cell(squeue::partitions)),
    column("Account", 10, |row, _| {
        row.job.account.clone().unwrap_or_default()
    }),
    column("User", 9, |row, _| row.job_cell(|job| job.user.clone())),
    column("UID", 6, |row, _| row.job_cell(|job| job.uid.to_string())),
    column("Cluster", 10, |_, context| context.cluster.clone()),
    column("State", 10, Row::state),
    column("ExitCode", 8, |row, _| squeue::exit_code(&row.job)),
    column("Reason", 22, |row, _| row.job_cell(squeue::reason)),
    column("Submit", 19, |row, context| {
        context.clock.date(row.job.submitted)
    }),
    column("Eligible", 19, |row, context| {
        context.date_or(row.job.eligible, "Unknown")
    }),
    column("Start", 19, |row, context| {
        let absent = if row.job.ended.is_some() {
            "None"
        } else {
            "Unknown"
        };
        context.date_or(row.job.started, absent)
    }),
    column("End", 19, |row, context| {
        context.date_or(row.job.ended, "Unknown")
    }),
    column("Elapsed", 10, |row, _| time::long(row.job.elapsed_s)),
    column("ElapsedRaw", 10, |row, _| row.job.elapsed_s.to_string()),
    column("Reserved", 10, Row::wait_time),
    column("Planned", 10, Row::wait_time),
    column("Timelimit", 10, |row, _| {
        row.job_cell(|job| job.time_limit_s.map_or("UNLIMITED".into(), time::long))
    }),
    column("TimelimitRaw", 10, |row, _| {
        row.job_cell(|job| {
            job.time_limit_s
                .map_or("UNLIMITED".into(), |s| s.div_ceil(60).to_string())
        })
    }),
    column("NodeList", 15, |row, _| {
        if row.job.shares.is_empty() {
            "None assigned".into()
        } else {
            hostlist::fold(row.job.nodes())
        }
    }),
    column("NNodes", 8, |row, _| row.job.size().nodes.to_string()),
    column("NCPUS", 10, |row, _| row.job.size().cpus.to_string()),
    column("NTasks", 8, |row, _| {
        if row.shows_memory {
            row.job.size().tasks.to_string()
        } else {
            String::new()
        }
    }),
    column("AllocCPUS", 10, |row, _| row.job.size().cpus.to_string()),
    column("AllocNodes", 10, |row, _| row.job.shares.len().to_string()),
    column("AllocTRES", 10, |row, context| {
        if row.job.shares.is_empty() {
            return String::new();
        }
        resources(&row.job, context)
    }),
    column("ReqCPUS", 8, |row, _| match row.step {
        Some(_) => row.job.size().cpus.to_string(),
        None => row.job.request.cpus_min().to_string(),
    }),
    column("ReqNodes", 8, |row, _| match row.step {
        Some(_) => row.job.size().nodes.to_string(),
        None => row.job.request.nodes_min().to_string(),
    }),
    column("ReqMem", 10, |row, context| {
        row.job_cell(|job| context.units.request(job.size().memory_mib))
    }),
    column("ReqTRES", 10, |row, context| {
        row.job_cell(|job| {
            // Without its nodes, a job's size is what it requested.
            let mut unallocated = job.clone();
            unallocated.shares.clear();
            resources(&unallocated, context)
        })
    }),
    column("CPUTime", 10, |row, _| time::long(row.allocated_cpu_s())),
    column("CPUTimeRAW", 10, |row, _| row.allocated_cpu_s().to_string()),
    column("TotalCPU", 10, |row, _| row.cpu_time(Usage::cpu_ms)),
    column("UserCPU", 10, |row, _| {
        row.cpu_time(|usage| usage.user_cpu_ms)
    }),
    column("SystemCPU", 10, |row, _| {
        row.cpu_time(|usage| usage.system_cpu_ms)
    }),
    column("QOS", 10, |row, _| {
        row.job_cell(|job| job.qos.as_deref().unwrap_or(DEFAULT_QOS).to_owned())
    }),
    column("Priority", 10, |row, _| {
        row.job
            .priority()
            .map(|total| total.to_string())
            .unwrap_or_default()
    }),
    column("Reservation", 20, |row, _| {
        row.job_cell(|job| job.reservation.clone().unwrap_or_default())
    }),
    column("Restarts", 8, |row, _| {
        row.job_cell(|job| job.restarts.to_string())
    }),
    column("Constraints", 19, |row, _| {
        row.job_cell(|job| {
            job.request
                .constraint
                .as_ref()
                .map(ToString::to_string)
                .unwrap_or_default()
        })
    }),
    column("Comment", 14, |row, _| {
        row.details_cell(|details| details.comment.clone())
    }),
    column("WorkDir", 20, |row, _| {
        row.details_cell(|details| Some(details.chdir.to_string()))
    }),
    column("StdOut", 20, |row, _| {
        row.job_cell(|job| squeue::files(job).output.unwrap_or_default())
    }),
    column("StdErr", 20, |row, _| {
        row.job_cell(|job| squeue::files(job).error.unwrap_or_default())
    }),
    column("SubmitLine", 20, |row, _| {
        row.details_cell(|details| details.submit_line.clone())
    }),
    column("Group", 9, |row, context| {
        row.job_cell(|job| {
            context
                .owner(job)
                .map(|owner| owner.group)
                .unwrap_or_default()
        })
    }),
    column("GID", 6, |row, context| {
        row.job_cell(|job| {
            context
                .owner(job)
                .map_or(String::new(), |owner| owner.gid.to_string())
        })
    }),
    column("DerivedExitCode", 15, |row, _| {
        row.job_cell(squeue::derived_exit_code)
    }),
    column("ResvCPU|PlannedCPU", 10, |row, context| {
        row.job_cell(|job| time::long(wait_cpu_s(job, context)))
    }),
    column("ResvCPURAW|PlannedCPURAW", 10, |row, context| {
        row.job_cell(|job| wait_cpu_s(job, context).to_string())
    }),
    column("Suspended", 10, |row, _| time::long(row.job.suspended_s)),
    // turno does not record these. Slurm also leaves a cell empty when it has no value.
    column("AdminComment", 15, BLANK),
    column("AssocID", 7, BLANK),
    column("BlockID", 16, BLANK),
    column("Container", 19, |row, _| row.details_cell(images)),
    column("DBIndex", 10, BLANK),
    column("Flags", 19, BLANK),
    column("Layout", 9, BLANK),
    column("McsLabel", 12, BLANK),
    column("QOSRAW", 6, BLANK),
    column("ReservationId", 8, BLANK),
    column("SystemComment", 15, BLANK),
    column("WCKey", 10, BLANK),
    column("WCKeyID", 10, BLANK),
];
