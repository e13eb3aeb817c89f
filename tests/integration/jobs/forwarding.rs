//! Tests `turno forward`.

use std::net::TcpListener;

use crate::support::contained::OTHER_HOME;
use crate::support::joined_nodes::{join, on_machine, start_head};
use crate::support::lab::{ANN, BOB, Lab, eventually};
use crate::support::mail::free_port;

/// Submits a job of Ann's that serves HTTP at a port.
fn submit_server(lab: &Lab, options: &str, port: u16) -> i64 {
    let script = format!("sbatch --parsable {options} --wrap 'python3 server.py {port}'");
    lab.sh_as(ANN, &script).ok().trim().parse().unwrap()
}

#[track_caller]
fn wait_served(lab: &Lab, port: u16) {
    eventually("the server answers through the port", || {
        lab.curl_port(ANN, port, "").out.contains("/here")
    });
}

#[test]
#[ignore = "needs root and two users"]
fn only_a_jobs_owner_gets_through_on_a_shared_login_node() {
    let mut lab = start_head();
    lab.worker = Some(join(&lab, "n1", ""));
    let _login = join(&lab, "login", "--login");
    lab.write_site_apps();
    let id = submit_server(&lab, "-J web --no-network", 8000);
    let forward = on_machine(&lab, "login", "exec turno forward web 0:8000");
    let (_forward, port) = lab.start_forward(ANN, &forward);
    wait_served(&lab, port);

    for stranger in [BOB, "root"] {
        let fetched = lab.curl_port(stranger, port, "");
        assert!(fetched.code != Some(0) && fetched.out.is_empty());
        let refusal = lab.sh_as(stranger, &format!("turno forward {id} 0:8000"));
        assert!(refusal.expect_refusal().contains("only a job's owner"));
    }
    let complaints = lab.read(&format!("forward-{ANN}.err"));
    assert!(complaints.contains(&format!("refused a connection of the user {BOB}")));
    assert!(TcpListener::bind(("::1", port)).is_err());
}

#[test]
#[ignore = "needs root and two users"]
fn a_laptop_reaches_a_contained_job_through_restarts_until_it_ends() {
    let port = free_port();
    let mut lab = Lab::new("");
    let settings = std::fs::read_to_string(lab.config_path()).unwrap();
    let settings = settings.replace("127.0.0.1:0", &format!("127.0.0.1:{port}"));
    std::fs::write(lab.config_path(), settings).unwrap();
    lab.start("head");
    lab.start_worker();
    lab.write_site_apps();
    let id = submit_server(&lab, &format!("--contain --export=ALL,{OTHER_HOME}"), 8000);
    let token = lab.http_as(ANN).token;
    let laptop = format!(
        "unset TURNO_HEAD; TURNO_URL=http://127.0.0.1:{port} TURNO_TOKEN={token} \
         exec turno forward {id} 0:8000"
    );
    let (mut forward, local) = lab.start_forward(ANN, &laptop);
    wait_served(&lab, local);

    let sum = lab.sh("head -c 20M /dev/urandom >big; sha256sum big").ok();
    let posted = lab.curl_port(ANN, local, "--data-binary @big").ok();
    assert!(posted.contains(&sum[..64]), "{posted}");
    lab.start("head");
    lab.curl_port(ANN, local, "").ok();
    lab.start_worker();
    wait_served(&lab, local);

    lab.sh(&format!("scancel {id}")).ok();
    assert!(forward.0.wait().unwrap().success());
}

#[test]
#[ignore = "needs root and two users"]
fn another_users_server_on_the_node_is_not_taken_for_the_jobs() {
    let lab = Lab::up("");
    let foreign = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = foreign.local_addr().unwrap().port();
    lab.sh_as(ANN, "sbatch --wrap \"$GATE\"").ok();
    lab.wait_state(1, "RUNNING");
    let refusal = lab.sh_as(ANN, &format!("turno forward 1 {taken}"));
    assert!(refusal.expect_refusal().contains("picks a free one"));

    let (_forward, port) = lab.start_forward(ANN, &format!("exec turno forward 1 0:{taken}"));
    let complains_of = |words: &str| {
        eventually(words, || {
            assert_ne!(lab.curl_port(ANN, port, "").code, Some(0));
            lab.read(&format!("forward-{ANN}.err")).contains(words)
        });
    };
    complains_of(&format!("another user listens at port {taken} on n1"));
    drop(foreign);
    complains_of(&format!("nothing listens at localhost:{taken} in job 1"));
}

#[test]
fn a_job_that_has_no_such_server_is_refused_at_once() {
    let lab = Lab::up("");
    lab.sh("sbatch -W --wrap true; sbatch -H $GUESTS/wc.wasm; sbatch --wrap \"$GATE\"")
        .ok();
    lab.wait_state(3, "RUNNING");
    for (arguments, words) in [
        ("1 0:80", "job 1 has ended"),
        ("2 0:80", "have no ports"),
        ("3", "job 3 is no app; name one of its ports"),
        ("3 0:80 -w n9", "does not run on n9"),
    ] {
        let refusal = lab.sh(&format!("turno forward {arguments}"));
        assert!(refusal.expect_refusal().contains(words), "{arguments}");
    }
}
