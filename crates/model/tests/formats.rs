//! Checks that the stored and sent formats are as they were recorded.
//! `tests/formats/README.md` has the rules.

use turno_model::audit::AuditEntry;
use turno_testing::{assert_recorded_json, assert_recorded_message};

const DATABASE: &str = include_str!("../../../tests/formats/database.tsv");
const LINK: &str = include_str!("../../../tests/formats/link.tsv");

#[test]
fn stored_records_keep_their_format() {
    assert_recorded_json::<turno_model::spec::Spec>(DATABASE, "spec");
    assert_recorded_json::<turno_model::job::JobStatus>(DATABASE, "status");
    assert_recorded_json::<turno_model::job::JobEvent>(DATABASE, "job-event");
    assert_recorded_json::<turno_model::step::StepRecord>(DATABASE, "step");
    assert_recorded_json::<turno_model::plot::Plot>(DATABASE, "plot");
    assert_recorded_json::<turno_model::health::Inventory>(DATABASE, "inventory");
    assert_recorded_json::<turno_model::reservation::Drain>(DATABASE, "drain");
    assert_recorded_json::<turno_model::reservation::Reservation>(DATABASE, "reservation");
    assert_recorded_json::<turno_model::joined_node::JoinedNode>(DATABASE, "joined-node");
    assert_recorded_json::<turno_model::pilot::Pilot>(DATABASE, "pilot");
    assert_recorded_json::<turno_model::stored::UserUsage>(DATABASE, "ledger");
    assert_recorded_json::<turno_model::people::Person>(DATABASE, "person");
    assert_recorded_json::<turno_model::people::StoredAccount>(DATABASE, "account");
    assert_recorded_json::<turno_model::people::Case>(DATABASE, "case");
    assert_recorded_json::<turno_model::sign_in::Session>(DATABASE, "session");
    assert_recorded_json::<turno_model::ticket::Ticket>(DATABASE, "ticket");
    assert_recorded_json::<turno_model::ticket::Message>(DATABASE, "message");
    assert_recorded_json::<turno_model::mail::UnmatchedMail>(DATABASE, "unmatched-mail");
    assert_recorded_json::<turno_model::audit::LastCheck>(DATABASE, "audit-check");
}

#[test]
fn link_messages_keep_their_format() {
    assert_recorded_message::<turno_model::link::ToWorker>(LINK, "to-worker");
    assert_recorded_message::<turno_model::link::ToHead>(LINK, "to-head");
    assert_recorded_message::<turno_model::live_usage::RunUsage>(LINK, "run-usage");
    assert_recorded_message::<turno_model::link::ReadFile>(LINK, "read-file");
    assert_recorded_message::<turno_model::link::FilePiece>(LINK, "file-piece");
    assert_recorded_message::<turno_model::link::PortError>(LINK, "port-error");
    assert_recorded_message::<turno_model::files::FileRequest>(LINK, "file-request");
    assert_recorded_message::<turno_model::files::FileReply>(LINK, "file-reply");
    assert_recorded_message::<turno_model::stream::FromSrun>(LINK, "from-srun");
    assert_recorded_message::<turno_model::stream::ToSrun>(LINK, "to-srun");
    assert_recorded_message::<turno_model::stream::FromTasks>(LINK, "from-tasks");
    assert_recorded_message::<turno_model::stream::ToTasks>(LINK, "to-tasks");
}

#[test]
fn audit_entries_keep_their_hashes() {
    let mut previous = String::new();
    for line in include_str!("../../../tests/formats/audit.jsonl").lines() {
        let entry: AuditEntry = serde_json::from_str(line).unwrap();
        assert_eq!(entry.compute_hash(&previous), entry.hash);
        previous = entry.hash;
    }
    assert!(!previous.is_empty());
}
