//! Tests the queue's order, changes to jobs, preemption, drains and reservations.

use serde_json::json;

use crate::support::lab::{CommandOutput, Lab, eventually};

/// Masks what depends on the clock or the user.
fn mask_varying_text(text: &str) -> String {
    let script = r#"sed -E 's/[0-9]{4}-[0-9]{2}-[0-9]{2} [0-9:]{5}/DATE/g; s/(less than a second|[0-9]+ seconds?)/MOMENTS/g
        s/\(in [^),]*\)/(in A WHILE)/g; s/00:5[0-9]:00/00:5N:00/g; /^So far/d' <<<$0 | sed "s/\b$(id -un)\b/USER/g""#;
    CommandOutput::of(std::process::Command::new("bash").args(["-c", script, text])).ok()
}

#[test]
fn why_explains_each_kind_of_wait_and_its_advice_works() {
    let lab = Lab::up(
        "simulate = true\n[[node]]\nnames = 'n1'\ncpus = 4\nmemory = '8G'\ngpus = 'l40s:2'",
    );
    let jobs = [
        "-t 60 -c 2 --gres=gpu:1 --wrap \"$GATE\"",
        "-t 60 -c 4 --gres=gpu:2 --wrap true",
        "-t 120 --wrap true",
        "--hold --wrap true",
        "-d afterok:1:2 --wrap true",
        "--begin=now+2hours --wrap true",
        "-t 5 -a 1-9%1 --wrap \"$GATE\"",
    ];
    let ids = jobs.map(|job| lab.submit(job));
    lab.sh("timeout 90 sh -c 'until squeue -h -t R -o %i | grep -q 7_1; do sleep 0.05; done'")
        .ok();
    insta::assert_snapshot!(mask_varying_text(
        &ids.map(|id| lab.sh(&format!("turno why {id}")).ok())
            .join("\n")
    ));

    let answer = lab.json("turno why --json 3");
    assert_eq!(
        (&answer["jobs_ahead"], &answer["reason"]),
        (&json!(1), &json!("Priority"))
    );
    let planned = lab
        .sh("date -d $(squeue --start -h -j 2 -o %S) +%s; date -d $(squeue -h -j 1 -o %e) +%s")
        .ok();
    assert!(
        planned
            .lines()
            .all(|line| Some(line) == planned.lines().next()),
        "{planned}"
    );
    lab.sh(answer["next_steps"][0]
        .as_str()
        .unwrap()
        .split_once(": ")
        .unwrap()
        .1)
        .ok();
    assert_eq!(lab.wait_ended(3)["state"], "COMPLETED");
}

#[test]
fn why_explains_each_kind_of_end() {
    let lab = Lab::up(
        "[[partition]]\nname = 'short'\nnodes = 'ALL'\nmax_time = '2s'\n[[partition]]\nname = 'long'\nnodes = 'ALL'",
    );
    for (name, body) in [
        ("trap.wasm", "unreachable"),
        ("greedy.wasm", "(drop (memory.grow (i32.const 2000)))"),
    ] {
        let module = format!(
            "(module (memory (export \"memory\") 1) (func $main (export \"_start\") {body}))"
        );
        lab.write(name, wat::parse_str(module).unwrap());
    }
    let jobs = [
        "-p long -t 1s --wrap 'sleep 600'",
        "--wrap 'sleep 600'",
        "-p long --mem=64M greedy.wasm",
        "-p long trap.wasm",
        "-p long --wrap 'kill -SEGV $$'",
        "-p long -e errors --wrap no-such-program",
        "-p long -D /no/such/folder -o /dev/null --wrap true",
        "-p long -t 600s --signal=B:USR1@599 --wrap 'sleep 600'",
        "-d afterok:1 --kill-on-invalid-dep=yes --wrap true",
    ];
    let ids = jobs.map(|job| lab.submit(job));
    let stuck = lab.submit("-d afterok:2 --wrap true");
    for id in ids {
        lab.wait_ended(id);
    }
    let answers: Vec<_> = ids
        .iter()
        .chain([&stuck])
        .map(|id| lab.sh(&format!("turno why {id}")).ok())
        .collect();
    insta::assert_snapshot!(mask_varying_text(&answers.join("\n")));
}

#[test]
fn a_preempted_job_is_warned_and_runs_again() {
    let partitions = "[[partition]]\nname = 'main'\nnodes = 'ALL'\n[[partition]]\nname = 'spare'\nnodes = 'ALL'\npreemptible = true";
    let lab = Lab::up(&format!("[scheduler]\npreempt_grace = '1s'\n{partitions}"));
    lab.write(
        "job.sh",
        format!(
            "#!/bin/bash\ntrap 'echo warned' USR1\necho run ${{SLURM_RESTART_COUNT:-0}}\n{}\n",
            crate::support::lab::WAIT_FOR_GO
        ),
    );
    let spare = lab.submit("-p spare -c 4 --signal=B:USR1 --open-mode=append -o log job.sh");
    lab.wait_for_file("log");
    assert_eq!(lab.run_to_end("--wrap true").0["state"], "COMPLETED");
    eventually("it runs again", || lab.read("log").contains("run 1"));
    let log = lab.read("log").replace("Terminated\n", "");
    assert_eq!(
        log,
        "run 0\nwarned\nturno: job 1 was CANCELLED DUE TO PREEMPTION\nrun 1\n"
    );
    let runs = lab
        .sh(&format!(
            "sacct -DXnP -j {spare} -o State; sacct -DnP -s PREEMPTED -o JobID"
        ))
        .ok();
    assert_eq!(runs, "PREEMPTED\nRUNNING\n1\n1.batch\n");
}

#[test]
fn a_job_requeues_itself_on_its_warning_which_comes_without_the_head() {
    let mut lab = Lab::with_separate_daemons("");
    let body = "trap 'echo >warned; scontrol requeue $SLURM_JOB_ID; echo $? >code' USR1; echo >began; while [ -z $SLURM_RESTART_COUNT ] && [ -d ../work ]; do sleep 0.05; done";
    lab.write("job.sh", format!("#!/bin/sh\n{body}\n"));
    let id = lab.submit("-t 300s --signal=B:USR1@297 job.sh");
    lab.wait_for_file("began");
    lab.head = None;
    lab.wait_for_file("warned");
    lab.start("head");
    let job = lab.wait_ended(id);
    assert_eq!(
        (&job["state"], &job["restarts"], lab.read("code").as_str()),
        (&json!("COMPLETED"), &json!(1), "0\n")
    );
}

#[test]
fn a_running_jobs_new_time_limit_holds_also_if_the_worker_was_away() {
    let mut lab = Lab::with_separate_daemons("");
    let extended = lab.submit("-t 8s --wrap \"echo >began; $GATE\"");
    lab.wait_for_file("began");
    lab.sh(&format!("scontrol update JobId={extended} TimeLimit+=10"))
        .ok();
    let shortened = lab.submit("--wrap \"echo >too; $GATE\"");
    lab.wait_for_file("too");
    lab.worker = None;
    eventually("the node is down", || {
        lab.sh("sinfo -h -o %t").ok() == "down*\n"
    });
    lab.sh(&format!("scontrol update JobId={shortened} TimeLimit=10s"))
        .ok();
    lab.start_worker();
    assert_eq!(lab.wait_ended(shortened)["state"], "TIMEOUT");
    let job = lab.job(extended);
    assert_eq!(
        (&job["state"], &job["time_limit_s"]),
        (&json!("RUNNING"), &json!(608))
    );
}

/// Checks that holds, updates, drains, reservations, steps and usage survive a killed head.
/// `settings` selects the database.
fn what_was_set_survives_a_crash(settings: &str) {
    let mut lab = Lab::with_separate_daemons(settings);
    lab.sh("sbatch -QW -a 1-2 --wrap 'srun -J inner true; exit $((SLURM_ARRAY_TASK_ID - 1))' || true
        sbatch -Q -H -a 1-6 -J old --wrap true; scontrol update JobId=3_[2-3] JobName=new Nice=7 Dependency=afterok:1_2
        scontrol release 3_[2-4]; turno wait 3_4
        scontrol update NodeName=n1 State=DRAIN Reason='new disk'
        scontrol create reservation ReservationName=class StartTime=2040-01-01 Duration=2h Nodes=ALL Users=root Flags=WEEKLY")
        .ok();
    let state = |lab: &Lab| {
        lab.sh("squeue -h -o '%i %j %y %r %E' -S j; sinfo -h -o %E; sinfo -hT; sacct -nP -j 1_1 -o JobName").ok()
    };
    let usage = |lab: &Lab| lab.json("sshare --json")[0]["usage"].as_f64().unwrap();
    let before = state(&lab);
    let used = usage(&lab);
    assert_eq!(
        before,
        "3_[2-3] new 7 DependencyNeverSatisfied afterok:1_2(failed)\n3_[1,5-6] old 0 JobHeldUser (null)\nnew disk\n\
        class  INACTIVE  2040-01-01T00:00:00  2040-01-01T02:00:00  02:00:00  n1\nwrap\nbatch\ninner\n"
    );
    lab.start("head");
    assert_eq!(state(&lab), before);
    assert!(used > 0.0 && (usage(&lab) - used).abs() < 0.01);
    lab.sh(
        "scontrol update NodeName=n1 State=RESUME; scontrol delete ReservationName=class
        scontrol update JobId=3 Dependency=; scontrol release 3; turno wait 3",
    )
    .ok();
    lab.start("head");
    assert_eq!(
        lab.sh("sacct -XnP --name=new -o JobID,State; sinfo -hT")
            .ok(),
        "3_2|COMPLETED\n3_3|COMPLETED\n"
    );
}

#[test]
fn holds_updates_drains_reservations_steps_and_usage_survive_a_crash() {
    what_was_set_survives_a_crash("");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn holds_updates_drains_reservations_steps_and_usage_survive_a_crash_on_postgres() {
    what_was_set_survives_a_crash(&crate::support::lab::new_postgres_setting("scheduling"));
}

#[test]
fn wrong_changes_are_refused_with_the_way_out() {
    let lab = Lab::up(
        "[[qos]]\nname = 'high'\npriority = 1\n[[account]]\nname = 'acme'\nusers = ['somebody']",
    );
    lab.run_to_end("--wrap true");
    lab.submit("-t 60 --no-requeue --wrap \"echo >began; $GATE\"");
    lab.submit("-H --wrap true");
    lab.wait_for_file("began");
    let commands = [
        "sbatch -d afterok:99 --wrap true",
        "sbatch -d afterok: --wrap true",
        "sbatch --qos=top --wrap true",
        "sbatch -A acme --wrap true",
        "sbatch --reservation=class --wrap true",
        "scontrol hold 99",
        "scontrol hold 2",
        "scontrol hold 3_1",
        "scontrol requeue 1",
        "scontrol requeue 2",
        "scontrol update JobId=2 Partition=main",
        "scontrol update JobId=3 CPUsPerTask=9",
        "scontrol update JobId=3 Dependency=afterany:3",
        "scontrol update JobId=3 TimeLimit=soon",
        "scontrol update JobId=3 Priority=5",
        "scontrol update JobId=3",
        "scontrol update NodeName=n1 State=DRAIN",
        "scontrol update NodeName=n2 State=RESUME",
        "scontrol create reservation Nodes=ALL Users=daemon",
        "scontrol create reservation Nodes=ALL Duration=1h",
        "scontrol create reservation Nodes=ALL Duration=2d Accounts=acme Flags=DAILY",
        "scontrol delete ReservationName=class",
        "sacct -o JobNme",
        "sacct -S 2030-01-02 -E 2030-01-01",
        "sacctmgr add user ann",
        "turno report --by week",
    ];
    let answers =
        commands.map(|command| format!("$ {command}\n{}", lab.sh(command).expect_refusal()));
    insta::assert_snapshot!(mask_varying_text(&answers.concat()));
}
