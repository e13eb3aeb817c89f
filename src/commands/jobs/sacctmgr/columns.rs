//! The columns of `sacctmgr`, each with the key of its value in a record.

use turno_slurm::sacct_table::{Column, column};

/// The columns. Those with an empty key are settings that turno does not have, so their cells are
/// empty. The order matters: an abbreviated name means its first match.
pub static COLUMNS: &[Column<&str>] = &[
    column("User", 10, "user"),
    column("Account|Acct", 10, "account"),
    column("Def Acct|DefaultAccount", 10, "default_account"),
    column("Partition", 10, ""),
    column("ParentName", 10, "parent"),
    column("Par Name", 10, "parent"),
    column("Cluster", 10, "cluster"),
    column("Share|Fairshare|Shares", 9, "shares"),
    column("QOS|QOSLevel", 20, "qos"),
    column("Def QOS|DefaultQOS", 9, "default_qos"),
    column("Name", 10, "name"),
    column("Priority", 10, "priority"),
    column("Type", 8, "type"),
    column("ControlHost", 15, "host"),
    // The limits on all running jobs of an association or a QOS together.
    column("GrpJobs", 7, "group_jobs"),
    column("GrpSubmit|GrpSubmitJobs", 9, "group_submit"),
    column("GrpTRES", 13, "group_tres"),
    column("GrpCPUs", 8, "group_cpus"),
    column("GrpMem|GrpMemory", 7, "group_memory"),
    column("GrpTRESMins", 13, "group_tres_minutes"),
    column("GrpCPUMins", 11, "group_cpu_minutes"),
    // The limits on one job.
    column("MaxTRES|MaxTRESPerJob", 13, "job_tres"),
    column("MaxCPUs|MaxCPUsPerJob", 8, "job_cpus"),
    column("MaxNodes|MaxNodesPerJob", 8, "job_nodes"),
    column("MaxWall|MaxWallDurationPerJob", 11, "job_time"),
    // The limits on each user.
    column("MaxJobs", 7, "user_jobs"),
    column("MaxJobsPU|MaxJobsPerUser", 9, "user_jobs"),
    column("MaxSubmit|MaxSubmitJobs", 9, "user_submit"),
    column(
        "MaxSubmitPU|MaxSubmitJobsPerUser|MaxSubmitJobsPU",
        11,
        "user_submit",
    ),
    column("MaxTRESPU|MaxTRESPerUser", 13, "user_tres"),
    column("MaxCPUsPU|MaxCPUsPerUser", 9, "user_cpus"),
    column("GraceTime", 10, "grace_time"),
    column("PreemptMode", 11, "preempt_mode"),
    column("UsageFactor", 11, "usage_factor"),
    column("Admin|AdminLevel", 9, ""),
    column("ControlPort", 12, ""),
    column("Coord Accounts|Coordinators", 20, ""),
    column("Def WCKey|DefaultWCKey", 10, ""),
    column("Descr|Description", 20, ""),
    column("Flags", 20, ""),
    column("GrpCPURunMins", 13, ""),
    column("GrpJobsAccrue", 13, ""),
    column("GrpNodes", 8, ""),
    column("GrpTRESRunMins", 13, ""),
    column("GrpWall", 11, ""),
    column("ID", 6, ""),
    column("MaxCPUMins|MaxCPUMinsPerJob", 11, ""),
    column("MaxJobsAccrue", 13, ""),
    column("MaxJobsAccruePA|MaxJobsAccruePerAccount", 15, ""),
    column("MaxJobsAccruePU|MaxJobsAccruePerUser", 15, ""),
    column("MaxJobsPA|MaxJobsPerAccount", 9, ""),
    column("MaxNodesPU|MaxNodesPerUser", 10, ""),
    column(
        "MaxSubmitPA|MaxSubmitJobsPerAccount|MaxSubmitJobsPA",
        11,
        "",
    ),
    column("MaxTRESMins|MaxTRESMinsPerJob", 13, ""),
    column("MaxTRESPA|MaxTRESPerAccount", 13, ""),
    column("MaxTRESPerNode", 14, ""),
    column("MinCPUs|MinCPUsPerJob", 8, ""),
    column("MinPrioThreshold", 12, ""),
    column("MinTRES|MinTRESPerJob", 13, ""),
    column("Org|Organization", 20, ""),
    column("ParentID", 8, ""),
    column("Preempt", 10, ""),
    column("PreemptExemptTime", 19, ""),
    column("RPC", 5, ""),
    column("UsageThreshold", 10, ""),
];

// The default formats.
pub const USERS: &str = "User,DefaultAccount,Admin";
pub const USERS_WITH_ASSOCIATIONS: &str = "User,DefaultAccount,Admin,Cluster,Account,Partition,\
    Share,Priority,MaxJobs,MaxNodes,MaxCPUs,MaxSubmit,MaxWall,MaxCPUMins,QOS,DefaultQOS";
pub const ACCOUNTS: &str = "Account,Descr,Org";
pub const ACCOUNTS_WITH_ASSOCIATIONS: &str = "Account,Descr,Org,Cluster,ParentName,User,Share,\
    Priority,GrpJobs,GrpNodes,GrpCPUs,GrpMem,GrpSubmit,GrpWall,GrpCPUMins,MaxJobs,MaxNodes,MaxCPUs,\
    MaxSubmit,MaxWall,MaxCPUMins,QOS,DefaultQOS";
pub const ASSOCIATIONS: &str = "Cluster,Account,User,Partition,Share,Priority,GrpJobs,GrpTRES,\
    GrpSubmit,GrpWall,GrpTRESMins,MaxJobs,MaxTRES,MaxTRESPerNode,MaxSubmit,MaxWall,MaxTRESMins,QOS,\
    DefaultQOS,GrpTRESRunMins";
pub const QOS: &str = "Name,Priority,GraceTime,Preempt,PreemptExemptTime,PreemptMode,Flags%40,\
    UsageThreshold,UsageFactor,GrpTRES,GrpTRESMins,GrpTRESRunMins,GrpJobs,GrpSubmit,GrpWall,MaxTRES,\
    MaxTRESPerNode,MaxTRESMins,MaxWall,MaxTRESPU,MaxJobsPU,MaxSubmitPU,MaxTRESPA,MaxJobsPA,\
    MaxSubmitPA,MinTRES";
pub const CLUSTERS: &str = "Cluster,ControlHost,ControlPort,RPC,Share,GrpJobs,GrpTRES,GrpSubmit,\
    MaxJobs,MaxTRES,MaxSubmit,MaxWall,QOS,DefaultQOS";
pub const TRES: &str = "Type,Name%15,ID";
