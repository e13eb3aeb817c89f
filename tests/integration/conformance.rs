//! The cases of `tests/conformance`, whose results were recorded from Slurm.

use std::process::Command;

use crate::lab::{Lab, REPOSITORY, Ran};

#[test]
#[ignore = "needs root, Python and Lmod"]
fn the_recorded_cases_pass() {
    let mut lab = Lab::new("");
    let suite = format!("{REPOSITORY}/tests/conformance");
    lab.start_with(lab.daemon("up").args(["--config", &format!("{suite}/lab.toml")]));
    let script = format!(". {}/env.sh && exec {suite}/run", lab.state().display());
    let report =
        Ran::of(Command::new("/bin/sh").env_clear().env("PATH", "/usr/sbin:/usr/bin:/bin").args(["-c", &script])).ok();
    assert!(report.trim_end().ends_with(" 0 failed"), "some cases were skipped:\n{report}");
}
