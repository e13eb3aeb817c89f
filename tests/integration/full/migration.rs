//! Fills a real Slurm, migrates it, and compares what the commands of both systems print.

use std::collections::BTreeMap;
use std::fs;
use std::process::{Command, Stdio};

use nix::sys::signal::Signal;

use crate::support::lab::{
    ANN, BOB, CommandOutput, Lab, Process, REPOSITORY, TURNO, eventually, new_postgres_setting,
    signal,
};

const ACCOUNTS: &str = "sacctmgr -i add qos long Priority=10 MaxWall=2-0 MaxTRESPerJob=cpu=2
    sacctmgr -i modify qos normal,long set Flags=DenyOnLimit
    sacctmgr -i add account science Fairshare=40 GrpTRES=cpu=20
    sacctmgr -i add account optics Parent=science Fairshare=3 MaxWall=30
    sacctmgr -i add account arts Fairshare=10
    sacctmgr -i add user turno-ann Account=optics,arts DefaultAccount=optics QOS=normal,long Fairshare=2
    sacctmgr -i add user turno-bob Account=arts MaxTRESPerJob=cpu=3
    sacctmgr -i add user left-long-ago Account=arts";
const JOB_FIELDS: &str = "JobID%40,JobIDRaw,JobName,User,UID,Account,Partition,QOS,State,ExitCode,\
    Submit,Start,End,Elapsed,NodeList,NNodes,NCPUS,AllocTRES,WorkDir";
/// This lists every share but that of the root account, whose fraction Slurm prints as 0.
const SHARES: &str = "sshare -anP -o Account,User,RawShares,NormShares | grep -v '^root|'";
const STEP_FIELDS: &str = "JobID,JobName,State,ExitCode,Elapsed,NodeList,NCPUS,NTasks,UserCPU";

/// A `Site` is a Slurm cluster with accounting, together with the turno lab that it moves to.
struct Site {
    lab: Lab,
    slurm: tempfile::TempDir,
    port: u16,
}

impl Site {
    /// Starts Slurm on the ports from `port`, with the accounts and with limits enforced.
    fn up(port: u16) -> Self {
        let site = Self {
            lab: Lab::new(""),
            slurm: tempfile::tempdir().unwrap(),
            port,
        };
        fs::remove_file(site.lab.config_path()).unwrap();
        site.slurm_sh(&format!("chmod 755 {}", site.slurm.path().display()));
        site.slurm_lab("up").ok();
        site.slurm_sh(ACCOUNTS);
        site
    }

    fn slurm_lab(&self, action: &str) -> CommandOutput {
        let mut command = Command::new(format!("{REPOSITORY}/tests/servers/slurm-lab"));
        command
            .arg(action)
            .env("LAB", self.slurm.path().join("lab"));
        command.env("PORT", self.port.to_string());
        command.env(
            "SETTINGS",
            "AccountingStorageEnforce=limits,qos\nPriorityCalcPeriod=1",
        );
        CommandOutput::of(&mut command)
    }

    fn slurm_environment(&self) -> String {
        let lab = self.slurm.path().join("lab");
        format!("export LAB={0} SLURM_CONF={0}/slurm.conf", lab.display())
    }

    /// Runs a script with Slurm's commands. In it, `as USER COMMAND` runs a command as that user.
    #[track_caller]
    fn slurm_sh(&self, script: &str) -> String {
        let prelude = "set -e; PATH=/usr/bin:/usr/sbin; as() { runuser -u \"$1\" -- \"${@:2}\"; }";
        let environment = self.slurm_environment();
        self.lab
            .sh(&format!("{prelude}; {environment}; {script}"))
            .ok()
    }

    /// Waits until Slurm's accounting has the ends of all jobs but these.
    fn wait_until_only(&self, live: &str) {
        eventually("Slurm's jobs have ended", || {
            let queued = self.slurm_sh("squeue -h -o %A | sort -n | xargs");
            let open = self.slurm_sh(
                "sacct -aXnP -S now-1day -o JobIDRaw,End | sed -n 's/|Unknown//p' | xargs",
            );
            queued.trim() == live && open.trim() == live
        });
    }

    /// Returns the command that migrates. After a first start, turno's own `sacct` is first on its
    /// `PATH`. The variables would change Slurm's output if they reached it.
    fn migrate_script(&self, options: &str) -> String {
        format!(
            "{}; TZ=America/Sao_Paulo SACCT_FORMAT=User SQUEUE_USERS=nobody \
             exec env --default-signal=INT {TURNO} migrate slurm .. --state ../state {options}",
            self.slurm_environment()
        )
    }

    fn migrate(&self, options: &str) -> CommandOutput {
        self.lab.sh(&self.migrate_script(options))
    }

    /// Edits `turno.toml` as an admin would, so that the nodes run on this machine.
    fn edit_config(&self, more: &str) {
        let text = fs::read_to_string(self.lab.config_path()).unwrap();
        let settings = format!("listen = '127.0.0.1:0'\nsimulate = true\n{more}\nname = \"lab\"");
        let text = text.replacen("name = \"lab\"", &settings, 1);
        let worker = "[worker]\nrequire_cgroups = false\n\n[priority]";
        fs::write(self.lab.config_path(), text.replace("[priority]", worker)).unwrap();
    }

    fn stop_turno(&mut self) {
        let mut head = self.lab.head.take().unwrap();
        signal(head.0.id(), Signal::SIGTERM);
        head.0.wait().unwrap();
    }

    /// Asserts that a script prints the same lines with either system's commands.
    #[track_caller]
    fn assert_same(&self, script: &str, lines_min: usize) {
        let script = format!("{script} | sort");
        let in_slurm = self.slurm_sh(&script);
        assert_eq!(self.lab.sh(&script).ok(), in_slurm, "{script}");
        assert!(in_slurm.lines().count() >= lines_min, "{in_slurm}");
    }

    /// Asserts that each user's usage in turno is that in Slurm, plus at most `own_s`.
    #[track_caller]
    fn assert_same_usage(&self, own_s: f64) {
        let script = "sshare -aUnP -o Account,User,RawUsage | grep turno-";
        let parse = |table: String| -> BTreeMap<String, f64> {
            let rows = table
                .lines()
                .map(|row| row.trim().rsplit_once('|').unwrap());
            rows.map(|(who, usage)| (who.to_owned(), usage.parse().unwrap()))
                .collect()
        };
        let in_slurm = parse(self.slurm_sh(script));
        let in_turno = parse(self.lab.sh(script).ok());
        assert!(in_slurm.values().sum::<f64>() > 10.0, "{in_slurm:?}");
        for (who, usage) in &in_slurm {
            let difference = in_turno[who] - usage;
            assert!(
                (-1.0..=1.0 + own_s).contains(&difference),
                "{in_slurm:?} {in_turno:?}"
            );
        }
    }

    /// Stops one of Slurm's daemons.
    fn stop_daemon(&self, name: &str) {
        self.slurm_sh(&format!(
            "pid=$(<$LAB/run/{name}.pid); kill $pid; tail -s 0.1 --pid=$pid -f /dev/null"
        ));
    }

    /// Runs SQL on Slurm's database, to give it a past.
    fn slurm_sql(&self, sql: &str) {
        self.lab.write("past.sql", sql);
        self.slurm_sh("mariadb --no-defaults -S $LAB/db.sock slurm_acct_db <past.sql");
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.slurm_lab("down");
    }
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

/// Returns the `sacct` command that lists the jobs with these ids.
fn listing(ids: &str) -> String {
    format!("sacct -aXnP -j {ids} -o {JOB_FIELDS}")
}

#[test]
#[ignore = "needs root, two users and Slurm with slurmdbd"]
fn a_lab_tries_turno_beside_slurm_and_then_catches_up() {
    let mut site = Site::up(16900);
    site.slurm_sh(
        "export SBATCH_MEM_PER_NODE=100
        as turno-ann sbatch -J solve -N2 -n4 --wrap 'srun sleep 3; srun -N1 -n1 false; exit 3'
        as turno-ann sbatch -A arts --qos=long -t 45 -p l40s --gres=gpu:1 -c2 --wrap 'sleep 2'
        as turno-bob sbatch --hold --array=1-9:2 --wrap true
        as turno-bob sbatch --wrap \"$GATE\"
        as turno-bob sbatch --hold -p debug --wrap true
        as turno-bob srun --mem=100 -n2 sleep 1
        as turno-ann sbatch -J $'two|\\nlines' -n1 : -n1 --wrap true
        as turno-bob sbatch --array=1-3 --wrap 'sleep 1'
        as turno-bob scancel 3
        scontrol update PartitionName=debug MaxTime=20
        scontrol create reservation=class start=now+1day duration=60 flags=daily accounts=arts nodes=compute-1",
    );
    eventually("job 4 runs", || site.slurm_sh("squeue -hj4 -o %t") == "R\n");
    site.slurm_sh("scontrol requeue 4");
    eventually("job 4 waits", || {
        site.slurm_sh("squeue -hj4 -o %t") == "PD\n"
    });
    site.slurm_sh("scontrol hold 4; scontrol update JobId=4 StartTime=now");
    eventually("the other jobs have ended", || {
        let ended = site.slurm_sh("sacct -aXn -S now-1day -E now+1 -s CA,CD,F -o JobIDRaw | wc -l");
        ended.trim() == "9"
    });

    let report = site.migrate("").ok();
    assert_has(
        &report,
        "Converted 5 nodes, 3 partitions, 3 accounts, 2 QOS and",
    );
    assert_has(
        &report,
        "Imported 4 new users and 9 new jobs. The next job id is 12.",
    );
    assert_has(&report, "Left 2 unfinished jobs in Slurm.");
    assert_has(&report, "MaxArraySize=100001");
    assert_has(&report, "user left-long-ago");
    assert_has(&report, "7+1 is 8");
    assert!(report.starts_with(&site.lab.read("../migration-report.txt")));

    site.edit_config("");
    site.lab.start("up");
    eventually("the nodes are up", || {
        site.lab
            .sh("sinfo -hN -t idle -o %N | sort -u | wc -l")
            .ok()
            == "5\n"
    });
    site.assert_same("sinfo -hN -o '%N %P %c %m %f %G %l %a'", 7);
    site.assert_same("sinfo -h -o '%P %D %N %l'", 3);
    site.assert_same("sinfo -hT | awk '{print $1, $3, $4, $NF}'", 1);
    site.assert_same(SHARES, 8);
    site.assert_same_usage(0.0);
    site.assert_same(&listing("1,2,6,9"), 6);
    site.assert_same("sacct -aXnP -j 3 -o JobIDRaw,State,End,NodeList", 1);
    assert_has(&site.lab.sh("sacct -XnPj 3 -o JobID").ok(), "3_[1-9:2]");
    site.assert_same(
        &format!("sacct -anP -j 1,6 -o {STEP_FIELDS} | grep '^[0-9]*\\.'"),
        4,
    );
    assert_has(
        &site.lab.sh("sacct -nXj 7 -o JobName%20").ok(),
        "two|?lines",
    );
    assert_has(&site.lab.sh("seff 1").ok(), "State: FAILED (exit code 3)");
    assert_has(&site.lab.sh("turno report --by account").ok(), "optics");
    let by_user =
        "sreport -nP -t seconds cluster UserUtilizationByAccount start=now-1day end=now+1hour";
    assert_has(&site.lab.sh(by_user).ok(), ANN);

    // Each system refuses the same jobs.
    for (user, options, is_accepted) in [
        (ANN, "-t 30", true),
        (ANN, "-t 31", false),
        (ANN, "-t 50 --qos=long", true),
        (ANN, "-n3 --qos=long", false),
        (BOB, "--qos=long", false),
        (BOB, "-A optics", false),
        (BOB, "-n3", true),
        (BOB, "-n4", false),
        ("conform", "", false),
    ] {
        let script = format!("sbatch --test-only {options} --wrap true");
        let in_turno = site.lab.sh_as(user, &script);
        assert_eq!(
            in_turno.code == Some(0),
            is_accepted,
            "{user} {options}: {in_turno:?}"
        );
        let in_slurm = site.slurm_sh(&format!(
            "as {user} {script} 2>/dev/null && echo yes || true"
        ));
        assert_eq!(
            in_slurm == "yes\n",
            is_accepted,
            "{user} {options} in Slurm"
        );
    }

    // A trial job takes the id that Slurm's next job gets too.
    let in_slurm = site.slurm_sh("as turno-ann sbatch --parsable -J late -n4 --wrap 'sleep 2'");
    let shared_id: i64 = in_slurm.trim().parse().unwrap();
    for id in 12..=shared_id {
        let submitted = site
            .lab
            .sh_as(ANN, "sbatch --parsable --wait -J trial --wrap true");
        assert_eq!(submitted.ok(), format!("{id}\n"));
    }
    site.slurm_sh(
        "touch go; scontrol release 4 5; scontrol delete reservation=class
        sacctmgr -i add user conform Account=optics
        scontrol update PartitionName=l40s State=DOWN",
    );
    site.wait_until_only("");
    assert_has(
        &site.migrate("").expect_refusal(),
        "a head is using the database",
    );

    site.stop_turno();
    let report = site.migrate("").ok();
    assert_has(&report, "and kept your edits");
    assert_has(&report, "Imported 1 new user and 3 new jobs.");
    assert_has(&report, &format!("{shared_id} is {}", shared_id + 1));
    assert_has(
        &site.migrate("").ok(),
        "Imported 0 new users and 0 new jobs.",
    );

    site.lab.start("up");
    site.assert_same(&listing("1,2,5,6,9"), 7);
    site.assert_same("sacct -aXDnP -j 4 -o JobID,State,Start,End,NodeList", 2);
    site.assert_same(SHARES, 9);
    site.assert_same_usage(3.0);
    let both = format!(
        "sacct -aXnP -j {shared_id},{} -o JobName,Comment",
        shared_id + 1
    );
    assert_eq!(
        site.lab.sh(&both).ok(),
        format!("trial|\nlate|Slurm job {shared_id}\n")
    );
    assert_eq!(
        site.lab
            .sh("sinfo -hp l40s -o %a; sinfo -hT | grep -c class")
            .out,
        "up\n0\n"
    );
    assert_eq!(site.lab.submit("--hold --wrap true"), shared_id + 2);
    site.lab.sh("turno audit verify").ok();
    assert_has(
        &site.lab.sh("turno audit --event migrated").ok(),
        "with 3 jobs added",
    );
}

/// This adds 30,000 jobs of two CPU hours to Slurm's database, which end an hour apart through many
/// changes of the clocks. Each has a step that ends long before it.
/// Their ids wrap around after 20,000, and their owner has been deleted.
const PAST: &str = "
    INSERT INTO lab_job_table (job_db_inx, account, cpus_req, job_name, id_assoc, id_job, id_qos,
        id_resv, id_wckey, id_user, id_group, het_job_id, het_job_offset, state_reason_prev,
        nodelist, nodes_alloc, `partition`, priority, state, timelimit, time_submit, time_eligible,
        time_start, time_end, tres_alloc, tres_req)
    SELECT 1000 + seq, 'arts', 2, CONCAT('old-', seq), 0, 1 + seq % 20000, 1, 0, 0, 4242, 100, 0,
        4294967294, 0, 'compute-1', 1, 'normal', 1, ELT(1 + seq % 7, 3, 4, 5, 6, 7, 8, 11), 60,
        @t := 1500000000 + seq * 3600, @t, @t, @t + 3600, '1=2,2=100,4=1', '1=2,2=100,4=1'
    FROM seq_0_to_29999;
    INSERT INTO lab_step_table (job_db_inx, id_step, nodelist, nodes_alloc, state, step_name,
        task_cnt, time_start, time_end, tres_alloc)
    SELECT job_db_inx, 0, nodelist, 1, 3, 'early', 1, time_start, time_start + 60, tres_alloc
    FROM lab_job_table";

#[test]
#[ignore = "needs root, PostgreSQL and Slurm with slurmdbd"]
fn a_long_history_reaches_postgresql_once_despite_an_interruption_and_stopped_daemons() {
    let mut site = Site::up(16950);
    site.slurm_sql(PAST);
    site.migrate("--config-only").ok();
    assert!(!site.lab.state_dir().exists());
    let database = new_postgres_setting("migration");
    site.edit_config(&database);

    let url = database.split('\'').nth(1).unwrap();
    let stored_jobs = || {
        let count = format!("psql -Atc 'SELECT COUNT(*) FROM jobs' '{url}'");
        site.lab.sh(&count).out.trim().parse().unwrap_or(0)
    };
    let mut script = site.lab.shell(&site.migrate_script(""));
    let mut import = Process(script.stdout(Stdio::null()).spawn().unwrap());
    eventually("the first jobs are stored", || stored_jobs() > 0);
    signal(import.0.id(), Signal::SIGINT);
    assert!(!import.0.wait().unwrap().success());
    assert!(stored_jobs() < 30_000);

    site.stop_daemon("slurmctld");
    let mut report = String::new();
    eventually("the interrupted run's lease has ended", || {
        report = site.migrate("").out;
        !report.is_empty()
    });
    assert_has(&report, "slurmctld does not answer");
    assert_has(&report, "The next job id is 30001.");
    assert_eq!(stored_jobs(), 30_000);

    site.lab.start("head");
    let all = "sacct -aDnP -S 2017-01-01 -E 2022-01-01";
    site.assert_same(
        &format!("TZ=Europe/Lisbon {all} -X -o JobName,UID,State,Start,End"),
        30_000,
    );
    site.assert_same(&format!("{all} -o JobName,Start | grep early"), 30_000);
    site.assert_same("sacct -aXnP -j 1,20000 -o JobID,JobName", 2);
    assert_has(
        &site.lab.sh("turno report --since 2017-01-01").ok(),
        "60000",
    );

    site.stop_turno();
    site.stop_daemon("slurmdbd");
    assert_has(&site.migrate("").expect_refusal(), "Start slurmdbd");
}

#[test]
#[ignore = "needs root, a second user and Slurm with slurmdbd"]
fn root_imports_part_of_history_for_a_head_that_is_not_root() {
    let mut site = Site::up(17000);
    site.slurm_sql(PAST);
    site.lab.sh(&format!("install -d -o {BOB} ../state")).ok();
    let report = site
        .migrate("--since 2020-12-01 --first-job-id 500000")
        .ok();
    assert_has(&report, "The next job id is 500000.");
    assert_has(&site.migrate("").ok(), "0 new jobs");
    for (slip, way_out) in [
        (
            (".. --state ../state", ".. --state ../stat"),
            "give that as --state",
        ),
        ((".. --state", "../other --state"), "has no turno.toml"),
    ] {
        let script = site.migrate_script("").replace(slip.0, slip.1);
        assert_has(&site.lab.sh(&script).expect_refusal(), way_out);
    }
    assert_has(&site.migrate("--since 2020-11-29").ok(), "and 48 new jobs");
    assert_eq!(
        site.lab.sh(&format!("find ../state ! -user {BOB}")).ok(),
        ""
    );

    site.edit_config("");
    site.lab.start_as(BOB);
    let since = "TZ=America/Sao_Paulo sacct -aXnP -E 2022-01-01 -o JobID,JobName -S";
    let in_slurm = site.slurm_sh(&format!("{since} 2020-11-29"));
    assert_eq!(site.lab.sh(&format!("{since} 2017-01-01")).ok(), in_slurm);
}
