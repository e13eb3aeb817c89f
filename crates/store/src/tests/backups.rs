//! Backups of every format, damage to them, and what pruning leaves.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use turno_model::audit::AuditKind;
use turno_model::database::{RestoreRequest, RestoreResult};
use turno_model::ids::{RunId, StepId};
use turno_model::limits::MIB;

use super::*;

const FORMAT_5_ROWS: &str = include_str!("../../../../tests/stored/format-5.sql");

async fn back_up(store: &Store, file: PathBuf) -> PathBuf {
    backup::write(
        &mut store.readers.acquire().await.unwrap(),
        store.dialect,
        &file,
    )
    .await
    .unwrap();
    file
}

/// Restores a backup into a new SQLite database, and returns that.
async fn restored(backup: &Path) -> (Store, RestoreResult) {
    let file = backup.with_extension("restored");
    let copy = backup.with_extension("staged");
    fs::copy(backup, &copy).unwrap();
    let store = Store::open_sqlite(&file).await.unwrap();
    let request = RestoreRequest {
        origin: "x".into(),
        last_job: None,
    };
    let restored = store
        .restore(
            StagedBackup::check(&copy).await.unwrap(),
            &request,
            "root",
            NO_BACKUPS.as_ref(),
        )
        .await;
    assert!(
        store.begin().await.is_err(),
        "it takes writes that stem from before"
    );
    store.close().await;
    (Store::open_sqlite(&file).await.unwrap(), restored.unwrap())
}

async fn number(store: &Store, sql: &'static str) -> i64 {
    sqlx::query_scalar(sql)
        .fetch_one(&store.readers)
        .await
        .unwrap()
}

pub async fn each_upgrade_leaves_a_backup_that_restores_and_three_are_kept(store: Store) {
    let directory = tempfile::tempdir().unwrap();
    for (format, rows) in [
        (1, ""),
        (2, ""),
        (4, ""),
        (5, FORMAT_5_ROWS),
        (5, FORMAT_5_ROWS),
    ] {
        recreate_in_format(&store, format, rows).await;
        assert!(store.upgrade(NO_BACKUPS.as_ref()).await.is_err());
        assert_eq!(
            number(&store, "SELECT MAX(version) FROM _sqlx_migrations").await,
            format as i64
        );
        store.upgrade(directory.path()).await.unwrap();
    }
    store.upgrade(NO_BACKUPS.as_ref()).await.unwrap();
    let mut kept: Vec<_> = fs::read_dir(directory.path())
        .unwrap()
        .map(|entry| entry.unwrap().file_name())
        .collect();
    kept.sort();
    assert_eq!(kept, ["format-2.db", "format-4.db", "format-5.db"]);

    let (again, restored) = restored(&directory.path().join("format-5.db")).await;
    assert!(restored.census.format == 5 && restored.census.jobs > 5);
    store.index_history(&TimeZone::UTC).await.unwrap();
    again.index_history(&TimeZone::UTC).await.unwrap();
    let history = async |store: &Store| {
        store
            .ended_jobs(&JobFilter::default(), None, Paging::oldest(0, 999))
            .await
    };
    assert_eq!(
        history(&again).await.unwrap(),
        history(&store).await.unwrap()
    );
    let chain = crate::audit::verify(&again, None, &Default::default())
        .await
        .unwrap();
    assert_eq!(
        (chain.faults, chain.entries),
        (Vec::new(), restored.census.audit_entries + 1)
    );
}

pub async fn a_backup_has_every_byte_of_one_moment_and_nothing_of_other_programs(store: Store) {
    let contents = [
        Vec::new(),
        b"\0\xff'\"".to_vec(),
        vec![7; MIB / 4],
        vec![8; MIB / 4 + 1],
        vec![9; 3 * MIB],
    ];
    let mut transaction = store.begin().await.unwrap();
    for content in &contents {
        transaction
            .add_blob(BlobKind::Module, Digest::of(content), content.clone())
            .await
            .unwrap();
    }
    sqlx::raw_sql("CREATE TABLE other (a BOOLEAN)")
        .execute(&mut *transaction.sql)
        .await
        .unwrap();
    add(&mut transaction, &[job(1, true)]).await;
    transaction.commit().await.unwrap();

    let directory = tempfile::tempdir().unwrap();
    let write = async {
        for id in 2.. {
            let mut transaction = store.begin().await.unwrap();
            add(&mut transaction, &[job(id, true)]).await;
            transaction.commit().await.unwrap();
        }
    };
    let file = tokio::select! {
        () = write => unreachable!(),
        file = back_up(&store, directory.path().join("50% a?b#ç.db")) => file,
    };
    assert_eq!(
        fs::metadata(&file).unwrap().permissions().mode() & 0o777,
        0o600
    );
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 1);
    let (again, restored) = restored(&file).await;
    assert_eq!(
        number(&again, "SELECT COUNT(*) FROM submissions").await as u64,
        restored.census.jobs
    );
    assert!(
        (1..number(&store, "SELECT COUNT(*) FROM jobs").await as u64)
            .contains(&restored.census.jobs)
    );
    for content in contents {
        assert_eq!(
            again
                .blob(BlobKind::Module, Digest::of(&content))
                .await
                .unwrap(),
            Some(content)
        );
    }
    assert_eq!(
        number(
            &again,
            "SELECT COUNT(*) FROM sqlite_master WHERE name = 'other'"
        )
        .await,
        0
    );
}

#[tokio::test]
async fn a_changed_byte_or_a_truncation_is_detected() {
    let directory = tempfile::tempdir().unwrap();
    let store = Store::open_sqlite(&directory.path().join("turno.db"))
        .await
        .unwrap();
    upgrade_from(&store, 5, FORMAT_5_ROWS).await;
    let whole = fs::read(back_up(&store, directory.path().join("backup")).await).unwrap();
    let changed = |word: &[u8]| {
        let mut bytes = whole.clone();
        for at in memchr::memmem::find_iter(&whole, word) {
            bytes[at + 1] ^= 1;
        }
        bytes
    };
    let damaged_texts = [
        &b"submitted"[..],
        b"policy-changed",
        b"\"digest\"",
        b"CREATE TABLE jobs",
        b"backup_seal",
        b"SQLite",
    ];
    let cut = [0, 15, 100, 4096, whole.len() / 2, whole.len() - 4096]
        .map(|length| whole[..length].to_vec());
    for (case, bytes) in damaged_texts
        .map(changed)
        .into_iter()
        .chain(cut)
        .enumerate()
    {
        let file = directory.path().join(case.to_string());
        fs::write(&file, bytes).unwrap();
        let error = StagedBackup::check(&file)
            .await
            .err()
            .unwrap_or_else(|| panic!("case {case} passes"))
            .to_string();
        assert!(
            error.contains("damaged") || error.contains("not a backup"),
            "{case}: {error}"
        );
    }
}

#[tokio::test]
async fn the_log_is_scrubbed_only_once_a_long_reader_has_gone() {
    let directory = tempfile::tempdir().unwrap();
    let store = Store::open_sqlite(&directory.path().join("turno.db"))
        .await
        .unwrap();
    let mut reader = store.readers.begin().await.unwrap();
    sqlx::raw_sql("SELECT * FROM jobs")
        .execute(&mut *reader)
        .await
        .unwrap();
    store.cluster_id().await.unwrap();
    assert!(!store.scrub().await.unwrap());
    reader.rollback().await.unwrap();
    assert!(store.scrub().await.unwrap());
}

pub async fn pruned_jobs_leave_only_their_hours_and_their_ids(store: Store) {
    upgrade_from(
        &store,
        2,
        include_str!("../../../../tests/stored/format-2.sql"),
    )
    .await;
    sqlx::raw_sql("UPDATE jobs SET ended_ms = 1 WHERE ended_ms IS NULL")
        .execute(&store.writer)
        .await
        .unwrap();
    let step = store
        .steps(JobId(1), Default::default())
        .await
        .unwrap()
        .remove(0);
    let mut transaction = store.begin().await.unwrap();
    let run = RunId {
        job: JobId(1),
        attempt: Default::default(),
        step: StepId::Main,
    };
    let steps: Vec<_> = (1..2500)
        .map(|number| {
            (
                run,
                turno_model::step::StepRecord {
                    suspended_ms: 0,
                    number,
                    ..step.clone()
                },
            )
        })
        .collect();
    transaction.add_steps(&steps).await.unwrap();
    transaction.commit().await.unwrap();
    const HOURS: &str = "SELECT CAST(SUM(cpu_ms) AS BIGINT) FROM hours WHERE grain = 2";
    let hours = number(&store, HOURS).await;
    let last_id = store.load().await.unwrap().last_id;
    assert!(
        hours > 0
            && store
                .expired_submissions(JobId(0), Timestamp::UNIX_EPOCH)
                .await
                .unwrap()
                == (vec![], None)
    );

    let (expired, _) = store
        .expired_submissions(JobId(0), Timestamp::MAX)
        .await
        .unwrap();
    let jobs = store.next_jobs_to_prune(&expired).await.unwrap();
    assert_eq!(
        store.prune_jobs(&jobs, &TimeZone::UTC).await.unwrap(),
        0,
        "so many steps take a batch of their own"
    );
    assert_eq!(
        store.prune_jobs(&jobs, &TimeZone::UTC).await.unwrap(),
        jobs.len() as u64
    );
    assert!(store.prune_revisions("").await.unwrap().is_some());
    let left = "SELECT (SELECT COUNT(*) FROM jobs) + (SELECT COUNT(*) FROM submissions) \
        + (SELECT COUNT(*) FROM steps) + (SELECT COUNT(*) FROM revisions) \
        + (SELECT COUNT(*) FROM job_words)";
    assert_eq!(
        (
            number(&store, left).await,
            store.load().await.unwrap().last_id
        ),
        (0, last_id)
    );
    for hour in [0, 5, 0] {
        store
            .index_history(&TimeZone::fixed(jiff::tz::offset(hour)))
            .await
            .unwrap();
        assert_eq!(number(&store, HOURS).await, hours);
    }
}

pub async fn a_script_that_is_submitted_again_while_it_is_being_pruned_stays(store: Store) {
    let [gone, again] = [b"gone", b"back"].map(|script| Digest::of(script));
    let mut transaction = store.begin().await.unwrap();
    for digest in [gone, again] {
        transaction
            .add_blob(BlobKind::Script, digest, Vec::new())
            .await
            .unwrap();
    }
    transaction.commit().await.unwrap();
    let mut in_use = store.scripts_in_use().await.unwrap();
    let mut late = job(1, false);
    let mut transaction = store.begin().await.unwrap();
    Arc::make_mut(&mut late.spec).task.program = turno_model::spec::Program::Script(again);
    add(&mut transaction, &[late]).await;
    transaction.commit().await.unwrap();
    let next = store.prune_scripts("", &mut in_use).await.unwrap().unwrap();
    assert_eq!(store.prune_scripts(&next, &mut in_use).await.unwrap(), None);
    assert!(store.blob(BlobKind::Script, gone).await.unwrap().is_none());
    assert!(store.blob(BlobKind::Script, again).await.unwrap().is_some());
}

pub async fn a_pruned_log_verifies_and_a_forged_pruning_does_not(store: Store) {
    use turno_model::audit::{AuditEvent, AuditFilter, Checkpoint, SYSTEM_ACTOR};
    use turno_model::database::Retention;

    use crate::audit::{prune, verify};

    let now = Timestamp::now();
    let retention = Retention {
        audit: Some(Duration::from_secs(3600)),
        ..Retention::default()
    };
    let record = async |events: &[AuditEvent], hours_ago, prunes| {
        let mut transaction = store.begin().await.unwrap();
        transaction.prune_audit(prunes).await.unwrap();
        transaction
            .record(AuditBatch {
                events,
                policy: "p",
                now: now - SignedDuration::from_hours(hours_ago),
            })
            .await
            .unwrap();
        transaction.commit().await.unwrap();
    };
    let faults = async |kept, retention| {
        verify(&store, kept, &retention)
            .await
            .unwrap()
            .faults
            .concat()
    };
    let run = async |sql| {
        sqlx::raw_sql(sql)
            .execute(&store.writer)
            .await
            .map(drop)
            .unwrap()
    };
    let events = vec![AuditEvent::new(AuditKind::Admitted, "ann", ""); 1500];
    record(&events, 2, 0).await;
    record(&events[..10], 0, 0).await;
    let entries = store
        .audit(&AuditFilter::default(), Paging::oldest(0, 5000))
        .await
        .unwrap()
        .entries;
    let at = |number: usize| Checkpoint(number as i64, entries[number - 1].hash.clone());

    run("UPDATE audit SET actor = 'bob' WHERE number = 7").await;
    assert!(
        prune(&store, &retention, "p", now)
            .await
            .unwrap_err()
            .to_string()
            .contains("entry 7 does not match")
    );
    run("UPDATE audit SET actor = 'ann' WHERE number = 7").await;
    while prune(&store, &retention, "p", now).await.unwrap() {}
    assert!(!prune(&store, &retention, "p", now).await.unwrap());
    let found = verify(&store, Some(at(1510)), &retention).await.unwrap();
    assert_eq!(
        (found.pruned, found.entries, found.faults),
        (1499, 13, vec![])
    );
    assert!(
        faults(Some(at(1499)), retention)
            .await
            .contains("proves nothing")
    );
    assert!(
        faults(None, Retention::default())
            .await
            .contains("audit_pruned_through = 1499")
    );
    let excused = Retention {
        audit_pruned_through: 1499,
        ..Retention::default()
    };
    assert_eq!(faults(None, excused).await, "");

    run("DELETE FROM audit WHERE number <= 1504").await;
    assert_eq!(
        faults(None, retention).await,
        "entries 1500 to 1504 are missing"
    );
    // The forger does just what the head would, and the checkpoint still fits.
    record(
        &[AuditEvent::new(
            AuditKind::AuditPruned,
            SYSTEM_ACTOR,
            format!("through {}", at(1504)),
        )],
        0,
        1504,
    )
    .await;
    for retention in [retention, excused] {
        assert!(
            faults(Some(at(1510)), retention)
                .await
                .contains("1 to 1504 were pruned, which [retention] does not")
        );
    }
    run("UPDATE audit SET at_ms = 0 WHERE number = 1505").await;
    assert!(
        faults(Some(at(1510)), retention)
            .await
            .contains("entry 1505 does not match")
    );
}
