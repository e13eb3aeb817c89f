//! Tests what a contained job sees of its node, and that ordinary programs work there.
//!
//! A lab's work directory is its users' `$HOME`. Most jobs here run in its subdirectory `project`.

use std::net::TcpListener;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use crate::support::gpus::lab_with_mock_gpus;
use crate::support::lab::{ANN, CommandOutput, Lab, REPOSITORY, TWO_NODES, eventually};
use crate::support::mpi::{LIBRARIES, build_mpi_programs};

const FILES: &str = "mkdir -p .ssh project/dotfiles/shell other data; echo key >.ssh/id; \
    echo thesis >other/thesis; echo input >data/input; \
    echo profile >project/dotfiles/shell/bashrc; ln -s project/dotfiles/shell/bashrc .bashrc";

/// With these settings, an open job has the node's `/dev/shm`.
const SHARED_SHM: &str = "[worker]\nprivate_shm = false";

fn with_files(lab: Lab, user: &str) -> Lab {
    lab.sh_as(user, FILES).ok();
    lab
}

/// Runs a script in `project`, in a job with these options.
fn run(lab: &Lab, user: &str, options: &str, script: &str) -> CommandOutput {
    lab.write("project/script", script);
    lab.sh_as(user, &format!("cd project; srun {options} bash -e script"))
}

fn contained(lab: &Lab, script: &str) -> CommandOutput {
    run(lab, ANN, "--contain", script)
}

/// Checks the table of what a contained job must not reach. Each attempt works in an open job.
fn check_what_is_out_of_reach(lab: &Lab, user: &str) {
    let calls = format!("cc -o project/calls {REPOSITORY}/tests/programs/calls.c");
    lab.sh(&calls).ok();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    let name = format!("turno-test-{port}");
    let _socket = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    let mut neighbour = lab.shell_as(user, "exec sleep 600").spawn().unwrap();
    let pid = neighbour.id();
    let state = lab.state_dir().display().to_string();
    let shared = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();

    let attempts = [
        ("another directory", "cat ../other/thesis".to_owned()),
        ("a hidden entry", "cat ~/.ssh/id".into()),
        ("a link out", "ln -sf ~/other/thesis out; cat out".into()),
        ("a linked dotfile", "cat dotfiles/shell/bashrc".into()),
        (
            "its parent",
            "mv dotfiles/shell x; mv x dotfiles/shell".into(),
        ),
        ("the home", "touch ~/result".into()),
        ("the node's /tmp", format!("ls {state}/../turno.toml")),
        (
            "the node's /dev/shm",
            format!("ls {}", shared.path().display()),
        ),
        ("the node's /run", "ls /run/lock".into()),
        ("the head's socket", format!("ls {state}/head.sock")),
        ("another process", format!("kill -0 {pid}")),
        ("its files", format!("cat /proc/{pid}/root$HOME/.ssh/id")),
        ("the network", format!(": </dev/tcp/127.0.0.1/{port}")),
        (
            "an abstract socket",
            format!(
                "python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"\\0{name}\")'"
            ),
        ),
        ("other devices", "ls /dev/kmsg".into()),
        ("a user namespace", "./calls unshare".into()),
        ("a child in one", "./calls clone".into()),
        ("the user's keys", "./calls keyctl".into()),
    ];
    for (what, script) in &attempts {
        let open = run(lab, user, "", script);
        assert_eq!(open.code, Some(0), "{what}, in an open job: {open:?}");
        let closed = run(lab, user, "--contain", &format!("echo began\n{script}"));
        assert_eq!(closed.out, "began\n", "{what}: {closed:?}");
        assert_ne!(closed.code, Some(0), "{what}: {closed:?}");
    }
    neighbour.kill().unwrap();
    neighbour.wait().unwrap();

    // Not every machine allows these even in an open job, so the error is what counts.
    for (script, error) in [
        ("./calls io_uring", "not permitted"),
        ("./calls userfaultfd", "not permitted"),
        ("./calls vsock", "not supported"),
        ("touch /usr/new", "Read-only"),
        ("touch /etc/new", "Read-only"),
        ("touch /new", "Read-only"),
        ("echo x >/proc/sys/kernel/domainname", "Read-only"),
        ("cat /etc/shadow", "denied"),
        ("cat /proc/1/environ", "denied"),
    ] {
        let closed = run(lab, user, "--contain", script);
        assert!(closed.err.contains(error), "{script}: {closed:?}");
    }
    let status = "grep -E 'CapEff|CapBnd|NoNewPrivs|Seccomp:' /proc/self/status | cut -f2";
    assert_eq!(
        run(lab, user, "--contain", status).ok(),
        "0000000000000000\n0000000000000000\n1\n2\n"
    );
}

#[test]
#[ignore = "needs root and two users"]
fn a_contained_job_reaches_nothing_outside_its_view() {
    check_what_is_out_of_reach(&with_files(Lab::up(SHARED_SHM), ANN), ANN);
}

#[test]
#[ignore = "needs root"]
fn nor_does_a_contained_job_of_roots() {
    check_what_is_out_of_reach(&with_files(Lab::up(SHARED_SHM), "root"), "root");
}

#[test]
#[ignore = "needs root and two users"]
fn nor_does_one_on_a_worker_that_is_not_root() {
    let mut lab = Lab::new("");
    lab.start_as(ANN);
    check_what_is_out_of_reach(&with_files(lab, ANN), ANN);
}

#[test]
#[ignore = "needs root and two users"]
fn the_sites_software_opens_neither_the_state_directory_nor_the_homes() {
    let mut lab = Lab::new("");
    let state = lab.state_dir().display().to_string();
    let home = lab.work_dir().display().to_string();
    lab.configure(&format!("[worker]\nsoftware = ['{state}', '{home}']"));
    lab.start("up");
    let lab = with_files(lab, ANN);
    let look = format!("[ ! -e {state}/head.sock ] && [ ! -e ~/.ssh ] && touch $TMPDIR/a result");
    contained(&lab, &look).ok();

    let mut lab = Lab::new("");
    lab.configure("[worker]\nsoftware = ['/']");
    lab.start("up");
    let refusal = lab
        .sh("mkdir a; cd a; srun --contain true")
        .expect_refusal();
    assert!(refusal.contains("narrow `software`"), "{refusal}");
}

#[test]
#[ignore = "needs root and two users"]
fn it_has_its_directory_its_mounts_the_sites_software_and_a_network_on_request() {
    let mut lab = Lab::new("");
    let apps = lab.folder.path().join("apps").display().to_string();
    lab.configure(&format!("[worker]\nsoftware = ['{apps}', '/missing']"));
    lab.sh(&format!("mkdir -m 777 {apps}; echo tool >{apps}/tool"))
        .ok();
    lab.start("up");
    let lab = with_files(lab, ANN);

    let script = format!(
        "cat /data/input {apps}/tool; echo result >result; echo a >$TMPDIR/a; echo b >/tmp/b
         echo c >~/.cache/c; id -un; ! touch /data/new {apps}/new 2>/dev/null"
    );
    let output = run(&lab, ANN, "--contain --mount ../data:/data:ro", &script).ok();
    assert_eq!(output, format!("input\ntool\n{ANN}\n"));
    assert_eq!(lab.read("project/result"), "result\n");
    let report = lab.sh("turno doctor").out;
    assert!(report.contains("software names /missing"), "{report}");
    assert_eq!(
        lab.sh(&format!("ls data {apps} | xargs"))
            .ok()
            .matches("new")
            .count(),
        0
    );

    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = format!(
        ": </dev/tcp/127.0.0.1/{}",
        server.local_addr().unwrap().port()
    );
    run(&lab, ANN, "--contain --allow-network", &connect).ok();
    eventually("the scratch directories are gone", || {
        lab.sh("ls -A ../state/nodes/*/scratch").ok().is_empty()
    });
}

#[test]
#[ignore = "needs root and two users"]
fn a_mount_that_would_open_the_sandbox_is_refused_with_its_cause() {
    let lab = with_files(Lab::up(""), ANN);
    lab.sh_as(ANN, "ln -s ../other project/planted; ln -s /run services")
        .ok();
    for (mount, cause) in [
        ("../.ssh", "hidden entries"),
        ("dotfiles/shell/bashrc", "links to it"),
        ("planted", "a link leads out"),
        ("../services", "other programs can be reached"),
        ("../..", "your home directory is in it"),
        ("../../state", "state folder"),
        ("../missing", "No such file"),
    ] {
        let options = format!("--contain --mount {mount}:/data");
        let refused = run(&lab, ANN, &options, "echo began");
        assert!(refused.err.contains(cause), "{mount}: {refused:?}");
        assert_eq!(refused.out, "");
    }
    lab.wait_node("n1", "idle");
}

#[test]
#[ignore = "needs root and two users"]
fn a_job_in_its_home_keeps_its_results_there_and_cannot_touch_hidden_entries() {
    let lab = with_files(Lab::up(""), ANN);
    let prepare = "echo old >notes; mkdir settings; ln -s settings .config; ln -s later .profile";
    lab.sh_as(ANN, prepare).ok();
    let script = "ls | xargs; echo new >>notes; echo model >model; echo more >data/more
        echo evil | tee .bash_profile later >/dev/null; mkdir settings; echo evil >settings/x
        echo ready; until [ -e data/go ]; do sleep 0.05; done";
    lab.write("data/script", script);
    lab.sh_as(ANN, "sbatch --contain --wrap 'bash -e data/script'")
        .ok();
    lab.wait_output("turno logs 1 || true", "ready");
    assert_eq!(
        lab.read("slurm-1.out"),
        "data notes other project slurm-1.out\nready\n"
    );

    lab.write("data/go", "");
    assert_eq!(lab.wait_ended(1)["state"], "COMPLETED");
    assert_eq!(
        lab.sh("cat notes model data/more; ls -A settings; LC_ALL=C ls -A | xargs")
            .ok(),
        "old\nnew\nmodel\nmore\n.bashrc .config .profile .ssh data job-1.bash_profile later.1 model \
         notes other project settings settings.1 slurm-1.out\n"
    );
}

#[test]
#[ignore = "needs root and two users"]
fn a_result_is_kept_although_its_file_in_the_home_was_deleted_or_replaced() {
    let lab = with_files(Lab::up(""), ANN);
    lab.sh_as(ANN, "echo old | tee deleted replaced.txt unused")
        .ok();
    let script = "echo ready; until [ -e data/go ]; do sleep 0.05; done
        echo new >/tmp/result; touch -d 2020-01-01 /tmp/result; cp -p /tmp/result deleted
        echo new >>replaced.txt";
    lab.write("data/script", script);
    lab.sh_as(ANN, "sbatch --contain -o data/out --wrap 'sh data/script'")
        .ok();
    lab.wait_output("cat data/out || true", "ready");
    lab.sh_as(
        ANN,
        "rm deleted unused; sed -i s/old/edited/ replaced.txt; touch data/go",
    )
    .ok();

    assert_eq!(lab.wait_ended(1)["state"], "COMPLETED");
    assert_eq!(
        lab.sh("cat deleted replaced.txt replaced.1.txt; LC_ALL=C ls -A | xargs")
            .ok(),
        "new\nedited\nold\nnew\n.bashrc .ssh data deleted other project replaced.1.txt replaced.txt\n"
    );
}

#[test]
#[ignore = "needs root and two users"]
fn no_new_entry_of_a_home_stays_hidden() {
    let lab = with_files(Lab::up(""), ANN);
    let long_name = format!(".{}", "x".repeat(253));
    let script = format!(
        "mkdir copy taken; echo a >copy/a; echo b >taken/b; echo c >{long_name}; chmod a-w copy .
        echo ready; until [ -e data/go ]; do sleep 0.05; done"
    );
    lab.write("data/script", script);
    lab.sh_as(ANN, "sbatch --contain -o data/out --wrap 'sh data/script'")
        .ok();
    lab.wait_output("cat data/out || true", "ready");
    lab.sh_as(ANN, "mkdir -m 555 taken; touch data/go").ok();

    assert_eq!(lab.wait_ended(1)["state"], "COMPLETED");
    let look =
        format!("cat copy/a taken.1/b job-1/{long_name}; stat -c %A copy; ls -A | grep -c ^.turno");
    assert_eq!(lab.sh(&look).out, "a\nb\nc\ndr-xr-xr-x\n0\n");
}

#[test]
#[ignore = "needs root and two users"]
fn a_job_starts_while_files_in_its_home_come_and_go() {
    let lab = with_files(Lab::up(""), ANN);
    let script = "(until [ -e data/stop ]; do touch $(seq -f t%g 100); rm t*; done) &
        trap 'touch data/stop; wait' EXIT
        for job in $(seq 30); do srun --contain true || exit; done";
    lab.sh_as(ANN, script).ok();
}

#[test]
#[ignore = "needs root and two users"]
fn the_nodes_and_tasks_of_a_job_in_its_home_fill_one_directory() {
    let lab = with_files(Lab::up(TWO_NODES), ANN);
    let array = "sbatch -W --contain -a 1-3 -o /dev/null \
        --wrap 'mkdir -p results/all; echo x >results/all/$SLURM_ARRAY_TASK_ID; echo x >~/.cache/x'";
    let submitted = lab.sh_as(ANN, array);
    assert!(submitted.err.contains("only when it ends"), "{submitted:?}");
    assert_eq!(lab.sh("ls results*/all | xargs").ok(), "1 2 3\n");

    let job = "sbatch -QW --contain -N2 -o out --wrap 'echo shared >settings; srun cat settings'";
    lab.sh_as(ANN, job).ok();
    assert_eq!(lab.read("out"), "shared\nshared\n");
    assert_eq!(
        lab.sh("LC_ALL=C ls -A | xargs").ok(),
        ".bashrc .ssh data other out project results settings\n"
    );
}

#[test]
#[ignore = "needs root and two users"]
fn it_gets_a_secret_variable_only_by_name() {
    let lab = with_files(Lab::up(""), ANN);
    let show = |command: &str| {
        let variables = "export HF_TOKEN=a WANDB_API_KEY=b MAX_TOKENS=c";
        let print = "sh -c 'echo $HF_TOKEN $WANDB_API_KEY $MAX_TOKENS'";
        lab.sh_as(ANN, &format!("cd project; {variables}; {command} {print}"))
    };
    let plain = show("srun --contain");
    assert!(plain.err.contains("HF_TOKEN, WANDB_API_KEY"), "{plain:?}");
    assert_eq!(plain.out, "c\n");
    let step = show("salloc -Q --contain srun");
    assert!(step.err.contains("HF_TOKEN, WANDB_API_KEY"), "{step:?}");
    assert_eq!(step.out, "c\n");
    let kept = show("srun --contain --container-env=HF_TOKEN");
    assert!(!kept.err.contains("HF_TOKEN"), "{kept:?}");
    assert_eq!(kept.out, "a c\n");
    let named = show("srun --contain --export=ALL,HF_TOKEN srun --overlap");
    assert_eq!(named.ok(), "a c\n");
    assert_eq!(show("srun").ok(), "a b c\n");
}

#[test]
#[ignore = "needs root and two users"]
fn a_job_that_it_submits_reaches_no_hidden_entry_through_its_output_or_another_home() {
    let lab = with_files(Lab::up(""), ANN);
    let script = "sbatch -QW -o .ssh/id --wrap 'echo evil' || echo refused
        sbatch -QW -o .profile --wrap 'echo evil' || echo refused
        HOME=/ sbatch -QW -o data/out --wrap 'cat .ssh/id' || echo refused
        ln -s ../.ssh/id data/link; sbatch -QW -o data/link --wrap true || echo refused
        for job in 2 4 5; do turno logs $job || true; done";
    lab.write("data/script", script);
    let seen = lab.sh_as(ANN, "srun --contain bash data/script").ok();
    assert_eq!(seen.matches("refused").count(), 4, "{seen}");
    assert!(!seen.contains("key"), "{seen}");
    assert_eq!(lab.read(".ssh/id"), "key\n");
    assert!(!lab.work_dir().join(".profile").exists());
}

#[test]
#[ignore = "needs root and two users"]
fn python_make_and_mpi_work_unchanged() {
    let lab = with_files(Lab::up("[worker]\npin_cpus = false"), ANN);
    let program = "import getpass, multiprocessing as m, sys\n\
        with m.Pool(2) as pool: print(pool.map(abs, [-1, -2]), getpass.getuser(), sys.prefix[-4:])";
    lab.write("project/pool.py", program);
    let python = "python3 -m venv --without-pip venv; . venv/bin/activate; python pool.py";
    assert_eq!(contained(&lab, python).ok(), format!("[1, 2] {ANN} venv\n"));

    lab.write("project/hello.c", "int main(void) { return 7; }");
    let built = contained(&lab, "make -s hello; ./hello");
    assert_eq!(built.code, Some(7), "{built:?}");

    build_mpi_programs(&lab);
    for library in LIBRARIES {
        lab.sh(&format!("mv {library} project")).ok();
        for launcher in ["srun".to_owned(), format!("mpirun.{library} -n 2")] {
            let job = format!(
                "cd project; sbatch -W -n2 --contain -o out --wrap '{launcher} ./{library}' >&2 \
                 || cat out >&2; sort out"
            );
            assert_eq!(
                lab.sh_as(ANN, &job).ok(),
                "0/2 sum 1, 2 here\n1/2 sum 1, 2 here\n",
                "{launcher} {library}"
            );
        }
    }
    let terminal = lab.sh_as(
        ANN,
        "cd project; script -qec 'srun --contain --pty tty' /dev/null",
    );
    assert!(terminal.ok().contains("/dev/pts/0"));
}

#[test]
#[ignore = "needs root and two users"]
fn steps_share_the_view_and_what_it_submits_is_contained_too() {
    let lab = with_files(Lab::up(""), ANN);
    let script =
        "#!/bin/bash -e\necho shared >/tmp/note; sbcast /tmp/note /tmp/copy; srun -n1 cat /tmp/copy
        srun -n2 sh -c 'cat ~/other/thesis 2>/dev/null || echo closed'
        sbatch -Q -W -o child --wrap 'cat ~/other/thesis || true' >/dev/null; cat child";
    lab.write("project/job", script);
    let output = lab.sh_as(
        ANN,
        "cd project; sbatch -W -n2 --contain job >&2; cat slurm-1.out",
    );
    let output = output.ok();
    assert!(output.starts_with("shared\nclosed\nclosed\n"), "{output}");
    assert!(output.ends_with("No such file or directory\n"), "{output}");
}

#[test]
#[ignore = "needs root and two users"]
fn limits_signals_accounting_and_clean_up_hold() {
    let lab = with_files(Lab::up("[worker]\npin_cpus = false"), ANN);
    let submit = |options: &str| {
        let command = format!("cd project; sbatch --parsable --contain {options}");
        lab.sh_as(ANN, &command).ok().trim().parse::<i64>().unwrap()
    };
    let ended = |options| lab.wait_ended(submit(options))["state"].clone();
    assert_eq!(ended("--mem=30M --wrap 'tail /dev/zero'"), "OUT_OF_MEMORY");
    assert_eq!(ended("-t 1s --wrap 'sleep 600'"), "TIMEOUT");
    assert_eq!(contained(&lab, "kill -SEGV $$").code, Some(139));

    let marker = format!("sleep 6{}", std::process::id());
    let is_left = || lab.sh(&format!("pgrep -xf '{marker}'")).code == Some(0);
    contained(&lab, &format!("setsid {marker} >/dev/null 2>&1 &")).ok();
    eventually("the daemon has ended with its job", || !is_left());

    let trap =
        "trap 'echo got >got' USR1; setsid sh -c \"$MARKER &\"; srun -n2 $MARKER & wait; wait";
    lab.write(
        "project/job",
        format!("#!/bin/bash\nMARKER='{marker}'\n{trap}"),
    );
    let job = submit("-n2 job");
    lab.wait_output(&format!("pgrep -cxf '{marker}' || true"), "3");
    let first_pid = format!("sstat -j {job}.0 -n -o Pids -i | tr , '\\n' | head -1");
    lab.wait_output(&format!("ps -o args= -p $({first_pid}) || true"), &marker);
    lab.sh(&format!("scancel --batch --signal=USR1 {job}")).ok();
    assert_eq!(lab.wait_for_file("project/got").trim(), "got");
    lab.sh(&format!("scancel {job}")).ok();
    assert_eq!(lab.wait_ended(job)["state"], "CANCELLED");
    assert!(!is_left());
}

#[test]
#[ignore = "needs root"]
fn a_forbidden_program_is_seen_in_the_sandbox() {
    let lab = Lab::with_policy(
        "",
        "cp $GUESTS/../policies/open/policy.toml .; sed -i '1i scan_period = \"1s\"' policy.toml",
    );
    lab.write("later", "cp /bin/sleep /tmp/xmrig; /tmp/xmrig 600");
    let job = lab.submit("--contain --wrap 'bash later'");
    assert_eq!(lab.wait_ended(job)["state"], "CANCELLED");
    let why = lab.sh(&format!("turno why {job}")).ok();
    assert!(why.contains("(rule no-mining)"), "{why}");
}

#[test]
#[ignore = "needs root"]
fn it_has_the_devices_of_only_its_own_gpus() {
    let mut lab = lab_with_mock_gpus("");
    lab.start("up");
    let look = |options: &str| {
        let list = "echo \"[$CUDA_VISIBLE_DEVICES]\" $(ls /dev | grep nvidia)";
        lab.sh(&format!("srun --contain {options} sh -c '{list}'"))
            .ok()
    };
    lab.wait_output("sinfo -h -o %G", "gpu:");
    assert_eq!(look(""), "[]\n");
    assert_eq!(look("--gres=gpu:a100:1"), "[0] nvidia-uvm nvidia1\n");
}

#[test]
#[ignore = "needs root and two users"]
fn a_worker_that_cannot_contain_refuses_the_job() {
    let mut lab = Lab::new("");
    let without_mounts = ["setpriv", "--bounding-set=-sys_admin"];
    lab.start_with(&mut lab.wrapped_up(&without_mounts));
    let lab = with_files(lab, ANN);
    run(&lab, ANN, "", "true").ok();
    let refused = contained(&lab, "touch ran");
    assert!(refused.err.contains("can contain a job"), "{refused:?}");
    assert!(!lab.work_dir().join("project/ran").exists());
}
