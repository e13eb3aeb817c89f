//! Tests batch jobs that are a module and have several tasks. The guest is
//! `tests/programs/ranks-job.c`.

use serde_json::json;

use crate::support::lab::{ANN, Lab, REPOSITORY, TWO_NODES, eventually};

/// This option keeps the ranks' traffic on this machine.
const SHARED_MEMORY: &str = "--export=ALL,UCX_TLS=sm";

fn with_guest(lab: Lab) -> Lab {
    lab.sh(&format!(
        "turno cc {REPOSITORY}/tests/programs/ranks-job.c -o job.wasm"
    ))
    .ok();
    lab
}

/// Returns the lines of a text in order, joined by `|`.
fn sorted(text: &str) -> String {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort();
    lines.join("|")
}

#[test]
#[ignore = "needs clang for WASI, and MPICH"]
fn an_mpi_module_runs_in_all_its_tasks() {
    let lab = with_guest(Lab::up(TWO_NODES));
    let run = |arguments: &str| {
        let (job, output) = lab.run_to_end(&format!("{SHARED_MEMORY} {arguments}"));
        assert_eq!(job["state"], "COMPLETED", "{output}");
        (job["steps"].as_u64().unwrap_or(0), sorted(&output))
    };
    assert_eq!(
        run("-N2 --ntasks-per-node=2 job.wasm '' '$x y'").1,
        "0 of 4 on n1 [$x y]|1 of 4 on n1 [$x y]|2 of 4 on n2 [$x y]|3 of 4 on n2 [$x y]"
    );
    // One task needs no step.
    assert_eq!(run("-w n1 job.wasm"), (0, "0 of 1 on n1 []".to_owned()));

    lab.sh("mkdir data; echo typed >in; echo mounted >data/in")
        .ok();
    assert_eq!(
        run("-w n1 -n2 -i in job.wasm input").1,
        "0 of 2 on n1 []|1 of 2 on n1 []|read typed"
    );
    let (_, output) = run("-N2 --mount data:/d:ro job.wasm file /d/in");
    assert!(output.ends_with("|read mounted"), "{output}");

    // The module is copied at submission, and the number of tasks can change afterwards.
    let options = format!("{SHARED_MEMORY} -w n1 -H -a 1-2 -o .logs/%a job.wasm");
    let array = lab.submit(&options);
    lab.sh(&format!(
        "rm job.wasm; scontrol update job={array} NumTasks=2; scontrol release {array}; turno wait {array}"
    ))
    .ok();
    for file in [".logs/1", ".logs/2"] {
        assert_eq!(sorted(&lab.read(file)), "0 of 2 on n1 []|1 of 2 on n1 []");
    }
}

#[test]
#[ignore = "needs clang for WASI, and MPICH"]
fn its_job_ends_as_its_ranks_do() {
    let lab = with_guest(Lab::up(""));
    let options = format!("{SHARED_MEMORY} -n2");
    let (job, _) = lab.run_to_end(&format!("{options} job.wasm fail"));
    assert_eq!(
        json!([job["state"], job["exit_code"]]),
        json!(["FAILED", 7])
    );
    let (job, output) = lab.run_to_end(&format!("{options} job.wasm trap"));
    assert_eq!(job["state"], "FAILED");
    assert!(output.contains("unreachable"), "{output}");

    let (job, output) = lab.run_to_end(&format!("{options} -t 0:02 job.wasm sleep"));
    assert_eq!(job["state"], "TIMEOUT");
    assert!(output.contains("DUE TO TIME LIMIT"), "{output}");

    let id = lab.submit(&format!("{options} -o out job.wasm sleep"));
    eventually("both ranks run", || lab.read("out").lines().count() == 2);
    let other_step = lab.sh(&format!("srun --jobid {id} --overlap job.wasm"));
    assert!(other_step.expect_refusal().contains("has no other steps"));
    lab.sh(&format!("scancel {id}")).ok();
    assert_eq!(lab.wait_ended(id)["state"], "CANCELLED");
}

#[test]
#[ignore = "needs root, two users, clang for WASI, and MPICH"]
fn a_wasi_only_user_gets_ranks_through_the_api_and_again() {
    let lab = with_guest(Lab::with_ann_as("course"));
    let http = lab.http_as(ANN);
    let module = std::fs::read(lab.work_dir().join("job.wasm")).unwrap();
    let digest = http.send("POST /modules", "", &module).json()["digest"].take();
    let job = json!({
        "module": digest,
        "partitions": ["sandbox"],
        "tasks": 2,
        "chdir": lab.work_dir(),
        "env": {"UCX_TLS": "sm"},
    });
    let first = http.post("/jobs", &job).json()["id"].as_i64().unwrap();
    lab.wait_ended(first);
    let changes = json!({"changes": {"env": {"UCX_TLS": "sm"}}});
    let receipt = http.post(&format!("/jobs/{first}/rerun"), &changes).json();

    for id in [first, receipt["id"].as_i64().unwrap()] {
        lab.wait_ended(id);
        let output = lab.read(&format!("slurm-{id}.out"));
        assert_eq!(sorted(&output), "0 of 2 on n1 []|1 of 2 on n1 []");
    }
}

#[test]
fn a_module_without_mpi_runs_once_with_a_warning() {
    let lab = Lab::up("");
    let submitted = lab.sh("sbatch -W -n3 -o out $GUESTS/pi.wasm 10");
    assert!(
        submitted
            .err
            .contains("pi.wasm does not use MPI, so it runs once, although the job has 3 tasks"),
        "{submitted:#?}"
    );
    assert_eq!(lab.read("out").lines().count(), 1);
    assert_eq!(lab.sh("sbatch -W -c3 $GUESTS/pi.wasm 10").err, "");
}
