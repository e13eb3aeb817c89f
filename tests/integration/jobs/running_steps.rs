//! Tests the commands that act on a running job from outside: `sattach`, `sbcast` and signals.

use crate::support::lab::{ANN, BOB, Lab, Process, TWO_NODES, WAIT_FOR_GO};

#[test]
fn an_observer_sees_every_task_and_leaves_the_step_its_output() {
    let lab = Lab::up(TWO_NODES);
    lab.write(
        "task",
        format!("echo early; {WAIT_FOR_GO}; echo late; exit 3"),
    );
    let job = lab.submit("-N2 --wrap 'srun sh task'");
    lab.wait_output("cat slurm-1.out", "early\nearly\n");

    // An observer that goes away does not end the step.
    let leaver = Process(lab.shell("exec sattach 1.0 >left").spawn().unwrap());
    lab.wait_for_file("left");
    drop(leaver);
    let mut observer = Process(lab.shell("exec sattach -l 1.0 >seen").spawn().unwrap());
    lab.wait_output("sort seen", "0: early\n1: early\n");
    lab.write("go", "");
    assert_eq!(observer.0.wait().unwrap().code(), Some(3));
    assert_eq!(
        lab.sh("sort seen").ok(),
        "0: early\n0: late\n1: early\n1: late\n"
    );
    lab.wait_ended(job);
    assert_eq!(lab.sh("grep -c '^late' slurm-1.out").ok(), "2\n");
}

#[test]
fn why_points_at_a_failed_step_and_at_an_arrays_failed_task() {
    let lab = Lab::up("");
    lab.run_to_end("--wrap 'srun false; true'");
    assert!(lab.sh("turno why 1").ok().contains("its steps did not"));

    let array = lab.submit("-H --array=1-4 --wrap 'exit $((SLURM_ARRAY_TASK_ID == 2 ? 7 : 0))'");
    lab.sh(&format!("scancel {array}_3; scontrol release {array}"))
        .ok();
    assert_eq!(lab.wait_ended(array)["exit_code"], 7);
    let why = lab.sh(&format!("turno why {array}")).ok();
    assert!(why.contains(&format!("turno logs {array}_2")), "{why}");
}

#[test]
fn a_broadcast_reaches_each_nodes_own_temporary_directory() {
    let lab = Lab::up(TWO_NODES);
    let sum = lab
        .sh("head -c 5000000 /dev/urandom | tee data | md5sum")
        .ok();
    lab.write(
        "job.sh",
        "#!/bin/sh -e\nsbcast data $TMPDIR/copy\ncd $TMPDIR\n\
         srun sh -c '[ $1 = $TMPDIR/copy ] && [ $PWD = $TMPDIR ] && md5sum <$1' - $TMPDIR/copy\n",
    );
    let (job, output) = lab.run_to_end("-N2 job.sh");
    assert_eq!(
        (&job["state"], output),
        (&"COMPLETED".into(), sum.repeat(2))
    );
}

#[test]
#[ignore = "needs root"]
fn only_its_owner_watches_or_writes_into_a_job() {
    let lab = Lab::up("");
    lab.write("task", format!("echo secret; {WAIT_FOR_GO}"));
    lab.sh_as(ANN, "sbatch --wrap 'srun sh task'").ok();
    lab.wait_output("cat slurm-1.out", "secret");
    for command in [
        "sattach 1.0",
        "sbcast -j 1 task copy",
        "scancel -s USR1 1.0",
    ] {
        lab.sh_as(BOB, command).expect_refusal();
    }
    assert!(!lab.work_dir().join("copy").exists());
    assert_eq!(lab.job(1)["state"], "RUNNING");
}
