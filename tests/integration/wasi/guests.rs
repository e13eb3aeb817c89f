//! Tests what WASI guests can do, and where they are stopped.

use crate::support::guests::{EXIT_WITH_ARGUMENT_LENGTH, SLEEP};
use crate::support::lab::{Lab, eventually};

/// Writes `guest.wasm`, whose `_start` is `body`. `$print` writes memory to standard output, and
/// `$open` opens the name at address 500 for writing in a preopened folder.
fn write_guest(lab: &Lab, extra: &str, body: &str) {
    let text = format!(
        r#"(module
        (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
        (import "wasi_snapshot_preview1" "environ_sizes_get" (func $environ_sizes (param i32 i32) (result i32)))
        (import "wasi_snapshot_preview1" "environ_get" (func $environ (param i32 i32) (result i32)))
        (import "wasi_snapshot_preview1" "path_open" (func $path_open (param i32 i32 i32 i32 i32 i64 i64 i32 i32) (result i32)))
        (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
        (memory (export "memory") 2)
        (data (i32.const 500) "file")
        (func $print (param $at i32) (param $bytes i32)
            (i32.store (i32.const 0) (local.get $at))
            (i32.store (i32.const 4) (local.get $bytes))
            (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8))))
        (func $open (param $folder i32) (result i32)
            (call $path_open (local.get $folder) (i32.const 0) (i32.const 500) (i32.const 4) (i32.const 1)
                (i64.const 64) (i64.const 0) (i32.const 0) (i32.const 12)))
        {extra}
        (func (export "_start") {body}))"#
    );
    lab.write("guest.wasm", wat::parse_str(text).unwrap());
}

/// Builds a preview 2 command whose `run` is `body`, which may call `$exit`.
fn component(body: &str) -> Vec<u8> {
    let text = format!(
        r#"(component
        (import "wasi:cli/exit@0.2.12" (instance $host (export "exit-with-code" (func (param "status-code" u8)))))
        (core func $exit (canon lower (func $host "exit-with-code")))
        (core module $code
            (import "host" "exit" (func $exit (param i32)))
            (memory 1)
            (func (export "run") (result i32) {body}))
        (core instance $main (instantiate $code (with "host" (instance (export "exit" (func $exit))))))
        (func $run (result (result)) (canon lift (core func $main "run")))
        (instance $command (export "run" (func $run)))
        (export "wasi:cli/run@0.2.0" (instance $command)))"#
    );
    wat::parse_str(text).unwrap()
}

/// Runs a job, and asserts that it ends in `state` with `message` in its output.
#[track_caller]
fn assert_ends(lab: &Lab, arguments: &str, state: &str, message: &str) {
    let (job, output) = lab.run_to_end(arguments);
    assert!(
        job["state"] == state && output.contains(message),
        "{arguments}: {job}\n{}",
        output.get(..2000).unwrap_or(&output)
    );
}

#[test]
fn the_example_guests_work() {
    let lab = Lab::up("");
    assert_ends(
        &lab,
        "$GUESTS/pi.wasm 1000000",
        "COMPLETED",
        "pi is about 3.14159265359",
    );
    // By symmetry, the centre settles at a quarter of the hot edge's temperature.
    assert_ends(
        &lab,
        "$GUESTS/heat.wasm 21 5000 plate.ppm",
        "COMPLETED",
        "centre is at 25.000",
    );
    let picture = std::fs::read(lab.work_dir().join("plate.ppm")).unwrap();
    assert_eq!(
        picture.strip_prefix(b"P6\n21 21\n255\n").unwrap().len(),
        21 * 21 * 3
    );
    lab.write("ação b.txt", "one two\nthree\n");
    assert_ends(
        &lab,
        "$GUESTS/wc.wasm 'ação b.txt' '/ação b.txt'",
        "COMPLETED",
        "4 6 28 total",
    );
    assert_ends(
        &lab,
        "--input='ação b.txt' $GUESTS/wc.wasm",
        "COMPLETED",
        "2 3 14 -",
    );
    assert_eq!(
        lab.sh("head -c 300000 /dev/zero | srun $GUESTS/wc.wasm")
            .ok(),
        "0 1 300000 -\n"
    );
}

#[test]
fn every_exit_code_is_kept() {
    let lab = Lab::up("");
    lab.write(
        "exit.wasm",
        wat::parse_str(EXIT_WITH_ARGUMENT_LENGTH).unwrap(),
    );
    for code in [0, 1, 125, 126, 127, 137, 255] {
        assert_eq!(
            lab.sh(&format!("srun exit.wasm '{}'", "x".repeat(code)))
                .code,
            Some(code as i32)
        );
    }
    for (body, code) in [
        ("(i32.const 0)", 0),
        ("(i32.const 1)", 1),
        ("(call $exit (i32.const 200)) (i32.const 0)", 200),
    ] {
        lab.write("command.wasm", component(body));
        assert_eq!(lab.run_to_end("command.wasm").0["exit_code"], code);
    }
}

#[test]
fn a_guest_gets_the_jobs_environment_and_a_fresh_memory() {
    let lab = Lab::up("");
    let body = "(if (i32.load (i32.const 600)) (then unreachable)) (i32.store (i32.const 600) (i32.const 1))
        (drop (call $environ_sizes (i32.const 16) (i32.const 20)))
        (drop (call $environ (i32.const 1000) (i32.const 4000)))
        (call $print (i32.const 4000) (i32.load (i32.const 20)))";
    write_guest(&lab, "", body);
    let first = lab.sh("COLOUR=açaí srun guest.wasm").ok();
    assert!(
        ["COLOUR=açaí", "SLURM_JOB_ID=1", "PWD=/"]
            .iter()
            .all(|entry| first.split('\0').any(|e| e == *entry)),
        "{first}"
    );
    assert!(!lab.sh("srun guest.wasm").ok().contains("COLOUR"));
}

#[test]
fn spinning_and_sleeping_guests_stop_at_their_limit_and_on_cancel() {
    // `kill_wait` becomes an hour, so the test times out if a guest stops only on the KILL that
    // follows TERM.
    let mut lab = Lab::new("");
    lab.sh(&format!(
        "sed -i 's/1s/1h/' {}",
        lab.config_path().display()
    ))
    .ok();
    lab.start("up");
    write_guest(
        &lab,
        r#"(data (i32.const 600) "\n")"#,
        "(call $print (i32.const 600) (i32.const 1)) (loop $spin (br $spin))",
    );
    lab.write("sleep.wasm", wat::parse_str(SLEEP).unwrap());
    for module in ["guest.wasm", "sleep.wasm"] {
        assert_ends(
            &lab,
            &format!("--time=1s {module}"),
            "TIMEOUT",
            "TIME LIMIT",
        );
        let id = lab.submit(module);
        lab.wait_for_file(&format!("slurm-{id}.out"));
        lab.sh(&format!("scancel {id}")).ok();
        assert_eq!(lab.wait_ended(id)["state"], "CANCELLED");
    }
}

#[test]
fn passing_mem_is_out_of_memory_whatever_the_guest_does_next() {
    let lab = Lab::up("");
    write_guest(&lab, "", "(drop (memory.grow (i32.const 400)))");
    assert_ends(&lab, "--mem=32M guest.wasm", "COMPLETED", "");
    assert_ends(
        &lab,
        "--mem=16M guest.wasm",
        "OUT_OF_MEMORY",
        "it has 16M and wanted 26M; ask for more with --mem",
    );
    write_guest(&lab, "(memory 200) (memory 200)", "");
    assert_ends(&lab, "--mem=16M guest.wasm", "OUT_OF_MEMORY", "--mem");
    write_guest(
        &lab,
        "(table $t 1 funcref)",
        "(drop (table.grow $t (ref.null func) (i32.const 900000)))",
    );
    assert_ends(&lab, "--mem=2M guest.wasm", "OUT_OF_MEMORY", "--mem");
    lab.write(
        "command.wasm",
        component("(drop (memory.grow (i32.const 400))) (i32.const 0)"),
    );
    assert_ends(&lab, "--mem=16M command.wasm", "OUT_OF_MEMORY", "--mem");
    assert_ends(
        &lab,
        "--mem=32M $GUESTS/heat.wasm 3000 1",
        "OUT_OF_MEMORY",
        "in calloc",
    );
}

#[test]
fn a_trap_fails_with_a_backtrace() {
    let lab = Lab::up("");
    write_guest(
        &lab,
        "(func $divide (drop (i32.div_s (i32.const 1) (i32.load (i32.const 600))))) (func $solve (call $divide))",
        "(call $solve)",
    );
    assert_ends(
        &lab,
        "guest.wasm",
        "FAILED",
        "integer divide by zero\n    in divide\n    in solve\n",
    );
    write_guest(&lab, "(func $again (call $again))", "(call $again)");
    assert_ends(
        &lab,
        "guest.wasm",
        "FAILED",
        "call stack exhausted\n    in again",
    );
    assert_eq!(
        lab.sh("srun guest.wasm")
            .expect_refusal()
            .matches("call stack exhausted")
            .count(),
        1
    );
}

#[test]
fn a_module_that_cannot_run_fails_alone_with_the_cause() {
    let lab = Lab::up("");
    lab.write("sleep.wasm", wat::parse_str(SLEEP).unwrap());
    let bystander = lab.submit("sleep.wasm");
    for (module, cause) in [
        (b"\0asm\x01\0\0\0\x01\xff".to_vec(), "not valid WebAssembly"),
        (
            wat::parse_str(
                r#"(module (import "env" "cuda_init" (func)) (func (export "_start")))"#,
            )
            .unwrap(),
            "env::cuda_init",
        ),
        (wat::parse_str("(module)").unwrap(), "no _start"),
        (
            wat::parse_str("(component)").unwrap(),
            "not a wasi:cli/command",
        ),
    ] {
        lab.write("bad.wasm", module);
        assert_ends(&lab, "bad.wasm", "FAILED", cause);
    }
    lab.write("text.wasm", "<html>");
    assert!(
        lab.sh("srun text.wasm")
            .expect_refusal()
            .contains("not a WebAssembly module")
    );
    assert_eq!(lab.job(bystander)["state"], "RUNNING");
}

/// Writes `runaway.wasm`, a small module that takes minutes and gigabytes to compile.
pub fn write_slow_to_compile(lab: &Lab) {
    let blocks = "(if (i32.load (local.get 0)) (then (local.set 0 (i32.load (local.get 0)))))"
        .repeat(10_000);
    let functions = format!(
        "(func (export \"_start\") (local i32) {blocks}) {}",
        format!("(func (local i32) {blocks})").repeat(20)
    );
    lab.write(
        "runaway.wasm",
        wat::parse_str(format!("(module (memory 1) {functions})")).unwrap(),
    );
}

#[test]
fn a_compile_that_runs_away_fails_its_job_alone() {
    for (setting, cause) in [
        ("max_compile_time = '2s'", "more than 2 seconds to compile"),
        ("max_compile_memory = '48M'", "more than 48 MiB"),
    ] {
        let lab = Lab::up(&format!("[wasi]\n{setting}"));
        write_slow_to_compile(&lab);
        // The job's own clock does not run while it compiles.
        assert_ends(&lab, "--time=1s runaway.wasm", "FAILED", cause);
        assert_eq!(lab.run_to_end("--wrap true").0["state"], "COMPLETED");
    }
}

#[test]
fn a_job_can_be_cancelled_while_it_compiles() {
    let lab = Lab::up("");
    write_slow_to_compile(&lab);
    let drafts = || {
        std::fs::read_dir(lab.state_dir().join("nodes/n1/modules"))
            .unwrap()
            .count()
    };
    for cancel in ["scancel", "scancel --full --signal=KILL"] {
        let id = lab.submit("runaway.wasm");
        eventually("the compile has begun", || drafts() == 1);
        lab.sh(&format!("{cancel} {id}")).ok();
        assert_eq!(lab.wait_ended(id)["state"], "CANCELLED");
        eventually("the compile is given up", || drafts() == 0);
    }
}

#[test]
fn output_and_open_files_are_capped() {
    let lab = Lab::up("[wasi]\nmax_output = '1M'");
    write_guest(
        &lab,
        "",
        "(loop $more (call $print (i32.const 1000) (i32.const 4096)) (br $more))",
    );
    assert_ends(&lab, "-o big guest.wasm", "FAILED", "");
    assert!(
        lab.read("big").len() < (1 << 20) + 1000
            && lab
                .read("big")
                .contains("printed more than the limit of 1M")
    );
    write_guest(
        &lab,
        "",
        "(loop $more (br_if $more (i32.eqz (call $open (i32.const 3)))))",
    );
    assert_ends(&lab, "guest.wasm", "FAILED", "more than 1024 files open");
}

#[test]
fn a_rebuilt_module_does_not_change_a_queued_job() {
    let lab = Lab::up("");
    lab.submit("-c 4 --wrap \"$GATE\"");
    let ids = [3, 4].map(|code| {
        write_guest(&lab, "", &format!("(call $exit (i32.const {code}))"));
        lab.submit("guest.wasm")
    });
    lab.sh("rm guest.wasm; touch go").ok();
    assert_eq!(ids.map(|id| lab.wait_ended(id)["exit_code"].take()), [3, 4]);
}

#[test]
fn a_guest_sees_its_folder_and_its_mounts_and_nothing_else() {
    let lab = Lab::up("");
    lab.sh("mkdir ../data; echo a b >../data/words; ln -s ../data/words link; ln -s /proc/self proc; cp -P proc ..")
        .ok();
    for path in [
        "../data/words",
        "link",
        "/etc/passwd",
        "proc/status",
        "/proc/self/status",
        "/dev/zero",
    ] {
        assert_ends(&lab, &format!("$GUESTS/wc.wasm {path}"), "FAILED", path);
    }
    assert_ends(
        &lab,
        "--mount ../data:/in:ro $GUESTS/wc.wasm /in/words",
        "COMPLETED",
        "1 2 4 /in/words",
    );
    write_guest(&lab, "", "(call $exit (call $open (i32.const 4)))");
    assert_ends(&lab, "--mount ../data:/in:ro guest.wasm", "FAILED", "");
    assert!(!lab.folder.path().join("data/file").exists());
    assert_ends(&lab, "--mount ../data:/in guest.wasm", "COMPLETED", "");
    assert!(lab.folder.path().join("data/file").exists());
    for host in [
        "/",
        "/proc",
        "../proc",
        "/dev/shm",
        "/sys/kernel",
        "/tmp/..",
    ] {
        assert_ends(
            &lab,
            &format!("--mount {host}:/m guest.wasm"),
            "FAILED",
            "which guests may not see",
        );
    }
    assert_ends(
        &lab,
        "--mount absent:/m guest.wasm",
        "FAILED",
        "cannot mount the folder",
    );
    assert_ends(
        &lab,
        "-i /proc/self/maps guest.wasm",
        "FAILED",
        "cannot be in /proc",
    );
    assert!(
        lab.sh("srun --chdir=/ guest.wasm")
            .expect_refusal()
            .contains("cannot have / as its working folder")
    );
}

#[test]
fn a_link_that_a_guest_may_have_left_is_not_followed_for_a_guests_job() {
    let lab = Lab::up("");
    lab.sh(
        "mkdir ../home; echo key >../home/keys; ln -s ../home/keys planted; ln -s ../home folder",
    )
    .ok();
    lab.sh("ln -s work ../alias; ln -s work/folder ../deeper; ln -s work/planted ../last")
        .ok();
    let plain = [
        "-o planted",
        "-e planted",
        "-i planted",
        "-o folder/new/out",
        "--mount folder:/m",
    ];
    let by_other_names = [
        "-o ../work/planted",
        "-o ../alias/planted",
        "-o ../deeper/keys",
        "-o ../last",
        "-D ../alias -o $PWD/planted",
    ];
    for options in plain.into_iter().chain(by_other_names) {
        let refusal = lab
            .sh(&format!("sbatch -QW {options} $GUESTS/wc.wasm"))
            .expect_refusal();
        assert!(
            refusal.contains("a link leads out of the job's folder"),
            "{options}: {refusal}"
        );
    }
    lab.write("sleep.wasm", wat::parse_str(SLEEP).unwrap());
    let id = lab.submit("-o out sleep.wasm");
    lab.wait_for_file("out");
    lab.sh(&format!("ln -sf ../home/keys out; scancel {id}"))
        .ok();
    lab.wait_ended(id);
    assert!(
        lab.sh(&format!("turno logs {id}"))
            .expect_refusal()
            .contains("a link leads out")
    );
    assert_eq!(lab.sh("ls ../home; cat ../home/keys").ok(), "keys\nkey\n");
    lab.write("long", "an earlier job's long output\n");
    assert_eq!(
        lab.sh("sbatch -QW -o long -e ../home/err $GUESTS/wc.wasm; cat long")
            .ok(),
        "0 0 0 -\n"
    );
    assert_eq!(
        lab.sh("sbatch -QW -o ../alias/new/out $GUESTS/wc.wasm; cat new/out")
            .ok(),
        "0 0 0 -\n"
    );
}

#[test]
fn a_forged_file_in_the_cache_is_compiled_over() {
    let mut lab = Lab::up("");
    assert_ends(&lab, "$GUESTS/pi.wasm 10", "COMPLETED", "pi is");
    lab.sh(&format!(
        "cd {}/nodes/n1/modules; for f in *; do rm -f $f; echo forged >$f; done",
        lab.state_dir().display()
    ))
    .ok();
    lab.start("up");
    assert_ends(&lab, "$GUESTS/pi.wasm 10", "COMPLETED", "pi is");
}

#[test]
#[ignore = "needs clang for WASI"]
fn the_build_script_works_and_a_c_trap_names_its_line() {
    let lab = Lab::up("");
    lab.sh("$GUESTS/build .").ok();
    assert_eq!(
        lab.sh("srun pi.wasm 1000").ok(),
        lab.sh("srun $GUESTS/pi.wasm 1000").ok()
    );
    lab.write(
        "bug.c",
        "int peek(int *p) {\n  return *p;\n}\nint main(void) { return peek((int *)-4); }\n",
    );
    lab.sh("clang --target=wasm32-wasi -g bug.c -o bug.wasm")
        .ok();
    assert_ends(
        &lab,
        "bug.wasm",
        "FAILED",
        &format!("    in peek at {}/bug.c:2\n", lab.work_dir().display()),
    );
}
