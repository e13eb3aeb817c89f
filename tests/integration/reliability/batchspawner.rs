//! Tests that JupyterHub's real batchspawner keeps a user's server while the head restarts.

use nix::sys::signal::Signal;

use crate::support::lab::{Lab, REPOSITORY, required_env, signal};

/// Makes one call to the spawner, and returns what that prints. Slurm's commands wait only a second
/// for the head.
fn hub(lab: &Lab, action: &str) -> String {
    let python = format!("{}/bin/python3", required_env("TURNO_TEST_CLIENTS"));
    lab.sh(&format!(
        "TURNO_RETRY_SECONDS=1 {python} batchspawner_hub.py {action}"
    ))
    .ok()
}

#[test]
#[ignore = "needs batchspawner"]
fn a_server_is_kept_while_the_head_restarts() {
    let mut lab = Lab::with_separate_daemons("");
    lab.sh(&format!(
        "cp {REPOSITORY}/tests/conformance/cases/clients/batchspawner_*.py ."
    ))
    .ok();
    assert_eq!(hub(&lab, "start"), "start: on n1\n");
    let answer = hub(&lab, "ask");

    for how in [Signal::SIGTERM, Signal::SIGKILL] {
        let mut head = lab.head.take().unwrap();
        signal(head.0.id(), how);
        head.0.wait().unwrap();
        assert_eq!(hub(&lab, "poll"), "poll: unknown, so the server is kept\n");
        assert_eq!(hub(&lab, "ask"), answer);

        lab.start("head");
        assert_eq!(hub(&lab, "poll"), "poll: RUNNING n1\n");
    }

    hub(&lab, "stop");
    assert_eq!(lab.wait_ended(1)["state"], "CANCELLED");
    assert_eq!(hub(&lab, "poll"), "poll: gone\n");
}
