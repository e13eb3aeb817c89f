//! Gathers what an app's card shows.

use std::time::Duration;

use futures_util::future::try_join_all;
use jiff::{SignedDuration, Timestamp};
use turno_desk::i18n::translate;
use turno_model::accounting::Explanation;
use turno_model::app::{AppSpec, AppState, AppView, JobPort};
use turno_model::ids::{JobId, StepId};
use turno_model::job::{Job, StateName};
use turno_model::limits::LISTED_APPS_MAX;
use turno_model::paging::{PageOrder, Paging};
use turno_model::plot::Sample;
use turno_model::problem::Problem;
use turno_model::submission::JobFilter;
use turno_policy::{Action, Caller, authorize};
use turno_slurm::time::seconds_between;

use super::Apps;
use crate::job_view::job_view;

/// How long an app that has ended is still listed, and how many such apps are.
const ENDED_LISTED_FOR: SignedDuration = SignedDuration::from_hours(24);
const ENDED_LISTED_MAX: usize = 5;
const LOG_LINES: usize = 30;
/// After this time, a card says where the app is expected to listen.
const USUAL_START_S_MAX: u64 = 30;
/// How long a card waits to learn whether a server listens.
const PROBE_TIME_MAX: Duration = Duration::from_secs(2);

impl Apps {
    /// Returns the caller's live apps and then those that have ended lately, each newest first.
    pub async fn list(
        &self,
        caller: &Caller,
        language: Option<&str>,
    ) -> Result<Vec<AppView>, Problem> {
        authorize(caller, Action::SeeCluster)?;
        let user = caller.user.name.clone();
        let live = self.handle.ask(move |state, _| {
            let jobs = state.cluster.jobs_of(&user);
            let apps = jobs.filter(|job| job.spec.app.is_some());
            Vec::from_iter(apps.take(LISTED_APPS_MAX).cloned())
        });
        let mut jobs = live.await?;
        jobs.reverse();
        for job in self.lately_ended(caller).await? {
            if jobs.iter().all(|live| live.id != job.id) {
                jobs.push(job);
            }
        }

        let own = jobs.iter().filter(|job| job.spec.owner == caller.user);
        let apps = own.filter_map(|job| Some((job, job.spec.app.as_deref()?)));
        try_join_all(apps.map(|(job, app)| self.view(caller, job, app, language))).await
    }

    /// Returns one of the caller's apps.
    pub async fn get(
        &self,
        caller: &Caller,
        id: JobId,
        language: Option<&str>,
    ) -> Result<AppView, Problem> {
        let (job, app) = self.own_app(caller, id).await?;
        self.view(caller, &job, &app, language).await
    }

    /// Returns the caller's newest ended jobs that have an app's name. The history has an index of
    /// names, and none of apps.
    async fn lately_ended(&self, caller: &Caller) -> Result<Vec<Job>, Problem> {
        let filter = JobFilter {
            users: vec![caller.user.name.clone()],
            names: self.handle.config().apps.catalog.keys().cloned().collect(),
            ..JobFilter::default()
        };
        let paging = Paging {
            order: PageOrder::Newest,
            after: None,
            limit: ENDED_LISTED_MAX,
        };
        let since = Timestamp::now() - ENDED_LISTED_FOR;
        let store = &self.handle.store;
        let (jobs, _) = store.ended_jobs(&filter, Some(since), paging).await?;
        Ok(jobs)
    }

    async fn view(
        &self,
        caller: &Caller,
        job: &Job,
        app: &AppSpec,
        language: Option<&str>,
    ) -> Result<AppView, Problem> {
        let state = self.state_of(job, app).await?;
        let mut view = AppView {
            app: app.name.clone(),
            title: app.title.clone(),
            state,
            job: job_view(job, None, true, &self.handle.config()),
            explanation: None,
            log: None,
            time_left_s: None,
            usage: None,
            idle: None,
        };
        if state != AppState::Ready && state != AppState::Stopping {
            let inspection = self.jobs.inspect(caller, job.id.into(), language).await?;
            if inspection.job.state_name() != job.state_name() {
                // The job has moved on, so the state above is out of date.
                return Box::pin(self.view(caller, &inspection.job, app, language)).await;
            }
            view.job = inspection.view;
            // A job that is starting has something to explain only if it pulls its image or is late.
            let details = view.job.details.as_ref();
            let is_pulling = details.is_some_and(|details| !details.image_pulls.is_empty());
            if state != AppState::Starting || is_pulling {
                view.explanation = Some(inspection.explanation);
            } else if view.job.elapsed_s >= view.job.pull_credit_s + USUAL_START_S_MAX {
                view.explanation = Some(Explanation {
                    sentences: vec![self.not_listening(caller, app, language)],
                    next_steps: Vec::new(),
                    actions: Vec::new(),
                    ..inspection.explanation
                });
            }
        }
        let has_ended_itself = job.state_name() == StateName::Completed;
        if has_ended_itself || matches!(state, AppState::Starting | AppState::Failed) {
            let tails = self.inspector.tails(job, LOG_LINES).await;
            view.log = tails.errors.or(tails.output);
        }

        if let Some(running) = job.running() {
            let run = job.run_id(StepId::Main);
            let activity = self
                .handle
                .ask(move |state, _| state.app_activity(run).clone())
                .await?;
            let deadline = running.allocation.deadline();
            view.time_left_s = deadline.map(|end| seconds_between(Timestamp::now(), end));
            view.usage = activity
                .reading
                .map(|reading| Sample::of(view.job.elapsed_s, reading));
            view.idle = activity.warning();
        }
        Ok(view)
    }

    /// Returns the sentence that says where an app is expected to listen.
    fn not_listening(&self, caller: &Caller, app: &AppSpec, language: Option<&str>) -> String {
        let policy = self.handle.policy();
        let own_languages = policy.language_of(&caller.user.name);
        let desk = self.handle.desk();
        let languages = language.into_iter().chain(own_languages);
        let translator = desk.composer.translator(languages);
        let place = match app.port {
            JobPort::Tcp(port) => format!("localhost:{port}"),
            JobPort::AppSocket => "$TURNO_APP_SOCKET".to_owned(),
        };
        translate!(translator, "why-app-not-listening", place)
    }

    async fn state_of(&self, job: &Job, app: &AppSpec) -> Result<AppState, Problem> {
        if job.ended().is_some() {
            return Ok(match job.state_name() {
                StateName::Cancelled | StateName::Timeout | StateName::Completed => {
                    AppState::Stopped
                }
                _ => AppState::Failed,
            });
        }
        if job.running().is_none() {
            return Ok(AppState::Waiting);
        }
        if job.stop_reason().is_some() {
            return Ok(AppState::Stopping);
        }
        if job.is_suspended() || !self.lookup.nodes_out_of_contact(job).await?.is_empty() {
            return Ok(AppState::Unreachable);
        }
        if self.has_listened(job, app).await? {
            Ok(AppState::Ready)
        } else {
            Ok(AppState::Starting)
        }
    }

    /// Returns whether a running app's server has begun to listen. Until it has, each call tries to
    /// connect.
    async fn has_listened(&self, job: &Job, app: &AppSpec) -> Result<bool, Problem> {
        let run = job.run_id(StepId::Main);
        let is_known = self
            .handle
            .ask(move |state, _| state.app_activity(run).has_listened);
        if is_known.await? {
            return Ok(true);
        }

        let target = self.ports.target(job, app.port, None).await?;
        let probe = tokio::time::timeout(PROBE_TIME_MAX, self.ports.connect(&target));
        if !matches!(probe.await, Ok(Ok(_))) {
            return Ok(false);
        }
        self.handle
            .ask(move |state, _| state.app_activity(run).has_listened = true)
            .await?;
        Ok(true)
    }
}
