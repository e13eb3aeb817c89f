//! Reads a list of people from a CSV file, as spreadsheets in several countries save it.
//!
//! The encoding, the delimiter, the header row, the columns' language and the order of day and
//! month are all detected.

mod columns;
mod dates;

use std::cmp::Reverse;
use std::collections::HashMap;

use turno_model::people::PersonChange;
use turno_model::text;
use unicode_normalization::UnicodeNormalization;

pub use self::columns::{CellError, Column};
pub use self::dates::DateOrder;
use crate::people;
use crate::people::PersonError;

/// How many rows are searched for the header. Titles and the like may come before it.
const HEADER_ROWS_MAX: usize = 20;
const DELIMITERS: &[u8] = b",;\t|";
/// The first bytes of `.xlsx` and `.ods` files, and of `.xls` files.
const SPREADSHEET_MAGIC: [&[u8]; 2] = [b"PK\x03\x04", b"\xd0\xcf\x11\xe0"];
/// Words that start a row of totals.
const TOTALS: [&str; 8] = [
    "total", "totals", "totais", "totales", "sum", "soma", "suma", "somme",
];

/// The contents of a CSV file.
#[derive(Debug, Default, PartialEq)]
pub struct UserList {
    /// One change for each row.
    pub people: Vec<PersonChange>,
    /// One warning for each column that is not used.
    pub warnings: Vec<String>,
}

/// Why a CSV file is refused.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ImportError {
    #[error("this is a spreadsheet in its own format; save it as CSV")]
    NotCsv,
    #[error("no row names the columns; add one like user,full name,email")]
    NoHeader,
    #[error("line {line}: two columns give the {column}; delete one")]
    DuplicateColumn { line: u64, column: Column },
    #[error("no row follows the names of the columns on line {header_line}")]
    NoRows { header_line: u64 },
    #[error(
        "line {day_first_line} has {day_first} and line {month_first_line} has {month_first}; \
         write all dates alike, best like 2030-12-31"
    )]
    MixedDateOrders {
        day_first_line: u64,
        day_first: String,
        month_first_line: u64,
        month_first: String,
    },
    #[error(
        "line {line}: {date} may have the day or the month first; say which with --dates dmy or \
         --dates mdy"
    )]
    AmbiguousDate { line: u64, date: String },
    #[error(
        "line {line} has more cells than there are columns; put text with {delimiter:?} in quotes"
    )]
    TooManyCells { line: u64, delimiter: char },
    #[error("line {line}: a quote is not closed")]
    UnclosedQuote { line: u64 },
    #[error("line {line}: {:?} {cause}", text::shorten(.cell, 80))]
    InvalidCell {
        line: u64,
        cell: String,
        cause: CellError,
    },
    #[error("line {line} has no user name; fill it in, or delete the row")]
    MissingName { line: u64 },
    #[error("line {line} looks like a row of totals; delete it")]
    TotalsRow { line: u64 },
    #[error(
        "line {line} has only {name:?}, which is no Unix account; delete it if it is a heading, or \
         fill in another column"
    )]
    HeadingRow { line: u64, name: String },
    #[error("line {line}: {cause}")]
    InvalidName { line: u64, cause: PersonError },
    #[error("{name} is on lines {first_line} and {line}; keep one")]
    DuplicateName {
        name: String,
        first_line: u64,
        line: u64,
    },
}

/// A row that is not empty, with its cells trimmed.
struct Row {
    line: u64,
    cells: Vec<String>,
}

impl Row {
    fn filled_cells(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }
}

/// The row that names the columns.
struct Header {
    row: Row,
    delimiter: u8,
    /// What each column holds, or `None` if its title is not recognised.
    columns: Vec<Option<Column>>,
}

/// Reads a CSV file into one change for each person. An empty cell leaves its field as it is.
///
/// Without an `order`, the dates themselves must show it. `is_account` returns whether a Unix
/// account exists. Such a name is taken as it is, even if it has capitals or looks like a heading.
pub fn read(
    file: &[u8],
    order: Option<DateOrder>,
    is_account: impl Fn(&str) -> bool,
) -> Result<UserList, ImportError> {
    let source = decode(file)?;
    let header = find_header(&source).ok_or(ImportError::NoHeader)?;
    let warnings = header.check_columns()?;
    // A printed list may repeat its header on each page.
    let body: Vec<_> = rows(&source, header.delimiter)
        .filter(|row| row.line > header.row.line && row.cells != header.row.cells)
        .collect();
    let order = match order {
        Some(order) => order,
        None => dates::detect_order(&header.cells_of(Column::Expires, &body))?,
    };

    let has_fuller_rows = body.iter().any(|row| row.filled_cells() > 1);
    let mut line_of_name = HashMap::new();
    let mut people = Vec::new();
    for row in &body {
        let line = row.line;
        let mut person = header.read_row(row, order)?;
        normalize_case(&mut person.name, &is_account);
        normalize_case(&mut person.sponsor, &is_account);

        let name = person
            .name
            .clone()
            .ok_or(ImportError::MissingName { line })?;
        if TOTALS.contains(&name.as_str()) && !is_account(&name) {
            return Err(ImportError::TotalsRow { line });
        }
        if row.filled_cells() == 1 && has_fuller_rows && !is_account(&name) {
            return Err(ImportError::HeadingRow { line, name });
        }
        people::check_name(&name).map_err(|cause| ImportError::InvalidName { line, cause })?;
        if let Some(first_line) = line_of_name.insert(name.clone(), line) {
            return Err(ImportError::DuplicateName {
                name,
                first_line,
                line,
            });
        }
        people.push(person);
    }

    if people.is_empty() {
        let header_line = header.row.line;
        return Err(ImportError::NoRows { header_line });
    }
    Ok(UserList { people, warnings })
}

/// Decodes the file line by line, since rows that were pasted together may differ in encoding.
fn decode(file: &[u8]) -> Result<String, ImportError> {
    if SPREADSHEET_MAGIC
        .iter()
        .any(|magic| file.starts_with(magic))
    {
        return Err(ImportError::NotCsv);
    }
    let normalized = text::normalize(file);
    let lines = normalized.split_inclusive(|&byte| byte == b'\n');
    Ok(lines.map(text::decode_windows_line).collect())
}

/// Puts a user name in lower case, unless an account has exactly that name.
fn normalize_case(name: &mut Option<String>, is_account: impl Fn(&str) -> bool) {
    let Some(name) = name else { return };
    let lower_case = name.to_lowercase();
    if *name != lower_case && !is_account(name) {
        *name = lower_case;
    }
}

/// Returns the text in lower case, without accents, spaces or punctuation.
fn simplify(text: &str) -> String {
    text.nfd()
        .filter(char::is_ascii_alphanumeric)
        .map(|c| c.to_ascii_lowercase())
        .collect()
}

/// Returns the rows that are not empty.
fn rows(source: &str, delimiter: u8) -> impl Iterator<Item = Row> {
    let reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter)
        .from_reader(source.as_bytes());
    let clean = |cell: &str| {
        let trimmed = cell.trim_matches(|c: char| c.is_whitespace() || c == '\u{200b}');
        trimmed.nfc().collect()
    };
    let to_row = move |record: csv::StringRecord| {
        // The reader gives a record the position of any empty lines before it.
        let (line, start) = record
            .position()
            .map_or((0, 0), |at| (at.line(), at.byte() as usize));
        let empty_lines = source
            .bytes()
            .skip(start)
            .take_while(|byte| *byte == b'\n')
            .count();
        Row {
            line: line + empty_lines as u64,
            cells: record.iter().map(clean).collect(),
        }
    };
    reader
        .into_records()
        .flatten()
        .map(to_row)
        .filter(|row| row.filled_cells() > 0)
}

/// Returns the first row that has the most recognised titles, with any of the delimiters.
fn find_header(source: &str) -> Option<Header> {
    let mut candidates = Vec::new();
    for &delimiter in DELIMITERS {
        for row in rows(source, delimiter).take(HEADER_ROWS_MAX) {
            if let Some(columns) = columns::from_titles(&row.cells) {
                candidates.push(Header {
                    row,
                    delimiter,
                    columns,
                });
            }
        }
    }
    // `max_by_key` would return the last of equal candidates.
    candidates
        .into_iter()
        .min_by_key(|header| Reverse(header.columns.iter().flatten().count()))
}

impl Header {
    /// Refuses a repeated column, and returns a warning for each unrecognised one.
    fn check_columns(&self) -> Result<Vec<String>, ImportError> {
        let mut warnings = Vec::new();
        for (index, title) in self.row.cells.iter().enumerate() {
            match self.columns[index] {
                Some(column) if self.columns[..index].contains(&Some(column)) => {
                    let line = self.row.line;
                    return Err(ImportError::DuplicateColumn { line, column });
                }
                None if !title.is_empty() => {
                    let title = text::shorten(title, 80);
                    warnings.push(format!("the column {title:?} is not used"));
                }
                _ => {}
            }
        }
        Ok(warnings)
    }

    /// Returns the cells of one column, each with its line.
    fn cells_of<'a>(&self, column: Column, rows: &'a [Row]) -> Vec<(u64, &'a str)> {
        let Some(index) = self.columns.iter().position(|found| *found == Some(column)) else {
            return Vec::new();
        };
        rows.iter()
            .filter_map(|row| Some((row.line, row.cells.get(index)?.as_str())))
            .collect()
    }

    fn read_row(&self, row: &Row, order: DateOrder) -> Result<PersonChange, ImportError> {
        let line = row.line;
        let delimiter = char::from(self.delimiter);
        let width = self.columns.len();
        if row.cells.iter().skip(width).any(|cell| !cell.is_empty()) {
            return Err(ImportError::TooManyCells { line, delimiter });
        }
        // Only an unclosed quote makes a cell take in lines that look like further rows.
        let looks_like_row = |text: &str| text.split(delimiter).count() >= width;
        if row
            .cells
            .iter()
            .any(|cell| cell.lines().skip(1).any(looks_like_row))
        {
            return Err(ImportError::UnclosedQuote { line });
        }

        let mut person = PersonChange::default();
        for (column, cell) in self.columns.iter().zip(&row.cells) {
            if let Some(column) = column
                && !cell.is_empty()
                && let Err(cause) = column.apply(cell, order, &mut person)
            {
                let cell = cell.clone();
                return Err(ImportError::InvalidCell { line, cell, cause });
            }
        }
        Ok(person)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "user,full name,expires,language,roles\nana,João Conceição,2030-12-31,pt,sponsor\nbob,,2031-02-01,,\n";

    fn people(file: impl AsRef<[u8]>) -> Result<Vec<PersonChange>, ImportError> {
        read(file.as_ref(), None, |_| false).map(|list| list.people)
    }

    #[test]
    fn every_way_of_saving_gives_the_same_people() {
        let clean = people(CLEAN).unwrap();
        let dates = |a, b| CLEAN.replace("2030-12-31", a).replace("2031-02-01", b);
        assert_eq!(
            (clean.len(), clean[0].full_name.as_deref()),
            (2, Some("João Conceição"))
        );
        let utf16: Vec<u8> = format!("\u{feff}{}", CLEAN.replace(',', "\t"))
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        assert_eq!(people(utf16).unwrap(), clean);
        assert_eq!(
            people(encoding_rs::WINDOWS_1252.encode(CLEAN).0).unwrap(),
            clean
        );
        let mixed =
            people(["user,name\nana,Conceição\n".as_bytes(), b"jose,Jos\xe9\n"].concat()).unwrap();
        assert_eq!(
            mixed
                .iter()
                .flat_map(|person| person.full_name.as_deref())
                .collect::<Vec<_>>(),
            ["Conceição", "José"]
        );
        for saved in [
            format!(
                "sep=;\r\nUsers, 2030;;;;\r\n;;;;\r\n{};;;;\r\n\r\n",
                CLEAN.replace(',', ";").replace('\n', "\r\n")
            ),
            CLEAN.replace(
                "user,full name,expires,language,roles",
                "USUÁRIO, Nome ,Validade,Idioma,Papel,Notes",
            ),
            CLEAN
                .replace("ana,", "ANA ,")
                .replace("pt,sponsor", "Português,Sponsor")
                .replace("\nbob", "\n\n\"Bob\""),
            CLEAN.nfd().collect(),
            dates("31/12/2030", "01/02/2031"),
            dates("12/31/30", "2/1/31"),
            dates("31.12.2030", "1.2.2031"),
            dates("2030/12/31 00:00:00", "2031-02-01T00:00"),
            dates("31-Dec-30", "\"February 1, 2031\""),
            dates("31 de dezembro de 2030", "1 févr. 2031"),
            dates("47848", "47880"),
            dates("\"Tuesday, December 31, 2030\"", "1er février 2031"),
            CLEAN
                .replace("full name", "Nom,Prénom")
                .replace("João Conceição", "Conceição,João")
                .replace("bob,", "bob,,"),
        ] {
            assert_eq!(people(&saved).as_ref(), Ok(&clean), "{saved}");
        }
    }

    #[test]
    fn what_cannot_be_read_is_named() {
        for (saved, cause) in [
            (
                CLEAN.replace("2030-12-31", "03/04/2030"),
                "line 2: 03/04/2030 may have the day or the month first",
            ),
            (
                CLEAN
                    .replace("2030-12-31", "31/12/2030")
                    .replace("2031-02-01", "2/28/2031"),
                "write all dates alike",
            ),
            (
                CLEAN.replace("\nbob,,2031-02-01", "\n\n\nbob,,2031-02-30"),
                "line 5: \"2031-02-30\" is no date",
            ),
            (CLEAN.replace("bob", "Ana"), "ana is on lines 2 and 3"),
            (
                CLEAN.replace("bob", "Total"),
                "line 3 looks like a row of totals",
            ),
            (
                CLEAN.replace("bob,", "Morning,,,,\nbob,"),
                "line 3 has only \"morning\"",
            ),
            (CLEAN.replace("bob,", "bob,#N/A"), "a spreadsheet's error"),
            (CLEAN.replace("bob", ""), "line 3 has no user name"),
            (
                CLEAN.replace("João", "\"João"),
                "line 2: a quote is not closed",
            ),
            (
                CLEAN.replace("sponsor", "sponsor,admin"),
                "line 2 has more cells",
            ),
            (CLEAN.replace("user,", "who,"), "no row names the columns"),
            ("PK\x03\x04".to_owned(), "save it as CSV"),
        ] {
            assert!(
                people(&saved).is_err_and(|error| error.to_string().contains(cause)),
                "{saved}: {:?}",
                people(&saved)
            );
        }
    }
}
