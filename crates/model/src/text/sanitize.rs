//! Makes untrusted text safe to show in terminals and mail.

use std::borrow::Cow;

/// Returns whether the character could control a terminal, or reorder the text around it.
pub fn is_control_or_bidi(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Replaces each character that could control a terminal or reorder text with `?`. The result is
/// one line.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    if !is_plain && text.contains(is_control_or_bidi) {
        text.replace(is_control_or_bidi, "?").into()
    } else {
        text.into()
    }
}

/// Applies [`printable`] to each line of a text.
pub fn printable_lines(text: &str) -> String {
    text.lines().map(printable).collect::<Vec<_>>().join("\n")
}

/// Works like [`printable_lines`], but keeps tabs, and removes trailing spaces and the blank lines
/// at both ends.
pub fn printable_multiline(text: &str) -> String {
    let clean_line = |line: &str| {
        let columns: Vec<_> = line.trim_end().split('\t').map(printable).collect();
        columns.join("\t")
    };
    let lines: Vec<_> = text.lines().map(clean_line).collect();
    lines.join("\n").trim_matches('\n').to_owned()
}

/// Joins the words with single spaces, and applies [`printable`].
pub fn one_line(text: &str) -> String {
    let words: Vec<_> = text.split_whitespace().collect();
    printable(&words.join(" ")).into_owned()
}

/// Truncates the text to `bytes_max` bytes, and appends `…` if anything was cut off.
pub fn shorten(text: &str, bytes_max: usize) -> Cow<'_, str> {
    if text.len() <= bytes_max {
        return text.into();
    }
    format!("{}…", &text[..text.floor_char_boundary(bytes_max)]).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn printable_text_cannot_control_a_terminal() {
        assert_eq!(printable("é\x1b[2J\n\u{9b}\u{202e}"), "é?[2J???");
    }
}
