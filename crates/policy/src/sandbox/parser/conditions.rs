//! Parses what stands between `[[` and `]]`.

use super::{Parsed, Parser};
use crate::sandbox::needs_shell;
use crate::sandbox::syntax::{BINARY_TESTS, Condition, UNARY_TESTS, Word};

impl Parser<'_> {
    pub(super) fn condition(&mut self) -> Parsed<Condition> {
        let mut alternatives = vec![self.conjunction()?];
        while self.eat("||") {
            alternatives.push(self.conjunction()?);
        }
        Ok(Condition::Any(alternatives))
    }

    fn conjunction(&mut self) -> Parsed<Condition> {
        let mut parts = vec![self.single_test()?];
        while self.eat("&&") {
            parts.push(self.single_test()?);
        }
        Ok(Condition::All(parts))
    }

    fn single_test(&mut self) -> Parsed<Condition> {
        self.skip_empty_lines();
        let line = self.line;
        if self.eat_keyword("!") {
            return Ok(Condition::Not(Box::new(self.nested(Self::single_test)?)));
        }
        if self.eat("(") {
            let inner = self.nested(Self::condition)?;
            self.expect(")", line)?;
            self.skip_blanks();
            return Ok(inner);
        }
        if let Some(operator) = self.eat_operator(&UNARY_TESTS) {
            return Ok(Condition::Unary(operator, self.operand()?));
        }

        let left = self.operand()?;
        if self.is_at("=~") {
            return self.fail(needs_shell("`=~`"));
        }
        Ok(match self.eat_operator(&BINARY_TESTS) {
            Some(operator) => Condition::Binary(left, operator, self.operand()?),
            None => Condition::Unary("-n", left),
        })
    }

    fn eat_operator(&mut self, operators: &[&'static str]) -> Option<&'static str> {
        let mut operators = operators.iter().copied();
        operators.find(|operator| self.eat_keyword(operator))
    }

    fn operand(&mut self) -> Parsed<Word> {
        if !self.is_at_keyword("]]")
            && let Some(word) = self.word_and_blanks()?
        {
            return Ok(word);
        }
        self.fail_at_next_word()
    }
}
