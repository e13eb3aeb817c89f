//! Tests the policy's files and its limits.

use serde_json::json;

use crate::support::lab::{
    ANN, BOB, CommandOutput, Lab, REPOSITORY, TURNO, current_user, eventually,
};

/// This job body runs until the test creates the file `go`.
const WAITING_BODY: &str = "eval \"$GATE\"";

#[test]
fn the_shipped_policies_are_valid_and_the_labs_fits_its_cluster() {
    let mut lab = Lab::new("");
    lab.sh(&format!(
        "cd {REPOSITORY}/policies; {TURNO} policy check open; {TURNO} policy check lab"
    ))
    .ok();
    lab.sh(&format!(
        "cp -r {REPOSITORY}/policies/lab .; sed -i '1i listen = \"127.0.0.1:0\"' lab/cluster.toml"
    ))
    .ok();
    lab.start_with(
        lab.daemon_command("head")
            .arg("--config")
            .arg(lab.work_dir().join("lab/cluster.toml")),
    );
    assert_eq!(
        lab.json("turno policy reload --json")["warnings"],
        json!([])
    );
    for (language, words) in [
        ("en", "Rules of"),
        ("pt", "Regras do"),
        ("es", "Normas del"),
        ("fr", "Règlement du"),
        ("de", "Rules of"),
    ] {
        assert!(
            lab.sh(&format!("turno rules --language {language}"))
                .ok()
                .contains(words)
        );
    }
    assert!(
        lab.sh("turno user set $(id -un) --language pt >/dev/null; turno cite")
            .ok()
            .starts_with("Este trabalho")
    );
    assert!(
        lab.sh("turno policy show")
            .ok()
            .contains("job_memory: 120G of memory")
    );
}

#[test]
fn a_reload_needs_no_restart_and_a_bad_policy_leaves_the_old_one_in_force() {
    let mut lab = Lab::with_rule("", "max = { job_cpus = 2 }");
    let is_refused = |lab: &Lab| {
        lab.sh("sbatch -H -c3 --wrap true")
            .err
            .contains("(rule it)")
    };
    lab.sh("sed -i 's/= 2/= many/' ../policy/policy.toml").ok();
    assert!(
        lab.sh("turno policy check ../policy")
            .expect_refusal()
            .contains("../policy/policy.toml:4: ")
    );
    assert!(
        lab.sh("turno policy reload")
            .expect_refusal()
            .contains("policy.toml:4: ")
            && is_refused(&lab)
    );
    assert!(
        lab.http_as_self()
            .post("/policy/reload", &json!({}))
            .expect_problem(422)
            .contains("the policy in force stays")
    );
    lab.start("up");
    assert!(is_refused(&lab) && lab.log().contains("the policy in force stays"));
    assert!(lab.sh("turno doctor").out.contains("policy.toml:4: "));

    lab.sh("sed -i 's/= many/= 3/' ../policy/policy.toml").ok();
    assert_eq!(
        lab.http_as_self().post("/policy/reload", &json!({})).json()["changed"],
        true
    );
    assert!(!is_refused(&lab));
    lab.sh("sed -i 's/= 3/= 1/' ../policy/policy.toml; turno policy reload; scontrol release 1")
        .ok();
    assert!(
        lab.wait_held_by_policy(1)
            .contains("the job asks for 3 CPUs, and the limit is 1 CPU")
    );
    let versions = lab.json("turno audit --json --event refused");
    assert!(
        versions[0]["rule"] == "it"
            && versions[0]["policy"] != lab.json("turno policy show --json")["version"]
    );

    let fresh = Lab::new("policy = 'nowhere'");
    assert_eq!(
        CommandOutput::of(
            fresh
                .daemon_command("head")
                .arg("--config")
                .arg(fresh.config_path())
        )
        .code,
        Some(1)
    );
    assert!(fresh.log().contains("cannot read the policy's folder"));
}

#[test]
fn a_draft_is_tried_on_history_and_changes_nothing() {
    let lab = Lab::up("");
    for job in [
        "-c1 --wrap true",
        "-c3 --wrap true",
        "-H --wrap './solitaire'",
        "-H -a 1-9 $GUESTS/pi.wasm",
    ] {
        lab.submit(job);
    }
    let draft = "[[rule]]\nid = 'small'\nmessage = 'Small.'\nmax = { job_cpus = 2, queued = 5 }\n\
        [[rule]]\nid = 'cards'\nmessage = 'No cards.'\nforbids = ['cards']\n\
        [[signature]]\nid = 'solitaire'\nuse = 'cards'\nevidence = 'strong'\nprogram = ['solitaire']";
    lab.write("policy.toml", draft);
    let result = lab
        .http_as_self()
        .post("/policy/try", &json!({"files": {"policy.toml": draft}}))
        .json();
    assert_eq!(
        (&result["jobs"], &result["by_rule"]),
        (&json!(4), &json!({"small": 2, "cards": 1}))
    );
    let message = lab.sh("turno policy try .").ok();
    assert!(
        message.starts_with("It would have refused 3 of 4 jobs")
            && message.contains(&format!("2    {}", current_user())),
        "{message}"
    );
    assert_eq!(lab.json("turno policy show --json")["name"], "open");
}

#[test]
#[ignore = "needs root and two users"]
fn what_can_never_fit_is_refused_until_an_exception_and_again_when_that_lapses() {
    let lab = Lab::with_ann_as("student");
    for (options, words) in [
        ("-c 33", "asks for 33 CPUs, and the limit is 32 CPUs"),
        ("--exclusive", "asks for 64 CPUs"),
        ("--gres=gpu:2", "the limit is 1 GPU"),
        ("-N2 --gpus-per-node=1", "asks for 2 GPUs"),
        ("--mem=121G", "the limit is 120G of memory"),
        ("--mem=0", "asks for 500G of memory"),
        ("-t 3-0", "ask for --time=2-00:00:00 or less"),
        ("-t 0", "has no time limit"),
        ("-a 1-2001", "the limit is 2000 waiting jobs"),
    ] {
        let message = lab.assert_refused_by_rule(ANN, options, "true", "student-limits");
        assert!(
            message.contains(words)
                && message.ends_with(
                    "Students stay within their profile. (rule student-limits, article 4)"
                ),
            "{message}"
        );
    }
    let [job, _] = lab.submit_by_cli_and_http(ANN, "-H", "true");
    assert_eq!(lab.job(job)["time_limit_s"], 2 * 24 * 3600);
    assert!(
        lab.sh_as(ANN, &format!("scontrol update JobId={job} NumCPUs=40"))
            .expect_refusal()
            .contains("rule student-limits")
    );
    assert!(
        lab.sh_as(ANN, "salloc -c 40 true")
            .expect_refusal()
            .contains("rule student-limits")
    );
    lab.submit_by_cli_and_http(BOB, "-H --gres=gpu:2", "true");

    lab.sh(&format!(
        "turno exception grant {ANN} student-limits --for 1h --max job_gpus=2 --reason deadline"
    ))
    .ok();
    lab.submit_by_cli_and_http(ANN, "-H --gres=gpu:2", "true");
    lab.assert_refused_by_rule(ANN, "-c 33", "true", "student-limits");
    assert!(
        lab.wait_mail_about("an exception")
            .contains("job_gpus = 2 GPUs: deadline")
    );
    lab.sh(&format!(
        "turno exception end {ANN} student-limits; turno exception grant {ANN} student-limits --for 3s --reason brief"
    ))
    .ok();
    eventually("it has lapsed", || {
        lab.json("turno exception list --json") == json!([])
    });
    lab.assert_refused_by_rule(ANN, "--gres=gpu:2", "true", "student-limits");
}

#[test]
#[ignore = "needs root and two users"]
fn what_does_not_fit_yet_waits_and_keeps_nobody_else_waiting() {
    for (max, options, words) in [
        ("running_jobs = 1", "", "the limit is 1 job at once"),
        (
            "running_cpus = 5",
            "-c3",
            "5 CPUs at once, with 3 CPUs in use",
        ),
        ("running_gpus = 1", "--gres=gpu:1", "1 GPU at once"),
        ("running_memory = '3G'", "--mem=2G", "3G of memory at once"),
        (
            "cpu_hours = 5",
            "-c3 -t 1h",
            "it could take 3 CPU hours, and 3 CPU hours of this year's 5 CPU hours",
        ),
        (
            "gpu_hours = 3",
            "--gres=gpu:1 -t 2h",
            "this year's 3 GPU hours",
        ),
    ] {
        let lab = Lab::with_rule("", &format!("period = 'year'\nmax = {{ {max} }}"));
        let [first, second] = lab.submit_by_cli_and_http(ANN, options, WAITING_BODY);
        assert!(lab.wait_held_by_policy(second).contains(words), "{max}");
        lab.sh_as(BOB, &format!("srun {options} true")).ok();
        assert_eq!(
            (&lab.job(first)["state"], &lab.job(second)["state"]),
            (&json!("RUNNING"), &json!("PENDING"))
        );
        lab.write("go", "");
        assert_eq!(lab.wait_ended(second)["state"], "COMPLETED");
    }
}

#[test]
#[ignore = "needs root and two users"]
fn a_record_lists_the_limits_of_only_those_qos_that_its_user_may_request() {
    let rule = "qos = ['urgent']\nmax = { job_time = '10m' }";
    let qos = format!("qos = [{{ name = 'urgent', priority = 1, users = ['{ANN}'] }}]");
    let lab = Lab::with_rule(&qos, rule);
    for (user, is_listed) in [(ANN, true), (BOB, false)] {
        let record = lab.sh_as(user, "turno user show").ok();
        assert_eq!(record.contains("(rule it)"), is_listed, "{record}");
    }
}

#[test]
#[ignore = "needs root and two users"]
fn an_account_has_a_limit_for_all_below_it_together_and_a_qos_its_own() {
    let rules = "accounts = ['physics']\ntogether = true\nmax = { running_jobs = 2 }\n\
        [[rule]]\nid = 'urgent'\nmessage = 'Urgent is short.'\nqos = ['urgent']\nmax = { job_time = '10m', job_nodes = 1, queued = 2 }";
    let lab = Lab::with_rule("qos = [{ name = 'urgent', priority = 1 }]", rules);
    let accounts = "turno account add physics; turno account add optics --parent physics";
    lab.sh(&format!(
        "{accounts}; turno user add {ANN} --account physics; turno user add {BOB} --account optics"
    ))
    .ok();
    lab.submit_by_cli_and_http(ANN, "", WAITING_BODY);
    let [waiting, _] = lab.submit_by_cli_and_http(BOB, "", "true");
    assert!(
        lab.wait_held_by_policy(waiting)
            .contains("the shared limit is 2 jobs at once")
    );
    lab.sh(&format!("srun true; turno user set {BOB} --account ''"))
        .ok();
    assert_eq!(lab.wait_ended(waiting)["state"], "COMPLETED");

    lab.assert_refused_by_rule(BOB, "-q urgent -t 11", "true", "urgent");
    lab.assert_refused_by_rule(BOB, "-q urgent -N2", "true", "urgent");
    lab.submit_by_cli_and_http(BOB, "-H -q urgent", "true");
    lab.assert_refused_by_rule(BOB, "-H -q urgent", "true", "urgent");
    let [plain, _] = lab.submit_by_cli_and_http(BOB, "-H -t 5", "true");
    assert!(
        lab.sh_as(BOB, &format!("scontrol update JobId={plain} QOS=urgent"))
            .expect_refusal()
            .contains("2 waiting jobs")
    );
}

#[test]
#[ignore = "needs root and two users"]
fn a_profile_has_its_partitions_and_may_have_no_network() {
    let lab = Lab::with_ann_as("external");
    for job in lab.submit_by_cli_and_http(
        ANN,
        "",
        "tail -n +3 /proc/net/dev | cut -d: -f1 | grep -v 'tunl\\|sit' | tr -d ' '",
    ) {
        lab.wait_ended(job);
        assert_eq!(lab.read(&format!("slurm-{job}.out")), "lo\n");
    }
    lab.sh(&format!("turno user set {ANN} --profile course"))
        .ok();
    assert!(
        lab.assert_refused_by_rule(ANN, "-p normal", "echo hi", "course-limits")
            .contains("use --partition=sandbox")
    );
    for options in ["-p normal,sandbox", ""] {
        let [job, _] = lab.submit_by_cli_and_http(ANN, options, "echo hi");
        assert_eq!(lab.wait_ended(job)["partition"], "sandbox");
    }
}

#[test]
#[ignore = "needs root and two users"]
fn a_full_disk_draws_a_warning_and_after_the_grace_holds_jobs_back() {
    let lab = Lab::with_rule(
        "",
        "grace = '1h'\nmax = { disk_space = '2M', disk_files = 20 }\n[disk]\nfolders = ['/nowhere']\nperiod = '1s'",
    );
    lab.sh(&format!("sed -i \"s|/nowhere|$PWD/{{user}}|\" ../policy/policy.toml; turno user add {ANN} --email ann@example.org; turno policy reload")).ok();
    lab.sh_as(
        ANN,
        "mkdir $(id -un); cd $(id -un); head -c 3M /dev/urandom >big; ln big same; ln -s /usr link",
    )
    .ok();
    assert!(lab.wait_mail_about("too much disk space").starts_with(
        "ann@example.org: You use too much disk space.\n\n3M of disk space are in use, and the limit is 2M"
    ));
    let warned = lab.sh_as(ANN, "srun true");
    assert!(
        warned.code == Some(0) && warned.err.contains("warning: 3M of disk space"),
        "{warned:#?}"
    );

    lab.sh("sed -i 's/1h/0s/; s/1s/1h/' ../policy/policy.toml; turno policy reload")
        .ok();
    let [job, _] = lab.submit_by_cli_and_http(ANN, "", "true");
    assert!(lab.wait_held_by_policy(job).contains("turno user measure"));
    lab.sh_as(ANN, "cd $(id -un); rm big same; touch {1..30}")
        .ok();
    let http = lab.http_as(ANN);
    eventually("it is measured", || {
        http.post("/users/@me/measure", &json!({}))
            .body
            .contains("\"files\":31")
    });
    assert!(lab.wait_held_by_policy(job).contains("31 files are in use"));
    lab.sh_as(ANN, "rm $(id -un)/*; turno user measure").ok();
    assert_eq!(lab.wait_ended(job)["state"], "COMPLETED");
    assert_eq!(lab.audit_events("--rule it"), ["disk-warning"]);
}

#[test]
#[ignore = "needs root and two users"]
fn a_new_rule_against_the_network_reaches_jobs_that_wait() {
    let lab = Lab::with_rule("", "");
    let [job, _] = lab.submit_by_cli_and_http(ANN, "-H", "readlink /proc/self/ns/net");
    lab.sh(&format!("echo 'network = false' >>../policy/policy.toml; turno policy reload; scontrol release {job}"))
        .ok();
    assert_eq!(lab.wait_ended(job)["state"], "COMPLETED");
    assert_ne!(
        lab.read(&format!("slurm-{job}.out")),
        lab.sh("readlink /proc/self/ns/net").ok()
    );
}
