//! Translates *causes*: the refusals, warnings and reasons that the rest of turno words in English.
//!
//! A cause is made where nobody knows its reader: in the scheduler, in a parser, or on a node. It
//! may be stored for years, in a job's record or in the audit log. So its English text is its key,
//! as in gettext, and it is translated when it is shown. `matching` finds the message whose English
//! value gives the text, and the same message is then formatted in the reader's language.
//!
//! In the Fluent files of this directory:
//!
//! - An English value is exactly what the code writes, with a variable for each inserted part.
//! - A variable whose name starts with `text` holds another cause, which is translated too.
//! - The variable `count` holds a number.
//! - The variable `message` holds the message of the policy's rule `rule`.
//! - The attribute `.portal` words the message for someone who has no shell.
//!
//! The tests check that the files and the code agree. An unknown cause is shown as it is.

mod matching;
#[cfg(test)]
mod tests;

use std::sync::LazyLock;

use self::matching::{Match, Patterns, Value};
use super::{Catalog, Translator};

macro_rules! source {
    ($language:literal) => {
        (
            $language,
            concat!(
                include_str!(concat!($language, "/jobs.ftl")),
                include_str!(concat!($language, "/apps.ftl")),
                include_str!(concat!($language, "/people.ftl")),
                include_str!(concat!($language, "/reports.ftl")),
            ),
        )
    };
}

/// The Fluent source of the causes, by language. English comes first.
pub(super) const SOURCES: [(&str, &str); 4] =
    [source!("en"), source!("es"), source!("fr"), source!("pt")];

static CATALOG: LazyLock<Catalog> = LazyLock::new(|| Catalog::of(SOURCES));
static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| Patterns::parse(SOURCES[0].1));

/// The first words that are names of programs, and so keep their small letter.
const PROGRAMS: [&str; 5] = ["turno", "sbatch", "srun", "salloc", "scontrol"];

impl Translator<'_> {
    /// Translates a cause. Lines after its first, such as those of a backtrace, stay as they are.
    pub fn cause(&self, english: &str) -> String {
        if let Some((first, rest)) = english.split_once('\n') {
            return format!("{}\n{rest}", self.cause(first));
        }
        match PATTERNS.find(english) {
            Some(found) => self.format_match(&found),
            None => english.to_owned(),
        }
    }

    /// Translates a cause that stands alone. It gets a capital letter, unless it starts with a
    /// name, an option or anything else that somebody has typed.
    pub fn cause_as_sentence(&self, english: &str) -> String {
        let Some(found) = PATTERNS.find(english) else {
            return english.to_owned();
        };
        let text = self.format_match(&found);
        let first_word = text.split(' ').next().unwrap_or_default();
        let is_word = first_word
            .chars()
            .all(|c| c.is_alphabetic() || "'’,".contains(c));
        if !is_word || PROGRAMS.contains(&first_word) || found.inserts_start_of(&text) {
            return text;
        }

        let mut rest = text.chars();
        let first = rest.next().into_iter().flat_map(char::to_uppercase);
        first.chain(rest).collect()
    }

    fn format_match(&self, found: &Match) -> String {
        let mut values = Vec::new();
        for (name, value) in &found.values {
            let text = match value {
                Value::Cause(inner) => self.format_match(inner),
                Value::Text(text) if *name == "message" => self.rule_message(found, text),
                Value::Text(text) => (*text).to_owned(),
            };
            values.push((*name, text));
        }

        let causes = Translator {
            catalog: &CATALOG,
            ..*self
        };
        causes
            .format(found.id, &values)
            .unwrap_or_else(|| found.english.to_owned())
    }

    /// Translates a rule's message, unless the policy no longer has the rule with that message.
    fn rule_message(&self, found: &Match, message: &str) -> String {
        let rule = found.text_of("rule").and_then(|id| self.policy?.rule(id));
        match rule {
            Some(rule) if rule.message == message => rule.message_in(self.language).to_owned(),
            _ => message.to_owned(),
        }
    }
}
