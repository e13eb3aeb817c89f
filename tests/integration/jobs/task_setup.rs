//! Tests what `srun` sets up for each task: its CPUs, its scripts, its program and its display.

use std::process::Stdio;

use crate::support::lab::{Lab, Process, TWO_NODES};

#[test]
#[ignore = "needs root, and two CPUs"]
fn tasks_are_bound_to_their_own_cpus() {
    let lab = Lab::up("[worker]\n[[node]]\nnames = 'n1'\ncpus = 2\nmemory = '4G'");
    lab.write(
        "cpus",
        "echo $SLURM_PROCID $(grep Cpus_allowed_list /proc/self/status | cut -f 2) $(nproc)",
    );
    let bound = |options: &str| {
        let lines = lab.sh(&format!("srun -Q {options} sh cpus | sort")).ok();
        let task = |line: &str| {
            let words: Vec<_> = line.split(' ').collect();
            (words[1].to_owned(), words[2].parse::<u32>().unwrap())
        };
        lines.lines().map(task).collect::<Vec<_>>()
    };

    let by_default = bound("-n2");
    let [(first, 1), (second, 1)] = &by_default[..] else {
        panic!("{by_default:?}");
    };
    assert_ne!(first, second);
    assert_eq!(
        bound(&format!("-n2 --cpu-bind=map_cpu:{second},{first}")),
        [(second.clone(), 1), (first.clone(), 1)]
    );
    let unbound = bound("-n2 --cpu-bind=none");
    assert_eq!([unbound[0].1, unbound[1].1], [2, 2]);

    // A step of one task may use the whole job, unless it is exact.
    let in_job = "salloc -Q -n2 sh -c 'srun -n1 nproc; srun -n1 --exact nproc'";
    assert_eq!(lab.sh(in_job).ok(), "2\n1\n");

    let outside = lab.sh("srun -Q -n2 --cpu-bind=map_cpu:9999 touch ran");
    assert!(
        outside.code != Some(0) && outside.err.contains("none of its step's CPUs"),
        "{outside:?}"
    );
    assert!(!lab.work_dir().join("ran").exists());
}

#[test]
fn one_thread_of_each_core_holds_the_whole_core() {
    let lab = Lab::up(
        "simulate = true\n[[node]]\nnames = 'n1'\ncpus = 8\nmemory = '8G'\n\
         sockets = 2\nthreads_per_core = 2",
    );
    assert_eq!(lab.sh("sinfo -h -o %z").ok(), "2:2:2\n");
    for (options, slots) in [
        ("--ntasks-per-core=1", "4\n"),
        ("--ntasks-per-socket=1", "2\n"),
    ] {
        let command = format!("salloc -Q --exclusive {options} printenv SLURM_TASKS_PER_NODE");
        assert_eq!(lab.sh(&command).ok(), slots);
    }
    let job = lab.submit("-n3 --hint=nomultithread --wrap \"$GATE\"");
    lab.wait_state(job, "RUNNING");
    assert_eq!(lab.sh("sinfo -h -o %C").ok(), "6/2/0/8\n");

    for (options, cause) in [
        ("-N1 -n5 --hint=nomultithread", "than the 4 cores of any"),
        ("-N1 -n3 --ntasks-per-socket=1", "need 3 sockets"),
        ("--cores-per-socket=4", "sockets, cores and threads"),
    ] {
        let refusal = lab
            .sh(&format!("sbatch {options} --wrap true"))
            .expect_refusal();
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn a_step_with_fewer_tasks_than_its_job_says_so() {
    let lab = Lab::up("");
    let step = lab.sh("salloc -Q -n4 srun -c2 echo task");
    assert_eq!(step.out, "task\ntask\n");
    assert!(step.err.contains("only 2 of the job's 4 tasks"), "{step:?}");
}

#[test]
fn a_failed_task_prolog_stops_its_task_and_a_failed_epilog_only_warns() {
    let lab = Lab::up(TWO_NODES);
    lab.sh("printf '#!/bin/sh\\nexit 7\\n' >fails; chmod +x fails")
        .ok();
    let stopped = lab.sh("srun -Q --task-prolog=./fails echo ran");
    assert_eq!((stopped.code, &*stopped.out), (Some(7), ""));
    assert!(stopped.err.contains("--task-prolog failed"), "{stopped:?}");

    let warned = lab.sh("srun -Q -N2 --task-epilog=./fails echo ran");
    assert_eq!((warned.code, &*warned.out), (Some(0), "ran\nran\n"));
    assert_eq!(warned.err.matches("ended with status 7").count(), 2);
}

#[test]
fn a_module_gets_no_native_program_beside_it() {
    let lab = Lab::up("");
    for option in ["--task-prolog=/bin/true", "--task-epilog=/bin/true"] {
        let refusal = lab
            .sh(&format!("srun {option} $GUESTS/wc.wasm"))
            .expect_refusal();
        assert!(refusal.contains("WASI"), "{refusal}");
    }
}

#[test]
fn a_file_of_programs_must_cover_every_task() {
    let lab = Lab::up(TWO_NODES);
    lab.write(
        "programs",
        "\u{feff}# roles\r\n1 echo 'one  %t'\r\n* echo other\r\n",
    );
    assert_eq!(
        lab.sh("srun -Q -l -n3 --multi-prog programs | sort").ok(),
        "0: other\n1: one  %t\n2: other\n"
    );
    lab.write("programs", "0 echo first\n");
    let refusal = lab.sh("srun -Q -n2 --multi-prog programs").expect_refusal();
    assert!(refusal.contains("no program for task 1"), "{refusal}");
}

#[test]
#[ignore = "needs Xvfb"]
fn x11_reaches_the_display_without_its_cookie() {
    let lab = Lab::up(TWO_NODES);
    let cookie = "00112233445566778899aabbccddeeff";
    let server = format!(
        "xauth -q -f server.auth add :0 . {cookie} 2>/dev/null
         exec Xvfb -displayfd 1 -auth server.auth -nolisten tcp -screen 0 321x123x24 >number"
    );
    let _server = Process(lab.shell(&server).stderr(Stdio::null()).spawn().unwrap());
    let display = format!(":{}", lab.wait_for_file("number").trim());
    lab.sh(&format!("xauth -q -f user.auth add {display} . {cookie}"))
        .ok();
    let with_display = |script: &str| {
        lab.sh(&format!(
            "export DISPLAY={display} XAUTHORITY=user.auth; {script}"
        ))
    };

    lab.write("size", "xdpyinfo | grep -m 1 -o 321x123; xauth list");
    for command in [
        "srun -Q -N2 --x11 sh size",
        "salloc -Q -N2 --x11 srun sh size",
    ] {
        let shown = with_display(command).ok();
        assert_eq!(shown.matches("321x123").count(), 2, "{shown}");
        assert!(shown.contains("MIT-MAGIC") && !shown.contains(cookie));
    }
    // Another user of the node can reach the port, but does not have the step's cookie.
    let stranger = with_display("srun -Q --x11 env XAUTHORITY=/dev/null xdpyinfo");
    assert!(
        stranger.err.contains("unable to open display"),
        "{stranger:?}"
    );

    let refusal = lab.sh("srun --x11 true").expect_refusal();
    assert!(refusal.contains("ssh -Y"), "{refusal}");
}
