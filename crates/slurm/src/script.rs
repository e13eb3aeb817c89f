//! Parses a batch script's `#!` line and `#SBATCH` directives.
//!
//! Scripts are often saved on Windows or pasted from a web page, so other encodings, curly quotes
//! and invisible characters are accepted.

use turno_model::bytes::ByteString;
use turno_model::text;

use crate::getopt::DASHES;
use crate::job_options::JobOptions;
use crate::option_table::{HETEROGENEOUS_ADVICE, SBATCH};
use crate::time::Clock;
use crate::{InputError, pasted};

const DIRECTIVE: &str = "#SBATCH";
const DIRECTIVE_BYTES_MAX: usize = 64 * 1024;
const DIRECTIVES_MAX: usize = 1000;
const WARNINGS_MAX: usize = 20;

/// A parsed batch script.
pub struct Script {
    /// The text that the node runs, with a clean `#!` line and Unix line ends.
    pub text: Vec<u8>,
    /// The number of blank lines before the `#!` line, which `text` leaves out.
    pub skipped_lines: usize,
    /// The options that the directives set.
    pub options: JobOptions,
    /// Whether it has directives only for PBS or LSF, which Slurm would translate.
    pub has_only_foreign_directives: bool,
}

/// Returns whether a character has no width. Such characters come along when a page is copied.
fn is_invisible(c: char) -> bool {
    matches!(
        c,
        '\u{feff}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{ad}'
    )
}

fn decode_line(line: &[u8]) -> String {
    text::decode_windows_line(line).replace(is_invisible, "")
}

/// Parses a script. Every error and warning starts with `name`, by which the user knows the file.
pub fn read(name: &str, file: &[u8], clock: &Clock) -> Result<Script, InputError> {
    let file = text::normalize(file);
    let mut lines = file.split(|&byte| byte == b'\n').zip(1..);

    let mut body_start = 0;
    let mut skipped_lines = 0;
    let first_line = loop {
        let Some((line, _)) = lines.next() else {
            return Err(InputError::new(format!("{name} is empty")));
        };
        body_start += line.len() + 1;
        let line = decode_line(line);
        if !line.trim().is_empty() {
            break line;
        }
        skipped_lines += 1;
    };
    let interpreter = interpreter_line(&first_line).ok_or_else(|| not_a_script(name, &file))?;

    let is_all_indented = first_line.starts_with(char::is_whitespace);
    let options = read_directives(name, lines, is_all_indented, clock)?;
    let body = pasted::with_plain_spaces(file.get(body_start..).unwrap_or_default());
    let has_line = |start: &str| {
        let mut lines = body.split(|&byte| byte == b'\n');
        lines.any(|line| line.trim_ascii_start().starts_with(start.as_bytes()))
    };
    Ok(Script {
        has_only_foreign_directives: !has_line(DIRECTIVE)
            && (has_line("#PBS ") || has_line("#BSUB ")),
        text: [interpreter.as_bytes(), b"\n", &body].concat(),
        skipped_lines,
        options,
    })
}

fn not_a_script(name: &str, file: &[u8]) -> InputError {
    if file.starts_with(b"\x7fELF") {
        InputError::new(format!(
            "{name} is a program, not a script; run it with --wrap or srun"
        ))
    } else {
        InputError::new(format!(
            "{name} is not a batch script: its first line must name an interpreter, \
             like #!/bin/bash"
        ))
    }
}

/// Applies the directives in `lines`, and warns about those that have no effect.
///
/// Indented directives count only if the `#!` line is indented too, as in a pasted script.
fn read_directives<'a>(
    name: &str,
    lines: impl Iterator<Item = (&'a [u8], usize)>,
    is_all_indented: bool,
    clock: &Clock,
) -> Result<JobOptions, InputError> {
    let mut options = JobOptions::default();
    let mut warnings = Vec::new();
    let mut first_command_line = None;
    let mut directive_count = 0;
    for (line, number) in lines {
        let line = decode_line(line);
        let trimmed = line.trim_start();
        let place = || format!("{name} line {number}");

        // After the first command, a zero byte may belong to an archive that the script carries.
        if first_command_line.is_none() && line.contains('\0') {
            let cause =
                "it has a zero byte, so the file is damaged or not text; type the line again";
            return Err(InputError::new(cause).at(place()));
        }
        if !trimmed.is_empty() && !trimmed.starts_with('#') {
            // Directives after the start of a here-document are probably another script's.
            if trimmed.contains("<<") {
                break;
            }
            first_command_line.get_or_insert(number);
        }
        let Some((keyword, arguments)) = split_directive(trimmed) else {
            continue;
        };

        let is_indented = trimmed.len() < line.len() && !is_all_indented;
        if let Some(cause) = why_ignored(keyword, is_indented, first_command_line) {
            options
                .warnings
                .push(format!("this directive is ignored: {cause}"));
        } else {
            directive_count += 1;
            if directive_count > DIRECTIVES_MAX || arguments.len() > DIRECTIVE_BYTES_MAX {
                let size = text::size(DIRECTIVE_BYTES_MAX);
                let cause =
                    format!("a script has at most {DIRECTIVES_MAX} directives of {size} each");
                return Err(InputError::new(cause).at(place()));
            }
            apply_directive(arguments, &mut options, clock).map_err(|error| error.at(place()))?;
        }
        for warning in options
            .warnings
            .drain(..)
            .take(WARNINGS_MAX - warnings.len())
        {
            warnings.push(format!("{}: {warning}", place()));
        }
    }
    options.warnings = warnings;
    Ok(options)
}

/// Splits a line that starts with `#SBATCH`, in any case, into that keyword and its arguments.
fn split_directive(line: &str) -> Option<(&str, &str)> {
    let (keyword, arguments) = line.split_at_checked(DIRECTIVE.len())?;
    let word_continues =
        arguments.starts_with(|c: char| !c.is_whitespace() && !DASHES.contains(&c));
    if !keyword.eq_ignore_ascii_case(DIRECTIVE) || word_continues {
        return None;
    }
    Some((keyword, arguments))
}

/// Returns why a directive is ignored, or `None` if it counts.
fn why_ignored(
    keyword: &str,
    is_indented: bool,
    first_command_line: Option<usize>,
) -> Option<String> {
    if let Some(line) = first_command_line {
        Some(format!(
            "it comes after the first command, on line {line}; move it up"
        ))
    } else if keyword != DIRECTIVE {
        Some(format!("it must be written {DIRECTIVE}"))
    } else if is_indented {
        Some("it is indented; start the line with it".to_owned())
    } else {
        None
    }
}

/// Returns the `#!` line without unusual spaces or a comment, which the interpreter would take for
/// an argument. Returns `None` if the line names no interpreter.
fn interpreter_line(line: &str) -> Option<String> {
    let words = line.trim_start().strip_prefix("#!")?.split_whitespace();
    let words: Vec<_> = words.take_while(|word| !word.starts_with('#')).collect();
    if words.is_empty() || line.contains('\0') {
        return None;
    }
    Some(format!("#!{}", words.join(" ")))
}

/// Adds the options that follow one `#SBATCH` to `options`.
pub fn apply_directive(
    text: &str,
    options: &mut JobOptions,
    clock: &Clock,
) -> Result<(), InputError> {
    const COMMAND_LINE_ONLY: [&str; 5] = ["wrap", "upload", "help", "version", "json"];
    let words = join_around_equals(split_words(text, Some('#'))?);
    let parsed = SBATCH.parse(words.into_iter().map(ByteString::from))?;

    if let Some(operand) = parsed.operands.first() {
        let operand = operand.to_string_lossy();
        if matches!(&*operand, "hetjob" | "packjob") {
            return Err(InputError::new(format!(
                "turno does not support heterogeneous jobs; {HETEROGENEOUS_ADVICE}"
            )));
        }
        return Err(InputError::new(format!(
            "{:?} is not an option; quote a value that has spaces, and start a comment with #",
            text::shorten(&operand, 80)
        )));
    }
    if let Some(name) = COMMAND_LINE_ONLY.into_iter().find(|name| parsed.has(name)) {
        return Err(InputError::new(format!(
            "--{name} belongs on the command line"
        )));
    }
    options.apply(&parsed, clock)
}

/// Splits text at white space outside quotes, and stops at an unquoted `comment_start`. Nothing is
/// expanded.
pub fn split_words(text: &str, comment_start: Option<char>) -> Result<Vec<String>, InputError> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    // Inside quotes, these are the characters that end them.
    let mut closers: Option<&str> = None;
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        let starts_value = word.as_ref().is_none_or(|word| word.ends_with('='));
        if c == '\\' {
            word.get_or_insert_default().push(chars.next().unwrap_or(c));
        } else if let Some(closing) = closers {
            if closing.contains(c) {
                closers = None;
            } else {
                word.get_or_insert_default().push(c);
            }
        } else if Some(c) == comment_start && !is_in_image_name(words.last(), word.as_deref()) {
            break;
        } else if c.is_whitespace() {
            if let Some(word) = word.take() {
                words.push(word);
            }
        } else {
            closers = closing_quotes(c, starts_value, chars.as_str());
            // An opening quote starts a word too, so that `""` gives an empty one.
            let word = word.get_or_insert_default();
            if closers.is_none() {
                word.push(c);
            }
        }
    }

    if closers.is_some() {
        return Err(InputError::new("a quote is not closed"));
    }
    if let Some(word) = word {
        words.push(word);
    }
    Ok(words)
}

/// Returns whether `word` has begun the value of `--container-image`. There, as in
/// `nvcr.io#nvidia/cuda`, a `#` starts no comment.
fn is_in_image_name(previous: Option<&String>, word: Option<&str>) -> bool {
    const OPTION_START: &str = "--container-i";

    let Some(word) = word else {
        return false;
    };
    let follows_option = previous.is_some_and(|previous| {
        let lacks_value = !previous.trim_end_matches('=').contains('=');
        previous.starts_with(OPTION_START) && lacks_value
    });
    follows_option || (word.starts_with(OPTION_START) && word.contains('='))
}

/// If `c` opens a quote, returns the characters that can close it. `rest` is the text after `c`.
fn closing_quotes(c: char, starts_value: bool, rest: &str) -> Option<&'static str> {
    match c {
        '\'' => Some("'"),
        '"' if rest.contains('"') => Some("\""),
        '"' | '“' | '”' | '„' => Some("\"“”„"),
        // Inside a word, a curly single quote is an apostrophe.
        '‘' | '’' if starts_value => Some("’'"),
        '«' if starts_value => Some("»"),
        _ => None,
    }
}

/// Makes one word of `--time = 10`, `--time= 10` and `--time =10`.
fn join_around_equals(words: Vec<String>) -> Vec<String> {
    let mut joined: Vec<String> = Vec::new();
    for word in words {
        match joined.last_mut() {
            Some(previous) if continues_option(previous, &word) => previous.push_str(&word),
            _ => joined.push(word),
        }
    }
    joined
}

/// Returns whether `word` is the `=` or the value that the option in `previous` still lacks.
fn continues_option(previous: &str, word: &str) -> bool {
    if !previous.starts_with(DASHES) {
        return false;
    }
    match previous.find('=') {
        None => word.starts_with('='),
        Some(equals) => equals + 1 == previous.len() && !word.starts_with(DASHES),
    }
}
#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use jiff::tz::TimeZone;
    use proptest::prelude::*;

    use super::*;

    fn script(text: impl AsRef<[u8]>) -> Result<Script, InputError> {
        read(
            "job.sh",
            text.as_ref(),
            &Clock {
                now: Timestamp::UNIX_EPOCH,
                zone: TimeZone::UTC,
                format: None,
            },
        )
    }

    #[test]
    fn pasted_directives_mean_what_they_show() {
        for saved in [
            "#!/bin/sh\n#SBATCH -J 'ação b' --time=5 # it's a remark\n".as_bytes(),
            "\n  #! /bin/sh\u{a0}# shell\n  #SBATCH\u{a0}–job-name=“ação b”\n  #SBATCH —time = 5\n"
                .as_bytes(),
            "#!/bin/sh\n\u{200b}#SBATCH --job_name= ‘ação b’\n#SBATCH--time =5\n".as_bytes(),
            b"#!/bin/sh\r\n#SBATCH \x96J \x93a\xe7\xe3o b\x94\r\n#SBATCH -time=5\r\n",
        ] {
            let Script { text, options, .. } = script(saved).unwrap();
            assert!(text.starts_with(b"#!/bin/sh\n"));
            assert_eq!(options.submission.name.as_deref(), Some("ação b"));
            assert_eq!(
                (options.submission.time_limit_s, options.warnings.len()),
                (Some(300), 0)
            );
        }
    }

    #[test]
    fn ignored_lines_are_pointed_out() {
        let text = "#!/bin/sh\n  #SBATCH -t 1\n#sbatch -t 2\n# SBATCH -t 3\n#SBATCH --power=x\nls\n#SBATCH -t 4\ncat <<E\n#SBATCH -t 5\nE\n";
        let options = script(text).unwrap().options;
        assert_eq!(options.submission.time_limit_s, None);
        insta::assert_snapshot!(options.warnings.join("\n"), @r"
        job.sh line 2: this directive is ignored: it is indented; start the line with it
        job.sh line 3: this directive is ignored: it must be written #SBATCH
        job.sh line 5: --power has no effect in turno
        job.sh line 7: this directive is ignored: it comes after the first command, on line 6; move it up
        ");
    }

    #[test]
    fn a_zero_byte_is_refused_unless_it_follows_a_command() {
        assert!(
            script("#!/bin/sh\n# a\0b\nls\n")
                .err()
                .unwrap()
                .to_string()
                .starts_with("job.sh line 2: it has a zero byte")
        );
        assert!(script("#!/bin/sh\nexit\n\0").is_ok());
    }

    #[test]
    fn reading_a_script_twice_changes_nothing() {
        let once = script("\u{feff}#!/bin/bash -l #x\r\necho\r\n")
            .unwrap()
            .text;
        assert_eq!(once, b"#!/bin/bash -l\necho\n");
        assert_eq!(script(&once).unwrap().text, once);
    }

    proptest! {
        #[test]
        fn no_directive_causes_a_panic(
            option in prop::sample::select(SBATCH.tables.iter().copied().flatten().map(|o| o.name()).collect::<Vec<_>>()),
            value in r#"[-–0-9a-c:,%\[\]()|&=/.'"“é \\]{0,12}"#,
        ) {
            if let Err(error) = script(format!("#!/bin/sh\n#SBATCH --{option}={value}\n")) {
                prop_assert!(error.to_string().starts_with("job.sh line 2: "));
            }
        }
    }
}
