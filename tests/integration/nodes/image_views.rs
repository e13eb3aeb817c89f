//! Tests what a job sees in an image: its files, variables, mounts, steps, MPI and GPU driver.

use std::fs;

use crate::support::gpus::lab_with_mock_gpus;
use crate::support::lab::{ANN, Lab, eventually};
use crate::support::mpi::{LIBRARIES, build_mpi_programs};
use crate::support::registry::{Image, Layer, Registry, busybox};

fn image() -> Image {
    let files = Layer::new()
        .file("etc/passwd", "root:x:0:0::/root:/bin/sh\n")
        .file("app/version", "1\n")
        .symlink("proc", "app")
        .symlink("top", "/");
    Image::new([busybox(), files])
        .with_variable("PATH=/app/bin:/bin")
        .with_variable("MODEL=small")
}

/// Checks a job in the image on a lab whose users work in `project`.
fn check_job_in_image(lab: &Lab, image: &str) {
    let script = "#!/bin/sh -e
        id -un; pwd; echo $MODEL $OWN; cat /app/version /data/input; [ ! -e /usr/bin/gcc ]
        echo 2 >/app/version; mkdir /new; echo result >result; ! touch /data/x ~/x 2>/dev/null
        sbcast result /tmp/copy; cmp result /tmp/copy
        export MODEL=large; srun -n2 sh -c 'echo $MODEL $(cat /app/version)'";
    let prepare = "mkdir project data; echo input >data/input";
    lab.sh_as(ANN, prepare).ok();
    lab.write("project/job", script);
    let expected = format!(
        "{ANN}\n{}/project\nsmall kept\n1\ninput\nlarge 2\nlarge 2\n",
        lab.work_dir().display()
    );
    // Each job shows that the one before it has left the image as it was.
    for options in ["", "--contain", ""] {
        let job = format!(
            "cd project; MODEL=host OWN=kept sbatch -W -n2 -o out {options} --container-image {image} \
             --container-mounts ../data:/data:ro job >&2 || cat out >&2; cat out"
        );
        assert_eq!(lab.sh_as(ANN, &job).ok(), expected, "{options}");
    }
    assert_eq!(lab.sh("stat -c %U project/result").ok().trim(), ANN);
    eventually("the writable layers are gone", || {
        lab.sh("ls -A ../state/nodes/*/scratch").ok().is_empty()
    });
}

#[test]
#[ignore = "needs root, two users and a registry"]
fn a_job_and_its_steps_share_a_writable_layer_that_ends_with_it() {
    let registry = Registry::open();
    let lab = Lab::up("[worker]\npin_cpus = false");
    check_job_in_image(&lab, &registry.push("lab/app:1", &image()));
}

#[test]
#[ignore = "needs root and two users"]
fn a_worker_that_is_not_root_runs_images_too() {
    let mut lab = Lab::new("");
    lab.start_as(ANN);
    lab.write("app.tar", image().archive());
    check_job_in_image(&lab, "../app.tar");
}

#[test]
#[ignore = "needs root and two users"]
fn each_step_of_a_plain_job_can_have_its_own_image() {
    let lab = Lab::up("[worker]\npin_cpus = false");
    lab.write("app.tar", image().archive());
    let script = "#!/bin/bash -e
        echo staged >$TMPDIR/data
        run() { srun --container-image ./app.tar \"$@\"; }
        run sh -c 'cat $TMPDIR/data; echo 2 >/app/version'
        run --container-workdir /app cat version
        srun test -e /usr/bin/gcc
        until [ \"$(ls -A $TMPDIR)\" = data ]; do sleep 0.05; done";
    lab.write("job", script);
    for options in ["", "--tmp=200M", "--no-network"] {
        let job =
            format!("sbatch -W -t 1 -o out {options} job >&2 || cat out >&2; grep -v pulling out");
        assert_eq!(lab.sh_as(ANN, &job).ok(), "staged\n1\n", "{options}");
    }
}

#[test]
#[ignore = "needs root and two users"]
fn an_images_links_cannot_redirect_a_mount_and_mistakes_are_named() {
    let lab = Lab::up("");
    let outside = lab.folder.path().join("outside");
    let links = Layer::new().symlink("data", outside.to_str().unwrap());
    lab.write("links.tar", Image::new([busybox(), links]).archive());
    lab.write("app.tar", image().archive());
    lab.sh("mkdir -m 777 ../outside; mkdir -m 700 secret").ok();
    let run = |options: &str| lab.sh_as(ANN, &format!("srun --container-image {options}"));

    _ = run("./links.tar --container-mounts .:/data/made true");
    assert_eq!(fs::read_dir(outside).unwrap().count(), 0);
    for (options, cause) in [
        ("--container-mounts .:/top true", "the root directory"),
        ("--container-mounts missing:/x true", "No such file"),
        ("--container-mounts secret/x:/x true", "denied"),
        ("--container-mounts .:/app/version true", "Not a directory"),
        ("--container-workdir /missing true", "/missing"),
        ("gcc", "cannot run gcc"),
    ] {
        let refusal = run(&format!("./app.tar {options}"));
        assert!(refusal.err.contains(cause), "{options}: {refusal:?}");
    }
    assert_eq!(run("./app.tar --contain ls /app").ok(), "version\n");

    let exported = run("./app.tar --export=ALL,MODEL=mine sh -c 'echo $MODEL'");
    assert_eq!(exported.ok(), "mine\n");
    let kept = "srun --container-image ./app.tar --container-env=OTHER,MODEL sh -c 'echo $MODEL'";
    assert_eq!(lab.sh_as(ANN, kept).ok(), "small\n");
    assert_eq!(lab.sh_as(ANN, &format!("MODEL=mine {kept}")).ok(), "mine\n");
    let with_value = run("./app.tar --container-env=MODEL=mine true").expect_refusal();
    assert!(with_value.contains("give only names"), "{with_value}");
    assert!(run("'' true").expect_refusal().contains("name an image"));
    let linked = "ln -s ../outside logs; srun -o logs/out --container-image ./app.tar echo kept";
    lab.sh_as(ANN, linked).ok();
    assert_eq!(lab.read("../outside/out"), "kept\n");

    // A batch job has the cause in its output, whose directory is made if it is missing.
    for (options, expected) in [
        ("./typo.tar", "turno: cannot pull the image"),
        (
            "./app.tar --container-mounts typo:/x",
            "turno: cannot mount",
        ),
        ("./app.tar", "ran\n"),
    ] {
        let job = format!(
            "rm -rf ../outside/logs; sbatch -QW -o ../outside/logs/out --container-image {options} \
             --wrap 'echo ran' || true; cat ../outside/logs/out"
        );
        let output = lab.sh_as(ANN, &job).ok();
        assert!(output.contains(expected), "{options}: {output}");
    }
}

#[test]
#[ignore = "needs root and two users"]
fn mpi_programs_in_an_image_form_one_world() {
    let lab = Lab::up("[worker]\npin_cpus = false");
    build_mpi_programs(&lab);
    // The image gets its MPI libraries from the node, which keeps it small.
    let links = ["lib", "lib64"].map(|name| Layer::new().symlink(name, &format!("usr/{name}")));
    lab.write(
        "mpi.tar",
        Image::new([busybox()].into_iter().chain(links)).archive(),
    );
    let mounts = "/usr:/usr:ro,/etc/alternatives:/etc/alternatives:ro,/etc/openmpi:/etc/openmpi:ro";
    for library in LIBRARIES {
        let job = format!(
            "srun -n2 --container-image ./mpi.tar --container-mounts {mounts} ./{library} | sort"
        );
        assert_eq!(
            lab.sh_as(ANN, &job).ok(),
            "0/2 sum 1, 2 here\n1/2 sum 1, 2 here\n"
        );
    }
}

#[test]
#[ignore = "needs root"]
fn a_gpu_job_gets_the_nodes_driver_and_only_its_own_devices() {
    let mut lab = lab_with_mock_gpus("");
    lab.write("libcuda.so.1", "driver\n");
    lab.write("app.tar", image().archive());
    lab.start("up");
    lab.wait_output("sinfo -h -o %G", "gpu:");
    let look = |options: &str| {
        let script = "echo $(ls /dev | grep nvidia) $(cat $LD_LIBRARY_PATH/libcuda.so.1)";
        lab.sh(&format!(
            "srun --container-image ./app.tar {options} sh -c '{script}'"
        ))
        .ok()
    };
    assert_eq!(look(""), "\n");
    assert_eq!(look("--gres=gpu:a100:1"), "nvidia-uvm nvidia1 driver\n");
}
