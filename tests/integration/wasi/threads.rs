//! Tests guests that have threads.

use super::course::{compare, lab_with_programs, place_of};
use crate::support::lab::{Lab, TWO_NODES};

#[test]
#[ignore = "needs the toolchain"]
fn pthreads_give_their_native_results() {
    let lab = lab_with_programs("");
    // The 600 stacks are larger than this, but are hardly used.
    let printed = compare(&lab, "gcc", "pthreads.c -pthread", "srun --mem=400M");
    assert_eq!(
        printed,
        "18842910720000 63000 5 600\ncleaned up\n1\nafter main\n"
    );
}

#[test]
#[ignore = "needs the toolchain"]
fn openmp_gives_its_native_results_on_the_jobs_cpus() {
    let lab = lab_with_programs(TWO_NODES);
    lab.write("second.c", "#define SECOND_FILE\n#include \"openmp.c\"\n");
    let build = "-fopenmp openmp.c second.c";
    let printed = compare(&lab, "gcc", build, "OMP_NUM_THREADS=7 srun");
    assert!(printed.contains("\n7 280000 42 610\n"), "{printed}");

    assert!(lab.sh("srun -c2 ./guest").ok().contains("\n2 80000 "));
    assert!(lab.sh("srun ./guest").ok().contains("\n1 40000 "));
}

#[test]
#[ignore = "needs the toolchain, and MPICH"]
fn ranks_have_threads_that_call_mpi() {
    let lab = lab_with_programs(TWO_NODES);
    let launch = "UCX_TLS=self,sm UCX_LOG_LEVEL=error OMP_NUM_THREADS=3 srun -t3 -N2 -n2";
    let printed = compare(&lab, "mpicc.mpich", "-fopenmp hybrid.c", launch);
    assert_eq!(printed, "499999500000 by 6 threads, level 1\n");
}

#[test]
#[ignore = "needs the toolchain"]
fn what_ends_one_thread_ends_the_guest() {
    let lab = lab_with_programs("");
    lab.sh("turno cc -w -DIN_THREAD faults.c -o faults").ok();
    for (name, cause) in [
        ("field", "null pointer"),
        ("copy", "null pointer"),
        ("recursion", "stack overflow"),
    ] {
        let (job, output) = lab.run_to_end(&format!("faults {name}"));
        assert_eq!(job["state"], "FAILED");
        assert!(
            output.contains(cause) && output.contains(&place_of(name)),
            "{output}"
        );
    }
    assert_eq!(lab.sh("srun ./faults exit").code, Some(7));

    let (job, _) = lab.run_to_end("--mem=64M faults memory");
    assert_eq!(job["state"], "OUT_OF_MEMORY");

    let id = lab.submit("faults none");
    lab.wait_state(id, "RUNNING");
    lab.sh(&format!("scancel {id}")).ok();
    assert_eq!(lab.wait_ended(id)["state"], "CANCELLED");
}

#[test]
#[ignore = "needs the toolchain"]
fn a_thread_that_waits_for_input_does_not_stop_the_others() {
    let lab = Lab::up("");
    let program = r#"#include <pthread.h>
        #include <stdio.h>
        #include <unistd.h>
        void *prompt(void *unused) { usleep(100000); fclose(fopen("asked", "w")); return 0; }
        int main() { pthread_t thread; pthread_create(&thread, 0, prompt, 0); putchar(getchar()); }"#;
    lab.write("a.c", program);
    let answer = "until [ -e asked ]; do sleep 0.05; done; echo y";
    let run = format!("turno cc a.c && ({answer}) | srun -t1 ./a.out");
    assert_eq!(lab.sh(&run).ok(), "y");
}
