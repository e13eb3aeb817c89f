//! Checks that the rows which earlier releases stored are still read.

use super::*;

/// Drops all tables, creates those of an old format, and inserts the rows.
pub async fn recreate_in_format(store: &Store, format: usize, rows: &'static str) {
    let tables = MIGRATIONS
        .iter()
        .flat_map(|migration| migration.sql.split("CREATE TABLE ").skip(1));
    for table in tables
        .filter_map(|rest| rest.split(' ').next())
        .chain(["_sqlx_migrations"])
    {
        sqlx::raw_sql(AssertSqlSafe(format!("DROP TABLE IF EXISTS {table}")))
            .execute(&store.writer)
            .await
            .unwrap();
    }
    store.migrate(&MIGRATIONS[..format]).await.unwrap();
    sqlx::raw_sql(AssertSqlSafe(schema::in_dialect(rows, store.dialect)))
        .execute(&store.writer)
        .await
        .unwrap();
}

/// Migrates from an old format's rows, and checks that each job reads back as it was stored.
pub async fn upgrade_from(store: &Store, format: usize, rows: &'static str) {
    recreate_in_format(store, format, rows).await;
    store.migrate(MIGRATIONS).await.unwrap();
    let rows: Vec<(i64, i64, String, String)> = sqlx::query_as(jobs::SELECT_JOBS)
        .fetch_all(&store.readers)
        .await
        .unwrap();
    assert!(rows.len() > 5);
    store.index_history(&TimeZone::UTC).await.unwrap();
    let history = store
        .ended_jobs(&JobFilter::default(), None, Paging::oldest(0, 999))
        .await
        .unwrap()
        .0;
    for (id, _, status, spec) in rows {
        let job = store.job(JobId(id)).await.unwrap().unwrap();
        assert_eq!(history.contains(&job), job.ended().is_some());
        let value = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap();
        assert_eq!(
            serde_json::json!([job.status, *job.spec]),
            serde_json::json!([value(&status), value(&spec)])
        );
    }
}

pub async fn rows_of_the_first_format_are_read_and_a_damaged_one_is_refused(store: Store) {
    upgrade_from(
        &store,
        1,
        include_str!("../../../../tests/stored/format-1.sql"),
    )
    .await;
    let live = store.load().await.unwrap().jobs;
    sqlx::query("UPDATE jobs SET status = '{' WHERE id = $1")
        .bind(live[0].id.0)
        .execute(&store.writer)
        .await
        .unwrap();
    let refusal = store.load().await.err().unwrap().to_string();
    assert!(
        refusal.contains(&format!(
            "the row {} of the table jobs cannot be read",
            live[0].id
        )),
        "{refusal}"
    );
}

pub async fn rows_of_the_second_format_are_read(store: Store) {
    upgrade_from(
        &store,
        2,
        include_str!("../../../../tests/stored/format-2.sql"),
    )
    .await;
    let stored = store.load().await.unwrap();
    assert_eq!(
        (
            stored.drains[0].1.reason.as_str(),
            stored.reservations[0].repeat_days
        ),
        ("new disk", Some(7))
    );
    assert!((stored.user_usage[0].1.by_account["physics"] - 0.025).abs() < 1e-6);
    assert_eq!(
        store.job(JobId(5)).await.unwrap().unwrap().spec.name,
        "renamed"
    );
    assert_eq!(
        store.steps(JobId(1), Default::default()).await.unwrap()[0].name,
        "true"
    );
}

pub async fn rows_of_the_fourth_format_are_read(store: Store) {
    upgrade_from(
        &store,
        4,
        include_str!("../../../../tests/stored/format-4.sql"),
    )
    .await;
    let stored = store.load().await.unwrap();
    let [(_, login_node), (_, spare)] = &stored.joined_nodes[..] else {
        panic!("{:?}", stored.joined_nodes)
    };
    assert!(
        login_node.is_login
            && login_node.invitation.is_some()
            && spare.credential.is_some()
            && spare.size.is_some()
    );
    assert!(
        stored
            .inventories
            .iter()
            .all(|(_, inventory)| inventory.scratch_mib.is_some())
            && stored.inventories.len() == 6
    );
    assert_eq!(
        store.steps(JobId(3), Default::default()).await.unwrap()[0]
            .layout
            .len(),
        2
    );
}

pub async fn rows_of_the_fifth_format_are_read_and_their_chain_verifies(store: Store) {
    use turno_model::people::{AccountRecord, Case, Person};

    async fn assert_round_trips<T: serde::Serialize + serde::de::DeserializeOwned>(
        store: &Store,
        table: Table,
    ) {
        let written: Vec<(String, serde_json::Value)> = store.records(table).await.unwrap();
        assert!(!written.is_empty());
        assert_eq!(
            serde_json::json!(store.records::<T>(table).await.unwrap()),
            serde_json::json!(written)
        );
    }
    upgrade_from(
        &store,
        5,
        include_str!("../../../../tests/stored/format-5.sql"),
    )
    .await;
    assert_round_trips::<Person>(&store, Table::People).await;
    assert_round_trips::<AccountRecord>(&store, Table::Accounts).await;
    assert_round_trips::<Case>(&store, Table::Cases).await;
    assert!(
        store
            .load()
            .await
            .unwrap()
            .user_usage
            .iter()
            .any(|(_, usage)| usage.hours.len() == 2)
    );
    let files = store
        .record(Table::Policies, "in force")
        .await
        .unwrap()
        .unwrap();
    assert_eq!(turno_policy::file::parse(&files).unwrap().name, "lab");
    assert_eq!(
        store
            .next_outbox_item(MAIL_CHANNEL)
            .await
            .unwrap()
            .unwrap()
            .0
            .message,
        b"Subject: owed"
    );
    let chain = crate::audit::verify(&store, None, &Default::default())
        .await
        .unwrap();
    assert!(chain.entries > 15 && chain.faults.is_empty(), "{chain:?}");
}

pub async fn rows_of_the_sixth_format_are_read(store: Store) {
    use turno_model::ids::TicketId;
    use turno_model::mail::UnmatchedMail;
    use turno_model::ticket::{Message, Ticket};

    async fn assert_round_trips<T: serde::Serialize + serde::de::DeserializeOwned>(
        store: &Store,
        table: &str,
    ) {
        let records = sqlx::query_scalar(AssertSqlSafe(format!("SELECT record FROM {table}")))
            .fetch_all(&store.readers);
        for record in records.await.unwrap() {
            assert_eq!(
                serde_json::json!(from_json::<T>(String::clone(&record)).unwrap()),
                from_json::<serde_json::Value>(record).unwrap()
            );
        }
    }
    let rows = concat!(
        include_str!("../../../../tests/stored/format-5.sql"),
        include_str!("../../../../tests/stored/format-6.sql")
    );
    upgrade_from(&store, 6, rows).await;
    assert_round_trips::<Ticket>(&store, "tickets").await;
    assert_round_trips::<Message>(&store, "ticket_messages").await;
    assert_round_trips::<UnmatchedMail>(&store, "strays").await;
    assert_eq!(
        (
            store.ticket(TicketId(2)).await.unwrap().unwrap().id,
            store.attachment(1).await.unwrap()
        ),
        (TicketId(1), b"data\n".into())
    );
    assert_eq!(
        store
            .notices(&store.pending_notices().await.unwrap()[0], 9)
            .await
            .unwrap()[0]
            .state,
        "COMPLETED"
    );
    // What was taken then must still be known when it comes again.
    assert_eq!(
        store
            .dedup_key("mail 833dfe9b7e68923497433cc234f38abbbb7ae2ddec935d580954572799986572")
            .await
            .unwrap(),
        Some(DedupKey::for_ticket(TicketId(3)))
    );
}

pub async fn rows_of_the_eighth_format_are_read(store: Store) {
    let rows = concat!(
        include_str!("../../../../tests/stored/format-5.sql"),
        include_str!("../../../../tests/stored/format-8.sql")
    );
    upgrade_from(&store, 8, rows).await;
    let eve: turno_model::people::Person =
        store.record(Table::People, "eve").await.unwrap().unwrap();
    let sessions = store.sessions(NOW).await.unwrap();
    assert_eq!(sessions.len(), 3);
    for record in sessions
        .iter()
        .map(|(_, session)| to_json(session))
        .chain([to_json(&eve)])
    {
        assert!(rows.contains(&record), "{record}");
    }
}

pub async fn rows_of_the_ninth_format_are_read(store: Store) {
    let rows = concat!(
        include_str!("../../../../tests/stored/format-5.sql"),
        include_str!("../../../../tests/stored/format-9.sql")
    );
    upgrade_from(&store, 9, rows).await;
    let pilots = store.load().await.unwrap().pilots;
    assert!(
        pilots.len() == 2
            && pilots
                .iter()
                .all(|(_, pilot)| rows.contains(&to_json(pilot))),
        "{pilots:?}"
    );
}

pub async fn a_newer_format_is_refused(store: Store) {
    store.migrate(MIGRATIONS).await.unwrap();
    sqlx::raw_sql("UPDATE _sqlx_migrations SET version = 999 WHERE version = 1")
        .execute(&store.writer)
        .await
        .unwrap();
    assert!(
        store
            .migrate(MIGRATIONS)
            .await
            .unwrap_err()
            .to_string()
            .contains("from a newer turno")
    );
}
