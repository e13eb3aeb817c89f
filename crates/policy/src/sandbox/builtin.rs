//! The commands that the interpreter carries out itself, and the options that each supports.

use turno_model::bytes::ByteString;

use super::{Unsupported, is_listed, is_unknown};

/// The subcommands of `module` that are accepted. None has any effect.
const MODULE_VERBS: &str =
    "load add unload rm del purge list li avail av swap switch use unuse reset restore try-load";

/// The modes of `chmod` that are accepted.
const EXECUTABLE_MODES: &str = "+x u+x a+x";

#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Builtin {
    Basename,
    #[strum(serialize = "[")]
    Bracket,
    Break,
    Cat,
    Cd,
    Chmod,
    Continue,
    Date,
    Echo,
    Exit,
    Export,
    False,
    Hostname,
    Let,
    Mkdir,
    Module,
    /// Lmod's short form of `module`.
    Ml,
    Nproc,
    Printf,
    Pwd,
    Rm,
    Seq,
    Set,
    Shift,
    Sleep,
    Tee,
    Test,
    #[strum(serialize = "true", serialize = ":")]
    True,
    Ulimit,
    Unset,
}

impl Builtin {
    pub(super) fn named(name: &str) -> Option<Self> {
        name.parse().ok()
    }

    /// Refuses the options that the interpreter does not implement.
    pub(super) fn check(self, name: &str, arguments: &[ByteString]) -> Result<(), Unsupported> {
        let mut known = arguments.iter().filter(|argument| !is_unknown(argument));
        let refused = match self {
            Self::Set if arguments.iter().any(|argument| is_unknown(argument)) => None,
            Self::Set => return ShellOptions::default().apply(arguments),
            Self::Module => {
                let verb = arguments.iter().find(|word| !word.starts_with(b"-"));
                verb.filter(|verb| !is_unknown(verb))
                    .filter(|verb| !is_listed(MODULE_VERBS, &verb.to_string_lossy()))
            }
            // A module runs whatever its mode, so this changes none.
            Self::Chmod => arguments.first().filter(|mode| {
                !is_unknown(mode) && !is_listed(EXECUTABLE_MODES, &mode.to_string_lossy())
            }),
            Self::Printf => arguments.first().filter(|first| first.starts_with(b"-v")),
            // Only setting a limit is accepted, since no true value could be shown.
            Self::Ulimit => arguments.last().filter(|last| last.starts_with(b"-")),
            Self::Date => known.find(|word| !word.starts_with(b"+") && !self.has_option(word)),
            Self::Hostname | Self::Nproc | Self::Pwd => known.find(|word| !self.has_option(word)),
            Self::Basename
            | Self::Cat
            | Self::Cd
            | Self::Export
            | Self::Mkdir
            | Self::Rm
            | Self::Seq
            | Self::Sleep
            | Self::Tee
            | Self::Unset => known.find(|word| is_option(word) && !self.has_option(word)),
            _ => None,
        };
        match refused {
            Some(argument) => Err(Unsupported::argument(name, argument)),
            None => Ok(()),
        }
    }

    fn has_option(self, option: &ByteString) -> bool {
        let options = match self {
            Self::Date => "-u",
            Self::Hostname => "-s",
            Self::Mkdir => "-p",
            Self::Rm => "-f",
            Self::Seq => "-w",
            Self::Tee => "-a",
            _ => "",
        };
        is_listed(options, &option.to_string_lossy())
    }

    /// Returns whether the arguments have the built-in's only option, and the other arguments.
    pub fn split_option(self, arguments: &[ByteString]) -> (bool, Vec<&ByteString>) {
        let operands: Vec<_> = arguments.iter().filter(|it| !self.has_option(it)).collect();
        (operands.len() < arguments.len(), operands)
    }
}

/// Returns whether the word is an option, and neither `-` nor a negative number.
fn is_option(word: &[u8]) -> bool {
    matches!(word, [b'-', second, ..] if !second.is_ascii_digit())
}

/// The options that `set` and the `#!` line change.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ShellOptions {
    /// `-e`
    pub stops_on_failure: bool,
    /// `-u`
    pub refuses_unset: bool,
    /// `-x`
    pub traces: bool,
    /// `-o pipefail`
    pub fails_with_any_stage: bool,
}

impl ShellOptions {
    /// Applies the arguments of `set`.
    pub fn apply(&mut self, arguments: &[ByteString]) -> Result<(), Unsupported> {
        if arguments.is_empty() {
            return Err(Unsupported::MissingValue("set".to_owned()));
        }
        let mut arguments = arguments.iter();
        while let Some(argument) = arguments.next() {
            let refuse = |argument| Unsupported::argument("set", argument);
            let (sign, letters) = match argument.split_first() {
                Some((sign @ (b'-' | b'+'), letters)) if !letters.is_empty() => (sign, letters),
                _ => return Err(refuse(argument)),
            };
            for letter in letters {
                let option = if *letter == b'o' {
                    let name = arguments.next().unwrap_or(argument);
                    self.by_name(name).ok_or_else(|| refuse(name))?
                } else {
                    self.by_letter(*letter).ok_or_else(|| refuse(argument))?
                };
                *option = *sign == b'-';
            }
        }
        Ok(())
    }

    pub(super) fn by_letter(&mut self, letter: u8) -> Option<&mut bool> {
        match letter {
            b'e' => Some(&mut self.stops_on_failure),
            b'u' => Some(&mut self.refuses_unset),
            b'x' => Some(&mut self.traces),
            _ => None,
        }
    }

    fn by_name(&mut self, name: &[u8]) -> Option<&mut bool> {
        match name {
            b"errexit" => Some(&mut self.stops_on_failure),
            b"nounset" => Some(&mut self.refuses_unset),
            b"xtrace" => Some(&mut self.traces),
            b"pipefail" => Some(&mut self.fails_with_any_stage),
            _ => None,
        }
    }
}
