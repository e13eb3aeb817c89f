//! Repairs the spaces of a script that was pasted from a web page or a document.

use std::borrow::Cow;

/// The characters that look like a space but that no shell takes for one, in UTF-8 and in Latin-1.
const NO_BREAK_SPACES: [&[u8]; 4] = [b"\xc2\xa0", b"\xe2\x80\xaf", b"\xe2\x80\x87", b"\xa0"];
/// The characters that have no width: the zero-width space and the byte-order mark.
const INVISIBLE: [&[u8]; 2] = [b"\xe2\x80\x8b", b"\xef\xbb\xbf"];

/// Replaces the no-break spaces that indent a line with spaces. If one follows the name of a line's
/// command, the others between its words are replaced too.
///
/// Quoted text and here-documents are data and stay as they are. So does a script that carries binary
/// data.
pub fn with_plain_spaces(body: &[u8]) -> Cow<'_, [u8]> {
    if body.is_ascii() || body.contains(&0) {
        return Cow::Borrowed(body);
    }
    let mut repaired = Vec::with_capacity(body.len());
    let mut terminator: Option<Vec<u8>> = None;
    let mut open_quote = None;
    for line in body.split_inclusive(|&byte| byte == b'\n') {
        if let Some(word) = &terminator {
            repaired.extend(line);
            if line.trim_ascii() == &word[..] {
                terminator = None;
            }
            continue;
        }
        let rest = match open_quote {
            Some(_) => line,
            None => copy_indentation(line, &mut repaired),
        };
        let start = repaired.len();
        copy_words(rest, &mut open_quote, &mut repaired);
        terminator = here_document_terminator(&repaired[start..]).map(<[u8]>::to_vec);
    }
    Cow::Owned(repaired)
}

fn after_any<'a>(line: &'a [u8], prefixes: &[&[u8]]) -> Option<&'a [u8]> {
    prefixes.iter().find_map(|start| line.strip_prefix(*start))
}

/// Appends the line's indentation to `repaired` in plain form, and returns the rest of the line.
fn copy_indentation<'a>(mut line: &'a [u8], repaired: &mut Vec<u8>) -> &'a [u8] {
    loop {
        if let [blank @ (b' ' | b'\t'), rest @ ..] = line {
            repaired.push(*blank);
            line = rest;
        } else if let Some(rest) = after_any(line, &NO_BREAK_SPACES) {
            repaired.push(b' ');
            line = rest;
        } else if let Some(rest) = after_any(line, &INVISIBLE) {
            line = rest;
        } else {
            return line;
        }
    }
}

/// Appends a line without its indentation to `repaired`. `open_quote` is the quotation mark that is
/// not yet closed, before the line and after it.
fn copy_words(mut line: &[u8], open_quote: &mut Option<u8>, repaired: &mut Vec<u8>) {
    // The last byte of many UTF-8 letters is Latin-1's no-break space, so that one is left out.
    let spaces = &NO_BREAK_SPACES[..NO_BREAK_SPACES.len() - 1];
    let is_in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_./-".contains(byte);
    let name_bytes = line.iter().take_while(is_in_name).count();
    let is_pasted = open_quote.is_none() && after_any(&line[name_bytes..], spaces).is_some();

    let mut starts_word = true;
    while let [byte, rest @ ..] = line {
        if is_pasted
            && open_quote.is_none()
            && let Some(rest) = after_any(line, spaces)
        {
            repaired.push(b' ');
            starts_word = true;
            line = rest;
            continue;
        }
        let mut length = 1;
        match (*byte, *open_quote) {
            (b'#', None) if starts_word => length += rest.len(),
            (b'\\', None | Some(b'"')) => length += rest.len().min(1),
            (b'\'' | b'"', None) => *open_quote = Some(*byte),
            (_, Some(quote)) if *byte == quote => *open_quote = None,
            _ => {}
        }
        starts_word = byte.is_ascii_whitespace();
        repaired.extend(&line[..length]);
        line = &line[length..];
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
    use super::with_plain_spaces;

    #[test]
    fn only_indentation_outside_here_documents_changes() {
        let pasted = "\u{a0}\n \u{a0}\u{200b}echo a\u{a0}b <<<x\ncat <<-'E'\n\u{a0}\n\tE\n\u{202f}";
        let expected = " \n  echo a\u{a0}b <<<x\ncat <<-'E'\n\u{a0}\n\tE\n ";
        assert_eq!(*with_plain_spaces(pasted.as_bytes()), *expected.as_bytes());
        assert_eq!(*with_plain_spaces(b"\xa0\xa0\nls\n"), *b"  \nls\n");
        assert_eq!(*with_plain_spaces(b"\xa0\0"), *b"\xa0\0");
    }

    #[test]
    fn a_pasted_command_is_repaired_and_quoted_text_is_not() {
        for (pasted, expected) in [
            ("cp~a~'b~c'~à\n", "cp a 'b~c' à\n"),
            ("X=a~b\n", "X=a~b\n"),
            ("echo 'a\n~b'\n~ls\n", "echo 'a\n~b'\n ls\n"),
            (
                "ls # it's\n~echo \"\\\"\n~\"\n",
                "ls # it's\n echo \"\\\"\n~\"\n",
            ),
            ("cat~<<~E\n~a\nE\n~ls", "cat << E\n~a\nE\n ls"),
        ] {
            let [pasted, expected] = [pasted, expected].map(|text| text.replace('~', "\u{a0}"));
            let repaired = with_plain_spaces(pasted.as_bytes());
            assert_eq!(String::from_utf8_lossy(&repaired), expected);
        }
    }
}
