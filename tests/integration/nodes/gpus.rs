//! Tests the real NVML code against the mock in `tests/programs/nvml.c`, with real character
//! devices standing in for GPUs.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::support::gpus::{lab_with_mock_gpus, set_gpu_value};
use crate::support::lab::{ANN, Lab, Process, REPOSITORY, eventually};

/// Starts a lab with the mock GPUs. `node_settings` is added to the node's section.
fn start_with_mock_gpus(node_settings: &str) -> Lab {
    let mut lab = lab_with_mock_gpus(node_settings);
    lab.start("up");
    lab
}

/// Returns the state of each GPU of the node.
fn gpu_states(lab: &Lab) -> Value {
    lab.json("sinfo --json")[0]["gpu_states"].take()
}

/// Waits until each GPU is out of service for the expected cause. An empty cause means that it is
/// in service.
#[track_caller]
fn wait_gpu_faults(lab: &Lab, expected: [&str; 3]) {
    eventually(&format!("the GPUs are out for {expected:?}"), || {
        let states = gpu_states(lab);
        let has_fault = |(position, cause): (usize, &&str)| {
            states[position]["out"]
                .as_str()
                .map_or(cause.is_empty(), |out| {
                    !cause.is_empty() && out.contains(cause)
                })
        };
        states.is_array() && expected.iter().enumerate().all(has_fault)
    });
}

#[test]
#[ignore = "needs root and two users"]
fn gpus_are_found_and_a_job_can_open_only_its_own() {
    let mut lab = start_with_mock_gpus("");
    assert_eq!(lab.sh("sinfo -h -o %G").ok(), "gpu:l40s:2,gpu:a100:1\n");
    assert_eq!(
        [0, 1, 2].map(|position| gpu_states(&lab)[position]["uuid"].clone()),
        ["GPU-b", "GPU-c", "GPU-a"]
    );
    let visible_gpus = |options: &str| {
        lab.sh_as(
            ANN,
            &format!("CUDA_VISIBLE_DEVICES=0,1,2 srun {options} sh look"),
        )
        .ok()
    };
    assert_eq!(visible_gpus("--gres=gpu:a100:1"), "[0] 1\n");
    assert_eq!(visible_gpus("--gpus=L40S:2"), "[0,1] 0 2\n");
    assert_eq!(visible_gpus("--gpus-per-task=3"), "[0,1,2] 0 1 2\n");
    assert_eq!(visible_gpus(""), "[]\n");
    assert_eq!(
        visible_gpus("--gres=gpu:1 env CUDA_VISIBLE_DEVICES=0,1,2 srun"),
        "[0] 2\n"
    );
    // The device itself is denied, under any file name and also to root.
    assert!(
        lab.sh("srun head -c 1 /dev/full")
            .expect_refusal()
            .contains("Operation not permitted")
    );

    lab.submit("--gres=gpu:l40s:1 --wrap \"sh look >first; $GATE\"");
    assert_eq!(
        (
            lab.wait_for_file("first"),
            visible_gpus("--gres=gpu:l40s:1")
        ),
        ("[0] 2\n".into(), "[0] 0\n".into())
    );
    assert!(
        lab.sh("sbatch --gres=gpu:h100:1 --wrap true")
            .expect_refusal()
            .contains("no GPU of the model h100")
    );
    let found = lab.sh("turno doctor").out;
    assert!(
        found.contains("NVIDIA L40S (GPU-b) is gpu:l40s, at") && found.contains("dev/nvidia2"),
        "{found}"
    );

    lab.write("go", "");
    lab.sh("while squeue -h | grep -q .; do sleep 0.05; done")
        .ok();
    lab.start("head");
    assert_eq!(
        lab.sh("sinfo -h -o %G; sbatch --test-only --gres=gpu:a100:1 --wrap true")
            .ok(),
        "gpu:l40s:2,gpu:a100:1\n"
    );
}

#[test]
#[ignore = "needs root"]
fn a_configured_list_is_checked_and_what_it_leaves_out_is_nobodys() {
    let lab = start_with_mock_gpus("gpus = 'l40s:3'");
    wait_gpu_faults(
        &lab,
        ["", "", "configured, but NVML finds gpu:l40s:2,gpu:a100:1"],
    );
    assert_eq!(lab.sh("srun --gres=gpu:2 sh look").ok(), "[0,1] 0 2\n");
    let doctor = lab.sh("turno doctor");
    assert!(
        doctor.code == Some(1)
            && doctor
                .out
                .contains("configured with gpu:l40s:3, and NVML finds fewer"),
        "{doctor:?}"
    );
}

#[test]
#[ignore = "needs root"]
fn without_nvml_a_node_runs_cpu_jobs_and_still_denies_the_devices() {
    for (node_settings, gres) in [("", "(null)\n"), ("gpus = '1'", "gpu:1\n")] {
        let mut lab = lab_with_mock_gpus(node_settings);
        fs::remove_file(lab.work_dir().join("nvml.so")).unwrap();
        lab.start("up");
        assert_eq!(
            lab.sh("sinfo -h -o %G; srun sh look").ok(),
            format!("{gres}[]\n")
        );
        assert_eq!(
            lab.sh("sinfo -Rh -o %E")
                .ok()
                .contains("GPU 0 is out: NVML cannot be loaded"),
            !node_settings.is_empty()
        );
    }
}

#[test]
#[ignore = "needs root and two users"]
fn where_devices_are_not_denied_the_variable_has_the_nodes_indices() {
    let mut lab = lab_with_mock_gpus("");
    lab.start_as(ANN);
    assert_eq!(
        lab.sh_as(ANN, "srun --gres=gpu:a100:1 sh look; srun sh look")
            .ok(),
        "[2] 0 1 2\n[] 0 1 2\n"
    );
    assert!(
        lab.sh_as(ANN, "srun --chdir / --private-tmp true")
            .expect_refusal()
            .contains("need a worker that is root")
    );
}

#[test]
#[ignore = "needs root"]
fn use_is_sampled_for_each_job_and_outlives_the_worker() {
    let mut lab = lab_with_mock_gpus("");
    lab.start("head");
    lab.start_worker();
    wait_gpu_faults(&lab, [""; 3]);
    set_gpu_value(&lab, 0, "busy", 80);
    set_gpu_value(&lab, 0, "used", 30_000);
    let id = lab.submit("--gres=gpu:a100:1 --wrap \"echo \\$\\$ >gpus/0/pids; $GATE\"");
    let samples = |lab: &Lab| lab.job(id)["gpu_use"]["samples"].as_u64().unwrap_or(0);
    eventually("it is sampled", || samples(&lab) >= 2);
    let listing = lab.sh("turno nodes | tail -n 1 | xargs").ok();
    assert_eq!(listing, "n1 2 a100 alloc 80% 30000M/46068M 1 root -\n");
    assert_eq!(lab.sh("sinfo | wc -l").ok(), "2\n");
    assert!(
        lab.sh("scontrol show node n1")
            .ok()
            .contains("Gpu=2 GpuUUID=GPU-a GpuState=alloc GpuJob=1 GpuUse=80%")
    );
    assert!(
        lab.sh("turno why 1")
            .ok()
            .contains("So far it has kept its GPU 80% busy, and used up to 30000M of its 46068M")
    );
    let figures = crate::support::metrics::scrape(&lab);
    let figure = |name: &str| {
        figures[format!("turno_gpu_{name} 2 a100 n1")]
            .as_f64()
            .unwrap()
    };
    assert_eq!(
        ["held", "out", "busy_ratio", "memory_used_bytes"].map(figure),
        [1.0, 0.0, 0.8, 30_000.0 * 1_048_576.0]
    );
    let http = lab.http_as_self();
    eventually("it is plotted", || {
        let sample = &http.get("/jobs/1/samples").json()["samples"][0];
        sample["gpu_percent"] == 80.0 && sample["gpu_memory_mib"] == 30_000
    });

    lab.worker = None;
    set_gpu_value(&lab, 0, "busy", 20);
    set_gpu_value(&lab, 0, "used", 10);
    let before = samples(&lab);
    lab.start_worker();
    eventually("it is sampled again", || samples(&lab) >= before + 2);
    lab.sh("scontrol update JobId=1 MailType=END; touch go")
        .ok();
    let gpu_use = lab.wait_ended(id)["gpu_use"].take();
    assert!(
        lab.mask_varying_text(&lab.wait_mail_about("ended"))
            .contains("GPU efficiency     N% of 1 GPU\nGPU memory         N% (")
    );
    assert!(
        (21.0..79.0).contains(&gpu_use["busy_percent"].as_f64().unwrap())
            && gpu_use["fault"].is_null(),
        "{gpu_use}"
    );
    let figures = lab.sh("seff 1").ok();
    assert!(
        figures.contains("GPU Utilization: ")
            && figures.contains("GPU Memory Utilized: 29.30 GB of 44.99 GB"),
        "{figures}"
    );
}

#[test]
#[ignore = "needs root"]
fn a_faulty_gpu_is_out_alone_until_an_admin_resumes_the_node() {
    let mut lab = start_with_mock_gpus("");
    let held = lab.submit("--gres=gpu:l40s:1 --wrap \"echo >began; $GATE\"");
    lab.wait_for_file("began");
    // A fault that a program caused does not take the GPU out of service.
    set_gpu_value(&lab, 2, "xid", 31);
    eventually("it is read", || !lab.work_dir().join("gpus/2/xid").exists());
    set_gpu_value(&lab, 1, "xid", 48);
    set_gpu_value(&lab, 0, "ecc", 2);
    wait_gpu_faults(&lab, ["Xid 48", "", "ECC could not correct 2"]);
    lab.write("go", "");
    lab.wait_ended(held);
    assert!(
        lab.sh("turno why 1")
            .ok()
            .contains("taken out of service while it held it (GPU 0: Xid 48")
    );

    assert_eq!(
        lab.sh("srun --gres=gpu:1 sh look; sinfo -h -o %t").ok(),
        "[0] 0\nidle\n"
    );
    let wide = lab.submit("--gres=gpu:2 --wrap true");
    assert_eq!(
        lab.sh("squeue -h -o %r; srun --gres=gpu:1 echo not held up")
            .ok(),
        "ReqNodeNotAvail\nnot held up\n"
    );
    assert!(
        lab.sh(&format!("turno why {wide}"))
            .ok()
            .contains("GPU 0 of n1 is out of service: Xid 48")
    );
    assert!(lab.sh("sinfo -R").ok().contains("GPU 2 is out: ECC"));

    lab.start("up");
    wait_gpu_faults(&lab, ["Xid 48", "", "ECC"]);
    let about_gpus = |lab: &Lab| {
        lab.ticket_summaries()
            .into_iter()
            .filter(|ticket| ticket.starts_with("GPU "))
            .collect::<Vec<_>>()
    };
    assert!(
        matches!(&about_gpus(&lab)[..], [one, other] if one.ends_with("open") && other.ends_with("open")),
        "{:?}",
        lab.ticket_summaries()
    );
    lab.sh("scontrol update NodeName=n1 State=RESUME").ok();
    assert_eq!(lab.wait_ended(wide)["state"], "COMPLETED");
    set_gpu_value(&lab, 0, "busy", 7);
    eventually("it is read again", || {
        gpu_states(&lab)[2]["sample"]["busy_percent"] == 7
    });
    wait_gpu_faults(&lab, [""; 3]);
    assert!(
        about_gpus(&lab)
            .iter()
            .all(|ticket| ticket.ends_with("closed"))
    );
}

#[test]
#[ignore = "needs root"]
fn a_gpu_that_vanishes_shifts_no_other_and_may_come_back() {
    let mut lab = start_with_mock_gpus("");
    set_gpu_value(&lab, 1, "lost", "");
    wait_gpu_faults(&lab, ["vanished", "", ""]);
    lab.start("up");
    wait_gpu_faults(&lab, ["vanished", "", ""]);
    assert_eq!(
        lab.sh("srun --gres=gpu:l40s:1 sh -c 'echo $SLURM_JOB_GPUS; . ./look'")
            .ok(),
        "1\n[0] 0\n"
    );

    lab.sh("scontrol update NodeName=n1 State=DRAIN Reason='loose card'; rm gpus/1/lost")
        .ok();
    wait_gpu_faults(&lab, [""; 3]);
    assert_eq!(lab.sh("sinfo -h -o '%t %E'").ok(), "drain loose card\n");

    lab.sh("scontrol update NodeName=n1 State=RESUME; touch gpus/crash")
        .ok();
    wait_gpu_faults(&lab, ["NVML has crashed"; 3]);
    assert_eq!(lab.sh("srun sh look; rm gpus/crash").ok(), "[]\n");
    wait_gpu_faults(&lab, [""; 3]);
}

#[test]
#[ignore = "needs root"]
fn a_gpu_is_out_while_a_process_outside_its_job_uses_it() {
    let lab = start_with_mock_gpus("");
    let id = lab.submit("--gres=gpu:l40s:2 --wrap \"echo \\$\\$ | tee gpus/1/pids >began; $GATE\"");
    lab.wait_for_file("began");
    let stray = Process(Command::new("sleep").arg("600").spawn().unwrap());
    set_gpu_value(&lab, 0, "pids", stray.0.id());
    set_gpu_value(
        &lab,
        2,
        "pids",
        format!("{} {}", lab.read("began").trim(), stray.0.id()),
    );
    let cause = format!(
        "root's process {} (sleep) uses it outside a job",
        stray.0.id()
    );
    wait_gpu_faults(&lab, ["", &cause, &cause]);
    let waiting = lab.submit("--gres=gpu:a100:1 --wrap true");
    assert_eq!(
        [id, waiting].map(|id| lab.job(id)["state"].take()),
        ["RUNNING", "PENDING"]
    );
    drop(stray);
    assert_eq!(lab.wait_ended(waiting)["state"], "COMPLETED");
}

#[test]
#[ignore = "needs root"]
fn an_idle_gpu_draws_a_warning_and_then_a_cancel() {
    let mut lab = lab_with_mock_gpus("");
    lab.write(
        "policy.toml",
        "[[rule]]\nid = 'idle'\nmessage = 'Use it.'\nidle_gpu = { warn = '2s', cancel = '4s' }",
    );
    lab.sh("sed -i '1i policy = \"work\"' ../turno.toml").ok();
    set_gpu_value(&lab, 0, "busy", 60);
    lab.start("up");
    let busy = lab.submit("--gres=gpu:a100:1 --wrap \"$GATE\"");
    let idle = lab.submit("--gres=gpu:l40s:1 --wrap \"$GATE\"");
    assert!(
        lab.wait_mail_about("holds an idle GPU")
            .contains("is cancelled if it stays so for 00:00:02. Use it. (rule idle)")
    );
    assert_eq!(lab.wait_ended(idle)["state"], "CANCELLED");
    assert!(
        lab.http_as_self()
            .get(&format!("/jobs/{idle}/why"))
            .body
            .contains("has been idle for")
    );
    assert_eq!(
        lab.audit_events(&format!("--job {idle}")),
        ["admitted", "idle-warning", "stopped"]
    );
    assert_eq!(lab.audit_events(&format!("--job {busy}")), ["admitted"]);
}

#[test]
#[ignore = "needs root"]
fn a_driver_upgrade_takes_the_gpus_out_until_the_module_fits_again() {
    let lab = start_with_mock_gpus("");
    wait_gpu_faults(&lab, ["", "", ""]);
    lab.write("gpus/mismatch", "");
    wait_gpu_faults(&lab, ["driver upgrade"; 3]);
    let job = lab.submit("--gres=gpu:1 --wrap true");
    assert!(lab.sh("srun true; sinfo -R").ok().contains("NVML and the"));
    assert_eq!(
        (lab.job(job)["state"].as_str(), lab.sh("turno doctor").code),
        (Some("PENDING"), Some(1))
    );
    lab.sh("rm gpus/mismatch").ok();
    assert_eq!(lab.wait_ended(job)["state"], "COMPLETED");
}

#[test]
#[ignore = "needs root and two users"]
fn a_desktops_daemon_is_no_stray_with_any_driver_but_a_users_copy_is() {
    for driver in [
        "550.54.14 -DPROCESSES=_v3",
        "535.54.03 -DPROCESSES=_v3 -DLONG_ENTRIES",
        "470.57.02 -DPROCESSES=_v2",
    ] {
        let mut lab = lab_with_mock_gpus("");
        let work = lab.work_dir().display().to_string();
        let build = format!(
            "cc -shared -fPIC -DGPUS='\"{work}/gpus\"' -o nvml.so {REPOSITORY}/tests/programs/nvml.c"
        );
        let name = "gnome-remote-desktop-daemon";
        lab.sh(&format!(
            "{build} -DDRIVER={driver}; cp /bin/sleep {name}; install -D -o {ANN} {name} own/{name}"
        ))
        .ok();
        let start = |folder: &str| {
            Process(
                Command::new(lab.work_dir().join(folder).join(name))
                    .arg("600")
                    .spawn()
                    .unwrap(),
            )
        };
        let real = start("");
        let copy = start("own");
        set_gpu_value(&lab, 1, "pids", real.0.id());
        set_gpu_value(&lab, 2, "pids", format!("{} {}", real.0.id(), copy.0.id()));
        lab.start("up");
        wait_gpu_faults(&lab, ["", &format!("process {} ", copy.0.id()), ""]);
    }
}

#[test]
#[ignore = "needs root"]
fn a_gpu_without_a_device_is_used_and_one_that_cannot_be_read_is_shown() {
    let mut lab = lab_with_mock_gpus("");
    lab.sh("rm gpus/*/minor").ok();
    lab.start("up");
    assert_eq!(
        lab.sh("srun --gres=gpu:a100:1 printenv CUDA_VISIBLE_DEVICES")
            .ok(),
        "2\n"
    );
    assert!(
        lab.sh("turno doctor")
            .out
            .contains("has no device of its own")
    );
    lab.sh("cp -r gpus/1 new; echo GPU-d >new/uuid; rm new/bus; mv new gpus/3")
        .ok();
    lab.wait_output("turno nodes", "NVML cannot describe it");
    assert_eq!(lab.sh("turno doctor").code, Some(1));
}

#[test]
fn an_external_launcher_gets_all_of_its_jobs_gpus() {
    let lab = Lab::up(&format!("{}gpus = '2'\n", crate::support::lab::TWO_NODES));
    assert!(lab.sh("srun --version").ok().starts_with("slurm 23.11."));
    let show = "printenv CUDA_VISIBLE_DEVICES";
    let steps = format!(
        "srun -n2 -N2 {show}; srun --external-launcher -n2 -N2 {show}; srun --ntasks-per-node=1 -n2 ./orted CUDA_VISIBLE_DEVICES"
    );
    lab.sh("cp /usr/bin/printenv orted").ok();
    assert_eq!(
        lab.run_to_end(&format!("-N2 -n4 --gpus-per-task=1 --wrap '{steps}'"))
            .1,
        "0\n0\n0,1\n0,1\n0,1\n0,1\n"
    );
}
