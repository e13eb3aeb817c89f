//! Finds the message whose English value gives a text, and the values of its variables.

use std::collections::HashMap;
use std::rc::Rc;

use fluent_syntax::ast::{Entry, Expression, InlineExpression, PatternElement};
use fluent_syntax::unicode::unescape_unicode_to_string;

/// How deep causes may lie inside each other.
const DEPTH_MAX: usize = 7;

/// The English values of all messages.
pub struct Patterns(pub(super) Vec<Pattern>);

/// One English value: a text, and then each variable with the text that follows it.
pub(super) struct Pattern {
    pub id: &'static str,
    pub start: String,
    pub variables: Vec<(&'static str, String)>,
}

/// A message that gives a text.
pub struct Match<'a> {
    pub id: &'static str,
    pub english: &'a str,
    pub values: Vec<(&'static str, Value<'a>)>,
    /// How many bytes of the text are the words of this message and of those inside it.
    pub(super) known_bytes: usize,
}

/// The part of a text for which a variable stands.
pub enum Value<'a> {
    Text(&'a str),
    Cause(Rc<Match<'a>>),
}

/// The best match of each part of a text that has been tried, at each depth.
type Memo<'a> = HashMap<(&'a str, usize), Option<Rc<Match<'a>>>>;

impl Patterns {
    /// Reads the English Fluent source.
    pub fn parse(source: &'static str) -> Self {
        let resource = fluent_syntax::parser::parse(source).expect("the tests parse this file");
        let mut patterns = Vec::new();
        for entry in resource.body {
            if let Entry::Message(message) = entry
                && let Some(value) = message.value
            {
                patterns.push(Pattern::new(message.id.name, &value.elements));
            }
        }
        Self(patterns)
    }

    /// Returns the match that leaves the least of the text to variables.
    pub fn find<'a>(&self, text: &'a str) -> Option<Rc<Match<'a>>> {
        self.find_at_depth(text, 0, &mut Memo::new())
    }

    fn find_at_depth<'a>(
        &self,
        text: &'a str,
        depth: usize,
        memo: &mut Memo<'a>,
    ) -> Option<Rc<Match<'a>>> {
        if depth == DEPTH_MAX {
            return None;
        }
        if let Some(known) = memo.get(&(text, depth)) {
            return known.clone();
        }

        let best = self
            .0
            .iter()
            .filter_map(|pattern| self.try_pattern(pattern, text, depth, memo))
            .max_by_key(|found| found.known_bytes)
            .map(Rc::new);
        memo.insert((text, depth), best.clone());
        best
    }

    fn try_pattern<'a>(
        &self,
        pattern: &Pattern,
        text: &'a str,
        depth: usize,
        memo: &mut Memo<'a>,
    ) -> Option<Match<'a>> {
        let mut found = Match {
            id: pattern.id,
            english: text,
            values: Vec::new(),
            known_bytes: text.len(),
        };
        for (name, part) in pattern.split(text)? {
            found.known_bytes -= part.len();
            if name.starts_with("text")
                && let Some(inner) = self.find_at_depth(part, depth + 1, memo)
            {
                found.known_bytes += inner.known_bytes;
                found.values.push((name, Value::Cause(inner)));
            } else {
                found.values.push((name, Value::Text(part)));
            }
        }
        Some(found)
    }
}

impl Pattern {
    fn new(id: &'static str, elements: &[PatternElement<&'static str>]) -> Self {
        let mut pattern = Self {
            id,
            start: String::new(),
            variables: Vec::new(),
        };
        for element in elements {
            match element {
                PatternElement::TextElement { value } => pattern.push_text(value),
                PatternElement::Placeable { expression } => match expression {
                    Expression::Inline(InlineExpression::StringLiteral { value }) => {
                        pattern.push_text(&unescape_unicode_to_string(value));
                    }
                    Expression::Inline(InlineExpression::VariableReference { id }) => {
                        pattern.variables.push((id.name, String::new()));
                    }
                    _ => unreachable!("the English value of {id} has only text and variables"),
                },
            }
        }
        pattern
    }

    fn push_text(&mut self, text: &str) {
        match self.variables.last_mut() {
            Some((_, following)) => following.push_str(text),
            None => self.start.push_str(text),
        }
    }

    /// Returns the part of the text for each variable, or `None` if the text has another form. Each
    /// part is as short as it can be, and none is empty.
    fn split<'a>(&self, text: &'a str) -> Option<Vec<(&'static str, &'a str)>> {
        let mut rest = text.strip_prefix(&self.start)?;
        let Some(((last_name, end), others)) = self.variables.split_last() else {
            return rest.is_empty().then(Vec::new);
        };
        rest = rest.strip_suffix(end)?;

        let mut parts = Vec::new();
        for (name, following) in others {
            let first_length = rest.chars().next()?.len_utf8();
            let length = first_length + rest[first_length..].find(following)?;
            parts.push((*name, &rest[..length]));
            rest = &rest[length + following.len()..];
        }
        parts.push((*last_name, rest));

        let fits = |&(name, part): &(&str, &str)| {
            !part.is_empty() && (name != "count" || part.parse::<f64>().is_ok())
        };
        parts.iter().all(fits).then_some(parts)
    }
}

impl<'a> Match<'a> {
    /// Returns the text of a variable that holds no cause.
    pub fn text_of(&self, wanted: &str) -> Option<&'a str> {
        self.values.iter().find_map(|(name, value)| match value {
            Value::Text(text) if *name == wanted => Some(*text),
            _ => None,
        })
    }

    /// Returns whether a translation starts with one of the texts that were inserted into it.
    pub fn inserts_start_of(&self, translation: &str) -> bool {
        self.values.iter().any(|(_, value)| match value {
            Value::Text(text) => translation
                .strip_prefix(text)
                .is_some_and(|rest| !rest.starts_with(char::is_alphabetic)),
            Value::Cause(inner) => inner.inserts_start_of(translation),
        })
    }
}
