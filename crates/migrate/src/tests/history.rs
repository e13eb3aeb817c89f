//! Tests importing `sacct`'s records into a real database.

use std::collections::BTreeMap;

use jiff::Timestamp;
use turno_model::ids::{Attempt, JobId};
use turno_model::job::{Job, StateName};
use turno_model::paging::Paging;
use turno_model::stored::UserUsage;
use turno_model::submission::JobFilter;
use turno_store::{Store, Table};

use super::{converted, site};
use crate::history::Fetched;
use crate::history::record::FIELD_NAMES;
use crate::history::sacct::Rows;
use crate::history::spool::Spool;
use crate::slurm::accounting::Accounting;
use crate::slurm::controller::Controller;
use crate::slurm::settings::Settings;
use crate::state::ledger::{Coverage, Ledger};
use crate::{Commands, Conversion, Error, Import, Site, Summary};

const DELIMITER: &[u8] = b"0a1b\x1f";
const USUAL: &str = "User=ann UID=1001 Partition=main State=COMPLETED ExitCode=0:0 Submit=100 \
    Start=110 End=170 NodeList=n1 NCPUS=2 AllocTRES=billing=2,cpu=2,mem=100M,node=1 JobName=job";

/// Prints rows as `sacct` does. Each has the fields of [`USUAL`] unless it gives others.
fn sacct_output(rows: &[&str]) -> Vec<u8> {
    let mut output = Vec::new();
    for row in rows {
        let fields = Settings::parse(&format!("{USUAL} {row}")).unwrap();
        for name in FIELD_NAMES {
            let label = fields.get("JobIDRaw").filter(|_| *name == "JobID");
            output.extend(fields.get(name).or(label).unwrap_or_default().as_bytes());
            output.extend(DELIMITER);
        }
        output.push(b'\n');
    }
    output
}

struct Lab {
    directory: tempfile::TempDir,
    store: Store,
    site: Site,
}

impl Lab {
    async fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let store = Store::open_sqlite(&directory.path().join("turno.db")).await;
        let mut site =
            site("ClusterName=lab\nNodeName=n[1-2] CPUs=4 RealMemory=4000 Gres=gpu:2,shard:16");
        site.controller = Some(Controller::default());
        site.accounting = Some(Accounting::default());
        Self {
            directory,
            store: store.unwrap(),
            site,
        }
    }

    fn spool(&self, mut output: &[u8]) -> crate::Result<Spool> {
        let mut spool = Spool::create(self.directory.path())?;
        let rows = Rows {
            output: &mut output,
            delimiter: DELIMITER,
            has_field: &vec![true; FIELD_NAMES.len()],
        };
        rows.spool_runs(&mut spool, &mut |_, _| true)?;
        Ok(spool)
    }

    async fn import_output(&self, output: &[u8], live_jobs: &[i64]) -> (Summary, Conversion) {
        let mut conversion = converted(&self.site);
        let import = Import {
            store: &self.store,
            site: &self.site,
            commands: &Commands::default(),
            config: &conversion.config(),
            policy_version: "test",
            spool_directory: self.directory.path(),
            actor: "root",
            since: None,
            first_job_id: None,
        };
        let coverage = Coverage {
            from_s: 0,
            until_s: 10_000,
        };
        let fetched = Fetched {
            history: Some((self.spool(output).unwrap(), coverage)),
            live_jobs: live_jobs.iter().copied().collect(),
        };
        let summary = import.store_all(self.ledger().await, fetched, &mut conversion, &|_| {});
        (summary.await.unwrap(), conversion)
    }

    async fn import(&self, rows: &[&str]) -> Summary {
        self.import_output(&sacct_output(rows), &[]).await.0
    }

    async fn ledger(&self) -> Ledger {
        Ledger::load(&self.store, "lab").await.unwrap()
    }

    async fn job(&self, id: i64) -> Job {
        self.store.job(JobId(id)).await.unwrap().unwrap()
    }

    /// Returns each job that the history's index finds, as `LABEL NAME`.
    async fn listing(&self) -> Vec<String> {
        let filter = JobFilter::default();
        let page = self.store.ended_jobs(&filter, None, Paging::oldest(0, 100));
        let line = |job: &Job| format!("{} {}", job.label(), job.spec.name);
        page.await.unwrap().0.iter().map(line).collect()
    }

    async fn usage_of_ann(&self) -> UserUsage {
        let record = self.store.record(Table::UserUsage, "ann").await;
        record.unwrap().unwrap()
    }
}

#[tokio::test]
async fn a_jobs_shards_count_as_a_part_of_a_gpu() {
    let lab = Lab::new().await;
    lab.import(&["JobIDRaw=7 NodeList=n[1-2] NCPUS=2 AllocTRES=cpu=2,gres/shard=6,node=2"])
        .await;
    assert_eq!(lab.job(7).await.allocation().unwrap().gpus(), 0.75);
}

#[tokio::test]
async fn a_job_keeps_its_resources_steps_and_odd_name() {
    let lab = Lab::new().await;
    let mut output = sacct_output(&[
        "JobIDRaw=7 JobName=\"a|b\n7|c~\" State=FAILED ExitCode=3:0 NodeList=n[1-2] NCPUS=3 \
         Timelimit=1-00:00:00 Suspended=00:00:10 AllocTRES=cpu=3,gres/gpu:a100=2,mem=2G,node=2",
        "JobIDRaw=7.batch UserCPU=01:02.500 MaxRSS=2048K",
        "JobIDRaw=7.extern UserCPU=00:00.500",
        "JobIDRaw=7.0 JobName=solver NodeList=n2 NTasks=2 UserCPU=1-00:00:00 MaxRSS=3145728 \
         TRESUsageInTot=cpu=00:00:01,mem=4194304",
        "JobIDRaw=8 State=\"CANCELLED by 1001\" Start=None NodeList=\"None assigned\" User=\"\"",
        "JobIDRaw=9 State=DREAMING",
    ]);
    *output.iter_mut().find(|byte| **byte == b'~').unwrap() = 0xff;
    let (summary, conversion) = lab.import_output(&output, &[]).await;
    assert_eq!((summary.jobs_added, summary.next_job_id), (2, JobId(10)));

    let job = lab.job(7).await;
    let ended = job.ended().unwrap();
    let run = job.allocation().unwrap();
    assert_eq!(job.spec.name, "a|b?7|c\u{fffd}");
    assert_eq!(
        (job.state_name(), ended.outcome.exit_code),
        (StateName::Failed, 3)
    );
    assert_eq!(
        (run.cpus(), run.gpus(), run.shares[1].memory_mib),
        (3, 2.0, 1024)
    );
    assert_eq!((run.time_limit_s, run.suspended_ms), (Some(86_400), 10_000));
    let usage = ended.outcome.usage.unwrap();
    assert_eq!((usage.user_cpu_ms, usage.peak_memory_kib), (63_000, 2048));
    assert_eq!(ended.steps_usage.user_cpu_ms, 86_400_000);
    assert_eq!(ended.steps_usage.peak_memory_kib, 4096);
    let steps = lab.store.steps(JobId(7), Attempt(0)).await.unwrap();
    assert_eq!(
        (&*steps[0].name, steps[0].tasks(), steps[0].layout[0].node),
        ("solver", 2, 1)
    );

    let cancelled = lab.job(8).await;
    assert_eq!(
        (cancelled.allocation(), &*cancelled.spec.owner.name),
        (None, "1001")
    );
    conversion.assert_note("1 job of deleted users: 8", "only the uid");
    conversion.assert_note("9 (State=DREAMING)", "sacct");
}

#[tokio::test]
async fn output_that_is_cut_off_is_an_error() {
    let lab = Lab::new().await;
    let output = sacct_output(&["JobIDRaw=1", "JobIDRaw=2"]);
    let cut = lab.spool(&output[..output.len() - 30]);
    assert!(matches!(cut, Err(Error::UnexpectedOutput { .. })));
}

#[tokio::test]
async fn an_array_and_a_requeued_job_are_completed_by_the_next_run() {
    let lab = Lab::new().await;
    let first_run = "JobIDRaw=5 State=PREEMPTED";
    let first_task = "JobIDRaw=11 JobID=10_1";
    let output = sacct_output(&[first_run, first_task]);
    let (summary, _) = lab.import_output(&output, &[5, 10]).await;
    assert_eq!((summary.jobs_added, summary.jobs_unfinished), (1, 2));
    assert_eq!(lab.ledger().await.history.unwrap().until_s, 170);

    let all = [
        "JobIDRaw=5 Submit=170 Start=9000 End=9100",
        "JobIDRaw=10 JobID=10_[3-9:2%2] State=CANCELLED Start=None",
        first_run,
        first_task,
        "JobIDRaw=12 JobID=10_2 JobName=renamed",
    ];
    assert_eq!(lab.import(&all).await.jobs_added, 3);
    assert_eq!(lab.import(&all).await.jobs_added, 0);
    assert_eq!(lab.import(&all[..1]).await.jobs_added, 0);
    assert_eq!(
        lab.listing().await,
        ["5 job", "10_[3-9:2] job", "10_1 job", "10_2 renamed"]
    );
    let requeued = lab.job(5).await;
    assert_eq!(
        (requeued.runs().count(), requeued.spec.submitted.as_second()),
        (2, 100)
    );
    let array = lab.job(11).await.spec.array.clone().unwrap();
    assert_eq!(Vec::from_iter(array.indices.iter()), [1, 2, 3, 5, 7, 9]);
}

#[tokio::test]
async fn a_job_whose_id_is_taken_gets_a_new_one_and_only_once() {
    let lab = Lab::new().await;
    let mut rows = vec![
        "JobIDRaw=1 JobName=before-reset",
        "JobIDRaw=1 JobName=after-reset Submit=9000 Start=9000 End=9001",
        "JobIDRaw=2",
    ];
    assert_eq!(lab.import(&rows).await.next_job_id, JobId(4));

    // Jobs in turno take the ids 4 and 5, while Slurm goes on from 3.
    let mut transaction = lab.store.begin().await.unwrap();
    transaction.reserve_job_ids(JobId(5)).await.unwrap();
    transaction.commit().await.unwrap();
    rows.extend([
        "JobIDRaw=3 JobName=three",
        "JobIDRaw=5 JobID=5_1 JobName=array",
        "JobIDRaw=6 JobID=5_0 JobName=array",
        "JobIDRaw=7 JobName=seven",
    ]);
    for expected in [4, 0] {
        let summary = lab.import(&rows).await;
        assert_eq!(
            (summary.jobs_added, summary.next_job_id),
            (expected, JobId(10))
        );
    }
    assert_eq!(
        lab.listing().await,
        [
            "1 after-reset",
            "2 job",
            "3 before-reset",
            "9_0 array",
            "7 seven",
            "8 three",
            "9_1 array"
        ]
    );
    assert_eq!(
        lab.job(8).await.spec.comment.as_deref(),
        Some("Slurm job 3")
    );
    assert_eq!(
        lab.job(6).await.spec.comment.as_deref(),
        Some("Slurm job 5")
    );
}

#[tokio::test]
async fn usage_counts_once_and_leaves_that_of_turnos_own_jobs() {
    let mut lab = Lab::new().await;
    let now = Timestamp::now().as_second();
    let total = |usage: UserUsage| usage.by_account.values().sum::<f64>().round();
    let report = |site: &mut Site, seconds: Option<f64>| {
        let by_account = seconds.map(|seconds| BTreeMap::from([("optics".to_owned(), seconds)]));
        let usage = by_account.map(|by_account| BTreeMap::from([("ann".to_owned(), by_account)]));
        site.accounting.as_mut().unwrap().usage = usage;
        site.read_at = Timestamp::from_second(now - 100).unwrap();
    };
    report(&mut lab.site, Some(500.0));
    let reported = format!("JobIDRaw=1 Start={} End={}", now - 350, now - 100);
    lab.import(&[&reported]).await;
    assert_eq!(total(lab.usage_of_ann().await), 500.0);

    // A head adds 40 seconds, and moves everything to another account.
    let mut usage = lab.usage_of_ann().await;
    usage.by_account = BTreeMap::from([("arts".to_owned(), 540.0)]);
    let mut transaction = lab.store.begin().await.unwrap();
    let saved = transaction.save_record(Table::UserUsage, "ann", Some(&usage));
    saved.await.unwrap();
    transaction.commit().await.unwrap();

    // Without slurmctld, only the 50 seconds since its last report are new.
    report(&mut lab.site, None);
    let later = format!("JobIDRaw=2 Start={} End={}", now - 200, now - 50);
    lab.import(&[&reported, &later]).await;
    assert_eq!(total(lab.usage_of_ann().await), 640.0);

    report(&mut lab.site, Some(800.0));
    lab.import(&[&reported, &later]).await;
    let usage = lab.usage_of_ann().await;
    let year = usage
        .hours
        .first()
        .map(|(_, periods)| periods[3])
        .unwrap_or_default();
    if year.since.as_second() <= now - 350 {
        assert_eq!(year.cpu_s, 800.0);
    }
    assert_eq!(total(usage), 840.0);
}

#[tokio::test]
async fn a_database_takes_only_one_cluster() {
    let lab = Lab::new().await;
    lab.import(&["JobIDRaw=1"]).await;
    let other = crate::check_cluster(
        &lab.store,
        &site("ClusterName=other"),
        std::path::Path::new("."),
    )
    .await;
    assert!(matches!(other, Err(Error::OtherCluster { .. })));
}
