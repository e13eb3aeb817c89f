//! Tests that a sandboxed script gives bash's results, and stays within its limits.

use crate::support::lab::{ANN, Lab, REPOSITORY};

fn sandbox_lab(settings: &str) -> Lab {
    Lab::with_rule(settings, "runtime = 'wasi'")
}

/// Runs a script as Ann's WASI-only job. Returns its exit code, and its output with its errors.
fn run(lab: &Lab, options: &str, body: &str) -> (i32, String) {
    lab.write("job.sh", format!("#!/bin/bash\n{body}\n"));
    let job = lab.sh_as(ANN, &format!("sbatch -QW -o out {options} job.sh"));
    (job.code.unwrap(), lab.read("out"))
}

#[test]
#[ignore = "needs root and two users"]
fn scripts_give_the_results_of_bash() {
    let lab = sandbox_lab("");
    let cases = std::fs::read_to_string(format!("{REPOSITORY}/tests/programs/shell-cases.txt"));
    let cases = cases.unwrap();
    let cases: Vec<_> = cases.split("\n=== ").skip(1).collect();
    assert!(cases.len() > 10);

    let mut differences = Vec::new();
    for (number, case) in cases.iter().enumerate() {
        let (name, body) = case.split_once('\n').unwrap();
        lab.write("case.sh", format!("#!/bin/bash\n{body}"));
        let result = |runner: &str, command: &str| {
            let directory = format!("{runner}{number}");
            let script = format!(
                "mkdir {directory}; cd {directory}; export LANG=C.UTF-8; set -- one 'two words' 3; {command}"
            );
            let code = lab.sh_as(ANN, &script).code;
            (code, lab.read("out"), lab.read("err"))
        };
        let bash = result("bash", r#"bash ../case.sh "$@" >../out 2>../err"#);
        let turno = result("turno", r#"sbatch -QW -o ../out -e ../err ../case.sh "$@""#);
        assert!(
            !bash.1.is_empty() || name.starts_with("set -e stops"),
            "{name}"
        );
        // The wording of errors differs.
        if (bash.0, &bash.1, bash.2.lines().count()) != (turno.0, &turno.1, turno.2.lines().count())
        {
            differences.push(format!("{name}:\nbash:  {bash:?}\nturno: {turno:?}"));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n\n"));
}

#[test]
#[ignore = "needs root and two users"]
fn each_limit_ends_the_script_with_its_line() {
    let lab = sandbox_lab("wasi.max_output = '1M'");
    for (body, limit) in [
        ("for ((;;)); do ((1)); done", "1000000 rounds"),
        ("echo {1..1000}{1..1000}", "100000 words"),
        ("echo {1..9223372036854775807}", "100000 words"),
        ("a=$(seq 100000000000)", "100000 words"),
        ("a=x; while true; do a=$a$a; done", "limit of 4 MiB"),
        (
            "a=x; for i in {1..19}; do a=$a$a; done; while true; do b+=($a); done",
            "limit of 16 MiB",
        ),
        ("cat /dev/zero >zeros", "wrote more than the limit of 1M"),
        (
            "while true; do (printf %9000s); done >spaces",
            "wrote more than the limit of 1M",
        ),
    ] {
        let (code, output) = run(&lab, "", &format!("{body}\necho not reached"));
        assert!(
            code == 1 && output.starts_with("turno: line 2: ") && output.contains(limit),
            "{body}: {output}"
        );
        assert!(!output.contains("not reached"), "{body}");
    }
}

#[test]
#[ignore = "needs root and two users"]
fn time_reports_the_cpu_time_of_guests() {
    let lab = sandbox_lab("");
    lab.sh("cp $GUESTS/pi.wasm pi").ok();
    let body = "time ./pi 1 >/dev/null\nTIMEFORMAT='%R %U'\ntime srun -n1 pi 1000000000 >/dev/null\n\
        /usr/bin/time -f '%e %U' -o times mpirun -np 1 pi 1000000000 >/dev/null\ncat times";
    let (code, output) = run(&lab, "", body);
    let form = r"^\nreal\t0m\d+\.\d{3}s\nuser\t0m\S+s\nsys\t0m\S+s\n(\S+) (\S+)\n(\S+) (\S+)\n$";
    let found = regex_lite::Regex::new(form).unwrap().captures(&output);
    let found = found.unwrap_or_else(|| panic!("{output}"));
    assert_eq!(code, 0);

    // A billion divisions take any CPU more than a quarter of a second.
    for [real, user] in [[1, 2], [3, 4]] {
        let [real, user] = [real, user].map(|group| found[group].parse::<f64>().unwrap());
        assert!(user > 0.25 && user < real + 0.1, "{output}");
    }
}
