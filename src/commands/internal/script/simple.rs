//! Runs one simple command: its assignments, its trace, and what its words ask for.

use turno_model::bytes::ByteString;
use turno_policy::sandbox::syntax::{Assignment, Target, Value, Word};
use turno_policy::sandbox::{Action, Unsupported};

use super::shell::{Flow, Shell};
use super::streams::Streams;
use crate::commands::internal::launch::NOT_FOUND;

/// The status of a command with a wrong option.
pub const MISUSED: u8 = 2;

impl Shell {
    pub fn run_simple(
        &mut self,
        assignments: &[Assignment],
        words: &[Word],
        redirections: &[(usize, Target)],
        outer: &Streams,
    ) -> Flow {
        self.substitution_status = 0;
        let words = self.expand_words(words, outer)?;
        if words.is_empty() {
            for assignment in assignments {
                self.assign(assignment, outer)?;
            }
            self.redirect(redirections, outer)?;
            return Ok(self.substitution_status);
        }

        // Assignments before a command last only for that command, and its redirections do not see
        // them.
        let streams = self.redirect(redirections, outer)?;
        let mut saved = Vec::new();
        for Assignment { name, .. } in assignments {
            saved.push((name, self.scope.variables.save(name)));
        }
        let flow = self.run_with_assignments(assignments, &words, outer, &streams);
        for (name, variable) in saved {
            self.scope.variables.replace(name, variable);
        }
        self.report_failure(flow, &streams)
    }

    fn run_with_assignments(
        &mut self,
        assignments: &[Assignment],
        words: &[ByteString],
        outer: &Streams,
        streams: &Streams,
    ) -> Flow {
        for assignment in assignments {
            self.assign(assignment, outer)?;
            self.scope.variables.export(&assignment.name)?;
        }
        if self.scope.options.traces {
            self.trace(&quoted_words(words), outer)?;
        }

        match Action::of(words) {
            Ok(Some(action)) => self.perform(&action, streams),
            Ok(None) => Ok(0),
            Err(cause) => {
                self.report(&cause.to_string(), streams);
                match cause {
                    Unsupported::NativeCommand(_) => Ok(NOT_FOUND),
                    _ => Ok(MISUSED),
                }
            }
        }
    }

    pub fn perform(&mut self, action: &Action, streams: &Streams) -> Flow {
        match action {
            Action::Builtin(builtin, arguments) => self.run_builtin(*builtin, arguments, streams),
            Action::Launch(launch) => self.launch(launch, streams),
            Action::Compile(compilation) => self.compile(compilation, streams),
            Action::Timed(options, timed) => self.run_with_time_program(options, timed, streams),
        }
    }

    fn assign(&mut self, assignment: &Assignment, streams: &Streams) -> Flow<()> {
        let name = &assignment.name;
        let (index, word) = match &assignment.value {
            Value::Array(words) => return self.assign_array(assignment, words, streams),
            Value::Scalar(word) => (None, word),
            Value::Element { index, value } => (Some(self.evaluate_word(index, streams)?), value),
        };
        let mut value = self.expand_to_text(word, streams)?;
        if self.scope.options.traces {
            let subscript = index.map(|index| format!("[{index}]")).unwrap_or_default();
            let operator = if assignment.appends { "+=" } else { "=" };
            let mut line = format!("{name}{subscript}{operator}").into_bytes();
            if !value.is_empty() {
                line.extend(quoted(&value));
            }
            self.trace(&line, streams)?;
        }

        let variables = &mut self.scope.variables;
        if assignment.appends
            && let Some(start) = variables.element(name, index.unwrap_or(0))
        {
            value = [&start[..], &value].concat().into();
        }
        match index {
            Some(index) => variables.set_element(name, index, value)?,
            None => variables.set(name, value)?,
        }
        Ok(())
    }

    fn assign_array(
        &mut self,
        assignment: &Assignment,
        words: &[Word],
        streams: &Streams,
    ) -> Flow<()> {
        let name = &assignment.name;
        let values = self.expand_words(words, streams)?;
        if self.scope.options.traces {
            let operator = if assignment.appends { "+=" } else { "=" };
            let start = format!("{name}{operator}(").into_bytes();
            self.trace(
                &[start, quoted_words(&values), vec![b')']].concat(),
                streams,
            )?;
        }

        let variables = &mut self.scope.variables;
        if !assignment.appends {
            variables.replace(name, None);
        }
        for value in values {
            variables.set_element(name, variables.next_index(name), value)?;
        }
        Ok(())
    }

    /// Prints a line of `set -x`, if that is on.
    pub fn trace(&mut self, line: &[u8], streams: &Streams) -> Flow<()> {
        if !self.scope.options.traces {
            return Ok(());
        }
        let prompt = "+".repeat(self.scope.substitution_depth + 1) + " ";
        self.write(&streams.error, &[prompt.as_bytes(), line, b"\n"].concat())
    }
}

fn quoted_words(words: &[ByteString]) -> Vec<u8> {
    let words: Vec<_> = words.iter().map(|word| quoted(word)).collect();
    words.join(&b' ')
}

/// Returns a word as it would be typed.
fn quoted(word: &[u8]) -> Vec<u8> {
    const SPECIAL: &[u8] = b" \t\n'\"\\|&;()<>!{}*[?]^$`";
    let needs_quotes = word.is_empty()
        || word.starts_with(b"#")
        || word.starts_with(b"~")
        || word.iter().any(|byte| SPECIAL.contains(byte));
    if !needs_quotes {
        return word.to_vec();
    }
    let pieces: Vec<_> = word.split(|byte| *byte == b'\'').collect();
    [b"'", &pieces.join(&br"'\''"[..])[..], b"'"].concat()
}
