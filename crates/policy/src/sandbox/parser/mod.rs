//! Turns a script's text into a tree. This file moves through the text, and reads lists of commands.
//!
//! The head parses any user's script, so the work is linear in the text, and nesting is limited.

mod compound;
mod conditions;
mod expansions;
mod simple;
mod words;

use super::syntax::{Chain, List, Pipeline, RunsAfter, Statement, Timing};
use super::{ELEMENTS_MAX, NESTING_MAX, ScriptError, Unsupported, needs_shell, shown};

/// The bytes that end a word outside quotes.
const DELIMITERS: &[u8] = b" \t\n;&|<>()";
/// The keywords that end a list of commands.
const LIST_ENDS: [&str; 7] = ["then", "elif", "else", "fi", "do", "done", "}"];

type Parsed<T> = Result<T, ScriptError>;

/// Returns the commands of each line. The text starts on `first_line` of the user's file.
pub fn parse(text: &[u8], first_line: usize) -> Parsed<Vec<List>> {
    let mut parser = Parser {
        rest: text,
        line: first_line,
        depth: 0,
        elements: 0,
    };
    if let Some(position) = text.iter().position(|byte| *byte == 0) {
        parser.advance(position);
        return parser.fail(Unsupported::Unexpected("\\0".to_owned()));
    }

    let mut lines = Vec::new();
    loop {
        parser.skip_empty_lines();
        if parser.rest.is_empty() {
            return Ok(lines);
        }
        lines.push(parser.line_of_commands()?);
    }
}

struct Parser<'a> {
    rest: &'a [u8],
    /// The line of the next byte. Only [`Self::advance`] may move through the text.
    line: usize,
    depth: usize,
    /// How many commands, words and expansions have been read.
    elements: usize,
}

impl<'a> Parser<'a> {
    fn peek(&self) -> Option<u8> {
        self.rest.first().copied()
    }

    fn next_is_one_of(&self, set: &[u8]) -> bool {
        self.peek().is_some_and(|byte| set.contains(&byte))
    }

    /// Consumes this many bytes, and returns them.
    fn advance(&mut self, count: usize) -> &'a [u8] {
        let (consumed, rest) = self.rest.split_at(count);
        self.line += consumed.iter().filter(|byte| **byte == b'\n').count();
        self.rest = rest;
        consumed
    }

    fn next(&mut self) -> Option<u8> {
        let byte = self.peek()?;
        self.advance(1);
        Some(byte)
    }

    fn take_while(&mut self, belongs: impl Fn(u8) -> bool) -> &'a [u8] {
        let count = self.rest.iter().take_while(|byte| belongs(**byte)).count();
        self.advance(count)
    }

    fn is_at(&self, expected: &str) -> bool {
        self.rest.starts_with(expected.as_bytes())
    }

    /// Consumes `expected` if it comes next.
    fn eat(&mut self, expected: &str) -> bool {
        let is_next = self.is_at(expected);
        if is_next {
            self.advance(expected.len());
        }
        is_next
    }

    fn is_at_keyword(&self, keyword: &str) -> bool {
        let following = self.rest.get(keyword.len());
        self.is_at(keyword) && following.is_none_or(|byte| DELIMITERS.contains(byte))
    }

    /// Consumes `keyword`, and the blanks after it, if it is the next word.
    fn eat_keyword(&mut self, keyword: &str) -> bool {
        let is_next = self.is_at_keyword(keyword);
        if is_next {
            self.advance(keyword.len());
            self.skip_blanks();
        }
        is_next
    }

    /// Consumes `keyword`, which belongs to a construct that began on `start_line`.
    fn expect_keyword(&mut self, keyword: &str, start_line: usize) -> Parsed<()> {
        if self.eat_keyword(keyword) {
            return Ok(());
        }
        self.fail_for_missing(keyword, start_line)
    }

    /// Consumes the punctuation that closes what began on `start_line`.
    fn expect(&mut self, closing: &str, start_line: usize) -> Parsed<()> {
        if self.eat(closing) {
            return Ok(());
        }
        self.fail_for_missing(closing, start_line)
    }

    /// Skips spaces, continued lines and a comment.
    fn skip_blanks(&mut self) {
        while self.eat(" ") || self.eat("\t") || self.eat("\\\n") {}
        if self.is_at("#") {
            self.take_while(|byte| byte != b'\n');
        }
    }

    fn skip_empty_lines(&mut self) {
        self.skip_blanks();
        while self.eat("\n") {
            self.skip_blanks();
        }
    }

    fn fail<T>(&self, cause: Unsupported) -> Parsed<T> {
        let line = self.line;
        Err(ScriptError { line, cause })
    }

    fn fail_at_next_word<T>(&self) -> Parsed<T> {
        let word = self.rest.split(u8::is_ascii_whitespace).next();
        self.fail(match word {
            _ if self.rest.is_empty() => Unsupported::UnexpectedEnd,
            None | Some([]) => Unsupported::Unexpected("the end of the line".to_owned()),
            Some(word) => Unsupported::Unexpected(format!("`{}`", shown(word))),
        })
    }

    fn fail_for_missing<T>(&self, closing: &str, start_line: usize) -> Parsed<T> {
        if !self.rest.is_empty() {
            return self.fail_at_next_word();
        }
        Err(ScriptError {
            line: start_line,
            cause: Unsupported::Missing(format!("`{closing}`")),
        })
    }

    /// Counts one more command, word or expansion.
    fn count_element(&mut self) -> Parsed<()> {
        self.elements += 1;
        if self.elements > ELEMENTS_MAX {
            return self.fail(Unsupported::TooLong);
        }
        Ok(())
    }

    /// Runs `parse` one level deeper. Every recursion of the parser passes through here.
    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth == NESTING_MAX {
            return self.fail(Unsupported::TooDeep);
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    /// Parses the commands up to the end of a line, outside any loop or condition.
    fn line_of_commands(&mut self) -> Parsed<List> {
        let mut list = List::new();
        while !self.rest.is_empty() && !self.eat("\n") {
            list.push(self.chain()?);
            if !self.eat_semicolon() && !self.rest.is_empty() && !self.is_at("\n") {
                return self.fail_at_next_word();
            }
        }
        Ok(list)
    }

    /// Parses commands up to a closing keyword, a `)` or the end of the text. There may be none.
    fn list(&mut self) -> Parsed<List> {
        self.nested(|parser| {
            let mut list = List::new();
            loop {
                parser.skip_empty_lines();
                if parser.is_at_list_end() {
                    return Ok(list);
                }
                list.push(parser.chain()?);
                if !parser.eat_semicolon() && !parser.is_at("\n") {
                    return Ok(list);
                }
            }
        })
    }

    fn is_at_list_end(&self) -> bool {
        self.rest.is_empty()
            || self.is_at(")")
            || LIST_ENDS.iter().any(|end| self.is_at_keyword(end))
    }

    fn eat_semicolon(&mut self) -> bool {
        let is_next = self.eat(";");
        self.skip_blanks();
        is_next
    }

    fn chain(&mut self) -> Parsed<Chain> {
        let mut chain = vec![(RunsAfter::Anything, self.pipeline()?)];
        loop {
            let runs_after = if self.eat("&&") {
                RunsAfter::Success
            } else if self.eat("||") {
                RunsAfter::Failure
            } else if self.is_at("&") {
                return self.fail(needs_shell("`&`"));
            } else {
                return Ok(chain);
            };
            self.skip_empty_lines();
            chain.push((runs_after, self.pipeline()?));
        }
    }

    fn pipeline(&mut self) -> Parsed<Pipeline> {
        let mut timing = None;
        let mut is_negated = false;
        loop {
            if self.eat_keyword("!") {
                is_negated = !is_negated;
            } else if !self.eat_keyword("time") {
                break;
            } else if self.eat_keyword("-p") {
                timing = Some(Timing::Posix);
            } else {
                timing = Some(Timing::Default);
            }
        }

        let mut statements = vec![self.statement()?];
        while !self.is_at("||") && self.eat("|") {
            self.skip_empty_lines();
            statements.push(self.statement()?);
        }
        Ok(Pipeline {
            is_negated,
            timing,
            statements,
        })
    }

    /// Parses one command with its redirections, and the blanks after it.
    fn statement(&mut self) -> Parsed<Statement> {
        self.count_element()?;
        if self.is_at_list_end() {
            return self.fail_at_next_word();
        }
        let line = self.line;
        let Some(command) = self.compound_command()? else {
            return self.simple_statement();
        };

        let mut redirections = Vec::new();
        self.skip_blanks();
        while self.redirection(&mut redirections)? {
            self.skip_blanks();
        }
        Ok(Statement {
            line,
            command,
            redirections,
        })
    }
}
