//! Finds out which user runs a server on this machine.
//!
//! No certificate identifies a registry on loopback, and any user can take its port once it has
//! stopped.

use std::collections::BTreeSet;

/// The state of a listening socket in the kernel's tables.
const LISTENING: &str = "0A";

/// Returns the uid that listens on a TCP port, unless there is none or more than one.
pub fn owner_of_port(port: u16) -> Option<u32> {
    let port_suffix = format!(":{port:04X}");
    let mut owners = BTreeSet::new();
    for table in ["/proc/net/tcp", "/proc/net/tcp6"] {
        for line in std::fs::read_to_string(table).unwrap_or_default().lines() {
            let fields: Vec<_> = line.split_whitespace().collect();
            if let [_, address, _, LISTENING, _, _, _, uid, ..] = fields[..]
                && address.ends_with(&port_suffix)
            {
                owners.insert(uid.parse().ok()?);
            }
        }
    }
    if owners.len() > 1 {
        return None;
    }
    owners.pop_first()
}
