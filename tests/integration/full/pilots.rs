//! Tests pilots in a real Slurm, which `tests/servers/slurm-lab` runs on loopback.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::{Value, json};

use crate::support::joined_nodes::{join, state_dir};
use crate::support::lab::{
    ANN, BOB, CommandOutput, Lab, REPOSITORY, eventually, is_alive, new_postgres_setting,
};
use crate::support::mail::free_port;
use crate::support::mpi::{LOCAL_MPI_ENV, build_mpi_programs};

/// A `SlurmSite` is a Slurm cluster together with a turno lab whose node `n1` is its login node.
struct SlurmSite {
    lab: Lab,
    slurm: tempfile::TempDir,
    node_port: u16,
    _ports_guard: MutexGuard<'static, ()>,
}

impl SlurmSite {
    /// Starts Slurm and creates the lab, without starting turno.
    fn new() -> Self {
        // Slurm's ports are fixed, so only one of these tests runs at a time.
        static PORTS_LOCK: Mutex<()> = Mutex::new(());
        let _ports_guard = PORTS_LOCK.lock().unwrap_or_else(PoisonError::into_inner);
        let node_port = free_port();
        let site = Self {
            lab: Lab::new(""),
            slurm: tempfile::tempdir().unwrap(),
            node_port,
            _ports_guard,
        };
        site.lab
            .sh(&format!(
                "chmod 755 {}; mkdir -m 1777 logs scratch",
                site.slurm.path().display()
            ))
            .ok();
        site.slurm_lab(&["up", "--fast"]).ok();
        site
    }

    /// Runs `tests/servers/slurm-lab` on this site's Slurm.
    fn slurm_lab(&self, arguments: &[&str]) -> CommandOutput {
        let mut command = Command::new(format!("{REPOSITORY}/tests/servers/slurm-lab"));
        CommandOutput::of(
            command
                .args(arguments)
                .env("LAB", self.slurm.path().join("lab")),
        )
    }

    /// Writes turno's configuration. `top` goes at the top, and `more` goes into
    /// `[partition.slurm]` of the partition `centre`, before the usual settings.
    fn configure(&self, top: &str, more: &str) {
        let work = self.lab.work_dir().display().to_string();
        let conf = self.slurm.path().join("lab/slurm.conf");
        let site_settings = format!(
            "time = '30m'\npoll = '5s'\nlogs = '{work}/logs/{{user}}'\nscratch = '{work}/scratch'\n\
             environment = {{ SLURM_CONF = '{}' }}",
            conf.display()
        );
        let idle = if more.contains("idle") {
            ""
        } else {
            "idle = '3s'"
        };
        self.lab.configure(&format!(
            "node_listen = '127.0.0.1:{}'\ndefault_memory_per_cpu = '100M'\n{top}\n\
             [[partition]]\nname = 'centre'\n[partition.slurm]\ncpus = 4\nmemory = '2G'\n{more}\n{idle}\n{site_settings}\n\
             [[partition]]\nname = 'gpu'\n[partition.slurm]\ncpus = 2\nmemory = '2G'\ngpus = 'l40s:2'\n\
             options = ['--partition=l40s']\nidle = '3s'\n{site_settings}",
            self.node_port
        ));
    }

    /// Starts Slurm and turno, with the settings that [`Self::configure`] takes.
    fn up(top: &str, more: &str) -> Self {
        let mut site = Self::new();
        site.configure(top, more);
        site.start();
        site
    }

    /// Starts or restarts turno with its own `sbatch` first on `PATH`, as after `env.sh`.
    fn start(&mut self) {
        let mut up = self.lab.wrapped_up(&[]);
        let search = format!("{}/bin:/usr/bin:/bin", self.lab.state_dir().display());
        self.lab.start_with(up.env("PATH", search));
    }

    /// Runs a script as root with the real Slurm's commands, and returns its output.
    fn slurm_sh(&self, script: &str) -> String {
        self.lab
            .sh(&format!(
                "export PATH=/usr/bin:/bin SLURM_CONF={}/lab/slurm.conf; {script}",
                self.slurm.path().display()
            ))
            .ok()
    }

    /// Submits a job to turno as `user` and returns its id.
    fn submit(&self, user: &str, arguments: &str) -> i64 {
        self.lab
            .sh_as(user, &format!("sbatch --parsable {arguments}"))
            .ok()
            .trim()
            .parse()
            .unwrap()
    }

    /// Returns the records of all pilots, including those that have ended.
    fn pilots(&self) -> Vec<Value> {
        serde_json::from_value(self.lab.json("turno pilot list --all --json")).unwrap()
    }

    /// Waits until `turno why` prints these words, and returns its output on one line.
    fn wait_why(&self, job: i64, words: &str) -> String {
        let mut message = String::new();
        eventually(&format!("turno why says {words:?}"), || {
            message = self
                .lab
                .sh(&format!("turno why {job}"))
                .ok()
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" ");
            message.contains(words)
        });
        message
    }

    /// Waits until all pilots have ended, and asserts that they left no files and no nodes behind.
    fn wait_pilots_gone(&self) {
        eventually("the pilots have left", || {
            self.slurm_sh("squeue -h").is_empty()
                && self.lab.json("turno pilot list --json") == json!([])
        });
        assert_eq!(self.lab.sh("find logs -mindepth 2; ls scratch").ok(), "");
        assert_eq!(self.lab.json("sinfo --json").as_array().unwrap().len(), 1);
    }
}

impl Drop for SlurmSite {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let seen = self
                .lab
                .sh("set +e; turno pilot list --all; squeue | head; tail logs/*/*");
            eprintln!("{}{}", seen.out, seen.err);
        }
        self.slurm_lab(&["down"]);
    }
}

#[test]
#[ignore = "needs root, two users and Slurm"]
fn a_researcher_without_root_pushes_10_000_wasi_tasks_through_a_few_allocations() {
    let mut site = SlurmSite::new();
    site.configure("", "pilots_per_user = 3");
    site.lab.start_as(ANN);
    let lab = &site.lab;
    let tasks =
        std::env::var("TURNO_TEST_PILOT_TASKS").map_or(10_000, |count| count.parse().unwrap());
    lab.sh("cp $GUESTS/pi.wasm .; mkdir -m 777 out").ok();
    assert_eq!(
        lab.sh_as(ANN, "sinfo -h -p centre -o '%P %a %l %D'").ok(),
        "centre* up 28:00 0\n"
    );
    let array = site.submit(ANN, &format!("-a 1-{tasks} -t 1 -o out/%a pi.wasm 1000"));
    eventually("three pilots run", || {
        site.slurm_sh("squeue -h -t R -o '%u %C %m'") == format!("{ANN} 4 400M\n").repeat(3)
    });
    lab.sh_as(ANN, &format!("timeout 3000 turno wait {array}"))
        .ok();
    assert_eq!(
        lab.sh("grep -rl 'pi is about 3.14159' out | wc -l")
            .ok()
            .trim(),
        tasks.to_string()
    );
    let nodes = lab
        .sh_as(
            ANN,
            &format!("sacct -nPX -j {array} -o state,nodelist | sort -u"),
        )
        .ok();
    assert_eq!(
        nodes,
        "COMPLETED|pilot1-0\nCOMPLETED|pilot2-0\nCOMPLETED|pilot3-0\n"
    );
    site.wait_pilots_gone();
    assert_eq!(
        site.pilots()
            .iter()
            .map(|pilot| &pilot["end"]["ending"])
            .collect::<Vec<_>>(),
        ["idle"; 3]
    );
    assert!(
        lab.sh_as(ANN, &format!("turno logs {array}_7"))
            .ok()
            .starts_with("pi is about")
    );
    assert!(
        lab.sh("sbatch --wrap true")
            .expect_refusal()
            .contains("only for its own user")
    );
}

#[test]
#[ignore = "needs root, two users and Slurm"]
fn a_gpu_job_gets_just_what_slurm_gave_and_nothing_of_the_outer_job() {
    let site = SlurmSite::up("", "");
    let lab = &site.lab;
    // Another Slurm job takes the first GPU, so that the pilot gets the second.
    let other =
        site.slurm_sh("sbatch --parsable -p l40s --gres=gpu:1 -o /dev/null --wrap 'sleep 600'");
    eventually("the first GPU is taken", || {
        site.slurm_sh("squeue -h -o %T") == "RUNNING\n"
    });
    let job = site.submit(
        ANN,
        "-p gpu -G 1 -c 2 --mem=300M --mail-type=END --wrap \"env >seen; $GATE; echo done\"",
    );
    let seen = lab.wait_for_file("seen");
    let variables: BTreeSet<_> = seen.lines().collect();
    for own in [
        "CUDA_VISIBLE_DEVICES=1",
        "SLURM_JOB_ID=1",
        "SLURMD_NODENAME=pilot1-0",
        "SLURM_TOPOLOGY_ADDR=pilot1-0",
        "SLURM_CLUSTER_NAME=turno",
    ] {
        assert!(variables.contains(own), "{own}: {seen}");
    }
    assert!(
        !["SLURM_CONF", "TURNO_PILOT", "PMI_", "gpu-1", "l40s"]
            .iter()
            .any(|outer| seen.contains(outer)),
        "{seen}"
    );

    let node = lab.json("sinfo --json -n pilot1-0")[0].take();
    let pilot = site.pilots().remove(0);
    assert_eq!(
        [&node["cpus"], &node["memory_mib"], &node["gpus"]],
        [&json!(2), &json!(300), &json!(["l40s"])]
    );
    let slurm_end: i64 = site
        .slurm_sh(&format!(
            "date +%s -d $(squeue -h -j {} -o %e)",
            pilot["slurm"]["id"]
        ))
        .trim()
        .parse()
        .unwrap();
    let own_end = pilot["until"]
        .as_str()
        .unwrap()
        .parse::<jiff::Timestamp>()
        .unwrap()
        .as_second();
    assert!((slurm_end - own_end).abs() <= 3, "{slurm_end} {own_end}");

    // The pilot's secret is in its batch script, and nowhere that Bob can look.
    let script = site.slurm_sh(&format!(
        "scontrol write batch_script {} -",
        pilot["slurm"]["id"]
    ));
    let secret = &script.split_once("\"secret\":\"").unwrap().1[..32];
    let look = format!(
        "export SLURM_CONF={}/lab/slurm.conf; set +e; ps axeww; /usr/bin/scontrol show job; \
        /usr/bin/scontrol write batch_script {} -; turno pilot list --all --json; turno why {job}",
        site.slurm.path().display(),
        pilot["slurm"]["id"]
    );
    let bobs_view = lab.sh_as(BOB, &look).out;
    assert!(bobs_view.contains("pilot serve") && !bobs_view.contains(secret));
    assert!(!lab.sh("ps axww; turno audit").ok().contains(secret));
    assert_eq!(
        lab.sh_as(BOB, "turno pilot list --all --json").ok().trim(),
        "[]"
    );

    // A pilot's socket accepts only the pilot's owner, and refuses even root.
    let socket = seen
        .lines()
        .find(|line| line.starts_with("TURNO_HEAD="))
        .unwrap();
    assert!(
        lab.sh_as(ANN, &format!("{socket} squeue -h"))
            .ok()
            .contains("pilot1-0")
    );
    assert!(
        lab.sh(&format!("{socket} squeue"))
            .expect_refusal()
            .contains("a pilot speaks only for its owner")
    );
    assert!(
        lab.sh_as(ANN, &format!("{socket} turno token create"))
            .expect_refusal()
            .contains("compute node")
    );

    lab.write("go", "");
    assert_eq!(lab.wait_ended(job)["state"], "COMPLETED");
    site.slurm_sh(&format!("scancel {other}"));
    site.wait_pilots_gone();
    let audit = lab.sh(&format!("turno audit --user {ANN}")).ok();
    assert!(
        ["pilot-requested", "pilot-joined", "pilot-ended"]
            .iter()
            .all(|event| audit.contains(event)),
        "{audit}"
    );
    eventually("the mail has the output", || {
        lab.sh("grep -rqw done ../state/mail").code == Some(0)
    });
    assert!(
        lab.sh_as(
            ANN,
            &format!("turno ticket open -m help --job {job} Help; turno ticket show 1")
        )
        .ok()
        .contains("done")
    );
}

#[test]
#[ignore = "needs root, two users, Slurm, MPICH and Open MPI"]
fn an_mpi_job_spans_the_two_nodes_of_a_pilot() {
    let site = SlurmSite::up("", "nodes = 2");
    let lab = &site.lab;
    build_mpi_programs(lab);
    // The job's PATH has only the real Slurm's `srun`.
    let steps = "srun ./mpich | sort; srun ./openmpi | sort; srun -N2 -n2 env | grep -c -e SLURM_CONF -e compute- || true";
    lab.write("job.sh", format!("#!/bin/bash\n{LOCAL_MPI_ENV}\n{steps}\n"));
    let job = site.submit(
        ANN,
        "-N2 --ntasks-per-node=2 --export=ALL,PATH=/usr/bin:/bin -o out job.sh",
    );
    eventually("the pilot runs", || {
        site.slurm_sh("squeue -h -t R -o '%D %C'") == "2 4\n"
    });
    assert_eq!(
        lab.wait_ended(job)["state"],
        "COMPLETED",
        "{}",
        lab.read("out")
    );
    let world: String = (0..4)
        .map(|rank| format!("{rank}/4 sum 6, 2 here\n"))
        .collect();
    assert_eq!(lab.read("out"), world.repeat(2) + "0\n");
    assert_eq!(
        lab.sh_as(BOB, "srun -N2 printenv SLURMD_NODENAME | sort")
            .ok(),
        "pilot2-0\npilot2-1\n"
    );
    site.wait_pilots_gone();
}

#[test]
#[ignore = "needs root, two users and Slurm"]
fn a_pilot_that_is_cancelled_midway_is_explained_and_its_jobs_run_again() {
    for (nodes, tasks) in [(1, 3), (2, 8)] {
        let site = SlurmSite::up("", &format!("nodes = {nodes}"));
        let lab = &site.lab;
        let job = site.submit(
            ANN,
            &format!("-a 1-{tasks} --wrap \"echo \\$\\$ >>began; $GATE; echo >>ended\""),
        );
        eventually("all have begun", || {
            lab.read("began").lines().count() == tasks
        });
        let first_runs = lab.read("began");
        site.slurm_sh(&format!("scancel --user={ANN}"));
        let message = site.wait_why(job, "No new pilot is tried before");
        assert!(
            message.contains("The pilot 1, job 1, was ended in Slurm"),
            "{message}"
        );
        eventually("the first runs are gone", || {
            !first_runs.lines().any(is_alive)
        });
        lab.write("go", "");
        assert_eq!(lab.wait_ended(job)["state"], "COMPLETED");
        assert_eq!(
            [
                lab.read("began").lines().count(),
                lab.read("ended").lines().count()
            ],
            [2 * tasks, tasks]
        );
        site.wait_why(job, "That is because the pilot 1 was ended in Slurm");
        site.wait_pilots_gone();
    }
}

#[test]
#[ignore = "needs root, two users and Slurm"]
fn a_refused_or_broken_pilot_is_explained_and_tried_again() {
    let mut site = SlurmSite::up(
        "",
        "options = ['--partition=later']\nprogram = '/nowhere/turno'",
    );
    assert!(
        site.lab
            .sh_as(ANN, "sbatch -c 5 --wrap true")
            .expect_refusal()
            .contains("no node in a pilot of centre has 5 CPUs")
    );
    let job = site.submit(ANN, "--wrap true");
    let message = site.wait_why(job, "The pilot 1 could not be submitted");
    assert!(
        message.contains("invalid partition specified: later")
            && message.contains("No new pilot is tried before"),
        "{message}"
    );
    assert!(
        !site
            .lab
            .sh_as(BOB, &format!("turno why {job}"))
            .ok()
            .contains("later")
    );

    site.slurm_sh("scontrol create PartitionName=later Nodes=compute-1 State=DOWN");
    site.wait_why(job, "(PENDING, PartitionDown)");
    site.slurm_sh("scontrol update PartitionName=later State=UP");
    assert!(site.wait_why(job, "(FAILED)").contains("/nowhere/turno"));

    site.configure("", "");
    site.start();
    assert_eq!(site.lab.wait_ended(job)["state"], "COMPLETED");
    site.wait_pilots_gone();
}

#[test]
#[ignore = "needs root, two users and Slurm"]
fn no_pilot_is_orphaned_by_a_crash_of_the_head() {
    let mut site = SlurmSite::new();
    // Bob's `sbatch` reaches Slurm, and hangs before it answers.
    let wrapper = format!(
        "#!/bin/sh\n/usr/bin/sbatch \"$@\" $([ $USER = {BOB} ] && echo --hold)\n[ $USER = {ANN} ] || exec sleep 60\n"
    );
    site.lab.write("sbatch", wrapper);
    site.lab
        .sh("mkdir site; install sbatch site; ln -s /usr/bin/{squeue,scancel,srun} site")
        .ok();
    site.configure(
        "",
        &format!("commands = '{}/site'", site.lab.work_dir().display()),
    );
    site.start();
    let running = site.submit(ANN, "--wrap \"echo >>began; $GATE\"");
    let waiting = site.submit(BOB, "--wrap true");
    site.lab.wait_for_file("began");
    eventually("Slurm has both", || {
        site.slurm_sh("squeue -h").lines().count() == 2
    });
    assert!(
        site.pilots()
            .iter()
            .any(|pilot| pilot["user"] == BOB && pilot["state"] == "SUBMITTING")
    );

    site.start();
    site.wait_why(waiting, "(PENDING, JobHeldUser)");
    site.slurm_sh("scontrol release $(squeue -h -t PD -o %i)");
    site.lab.write("go", "");
    for job in [running, waiting].map(|id| site.lab.wait_ended(id)) {
        assert!(
            job["state"] == "COMPLETED" && job["restarts"].as_u64().unwrap_or(0) == 0,
            "{job}"
        );
    }
    site.wait_pilots_gone();
    assert_eq!(
        (site.pilots().len(), site.lab.read("began")),
        (2, "\n".to_owned())
    );
}

#[test]
#[ignore = "needs root, two users and Slurm"]
fn a_pilot_leaves_by_itself_if_its_head_is_gone_or_does_not_know_it() {
    let mut site = SlurmSite::up("node_timeout = '10s'", "idle = '1h'");
    assert_eq!(site.lab.sh_as(ANN, "srun echo served").ok(), "served\n");
    site.slurm_sh("scontrol update PartitionName=normal State=DOWN");
    site.submit(BOB, "--wrap true");
    eventually("one runs and one waits", || {
        site.slurm_sh("squeue -h -o %T | sort") == "PENDING\nRUNNING\n"
    });
    site.lab.head = None;
    site.slurm_sh("scontrol update PartitionName=normal State=UP");
    eventually("both have left", || site.slurm_sh("squeue -h").is_empty());
    assert_eq!(site.lab.sh("ls scratch").ok(), "");

    // The database is then restored to a state from before the pilot, whose job still runs.
    site.lab.sh("cp -a ../state/db earlier").ok();
    site.configure("", "idle = '1h'");
    site.start();
    eventually("the first pilots are cleared", || {
        site.pilots()
            .iter()
            .take(2)
            .all(|pilot| pilot["state"] == "ENDED")
    });
    site.submit(ANN, "--wrap \"echo \\$\\$ >began; $GATE\"");
    let process = site.lab.wait_for_file("began");
    let name = site.slurm_sh(&format!("squeue -h -u {ANN} -o %j"));
    site.lab.head = None;
    fs::remove_dir_all(site.lab.state_dir().join("db")).unwrap();
    fs::rename(
        site.lab.work_dir().join("earlier"),
        site.lab.state_dir().join("db"),
    )
    .unwrap();
    site.start();
    eventually("it has left, with its job", || {
        !site.slurm_sh("squeue -h -o %j").contains(&name) && !is_alive(&process)
    });
}

#[test]
#[ignore = "needs root, two users and Slurm"]
fn a_restore_runs_no_job_of_a_pilot_twice_and_forgets_no_pilot() {
    let site = SlurmSite::up("", "");
    let lab = &site.lab;
    let until_end =
        |name: &str| format!("--wrap 'echo {name} >>runs; until [ -e end ]; do sleep 0.05; done'");
    lab.sh("install -m 666 /dev/null runs").ok();
    // Ann's two jobs share a pilot, which keeps running. Bob's pilot ends.
    let ending = site.submit(ANN, &format!("-H {}", until_end("ending")));
    let lasting = site.submit(ANN, "-H --wrap \"echo lasting >>runs; $GATE\"");
    lab.sh(&format!("scontrol release {ending},{lasting}")).ok();
    let left = site.submit(BOB, &until_end("left"));
    eventually("three run", || lab.read("runs").lines().count() == 3);
    assert_eq!(lab.job(ending)["nodes"], lab.job(lasting)["nodes"]);
    lab.sh("turno db backup b.db").ok();

    lab.write("end", "");
    lab.wait_ended(ending);
    eventually("Bob's pilot is cleared", || {
        site.pilots()
            .iter()
            .any(|pilot| pilot["user"] == BOB && pilot["state"] == "ENDED")
    });
    site.slurm_sh("scontrol update PartitionName=l40s State=DOWN");
    site.submit(BOB, "-p gpu --wrap true");
    eventually("a later pilot waits", || {
        site.slurm_sh("squeue -h -t PD").lines().count() == 1
    });
    lab.sh("turno db restore b.db").ok();

    let lost = lab.wait_ended(ending);
    assert!(
        lost["state"] == "NODE_FAIL" && lost.to_string().contains("the database was restored"),
        "{lost}"
    );
    eventually("Bob's job is held", || {
        lab.job(left)["reason"] == "JobHeldUser"
    });
    lab.write("go", "");
    assert_eq!(lab.wait_ended(lasting)["state"], "COMPLETED");
    site.wait_pilots_gone();
    assert_eq!(
        (site.pilots().len(), &*lab.sh("sort runs | xargs").ok()),
        (3, "ending lasting left\n")
    );
}

#[test]
#[ignore = "needs root, two users, Slurm and PostgreSQL"]
fn pilots_that_run_or_wait_follow_a_takeover() {
    let mut site = SlurmSite::new();
    let mut second = Lab::new("");
    let port = free_port();
    let heads = format!(
        "heads = ['127.0.0.1:{}', 'localhost:{port}']",
        site.node_port
    );
    site.configure(&format!("{}\n{heads}", new_postgres_setting("pilots")), "");
    let listen = |port| format!("node_listen = '127.0.0.1:{port}'");
    let settings = fs::read_to_string(site.lab.config_path()).unwrap();
    fs::write(
        second.config_path(),
        settings.replace(&listen(site.node_port), &listen(port)),
    )
    .unwrap();
    site.lab.start("head");
    second.start("head");
    let _login = join(&site.lab, "n1", "");
    let kept = state_dir(&site.lab, "n1").join("node.json");
    eventually("it knows both heads", || {
        fs::read_to_string(&kept).unwrap().contains("localhost")
    });

    let running = site.submit(ANN, "--wrap \"echo >>began; $GATE; srun true\"");
    site.lab.wait_for_file("began");
    site.slurm_sh("scontrol update PartitionName=normal State=DOWN");
    let waiting = site.submit(BOB, "--wrap true");
    eventually("Slurm has both", || {
        site.slurm_sh("squeue -h").lines().count() == 2
    });
    site.lab.head = None;
    site.slurm_sh("scontrol update PartitionName=normal State=UP");
    site.lab.write("go", "");
    for job in [running, waiting].map(|id| second.wait_ended(id)) {
        assert!(
            job["state"] == "COMPLETED" && job["restarts"].as_u64().unwrap_or(0) == 0,
            "{job}"
        );
    }
    site.lab.start("head");
    site.wait_pilots_gone();
    assert_eq!(
        (site.pilots().len(), site.lab.read("began")),
        (2, "\n".to_owned())
    );
}
