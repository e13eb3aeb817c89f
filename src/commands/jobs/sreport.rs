//! `sreport` (`turno utilization`): reports on the use of the cluster in a period.

use std::collections::{BTreeMap, HashSet};

use anyhow::Error;
use turno_client::{Client, JobQuery};
use turno_model::accounting::ReportRow;
use turno_model::submission::JobFilter;
use turno_model::view::{ClusterView, JobView};
use turno_slurm::getopt::{COMMON_WITH_H, Grammar, ignored, opt};
use turno_slurm::sreport::{Amounts, Report, ReportTable, Request, TimeFormat, Tres, UserUsage};
use turno_slurm::{sacct_table, sreport, time};

use crate::exit::Status;
use crate::option_variables::OptionVariable;
use crate::slurm_command::{Invocation, SlurmCommand};
use crate::{clock, cluster_options, listing, print, slurm_command};

const GRAMMAR: Grammar = Grammar {
    usage: "[OPTIONS] REPORT [start=WHEN] [end=WHEN] [format=FIELDS] [SETTINGS]",
    about:
        "Report on the time that jobs held, by default yesterday. The reports and their settings:

  cluster Utilization
  cluster AccountUtilizationByUser [users=NAMES] [accounts=NAMES] [tree]
  cluster UserUtilizationByAccount [users=NAMES] [accounts=NAMES]
  user TopUsage [users=NAMES] [accounts=NAMES] [topcount=N] [group]
  job SizesByAccount [users=NAMES] [accounts=NAMES] [partitions=NAMES] [nodes=NODES] [jobs=IDS]
      [grouping=SIZES|individual] [flatview] [acctasparent] [printjobcount]",
    tables: &[
        &[
            opt(
                "-t --time=FORMAT",
                "seconds, minutes, hours, percent, secper, minper or hourper",
            ),
            opt(
                "-T --tres=NAMES",
                "the resources: cpu, mem, node, billing, gres/gpu or all",
            ),
            opt("-a --all_clusters", "all clusters, of which there is one"),
            opt("-Q --quiet", "print no warnings"),
            ignored("-v --verbose"),
        ],
        cluster_options::OPTIONS,
        sacct_table::OPTIONS,
        COMMON_WITH_H,
    ],
    runs_program: false,
};

const VARIABLES: &[OptionVariable] = &[("SREPORT_CLUSTER", "clusters"), ("SREPORT_TRES", "tres")];

pub const COMMAND: SlurmCommand = SlurmCommand {
    name: "utilization",
    slurm_name: "sreport",
    summary: "Report on the use of the cluster in a period",
    grammar: &GRAMMAR,
    main,
};

fn main(invocation: &Invocation) -> Status {
    let invocation = &invocation.with_variables(VARIABLES)?;
    let arguments = &invocation.arguments;
    let mut request =
        Request::parse(&slurm_command::operands(arguments), &clock::now()).map_err(Error::msg)?;
    request.tres =
        slurm_command::parse_option(arguments, "tres", Tres::parse_list)?.unwrap_or_default();
    request.time_format =
        slurm_command::parse_option(arguments, "time", TimeFormat::parse)?.unwrap_or_default();
    request.clusters.extend(arguments.texts("clusters"));

    let client = Client::from_environment()?;
    listing::show(invocation, async || {
        let cluster = client.cluster().await?;
        cluster_options::check_names(&request.clusters, &cluster.name)?;
        let context = listing::context(arguments, cluster.name.clone())?;

        let sums = Sums::fetch(&client, &request).await?;
        let mut request = request.clone();
        if sums.lacks_users() {
            if !arguments.has("quiet") {
                invocation.warn("this is only your own use; admins and auditors see everyone's");
            }
            request.is_partial = true;
        }

        let table = if request.report == Report::JobSizes {
            let mut jobs = fetch_jobs(&client, &request, request.filter.clone(), &cluster).await?;
            let users: HashSet<_> = sums
                .rows
                .iter()
                .filter_map(|row| row.user.as_ref())
                .collect();
            jobs.retain(|job| users.contains(&job.user));
            sreport::job_sizes(&request, &cluster, &jobs)
        } else {
            let (total, users) = sums.into_usage(&client, &request, &cluster).await?;
            sreport::usage_table(&request, &cluster, total, users, &context)
        };
        let table = table.map_err(Error::msg)?;
        if arguments.has("json") {
            return json_text(&table);
        }
        Ok(table.render(&request, &listing::style(arguments), &context.clock))
    })
}

/// The hours of CPUs and GPUs that the head has summed for the period.
struct Sums {
    of_cluster: ReportRow,
    /// The hours of each user in each account, as far as the caller may see them.
    rows: Vec<ReportRow>,
    /// Whether `rows` should add up to the whole cluster.
    wants_everyone: bool,
}

impl Sums {
    async fn fetch(client: &Client, request: &Request) -> anyhow::Result<Self> {
        let mut query = vec![
            ("from", request.start.to_string()),
            ("to", request.end.to_string()),
        ];
        let mut sums = Self {
            of_cluster: client.cluster_usage(&query).await?,
            rows: Vec::new(),
            wants_everyone: false,
        };
        if request.report != Report::Utilization {
            query.push(("by", "account,user".to_owned()));
            query.push(("user", request.filter.users.join(",")));
            sums.rows = client.report(&query).await?;
            sums.wants_everyone = request.filter.users.is_empty();
        }
        Ok(sums)
    }

    /// Returns whether the head has left out other users, whom the caller may not see.
    fn lacks_users(&self) -> bool {
        self.wants_everyone
            && self.rows.iter().map(|row| row.jobs).sum::<u64>() < self.of_cluster.jobs
    }

    /// Returns the use of the whole cluster and of each user. Resources for which the head keeps no
    /// sums are added from the jobs.
    async fn into_usage(
        self,
        client: &Client,
        request: &Request,
        cluster: &ClusterView,
    ) -> anyhow::Result<(Amounts, Vec<UserUsage>)> {
        let mut total = Amounts::of_hours(self.of_cluster.cpu_hours, self.of_cluster.gpu_hours);
        let mut by_user: BTreeMap<(String, String), Amounts> = BTreeMap::new();
        for row in self.rows {
            let account = Request::account_name(row.account.as_deref()).to_owned();
            let sum = by_user
                .entry((account, row.user.unwrap_or_default()))
                .or_default();
            *sum += Amounts::of_hours(row.cpu_hours, row.gpu_hours);
        }

        if !request
            .resources()
            .iter()
            .all(|tres| tres.has_stored_sums())
        {
            for job in fetch_jobs(client, request, JobFilter::default(), cluster).await? {
                let account = Request::account_name(job.account.as_deref()).to_owned();
                let mut of_user = by_user.get_mut(&(account, job.user.clone()));
                for (held, seconds) in request.runs_of(&job, cluster.now) {
                    let used = held.without_stored_sums().times(seconds);
                    total += used;
                    if let Some(sum) = &mut of_user {
                        **sum += used;
                    }
                }
            }
        }

        let users = by_user
            .into_iter()
            .map(|((account, user), seconds)| UserUsage {
                account,
                user,
                seconds,
            });
        Ok((total, users.collect()))
    }
}

/// Fetches the selected jobs that started before the period's end and had not ended by its start.
async fn fetch_jobs(
    client: &Client,
    request: &Request,
    filter: JobFilter,
    cluster: &ClusterView,
) -> anyhow::Result<Vec<JobView>> {
    /// The head's clock goes on while it is being asked.
    const MARGIN_S: u64 = 3600;
    let ended_within_s = time::seconds_between(request.start, cluster.now) + MARGIN_S;
    let query = JobQuery {
        filter,
        ended_within_s: Some(ended_within_s.min(u32::MAX.into()) as i64),
    };
    let request = request.clone();
    let now = cluster.now;
    let in_period = move |mut jobs: Vec<JobView>| {
        jobs.retain(|job| !request.runs_of(job, now).is_empty());
        jobs
    };
    Ok(client.jobs_as(&query, in_period).await?)
}

/// Returns the table as a list of objects, whose keys are the columns' titles.
fn json_text(table: &ReportTable) -> anyhow::Result<String> {
    let titles = || table.headings.iter().map(|heading| &heading.title);
    let rows: Vec<BTreeMap<_, _>> = table
        .rows
        .iter()
        .map(|row| titles().zip(row).collect())
        .collect();
    print::json_text(&rows)
}
