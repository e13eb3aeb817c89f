//! The tables of `squeue` and `sinfo`, laid out by `-o '%.10i %j'` or `-O jobid:10,name`.

use std::collections::HashMap;
use std::ops::Range;

use turno_model::text;

use crate::{InputError, time, values};

/// The letter of a field that only `-O` can name.
const NO_LETTER: char = ' ';

/// A column that a table can have. `Cell` is the function that gives its text.
pub struct Field<Cell> {
    /// The field's letter in `-o`, or a space if it has none.
    pub letter: char,
    /// The field's name in `-O`, followed by any aliases, each after a `|`.
    pub names: &'static str,
    pub title: &'static str,
    pub cell: Cell,
}

impl<Cell> Field<Cell> {
    /// Returns the field's main name.
    pub fn name(&self) -> &'static str {
        self.names.split('|').next().unwrap_or_default()
    }
}

pub const fn field<Cell>(
    letter: char,
    names: &'static str,
    title: &'static str,
    cell: Cell,
) -> Field<Cell> {
    Field {
        letter,
        names,
        title,
        cell,
    }
}

#[derive(Clone, Copy)]
enum Width {
    /// Each cell is as wide as its text.
    Free,
    Exactly(usize),
    /// The column is as wide as its widest cell.
    Fitted,
}

struct Column<Cell: 'static> {
    field: &'static Field<Cell>,
    width: Width,
    align_right: bool,
    /// The literal text that follows the column.
    suffix: String,
}

/// A parsed `-o` or `-O` format.
pub struct TableLayout<Cell: 'static> {
    /// The literal text before the first column.
    prefix: String,
    columns: Vec<Column<Cell>>,
}

fn letters<Cell>(fields: &[Field<Cell>]) -> impl Iterator<Item = char> {
    fields
        .iter()
        .map(|field| field.letter)
        .filter(|letter| *letter != NO_LETTER)
}

fn field_by_letter<Cell>(fields: &[Field<Cell>], letter: char) -> Result<&Field<Cell>, InputError> {
    if letter != NO_LETTER
        && let Some(field) = fields.iter().find(|field| field.letter == letter)
    {
        return Ok(field);
    }
    let known: String = letters(fields).collect();
    Err(InputError::new(format!(
        "there is no field %{letter}; the letters are {known}"
    )))
}

fn field_by_name<'a, Cell>(
    fields: &'a [Field<Cell>],
    name: &str,
) -> Result<&'a Field<Cell>, InputError> {
    let is_named = |field: &&Field<Cell>| {
        let mut names = field.names.split('|');
        names.any(|known| known.eq_ignore_ascii_case(name.trim()))
    };
    fields.iter().find(is_named).ok_or_else(|| {
        let known: Vec<_> = fields.iter().map(Field::name).collect();
        let known = known.join(", ");
        InputError::new(format!("there is no field {name}; choose from {known}"))
    })
}

/// Parses the digits at the start of a text as a width, and returns the remaining text.
fn parse_digits(text: &str) -> (Width, &str) {
    const WIDTH_MAX: usize = 4096;
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let digits = &text[..text.len() - rest.len()];
    let width = match digits.parse::<usize>() {
        Ok(width @ 1..) => Width::Exactly(width.min(WIDTH_MAX)),
        _ => Width::Free,
    };
    (width, rest)
}

/// Returns whether the text starts with the dot that aligns to the right, and the remaining text.
fn parse_alignment(text: &str) -> (bool, &str) {
    match text.strip_prefix('.') {
        Some(rest) => (true, rest),
        None => (false, text),
    }
}

/// Parses the `[.][WIDTH]` before a letter, where the width `#` fits the column to its cells.
/// Returns the width, whether to align to the right, and the remaining text.
fn parse_letter_width(text: &str) -> (Width, bool, &str) {
    let (align_right, text) = parse_alignment(text);
    if let Some(rest) = text.strip_prefix('#') {
        return (Width::Fitted, align_right, rest);
    }
    let (width, rest) = parse_digits(text);
    (width, align_right, rest)
}

/// Parses the `[.][WIDTH][SUFFIX]` after a name. Returns the width, whether to align to the right,
/// and the suffix.
///
/// As in Slurm, spaces and a sign belong to the width if digits follow them, and a negative width
/// only adds a space.
fn parse_name_width(text: &str) -> (Width, bool, String) {
    let (align_right, text) = parse_alignment(text);
    let signed = text.trim_start();
    let digits = signed.strip_prefix(['+', '-']).unwrap_or(signed);
    let (width, suffix) = parse_digits(digits);
    if suffix.len() == digits.len() {
        (Width::Free, align_right, text.to_owned())
    } else if signed.starts_with('-') {
        (Width::Free, align_right, format!(" {suffix}"))
    } else {
        (width, align_right, suffix.to_owned())
    }
}

/// Appends `count` spaces, many at a time, since padding is most of a long queue's text.
fn pad(line: &mut String, mut count: usize) {
    const SPACES: &str = "                                ";
    while count > 0 {
        let length = count.min(SPACES.len());
        line.push_str(&SPACES[..length]);
        count -= length;
    }
}

/// Cuts text to at most `width` characters, and returns it with the padding that it needs.
fn truncate(text: &str, width: usize) -> (&str, usize) {
    if text.is_ascii() {
        let length = text.len().min(width);
        return (&text[..length], width - length);
    }
    match text.char_indices().nth(width) {
        Some((end, _)) => (&text[..end], 0),
        None => (text, width - text.chars().count()),
    }
}

impl<Cell> TableLayout<Cell> {
    /// Parses the format of `-o`, such as `%.10i %j`.
    pub fn from_letters(format: &str, fields: &'static [Field<Cell>]) -> Result<Self, InputError> {
        if format == "%all" {
            let mut all: Vec<_> = letters(fields).collect();
            all.sort_by_key(|letter| (letter.is_uppercase(), *letter));
            let all: Vec<_> = all.iter().map(|letter| format!("%{letter}")).collect();
            return Self::from_letters(&all.join("|"), fields);
        }

        let mut pieces = format.split('%');
        let prefix = pieces.next().unwrap_or_default().to_owned();
        let mut columns = Vec::new();
        for piece in pieces.filter(|piece| !piece.is_empty()) {
            let (width, align_right, rest) = parse_letter_width(piece);
            let mut rest = rest.chars();
            let Some(letter) = rest.next() else {
                return Err(InputError::new("a % needs a letter after it"));
            };
            columns.push(Column {
                field: field_by_letter(fields, letter)?,
                width,
                align_right,
                suffix: rest.as_str().to_owned(),
            });
        }
        Ok(Self { prefix, columns })
    }

    /// Parses the format of `-O`, such as `jobid:10,name`.
    pub fn from_names(format: &str, fields: &'static [Field<Cell>]) -> Result<Self, InputError> {
        if format.eq_ignore_ascii_case("all") {
            return Self::from_letters("%all", fields);
        }

        let mut columns = Vec::new();
        for item in format.split(',').filter(|item| !item.is_empty()) {
            let (name, size) = item.split_once(':').unwrap_or((item, "20"));
            let (width, align_right, suffix) = parse_name_width(size);
            columns.push(Column {
                field: field_by_name(fields, name)?,
                width,
                align_right,
                suffix,
            });
        }
        Ok(Self {
            prefix: String::new(),
            columns,
        })
    }

    /// Returns whether the layout has the field with this main name.
    pub fn has(&self, name: &str) -> bool {
        self.fields().any(|field| field.name() == name)
    }

    pub fn fields(&self) -> impl Iterator<Item = &'static Field<Cell>> {
        self.columns.iter().map(|column| column.field)
    }

    /// Returns whether a column's width depends on all rows, so that none can be printed early.
    pub fn is_fitted(&self) -> bool {
        self.columns
            .iter()
            .any(|column| matches!(column.width, Width::Fitted))
    }

    /// Returns the whole table. `cell` gives the text of one field for one row.
    pub fn render<'a, Row, Text: AsRef<str>>(
        &self,
        header: bool,
        rows: &'a [Row],
        cell: impl Fn(&Cell, &'a Row) -> Text,
    ) -> String {
        let widths = self.widths(rows, &cell);
        let mut table = String::with_capacity(128);
        if header {
            self.add_line(&mut table, &widths, |field| field.title);
        }
        for row in rows {
            self.add_line(&mut table, &widths, |field| cell(&field.cell, row));
        }
        table
    }

    /// Returns the lines of [`Self::render`] one at a time.
    pub fn lines<'a, Row>(
        &'a self,
        header: bool,
        rows: &'a [Row],
        cell: impl Fn(&Cell, &'a Row) -> String + 'a,
    ) -> impl Iterator<Item = String> + 'a {
        let widths = self.widths(rows, &cell);
        let mut header_line = None;
        if header {
            self.add_line(header_line.insert(String::new()), &widths, |field| {
                field.title
            });
        }

        let row_lines = rows.iter().map(move |row| {
            let mut line = String::new();
            self.add_line(&mut line, &widths, |field| cell(&field.cell, row));
            line
        });
        header_line.into_iter().chain(row_lines)
    }

    /// Returns the table without a header, and the range of bytes that each row has in it.
    pub fn render_apart<'a, Row, Text: AsRef<str>>(
        &self,
        rows: &'a [Row],
        cell: impl Fn(&Cell, &'a Row) -> Text,
    ) -> (String, Vec<Range<usize>>) {
        let widths = self.widths(rows, &cell);
        let mut table = String::new();
        let mut ranges = Vec::with_capacity(rows.len());
        for row in rows {
            let start = table.len();
            self.add_line(&mut table, &widths, |field| cell(&field.cell, row));
            ranges.push(start..table.len());
        }
        (table, ranges)
    }
    /// Returns the width of each column, or `None` for one that is not padded.
    fn widths<'a, Row, Text: AsRef<str>>(
        &self,
        rows: &'a [Row],
        cell: impl Fn(&Cell, &'a Row) -> Text,
    ) -> Vec<Option<usize>> {
        let widths = self.columns.iter().map(|column| match column.width {
            Width::Free => None,
            Width::Exactly(width) => Some(width),
            Width::Fitted => {
                let cells = rows
                    .iter()
                    .map(|row| cell(&column.field.cell, row).as_ref().chars().count());
                cells.chain([column.field.title.len()]).max()
            }
        });
        widths.collect()
    }

    fn add_line<Text: AsRef<str>>(
        &self,
        table: &mut String,
        widths: &[Option<usize>],
        text_of: impl Fn(&Field<Cell>) -> Text,
    ) {
        *table += &self.prefix;
        for (column, width) in self.columns.iter().zip(widths) {
            let text = text_of(column.field);
            let text = text::printable(text.as_ref());
            let (text, padding) = match *width {
                Some(width) => truncate(&text, width),
                None => (&*text, 0),
            };
            if column.align_right {
                pad(table, padding);
                *table += text;
            } else {
                *table += text;
                pad(table, padding);
            }
            *table += &column.suffix;
        }
        table.push('\n');
    }
}

/// Sorts rows by a list of field letters such as `P,-t`. A `-` reverses the order, and a `#` keeps
/// the values in the order in which they first appear.
pub fn sort<Cell, Row>(
    rows: &mut Vec<Row>,
    keys: &str,
    fields: &'static [Field<Cell>],
    cell: impl Fn(&Cell, &Row) -> String,
) -> Result<(), InputError> {
    let mut order: Vec<_> = (0..rows.len()).collect();
    // The sort is stable, so the least important key goes first.
    for key in keys.rsplit(',').filter(|key| !key.is_empty()) {
        let name = key.trim_start_matches(['+', '-', '#']);
        if name.eq_ignore_ascii_case("cluster") {
            continue;
        }
        let field = field_by_letter(fields, name.chars().next().unwrap_or('?'))?;
        let texts = rows.iter().map(|row| cell(&field.cell, row));
        let values: Vec<_> = if key.contains('#') {
            first_positions(texts)
        } else {
            texts.map(SortValue::of).collect()
        };

        if key.contains('-') {
            order.sort_by(|&a, &b| values[b].cmp(&values[a]));
        } else {
            order.sort_by(|&a, &b| values[a].cmp(&values[b]));
        }
    }

    let mut unsorted: Vec<_> = rows.drain(..).map(Some).collect();
    rows.extend(
        order
            .into_iter()
            .filter_map(|position| unsorted[position].take()),
    );
    Ok(())
}

/// Returns for each text the position at which it first appears.
fn first_positions(texts: impl Iterator<Item = String>) -> Vec<SortValue> {
    let mut positions = HashMap::new();
    let first_position = |(position, text)| {
        let first: usize = *positions.entry(text).or_insert(position);
        SortValue::Numbers(vec![first as i64], String::new())
    };
    texts.enumerate().map(first_position).collect()
}

/// A cell as it is sorted. Numbers come before all other text.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum SortValue {
    /// A count, a duration or a size, or the parts of an id such as `12_3.0`. Equal numbers are
    /// ordered by their text.
    Numbers(Vec<i64>, String),
    Text(String),
}

impl SortValue {
    fn of(text: String) -> Self {
        let amount = if text.contains(':') {
            time::parse_with_colons(&text)
        } else if text.ends_with(['M', 'G', 'T']) {
            values::parse_memory_mib(&text).ok()
        } else {
            None
        };
        if let Some(amount) = amount {
            return Self::Numbers(vec![amount as i64], text);
        }

        // An id may go on with a range of tasks, or with the name of a step.
        let parts = text.trim_end_matches('+').split(['_', '.']);
        let numbers: Vec<_> = parts.map(|part| part.parse().unwrap_or(i64::MAX)).collect();
        if numbers[0] == i64::MAX {
            return Self::Text(text);
        }
        Self::Numbers(numbers, text)
    }
}
