//! Tests reading Slurm's files, and converting nodes, partitions and the site's settings.

use std::os::unix::fs::PermissionsExt;

use turno_model::text::error_chain;
use turno_slurm::hostlist;

use super::{converted, read_files, site};
use crate::slurm::controller::{Controller, parse_records};
use crate::{CONFIG_FILE, Commands, Error, convert};

const NODES: &str = "NodeName=n[1-4] CPUs=8 RealMemory=16000\n";

#[test]
fn includes_defaults_continued_lines_and_any_case_are_read() {
    let main = "clustername = Physics # the lab\r\nInclude %c-nodes.conf\n\
        INCLUDE /no/longer/here/more.conf\n\
        PartitionName=DEFAULT MaxTime=2-0 state=up\n\
        partitionname=short nodes=fast,\\\n\
        a1 \\ # the first\n   defaulttime=30 Default=yes\n\
        PartitionName=all Nodes=ALL MaxTime=INFINITE State=DRAIN\n";
    let nodes = "NodeName=DEFAULT Sockets=2 CoresPerSocket=4 ThreadsPerCore=2 RealMemory=64000\n\
        NodeName=a[1-2] MemSpecLimit=4000\n\
        NodeName=default RealMemory=128000 Feature=\"fast,ib\"\nNodeName=b[08-10] Procs=8\n";
    let files = [
        ("slurm.conf", main),
        ("physics-nodes.conf", nodes),
        ("more.conf", "NodeSet=fast Feature=fast"),
    ];
    let config = converted(&read_files(&files).unwrap()).config();

    assert_eq!(config.name, "physics");
    let [a1, _, b08, ..] = &config.nodes[..] else {
        panic!("{:?}", config.nodes);
    };
    assert_eq!((a1.cpus, a1.memory_mib), (16, 60_000));
    assert!(a1.cpu_layout.is_some() && a1.features.is_empty());
    assert_eq!((&*b08.name, b08.cpus, b08.memory_mib), ("b08", 8, 128_000));
    assert_eq!(b08.features, ["fast", "ib"]);

    let [short, all] = &config.partitions[..] else {
        panic!("{:?}", config.partitions);
    };
    assert_eq!(hostlist::fold(&short.nodes), "a1,b[08-10]");
    assert_eq!(short.max_time_s, Some(2 * 86_400));
    assert_eq!(short.default_time_s, Some(1800));
    assert!(short.default && !all.default);
    assert_eq!((all.nodes.len(), all.max_time_s), (5, None));
    assert_eq!(all.state.to_string(), "drain");
}

#[test]
fn a_mistake_is_refused_with_its_file_and_line() {
    for (text, expected) in [
        ("A=1\n{% for node in nodes %}", "slurm.conf:2: `{% for"),
        ("Include gone.conf", "slurm.conf:1: the included file"),
        ("Include slurm.conf", "does a file include itself?"),
        ("\nNodeName=a CPUs=many", "slurm.conf:2: CPUs=many is not"),
        ("NodeName=a[1-", "slurm.conf:1: a[1-: "),
        ("NodeName=a[1-2]\nNodeName=a2", "a2 is also defined at"),
        (
            "NodeName=a\nPartitionName=p Nodes=a MaxTime=soon",
            ":2: MaxTime=soon",
        ),
        ("# nothing", "it has no settings"),
    ] {
        let site = read_files(&[("slurm.conf", text)]);
        let error = site.and_then(|site| convert(&site, "/".as_ref())).err();
        let message = error_chain(&error.unwrap());
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn every_setting_is_named_in_the_report_and_no_password_is() {
    let settings = "SlurmctldPort=6817 AccountingStoragePass=hunter2 JobCompPass=hunter2 \
        JobSubmitPlugins=lua KillWait=45 MaxArraySize=5000 WaitTime=0 SettingOfTomorrow=7 \
        PriorityWeightTRES=cpu=5 SlurmdTimeout=0 TaskProlog=/etc/tp HealthCheckProgram=/bin/nhc \
        PreemptType=preempt/qos PreemptMode=CANCEL AccountingStorageEnforce=limits TmpFS=relative";
    let conf = format!(
        "{settings}\nNodeName=n1 Weight=5 Port=7000 Colour=red RealMemory=900\n\
         PartitionName=p Nodes=n1,gone Hidden=YES LLN=NO QOS=cap\nPartitionName=empty Nodes= State=UP\n\
         DownNodes=n1 Reason=\"bad fan\""
    );
    let files = [
        ("slurm.conf", &*conf),
        ("cgroup.conf", "ConstrainRAMSpace=no\nCgroupAutomount=yes"),
        ("topology.conf", "SwitchName=s0 Nodes=n1"),
    ];
    let conversion = converted(&read_files(&files).unwrap());
    let report = conversion.notes.report();

    for setting in settings.split_whitespace() {
        let (key, _) = setting.split_once('=').unwrap();
        assert!(report.contains(key), "{key} is not in {report}");
    }
    assert!(!report.contains("hunter2") && !report.contains("LLN"));
    assert_eq!(conversion.config().scheduling.kill_wait_s, 45);
    for (subject, words) in [
        ("SettingOfTomorrow=7", "no such setting"),
        ("JobSubmitPlugins=lua", "rules"),
        ("WaitTime=0", "These are off"),
        ("AccountingStorageEnforce=limits", "accounting"),
        ("Weight=5 (on n1)", "no weights"),
        ("Colour=red (on n1)", "no such setting"),
        ("Port of nodes", "over TLS"),
        ("Nodes=gone (partition p)", "No NodeName line"),
        ("Hidden=YES (partition p)", "every partition"),
        ("QOS=cap (partition p)", "were not read"),
        ("PartitionName=empty", "no nodes"),
        ("DownNodes=n1", "drain"),
        ("ConstrainRAMSpace=no", "exactly"),
        ("CgroupAutomount", "cgroups"),
        ("topology.conf", "feature"),
    ] {
        conversion.assert_note(subject, words);
    }
}

#[test]
fn gpus_get_their_models_from_either_file() {
    let conf = "NodeName=DEFAULT CPUs=8 RealMemory=8000\n\
        NodeName=a Gres=gpu:l40s:2,gpu:a100:1,nvme:400G,mps:200\n\
        NodeName=b Gres=gpu:3,lustre:no_consume:1\nNodeName=c Gres=gpu";
    let gres = "AutoDetect=rsmi\nNodeName=b Name=gpu Type=v100 File=/dev/nvidia[0-1]\n\
        NodeName=b Name=gpu Type=t4 File=/dev/nvidia2 Cores=0-3";
    let site = read_files(&[("slurm.conf", conf), ("gres.conf", gres)]).unwrap();
    let conversion = converted(&site);
    let nodes = conversion.config().nodes;

    assert_eq!(nodes[0].gpus, ["l40s", "l40s", "a100"]);
    assert_eq!(
        Vec::from_iter(&nodes[0].gres),
        [(&"nvme".into(), &(400 << 30))]
    );
    assert_eq!(nodes[1].gpus, ["v100", "v100", "t4"]);
    assert_eq!(nodes[2].gpus, [""]);
    conversion.assert_note("Gres=mps:200 (on a)", "whole GPUs");
    conversion.assert_note("no_consume", "feature");
    conversion.assert_note("AutoDetect=rsmi", "NVIDIA");
}

#[test]
fn a_nodes_shards_are_divided_among_its_gpus() {
    let conf = "NodeName=DEFAULT CPUs=8 RealMemory=8000\n\
        NodeName=a Gres=gpu:l40s:2,shard:l40s:16\nNodeName=b Gres=shard:12,gpu:2\n\
        NodeName=c Gres=gpu:1,shard:1K\nNodeName=d Gres=shard:4";
    let gres = "NodeName=a Name=shard Count=16 File=/dev/nvidia[0-1]\n\
        NodeName=b Name=shard Count=12 File=/dev/nvidia0";
    let site = read_files(&[("slurm.conf", conf), ("gres.conf", gres)]).unwrap();
    let conversion = converted(&site);
    let nodes = conversion.config().nodes;

    let shards = Vec::from_iter(nodes.iter().map(|node| node.gpu_shards));
    assert_eq!(shards, [8, 6, 100, 0]);
    assert!(nodes.iter().all(|node| node.gres.is_empty()));
    conversion.assert_note("Gres=shard:12 (on b)", "the same number of shards");
    conversion.assert_note("Gres=shard:1024 (on c)", "at most 100");
    conversion.assert_note("Gres=shard:4 (on d)", "have none");
}

#[test]
fn tiers_outweigh_other_points_and_decide_preemption() {
    let conversion = converted(&site(&format!(
        "{NODES}NodeName=g1 CPUs=8 RealMemory=8000 Gres=gpu:A100:4\n\
         PriorityType=priority/multifactor PriorityWeightFairshare=5000 PriorityWeightAge=100\n\
         PriorityDecayHalfLife=14-0 PreemptType=preempt/partition_prio PreemptMode=REQUEUE\n\
         PartitionName=scavenge Nodes=n[1-4] PriorityTier=1 GraceTime=120\n\
         PartitionName=main Nodes=n[1-2] PriorityTier=50 Default=YES \
         TRESBillingWeights=\"CPU=2.0,Mem=0.25G\"\n\
         PartitionName=gpu Nodes=g1 PriorityTier=10 TRESBillingWeights=CPU=1,GRES/gpu=30"
    )));
    let config = conversion.config();
    let partitions = config.partitions.iter();
    let ranks: Vec<_> = partitions
        .map(|one| (one.priority, one.preemptible))
        .collect();
    assert_eq!(ranks, [(0, true), (2, false), (1, false)]);

    let settings = config.scheduling;
    assert_eq!(
        (settings.weights.fairshare, settings.weights.qos),
        (5000, 0)
    );
    assert!(settings.weights.partition / 2 > 5100);
    assert_eq!(settings.half_life_s, 14 * 86_400);
    assert_eq!(settings.preempt_grace_s, 120);
    let billing = settings.billing;
    assert_eq!(
        (billing.cpu, billing.memory_gib, billing.gpu),
        (2.0, 0.25, 0.0)
    );
    assert_eq!(billing.gpu_models["a100"], 30.0);
    conversion.assert_note("CPU=1 (partition gpu)", "one [billing]");
}

#[test]
fn a_partition_without_billing_weights_bills_only_cpus_or_is_reported() {
    let conversion = converted(&site(&format!(
        "{NODES}NodeName=g1 CPUs=8 RealMemory=8000 Gres=gpu:A100:4\n\
         PartitionName=gpu Nodes=g1 TRESBillingWeights=Mem=0.25G,GRES/gpu=8\n\
         PartitionName=main Nodes=n[1-4] Default=YES\n\
         PartitionName=all Nodes=ALL"
    )));
    let billing = conversion.config().scheduling.billing;
    assert_eq!((billing.cpu, billing.memory_gib), (1.0, 0.0));
    assert_eq!(billing.gpu_models["a100"], 8.0);
    conversion.assert_note("Mem=0.25G (partition gpu)", "one [billing]");
    conversion.assert_note("GRES/gpu=8 (partition gpu)", "cpu weighs 1");
    conversion.assert_note("(none) (partition all)", "weighs 8");
}

#[test]
fn several_prologs_become_one_script_that_runs_them_as_slurm_does() {
    let directory = tempfile::tempdir().unwrap();
    let path = |name: &str| directory.path().join(name);
    for (name, code) in [("a1", 0), ("a2", 0), ("b", 3), ("c", 0)] {
        std::fs::write(path(name), format!("#!/bin/sh\necho {name}; exit {code}")).unwrap();
        std::fs::set_permissions(path(name), PermissionsExt::from_mode(0o755)).unwrap();
    }
    let prologs =
        ["a*", "none*", "b", "c"].map(|name| format!("Prolog={}\n", path(name).display()));
    let conversion = converted(&site(&format!("{NODES}{}Epilog=/e", prologs.concat())));

    let toml = conversion.text_of(CONFIG_FILE);
    assert!(
        toml.contains("prolog = \"/etc/turno/prolog\"\nepilog = \"/e\""),
        "{toml}"
    );
    let mut bash = std::process::Command::new("bash");
    let output = bash
        .args(["-c", conversion.text_of("prolog")])
        .output()
        .unwrap();
    assert_eq!(output.stdout, b"a2\na1\nb\n");
    assert_eq!(output.status.code(), Some(3));
}

/// The records have the fields that Slurm 23.02 to 24.11 print.
#[test]
fn changes_made_with_scontrol_count_except_for_closing_nodes_and_partitions() {
    let nodes = "NodeName=n1 CoresPerSocket=4  CPUTot=8 AvailableFeatures=new Gres=gpu:h100:2(S:0,1) \
        OS=Linux 6.1 #1 SMP RealMemory=16000 State=IDLE+DRAIN Reason=moved CPUTot=1 [root@1700000000]\n\
        NodeName=dyn1 CPUTot=2 AvailableFeatures=(null) RealMemory=4000 State=IDLE+DYNAMIC_NORM";
    let partitions = "PartitionName=p AllowGroups=staff DenyAccounts=guests AllowQos=ALL AllocNodes=ALL \
        Default=YES QoS=N/A DefaultTime=NONE DisableRootJobs=NO ExclusiveUser=NO ExclusiveTopo=NO \
        GraceTime=0 Hidden=NO MaxNodes=2 MaxTime=12:00:00 MinNodes=1 LLN=NO MaxCPUsPerNode=UNLIMITED \
        MaxCPUsPerSocket=UNLIMITED NodeSets=ALL Nodes=n[1-4],dyn1 PriorityJobFactor=1 PriorityTier=1 \
        RootOnly=NO ReqResv=NO OverSubscribe=NO OverTimeLimit=NONE PreemptMode=OFF State=DOWN \
        TotalCPUs=34 TotalNodes=5 SelectTypeParameters=NONE JobDefaults=DefCpuPerGPU=4,DefMemPerGPU=2048 \
        DefMemPerCPU=500 MaxMemPerNode=UNLIMITED TRES=cpu=34,mem=68000M,node=5,billing=34";
    let reservations = "ReservationName=class StartTime=4000000000 EndTime=4000003600 Duration=01:00:00 \
        Nodes=n[1-2] Flags=WEEKLY,SPEC_NODES,FLEX TRES=cpu=4 Users=(null) Groups=students\n\
        ReservationName=most StartTime=4000000000 EndTime=4000003600 Nodes=n3 Users=-ann";
    let mut site = site(&format!(
        "{NODES}PartitionName=p Nodes=ALL MaxTime=60 AllowAccounts=a"
    ));
    site.controller = Some(Controller {
        nodes: parse_records(nodes, "NodeName"),
        partitions: parse_records(partitions, "PartitionName"),
        reservations: parse_records(reservations, "ReservationName"),
        ..Controller::default()
    });
    let conversion = converted(&site);

    let expected = "[[partition]]\nname = \"p\"\nnodes = \"dyn1,n[1-4]\"\nmax_time = \"12:00:00\"\n\
        max_nodes = 2\ndefault_cpus_per_gpu = 4\ndefault_memory_per_gpu = \"2G\"\n\
        default_memory_per_cpu = \"500M\"\nallow_groups = [\"staff\"]\n\
        deny_accounts = [\"guests\"]\ndefault = true\n";
    let toml = conversion.text_of(CONFIG_FILE);
    assert!(toml.ends_with(expected), "{toml}");
    let n1 = &conversion.config().nodes[1];
    assert_eq!((n1.cpus, n1.gpus.len(), &*n1.features[0]), (8, 2, "new"));
    conversion.assert_note(
        "Reason=moved CPUTot=1 (on n1)",
        "drain it in Slurm to move it",
    );
    conversion.assert_note("State=DOWN (partition p)", "set with scontrol");
    assert_eq!(
        conversion.notes.report().matches("(partition p)").count(),
        1
    );

    let [class] = &conversion.reservations.as_ref().unwrap()[..] else {
        panic!("{:?}", conversion.reservations);
    };
    assert_eq!((class.repeat_days, class.cpus_per_node), (Some(7), Some(2)));
    assert_eq!(class.groups, ["students"]);
    conversion.assert_note("Flags=FLEX", "fixed nodes");
    conversion.assert_note("reservation most", "may not use it");
}

#[test]
fn turnos_own_commands_are_not_taken_for_slurms() {
    let directory = tempfile::tempdir().unwrap();
    let find = || Commands::find(directory.path().as_os_str()).err();
    assert!(matches!(find(), Some(Error::CommandMissing("scontrol"))));

    std::fs::write(directory.path().join("turno"), "").unwrap();
    std::os::unix::fs::symlink("turno", directory.path().join("scontrol")).unwrap();
    assert!(matches!(find(), Some(Error::OnlyTurnosCommand("scontrol"))));
}
