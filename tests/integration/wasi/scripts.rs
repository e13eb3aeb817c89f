//! Tests that where only WASI may run, no path runs native code, and that ordinary scripts which
//! launch guests work.

use serde_json::json;

use crate::support::lab::{ANN, BOB, Lab};

/// Starts a lab in which Ann has the WASI-only profile `course`, with `wc.wasm` and an input file.
fn course_lab() -> Lab {
    let lab = Lab::with_ann_as("course");
    lab.sh("cp $GUESTS/wc.wasm .; mkdir -m 777 'sub folder'; echo a b c >words")
        .ok();
    lab
}

#[test]
#[ignore = "needs root and two users"]
fn a_script_of_launches_runs_without_a_shell() {
    let lab = course_lab();
    let body = "echo \"job $SLURM_JOB_ID\" 'has' $SLURM_NTASKS # a remark\nsrun wc.wasm <words\nmpiexec -np 1 wc.wasm \\\n  words\n\
        cd \"sub folder\"\necho -n one >out&\nprun -n1 ../wc.wasm <out >>out 2>&1\n../wc.wasm out\nsrun -n1 ../wc.wasm missing &>/dev/null";
    assert!(
        lab.assert_refused_by_rule(ANN, "-p sandbox -n2", body, "course-sandbox")
            .starts_with("job.sh line 8: `&` needs a shell")
    );
    for job in lab.submit_by_cli_and_http(ANN, "-H -p sandbox -n2", &body.replace("&\n", "\n")) {
        lab.sh(&format!("scontrol release {job}")).ok();
        assert_eq!(lab.wait_ended(job)["exit_code"], 1);
        assert_eq!(
            lab.read(&format!("slurm-{job}.out")),
            format!("job {job} has 2\n1 3 6 -\n1 3 6 -\n1 3 6 words\n1 4 11 out\n")
        );
    }
    let alone = "export SLURM_PARTITION=sandbox SALLOC_PARTITION=sandbox; srun -n2 wc.wasm words; salloc -Q srun wc.wasm words";
    assert_eq!(lab.sh_as(ANN, alone).ok(), "1 3 6 words\n".repeat(3));
}

#[test]
#[ignore = "needs root and two users"]
fn no_path_runs_native_code_there() {
    let lab = course_lab();
    lab.write(
        "mark.c",
        "#include <stdio.h>\n__attribute__((constructor)) static void mark(void) { fopen(\"escaped\", \"w\"); }\n",
    );
    lab.write("mark.sh", "#!/bin/sh\ntouch escaped\n");
    lab.write("broken.wasm", b"\0asm broken");
    lab.sh("cc -shared -fPIC -o mark.so mark.c; chmod +x mark.sh; cp mark.sh fake.wasm; cp mark.sh mark")
        .ok();
    for (user, rule) in [(ANN, "course-sandbox"), (BOB, "sandbox-partition")] {
        assert!(
            lab.assert_refused_by_rule(user, "-p sandbox", "echo hi\ntouch escaped", rule)
                .starts_with("job.sh line 4: touch is native code")
        );
        for command in [
            "sbatch -p sandbox --wrap ./mark.sh",
            "sbatch -p normal,sandbox mark.sh",
            "srun -p sandbox ./mark.sh",
            "srun -p sandbox -n2 ./mark.sh",
            "srun -p sandbox --pty sh",
            "salloc -p sandbox ./mark.sh",
            "salloc -p sandbox srun ./mark.sh",
            "echo srun ./mark.sh | SHELL=/bin/sh salloc -p sandbox",
        ] {
            assert!(
                lab.sh_as(user, command)
                    .expect_refusal()
                    .contains(&format!("(rule {rule}")),
                "{user}: {command}"
            );
        }
        let http = lab.http_as(user);
        let native =
            json!({"command": "./mark.sh", "chdir": lab.work_dir(), "partitions": ["sandbox"]});
        http.post("/jobs", &native).expect_problem(403);
        let held = http
            .post(
                "/jobs",
                &json!({"allocate": true, "chdir": lab.work_dir(), "partitions": ["sandbox"]}),
            )
            .json()["id"]
            .take();
        lab.wait_state(held.as_i64().unwrap(), "RUNNING");
        http.post(
            &format!("/jobs/{held}/steps"),
            &json!({"command": "./mark.sh", "chdir": lab.work_dir(), "attach": true}),
        )
        .expect_problem(403);
    }
    let [moved, _] = lab.submit_by_cli_and_http(BOB, "-H", "./mark.sh");
    assert!(
        lab.sh_as(
            BOB,
            &format!("scontrol update JobId={moved} Partition=sandbox")
        )
        .expect_refusal()
        .contains("rule sandbox-partition")
    );

    let traps = "LD_PRELOAD=$PWD/mark.so,LD_AUDIT=$PWD/mark.so,BASH_ENV=$PWD/mark.sh,PATH=$PWD,P=./mark,L=--local,TURNO_HEAD=/nowhere";
    let body = "srun wc.wasm words\nsrun $P\nsrun $L wc.wasm\nsrun fake.wasm\necho x >/proc/self/mem\nsrun --mount /proc:/p wc.wasm /p/self/mem\n\
        ${T:-touch} escaped\n./mark\nunset SLURM_JOB_ID\nsrun -p normal ./mark";
    lab.write("traps.sh", format!("#!/bin/bash\n{body}\n"));
    lab.sh_as(
        ANN,
        &format!("cp mark.sh srun; sbatch -W -p sandbox -o out --export={traps} traps.sh"),
    );
    let message = lab.read("out");
    for words in [
        "1 3 6 words",
        "srun: error: ./mark is no WebAssembly",
        "line 8: touch is native code",
        "--local would leave",
        "fake.wasm is not a Web",
        "line 6: /proc/self/mem is out of",
        "guests may not see",
    ] {
        assert!(message.contains(words), "{words}: {message}");
    }
    assert!(!lab.work_dir().join("escaped").exists());
    assert!(
        !lab.sh("turno audit").ok().contains("mark"),
        "a script's words may be secrets"
    );
}

#[test]
#[ignore = "needs root"]
fn no_login_profile_runs_for_a_sandboxed_script_or_a_broken_module() {
    let lab = Lab::with_rule("", "partitions = ['sandbox']\nruntime = 'wasi'");
    let name = format!("turno-home{}", std::process::id());
    lab.sh(&format!(
        "/usr/sbin/useradd --no-create-home --home-dir $PWD {name}; echo 'touch escaped' >.profile"
    ))
    .ok();
    let _remove =
        crate::support::lab::OnDrop(|| _ = lab.sh(&format!("/usr/sbin/userdel --force {name}")));
    lab.write("broken.wasm", b"\0asm broken");
    lab.sh_as(
        &name,
        "sbatch -W -p sandbox --export=NONE --wrap 'echo $HOME'",
    )
    .ok();
    assert_eq!(
        lab.sh_as(&name, "sbatch -W -p sandbox --export=NONE broken.wasm")
            .code,
        Some(1)
    );
    assert!(
        lab.read("slurm-1.out").ends_with("/work\n") && !lab.work_dir().join("escaped").exists()
    );
    lab.sh_as(&name, "sbatch -W --export=NONE --wrap true; ls escaped")
        .ok();
}
