//! Writes TOML in a chosen order, for people to read and edit.

use std::fmt;

use toml::Value;

/// A longer list gets a line for each item, so that edits and merges touch few lines.
const LIST_WIDTH_MAX: usize = 80;

/// One section of a TOML file.
#[derive(Clone, PartialEq)]
pub struct Table {
    /// The header with its brackets, or an empty text for the top level.
    header: &'static str,
    lines: Vec<String>,
}

impl Table {
    pub fn new(header: &'static str) -> Self {
        Self {
            header,
            lines: Vec::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// Adds a key, which must be quoted already if TOML requires that.
    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.lines.push(format!("{key} = {}", value.into()));
    }

    /// Adds a key if it has a value.
    pub fn set_some(&mut self, key: &str, value: Option<impl Into<Value>>) {
        if let Some(value) = value {
            self.set(key, value);
        }
    }

    /// Adds a list, unless it is empty.
    pub fn set_list(&mut self, key: &str, items: &[String]) {
        if items.is_empty() {
            return;
        }
        let items: Vec<_> = items.iter().map(|item| quoted(item)).collect();
        let mut list = items.join(", ");
        if list.len() > LIST_WIDTH_MAX {
            list = format!("\n    {},\n", items.join(",\n    "));
        }
        self.lines.push(format!("{key} = [{list}]"));
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if !self.header.is_empty() {
            writeln!(f, "{}", self.header)?;
        }
        writeln!(f, "{}", self.lines.join("\n"))
    }
}

pub fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}

/// Formats a duration in the largest unit that is exact.
pub fn duration(seconds: u64) -> String {
    for (unit_s, unit) in [(24 * 3600, 'd'), (3600, 'h'), (60, 'm')] {
        if seconds > 0 && seconds.is_multiple_of(unit_s) {
            return format!("{}{unit}", seconds / unit_s);
        }
    }
    format!("{seconds}s")
}
