//! The checks that keep a head from starting on the wrong database or the wrong configuration.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{bail, ensure};
use turno_model::config::Config;
use turno_model::ids::{JobId, NodeName};
use turno_model::text::{count, truncated_list};
use turno_sched::Cluster;
use turno_store::{RESTORE_ADVICE, Store, Table};
use turno_sys::paths::StateDir;

/// The name under which the path of the last configuration file is stored.
const CONFIGURATION_MEMO: &str = "configuration";

/// Refuses a SQLite file that is missing or empty although a cluster has run in its state
/// directory.
pub async fn check_sqlite_file(state: &StateDir) -> anyhow::Result<()> {
    let file = state.sqlite_file();
    if !state.has_run_head() || Store::sqlite_holds_cluster(&file).await? {
        return Ok(());
    }

    let fault = if file.exists() {
        "is empty"
    } else {
        "is missing"
    };
    Err(lost_database(
        state,
        &format!("the database {} {fault}", file.display()),
    ))
}

/// Refuses an empty PostgreSQL database if a cluster has run in the state directory.
pub async fn check_postgres(state: &StateDir, store: Option<&Store>) -> anyhow::Result<()> {
    let holds_cluster = match store {
        Some(store) => store.setting("cluster_id").await?.is_some(),
        None => false,
    };
    if holds_cluster || !state.has_run_head() {
        return Ok(());
    }
    Err(lost_database(state, "the PostgreSQL database is empty"))
}

fn lost_database(state: &StateDir, fault: &str) -> anyhow::Error {
    anyhow::anyhow!(
        "{fault}, but a cluster has run in {}; {RESTORE_ADVICE}. To start a new cluster, which \
         reuses job ids and knows no user or ban, give a new --state",
        state.path().display()
    )
}

/// Records that the state directory belongs to a cluster, outside the database's own directory.
pub fn mark_state_folder(state: &StateDir, cluster_id: &str) -> anyhow::Result<()> {
    let line = format!("{cluster_id}\n");
    if std::fs::read_to_string(state.cluster_id_file()).is_ok_and(|marked| marked == line) {
        return Ok(());
    }
    turno_sys::replace_file(&state.cluster_id_file(), line.as_bytes(), 0o600)?;
    Ok(())
}

/// Refuses a configuration that would cost live jobs their nodes or their settings, unless it is
/// forced.
pub async fn check_configuration(
    config: &Config,
    cluster: &Cluster,
    store: &Store,
    force: bool,
) -> anyhow::Result<()> {
    let last_file: Option<PathBuf> = store.record(Table::Memos, CONFIGURATION_MEMO).await?;
    let hint = match (&last_file, &config.file) {
        (Some(file), None) => Some(format!(
            "this cluster last ran with --config {}",
            file.display()
        )),
        _ => None,
    };
    if !force && !cluster.dropped_nodes().is_empty() {
        let hint = hint.map_or(String::new(), |hint| format!(" ({hint})"));
        bail!(
            "the configuration drops nodes that have running jobs: {}. Nothing was changed. Put \
             the nodes back{hint}, and remove them once they are drained; or start with --force, \
             which ends those jobs",
            describe_jobs_by_node(cluster.dropped_nodes())
        );
    }

    if let Some(hint) = hint {
        ensure!(
            force || cluster.live_job_count() == 0,
            "no settings are given, but {hint}, and it has {}. Nothing was changed. Give that \
             file with its settings, or start with --force to go on without them",
            count(cluster.live_job_count() as u64, "unfinished job")
        );
    }

    let file = config.file.as_ref().map(|file| file.to_string_lossy());
    if last_file != config.file {
        let mut transaction = store.begin().await?;
        transaction
            .save_record(Table::Memos, CONFIGURATION_MEMO, file.as_ref())
            .await?;
        transaction.commit().await?;
    }
    Ok(())
}

/// Lists nodes with their jobs, like `n1 (jobs 4, 7), n2 (job 9)`.
pub fn describe_jobs_by_node(jobs_by_node: &BTreeMap<NodeName, Vec<JobId>>) -> String {
    let mut nodes = Vec::new();
    for (node, jobs) in jobs_by_node {
        nodes.push(format!(
            "{node} ({} {})",
            if jobs.len() == 1 { "job" } else { "jobs" },
            truncated_list(jobs)
        ));
    }
    truncated_list(&nodes)
}
