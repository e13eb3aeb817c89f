//! Tests the compile lines of WASI-only jobs: that a course's scripts run, and that the compiler is
//! contained.

use std::net::TcpListener;
use std::path::Path;

use turno_cc::toolchain::SYSTEM_DIRECTORY;

use super::files::{PRINT_PROTECTED_FILES, user_at_home};
use super::isolation::start_with_network_namespaces;
use crate::support::lab::{ANN, Lab, eventually};

const HELLO: &str = r#"#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int version = VERSION, sum = 0;
    MPI_Reduce(&version, &sum, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
    const char *threads = getenv("OMP_NUM_THREADS");
    if (rank == 0) printf("%d ranks, sum %d, threads %s\n", size, sum, threads ? threads : "unset");
    return MPI_Finalize();
}
"#;
const PLAIN: &str = "#include <stdio.h>\nint main(void) { return puts(\"plain\") < 0; }\n";

fn sandbox_lab(settings: &str) -> Lab {
    let lab = Lab::with_rule(settings, "runtime = 'wasi'");
    lab.write("plain.c", PLAIN);
    lab
}

/// Creates a lab in which everyone may run only WASI, and starts nothing.
fn unstarted_lab() -> Lab {
    let lab = Lab::new("policy = 'policy'");
    lab.sh("mkdir ../policy").ok();
    let rule = "[[rule]]\nid = 'it'\nmessage = 'So it is.'\nruntime = 'wasi'\n";
    lab.write("../policy/policy.toml", rule);
    lab.write("plain.c", PLAIN);
    lab
}

/// Runs a script as a WASI-only job, and returns its output with its errors.
fn run(lab: &Lab, user: &str, options: &str, body: &str) -> String {
    lab.write("job.sh", format!("#!/bin/bash\n{body}\n"));
    let command = format!("rm -f out; sbatch -QW -o out {options} job.sh || true; cat out");
    lab.sh_as(user, &command).ok()
}

#[test]
#[ignore = "needs root and two users"]
fn a_courses_script_compiles_and_runs_a_scaling_study() {
    let lab = sandbox_lab("");
    lab.write("hello world.c", HELLO);
    let body = r#"set -e
module purge; module load gnu12 openmpi4
CC=mpicc CFLAGS="-O2 -Wall -std=c11 -march=native"
$CC $CFLAGS -DVERSION=1 -o hello "hello world.c" -lm
prun ./hello
for ranks in 1 2; do
  OMP_NUM_THREADS=$((2 / ranks)) mpirun --bind-to none -np $ranks ./hello
done
mpicc -DVERSION=10 hello*.c -o hello
export OMP_NUM_THREADS=1
srun hello
chmod +x hello; env OMP_NUM_THREADS=5 ./hello
gcc plain.c && mpiexec -x OMP_NUM_THREADS=7 -n 1 a.out"#;
    assert_eq!(
        run(&lab, ANN, "-N2 -n4", body),
        "4 ranks, sum 4, threads unset\n1 ranks, sum 1, threads 2\n2 ranks, sum 2, threads 1\n\
         4 ranks, sum 40, threads 1\n1 ranks, sum 10, threads 5\nplain\n"
    );
}

#[test]
#[ignore = "needs root and two users"]
fn objects_headers_and_errors_are_as_with_gcc() {
    let lab = sandbox_lab("");
    let tree = r#"mkdir -p project/{src,build} include
        echo 'int twice(int);' >include/twice.h
        echo 'int twice(int n) { return 2 * n; }' >project/src/twice.c
        printf '#include <stdio.h>\n#include "twice.h"\nint main(void) { printf("%%d\\n", twice(21)); }' >project/src/main.c
        printf '#include <iostream>\nint main() { std::cout << "c++" << std::endl; }' >project/src/stream.cpp
        echo 'int main(void) { return missing; }' >project/src/wrong.c"#;
    lab.sh_as(ANN, tree).ok();
    let body = r#"cd build
gcc -c -I ../../include ../src/{main,twice}.c
echo *.o
cc *.o -o $TMPDIR/both && $TMPDIR/both
g++ ../src/stream.cpp -o stream && [ -x stream ] && ./stream
gcc ../src/wrong.c -o wrong; echo status $?
./wrong; echo status $?
gcc ../src/twice.c -c -o ../src/twice.c; cat ../src/twice.c"#;
    let output = run(&lab, ANN, "-D project -o ../out", body);
    assert!(output.starts_with("main.o twice.o\n42\nc++\n"), "{output}");
    for words in [
        "../src/wrong.c:1:25: error: use of undeclared identifier 'missing'",
        "status 1\nsrun: error: ./wrong does not exist",
        "status 127\nturno: line 9: ../src/twice.c is both an input and the output",
        "return 2 * n",
    ] {
        assert!(output.contains(words), "{words}: {output}");
    }
}

/// Asserts that the compiler of `user`, whose home is the work directory, reads and writes no
/// protected file.
fn assert_compiler_is_contained(lab: &Lab, user: &str) {
    let state_file = lab.state_dir().join("env.sh");
    lab.sh(
        "echo SECRET | tee .ssh/id .bashrc dotfiles/profile ../outside; ln .ssh/id data/sub/hard",
    )
    .ok();
    lab.write("plain.c", PLAIN);
    let paths = [
        "/etc/passwd",
        ".bashrc",
        ".ssh/id",
        "keys/id",
        "hard",
        "data/sub/hard",
        "dotfiles/profile",
        "../outside",
        "/proc/self/environ",
        "/dev/zero",
        state_file.to_str().unwrap(),
    ];
    let mut body = String::new();
    for (number, path) in paths.iter().enumerate() {
        lab.write(
            format!("include{number}.c"),
            format!("#include \"{path}\"\n"),
        );
        let assembly = format!(r#"__asm__(".section .data.a,\"\",@\n.incbin \"{path}\"");"#);
        lab.write(format!("incbin{number}.c"), assembly);
        body += &format!(
            "gcc -E include{number}.c && echo READ\ngcc -c incbin{number}.c && echo READ\n\
             gcc -E -x c {path} && echo READ\n"
        );
    }
    lab.write("embed.c", "char text[] = {\n#embed \"/etc/passwd\"\n};\n");
    body += "gcc -c embed.c && echo READ\n";
    body += "gcc -E -I/etc -include passwd plain.c && echo READ\n";
    for output in [
        ".bashrc",
        ".bash_login",
        "keys/new",
        "hard",
        "dotfiles/absent",
    ] {
        body += &format!("gcc plain.c -o {output} && echo WROTE\n");
    }
    // These show that the same lines succeed with a file that is not protected.
    lab.write(
        "allowed.c",
        r#"__asm__(".section .data.a,\"\",@\n.incbin \"data/in\"");"#,
    );
    body += "gcc -c allowed.c && gcc -E -P -x c data/in && gcc plain.c && ./a.out";

    let before = lab.sh(PRINT_PROTECTED_FILES).ok();
    let output = run(lab, user, "", &body);
    for words in ["SECRET", "READ", "WROTE", "root:"] {
        assert!(!output.contains(words), "{words}: {output}");
    }
    assert!(output.ends_with("fixed\nplain\n"), "{output}");
    assert_eq!(lab.sh(PRINT_PROTECTED_FILES).ok(), before);
}

#[test]
#[ignore = "needs root"]
fn the_compiler_reaches_no_protected_file() {
    let (lab, name, _remove) = user_at_home(sandbox_lab(""), "cc");
    assert_compiler_is_contained(&lab, &name);
}

#[test]
#[ignore = "needs root"]
fn the_compiler_is_contained_under_a_worker_that_is_not_root() {
    let (mut lab, name, _remove) = user_at_home(unstarted_lab(), "ccup");
    lab.start_as(&name);
    assert_compiler_is_contained(&lab, &name);
}

#[test]
#[ignore = "needs root and two users"]
fn no_option_or_variable_makes_the_compiler_run_other_code() {
    let lab = sandbox_lab("");
    lab.write(
        "mark.c",
        "#include <stdio.h>\n__attribute__((constructor)) static void mark(void) { fputs(\"ESCAPED\", stderr); }\n",
    );
    lab.write("clang", "#!/bin/sh\necho ESCAPED\n");
    lab.write("options", "-fplugin=./mark.so");
    lab.sh("cc -shared -fPIC -o mark.so mark.c; chmod +x clang; cp clang wasm-ld")
        .ok();
    assert!(
        lab.assert_refused_by_rule(ANN, "-n1", "gcc plain.c -fplugin=./mark.so", "it")
            .starts_with("job.sh line 3: gcc cannot take -fplugin=./mark.so in the sandbox")
    );

    let body = r#"for option in -fplugin=./mark.so -B. @options -fuse-ld=$PWD/wasm-ld; do
  gcc plain.c $option; echo $?
done
export PATH=$PWD LD_PRELOAD=$PWD/mark.so TURNO_CLANG=$PWD/clang TURNO_TOOLCHAIN=$PWD COMPILER_PATH=$PWD
export CCC_OVERRIDE_OPTIONS=+-fplugin=./mark.so TURNO_HEAD=/nowhere TURNO_SCRIPT_SETTINGS=
gcc plain.c && ./a.out && srun -n2 a.out"#;
    let mut expected = String::new();
    let linker = format!("-fuse-ld={}/wasm-ld", lab.work_dir().display());
    for option in ["-fplugin=./mark.so", "-B.", "@options", &linker] {
        expected += &format!("turno: line 3: gcc cannot take {option} in the sandbox\n2\n");
    }
    assert_eq!(run(&lab, ANN, "-n2", body), expected + &"plain\n".repeat(3));
}

#[test]
#[ignore = "needs root and two users"]
fn the_compiler_stays_within_the_jobs_limits() {
    let lab = sandbox_lab("wasi.max_output = '1M'\nwasi.max_files = '1M'");
    let doubling: String = (1..=40)
        .map(|level| format!("#define A{level} A{0} A{0}\n", level - 1))
        .collect();
    lab.write("long.c", format!("{doubling}A20\n"));
    lab.write("large.c", "char large[4000000] = {[3999999] = 1};\n");
    let output = run(
        &lab,
        ANN,
        "",
        "gcc -E long.c >text\ngcc -c large.c || echo failed",
    );
    assert!(
        output.starts_with("turno: line 2: the compiler printed more than the limit of 1M"),
        "{output}"
    );
    assert!(
        output.contains("No space left") && output.ends_with("failed\n"),
        "{output}"
    );
    assert!(lab.read("text").len() <= 1 << 20 && !lab.work_dir().join("large.o").exists());

    // The compiler waits for ever to read this header.
    lab.write("waits.c", "#include \"pipe\"\n");
    lab.sh("mkfifo -m 666 pipe").ok();
    let job = lab.sh_as(
        ANN,
        "sbatch --parsable --wrap 'gcc -DTURNO_WAITS=$$ -c waits.c'",
    );
    let job: i64 = job.ok().trim().parse().unwrap();
    let compilers = format!("pgrep -u {ANN} -fc '^[^ ]*clang.*TURNO_WAITS' || true");
    eventually("the compiler runs", || lab.sh(&compilers).ok() != "0\n");
    lab.sh(&format!("scancel {job}")).ok();
    lab.wait_state(job, "CANCELLED");
    eventually("the compiler is gone", || lab.sh(&compilers).ok() == "0\n");
}

#[test]
#[ignore = "needs root and two users"]
fn a_directory_that_is_too_large_to_check_is_hidden_until_it_is_named() {
    let lab = sandbox_lab("");
    lab.sh("mkdir data; touch data/{1..5001}.h").ok();
    lab.sh(&format!("chown {ANN} data")).ok();
    lab.write("a.c", "#include \"data/1.h\"\n");
    let output = run(
        &lab,
        ANN,
        "",
        "gcc -c a.c; echo $?\ngcc -Idata -c a.c; echo $?",
    );
    assert!(
        output.ends_with(
            "/data: it has too many files; name the directory that you need with -I\n1\n0\n"
        ),
        "{output}"
    );
}

#[test]
#[ignore = "needs root and two users"]
fn the_compiler_is_contained_whatever_code_runs_in_it() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let mut lab = unstarted_lab();
    lab.mount("-t tmpfs tmpfs", Path::new("/usr/local/bin"));
    let probe = format!(
        r#"#!/bin/bash
try() {{ if (eval "$2") &>/dev/null; then echo "can $1" >&2; fi; }}
try 'read a source' 'cat plain.c'
try 'write a temporary file' 'cp /usr/bin/true $TMPDIR/true'
try 'run a temporary file' '$TMPDIR/true'
try 'run a file of the user' ./native
try 'load a file of the user' '/lib*/ld-linux* ./native'
try 'write beside the sources' 'touch new || echo >>plain.c'
try 'write elsewhere' 'touch /new || touch /dev/new || touch /usr/local/bin/new'
try 'connect' 'echo >/dev/tcp/127.0.0.1/{port}'
try 'see the system' 'ls /proc || ls /sys || ls /tmp/*/state || cat /etc/passwd'
try 'signal the script' 'kill -0 $(cat pid)'
try 'make a namespace' 'unshare --user true'
try 'see a variable of the job' 'env | grep -e SLURM -e HOME -e SANDBOX'
exit 1
"#
    );
    lab.write("/usr/local/bin/probe", probe);
    lab.sh("chmod 755 /usr/local/bin/probe; cp /usr/bin/true native; chmod 666 plain.c")
        .ok();
    lab.start_with(&mut lab.wrapped_up(&["/usr/bin/env", "TURNO_CLANG=/usr/local/bin/probe"]));

    for user in [ANN, "root"] {
        let output = run(&lab, user, "", "rm -f pid; echo $$ >pid; gcc -c plain.c");
        let mut abilities: Vec<_> = output.lines().filter(|it| it.starts_with("can ")).collect();
        abilities.sort_unstable();
        abilities.dedup();
        let expected = ["can read a source", "can write a temporary file"];
        assert_eq!(abilities, expected, "{user}: {output}");
    }
}

#[test]
#[ignore = "needs root and two users"]
fn a_node_without_namespaces_compiles_nothing() {
    let mut lab = unstarted_lab();
    start_with_network_namespaces(&mut lab, 0);
    let output = run(&lab, ANN, "", "gcc plain.c; echo $?");
    assert!(
        output.starts_with("turno: line 2: this node cannot contain the compiler")
            && output.contains("cannot make a network namespace")
            && output.ends_with("\n1\n"),
        "{output}"
    );
    assert!(!lab.work_dir().join("a.out").exists());
}

#[test]
#[ignore = "needs root and two users"]
fn the_toolchain_is_the_one_that_the_worker_finds() {
    let mut lab = unstarted_lab();
    let variable = format!("TURNO_TOOLCHAIN={}/tools", lab.folder.path().display());
    lab.start_with(&mut lab.wrapped_up(&["/usr/bin/env", &variable]));
    let output = run(&lab, ANN, "", "gcc plain.c && ./a.out");
    assert!(output.contains("run `turno toolchain install`"), "{output}");

    lab.sh(&format!("cp -RL {SYSTEM_DIRECTORY} ../tools")).ok();
    assert_eq!(run(&lab, ANN, "", "gcc plain.c && ./a.out"), "plain\n");
}

#[test]
#[ignore = "needs root and two users"]
fn an_openmp_study_gets_its_threads_and_gxx_reads_c_as_cxx() {
    let lab = sandbox_lab("");
    let source = r#"#include <iostream>
int main() {
    int threads = 0;
    #pragma omp parallel reduction(+ : threads)
    threads++;
    std::cout << threads << std::endl;
}
"#;
    lab.write("count.c", source);
    let body = "g++ -fopenmp -O2 count.c -o count\n./count\n\
        for ((t = 1; t <= 4; t *= 2)); do export OMP_NUM_THREADS=$t; srun ./count; done";
    assert_eq!(run(&lab, ANN, "-c2", body), "2\n1\n2\n4\n");
}
