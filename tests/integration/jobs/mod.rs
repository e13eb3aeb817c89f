//! Tests submitting, scheduling and running jobs.

mod accounting;
mod app_command;
mod app_jobs;
mod app_proxy;
mod batch;
mod conformance;
mod contained_jobs;
mod forwarding;
mod history;
mod large_data;
mod listings;
mod live_usage;
mod mpi;
mod output_files;
mod running_steps;
mod scheduling;
mod site_resources;
mod srun;
mod ssh;
mod steps;
mod suspension;
mod task_setup;
mod views;
