//! Tests installing and operating a cluster.

mod daemons;
mod database;
mod doctor;
mod installing;
mod maintenance;
mod manual;
mod monitoring;
mod postgres;
mod reconfigure;
mod released;
mod terminals;
