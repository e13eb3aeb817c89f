//! The table layout of `sacct`, `sstat`, `sshare`, `sacctmgr` and `sreport`: padded columns under a
//! line of dashes, or cells with a delimiter between them.

use turno_model::text;

use crate::getopt::{Opt, opt};
use crate::{InputError, values};

/// The options that choose a [`Style`].
pub const OPTIONS: &[Opt] = &[
    opt("-n --noheader", "no titles"),
    opt("-p --parsable", "a | after each cell, and no padding"),
    opt("-P --parsable2", "a | between cells, and no padding"),
    opt("--delimiter=TEXT", "in place of the |"),
];

/// A column that a table can have. `Cell` is the function that gives its text.
pub struct Column<Cell> {
    /// The title, which is also the column's name, followed by any aliases, each after a `|`.
    pub names: &'static str,
    /// The width in characters. A negative width aligns the text to the left.
    pub width: i16,
    pub cell: Cell,
}

pub const fn column<Cell>(names: &'static str, width: i16, cell: Cell) -> Column<Cell> {
    Column { names, width, cell }
}

impl<Cell> Column<Cell> {
    pub fn title(&self) -> &'static str {
        self.names.split('|').next().unwrap_or_default()
    }

    /// Returns the column's names as a format spells them: in lower case and without spaces.
    fn format_names(&self) -> impl Iterator<Item = String> {
        self.names
            .split('|')
            .map(|name| name.to_lowercase().replace(' ', ""))
    }
}

/// How a table is printed.
#[derive(Clone, Default)]
pub struct Style {
    pub no_header: bool,
    /// For `--parsable`: the text between cells, and whether it also ends each line.
    pub delimiter: Option<(String, bool)>,
}

/// The title and the width of a column in one table.
#[derive(Clone)]
pub struct Heading {
    pub title: String,
    /// The width in characters. A negative width aligns the text to the left.
    pub width: i16,
}

impl Heading {
    /// Makes the column at least `width_min` wide, and wide enough for these cells.
    pub fn widen<'a>(&mut self, width_min: i16, cells: impl Iterator<Item = &'a String>) {
        let longest = cells.map(|cell| cell.len() as i16).max().unwrap_or(0);
        let width = self.width.saturating_abs().max(width_min).max(longest);
        self.width = if self.width < 0 { -width } else { width };
    }
}

/// The columns that a `--format` has chosen, each with its width.
pub struct SacctTable<Cell: 'static> {
    columns: Vec<&'static Column<Cell>>,
    headings: Vec<Heading>,
}

impl<Cell> SacctTable<Cell> {
    /// Parses a format such as `name%20,state%-12`. A name may be abbreviated.
    pub fn new(format: &str, known: &[&'static [Column<Cell>]]) -> Result<Self, InputError> {
        let known: Vec<_> = known.iter().copied().flatten().collect();
        let mut table = Self {
            columns: Vec::new(),
            headings: Vec::new(),
        };
        for item in format.split_whitespace().flat_map(values::items) {
            let (name, width) = match item.split_once('%') {
                Some((name, width)) => (name, Some(width)),
                None => (item, None),
            };
            let name = name.to_lowercase();
            if name == "all" {
                let mut all = known.clone();
                all.sort_by_cached_key(|column| column.title().to_lowercase());
                for column in all {
                    table.add(column, width)?;
                }
                continue;
            }

            let column =
                find_column(&known, &name).ok_or_else(|| unknown_field(&known, item, &name))?;
            table.add(column, width)?;
        }

        if table.columns.is_empty() {
            return Err(InputError::new("the format names no field"));
        }
        Ok(table)
    }

    fn add(
        &mut self,
        column: &'static Column<Cell>,
        width: Option<&str>,
    ) -> Result<(), InputError> {
        let title = column.title().to_owned();
        let width = match width {
            Some(width) => width
                .parse()
                .map_err(|_| InputError::new(format!("after % comes a width, like {title}%20")))?,
            None => column.width,
        };
        self.columns.push(column);
        self.headings.push(Heading { title, width });
        Ok(())
    }

    pub fn columns(&self) -> impl Iterator<Item = &'static Column<Cell>> {
        self.columns.iter().copied()
    }

    pub fn headings(&self) -> &[Heading] {
        &self.headings
    }

    /// Returns whether the table has the column with this title.
    pub fn has(&self, title: &str) -> bool {
        self.columns().any(|column| column.title() == title)
    }

    /// Returns the text of each column for one row.
    pub fn cells<Row>(&self, row: &Row, cell: impl Fn(&Cell, &Row) -> String) -> Vec<String> {
        self.columns()
            .map(|column| cell(&column.cell, row))
            .collect()
    }

    /// Returns the whole table. Each row is a result of [`Self::cells`].
    pub fn render(&self, style: &Style, rows: impl IntoIterator<Item = Vec<String>>) -> String {
        render(style, &self.headings, rows)
    }
}

/// Lays out rows that have one cell for each heading.
pub fn render(
    style: &Style,
    headings: &[Heading],
    rows: impl IntoIterator<Item = Vec<String>>,
) -> String {
    let mut table = String::new();
    let mut add_line = |cells: Vec<String>| match &style.delimiter {
        Some((delimiter, ends_line)) => add_delimited(&mut table, &cells, delimiter, *ends_line),
        None => add_padded(&mut table, &cells, headings),
    };

    if !style.no_header && style.delimiter.is_some() {
        add_line(
            headings
                .iter()
                .map(|heading| heading.title.clone())
                .collect(),
        );
    } else if !style.no_header {
        add_line(headings.iter().map(cut_title).collect());
        let dashes = |heading: &Heading| "-".repeat(heading.width.unsigned_abs().into());
        add_line(headings.iter().map(dashes).collect());
    }
    rows.into_iter().for_each(add_line);
    table
}

/// Cuts a title to its column's width. Unlike a cell, it gets no `+`.
fn cut_title(heading: &Heading) -> String {
    let length = match heading.width.unsigned_abs() {
        0 => usize::MAX,
        width => width.into(),
    };
    heading.title.chars().take(length).collect()
}

fn add_delimited(table: &mut String, cells: &[String], delimiter: &str, ends_line: bool) {
    for (index, cell) in cells.iter().enumerate() {
        if index > 0 {
            table.push_str(delimiter);
        }
        let cell = text::printable(cell);
        if delimiter == "|" {
            // A job's name must not be able to pose as further fields.
            table.push_str(&cell.replace('|', "?"));
        } else {
            table.push_str(&cell);
        }
    }
    if ends_line {
        table.push_str(delimiter);
    }
    table.push('\n');
}

fn add_padded(table: &mut String, cells: &[String], headings: &[Heading]) {
    for (cell, heading) in cells.iter().zip(headings) {
        table.push_str(&fit(&text::printable(cell), heading.width));
    }
    table.push('\n');
}

/// Finds the column with this name, or else the first one whose name starts with it.
fn find_column<'a, Cell>(known: &[&'a Column<Cell>], name: &str) -> Option<&'a Column<Cell>> {
    let mut columns = known.iter().copied();
    let exact = columns
        .clone()
        .find(|column| column.format_names().any(|full| full == name));
    if exact.is_some() || name.is_empty() {
        return exact;
    }
    columns.find(|column| column.format_names().any(|full| full.starts_with(name)))
}

fn unknown_field<Cell>(known: &[&Column<Cell>], item: &str, name: &str) -> InputError {
    let titles: Vec<_> = known
        .iter()
        .map(|column| column.title().replace(' ', ""))
        .collect();
    let advice = match text::closest(name, titles.iter().map(String::as_str)) {
        Some(title) => format!("did you mean {title}?"),
        None => format!("choose from {}", titles.join(", ")),
    };
    let item = text::shorten(item, 80);
    InputError::new(format!("there is no field {item:?}; {advice}"))
}

/// Pads or truncates a cell to `width`, and adds a space. A truncated cell ends in `+`.
fn fit(text: &str, width: i16) -> String {
    let length = usize::from(width.unsigned_abs());
    if width == 0 {
        format!("{text} ")
    } else if text.chars().count() > length {
        text.chars().take(length - 1).chain("+ ".chars()).collect()
    } else if width < 0 {
        format!("{text:<length$} ")
    } else {
        format!("{text:>length$} ")
    }
}
