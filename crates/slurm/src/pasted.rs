//! Repairs the indentation of a script that was pasted from a web page or a document.

use std::borrow::Cow;

/// The characters that look like a space but that no shell takes for one, in UTF-8 and in Latin-1.
const NO_BREAK_SPACES: [&[u8]; 4] = [b"\xc2\xa0", b"\xe2\x80\xaf", b"\xe2\x80\x87", b"\xa0"];
/// The characters that have no width: the zero-width space and the byte-order mark.
const INVISIBLE: [&[u8]; 2] = [b"\xe2\x80\x8b", b"\xef\xbb\xbf"];

/// Replaces the no-break spaces at the start of each line with spaces.
///
/// Here-documents are data and stay as they are. So does a script that carries binary data.
pub fn with_plain_indentation(body: &[u8]) -> Cow<'_, [u8]> {
    if body.is_ascii() || body.contains(&0) {
        return Cow::Borrowed(body);
    }
    let mut repaired = Vec::with_capacity(body.len());
    let mut terminator: Option<&[u8]> = None;
    for line in body.split_inclusive(|&byte| byte == b'\n') {
        if let Some(word) = terminator {
            repaired.extend(line);
            if line.trim_ascii() == word {
                terminator = None;
            }
            continue;
        }
        let rest = copy_indentation(line, &mut repaired);
        repaired.extend(rest);
        terminator = here_document_terminator(rest);
    }
    Cow::Owned(repaired)
}

/// Appends the line's indentation to `repaired` in plain form, and returns the rest of the line.
fn copy_indentation<'a>(mut line: &'a [u8], repaired: &mut Vec<u8>) -> &'a [u8] {
    loop {
        let after =
            |prefixes: &[&[u8]]| prefixes.iter().find_map(|start| line.strip_prefix(*start));
        if let [blank @ (b' ' | b'\t'), rest @ ..] = line {
            repaired.push(*blank);
            line = rest;
        } else if let Some(rest) = after(&NO_BREAK_SPACES) {
            repaired.push(b' ');
            line = rest;
        } else if let Some(rest) = after(&INVISIBLE) {
            line = rest;
        } else {
            return line;
        }
    }
}

/// Returns the word that ends the here-document that starts on this line, if one does.
fn here_document_terminator(line: &[u8]) -> Option<&[u8]> {
    if line.starts_with(b"#") {
        return None;
    }
    let operator = line.windows(2).position(|pair| pair == b"<<")?;
    let rest = &line[operator + 2..];
    let start = rest.iter().position(|byte| !b"- \t'\"\\".contains(byte))?;
    let mut words = rest[start..].split(|byte| b" \t\n'\";|&<>)".contains(byte));
    // A number is the operand of a shift, and an empty word follows the `<<<` of a here-string.
    words
        .next()
        .filter(|word| word.first().is_some_and(|byte| !byte.is_ascii_digit()))
}

#[cfg(test)]
mod tests {
    use super::with_plain_indentation;

    #[test]
    fn only_indentation_outside_here_documents_changes() {
        let pasted = "\u{a0}\n \u{a0}\u{200b}echo a\u{a0}b <<<x\ncat <<-'E'\n\u{a0}\n\tE\n\u{202f}";
        let expected = " \n  echo a\u{a0}b <<<x\ncat <<-'E'\n\u{a0}\n\tE\n ";
        assert_eq!(
            *with_plain_indentation(pasted.as_bytes()),
            *expected.as_bytes()
        );
        assert_eq!(*with_plain_indentation(b"\xa0\xa0\nls\n"), *b"  \nls\n");
        assert_eq!(*with_plain_indentation(b"\xa0\0"), *b"\xa0\0");
    }
}
