//! Parses words, with their quotes and backslashes.

use super::{DELIMITERS, Parsed, Parser};
use crate::sandbox::syntax::{Expansion, Parameter, Word};
use crate::sandbox::{ScriptError, Unsupported, needs_shell};

impl Parser<'_> {
    /// Parses a word and the blanks after it, if a word comes next.
    pub(super) fn word_and_blanks(&mut self) -> Parsed<Option<Word>> {
        let word = self.word_until(DELIMITERS)?;
        if word.is_absent() {
            return Ok(None);
        }
        self.count_element()?;
        self.skip_blanks();
        Ok(Some(word))
    }

    /// Parses text outside quotes, up to one of the bytes in `ends`.
    pub(super) fn word_until(&mut self, ends: &[u8]) -> Parsed<Word> {
        let mut word = Word::default();
        self.tilde(&mut word)?;
        while !self.rest.is_empty() && !self.next_is_one_of(ends) {
            self.unquoted_part(&mut word)?;
        }
        Ok(word)
    }

    /// Parses the value of an assignment, in which `~` may also follow a colon.
    pub(super) fn assigned_word(&mut self) -> Parsed<Word> {
        let mut word = Word::default();
        self.tilde(&mut word)?;
        while !self.rest.is_empty() && !self.next_is_one_of(DELIMITERS) {
            let is_colon = self.is_at(":");
            self.unquoted_part(&mut word)?;
            if is_colon {
                self.tilde(&mut word)?;
            }
        }
        Ok(word)
    }

    /// Parses a `~` that stands for the home directory, if one comes next.
    fn tilde(&mut self, word: &mut Word) -> Parsed<()> {
        let Some(after) = self.rest.strip_prefix(b"~") else {
            return Ok(());
        };
        let ends_name = |byte: &u8| b"/:}".contains(byte) || DELIMITERS.contains(byte);
        if after.first().is_none_or(ends_name) {
            self.count_element()?;
            self.advance(1);
            word.push_expansion(Expansion::Parameter(Parameter::named("HOME")), true);
        } else if after[0].is_ascii_alphabetic() {
            return self.fail(needs_shell("`~USER`"));
        }
        Ok(())
    }

    fn unquoted_part(&mut self, word: &mut Word) -> Parsed<()> {
        if self.next_is_one_of(b"'\"\\") {
            self.count_element()?;
        }
        match self.next() {
            Some(b'\'') => self.single_quoted(word)?,
            Some(b'"') => self.double_quoted(word)?,
            Some(b'$') => self.after_dollar(word, false)?,
            Some(b'`') => self.backquoted(word, false)?,
            Some(b'\\') => self.escaped(word),
            Some(byte) => word.push(&[byte], false),
            None => {}
        }
        Ok(())
    }

    /// Parses the byte after a backslash. An escaped newline continues the line.
    fn escaped(&mut self, word: &mut Word) {
        if let Some(byte) = self.next()
            && byte != b'\n'
        {
            word.push(&[byte], true);
        }
    }

    fn single_quoted(&mut self, word: &mut Word) -> Parsed<()> {
        let line = self.line;
        word.push(self.take_while(|byte| byte != b'\''), true);
        self.close_quote("'", line)
    }

    fn double_quoted(&mut self, word: &mut Word) -> Parsed<()> {
        let line = self.line;
        // Even empty quotes make a word.
        if self.is_at("\"") {
            word.push(b"", true);
        }
        while !self.rest.is_empty() && !self.is_at("\"") {
            self.quoted_part(word)?;
        }
        self.close_quote("\"", line)
    }

    /// Parses one byte or expansion as it is read between double quotes.
    pub(super) fn quoted_part(&mut self, word: &mut Word) -> Parsed<()> {
        match self.next() {
            Some(b'$') => self.after_dollar(word, true)?,
            Some(b'`') => self.backquoted(word, true)?,
            Some(b'\\') if self.next_is_one_of(b"$`\"\\\n") => self.escaped(word),
            Some(byte) => word.push(&[byte], true),
            None => {}
        }
        Ok(())
    }

    pub(super) fn close_quote(&mut self, quote: &str, line: usize) -> Parsed<()> {
        if self.eat(quote) {
            return Ok(());
        }
        let cause = Unsupported::UnclosedQuote;
        Err(ScriptError { line, cause })
    }

    /// Parses the text of an arithmetic expression, and the `closing` punctuation after it.
    pub(super) fn arithmetic_until(&mut self, closing: &str) -> Parsed<Word> {
        let line = self.line;
        let mut word = Word::default();
        let mut open_brackets = 0_usize;
        while open_brackets > 0 || !self.eat(closing) {
            match self.peek() {
                Some(b'(' | b'[') => open_brackets += 1,
                Some(b')' | b']') if open_brackets > 0 => open_brackets -= 1,
                None | Some(b')' | b']') => return self.fail_for_missing(closing, line),
                Some(_) => {}
            }
            if !self.eat("\"") {
                self.quoted_part(&mut word)?;
            }
        }
        Ok(word)
    }
}
