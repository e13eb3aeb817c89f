//! Tests how a node gets a job's container image, and how the head pins and times the pull.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, RwLock};

use serde_json::{Value, json};
use turno_testing::images::{Reply, Server, digest_of};

use crate::support::lab::{ANN, BOB, CommandOutput, Lab, Process, TWO_NODES, eventually, is_alive};
use crate::support::registry::{Image, LOGIN, Layer, Registry, busybox};

/// Returns an image with a shell, and a layer that no image of another version has.
fn image(version: &str) -> Image {
    Image::new([busybox(), Layer::new().file("version", version)])
}

/// Returns the layers, images and unfinished parts in a node's cache.
fn cached(lab: &Lab, node: &str) -> Vec<PathBuf> {
    let cache = lab.state_dir().join("nodes").join(node).join("images");
    let parts = ["layers", "images", "staging"].into_iter();
    let entries = parts.flat_map(|part| fs::read_dir(cache.join(part)).unwrap());
    entries.map(|entry| entry.unwrap().path()).collect()
}

/// Returns the content of `/version` in each image that a node has.
fn cached_versions(lab: &Lab, node: &str) -> Vec<String> {
    let read = |path: PathBuf| fs::read_to_string(path.join("root/version")).ok();
    cached(lab, node).into_iter().filter_map(read).collect()
}

/// Starts a registry that holds back the image's last layer while the gate is locked for writing.
fn gated_registry(image: Image, gate: &Arc<RwLock<()>>) -> Server {
    let gate = gate.clone();
    let last_layer = digest_of(image.layers.last().unwrap());
    Server::start(move |request| {
        if request.path.ends_with(&last_layer) {
            drop(gate.read());
        }
        image.answer(request)
    })
}

#[test]
#[ignore = "needs docker-registry and BusyBox"]
fn an_array_pulls_each_layer_once_and_keeps_its_digest_when_the_tag_moves() {
    let registry = Registry::open();
    let first = image("1");
    let name = registry.push("lab/tool:new", &first);
    let mut lab = Lab::up("simulate = true\n[[node]]\nnames = 'n1'\ncpus = 8\nmemory = '64G'");
    let id = lab.submit(&format!(
        "--array=1-10 --container-image={name} --wrap \"touch began-\\$SLURM_ARRAY_TASK_ID; $GATE\""
    ));
    lab.wait_output("ls began-* | wc -l", "8");

    registry.push("lab/tool:new", &image("2"));
    lab.start("up");
    lab.write("go", "");
    lab.sh(&format!("turno wait {id}")).ok();
    let pinned = format!("{name}@{}", first.digest());
    let listed = lab.sh(&format!("sacct -nPX -j {id} -o Container")).ok();
    assert_eq!(listed, format!("{pinned}\n").repeat(10));
    let shown = lab.sh(&format!("scontrol show job {id}_10")).ok();
    assert!(shown.contains(&format!("Container={pinned}")), "{shown}");
    for layer in &first.layers {
        assert_eq!(registry.downloads_of(layer), 1);
    }
    assert_eq!(cached_versions(&lab, "n1"), ["1"]);

    let (newer, _) = lab.run_to_end(&format!("--container-image={name} --wrap true"));
    assert_eq!(newer["details"]["images"][0]["digest"], image("2").digest());
    assert_eq!(registry.downloads_of(&first.layers[0]), 1);
}

#[test]
#[ignore = "needs docker-registry and BusyBox"]
fn a_rerun_gets_the_same_image_without_the_registry() {
    let registry = Registry::open();
    let name = registry.push("tool:new", &image("1"));
    let lab = Lab::up("");
    let (job, _) = lab.run_to_end(&format!("--container-image={name} --wrap true"));
    drop(registry);

    let receipt = lab
        .http_as_self()
        .send(&format!("POST /jobs/{}/rerun", job["id"]), "", b"");
    let receipt: Value = serde_json::from_str(&receipt.body).unwrap();
    let again = lab.wait_ended(receipt["id"].as_i64().unwrap());
    assert_eq!(again["state"], "COMPLETED", "{again:#}");
    let images = json!([{"name": name, "digest": image("1").digest()}]);
    assert_eq!(again["details"]["images"], images);
}

#[test]
#[ignore = "needs docker-registry and BusyBox"]
fn every_node_and_step_of_a_job_gets_the_image_that_it_first_used() {
    let registry = Registry::with_login();
    let name = registry.push("tool:new", &image("1"));
    let lab = Lab::up(TWO_NODES);
    lab.write("auth.json", registry.docker_config(LOGIN));
    let login = "export REGISTRY_AUTH_FILE=$PWD/auth.json";
    let step = format!("srun -N1 -n1 --container-image={name}");
    let script = format!("{step} -w n1 true; echo >began; $GATE; {step} -w n2 true");
    let submit = format!("{login}; sbatch --parsable -N2 --wrap \"{script}\"");
    let id = lab.sh(&submit).ok().trim().parse().unwrap();
    lab.wait_for_file("began");
    registry.push("tool:new", &image("2"));
    lab.write("go", "");
    assert_eq!(lab.wait_ended(id)["state"], "COMPLETED");
    assert_eq!(cached_versions(&lab, "n2"), ["1"]);

    lab.sh(&format!("{login}; srun -N2 --container-image={name} true"))
        .ok();
    for node in ["n1", "n2"] {
        assert!(cached_versions(&lab, node).contains(&"2".to_owned()));
    }
    lab.sh(&format!(
        "{login}; salloc -N2 --container-image={name} srun true"
    ))
    .ok();
}

#[test]
#[ignore = "needs root, two users, docker-registry and BusyBox"]
fn a_private_image_is_served_only_to_those_who_can_get_it_themselves() {
    let registry = Registry::with_login();
    let private = image("secret");
    let name = registry.push("private:1", &private);
    let lab = Lab::up("");
    let run = |user, image: &str| {
        let script = format!("HOME=$PWD/{user} srun --container-image={image} true");
        lab.sh_as(user, &script)
    };
    let log_in = |user, login| {
        let config = registry.docker_config(login);
        let write = format!("echo '{config}' >{user}/.docker/config.json");
        lab.sh_as(
            user,
            &format!("umask 077; mkdir -p {user}/.docker; {write}"),
        )
        .ok();
    };
    log_in(ANN, LOGIN);
    run(ANN, &name).ok();
    lab.sh_as(ANN, "umask 077; touch ann.tar").ok();
    lab.write("ann.tar", private.archive());
    run(ANN, "./ann.tar").ok();

    lab.write(
        "claim.tar",
        private.archive_with(vec![private.configuration()]),
    );
    let by_digest = format!("{name}@{}", private.digest());
    for (image, cause) in [
        (&*name, "or it is private"),
        (&by_digest, "or it is private"),
        ("./claim.tar", "the archive lacks"),
        ("./ann.tar", "Permission denied"),
    ] {
        let error = run(BOB, image).expect_refusal();
        assert!(error.contains(cause), "{error}");
    }
    let borrow = format!("DOCKER_CONFIG=$PWD/{ANN}/.docker srun --container-image={name} true");
    lab.sh_as(BOB, &borrow).expect_refusal();
    let cache = lab.state_dir().join("nodes/n1/images/layers");
    let listed = lab.sh_as(BOB, &format!("ls {}", cache.display()));
    assert!(listed.err.contains("Permission denied"), "{listed:#?}");

    log_in(BOB, "lab:misspelt");
    let error = run(BOB, &name).expect_refusal();
    assert!(error.contains("refuses the login in"), "{error}");
    assert!(!(error + &lab.log()).contains("misspelt"));
    log_in(BOB, LOGIN);
    run(BOB, &name).ok();
    assert_eq!(registry.downloads_of(&private.layers[1]), 1);
}

#[test]
#[ignore = "needs docker-registry, BusyBox and skopeo"]
fn the_formats_that_skopeo_writes_are_read() {
    let registry = Registry::open();
    let name = registry.push("tool:1", &image("1"));
    let lab = Lab::up("");
    let copy = |options: &str, target: &str| {
        let mut skopeo = Command::new("skopeo");
        skopeo.args(["--insecure-policy", "copy", "--src-tls-verify=false"]);
        skopeo.args(options.split_whitespace());
        skopeo.arg(format!("docker://{name}")).arg(target);
        CommandOutput::of(skopeo.current_dir(lab.work_dir())).ok();
    };
    let docker = format!("docker://{}/docker:1", registry.host);
    copy("--format=v2s2 --dest-tls-verify=false", &docker);
    copy("", "docker-archive:saved.tar:tool:1");
    copy("--dest-compress-format=zstd", "oci-archive:zstd.tar");
    lab.sh("gzip -k saved.tar").ok();

    for image in [&*docker, "saved.tar.gz", "saved.tar", "zstd.tar"] {
        lab.sh(&format!("srun --container-image={image} true")).ok();
    }
    // Their layers are compressed with gzip, not at all, and with zstd.
    assert_eq!(cached_versions(&lab, "n1"), ["1", "1", "1"]);
}

#[test]
#[ignore = "needs docker-registry and BusyBox"]
fn a_pull_uses_the_worker_s_certificates_and_its_proxy_except_on_loopback() {
    let mut lab = Lab::new("");
    let registry = Registry::open();
    registry.push("tool:1", &image("1"));
    let ca_file = lab.work_dir().join("ca.pem");
    let trusted = registry.mirror_with_tls(&ca_file);
    let untrusted = registry.mirror_with_tls(&lab.work_dir().join("other.pem"));
    let proxy = Server::start(|_| Reply::status(403));
    let mut up = lab.wrapped_up(&[]);
    up.env("SSL_CERT_FILE", ca_file);
    lab.start_with(up.env("HTTPS_PROXY", format!("http://{}", proxy.host)));

    let run = |host: &str| lab.sh(&format!("srun --container-image={host}/tool:1 true"));
    run(&trusted.host).ok();
    let error = run(&untrusted.host).expect_refusal();
    assert!(error.contains("certificate"), "{error}");
    assert!(proxy.requests().is_empty());
    run("registry.invalid").expect_refusal();
    assert_eq!(proxy.requests()[0].path, "registry.invalid:443");
}

#[test]
fn a_bad_layer_fails_the_job_and_leaves_the_node_as_it_was() {
    let lab = Lab::up("");
    let layers = [Layer::new().file("a", ""), Layer::new().device("dev/sda")];
    lab.write("bad.tar", Image::new(layers).archive());
    let (job, _) = lab.run_to_end("--container-image=bad.tar --wrap true");

    assert_eq!(job["ending"], "not_started", "{job:#}");
    let cause = job["details"]["cause"].as_str().unwrap();
    assert!(
        cause.contains("bad.tar: a layer has the device dev/sda"),
        "{cause}"
    );
    assert_eq!(cached(&lab, "n1"), [] as [&Path; 0]);
    lab.wait_node("n1", "idle");
}

#[test]
#[ignore = "needs BusyBox"]
fn a_step_s_pull_shows_its_progress_and_is_added_to_the_time_limit() {
    let gate = Arc::default();
    let registry = gated_registry(image("1"), &gate);
    let closed = gate.write().unwrap();
    let lab = Lab::up("");
    let step = format!("srun --container-image={}/tool true", registry.host);
    let id = lab.submit(&format!("--time=0:05 --wrap '{step}'"));

    lab.wait_output(
        &format!("turno why {id}"),
        "n1 is pulling its container image, and has 1",
    );
    lab.wait_output(
        &format!("cat slurm-{id}.out"),
        "srun: pulling the image 127.0.0.1",
    );
    eventually("the job is past its limit", || {
        lab.job(id)["elapsed_s"].as_u64() >= Some(7)
    });
    drop(closed);
    let job = lab.wait_ended(id);
    assert_eq!(job["state"], "COMPLETED", "{job:#}");
    assert!(job["pull_credit_s"].as_u64() >= Some(2), "{job:#}");
}

#[test]
fn a_cancel_or_a_killed_worker_leaves_nothing_of_a_pull() {
    let gate = Arc::default();
    let layers = [Layer::new().file("a", ""), Layer::new().file("b", "")];
    let registry = gated_registry(Image::new(layers), &gate);
    let _closed = gate.write().unwrap();
    let mut lab = Lab::with_separate_daemons("");
    lab.wait_node("n1", "idle");
    let begin_pull = |lab: &Lab| {
        let script = format!("exec srun --container-image={}/a true 2>err", registry.host);
        lab.write("err", "");
        let srun = Process(lab.shell(&script).spawn().unwrap());
        lab.wait_output("cat err", "pulling the image");
        eventually("a layer is there", || !cached(lab, "n1").is_empty());
        srun
    };

    let _srun = begin_pull(&lab);
    lab.sh("scancel 1").ok();
    eventually("the cache is empty", || cached(&lab, "n1").is_empty());

    let _srun = begin_pull(&lab);
    let worker = lab.worker.as_ref().unwrap().0.id();
    let helpers = lab
        .sh(&format!("pgrep -P {worker} 'turno-(fetcher|unpacker)'"))
        .ok();
    assert_eq!(helpers.lines().count(), 2);
    lab.worker = None;
    eventually("the helpers are gone", || !helpers.lines().any(is_alive));
    lab.sh("scancel 2").ok();
    lab.start_worker();
    eventually("the cache is empty", || cached(&lab, "n1").is_empty());
}
