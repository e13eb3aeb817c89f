//! Tests `turno cc`, as a course's Makefile and its students use it.

use crate::support::lab::{Lab, REPOSITORY};

/// This C source is linked into the C++ test program, and needs the maths library.
const SPREAD: &str = "#include <math.h>\ndouble spread(const int *numbers, int count) {
    double sum = 0;\n    for (int i = 0; i < count; i++) sum += pow(numbers[i] - 500, 2);\n    return sqrt(sum / count);\n}\n";
/// This Makefile builds one program from C and C++ with common flags.
const MAKEFILE: &str =
    "CFLAGS = -O2 -Wall -Werror -march=native -MMD\nCXXFLAGS = $(CFLAGS) -std=c++17
$(OUT): sort.o spread.o\n\t$(CXX) $^ -o $@ -lm\n-include *.d\n";

#[test]
#[ignore = "needs the toolchain, and MPICH"]
fn a_makefile_of_c_and_cpp_builds_a_guest_with_the_native_result() {
    let lab = Lab::up("");
    lab.write("spread.c", SPREAD);
    lab.write("Makefile", MAKEFILE);
    let result = |tools: &str, program: &str| {
        let run = format!(
            "echo 20 | UCX_TLS=self,sm UCX_LOG_LEVEL=error srun -n2 ./{program}; cat sorted.txt"
        );
        lab.sh(&format!("cp {REPOSITORY}/tests/programs/mpi/sort.cpp .; make -sj2 {tools} OUT={program}; {run}; rm sorted.txt"))
            .ok()
    };
    let native = result("CC=mpicc.mpich CXX=mpicxx.mpich", "sort");
    assert_eq!(native.lines().count(), 41);
    assert_eq!(
        result("-B CC='turno cc' CXX='turno cc'", "sort.wasm"),
        native
    );
    // The headers that the dependency files name are still there.
    lab.sh("make -q OUT=sort.wasm").ok();
}

#[test]
#[ignore = "needs the toolchain"]
fn seeded_numbers_and_clocks_are_as_on_linux_and_need_no_mpi_library() {
    let lab = Lab::up("[worker]\nrequire_cgroups = false\nmpi_library = '/nowhere'");
    let body = r#"struct timespec now; unsigned seed = 5; static double large[500000]; volatile char deep[4000000];
        deep[0] = large[rand() % 1000]; printf("%d ", rand()); srand(7);
        printf("%d %d %.2Lf %d %d\n", rand(), rand_r(&seed), 1.5L, clock() >= 0, clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now));"#;
    lab.write(
        "a.c",
        format!(
            "#include <stdio.h>\n#include <stdlib.h>\n#include <time.h>\nint main() {{ {body} }}\n"
        ),
    );
    assert_eq!(
        lab.sh("turno cc a.c; srun ./a.out").ok(),
        lab.sh("cc a.c; ./a.out").ok()
    );
}

#[test]
#[ignore = "needs the toolchain"]
fn errno_thread_locals_and_copies_are_as_on_linux() {
    let lab = Lab::up("");
    let program = r#"#include <cerrno>
        #include <cstdio>
        #include <cstdlib>
        #include <cstring>
        struct Last { ~Last() { puts("last"); } int calls = 3; };
        int next() { thread_local Last last; return last.calls++; }
        int main(int count, char **) {
            char text[] = "abcdefghij";
            memmove(text + 1, text, 5 * count), memset(text + 8, '-', count), memcpy(text, "XY", 2 * count);
            strtoll("99999999999999999999", 0, 10), next();
            printf("%d %d %s\n", errno == ERANGE, next(), text);
        }"#;
    lab.write("a.cpp", program);
    assert_eq!(
        lab.sh("turno cc a.cpp; srun ./a.out").ok(),
        "1 4 XYbcdegh-j\nlast\n"
    );
}

#[test]
#[ignore = "needs the toolchain"]
fn one_command_can_link_with_a_larger_stack_and_write_dependencies() {
    let lab = Lab::up("");
    lab.write("size.h", "#define BYTES (20 << 20)\n");
    let body =
        "volatile char large[BYTES]; large[rand() % BYTES] = 0; return large[rand() % BYTES];";
    lab.write(
        "a.c",
        format!("#include <stdlib.h>\n#include \"size.h\"\nint main() {{ {body} }}"),
    );
    lab.sh("turno cc -MMD -Wl,-z,stack-size=33554432 a.c -o app && srun ./app")
        .ok();
    assert_eq!(lab.read("app.d"), "app: a.c size.h\n");
}

#[test]
#[ignore = "needs the toolchain"]
fn what_cannot_work_fails_the_build_by_name() {
    let lab = Lab::up("");
    let spawn = "#include <mpi.h>\nint main() { return MPI_Comm_spawn(0); }\n";
    lab.write("spawn.c", spawn);
    lab.write("spawn.cpp", spawn);
    lab.write("fork.c", "int main() { return fork(); }\n");
    lab.write("fine.c", "int main() {}\n");
    lab.write("no-main.c", "int other;\n");
    lab.sh("gcc -c fine.c -o native.o").ok();
    for (command, words) in [
        ("turno cc spawn.cpp", "undefined symbol: MPI_Comm_spawn"),
        ("turno cc spawn.c", "turno does not cover this MPI call"),
        ("turno cc fork.c", "fork.c: undefined symbol: fork\nnote: a"),
        ("turno cc no-main.c", "undefined symbol: main"),
        ("turno cc native.o", "delete it (make clean)"),
        (
            "turno cc fine.c -lX11",
            "cannot use the machine's libraries",
        ),
        ("turno cc -shared fine.c", "-shared cannot be used"),
        ("turno cc fine.c -o ./fine.c", "is also an input"),
        (
            "TURNO_TOOLCHAIN=/nowhere turno cc -c fine.c",
            "run `turno toolchain install`",
        ),
        (
            "TURNO_CLANG=absent turno cc -c fine.c",
            "absent is not installed; on Debian: apt-get install clang-22",
        ),
        ("TURNO_CLANG=clang turno cc fine.c", "clang is not clang 22"),
    ] {
        let message = lab.sh(command).expect_refusal();
        assert!(
            message.contains(words) && message.contains("apt-get") == command.contains("CLANG"),
            "{command}: {message}"
        );
    }
    assert!(!lab.work_dir().join("a.out").exists());
    assert_eq!(lab.read("fine.c"), "int main() {}\n");
}

#[test]
#[ignore = "needs the toolchain"]
fn the_doctor_checks_the_toolchain_and_a_changed_source_is_not_built() {
    let lab = Lab::up("");
    assert!(lab.sh("turno doctor").out.contains("ok       compiler"));
    let report = lab.sh("TURNO_TOOLCHAIN=$PWD/new turno doctor").out;
    assert!(
        report.contains("warning  compiler") && report.contains("turno toolchain install"),
        "{report}"
    );

    lab.write("wasi-libc.tar.xz", "something else");
    let install = "TURNO_TOOLCHAIN=$PWD/new turno toolchain install --sources .";
    assert!(lab.sh(install).expect_refusal().contains("its SHA-256"));
    assert_eq!(lab.sh("ls -A new").ok(), "");
}
