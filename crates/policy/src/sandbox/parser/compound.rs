//! Parses the commands that contain other commands: loops, conditions and groups.

use super::{Parsed, Parser};
use crate::sandbox::syntax::{Command, Expansion, List, Parameter, Word};

impl Parser<'_> {
    /// Parses a compound command, if one comes next.
    pub(super) fn compound_command(&mut self) -> Parsed<Option<Command>> {
        let line = self.line;
        let command = if self.eat_keyword("if") {
            self.if_command(line)?
        } else if self.eat_keyword("for") {
            self.for_loop(line)?
        } else if self.eat_keyword("while") {
            self.while_loop(false, line)?
        } else if self.eat_keyword("until") {
            self.while_loop(true, line)?
        } else if self.eat_keyword("{") {
            Command::Group(self.list_until("}", line)?)
        } else if self.eat_keyword("[[") {
            let condition = self.condition()?;
            self.expect_keyword("]]", line)?;
            Command::Conditional(condition)
        } else if self.eat("((") {
            Command::Arithmetic(self.arithmetic_until("))")?)
        } else if self.eat("(") {
            let list = self.commands()?;
            self.expect(")", line)?;
            Command::Subshell(list)
        } else {
            return Ok(None);
        };
        Ok(Some(command))
    }

    /// Parses a list that has at least one command.
    fn commands(&mut self) -> Parsed<List> {
        let list = self.list()?;
        if list.is_empty() {
            return self.fail_at_next_word();
        }
        Ok(list)
    }

    fn list_until(&mut self, keyword: &str, start_line: usize) -> Parsed<List> {
        let list = self.commands()?;
        self.expect_keyword(keyword, start_line)?;
        Ok(list)
    }

    fn if_command(&mut self, line: usize) -> Parsed<Command> {
        let mut branches = Vec::new();
        loop {
            let condition = self.list_until("then", line)?;
            branches.push((condition, self.commands()?));
            if !self.eat_keyword("elif") {
                break;
            }
        }
        let mut otherwise = List::new();
        if self.eat_keyword("else") {
            otherwise = self.commands()?;
        }
        self.expect_keyword("fi", line)?;
        Ok(Command::If {
            branches,
            otherwise,
        })
    }

    fn while_loop(&mut self, is_until: bool, line: usize) -> Parsed<Command> {
        Ok(Command::While {
            condition: self.list_until("do", line)?,
            is_until,
            body: self.list_until("done", line)?,
        })
    }

    fn for_loop(&mut self, line: usize) -> Parsed<Command> {
        if self.eat("((") {
            return Ok(Command::ArithmeticFor {
                start: self.arithmetic_until(";")?,
                condition: self.arithmetic_until(";")?,
                step: self.arithmetic_until("))")?,
                body: self.for_body(line)?,
            });
        }

        let name = self.assigned_name()?;
        self.skip_empty_lines();
        let mut words = Vec::new();
        if self.eat_keyword("in") {
            while let Some(word) = self.word_and_blanks()? {
                words.push(word);
            }
        } else {
            let mut arguments = Word::default();
            arguments.push_expansion(Expansion::Parameter(Parameter::named("@")), true);
            words.push(arguments);
        }
        let body = self.for_body(line)?;
        Ok(Command::For { name, words, body })
    }

    fn for_body(&mut self, line: usize) -> Parsed<List> {
        self.skip_blanks();
        self.eat_semicolon();
        self.skip_empty_lines();
        self.expect_keyword("do", line)?;
        self.list_until("done", line)
    }
}
