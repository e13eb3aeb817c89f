//! Tests usage accounting, reports and simulated replays.

mod committee;
mod spreadsheets;
mod usage_notes;

use serde_json::{Value, json};

use crate::support::lab::{CommandOutput, Lab, TURNO};

#[test]
fn each_job_is_charged_its_own_cpu_time_and_memory() {
    let lab = Lab::up("");
    // The kernel stops each of the two shells after a second of CPU time.
    lab.write("burn", "ulimit -t 1; while :; do :; done");
    let id = lab
        .submit("--wrap 'sh burn; srun sh burn; head -c 150M /dev/zero | tail -c 150M >/dev/null'");
    lab.wait_ended(id);
    let job = &lab.json(&format!("seff --json {id}"))[0];
    assert!(
        (1.9..5.0).contains(&job["cpu_s_used"].as_f64().unwrap()),
        "{job}"
    );
    assert!(
        (0.14..0.3).contains(&job["memory_efficiency"].as_f64().unwrap()),
        "{job}"
    );

    // Guests share a runner, whose time so far must not be charged to the next.
    let guest = |body| {
        wat::parse_str(format!(
            "(module (memory (export \"memory\") 32) (func (export \"_start\") (local i32) {body}))"
        ))
    };
    lab.write(
        "busy.wasm",
        guest("(loop (br_if 0 (local.tee 0 (i32.add (local.get 0) (i32.const 4)))))").unwrap(),
    );
    lab.write("idle.wasm", guest("").unwrap());
    let [_, busy, idle] = ["idle.wasm", "busy.wasm", "idle.wasm"]
        .map(|module| lab.run_to_end(module).0["usage"].take());
    assert!(
        busy["user_cpu_ms"].as_u64().unwrap() > 5 * idle["user_cpu_ms"].as_u64().unwrap(),
        "{busy} {idle}"
    );
    assert_eq!(idle["peak_memory_kib"], 2048);
}

#[test]
fn a_report_prices_an_outside_account_and_keeps_labels_text() {
    let user = crate::support::lab::current_user();
    let mut lab = Lab::with_separate_daemons(
        "simulate = true\n[[node]]\nnames = 'n1'\ncpus = 4\nmemory = '8G'\ngpus = '1'",
    );
    lab.run_to_end("-A '=1+1,\"x\"' --wrap true");
    let accounts = format!(
        "[billing]\ncurrency = 'EUR'\n[[account]]\nname = 'outside'\ncpu_hour_price = 1000\ngpu_hour_price = 5000\n\
        [[account]]\nname = 'acme'\nparent = 'outside'\nusers = ['{user}']"
    );
    std::fs::write(
        lab.config_path(),
        std::fs::read_to_string(lab.config_path()).unwrap() + &accounts,
    )
    .unwrap();
    lab.start("head");
    assert!(
        lab.sh("sbatch -QW -A free -c 2 --gres=gpu:1 --wrap 'sleep 1'")
            .err
            .contains("charged to acme")
    );

    lab.submit("-H --wrap true");
    assert_eq!(
        lab.sh("squeue -h -A acme -o %a; SLURM_TIME_FORMAT=%% sacct -XnP -j 1 -o Start")
            .ok(),
        "acme\n%\n"
    );

    let rows = lab.json("turno report --json --by account,user");
    let label = &rows[0];
    let acme = &rows[1];
    assert_eq!(
        (&label["cost"], &acme["account"], &acme["jobs"]),
        (&Value::Null, &json!("acme"), &json!(1))
    );
    let [cpu_hours, gpu_hours, cost] =
        ["cpu_hours", "gpu_hours", "cost"].map(|key| acme[key].as_f64().unwrap());
    assert!(
        gpu_hours >= 1.0 / 3600.0
            && cpu_hours == 2.0 * gpu_hours
            && (cost - 7000.0 * gpu_hours).abs() < 1e-9
    );
    let csv = lab.sh("turno report --csv --by account").ok();
    assert!(
        csv.starts_with(
            "\"account\",\"jobs\",\"cpu_hours\",\"gpu_hours\",\"cost\",\"currency\"\n\"'=1+1,\"\"x\"\"\",1,"
        ),
        "{csv}"
    );
    assert_eq!(lab.json("turno report --json --to 2020-01"), json!([]));
    assert_eq!(
        lab.sh(&format!(
            "sacctmgr -nsP list user {user} format=account%256"
        ))
        .ok(),
        "acme\n"
    );
}

#[test]
fn a_user_in_no_account_is_listed_with_none_so_that_tools_take_any_label() {
    let lab = Lab::up("");
    lab.run_to_end("-A thesis --wrap true");
    assert_eq!(
        lab.sh("sacctmgr -n -s list user $(id -un) format=account%256; sshare -U --format Account%256 --noheader").ok(),
        ""
    );
    assert_eq!(
        lab.sh("sacct -XnP -A thesis -o Account,State").ok(),
        "thesis|COMPLETED\n"
    );
}

#[test]
fn history_is_replayed_on_another_configuration() {
    let lab = Lab::up("");
    lab.sh("sbatch -QW -a 1-4 -c 4 --wrap 'sleep 0.2'; printf '[[node]]\\nnames = \"n[1-4]\"\\ncpus = 4\\nmemory = \"8G\"' >more.toml").ok();
    let [same, larger] = ["", "--config more.toml"]
        .map(|more| lab.json(&format!("turno simulate --history --json {more}")));
    assert_eq!(
        (&same["jobs"], &larger["jobs"], &larger["mean_wait_s"]),
        (&json!(4), &json!(4), &json!(0.0))
    );
    assert!(same["mean_wait_s"].as_f64().unwrap() >= 0.3);
}

/// Runs `turno simulate` on a trace in the Standard Workload Format.
fn simulate(trace: &[u8], options: &str) -> CommandOutput {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("trace.swf"), trace).unwrap();
    CommandOutput::of(
        std::process::Command::new(TURNO)
            .current_dir(&folder)
            .args(["simulate", "trace.swf", "--json"])
            .args(options.split(' ')),
    )
}

#[test]
fn a_trace_is_replayed_with_waits_that_can_be_worked_out_by_hand() {
    // Each tuple has the submission time, run time, size, limit and user. The first job is cut at
    // its limit, and the last has no size.
    let jobs = [
        (0, 150, 3, 100, 1),
        (10, 100, 4, -1, 1),
        (20, 50, 1, 80, 1),
        (30, 100, 4, 100, 2),
        (40, 5, -1, 5, 2),
    ];
    let lines = jobs.map(|(submit, run, size, limit, user)| {
        format!("1 {submit} 0 {run} {size} -1 -1 -1 {limit} -1 1 {user} 1 -1 -1 1 -1 -1\r\n")
    });
    let trace = format!("\u{feff}; MaxProcs: 4\r\n\r\n{}", lines.concat());
    for (options, waits) in [
        ("--order fifo --backfill off", [0, 90, 180, 220]),
        ("--order fifo --backfill on", [0, 90, 0, 170]),
        ("--order fairshare --backfill off", [0, 190, 280, 70]),
        ("--cpus 12", [0; 4]),
    ] {
        let summary: Value =
            serde_json::from_str(&simulate(trace.as_bytes(), options).ok()).unwrap();
        let slowdown = waits
            .iter()
            .zip([100.0, 100.0, 50.0, 100.0])
            .map(|(wait, run)| (f64::from(*wait) + run) / run)
            .sum::<f64>()
            / 4.0;
        assert_eq!(
            (&summary["jobs"], &summary["skipped"]),
            (&json!(4), &json!(1))
        );
        assert_eq!(
            summary["mean_wait_s"],
            f64::from(waits.iter().sum::<i32>()) / 4.0,
            "{options}"
        );
        assert!((summary["bounded_slowdown"].as_f64().unwrap() - slowdown).abs() < 1e-9);
    }
    assert!(
        simulate(trace.as_bytes(), "--cpus 3")
            .err
            .contains("left out 2 jobs")
    );
    assert!(
        simulate(trace.replace(" 150 ", " 1,5 ").as_bytes(), "--cpus 4")
            .expect_refusal()
            .contains("trace.swf:3: field 4")
    );
}
