//! Tests apps as jobs: their start, the policy, more time, and what happens to idle ones.

use std::fs;

use serde_json::{Value, json};

use crate::support::lab::{ANN, BOB, Lab, eventually};
use crate::support::site_apps::{APP_PORT, app_link, wait_app};

fn write_app(lab: &Lab, name: &str, text: &str) {
    fs::write(lab.folder.path().join("apps.d").join(name), text).unwrap();
}

#[test]
#[ignore = "needs root and two users"]
fn an_app_shows_why_it_waits_and_why_it_has_failed() {
    let lab = Lab::up("").with_site_apps();
    let missing = "command = 'require absent \"get it\"; absent $TURNO_APP_SOCKET'";
    write_app(&lab, "missing.toml", missing);
    lab.sh("scontrol reconfigure; sbatch -c4 --wrap \"$GATE\"")
        .ok();
    let ann = lab.http_as(ANN);
    lab.request_app(&ann, "missing", json!({})).json();
    let waiting = wait_app(&ann, 2, "waiting");
    assert_eq!(waiting["explanation"]["reason"], "Resources");

    lab.write("go", "");
    let log = wait_app(&ann, 2, "failed")["log"].take();
    assert!(log.as_str().unwrap().contains("absent is not installed"));
    assert_eq!(ann.get("/apps").json()[0]["log"], log);
    let rerun = ann.post("/jobs/2/rerun", &json!({}));
    assert!(rerun.expect_problem(422).contains("is an app"));

    let job = json!({"chdir": lab.work_dir()});
    let request = json!({"app": "echo", "environment": "no $such; one", "job": job});
    ann.post("/apps", &request).json();
    let log = wait_app(&ann, 3, "failed")["log"].to_string();
    assert!(log.contains("no $such; one is no environment"), "{log}");
    let unknown = lab.request_app(&ann, "jupiter", json!({}));
    assert!(unknown.expect_problem(404).contains("echo, jupyter"));
}

#[test]
#[ignore = "needs root and two users"]
fn a_contained_profile_gets_a_contained_app_that_can_read_its_environment() {
    let lab = Lab::with_rule("", "runtime = 'contained'").with_site_apps();
    let command = "echo $VIRTUAL_ENV; touch $VIRTUAL_ENV/x; ls ../turno.toml; exit 3";
    let app = format!("command = '{command} # TURNO_APP_SOCKET'");
    write_app(&lab, "look.toml", &app);
    lab.sh("scontrol reconfigure; mkdir -m 777 ../venv; touch ../venv/pyvenv.cfg")
        .ok();
    let ann = lab.http_as(ANN);
    let job = json!({"chdir": lab.work_dir()});
    let request = json!({"app": "look", "environment": "../venv", "job": job});
    ann.post("/apps", &request).json();

    let app = wait_app(&ann, 1, "failed");
    assert_eq!(app["job"]["contained"], true);
    let log = app["log"].as_str().unwrap();
    let environment = lab.folder.path().join("venv");
    assert!(log.starts_with(environment.to_str().unwrap()), "{log}");
    assert!(log.contains("Read-only") && log.contains("No such file"));

    let lab = Lab::with_rule("", "runtime = 'wasi'").with_site_apps();
    let refusal = lab.request_app(&lab.http_as(ANN), "echo", json!({}));
    assert!(refusal.expect_problem(403).contains("runs native code"));
}

#[test]
#[ignore = "needs root and two users"]
fn a_worker_that_is_not_root_keeps_other_users_from_an_apps_port_too() {
    let mut lab = Lab::new("");
    lab.write_site_apps();
    let wrong = format!("port = 1234\ncommand = 'python3 server.py {APP_PORT}'");
    write_app(&lab, "wrong.toml", &wrong);
    lab.start_as(ANN);
    let ann = lab.http(&lab.sh_as(ANN, "turno token create").ok());
    let wrong = lab.request_app(&ann, "wrong", json!({}));
    let wrong = wrong.json()["id"].take();
    let id = lab.start_ready_app(&ann, "tcp", json!({}));

    let (_forward, port) = lab.start_forward(ANN, &format!("exec turno forward {id}"));
    lab.curl_port(ANN, port, "").ok();
    let cannot_connect = Some(7);
    assert_eq!(lab.curl_port(BOB, APP_PORT, "").code, cannot_connect);
    let step = format!("srun --jobid={id} --overlap curl -sf localhost:{APP_PORT}");
    lab.sh_as(ANN, &step).ok();

    eventually("the card names the port that it waits for", || {
        let app = ann.get(&format!("/apps/{wrong}")).json();
        app["explanation"].to_string().contains("localhost:1234")
    });
}

#[test]
#[ignore = "needs root and two users"]
fn an_app_gets_more_memory_than_a_batch_job_where_that_is_allowed() {
    for (limit, job, expected_mib) in [
        ("64G", json!({}), 4096),
        ("3G", json!({}), 3072),
        ("64G", json!({"memory": {"mib_per_node": 500}}), 500),
    ] {
        let rule = format!("max = {{ job_memory = '{limit}' }}");
        let lab = Lab::with_rule("", &rule).with_site_apps();
        let id = lab.start_ready_app(&lab.http_as(ANN), "echo", job);
        assert_eq!(lab.job(id)["shares"][0]["memory_mib"], expected_mib);
    }
}

#[test]
#[ignore = "needs root and two users"]
fn an_app_is_extended_only_within_the_policy() {
    let rule = "period = 'year'\nmax = { job_time = '4h', cpu_hours = 5 }";
    let lab = Lab::with_rule("", rule).with_site_apps();
    let ann = lab.http_as(ANN);
    let id = lab.start_ready_app(&ann, "echo", json!({"time_limit_s": 3600}));
    let extend = |hours: u64| {
        let body = json!({"time_limit_s": hours * 3600});
        ann.post(&format!("/apps/{id}/extend"), &body)
    };
    for _ in 0..2 {
        extend(2).json();
    }
    assert!(wait_app(&ann, id, "ready")["time_left_s"].as_u64() > Some(7000));
    assert!(extend(1).expect_problem(422).contains("already"));
    assert!(extend(5).expect_problem(403).contains("job_time"));

    lab.sh_as(ANN, "sbatch -t 2:00:00 --wrap \"$GATE\"").ok();
    lab.wait_state(id + 1, "RUNNING");
    assert!(extend(4).expect_problem(403).contains("cpu_hours"));
    extend(3).json();
    assert_eq!(lab.job(id)["time_limit_s"], 3 * 3600);
    let events = lab.audit_events(&format!("--job {id}"));
    assert_eq!(events.iter().filter(|it| *it == "job-changed").count(), 2);
}

#[test]
#[ignore = "needs root and two users"]
fn an_idle_app_is_warned_and_stopped_while_used_and_busy_ones_go_on() {
    let settings = "apps = { url = 'http://*.apps.test', idle_warning = '5s', idle_stop = '15s' }";
    let lab = Lab::with_rule(settings, "max = { job_cpus = 8 }").with_site_apps();
    let busy = "command = '''python3 -c '\nimport time\nwhile True: sum(range(3000000)); time.sleep(0.1)\n' & \
                exec python3 server.py $TURNO_APP_SOCKET'''";
    write_app(&lab, "busy.toml", busy);
    lab.sh("scontrol reconfigure").ok();
    let ann = lab.http_as(ANN);
    let busy = lab.start_ready_app(&ann, "busy", json!({}));
    let used = lab.start_ready_app(&ann, "echo", json!({}));
    lab.browse("jar", &app_link(&ann, used));
    let idle = lab.start_ready_app(&ann, "echo", json!({}));

    let wait_until = |what: &str, condition: fn(&Value) -> bool| {
        eventually(what, || {
            lab.browse("jar", &format!("http://job-{used}.apps.test"));
            condition(&ann.get(&format!("/apps/{idle}")).json())
        });
    };
    wait_until("the card warns", |app| app["idle"]["stops_in_s"].is_u64());
    wait_until("it is stopped", |app| app["state"] == "stopped");
    let why = lab.sh_as(ANN, &format!("turno why {idle}")).ok();
    assert!(why.contains("idle for too long") && !why.contains("appeal"));
    assert!(lab.wait_mail_about("is idle").contains("open it"));
    lab.wait_mail_about("was stopped");
    for id in [busy, used] {
        let app = wait_app(&ann, id, "ready");
        assert!(app["idle"].is_null() && app["usage"]["cpus"].is_f64());
    }
}
