//! Explains each setting that no other part has converted.
//!
//! A setting that these tables do not know, as from a later Slurm, is reported too.

use turno_slurm::values;

use super::Converter;
use crate::Notes;
use crate::slurm::settings::{is_one_of, is_yes};

pub const NETWORK: &str = "These connect and authenticate Slurm's daemons. turno's nodes connect \
    to the head over TLS, once they have joined with `turno node add`.";
pub const NODE_STATE: &str = "A node takes jobs in turno once its worker has joined, so you can \
    drain it in Slurm to move it. Leave a broken one out, or drain it in turno too with `scontrol \
    update NodeName=NAME State=DRAIN Reason=TEXT`.";
const UNKNOWN: &str = "turno has no such setting. Look it up in Slurm's manual, and check whether \
    your users depend on it.";
const CONFINEMENT: &str = "These choose how Slurm starts, confines and measures jobs. turno always \
    limits a job's CPUs, memory and GPUs with cgroups, and measures what it uses.";
const POWER: &str = "turno does not power nodes on or off, or reboot them. Keep them running.";
const MEMORY_LIMIT: &str = "turno has no limit on memory for each CPU or node. A rule in the \
    policy can limit a whole job with `max.job_memory`.";
const DEFAULT_MEMORY: &str = "turno's default memory is for each CPU or GPU. Set \
    `default_memory_per_cpu`.";
const OVER_TIME: &str = "turno stops a job at its time limit, and kills it after `kill_wait`.";
const ROOT_JOBS: &str = "root may always submit jobs in turno.";
const CPU_BINDING: &str = "turno pins each job to its CPUs, and `srun --cpu-bind` binds its tasks.";
const SELECTION: &str = "turno always gives out single CPUs and counts memory. A job that needs \
    whole nodes asks with --exclusive, and one that needs whole cores with --threads-per-core.";

/// Names of settings, separated by spaces, with the explanation that they share. A name that ends
/// in `*` stands for all that begin so.
type Explanations = [(&'static str, &'static str)];

/// The settings that only concern how Slurm works inside.
const NOT_NEEDED: &Explanations = &[
    (
        "Auth* CryptoType CredType JobCredential* CommunicationParameters ControlAddr \
         ControlMachine SlurmctldAddr SlurmctldHost SlurmctldPort SlurmdPort SrunPortRange \
         SchedulerPort SchedulerAuth MessageTimeout TCPTimeout TreeWidth RoutePlugin EioTimeout \
         KeepAliveTime SlurmctldTimeout EpilogMsgTime TLS* Cert* HashPlugin HttpParserType \
         UrlParserType DataParserParameters",
        NETWORK,
    ),
    (
        "SlurmUser SlurmdUser StateSaveLocation SlurmdSpoolDir SlurmctldPidFile SlurmdPidFile \
         PluginDir SlurmctldParameters SlurmdParameters SlurmctldPlugstack ReconfigFlags \
         SlurmctldDebug SlurmdDebug SlurmctldLogFile SlurmdLogFile SlurmctldSyslogDebug \
         SlurmdSyslogDebug SlurmSchedLog* DebugFlags LogTimeFormat CacheGroups GroupUpdate* \
         FastSchedule MaxNodeCount",
        "These say how Slurm's daemons run and log. turno keeps its files in its state directory, \
         and logs to standard error.",
    ),
    (
        "AccountingStorage* AccountingStore* DefaultStorage* MaxDBDMsgs MinJobAge FirstJobId \
         MaxJobId",
        "These say how Slurm stores jobs. turno's head keeps every job in its own database.",
    ),
    (
        "ProctrackType TaskPlugin JobAcctGather* LaunchType LaunchParameters CoreSpecPlugin \
         GresTypes PrEp* PrologFlags BatchStartTimeout GetEnvTimeout CompleteWait \
         UnkillableStepTimeout InteractiveStepOptions SallocDefaultCommand MemLimitEnforce Bcast* \
         Sbcast* MpiDefault MpiParams X11Parameters",
        CONFINEMENT,
    ),
];

/// The settings that change what users or admins see, and that turno does not have.
const NOT_CARRIED: &Explanations = &[
    (
        "AccountingStorageEnforce",
        "Slurm's accounting was not read, so turno has none of the users and limits to enforce.",
    ),
    (
        "BackupAddr BackupController SlurmctldPrimary*",
        "turno's standby head needs PostgreSQL. Set `database` and `heads`.",
    ),
    (
        "JobSubmitPlugins CliFilter*",
        "turno runs no code of the site at submission. Write what the plugin checks as rules in \
         policy/policy.toml, and its defaults as settings of the partitions.",
    ),
    (
        "PlugStackConfig",
        "turno loads no SPANK plugins, so the options that they add are refused.",
    ),
    (
        "PrologSlurmctld EpilogSlurmctld ResvProlog ResvEpilog JobComp*",
        "The head runs no script or plugin for a job or a reservation. A [[webhook]] can tell a \
         service when jobs start and end.",
    ),
    (
        "TaskProlog TaskEpilog SrunProlog SrunEpilog",
        "turno has no such script for the whole site. Move its work to the `prolog` or `epilog` in \
         [worker], or its variables to the users' login scripts.",
    ),
    (
        "HealthCheck*",
        "With `health_check` and `health_check_period` in [worker], turno checks every node, \
         whatever its state. Slurm runs no check without both a program and an interval.",
    ),
    (
        "PrologTimeout EpilogTimeout",
        "Set `script_time_limit` in [worker], which is for all site scripts.",
    ),
    (
        "UnkillableStepProgram",
        "turno drains a node on which a process cannot be killed, and opens a ticket.",
    ),
    (
        "MailProg",
        "turno writes its own email. Set `smtp` and `from` in [mail], or it reaches nobody.",
    ),
    (
        "Suspend* Resume* RebootProgram Power* NodeFeaturesPlugins",
        POWER,
    ),
    (
        "CpuFreq* GpuFreqDef AcctGather* ExtSensors*",
        "turno sets no clock frequencies, and measures no energy or network traffic.",
    ),
    (
        "Topology* Switch*",
        "turno places jobs without regard to the network. Give the nodes of each switch a \
         feature, which jobs can ask for with --constraint.",
    ),
    ("SelectType SelectTypeParameters", SELECTION),
    ("TaskPluginParam AllowSpecResourcesUsage", CPU_BINDING),
    ("MaxMemPerCPU MaxMemPerNode VSizeFactor", MEMORY_LIMIT),
    ("DefMemPerNode", DEFAULT_MEMORY),
    ("OverTimeLimit ResvOverRun", OVER_TIME),
    ("DisableRootJobs", ROOT_JOBS),
    (
        "SchedulerParameters SchedulerRootFilter",
        "These tune Slurm's scheduler. turno's has only the settings in [scheduler].",
    ),
    (
        "Preempt* SchedulerTimeSlice",
        "turno preempts by partition, and does not share CPUs in time slices. Put the jobs that \
         may be stopped in a partition with `preemptible = true`.",
    ),
    (
        "Priority* FairShareDampeningFactor",
        "turno ranks users by Fair Tree, and adds points for age, size, partition and QOS. \
         [priority] has their weights, and `sprio` shows the result.",
    ),
    (
        "MaxArraySize MaxJobCount MaxStepCount MaxTasksPerNode MaxBatchRequeue",
        "turno's built-in limits apply, which its manual lists. A rule in the policy can limit \
         waiting jobs with `max.queued`.",
    ),
    (
        "EnforcePartLimits",
        "turno always refuses a job that none of its partitions could run.",
    ),
    (
        "ReturnToService",
        "A node always returns to service when its worker connects again, unless it is drained.",
    ),
    (
        "PrivateData MCS*",
        "Every user sees each job's name, owner and resources in turno. Only the owner and the \
         staff see its script, its paths and its output.",
    ),
    (
        "JobRequeue JobFileAppend KillOnBadExit WaitTime DependencyParameters",
        "turno has no such default for the site. Each job can ask with --no-requeue, --open-mode, \
         --kill-on-bad-exit, --wait or --kill-on-invalid-dep.",
    ),
    (
        "RequeueExit RequeueExitHold",
        "turno requeues no job for its exit code. A script can run `scontrol requeue`.",
    ),
    (
        "InactiveLimit",
        "turno has no such limit. It writes to the owner of a job whose srun or salloc is gone.",
    ),
    (
        "Propagate*",
        "A job gets its submitter's limits on the stack, core files and open files, and no others.",
    ),
    (
        "UsePAM",
        "turno opens no PAM session for a job. Its manual shows how to keep users from logging in \
         to nodes.",
    ),
    (
        "BurstBuffer* Checkpoint* JobCheckpointDir Federation* ScronParameters TrackWCKey Layouts",
        "turno has no burst buffers, checkpoints, federations, scrontab or WCKeys.",
    ),
];

/// The values with which a setting does nothing, or what turno does anyway.
const HARMLESS: &Explanations = &[
    (
        "InactiveLimit WaitTime OverTimeLimit ResvOverRun VSizeFactor KillOnBadExit JobFileAppend \
         MaxMemPerCPU MaxMemPerNode DefMemPerNode PropagatePrioProcess UsePAM DisableRootJobs \
         TrackWCKey PriorityFavorSmall PriorityWeightAssoc HealthCheckInterval \
         AllowSpecResourcesUsage",
        "0 NO",
    ),
    ("JobRequeue FairShareDampeningFactor", "1"),
    ("ReturnToService", "2"),
    ("EnforcePartLimits", "ANY YES"),
    ("PreemptMode", "OFF"),
    ("PriorityFlags", "FAIR_TREE"),
    ("SuspendTime", "-1 INFINITE"),
    ("SelectType", "select/cons_res select/cons_tres"),
    ("SelectTypeParameters", "CR_CPU_Memory"),
];

const OF_PARTITION: &Explanations = &[
    ("MaxMemPerCPU MaxMemPerNode", MEMORY_LIMIT),
    ("DefMemPerNode", DEFAULT_MEMORY),
    ("OverTimeLimit", OVER_TIME),
    ("DisableRootJobs", ROOT_JOBS),
    ("CpuBind", CPU_BINDING),
    ("Suspend* Resume* PowerDownOnIdle", POWER),
    ("SelectTypeParameters OverSubscribe Exclusive*", SELECTION),
    (
        "MinNodes MaxCPUsPer*",
        "turno has no such limit. A rule in the policy can limit a partition's jobs with \
         `max.job_cpus`, or all of them together with `max.running_cpus`.",
    ),
    ("Hidden", "Every user sees every partition in turno."),
    (
        "AllocNodes",
        "A job can be submitted from any machine that has joined.",
    ),
    (
        "Alternate",
        "turno refuses jobs for a closed partition, and sends them nowhere else.",
    ),
    (
        "LLN",
        "turno chooses the nodes itself. A job can ask for --spread-job.",
    ),
    (
        "ReqResv",
        "turno cannot require a reservation. Limit the partition with `allow_accounts` or \
         `allow_groups`.",
    ),
];

const OF_NODE: &Explanations = &[
    ("State Reason", NODE_STATE),
    ("CpuBind RestrictedCoresPerGPU", CPU_BINDING),
    (
        "Weight",
        "turno has no weights for nodes. Put scarce nodes in a partition of their own.",
    ),
    (
        "TmpDisk",
        "The worker measures the free space of `scratch` in [worker], and --tmp reserves from it.",
    ),
];

/// The other files of a Slurm site that change how it behaves.
const OF_FILE: &Explanations = &[
    (
        "topology.conf topology.yaml",
        "turno places jobs without regard to the network. Give the nodes of each switch a \
         feature, which jobs can ask for with --constraint.",
    ),
    (
        "plugstack.conf",
        "turno loads no SPANK plugins, so the options that they add are refused.",
    ),
    (
        "job_container.conf namespace.yaml",
        "Set `scratch` in [worker] to its BasePath. `private_tmp` gives each job its own /tmp.",
    ),
    (
        "acct_gather.conf burst_buffer.conf helpers.conf mpi.conf oci.conf",
        "It configures a plugin of Slurm, which turno does not load.",
    ),
];

fn look_up(table: &Explanations, key: &str) -> Option<&'static str> {
    let key = key.to_lowercase();
    let matches = |name: &str| match name.to_lowercase().strip_suffix('*') {
        Some(start) => key.starts_with(start),
        None => name.eq_ignore_ascii_case(&key),
    };
    let found = table
        .iter()
        .find(|(names, _)| names.split_whitespace().any(matches));
    found.map(|(_, explanation)| *explanation)
}

/// Returns whether a setting of `slurm.conf` is off, or asks for what turno does anyway.
fn is_harmless(key: &str, value: &str) -> bool {
    let values = look_up(HARMLESS, key).unwrap_or_default();
    let plugin = value.rsplit('/').next().unwrap_or(value);
    is_one_of(plugin, &["", "none"]) || is_one_of(value, &Vec::from_iter(values.split(' ')))
}

/// Reports the remaining settings of `slurm.conf`, and the site's other files.
pub fn explain_site(converter: &mut Converter) {
    let Converter {
        site,
        remaining,
        notes,
    } = converter;
    let controllers = remaining.clone().take_all("SlurmctldHost");
    if controllers.len() > 1 {
        let explanation = look_up(NOT_CARRIED, "BackupController").unwrap_or(UNKNOWN);
        notes.not_carried("a second SlurmctldHost", explanation);
    }
    for (key, value) in remaining.effective() {
        explain_setting(key, value, notes);
    }

    for section in &site.conf.down_nodes {
        notes.not_carried(format!("DownNodes={}", section.name), NODE_STATE);
    }
    for section in &site.conf.front_ends {
        let explanation = "turno has no front ends. Each node runs its own worker.";
        notes.not_carried(format!("FrontendName={}", section.name), explanation);
    }
    for (key, value) in site.cgroup.effective() {
        explain_cgroup_setting(key, value, notes);
    }
    for name in &site.other_files {
        if let Some(explanation) = look_up(OF_FILE, name) {
            notes.not_carried(format!("the file {name}"), explanation);
        }
    }
    explain_sources(converter);
}

fn explain_setting(key: &str, value: &str, notes: &mut Notes) {
    let loss = look_up(NOT_CARRIED, key);
    if let Some(explanation) = look_up(NOT_NEEDED, key).filter(|_| loss.is_none()) {
        return notes.not_needed(key, explanation);
    }
    // These may hold a password, and anyone can read the report.
    let is_secret = ["pass", "jobcomp"]
        .iter()
        .any(|part| key.to_lowercase().contains(part));
    let subject = if is_secret {
        key.to_owned()
    } else {
        format!("{key}={value}")
    };
    if is_harmless(key, value) {
        notes.not_needed(subject, "These are off, or ask for what turno does anyway.");
    } else {
        notes.not_carried(subject, loss.unwrap_or(UNKNOWN));
    }
}

/// Says what is missing because a daemon was not asked, or did not answer.
fn explain_sources(converter: &mut Converter) {
    let site = converter.site;
    let notes = &mut converter.notes;
    if !site.is_live {
        notes.not_carried(
            "accounts, users, QOS, reservations and history",
            "Only files were read. Run this without --conf on a machine of the Slurm cluster.",
        );
        return;
    }
    if site.controller.is_none() {
        notes.not_carried(
            "reservations, and changes that were made with scontrol",
            "slurmctld does not answer. If it had any, start it and run this again.",
        );
    }
    if site.accounting.is_none() {
        notes.not_carried(
            "accounts, users, QOS and history",
            "This Slurm has no slurmdbd, so it keeps none that sacct could show.",
        );
    }
}

fn explain_cgroup_setting(key: &str, value: &str, notes: &mut Notes) {
    const CONSTRAINTS: [&str; 3] = ["ConstrainCores", "ConstrainRAMSpace", "ConstrainDevices"];
    let is_looser = (is_one_of(key, &CONSTRAINTS) && !is_yes(value))
        || (is_one_of(key, &["AllowedRAMSpace"]) && value != "100")
        || (is_one_of(key, &["AllowedSwapSpace"]) && value != "0");
    if is_looser {
        notes.not_carried(
            format!("{key}={value} (cgroup.conf)"),
            "turno keeps every job to exactly the CPUs, GPUs and memory that it asked for, and \
             counts swap as memory. Tell users whose jobs take more.",
        );
    } else {
        notes.not_needed(format!("{key} (cgroup.conf)"), CONFINEMENT);
    }
}

/// Reports one setting of `gres.conf`, unless the conversion of nodes uses it.
pub fn explain_gres_setting(key: &str, value: &str, notes: &mut Notes) {
    let is_other_maker =
        is_one_of(key, &["AutoDetect"]) && !is_one_of(value, &["nvml", "nvidia", "off"]);
    let is_other_device =
        is_one_of(key, &["File", "MultipleFiles"]) && !value.starts_with("/dev/nvidia");
    if is_other_maker || is_other_device {
        notes.not_carried(
            format!("{key}={value} (gres.conf)"),
            "turno finds NVIDIA GPUs through NVML, and controls access to no other device. A node \
             takes no GPU jobs until its worker finds the GPUs that turno.toml lists.",
        );
    } else if !is_one_of(key, &["NodeName", "Name", "Type", "Count"]) {
        notes.not_needed(
            format!("{key} (gres.conf)"),
            "These describe the GPUs, which turno's worker finds by itself.",
        );
    }
}

/// Explains a remaining setting of a partition, unless it has Slurm's default.
pub fn of_partition(key: &str, value: &str) -> Option<&'static str> {
    const DEFAULTS: [&str; 8] = [
        "",
        "NO",
        "NONE",
        "ALL",
        "UNLIMITED",
        "INFINITE",
        "0",
        "GLOBAL",
    ];
    let is_one_node = is_one_of(key, &["MinNodes"]) && value == "1";
    if is_one_node || is_one_of(value, &DEFAULTS) {
        return None;
    }
    Some(look_up(OF_PARTITION, key).unwrap_or(UNKNOWN))
}

/// Explains a remaining setting of a node, unless it has Slurm's default.
pub fn of_node(key: &str, value: &str) -> Option<&'static str> {
    let defaults = match key.to_lowercase().as_str() {
        "state" => "UNKNOWN,IDLE,UP",
        "weight" => "1",
        _ => "0",
    };
    if value.is_empty() || is_one_of(value, &Vec::from_iter(values::items(defaults))) {
        return None;
    }
    Some(look_up(OF_NODE, key).unwrap_or(UNKNOWN))
}
