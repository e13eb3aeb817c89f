//! Decides what a command's words ask for, and refuses those that ask for native code.

use turno_model::bytes::ByteString;

use super::{
    Builtin, Compilation, Language, Launch, Unsupported, is_listed, is_unknown, needs_shell, shown,
};

/// The shell's keywords and built-ins that are not supported. They get a clearer error than "native
/// code".
const SHELL_WORDS: &str = "case select function source . exec eval wait trap declare typeset local \
    readonly read mapfile alias shopt getopts return pushd popd umask command type coproc";
/// The directories of the system's programs. A command there is taken by its file name.
const SYSTEM_DIRECTORIES: [&str; 3] = ["/bin/", "/usr/bin/", "/usr/local/bin/"];

/// What one command does.
pub enum Action<'a> {
    /// A built-in, with its arguments.
    Builtin(Builtin, &'a [ByteString]),
    Launch(Launch),
    Compile(Compilation),
    /// `/usr/bin/time` around another command.
    Timed(TimeOptions, Box<Action<'a>>),
}

/// The options of `/usr/bin/time`.
#[derive(Default)]
pub struct TimeOptions {
    /// The format of `-f` or `-p`.
    pub format: Option<ByteString>,
    /// The file of `-o`.
    pub output: Option<ByteString>,
    pub appends: bool,
}

impl<'a> Action<'a> {
    /// Returns what a command does, from its expanded words. Returns `None` if it has none.
    pub fn of(words: &'a [ByteString]) -> Result<Option<Self>, Unsupported> {
        let Some((program, arguments)) = words.split_first() else {
            return Ok(None);
        };
        if command_name(program) != "time" {
            return Self::untimed(words);
        }
        let (options, timed) = TimeOptions::parse(arguments)?;
        let action = Self::untimed(timed)?;
        Ok(action.map(|action| Self::Timed(options, Box::new(action))))
    }

    /// Checks a command of which some parts are unknown. Whatever depends on those passes.
    pub(super) fn check(words: &'a [ByteString]) -> Result<(), Unsupported> {
        Self::of(words).map(drop)
    }

    fn untimed(words: &'a [ByteString]) -> Result<Option<Self>, Unsupported> {
        let Some((program, arguments)) = words.split_first() else {
            return Ok(None);
        };
        if is_unknown(program) {
            return Ok(None);
        }

        let name = command_name(program);
        if let Some(builtin) = Builtin::named(&name) {
            builtin.check(&name, arguments)?;
            return Ok(Some(Self::Builtin(builtin, arguments)));
        }
        if let Some(language) = Language::of_compiler(&name) {
            let compilation = Compilation::parse(&name, language, arguments)?;
            return Ok(Some(Self::Compile(compilation)));
        }
        if name == "turno"
            && let Some((verb, arguments)) = arguments.split_first()
            && let Some(language) = Language::of_verb(verb)
        {
            let compilation = Compilation::parse(&format!("turno {verb}"), language, arguments)?;
            return Ok(Some(Self::Compile(compilation)));
        }
        if name == "env" {
            return Self::after_env(arguments);
        }
        if let Some(launch) = Launch::by_launcher(&name, arguments)? {
            return Ok(Some(Self::Launch(launch)));
        }
        if name.contains('/') || name.ends_with(".wasm") {
            return Ok(Some(Self::Launch(Launch::of_module(words)?)));
        }

        if is_listed(SHELL_WORDS, &name) {
            return Err(needs_shell(format!("`{name}`")));
        }
        Err(Unsupported::NativeCommand(shown(program)))
    }

    /// Returns the launch in `env NAME=VALUE… COMMAND`.
    fn after_env(arguments: &'a [ByteString]) -> Result<Option<Self>, Unsupported> {
        let is_assignment = |word: &&ByteString| word.contains(&b'=') && !word.starts_with(b"-");
        let count = arguments.iter().take_while(is_assignment).count();
        let (assignments, command) = arguments.split_at(count);
        let Some(program) = command.first() else {
            return Err(Unsupported::MissingValue("env".to_owned()));
        };
        if program.starts_with(b"-") || command_name(program) == "env" {
            return Err(Unsupported::argument("env", program));
        }

        match Self::untimed(command)? {
            Some(Self::Launch(mut launch)) => {
                launch.exported = [assignments, &launch.exported].concat();
                Ok(Some(Self::Launch(launch)))
            }
            Some(_) => Err(Unsupported::argument("env", program)),
            None => Ok(None),
        }
    }
}

/// Returns a command's name, without a leading directory of the system's programs.
fn command_name(program: &ByteString) -> String {
    let path = program.to_string_lossy();
    let mut directories = SYSTEM_DIRECTORIES.iter();
    let name = directories.find_map(|directory| path.strip_prefix(directory));
    name.filter(|name| !name.ends_with(".wasm"))
        .unwrap_or(&path)
        .to_owned()
}

impl TimeOptions {
    /// Returns the options, and the command that follows them.
    fn parse(mut arguments: &[ByteString]) -> Result<(Self, &[ByteString]), Unsupported> {
        let mut options = Self::default();
        while let [option, rest @ ..] = arguments
            && option.starts_with(b"-")
        {
            arguments = rest;
            let mut value = || {
                let missing = || Unsupported::MissingValue(shown(option));
                let (value, rest) = arguments.split_first().ok_or_else(missing)?;
                arguments = rest;
                Ok::<_, Unsupported>(Some(value.clone()))
            };
            match &option[..] {
                b"--" => break,
                b"-p" | b"--portability" => {
                    options.format = Some("real %e\nuser %U\nsys %S".into());
                }
                b"-a" | b"--append" => options.appends = true,
                b"-f" | b"--format" => options.format = value()?,
                b"-o" | b"--output" => options.output = value()?,
                other => {
                    if let Some(format) = other.strip_prefix(b"--format=") {
                        options.format = Some(format.into());
                    } else if let Some(output) = other.strip_prefix(b"--output=") {
                        options.output = Some(output.into());
                    } else {
                        return Err(Unsupported::argument("time", other));
                    }
                }
            }
        }
        if arguments.is_empty() {
            return Err(Unsupported::MissingValue("time".to_owned()));
        }
        Ok((options, arguments))
    }
}
