//! Reads a compile line, and plans the runs of `turno cc` that carry it out.
//!
//! The contained compiler cannot write to the user's directories. So each run has at most one
//! result, whose place is known in advance, and the node copies it there.

use std::path::Path;

use turno_model::bytes::ByteString;

use super::{Unsupported, compiler_options, is_listed, is_unknown, shown};

const C_COMPILERS: &str = "mpicc gcc cc clang";
const CPP_COMPILERS: &str = "mpicxx mpic++ mpiCC g++ c++ clang++";

/// The options whose value is either attached or the next word.
const SHORT_OPTIONS: [&str; 7] = ["-o", "-I", "-L", "-D", "-U", "-l", "-x"];
/// The options whose value is the next word.
const LONG_OPTIONS: [&str; 4] = ["-include", "-isystem", "-iquote", "-idirafter"];

/// The language as which the compiler reads a `.c` file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Language {
    C,
    Cpp,
}

impl Language {
    pub(super) fn of_compiler(name: &str) -> Option<Self> {
        if is_listed(C_COMPILERS, name) {
            return Some(Self::C);
        }
        is_listed(CPP_COMPILERS, name).then_some(Self::Cpp)
    }

    pub(super) fn of_verb(verb: &[u8]) -> Option<Self> {
        let mut languages = [Self::C, Self::Cpp].into_iter();
        languages.find(|language| language.verb().as_bytes() == verb)
    }

    /// Returns the subcommand of `turno` that compiles this language.
    pub fn verb(self) -> &'static str {
        match self {
            Self::C => "cc",
            Self::Cpp => "c++",
        }
    }
}

/// The last stage that the compiler runs. Of several, the earliest counts.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Eq, Ord)]
enum Stage {
    Preprocess,
    CheckSyntax,
    Compile,
    Assemble,
    Link,
}

#[derive(Debug)]
enum Argument {
    Option(ByteString),
    Input(ByteString),
}

/// A compile line whose options are all allowed.
#[derive(Debug)]
pub struct Compilation {
    pub language: Language,
    /// The directories that its options and files name.
    pub directories: Vec<ByteString>,
    arguments: Vec<Argument>,
    output: Option<ByteString>,
    stage: Stage,
}

/// One run of `turno cc`.
#[derive(Debug, PartialEq)]
pub struct CompilerRun {
    /// Its arguments, without `-o`.
    pub arguments: Vec<ByteString>,
    /// Where its result belongs, if that is a file.
    pub output: Option<ByteString>,
}

impl Compilation {
    /// Reads the arguments of the compiler `command`.
    pub(super) fn parse(
        command: &str,
        language: Language,
        words: &[ByteString],
    ) -> Result<Self, Unsupported> {
        let mut compilation = Self {
            language,
            directories: Vec::new(),
            arguments: Vec::new(),
            output: None,
            stage: Stage::Link,
        };
        let mut words = words.iter();
        while let Some(word) = words.next() {
            let refuse = |word| Err(Unsupported::argument(command, word));
            if let Some((option, attached)) = split_option_with_value(word) {
                let value = match attached {
                    [] => words.next().map_or(&[][..], |value| value),
                    attached => attached,
                };
                if value.is_empty() {
                    return Err(Unsupported::MissingValue(shown(word)));
                }
                if !is_allowed_value(option, value) {
                    return refuse(&[option.as_bytes(), value].join(&b' '));
                }
                compilation.add_option_with_value(option, value.into());
            } else if let Some(stage) = stage_of(word) {
                compilation.stage = compilation.stage.min(stage);
                compilation.add_option(word);
            } else if word.starts_with(b"-") {
                if !compiler_options::is_allowed(&word.to_string_lossy()) {
                    return refuse(word);
                }
                compilation.add_option(word);
            } else if could_name_option_file(word) {
                return refuse(word);
            } else {
                compilation.add_directory_of(word);
                compilation.arguments.push(Argument::Input(word.clone()));
            }
        }
        Ok(compilation)
    }

    fn add_option(&mut self, option: &[u8]) {
        self.arguments.push(Argument::Option(option.into()));
    }

    fn add_option_with_value(&mut self, option: &str, value: ByteString) {
        match option {
            "-o" => {
                self.output = Some(value);
                return;
            }
            "-I" | "-L" | "-isystem" | "-iquote" | "-idirafter" => {
                self.directories.push(value.clone());
            }
            "-include" => self.add_directory_of(&value),
            _ => {}
        }
        if option == "-x" || LONG_OPTIONS.contains(&option) {
            self.add_option(option.as_bytes());
            self.add_option(&value);
        } else {
            self.add_option(&[option.as_bytes(), &value].concat());
        }
    }

    fn add_directory_of(&mut self, file: &ByteString) {
        if let Some(parent) = file.path().parent()
            && parent != Path::new("")
        {
            self.directories.push(ByteString::from_os(parent));
        }
    }

    /// Returns the files to compile or link.
    pub fn inputs(&self) -> impl Iterator<Item = &ByteString> {
        self.arguments.iter().filter_map(|argument| match argument {
            Argument::Input(input) => Some(input),
            Argument::Option(_) => None,
        })
    }

    /// Returns whether the result is a program.
    pub fn links(&self) -> bool {
        self.stage == Stage::Link
    }

    /// Returns the runs that together write what gcc would write.
    pub fn runs(&self) -> Vec<CompilerRun> {
        let whole = |output| vec![self.run(None, output)];
        let extension = match self.stage {
            _ if self.inputs().next().is_none() => return whole(None),
            Stage::CheckSyntax => return whole(None),
            _ if self.output.is_some() => return whole(self.output.clone()),
            Stage::Preprocess => return whole(None),
            Stage::Link => return whole(Some("a.out".into())),
            Stage::Compile => "s",
            Stage::Assemble => "o",
        };

        let mut runs = Vec::new();
        for input in self.inputs() {
            let name = Path::new(input.path().file_name().unwrap_or_default());
            let output = ByteString::from_os(name.with_extension(extension));
            runs.push(self.run(Some(input), Some(output)));
        }
        runs
    }

    fn run(&self, only_input: Option<&ByteString>, output: Option<ByteString>) -> CompilerRun {
        let mut arguments = Vec::new();
        for argument in &self.arguments {
            match argument {
                Argument::Input(input) if only_input.is_some_and(|only| only != input) => {}
                Argument::Input(word) | Argument::Option(word) => arguments.push(word.clone()),
            }
        }
        CompilerRun { arguments, output }
    }
}

/// Returns the name of an option that takes a value, and the value if it is attached.
fn split_option_with_value(word: &[u8]) -> Option<(&'static str, &[u8])> {
    if let Some(option) = LONG_OPTIONS.iter().find(|it| it.as_bytes() == word) {
        return Some((option, b""));
    }
    let mut options = SHORT_OPTIONS.into_iter();
    options.find_map(|option| Some((option, word.strip_prefix(option.as_bytes())?)))
}

fn is_allowed_value(option: &str, value: &[u8]) -> bool {
    match option {
        "-x" => is_unknown(value) || matches!(value, b"c" | b"c++" | b"none"),
        "-D" | "-U" => !value.starts_with(b"@"),
        _ => !value.starts_with(b"-") && !could_name_option_file(value),
    }
}

/// Returns whether clang could take the path for `@FILE`, and read options from that file. It also
/// passes a source's bare file name to its own second stage.
fn could_name_option_file(path: &[u8]) -> bool {
    let name = path.rsplit(|byte| *byte == b'/').next().unwrap_or_default();
    path.starts_with(b"@") || name.starts_with(b"@")
}

fn stage_of(option: &[u8]) -> Option<Stage> {
    match option {
        b"-E" => Some(Stage::Preprocess),
        b"-fsyntax-only" => Some(Stage::CheckSyntax),
        b"-S" => Some(Stage::Compile),
        b"-c" => Some(Stage::Assemble),
        _ => None,
    }
}
