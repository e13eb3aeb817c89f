//! The tree of a parsed script.

use super::{ShellOptions, UNKNOWN_VALUE};

/// A parsed script.
pub struct Script {
    /// The commands of each line. A loop or an `if` belongs to the line on which it starts.
    pub lines: Vec<List>,
    /// The options of the `#!` line.
    pub options: ShellOptions,
}

/// Commands that run one after another.
pub type List = Vec<Chain>;

/// Pipelines that are joined by `&&` and `||`.
pub type Chain = Vec<(RunsAfter, Pipeline)>;

/// The result of the pipeline before it that a pipeline needs in order to run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RunsAfter {
    Anything,
    Success,
    Failure,
}

/// One command, or several that are joined by `|`.
#[derive(Debug)]
pub struct Pipeline {
    pub is_negated: bool,
    pub timing: Option<Timing>,
    pub statements: Vec<Statement>,
}

/// The form of the keyword `time`.
#[derive(Clone, Copy, Debug)]
pub enum Timing {
    Default,
    /// `time -p`
    Posix,
}

/// One command with its redirections.
#[derive(Debug)]
pub struct Statement {
    /// The line on which it starts.
    pub line: usize,
    pub command: Command,
    /// Its redirections in order, each with the descriptor (0, 1 or 2) that it changes.
    pub redirections: Vec<(usize, Target)>,
}

#[derive(Debug)]
pub enum Command {
    Simple {
        assignments: Vec<Assignment>,
        words: Vec<Word>,
    },
    /// `{ …; }`
    Group(List),
    /// `( … )`
    Subshell(List),
    If {
        /// Each condition with its commands.
        branches: Vec<(List, List)>,
        otherwise: List,
    },
    For {
        name: String,
        words: Vec<Word>,
        body: List,
    },
    /// `for ((start; condition; step))`
    ArithmeticFor {
        start: Word,
        condition: Word,
        step: Word,
        body: List,
    },
    While {
        condition: List,
        is_until: bool,
        body: List,
    },
    /// `((…))`
    Arithmetic(Word),
    /// `[[ … ]]`
    Conditional(Condition),
}

/// An expression inside `[[ … ]]`.
#[derive(Debug)]
pub enum Condition {
    Any(Vec<Condition>),
    All(Vec<Condition>),
    Not(Box<Condition>),
    Unary(&'static str, Word),
    Binary(Word, &'static str, Word),
}

/// The operators of `test` and `[[` that take one operand.
pub const UNARY_TESTS: [&str; 9] = ["-n", "-z", "-e", "-f", "-d", "-s", "-r", "-w", "-x"];
/// The operators of `test` and `[[` that take two operands.
pub const BINARY_TESTS: [&str; 13] = [
    "=", "==", "!=", "<", ">", "-eq", "-ne", "-lt", "-le", "-gt", "-ge", "-nt", "-ot",
];

/// `NAME=VALUE` and its variants.
#[derive(Debug)]
pub struct Assignment {
    pub name: String,
    /// Whether it is written with `+=`.
    pub appends: bool,
    pub value: Value,
}

#[derive(Debug)]
pub enum Value {
    Scalar(Word),
    /// `NAME[index]=value`
    Element {
        index: Word,
        value: Word,
    },
    /// `NAME=(…)`
    Array(Vec<Word>),
}

/// Where a redirection points.
#[derive(Debug)]
pub enum Target {
    Read(Word),
    Write {
        file: Word,
        append: bool,
    },
    /// Wherever this descriptor points, as in `2>&1`.
    Stream(usize),
    /// `<<<WORD`
    Text(Word),
}

/// A word that is not expanded yet.
#[derive(Debug, Default)]
pub struct Word(pub Vec<Part>);

#[derive(Debug)]
pub enum Part {
    /// Text outside quotes, in which braces and patterns have their meaning.
    Text(Vec<u8>),
    Quoted(Vec<u8>),
    Expansion {
        expansion: Box<Expansion>,
        is_quoted: bool,
    },
}

#[derive(Debug)]
pub enum Expansion {
    Parameter(Parameter),
    /// `$((…))`
    Arithmetic(Word),
    /// `$(…)`
    Output(List),
    /// The value in `export NAME=VALUE`, which is always one word.
    Value(Word),
}

/// `$NAME` or `${…}`.
#[derive(Debug)]
pub struct Parameter {
    /// A variable's name, an argument's number, or one of `@`, `*`, `#`, `?` and `$`.
    pub name: String,
    pub subscript: Option<Subscript>,
    pub operation: Option<Operation>,
}

#[derive(Debug)]
pub enum Subscript {
    /// `[@]`
    Each,
    /// `[*]`
    Joined,
    Index(Word),
}

#[derive(Debug)]
pub enum Operation {
    /// `${#NAME}`
    Length,
    /// `${!NAME[@]}`
    Indices,
    /// `${NAME:-word}` and the like.
    IfUnset {
        fallback: Fallback,
        /// Whether an empty value counts as unset, which the `:` asks for.
        includes_empty: bool,
        word: Word,
    },
    /// `${NAME#pattern}` and `${NAME%pattern}`.
    Trim {
        at_end: bool,
        is_longest: bool,
        pattern: Word,
    },
}

/// What becomes of the word in `${NAME:-word}` and the like.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fallback {
    /// `-`
    Use,
    /// `=`
    Assign,
    /// `?`
    Fail,
    /// `+`
    UseIfSet,
}

impl Parameter {
    /// Returns the parameter `$NAME`.
    pub fn named(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            subscript: None,
            operation: None,
        }
    }
}

impl Word {
    /// Returns whether there is no word at all. `""` is a word.
    pub fn is_absent(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn push(&mut self, bytes: &[u8], is_quoted: bool) {
        match (self.0.last_mut(), is_quoted) {
            (Some(Part::Text(text)), false) | (Some(Part::Quoted(text)), true) => {
                text.extend(bytes);
            }
            (_, false) => self.0.push(Part::Text(bytes.to_vec())),
            (_, true) => self.0.push(Part::Quoted(bytes.to_vec())),
        }
    }

    pub(super) fn push_expansion(&mut self, expansion: Expansion, is_quoted: bool) {
        self.0.push(Part::Expansion {
            expansion: Box::new(expansion),
            is_quoted,
        });
    }

    /// Returns the word's text if it has neither quotes nor expansions.
    pub(super) fn literal(&self) -> Option<&[u8]> {
        match &self.0[..] {
            [Part::Text(text)] => Some(text),
            _ => None,
        }
    }

    /// Returns the word's text, with [`UNKNOWN_VALUE`] for whatever only the node can expand.
    pub(super) fn known_text(&self) -> Vec<u8> {
        let mut known = Vec::new();
        for part in &self.0 {
            match part {
                Part::Text(text) => {
                    for byte in text {
                        let expands = b"*?{".contains(byte);
                        known.push(if expands { UNKNOWN_VALUE } else { *byte });
                    }
                }
                Part::Quoted(text) => known.extend(text),
                Part::Expansion { .. } => known.push(UNKNOWN_VALUE),
            }
        }
        known
    }
}

/// Returns whether the byte can be part of a variable's name.
pub fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// Returns whether the text is a valid name for a variable.
pub fn is_name(text: &[u8]) -> bool {
    text.first().is_some_and(|first| !first.is_ascii_digit())
        && text.iter().copied().all(is_name_byte)
}
