//! The store's tests. Most run on both SQLite and a real PostgreSQL.

mod backups;
mod desk;
mod formats;
pub mod history;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use sqlx::{AssertSqlSafe, Connection};
use turno_model::ids::{Digest, JobId, Uid};
use turno_model::job::{Ended, Job, JobState, JobStatus, StateName};
use turno_model::link::Incarnation;
use turno_model::outcome::Outcome;
use turno_model::paging::Paging;
use turno_model::spec::Spec;
use turno_model::submission::JobFilter;
use turno_model::view::TokenView;
use turno_testing::{cpus, spec};

use self::backups::*;
use self::desk::*;
use self::formats::*;
use self::history::{
    every_mix_of_audit_filters_pages_from_either_end_though_the_clock_jumps,
    every_mix_of_filters_pages_from_either_end,
};
use crate::database::schema::{self, MIGRATIONS};
use crate::sql::{from_json, to_json};
use crate::*;

/// A backup directory that cannot be created, for a database that needs no upgrade.
pub const NO_BACKUPS: &str = "/dev/null/backups";

pub async fn new_postgres() -> Store {
    Store::open_postgres(&new_postgres_url().await, NO_BACKUPS.as_ref())
        .await
        .unwrap()
}

pub async fn new_postgres_url() -> String {
    let server = std::env::var("TURNO_TEST_POSTGRES")
        .expect("tests/run starts PostgreSQL and sets TURNO_TEST_POSTGRES");
    let name = format!("store_{}", turno_sys::random_hex::<6>());
    sqlx::any::install_default_drivers();
    let mut admin = sqlx::AnyConnection::connect(&format!("{server}/postgres"))
        .await
        .unwrap();
    sqlx::raw_sql(AssertSqlSafe(format!("CREATE DATABASE {name}")))
        .execute(&mut admin)
        .await
        .unwrap();
    format!("{server}/{name}")
}

/// Runs each of these tests on SQLite and on PostgreSQL.
macro_rules! on_both {
    ($($test:ident),* $(,)?) => {
        mod sqlite {
            $(#[tokio::test]
            async fn $test() {
                let directory = tempfile::tempdir().unwrap();
                let file = directory.path().join("turno.db");
                super::$test(crate::Store::open_sqlite(&file).await.unwrap()).await;
            })*
        }
        mod postgres {
            $(#[tokio::test]
            #[ignore = "needs PostgreSQL"]
            async fn $test() {
                super::$test(super::new_postgres().await).await;
            })*
        }
    };
}
pub(crate) use on_both;

on_both!(
    live_jobs_come_back_and_ended_ones_are_history,
    every_mix_of_filters_pages_from_either_end,
    every_mix_of_audit_filters_pages_from_either_end_though_the_clock_jumps,
    a_dropped_transaction_leaves_nothing,
    rows_of_the_first_format_are_read_and_a_damaged_one_is_refused,
    rows_of_the_second_format_are_read,
    rows_of_the_fourth_format_are_read,
    rows_of_the_fifth_format_are_read_and_their_chain_verifies,
    rows_of_the_sixth_format_are_read,
    rows_of_the_eighth_format_are_read,
    rows_of_the_ninth_format_are_read,
    a_newer_format_is_refused,
    each_upgrade_leaves_a_backup_that_restores_and_three_are_kept,
    a_backup_has_every_byte_of_one_moment_and_nothing_of_other_programs,
    pruned_jobs_leave_only_their_hours_and_their_ids,
    a_script_that_is_submitted_again_while_it_is_being_pruned_stays,
    a_pruned_log_verifies_and_a_forged_pruning_does_not,
    a_holders_oldest_sessions_are_evicted,
    blobs_keep_their_bytes_and_old_unneeded_modules_are_deleted,
    tokens_expire_and_are_limited,
    outbox_items_come_in_order_until_delivered_or_given_up,
    failed_outbox_items_are_retried_dropped_or_given_up,
    ticket_filters_combine_and_searches_skip_hidden_notes,
);

pub const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

fn job(id: i64, ended: bool) -> Job {
    let outcome = Outcome::exited((id % 4) as u8);
    let at = NOW + SignedDuration::from_secs(id);
    let state = if ended {
        JobState::Ended(Box::new(Ended {
            allocation: None,
            at,
            outcome,
            steps: 0,
            steps_usage: Default::default(),
            steps_status: 0,
            never_began: false,
        }))
    } else {
        JobState::Pending
    };
    let spec = Spec {
        id: JobId(id),
        name: format!("it's ação {}", id % 3),
        submit_dir: turno_model::bytes::ByteString::from(*b"/\xff").into(),
        ..spec(cpus(1))
    };
    Job {
        id: JobId(id),
        spec: Arc::new(spec),
        status: JobStatus {
            state,
            ..JobStatus::default()
        },
    }
}

async fn add(transaction: &mut Transaction, jobs: &[Job]) {
    let key = |job: &Job| Idempotency {
        key: Digest::of(&job.id.0.to_le_bytes()),
        request: Digest::of(b"request"),
    };
    let new = jobs.iter().map(|job| NewSubmission {
        spec: &job.spec,
        idempotency: (job.id.0 % 2 == 1).then(|| key(job)),
    });
    transaction
        .add_submissions(&new.collect::<Vec<_>>())
        .await
        .unwrap();
    transaction
        .save_jobs(&jobs.iter().collect::<Vec<_>>())
        .await
        .unwrap();
}

async fn live_jobs_come_back_and_ended_ones_are_history(store: Store) {
    let mut transaction = store.begin().await.unwrap();
    add(
        &mut transaction,
        &(1..=60).map(|id| job(id, false)).collect::<Vec<_>>(),
    )
    .await;
    let ended: Vec<_> = (3..=60).map(|id| job(id, true)).collect();
    transaction
        .save_jobs(&ended.iter().collect::<Vec<_>>())
        .await
        .unwrap();
    transaction
        .index_jobs(&ended, &TimeZone::UTC)
        .await
        .unwrap();
    let incarnation = Incarnation {
        boot_id: "b".into(),
        spool_id: "s".into(),
    };
    for saved in [
        &Incarnation {
            boot_id: "a".into(),
            ..incarnation.clone()
        },
        &incarnation,
    ] {
        transaction
            .save_incarnation(&"n1".into(), saved)
            .await
            .unwrap();
    }
    assert_eq!(
        transaction.count_tasks(JobId(4)).await.unwrap(),
        [("COMPLETED".to_owned(), 1)]
    );
    transaction.commit().await.unwrap();

    let mut stored = store.load().await.unwrap();
    stored.jobs.sort_by_key(|job| job.id);
    assert_eq!(
        (stored.jobs, stored.last_id),
        (vec![job(1, false), job(2, false)], JobId(60))
    );
    assert_eq!(stored.incarnations, [("n1".into(), incarnation)]);
    assert_eq!(
        store.representative_task(JobId(5)).await.unwrap(),
        Some(job(5, true))
    );
    let keys = [7i64, 8].map(|id| Digest::of(&id.to_le_bytes()));
    assert_eq!(
        store.submissions_by_key(&keys).await.unwrap(),
        [(keys[0], (JobId(7), Digest::of(b"request")))].into()
    );

    let page = async |filter: JobFilter, since, after| {
        let (jobs, next) = store
            .ended_jobs(&filter, since, Paging::oldest(after, 3))
            .await
            .unwrap();
        (
            jobs.iter().map(|job| job.id.0).collect::<Vec<_>>(),
            next.map(|id| id.0),
        )
    };
    let names = vec!["it's ação 0".into(), "\0".into()];
    let chosen = JobFilter {
        names,
        users: vec!["ann".into()],
        states: vec![StateName::Completed],
        ..JobFilter::default()
    };
    assert_eq!(
        page(chosen.clone(), None, 0).await,
        (vec![12, 24, 36], Some(36))
    );
    assert_eq!(page(chosen, None, 36).await, (vec![48, 60], None));
    assert_eq!(
        page(
            JobFilter::default(),
            Some(NOW + SignedDuration::from_secs(59)),
            0
        )
        .await,
        (vec![59, 60], None)
    );
    assert_eq!(
        page(
            JobFilter {
                ids: vec![JobId(2).into(), JobId(9).into()],
                ..JobFilter::default()
            },
            None,
            0
        )
        .await,
        (vec![9], None)
    );
}

async fn a_dropped_transaction_leaves_nothing(store: Store) {
    let id = store.cluster_id().await.unwrap();
    add(&mut store.begin().await.unwrap(), &[job(1, false)]).await;
    assert_eq!(store.load().await.unwrap().last_id, JobId(0));
    assert_eq!(store.cluster_id().await.unwrap(), id);
}

async fn a_holders_oldest_sessions_are_evicted(store: Store) {
    use turno_model::sign_in::{Credential, Session};

    let mut transaction = store.begin().await.unwrap();
    let digest = |number: u8| Digest::of(&[number]);
    for number in 0..=101 {
        let holder = if number == 0 { "bob" } else { "ann" };
        let expires = NOW + SignedDuration::from_secs(1 + i64::from(number));
        let session = Session {
            id: number.to_string(),
            credential: Credential::Mail(holder.into()),
            browser: String::new(),
            created: NOW,
            expires,
        };
        transaction
            .add_session(SessionKind::Session, digest(number), holder, &session)
            .await
            .unwrap();
    }
    assert_eq!(
        transaction
            .take_session(SessionKind::Link, digest(0), NOW)
            .await
            .unwrap(),
        None
    );
    transaction.commit().await.unwrap();
    let is_valid = async |number| {
        store
            .session(SessionKind::Session, digest(number), NOW)
            .await
            .unwrap()
            .is_some()
    };
    assert_eq!(
        [is_valid(0).await, is_valid(1).await, is_valid(2).await],
        [true, false, true]
    );
}

async fn blobs_keep_their_bytes_and_old_unneeded_modules_are_deleted(store: Store) {
    let [empty, binary, needed, old] =
        [&b""[..], b"A=\xff\0", b"needed", b"old"].map(|bytes| (Digest::of(bytes), bytes.to_vec()));
    let mut transaction = store.begin().await.unwrap();
    for (digest, bytes) in [&empty, &binary, &binary] {
        transaction
            .add_blob(BlobKind::Environment, *digest, bytes.clone())
            .await
            .unwrap();
    }
    transaction.commit().await.unwrap();
    for (digest, bytes) in [empty, binary] {
        assert_eq!(
            store.blob(BlobKind::Environment, digest).await.unwrap(),
            Some(bytes)
        );
        let mut transaction = store.begin().await.unwrap();
        transaction
            .delete_environment(digest)
            .await
            .and(transaction.commit().await)
            .unwrap();
        assert_eq!(
            store.blob(BlobKind::Environment, digest).await.unwrap(),
            None
        );
    }

    let upload = async |(digest, bytes): &(Digest, Vec<u8>), room| {
        store
            .upload_module(Uid(1), *digest, bytes.clone(), room, NOW)
            .await
            .unwrap()
    };
    assert_eq!(
        [
            upload(&needed, 6).await,
            upload(&needed, 6).await,
            upload(&old, 8).await,
            upload(&old, 9).await
        ],
        [true, true, false, true]
    );
    let later = NOW + SignedDuration::from_hours(25);
    for (user, now, has) in [(1, NOW, true), (2, NOW, false), (1, later, false)] {
        assert_eq!(
            store.has_uploaded(Uid(user), old.0, now).await.unwrap(),
            has
        );
    }
    store
        .sweep_modules(later, |digest| digest == needed.0)
        .await
        .unwrap();
    assert_eq!(
        store.blob(BlobKind::Module, needed.0).await.unwrap(),
        Some(needed.1)
    );
    assert_eq!(store.blob(BlobKind::Module, old.0).await.unwrap(), None);
}

async fn tokens_expire_and_are_limited(store: Store) {
    let expires = NOW + SignedDuration::from_hours(1);
    let token = |id: &str| TokenView {
        id: id.into(),
        user: "ann".into(),
        name: String::new(),
        created: NOW,
        expires,
        token: None,
    };
    let secret = Digest::of(b"secret");
    let none = || AuditBatch {
        events: &[],
        policy: "",
        now: NOW,
    };
    assert!(
        store
            .add_token(&token("a"), Uid(u32::MAX), secret, 1, none())
            .await
            .unwrap()
    );
    assert!(
        !store
            .add_token(&token("b"), Uid(u32::MAX), Digest::of(b"other"), 1, none())
            .await
            .unwrap()
    );
    assert_eq!(
        store.token_user(secret, NOW).await.unwrap().unwrap().uid,
        Uid(u32::MAX)
    );
    assert_eq!(store.token_user(secret, expires).await.unwrap(), None);
    assert_eq!(store.tokens(NOW).await.unwrap()[0].1.expires, expires);
    store.delete_token("a", none()).await.unwrap();
    assert_eq!(store.token_user(secret, NOW).await.unwrap(), None);
}
