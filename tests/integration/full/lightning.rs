//! Tests the real PyTorch Lightning, which requeues its own job shortly before the time limit.

use crate::support::lab::{Lab, REPOSITORY, TWO_NODES, required_env};

/// `tests/run` installs PyTorch only if its filters select this test, so it has this name too.
#[test]
#[ignore = "needs PyTorch Lightning"]
fn training_is_requeued_on_a_signal_and_resumes() {
    let lab = Lab::up(TWO_NODES);
    let tools = required_env("TURNO_TEST_LIGHTNING");
    lab.sh(&format!(
        "cp {REPOSITORY}/tests/programs/train.* .; PATH={tools}:$PATH sbatch train.sh"
    ))
    .ok();

    let job = lab.wait_ended(1);
    let output = lab.read("slurm-1.out");
    assert_eq!(job["state"], "COMPLETED", "{output}");
    assert!(output.contains("hpc_ckpt_1.ckpt"), "{output}");
    let story = "job 1, restart 0: starts at step 0 with weight 0\n\
        job 1, restart 1: starts at step 3 with weight 3\n\
        job 1, restart 1: ends at step 6 with weight 6\n";
    assert_eq!(lab.read("rank-0"), story, "{output}");
    assert_eq!(lab.read("rank-1"), story, "{output}");
}
