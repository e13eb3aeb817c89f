//! Starts contained jobs, and runs commands at their sockets.

use std::path::{Path, PathBuf};

use crate::support::lab::{CommandOutput, Lab, eventually};

/// A lab's work directory is `$HOME`, where a contained job would not see new files such as `go`.
pub const OTHER_HOME: &str = "HOME=/home/nobody";

/// A `ContainedJob` is a running contained job. It ends when the test creates the file `go`.
pub struct ContainedJob {
    pub id: i64,
    /// This is the job's socket, at its path on the node.
    pub socket: PathBuf,
}

impl ContainedJob {
    /// Submits a contained job with these further options, and waits until it has its socket.
    pub fn start(lab: &Lab, options: &str) -> Self {
        let id = lab.submit(&format!(
            "--contain --export=ALL,{OTHER_HOME} {options} --wrap \"$GATE\""
        ));
        let find = format!("find .. -path '*/sockets/{id}-0/head.sock'");
        let mut found = String::new();
        eventually("the job has its socket", || {
            found = lab.sh(&find).out;
            !found.is_empty()
        });
        let relative = found.lines().next().unwrap().trim_start_matches("../");
        let socket = lab.folder.path().join(relative);
        Self { id, socket }
    }

    /// Returns `script` with a prefix that gives its commands the job's socket and id.
    pub fn inside(&self, script: &str) -> String {
        let socket = self.socket.display();
        format!(
            "export {OTHER_HOME} TURNO_HEAD={socket} SLURM_JOB_ID={}; {script}",
            self.id
        )
    }

    /// Runs a script as the job's own commands would reach the head.
    pub fn sh(&self, lab: &Lab, script: &str) -> CommandOutput {
        lab.sh(&self.inside(script))
    }

    pub fn directory(&self) -> &Path {
        self.socket.parent().unwrap()
    }
}
