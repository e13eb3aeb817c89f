//! Tests `turno doctor`, with and without a head.

use std::net::TcpListener;

use serde_json::Value;

use crate::support::lab::{BOB, Lab, TURNO, new_postgres_setting};

/// Runs `turno doctor`, and returns a line `LEVEL SUBJECT: TEXT; REMEDY` for each finding, and the
/// exit status.
fn doctor(lab: &Lab, options: &str) -> (String, i32) {
    let outcome = lab.sh(&format!("{TURNO} doctor --json {options}"));
    let findings: Vec<Value> =
        serde_json::from_str(&outcome.out).unwrap_or_else(|_| panic!("{outcome:#?}"));
    let line = |finding: &Value| {
        let [level, subject, text, remedy] = ["level", "subject", "text", "remedy"]
            .map(|key| finding[key].as_str().unwrap_or_default());
        assert_eq!(level == "ok", remedy.is_empty(), "{finding}");
        format!("{level} {subject}: {text}; {remedy}\n")
    };
    (findings.iter().map(line).collect(), outcome.code.unwrap())
}

/// Asserts that each expected text starts a line of `findings`.
#[track_caller]
fn assert_finds(findings: &str, expected: &[&str]) {
    for start in expected {
        assert!(
            findings.lines().any(|line| line.starts_with(start)),
            "no {start:?} in:\n{findings}"
        );
    }
}

#[test]
fn an_address_for_apps_that_the_head_does_not_serve_is_reported() {
    let lab = Lab::up("[apps]\nurl = 'https://*.apps.example'");
    let warning = "warning apps: the head does not serve the scheme or the port";
    assert_finds(&doctor(&lab, "").0, &[warning]);
}

#[test]
#[ignore = "needs root and two users"]
fn a_sound_cluster_passes_and_users_see_what_they_may() {
    let lab = Lab::up("[worker]\n[[node]]\nnames = 'n1'\ncpus = 1\nmemory = '1G'");
    let (findings, status) = doctor(&lab, "");
    let expected = [
        "ok head",
        "ok database: SQLite",
        "ok nodes",
        "ok cgroups",
        "ok size",
        "warning mail: it goes to the Maildir",
    ];
    assert_finds(&findings, &expected);
    assert!(
        status == 0
            && [" clock: ", " disk: ", " gpus: "]
                .iter()
                .all(|subject| findings.contains(subject)),
        "{findings}"
    );
    let seen = lab.sh_as(BOB, "turno doctor").ok();
    assert!(
        seen.contains("were not checked") && !seen.contains("Maildir"),
        "{seen}"
    );
}

#[test]
fn what_is_wrong_with_a_running_cluster_is_named() {
    let closed = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let lab = Lab::up(&format!(
        "[mail]\nsmtp = 'smtp://{closed}'\nfrom = 'turno@example.org'\n\
         [worker]\nrequire_cgroups = false\nprolog = '/etc/passwd'\nepilog = '/nowhere/epilog'\nscratch = '/nowhere'\n\
         [[node]]\nnames = 'n1'\ncpus = 9000\nmemory = '1G'\n[gpu]\nlibrary = '/nowhere/nvml.so'"
    ));
    let (findings, status) = doctor(&lab, "");
    assert_finds(
        &findings,
        &[
            &format!("failure mail: {closed} cannot be used"),
            "failure nodes: turno has drained n1: cannot use /nowhere/turno-n1 for scratch space",
            "failure disk: there is no directory /nowhere",
            "failure scripts: the prolog /etc/passwd is not executable",
            "failure scripts: the epilog /nowhere/epilog cannot be read",
            "warning size",
            "warning gpus: NVML cannot be loaded (/nowhere/nvml.so",
        ],
    );
    assert_eq!(status, 1);
}

#[test]
fn with_no_head_it_looks_for_itself_and_changes_nothing() {
    let mut lab = Lab::new("");
    let options = "--config ../turno.toml --state ../state";
    assert_finds(
        &doctor(&lab, options).0,
        &[
            "failure head: no head answers",
            "ok database: it is empty",
            "warning mail",
        ],
    );
    assert!(!lab.state_dir().exists());

    lab.start("head");
    assert_finds(
        &doctor(&lab, options).0,
        &[
            "ok head",
            "failure nodes: no worker is connected for n1; start",
        ],
    );
    lab.submit("--wrap true");
    lab.head = None;
    assert_finds(
        &doctor(&lab, options).0,
        &["failure head", "ok database: SQLite has format"],
    );
    lab.sh("rm -f ../state/db/turno.db-*; head -c 9000 /dev/urandom >../state/db/turno.db")
        .ok();
    assert_finds(&doctor(&lab, options).0, &["failure database"]);
    lab.configure("colour = 'red'");
    assert_finds(
        &doctor(&lab, options).0,
        &["failure config: ../turno.toml:3: unknown field `colour`"],
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn postgresql_is_checked_and_its_password_is_not_shown() {
    let options = "--config ../turno.toml --state ../state";
    let mut lab = Lab::new(&new_postgres_setting("doctor"));
    assert_finds(&doctor(&lab, options).0, &["ok database: it is empty"]);
    lab.start("up");
    lab.submit("--wrap true");
    assert_finds(&doctor(&lab, "").0, &["ok database: PostgreSQL has format"]);

    let closed = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let lab = Lab::new(&format!(
        "database = 'postgres://turno:hunter2@{closed}/turno'"
    ));
    let (findings, _) = doctor(&lab, options);
    assert!(
        findings.contains("failure database")
            && findings.contains("start PostgreSQL")
            && !findings.contains("hunter2")
    );
}
