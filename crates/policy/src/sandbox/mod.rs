//! The script language for jobs that may run only WASI. It is a subset of bash that turno runs
//! without a shell.
//!
//! The head parses such a script to refuse anything else, and the node parses it again to run it.
//! Only the node knows the values of variables, so it classifies each command again after expansion.
//!
//! | module | owns |
//! | --- | --- |
//! | [`syntax`] | the tree of a parsed script |
//! | `parser` | turning text into that tree |
//! | `action` | what a command's words ask for: a built-in, a launch or a compilation |
//! | `builtin` | the built-in commands and their options |
//! | `launch` | the `srun` that stands for `mpirun` or a bare module |
//! | `compilation`, `compiler_options` | compile lines, and the options that they may have |

mod action;
mod builtin;
mod compilation;
mod compiler_options;
mod launch;
mod parser;
pub mod syntax;
#[cfg(test)]
mod tests;

use turno_model::text;
use turno_slurm::InputError;

pub use self::action::{Action, TimeOptions};
pub use self::builtin::{Builtin, ShellOptions};
pub use self::compilation::{Compilation, CompilerRun, Language};
pub use self::launch::{LAUNCHERS, Launch};
use self::syntax::Script;
use crate::commands;

/// How deep loops, conditions, expansions and parentheses may lie inside each other.
pub const NESTING_MAX: usize = 32;
/// The most commands, words and expansions in a script's text, all together.
const ELEMENTS_MAX: usize = 250_000;

const SUPPORTED_SYNTAX: &str = "compile lines, WebAssembly programs, and the shell commands that \
    the manual lists under Sandbox scripts";

/// Stands for an expansion while a script is checked. No real argument can contain it.
const UNKNOWN_VALUE: u8 = 0;

/// A script uses something that the sandbox does not support.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: {cause}; a script here has only {SUPPORTED_SYNTAX}")]
pub struct ScriptError {
    line: usize,
    cause: Unsupported,
}

/// Why a script or one of its commands is refused.
#[derive(Debug, thiserror::Error)]
pub enum Unsupported {
    #[error("the interpreter must be #!/bin/bash or #!/bin/sh")]
    Interpreter,
    #[error("{0} needs a shell")]
    ShellSyntax(String),
    #[error("a quote is not closed")]
    UnclosedQuote,
    #[error("a redirection has no file")]
    RedirectionWithoutFile,
    #[error("there is a syntax error at {0}")]
    Unexpected(String),
    #[error("the script ends too early")]
    UnexpectedEnd,
    #[error("the matching {0} is missing")]
    Missing(String),
    #[error("the script nests more than {NESTING_MAX} levels deep")]
    TooDeep,
    #[error("the script has more than {ELEMENTS_MAX} commands and words")]
    TooLong,
    #[error("{0} is native code")]
    NativeCommand(String),
    #[error("{command} cannot take {argument} in the sandbox")]
    Argument { command: String, argument: String },
    #[error("{0} needs a value")]
    MissingValue(String),
    #[error("--local would leave the sandbox")]
    LocalLaunch,
    #[error("the launch names no module")]
    EmptyLaunch,
    #[error(transparent)]
    LaunchOptions(InputError),
}

impl Unsupported {
    fn argument(command: &str, argument: &[u8]) -> Self {
        Self::Argument {
            command: command.to_owned(),
            argument: shown(argument),
        }
    }
}

fn needs_shell(syntax: impl Into<String>) -> Unsupported {
    Unsupported::ShellSyntax(syntax.into())
}

/// Returns a word of the script as a message shows it.
fn shown(word: &[u8]) -> String {
    let word = String::from_utf8_lossy(word).replace(char::from(UNKNOWN_VALUE), "…");
    text::shorten(&word, 80).into_owned()
}

/// Returns whether only the node will know what the word is.
fn is_unknown(word: &[u8]) -> bool {
    word.contains(&UNKNOWN_VALUE)
}

/// Returns whether `word` is one of the words in `list`.
fn is_listed(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}

/// Parses and checks a script. `skipped_lines` is the number of lines that the user's file had
/// before the `#!` line, so that line numbers match that file.
pub fn read(script: &[u8], skipped_lines: usize) -> Result<Script, ScriptError> {
    let line = skipped_lines + 1;
    let options = parse_interpreter(script).map_err(|cause| ScriptError { line, cause })?;
    let lines = parser::parse(script, line)?;
    Ok(Script { lines, options })
}

/// Checks that the `#!` line names `sh` or `bash`, and returns its options.
fn parse_interpreter(script: &[u8]) -> Result<ShellOptions, Unsupported> {
    let line = script
        .split(|&byte| byte == b'\n')
        .next()
        .unwrap_or_default();
    let line = String::from_utf8_lossy(line);
    let mut words = line
        .split_whitespace()
        .skip_while(|word| word.ends_with("/env"));
    let shell = words.next().map(commands::program_name);
    if !matches!(shell.as_deref(), Some("sh" | "bash")) {
        return Err(Unsupported::Interpreter);
    }

    let mut options = ShellOptions::default();
    for flags in words.filter(|word| *word != "--login") {
        let letters = flags.strip_prefix('-').ok_or(Unsupported::Interpreter)?;
        for letter in letters.bytes().filter(|letter| *letter != b'l') {
            *options.by_letter(letter).ok_or(Unsupported::Interpreter)? = true;
        }
    }
    Ok(options)
}
