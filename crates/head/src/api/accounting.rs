//! Routes for why a job is as it is, its steps, fairshare, and reports of use.

use axum::Json;
use axum::extract::State;
use jiff::Timestamp;
use serde::Deserialize;
use turno_model::accounting::{Explanation, ReportRow, ShareView};
use turno_model::ids::{Attempt, JobId, JobSelector};
use turno_model::live_usage::LiveUsage;
use turno_model::plot::Samples;
use turno_model::problem::{Problem, ProblemKind};
use turno_model::step::StepRecord;
use turno_model::usage_slice::Granularity;
use turno_model::{routes, text};
use turno_slurm::values;
use turno_store::ReportQuery;
use utoipa::IntoParams;

use super::app::Shared;
use super::extract::{Path, Query};
use crate::services::auth::authenticate::Identity;
use crate::services::input::check_filter_items;

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct WhyQuery {
    /// Like `pt`. English by default, as are the causes that it quotes.
    pub(super) language: Option<String>,
}

/// Explain why a job waits, or why it ended
///
/// For an array's id it explains the tasks that wait, else one that runs, else the first that did
/// not complete.
#[utoipa::path(
    get,
    path = routes::explain_job::PATH,
    params(("id" = String, Path), WhyQuery),
    responses((status = 200, description = "The explanation", body = Explanation)),
)]
pub async fn why(
    State(app): Shared,
    identity: Identity,
    Path(id): Path<JobSelector>,
    Query(WhyQuery { language }): Query<WhyQuery>,
) -> Result<Json<Explanation>, Problem> {
    let why = app
        .services
        .jobs
        .why(&identity.caller, id, language.as_deref())
        .await?;
    Ok(Json(why))
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct StepsQuery {
    /// Leave out the steps that have ended.
    live: Option<bool>,
    /// The number of one of the job's `earlier_runs`, whose steps are listed instead.
    run: Option<u32>,
}

/// List the steps of a job's last run
#[utoipa::path(
    get,
    path = routes::list_steps::PATH,
    params(("id" = i64, Path), StepsQuery),
    responses(
        (
            status = 200,
            description = "Those that srun started inside it, by number",
            body = Vec<StepRecord>,
        ),
    ),
)]
pub async fn steps(
    State(app): Shared,
    identity: Identity,
    Path(id): Path<JobId>,
    Query(query): Query<StepsQuery>,
) -> Result<Json<Vec<StepRecord>>, Problem> {
    let only_live = query.live == Some(true);
    let run = query.run.map(Attempt);
    let steps = app
        .services
        .jobs
        .steps(&identity.caller, id, run, only_live);
    Ok(Json(steps.await?))
}

/// Measure what a running job has used so far
///
/// The job's nodes are asked at once. A job that does not run has no figures.
#[utoipa::path(
    get,
    path = routes::job_usage::PATH,
    params(("id" = i64, Path)),
    responses((status = 200, description = "The use of the job and its steps", body = LiveUsage)),
)]
pub async fn live_usage(
    State(app): Shared,
    identity: Identity,
    Path(id): Path<JobId>,
) -> Result<Json<LiveUsage>, Problem> {
    Ok(Json(
        app.services.jobs.live_usage(&identity.caller, id).await?,
    ))
}

/// Show samples of what a job's last run used, for plots
///
/// A run of a few seconds has none, nor one on a node whose worker is too old to take them.
#[utoipa::path(
    get,
    path = routes::job_samples::PATH,
    params(("id" = i64, Path)),
    responses((status = 200, description = "At most 240, in order of time", body = Samples)),
)]
pub async fn samples(
    State(app): Shared,
    identity: Identity,
    Path(id): Path<JobId>,
) -> Result<Json<Samples>, Problem> {
    Ok(Json(app.services.jobs.samples(&identity.caller, id).await?))
}

/// Show the fairshare tree
#[utoipa::path(
    get,
    path = routes::list_shares::PATH,
    responses((status = 200, description = "From the root down", body = Vec<ShareView>)),
)]
pub async fn shares(
    State(app): Shared,
    identity: Identity,
) -> Result<Json<Vec<ShareView>>, Problem> {
    Ok(Json(app.services.jobs.shares(&identity.caller).await?))
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct UsageQuery {
    #[param(value_type = Option<String>, format = DateTime)]
    from: Option<Timestamp>,
    #[param(value_type = Option<String>, format = DateTime)]
    to: Option<Timestamp>,
    /// Any of `partition`, `account`, `sponsor` and `user`, and one of `year`, `month` and `day`,
    /// with commas. `month,account,user` by default.
    by: Option<String>,
    user: Option<String>,
    account: Option<String>,
    partition: Option<String>,
    /// Only the users who now have one of these sponsors.
    sponsor: Option<String>,
}

impl UsageQuery {
    fn parse(self) -> Result<ReportQuery, Problem> {
        let by = self.by.as_deref().unwrap_or(ReportRow::DEFAULT_KEYS);
        let by: Vec<_> = values::items(by).collect();
        if let Some(wrong) = by.iter().find(|key| !ReportRow::KEYS.contains(key)) {
            return Err(ProblemKind::Malformed.with_detail(format!(
                "cannot sum by {:?}; choose from {}",
                text::shorten(wrong, 80),
                ReportRow::KEYS.join(",")
            )));
        }

        let grains = [
            ("year", Granularity::Year),
            ("month", Granularity::Month),
            ("day", Granularity::Day),
        ];
        let mut chosen = grains.into_iter().filter(|(key, _)| by.contains(key));
        let by_time = chosen.next().map(|(_, grain)| grain);
        if chosen.next().is_some() {
            return Err(
                ProblemKind::Malformed.with_detail("sum by only one of year, month and day")
            );
        }

        let items =
            |list: &Option<String>| values::owned_items(list.as_deref().unwrap_or_default());
        let (from, to) = period(self.from, self.to)?;
        let query = ReportQuery {
            from,
            to,
            by_time,
            by_partition: by.contains(&"partition"),
            by_account: by.contains(&"account"),
            by_sponsor: by.contains(&"sponsor"),
            by_user: by.contains(&"user"),
            users: items(&self.user),
            accounts: items(&self.account),
            partitions: items(&self.partition),
            sponsors: items(&self.sponsor),
        };
        let filters = [
            &query.users,
            &query.accounts,
            &query.partitions,
            &query.sponsors,
        ];
        check_filter_items(filters.map(Vec::len).iter().sum())?;
        Ok(query)
    }
}

/// Returns the start and end of a report's period, which is unlimited by default.
fn period(
    from: Option<Timestamp>,
    to: Option<Timestamp>,
) -> Result<(Timestamp, Timestamp), Problem> {
    let from = from.unwrap_or(Timestamp::UNIX_EPOCH);
    let to = to.unwrap_or(Timestamp::MAX);
    if to <= from {
        return Err(ProblemKind::Malformed.with_detail("the period must end after it starts"));
    }
    Ok((from, to))
}

/// Sum CPU and GPU hours
///
/// Admins get every user's, and others their own. Running jobs count up to now.
#[utoipa::path(
    get,
    path = routes::usage_report::PATH,
    params(UsageQuery),
    responses((status = 200, description = "The sums", body = Vec<ReportRow>)),
)]
pub async fn report(
    State(app): Shared,
    identity: Identity,
    Query(query): Query<UsageQuery>,
) -> Result<Json<Vec<ReportRow>>, Problem> {
    let rows = app
        .services
        .jobs
        .usage_report(&identity.caller, query.parse()?)
        .await?;
    Ok(Json(rows))
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct PeriodQuery {
    #[param(value_type = Option<String>, format = DateTime)]
    pub from: Option<Timestamp>,
    #[param(value_type = Option<String>, format = DateTime)]
    pub to: Option<Timestamp>,
}

/// Sum the CPU and GPU hours of the whole cluster
///
/// Every user may see this sum. Running jobs count up to now.
#[utoipa::path(
    get,
    path = routes::cluster_usage::PATH,
    params(PeriodQuery),
    responses((status = 200, description = "The sum", body = ReportRow)),
)]
pub async fn cluster_usage(
    State(app): Shared,
    identity: Identity,
    Query(query): Query<PeriodQuery>,
) -> Result<Json<ReportRow>, Problem> {
    let (from, to) = period(query.from, query.to)?;
    Ok(Json(
        app.services
            .jobs
            .cluster_usage(&identity.caller, from, to)
            .await?,
    ))
}
