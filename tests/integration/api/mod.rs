//! Tests the HTTP API and the portal.

mod access;
mod browser;
mod browser_apps;
mod fuzzing;
mod http;
mod laptop;
mod portal;
mod portal_forms;
mod uploads;
