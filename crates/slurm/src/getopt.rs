//! Parses command lines as Slurm's commands do: options may be abbreviated, bundled and repeated.
//!
//! It also accepts what copying from a web page or a PDF does to an option, such as a typographic
//! dash in place of `--`.

use std::fmt::Display;

use turno_model::bytes::ByteString;
use turno_model::text;

use crate::InputError;

/// Hyphens and dashes that word processors and web pages put in place of `-` or `--`.
pub(crate) const DASHES: [char; 8] = [
    '-', '\u{2010}', '\u{2011}', '\u{2012}', '\u{2013}', '\u{2014}', '\u{2015}', '\u{2212}',
];

/// What turno does with one of Slurm's options.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Support {
    Works,
    /// turno does what the option means in any case, so it is accepted in silence.
    Fulfilled,
    /// The job is still what the user meant without the option, so it runs after a warning.
    Ignored,
    /// The job would not be what the user meant without the option, so the command fails.
    Refused,
}

/// The definition of an option.
#[derive(Debug)]
pub struct Opt {
    /// The spelling, such as `-t --time=TIME`: the letter if there is one, the long name, any
    /// aliases after `|`, and then `=VALUE` or `[=VALUE]` if the option takes a value.
    pub usage: &'static str,
    /// Its line in `--help`. For an ignored or refused option, it is what the user is told besides.
    pub help: &'static str,
    pub support: Support,
    /// The values with which an ignored option is fulfilled.
    fulfilled_values: &'static [&'static str],
    /// Whether an abbreviation that also matches another working option means that one.
    yields_abbreviations: bool,
}

/// Defines an option that works.
pub const fn opt(usage: &'static str, help: &'static str) -> Opt {
    Opt {
        usage,
        help,
        support: Support::Works,
        fulfilled_values: &[],
        yields_abbreviations: false,
    }
}

/// Defines an option that asks for what turno always does.
pub const fn fulfilled(usage: &'static str) -> Opt {
    Opt {
        support: Support::Fulfilled,
        ..opt(usage, "")
    }
}

/// Defines an option that is accepted with a warning.
pub const fn ignored(usage: &'static str) -> Opt {
    Opt {
        support: Support::Ignored,
        ..opt(usage, "")
    }
}

/// Defines an option that is recognised and refused.
pub const fn refused(usage: &'static str) -> Opt {
    Opt {
        support: Support::Refused,
        ..opt(usage, "")
    }
}

impl Opt {
    /// Adds a consequence or a way out to the option's warning or refusal. It must not advise
    /// anything that changes what the job does.
    pub const fn with_note(self, help: &'static str) -> Self {
        Self { help, ..self }
    }

    /// Makes an ignored option silent if it has only these values.
    pub const fn unless(self, fulfilled_values: &'static [&'static str]) -> Self {
        Self {
            fulfilled_values,
            ..self
        }
    }

    /// Leaves the abbreviations that the option shares to other options. Scripts that were written
    /// for a Slurm without it rely on those.
    pub const fn yielding_abbreviations(self) -> Self {
        Self {
            yields_abbreviations: true,
            ..self
        }
    }

    fn is_fulfilled_by(&self, value: &[u8]) -> bool {
        value.split(|&byte| byte == b',').all(|item| {
            let mut known = self.fulfilled_values.iter();
            known.any(|known| item.eq_ignore_ascii_case(known.as_bytes()))
        })
    }

    /// Returns the message, followed by the option's note if it has one.
    fn noted(&self, message: String) -> String {
        if self.help.is_empty() {
            message
        } else {
            format!("{message}; {}", self.help)
        }
    }

    /// Returns the short option's letter, if there is one.
    pub fn letter(&self) -> Option<u8> {
        match self.usage.as_bytes()[1] {
            b'-' => None,
            letter => Some(letter),
        }
    }

    /// Returns what follows the `--` in [`Self::usage`].
    fn long_part(&self) -> &'static str {
        let prefix = if self.letter().is_some() {
            "-x --"
        } else {
            "--"
        };
        &self.usage[prefix.len()..]
    }
    fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.long_part()
            .split(['=', '['])
            .next()
            .unwrap_or_default()
            .split('|')
    }

    /// Returns the main long name, by which code refers to the option.
    pub fn name(&self) -> &'static str {
        self.names().next().unwrap_or_default()
    }

    /// Returns `=VALUE`, `[=VALUE]`, or an empty string for a flag.
    pub fn value_usage(&self) -> &'static str {
        let long = self.long_part();
        &long[long.find(['=', '[']).unwrap_or(long.len())..]
    }

    pub(crate) fn needs_value(&self) -> bool {
        self.value_usage().starts_with('=')
    }

    pub fn takes_value(&self) -> bool {
        !self.value_usage().is_empty()
    }
}

/// An option as it was given. A flag's value is empty.
#[derive(Clone, Debug)]
pub struct ParsedOption {
    pub opt: &'static Opt,
    pub value: ByteString,
}

impl ParsedOption {
    /// Returns the value as text, with invalid UTF-8 replaced.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.value).into_owned()
    }

    /// Parses the trimmed value. An error names the option and quotes the value.
    pub fn parse<T, E: Display>(
        &self,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<T, InputError> {
        parse(self.text().trim()).map_err(|cause| self.invalid(cause))
    }

    /// Returns the error for a wrong value of this option.
    pub(crate) fn invalid(&self, cause: impl Display) -> InputError {
        let name = self.opt.name();
        let value = self.text();
        InputError::new(format!("--{name}={}: {cause}", text::shorten(&value, 80)))
    }
}
/// A parsed command line.
#[derive(Clone, Debug, Default)]
pub struct Parsed {
    pub options: Vec<ParsedOption>,
    pub operands: Vec<ByteString>,
    /// One warning for each ignored option.
    pub warnings: Vec<String>,
}

impl Parsed {
    /// Adds one option. If it needs a value and has none attached, it takes the next argument.
    pub fn add_option(
        &mut self,
        opt: &'static Opt,
        attached: Option<&[u8]>,
        arguments: &mut impl Iterator<Item = ByteString>,
    ) -> Result<(), InputError> {
        let name = opt.name();
        let value = match attached {
            Some(_) if !opt.takes_value() => {
                return Err(InputError::new(format!("--{name} takes no value")));
            }
            Some(value) => value.into(),
            None if opt.needs_value() => arguments.next().ok_or_else(|| {
                let usage = opt.value_usage();
                InputError::new(format!("--{name} needs a value: --{name}{usage}"))
            })?,
            None => ByteString::default(),
        };

        match opt.support {
            Support::Works => self.options.push(ParsedOption { opt, value }),
            Support::Fulfilled => {}
            Support::Ignored if opt.is_fulfilled_by(&value) => {}
            Support::Ignored => {
                let warning = format!("--{name} has no effect in turno");
                self.warnings.push(opt.noted(warning));
            }
            Support::Refused => {
                let refusal = format!("turno does not support --{name}");
                return Err(InputError::new(opt.noted(refusal)));
            }
        }
        Ok(())
    }

    /// Returns whether the option with this long name was given.
    pub fn has(&self, name: &str) -> bool {
        self.options.iter().any(|option| option.opt.name() == name)
    }

    /// Returns every value of an option that may be repeated.
    pub fn texts(&self, name: &str) -> Vec<String> {
        self.options
            .iter()
            .filter(|option| option.opt.name() == name)
            .map(ParsedOption::text)
            .collect()
    }
}

/// A command's options and help text.
pub struct Grammar {
    pub usage: &'static str,
    pub about: &'static str,
    pub tables: &'static [&'static [Opt]],
    /// Whether the first operand is a program, to which all later arguments belong.
    pub runs_program: bool,
}

/// Drops a name's dashes and underscores, so that `jobname` and `job_name` match `job-name`.
fn without_separators(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|c| *c != '_' && !DASHES.contains(c))
}

impl Grammar {
    fn options(&self) -> impl Iterator<Item = &'static Opt> + use<> {
        self.tables.iter().copied().flatten()
    }

    /// Finds an option by its full long name or an alias.
    pub fn named(&self, name: &str) -> Option<&'static Opt> {
        self.options().find(|opt| {
            opt.names()
                .any(|known| without_separators(known).eq(without_separators(name)))
        })
    }

    /// Finds a long option by its name or by an abbreviation. An abbreviation may also match
    /// ignored and refused options, as long as it matches only one that works.
    fn find_long(&self, name: &str) -> Result<&'static Opt, InputError> {
        if let Some(opt) = self.named(name) {
            return Ok(opt);
        }

        let candidates: Vec<_> = self
            .options()
            .filter(|opt| opt.names().any(|known| known.starts_with(name)))
            .collect();
        let working: Vec<_> = candidates
            .iter()
            .copied()
            .filter(|opt| opt.support == Support::Works)
            .collect();
        let preferred: Vec<_> = working
            .iter()
            .copied()
            .filter(|opt| !opt.yields_abbreviations)
            .collect();
        if !name.is_empty()
            && let ([opt], _, _) | (_, [opt], _) | (_, _, [opt]) =
                (&candidates[..], &working[..], &preferred[..])
        {
            return Ok(opt);
        }

        let shown = text::shorten(name, 80);
        let message = if !candidates.is_empty() {
            let names: Vec<_> = candidates.iter().take(6).map(|opt| opt.name()).collect();
            format!(
                "--{shown} is ambiguous; write one of --{}",
                names.join(", --")
            )
        } else if let Some(known) = self.likely_meant(name) {
            format!("unknown option --{shown}; did you mean --{known}?")
        } else {
            format!("unknown option --{shown}; --help lists the options")
        };
        Err(InputError::new(message))
    }

    /// Returns the option that an unknown name is probably a misspelling of. That is never one with
    /// the opposite meaning, as `--no-kill` is to `--kill`.
    fn likely_meant(&self, name: &str) -> Option<&'static str> {
        let is_negated = |name: &str| name.starts_with("no-") || name.starts_with("no_");
        let known = self.options().map(Opt::name);
        text::closest(
            name,
            known.filter(|known| is_negated(known) == is_negated(name)),
        )
    }

    /// Parses the arguments that follow the command's name.
    pub fn parse(
        &self,
        arguments: impl IntoIterator<Item = ByteString>,
    ) -> Result<Parsed, InputError> {
        let mut parsed = Parsed::default();
        let mut arguments = arguments.into_iter();
        while let Some(argument) = arguments.next() {
            if *argument == *b"--" {
                break;
            }
            let (dashes, rest) = split_dashes(&argument);
            if dashes.is_empty() || rest.is_empty() {
                parsed.operands.push(argument);
                if self.runs_program {
                    break;
                }
                continue;
            }

            let equals = rest.iter().position(|&byte| byte == b'=');
            let name = String::from_utf8_lossy(&rest[..equals.unwrap_or(rest.len())]);
            if self.is_short_options(dashes, &name) {
                self.parse_short_options(rest, &mut arguments, &mut parsed)?;
            } else {
                let value = equals.map(|equals| &rest[equals + 1..]);
                parsed.add_option(self.find_long(&name)?, value, &mut arguments)?;
            }
        }
        parsed.operands.extend(arguments);
        Ok(parsed)
    }

    /// Returns whether `name` is a bundle of short options rather than a long one. A single dash of
    /// any kind may stand for one hyphen or for two.
    fn is_short_options(&self, dashes: &str, name: &str) -> bool {
        if dashes.chars().count() != 1 {
            return false;
        }
        if name.len() < 3 {
            return true;
        }
        if self.named(name).is_some() {
            return false;
        }
        // After a typographic dash, an abbreviated or misspelt long option is likely too.
        dashes == "-" || (self.find_long(name).is_err() && !name.contains(DASHES))
    }

    /// Parses a bundle such as `Wn4`, which ends with the first option that takes a value.
    fn parse_short_options(
        &self,
        mut letters: &[u8],
        arguments: &mut impl Iterator<Item = ByteString>,
        parsed: &mut Parsed,
    ) -> Result<(), InputError> {
        while let Some((&letter, rest)) = letters.split_first() {
            let Some(opt) = self.options().find(|opt| opt.letter() == Some(letter)) else {
                let letters = String::from_utf8_lossy(letters);
                let shown = letters.chars().next().unwrap_or_default();
                return Err(InputError::new(format!(
                    "unknown option -{shown}; --help lists the options"
                )));
            };
            if opt.takes_value() {
                let value = match rest {
                    [] => None,
                    [b'=', value @ ..] | value => Some(value),
                };
                return parsed.add_option(opt, value, arguments);
            }
            parsed.add_option(opt, None, arguments)?;
            letters = rest;
        }
        Ok(())
    }
    /// Returns the options that are neither ignored nor refused.
    pub fn working_options(&self) -> impl Iterator<Item = &'static Opt> {
        self.options().filter(|opt| opt.support == Support::Works)
    }

    /// Returns the text of `--help`.
    pub fn help(&self, command: &str) -> String {
        let mut help = format!(
            "{}\n\nUsage: {command} {}\n\nOptions:\n",
            self.about, self.usage
        );
        for opt in self.working_options() {
            let letter = opt
                .letter()
                .map_or(String::new(), |letter| format!("-{},", letter as char));
            let long = format!("--{}{}", opt.name(), opt.value_usage());
            help += &format!("  {letter:3} {long:28} {}\n", opt.help);
        }
        help
    }
}

/// Splits an argument into its leading dashes, of any kind, and the rest.
fn split_dashes(argument: &[u8]) -> (&str, &[u8]) {
    let start = argument
        .utf8_chunks()
        .next()
        .map_or("", |chunk| chunk.valid());
    let length = start.len() - start.trim_start_matches(DASHES).len();
    (&start[..length], &argument[length..])
}

/// The options shared by the commands in which `-h` does not mean help.
pub const COMMON: &[Opt] = &[
    opt("--json", "print the result as JSON"),
    opt("--help|usage", "show this help"),
    opt("-V --version", "show the version"),
];

/// The options shared by the commands in which `-h` means help.
pub const COMMON_WITH_H: &[Opt] = &[
    opt("--json", "print the result as JSON"),
    opt("-h --help|usage", "show this help"),
    opt("-V --version", "show the version"),
];

#[cfg(test)]
mod tests {
    use super::*;

    const GRAMMAR: Grammar = Grammar {
        usage: "",
        about: "",
        tables: &[&[
            opt("-J --job-name=NAME", ""),
            opt("-n --ntasks=N", ""),
            opt("--ntasks-per-node=N", ""),
            opt("-W --wait", ""),
            ignored("--hint=HINT"),
            refused("--dependency=JOBS").with_note("wait for it"),
            opt("--no-network", ""),
        ]],
        runs_program: false,
    };

    fn read(line: &str) -> Result<String, InputError> {
        let parsed = GRAMMAR.parse(line.split(' ').map(ByteString::from))?;
        let options = parsed
            .options
            .iter()
            .map(|option| format!("{}={}", option.opt.name(), option.value));
        Ok(options
            .chain(parsed.operands.iter().map(ToString::to_string))
            .chain(parsed.warnings)
            .collect::<Vec<_>>()
            .join(" "))
    }

    #[test]
    fn options_are_bundled_abbreviated_and_misprinted() {
        for (line, meaning) in [
            ("-Wn4 x --job a -- -n", "wait= ntasks=4 job-name=a x -n"),
            (
                "–n 4 –n12 —job_name=a -wait ––jobname b",
                "ntasks=4 ntasks=12 job-name=a wait= job-name=b",
            ),
            (
                "--ntasks=1 --ntasks-p 2 -J -x",
                "ntasks=1 ntasks-per-node=2 job-name=-x",
            ),
            ("--hint x", "--hint has no effect in turno"),
        ] {
            assert_eq!(read(line).as_deref(), Ok(meaning));
        }
    }

    #[test]
    fn errors_name_the_option() {
        for (line, message) in [
            (
                "--ntask 1",
                "--ntask is ambiguous; write one of --ntasks, --ntasks-per-node",
            ),
            ("--wiat", "unknown option --wiat; did you mean --wait?"),
            ("--wait=1", "--wait takes no value"),
            ("-J", "--job-name needs a value: --job-name=NAME"),
            ("-é", "unknown option -é; --help lists the options"),
            (
                "--dep=1",
                "turno does not support --dependency; wait for it",
            ),
            (
                "--network",
                "unknown option --network; --help lists the options",
            ),
        ] {
            assert_eq!(read(line), Err(InputError::new(message)));
        }
    }
}
