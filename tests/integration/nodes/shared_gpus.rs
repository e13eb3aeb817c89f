//! Tests jobs that share a GPU, against the mock in `tests/programs/nvml.c`. Its GPUs have 46068M,
//! so a quarter has 11517M.

use std::process::Command;

use serde_json::Value;

use crate::support::gpus::{lab_with_mock_gpus, set_gpu_value};
use crate::support::lab::{ANN, Lab, Process, REPOSITORY, TURNO, current_user, eventually};
use crate::support::metrics::scrape;

/// NVML's index of the GPU at position 0, which jobs get first.
const FIRST: usize = 1;

fn start_with_quarters() -> Lab {
    let mut lab = lab_with_mock_gpus("gpu_shards = 4");
    lab.start("up");
    lab
}

/// Returns a command that writes its process id to the file `name`, and then waits.
fn waiting_process(name: &str) -> String {
    format!("sh -c 'echo \\$\\$ >{name}.new; mv {name}.new {name}; exec sleep 600'")
}

fn pid_in(lab: &Lab, name: &str) -> String {
    lab.wait_for_file(name).trim().to_owned()
}

fn job(lab: &Lab, id: impl std::fmt::Display) -> Value {
    lab.json(&format!("sacct -X -j {id} --json"))[0].take()
}

#[test]
#[ignore = "needs root and two users"]
fn jobs_share_one_gpu_and_see_no_other() {
    let lab = start_with_quarters();
    let first = lab.submit("--gres=shard:2 --wrap \"sh look >first; $GATE\"");
    assert_eq!(lab.wait_for_file("first"), "[0] 2\n");
    let look = |command: &str| lab.sh_as(ANN, &format!("{command} sh look")).ok();
    assert_eq!(look("srun --gpu-memory=8G"), "[0] 2\n");
    assert_eq!(look("srun --gpu-memory=30G"), "[0] 0\n");
    assert_eq!(look("srun --gres=shard:a100:1"), "[0] 1\n");
    assert_eq!(look("srun --gres=gpu:1"), "[0] 0\n");
    assert_eq!(look("salloc --gres=shard:2 srun --gres=shard:1"), "[0] 2\n");
    assert_eq!(look("salloc --gpu-memory=1G srun"), "[0] 2\n");

    assert_eq!(
        lab.sh("sinfo -h -o %G; sinfo -h -O GresUsed:200 | xargs; squeue -h -t R -o %b")
            .ok(),
        "gpu:l40s:2,gpu:a100:1,shard:a100:4,shard:l40s:8\n\
         gpu:l40s:0(IDX:N/A),gpu:a100:0(IDX:N/A),shard:a100:0,shard:l40s:2\n\
         gres:shard:2\n"
    );
    let listed = lab
        .sh(&format!(
            "turno nodes; scontrol -d show job {first}; scontrol show node"
        ))
        .ok();
    for text in [
        &format!("{first}(2/4)"),
        "GRES=shard:l40s:2(IDX:0)",
        "GpuMemory=23034M",
        "GpuState=shared",
        "gres/gpu=3,gres/shard=12",
    ] {
        assert!(listed.contains(text), "{text}: {listed}");
    }
    let resources = lab.sh(&format!("sacct -nXP -j {first} -o AllocTRES")).ok();
    assert!(
        resources.contains("gres/shard=2") && !resources.contains("gres/gpu"),
        "{resources}"
    );

    for (command, cause) in [
        ("srun --gres=shard:5 true", "has more than 4"),
        (
            "srun --gres=gpu:1,shard:1 true",
            "either whole GPUs or shards",
        ),
        ("srun --gpu-memory=48G true", "--gpu-memory=46068M or less"),
        (
            "salloc --gres=shard:1 srun --gres=shard:2 true",
            "less than shard:2",
        ),
        (
            "salloc --gres=shard:1 srun --gpu-memory=12G true",
            "less than 12G of GPU memory",
        ),
    ] {
        let refusal = lab.sh(command).expect_refusal();
        assert!(refusal.contains(cause), "{command}: {refusal}");
    }
}

#[test]
#[ignore = "needs root"]
fn frameworks_are_told_their_share_unless_the_user_has_decided() {
    let lab = start_with_quarters();
    lab.write(
        "show",
        "#!/bin/sh\n#SBATCH --gpu-memory=8G\n\
         echo $SLURM_SHARDS_ON_NODE $TURNO_GPU_MEMORY_MIB $TF_FORCE_GPU_ALLOW_GROWTH \
         $XLA_PYTHON_CLIENT_PREALLOCATE $XLA_PYTHON_CLIENT_MEM_FRACTION .\n",
    );
    let shown = |command: &str| lab.sh(command).ok();
    assert_eq!(
        shown("sbatch -QW -o out show >/dev/null; cat out"),
        "1 11517 true false 0.2278 .\n"
    );
    assert_eq!(
        shown(
            "TF_FORCE_GPU_ALLOW_GROWTH=no XLA_CLIENT_MEM_FRACTION=.1 srun --gres=shard:2 sh show"
        ),
        "2 23034 no false .\n"
    );
    // A job does not inherit the share of the job that submits it.
    assert_eq!(
        shown(
            "srun --gres=shard:1 sbatch -QW -o out --gpus=1 --wrap 'sh show' >/dev/null; cat out"
        ),
        ".\n"
    );
}

/// Runs two jobs on one GPU, of which one passes its share after a restart of the daemons.
fn check_that_only_the_greedy_job_is_stopped(
    mut lab: Lab,
    restart: impl Fn(&mut Lab),
    user: Option<&str>,
) {
    let submit = |script: String| {
        let command = format!(
            "sbatch --parsable --mail-type=FAIL --gpu-memory=8G -o out-%j --wrap \"{script}\""
        );
        let output = match user {
            Some(user) => lab.sh_as(user, &command),
            None => lab.sh(&command),
        };
        output.ok().trim().to_owned()
    };
    let modest = submit(waiting_process("modest"));
    // Its memory is in two processes, of which one is a step that ignores SIGTERM.
    let greedy = submit(format!(
        "{} & srun env --ignore-signal=TERM {}; touch went-on",
        waiting_process("script"),
        waiting_process("step")
    ));
    let [modest_pid, script, step] = ["modest", "script", "step"].map(|name| pid_in(&lab, name));
    set_gpu_value(&lab, FIRST, "busy", 60);
    set_gpu_value(&lab, FIRST, "used", 20_000);
    set_gpu_value(
        &lab,
        FIRST,
        "pids",
        format!("{modest_pid}:11517:60 {script}:3000 {step}:5000"),
    );
    // A process that also draws counts once.
    set_gpu_value(&lab, FIRST, "graphics", format!("{modest_pid}:11517"));
    eventually("each job has its own processes' use", || {
        let [modest, greedy] = [&modest, &greedy].map(|id| job(&lab, id)["gpu_use"].take());
        modest["peak_memory_mib"] == 11_517
            && modest["busy_percent"].as_f64() > Some(0.0)
            && greedy["peak_memory_mib"] == 8000
            && greedy["idle_s"].as_u64() > Some(1)
            && modest["idle_s"].is_null()
    });

    restart(&mut lab);
    set_gpu_value(&lab, FIRST, "graphics", format!("{script}:7000"));
    set_gpu_value(
        &lab,
        FIRST,
        "pids",
        format!("{modest_pid}:11517:60 {step}:5000"),
    );
    eventually("the greedy job is stopped", || {
        job(&lab, &greedy)["state"] == "OUT_OF_MEMORY"
    });
    assert_eq!(job(&lab, &greedy)["ending"], "out_of_gpu_memory");
    assert_eq!(job(&lab, &modest)["state"], "RUNNING");
    assert!(lab.json("sinfo --json")[0]["gpu_states"][0]["out"].is_null());
    assert!(!lab.work_dir().join("went-on").exists());

    let told = lab
        .sh(&format!(
            "turno why {greedy} | xargs; cat out-{greedy}; seff {greedy}"
        ))
        .ok();
    for text in [
        "it used 12000M of GPU memory, and its part of the shared GPU has 11517M",
        "--gpu-memory=23034M",
        "was STOPPED because it used 12000M of GPU memory",
        "GPU Shards: 1 of 4",
    ] {
        assert!(told.contains(text), "{text}: {told}");
    }
    let mail = lab.wait_mail_about(&format!("ob {greedy}"));
    assert!(mail.contains("12000M"), "{mail}");
}

#[test]
#[ignore = "needs root"]
fn a_job_that_passes_its_share_is_stopped_and_its_neighbour_goes_on() {
    check_that_only_the_greedy_job_is_stopped(start_with_quarters(), |lab| lab.start("up"), None);
}

#[test]
#[ignore = "needs root and two users"]
fn a_share_is_also_enforced_without_cgroups() {
    let mut lab = lab_with_mock_gpus("gpu_shards = 4");
    lab.start_as(ANN);
    let restart = |lab: &mut Lab| {
        // The program is running, so it cannot be copied over.
        std::fs::remove_file(lab.folder.path().join("turno")).unwrap();
        lab.start_as(ANN);
    };
    check_that_only_the_greedy_job_is_stopped(lab, restart, Some(ANN));
}

#[test]
#[ignore = "needs root"]
fn the_shares_of_interactive_and_contained_jobs_are_enforced_too() {
    let lab = start_with_quarters();
    let commands = [
        "srun --gres=shard:1",
        "salloc --gres=shard:1 srun",
        "srun --gres=shard:1 --chdir=project --contain",
    ];
    for (id, command) in (1..).zip(commands) {
        // A contained process does not know the id that NVML has for it.
        let sleep = format!("sleep 100.{}", std::process::id());
        let output = lab.sh(&format!(
            "mkdir -p project; {command} {sleep} &
             for _ in $(seq 600); do pid=$(pgrep -xf '{sleep}') && break; sleep 0.05; done
             echo $pid:12000 >gpus/{FIRST}/pids; wait $!"
        ));
        assert!(output.err.contains("12000M of GPU memory"), "{output:?}");
        assert_ne!(output.code, Some(0));
        assert_eq!(lab.wait_ended(id)["ending"], "out_of_gpu_memory");
    }
}

#[test]
#[ignore = "needs root"]
fn a_process_of_no_job_takes_a_shared_gpu_out_and_counts_against_nobody() {
    let lab = start_with_quarters();
    let id = lab.submit(&format!(
        "--gres=shard:1 --wrap \"{}\"",
        waiting_process("pid")
    ));
    let stray = Process(Command::new("sleep").arg("600").spawn().unwrap());
    let processes = format!("{}:100 {}:30000", pid_in(&lab, "pid"), stray.0.id());
    set_gpu_value(&lab, FIRST, "pids", processes);
    eventually("the GPU is out", || {
        lab.sh("sinfo -Rh -o %E")
            .ok()
            .contains("(sleep) uses it outside a job")
            && job(&lab, id)["gpu_use"]["peak_memory_mib"] == 100
    });
    assert_eq!(lab.sh("srun --gres=shard:1 sh look").ok(), "[0] 0\n");
    assert_eq!(job(&lab, id)["state"], "RUNNING");
}

#[test]
fn without_shards_gpu_memory_gets_a_whole_gpu_and_a_sites_own_shard_resource_still_works() {
    let node = "simulate = true\n[[node]]\nnames = 'n1'\ncpus = 4\nmemory = '8G'\ngpus = '2'\ngpu_memory = '16G'\n";
    let mut lab = Lab::new(&format!("{node}gres = 'shard:8'"));
    lab.start("up");
    let show = "sh -c 'echo $SLURM_GPUS_ON_NODE,$SLURM_SHARDS_ON_NODE'";
    let whole = lab.sh(&format!("srun --gpu-memory=8G {show}"));
    assert!(
        whole.out == "1,\n" && whole.err.contains("gives the job a whole GPU"),
        "{whole:?}"
    );
    let refusal = lab.sh("srun --gpu-memory=17G true").expect_refusal();
    assert!(refusal.contains("--gpu-memory=16G or less"), "{refusal}");
    assert_eq!(
        lab.sh(&format!("srun --gres=gpu:2,shard:8 {show}")).ok(),
        "2,\n"
    );

    lab.configure(&format!("{node}gres = 'shard:8'\ngpu_shards = 4"));
    let refusal = lab.sh("scontrol reconfigure").expect_refusal();
    assert!(refusal.contains("remove shard from its gres"), "{refusal}");

    lab.configure(&format!("{node}gpu_shards = 4"));
    lab.sh("scontrol reconfigure").ok();
    assert_eq!(
        lab.sh(&format!("srun --gpu-memory=8G {show}")).ok(),
        "1,2\n"
    );
}

#[test]
#[ignore = "needs root"]
fn an_idle_share_is_cancelled_although_its_gpu_is_busy() {
    let mut lab = lab_with_mock_gpus("gpu_shards = 4");
    lab.write(
        "policy.toml",
        "[[rule]]\nid = 'idle'\nmessage = 'Use it.'\nidle_gpu = { warn = '4s', cancel = '5s' }",
    );
    lab.sh("sed -i '1i policy = \"work\"' ../turno.toml").ok();
    set_gpu_value(&lab, FIRST, "busy", 60);
    lab.start("up");
    let [busy, idle] = ["busy", "idle"].map(|name| {
        lab.submit(&format!(
            "--gres=shard:1 --wrap \"{}\"",
            waiting_process(name)
        ))
    });
    let processes = format!(
        "{}:100:60 {}:100",
        pid_in(&lab, "busy"),
        pid_in(&lab, "idle")
    );
    set_gpu_value(&lab, FIRST, "pids", processes);

    assert_eq!(lab.wait_ended(idle)["state"], "CANCELLED");
    assert_eq!(lab.audit_events(&format!("--job {busy}")), ["admitted"]);
}

#[test]
#[ignore = "needs two users and Python"]
fn the_portal_the_metrics_and_why_show_parts_of_gpus() {
    let mut lab = Lab::new(
        "simulate = true\n[[node]]\nnames = 'n1'\ncpus = 4\nmemory = '8G'\n\
         gpus = '1'\ngpu_memory = '16G'\ngpu_shards = 4",
    );
    lab.start("up");
    let mut browser = lab.sign_in(ANN);
    assert!(browser.get("/submit").body.contains("name=\"gpu-memory\""));
    let first = lab.submit("--gpu-memory=9G --wrap \"$GATE\"");
    let second = lab.submit("--gpu-memory=5G --wrap true");

    let overview = browser.get("/").body.replace("&#x2f;", "/");
    for text in [
        "0.75 / 1",
        "Partly in use",
        "3 / 4",
        "3/4 of a GPU",
        "a part of a GPU",
    ] {
        assert!(overview.contains(text), "{text}: {overview}");
    }
    assert!(browser.get("/nodes").body.contains("0.75 / 1"));
    let metrics = scrape(&lab);
    assert_eq!(metrics["turno_node_gpus_held n1"], 0.75);

    let why = lab
        .sh(&format!(
            "turno why {second} | xargs -0 echo | tr -s ' \\n' ' '"
        ))
        .ok();
    for text in ["5G of GPU memory", "at most 1 shard of a GPU (4G)"] {
        assert!(why.contains(text), "{text}: {why}");
    }
    lab.sh(&format!("scontrol update JobId={second} Gres=shard:1"))
        .ok();
    assert_eq!(lab.wait_ended(second)["state"], "COMPLETED");
    assert_eq!(job(&lab, first)["state"], "RUNNING");

    let mut browser = lab.sign_in(&current_user());
    let fields = [("script", "#!/bin/sh\ntrue"), ("gpu-memory", "3G")];
    assert_eq!(browser.submit("/submit", &fields).status, 303);
    let ended = lab.wait_ended(second + 1);
    assert_eq!(ended["shares"][0]["gpu_share"]["memory_mib"], 4096);
}

#[test]
#[ignore = "needs root"]
fn the_check_for_real_gpus_passes_with_the_mock() {
    let lab = lab_with_mock_gpus("");
    set_gpu_value(&lab, FIRST, "busy", 90);
    set_gpu_value(&lab, FIRST, "pids", "");
    let output = lab.sh(&format!(
        "sed -n '/^\\[gpu\\]/,/^sample_period/p' ../turno.toml >settings.toml
         TURNO_TEST_ONLY=shares MOCK_GPU=$PWD/gpus/{FIRST} PYTHONDONTWRITEBYTECODE=1 \
         PYTHONPATH={REPOSITORY}/tests/programs/mock_torch \
         {REPOSITORY}/tests/gpu-check {TURNO} settings.toml"
    ));
    assert!(output.out.ends_with("4 passed, 0 failed\n"), "{output:?}");
}
