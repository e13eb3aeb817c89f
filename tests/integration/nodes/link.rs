//! Tests the head's side of the link against a mock worker.

use std::os::unix::net::UnixStream;

use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::{self, WebSocket};
use turno_model::link::{Launch, ToWorker};
use turno_sys::frame::Decoder;

use crate::support::lab::{Lab, TWO_NODES};

/// A `MockWorker` is a link to the head on which the test sends the messages of a node.
struct MockWorker(WebSocket<UnixStream>);

impl MockWorker {
    /// Opens the link and waits for the head's welcome.
    fn connect(lab: &Lab) -> Self {
        Self::connect_as(lab, "n1")
    }

    fn connect_as(lab: &Lab, node: &str) -> Self {
        let url = format!("ws://turno/api/v1/link?protocol=2&node={node}");
        let socket = UnixStream::connect(lab.state_dir().join("head.sock")).unwrap();
        let (mut link, _) = tungstenite::client(url, socket).unwrap();
        link.read().unwrap();
        Self(link)
    }

    /// Sends a message as length-prefixed MessagePack.
    fn send(&mut self, message: &Value) {
        let packed = rmp_serde::to_vec_named(message).unwrap();
        self.0
            .send(
                [&(packed.len() as u32).to_le_bytes()[..], &packed]
                    .concat()
                    .into(),
            )
            .unwrap();
    }

    /// Sends a `Hello` with this boot id, no runs, and a field that the head does not know.
    fn send_hello(&mut self, boot_id: &str) {
        let incarnation = json!({"boot_id": boot_id, "spool_id": "s"});
        self.send(&json!({"Hello": {"incarnation": incarnation, "runs": [], "a_field_of_another_release": 1}}));
    }

    /// Sends the `Hello` of a worker that can run contained jobs and images.
    fn send_hello_with_views(&mut self) {
        let incarnation = json!({"boot_id": "b", "spool_id": "s"});
        self.send(&json!({"Hello": {"incarnation": incarnation, "runs": [], "knows_views": true}}));
    }

    /// Waits for the next order to start a run, and returns it.
    fn next_launch(&mut self) -> Launch {
        let mut decoder = Decoder::default();
        loop {
            if let tungstenite::Message::Binary(bytes) = self.0.read().unwrap() {
                decoder.feed(&bytes);
            }
            while let Some(message) = decoder.next_known().unwrap() {
                if let ToWorker::Start(launch) = message {
                    return *launch;
                }
            }
        }
    }
}

/// Starts a lab that has only a head.
fn head_without_worker() -> Lab {
    let mut lab = Lab::new("");
    lab.start("head");
    lab
}

#[test]
fn fields_and_messages_of_another_release_are_skipped() {
    let lab = head_without_worker();
    let mut worker = MockWorker::connect(&lab);
    worker.send_hello("b");
    worker.send(&json!({"AMessageOfAnotherRelease": {}}));
    let id = lab.submit("--wrap true");
    lab.wait_state(id, "RUNNING");
    let run = json!({"job": id, "attempt": 0, "step": "main"});
    worker.send(&json!({"Report": {"run": run, "outcome": {"ending": "exited", "exit_code": 3}, "ended_ms_ago": 0}}));
    assert_eq!(lab.wait_ended(id)["exit_code"], 3);
}

#[test]
fn a_hello_from_before_a_reboot_that_comes_late_ends_no_run() {
    let mut lab = head_without_worker();
    let mut before_reboot = MockWorker::connect(&lab);
    let mut after_reboot = MockWorker::connect(&lab);
    after_reboot.send_hello("second boot");
    let id = lab.submit("--no-requeue --wrap true");
    lab.wait_state(id, "RUNNING");
    drop(after_reboot);
    lab.wait_node("n1", "down*");

    before_reboot.send_hello("first boot");
    assert!(before_reboot.0.read().is_err(), "the head hangs up");
    assert_eq!(lab.job(id)["state"], "RUNNING");
    // The mock never ends its job, so the head is killed to keep the lab's cleanup from waiting for
    // it.
    lab.head = None;
}

/// Starts a step of job 1 with these further fields.
fn start_step(lab: &Lab, fields: Value) {
    let mut step = json!({"command": "true", "attach": true, "overlap": true, "nodes": {"min": 1, "max": 1}, "tasks": 1, "chdir": lab.work_dir()});
    let object = step.as_object_mut().unwrap();
    object.extend(fields.as_object().unwrap().clone());
    let answer = lab.http_as_self().post("/jobs/1/steps", &step);
    assert!(answer.status < 300, "{}", answer.body);
}

#[test]
fn each_node_and_step_of_a_job_gets_its_view() {
    let mut lab = Lab::new(TWO_NODES);
    lab.start("head");
    let [mut first, mut second] = ["n1", "n2"].map(|node| MockWorker::connect_as(&lab, node));
    first.send_hello_with_views();
    second.send_hello_with_views();
    lab.submit("-N2 --container-image=ubuntu --mount /srv -o /opt/out --wrap true");
    let of_job = first.next_launch().task;
    assert_eq!(of_job.image(), Some("docker.io/library/ubuntu:latest"));
    assert_eq!(of_job.mounts, []);
    assert_eq!(second.next_launch().task.view, of_job.view);

    let mut step = |mut fields: Value| {
        fields["required_nodes"] = json!(["n1"]);
        start_step(&lab, fields);
        first.next_launch().task
    };
    let in_scratch = json!({"output": "/scratch/1-a/out", "env": {"SLURM_JOB_ID": "1", "SLURM_TMPDIR": "/scratch/1-a"}});
    let repeated = json!({"container_image": "ubuntu", "mounts": [{"host": "/srv"}]});
    for fields in [json!({}), in_scratch, repeated] {
        assert_eq!(step(fields).view, of_job.view);
    }

    let wider = step(json!({"container_mounts": [{"host": "/mnt"}]}));
    assert_eq!(
        (wider.image(), wider.all_mounts().len()),
        (of_job.image(), 4)
    );
    let other = step(json!({"container_image": "debian"}));
    assert_eq!(other.image(), Some("docker.io/library/debian:latest"));
    assert_eq!(other.all_mounts(), &of_job.all_mounts()[..1]);
    lab.head = None;
}

#[test]
fn a_worker_that_would_ignore_a_view_gets_no_run_with_one() {
    let mut lab = head_without_worker();
    let waiting = lab.submit("--contain --wrap true");
    let mut worker = MockWorker::connect(&lab);
    worker.send_hello("b");
    let open = lab.submit("--wrap true");
    assert_eq!(worker.next_launch().run.job.0, open);
    assert_eq!(lab.job(waiting)["state"], "PENDING");
    let refusal = lab.sh("sbatch --contain --wrap true").expect_refusal();
    assert!(refusal.contains("too old for contained jobs"), "{refusal}");

    let step = format!("srun --jobid={open} --container-image=ubuntu true");
    let failed = lab.sh(&step);
    assert_ne!(failed.code, Some(0));
    assert!(
        failed.err.contains("the worker on n1 is too old"),
        "{failed:?}"
    );
    lab.head = None;
}
