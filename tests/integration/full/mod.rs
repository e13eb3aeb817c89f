//! This module holds the heaviest tests, which only `tests/run --full` runs.

mod lightning;
mod memory;
mod migration;
mod pilots;
mod request_tracker;
mod sanctions;
mod soak;

use std::io::ErrorKind;
use std::net::TcpListener;
use std::process::Command;

use crate::support::lab::{ANN, CommandOutput, Lab, REPOSITORY, required_env};

#[test]
#[ignore = "builds and compiles CPython, which takes minutes"]
fn the_python_runner_is_a_whole_preview_2_guest() {
    let lab = Lab::up("[wasi]\nmax_compile_time = '30m'");
    lab.sh("$GUESTS/python/build").ok();
    lab.write("helper.py", "VALUE = 6 * 7\n");
    let script = "import helper, json, os, sys, time\ntime.sleep(0.01)\n\
        json.dump([helper.VALUE, sys.argv[1:], os.environ['COLOUR'], input()], open('result.json', 'w'))\nsys.exit(200)\n";
    lab.write("main.py", script);
    assert_eq!(
        lab.sh("echo typed | COLOUR=red srun python.wasm main.py 'a b'")
            .code,
        Some(200)
    );
    assert_eq!(lab.read("result.json"), r#"[42, ["a b"], "red", "typed"]"#);
    let draw = || {
        lab.sh("srun python.wasm -c 'import random; print(random.random())'")
            .ok()
    };
    assert_ne!(draw(), draw());
    assert_eq!(
        lab.run_to_end("--mem=200M python.wasm -c 'bytearray(500 << 20)'")
            .0["state"],
        "OUT_OF_MEMORY"
    );

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    let connect = format!(
        "srun python.wasm -c 'import socket; socket.socket().connect((\"127.0.0.1\", {port}))'"
    );
    assert!(
        lab.sh(&connect)
            .expect_refusal()
            .contains("PermissionError")
    );
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
#[ignore = "emulates a machine, which takes minutes"]
fn the_limits_hold_on_cgroup_v2() {
    let mut machine = Command::new(format!("{REPOSITORY}/tests/scripts/in-vm"));
    machine
        .current_dir(REPOSITORY)
        .arg("tests/scripts/in-cgroup")
        .arg(std::env::current_exe().unwrap());
    machine.args(["--ignored", "limits::", "gpus::", "vm::"]);
    machine.args([
        "containment::a_contained_job_reaches_nothing",
        "containment::limits_",
        "image_views::a_job_and_its_steps",
    ]);
    let report = CommandOutput::of(&mut machine).ok();
    assert!(
        report.contains("limits::a_memory_kill") && report.contains("gpus::gpus_are_found"),
        "{report}"
    );
}

#[test]
#[ignore = "needs root, PyTorch and R"]
fn pytorch_and_r_work_in_the_sandbox() {
    let lab = Lab::up("[worker]\npin_cpus = false");
    let programs = required_env("TURNO_TEST_LIGHTNING");
    lab.sh("mkdir project").ok();
    let training = "import torch
data = torch.utils.data.DataLoader(range(8), batch_size=4, num_workers=2)
torch.save(sum(batch.sum() for batch in data), 'total.pt')
print(torch.load('total.pt').item())";
    lab.write("project/train.py", training);
    let srun = "cd project; srun --contain -c2 --mem=2G";
    let python = format!("{srun} --mount {programs}/..:ro {programs}/python train.py");
    assert_eq!(lab.sh(&python).ok(), "28\n");
    let sum = "cat(sum(unlist(parallel::mclapply(1:4, function(x) x * x, mc.cores = 2))))";
    assert_eq!(lab.sh(&format!("{srun} Rscript -e '{sum}'")).ok(), "30");
}

#[test]
#[ignore = "needs root, two users and Apptainer"]
fn apptainer_runs_inside_a_job_and_within_its_limits() {
    let lab = Lab::up("[worker]");
    let tools = format!(
        "export PATH={}:$PATH:/usr/sbin APPTAINER_SILENT=true",
        required_env("TURNO_TEST_APPTAINER")
    );
    let image = "mkdir -p image/{bin,dev,etc,proc,sys,tmp,var/tmp}; touch image/etc/{passwd,group,hosts,resolv.conf}; echo contained >image/mark; \
        for program in sh cat dd; do cp /bin/$program image/bin; cp --parents $(ldd /bin/$program | grep -o '/[^ ]*') image; done; \
        apptainer build image.sif image";
    lab.sh(&format!("{tools}; {image}")).ok();
    let work = lab.work_dir();
    let exec = "apptainer exec --unsquash";
    let run = |job: &str| lab.sh_as(ANN, &format!("{tools}; {job}"));
    assert_eq!(
        run("srun apptainer exec image cat /mark").ok(),
        "contained\n"
    );
    assert_eq!(
        run(&format!(
            "srun --tmp=100M --no-network {exec} {}/image.sif cat /mark",
            work.display()
        ))
        .ok(),
        "contained\n"
    );
    run(&format!(
        "srun --mem=200M {exec} image.sif dd if=/dev/zero of=/dev/null bs=400M count=1"
    ));
    assert_eq!(lab.job(3)["state"], "OUT_OF_MEMORY");
}
