//! Tests looking into a running job: `sstat`, and the use so far in `seff` and `turno why`.

use nix::sys::signal::Signal;

use crate::support::lab::{ANN, BOB, Lab, eventually, signal};

/// A task that uses a second of CPU time, writes 3 MiB and then holds over 50 MB.
const TASK: &str = r#"
bash -c 'ulimit -t 1; while :; do :; done' || true
dd if=/dev/zero of=written bs=1M count=3 status=none
printf -v held %50000000s ''
echo >ready
eval "$GATE"
"#;

/// Returns the numbers of a command's only line, which has a `|` between them.
#[track_caller]
fn numbers<const N: usize>(lab: &Lab, command: &str) -> [u64; N] {
    let line = lab.sh(command).ok();
    let numbers = line
        .trim()
        .split('|')
        .map(|cell| cell.parse().expect(&line));
    numbers.collect::<Vec<_>>().try_into().expect(&line)
}

#[test]
fn a_deleted_file_does_not_count_as_a_tasks_memory() {
    let lab = Lab::up("");
    lab.run_to_end("--wrap 'head -c 200M /dev/zero >$TMPDIR/big; rm $TMPDIR/big'");
    let sacct = "sacct -nP --noconvert -j 1.batch -o AveRSS,MaxVMSize";
    let figures: [_; 2] = numbers(&lab, sacct);
    assert!(
        figures.iter().all(|bytes| *bytes < 100 << 20),
        "{figures:?}"
    );
}

#[test]
fn a_step_is_measured_at_once_and_across_restarts_of_both_daemons() {
    let mut lab = Lab::with_separate_daemons("");
    lab.write("task", TASK);
    let id = lab.submit("--wrap 'srun bash task'");
    lab.wait_for_file("ready");
    let sstat = format!("sstat -nP --noconvert -j {id} -o MaxRSS,AveRSS,MaxVMSize,MaxDiskWrite");
    let assert_measured = |lab: &Lab| {
        let [peak, present, size, written] = numbers(lab, &sstat);
        assert!(50_000_000 < present && present <= peak && peak <= size);
        assert_eq!(written >> 20, 3);
    };
    assert_measured(&lab);

    // Without its worker, the job's figures are left out and not made up.
    let mut worker = lab.worker.take().unwrap();
    signal(worker.0.id(), Signal::SIGKILL);
    worker.0.wait().unwrap();
    lab.wait_node("n1", "down*");
    let partial = lab.sh(&sstat);
    assert_eq!(partial.out, "|||\n");
    assert!(partial.err.contains("n1 did not answer"), "{partial:#?}");
    let report = lab.sh(&format!("seff {id}")).ok();
    assert!(!report.contains("CPU Utilized") && report.contains("nodes answer"));

    lab.start("head");
    lab.start_worker();
    lab.wait_node("n1", "mix");
    assert_measured(&lab);

    let job = &lab.json(&format!("seff --json {id}"))[0];
    assert!(job["cpu_s_used"].as_f64().unwrap() > 0.9, "{job}");
    assert!(job["memory_efficiency"].as_f64().unwrap() > 0.04, "{job}");
    assert!(
        lab.sh(&format!("seff {id}"))
            .ok()
            .contains("its use so far")
    );
    assert!(
        lab.sh(&format!("turno why {id}"))
            .ok()
            .contains("So far it has kept")
    );

    lab.write("go", "");
    lab.wait_ended(id);
    let [peak, mean, size] = numbers(
        &lab,
        &format!("sacct -nP --noconvert -j {id}.0 -o MaxRSS,AveRSS,MaxVMSize"),
    );
    assert!(50_000_000 < mean && mean <= peak && mean <= size);
    let ended = lab.sh(&sstat);
    assert!(
        ended.out.is_empty() && ended.err.contains("is not running"),
        "{ended:#?}"
    );
}

#[test]
fn a_step_that_ends_before_any_sample_still_has_its_figures() {
    let lab = Lab::up("");
    let write = "dd if=/dev/zero of=/dev/null bs=1M status=none count=\\$((SLURM_PROCID + 1))";
    lab.write(
        "job",
        format!("#!/bin/sh\nsrun -n 3 sh -c \"{write}\"\nsrun -n 1 sh -c \"{write}\"\n"),
    );
    let id = lab.submit("-n 3 job");
    lab.wait_ended(id);
    assert_eq!(
        lab.sh(&format!(
            "sacct -nP -j {id} -o MaxDiskWrite,MaxDiskWriteTask,AveDiskWrite | tail -2"
        ))
        .ok(),
        "3.00M|2|2.00M\n1.00M|0|1.00M\n"
    );
}

#[test]
fn a_running_guest_has_its_cpu_time_and_no_figures_of_its_runners_files() {
    let lab = Lab::up("");
    let guest = |body| {
        wat::parse_str(format!(
            "(module (memory (export \"memory\") 1) (func (export \"_start\") (local i32) {body}))"
        ))
    };
    lab.write("spin.wasm", guest("(loop (br 0))").unwrap());
    let id = lab.submit("spin.wasm");
    let used_s = || lab.json(&format!("seff --json {id}"))[0]["cpu_s_used"].as_f64();
    eventually("the guest has used CPU time", || used_s() > Some(0.1));
    assert_eq!(
        lab.sh(&format!("sstat -nP -j {id} -o NTasks,MaxDiskRead"))
            .ok(),
        "1|\n"
    );
}

#[test]
#[ignore = "needs root and two users"]
fn only_a_jobs_owner_and_the_staff_look_into_it() {
    let lab = Lab::up("");
    lab.sh_as(
        ANN,
        r#"sbatch --comment=secret --wrap "srun -J secret sh -c 'echo >ready; $GATE'""#,
    )
    .ok();
    lab.wait_for_file("ready");

    for command in [
        "sstat -n -j 1",
        "scontrol write batch_script 1 -",
        "sacct -B -j 1",
    ] {
        let refusal = lab.sh_as(BOB, command).expect_refusal();
        assert!(refusal.contains("only a job's owner"), "{refusal}");
        assert!(!lab.sh_as(ANN, command).ok().is_empty());
        assert!(!lab.sh(command).ok().is_empty());
    }
    let listings = "squeue -s; squeue -s --json; scontrol show step; squeue -o %all; \
        sacct -a -P -o ALL; seff 1; turno why 1";
    let own = lab.sh_as(ANN, listings).ok();
    let others = lab.sh_as(BOB, listings).ok();
    for private in ["secret", "--wrap", "CPU Utilized", "So far"] {
        assert!(
            own.contains(private) && !others.contains(private),
            "{private}\n{others}"
        );
    }
    assert!(others.contains("1.0"));
}
