//! Writes text, JSON and tables. It keeps control characters from the terminal, and tolerates a
//! closed pipe.
//!
//! Functions that return a [`Status`] return 0, so that a command can end with them.

use std::io;
use std::io::{IsTerminal, Write};

use anyhow::Context;
use turno_model::text::{is_control_or_bidi, printable, printable_lines};

use crate::exit::Status;

/// Writes to standard output, and returns whether it still has a reader. A closed pipe, as after
/// `squeue | head`, is not an error.
pub fn bytes(bytes: &[u8]) -> anyhow::Result<bool> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(error).context("cannot write the output"),
    }
}

/// Prints a file that someone else wrote: as safe text at a terminal, and unchanged otherwise.
pub fn untrusted_file(content: &[u8]) -> Status {
    if io::stdout().is_terminal() {
        return text(
            &(turno_model::text::printable_multiline(&String::from_utf8_lossy(content)) + "\n"),
        );
    }
    bytes(content)?;
    Ok(0)
}

/// Buffered standard output, for a listing that should never be in memory whole.
#[derive(Default)]
pub struct Output {
    buffer: String,
    is_closed: bool,
}

impl Output {
    const BUFFER_BYTES: usize = 64 * 1024;

    /// Adds text to the buffer, and returns whether the output still has a reader.
    pub fn write(&mut self, text: &str) -> anyhow::Result<bool> {
        self.buffer += text;
        if self.buffer.len() >= Self::BUFFER_BYTES {
            self.flush()
        } else {
            Ok(!self.is_closed)
        }
    }

    /// Writes the buffer out, and returns whether the output still has a reader.
    pub fn flush(&mut self) -> anyhow::Result<bool> {
        self.is_closed = self.is_closed || !bytes(self.buffer.as_bytes())?;
        self.buffer.clear();
        Ok(!self.is_closed)
    }

    /// Writes the same text as [`json_text`] of a list, one item at a time. `item` gives the JSON
    /// of one row.
    pub fn write_json_list<Row>(
        &mut self,
        rows: &[Row],
        mut item: impl FnMut(&Row) -> anyhow::Result<String>,
    ) -> anyhow::Result<()> {
        for (position, row) in rows.iter().enumerate() {
            self.write(if position == 0 { "[\n  " } else { ",\n  " })?;
            if !self.write(&item(row)?.trim_end().replace('\n', "\n  "))? {
                return Ok(());
            }
        }
        self.write(if rows.is_empty() { "[]\n" } else { "\n]\n" })?;
        Ok(())
    }
}

/// Prints text. Except for newlines and tabs, characters that could control a terminal become `?`,
/// in case a caller has overlooked one.
pub fn text(text: &str) -> Status {
    let safe = text.replace(|c| is_control_or_bidi(c) && !matches!(c, '\n' | '\t'), "?");
    bytes(safe.as_bytes())?;
    Ok(0)
}

/// Prints each item on a line of its own.
pub fn lines(lines: impl IntoIterator<Item = impl std::fmt::Display>) -> Status {
    let joined: String = lines.into_iter().map(|line| format!("{line}\n")).collect();
    text(&joined)
}

/// Escapes the 8-bit control codes and direction marks that JSON allows in a string. The JSON means
/// the same afterwards.
pub fn escape_json(json: String) -> String {
    let is_raw = |c: char| is_control_or_bidi(c) && c != '\n';
    if !json.contains(is_raw) {
        return json;
    }
    json.chars()
        .map(|c| {
            if is_raw(c) {
                format!("\\u{:04x}", u32::from(c))
            } else {
                c.to_string()
            }
        })
        .collect()
}

/// Returns a value as indented JSON that is safe for a terminal.
pub fn json_text(value: &impl serde::Serialize) -> anyhow::Result<String> {
    Ok(escape_json(serde_json::to_string_pretty(value)?) + "\n")
}

pub fn json(value: &impl serde::Serialize) -> Status {
    text(&json_text(value)?)
}

/// Lays rows out in columns as wide as their cells. The first `left_aligned` columns are aligned
/// left, and the others right.
pub fn columns_text(rows: &[Vec<String>], left_aligned: usize) -> String {
    let mut widths = vec![0; rows.first().map_or(0, Vec::len)];
    for row in rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().count().max(*width);
        }
    }

    let mut text = String::new();
    for row in rows {
        let mut cells = Vec::new();
        for (column, (cell, width)) in row.iter().zip(&widths).enumerate() {
            if column < left_aligned {
                cells.push(format!("{cell:<width$}"));
            } else {
                cells.push(format!("{cell:>width$}"));
            }
        }
        text += &printable(cells.join("  ").trim_end());
        text.push('\n');
    }
    text
}

/// Prints rows as [`columns_text`] lays them out.
pub fn columns(rows: &[Vec<String>], left_aligned: usize) -> Status {
    text(&columns_text(rows, left_aligned))
}

/// Prints rows under their titles, with every column aligned left.
pub fn table<const N: usize>(
    titles: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Status {
    let mut table = vec![title_row(&titles)];
    table.extend(rows.into_iter().map(Vec::from));
    columns(&table, N)
}

/// Returns column titles as a row for [`columns`].
pub fn title_row(titles: &[&str]) -> Vec<String> {
    titles.iter().map(|&title| title.to_owned()).collect()
}

/// Returns a value as text, or `-` if it is missing or empty.
pub fn or_dash(value: Option<impl ToString>) -> String {
    value
        .map(|value| value.to_string())
        .filter(|text| !text.is_empty())
        .unwrap_or("-".to_owned())
}

/// Prints each warning on standard error.
pub fn warnings(command: &str, warnings: &[String]) {
    for warning in warnings {
        note(command, &format!("warning: {warning}"));
    }
}

/// Prints a line on standard error. The message may safely quote what users wrote.
pub fn note(command: &str, message: &str) {
    let line = printable_lines(&format!("{command}: {message}")) + "\n";
    _ = io::stderr().write_all(line.as_bytes());
}
