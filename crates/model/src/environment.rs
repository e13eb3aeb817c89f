//! A job's environment variables. They may contain secrets, so `Debug` shows only their size.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::bytes::ByteString;

/// Environment variables by name.
pub type Variables = BTreeMap<String, ByteString>;

/// Packed `NAME=value` entries, each followed by a zero byte. If two have the same name, the later
/// one applies.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Environment(pub ByteString);

impl Environment {
    /// Packs the variables in the order of their names.
    pub fn pack(variables: &Variables) -> Self {
        let mut packed = Self::default();
        for (name, value) in variables {
            packed.push(name, value);
        }
        packed
    }

    /// Appends a variable, which overrides any earlier one of that name.
    pub fn push(&mut self, name: &str, value: &[u8]) {
        for part in [name.as_bytes(), b"=", value, b"\0"] {
            self.0.0.extend_from_slice(part);
        }
    }

    /// Returns the value of the last variable with this name.
    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.iter()
            .filter(|(entry_name, _)| *entry_name == name.as_bytes())
            .last()
            .map(|(_, value)| value)
    }

    /// Returns each entry's name and value, including overridden entries.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.0.split(|&byte| byte == 0).filter_map(|entry| {
            let equals = entry.iter().position(|&byte| byte == b'=')?;
            Some((&entry[..equals], &entry[equals + 1..]))
        })
    }
}

impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Environment({} bytes)", self.0.len())
    }
}

/// The prefix of the name of each variable that is passed to a sandboxed script.
pub const SANDBOX_PREFIX: &str = "TURNO_SANDBOX_";

/// The variable that lists, with commas, those that `--export` has named for a task with a view.
pub const EXPORTED_NAMES: &str = "TURNO_EXPORTED";
