//! Tests `turno ssh` with OpenSSH's real client and server.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdout, Command, Stdio};

use nix::sys::signal::Signal;

use crate::support::gpus::lab_with_mock_gpus;
use crate::support::joined_nodes::{join, on_machine, start_head};
use crate::support::lab::{
    ANN, BOB, CommandOutput, Lab, Process, TWO_NODES, eventually, is_alive, signal,
};
use crate::support::mail::free_port;
use crate::support::registry::{Image, busybox};
use crate::support::tls_proxy::Proxy;

/// This prefix of a script defines OpenSSH's commands with the file in `$HOME`, which they do not
/// look for by themselves. They get none of turno's variables, as when an editor runs them.
const OPENSSH: &str = r#"
    openssh() { env -i PATH=/usr/bin:/bin "$1" -F "$HOME/.ssh/config" "${@:2}"; }
    ssh() { openssh ssh "$@"; }; scp() { openssh scp "$@"; }; sftp() { openssh sftp "$@"; }
    rsync() { command rsync -e "ssh -F \"$HOME/.ssh/config\"" "$@"; }
"#;

/// This script copies files to `$HOST:$DIR` and back in each way, and compares them.
const COPY_FILES: &str = r#"
    head -c 3000000 /dev/urandom >data
    scp data "$HOST:$DIR/a"; scp -O data "$HOST:$DIR/b"; rsync data "$HOST:$DIR/c"
    sftp -b - $HOST <<<"put data $DIR/d" >/dev/null
    scp "$HOST:$DIR/d" 1; scp -O "$HOST:$DIR/c" 2; rsync "$HOST:$DIR/b" 3
    sftp -b - $HOST <<<"get $DIR/a 4" >/dev/null
    for copy in 1 2 3 4; do cmp data $copy; rm $copy; done
"#;

/// A `User` runs commands in the directory `project` of a home of their own.
struct User<'a> {
    lab: &'a Lab,
    name: &'a str,
    home: String,
}

impl<'a> User<'a> {
    fn new(lab: &'a Lab, name: &'a str) -> Self {
        Self::with_home(lab, name, name)
    }

    fn with_home(lab: &'a Lab, name: &'a str, directory: &str) -> Self {
        let home = format!("{}/{directory}", lab.work_dir().display());
        let mut create = lab.shell_as(name, r#"mkdir -p "$HOME/project""#);
        CommandOutput::of(create.env("HOME", &home)).ok();
        Self { lab, name, home }
    }

    fn shell(&self, script: &str) -> Command {
        let mut shell = self.lab.shell_as(self.name, &format!("{OPENSSH}{script}"));
        shell.env("HOME", &self.home);
        shell.current_dir(format!("{}/project", self.home));
        shell
    }

    fn sh(&self, script: &str) -> CommandOutput {
        let mut output = CommandOutput::of(&mut self.shell(script));
        // The tests' accounts name home directories that do not exist, and `sshd` says so.
        let mut lines: Vec<_> = output.err.split_inclusive('\n').collect();
        lines.retain(|line| !line.starts_with("Could not chdir to home directory /home/"));
        output.err = lines.concat();
        output
    }

    /// Runs a script that must succeed without any warning, and returns its output.
    #[track_caller]
    fn quietly(&self, script: &str) -> String {
        let output = self.sh(script);
        assert_eq!(output.err, "", "{script}: {output:#?}");
        output.ok()
    }

    #[track_caller]
    fn assert_fails(&self, script: &str, cause: &str) {
        let output = self.sh(script);
        let has_failed = output.code != Some(0) && output.out.is_empty();
        assert!(has_failed && output.err.contains(cause), "{output:#?}");
    }

    /// Submits a job that runs until it is cancelled, and waits for its start.
    fn start_job(&self, options: &str) -> i64 {
        let submit = format!("sbatch --parsable {options} --wrap 'sleep 600'");
        let id = self.sh(&submit).ok().trim().parse().unwrap();
        self.lab.wait_state(id, "RUNNING");
        id
    }
}

/// A `Session` is a remote shell that a test talks to, line by line.
struct Session {
    ssh: Process,
    output: BufReader<ChildStdout>,
}

impl Session {
    fn open(mut command: Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut ssh = Process(command.spawn().unwrap());
        let output = BufReader::new(ssh.0.stdout.take().unwrap());
        Self { ssh, output }
    }

    fn send(&mut self, line: &str) {
        writeln!(self.ssh.0.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    fn read_line(&mut self) -> String {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        line.trim_end().to_owned()
    }

    fn ask(&mut self, line: &str) -> String {
        self.send(line);
        self.read_line()
    }

    /// Ends the input, and returns the exit code.
    fn close(mut self) -> Option<i32> {
        self.ssh.0.wait().unwrap().code()
    }
}

#[test]
#[ignore = "needs root, two users and OpenSSH"]
fn a_session_has_the_jobs_limits_and_variables_and_ends_with_it() {
    let lab = Lab::up("[worker]\npin_cpus = false");
    let ann = User::new(&lab, ANN);
    let script = r#"#!/bin/bash
        echo "$SLURM_JOB_ID $SLURM_JOB_NAME $SLURM_NTASKS $TMPDIR $PATH $LINES2 $PWD $(umask)"
        grep memory /proc/self/cgroup || cat /proc/self/cgroup"#;
    lab.write("show", script);
    ann.quietly(
        r#"umask 027; PATH=/opt/mine:$PATH LINES2=$'a "b"\nc' SSH_AUTH_SOCK=/stale sbatch -n2 -J train \
           -o out --wrap 'bash ../../show; echo >ready; srun sleep 600'"#,
    );
    lab.wait_for_file(&format!("{ANN}/project/ready"));
    let of_job = lab.read(&format!("{ANN}/project/out"));
    let of_session = ann.quietly("turno ssh 1 bash ../../show");
    // The last part of the cgroup's path names the step.
    let before_step = |text: &str| text.rsplit_once('/').unwrap().0.to_owned();
    assert_eq!(before_step(&of_session), before_step(&of_job));
    assert!(before_step(&of_session).ends_with("-job-1"), "{of_session}");

    let command = "turno ssh train 'cat; echo ${SSH_AUTH_SOCK-none}; echo e >&2; exit 7' <<<in";
    let output = ann.sh(command);
    assert_eq!(
        (output.code, &*output.out, &*output.err),
        (Some(7), "in\nnone\n", "e\n")
    );
    assert_eq!(ann.quietly("turno ssh 1 -- srun echo task"), "task\ntask\n");
    let typed = r"printf 'stty size; echo $TERM $(stat -c %%a $(tty))\nexit\n'";
    let terminal = ann.quietly(&format!(
        "{typed} | TERM=vt220 script -qec 'stty rows 31 cols 99; turno ssh 1' /dev/null"
    ));
    assert!(terminal.contains("31 99\r\nvt220 600\r\n"), "{terminal}");

    // Each connection is a step that completes, and no key is recorded anywhere.
    eventually("the steps have completed", || {
        let steps = lab.sh("sacct -nP -j 1 -o JobName,State | grep ^ssh").out;
        steps == "ssh|COMPLETED\n".repeat(4)
    });
    let key = ann.quietly("sed -n 4p ~/.config/turno/ssh/host_key");
    let search = format!("grep -rlF -- '{}' ../state ../log", key.trim());
    assert_eq!(lab.sh(&search).out, "");

    let mut session = Session::open(ann.shell("turno ssh 1 sh 2>ended"));
    let pid = session.ask("echo $$");
    ann.quietly("scancel 1");
    assert_eq!(session.read_line(), "");
    assert_eq!(session.close(), Some(255));
    eventually("the shell has ended", || !is_alive(&pid));
    assert!(ann.quietly("cat ended").contains("job 1 has ended"));
}

#[test]
#[ignore = "needs root, two users and OpenSSH"]
fn a_session_sees_the_jobs_gpus() {
    let mut lab = lab_with_mock_gpus("gpus = 'l40s:2,a100:1'");
    lab.start("up");
    let ann = User::new(&lab, ANN);
    ann.start_job("--gres=gpu:1");
    ann.quietly("sbatch --gres=gpu:1 -o out --wrap 'cd ../..; sh look; sleep 600'");
    let of_job = lab.wait_for_file(&format!("{ANN}/project/out"));
    assert_eq!(of_job.split_whitespace().count(), 2, "{of_job}");
    assert_eq!(ann.quietly("turno ssh 2 'cd ../..; sh look'"), of_job);
}

#[test]
#[ignore = "needs root, two users and OpenSSH"]
fn the_installed_entry_serves_openssh_whatever_else_the_file_has() {
    let lab = Lab::up("");
    let ann = User::with_home(&lab, ANN, "Ana's 100% ação");
    let own = r"Port 2222\r\nHost *\r\n  User other\r\n  ProxyJump gate.invalid\r\n  ForwardAgent yes\r\n  PubkeyAuthentication no\r\n";
    ann.quietly(&format!(
        "mkdir ~/.ssh; printf '{own}' >~/dotfile; ln -s ../dotfile ~/.ssh/config
         ssh -TG elsewhere >before; turno ssh --install; cp ~/dotfile once; turno ssh --install
         cmp ~/dotfile once; ssh -TG elsewhere | cmp before"
    ));
    assert_eq!(
        ann.quietly(r"tr -d '\r' <~/dotfile | sed '/^# END/q'"),
        ann.quietly("turno ssh --config")
    );

    ann.start_job("-J Train.sh");
    for host in ["1", "n1.1", "Train.sh", "n1.train.sh"] {
        let shown = ann.quietly(&format!("ssh {host}.turno 'echo $SLURM_JOB_ID; pwd'"));
        assert_eq!(shown, format!("1\n{}\n", ann.home));
    }
    ann.quietly(&format!("HOST=1.turno DIR=project; {COPY_FILES}"));
    ann.quietly("scp data '1.turno:~/top'; cmp data ~/top");
    assert_eq!(ann.quietly("ls ~/.ssh"), "config\n");

    // A laptop without turno runs the proxy on a login node, with the key that it has for that.
    let through_login_node = r#"ssh-keygen -qN '' -t ecdsa -f key; cp key.pub ~/.ssh/authorized_keys
        command ssh -F /dev/null -o 'ProxyCommand turno ssh --proxy %n' -o LogLevel=ERROR -i key \
            -o UserKnownHostsFile=/dev/null -o StrictHostKeyChecking=accept-new 1.turno echo in"#;
    assert_eq!(ann.quietly(through_login_node), "in\n");
}

/// Checks a terminal, file transfers and what VS Code does, in a job that has no network.
fn check_job_without_network(ann: &User, job: i64) {
    let directory = format!("{}/project", ann.home);
    ann.quietly(&format!("HOST={job}.turno DIR={directory}; {COPY_FILES}"));
    let terminal = ann.sh(&format!("ssh -tt {job}.turno tty")).ok();
    assert!(terminal.contains("/dev/pts/"), "{terminal}");

    let [socks, local, remote] = [free_port(), free_port(), free_port()];
    let mut session = Session::open(ann.shell(&format!(
        "ssh -T -D 127.0.0.1:{socks} -L 127.0.0.1:{local}:127.0.0.1:{remote} {job}.turno sh"
    )));
    assert_eq!(session.ask("grep -c : /proc/net/dev"), "1");
    session.send("mkdir -p ~/.vscode-server/bin; cd ~/.vscode-server; echo served >file");
    let serve = format!("busybox httpd -f -p 127.0.0.1:{remote} >&- 2>&- & echo $SLURM_JOB_ID");
    assert_eq!(session.ask(&serve), job.to_string());
    let through_socks = format!("curl -sx socks5://127.0.0.1:{socks} 127.0.0.1:{remote}/file");
    eventually("the server answers", || {
        ann.sh(&through_socks).out == "served\n"
    });
    let forwarded = ann.quietly(&format!("curl -s 127.0.0.1:{local}/file"));
    assert_eq!(forwarded, "served\n");
    session.send("kill $!");
    assert_eq!(session.close(), Some(0));
}

#[test]
#[ignore = "needs root, two users and OpenSSH"]
fn a_job_without_a_network_in_the_sandbox_or_in_an_image_is_reached() {
    let lab = Lab::up("[worker]\npin_cpus = false");
    lab.write("app.tar", Image::new([busybox()]).archive());
    let ann = User::new(&lab, ANN);
    ann.quietly("turno ssh --install; echo private >~/private");
    let image = "--container-image ../../app.tar";
    for (options, sees) in [
        ("--contain".to_owned(), "gcc\n"),
        (format!("--no-network {image}"), ""),
        (format!("--contain {image}"), ""),
        ("--no-network".to_owned(), "gcc\nprivate\n"),
    ] {
        let job = ann.start_job(&options);
        let look = "[ ! -e /usr/bin/gcc ] || echo gcc; [ ! -e ~/private ] || cat ~/private";
        assert_eq!(ann.quietly(&format!("turno ssh {job} '{look}'")), sees);
        let status = ann.quietly(&format!("turno ssh {job} cat /proc/self/status"));
        if options.split(' ').any(|option| option == "--contain") {
            assert!(status.contains("NoNewPrivs:\t1\nSeccomp:\t2"), "{status}");
        }
        check_job_without_network(&ann, job);
    }
}

#[test]
#[ignore = "needs root, two users and OpenSSH"]
fn a_worker_that_is_not_root_serves_sessions_too() {
    let mut lab = Lab::new("");
    lab.start_as(ANN);
    lab.write("app.tar", Image::new([busybox()]).archive());
    let ann = User::new(&lab, ANN);
    ann.quietly("turno ssh --install");
    for options in ["--contain", "--contain --container-image ../../app.tar"] {
        check_job_without_network(&ann, ann.start_job(options));
    }
}

#[test]
#[ignore = "needs root, two users and OpenSSH"]
fn only_the_owner_gets_a_session_and_only_in_a_native_job() {
    let lab = Lab::with_ann_as("course");
    let ann = User::new(&lab, ANN);
    let bob = User::new(&lab, BOB);
    let root = User::new(&lab, "root");
    let job = bob.start_job("-J mine -t 5");
    assert_eq!(bob.quietly("turno ssh mine id -un"), format!("{BOB}\n"));
    let sandboxed = ann.start_job("-t 5");
    ann.assert_fails(&format!("turno ssh {sandboxed} id"), "WebAssembly");

    lab.sh(&format!("turno user set {ANN} --role support,admin"))
        .ok();
    for other in [&ann, &root] {
        other.quietly("turno ssh --install");
        for command in [
            "turno ssh 1 id",
            "ssh 1.turno id",
            "ssh -l turno-bob 1.turno id",
        ] {
            other.assert_fails(command, "only a job's owner");
        }
        other.assert_fails("turno ssh mine id", "no running or pending job named");
    }
    assert_eq!(lab.job(job)["steps"], 1);
}

#[test]
#[ignore = "needs root, two users and OpenSSH"]
fn a_session_on_a_joined_node_survives_a_restart_of_the_head() {
    let mut lab = start_head();
    lab.worker = Some(join(&lab, "n1", ""));
    let ann = User::new(&lab, ANN);
    ann.start_job("");
    let on_node = ann.quietly(&on_machine(&lab, "n1", "turno ssh 1 printenv SLURM_JOB_ID"));
    assert_eq!(on_node, "1\n");

    let mut session = Session::open(ann.shell("turno ssh 1 sh"));
    assert_eq!(session.ask("kept=yes; echo before"), "before");
    // The stopped head loses many pieces of input, which must all be sent again.
    signal(lab.head.as_ref().unwrap().0.id(), Signal::SIGSTOP);
    session.send(&format!("long={}", "x".repeat(1_000_000)));
    lab.head = None;
    session.send("echo during $kept ${#long}");
    lab.start("head");
    assert_eq!(session.read_line(), "during yes 1000000");
    assert_eq!(session.close(), Some(0));
}

#[test]
#[ignore = "needs root, two users and OpenSSH"]
fn a_laptop_reaches_a_job_through_the_clusters_url() {
    let lab = Lab::up("");
    let ann = User::new(&lab, ANN);
    ann.start_job("-J train");
    // The laptop's user has another name.
    let laptop = User::new(&lab, BOB);
    let proxy = Proxy::start(&lab.http("").address, &lab.work_dir().join("ca.pem"));
    let token = lab.sh(&format!("turno token create --user {ANN}")).ok();
    laptop.quietly(&format!(
        "unset TURNO_HEAD; turno login {} --ca-file ../../ca.pem --with-token <<<{token}
         turno ssh --install",
        proxy.url
    ));
    let shown = laptop.quietly("unset TURNO_HEAD; turno ssh train 'id -un; pwd'");
    assert_eq!(shown, format!("{ANN}\n{}/project\n", ann.home));
    laptop.quietly(&format!(
        "unset TURNO_HEAD; HOST=train.turno DIR=project; {COPY_FILES}"
    ));
    assert!(!laptop.quietly("cat ~/.ssh/config").contains(token.trim()));
}

#[test]
#[ignore = "needs root, two users and OpenSSH"]
fn a_node_is_chosen_and_each_mistake_is_named() {
    let lab = Lab::up(TWO_NODES);
    let ann = User::new(&lab, ANN);
    ann.start_job("-N2 -J twin");
    ann.start_job("-J twin");
    ann.quietly("turno ssh --install");
    for (command, node) in [
        ("turno ssh 1", "n1\n"),
        ("turno ssh -w n2 1", "n2\n"),
        ("turno ssh 1 --node n2", "n2\n"),
        ("ssh n2.1.turno", "n2\n"),
    ] {
        assert_eq!(
            ann.quietly(&format!("{command} printenv SLURMD_NODENAME")),
            node
        );
    }
    ann.quietly(
        "sbatch -H --wrap 'sleep 600'; sbatch -W --wrap true; sbatch -a 1-2 --wrap 'sleep 600'",
    );
    for task in ["1", "2"] {
        let index = ann.quietly(&format!("turno ssh 5_{task} printenv SLURM_ARRAY_TASK_ID"));
        assert_eq!(index.trim(), task);
    }
    for (command, cause) in [
        ("turno ssh -w n3 1", "job 1 runs on n[1-2], and not on n3"),
        ("turno ssh twin", "give one of their ids: 1, 2"),
        ("ssh 3.turno", "job 3 is still pending"),
        ("turno ssh 4", "job 4 has ended (COMPLETED)"),
        ("turno ssh 5", "name one task"),
        ("turno ssh 99", "there is no job 99"),
        ("ssh typo.turno", "no running or pending job named \"typo\""),
        ("PATH=${PATH%%:*} turno ssh 1", "this machine has no ssh"),
    ] {
        ann.assert_fails(command, cause);
    }

    let mut waiting = Session::open(ann.shell("turno ssh --wait 3 echo started 2>waiting"));
    let note = lab.wait_for_file(&format!("{ANN}/project/waiting"));
    assert_eq!(note, "turno ssh: waiting for job 3 to start\n");
    ann.quietly("scontrol release 3");
    assert_eq!(waiting.read_line(), "started");
}

#[test]
#[ignore = "needs root, two users and OpenSSH"]
fn a_node_without_sshd_says_so() {
    let mut lab = Lab::new("");
    lab.mount("-t tmpfs none", "/usr/sbin".as_ref());
    lab.start("up");
    let ann = User::new(&lab, ANN);
    ann.start_job("");
    ann.assert_fails("turno ssh 1 true", "the node has no sshd; ask an admin");
}
