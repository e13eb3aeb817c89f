//! A script's variables and arrays.

use std::collections::BTreeMap;
use std::time::Instant;

use turno_model::bytes::ByteString;
use turno_model::environment;

use super::limits::{LimitExceeded, VARIABLE_BYTES_MAX};

/// What each variable and each element counts as, beyond its text.
const OVERHEAD_BYTES: usize = 64;

#[derive(Clone, Default)]
pub struct Variables {
    by_name: BTreeMap<String, Variable>,
    bytes: usize,
    /// When `SECONDS` was last set.
    seconds_set_at: Option<Instant>,
}

#[derive(Clone, Default)]
pub struct Variable {
    /// The values by index. A plain variable has only the index 0.
    elements: BTreeMap<i64, ByteString>,
    is_array: bool,
    is_exported: bool,
}

impl Variable {
    fn bytes(&self, name: &str) -> usize {
        let values = self
            .elements
            .values()
            .map(|value| value.len() + OVERHEAD_BYTES);
        name.len() + OVERHEAD_BYTES + values.sum::<usize>()
    }
}

impl Variables {
    /// Returns the variables with which a script starts. The job's are all exported.
    pub fn of_job(job_variables: environment::Variables) -> Result<Self, LimitExceeded> {
        let mut variables = Self::default();
        variables.set("HOSTNAME", turno_sys::full_host_name().into())?;
        variables.set("SECONDS", "0".into())?;
        for (name, value) in job_variables {
            variables.set(&name, value)?;
            variables.export(&name)?;
        }
        Ok(variables)
    }

    pub fn get(&self, name: &str) -> Option<&ByteString> {
        self.element(name, 0)
    }

    /// Returns an element of an array. A negative index counts from the end.
    pub fn element(&self, name: &str, index: i64) -> Option<&ByteString> {
        let variable = self.by_name.get(name)?;
        variable.elements.get(&self.absolute_index(name, index))
    }

    /// Returns the indices and values of an array.
    pub fn elements(&self, name: &str) -> impl Iterator<Item = (&i64, &ByteString)> {
        let variable = self.by_name.get(name);
        variable.into_iter().flat_map(|variable| &variable.elements)
    }

    /// Returns the index after an array's last element.
    pub fn next_index(&self, name: &str) -> i64 {
        let variable = self.by_name.get(name);
        let last = variable.and_then(|variable| variable.elements.last_key_value());
        last.map_or(0, |(index, _)| index.saturating_add(1))
    }

    fn absolute_index(&self, name: &str, index: i64) -> i64 {
        if index < 0 {
            return self.next_index(name).saturating_add(index);
        }
        index
    }

    pub fn set(&mut self, name: &str, value: ByteString) -> Result<(), LimitExceeded> {
        if name == "SECONDS" {
            self.seconds_set_at = Some(Instant::now());
        }
        self.store(name, 0, value)
    }

    /// Returns the value of `SECONDS`, which counts on from what it was last set to.
    pub fn seconds(&self) -> Option<ByteString> {
        let start: u64 = self.get("SECONDS")?.to_string_lossy().parse().unwrap_or(0);
        let elapsed = self.seconds_set_at?.elapsed().as_secs();
        Some(start.saturating_add(elapsed).to_string().into())
    }

    pub fn set_element(
        &mut self,
        name: &str,
        index: i64,
        value: ByteString,
    ) -> Result<(), LimitExceeded> {
        self.entry(name).is_array = true;
        self.store(name, self.absolute_index(name, index), value)
    }

    fn store(&mut self, name: &str, index: i64, value: ByteString) -> Result<(), LimitExceeded> {
        self.bytes += value.len() + OVERHEAD_BYTES;
        if let Some(earlier) = self.entry(name).elements.insert(index, value) {
            self.bytes -= earlier.len() + OVERHEAD_BYTES;
        }
        self.check_size()
    }

    /// Makes the variable part of the environment of guests, from whenever it has a value.
    pub fn export(&mut self, name: &str) -> Result<(), LimitExceeded> {
        self.entry(name).is_exported = true;
        self.check_size()
    }

    fn entry(&mut self, name: &str) -> &mut Variable {
        if !self.by_name.contains_key(name) {
            self.bytes += name.len() + OVERHEAD_BYTES;
        }
        self.by_name.entry(name.to_owned()).or_default()
    }

    fn check_size(&self) -> Result<(), LimitExceeded> {
        if self.bytes > VARIABLE_BYTES_MAX {
            return Err(LimitExceeded::VariableBytes);
        }
        Ok(())
    }

    /// Returns a copy of a variable, for [`Self::replace`].
    pub fn save(&self, name: &str) -> Option<Variable> {
        self.by_name.get(name).cloned()
    }

    /// Replaces a whole variable. `None` unsets it.
    pub fn replace(&mut self, name: &str, variable: Option<Variable>) {
        if let Some(earlier) = self.by_name.remove(name) {
            self.bytes -= earlier.bytes(name);
        }
        if let Some(variable) = variable {
            self.bytes += variable.bytes(name);
            self.by_name.insert(name.to_owned(), variable);
        }
    }

    /// Returns the variables that guests get. As in bash, arrays are not among them.
    pub fn exported(&self) -> environment::Variables {
        let mut exported = environment::Variables::new();
        for (name, variable) in &self.by_name {
            if variable.is_exported
                && !variable.is_array
                && let Some(value) = variable.elements.get(&0)
            {
                exported.insert(name.clone(), value.clone());
            }
        }
        exported
    }
}
