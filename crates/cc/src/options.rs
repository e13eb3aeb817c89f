//! Sorts gcc's arguments into those for the compiler, those for the linker, and those that have no
//! meaning for a guest.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::BuildError;

const SOURCE_EXTENSIONS: [&str; 12] = [
    "c", "i", "cc", "cp", "cpp", "cxx", "c++", "C", "CPP", "ii", "s", "S",
];
/// The compiler's options whose value can be the next argument.
const COMPILER_OPTIONS_WITH_VALUE: &str = "-I -D -U -MF -MT -MQ -include -imacros -isystem -iquote \
    -idirafter -Xclang -Xpreprocessor -mllvm";
const OPTIONS_THAT_STOP_EARLY: &str = "-c -S -E -M -MM -fsyntax-only";
/// Options that choose a machine or a way to link, or tune gcc. None changes a program's result.
const IGNORED_OPTIONS: &str = "-m64 -fPIC -fpic -fPIE -fpie -pie -no-pie -static -static-libgcc \
    -static-libstdc++ -rdynamic -s -Wl,-s -p -pg -pthread -pthreads -fno-exceptions -Wl,--as-needed \
    -Wl,--no-as-needed -Wl,-z,relro -Wl,-z,now -Wl,-z,noexecstack";
const IGNORED_PREFIXES: &str = "-g -march= -mtune= -mcpu= -mavx -msse -mssse -mfma -mbmi -mpopcnt \
    -mfpmath= -mprefer- -mcmodel= -flto -fopt-info -ftree- -floop- -fipa- -fgraphite -fvect- \
    -fstack-protector -fprofile- -ftest-coverage -foffload -Wl,-rpath";
/// Libraries whose functions every guest can use without naming them.
const BUILT_IN_LIBRARIES: &str =
    "c m dl rt pthread atomic stdc++ stdc++fs c++ gomp omp mpi mpich mpi_cxx mpicxx mpichcxx";

/// Whether the command acts as gcc or as g++, which reads a `.c` file as C++.
#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    C,
    Cxx,
}

/// What a command line asks for.
#[derive(Debug, Default, PartialEq)]
pub struct Invocation {
    pub compiler_options: Vec<OsString>,
    /// The inputs and the linker's options, in their order.
    pub link_arguments: Vec<LinkArgument>,
    pub output: Option<PathBuf>,
    /// Whether an option asks the compiler to optimise.
    pub is_optimised: bool,
    has_input: bool,
    stops_early: bool,
}

#[derive(Debug, PartialEq)]
pub enum LinkArgument {
    Source(Source),
    Other(OsString),
}

#[derive(Debug, PartialEq)]
pub struct Source {
    pub path: PathBuf,
    /// The value of the last `-x`. With `none`, the file's extension decides.
    pub language: OsString,
}

fn is_listed(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}

fn is_ignored(option: &str) -> bool {
    let mut prefixes = IGNORED_PREFIXES.split_whitespace();
    is_listed(IGNORED_OPTIONS, option) || prefixes.any(|prefix| option.starts_with(prefix))
}

impl Invocation {
    pub fn parse(arguments: Vec<OsString>) -> Result<Self, BuildError> {
        let mut invocation = Self::default();
        let mut language = OsString::from("none");
        let mut arguments = arguments.into_iter();
        while let Some(argument) = arguments.next() {
            let text = argument.to_string_lossy().into_owned();
            // The value of an option of one letter is attached to it, or is the next argument.
            let mut value = || match &argument.as_bytes()[2..] {
                [] => arguments.next().unwrap_or_default(),
                attached => std::ffi::OsStr::from_bytes(attached).to_owned(),
            };
            match text.get(..2) {
                _ if text == "-" || !text.starts_with('-') => {
                    invocation.add_input(argument, &language);
                }
                Some("-o") => invocation.output = Some(value().into()),
                Some("-x") => language = value(),
                Some("-L") => invocation.add_for_linker(["-L".into(), value()]),
                Some("-l") => invocation.add_library(value()),
                _ if text == "-Xlinker" => {
                    let value = arguments.next().unwrap_or_default();
                    invocation.add_for_linker([argument, value]);
                }
                _ if is_listed(COMPILER_OPTIONS_WITH_VALUE, &text) => {
                    invocation.compiler_options.push(argument);
                    invocation.compiler_options.extend(arguments.next());
                }
                _ => invocation.add_flag(&text, argument)?,
            }
        }
        Ok(invocation)
    }

    fn add_input(&mut self, argument: OsString, language: &OsString) {
        self.has_input = true;
        let path = PathBuf::from(argument);
        let extension = path.extension().unwrap_or_default();
        if language != "none" || SOURCE_EXTENSIONS.iter().any(|known| extension == *known) {
            let language = language.clone();
            let source = LinkArgument::Source(Source { path, language });
            self.link_arguments.push(source);
        } else if extension == "h" || extension == "hpp" {
            // Makefiles often list their headers among the sources.
        } else {
            self.add_for_linker([path.into()]);
        }
    }

    fn add_for_linker<const N: usize>(&mut self, arguments: [OsString; N]) {
        for argument in arguments {
            self.link_arguments.push(LinkArgument::Other(argument));
        }
    }

    fn add_library(&mut self, name: OsString) {
        if !is_listed(BUILT_IN_LIBRARIES, &name.to_string_lossy()) {
            self.add_for_linker(["-l".into(), name]);
        }
    }

    /// Adds an option that has no separate value.
    fn add_flag(&mut self, text: &str, argument: OsString) -> Result<(), BuildError> {
        if text.starts_with("-O") {
            self.is_optimised = text != "-O0";
        }
        self.stops_early |= is_listed(OPTIONS_THAT_STOP_EARLY, text);

        match text {
            "-shared" => return Err(BuildError::SharedLibrary(text.to_owned())),
            "-Ofast" => self.add_for_compiler(["-O3", "-ffast-math"]),
            _ if text.starts_with("-fopenmp=") => self.add_for_compiler(["-fopenmp"]),
            _ if text.starts_with("-fsanitize") => {
                eprintln!("warning: a guest has no sanitizers, so {text} is left out");
            }
            _ if is_ignored(text) => {}
            _ if text.starts_with("-Wl,") => self.add_for_linker([argument]),
            _ => self.compiler_options.push(argument),
        }
        Ok(())
    }

    fn add_for_compiler<const N: usize>(&mut self, options: [&str; N]) {
        self.compiler_options.extend(options.map(OsString::from));
    }

    /// Returns whether the command makes a program.
    pub fn links(&self) -> bool {
        self.has_input && !self.stops_early
    }

    /// Returns whether the compiler has this option, with or without an attached value.
    pub fn has_option(&self, name: &str) -> bool {
        let mut options = self.compiler_options.iter();
        options.any(|option| option.as_bytes().starts_with(name.as_bytes()))
    }

    /// Returns whether the command only compiles each of its sources to an object of its own.
    pub fn makes_objects(&self) -> bool {
        let options = self.compiler_options.iter();
        let mut stages =
            options.filter(|it| is_listed(OPTIONS_THAT_STOP_EARLY, &it.to_string_lossy()));
        let sources = self.sources().count();
        let has_own_names = sources == 1 || (sources > 1 && self.output.is_none());
        self.stops_early && stages.all(|option| option == "-c") && has_own_names
    }

    /// Returns where `-c` puts this source's object.
    pub fn object_of(&self, source: &Source) -> PathBuf {
        match &self.output {
            Some(output) => output.clone(),
            None => Path::new(source.path.file_name().unwrap_or_default()).with_extension("o"),
        }
    }

    /// Returns the options that name a dependency file after the program, and not after a temporary
    /// object.
    pub fn dependency_names(&self) -> Vec<OsString> {
        let mut options = Vec::new();
        if !self.links() || !(self.has_option("-MD") || self.has_option("-MMD")) {
            return options;
        }
        if !self.has_option("-MF") {
            options.extend(["-MF".into(), self.program().with_extension("d").into()]);
        }
        if !self.has_option("-MT") && !self.has_option("-MQ") {
            options.extend(["-MQ".into(), self.program().into()]);
        }
        options
    }

    /// Returns the path of the program.
    pub fn program(&self) -> &Path {
        self.output.as_deref().unwrap_or(Path::new("a.out"))
    }

    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.link_arguments
            .iter()
            .filter_map(|argument| match argument {
                LinkArgument::Source(source) => Some(source),
                LinkArgument::Other(_) => None,
            })
    }

    /// Fails if the output would overwrite a source.
    pub fn check_output(&self) -> Result<(), BuildError> {
        let Ok(output) = self.program().metadata() else {
            return Ok(());
        };
        for source in self.sources() {
            if let Ok(input) = source.path.metadata()
                && output.is_file()
                && input.dev() == output.dev()
                && input.ino() == output.ino()
            {
                return Err(BuildError::OutputIsInput(self.program().to_owned()));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Invocation {
        Invocation::parse(line.split(' ').map(Into::into).collect()).unwrap()
    }

    #[test]
    fn an_options_value_is_no_input_and_the_hosts_options_are_left_out() {
        let invocation = parse("-march=native -o -c -I x.cpp -lmpi -pthread -g a.c -l z b.o -O2");
        assert_eq!(invocation.compiler_options, ["-I", "x.cpp", "-O2"]);
        assert_eq!(invocation.program(), "-c");
        let source = Source {
            path: "a.c".into(),
            language: "none".into(),
        };
        let others = ["-l", "z", "b.o"].map(|text| LinkArgument::Other(text.into()));
        assert_eq!(invocation.link_arguments[0], LinkArgument::Source(source));
        assert_eq!(invocation.link_arguments[1..], others);
        assert!(invocation.links() && invocation.is_optimised);

        assert!(!parse("-c a.cc").links());
        assert!(!parse("--version").links());
        assert_eq!(parse("-xc - -x none a.o").sources().count(), 1);
    }
}
