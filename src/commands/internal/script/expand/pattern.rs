//! Matches text against a pattern with `*`, `?` and `[…]`.

use super::fields::{FieldByte, text_of};

/// A character of UTF-8 text, or a byte that belongs to none.
type Character<'a> = &'a [u8];

pub struct Pattern(Vec<Token>);

enum Token {
    Literal(Vec<u8>),
    AnyCharacter,
    AnyText,
    Set { is_negated: bool, members: Vec<u8> },
}

impl Pattern {
    pub fn parse(mut rest: &[FieldByte]) -> Self {
        let mut tokens = Vec::new();
        while let Some(first) = rest.first() {
            let start = text_of(&rest[..rest.len().min(4)]);
            let literal = first_character(&start);
            let plain = || (Token::Literal(literal.to_vec()), literal.len());
            let (token, length) = match first.byte {
                _ if first.is_quoted => plain(),
                b'*' => (Token::AnyText, 1),
                b'?' => (Token::AnyCharacter, 1),
                b'[' => parse_set(rest).unwrap_or_else(plain),
                _ => plain(),
            };
            tokens.push(token);
            rest = &rest[length..];
        }
        Self(tokens)
    }

    /// Returns whether the pattern matches only its own text.
    pub fn is_literal(&self) -> bool {
        self.0
            .iter()
            .all(|token| matches!(token, Token::Literal(_)))
    }

    pub fn matches(&self, mut text: &[u8]) -> bool {
        let mut tokens = &self.0[..];
        // What follows the last `*`, and the text from which that was last tried.
        let mut retry: Option<(&[Token], &[u8])> = None;
        loop {
            let character = first_character(text);
            match tokens.split_first() {
                None if text.is_empty() => return true,
                Some((Token::AnyText, rest)) => {
                    tokens = rest;
                    retry = Some((rest, text));
                    continue;
                }
                Some((token, rest)) if !text.is_empty() && token.matches(character) => {
                    tokens = rest;
                    text = &text[character.len()..];
                    continue;
                }
                _ => {}
            }
            let Some((after_star, tried)) = retry.filter(|(_, tried)| !tried.is_empty()) else {
                return false;
            };
            tokens = after_star;
            text = &tried[first_character(tried).len()..];
            retry = Some((tokens, text));
        }
    }
}

impl Token {
    fn matches(&self, character: Character) -> bool {
        match self {
            Self::Literal(literal) => literal == character,
            Self::AnyCharacter | Self::AnyText => true,
            Self::Set {
                is_negated,
                members,
            } => is_member(members, character) != *is_negated,
        }
    }
}

/// Parses `[…]`, and returns it with its length. Returns `None` if it is not closed.
fn parse_set(field: &[FieldByte]) -> Option<(Token, usize)> {
    let is_negated = b"!^".contains(&field.get(1)?.byte);
    let start = 1 + usize::from(is_negated);
    let mut is_in_class = false;
    // A `]` in the first place is a member.
    for end in start + 1..field.len() {
        match (field[end - 1].byte, field[end].byte) {
            (b'[', b':') => is_in_class = true,
            (b':', b']') if is_in_class => is_in_class = false,
            (_, b']') if !field[end].is_quoted => {
                let members = text_of(&field[start..end]).0;
                let set = Token::Set {
                    is_negated,
                    members,
                };
                return Some((set, end + 1));
            }
            _ => {}
        }
    }
    None
}

fn is_member(mut members: &[u8], character: Character) -> bool {
    type ByteTest = fn(&u8) -> bool;
    const CLASSES: [(&str, ByteTest); 7] = [
        ("[:alnum:]", u8::is_ascii_alphanumeric),
        ("[:alpha:]", u8::is_ascii_alphabetic),
        ("[:digit:]", u8::is_ascii_digit),
        ("[:lower:]", u8::is_ascii_lowercase),
        ("[:punct:]", u8::is_ascii_punctuation),
        ("[:space:]", u8::is_ascii_whitespace),
        ("[:upper:]", u8::is_ascii_uppercase),
    ];

    while !members.is_empty() {
        let mut classes = CLASSES.iter();
        if let Some((name, has)) = classes.find(|(name, _)| members.starts_with(name.as_bytes())) {
            if has(&character[0]) {
                return true;
            }
            members = &members[name.len()..];
            continue;
        }

        let first = first_character(members);
        let mut last = first;
        members = &members[first.len()..];
        if let [b'-', rest @ ..] = members
            && !rest.is_empty()
        {
            last = first_character(rest);
            members = &rest[last.len()..];
        }
        // UTF-8 sorts as its characters do.
        if (first..=last).contains(&character) {
            return true;
        }
    }
    false
}

/// Returns the first character, which is empty only if the text is.
fn first_character(text: &[u8]) -> Character<'_> {
    let start = &text[..text.len().min(4)];
    let chunk = start.utf8_chunks().next();
    let character = chunk.and_then(|chunk| chunk.valid().chars().next());
    &text[..character.map_or(start.len().min(1), char::len_utf8)]
}
