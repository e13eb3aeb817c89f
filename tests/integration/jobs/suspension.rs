//! Tests `scontrol suspend` and `scontrol resume`.

use crate::support::lab::{ANN, Lab, WAIT_FOR_GO, eventually};

fn is_stopped(pid: &str) -> bool {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", pid.trim()));
    stat.unwrap().contains(") T ")
}

/// Submits a job with these options, and returns the process ids of its script and of its step.
fn start_job(lab: &Lab, options: &str) -> [String; 2] {
    lab.write("task", "echo $$ >task.pid; exec sleep 600");
    lab.write(
        "job.sh",
        format!("#!/bin/sh\necho $$ >script.pid\nsrun -n1 sh task &\n{WAIT_FOR_GO}\n"),
    );
    lab.submit(&format!("{options} job.sh"));
    ["script.pid", "task.pid"].map(|name| lab.wait_for_file(name))
}

#[test]
fn a_suspended_job_lends_its_cpus_and_outlasts_restarts() {
    let mut lab = Lab::with_separate_daemons("");
    let [_, task] = start_job(&lab, "-c4 --mem=1G");
    lab.sh("scontrol suspend 1").ok();
    eventually("the step is stopped", || is_stopped(&task));
    assert_eq!(lab.sh("squeue -h -o '%t %T'").ok(), "S SUSPENDED\n");

    lab.start("head");
    lab.start_worker();
    let (other, _) = lab.run_to_end("-c4 --mem=1G --wrap true");
    assert_eq!(other["state"], "COMPLETED");
    assert!(is_stopped(&task));

    lab.sh("scontrol resume 1").ok();
    eventually("the step continues", || !is_stopped(&task));
    lab.write("go", "");
    assert_eq!(lab.wait_ended(1)["state"], "COMPLETED");
}

#[test]
fn the_time_limit_does_not_run_during_a_suspension() {
    let lab = Lab::up("");
    start_job(&lab, "-t 6s");
    lab.sh("scontrol suspend 1").ok();
    // This job outlasts the first one's limit.
    let (timer, _) = lab.run_to_end("-t 7s --wrap 'sleep 600'");
    assert_eq!(timer["state"], "TIMEOUT");
    assert_eq!(lab.job(1)["state"], "SUSPENDED");

    lab.sh("scontrol resume 1").ok();
    assert_eq!(lab.wait_ended(1)["state"], "TIMEOUT");
    let elapsed = lab.sh("sacct -nPX -j 1 -o ElapsedRaw").ok();
    assert!(elapsed.trim().parse::<u32>().unwrap() < 12, "{elapsed}");
}

#[test]
fn a_requeued_run_keeps_its_suspension_and_is_found_in_its_period() {
    let lab = Lab::up("");
    start_job(&lab, "");
    let during = lab.sh("date +%FT%T").ok();
    lab.sh("scontrol suspend 1").ok();
    lab.wait_output("sacct -nPX -j 1 -o Suspended", "00:00:02");
    lab.sh("scontrol resume 1; scontrol requeuehold 1").ok();
    lab.wait_state(1, "PENDING");

    let sacct = |options: &str| lab.sh(&format!("sacct -nPX {options}")).ok();
    assert_eq!(sacct("-j 1 -o State"), "PENDING\n");
    assert_eq!(sacct("-s REQUEUED -o JobID"), "1\n");
    let period = format!("-S {0} -E {0}", during.trim());
    assert_eq!(sacct(&format!("{period} -o State")), "REQUEUED\n");
    assert!(sacct(&format!("{period} -o Suspended")).as_str() >= "00:00:02\n");
}

#[test]
#[ignore = "needs root"]
fn only_an_admin_suspends_and_the_owner_can_still_cancel() {
    let lab = Lab::up("");
    lab.write(
        "job.sh",
        format!("#!/bin/sh\ntrap 'echo saved >state; exit' TERM\necho >started\n{WAIT_FOR_GO}\n"),
    );
    lab.sh_as(ANN, "sbatch job.sh").ok();
    lab.wait_for_file("started");
    lab.sh_as(ANN, "scontrol suspend 1").expect_refusal();
    lab.sh("scontrol suspend 1").ok();
    lab.sh_as(ANN, "scontrol resume 1").expect_refusal();
    assert!(lab.sh_as(ANN, "turno why 1").ok().contains("suspended"));

    lab.sh_as(ANN, "scancel 1").ok();
    assert_eq!(lab.wait_ended(1)["state"], "CANCELLED");
    assert_eq!(lab.read("state"), "saved\n");
}
