//! Tests what a contained job can do through turno. The commands run at the job's socket, which is
//! its only way to the head.

use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::support::contained::ContainedJob;
use crate::support::joined_nodes::{join, start_head, two_heads, worker_command};
use crate::support::lab::{ANN, Lab, Process, eventually};

/// This command prints the network interfaces other than the kernel's own tunnels.
const PRINT_INTERFACES: &str =
    r"tail -n +3 /proc/net/dev | cut -d: -f1 | grep -v tunl.$ | grep -v sit.$ | xargs";

#[track_caller]
fn assert_refused(lab: &Lab, job: &ContainedJob, command: &str, cause: &str) {
    let output = job.sh(lab, command);
    assert_ne!(output.code, Some(0), "{command}: {output:?}");
    assert!(output.err.contains(cause), "{command}: {output:?}");
}

#[test]
#[ignore = "needs root"]
fn what_it_submits_has_its_view_and_no_network() {
    let lab = Lab::up("");
    lab.sh("mkdir sub ../data").ok();
    let parent = ContainedJob::start(&lab, "--mount ../data:ro");
    parent
        .sh(
            &lab,
            &format!("cd sub; sbatch --wait --wrap '{PRINT_INTERFACES}'"),
        )
        .ok();
    assert_eq!(parent.sh(&lab, "turno logs 2").ok(), "lo\n");
    let repeated = "sbatch --hold --contain --mount ../data:ro --mail-user=root --wrap true";
    parent.sh(&lab, repeated).ok();
    let own_job = "unset SLURM_JOB_ID; srun -n2 echo task";
    assert_eq!(parent.sh(&lab, own_job).ok(), "task\ntask\n");

    for child in 2..=4 {
        let job = lab.job(child);
        assert_eq!(job["contained"], true);
        assert_eq!(job["details"]["mounts"], lab.job(1)["details"]["mounts"]);
    }
}

#[test]
#[ignore = "needs root"]
fn its_network_passes_to_what_it_submits() {
    let lab = Lab::up("");
    let parent = ContainedJob::start(&lab, "--allow-network");
    let submit =
        |options| format!("sbatch -QW -o out {options} --wrap '{PRINT_INTERFACES}'; cat out");
    let of_node = lab.sh(PRINT_INTERFACES).ok();
    assert_eq!(parent.sh(&lab, &submit("")).ok(), of_node);
    assert_eq!(parent.sh(&lab, &submit("--no-network")).ok(), "lo\n");
}

#[test]
#[ignore = "needs root"]
fn a_job_or_a_step_that_asks_for_more_is_refused() {
    let lab = Lab::up("");
    lab.sh("mkdir ../data").ok();
    let job = ContainedJob::start(&lab, "--mount ../data:ro");
    for (options, cause) in [
        ("--mount /srv", "that job's image and mounts"),
        ("--mount ../data", "that job's image and mounts"),
        ("--container-image=ubuntu", "that job's image and mounts"),
        ("--container-mount-home", "that job's image and mounts"),
        ("-o ../out", "the job cannot see"),
        ("-i /etc/hostname", "the job cannot see"),
    ] {
        assert_refused(&lab, &job, &format!("sbatch {options} --wrap true"), cause);
        assert_refused(&lab, &job, &format!("srun {options} true"), cause);
    }
    for (command, cause) in [
        ("sbatch -D .. --wrap true", "give --chdir with a folder in"),
        (
            "sbatch --allow-network --wrap true",
            "without a network cannot give one",
        ),
        (
            "sbatch --mail-user=a@example.org --wrap true",
            "cannot send mail to",
        ),
        (
            "scontrol update job=1 mailuser=a@example.org",
            "cannot send mail to",
        ),
        ("sbatch $GUESTS/wc.wasm", "cannot start a WASI module"),
        ("srun $GUESTS/wc.wasm", "cannot start a WASI module"),
        (
            "sbatch --nice=-5 --wrap true",
            "a contained job may not do this",
        ),
    ] {
        assert_refused(&lab, &job, command, cause);
    }
    let with_display = serde_json::json!({
        "command": "true", "attach": true, "chdir": lab.work_dir(),
        "x11": {"nodes": "all", "cookie": "0123456789abcdef"},
    });
    let refusal = lab.http_as_self().post("/jobs/1/steps", &with_display);
    assert!(refusal.expect_problem(422).contains("your whole display"));
    assert_eq!(lab.sh("sacct -nX -o JobID").ok().trim(), "1");
    assert_eq!(lab.job(1)["steps"], Value::Null);
}

#[test]
#[ignore = "needs root and two users"]
fn it_reaches_only_its_owners_jobs_with_the_same_view() {
    let lab = Lab::up("");
    let job = ContainedJob::start(&lab, "");
    let sibling = ContainedJob::start(&lab, "").id;
    let open = lab.submit("--wrap \"$GATE\"");
    let wider = lab.submit("--hold --contain --mount /srv --wrap true");
    let online = lab.submit("--hold --contain --allow-network --wrap true");
    let of_ann = lab
        .sh_as(ANN, "sbatch --parsable --hold --contain --wrap true")
        .ok();
    let of_ann: i64 = of_ann.trim().parse().unwrap();

    assert_eq!(job.sh(&lab, "squeue -h -o %i").ok().lines().count(), 6);
    job.sh(&lab, "sinfo; sacct; sshare; sprio; scontrol show node")
        .ok();
    for other in [open, wider, online, of_ann] {
        for command in [
            "scancel JOB",
            "scontrol release JOB",
            "scontrol update job=JOB name=mine",
            "scontrol write batch_script JOB -",
            "turno logs JOB",
            "turno wait JOB",
        ] {
            let command = command.replace("JOB", &other.to_string());
            assert_refused(&lab, &job, &command, "with the same image and mounts");
        }
        let shown = job.sh(&lab, &format!("scontrol show job {other}")).ok();
        assert!(!shown.contains("WorkDir"), "{shown}");
    }
    for other in [open, sibling] {
        let step = format!("srun --jobid={other} true");
        assert_refused(&lab, &job, &step, "starts steps only in itself");
    }

    job.sh(
        &lab,
        &format!("scontrol update job={sibling} name=mine; scancel --name=mine"),
    )
    .ok();
    assert_eq!(lab.wait_ended(sibling)["state"], "CANCELLED");
    assert_eq!(lab.job(open)["state"], "RUNNING");
}

#[test]
#[ignore = "needs root"]
fn it_cannot_read_a_file_through_a_link_as_a_jobs_output() {
    let lab = Lab::up("");
    let job = ContainedJob::start(&lab, "");
    lab.sh("echo secret >../outside; ln -s ../outside link")
        .ok();
    job.sh(&lab, "sbatch -W -o link --open-mode=append --wrap true");
    let output = job.sh(&lab, "turno logs 2");
    assert!(
        output.code != Some(0) && !output.out.contains("secret"),
        "{output:?}"
    );
}

#[test]
#[ignore = "needs root and two users"]
fn its_socket_is_closed_to_users_and_ends_with_it() {
    let lab = Lab::up("");
    let job = ContainedJob::start(&lab, "");
    let parent = job.directory().parent().unwrap();
    assert_eq!(
        parent.metadata().unwrap().permissions().mode() & 0o777,
        0o700
    );
    assert_eq!(job.sh(&lab, "srun echo step").ok(), "step\n");

    let mut srun = lab.shell(&job.inside("exec srun sh -c 'echo >began; sleep 900'"));
    let srun = Process(srun.spawn().unwrap());
    lab.wait_for_file("began");
    drop(srun);
    eventually("the step has ended with its srun", || {
        !lab.sh("squeue -hs -o %i").ok().contains("1.1")
    });

    lab.write("go", "");
    assert_eq!(lab.wait_ended(job.id)["state"], "COMPLETED");
    assert!(!job.directory().exists());
}

/// Runs a step from inside a job while `restart` replaces a daemon, and expects all its output.
fn check_step_survives(lab: &mut Lab, job: &ContainedJob, restart: impl FnOnce(&mut Lab)) {
    lab.sh("rm -f out proceed").ok();
    let step =
        "exec srun sh -c 'echo before; until [ -e proceed ]; do sleep 0.05; done; echo after' >out";
    let mut srun = Process(lab.shell(&job.inside(step)).spawn().unwrap());
    lab.wait_for_file("out");
    restart(lab);

    // The step can have been cancelled only before this one gets through.
    assert_eq!(job.sh(lab, "srun --overlap echo again").ok(), "again\n");
    lab.write("proceed", "");
    eventually("srun has ended", || srun.0.try_wait().unwrap().is_some());
    assert!(srun.0.wait().unwrap().success());
    assert_eq!(lab.read("out"), "before\nafter\n");
    assert_refused(
        lab,
        job,
        "turno token create",
        "a contained job may not do this",
    );
}

#[test]
#[ignore = "needs root"]
fn its_srun_survives_a_restart_of_either_daemon() {
    let mut lab = Lab::with_separate_daemons("");
    let job = ContainedJob::start(&lab, "");
    check_step_survives(&mut lab, &job, Lab::start_worker);
    check_step_survives(&mut lab, &job, |lab| lab.start("head"));
}

#[test]
#[ignore = "needs root"]
fn its_srun_survives_restarts_on_a_joined_node() {
    let mut lab = start_head();
    lab.worker = Some(join(&lab, "n1", ""));
    let job = ContainedJob::start(&lab, "");
    check_step_survives(&mut lab, &job, |lab| {
        lab.worker = None;
        lab.worker = Some(Process(
            worker_command(lab, &[], "n1", None).spawn().unwrap(),
        ));
    });
    check_step_survives(&mut lab, &job, |lab| lab.start("head"));
}

#[test]
#[ignore = "needs root and PostgreSQL"]
fn its_srun_survives_restarts_beside_a_standby() {
    let [mut leader, mut standby] = two_heads();
    standby.start_worker();
    let job = ContainedJob::start(&standby, "");
    check_step_survives(&mut standby, &job, Lab::start_worker);
    check_step_survives(&mut standby, &job, |_| leader.head = None);
}
