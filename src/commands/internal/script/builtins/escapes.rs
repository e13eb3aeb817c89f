//! Replaces the backslash escapes of `echo -e` and `printf`.

/// How a byte is written in octal.
#[derive(Clone, Copy, PartialEq)]
pub enum Octal {
    /// `\0NNN`, as in `echo -e` and `%b`. These also have `\c`.
    AfterZero,
    /// `\NNN`, as in the format of `printf`.
    Direct,
}

pub struct Unescaped {
    pub text: Vec<u8>,
    /// Whether it had `\c`, after which nothing is printed.
    pub ends_output: bool,
}

pub fn unescape(mut rest: &[u8], octal: Octal) -> Unescaped {
    let mut text = Vec::new();
    while let Some((&first, after)) = rest.split_first() {
        if octal == Octal::AfterZero && rest.starts_with(br"\c") {
            break;
        }
        rest = after;
        if first == b'\\' {
            rest = push_escaped(&mut text, rest, octal);
        } else {
            text.push(first);
        }
    }
    Unescaped {
        text,
        ends_output: !rest.is_empty(),
    }
}

/// Appends what the escape after a backslash stands for, and returns the text after it.
pub fn push_escaped<'a>(text: &mut Vec<u8>, escape: &'a [u8], octal: Octal) -> &'a [u8] {
    let Some((&letter, after)) = escape.split_first() else {
        text.push(b'\\');
        return escape;
    };
    let has_hex_digit = after.first().is_some_and(u8::is_ascii_hexdigit);
    let (value, rest) = match letter {
        b'a' => (7, after),
        b'b' => (8, after),
        b't' => (9, after),
        b'n' => (10, after),
        b'v' => (11, after),
        b'f' => (12, after),
        b'r' => (13, after),
        b'e' | b'E' => (27, after),
        b'\\' => (letter.into(), after),
        b'"' | b'\'' | b'?' if octal == Octal::Direct => (letter.into(), after),
        b'0'..=b'7' if octal == Octal::Direct => number(escape, 8, 3),
        b'0' => number(after, 8, 3),
        b'x' if has_hex_digit => number(after, 16, 2),
        b'u' | b'U' if has_hex_digit => {
            let (code, rest) = number(after, 16, if letter == b'u' { 4 } else { 8 });
            let character = char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER);
            text.extend(character.to_string().bytes());
            return rest;
        }
        _ => (b'\\'.into(), escape),
    };
    text.push(value as u8);
    rest
}

/// Reads a number of at most `digits_max` digits, and returns it with the text after it.
fn number(text: &[u8], base: u32, digits_max: usize) -> (u32, &[u8]) {
    let digits = text.iter().take(digits_max);
    let digits: Vec<_> = digits
        .map_while(|it| char::from(*it).to_digit(base))
        .collect();
    let value = digits.iter().fold(0, |value, digit| value * base + digit);
    (value, &text[digits.len()..])
}
