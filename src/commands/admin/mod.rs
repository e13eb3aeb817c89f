//! The commands for staff and admins.

pub mod account;
pub mod announce;
pub mod audit;
pub mod case;
pub mod db;
pub mod desk;
pub mod exception;
pub mod mail;
pub mod migrate;
pub mod node;
pub mod pilot;
pub mod policy;
pub mod simulate;
