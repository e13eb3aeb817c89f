//! Tests the rules that require contained jobs, and those that limit images.

use serde_json::Value;

use crate::support::lab::{ANN, Lab};

const CONTAINED: &str = "runtime = 'contained'";

/// Replaces the settings of the lab's one rule, without putting them in force.
fn write_rule(lab: &Lab, directory: &str, settings: &str) {
    let policy = format!("[[rule]]\nid = 'it'\nmessage = 'So it is.'\n{settings}\n");
    lab.sh(&format!("mkdir -p {directory}")).ok();
    lab.write(format!("{directory}/policy.toml"), policy);
}

#[test]
#[ignore = "needs root and two users"]
fn a_native_job_is_contained_and_told_so() {
    let lab = Lab::with_rule("", CONTAINED);
    assert!(
        lab.sh("turno policy show")
            .ok()
            .contains("only contained jobs")
    );
    for id in lab.submit_by_cli_and_http(ANN, "--hold --mount /srv", "true") {
        assert_eq!(lab.job(id)["contained"], true);
    }
    let told = lab.sh("srun -n2 echo task");
    assert!(
        told.err
            .contains("the job is contained, as the rule it requires"),
        "{told:?}"
    );
    assert_eq!(told.out, "task\ntask\n");
    let asked = lab.sh("mkdir project; cd project; srun --contain true");
    assert_eq!(asked.err, "");

    let refusal = lab.assert_refused_by_rule(ANN, "-o /srv/out", "true", "it");
    assert!(refusal.contains("with --mount"), "{refusal}");
    lab.assert_refused_by_rule(
        ANN,
        "--container-image=a --container-mount-home",
        "true",
        "it",
    );
}

#[test]
fn a_module_runs_under_the_rule_with_one_task_or_several() {
    let lab = Lab::with_rule("", CONTAINED);
    for tasks in [1, 2] {
        let output = lab.sh(&format!("srun -n{tasks} $GUESTS/wc.wasm"));
        assert_eq!((output.out.lines().count(), &*output.err), (tasks, ""));
    }

    // Nodes that are held for a module are not a way to run native code openly.
    let request =
        serde_json::json!({"allocate": true, "file_name": "a.wasm", "chdir": lab.work_dir()});
    assert_eq!(lab.http_as_self().post("/jobs", &request).json()["id"], 3);
    lab.wait_state(3, "RUNNING");
    let refusal = lab.sh("srun --jobid=3 true").expect_refusal();
    assert!(refusal.contains("only WebAssembly modules"), "{refusal}");
}

#[test]
fn a_waiting_job_never_starts_against_a_new_rule() {
    let lab = Lab::with_rule("", "");
    let open = lab.submit("--hold --wrap true");
    let in_image = lab.submit("--hold --contain --container-image=ubuntu --wrap true");
    write_rule(
        &lab,
        "../policy",
        &format!("{CONTAINED}\nregistries = ['nvcr.io']"),
    );
    lab.sh(&format!(
        "turno policy reload; scontrol release {open},{in_image}"
    ))
    .ok();

    assert!(lab.wait_held_by_policy(open).contains("not contained"));
    assert!(
        lab.wait_held_by_policy(in_image)
            .contains("take one from nvcr.io")
    );
}

#[test]
fn an_open_job_cannot_move_under_the_rule() {
    let lab = Lab::with_rule("", &format!("partitions = ['sandbox']\n{CONTAINED}"));
    let id = lab.submit("--hold -p normal --wrap true");
    assert_eq!(lab.job(id)["contained"], Value::Null);
    let refusal = lab
        .sh(&format!("scontrol update job={id} partition=sandbox"))
        .expect_refusal();
    assert!(refusal.contains("not contained"), "{refusal}");
}

#[test]
#[ignore = "needs root and two users"]
fn no_view_admits_native_code_where_only_wasi_may_run() {
    let lab = Lab::with_rule("", "runtime = 'wasi'");
    for options in ["--contain", "--container-image=ubuntu"] {
        lab.assert_refused_by_rule(ANN, options, "python3 train.py", "it");
        let refusal = lab.sh(&format!("srun {options} true")).expect_refusal();
        assert!(refusal.contains("(rule it)"), "{refusal}");
    }
    let refusal = lab.sh("salloc -Q --contain srun true").expect_refusal();
    assert!(refusal.contains("(rule it)"), "{refusal}");
}

#[test]
#[ignore = "needs root and two users"]
fn registries_limit_the_images_of_jobs_and_steps() {
    let lab = Lab::with_rule("", "registries = ['NVCR.io', 'index.docker.io/library/']");
    let shown = lab.sh("turno policy show").ok();
    assert!(
        shown.contains("only images from nvcr.io, docker.io/library"),
        "{shown}"
    );
    for image in ["ubuntu", "nvcr.io#nvidia/cuda:12"] {
        lab.submit_by_cli_and_http(ANN, &format!("--hold --container-image={image}"), "true");
    }
    for image in ["rocker/r-ver", "ghcr.io/library/a", "./a.tar"] {
        let option = format!("--container-image={image}");
        lab.assert_refused_by_rule(ANN, &option, "true", "it");
        let refusal = lab
            .sh(&format!("salloc -Q srun {option} true"))
            .expect_refusal();
        assert!(refusal.contains("is not allowed"), "{refusal}");
    }

    write_rule(&lab, "draft", "registries = ['https://nvcr.io']");
    let refusal = lab.sh("turno policy check draft").expect_refusal();
    assert!(refusal.contains("registries: write a host"), "{refusal}");
}

#[test]
#[ignore = "needs root and two users"]
fn the_example_labs_guests_are_contained_without_a_network() {
    let lab = Lab::with_ann_as("external");
    for id in lab.submit_by_cli_and_http(ANN, "--hold", "true") {
        assert_eq!(lab.job(id)["contained"], true);
    }
    lab.assert_refused_by_rule(ANN, "--allow-network", "true", "external-limits");

    let refusal = |options, body| lab.assert_refused_by_rule(ANN, options, body, "no-mining");
    assert!(refusal("--contain", "xmrig").contains("line 3 of the script"));
    assert!(refusal("--container-image=someone/xmrig:6", "true").contains("the image's name"));
}

#[test]
fn a_trial_lists_only_the_jobs_that_could_not_have_been_contained() {
    let lab = Lab::with_rule("", "");
    for options in [
        "",
        "-o /srv/out",
        "--container-image=ubuntu",
        "--contain --allow-network",
    ] {
        let id = lab.submit(&format!("--hold {options} --wrap true"));
        lab.sh(&format!("scancel {id}")).ok();
    }
    write_rule(
        &lab,
        "draft",
        &format!("{CONTAINED}\nnetwork = false\nregistries = []"),
    );

    let trial = lab.sh("turno policy try draft").out;
    for cause in [
        "would not see",
        "no images are allowed",
        "it asks for a network",
    ] {
        assert_eq!(trial.matches(cause).count(), 1, "{cause}: {trial}");
    }
    assert!(
        !trial.contains("not contained") && !trial.contains("/srv"),
        "{trial}"
    );
}
