//! Evaluates arithmetic expressions: C's operators and `**`, on 64-bit integers that wrap.

use anyhow::anyhow;
use turno_policy::sandbox::NESTING_MAX;
use turno_policy::sandbox::syntax::{Word, is_name, is_name_byte};

use super::shell::{Flow, Shell, Stop};
use super::streams::Streams;

/// The binary operators, each with its precedence. Of two with the same start, the longer is first.
#[rustfmt::skip]
const BINARY_OPERATORS: [(&str, u8); 19] = [
    ("**", 11), ("*", 10), ("/", 10), ("%", 10), ("+", 9), ("-", 9), ("<<", 8), (">>", 8),
    ("<=", 7), (">=", 7), ("<", 7), (">", 7), ("==", 6), ("!=", 6),
    ("&&", 2), ("||", 1), ("&", 5), ("^", 4), ("|", 3),
];
/// The operators that can stand before the `=` of an assignment.
const COMBINED_OPERATORS: [&str; 10] = ["*", "/", "%", "+", "-", "<<", ">>", "&", "^", "|"];

impl Shell {
    /// Expands and evaluates the expression of `$((…))` or of a subscript.
    pub fn evaluate_word(&mut self, expression: &Word, streams: &Streams) -> Flow<i64> {
        let text = self.expand_to_text(expression, streams)?;
        evaluate(self, &text, 0)
    }

    /// Evaluates an expression of `let`, `((` or `[[`, where an error fails only that command.
    pub fn evaluate_for_command(&mut self, text: &[u8]) -> Flow<i64> {
        match evaluate(self, text, 0) {
            Err(Stop::InvalidExpression(error)) => Err(Stop::Failed(error)),
            other => other,
        }
    }
}

fn evaluate(shell: &mut Shell, text: &[u8], depth: usize) -> Flow<i64> {
    if text.trim_ascii().is_empty() {
        return Ok(0);
    }
    let mut evaluator = Evaluator {
        shell,
        text,
        rest: text,
        depth,
        is_skipping: false,
    };
    let value = evaluator.nested(Evaluator::sequence)?;
    if !evaluator.rest.trim_ascii().is_empty() {
        return evaluator.fail("syntax error; only integers are supported");
    }
    Ok(value)
}

/// A variable, or one element of it.
struct Place<'a> {
    name: &'a str,
    index: Option<i64>,
}

struct Evaluator<'a, 's> {
    shell: &'s mut Shell,
    text: &'a [u8],
    rest: &'a [u8],
    depth: usize,
    /// Whether this is the side of `&&`, `||` or `?:` that is only parsed.
    is_skipping: bool,
}

impl<'a> Evaluator<'a, '_> {
    fn fail<T>(&self, cause: &str) -> Flow<T> {
        let text = String::from_utf8_lossy(self.text.trim_ascii());
        Err(Stop::InvalidExpression(anyhow!("{text}: {cause}")))
    }

    fn is_at(&self, token: &str) -> bool {
        self.rest.trim_ascii_start().starts_with(token.as_bytes())
    }

    fn eat(&mut self, token: &str) -> bool {
        let is_next = self.is_at(token);
        if is_next {
            self.rest = &self.rest.trim_ascii_start()[token.len()..];
        }
        is_next
    }

    fn expect(&mut self, token: &str) -> Flow<()> {
        if !self.eat(token) {
            return self.fail(&format!("`{token}` is missing"));
        }
        Ok(())
    }

    fn nested(&mut self, parse: impl FnOnce(&mut Self) -> Flow<i64>) -> Flow<i64> {
        if self.depth == NESTING_MAX {
            return self.fail(&format!("it nests more than {NESTING_MAX} levels deep"));
        }
        self.depth += 1;
        let value = parse(self);
        self.depth -= 1;
        value
    }

    fn skipping(&mut self, skips: bool, parse: impl FnOnce(&mut Self) -> Flow<i64>) -> Flow<i64> {
        let outer = self.is_skipping;
        self.is_skipping |= skips;
        let value = self.nested(parse);
        self.is_skipping = outer;
        value
    }

    fn sequence(&mut self) -> Flow<i64> {
        let mut value = self.assignment()?;
        while self.eat(",") {
            value = self.assignment()?;
        }
        Ok(value)
    }

    fn assignment(&mut self) -> Flow<i64> {
        if !self.is_at_assignment() {
            return self.conditional();
        }
        let place = self.place()?;
        let operator = COMBINED_OPERATORS.into_iter().find(|it| self.eat(it));
        self.expect("=")?;
        let mut value = self.nested(Self::assignment)?;
        if let Some(operator) = operator {
            let earlier = self.load(&place)?;
            value = self.apply(earlier, operator, value)?;
        }
        self.store(&place, value)
    }

    fn is_at_assignment(&self) -> bool {
        let (name, mut after) = split_word(self.rest);
        if after.starts_with(b"[") {
            let mut open_brackets = 0;
            let closing = after.iter().position(|byte| {
                open_brackets += i32::from(*byte == b'[') - i32::from(*byte == b']');
                open_brackets == 0
            });
            after = closing.map_or(&[], |closing| &after[closing + 1..]);
        }
        let after = after.trim_ascii_start();
        let mut operators = COMBINED_OPERATORS.iter();
        let is_combined = operators.any(|operator| {
            let rest = after.strip_prefix(operator.as_bytes());
            rest.is_some_and(|rest| rest.starts_with(b"="))
        });
        is_name(name) && (is_combined || (after.starts_with(b"=") && !after.starts_with(b"==")))
    }

    fn conditional(&mut self) -> Flow<i64> {
        let condition = self.binary(0)?;
        if !self.eat("?") {
            return Ok(condition);
        }
        let if_true = self.skipping(condition == 0, Self::sequence)?;
        self.expect(":")?;
        let if_false = self.skipping(condition != 0, Self::conditional)?;
        Ok(if condition != 0 { if_true } else { if_false })
    }

    /// Evaluates operators whose precedence is at least `lowest`.
    fn binary(&mut self, lowest: u8) -> Flow<i64> {
        let mut left = self.unary()?;
        while let Some(&(operator, precedence)) =
            BINARY_OPERATORS.iter().find(|(it, _)| self.is_at(it))
            && precedence >= lowest
        {
            self.eat(operator);
            let is_decided = (operator == "&&" && left == 0) || (operator == "||" && left != 0);
            // Only `**` groups from the right.
            let lowest = precedence + u8::from(operator != "**");
            let right = self.skipping(is_decided, |evaluator| evaluator.binary(lowest))?;
            left = self.apply(left, operator, right)?;
        }
        Ok(left)
    }

    fn apply(&self, left: i64, operator: &str, right: i64) -> Flow<i64> {
        Ok(match operator {
            _ if self.is_skipping => 0,
            "/" | "%" if right == 0 => return self.fail("division by 0"),
            "**" if right < 0 => return self.fail("the exponent is negative"),
            "**" => left.wrapping_pow(u32::try_from(right).unwrap_or(u32::MAX)),
            "*" => left.wrapping_mul(right),
            "/" => left.wrapping_div(right),
            "%" => left.wrapping_rem(right),
            "+" => left.wrapping_add(right),
            "-" => left.wrapping_sub(right),
            "<<" => left.wrapping_shl(right as u32),
            ">>" => left.wrapping_shr(right as u32),
            "<" => i64::from(left < right),
            "<=" => i64::from(left <= right),
            ">" => i64::from(left > right),
            ">=" => i64::from(left >= right),
            "==" => i64::from(left == right),
            "!=" => i64::from(left != right),
            "&" => left & right,
            "^" => left ^ right,
            "|" => left | right,
            "&&" => i64::from(left != 0 && right != 0),
            "||" => i64::from(left != 0 || right != 0),
            _ => unreachable!("{operator} is not in the table of operators"),
        })
    }

    fn unary(&mut self) -> Flow<i64> {
        let start = self.rest;
        if let Some(change) = self.increment() {
            if is_name(split_word(self.rest).0) {
                let place = self.place()?;
                let value = self.load(&place)?.wrapping_add(change);
                return self.store(&place, value);
            }
            self.rest = start;
        }

        if self.eat("-") {
            Ok(self.nested(Self::unary)?.wrapping_neg())
        } else if self.eat("+") {
            self.nested(Self::unary)
        } else if self.eat("!") {
            Ok(i64::from(self.nested(Self::unary)? == 0))
        } else if self.eat("~") {
            Ok(!self.nested(Self::unary)?)
        } else if self.eat("(") {
            let value = self.nested(Self::sequence)?;
            self.expect(")")?;
            Ok(value)
        } else if is_name(split_word(self.rest).0) {
            let place = self.place()?;
            let value = self.load(&place)?;
            if let Some(change) = self.increment() {
                self.store(&place, value.wrapping_add(change))?;
            }
            Ok(value)
        } else {
            self.number()
        }
    }

    /// Consumes `++` or `--`, and returns what it adds.
    fn increment(&mut self) -> Option<i64> {
        if self.eat("++") {
            return Some(1);
        }
        self.eat("--").then_some(-1)
    }

    fn word(&mut self) -> &'a str {
        let (word, rest) = split_word(self.rest);
        self.rest = rest;
        str::from_utf8(word).expect("it has only ASCII")
    }

    fn number(&mut self) -> Flow<i64> {
        let word = self.word();
        let (base, digits) = if self.eat("#") {
            (word.parse().unwrap_or(0), self.word())
        } else if let Some(digits) = word.strip_prefix("0x").or(word.strip_prefix("0X")) {
            (16, digits)
        } else if word.starts_with('0') {
            (8, word)
        } else {
            (10, word)
        };
        if digits.is_empty() || !(2..=36).contains(&base) {
            return self.fail("syntax error; a number or a variable is missing");
        }

        let mut value = 0_i64;
        for digit in digits.chars() {
            let Some(digit) = digit.to_digit(base) else {
                return self.fail(&format!("{digits} is no number in base {base}"));
            };
            value = value.wrapping_mul(base.into()).wrapping_add(digit.into());
        }
        Ok(value)
    }

    fn place(&mut self) -> Flow<Place<'a>> {
        let name = self.word();
        let mut index = None;
        if self.eat("[") {
            index = Some(self.nested(Self::sequence)?);
            self.expect("]")?;
        }
        Ok(Place { name, index })
    }

    /// Returns a variable's value, which is itself an expression.
    fn load(&mut self, place: &Place) -> Flow<i64> {
        if self.is_skipping {
            return Ok(0);
        }
        match self.shell.variable(place.name, place.index.unwrap_or(0)) {
            Some(value) => evaluate(self.shell, &value, self.depth),
            None => self.shell.allow_unset(place.name).map(|()| 0),
        }
    }

    fn store(&mut self, place: &Place, value: i64) -> Flow<i64> {
        let variables = &mut self.shell.scope.variables;
        let text = value.to_string().into();
        match place.index {
            _ if self.is_skipping => {}
            Some(index) => variables.set_element(place.name, index, text)?,
            None => variables.set(place.name, text)?,
        }
        Ok(value)
    }
}

/// Splits off the name or the number that follows any white space.
fn split_word(text: &[u8]) -> (&[u8], &[u8]) {
    let text = text.trim_ascii_start();
    text.split_at(text.iter().take_while(|byte| is_name_byte(**byte)).count())
}
