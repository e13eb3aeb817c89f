//! Tests the API behind the history pages: newest-first listings, daily usage, samples and reruns.

use serde_json::{Value, json};

use crate::support::http::HttpClient;
use crate::support::lab::{ANN, Lab, TWO_NODES, WAIT_FOR_GO, eventually, new_postgres_setting};

/// Follows a newest-first listing to its end, and returns the ids or entry numbers on each page.
fn pages(http: &HttpClient, listing: &str, query: &str) -> Value {
    let mut pages = Vec::new();
    let mut after = String::new();
    let (items, id) = if listing == "audit" {
        ("entries", "number")
    } else {
        (listing, "id")
    };
    loop {
        let page = http
            .get(&format!("/{listing}?order=newest&{query}{after}"))
            .json();
        pages.push(
            page[items]
                .as_array()
                .unwrap()
                .iter()
                .map(|item| item[id].clone())
                .collect::<Value>(),
        );
        let Some(next) = page["next"].as_i64() else {
            return pages.into();
        };
        after = format!("&after={next}");
    }
}

/// Checks newest-first paging, the audit status and daily reports. `settings` selects the database.
fn listings_go_down_and_days_are_summed(settings: &str) {
    let mut lab = Lab::up(settings);
    lab.sh("for name in a b a b a; do sbatch -H -J $name --wrap true; turno ticket open $name -m x; done").ok();
    lab.sh("scancel 2; scontrol release 3 5; turno wait 3 5")
        .ok();
    lab.start("up");
    let http = lab.http_as_self();
    assert_eq!(
        pages(&http, "jobs", "limit=2"),
        json!([[5, 4], [3, 2], [1]])
    );
    assert_eq!(
        pages(
            &http,
            "jobs",
            "name=a&state=COMPLETED,PENDING&partition=main"
        ),
        json!([[5, 3, 1]])
    );
    assert_eq!(pages(&http, "jobs", "name=b&state=COMPLETED"), json!([[]]));
    assert_eq!(
        pages(&http, "tickets", "limit=3"),
        json!([[5, 4, 3], [2, 1]])
    );
    assert!(
        http.get("/audit?limit=0")
            .expect_problem(400)
            .contains("from 1 to 5000")
    );
    assert!(
        http.get("/jobs?order=last")
            .expect_problem(400)
            .contains("newest")
    );

    let status = http.get("/audit/status").json();
    let count = status["entries"].as_i64().unwrap();
    assert_eq!(
        pages(&http, "audit", &format!("limit={}", count - 1)),
        json!([Vec::from_iter((2..=count).rev()), [1]])
    );
    assert_eq!(status["checked"], Value::Null);
    let checked = |query: &str| {
        http.get(&format!("/audit/verify{query}")).json();
        let check = http.get("/audit/status").json()["checked"].take();
        json!([
            check["intact"],
            check["entries"],
            check["fault"].is_string(),
            check["at"].is_string()
        ])
    };
    assert_eq!(checked(""), json!([true, count, false, true]));
    assert_eq!(
        checked(&format!("?checkpoint=999:{}", "0".repeat(64))),
        json!([false, count, true, true])
    );

    let day = lab.sh("SLURM_TIME_FORMAT=%F sacct -XnP -j 5 -o Start").ok();
    let rows = http.get("/report?by=day,user").json();
    let row = rows
        .as_array()
        .unwrap()
        .iter()
        .find(|row| row["day"] == day.trim())
        .unwrap();
    assert!(
        row["jobs"].as_u64() >= Some(1) && row["user"].is_string() && row["month"].is_null(),
        "{rows}"
    );
    assert_eq!(http.get("/report?by=").json()[0]["jobs"], 2);
    assert!(lab.sh("turno report --by day").ok().contains(day.trim()));
    assert!(
        http.get("/report?by=day,month")
            .expect_problem(400)
            .contains("only one of year, month and day")
    );
}

#[test]
fn listings_go_down_and_days_are_summed_on_sqlite() {
    listings_go_down_and_days_are_summed("");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn listings_go_down_and_days_are_summed_on_postgres() {
    listings_go_down_and_days_are_summed(&new_postgres_setting("history"));
}

/// Runs a job that holds 100 MiB and keeps a CPU busy on each of two nodes, checks its samples and
/// returns them.
fn samples_add_up_the_nodes_and_outlast_the_job(lab: &mut Lab, user: &str) -> Value {
    lab.write(
        "busy",
        "(head -c 100M /dev/zero; until [ -e go ] || [ ! -d ../work ]; do :; done) | tail -c 100M >/dev/null",
    );
    lab.sh_as(
        user,
        "sbatch -W --wrap true; sbatch -N2 --wrap 'srun sh busy'",
    )
    .ok();
    let http = lab.http_as_self();
    let is_whole = |sample: &Value| (200..300).contains(&sample["memory_mib"].as_u64().unwrap());
    let last = |http: &HttpClient| {
        http.get("/jobs/2/samples").json()["samples"]
            .as_array()
            .unwrap()
            .last()
            .cloned()
    };
    eventually("both nodes are sampled", || {
        last(&http).is_some_and(|sample| is_whole(&sample))
    });
    lab.write("go", "");
    lab.wait_ended(2);
    assert_eq!(
        http.get("/jobs/1/samples").json(),
        json!({"period_s": 5, "samples": []})
    );
    let plot = http.get("/jobs/2/samples").json();
    let sample = plot["samples"]
        .as_array()
        .unwrap()
        .iter()
        .find(|sample| is_whole(sample))
        .unwrap();
    assert!(
        (0.01..2.5).contains(&sample["cpus"].as_f64().unwrap()) && sample["gpu_percent"].is_null(),
        "{plot}"
    );
    plot
}

#[test]
#[ignore = "needs root and PostgreSQL"]
fn samples_come_from_cgroups_and_outlast_the_head() {
    let mut lab = Lab::up(&format!(
        "{}\n{TWO_NODES}[worker]",
        new_postgres_setting("samples")
    ));
    let plot = samples_add_up_the_nodes_and_outlast_the_job(&mut lab, "root");
    lab.start("up");
    assert_eq!(lab.http_as_self().get("/jobs/2/samples").json(), plot);
}

#[test]
#[ignore = "needs root and two users"]
fn samples_come_from_processes_where_there_are_no_cgroups() {
    let mut lab = Lab::new(TWO_NODES);
    lab.start_as(ANN);
    samples_add_up_the_nodes_and_outlast_the_job(&mut lab, ANN);
}

#[test]
fn a_job_runs_again_as_it_last_was_and_says_what_is_not_kept() {
    let lab = Lab::up("");
    let http = lab.http_as_self();
    let rerun = |id: i64, headers: &str| http.send(&format!("POST /jobs/{id}/rerun"), headers, b"");
    lab.submit(&format!("--wrap '{WAIT_FOR_GO}'"));
    lab.write(
        "job.sh",
        "#!/bin/sh\n#SBATCH -H -c 1 -d afterok:1 --comment=old\necho \"$1 [$SECRET] $SLURM_CPUS_PER_TASK\"",
    );
    lab.sh("SECRET=x sbatch -J first -t 7 -o out-%j job.sh word; scontrol update job=2 CPUsPerTask=2 Comment=").ok();
    assert!(rerun(2, "").expect_problem(409).contains("has not ended"));
    lab.sh("scancel 2").ok();

    let receipt = rerun(2, "Idempotency-Key: k\r\n").json();
    let warnings = receipt["warnings"].to_string();
    assert!(
        warnings.contains("environment of job 2 was deleted")
            && warnings.contains("dependency afterok:1"),
        "{warnings}"
    );
    assert_eq!(
        (
            &receipt["id"],
            rerun(2, "Idempotency-Key: k\r\n").json()["id"].take()
        ),
        (&json!(3), json!(3))
    );
    let job = lab.wait_ended(3);
    assert_eq!(
        json!([job["name"], job["time_limit_s"], job["details"]["comment"]]),
        json!(["first", 420, null])
    );
    assert_eq!(
        (lab.read("out-3"), lab.audit_events("--job 3")),
        ("word [] 2\n".into(), vec!["admitted".into()])
    );

    lab.sh("sbatch -W -a 4,6 $GUESTS/pi.wasm 10; srun true")
        .ok();
    let task = lab.json("sacct --json -j 4_6")[0]["id"].as_i64().unwrap();
    let receipt = rerun(task, "").json();
    assert!(
        receipt["warnings"]
            .to_string()
            .contains("only 4_6 runs again"),
        "{receipt}"
    );
    let job = lab.wait_ended(receipt["id"].as_i64().unwrap());
    assert_eq!(
        json!([job["state"], job["runtime"], job["array"]["tasks"]]),
        json!(["COMPLETED", "wasi", "6"])
    );
    assert!(
        rerun(6, "")
            .expect_problem(422)
            .contains("belonged to an srun")
    );
    assert!(rerun(99, "").expect_problem(404).contains("no job 99"));
}

#[test]
#[ignore = "needs root, two users and sqlite3"]
fn running_again_needs_the_module_and_the_policys_leave() {
    let lab = Lab::with_rule("", "max = { job_cpus = 2 }");
    lab.sh_as(ANN, "sbatch -W -c 2 --wrap true").ok();
    lab.sh("sbatch -W $GUESTS/pi.wasm 10").ok();
    let rerun = |http: &HttpClient, id: i64| http.send(&format!("POST /jobs/{id}/rerun"), "", b"");
    crate::support::postgres::run_sqlite(&lab, "UPDATE module_uploads SET uploaded_ms = 0");
    assert_eq!(rerun(&lab.http_as_self(), 2).json()["id"], 3);
    lab.wait_ended(3);
    crate::support::postgres::run_sqlite(&lab, "DELETE FROM module_uploads; DELETE FROM modules");
    assert!(
        rerun(&lab.http_as_self(), 2)
            .expect_problem(422)
            .contains("the module of job 2 is no longer kept")
    );

    lab.sh("sed -i 's/cpus = 2/cpus = 1/' ../policy/policy.toml; turno policy reload")
        .ok();
    assert!(
        rerun(&lab.http_as(ANN), 1)
            .expect_problem(403)
            .contains("(rule it)")
    );
    assert_eq!(lab.audit_events("--rule it"), ["refused"]);
}
