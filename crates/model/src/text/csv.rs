//! Writes CSV for programs, and for spreadsheets in each of turno's languages.

use std::str::FromStr;

use super::{UTF8_BOM, printable};

/// The conventions of a CSV file. Its text is always UTF-8.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CsvFormat {
    /// Commas and decimal points, for programs.
    Plain,
    /// Commas and decimal points, after the byte order mark by which spreadsheets recognise UTF-8.
    DecimalPoint,
    /// Semicolons and decimal commas, after the byte order mark.
    DecimalComma,
}

/// The error for a text that names no [`CsvFormat`].
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("give the language of the spreadsheet: en, es, fr or pt")]
pub struct ParseCsvFormatError;

impl FromStr for CsvFormat {
    type Err = ParseCsvFormatError;

    /// Parses `plain`, or the language of a spreadsheet.
    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "plain" => Ok(Self::Plain),
            "en" => Ok(Self::DecimalPoint),
            "es" | "fr" | "pt" => Ok(Self::DecimalComma),
            _ => Err(ParseCsvFormatError),
        }
    }
}

impl CsvFormat {
    /// Returns the start of a file, up to and including the titles of its columns.
    pub fn header(self, titles: &[impl ToString]) -> Vec<u8> {
        let mark = if self == Self::Plain { "" } else { UTF8_BOM };
        let titles = titles.iter().map(ToString::to_string).collect();
        [mark.as_bytes(), &self.rows(&[titles])].concat()
    }

    /// Formats rows so that a spreadsheet runs no cell as a formula.
    pub fn rows(self, rows: &[Vec<String>]) -> Vec<u8> {
        let separator = match self {
            Self::Plain | Self::DecimalPoint => b',',
            Self::DecimalComma => b';',
        };
        // The quotes keep each cell whole in a spreadsheet that splits at both separators.
        let mut writer = csv::WriterBuilder::new()
            .flexible(true)
            .delimiter(separator)
            .quote_style(csv::QuoteStyle::NonNumeric)
            .from_writer(Vec::new());
        for row in rows {
            let cells = row.iter().map(|cell| escape_cell(cell));
            writer
                .write_record(cells)
                .expect("writing to memory cannot fail");
        }
        writer.into_inner().expect("writing to memory cannot fail")
    }

    /// Formats a number for a cell.
    pub fn number(self, amount: f64, decimals: usize) -> String {
        let with_point = format!("{amount:.decimals$}");
        match self {
            Self::Plain | Self::DecimalPoint => with_point,
            Self::DecimalComma => with_point.replace('.', ","),
        }
    }
}

/// Makes a cell printable, and puts an apostrophe before one that a spreadsheet would read as a
/// formula.
fn escape_cell(cell: &str) -> String {
    let is_formula = cell.trim_start().starts_with(['=', '+', '-', '@']);
    let prefix = if is_formula { "'" } else { "" };
    format!("{prefix}{}", printable(cell))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(name: &str) -> String {
        let format: CsvFormat = name.parse().unwrap();
        let row = vec![
            "=ação; v1.5".to_owned(),
            "7".to_owned(),
            format.number(1234.5, 2),
        ];
        let file = [format.header(&["a", "b", "c"]), format.rows(&[row])].concat();
        String::from_utf8(file).unwrap()
    }

    #[test]
    fn only_the_mark_the_separator_and_the_numbers_differ_between_formats() {
        let plain = "\"a\",\"b\",\"c\"\n\"'=ação; v1.5\",7,1234.50\n";
        assert_eq!(sample("plain"), plain);
        assert_eq!(sample("en"), format!("\u{feff}{plain}"));
        for language in ["es", "fr", "pt"] {
            assert_eq!(
                sample(language),
                "\u{feff}\"a\";\"b\";\"c\"\n\"'=ação; v1.5\";7;\"1234,50\"\n"
            );
        }
        assert_eq!("xx".parse::<CsvFormat>(), Err(ParseCsvFormatError));
    }
}
