//! Converts the reservations that slurmctld has.

use std::collections::HashSet;

use jiff::Timestamp;
use turno_model::ids::NodeName;
use turno_model::reservation::Reservation;
use turno_slurm::{hostlist, values};

use super::nodes::Node;
use super::{Converter, UNUSABLE_NAME, is_usable_name};
use crate::Notes;
use crate::slurm::conf_file::Section;
use crate::slurm::tres;

/// Slurm gives this length to a reservation that has no end.
const ENDLESS: &str = "365-00:00:00";

/// Returns `None` if slurmctld has not answered.
pub fn convert(converter: &mut Converter, nodes: &[Node]) -> Option<Vec<Reservation>> {
    let mut reservations = Vec::new();
    for section in &converter.site.controller.as_ref()?.reservations {
        match convert_one(section, nodes, &mut converter.notes) {
            Ok(reservation) => reservations.push(reservation),
            Err(explanation) => {
                let subject = format!("reservation {}", section.name);
                converter.notes.not_carried(subject, explanation);
            }
        }
    }
    Some(reservations)
}

/// Converts one reservation, or returns why turno cannot have it.
fn convert_one(
    section: &Section,
    nodes: &[Node],
    notes: &mut Notes,
) -> Result<Reservation, &'static str> {
    let settings = &section.settings;
    let value = |key| settings.get(key).unwrap_or_default();
    let time = |key| {
        let seconds = value(key).parse().ok();
        let time = seconds.and_then(|seconds| Timestamp::from_second(seconds).ok());
        time.ok_or("Its times cannot be read. Make it again with `scontrol create reservation`.")
    };
    if !is_usable_name(&section.name) {
        return Err(UNUSABLE_NAME);
    }

    let named = HashSet::<String>::from_iter(hostlist::expand(value("Nodes")).unwrap_or_default());
    let nodes: Vec<_> = nodes
        .iter()
        .filter(|node| named.contains(&node.name))
        .collect();
    if nodes.is_empty() {
        return Err("It has no nodes, and turno reserves nothing else.");
    }
    let mut reservation = Reservation {
        name: section.name.clone(),
        start: time("StartTime")?,
        end: Some(time("EndTime")?).filter(|_| value("Duration") != ENDLESS),
        nodes: nodes
            .iter()
            .map(|node| NodeName::from(&*node.name))
            .collect(),
        users: values::owned_items(value("Users")),
        accounts: values::owned_items(value("Accounts")),
        groups: values::owned_items(value("Groups")),
        ..Reservation::default()
    };
    let mut listed = reservation.users.iter().chain(&reservation.accounts);
    if listed.any(|name| name.starts_with('-')) {
        return Err(
            "It lists those who may not use it, and turno lists those who may. Make it \
                    again with `scontrol create reservation`.",
        );
    }

    let subject = |setting: &str| format!("{setting} (reservation {})", section.name);
    if !reservation.users.is_empty() && !reservation.accounts.is_empty() {
        notes.changed(
            subject("Users and Accounts"),
            "Slurm requires a job to match both lists, and turno either.",
        );
    }
    for flag in values::items(value("Flags")) {
        match flag {
            "MAINT" => reservation.maintenance = true,
            "ALL_NODES" => reservation.all_nodes = true,
            "DAILY" => reservation.repeat_days = Some(1),
            "WEEKLY" => reservation.repeat_days = Some(7),
            // These only say how the nodes were chosen, or what turno does anyway.
            "SPEC_NODES" | "PART_NODES" | "IGNORE_JOBS" | "STATIC" | "MAGNETIC" => {}
            "TIME_FLOAT" => return Err("It moves with the clock, which turno's cannot."),
            _ => notes.not_carried(
                subject(&format!("Flags={flag}")),
                "A reservation in turno has fixed nodes and times, and can repeat each day or week.",
            ),
        }
    }
    for key in [
        "Licenses",
        "BurstBuffer",
        "MaxStartDelay",
        "QOS",
        "AllowedPartitions",
    ] {
        if let Some(value) = settings.get(key) {
            let explanation = "A reservation in turno has only nodes, CPUs and GPUs, for people.";
            notes.not_carried(subject(&format!("{key}={value}")), explanation);
        }
    }

    let cpus = tres::count(value("TRES"), "cpu");
    let all_cpus: u32 = nodes.iter().map(|node| node.hardware.cpus).sum();
    if (1..all_cpus).contains(&cpus) {
        let node_count = nodes.len() as u32;
        reservation.cpus_per_node = Some(cpus.div_ceil(node_count));
        notes.changed(
            subject(&format!("TRES={}", value("TRES"))),
            "turno reserves the same number of CPUs on each node, with their part of its memory \
             and no GPU. Change that with `scontrol update`.",
        );
    }
    Ok(reservation)
}
