//! The C and C++ files that a job builds and runs.

use std::ffi::OsStr;
use std::path::Path;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::bytes::ByteString;
use crate::spec::is_wasm;
use crate::text;

/// The exit code of a job whose sources did not compile or link.
pub const BUILD_FAILED_CODE: u8 = 65;

/// A C or C++ source file, or a header.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SourceFile {
    /// The file's name, without a directory. Its extension gives the language, as for gcc.
    pub name: String,
    pub content: ByteString,
}

/// What a file is to the compiler.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SourceKind {
    C,
    Cpp,
    Header,
}

impl SourceKind {
    /// Returns the kind that a file's extension gives, if it gives one.
    pub fn of_name(name: impl AsRef<Path>) -> Option<Self> {
        match name.as_ref().extension().and_then(OsStr::to_str)? {
            "c" => Some(Self::C),
            "C" | "cc" | "CC" | "cp" | "cpp" | "CPP" | "cxx" | "CXX" | "c++" | "C++" => {
                Some(Self::Cpp)
            }
            other => {
                let headers = [
                    "h", "hh", "hpp", "hxx", "h++", "inc", "inl", "ipp", "tcc", "tpp",
                ];
                let is_header = headers.iter().any(|it| it.eq_ignore_ascii_case(other));
                is_header.then_some(Self::Header)
            }
        }
    }

    /// Returns whether a file with this name is given to the compiler.
    pub fn is_compiled(name: impl AsRef<Path>) -> bool {
        matches!(Self::of_name(name), Some(Self::C | Self::Cpp))
    }
}

/// Returns whether a file is a module or starts like a script, whatever its name is.
pub fn is_runnable(content: &[u8]) -> bool {
    is_wasm(content)
        || text::normalize(content)
            .trim_ascii_start()
            .starts_with(b"#!")
}

/// Returns whether a file that is submitted in place of a script is a C or C++ program.
pub fn is_source_program(name: &Path, content: &[u8]) -> bool {
    SourceKind::is_compiled(name) && !is_runnable(content)
}
