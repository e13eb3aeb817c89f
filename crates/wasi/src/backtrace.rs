//! The calls that were in progress when a guest was stopped, as people read them.

use std::fmt::Write;

use turno_model::text;
use wasmtime::{FrameInfo, WasmBacktrace};

const FUNCTION_NAME_LENGTH_MAX: usize = 200;
/// The part of a path that shows that a header belongs to the toolchain of `turno cc`.
const TOOLCHAIN_HEADERS: &str = "/sysroot/include/";
/// The C library's functions that call a program's `main`, or a thread's function.
const OUTERMOST_FUNCTIONS: [&str; 4] = [
    "__main_void",
    "run_program",
    "__call_thread_function",
    "__kmp_invoke_microtask",
];

/// The calls, from the innermost one outwards.
#[derive(Default)]
pub struct Backtrace(Vec<Call>);

struct Call {
    function: Function,
    source: Option<(String, u32)>,
}

enum Function {
    Named(String),
    Numbered(u32),
}

impl Backtrace {
    pub fn of(error: &wasmtime::Error) -> Self {
        let Some(backtrace) = error.downcast_ref::<WasmBacktrace>() else {
            return Self::default();
        };
        let calls = backtrace.frames().iter().flat_map(calls_of);
        let calls = calls.take_while(|call| !OUTERMOST_FUNCTIONS.contains(&call.name()));
        Self(calls.collect())
    }

    /// Returns the name of the function that was running.
    pub fn innermost_function(&self) -> &str {
        self.0.first().map_or("", Call::name)
    }

    /// Returns " at FILE:LINE" for the innermost call in the program's own source, or else nothing.
    pub fn location(&self) -> String {
        let sources = self.0.iter().filter_map(|call| call.source.as_ref());
        let mut own_sources = sources.filter(|(file, _)| !file.contains(TOOLCHAIN_HEADERS));
        match own_sources.next() {
            Some((file, line)) => format!(" at {file}:{line}"),
            None => String::new(),
        }
    }

    /// Appends a line for each call.
    pub fn append_to(&self, cause: &mut String) {
        for call in &self.0 {
            _ = match &call.function {
                Function::Named(name) => write!(cause, "\n    in {name}"),
                Function::Numbered(index) => write!(cause, "\n    in function {index}"),
            };
            if let Some((file, line)) = &call.source {
                let file = file.rsplit(TOOLCHAIN_HEADERS).next().unwrap_or(file);
                _ = write!(cause, " at {file}:{line}");
            }
        }

        let is_stripped = !self.0.is_empty() && self.0.iter().all(|call| call.name().is_empty());
        if is_stripped {
            cause.push_str("\n    (the module is stripped; build it with -g for names and lines)");
        }
    }
}

impl Call {
    fn name(&self) -> &str {
        match &self.function {
            Function::Named(name) => name,
            Function::Numbered(_) => "",
        }
    }
}

/// Returns a frame's calls. It has several if the compiler has inlined functions.
fn calls_of(frame: &FrameInfo) -> Vec<Call> {
    let function = |name: Option<&str>| match name.or(frame.func_name()) {
        // These are clang's names for it.
        Some("__original_main" | "__main_argc_argv") => Function::Named("main".to_owned()),
        Some(name) => Function::Named(demangle(name)),
        None => Function::Numbered(frame.func_index()),
    };
    let mut calls = Vec::new();
    for symbol in frame.symbols() {
        let file = symbol.file().map(|file| file.trim_start_matches("./"));
        calls.push(Call {
            function: function(symbol.name()),
            source: file.map(str::to_owned).zip(symbol.line()),
        });
    }
    if calls.is_empty() {
        calls.push(Call {
            function: function(None),
            source: None,
        });
    }
    calls
}

/// Returns a function's name as it is written in Rust or C++ source, shortened if it is long.
fn demangle(name: &str) -> String {
    let demangled = match rustc_demangle::try_demangle(name) {
        Ok(rust_name) => Some(format!("{rust_name:#}")),
        Err(_) => demangle_cpp(name),
    };
    let name = demangled.as_deref().unwrap_or(name);
    text::shorten(name, FUNCTION_NAME_LENGTH_MAX).into_owned()
}

fn demangle_cpp(name: &str) -> Option<String> {
    // Without this check, a C function named `f` would be read as the type `float`.
    if !name.starts_with("_Z") {
        return None;
    }
    cpp_demangle::Symbol::new(name).ok()?.demangle().ok()
}

#[cfg(test)]
mod tests {
    #[test]
    fn mangled_names_are_made_readable() {
        let names = ["_ZN1m4main17hae8ec66dce910b95E", "_Z5solvei", "f"];
        assert_eq!(names.map(super::demangle), ["m::main", "solve(int)", "f"]);
    }
}
