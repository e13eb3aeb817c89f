//! Corrects the `printf` conversions that do not match their arguments.
//!
//! On x86-64 every argument takes a register or 8 bytes, so `%d` with a `size_t` prints what its
//! author meant. WebAssembly packs the arguments, so the same mistake also garbles those after it.
//! clang knows the right conversions, and the source is compiled again with them.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

/// The options with which clang checks only the formats, and prints its corrections for programs.
pub const ANALYSIS_OPTIONS: &str = "-fsyntax-only -Wno-everything -Wformat -Wno-error \
    -fno-color-diagnostics -fdiagnostics-parseable-fixits";

/// A replacement within one line. Lines and columns count from 1, and columns count bytes.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Correction {
    line: usize,
    start_column: usize,
    end_column: usize,
    text: Vec<u8>,
}

/// Writes a corrected copy of each file that clang's messages have corrections for. Returns the
/// options that make clang read the copies under the files' own names.
pub fn correct(messages: &str, scratch: &Path) -> io::Result<Vec<OsString>> {
    let mut options = Vec::new();
    for (file, corrections) in corrections_by_file(messages) {
        let (_, copy) = tempfile::NamedTempFile::new_in(scratch)?.keep()?;
        std::fs::write(&copy, apply(&std::fs::read(&file)?, corrections))?;

        let mut mapping = file.into_os_string();
        mapping.push(";");
        mapping.push(copy);
        options.extend(["-Xclang", "-remap-file", "-Xclang"].map(OsString::from));
        options.push(mapping);
    }
    Ok(options)
}

fn corrections_by_file(messages: &str) -> BTreeMap<PathBuf, Vec<Correction>> {
    let mut by_file = BTreeMap::<_, Vec<_>>::new();
    let mut is_about_value = false;
    for line in messages.lines() {
        if line.contains(": warning: ") || line.contains(": note: ") {
            // Pointers, as in scanf, all have one size, so a mistake there acts as it does natively.
            is_about_value = line.contains("format specifies type") && !line.contains("*' but");
        } else if is_about_value && let Some((file, correction)) = parse_fix(line) {
            by_file.entry(file).or_default().push(correction);
        }
    }
    by_file
}

/// Parses `fix-it:"FILE":{LINE:COLUMN-LINE:COLUMN}:"TEXT"`.
fn parse_fix(fix: &str) -> Option<(PathBuf, Correction)> {
    let (file, rest) = fix.strip_prefix("fix-it:\"")?.rsplit_once("\":{")?;
    let (range, text) = rest.strip_suffix('"')?.split_once("}:\"")?;
    let numbers: Option<Vec<usize>> = range.split([':', '-']).map(|n| n.parse().ok()).collect();
    let [line, start_column, end_line, end_column] = numbers?[..] else {
        return None;
    };
    if end_line != line {
        return None;
    }
    let correction = Correction {
        line,
        start_column,
        end_column,
        text: unescape(text)?,
    };
    Some((OsString::from_vec(unescape(file)?).into(), correction))
}

/// Undoes clang's escapes, which are those of C.
fn unescape(mut text: &str) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some((plain, escaped)) = text.split_once('\\') {
        bytes.extend(plain.bytes());
        let (byte, length) = match escaped.bytes().next()? {
            b't' => (b'\t', 1),
            b'n' => (b'\n', 1),
            b'0'..=b'3' => (u8::from_str_radix(escaped.get(..3)?, 8).ok()?, 3),
            other => (other, 1),
        };
        bytes.push(byte);
        text = escaped.get(length..)?;
    }
    bytes.extend(text.bytes());
    Some(bytes)
}

fn apply(source: &[u8], mut corrections: Vec<Correction>) -> Vec<u8> {
    let lines = source.split_inclusive(|byte| *byte == b'\n');
    let mut lines: Vec<Vec<u8>> = lines.map(Vec::from).collect();
    // A template has corrections for each of its uses, and only one can be made.
    corrections.sort();
    corrections.dedup_by_key(|correction| (correction.line, correction.start_column));
    // Going backwards keeps the columns of the remaining corrections valid.
    for correction in corrections.into_iter().rev() {
        let columns = correction.start_column - 1..correction.end_column - 1;
        if let Some(line) = lines.get_mut(correction.line - 1)
            && line.get(columns.clone()).is_some()
        {
            line.splice(columns, correction.text);
        }
    }
    lines.concat()
}
