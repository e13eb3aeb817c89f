//! Expands `$NAME` and `${…}`.

use anyhow::anyhow;
use turno_model::bytes::ByteString;
use turno_policy::sandbox::syntax::{Fallback, Operation, Parameter, Subscript, Word, is_name};

use super::fields::{Fields, Origin};
use super::pattern::Pattern;
use crate::commands::internal::script::shell::{Flow, Shell, Stop};
use crate::commands::internal::script::streams::Streams;

/// How a parameter's values become fields.
#[derive(Clone, Copy, PartialEq)]
enum Shape {
    /// It has one value, or none if it is unset.
    Single,
    /// `$@` and `${NAME[@]}`
    Each,
    /// `$*` and `${NAME[*]}`
    Joined,
}

impl Shell {
    pub(super) fn add_parameter(
        &mut self,
        parameter: &Parameter,
        origin: Origin,
        fields: &mut Fields,
        streams: &Streams,
    ) -> Flow<()> {
        let name = &parameter.name;
        let (shape, mut values) = self.values_of(parameter, streams)?;
        let has_fallback = matches!(parameter.operation, Some(Operation::IfUnset { .. }));
        if values.is_empty() && shape == Shape::Single && !has_fallback {
            self.allow_unset(name)?;
        }

        match &parameter.operation {
            None => {}
            Some(Operation::Length) => {
                let length = match &values[..] {
                    [text] if shape == Shape::Single => text.to_string_lossy().chars().count(),
                    all => all.len(),
                };
                values = vec![length.to_string().into()];
            }
            Some(Operation::Indices) => {
                let elements = self.scope.variables.elements(name);
                values = elements
                    .map(|(index, _)| index.to_string().into())
                    .collect();
            }
            Some(Operation::Trim {
                at_end,
                is_longest,
                pattern,
            }) => {
                let pattern = self.expand_to_pattern(pattern, streams)?;
                for value in &mut values {
                    *value = trimmed(value, &pattern, *at_end, *is_longest).into();
                }
            }
            Some(Operation::IfUnset {
                fallback,
                includes_empty,
                word,
            }) => {
                let is_empty = matches!(&values[..], [only] if only.is_empty());
                let is_unset = values.is_empty() || (*includes_empty && is_empty);
                match (fallback, is_unset) {
                    (Fallback::Use, true) | (Fallback::UseIfSet, false) => {
                        return self.add_word(word, fields, streams);
                    }
                    (Fallback::Assign, true) => {
                        values = vec![self.assign_default(name, word, streams)?]
                    }
                    (Fallback::Fail, true) => {
                        let mut message = self.expand_to_text(word, streams)?;
                        if message.is_empty() {
                            message = "parameter null or not set".into();
                        }
                        return Err(Stop::Unset(format!("{name}: {message}")));
                    }
                    _ => {}
                }
            }
        }

        if shape == Shape::Each {
            return Ok(fields.push_each(&values, origin)?);
        }
        let values: Vec<_> = values.iter().map(|value| &value[..]).collect();
        Ok(fields.push(&values.join(&b' '), origin)?)
    }

    fn assign_default(&mut self, name: &str, word: &Word, streams: &Streams) -> Flow<ByteString> {
        if !is_name(name.as_bytes()) {
            return Err(Stop::InvalidExpression(anyhow!("${name} cannot be set")));
        }
        let value = self.expand_to_text(word, streams)?;
        self.scope.variables.set(name, value.clone())?;
        Ok(value)
    }

    fn values_of(
        &mut self,
        parameter: &Parameter,
        streams: &Streams,
    ) -> Flow<(Shape, Vec<ByteString>)> {
        let name = parameter.name.as_str();
        let arguments = &self.scope.arguments;
        let elements = || {
            let elements = self.scope.variables.elements(name);
            elements.map(|(_, value)| value.clone()).collect()
        };
        let value = match (name, &parameter.subscript) {
            ("@", _) => return Ok((Shape::Each, arguments[1..].to_vec())),
            ("*", _) => return Ok((Shape::Joined, arguments[1..].to_vec())),
            (_, Some(Subscript::Each)) => return Ok((Shape::Each, elements())),
            (_, Some(Subscript::Joined)) => return Ok((Shape::Joined, elements())),
            (_, Some(Subscript::Index(index))) => {
                let index = self.evaluate_word(index, streams)?;
                self.variable(name, index)
            }
            ("#", _) => Some((arguments.len() - 1).to_string().into()),
            ("?", _) => Some(self.scope.status.to_string().into()),
            ("$", _) => Some(std::process::id().to_string().into()),
            _ => match name.parse::<usize>() {
                Ok(position) => arguments.get(position).cloned(),
                Err(_) => self.variable(name, 0),
            },
        };
        Ok((Shape::Single, Vec::from_iter(value)))
    }

    /// Returns an element of a variable, including those that bash computes.
    pub fn variable(&self, name: &str, index: i64) -> Option<ByteString> {
        let stored = self.scope.variables.element(name, index);
        let computed = match name {
            "RANDOM" => {
                let random = u16::from_str_radix(&turno_sys::random_hex::<2>(), 16).ok()?;
                i64::from(random >> 1)
            }
            "LINENO" => self.line as i64,
            "UID" => i64::from(turno_sys::accounts::own_uid().0),
            "SECONDS" => return self.scope.variables.seconds(),
            _ => return stored.cloned(),
        };
        Some(computed.to_string().into())
    }

    /// Fails for a variable that is not set, if `set -u` is on.
    pub fn allow_unset(&self, name: &str) -> Flow<()> {
        if self.scope.options.refuses_unset {
            return Err(Stop::Unset(format!("{name}: unbound variable")));
        }
        Ok(())
    }
}

/// Returns a text without the start or the end that matches a pattern.
fn trimmed<'a>(text: &'a [u8], pattern: &Pattern, at_end: bool, is_longest: bool) -> &'a [u8] {
    for step in 0..=text.len() {
        let length = if is_longest { text.len() - step } else { step };
        let cut = if at_end { text.len() - length } else { length };
        let is_inside_character = text.get(cut).is_some_and(|byte| byte >> 6 == 0b10);
        let (start, end) = text.split_at(cut);
        let (removed, kept) = if at_end { (end, start) } else { (start, end) };
        if !is_inside_character && pattern.matches(removed) {
            return kept;
        }
    }
    text
}
