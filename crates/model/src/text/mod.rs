//! Decoding the text files that people save, and formatting text for people to read.

mod compare;
mod csv;
mod decode;
mod format;
mod sanitize;

pub use self::compare::{
    closest, fold_case_and_accents, is_group_name, is_in_domains, is_plain_name, without_accents,
};
pub use self::csv::{CsvFormat, ParseCsvFormatError};
pub use self::decode::{
    NotUtf8Error, UTF8_BOM, decode_file, decode_strict, decode_toml, decode_windows_line, normalize,
};
pub use self::format::{
    count, end_time, error_chain, format_toml_error, minute, size, truncated_list,
};
pub use self::sanitize::{
    is_control_or_bidi, one_line, printable, printable_lines, printable_multiline, shorten,
};
