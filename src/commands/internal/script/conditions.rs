//! Evaluates the conditions of `test`, `[` and `[[`.

use anyhow::{Context, bail};
use nix::unistd::{AccessFlags, eaccess};
use turno_model::bytes::ByteString;
use turno_policy::sandbox::syntax::{BINARY_TESTS, Condition, UNARY_TESTS, Word};
use turno_sys::socket::descriptor_path;

use super::shell::{Flow, Shell};
use super::streams::Streams;

impl Shell {
    /// Evaluates a condition of `[[`.
    pub fn holds(&mut self, condition: &Condition, streams: &Streams) -> Flow<bool> {
        match condition {
            Condition::Any(alternatives) => {
                for alternative in alternatives {
                    if self.holds(alternative, streams)? {
                        return Ok(true);
                    }
                }
                Ok(false)
            }
            Condition::All(parts) => {
                for part in parts {
                    if !self.holds(part, streams)? {
                        return Ok(false);
                    }
                }
                Ok(true)
            }
            Condition::Not(inner) => Ok(!self.holds(inner, streams)?),
            Condition::Unary(operator, word) => {
                let operand = self.expand_to_text(word, streams)?;
                Ok(self.unary_test(operator, &operand))
            }
            Condition::Binary(left, operator, right) => {
                self.binary_condition(left, operator, right, streams)
            }
        }
    }

    /// Compares two words as `[[` does: with a pattern, or as arithmetic expressions.
    fn binary_condition(
        &mut self,
        left: &Word,
        operator: &str,
        right: &Word,
        streams: &Streams,
    ) -> Flow<bool> {
        let left = self.expand_to_text(left, streams)?;
        if matches!(operator, "=" | "==" | "!=") {
            let matches = self.expand_to_pattern(right, streams)?.matches(&left);
            return Ok(matches != (operator == "!="));
        }
        let right = self.expand_to_text(right, streams)?;
        if let Some(compare) = integer_comparison(operator) {
            let left = self.evaluate_for_command(&left)?;
            return Ok(compare(&left, &self.evaluate_for_command(&right)?));
        }
        Ok(self.binary_test(&left, operator, &right)?)
    }

    /// Evaluates the arguments of `test`. Up to three have a meaning by their number.
    pub fn test(&self, arguments: &[ByteString]) -> anyhow::Result<bool> {
        match arguments {
            [] => return Ok(false),
            [text] => return Ok(!text.is_empty()),
            [not, operand] if is(not, "!") => return Ok(operand.is_empty()),
            [first, operand] => {
                let operator = operator_among(&UNARY_TESTS, first);
                let operator = operator.with_context(|| format!("{first} is no unary operator"))?;
                return Ok(self.unary_test(operator, operand));
            }
            [left, middle, right] => {
                if let Some(operator) = operator_among(&BINARY_TESTS, middle) {
                    return self.binary_test(left, operator, right);
                }
            }
            _ => {}
        }

        for (connective, needs_all) in [("-o", false), ("-a", true)] {
            if arguments.iter().any(|word| is(word, connective)) {
                let mut results = Vec::new();
                for part in arguments.split(|word| is(word, connective)) {
                    results.push(self.test(part)?);
                }
                return Ok(results.contains(&!needs_all) != needs_all);
            }
        }
        match arguments {
            [not, rest @ ..] if is(not, "!") && rest.len() <= 3 => Ok(!self.test(rest)?),
            _ => bail!("this is no condition; put its variables in quotes, or use [[ … ]]"),
        }
    }

    fn unary_test(&self, operator: &str, operand: &ByteString) -> bool {
        if operator == "-n" || operator == "-z" {
            return operand.is_empty() == (operator == "-z");
        }
        let Some(file) = self.find(operand) else {
            return false;
        };
        let may = |access| eaccess(&descriptor_path(&file), access).is_ok();
        match operator {
            "-f" => file.metadata().is_ok_and(|found| found.is_file()),
            "-d" => file.metadata().is_ok_and(|found| found.is_dir()),
            "-s" => file.metadata().is_ok_and(|found| found.len() > 0),
            "-r" => may(AccessFlags::R_OK),
            "-w" => may(AccessFlags::W_OK),
            "-x" => may(AccessFlags::X_OK),
            _ => true,
        }
    }

    fn binary_test(
        &self,
        left: &ByteString,
        operator: &str,
        right: &ByteString,
    ) -> anyhow::Result<bool> {
        if let Some(compare) = integer_comparison(operator) {
            return Ok(compare(&integer(left)?, &integer(right)?));
        }
        let modified = |path| self.find(path)?.metadata().ok()?.modified().ok();
        Ok(match operator {
            "-nt" => modified(left) > modified(right),
            "-ot" => modified(left) < modified(right),
            "<" => left[..] < right[..],
            ">" => left[..] > right[..],
            "!=" => left != right,
            _ => left == right,
        })
    }
}

fn is(word: &ByteString, text: &str) -> bool {
    &word[..] == text.as_bytes()
}

fn operator_among(operators: &[&'static str], word: &ByteString) -> Option<&'static str> {
    operators
        .iter()
        .copied()
        .find(|operator| is(word, operator))
}

fn integer_comparison(operator: &str) -> Option<fn(&i64, &i64) -> bool> {
    match operator {
        "-eq" => Some(i64::eq),
        "-ne" => Some(i64::ne),
        "-lt" => Some(i64::lt),
        "-le" => Some(i64::le),
        "-gt" => Some(i64::gt),
        "-ge" => Some(i64::ge),
        _ => None,
    }
}

/// Parses an argument that must be a decimal integer.
pub fn integer(word: &ByteString) -> anyhow::Result<i64> {
    let number = word.to_string_lossy().trim().parse().ok();
    number.with_context(|| format!("`{word}` is no integer"))
}
