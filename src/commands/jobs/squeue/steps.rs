//! `squeue --steps`: lists the steps that run.

use anyhow::Error;
use turno_client::Client;
use turno_model::submission::JobFilter;
use turno_slurm::sacct::Row;
use turno_slurm::squeue::{self, steps};
use turno_slurm::table;

use crate::exit::Status;
use crate::slurm_command::Invocation;
use crate::steps::{NamedSteps, running_steps, started_jobs};
use crate::{cluster_options, filter, listing, print, slurm_command};

pub fn main(invocation: &Invocation) -> Status {
    let arguments = &invocation.arguments;
    let layout = listing::layout(arguments, &[], steps::DEFAULT, steps::FIELDS)?;
    let sort_keys = slurm_command::option_value(arguments, "sort").unwrap_or_default();
    let named = NamedSteps::parse(
        &[arguments.texts("steps"), slurm_command::operands(arguments)].concat(),
    )?;
    let mut filter = filter::read(arguments)?;
    if let Some(filter) = &mut filter {
        filter.ids.extend(named.jobs.iter().cloned());
    }

    let client = Client::from_environment()?;
    listing::show(invocation, async || {
        let cluster =
            cluster_options::checked_name(&client, arguments, layout.has("Cluster")).await?;
        let context = listing::context(arguments, cluster)?;
        let mut rows = Vec::new();
        if let Some(filter) = &filter {
            // A name may be that of a job or of a step, so it is matched here.
            let of_jobs = JobFilter {
                names: Vec::new(),
                ..filter.clone()
            };
            for job in started_jobs(&client, of_jobs).await? {
                let steps = running_steps(&client, &job, &context.clock).await?;
                let is_wanted =
                    |step: &Row| named.includes(step) && matches(filter, &job.name, step);
                rows.extend(steps.into_iter().filter(is_wanted));
            }
        }

        let cell = |cell: &steps::Cell, row: &Row| cell(row, &context);
        rows.sort_by_cached_key(|row| squeue::partitions(&row.job));
        table::sort(&mut rows, &sort_keys, steps::FIELDS, cell).map_err(Error::msg)?;
        if arguments.has("json") {
            return print::json_text(&rows);
        }
        let table = layout.render(!arguments.has("noheader"), &rows, cell);
        Ok(cluster_options::heading(arguments, &context.cluster) + &table)
    })
}

/// Returns whether a step has one of the filter's names and one of its nodes.
fn matches(filter: &JobFilter, job_name: &str, step: &Row) -> bool {
    let has_name = |name: &String| name == job_name || *name == step.job.name;
    let has_node = |name: &String| step.job.nodes().any(|node| **node == **name);
    (filter.names.is_empty() || filter.names.iter().any(has_name))
        && (filter.nodes.is_empty() || filter.nodes.iter().any(has_node))
}
