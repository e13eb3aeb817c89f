//! Tests licences, generic resources and deadlines, from the configuration to `turno why`.

use crate::support::lab::Lab;

const SETTINGS: &str = "licenses = { matlab = 2 }\n\
    [[node]]\nnames = 'n1'\ncpus = 4\nmemory = '8G'\ngres = 'nvme:10'\n";

#[test]
fn licences_and_generic_resources_stay_counted_across_a_restart() {
    let mut lab = Lab::with_separate_daemons(SETTINGS);
    let holder = lab.submit("-L matlab:2 --gres=nvme:8 --wrap \"$GATE\"");
    lab.wait_state(holder, "RUNNING");
    lab.start("head");
    lab.wait_node("n1", "mix");

    let waiting =
        ["-L matlab", "--gres=nvme:3"].map(|options| lab.submit(&format!("{options} --wrap true")));
    lab.wait_output("squeue -h -t PD -S i -o %r", "Licenses\nResources\n");
    let why = lab.sh(&format!("turno why {}", waiting[0])).ok();
    assert!(why.contains("matlab"), "{why}");
    let why = lab.sh(&format!("turno why {}", waiting[1])).ok();
    assert!(why.contains("nvme:3") && why.contains("nvme:2"), "{why}");

    lab.write("go", "");
    for job in waiting {
        assert_eq!(lab.wait_ended(job)["state"], "COMPLETED");
    }
}

#[test]
fn more_than_the_site_has_is_refused_with_what_it_has() {
    let lab = Lab::up(SETTINGS);
    for (options, words) in [
        ("-L matlab:3", "the cluster has 2 of the licence matlab"),
        ("-L ansys", "the cluster has matlab:2"),
        ("--gres=nvme:11", "the most is nvme:10"),
        ("--gres=fpga", "the most is nvme:10"),
    ] {
        let refusal = lab
            .sh(&format!("sbatch {options} --wrap true"))
            .expect_refusal();
        assert!(refusal.contains(words), "{refusal}");
    }
}

#[test]
fn combined_gpu_options_hold_after_an_update_and_show_in_the_details() {
    let lab = Lab::up(
        "simulate = true\n[[node]]\nnames = 'n1'\ncpus = 4\nmemory = '8G'\ngpus = 'l40s:4'",
    );
    lab.submit("-H --gpus=2 --gpus-per-task=1 --wrap \"$GATE\"");
    for change in ["NumTasks=1", "Gpus=3"] {
        let refusal = lab
            .sh(&format!("scontrol update JobId=1 {change}"))
            .expect_refusal();
        assert!(refusal.contains("contradicts --ntasks"), "{refusal}");
    }
    lab.sh("scontrol update JobId=1 Gpus=3 NumTasks=3; scontrol release 1")
        .ok();
    lab.wait_output(
        "scontrol -d show job 1",
        "Nodes=n1 CPU_IDs=N/A Mem=3072 GRES=gpu:l40s:3(IDX:0-2)\n",
    );
}

#[test]
fn a_job_that_cannot_start_in_time_ends_at_its_deadline() {
    let lab = Lab::up("");
    lab.submit("--exclusive --wrap \"$GATE\"");
    let late = lab.submit("-t 2s --deadline=now+4 --wrap 'touch ran'");
    assert_eq!(lab.wait_ended(late)["state"], "DEADLINE");
    let why = lab.sh(&format!("turno why {late}")).ok();
    assert!(why.contains("deadline"), "{why}");
    assert!(!lab.work_dir().join("ran").exists());
}
