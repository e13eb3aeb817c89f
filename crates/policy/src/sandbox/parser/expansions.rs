//! Parses what starts with `$` or a backquote.

use super::{Parsed, Parser};
use crate::sandbox::syntax::{
    Expansion, Fallback, Operation, Parameter, Subscript, Word, is_name, is_name_byte,
};
use crate::sandbox::{needs_shell, shown};

/// The parameters whose name is one of these signs.
const SPECIAL_PARAMETERS: &[u8] = b"@*#?$";

impl Parser<'_> {
    /// Parses what follows a `$`. A `$` alone is plain text.
    pub(super) fn after_dollar(&mut self, word: &mut Word, is_quoted: bool) -> Parsed<()> {
        let line = self.line;
        let expansion = if self.eat("((") {
            Expansion::Arithmetic(self.nested(|parser| parser.arithmetic_until("))"))?)
        } else if self.eat("[") {
            Expansion::Arithmetic(self.nested(|parser| parser.arithmetic_until("]"))?)
        } else if self.eat("(") {
            if self.is_at("<") {
                return self.fail(needs_shell("`$(<FILE)`"));
            }
            let list = self.list()?;
            self.expect(")", line)?;
            Expansion::Output(list)
        } else if self.eat("{") {
            Expansion::Parameter(self.nested(|parser| parser.braced_parameter(is_quoted))?)
        } else if self.next_is_one_of(b"!-") || (!is_quoted && self.next_is_one_of(b"'\"")) {
            return self.fail(needs_shell(format!("`${}`", shown(&self.rest[..1]))));
        } else if let Some(name) = self.parameter_name(false) {
            Expansion::Parameter(Parameter::named(&name))
        } else {
            word.push(b"$", is_quoted);
            return Ok(());
        };
        word.push_expansion(expansion, is_quoted);
        self.count_element()
    }

    /// Parses the old form of `$(…)`, after its first backquote.
    pub(super) fn backquoted(&mut self, word: &mut Word, is_quoted: bool) -> Parsed<()> {
        let line = self.line;
        let mut text = Vec::new();
        while !self.rest.is_empty() && !self.is_at("`") {
            match self.rest {
                [b'\\', b'$' | b'`' | b'\\', ..] => _ = self.next(),
                [b'\\', b'"', ..] if is_quoted => _ = self.next(),
                _ => {}
            }
            text.extend(self.next());
        }
        self.close_quote("`", line)?;

        let mut inner = Parser {
            rest: &text,
            line,
            ..*self
        };
        let list = inner.list()?;
        if !inner.rest.is_empty() {
            return inner.fail_at_next_word();
        }
        self.elements = inner.elements;
        word.push_expansion(Expansion::Output(list), is_quoted);
        self.count_element()
    }

    /// Parses a parameter's name. Without braces, an argument's number has one digit.
    fn parameter_name(&mut self, is_braced: bool) -> Option<String> {
        let first = self.peek()?;
        let name = if first.is_ascii_digit() && is_braced {
            self.take_while(|byte| byte.is_ascii_digit())
        } else if first.is_ascii_digit() || SPECIAL_PARAMETERS.contains(&first) {
            self.advance(1)
        } else {
            self.take_while(is_name_byte)
        };
        (!name.is_empty()).then(|| String::from_utf8_lossy(name).into_owned())
    }

    /// Parses what follows `${`.
    fn braced_parameter(&mut self, is_quoted: bool) -> Parsed<Parameter> {
        let start = self.rest;
        let line = self.line;
        let refuse = |parser: &Self| {
            let inside = start.split(|byte| b"}\n".contains(byte)).next();
            let inside = shown(inside.unwrap_or_default());
            parser.fail(needs_shell(format!("`${{{inside}}}`")))
        };

        let wants_length = !self.is_at("#}") && self.eat("#");
        let wants_indices = !wants_length && self.eat("!");
        let Some(name) = self.parameter_name(true) else {
            return refuse(self);
        };
        let mut subscript = None;
        if is_name(name.as_bytes()) {
            subscript = self.subscript()?;
        }
        let operation = match subscript {
            _ if wants_length => Some(Operation::Length),
            Some(Subscript::Each | Subscript::Joined) if wants_indices => Some(Operation::Indices),
            _ if wants_indices => return refuse(self),
            _ => self.operation(is_quoted)?,
        };

        if !self.rest.is_empty() && !self.is_at("}") {
            return refuse(self);
        }
        self.expect("}", line)?;
        Ok(Parameter {
            name,
            subscript,
            operation,
        })
    }

    fn subscript(&mut self) -> Parsed<Option<Subscript>> {
        Ok(if self.eat("[@]") {
            Some(Subscript::Each)
        } else if self.eat("[*]") {
            Some(Subscript::Joined)
        } else if self.eat("[") {
            Some(Subscript::Index(self.arithmetic_until("]")?))
        } else {
            None
        })
    }

    fn operation(&mut self, is_quoted: bool) -> Parsed<Option<Operation>> {
        for (sign, at_end) in [("#", false), ("%", true)] {
            if self.eat(sign) {
                return Ok(Some(Operation::Trim {
                    at_end,
                    is_longest: self.eat(sign),
                    pattern: self.word_until(b"}")?,
                }));
            }
        }

        let includes_empty = self.is_at(":");
        let fallback = match self.rest.get(usize::from(includes_empty)) {
            Some(b'-') => Fallback::Use,
            Some(b'=') => Fallback::Assign,
            Some(b'?') => Fallback::Fail,
            Some(b'+') => Fallback::UseIfSet,
            _ => return Ok(None),
        };
        self.advance(1 + usize::from(includes_empty));
        let word = if is_quoted {
            self.quoted_fallback()?
        } else {
            self.word_until(b"}")?
        };
        Ok(Some(Operation::IfUnset {
            fallback,
            includes_empty,
            word,
        }))
    }

    /// Parses the word of `"${NAME:-word}"`, which may have double quotes of its own.
    fn quoted_fallback(&mut self) -> Parsed<Word> {
        let mut word = Word::default();
        word.push(b"", true);
        let mut is_in_inner_quotes = false;
        while !self.rest.is_empty() && (is_in_inner_quotes || !self.is_at("}")) {
            if self.eat("\"") {
                is_in_inner_quotes = !is_in_inner_quotes;
            } else {
                self.quoted_part(&mut word)?;
            }
        }
        Ok(word)
    }
}
