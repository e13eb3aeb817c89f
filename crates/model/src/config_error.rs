//! Values of a TOML file together with their positions, so that an error can name its line.

use std::fmt::Display;
use std::ops::Range;

use toml::Spanned;

use crate::text;

/// A string and its position in the file.
pub type SpannedText = Spanned<String>;

/// A size or a duration, and its position in the file. It accepts any TOML value, so that a bare
/// number gets a helpful error from turno rather than a type error from the parser.
pub type SpannedQuantity = Spanned<toml::Value>;

/// What is wrong in a TOML file, and where.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct ConfigError {
    /// The bytes of the file that the error is about.
    span: Range<usize>,
    cause: String,
}

impl ConfigError {
    /// Creates an error about one value.
    pub fn at<T>(value: &Spanned<T>, cause: impl Display) -> Self {
        Self {
            span: value.span(),
            cause: cause.to_string(),
        }
    }

    /// Returns `LINE: CAUSE`, given the text of the file.
    pub fn with_line(&self, source: &str) -> String {
        text::format_toml_error(source, self.span.start, &self.cause)
    }
}

impl From<toml::de::Error> for ConfigError {
    fn from(error: toml::de::Error) -> Self {
        Self {
            span: error.span().unwrap_or_default(),
            cause: reword_type_error(error.message()).unwrap_or(error.message().to_owned()),
        }
    }
}

/// Says in the words of a TOML file what to write in place of a value of the wrong type. The parser
/// names Rust's types.
fn reword_type_error(message: &str) -> Option<String> {
    let types = message.strip_prefix("invalid type: ")?;
    let (found, expected) = types.rsplit_once(", expected ")?;
    let advice = match expected {
        "a sequence" if found == "map" => {
            "this table can repeat, so write its name in double brackets, like [[name]]"
        }
        "a sequence" => "write a list here, in brackets, like [\"a\", \"b\"]",
        "a string" => "write a text here, in quotes",
        "a boolean" => "write true or false here, without quotes",
        "f64" => "write a number here, without quotes",
        "u8" | "u16" | "u32" | "u64" | "usize" | "i32" | "i64" => {
            "write a whole number here, without quotes"
        }
        _ if expected.starts_with("struct ") => {
            "this is a single table, so write its name in single brackets, like [name]"
        }
        _ => return None,
    };
    Some(advice.to_owned())
}
