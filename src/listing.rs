//! What Slurm's listing commands share: the choice of columns, and `--iterate`.

use std::time::Duration;

use anyhow::Error;
use turno_slurm::context::{Context, Units};
use turno_slurm::getopt::{Opt, Parsed, ignored, opt, refused};
use turno_slurm::sacct_table::{Column, Style};
use turno_slurm::table::{Field, TableLayout};
use turno_slurm::values;
use turno_sys::accounts;

use crate::exit::Status;
use crate::option_variables::value_of;
use crate::slurm_command::{Invocation, option_value, parse_option};
use crate::{clock, print, runtime};

/// The formatting options of `squeue` and `sinfo`.
pub const OPTIONS: &[Opt] = &[
    opt(
        "-o --format=FORMAT",
        "columns by letter, with widths: '%.10i %j'",
    ),
    opt(
        "-O --Format=FIELDS",
        "columns by name: 'partition:12,nodelist'",
    ),
    opt("-l --long", "more columns"),
    opt("-h --noheader", "do not print the header line"),
    opt(
        "-S --sort=LETTERS",
        "sort by these columns; a - before a letter reverses it",
    ),
    opt("-i --iterate=SECONDS", "print again at this interval"),
    opt("-a --all", "all partitions (this is always on)"),
    opt(
        "--hide",
        "leave out hidden partitions, of which there are none",
    ),
    opt("--noconvert", "give memory in M"),
    ignored("-v --verbose"),
    refused("--yaml").with_note("--json gives the same facts"),
];

/// Returns the fields of all `--format` options together, or `None` if there is no such option.
pub fn fields(arguments: &Parsed) -> Option<String> {
    let formats = arguments.texts("format");
    if formats.is_empty() {
        return None;
    }
    Some(formats.join(","))
}

/// Prints the names of all columns, for `--helpformat`.
pub fn field_names<Cell>(columns: &[&[Column<Cell>]]) -> Status {
    let mut names: Vec<_> = columns
        .iter()
        .copied()
        .flatten()
        .map(|column| format!("{:20}", column.title()))
        .collect();
    names.sort_by_key(|name| name.to_lowercase());
    print::lines(
        names
            .chunks(4)
            .map(|line| line.concat().trim_end().to_owned()),
    )
}

/// Returns the table style that `--noheader`, `--parsable` and `--delimiter` ask for.
pub fn style(arguments: &Parsed) -> Style {
    let last = arguments
        .options
        .iter()
        .map(|given| given.opt.name())
        .rfind(|name| matches!(*name, "parsable" | "parsable2"));
    let delimiter = last.map(|option| {
        let delimiter = option_value(arguments, "delimiter").unwrap_or("|".into());
        let ends_each_line = option == "parsable";
        (delimiter, ends_each_line)
    });
    Style {
        no_header: arguments.has("noheader"),
        delimiter,
    }
}

/// Returns what the cells of a listing need, from the options and the environment.
pub fn context(arguments: &Parsed, cluster: String) -> anyhow::Result<Context> {
    let units = match parse_option(arguments, "units", Units::parse)? {
        Some(units) => units,
        None if arguments.has("noconvert") => Units::Original,
        None => Units::Usual,
    };
    Ok(Context {
        clock: clock::now(),
        cluster,
        units,
        indices_bytes_max: indices_bytes_max()?,
        find_user: accounts::entry_of,
    })
}

/// Returns the size at which `SLURM_BITSTR_LEN` cuts a list of array indices, if it does.
pub fn indices_bytes_max() -> anyhow::Result<Option<usize>> {
    let Some(text) = value_of("SLURM_BITSTR_LEN") else {
        return Ok(None);
    };
    match text.parse() {
        Ok(0) => Ok(None),
        Ok(bytes) => Ok(Some(bytes)),
        Err(_) => anyhow::bail!("SLURM_BITSTR_LEN must be a number of bytes, or 0 for no limit"),
    }
}

/// Returns the columns that `--format` or `--Format` asks for, or else the first of the `variables`
/// that is set, or else the default ones. The first variable has letters, and the second names.
pub fn layout<Cell>(
    arguments: &Parsed,
    variables: &[&str],
    default_format: &str,
    fields: &'static [Field<Cell>],
) -> anyhow::Result<TableLayout<Cell>> {
    let variable = |position: usize| value_of(variables.get(position)?);
    let mut letters = option_value(arguments, "format");
    let mut names = option_value(arguments, "Format");
    if letters.is_none() && names.is_none() {
        letters = variable(0);
        names = variable(1);
    }

    let layout = match (letters, names) {
        (Some(letters), _) => TableLayout::from_letters(&letters, fields),
        (None, Some(names)) => TableLayout::from_names(&names, fields),
        (None, None) => TableLayout::from_letters(default_format, fields),
    };
    layout.map_err(Error::msg)
}

/// Prints the text that `list` returns: once, or with `--iterate` until interrupted.
pub fn show(
    invocation: &Invocation,
    mut list: impl AsyncFnMut() -> anyhow::Result<String>,
) -> Status {
    show_streamed(invocation, async |output| {
        output.write(&list().await?)?;
        Ok(())
    })
}

/// Works like [`show`], for a listing that may be too long to keep in memory. Its cells must be
/// printable already.
pub fn show_streamed(
    invocation: &Invocation,
    mut list: impl AsyncFnMut(&mut print::Output) -> anyhow::Result<()>,
) -> Status {
    let arguments = &invocation.arguments;
    if !arguments.has("quiet") {
        invocation.warn_all(&arguments.warnings);
    }
    let period = parse_option(arguments, "iterate", values::parse_count)?;
    // Only the commands that can iterate put the date above a long listing.
    let long = arguments.has("long") && invocation.grammar.named("iterate").is_some();
    let dated = (long || period.is_some()) && !arguments.has("noheader") && !arguments.has("json");

    runtime::block_on(async {
        loop {
            let mut output = print::Output::default();
            if dated {
                output.write(&(clock::now().banner() + "\n"))?;
            }
            list(&mut output).await?;
            let Some(seconds) = period else {
                output.flush()?;
                return Ok(0);
            };
            output.write("\n")?;
            if !output.flush()? {
                return Ok(0);
            }
            tokio::time::sleep(Duration::from_secs(seconds.into())).await;
        }
    })
}
