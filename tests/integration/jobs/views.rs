//! Tests how a job gets its view from its options. The jobs are held, so no image is pulled.

use serde_json::{Value, json};

use crate::support::browser::first_capture;
use crate::support::lab::{Lab, current_user};

/// Returns a job's mounts as `HOST:PLACE[:ro]`, with `~` for the lab's directory.
fn mounts(lab: &Lab, id: i64) -> Vec<String> {
    let shown = lab.sh(&format!("scontrol show job {id}")).ok();
    let top = lab.folder.path().to_str().unwrap();
    let lines = shown.lines().map(str::trim);
    lines
        .filter_map(|line| Some(line.strip_prefix("Mount=")?.replace(top, "~")))
        .collect()
}

fn held(lab: &Lab, options: &str) -> i64 {
    lab.submit(&format!("--hold {options} --wrap true"))
}

fn details(lab: &Lab, id: i64) -> Value {
    lab.job(id)["details"].take()
}

#[test]
fn a_contained_job_has_its_working_directory_and_then_its_mounts() {
    let lab = Lab::up("");
    let options = "--contain -D sub/../run --mount ../data:ro --container-mounts=/srv:/a/./b";
    let id = held(&lab, options);
    assert_eq!(
        mounts(&lab, id),
        ["~/work/run:~/work/run", "~/data:~/data:ro", "/srv:/a/b"]
    );
    assert_eq!(lab.job(id)["contained"], true);
    let shown = lab.sh(&format!("scontrol show job {id}")).ok();
    assert!(shown.contains("Runtime=contained"), "{shown}");
}

#[test]
fn the_options_of_pyxis_count_in_directives_variables_and_the_api() {
    let lab = Lab::up("");
    lab.write(
        "job.sh",
        "#!/bin/sh\n#SBATCH --container-image=nvcr.io#nvidia/cuda:12.3 --container-writable#note\n\
         #SBATCH --container-mounts=/srv:/data:ro+rprivate --container-workdir=/data\n\
         #SBATCH --container-mount-home --no-container-remap-root\n",
    );
    let submitted = lab.sh("sbatch --parsable --hold job.sh");
    assert_eq!(submitted.err, "");
    lab.sh(
        "PYXIS_CONTAINER_IMAGE=nvcr.io/nvidia/cuda:12.3 PYXIS_CONTAINER_MOUNTS=$PWD:$PWD,/srv:/data:ro \
         PYXIS_CONTAINER_WORKDIR=/data PYXIS_CONTAINER_MOUNT_HOME=true sbatch --hold --wrap true",
    )
    .ok();
    let request = json!({
        "command": "true", "hold": true, "chdir": lab.work_dir(),
        "container_image": "docker://nvcr.io#nvidia/cuda:12.3", "container_workdir": "/data",
        "container_mounts": [{"host": "/srv", "guest": "/data", "read_only": true}],
        "container_mount_home": true,
    });
    assert_eq!(lab.http_as_self().post("/jobs", &request).json()["id"], 3);

    for id in 1..=3 {
        let details = details(&lab, id);
        assert_eq!(details["container_image"], "nvcr.io/nvidia/cuda:12.3");
        assert_eq!(details["container_workdir"], "/data");
        assert_eq!(details["container_mount_home"], true);
        assert_eq!(mounts(&lab, id), ["~/work:~/work", "/srv:/data:ro"]);
        assert_eq!(lab.job(id)["contained"], Value::Null);
    }
}

#[test]
fn an_image_gets_the_directories_of_its_streams_and_an_archive_its_full_path() {
    let lab = Lab::up("");
    let id = held(
        &lab,
        "--container-image=../a.tar -o ../logs/%j/out -e /dev/null -i /etc/hostname",
    );
    assert_eq!(
        mounts(&lab, id),
        [
            "~/work:~/work",
            "~/logs:~/logs",
            "/etc/hostname:/etc/hostname:ro"
        ]
    );
    let archive = lab.folder.path().join("a.tar");
    assert_eq!(details(&lab, id)["container_image"], json!(archive));
}

#[test]
fn options_that_cannot_be_met_are_refused_with_the_way_out() {
    let lab = Lab::up("");
    for (options, cause) in [
        (
            "--container-workdir=/data",
            "need --contain or --container-image",
        ),
        (
            "--container-mount-home",
            "need --contain or --container-image",
        ),
        ("--contain -D /", "/ cannot be the working folder"),
        (
            "--contain -D /srv/../tmp",
            "/tmp cannot be the working folder",
        ),
        (
            "--contain -D /dev/shm",
            "/dev/shm cannot be the working folder",
        ),
        ("--contain -D /dev", "/dev cannot be the working folder"),
        ("--contain -D /proc/1/root", "cannot be the working folder"),
        ("--contain -D /sys", "/sys cannot be the working folder"),
        (
            "--contain --container-mount-home",
            "that it needs with --mount",
        ),
        ("--contain -o ../out", "that file's folder with --mount"),
        ("--contain -i /etc/hostname", "cannot see /etc/hostname"),
        ("--contain -J ../out -o %x", "cannot see %x"),
        (r"--contain -o '.\./out'", "the job cannot see"),
        (
            "--contain --mount /srv:/data -o /data/out",
            "cannot see /data/out",
        ),
        ("--contain --mount /srv:$PWD", "two folders are mounted at"),
        (
            "--contain --mount /srv:/.turno/socket",
            "nothing can be mounted at",
        ),
        ("--contain --mount /srv:data", "choose a place like /data"),
        ("--contain --container-workdir=data", "must start with /"),
        ("--contain --allow-network --no-network", "keep one"),
        ("--container-image=a -o /out", "cannot see /out"),
        ("--container-image=Ubuntu", "not the name of an image"),
        (
            "--container-image=a --container-mounts=/a:/b:noexec",
            "write ro or rw",
        ),
        (
            "--container-image=a --container-name=b",
            "all steps share one container",
        ),
    ] {
        let refusal = lab
            .sh(&format!("sbatch {options} --wrap true"))
            .expect_refusal();
        assert!(refusal.contains(cause), "{options}: {refusal}");
    }

    let warned = lab.sh("sbatch --hold --container-image=a --container-remap-root --wrap true");
    assert!(warned.err.contains("not as root"), "{warned:?}");
}

#[test]
fn a_site_without_a_network_refuses_to_allow_one() {
    let lab = Lab::up("[worker]\nrequire_cgroups = false\nnetwork = false");
    let refusal = lab
        .sh("sbatch --contain --allow-network --wrap true")
        .expect_refusal();
    assert!(
        refusal.contains("no job on this cluster has a network"),
        "{refusal}"
    );
}

#[test]
fn contain_changes_nothing_for_a_module_and_an_image_is_refused() {
    let lab = Lab::up("");
    lab.sh("mkdir ../data; echo one two >../data/words").ok();
    let count = "--mount ../data:ro $GUESTS/wc.wasm $(dirname $PWD)/data/words";
    let plain = lab.sh(&format!("srun {count}")).ok();
    assert_eq!(lab.sh(&format!("srun --contain {count}")).ok(), plain);
    assert_eq!(
        lab.sh(&format!("srun --contain -n2 {count}")).ok(),
        plain.repeat(2)
    );
    assert_eq!(lab.job(3)["contained"], Value::Null);

    let refusal = lab
        .sh("srun --container-image=ubuntu $GUESTS/wc.wasm")
        .expect_refusal();
    assert!(
        refusal.contains("takes no --container options"),
        "{refusal}"
    );
}

#[test]
fn a_step_of_an_open_job_cannot_be_contained() {
    let lab = Lab::up("");
    let refusal = lab.sh("salloc -Q srun --contain true").expect_refusal();
    assert!(
        refusal.contains("give --contain to sbatch or salloc"),
        "{refusal}"
    );
    let refusal = lab.sh("salloc -Q srun --mount /srv true").expect_refusal();
    assert!(refusal.contains("need --contain"), "{refusal}");
}

#[test]
fn a_new_name_cannot_lead_the_output_out_of_the_view() {
    let lab = Lab::up("");
    let id = held(&lab, "--contain -o %x.out");
    lab.sh(&format!("scontrol update job={id} name=second"))
        .ok();
    for name in ["../other", "/srv/other"] {
        let refusal = lab
            .sh(&format!("scontrol update job={id} name={name}"))
            .expect_refusal();
        assert!(refusal.contains("cannot see %x.out"), "{refusal}");
    }
    assert_eq!(lab.job(id)["name"], "second");
}

#[test]
fn a_job_that_runs_again_keeps_its_view() {
    let lab = Lab::up("");
    let first = held(
        &lab,
        "--contain --container-image=ubuntu --mount /srv:/data:ro --container-workdir=/data",
    );
    lab.sh(&format!("scancel {first}")).ok();
    let rerun = |changes: Value| {
        let request = json!({ "changes": changes });
        let answer = lab
            .http_as_self()
            .post(&format!("/jobs/{first}/rerun"), &request);
        answer.json()["id"].as_i64().unwrap()
    };

    let second = rerun(json!({"hold": true}));
    assert_eq!(lab.job(second)["contained"], true);
    for field in ["mounts", "container_image", "container_workdir"] {
        assert_eq!(details(&lab, second)[field], details(&lab, first)[field]);
    }
    let moved = rerun(json!({"hold": true, "chdir": "/opt/run"}));
    assert_eq!(mounts(&lab, moved), ["/opt/run:/opt/run", "/srv:/data:ro"]);
}

#[test]
fn the_portal_submits_shows_and_edits_a_view() {
    let lab = Lab::up("");
    let mut browser = lab.sign_in(&current_user());
    let directory = lab.work_dir().display().to_string();
    let script = ("script", "#!/bin/sh\ntrue");
    let fields = [
        script,
        ("chdir", &directory),
        ("options", "--hold"),
        ("contain", "true"),
        ("container-image", "python:3.13"),
        ("container-mounts", "/srv:/data:ro"),
        ("container-workdir", "/data"),
    ];
    assert_eq!(browser.submit("/submit", &fields).status, 303);
    assert_eq!(mounts(&lab, 1), ["~/work:~/work", "/srv:/data:ro"]);
    let page = browser.get("/jobs/1").body.replace("&#x2f;", "/");
    for text in [
        "<dd>Contained</dd>",
        "docker.io/library/python:3.13",
        "/srv:/data:ro",
    ] {
        assert!(page.contains(text), "{text}: {page}");
    }

    lab.sh("scancel 1").ok();
    let form = browser.get("/submit?from=1").body.replace("&#x2f;", "/");
    let value = |name| first_capture(&format!(r#"name="was-{name}" value="([^"]*)""#), &form);
    assert_eq!(value("contain").unwrap(), "true");
    assert_eq!(value("container-mounts").unwrap(), "/srv:/data:ro");
    let changes = [
        script,
        ("options", "--hold"),
        ("container-image", ""),
        ("was-container-image", "docker.io/library/python:3.13"),
    ];
    assert_eq!(browser.submit("/submit?from=1", &changes).status, 303);
    assert_eq!(lab.job(2)["contained"], true);
    assert_eq!(details(&lab, 2)["container_image"], Value::Null);
    assert_eq!(mounts(&lab, 2), mounts(&lab, 1));
}
