//! Tests the commands that read the cluster, where Slurm's recorded answers cannot: long lists,
//! limits from the policy, reports with use in them, and the commands that turno lacks.

use nix::sys::signal::Signal;

use crate::support::lab::{ANN, BOB, Lab, current_user, eventually, signal};

#[test]
fn every_command_takes_a_list_of_ten_thousand_ids() {
    let lab = Lab::up("");
    lab.sh("sbatch -H -a 0-29999 --wrap true; sbatch --begin=now+1hour --wrap true")
        .ok();
    lab.submit(r#"--wrap "echo >ready; $GATE""#);
    lab.wait_for_file("ready");
    // These indices are unevenly spaced, so no short range stands for them.
    let tasks: Vec<_> = (0..10_000)
        .map(|n| format!("1_{}", n * 3 + n % 2))
        .collect();
    lab.write("tasks", tasks.join(","));
    let with_lists = |script: &str| {
        lab.sh(&format!(
            "ids=$(seq -s, 1 10000); tasks=$(<tasks); {script}"
        ))
    };

    assert_eq!(with_lists("squeue -h -j $ids -o %A -S i").ok(), "1\n2\n3\n");
    assert_eq!(with_lists("squeue -hr -j $tasks | wc -l").ok(), "10000\n");
    assert_eq!(with_lists("squeue -h -s -j $ids -o %i").ok(), "3.batch\n");
    assert_eq!(
        with_lists("squeue -h -w 'n[1-10000]' -n wrap,$ids -o %i").ok(),
        "3\n"
    );
    assert_eq!(
        with_lists("sacct -nXP -j $ids -o JobIDRaw").ok(),
        "1\n2\n3\n"
    );
    assert_eq!(
        with_lists("sacct -nX --array -j $tasks | wc -l").ok(),
        "10000\n"
    );
    assert_eq!(with_lists("sstat -nP -j $ids -o JobID").out, "3.batch\n");
    with_lists("sprio -j $ids; scontrol show job $tasks; seff $tasks").ok();

    with_lists("scontrol hold $tasks; scancel $tasks").ok();
    assert_eq!(with_lists("squeue -hr -j 1 | wc -l").ok(), "20000\n");
    with_lists("scancel --quiet $ids").ok();
    lab.wait_ended(3);
    assert_eq!(lab.sh("squeue -h").ok(), "");
}

#[test]
fn why_gives_the_array_that_runs_the_failed_tasks_again() {
    let lab = Lab::up("");
    lab.write(
        "job",
        "#!/bin/sh\ncase $SLURM_ARRAY_TASK_ID in 2|3|4|7) exit 1;; esac\n",
    );
    let id = lab.submit("-H -a 1-9%4 job");
    lab.sh(&format!("scancel {id}_9; scontrol release {id}"))
        .ok();
    lab.wait_ended(id);

    let advice = lab.sh(&format!("turno why {id}")).ok();
    assert!(
        advice
            .contains("failed tasks again, submit the same script with: sbatch --array=2-4,7%4\n"),
        "{advice}"
    );
    assert!(
        advice.contains("cancelled tasks, submit the same script with: sbatch --array=9%4\n"),
        "{advice}"
    );
    assert!(
        !lab.sh(&format!("turno why {id}_2"))
            .ok()
            .contains("--array")
    );
    for language in ["es", "fr", "pt"] {
        let why = lab
            .http_as_self()
            .get(&format!("/jobs/{id}/why?language={language}"))
            .json();
        let steps = why["next_steps"].to_string();
        assert!(
            steps.contains("sbatch --array=2-4,7%4") && !steps.contains("failed"),
            "{steps}"
        );
    }
}

#[test]
fn sacctmgr_shows_the_policys_limits_where_slurm_has_them() {
    let user = current_user();
    let lab = Lab::with_rule(
        &format!(
            "account = [{{ name = 'optics', users = ['{user}'] }}]\nqos = [{{ name = 'high', priority = 5 }}]"
        ),
        "period = 'month'\n\
        max = { job_cpus = 8, job_memory = '8G', job_time = '2d', running_jobs = 4, running_gpus = 2, cpu_hours = 10 }\n\
        [[rule]]\nid = 'group'\nmessage = 'So.'\naccounts = ['optics']\ntogether = true\n\
        max = { running_cpus = 48, queued = 500 }\n\
        [[rule]]\nid = 'high'\nmessage = 'So.'\nqos = ['high']\nmax = { job_time = '1h', running_cpus = 4 }",
    );
    let list = |what: &str| lab.sh(&format!("sacctmgr -nP list {what}")).ok();
    assert_eq!(
        list(
            "assoc account=optics format=User,MaxTRES,MaxWall,MaxJobs,GrpTRES,GrpSubmit,GrpTRESMins"
        ),
        format!("||||cpu=48|500|\n{user}|cpu=8,mem=8G|2-00:00:00|4|gres/gpu=2||cpu=600\n")
    );
    assert_eq!(
        list("qos format=Name,MaxWall,MaxTRESPU"),
        "high|01:00:00|cpu=4\nnormal||\n"
    );
    assert_eq!(lab.sh("sshare -nPU -o GrpTRESMins").ok(), "cpu=600\n");
}

#[test]
#[ignore = "needs root and two users"]
fn a_users_profile_and_hours_stay_private() {
    let lab = Lab::with_ann_as("student");
    for user in [ANN, BOB] {
        lab.sh_as(user, "sbatch -QW -t 1 --wrap 'sleep 1'").ok();
    }
    let limits = format!("sacctmgr -nP list assoc user={ANN} format=User,MaxCPUs");
    assert_eq!(lab.sh_as(ANN, &limits).ok(), format!("{ANN}|32\n"));
    assert_eq!(lab.sh(&limits).ok(), format!("{ANN}|32\n"));
    assert_eq!(lab.sh_as(BOB, &limits).ok(), format!("{ANN}|\n"));

    let as_bob = |report: &str| {
        lab.sh_as(
            BOB,
            &format!("sreport -nP -t seconds {report} start=now-1hour end=now"),
        )
    };
    for report in ["user top -T cpu,mem", "cluster AccountUtilizationByUser"] {
        let own = as_bob(report);
        assert!(own.out.contains(BOB) && !own.out.contains(ANN), "{own:#?}");
        assert!(own.err.contains("only your own use"), "{own:#?}");
    }
    assert!(
        as_bob("job sizes printjobcount")
            .out
            .ends_with("|root|1|0|0|0|0|100.00%\n")
    );
    assert!(
        as_bob(&format!("user top users={ANN}"))
            .expect_refusal()
            .contains("only an admin")
    );
    let allocated = as_bob("cluster utilization format=Allocated").ok();
    assert!(allocated.trim().parse::<u32>().unwrap() >= 2, "{allocated}");
}

#[test]
fn sreport_sums_the_seconds_that_jobs_held_in_the_period() {
    let user = current_user();
    let lab = Lab::up(&format!(
        "simulate = true\n\
        account = [{{ name = 'physics' }}, {{ name = 'optics', parent = 'physics', users = ['{user}'] }},\
        {{ name = 'bio', users = ['{user}'] }}]\n\
        [[node]]\nnames = 'n1'\ncpus = 8\nmemory = '8G'\ngpus = '2'"
    ));
    let jobs = [
        "-A optics -c 4 --mem=100M --gres=gpu:1",
        "-A bio -c 1 --mem=10M",
    ]
    .map(|options| lab.submit(&format!(r#"{options} --wrap "$GATE""#)));
    for id in jobs {
        lab.wait_state(id, "RUNNING");
    }
    // Both jobs run for the whole of this period.
    let start = jiff::Timestamp::now();
    let end = start + jiff::SignedDuration::from_secs(2);
    eventually("the period is over", || jiff::Timestamp::now() > end);
    lab.write("go", "");
    lab.wait_ended(jobs[0]);

    let report = |words: &str| {
        let period = format!("start={start} end={end}");
        lab.sh(&format!("sreport -nP -t seconds {words} {period}"))
            .ok()
    };
    assert_eq!(
        report("cluster utilization format=Allocated,Idle,Reported"),
        "10|6|16\n"
    );
    assert_eq!(
        report("cluster utilization -T mem,gres/gpu -t secper format=TresName,Allocated"),
        "mem|220(1.34%)\ngres/gpu|2(50.00%)\n"
    );
    assert_eq!(
        report("cluster AccountUtilizationByUser tree format=Account,Login,Used"),
        format!(
            "root||10\n bio||2\n  bio|{user}|2\n physics||8\n  optics||8\n   optics|{user}|8\n"
        )
    );
    assert_eq!(
        report("cluster account accounts=optics format=Account,Login,Used"),
        format!("optics||8\noptics|{user}|8\n")
    );
    assert_eq!(
        report("cluster UserUtilizationByAccount format=Account,Used"),
        "optics|8\nbio|2\n"
    );
    assert_eq!(
        report("user top group format=Login,Account,Used"),
        format!("{user}|bio, optics|10\n")
    );
    assert_eq!(
        report("user top topcount=1 -T mem format=Account,Used"),
        "optics|200\n"
    );
    assert_eq!(
        report("job sizesbyaccount acctasparent grouping=2 format=Account"),
        "bio|2|0|20.00%\nphysics|0|8|80.00%\n"
    );

    for (words, cause) in [
        ("reservation utilization", "`user TopUsage`"),
        ("cluster utilization tree", "this report takes only"),
        ("user top start=now end=yesterday", "must end after"),
        ("user top clusters=elsewhere", "cannot reach elsewhere"),
    ] {
        let refusal = lab.sh(&format!("sreport {words}")).expect_refusal();
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn variables_without_effect_draw_a_warning_and_an_empty_one_cancels_nothing() {
    let lab = Lab::up("");
    let id = lab.submit("-H --wrap true");
    for (script, warning) in [
        (
            "SLURM_TIME_FORMAT=iso squeue",
            "SLURM_TIME_FORMAT is ignored",
        ),
        (
            "SLURM_DEBUG_FLAGS=Steps sinfo",
            "SLURM_DEBUG_FLAGS has no effect",
        ),
        (
            "SCANCEL_VERBOSE=1 scancel -n other",
            "--verbose has no effect",
        ),
    ] {
        let output = lab.sh(script);
        assert!(output.err.contains(warning), "{output:#?}");
    }
    assert!(
        lab.sh("SCANCEL_NAME= scancel --me")
            .expect_refusal()
            .contains("SCANCEL_NAME is empty")
    );
    lab.sh("touch none; scancel --me -w ./none")
        .expect_refusal();
    lab.sh("SLURM_CLUSTERS=elsewhere scancel --me")
        .expect_refusal();
    assert_eq!(lab.job(id)["state"], "PENDING");
}

#[test]
fn ping_does_not_wait_for_a_head_that_is_down() {
    let mut lab = Lab::with_separate_daemons("");
    assert!(lab.sh("scontrol ping").ok().ends_with(" is UP\n"));
    let mut head = lab.head.take().unwrap();
    signal(head.0.id(), Signal::SIGKILL);
    head.0.wait().unwrap();
    let output = lab.sh("TURNO_RETRY_SECONDS=9999 timeout 60 scontrol ping || echo $?");
    assert!(output.out.ends_with(" is DOWN\n1\n"), "{output:#?}");
}

#[test]
fn env_sh_gives_every_name_of_slurm_a_command_and_a_page() {
    let lab = Lab::up("");
    let script = ". ../state/env.sh; echo $MANPATH; cd ../state; \
        for link in bin/s* bin/prun; do test -s man/man1/${link#bin/}.1; done";
    assert_eq!(
        lab.sh(script).ok(),
        format!("{}/man:\n", lab.state_dir().display())
    );
    assert!(
        lab.sh("MANPATH=/opt/man; . ../state/env.sh; echo $MANPATH")
            .ok()
            .ends_with("/man:/opt/man\n")
    );
    for name in [
        "scrontab",
        "scrun",
        "sdiag",
        "sgather",
        "sh5util",
        "sjobexitmod",
        "sjstat",
        "smail",
        "strigger",
        "sview",
    ] {
        let refusal = lab.sh(&format!("{name} --version")).expect_refusal();
        assert!(
            refusal.starts_with(&format!("{name}: error: turno has no {name}; ")),
            "{refusal}"
        );
    }
}

#[test]
fn squeue_gives_up_on_a_head_that_hangs() {
    let lab = Lab::with_separate_daemons("");
    let head = lab.head.as_ref().unwrap().0.id();
    signal(head, Signal::SIGSTOP);
    let output = lab.sh("TURNO_RETRY_SECONDS=1 timeout 60 squeue");
    signal(head, Signal::SIGCONT);
    let refusal = output.expect_refusal();
    assert!(
        refusal.starts_with("slurm_load_jobs error: Socket timed out"),
        "{refusal}"
    );
}

#[test]
fn listings_show_licences_and_generic_resources() {
    let lab = Lab::up(
        "licenses = { matlab = 5 }\n[[node]]\nnames = 'n1'\ncpus = 4\nmemory = '8G'\ngres = 'nvme:10'\n",
    );
    let id = lab.submit(r#"-L matlab:2 --gres=nvme:3 --mem=1G --wrap "$GATE""#);
    lab.submit("-H --wrap true");
    lab.wait_state(id, "RUNNING");

    for (script, expected) in [
        ("squeue -h -L matlab -o '%W %b'", "matlab:2 gres:nvme:3\n"),
        (
            "squeue -h -t R -O tres-alloc:",
            "cpu=1,mem=1G,node=1,billing=1,gres/nvme=3,license/matlab=2\n",
        ),
        (
            "sacct -nXP -j 1 -o ReqTRES",
            "billing=1,cpu=1,gres/nvme=3,license/matlab=2,mem=1G,node=1\n",
        ),
        ("sinfo -h -O 'Gres: ,GresUsed:'", "nvme:10 gpu:0,nvme:3\n"),
        (
            "scontrol -o show licenses",
            "LicenseName=matlab Total=5 Used=2 Free=3 Reserved=0 Remote=no\n",
        ),
        (
            "scontrol show node | grep -o AllocTRES.*",
            "AllocTRES=cpu=1,mem=1G,gres/nvme=3\n",
        ),
    ] {
        assert_eq!(lab.sh(script).ok(), expected, "{script}");
    }
}

#[test]
fn sacct_prints_the_script_of_a_job_that_has_ended() {
    let lab = Lab::up("");
    lab.sh("sbatch -W --wrap true").ok();
    assert_eq!(
        lab.sh("sacct -B -j 1").ok(),
        format!(
            "Batch Script for 1\n{}\n#!/bin/sh\ntrue\n\n",
            "-".repeat(80)
        )
    );
}

#[test]
fn a_pending_task_shows_its_own_files() {
    let lab = Lab::up("");
    lab.submit("-H -a 7-8 -o /out/%3a -e /err/%a --wrap true");
    assert_eq!(
        lab.sh("squeue -hr -O 'StdOut: ,StdErr:'").ok(),
        "/out/007 /err/7\n/out/008 /err/8\n"
    );
}

#[test]
fn duplicates_have_the_steps_of_each_run() {
    let lab = Lab::up("");
    let id = lab
        .submit(r#"--wrap 'srun -J run${SLURM_RESTART_COUNT:-0} true; echo >ready; eval "$GATE"'"#);
    lab.wait_for_file("ready");
    lab.sh(&format!("scontrol requeuehold {id}")).ok();
    lab.wait_state(id, "PENDING");
    lab.sh(&format!("touch go; scontrol release {id}")).ok();
    lab.wait_ended(id);
    assert_eq!(
        lab.sh(&format!("sacct -nPD -j {id} -o JobName,State")).ok(),
        "wrap|REQUEUED\nbatch|CANCELLED\nrun0|COMPLETED\n\
        wrap|COMPLETED\nbatch|COMPLETED\nrun1|COMPLETED\n"
    );
}

#[test]
fn scancel_asks_about_each_job_and_goes_on_after_a_wrong_id() {
    let lab = Lab::up("");
    for _ in 0..3 {
        lab.submit("-H --wrap true");
    }
    let questions = lab.sh("printf 'n\\ny\\n' | scancel -i --me").ok();
    assert!(
        questions.starts_with("Cancel job_id=1 name=wrap partition="),
        "{questions}"
    );
    assert_eq!(lab.sh("squeue -h -o %i").ok(), "1\n3\n");

    let refusal = lab.sh("scancel 1 99 3").expect_refusal();
    assert!(refusal.contains("Invalid job id specified"), "{refusal}");
    assert_eq!(lab.sh("squeue -h").ok(), "");
}
