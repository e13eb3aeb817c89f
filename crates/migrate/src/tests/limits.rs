//! Tests the conversion of accounts and QOS, by asking turno's policy which limit a job gets.

use std::sync::Arc;

use jiff::Timestamp;
use turno_model::people::{AccessStatus, Person};
use turno_model::policy::{Measure, PolicyFiles};
use turno_policy::{PolicySnapshot, Subject};
use turno_slurm::values;

use super::{converted, site};
use crate::Conversion;
use crate::slurm::accounting::{Accounting, Association, Qos, SlurmUser};
use crate::slurm::settings::Settings;

const CONF: &str = "AccountingStorageEnforce=limits,qos\nNodeName=n1 CPUs=8 RealMemory=8000\n\
    PartitionName=main Nodes=n1 Default=YES\nPartitionName=wide Nodes=n1 QOS=wide";

/// Converts a site from lines like `Account=a Parent=root`, `Account=a User=u` and `Name=QOS`.
fn convert_lines(lines: &[&str]) -> Conversion {
    let mut accounting = Accounting::default();
    for line in lines {
        let mut settings = Settings::parse(line).unwrap();
        let mut take = |key| settings.take(key).unwrap_or_default();
        let name = take("Name");
        if !name.is_empty() {
            accounting.qos.push(Qos { name, settings });
            continue;
        }
        let association = Association {
            account: take("Account"),
            user: take("User"),
            partition: take("Partition"),
            parent: take("Parent"),
            shares: match take("Shares").as_str() {
                "parent" => None,
                shares => Some(shares.parse().unwrap_or(1)),
            },
            qos: values::owned_items(&(take("QOS") + ",normal")),
            default_qos: take("DefaultQOS"),
            limits: Settings::default(),
        };
        if !take("IsDefault").is_empty() {
            accounting.users.push(SlurmUser {
                name: association.user.clone(),
                default_account: association.account.clone(),
                ..SlurmUser::default()
            });
        }
        accounting.associations.push(Association {
            limits: settings,
            ..association
        });
    }
    let mut site = site(CONF);
    site.accounting = Some(accounting);
    converted(&site)
}

/// Returns the lowest limit on a job, which is given as `USER ACCOUNT QOS PARTITION`.
fn limit(conversion: &Conversion, job: &str, measure: Measure, together: bool) -> Option<u64> {
    let policy = conversion.text_of("policy/policy.toml").to_owned();
    let files = PolicyFiles::from([("policy.toml".to_owned(), policy)]);
    let snapshot = PolicySnapshot {
        policy: Arc::new(turno_policy::file::parse(&files).unwrap()),
        scheduling: Arc::new(conversion.config().scheduling),
        ..PolicySnapshot::default()
    };
    let words: Vec<_> = job.split(' ').collect();
    let member = conversion.members.iter().find(|one| one.name == words[0]);
    let person = Person {
        status: AccessStatus::Registered,
        profile: member.unwrap().profile.clone(),
        ..Person::default()
    };
    let subject = Subject {
        person: Some(&person),
        account: Some(words[1]),
        qos: Some(words[2]),
        partition: Some(words[3]),
    };
    let rules = snapshot.rules_for(subject, Timestamp::UNIX_EPOCH);
    let rules = rules.filter(|rule| rule.together == together);
    rules
        .filter_map(|rule| rule.max.get(&measure).copied())
        .min()
}

#[test]
fn the_limit_that_slurm_would_choose_is_the_one_that_counts() {
    let conversion = convert_lines(&[
        "Account=root MaxJobs=4 MaxWall=01:00:00",
        "Account=science Parent=root GrpTRES=cpu=100,node=3",
        "Account=optics Parent=science MaxJobs=10",
        "Account=fluids Parent=science MaxJobs=2",
        "Account=arts Parent=root",
        "Account=optics User=ann",
        "Account=fluids User=bob MaxJobs=50 GrpTRES=gres/gpu=1",
        "Account=arts User=bob",
        "Account=arts User=cy",
        "Account=arts User=di Partition=main MaxJobs=1",
        "Name=long MaxWall=7-00:00:00 MaxTRES=cpu=2,mem=10G",
        "Name=any Flags=OverPartQOS MaxTRES=cpu=128",
        "Name=wide MaxTRES=cpu=64 MaxJobsPU=20",
    ]);
    for (job, measure, expected) in [
        ("cy arts normal main", Measure::RunningJobs, Some(4)),
        ("ann optics normal main", Measure::RunningJobs, Some(10)),
        ("bob fluids normal main", Measure::RunningJobs, Some(50)),
        ("bob arts normal main", Measure::RunningJobs, Some(4)),
        ("di arts normal main", Measure::RunningJobs, Some(1)),
        ("cy arts normal wide", Measure::RunningJobs, Some(20)),
        ("bob fluids normal main", Measure::RunningGpus, Some(1)),
        ("bob arts normal main", Measure::RunningGpus, None),
        ("cy arts normal main", Measure::JobTime, Some(3600)),
        ("cy arts long main", Measure::JobTime, Some(7 * 86_400)),
        ("cy arts long main", Measure::JobMemory, Some(10_240)),
        ("cy arts long main", Measure::JobCpus, Some(2)),
        ("cy arts long wide", Measure::JobCpus, Some(64)),
        ("cy arts any wide", Measure::JobCpus, Some(128)),
        ("cy arts normal main", Measure::JobCpus, None),
    ] {
        assert_eq!(
            limit(&conversion, job, measure, false),
            expected,
            "{job} {measure}"
        );
    }

    let shared_cpus = |job| limit(&conversion, job, Measure::RunningCpus, true);
    assert_eq!(shared_cpus("ann optics normal main"), Some(100));
    assert_eq!(shared_cpus("cy arts normal main"), None);
    conversion.assert_note("GrpTRES=node=3 (account science)", "the nodes of one job");
    assert!(
        conversion
            .text_of("policy/policy.toml")
            .contains("requires = [\"registration\"]")
    );
}

#[test]
fn a_default_qos_limits_the_jobs_that_ask_for_none() {
    let conversion = convert_lines(&[
        "Account=root",
        "Account=class Parent=root DefaultQOS=small QOS=small GrpTRESMins=cpu=6000",
        "Account=staff Parent=root",
        "Account=class User=ann DefaultQOS=small QOS=small",
        "Account=staff User=bob",
        "Account=staff User=cy DefaultQOS=small QOS=small",
        "Name=small MaxTRESPU=cpu=4 MaxJobsPA=9 MinTRES=cpu=2 UsageFactor=1.000000",
    ]);
    let cpus = |job| limit(&conversion, job, Measure::RunningCpus, false);
    assert_eq!(cpus("ann class normal main"), Some(4));
    assert_eq!(cpus("bob staff normal main"), None);
    assert_eq!(cpus("cy staff small main"), Some(4));
    let shared = |measure| limit(&conversion, "ann class normal main", measure, true);
    assert_eq!(shared(Measure::RunningJobs), Some(9));
    assert_eq!(shared(Measure::CpuHours), Some(100));

    let small = &conversion.config().scheduling.qos[0];
    assert_eq!(
        (&*small.accounts, &*small.users),
        (&["class".to_owned()][..], &["cy".to_owned()][..])
    );
    conversion.assert_note("DefaultQOS=small (user cy in staff)", "SBATCH_QOS");
    conversion.assert_note("MinTRES=cpu=2 (QOS small)", "no such limit");
    conversion.assert_note("GrpTRESMins=cpu=6000", "calendar week");
    assert_eq!(conversion.notes.about("UsageFactor"), None);
}

#[test]
fn accounts_are_ordered_so_that_users_keep_their_defaults() {
    let conversion = convert_lines(&[
        "Account=root",
        "Account=a Parent=root Shares=parent",
        "Account=b Parent=root Shares=7",
        "Account=c Parent=b",
        "Account=no+good Parent=root",
        "Account=a User=ann Shares=3",
        "Account=c User=ann IsDefault=1",
        "Account=a User=bob",
        "Account=root User=cy Shares=5",
        "Account=b User=di",
        "Account=c User=di IsDefault=1",
    ]);
    let settings = conversion.config().scheduling;
    let default_of = |user| &*settings.accounts_of(user).next().unwrap().name;
    assert_eq!([default_of("ann"), default_of("di")], ["c", "b"]);
    conversion.assert_note("DefaultAccount=c (user di, now b)", "must give --account");
    assert_eq!(conversion.notes.about("user ann, now"), None);

    let a = settings.account("a").unwrap();
    assert_eq!((a.shares, a.users["ann"]), (4, 3));
    assert_eq!(conversion.members[2].shares, Some(5));
    conversion.assert_note("account no+good", "another name");
}
