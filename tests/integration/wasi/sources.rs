//! Tests jobs that are submitted as C or C++ sources.

use serde_json::json;

use crate::support::lab::{ANN, Lab, REPOSITORY, TWO_NODES};

const PRINT_ARGUMENTS: &str = r#"#include <stdio.h>
int main(int argc, char **argv) {
#ifdef __wasm__
  printf("guest: ação '$HOME'");
#endif
  for (int i = 1; i < argc; i++) printf(" [%s]", argv[i]);
  printf("\n");
}
"#;
const PRINTED: &str = "guest: ação '$HOME'";

#[test]
#[ignore = "needs clang for WASI, and MPICH"]
fn sbatch_builds_a_source_file_and_runs_its_ranks() {
    let lab = Lab::up(TWO_NODES);
    lab.sh(&format!("cp {REPOSITORY}/tests/programs/ranks-job.c ."))
        .ok();
    let options = "--export=ALL,UCX_TLS=sm -N2 --ntasks-per-node=2 -e errors";
    let (job, _) = lab.run_to_end(&format!("{options} ranks-job.c"));
    assert_eq!(
        lab.sh("sort slurm-1.out").ok(),
        "0 of 4 on n1 []\n1 of 4 on n1 []\n2 of 4 on n2 []\n3 of 4 on n2 []\n"
    );
    assert_eq!(
        json!([job["name"], job["state"], job["runtime"]]),
        json!(["ranks-job.c", "COMPLETED", "wasi"])
    );
    assert_eq!(lab.sh("ls").ok(), "errors\nranks-job.c\nslurm-1.out\n");
}

#[test]
#[ignore = "needs clang for WASI"]
fn a_source_file_works_however_it_was_saved_and_named() {
    let lab = Lab::up("");
    let windows = format!("\u{feff}{}", PRINT_ARGUMENTS.replace('\n', "\r\n"));
    let utf16: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let cpp = format!("#include <vector>\n{PRINT_ARGUMENTS}");
    for (name, content) in [
        ("exercício 1 $(id) it's.c", windows.as_bytes()),
        ("notepad.c", &utf16),
        ("UPPER.C", cpp.as_bytes()),
        ("a.cxx", cpp.as_bytes()),
    ] {
        lab.write(name, content);
        let quoted = name.replace('\'', r"'\''");
        let (_, output) = lab.run_to_end(&format!("-e errors '{quoted}' '$(id) *' '' -n2"));
        assert_eq!(output, format!("{PRINTED} [$(id) *] [] [-n2]\n"), "{name}");
    }

    lab.write("script.c", "#!/bin/sh\necho a script\n");
    assert_eq!(lab.run_to_end("script.c").1, "a script\n");
}

#[test]
#[ignore = "needs clang for WASI"]
fn its_program_gets_headers_input_and_mounts_and_runs_once_without_mpi() {
    let lab = Lab::up("");
    lab.sh("mkdir src data; echo '#define NEAR 1' >src/near.h; echo '#define HERE 2' >here.h")
        .ok();
    lab.sh("printf a >in; printf b >file; printf c >data/file")
        .ok();
    let source = r#"#include <stdio.h>
        #include "near.h"
        #include "here.h"
        int main(void) {
          printf("%d %d %c ", NEAR, HERE, getchar());
          printf("%c %c\n", fgetc(fopen("file", "r")), fgetc(fopen("/d/file", "r")));
          return 65;
        }"#;
    lab.write("src/read.c", source);

    let options = "-H -a 1-2 -n2 -i in -o out%a -e err --mount data:/d:ro";
    let id = lab.submit(&format!("{options} src/read.c"));
    lab.sh(&format!("rm src/read.c; scontrol release {id}"))
        .ok();
    lab.wait_ended(id);
    assert_eq!([lab.read("out1"), lab.read("out2")], ["1 2 a b c\n"; 2]);
    let errors = lab.read("err");
    assert!(
        errors.contains("read.c does not use MPI, so it runs once"),
        "{errors}"
    );
    // The program's own exit code is not taken for a failed build.
    let why = lab.sh(&format!("turno why {id}_1")).ok();
    assert!(why.contains("exit code 65"), "{why}");
}

#[test]
#[ignore = "needs root, two users, and clang for WASI"]
fn a_wasi_only_user_learns_of_a_failed_build_and_corrects_it() {
    let lab = Lab::with_ann_as("course");
    let http = lab.http_as(ANN);
    let main = r#"#include <iostream>
        #include "half.h"
        int main() { std::cout << half(84) << "\n"; }"#;
    // `class` is a valid name only in C.
    let sources = |body: &str| {
        json!([
            {"name": "half.c", "content": format!("int half(int class) {{\n{body}\n}}")},
            {"name": "half.h", "content": "extern \"C\" int half(int);"},
            {"name": "main.cc", "content": main},
        ])
    };
    let run = |path: &str, request| {
        let id = http.post(path, &request).json()["id"].as_i64().unwrap();
        (lab.wait_ended(id), lab.read(&format!("slurm-{id}.out")))
    };

    let request = json!({"sources": sources("return class / two;"), "chdir": lab.work_dir(), "error": "errors"});
    let (job, _) = run("/jobs", request);
    assert_eq!(
        json!([job["name"], job["state"]]),
        json!(["main.cc", "FAILED"])
    );
    let errors = lab.read("errors");
    assert!(errors.contains("half.c:2:16: error: "), "{errors}");
    let why = lab.sh_as(ANN, "turno why 1").ok();
    assert!(why.contains("The build failed"), "{why}");
    assert!(why.contains("turno logs -e 1"), "{why}");

    let changes = json!({"changes": {"sources": sources("return class / 2;")}});
    assert_eq!(run("/jobs/1/rerun", changes).1, "42\n");
    assert_eq!(run("/jobs/2/rerun", json!({})).1, "42\n");

    let changes = json!({"changes": {"sources": sources("return *(int *)0;")}});
    run("/jobs/1/rerun", changes);
    let why = lab.sh_as(ANN, "turno why 4").ok();
    assert!(why.contains("a null pointer"), "{why}");
}

#[test]
fn unusable_sources_are_refused_with_the_cause() {
    let lab = Lab::up("");
    let http = lab.http_as_self();
    let file = |name: &str| json!({"name": name, "content": "int x;"});
    let many: Vec<_> = (0..201).map(|n| file(&format!("{n}.c"))).collect();
    let mut cases = vec![
        (json!([]), "no file to compile"),
        (json!([file("a.h")]), "no file to compile"),
        (json!([file("a.c"), file("a.c")]), "two source files"),
        (json!([{"name": "a.c", "content": "\0"}]), "zero byte"),
        (json!(many), "at most 200"),
    ];
    for name in ["", "../a.c", "/a.c", "-o.c", "@a.c", "a\nb.c"] {
        cases.push((json!([file(name)]), "cannot be the name"));
    }
    for (sources, cause) in cases {
        let response = http.post("/jobs", &json!({"sources": sources, "chdir": "/tmp"}));
        let detail = response.expect_problem(422);
        assert!(detail.contains(cause), "{detail}");
    }
}
