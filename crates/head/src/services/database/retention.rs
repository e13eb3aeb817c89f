//! Prunes the jobs and audit entries that `[retention]` no longer keeps.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;
use turno_model::audit::{AuditEvent, AuditKind, SYSTEM_ACTOR};
use turno_model::database::retention_cutoff;
use turno_model::ids::JobId;
use turno_model::text::count;
use turno_store::{PRUNE_JOBS_MAX, audit};

use crate::event_loop::Handle;
use crate::services::shared::cases::all_cases;

const PERIOD: Duration = Duration::from_secs(3600);

/// After each batch comes a rest of this many times its length, which leaves the writer to others.
const REST_FACTOR: u32 = 3;

/// Runs a batch, and then rests.
async fn paced<T>(batch: impl Future<Output = T>) -> T {
    let began = Instant::now();
    let done = batch.await;
    tokio::time::sleep(began.elapsed() * REST_FACTOR).await;
    done
}

/// Prunes once in each period, until the task is aborted.
pub(super) async fn prune_forever(handle: Handle) {
    let mut reconfigurations = handle.reconfigurations();
    // The last head may have been stopped between the jobs and their scripts.
    let mut may_have_orphans = true;
    loop {
        let retention = handle.config().retention;
        let period = [retention.jobs, retention.audit]
            .into_iter()
            .flatten()
            .fold(PERIOD, Duration::min);
        let now = Timestamp::now();
        if let Some(before) = retention_cutoff(retention.jobs, now)
            && let Err(e) = prune_jobs(&handle, before, &mut may_have_orphans).await
        {
            tracing::warn!("cannot prune old jobs: {e:#}");
        }

        if retention.jobs.is_some()
            && let Ok(sizes) = handle.store.script_bytes_by_user().await
        {
            _ = handle.ask(|state, _| state.script_bytes = sizes).await;
        }
        let policy = handle.policy().policy.version.clone();
        loop {
            match paced(audit::prune(&handle.store, &retention, &policy, now)).await {
                Ok(true) => {}
                Ok(false) => break,
                Err(e) => {
                    let cause = turno_model::text::error_chain(&e);
                    tracing::warn!("cannot prune old audit entries: {cause}");
                    break;
                }
            }
        }
        _ = tokio::time::timeout(period, reconfigurations.changed()).await;
    }
}

/// Prunes the jobs that ended before `before` and that nothing refers to, and then the scripts and
/// revisions that no job uses any more.
async fn prune_jobs(
    handle: &Handle,
    before: Timestamp,
    may_have_orphans: &mut bool,
) -> anyhow::Result<()> {
    let mut next = Some(JobId(0));
    let mut pruned = 0;
    while let Some(after) = next {
        let mut expired;
        (expired, next) = handle.store.expired_submissions(after, before).await?;
        if expired.is_empty() {
            continue;
        }

        let mut cited = handle
            .ask(|state, _| state.cluster.awaited_results())
            .await?;
        cited.extend(
            all_cases(&handle.store)
                .await?
                .iter()
                .filter(|case| case.closed.is_none())
                .filter_map(|case| case.job),
        );
        let wanted = handle.store.submissions_still_wanted(cited).await?;
        expired.retain(|id| !wanted.contains(id));
        for submissions in expired.chunks(PRUNE_JOBS_MAX) {
            *may_have_orphans = true;
            pruned += prune_submissions(handle, submissions).await?;
        }
    }

    if pruned > 0 {
        let detail = format!("{} that ended before {before:.0}", count(pruned, "job"));
        handle
            .record(AuditEvent::new(AuditKind::JobsPruned, SYSTEM_ACTOR, detail))
            .await?;
    }

    if *may_have_orphans {
        let mut in_use = handle.store.scripts_in_use().await?;
        let mut next = Some(String::new());
        while let Some(after) = next {
            next = paced(handle.store.prune_scripts(&after, &mut in_use)).await?;
        }
        next = Some(String::new());
        while let Some(after) = next {
            next = paced(handle.store.prune_revisions(&after)).await?;
        }
        *may_have_orphans = false;
    }
    Ok(())
}

/// Returns how many jobs were pruned. It stops if one has just gained a dependant, and the next
/// pass continues.
async fn prune_submissions(handle: &Handle, submissions: &[JobId]) -> anyhow::Result<u64> {
    let mut pruned = 0;
    loop {
        let jobs = handle.store.next_jobs_to_prune(submissions).await?;
        let ids: Vec<_> = jobs
            .iter()
            .flat_map(|&(id, submission)| [id, submission])
            .collect();
        if ids.is_empty()
            || !handle
                .ask(move |state, _| state.cluster.prune_results(ids))
                .await?
        {
            return Ok(pruned);
        }
        pruned += paced(handle.store.prune_jobs(&jobs, &handle.zone)).await?;
    }
}
