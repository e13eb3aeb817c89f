//! Parses a simple command: its assignments, words and redirections.

use turno_model::bytes::ByteString;

use super::{Parsed, Parser};
use crate::sandbox::syntax::{
    Assignment, Command, Expansion, Statement, Target, Value, Word, is_name, is_name_byte,
};
use crate::sandbox::{Action, ScriptError, Unsupported, needs_shell, shown};

impl Parser<'_> {
    /// Parses a simple command, and checks as much of it as is known before expansion.
    pub(super) fn simple_statement(&mut self) -> Parsed<Statement> {
        let line = self.line;
        let mut assignments = Vec::new();
        let mut words: Vec<Word> = Vec::new();
        let mut redirections = Vec::new();
        loop {
            self.skip_blanks();
            if self.redirection(&mut redirections)? {
                continue;
            }
            let is_export = words.first().and_then(Word::literal) == Some(b"export");
            if words.is_empty() && self.is_at_assignment() {
                assignments.push(self.assignment()?);
            } else if is_export && self.is_at_assignment() {
                words.push(self.exported_assignment()?);
            } else if let Some(word) = self.word_and_blanks()? {
                words.push(word);
            } else {
                break;
            }
        }

        if words.len() == 1 && self.is_at("()") {
            return self.fail(needs_shell("a function"));
        }
        if words.is_empty() && assignments.is_empty() && redirections.is_empty() {
            return self.fail_at_next_word();
        }
        let known: Vec<ByteString> = words.iter().map(|word| word.known_text().into()).collect();
        Action::check(&known).map_err(|cause| ScriptError { line, cause })?;
        Ok(Statement {
            line,
            command: Command::Simple { assignments, words },
            redirections,
        })
    }

    fn is_at_assignment(&self) -> bool {
        let name_bytes = self.rest.iter().take_while(|byte| is_name_byte(**byte));
        let (name, after) = self.rest.split_at(name_bytes.count());
        let mut operator = after;
        if after.starts_with(b"[") {
            let is_in_index = |byte: &&u8| !b"] \t\n;&|<>".contains(byte);
            let length = after.iter().take_while(is_in_index).count();
            operator = after[length..].strip_prefix(b"]").unwrap_or_default();
        }
        is_name(name) && (operator.starts_with(b"=") || operator.starts_with(b"+="))
    }

    /// Parses the name of a variable that is about to be set.
    pub(super) fn assigned_name(&mut self) -> Parsed<String> {
        let first = self.peek();
        if !first.is_some_and(|first| is_name(&[first])) {
            return self.fail_at_next_word();
        }
        self.count_element()?;
        let name = String::from_utf8_lossy(self.take_while(is_name_byte));
        // Words are always split at white space.
        if name == "IFS" {
            return self.fail(needs_shell("`IFS`"));
        }
        Ok(name.into_owned())
    }

    fn assignment(&mut self) -> Parsed<Assignment> {
        let line = self.line;
        let name = self.assigned_name()?;
        let mut index = None;
        if self.eat("[") {
            index = Some(self.arithmetic_until("]")?);
        }
        let appends = self.eat("+");
        self.expect("=", line)?;

        let value = if let Some(index) = index {
            let value = self.assigned_word()?;
            Value::Element { index, value }
        } else if self.eat("(") {
            Value::Array(self.array_elements(line)?)
        } else {
            Value::Scalar(self.assigned_word()?)
        };
        Ok(Assignment {
            name,
            appends,
            value,
        })
    }

    fn array_elements(&mut self, start_line: usize) -> Parsed<Vec<Word>> {
        let mut words = Vec::new();
        loop {
            self.skip_empty_lines();
            if self.is_at("[") {
                return self.fail(needs_shell("`([…]=…)`"));
            }
            match self.word_and_blanks()? {
                Some(word) => words.push(word),
                None => break,
            }
        }
        self.expect(")", start_line)?;
        Ok(words)
    }

    /// Parses `NAME=VALUE` after `export`, as one word whose value is not split.
    fn exported_assignment(&mut self) -> Parsed<Word> {
        let assignment = self.assignment()?;
        let Value::Scalar(value) = assignment.value else {
            return self.fail(needs_shell("`export NAME=(…)`"));
        };
        let operator = if assignment.appends { "+=" } else { "=" };
        let mut word = Word::default();
        word.push((assignment.name + operator).as_bytes(), true);
        word.push_expansion(Expansion::Value(value), true);
        Ok(word)
    }

    /// Parses a redirection into `redirections`, and returns whether one came next.
    pub(super) fn redirection(&mut self, redirections: &mut Vec<(usize, Target)>) -> Parsed<bool> {
        let mut descriptor = None;
        let mut includes_errors = false;
        match self.rest {
            [b'<' | b'>', ..] => {}
            [b'&', b'>', ..] => includes_errors = self.eat("&"),
            [digit @ b'0'..=b'2', b'<' | b'>', ..] => {
                descriptor = Some(usize::from(digit - b'0'));
                self.advance(1);
            }
            rest => {
                let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
                if let Some(b'<' | b'>') = rest.get(digits) {
                    return self.fail(needs_shell(format!("`{}`", shown(&rest[..=digits]))));
                }
                return Ok(false);
            }
        }

        if self.is_at("<(") || self.is_at(">(") {
            return self.fail(needs_shell("`<(…)`"));
        }
        if self.eat("<<<") {
            let text = Target::Text(self.redirected_word()?);
            redirections.push((descriptor.unwrap_or(0), text));
        } else if self.is_at("<<") {
            return self.fail(needs_shell("a here-document"));
        } else if self.eat("<") {
            let file = Target::Read(self.redirected_word()?);
            redirections.push((descriptor.unwrap_or(0), file));
        } else {
            let is_duplication = self.eat(">&");
            let append = !is_duplication && self.eat(">>");
            if !is_duplication && !append {
                self.eat(">");
            }
            let file = self.redirected_word()?;
            let target = match file.literal() {
                _ if !is_duplication => Target::Write { file, append },
                Some(b"1") => Target::Stream(1),
                Some(b"2") => Target::Stream(2),
                Some([b'-' | b'0'..=b'9']) => {
                    return self.fail(needs_shell(">& with anything but 1 or 2"));
                }
                // `>&FILE` is `&>FILE`.
                _ => {
                    includes_errors = true;
                    Target::Write { file, append }
                }
            };
            redirections.push((descriptor.unwrap_or(1), target));
        }
        if includes_errors {
            redirections.push((2, Target::Stream(1)));
        }
        Ok(true)
    }

    fn redirected_word(&mut self) -> Parsed<Word> {
        self.skip_blanks();
        match self.word_and_blanks()? {
            Some(word) => Ok(word),
            None => self.fail(Unsupported::RedirectionWithoutFile),
        }
    }
}
