//! Finds processes that use a GPU outside any job.

use std::fs;
use std::os::unix::fs::MetadataExt;

use turno_model::ids::Uid;
use turno_sys::accounts;

use super::Gpus;
use super::shares::is_in_cgroup;
use crate::helpers::Role;
use crate::process_tree;

impl Gpus {
    /// Returns a description of a process that uses this GPU outside a job, if there is one.
    pub(super) fn find_stray(&self, position: usize) -> Option<String> {
        // The reading may still list the processes of a job that has just ended.
        if self.released.contains(&(position as u32)) {
            return self.strays.get(&position).cloned();
        }

        let allowed = &self.settings.as_ref()?.allowed_programs;
        let processes = self.info(position)?.processes.iter();
        let mut suspects = processes
            .filter(|process| process.computes)
            .map(|process| process.pid)
            .filter(|&pid| !is_site_script(pid) && !runs_one_of(pid, allowed));
        // Without cgroups, a process on a GPU that a job holds is taken to be that job's.
        let prefixes: Vec<_> = self
            .reservations_of(position)
            .map(|reservation| reservation.cgroup_prefix.as_deref())
            .collect::<Option<_>>()?;
        let stray = if prefixes.is_empty() {
            let pid = suspects.next()?;
            describe_process(pid).unwrap_or(format!("the process {pid}"))
        } else {
            suspects
                .filter(|&pid| is_outside_cgroups(pid, &prefixes))
                .find_map(describe_process)?
        };
        Some(format!("{stray} uses it outside a job"))
    }
}

/// Returns whether the process is alive and in no cgroup whose name starts with one of `prefixes`.
fn is_outside_cgroups(pid: u32, prefixes: &[&str]) -> bool {
    if prefixes.iter().any(|prefix| is_in_cgroup(pid, prefix)) {
        return false;
    }
    // On v1, a process that is ending is shown in the root cgroup. It has no command line any more.
    fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| !line.is_empty())
}

/// Returns whether the process belongs to one of the site's scripts, which may well use a GPU.
fn is_site_script(pid: u32) -> bool {
    process_tree::ancestors(pid).any(is_job_setup_helper)
}

fn is_job_setup_helper(pid: u32) -> bool {
    let helper_name = format!("turno-{}\n", Role::JobSetup);
    fs::read(format!("/proc/{pid}/comm")).is_ok_and(|name| name == helper_name.as_bytes())
        && fs::metadata(format!("/proc/{pid}"))
            .is_ok_and(|metadata| metadata.uid() == accounts::own_uid().0)
}

/// Returns whether the process runs one of these programs. Only root's files count, since anyone
/// can rename their own.
fn runs_one_of(pid: u32, programs: &[String]) -> bool {
    let link = format!("/proc/{pid}/exe");
    let Ok(path) = fs::read_link(&link) else {
        return false;
    };
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_listed = programs
        .iter()
        .any(|program| program == name.trim_end_matches(" (deleted)"));
    is_listed && fs::metadata(&link).is_ok_and(|metadata| metadata.uid() == 0)
}

/// Names a process and its user. Returns `None` if it has ended, or is outside this pid namespace.
fn describe_process(pid: u32) -> Option<String> {
    let name = fs::read(format!("/proc/{pid}/comm")).ok()?;
    let name = String::from_utf8_lossy(&name);
    let uid = fs::metadata(format!("/proc/{pid}")).ok()?.uid();
    let user = accounts::name_without_blocking(Uid(uid));
    Some(format!("{user}'s process {pid} ({})", name.trim()))
}
