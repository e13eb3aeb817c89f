//! Tests MPI in the sandbox against native MPICH builds of the same programs. The guests are in
//! `tests/programs/mpi` and `guests`.

use crate::support::lab::{ANN, CommandOutput, Lab, REPOSITORY, TWO_NODES};

/// This shell command keeps the ranks' traffic on this machine.
const SHARED_MEMORY: &str = "export UCX_TLS=self,sm UCX_LOG_LEVEL=error";

/// Builds `NAME.wasm` from a `source` of the form `FOLDER/NAME`.
fn build_guest(lab: &Lab, source: &str) {
    lab.sh(&format!(
        "turno cc {REPOSITORY}/{source}.c -o $(basename {source}).wasm"
    ))
    .ok();
}

/// Builds a program both as a guest and natively with MPICH.
fn build_guest_and_native(lab: &Lab, source: &str) {
    build_guest(lab, source);
    lab.sh(&format!(
        "mpicc.mpich -w {REPOSITORY}/{source}.c -o $(basename {source})"
    ))
    .ok();
}

/// Starts a lab with two nodes and builds a guest in it.
fn lab_with_guest(source: &str, settings: &str) -> Lab {
    let lab = Lab::up(&format!("{TWO_NODES}{settings}"));
    build_guest(&lab, source);
    lab
}

/// Runs a command with MPI over shared memory and a time limit of three minutes.
fn run_with_mpi_env(lab: &Lab, command: &str) -> CommandOutput {
    lab.sh(&format!(
        "{SHARED_MEMORY}; export SLURM_TIMELIMIT=3; {command}"
    ))
}

#[test]
#[ignore = "needs clang for WASI, and MPICH"]
fn the_examples_give_their_native_results_on_one_node_and_two() {
    let lab = Lab::up(TWO_NODES);
    for (name, arguments, start) in [
        ("mpi-hello", "", "hello from rank 0 of"),
        ("mpi-pi", "100000", "pi is about 3.14159265"),
        ("mpi-heat", "23 20", "after 20 steps"),
    ] {
        build_guest_and_native(&lab, &format!("guests/{name}"));
        for layout in ["-n1", "-N1 -n2", "-N2 -n4"] {
            let native =
                run_with_mpi_env(&lab, &format!("srun {layout} ./{name} {arguments}")).ok();
            let guest = run_with_mpi_env(&lab, &format!("srun {layout} {name}.wasm {arguments}"));
            assert!(
                guest.err.lines().all(|line| line.ends_with(" seconds")),
                "{guest:#?}"
            );
            assert!(native.starts_with(start), "{native}");
            assert_eq!(guest.ok(), native, "{name} {layout}");
        }
    }
}

/// Runs one of `tests/programs/mpi` on three ranks, natively and as a guest, and compares what they
/// print. The guest runs with each way of waiting: in the library, and by polling.
fn assert_native_result(name: &str) {
    let lab = Lab::up(TWO_NODES);
    build_guest_and_native(&lab, &format!("tests/programs/mpi/{name}"));
    for level in ["funneled", "multiple"] {
        let printed = |program: &str| {
            let command = format!("srun -N2 -n3 -o out.%t {program} {level}; cat out.[012]");
            run_with_mpi_env(&lab, &command).ok()
        };
        let native = printed(&format!("./{name}"));
        let guest = printed(&format!("{name}.wasm"));
        assert_eq!(native.matches("\nend: 1 ").count(), 3, "{native}");
        for (native, guest) in native.lines().zip(guest.lines()) {
            assert_eq!(guest, native, "{level}");
        }
        assert_eq!(guest.len(), native.len(), "{level}: {guest}");
    }
}

#[test]
#[ignore = "needs clang for WASI, and MPICH"]
fn every_call_gives_its_native_result() {
    assert_native_result("calls");
}

#[test]
#[ignore = "needs clang for WASI, and MPICH"]
fn nonblocking_collectives_give_their_native_results() {
    assert_native_result("nonblocking");
}

#[test]
#[ignore = "needs clang for WASI, and MPICH"]
fn one_sided_calls_give_their_native_results() {
    assert_native_result("windows");
}

#[test]
#[ignore = "needs clang for WASI, and MPICH"]
fn info_attributes_and_error_handlers_work_as_natively() {
    assert_native_result("objects");
}

#[test]
#[ignore = "needs clang for WASI, and MPICH"]
fn a_mistake_gives_its_class_of_error_and_the_ranks_go_on() {
    let lab = lab_with_guest("tests/programs/mpi/refusals", "");
    assert_eq!(
        run_with_mpi_env(&lab, "srun -N2 refusals.wasm").ok(),
        "refused\n"
    );
}

#[test]
fn the_programs_make_every_call_that_the_header_declares() {
    let header = include_str!("../../../crates/cc/runtime/mpi/mpi.h");
    let program = concat!(
        include_str!("../../programs/mpi/calls.c"),
        include_str!("../../programs/mpi/deeds.c"),
        include_str!("../../programs/mpi/nonblocking.c"),
        include_str!("../../programs/mpi/objects.c"),
        include_str!("../../programs/mpi/show.h"),
        include_str!("../../programs/mpi/windows.c")
    );
    let words: Vec<_> = program
        .split(|c: char| !c.is_alphanumeric() && c != '_')
        .collect();
    let names: Vec<_> = header
        .lines()
        .filter_map(|line| line.strip_prefix("int ")?.split('(').next())
        .collect();
    assert!(names.len() > 200);
    assert_eq!(
        names
            .into_iter()
            .filter(|name| !words.contains(name))
            .collect::<Vec<_>>(),
        [""; 0]
    );
}

/// A native MPICH build of this program hangs in `MPI_Finalize`, so there is no native result to
/// compare.
#[test]
#[ignore = "needs clang for WASI, and MPICH"]
fn ranks_finish_over_tcp() {
    let lab = lab_with_guest("guests/mpi-heat", "");
    let heat = "srun -N2 -n4 --ntasks-per-node=2 mpi-heat.wasm 23 10";
    let over_tcp = run_with_mpi_env(&lab, &format!("UCX_TLS=self,tcp UCX_NET_DEVICES=lo {heat}"));
    assert_eq!(over_tcp.err.lines().count(), 1, "{over_tcp:#?}");
    assert_eq!(over_tcp.ok(), run_with_mpi_env(&lab, heat).ok());
}

#[test]
#[ignore = "needs root, two users, clang for WASI, and MPICH"]
fn a_script_where_only_wasi_may_run_starts_ranks() {
    let lab = Lab::with_ann_as("course");
    build_guest(&lab, "guests/mpi-pi");
    lab.write(
        "job.sh",
        "#!/bin/bash -e\nsrun mpi-pi.wasm 1\nmpirun -np 2 mpi-pi.wasm 1\n",
    );
    // If the job's variables reached the MPI library, it would find no network.
    let job = "UCX_NET_DEVICES=lo UCX_TLS=self,sm UCX_MM_FIFO_SIZE=3 PMI_FD=1 sbatch -QW -p sandbox -n2 -o out job.sh";
    let outcome = lab.sh_as(ANN, job);
    assert_eq!(
        lab.read("out"),
        "pi is about 3.2000000000000002 (1 intervals, 2 ranks)\n".repeat(2)
    );
    outcome.ok();
}

#[test]
#[ignore = "needs clang for WASI, and MPICH"]
fn the_library_touches_no_byte_outside_a_guests_memory() {
    let lab = lab_with_guest("tests/programs/mpi/edges", "");
    for (ranks, cases) in [(1, 300), (2, 3)] {
        let message =
            run_with_mpi_env(&lab, &format!("srun -n{ranks} edges.wasm {ranks} {cases}")).ok();
        assert!(
            message.trim_end_matches(" exact\n").parse::<u32>().unwrap() > cases / 2,
            "{message}"
        );
    }
}

#[test]
#[ignore = "needs clang for WASI, and MPICH"]
fn wild_arguments_give_errors_and_no_crash() {
    let lab = lab_with_guest("tests/programs/mpi/wild", "");
    // Much longer runs leave so many datatypes alive that MPICH 4.0 packs them wrongly, and aborts.
    for seed in 1..=8 {
        assert_eq!(
            run_with_mpi_env(&lab, &format!("srun wild.wasm {seed} 70000")).ok(),
            "",
            "seed {seed}"
        );
    }
}

#[test]
#[ignore = "needs clang for WASI, and MPICH"]
fn requests_hold_while_memory_grows_and_a_runner_serves_one_world() {
    let lab = lab_with_guest("tests/programs/mpi/deeds", "");
    assert_eq!(
        run_with_mpi_env(&lab, "srun -N2 --mem=1G deeds.wasm grow").ok(),
        "1048576 bytes are right\n"
    );
    let one_after_another =
        "sbatch -QW --array=1-3%1 -w n1 -o out --open-mode=append deeds.wasm size; cat out";
    assert_eq!(run_with_mpi_env(&lab, one_after_another).ok(), "1\n1\n1\n");
}

#[test]
#[ignore = "needs clang for WASI, and MPICH"]
fn a_lone_ranks_collective_takes_none_of_its_messages() {
    let lab = lab_with_guest("tests/programs/mpi/deeds", "");
    assert_eq!(
        run_with_mpi_env(&lab, "srun deeds.wasm beside").ok(),
        "5 6\n"
    );
}

#[test]
#[ignore = "needs clang for WASI, and MPICH"]
fn one_ranks_mistake_or_abort_ends_the_step_with_its_cause() {
    let lab = lab_with_guest("tests/programs/mpi/deeds", "");
    for (ranks, scenario, code, cause) in [
        (2, "abort", 7, "so the step is ended"),
        (2, "exit", 7, "MPI rank 1 has failed"),
        (2, "trap", 1, "out of bounds memory access"),
        (2, "buffer", 1, "MPI_Send: 104857600 elements at 0x"),
        (
            2,
            "amounts",
            1,
            "MPI_Bcast: the ranks give different amounts of data",
        ),
        (
            2,
            "finalize",
            1,
            "the ranks are in different collective calls",
        ),
        (
            2,
            "pending",
            1,
            "MPI_Ibcast: the ranks name different roots",
        ),
        (
            2,
            "forms",
            1,
            "the ranks mix the blocking and the non-blocking form",
        ),
        (
            2,
            "window",
            1,
            "MPI_Put: the bytes from 13 to 17 are outside the target's window, which has 16 bytes",
        ),
        (1, "null", 1, "MPI_Send: a null pointer is given"),
        (1, "info", 1, "MPI_Info_set: the info object is null"),
        (1, "abort", 7, ""),
        (1, "recurse", 1, "call stack exhausted"),
        (
            1,
            "handle",
            1,
            "MPI_Barrier: 0x44000000 is not a valid communicator",
        ),
        (1, "twice", 1, "MPI_Waitall: a request is listed twice"),
        (
            1,
            "nested",
            1,
            "MPI_Barrier was called from within an operation",
        ),
        (1, "early", 1, "MPI_Barrier was called before MPI_Init"),
        (1, "again", 1, "MPI_Init was called twice"),
        (1, "late", 1, "MPI_Barrier was called after MPI_Finalize"),
    ] {
        let outcome = run_with_mpi_env(&lab, &format!("srun -N{ranks} deeds.wasm {scenario}"));
        assert!(
            outcome.code == Some(code) && outcome.err.contains(cause),
            "{scenario}: {outcome:#?}"
        );
    }
}

#[test]
#[ignore = "needs clang for WASI, and MPICH"]
fn limits_and_cancel_end_ranks_that_wait_in_the_library() {
    let lab = lab_with_guest("tests/programs/mpi/deeds", "");
    let submit = |options: &str, scenario: &str| -> i64 {
        let sbatch = format!(
            "sbatch --parsable -N2 -o {scenario}.%j {options} --wrap 'srun deeds.wasm {scenario}'"
        );
        run_with_mpi_env(&lab, &sbatch).ok().trim().parse().unwrap()
    };
    let hog = submit("--mem=200M", "hog");
    lab.wait_ended(hog);
    assert!(
        lab.read(&format!("hog.{hog}"))
            .contains("the guest ran out of memory: it has 200M")
    );
    assert!(
        lab.sh(&format!("sacct -nP -o State -j {hog}.0"))
            .ok()
            .starts_with("OUT_OF_MEMORY")
    );
    let cancelled = submit("", "wait");
    assert_eq!(lab.wait_for_file(&format!("wait.{cancelled}")), "waiting\n");
    lab.sh(&format!("scancel {cancelled}")).ok();
    assert_eq!(lab.wait_ended(cancelled)["state"], "CANCELLED");
    assert_eq!(
        lab.wait_ended(submit("--time=3s", "wait"))["state"],
        "TIMEOUT"
    );
}

#[test]
#[ignore = "needs clang for WASI, and Open MPI"]
fn without_mpich_a_rank_says_what_to_install() {
    for (library, cause) in [
        ("/nowhere/libmpich.so.12", "cannot be loaded"),
        ("/usr/lib/OPEN_MPI", "lacks MPICH's ABI"),
    ] {
        let library = library.replace(
            "OPEN_MPI",
            &format!("{}-linux-gnu/libmpi.so.40", std::env::consts::ARCH),
        );
        let lab = lab_with_guest(
            "guests/mpi-hello",
            &format!("[worker]\nrequire_cgroups = false\nmpi_library = '{library}'"),
        );
        let message = run_with_mpi_env(&lab, "srun -N2 mpi-hello.wasm").expect_refusal();
        assert!(
            message.contains(cause) && message.contains("install MPICH (Debian: libmpich12)"),
            "{message}"
        );
        assert!(
            run_with_mpi_env(&lab, "srun $GUESTS/pi.wasm 10")
                .ok()
                .starts_with("pi is")
        );
    }
}

#[test]
#[ignore = "needs clang for WASI"]
fn the_header_compiles_without_warnings_in_every_version_of_c_and_cpp() {
    let lab = Lab::up("");
    let program = "#include <mpi.h>\n\
        int main(void) {\n\
            MPI_Offset size = MPI_MODE_NOPUT | MPI_MODE_NOSTORE;\n\
            MPI_Datatype type = size > 0 ? MPI_LONG : MPI_DATATYPE_NULL;\n\
            return MPI_Recv(&size, 1, type, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);\n\
        }\n";
    lab.write("a.c", program);
    lab.write("a.cpp", program);
    for (file, standards) in [
        ("a.c", "c89 c99 c11 c17 c2x"),
        ("a.cpp", "c++98 c++11 c++14 c++17 c++20 c++2b"),
    ] {
        for standard in standards.split(' ') {
            let options = format!("-std={standard} -Wall -Wextra -pedantic -Werror");
            lab.sh(&format!("turno cc {options} -c {file}")).ok();
        }
    }
}

#[test]
#[ignore = "needs clang for WASI, and MPICH"]
fn several_threads_of_a_rank_make_calls_at_once() {
    let lab = lab_with_guest("tests/programs/mpi/threads", "");
    assert_eq!(
        run_with_mpi_env(&lab, "srun -n2 -c2 threads.wasm").ok(),
        "done\n"
    );
}
