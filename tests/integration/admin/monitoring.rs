//! Tests `/metrics`, as Prometheus's own parser reads it, and the health endpoints.

mod full;

use serde_json::json;

use crate::support::browser::first_capture;
use crate::support::lab::{ANN, Lab, current_user, eventually, new_postgres_setting, required_env};
use crate::support::metrics::scrape;

/// Checks that the metrics match the jobs, nodes and tickets, and contain no names. `settings`
/// selects the database.
fn figures_follow_the_cluster_and_name_nobody(settings: &str) {
    let lab = Lab::up(settings);
    lab.sh(
        "sbatch -W -a 1-2 --wrap true; sbatch -H -J private -a 1-5 --wrap true; scancel 3_[1-2]",
    )
    .ok();
    let id = lab.submit("-c 3 -A private --wrap \"$GATE\"");
    lab.wait_state(id, "RUNNING");
    lab.sh("turno ticket open private -m x; scontrol update node=n1 state=drain reason=private")
        .ok();
    let figures = scrape(&lab);
    for (series, value) in [
        ("turno_jobs main PENDING", 3.0),
        ("turno_jobs main RUNNING", 1.0),
        ("turno_jobs_submitted_total", 8.0),
        ("turno_jobs_ended_total main COMPLETED", 2.0),
        ("turno_jobs_ended_total main CANCELLED", 2.0),
        ("turno_job_wait_seconds_count main", 3.0),
        // Held jobs do not wait.
        ("turno_queue_longest_wait_seconds main", 0.0),
        // The job's account is only a label.
        ("turno_account_cpus_held ", 3.0),
        ("turno_account_jobs_running ", 1.0),
        ("turno_node_state n1 DRAINING", 1.0),
        ("turno_node_in_service n1", 0.0),
        ("turno_node_cpus n1", 4.0),
        ("turno_node_cpus_held n1", 3.0),
        ("turno_node_memory_bytes n1", 8.0 * f64::from(1 << 30)),
        // The drain has opened a ticket too.
        ("turno_tickets open", 2.0),
        ("turno_tickets_overdue", 0.0),
        ("turno_outbox_letters mail given_up", 0.0),
    ] {
        assert_eq!(figures[series], json!(value), "{series} in {figures:#}");
    }
    assert!(
        !figures.to_string().contains("private") && !figures.to_string().contains(&current_user())
    );
    assert!(
        lab.http("")
            .get("/metrics")
            .expect_problem(401)
            .contains("token")
    );
}

#[test]
#[ignore = "needs Python's prometheus_client"]
fn figures_follow_the_cluster_and_name_nobody_on_sqlite() {
    figures_follow_the_cluster_and_name_nobody("");
}

#[test]
#[ignore = "needs Python's prometheus_client and PostgreSQL"]
fn figures_follow_the_cluster_and_name_nobody_on_postgres() {
    figures_follow_the_cluster_and_name_nobody(&new_postgres_setting("metrics"));
}

#[test]
fn a_token_for_the_metrics_needs_no_account_and_opens_nothing_else() {
    let lab = Lab::up("");
    let token = lab.json("turno token create --metrics --json");
    let scraper = lab.http(token["token"].as_str().unwrap());
    assert!(scraper.get("/metrics").body.contains("turno_head{"));
    for path in ["/jobs", "/cluster", "/report", "/tokens", "/users/@me"] {
        let refusal = scraper.get(path).expect_problem(403);
        assert!(refusal.contains("can only read /metrics"), "{refusal}");
    }
    let job = json!({"script": "#!/bin/sh\ntrue\n", "chdir": "/"});
    scraper.post("/jobs", &job).expect_problem(403);

    assert!(lab.sh("turno token list").ok().contains("(metrics)"));
    let id = token["id"].as_str().unwrap();
    lab.sh(&format!("turno token revoke {id}")).ok();
    scraper.get("/metrics").expect_problem(401);
}

#[test]
#[ignore = "needs root"]
fn a_user_can_neither_make_nor_see_a_token_for_the_metrics() {
    let lab = Lab::up("");
    lab.sh("turno token create --metrics").ok();
    let refusal = lab
        .sh_as(ANN, "turno token create --metrics")
        .expect_refusal();
    assert!(refusal.contains("only an admin"), "{refusal}");
    assert!(
        !lab.sh_as(ANN, "turno token list")
            .ok()
            .contains("(metrics)")
    );
}

#[test]
fn an_account_is_charged_the_seconds_of_its_report() {
    let user = current_user();
    let lab = Lab::up(&format!("[[account]]\nname = 'optics'\nusers = ['{user}']"));
    let scraper = lab.http_as_self();
    let seconds = || {
        let pattern = r#"turno_account_cpu_seconds_total\{account="optics"\} (\S+)"#;
        let value = first_capture(pattern, &scraper.get("/metrics").body);
        value.unwrap().parse::<f64>().unwrap()
    };
    assert_eq!(seconds(), 0.0);

    lab.run_to_end("-c 2 --wrap 'sleep 0.5'");
    let hours = lab.json("turno report --json --by account")[0]["cpu_hours"].take();
    assert!(seconds() >= 1.0);
    assert!((seconds() - 3600.0 * hours.as_f64().unwrap()).abs() < 0.01);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_head_without_its_database_is_alive_and_not_ready() {
    let setting = new_postgres_setting("ready");
    let lab = Lab::up(&setting);
    let database = setting.rsplit('/').next().unwrap().trim_end_matches('\'');
    let http = lab.http("");
    let server = required_env("TURNO_TEST_POSTGRES");
    let sql = |statement: String| {
        lab.sh(&format!("psql {server}/postgres -c \"{statement}\""))
            .ok()
    };
    assert_eq!(http.get("/readyz").body, "ready\n");
    sql(format!("ALTER DATABASE {database} ALLOW_CONNECTIONS false"));
    sql(format!(
        "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = '{database}'"
    ));
    eventually("it has noticed", || {
        lab.log().contains("waiting for the database")
    });
    assert!(!http.get("/readyz").expect_problem(503).contains(database));
    assert_eq!(http.get("/healthz").body, "alive\n");
    sql(format!("ALTER DATABASE {database} ALLOW_CONNECTIONS true"));
    eventually("it is ready again", || http.status("/readyz") == Some(200));
}
