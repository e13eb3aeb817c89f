//! Tests the committee's report, and the keys of `turno report`, on a history whose figures can be
//! worked out by hand.

use serde_json::{Value, json};

use crate::support::lab::{Lab, REPOSITORY, eventually};

const CLUSTER: &str = "time_zone = 'America/Sao_Paulo'\nsimulate = true\n\
    [[node]]\nnames = 'n1'\ncpus = 8\nmemory = '8G'\ngpus = '2'\n\
    [[partition]]\nname = 'cpu'\nnodes = 'ALL'\n[[partition]]\nname = 'gpu'\nnodes = 'ALL'";

/// Returns SQL that gives a job another owner, and other times of submission, start and end.
fn backdate(id: i64, user: &str, [submitted, started, ended]: [&str; 3]) -> String {
    format!(
        "UPDATE submissions SET spec = json_set(spec, '$.owner.name', '{user}', \
         '$.submitted', '{submitted}:00-03:00') WHERE id = {id}; \
         UPDATE jobs SET status = json_set(status, \
         '$.state.ended.allocation.started', '{started}:00-03:00', \
         '$.state.ended.at', '{ended}:00-03:00') WHERE id = {id};"
    )
}

/// Starts a lab in which three jobs ran around the start of 2024:
///
/// | user | sponsor | account | partition | held | wait | run |
/// | --- | --- | --- | --- | --- | --- | --- |
/// | ana | prof | óptica | cpu | 4 CPUs | 30 min | 2 h in 2023, and 1.5 h in 2024 |
/// | ana | prof | óptica | gpu | 1 CPU, 2 GPUs at 25% | 2 h | 10 h on 10 January |
/// | rui | | | gpu | 2 CPUs, 1 GPU | 1 min | 3 h on 10 January |
pub fn lab_with_history() -> Lab {
    let mut lab = Lab::up(CLUSTER);
    lab.sh("turno user add prof --role sponsor; turno user add ana --sponsor prof --full-name 'Ana Sá'; \
        turno user add rui; sbatch -QW -p cpu -A óptica -c 4 --wrap true; \
        sbatch -QW -p gpu -A óptica --gpus 2 --wrap true; sbatch -QW -p gpu -c 2 --gpus 1 --wrap true")
        .ok();
    lab.head = None;

    let gpu_load = "UPDATE jobs SET status = json_set(status, '$.state.ended.outcome.gpu_use', \
        json_object('samples', 9, 'busy_percent', 25, 'peak_memory_mib', 1, 'memory_mib', 2)) \
        WHERE id = 2;";
    let statements = [
        backdate(
            1,
            "ana",
            ["2023-12-31T21:30", "2023-12-31T22:00", "2024-01-01T01:30"],
        ),
        backdate(
            2,
            "ana",
            ["2024-01-10T06:00", "2024-01-10T08:00", "2024-01-10T18:00"],
        ),
        backdate(
            3,
            "rui",
            ["2024-01-10T08:59", "2024-01-10T09:00", "2024-01-10T12:00"],
        ),
        gpu_load.to_owned(),
        // Without this record, the head sums the jobs again.
        "DELETE FROM memos WHERE name = 'filing';".to_owned(),
    ];
    lab.write("backdate.sql", statements.join("\n"));
    lab.sh("sqlite3 -bail ../state/db/turno.db <backdate.sql")
        .ok();
    lab.start("up");
    lab
}

/// Returns some fields of each row of a list.
fn fields(rows: &Value, names: &[&str]) -> Value {
    let of_row = |row: &Value| Value::from_iter(names.iter().map(|name| row[name].clone()));
    rows.as_array().unwrap().iter().map(of_row).collect()
}

#[test]
#[ignore = "needs sqlite3"]
fn hours_are_summed_by_year_partition_and_sponsor() {
    let lab = lab_with_history();
    assert_eq!(
        lab.sh("turno report --by sponsor,partition,year").ok(),
        "YEAR   PARTITION  SPONSOR  JOBS  CPU_HOURS  GPU_HOURS\n\
         2023   cpu        prof        1       8.00       0.00\n\
         2024   cpu        prof        1       6.00       0.00\n\
         2024   gpu                    1       6.00       3.00\n\
         2024   gpu        prof        1      10.00      20.00\n\
         total                         3      30.00      23.00\n"
    );
    let rows = lab.json("turno report --json --by user --sponsor prof --partition gpu");
    assert_eq!(
        fields(&rows, &["user", "gpu_hours", "gpu_idle_hours"]),
        json!([["ana", 20.0, 15.0]])
    );
    let refusal = lab.sh("turno report --by year,day").expect_refusal();
    assert!(
        refusal.contains("only one of year, month and day"),
        "{refusal}"
    );
    for command in ["report --from 01/07/2024", "audit --to 01.07.24"] {
        let refusal = lab.sh(&format!("! turno {command} 2>&1")).ok();
        assert!(refusal.contains("the day or the month"), "{refusal}");
    }
}

#[test]
#[ignore = "needs sqlite3"]
fn the_report_of_a_month_has_its_use_capacity_and_waits() {
    let lab = lab_with_history();
    let http = lab.http_as_self();
    let report = http
        .get("/report/committee?from=2024-01-01T03:00:00Z&to=2024-02-01T03:00:00Z")
        .json();

    assert_eq!(report["last_day"], "2024-01-31");
    assert_eq!(
        report["total"],
        json!({"jobs": 3, "cpu_hours": 22.0, "gpu_hours": 23.0, "gpu_measured_hours": 20.0, "gpu_idle_hours": 15.0})
    );
    assert_eq!(report["capacity"]["cpu_hours"], 31.0 * 24.0 * 8.0);
    assert!(report["capacity_estimated_until"].is_string());
    let series = fields(&report["series"], &["label", "cpu_hours", "mean_wait_s"]);
    assert_eq!(series.as_array().unwrap().len(), 31);
    assert_eq!(series[0], json!(["2024-01-01", 6.0, null]));
    assert_eq!(series[9], json!(["2024-01-10", 16.0, 3630.0]));

    // The first job started in the month before.
    let waits = &report["waits_by_partition"]["gpu"];
    assert_eq!(waits, &report["waits"]);
    assert_eq!(waits["longest_s"], 7200.0);
    assert_eq!(
        fields(&waits["buckets"], &["jobs"]),
        json!([[0], [1], [0], [0], [1], [0], [0]])
    );
    for (table, key, expected) in [
        ("accounts", "account", json!([["óptica", 16.0], ["", 6.0]])),
        ("sponsors", "sponsor", json!([["prof", 16.0], ["", 6.0]])),
        (
            "partitions",
            "partition",
            json!([["gpu", 16.0], ["cpu", 6.0]]),
        ),
    ] {
        assert_eq!(
            fields(&report[table]["rows"], &[key, "cpu_hours"]),
            expected
        );
    }

    // The cluster had no capacity before the day of its first job.
    let year = http
        .get("/report/committee?from=2023-01-01T03:00:00Z&to=2024-01-01T03:00:00Z")
        .json();
    assert_eq!(year["capacity"]["cpu_hours"], 24.0 * 8.0);
    assert_eq!(year["series"][11]["mean_wait_s"], 1800.0);

    let mut browser = lab.sign_in("$(id -un)");
    for (language, words) in [
        ("en", "Held but idle"),
        ("es", "Asignadas pero inactivas"),
        ("fr", "Allouées mais inactives"),
        ("pt", "Alocadas, mas ociosas"),
    ] {
        browser.headers = format!("Accept-Language: {language}\r\n");
        for period in [
            "from=2024-01-01&to=2024-01-31",
            "from=0001-01-01&to=9000-01-01",
        ] {
            let page = browser.get(&format!("/reports?{period}"));
            assert!(page.status == 200 && page.body.contains(words), "{page:#?}");
        }
    }
    for empty in [
        "from=1990-01-01&to=1990-01-01",
        "from=3000-01-01&to=4000-01-01",
    ] {
        assert_eq!(browser.get(&format!("/reports?{empty}")).status, 200);
    }
    assert!(!lab.log().contains("has no message"), "{}", lab.log());
}

#[test]
fn the_report_counts_running_jobs_tickets_publications_and_decisions() {
    let lab = Lab::up("");
    let id = lab.submit("-c 2 --wrap \"$GATE\"");
    lab.wait_state(id, "RUNNING");
    lab.sh("turno user add ana --email ana@example.org --full-name 'Ana Sá'; turno user add rui
        for subject in one two three; do
            printf 'From: ana@example.org\\nSubject: %s\\nMessage-ID: <%s@example.org>\\n\\nHelp\\n' $subject $subject | turno desk ingest
        done
        turno ticket reply 1 -m 'Try again'; turno ticket reply 2 --internal -m 'No idea'
        turno ticket merge 3 2
        turno publication add 'On Queues' --doi 10.1/x --year $(date +%Y) --user ana
        turno publication add 'On queues.' --link https://doi.org/10.1/X --user rui
        turno publication add 'Long ago' --year 2001 --user ana
        turno user warn rui --reason 'Too loud'")
        .ok();

    let http = lab.http_as_self();
    eventually("the capacity is recorded", || {
        http.get("/report/committee").json()["capacity"]["cpu_hours"] != 0.0
    });
    let report = http.get("/report/committee").json();
    assert_eq!(report["total"]["jobs"], 1);
    assert_eq!(report["waits"]["jobs"], 1);
    assert!(report["capacity_estimated_until"].is_null());

    let counts = ["kind", "opened", "answered", "unanswered"];
    assert_eq!(
        fields(&report["tickets_by_kind"], &counts),
        json!([["help", 2, 1, 1]])
    );
    assert!(report["tickets"]["median_answer_s"].as_f64().unwrap() > 0.0);
    assert_eq!(
        fields(&report["publications"], &["reported_by"]),
        json!([[["Ana Sá", "rui"]]])
    );
    let decisions = &report["decisions"];
    assert_eq!(decisions["counts"]["user-added"], 2);
    assert_eq!(
        fields(&decisions["entries"], &["event", "user"]),
        json!([["policy-changed", null], ["warning", "rui"]])
    );

    let earlier = http.get("/report/committee?to=2020-01-01T00:00:00Z").json();
    assert_eq!(earlier["tickets"]["opened"], 0);
    assert_eq!(earlier["decisions"]["counts"], json!({}));
    let backwards = http.get("/report/committee?from=2021-01-01T00:00:00Z&to=2020-01-01T00:00:00Z");
    assert!(backwards.expect_problem(400).contains("must end after"));
}

#[test]
#[ignore = "needs root and sqlite3"]
fn the_sums_of_commit_91dd790_survive_the_upgrade() {
    const SUMS: &str = "sqlite3 -cmd '.timeout 60000' ../state/db/turno.db \
        'SELECT grain, first_day, user_name, account, SUM(jobs), SUM(cpu_ms), SUM(gpu_ms) \
        FROM hours GROUP BY 1, 2, 3, 4'";
    let stored = format!("{REPOSITORY}/tests/stored");
    let mut lab = Lab::new("");
    std::fs::copy(format!("{stored}/release.toml"), lab.config_path()).unwrap();
    lab.sh(&format!(
        "mkdir -p ../state/db; sqlite3 ../state/db/turno.db <{stored}/release-91dd790.sql"
    ))
    .ok();
    let before = lab.sh(SUMS).ok();
    assert!(before.contains("|root||7|"), "{before}");

    // Without a worker, no further job runs.
    lab.start("head");
    assert_eq!(lab.sh(SUMS).ok(), before);
    let rows = lab.json("turno report --json --by partition");
    assert_ne!(rows[0]["partition"], "");
}
