//! The `Key=value` arguments of `scontrol update` and `scontrol create`.
//!
//! This module parses one [`Setting`]. Its submodules turn a list of them into a change of a job, a
//! node, a partition or a reservation.

mod job;
mod node;
mod partition;
mod reservation;

use std::fmt::Display;

use turno_model::text;

pub use self::job::{job_change, to_arguments};
pub use self::node::node_change;
pub use self::partition::partition_change;
pub use self::reservation::reservation;
use crate::{InputError, time};

/// One `Key=value` argument.
pub struct Setting<'a> {
    pub key: &'a str,
    pub value: &'a str,
    /// The sign of `Key+=value` or `Key-=value`. One after the `=` is still part of `value`.
    sign: Option<Sign>,
}

#[derive(Clone, Copy, PartialEq)]
enum Sign {
    Plus,
    Minus,
}

impl<'a> Setting<'a> {
    /// Parses `Key=value`, `Key+=value` or `Key-=value`.
    pub fn read(argument: &'a str) -> Result<Self, InputError> {
        let Some((key, value)) = argument.split_once('=') else {
            let argument = text::shorten(argument, 80);
            return Err(InputError::new(format!("write {argument:?} as Key=value")));
        };
        let sign = match key.chars().last() {
            Some('+') => Some(Sign::Plus),
            Some('-') => Some(Sign::Minus),
            _ => None,
        };
        Ok(Self {
            key: key.trim_end_matches(['+', '-']),
            value: value.trim(),
            sign,
        })
    }

    pub fn plain(key: &'a str, value: &'a str) -> Self {
        Self {
            key,
            value,
            sign: None,
        }
    }

    /// Finds the key among the `known` ones, and returns its main name.
    ///
    /// Each entry is a main name followed by any aliases, each after a `|`. The key may be in any
    /// case, and may be abbreviated if only one entry matches.
    pub fn match_key(&self, known: &[&'static str]) -> Result<&'static str, InputError> {
        let key = self.key.to_lowercase();
        let main_name = |entry: &&'static str| entry.split('|').next().unwrap_or_default();
        let matching = |test: &dyn Fn(String) -> bool| -> Vec<_> {
            known
                .iter()
                .filter(|entry| entry.split('|').any(|name| test(name.to_lowercase())))
                .map(main_name)
                .collect()
        };

        if let [exact] = *matching(&|name| name == key) {
            return Ok(exact);
        }
        if let [abbreviated] = *matching(&|name| name.starts_with(&key)) {
            return Ok(abbreviated);
        }
        let names: Vec<_> = known.iter().map(main_name).collect();
        Err(InputError::new(format!(
            "{} cannot be set here; choose from {}",
            text::shorten(self.key, 80),
            names.join(", ")
        )))
    }

    /// Parses the value. An error quotes the whole setting.
    fn parse<T, E: Display>(
        &self,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<T, InputError> {
        parse(self.value).map_err(|cause| self.invalid(cause))
    }

    /// Returns the error for a wrong value of this setting.
    fn invalid(&self, cause: impl Display) -> InputError {
        let value = text::shorten(self.value, 80);
        InputError::new(format!("{}={value}: {cause}", self.key))
    }

    /// Returns the sign, from either side of the `=`, and the value without it.
    fn split_sign(&self) -> (Option<Sign>, &str) {
        if let Some(rest) = self.value.strip_prefix('+') {
            (Some(Sign::Plus), rest)
        } else if let Some(rest) = self.value.strip_prefix('-')
            // In Slurm, -1 means unlimited.
            && rest != "1"
        {
            (Some(Sign::Minus), rest)
        } else {
            (self.sign, self.value)
        }
    }

    /// Parses a duration into seconds, where 0 means unlimited. With a sign, the value is added to
    /// or taken from `current_s`.
    fn duration_s(&self, current_s: Option<u64>) -> Result<u64, InputError> {
        let (sign, amount) = self.split_sign();
        let seconds = time::parse_limit(amount).map_err(|cause| self.invalid(cause))?;
        match (sign, current_s) {
            (None, _) => Ok(seconds),
            (Some(Sign::Plus), Some(current_s)) => Ok(current_s + seconds),
            (Some(Sign::Minus), Some(current_s)) if seconds < current_s => Ok(current_s - seconds),
            _ => Err(InputError::new(format!(
                "{} cannot be changed by that much; give the whole time",
                self.key
            ))),
        }
    }

    /// Replaces a list, or with a sign adds items to it or removes them.
    fn edit_list<T: PartialEq>(
        &self,
        list: &mut Vec<T>,
        parse: impl FnOnce(&str) -> Result<Vec<T>, InputError>,
    ) -> Result<(), InputError> {
        let (sign, items) = self.split_sign();
        let items = parse(items).map_err(|cause| self.invalid(cause))?;
        let Some(sign) = sign else {
            *list = items;
            return Ok(());
        };

        list.retain(|old| !items.contains(old));
        if sign == Sign::Plus {
            list.extend(items);
        }
        Ok(())
    }
}
