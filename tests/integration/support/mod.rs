//! This module holds the helpers that the tests share. It has no tests.

pub mod browser;
pub mod contained;
pub mod gpus;
pub mod guests;
pub mod http;
pub mod joined_nodes;
pub mod lab;
pub mod mail;
pub mod metrics;
pub mod mpi;
pub mod nginx;
pub mod policy;
pub mod postgres;
pub mod registry;
pub mod site_apps;
pub mod tls_proxy;
pub mod uploads;
