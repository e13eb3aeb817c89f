//! Tests the process sandbox of the compiler and the runner, by looking at them from outside.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::guests::write_slow_to_compile;
use crate::support::guests::SLEEP;
use crate::support::lab::{ANN, Lab, REPOSITORY, eventually};

/// A live process, as its directory in `/proc`.
struct Helper(PathBuf);

impl Helper {
    /// Returns the processes of this name below the lab's daemon.
    fn all(lab: &Lab, name: &str) -> Vec<Self> {
        let daemon = lab.head.as_ref().unwrap().0.id().to_string();
        let processes = fs::read_dir("/proc").unwrap().flatten();
        processes
            .map(|entry| Self(entry.path()))
            .filter(|process| process.status("Name") == name && process.is_below(&daemon))
            .collect()
    }

    /// Waits until there are `count` processes of this name with a seccomp filter, and returns them.
    fn wait_for(lab: &Lab, name: &str, count: usize) -> Vec<Self> {
        let own_filters = Self("/proc/self".into()).filters();
        let mut found = Vec::new();
        eventually(&format!("{name} is in its sandbox"), || {
            found = Self::all(lab, name);
            found.retain(|process| process.filters() == own_filters + 2);
            found.len() == count
        });
        found
    }

    fn filters(&self) -> u32 {
        self.status("Seccomp_filters").parse().unwrap_or(0)
    }

    /// Returns a field of the process's status, which is empty if the process has gone.
    fn status(&self, field: &str) -> String {
        let status = fs::read_to_string(self.0.join("status")).unwrap_or_default();
        let mut fields = status.lines().filter_map(|line| line.split_once(':'));
        let found = fields.find(|(name, _)| *name == field);
        found.map_or("", |(_, value)| value.trim()).to_owned()
    }

    fn is_below(&self, ancestor: &str) -> bool {
        match self.status("PPid").as_str() {
            "" | "0" => false,
            parent if parent == ancestor => true,
            parent => Self(Path::new("/proc").join(parent)).is_below(ancestor),
        }
    }

    /// Returns the path that leads to a file as the process sees it.
    fn sees(&self, path: impl AsRef<Path>) -> PathBuf {
        let relative = path.as_ref().strip_prefix("/").unwrap();
        self.0.join("root").join(relative)
    }

    fn names_in(&self, directory: impl AsRef<Path>) -> Vec<String> {
        let entries = fs::read_dir(self.sees(directory)).unwrap();
        let mut names: Vec<_> = entries
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        names
    }

    fn writable_mounts(&self) -> Vec<PathBuf> {
        let table = fs::read_to_string(self.0.join("mountinfo")).unwrap();
        let mounts = table
            .lines()
            .map(|line| line.split(' ').collect::<Vec<_>>());
        mounts
            .filter(|fields| fields[5].starts_with("rw"))
            .map(|fields| fields[4].into())
            .collect()
    }

    fn has_own_namespace(&self, kind: &str) -> bool {
        let theirs = fs::read_link(self.0.join("ns").join(kind)).unwrap();
        theirs != fs::read_link(format!("/proc/self/ns/{kind}")).unwrap()
    }

    /// Returns where its descriptors lead, apart from pipes, sockets and the like.
    fn open_files(&self) -> Vec<PathBuf> {
        let descriptors = fs::read_dir(self.0.join("fd")).unwrap().flatten();
        let targets = descriptors.filter_map(|entry| fs::read_link(entry.path()).ok());
        targets.filter(|target| target.is_absolute()).collect()
    }

    #[track_caller]
    fn assert_has_no_privileges(&self) {
        for set in ["CapEff", "CapPrm", "CapBnd"] {
            assert_eq!(self.status(set), "0000000000000000", "{set}");
        }
        assert_eq!(self.status("NoNewPrivs"), "1");
        assert!(!self.status("Uid").starts_with("0\t"));
    }

    #[track_caller]
    fn assert_is_isolated(&self) {
        self.assert_has_no_privileges();
        for kind in ["mnt", "net", "ipc"] {
            assert!(self.has_own_namespace(kind), "{kind}");
        }
    }
}

fn write_sleeper(lab: &Lab) {
    lab.write("sleep.wasm", wat::parse_str(SLEEP).unwrap());
}

#[test]
#[ignore = "needs root"]
fn the_compiler_has_an_empty_root_and_no_privileges() {
    let lab = Lab::up("");
    write_slow_to_compile(&lab);
    let id = lab.submit("runaway.wasm");

    let compiler = &Helper::wait_for(&lab, "turno-compiler", 1)[0];
    compiler.assert_is_isolated();
    assert_eq!(compiler.names_in("/"), [""; 0]);
    assert_eq!(compiler.writable_mounts(), Vec::<PathBuf>::new());
    lab.sh(&format!("scancel {id}")).ok();
}

#[test]
#[ignore = "needs root and two users"]
fn a_runner_sees_its_guests_directories_without_the_protected_files() {
    let lab = Lab::up("");
    write_sleeper(&lab);
    let create_home = "mkdir .ssh dotfiles data; echo key >.ssh/id; echo rc >.bashrc; \
        echo profile >dotfiles/profile; ln -s dotfiles/profile .profile; echo in >data/in";
    lab.sh_as(ANN, create_home).ok();
    lab.sh_as(
        ANN,
        "sbatch -o out --mount data:/in:ro --mount ..:/above:ro sleep.wasm",
    )
    .ok();
    lab.wait_for_file("out");

    let runner = &Helper::wait_for(&lab, "turno-runner", 1)[0];
    runner.assert_is_isolated();
    let home = lab.work_dir();
    assert_eq!(runner.names_in(home.join("data")), ["in"]);
    assert_eq!(runner.names_in(home.join(".ssh")), [""; 0]);
    assert_eq!(runner.names_in(lab.state_dir()), [""; 0]);
    for name in [".bashrc", ".profile", "dotfiles/profile"] {
        assert!(fs::read(runner.sees(home.join(name))).is_err(), "{name}");
    }
    for path in ["/etc", "/proc", "/usr"] {
        assert!(!runner.sees(path).exists(), "{path}");
    }
    // The working directory is below a read-only mount.
    assert_eq!(runner.writable_mounts(), Vec::<PathBuf>::new());

    let log = lab.folder.path().join("log");
    for file in runner.open_files() {
        let is_descriptor_list = file.starts_with("/proc") && file.ends_with("fd");
        assert!(file != log && !is_descriptor_list, "{}", file.display());
    }
    lab.sh("scancel 1").ok();
    lab.wait_ended(1);
    eventually("the broker has gone", || {
        Helper::all(&lab, "turno-broker").is_empty()
    });
}

#[test]
#[ignore = "needs root and two users"]
fn the_tasks_of_a_step_and_of_a_worker_that_is_not_root_are_isolated_too() {
    for (is_worker_root, job, count) in [
        (true, "-n2 --wrap 'srun sleep.wasm'", 2),
        (false, "sleep.wasm", 1),
    ] {
        let mut lab = Lab::new("");
        if is_worker_root {
            lab.start("up");
        } else {
            lab.start_as(ANN);
        }
        write_sleeper(&lab);
        lab.sh_as(ANN, &format!("sbatch -o out {job}")).ok();
        lab.wait_for_file("out");

        for runner in Helper::wait_for(&lab, "turno-runner", count) {
            runner.assert_is_isolated();
            assert!(runner.has_own_namespace("user"));
            assert_eq!(runner.names_in(lab.folder.path()), ["work"]);
            assert_eq!(runner.writable_mounts(), [lab.work_dir()]);
        }
        lab.sh_as(ANN, "scancel 1").ok();
    }
}

#[test]
#[ignore = "needs root, two users, clang for WASI, and MPICH"]
fn a_rank_also_has_the_network_shared_memory_and_read_only_software() {
    let lab = Lab::up("");
    lab.sh(&format!(
        "turno cc {REPOSITORY}/tests/programs/mpi/deeds.c -o deeds.wasm"
    ))
    .ok();
    let job = "UCX_TLS=self,sm sbatch -n2 -o out --wrap 'srun deeds.wasm wait'";
    lab.sh_as(ANN, job).ok();
    assert_eq!(lab.wait_for_file("out"), "waiting\n");

    for rank in Helper::wait_for(&lab, "turno-runner", 2) {
        rank.assert_has_no_privileges();
        assert!(!rank.has_own_namespace("net"));
        let mut writable = rank.writable_mounts();
        writable.retain(|path| *path != lab.work_dir());
        writable.sort();
        // That `/proc` is a directory in memory.
        assert_eq!(writable, ["/dev/shm", "/proc"].map(Path::new));
        assert!(rank.sees("/usr/lib").exists());
        for path in ["/etc/passwd", "/proc/1", "/proc/self/fd", "/run"] {
            assert!(!rank.sees(path).exists(), "{path}");
        }
    }
    lab.sh("scancel 1").ok();
}

#[test]
#[ignore = "needs root"]
fn a_runner_is_reused_only_while_its_directories_are_the_same() {
    let lab = Lab::up("");
    let run_in = |directory: &str| {
        let command = format!("cd {directory}; srun $GUESTS/wc.wasm words");
        let counts = lab.sh(&command).ok();
        let runner = Helper::wait_for(&lab, "turno-runner", 1).remove(0);
        (counts, runner.0)
    };
    lab.sh("mkdir a b; echo one >a/words; echo one two >b/words")
        .ok();

    let (counts, first) = run_in("a");
    assert_eq!(counts, "1 1 4 words\n");
    // A mount elsewhere on the machine also ends a runner, so one reuse is awaited.
    let mut last = first;
    eventually("the runner is reused", || {
        let (_, runner) = run_in("a");
        std::mem::replace(&mut last, runner) == last
    });

    let (counts, other) = run_in("b");
    assert_eq!(counts, "1 2 8 words\n");
    assert_ne!(other, last);

    lab.sh("mv b old; mkdir b; echo >b/words").ok();
    let (counts, replaced) = run_in("b");
    assert_eq!(counts, "1 0 1 words\n");
    assert_ne!(replaced, other);
}

#[test]
#[ignore = "needs root"]
fn a_guest_sees_the_mounts_that_exist_when_it_starts() {
    let lab = Lab::up("");
    let script = "mkdir disk; echo one >disk/words; count() { srun $GUESTS/wc.wasm disk/words; }
        count; (mount -t tmpfs none disk; trap 'umount disk' EXIT; echo a b >disk/words; count); count";
    assert_eq!(
        lab.sh(script).ok(),
        "1 1 4 disk/words\n1 2 4 disk/words\n1 1 4 disk/words\n"
    );
}

#[test]
#[ignore = "needs clang for WASI"]
fn files_move_between_a_guests_directories_as_they_do_natively() {
    let lab = Lab::up("");
    lab.sh(&format!(
        "turno cc -o paths.wasm {REPOSITORY}/tests/programs/paths.c; mkdir ../results"
    ))
    .ok();
    let calls =
        "write a\nlink a /results/linked\nrename a /results/moved\nmkdir d\nrename d /results/d\n";
    lab.write("calls", calls);
    let printed = lab
        .sh("srun --mount ../results:/results paths.wasm <calls")
        .ok();
    assert_eq!(printed, calls.replace('\n', ": ok\n"));
    let moved = fs::metadata(lab.folder.path().join("results/moved")).unwrap();
    assert_eq!(moved.nlink(), 2);
}

#[test]
fn a_directory_is_refused_as_a_guests_input() {
    let lab = Lab::up("");
    let (job, output) = lab.run_to_end("-i .. $GUESTS/pi.wasm 10");
    assert_eq!(job["state"], "FAILED");
    assert!(output.contains("input cannot be a folder"), "{output}");
}

/// Starts a lab in a user namespace of its own, which has all of the machine's users. The lab may
/// have `count` network namespaces.
fn lab_with_network_namespaces(count: u32) -> Lab {
    let mut lab = Lab::new("");
    start_with_network_namespaces(&mut lab, count);
    lab
}

/// Starts a lab as [`lab_with_network_namespaces`] describes.
pub fn start_with_network_namespaces(lab: &mut Lab, count: u32) {
    let folder = lab.folder.path().display().to_string();
    let start = format!(
        "mkfifo {folder}/created {folder}/mapped
        (read -r _ <{folder}/created
        for map in uid_map gid_map; do echo 0 0 65536 >/proc/$$/$map; done
        echo >{folder}/mapped) &
        exec /usr/bin/unshare --user --mount --ipc /bin/sh -ec 'echo >{folder}/created; read -r _ <{folder}/mapped; exec \"$@\"' sh \
        /bin/sh -ec '{}; exec \"$@\"' sh \"$@\"",
        limit_network_namespaces(count)
    );
    lab.start_with(&mut lab.wrapped_up(&["/bin/sh", "-ec", &start, "sh"]));
}

/// Returns the command that sets this limit in the caller's user namespace.
fn limit_network_namespaces(count: u32) -> String {
    format!("echo {count} >/proc/sys/user/max_net_namespaces")
}

#[test]
#[ignore = "needs root"]
fn a_node_that_cannot_build_the_sandbox_says_so_and_runs_guests() {
    let lab = lab_with_network_namespaces(0);
    for tasks in [1, 2] {
        let printed = lab.sh(&format!("srun -n{tasks} $GUESTS/pi.wasm 10")).ok();
        assert_eq!(printed.matches("pi is").count(), tasks);
    }
    let warning = "cannot enforce the process sandbox around WASI and contained jobs: cannot make a \
        network namespace";
    assert!(lab.log().contains(warning), "{}", lab.log());
    let report = lab.sh("turno doctor").out;
    assert!(report.contains(warning), "{report}");

    let build = format!("turno cc -w {REPOSITORY}/tests/programs/course/pthreads.c");
    lab.sh(&build).ok();
    let refusal = lab.sh("srun ./a.out").expect_refusal();
    assert!(refusal.contains("the program has threads"), "{refusal}");
}

#[test]
#[ignore = "needs root"]
fn a_sandbox_that_fails_later_fails_the_job() {
    let lab = lab_with_network_namespaces(100);
    lab.sh("srun $GUESTS/pi.wasm 10").ok();
    let daemon = lab.head.as_ref().unwrap().0.id();
    let limit = limit_network_namespaces(0);
    lab.sh(&format!("nsenter --user -t {daemon} sh -c '{limit}'"))
        .ok();

    lab.sh("mkdir other").ok();
    for (command, whose) in [("pi.wasm 10", "guest's"), ("wc.wasm", "compiler's")] {
        let message = lab
            .sh(&format!("cd other; srun $GUESTS/{command}"))
            .expect_refusal();
        let cause = format!("cannot build the {whose} process sandbox");
        assert!(message.contains(&cause), "{message}");
    }
    let message = lab
        .sh("cd other; srun --contain touch ran")
        .expect_refusal();
    assert!(
        message.contains("cannot make a network namespace"),
        "{message}"
    );
    assert!(!lab.work_dir().join("other/ran").exists());
}
