//! The commands for running jobs. Those that Slurm also has are filed under Slurm's names.

pub mod app;
pub mod cc;
pub mod fetch;
pub mod forward;
pub mod logs;
pub mod missing;
pub mod sacct;
pub mod sacctmgr;
pub mod salloc;
pub mod sattach;
pub mod sbatch;
pub mod sbcast;
pub mod scancel;
pub mod scontrol;
pub mod seff;
pub mod sinfo;
pub mod sprio;
pub mod squeue;
pub mod sreport;
pub mod srun;
pub mod ssh;
pub mod sshare;
pub mod sstat;
pub mod uploads;
pub mod wait;
pub mod why;
