//! Tests applying an edited configuration while the head runs, and the settings of partitions.

use nix::sys::signal::Signal;

use crate::support::joined_nodes::{join, start_head};
use crate::support::lab::{ANN, Lab, TWO_NODES, current_user, eventually, signal};

fn with_partition(settings: &str) -> String {
    format!("{TWO_NODES}[[partition]]\nname = 'main'\nnodes = 'ALL'\n{settings}\n")
}

fn max_time(lab: &Lab) -> String {
    lab.sh("sinfo -h -o %l").ok()
}

#[test]
fn a_lower_time_limit_is_tried_applied_audited_and_told_to_the_owner() {
    let lab = Lab::up(&with_partition("max_time = '4h'"));
    let mut session = lab.shell("srun -t 240 sh -c \"$GATE\"").spawn().unwrap();
    lab.wait_output("squeue -h -t R", "sh");
    let long = lab.submit("-N2 --exclusive -t 180 --wrap true");
    let short = lab.submit("-H -t 30 --wrap true");

    lab.configure(&with_partition("max_time = '1h'"));
    let trial = lab.sh("scontrol reconfigure --dry-run").ok();
    let stranded = format!(
        "job {long} of {} is stranded: the time limit",
        current_user()
    );
    assert!(
        trial.contains("partition.main.max_time: \"4h\" -> \"1h\""),
        "{trial}"
    );
    assert!(
        trial.contains(&stranded) && trial.contains("1 waiting job;"),
        "{trial}"
    );
    assert_eq!(max_time(&lab), "4:00:00\n");

    assert!(lab.sh("scontrol reconfig").ok().contains(&stranded));
    assert_eq!(max_time(&lab), "1:00:00\n");
    assert_eq!(lab.job(long)["reason"], "PartitionTimeLimit");
    let mail = lab.wait_mail_about("can no longer start");
    assert!(
        mail.contains(&format!("{long}: the time limit of main is 01:00:00")),
        "{mail}"
    );
    assert_eq!(lab.audit_events("--event configuration-changed").len(), 1);
    assert!(!lab.sh("scontrol reconfigure").ok().contains("stranded"));

    lab.write("go", "");
    assert!(session.wait().unwrap().success());
    lab.sh(&format!(
        "scontrol update JobId={long} TimeLimit=60; scontrol release {short}"
    ))
    .ok();
    for job in [long, short] {
        assert_eq!(lab.wait_ended(job)["state"], "COMPLETED");
    }
}

#[test]
fn an_edit_while_the_head_is_stopped_is_audited_and_told_too() {
    let mut lab = Lab::up(&with_partition("max_time = '4h'"));
    lab.submit("-H -t 180 --wrap true");
    lab.configure(&with_partition("max_time = '1h'"));
    lab.start("up");
    lab.wait_mail_about("can no longer start");
    lab.start("up");
    assert_eq!(lab.audit_events("--event configuration-changed").len(), 1);
}

#[test]
fn a_dry_run_tells_of_a_missing_program_and_of_another_default_partition() {
    let lab = Lab::up(&with_partition("").replace("'main'", "'gpu'"));
    lab.configure(&format!("create_account = 'missing'\n{TWO_NODES}"));
    let trial = lab.sh("scontrol reconfigure --dry-run 2>&1").ok();
    assert!(trial.contains("default partition: gpu -> main"), "{trial}");
    assert!(trial.contains("is no executable file"), "{trial}");
}

#[test]
fn a_wrong_file_leaves_the_old_one_in_force() {
    let lab = Lab::up(&with_partition("max_time = '4h'"));
    let job = lab.submit("-w n2 --wrap \"$GATE\"");
    lab.wait_state(job, "RUNNING");
    let good = with_partition("max_time = '1h'");
    let cases = [
        (good.replace("max_time", "max_tme"), "turno.toml:11"),
        (
            good.replace("[[partition]]", "[partition]"),
            "double brackets",
        ),
        (good.replace("n[1-2]", "n1"), "running jobs: n2 (job 1)"),
        (
            format!("time_zone = 'Asia/Tokyo'\n{good}"),
            "time_zone cannot change",
        ),
        (
            format!("policy = 'missing'\n{good}"),
            "cannot read the policy",
        ),
    ];
    for (settings, cause) in &cases {
        lab.configure(settings);
        let refusal = lab.sh("scontrol reconfigure").expect_refusal();
        assert!(
            refusal.contains(cause) && refusal.contains("nothing was changed"),
            "{refusal}"
        );
    }
    std::fs::write(lab.config_path(), "").unwrap();
    assert!(
        lab.sh("scontrol reconfigure")
            .expect_refusal()
            .contains("has no settings")
    );

    assert_eq!(max_time(&lab), "4:00:00\n");
    assert_eq!(lab.audit_events("--event configuration-refused").len(), 6);
    lab.write("go", "");
    assert_eq!(lab.wait_ended(job)["state"], "COMPLETED");
}

#[test]
fn sighup_adds_and_removes_nodes_and_reaches_workers_and_mail() {
    let lab = Lab::up(TWO_NODES);
    lab.write(
        "prolog",
        "#!/bin/sh\necho $SLURMD_NODENAME >>$(dirname $0)/prologs\n",
    );
    lab.sh("chmod +x prolog").ok();
    lab.configure(&format!(
        "{}[mail]\nfrom = 'new@example.org'\n[worker]\nrequire_cgroups = false\npin_cpus = false\nprolog = '{}/prolog'",
        TWO_NODES.replace("n[1-2]", "n[2-3]"),
        lab.work_dir().display()
    ));
    signal(lab.head.as_ref().unwrap().0.id(), Signal::SIGHUP);
    lab.wait_node("n3", "idle");
    assert_eq!(lab.sh("sinfo -h -o %N").ok(), "n[2-3]\n");

    for node in ["n2", "n3"] {
        let job = lab.submit(&format!("-w {node} --mail-type=END --wrap true"));
        assert_eq!(lab.wait_ended(job)["state"], "COMPLETED");
    }
    assert_eq!(lab.read("prologs"), "n2\nn3\n");
    lab.wait_output("cat ../state/mail/new/* || true", "new@example.org");
    assert!(
        lab.json("turno ticket list --json")
            .as_array()
            .unwrap()
            .is_empty()
    );

    lab.configure(TWO_NODES);
    lab.sh("scontrol reconfigure").ok();
    lab.wait_node("n1", "idle");
    assert_eq!(lab.run_to_end("-w n1 --wrap 'echo back'").1, "back\n");
}

#[test]
fn a_partition_stays_closed_across_restarts_until_its_state_is_set_again() {
    let mut lab = Lab::up(&with_partition(""));
    lab.sh("scontrol update PartitionName=main State=DOWN").ok();
    let said = lab.sh("sbatch --wrap true");
    assert!(
        said.err.contains("have stopped the partition main"),
        "{said:?}"
    );
    lab.sh("scontrol reconfigure").ok();
    lab.start("up");
    assert_eq!(
        lab.sh("squeue -h -o %r; sinfo -h -o %a").ok(),
        "PartitionDown\ndown\n"
    );

    lab.configure(&with_partition("state = 'drain'"));
    lab.sh("scontrol reconfigure").ok();
    assert_eq!(lab.wait_ended(1)["state"], "COMPLETED");
    assert!(
        lab.sh("sbatch --wrap true")
            .expect_refusal()
            .contains("closed main to new jobs")
    );
    let refusal = lab
        .sh("scontrol update PartitionName=main MaxTime=5")
        .expect_refusal();
    assert!(refusal.contains("scontrol reconfigure"), "{refusal}");
}

#[test]
fn a_partition_gives_each_gpu_cpus_and_memory_unless_the_job_says_otherwise() {
    let settings = with_partition(
        "default_cpus_per_gpu = 2\ndefault_memory_per_gpu = '3G'\ndefault_memory_per_cpu = '100M'",
    );
    let lab = Lab::up(&settings.replace("cpus = 4", "cpus = 4\ngpus = 'l40s:2'"));
    let cases = [
        ("--gres=gpu:2", "4 6144"),
        ("--gres=gpu:2 -c1 --mem=1G", "1 1024"),
        ("-c2", "2 200"),
    ];
    for (options, expected) in cases {
        let trial = lab.json(&format!("sbatch --test-only --json {options} --wrap true"));
        let share = &trial["trial"]["shares"][0];
        assert_eq!(
            format!("{} {}", share["cpus"], share["memory_mib"]),
            expected
        );
    }
}

#[test]
#[ignore = "needs root and two users"]
fn only_an_admin_reconfigures_and_a_joined_node_keeps_its_partition() {
    let lab = start_head();
    let _worker = join(&lab, "extra", "");
    assert!(
        lab.sh_as(ANN, "scontrol reconfigure")
            .expect_refusal()
            .contains("only an admin")
    );
    lab.sh("scontrol reconfigure").ok();
    eventually("the node is idle", || {
        lab.sh("sinfo -hN -n extra -o '%P %t'").out == "main* idle\n"
    });
    assert_eq!(lab.run_to_end("-w extra --wrap 'echo here'").1, "here\n");
}
