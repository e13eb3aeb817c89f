//! Helpers that the unit tests of several crates share. The binary does not contain them.

#[cfg(feature = "images")]
pub mod images;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Serialize;
use serde::de::DeserializeOwned;
use turno_model::ids::{Uid, User};
use turno_model::request::{Memory, Request};
use turno_model::spec::{Spec, Task};

/// Returns the spec of a job of the user `ann` that runs `true`.
pub fn spec(request: Request) -> Spec {
    let owner = User {
        uid: Uid(1000),
        name: "ann".into(),
    };
    Spec {
        name: "job".into(),
        ..Spec::new(owner, request, Task::command("true"))
    }
}

/// Returns a request for this many CPUs in the partition `main`, with 1 GiB for each.
pub fn cpus(count: u32) -> Request {
    Request {
        partitions: vec!["main".into()],
        cpus_per_task: Some(count),
        memory: Memory::MibPerCpu(1024),
        ..Request::default()
    }
}

/// Checks that each record of this kind in a file of `tests/formats/` is written as it was read.
///
/// `file` is the file's content. `rewrite` reads one record and writes it again.
#[track_caller]
pub fn assert_recorded(file: &str, kind: &str, rewrite: impl Fn(&str) -> String) {
    let records: Vec<_> = file
        .lines()
        .filter_map(|line| line.split_once('\t'))
        .filter(|(record_kind, _)| *record_kind == kind)
        .collect();
    assert!(!records.is_empty(), "nothing is recorded for {kind}");
    for (_, record) in records {
        assert_eq!(rewrite(record), record, "the format of {kind} has changed");
    }
}

/// Runs [`assert_recorded`] on records that are stored as JSON.
#[track_caller]
pub fn assert_recorded_json<T: Serialize + DeserializeOwned>(file: &str, kind: &str) {
    assert_recorded(file, kind, |record| {
        let value: T = serde_json::from_str(record).expect(kind);
        serde_json::to_string(&value).expect(kind)
    });
}

/// Runs [`assert_recorded`] on records that are stored through a JSON value, which sorts their keys.
#[track_caller]
pub fn assert_recorded_value<T: Serialize + DeserializeOwned>(file: &str, kind: &str) {
    assert_recorded(file, kind, |record| {
        let value: T = serde_json::from_str(record).expect(kind);
        serde_json::json!(value).to_string()
    });
}

/// Runs [`assert_recorded`] on MessagePack messages that are recorded in base64.
#[track_caller]
pub fn assert_recorded_message<T: Serialize + DeserializeOwned>(file: &str, kind: &str) {
    assert_recorded(file, kind, |record| {
        let bytes = STANDARD.decode(record).expect(kind);
        let value: T = rmp_serde::from_slice(&bytes).expect(kind);
        STANDARD.encode(rmp_serde::to_vec_named(&value).expect(kind))
    });
}
