//! Tests the scrape, the alert rules and the dashboard's queries with a real Prometheus.

use std::process::{Command, Stdio};

use serde_json::Value;

use crate::support::gpus::{lab_with_mock_gpus, set_gpu_value};
use crate::support::lab::{Lab, Process, REPOSITORY, eventually};
use crate::support::mail::free_port;

/// A Prometheus that scrapes a lab every second, and evaluates the shipped rules.
struct Prometheus<'a> {
    lab: &'a Lab,
    address: String,
    _server: Process,
}

impl<'a> Prometheus<'a> {
    /// Starts it with the manual's scrape job.
    fn start(lab: &'a Lab) -> Self {
        lab.sh("turno token create --metrics >turno-token").ok();
        let head = lab.http("").address;
        let configuration = format!(
            "global: {{scrape_interval: 1s, evaluation_interval: 1s}}
rule_files: [{REPOSITORY}/packaging/monitoring/turno-alerts.yml]
scrape_configs:
  - job_name: turno
    static_configs: [{{targets: ['{head}']}}]
    authorization: {{credentials_file: turno-token}}
"
        );
        lab.write("prometheus.yml", configuration);

        let address = format!("127.0.0.1:{}", free_port());
        let server = Command::new("prometheus")
            .args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"])
            .arg(format!("--web.listen-address={address}"))
            .current_dir(lab.work_dir())
            .stderr(Stdio::null())
            .spawn();
        Self {
            lab,
            address,
            _server: Process(server.unwrap()),
        }
    }

    /// Returns the answer of Prometheus's API, or null while that is starting.
    fn get(&self, path: &str, query: &str) -> Value {
        self.lab.write("query", query);
        let url = format!("http://{}/api/v1/{path}", self.address);
        let answer = self
            .lab
            .sh(&format!("curl -sG --data-urlencode query@query {url}"));
        serde_json::from_str(&answer.out).unwrap_or_default()
    }

    /// Waits until a query has a result that is a number.
    #[track_caller]
    fn wait_for(&self, query: &str) {
        eventually(&format!("{query} has a result"), || {
            let answer = self.get("query", query);
            assert_ne!(answer["errorType"], "bad_data", "{query}: {answer}");
            let value = answer["data"]["result"][0]["value"][1].as_str();
            value.is_some_and(|value| value != "NaN")
        });
    }
}

/// Returns the dashboard's queries, with its variables filled in as Grafana would.
fn dashboard_queries() -> Vec<String> {
    let file = format!("{REPOSITORY}/packaging/monitoring/turno-dashboard.json");
    let dashboard: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    let mut queries = Vec::new();
    for panel in dashboard["panels"].as_array().unwrap() {
        for target in panel["targets"].as_array().into_iter().flatten() {
            let query = target["expr"].as_str().unwrap();
            queries.push(query.replace("$job", "turno").replace("$__range", "1h"));
        }
    }
    queries
}

#[test]
#[ignore = "needs root, cgroups, curl and Prometheus"]
fn prometheus_scrapes_without_an_account_and_every_panel_and_rule_has_data() {
    let mut lab = lab_with_mock_gpus("");
    for gpu in 0..3 {
        set_gpu_value(&lab, gpu, "busy", 0);
        set_gpu_value(&lab, gpu, "used", 10);
    }
    lab.start("head");
    lab.start_worker();
    let worker = lab.worker.take();
    lab.sh("turno account add optics; turno user set $(id -un) --account optics")
        .ok();
    let prometheus = Prometheus::start(&lab);
    prometheus.wait_for("up == 1 and on () turno_head");

    lab.sh("sbatch -QW --gpus 1 --wrap true; sbatch -c 4 --gpus 1 --wrap \"$GATE\"; sbatch --wrap true")
        .ok();
    prometheus.wait_for("turno_account_cpus_held{account='optics'} == 4");
    prometheus.wait_for("increase(turno_job_wait_seconds_count[5m]) > 0");
    prometheus.wait_for("turno_queue_longest_wait_seconds > 1");
    let queries = dashboard_queries();
    assert!(queries.len() > 20);
    for query in queries {
        prometheus.wait_for(&query);
    }

    // A rule that names a missing metric would be quiet for ever.
    let rules = prometheus.get("rules", "");
    let rules = rules["data"]["groups"][0]["rules"].as_array().unwrap();
    let metric_name = regex_lite::Regex::new(r"turno_\w+").unwrap();
    for rule in rules {
        assert_eq!(rule["health"], "ok", "{rule}");
        for name in metric_name.find_iter(rule["query"].as_str().unwrap()) {
            prometheus.wait_for(name.as_str());
        }
    }

    prometheus.wait_for("ALERTS{alertname='TurnoGpuHeldButIdle'}");
    set_gpu_value(&lab, 1, "xid", 48);
    prometheus.wait_for("ALERTS{alertname='TurnoGpuOutOfService'}");
    lab.sh("scontrol update node=n1 state=down reason=test")
        .ok();
    prometheus.wait_for("ALERTS{alertname='TurnoNodeDrainedForLong'}");
    drop(worker);
    prometheus.wait_for("ALERTS{alertname='TurnoNodeDown', node='n1'}");
    lab.sh("turno token revoke $(turno token list | awk '/metrics/ { print $1 }')")
        .ok();
    prometheus.wait_for("up == 0 and on () ALERTS{alertname='TurnoHeadDown'}");
}

#[test]
#[ignore = "needs Prometheus"]
fn each_alert_fires_once_its_fault_has_lasted_and_none_on_a_healthy_cluster() {
    let cases = format!("{REPOSITORY}/tests/integration/admin/monitoring/alerts.yml");
    let result = Lab::new("")
        .sh(&format!("promtool test rules {cases}"))
        .ok();
    assert!(result.contains("SUCCESS"), "{result}");
}
