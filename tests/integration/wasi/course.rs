//! Tests that the programs of a parallel-programming course give their native results as guests,
//! and that their mistakes are named. The programs are in `tests/programs/course`.

use crate::support::lab::{Lab, REPOSITORY, TWO_NODES};

const FAULTS: &str = include_str!("../../programs/course/faults.c");

/// Starts a lab whose working directory has the programs.
pub fn lab_with_programs(settings: &str) -> Lab {
    let lab = Lab::up(settings);
    lab.sh(&format!("cp {REPOSITORY}/tests/programs/course/* ."))
        .ok();
    lab
}

/// Builds a program with `compiler` and as a guest, checks that both print the same when `launch`
/// starts them, and returns that.
pub fn compare(lab: &Lab, compiler: &str, arguments: &str, launch: &str) -> String {
    let build = format!("{compiler} -w {arguments} -o native && turno cc -w {arguments} -o guest");
    lab.sh(&build).ok();
    let native = lab.sh(&format!("{launch} ./native")).ok();
    let guest = lab.sh(&format!("{launch} ./guest")).ok();
    assert_eq!(guest, native);
    native
}

/// Returns the place in `faults.c` where the mistake with this name is made.
pub fn place_of(mistake: &str) -> String {
    let comment = format!("/* {mistake} */");
    let index = FAULTS.lines().position(|line| line.ends_with(&comment));
    format!("faults.c:{}", index.unwrap() + 1)
}

#[test]
#[ignore = "needs the toolchain"]
fn long_and_pointers_have_64_bits() {
    let lab = lab_with_programs("");
    let printed = compare(&lab, "gcc", "long.c", "srun");
    assert!(printed.starts_with("500000500000 10000000000 -123456789012 "));
}

#[test]
#[ignore = "needs the toolchain"]
fn c_that_gcc_accepts_with_warnings_runs() {
    let lab = lab_with_programs("");
    let printed = compare(&lab, "gcc", "old-style.c -pthread", "srun");
    assert!(printed.contains("no argument\nno result\n7\n") && printed.ends_with("attempt 2\n"));

    // The two calls give `time` different types, and neither is its own.
    let body = "long t = 0; time(&t); printf(\"%d %d\", time(0) > 1e9, t > 1e9); return 0;";
    lab.write("time.c", format!("#include <stdio.h>\nmain() {{ {body} }}"));
    assert_eq!(compare(&lab, "gcc", "time.c", "srun"), "1 1");

    lab.write("float.c", "int main() { return drand48() > 2; }");
    let refusal = lab.sh("turno cc float.c").expect_refusal();
    assert!(refusal.contains("drand48 is called with other types"));
}

#[test]
#[ignore = "needs the toolchain"]
fn habits_that_work_with_gcc_and_glibc_give_their_native_results() {
    let lab = lab_with_programs("");
    lab.sh("cp habits.c 'hábits 1.c'").ok();
    let with_arguments = "run() { srun -t1 $1 data -n 5; }; run";
    let printed = compare(&lab, "gcc", "'hábits 1.c' -pthread", with_arguments);
    assert!(printed.starts_with("size=8 n=5 of 5\n"), "{printed}");

    lab.sh("turno cc -c habits.c && turno cc habits.o").ok();
    assert_eq!(lab.sh(&format!("{with_arguments} ./a.out")).ok(), printed);
}

#[test]
#[ignore = "needs the toolchain"]
fn cpp_has_exceptions_threads_files_and_the_library_of_gcc() {
    let lab = lab_with_programs("");
    let printed = compare(&lab, "g++", "library.cpp -pthread", "srun --mem=100M");
    assert!(printed.starts_with("~0 ~1 ~2 singular again\n99999 "));

    let uncaught = lab.sh("srun ./guest throw").expect_refusal();
    assert!(
        uncaught.contains("after throwing an instance of 'Singular'\n  what():  singular"),
        "{uncaught}"
    );
}

#[test]
#[ignore = "needs the toolchain"]
fn a_mistake_stops_the_guest_and_is_named_with_its_line() {
    let lab = lab_with_programs("");
    lab.sh("turno cc -w faults.c -o faults").ok();
    let null_pointers = [
        "argument", "file", "field", "constant", "copy", "fill", "write",
    ];
    let mut mistakes = Vec::from(null_pointers.map(|name| (name, "it used a null pointer")));
    mistakes.extend([
        ("function", "it called a null pointer"),
        ("recursion", "stack overflow"),
        ("assert", "it called abort"),
        ("deadlock", "deadlock"),
    ]);
    for (name, cause) in mistakes {
        let (job, output) = lab.run_to_end(&format!("faults {name}"));
        assert_eq!(job["state"], "FAILED", "{name}");
        assert!(output.contains("second line\nlast line\n"), "{output}");
        let place = place_of(name);
        assert!(
            output.contains(&format!("{cause} at faults.c:")),
            "{output}"
        );
        assert!(
            output.contains(&format!(" at {place}")),
            "{place}: {output}"
        );
    }
    let (job, output) = lab.run_to_end("--mem=6G faults large");
    assert_eq!(job["state"], "OUT_OF_MEMORY");
    assert!(output.contains("at most 4 GiB"), "{output}");

    // The runner's memory is whole again for its next guest.
    lab.sh("srun ./faults none").ok();
}

#[test]
#[ignore = "needs the toolchain, and MPICH"]
fn turno_make_builds_guests_whatever_compiler_the_makefile_names() {
    let lab = lab_with_programs(TWO_NODES);
    lab.write(
        "Makefile",
        "MPICC ?= mpicc\nall: hybrid long\nhybrid: hybrid.c\n\t$(MPICC) -fopenmp $< -o $@\n",
    );
    lab.sh("CC=/usr/bin/gcc turno make -sj2").ok();
    let link = "ln -s \"$(command -v turno)\" mpicxx; ./mpicxx -fopenmp hybrid.c -o linked";
    lab.sh(link).ok();
    for program in ["hybrid", "long", "linked"] {
        let bytes = std::fs::read(lab.work_dir().join(program)).unwrap();
        assert!(bytes.starts_with(b"\0asm"), "{program}");
    }
}
