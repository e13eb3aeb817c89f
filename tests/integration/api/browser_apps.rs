//! Tests the real JupyterLab, TensorBoard and code-server in Chromium. The stories are the scripts
//! `tests/browser/app_*.py`.
//!
//! The head and the browser are in one network namespace, and the joined node is in another.

use std::fs;
use std::path::Path;
use std::process::Command;

use nix::sched::{CloneFlags, unshare};

use crate::support::joined_nodes::{create_join_token, worker_command};
use crate::support::lab::{ANN, BOB, Lab, Process, eventually, required_env};

/// The portal and the apps share a site, so that the browser sends each the other's requests with
/// its cookies.
const PORTAL_URL: &str = "http://portal.lab.localhost:6820";
const SETTINGS: &str = "node_listen = '10.78.0.1:6821'\n\
    [apps]\nurl = 'http://*.apps.lab.localhost:6820'\n\
    [[node]]\nnames = 'n1'\ncpus = 8\nmemory = '16G'";

/// A head, and a node in a network namespace of its own.
struct Site {
    lab: Lab,
    /// An idle process that keeps the node's namespace alive.
    node_network: Process,
}

impl Site {
    /// Moves this thread into a new network namespace, and starts the cluster.
    fn start() -> Self {
        unshare(CloneFlags::CLONE_NEWNET).unwrap();
        let mut lab = Lab::new(&format!("portal.url = '{PORTAL_URL}'\n{SETTINGS}"));
        let mut holder = Command::new("unshare");
        let node_network = Process(holder.args(["--net", "sleep", "900"]).spawn().unwrap());
        let pid = node_network.0.id();
        eventually("the namespace is made", || {
            fs::read_to_string(format!("/proc/{pid}/comm")).unwrap() == "sleep\n"
        });
        lab.sh(&format!(
            "PATH=$PATH:/usr/sbin; sed -i s/127.0.0.1:0/127.0.0.1:6820/ ../turno.toml
             ip link set lo up; ip link add node type veth peer name eth0 netns {pid}
             ip address add 10.78.0.1/24 dev node; ip link set node up
             nsenter --net=/proc/{pid}/ns/net sh -ec 'ip link set lo up
                 ip address add 10.78.0.2/24 dev eth0; ip link set eth0 up'"
        ))
        .ok();

        // The users have no homes, and the portal starts an app there.
        for user in [ANN, BOB] {
            lab.sh(&format!(
                "install -d -m 700 -o {user} -g {user} homes/{user}"
            ))
            .ok();
        }
        lab.mount("--bind homes", Path::new("/home"));
        lab.start("head");
        let token = create_join_token(&lab, "n1");
        let mut site = Self { lab, node_network };
        site.start_worker(Some(&token));
        site
    }

    /// Kills any running worker, and starts a new one.
    fn start_worker(&mut self, token: Option<&str>) {
        self.lab.worker = None;
        let network = format!("--net=/proc/{}/ns/net", self.node_network.0.id());
        let mut command = worker_command(&self.lab, &["nsenter", &network], "n1", token);
        self.lab.worker = Some(Process(command.spawn().unwrap()));
    }

    /// Runs a story, and restarts a daemon whenever the story writes its name to `restart`.
    fn run_story(&mut self, script: &str) {
        let mut command =
            self.lab
                .browser_command("chromium", PORTAL_URL, &format!("{script} >story.log 2>&1"));
        let mut story = Process(
            command
                .env("APPS", required_env("TURNO_TEST_APPS"))
                .spawn()
                .unwrap(),
        );
        let status = loop {
            let mut status = None;
            // The story has its own time limits.
            while status.is_none() && !self.lab.read("restart").ends_with('\n') {
                std::thread::sleep(std::time::Duration::from_millis(20));
                status = story.0.try_wait().unwrap();
            }
            if let Some(status) = status {
                break status;
            }
            match self.lab.read("restart").trim() {
                "head" => self.lab.start("head"),
                "worker" => self.start_worker(None),
                other => panic!("there is no daemon {other}"),
            }
            fs::remove_file(self.lab.work_dir().join("restart")).unwrap();
        };
        let app_logs = || {
            self.lab
                .sh("find homes -name '*.out' -o -name '*.log' | xargs -r tail -n 30")
                .out
        };
        assert!(
            status.success(),
            "{}\n{}",
            self.lab.read("story.log"),
            app_logs()
        );
        self.lab.assert_no_broken_page();
    }
}

#[test]
#[ignore = "needs root, two users, iproute2, Chromium and JupyterLab"]
fn jupyterlab_outlives_the_daemons_and_only_its_owner_reaches_it() {
    Site::start().run_story("app_jupyter.py");
}

#[test]
#[ignore = "needs root, two users, iproute2, Chromium, JupyterLab and TensorBoard"]
fn tensorboard_and_a_contained_jupyterlab_work() {
    Site::start().run_story("app_others.py");
}

mod full {
    #[test]
    #[ignore = "needs root, two users, iproute2, Chromium and code-server"]
    fn code_server_has_a_terminal() {
        super::Site::start().run_story("app_code_server.py");
    }
}
