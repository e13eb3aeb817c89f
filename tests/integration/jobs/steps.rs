//! Tests steps of many tasks and nodes, `salloc`, and terminals.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::process::Command;

use nix::sys::signal::Signal;
use nix::sys::termios::{LocalFlags, tcgetattr};

use crate::support::lab::{CommandOutput, Lab, Process, TWO_NODES, eventually, is_alive, signal};

#[test]
fn a_slow_reader_holds_all_tasks_back_and_loses_nothing() {
    let lab = Lab::up(TWO_NODES);
    lab.write(
        "task.sh",
        "echo $$ >pid$SLURM_PROCID; exec seq -f \"$SLURM_PROCID %.0f\" 2000000",
    );
    let mut pipeline = Process(
        lab.shell("srun -N2 -n3 sh task.sh | (eval \"$GATE\"; cat >all)")
            .spawn()
            .unwrap(),
    );
    for rank in 0..3 {
        let pid = lab.wait_for_file(&format!("pid{rank}"));
        let read_proc =
            |file: &str| std::fs::read_to_string(format!("/proc/{}/{file}", pid.trim())).unwrap();
        eventually("the task waits to write", || {
            read_proc("stat").contains("(seq) S")
        });
    }
    lab.write("go", "");
    assert!(pipeline.0.wait().unwrap().success());
    let in_order =
        "awk '$2 != ++count[$1] { exit 1 } END { print count[0], count[1], count[2] }' all";
    assert_eq!(lab.sh(in_order).ok(), "2000000 2000000 2000000\n");
}

#[test]
fn input_reaches_every_task_whole_or_only_the_one_named() {
    let lab = Lab::up(TWO_NODES);
    let sum = lab
        .sh("head -c 3000000 /dev/urandom | tee data | md5sum")
        .ok();
    assert_eq!(lab.sh("srun -N2 -n3 md5sum <data").ok(), sum.repeat(3));
    assert_eq!(
        lab.sh("srun -l -N2 -i 1 wc -c <data | sort").ok(),
        "0: 0\n1: 3000000\n"
    );
}

#[test]
fn tasks_on_all_nodes_end_with_their_srun_and_its_job_goes_on() {
    let lab = Lab::up(TWO_NODES);
    let job = lab.submit("-N2 --wrap \"$GATE\"");
    lab.write(
        "task.sh",
        "trap '' TERM; setsid sh -c 'echo $$ >pid$SLURM_STEP_ID.$SLURM_PROCID; exec sleep 600' & wait",
    );
    lab.wait_state(job, "RUNNING");
    for (step, how) in [(0, Signal::SIGINT), (1, Signal::SIGKILL)] {
        let srun = Process(
            lab.shell("SLURM_JOB_ID=1 exec srun sh task.sh 2>/dev/null")
                .spawn()
                .unwrap(),
        );
        let pids = [0, 1].map(|rank| lab.wait_for_file(&format!("pid{step}.{rank}")));
        signal(srun.0.id(), how);
        eventually("the step is over", || {
            lab.sh(&format!("sacct -nP -j 1.{step} -o NodeList,NTasks,State"))
                .ok()
                .contains("n[1-2]|2|CANCELLED")
        });
        assert!(!pids.iter().any(|pid| is_alive(pid)));
    }
    assert_eq!(lab.job(job)["state"], "RUNNING");
}

#[test]
fn a_step_waits_for_the_cpus_of_another_unless_it_overlaps() {
    let lab = Lab::up("");
    lab.write(
        "first.sh",
        format!(
            "echo >started; {}; echo first >>order",
            crate::support::lab::WAIT_FOR_GO
        ),
    );
    let script = "srun sh first.sh & until [ -e started ]; do sleep 0.05; done; \
        srun --overlap sh -c 'echo beside >>order'; srun sh -c 'echo second >>order' 2>said; wait";
    lab.write("job.sh", format!("#!/bin/sh\n{script}\n"));
    let job = lab.submit("job.sh");
    assert!(
        lab.wait_for_file("said")
            .contains("--overlap would share them")
    );
    lab.write("go", "");
    assert_eq!(
        (&lab.wait_ended(job)["state"], &*lab.read("order")),
        (&"COMPLETED".into(), "beside\nfirst\nsecond\n")
    );
}

#[test]
fn a_module_runs_as_many_tasks_each_in_its_sandbox() {
    let lab = Lab::up(TWO_NODES);
    assert_eq!(
        lab.sh("echo a b | srun -l -N2 -n3 $GUESTS/wc.wasm | sort")
            .ok(),
        "0: 1 2 4 -\n1: 1 2 4 -\n2: 1 2 4 -\n"
    );
    lab.write(
        "trap.wasm",
        wat::parse_str(r#"(module (func (export "_start") unreachable))"#).unwrap(),
    );
    let trapped = lab.sh("srun -N2 trap.wasm");
    assert!(
        trapped.code != Some(0)
            && trapped.err.contains("task 1")
            && trapped.err.contains("unreachable"),
        "{trapped:#?}"
    );
}

#[test]
fn a_step_goes_on_through_restarts_of_both_daemons() {
    let mut lab = Lab::with_separate_daemons("");
    lab.write(
        "task.sh",
        format!(
            "seq 1000; echo >started$SLURM_PROCID; {}; seq 1001 2000; cat",
            crate::support::lab::WAIT_FOR_GO
        ),
    );
    let mut srun = Process(
        lab.shell("(eval \"$GATE\"; echo 2001) | srun -l -n2 sh task.sh >all")
            .spawn()
            .unwrap(),
    );
    for name in ["started0", "started1"] {
        lab.wait_for_file(name);
    }
    lab.start_worker();
    lab.start("head");
    lab.write("go", "");
    assert!(srun.0.wait().unwrap().success());
    lab.sh("for rank in 0 1; do sed -n \"s/^$rank: //p\" all | cmp - <(seq 2001); done")
        .ok();
}

#[test]
fn an_allocation_lasts_as_long_as_its_salloc() {
    let lab = Lab::up(TWO_NODES);
    let outcome = lab.sh("salloc -N2 sh -c 'srun printenv SLURMD_NODENAME | sort; exit 3'");
    assert_eq!((outcome.code, &*outcome.out), (Some(3), "n1\nn2\n"));
    assert_eq!(
        (&lab.job(1)["state"], &lab.job(1)["exit_code"]),
        (&"FAILED".into(), &3.into())
    );

    let holder = Process(
        lab.shell(
            "exec salloc -Q -N2 srun sh -c 'echo $$ >pid$SLURM_PROCID; exec sleep 600' 2>/dev/null",
        )
        .spawn()
        .unwrap(),
    );
    let pids = ["pid0", "pid1"].map(|name| lab.wait_for_file(name));
    drop(holder);
    assert_eq!(lab.wait_ended(2)["state"], "CANCELLED");
    assert!(!pids.iter().any(|pid| is_alive(pid)));

    let timed = lab.sh("salloc -t 1s -K sleep 600");
    assert!(
        timed.code == Some(129) && timed.err.contains("time limit"),
        "{timed:#?}"
    );
    assert_eq!(
        lab.sh("salloc --no-shell 2>&1; srun --jobid=4 echo in; scancel 4")
            .ok(),
        "salloc: Granted job allocation 4\nin\n"
    );
}

#[test]
fn what_a_step_cannot_have_is_named() {
    let lab = Lab::up(TWO_NODES);
    for (options, message) in [
        ("-N3", "needs 3 nodes and may use 2"),
        ("-N2 -r1", "needs 2 nodes and may use 1"),
        ("-n9", "too few for this step"),
        ("-n1 -i 1", "--input=1 names no task"),
        ("-o 0", "only one task's output"),
        ("-N2 -n1", "1 task cannot use 2 nodes"),
        ("-p other", "--partition has no effect on a step"),
        ("-l -o out.%t", "--label has no effect"),
        ("--multi-prog", "cannot open true"),
    ] {
        let outcome = lab.sh(&format!("salloc -Q -N2 -n4 srun {options} true"));
        assert!(outcome.err.contains(message), "{options}: {outcome:#?}");
    }
    assert_eq!(
        lab.sh("salloc -Q -n4 env SLURM_NTASKS=2 srun echo a").ok(),
        "a\na\n"
    );
}

/// A `Terminal` is the master side of a pseudo-terminal, where a user would type and read.
struct Terminal(File);

impl Terminal {
    /// Types `keys` and waits until the terminal shows `awaited`.
    #[track_caller]
    fn type_and_await(&mut self, keys: &str, awaited: &str) {
        self.0.write_all(keys.as_bytes()).unwrap();
        let mut seen = Vec::new();
        eventually(&format!("the screen shows {awaited:?}"), || {
            _ = self.0.read_to_end(&mut seen);
            String::from_utf8_lossy(&seen).contains(awaited)
        });
    }
}

#[test]
fn a_shell_gets_a_real_terminal_with_its_size_and_ctrl_c() {
    let lab = Lab::up("");
    let pty = nix::pty::openpty(None, None).unwrap();
    nix::fcntl::fcntl(
        &pty.master,
        nix::fcntl::F_SETFL(nix::fcntl::OFlag::O_NONBLOCK),
    )
    .unwrap();
    let terminal = || -> OwnedFd { pty.slave.try_clone().unwrap() };
    let resize =
        |size: [&str; 4]| CommandOutput::of(Command::new("stty").args(size).stdin(terminal())).ok();
    resize(["rows", "30", "cols", "100"]);
    let mut shell = lab.shell("PS1='ready> ' exec setsid --ctty srun --pty sh -i");
    let mut srun = Process(
        shell
            .stdin(terminal())
            .stdout(terminal())
            .stderr(terminal())
            .spawn()
            .unwrap(),
    );
    let mut user_side = Terminal(pty.master.try_clone().unwrap().into());
    user_side.type_and_await("stty size\n", "30 100\r\n");
    resize(["rows", "40", "cols", "120"]);
    user_side.type_and_await(
        "until stty size | grep '40 12.'; do sleep 0.05; done\r",
        "40 120",
    );
    user_side.type_and_await("sh -c 'echo as$((1))eep; exec sleep 600'\r", "as1eep");
    user_side.type_and_await("\x03", "^C");
    user_side.type_and_await("echo status $?; exit 5\r", "status 130");
    assert_eq!(srun.0.wait().unwrap().code(), Some(5));
    assert!(
        tcgetattr(terminal())
            .unwrap()
            .local_flags
            .contains(LocalFlags::ICANON | LocalFlags::ECHO)
    );
}
