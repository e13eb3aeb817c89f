//! `printf`, with the conversions `s b c d i u o x X f F e E g G`.

use std::slice;

use anyhow::anyhow;
use turno_model::bytes::ByteString;

use super::escapes::{self, Octal};
use crate::commands::internal::script::limits::check_expansion;
use crate::commands::internal::script::shell::{Flow, Shell};
use crate::commands::internal::script::streams::Streams;

/// The largest width or precision.
const WIDTH_MAX: usize = 10_000;

/// What stands between `%` and the letter of a conversion.
#[derive(Default)]
struct Specification {
    flags: Vec<u8>,
    width: usize,
    precision: Option<usize>,
}

struct Printer<'a> {
    arguments: slice::Iter<'a, ByteString>,
    text: Vec<u8>,
    errors: Vec<String>,
    has_ended: bool,
}

impl Shell {
    pub(super) fn printf(&mut self, mut arguments: &[ByteString], streams: &Streams) -> Flow {
        if arguments.first().is_some_and(|first| &first[..] == b"--") {
            arguments = &arguments[1..];
        }
        let Some((format, arguments)) = arguments.split_first() else {
            return self.misused(anyhow!("printf needs a format"), streams);
        };
        let mut printer = Printer {
            arguments: arguments.iter(),
            text: Vec::new(),
            errors: Vec::new(),
            has_ended: false,
        };

        // The format is used again for as long as it takes arguments and some are left.
        while !printer.has_ended {
            let left_before = printer.arguments.len();
            printer.print(format)?;
            printer.has_ended |= [0, left_before].contains(&printer.arguments.len());
        }
        for error in &printer.errors {
            self.report(error, streams);
        }
        self.write(&streams.output, &printer.text)?;
        Ok(u8::from(!printer.errors.is_empty()))
    }
}

impl Printer<'_> {
    fn print(&mut self, mut format: &[u8]) -> Flow<()> {
        while !self.has_ended
            && let Some((&first, rest)) = format.split_first()
        {
            format = rest;
            match first {
                b'\\' => format = escapes::push_escaped(&mut self.text, format, Octal::Direct),
                b'%' => {
                    let specification = self.specification(&mut format);
                    let letter = format.split_off_first().copied().unwrap_or(b' ');
                    self.convert(letter, &specification);
                }
                _ => self.text.push(first),
            }
            check_expansion(1, self.text.len())?;
        }
        Ok(())
    }

    fn specification(&mut self, format: &mut &[u8]) -> Specification {
        let mut flags = take_while(format, b"-+ 0#'").to_vec();
        let width = self.amount(format);
        if width < 0 {
            flags.push(b'-');
        }
        let mut precision = None;
        if !take_while(format, b".").is_empty() {
            precision = usize::try_from(self.amount(format)).ok();
        }
        take_while(format, b"lhLjzt");

        let width = width.unsigned_abs() as usize;
        if width.max(precision.unwrap_or(0)) > WIDTH_MAX {
            self.fail(format!("a width or precision is at most {WIDTH_MAX}"));
            return Specification::default();
        }
        Specification {
            flags,
            width,
            precision,
        }
    }

    /// Reads a width or a precision, which `*` takes from the arguments.
    fn amount(&mut self, format: &mut &[u8]) -> i64 {
        if !take_while(format, b"*").is_empty() {
            return self.integer();
        }
        match String::from_utf8_lossy(take_while(format, b"0123456789")) {
            digits if digits.is_empty() => 0,
            digits => digits.parse().unwrap_or(i64::MAX),
        }
    }

    fn fail(&mut self, cause: String) {
        self.errors.push(format!("printf: {cause}"));
        self.has_ended = true;
    }

    fn argument(&mut self) -> ByteString {
        self.arguments.next().cloned().unwrap_or_default()
    }

    /// Takes an argument as an integer. As in bash, an invalid one gives its valid start.
    fn integer(&mut self) -> i64 {
        let argument = self.argument().to_string_lossy().trim_start().to_owned();
        if let Some(quoted) = argument.strip_prefix(['\'', '"']) {
            return quoted.chars().next().map_or(0, |it| u32::from(it).into());
        }
        let unsigned = argument.strip_prefix(['-', '+']).unwrap_or(&argument);
        let (base, digits) = match unsigned.strip_prefix("0x") {
            Some(digits) => (16, digits),
            None if unsigned.starts_with('0') => (8, unsigned),
            None => (10, unsigned),
        };
        let valid = digits.split(|it: char| !it.is_digit(base)).next();
        let valid = valid.unwrap_or_default();
        if valid != digits {
            self.errors
                .push(format!("printf: `{argument}` is no integer"));
        }
        let sign = if argument.starts_with('-') { "-" } else { "" };
        let number = i128::from_str_radix(&format!("{sign}{valid}"), base).unwrap_or(0);
        number.clamp(i64::MIN.into(), i64::MAX.into()) as i64
    }

    fn float(&mut self) -> f64 {
        let argument = self.argument();
        match argument.to_string_lossy().trim_start().parse() {
            Ok(number) => number,
            Err(_) if argument.is_empty() => 0.0,
            Err(_) => {
                self.errors
                    .push(format!("printf: `{argument}` is no number"));
                0.0
            }
        }
    }

    fn convert(&mut self, letter: u8, specification: &Specification) {
        let converted = match letter {
            b'%' => vec![b'%'],
            b's' => specification.text(self.argument().0),
            b'c' => specification.pad(vec![self.argument().first().copied().unwrap_or(0)]),
            b'b' => {
                let unescaped = escapes::unescape(&self.argument(), Octal::AfterZero);
                self.has_ended |= unescaped.ends_output;
                specification.text(unescaped.text)
            }
            b'd' | b'i' | b'u' | b'o' | b'x' | b'X' => {
                specification.integer(self.integer(), letter)
            }
            b'f' | b'F' | b'e' | b'E' | b'g' | b'G' => specification.float(self.float(), letter),
            _ => return self.fail(format!("%{} is not supported", char::from(letter))),
        };
        self.text.extend(converted);
    }
}

impl Specification {
    fn has(&self, flag: u8) -> bool {
        self.flags.contains(&flag)
    }

    fn pad(&self, text: Vec<u8>) -> Vec<u8> {
        let padding = vec![b' '; self.width.saturating_sub(text.len())];
        if self.has(b'-') {
            return [text, padding].concat();
        }
        [padding, text].concat()
    }

    fn text(&self, mut text: Vec<u8>) -> Vec<u8> {
        text.truncate(self.precision.unwrap_or(usize::MAX));
        self.pad(text)
    }

    fn sign(&self, is_negative: bool) -> &'static str {
        match is_negative {
            true => "-",
            false if self.has(b'+') => "+",
            false if self.has(b' ') => " ",
            false => "",
        }
    }

    /// Pads a number. Zeros go between its prefix and its digits.
    fn number(&self, prefix: &str, digits: &str, may_have_zeros: bool) -> Vec<u8> {
        let mut width = 0;
        if may_have_zeros && self.has(b'0') && !self.has(b'-') {
            width = self.width.saturating_sub(prefix.len());
        }
        self.pad(format!("{prefix}{digits:0>width$}").into_bytes())
    }

    fn integer(&self, value: i64, letter: u8) -> Vec<u8> {
        let alternate = |prefix| {
            if self.has(b'#') && value != 0 {
                prefix
            } else {
                ""
            }
        };
        let (prefix, digits) = match letter {
            b'u' => ("", (value as u64).to_string()),
            b'o' => (alternate("0"), format!("{value:o}")),
            b'x' => (alternate("0x"), format!("{value:x}")),
            b'X' => (alternate("0X"), format!("{value:X}")),
            _ => (self.sign(value < 0), value.unsigned_abs().to_string()),
        };
        let digits_min = self.precision.unwrap_or(0);
        let digits = format!("{digits:0>digits_min$}");
        self.number(prefix, &digits, self.precision.is_none())
    }

    fn float(&self, value: f64, letter: u8) -> Vec<u8> {
        let precision = self.precision.unwrap_or(6);
        let magnitude = value.abs();
        let mut digits = match letter.to_ascii_lowercase() {
            _ if !value.is_finite() => magnitude.to_string().to_lowercase(),
            b'f' => format!("{magnitude:.precision$}"),
            b'e' => {
                let (mantissa, exponent) = scientific(magnitude, precision);
                format!("{mantissa}e{exponent:+03}")
            }
            _ => shortest(magnitude, precision.max(1)),
        };
        if letter.is_ascii_uppercase() {
            digits.make_ascii_uppercase();
        }
        self.number(
            self.sign(value.is_sign_negative()),
            &digits,
            value.is_finite(),
        )
    }
}

/// Returns the mantissa of a finite number, with `precision` digits after its point, and its
/// exponent.
fn scientific(value: f64, precision: usize) -> (String, i64) {
    let text = format!("{value:.precision$e}");
    let (mantissa, exponent) = text.split_once('e').expect("this format has an exponent");
    (
        mantissa.to_owned(),
        exponent.parse().expect("it is a number"),
    )
}

/// Returns a finite number as `%g` prints it.
fn shortest(value: f64, significant_digits: usize) -> String {
    let without_zeros = |digits: String| match digits.contains('.') {
        true => digits
            .trim_end_matches('0')
            .trim_end_matches('.')
            .to_owned(),
        false => digits,
    };
    let (mantissa, exponent) = scientific(value, significant_digits - 1);
    if exponent < -4 || exponent >= significant_digits as i64 {
        return format!("{}e{exponent:+03}", without_zeros(mantissa));
    }
    let precision = (significant_digits as i64 - 1 - exponent) as usize;
    without_zeros(format!("{value:.precision$}"))
}

/// Consumes the bytes at the start of `text` that are in `set`.
fn take_while<'a>(text: &mut &'a [u8], set: &[u8]) -> &'a [u8] {
    let length = text.iter().take_while(|byte| set.contains(byte)).count();
    let (taken, rest) = text.split_at(length);
    *text = rest;
    taken
}
