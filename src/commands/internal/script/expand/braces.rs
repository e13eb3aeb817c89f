//! Expands `{a,b}` and `{1..8}`.

use turno_policy::sandbox::syntax::{Part, Word};

use crate::commands::internal::script::limits::{LimitExceeded, check_expansion};

/// A byte of a word outside quotes, or a part of it in which braces mean nothing.
#[derive(Clone, Copy)]
pub enum Piece<'a> {
    Byte(u8),
    Part(&'a Part),
}

type Pieces<'a> = Vec<Piece<'a>>;

/// A pair of braces that stands for several words.
struct Braces<'a> {
    opening: usize,
    closing: usize,
    alternatives: Vec<Pieces<'a>>,
}

/// Returns the words that the braces in a word stand for.
pub fn expand(word: &Word) -> Result<Vec<Pieces<'_>>, LimitExceeded> {
    let mut whole = Pieces::new();
    for part in &word.0 {
        match part {
            Part::Text(text) => whole.extend(text.iter().copied().map(Piece::Byte)),
            other => whole.push(Piece::Part(other)),
        }
    }

    let mut piece_count = whole.len();
    let mut pending = vec![whole];
    let mut expanded = Vec::new();
    while let Some(pieces) = pending.pop() {
        let Some(braces) = first_braces(&pieces)? else {
            expanded.push(pieces);
            continue;
        };
        piece_count -= pieces.len();
        let before = &pieces[..braces.opening];
        let after = &pieces[braces.closing + 1..];
        for alternative in braces.alternatives.iter().rev() {
            piece_count += before.len() + alternative.len() + after.len();
            check_expansion(expanded.len() + pending.len() + 1, piece_count)?;
            pending.push([before, alternative, after].concat());
        }
    }
    Ok(expanded)
}

fn first_braces<'a>(pieces: &[Piece<'a>]) -> Result<Option<Braces<'a>>, LimitExceeded> {
    for (opening, piece) in pieces.iter().enumerate() {
        if !matches!(piece, Piece::Byte(b'{')) {
            continue;
        }
        let Some((length, mut alternatives)) = split_at_commas(&pieces[opening + 1..]) else {
            continue;
        };
        if let [only] = &alternatives[..] {
            match Sequence::parse(only) {
                Some(sequence) => alternatives = sequence.items()?,
                None => continue,
            }
        }
        return Ok(Some(Braces {
            opening,
            closing: opening + 1 + length,
            alternatives,
        }));
    }
    Ok(None)
}

/// Returns how many pieces come before the closing brace, and what the commas split them into.
fn split_at_commas<'a>(pieces: &[Piece<'a>]) -> Option<(usize, Vec<Pieces<'a>>)> {
    let mut alternatives = Vec::new();
    let mut start = 0;
    let mut depth = 0;
    for (position, piece) in pieces.iter().enumerate() {
        match piece {
            Piece::Byte(b'{') => depth += 1,
            Piece::Byte(b'}') if depth > 0 => depth -= 1,
            Piece::Byte(byte @ (b',' | b'}')) if depth == 0 => {
                alternatives.push(pieces[start..position].to_vec());
                start = position + 1;
                if *byte == b'}' {
                    return Some((position, alternatives));
                }
            }
            _ => {}
        }
    }
    None
}

/// `FIRST..LAST` or `FIRST..LAST..STEP`, of integers or of letters.
struct Sequence {
    first: i64,
    last: i64,
    step: u64,
    /// How many digits each number has at least. `None` for letters.
    width: Option<usize>,
}

impl Sequence {
    fn parse(pieces: &[Piece]) -> Option<Self> {
        let mut text = String::new();
        for piece in pieces {
            let Piece::Byte(byte) = piece else {
                return None;
            };
            text.push(char::from(*byte));
        }
        let (first, rest) = text.split_once("..")?;
        let (last, step) = rest.split_once("..").unwrap_or((rest, "1"));
        let step = step.parse::<i64>().ok()?.unsigned_abs().max(1);

        if let ([first], [last]) = (first.as_bytes(), last.as_bytes())
            && first.is_ascii_alphabetic()
            && last.is_ascii_alphabetic()
        {
            return Some(Self {
                first: i64::from(*first),
                last: i64::from(*last),
                step,
                width: None,
            });
        }
        let has_zero = |end: &str| end.len() > 1 && end.trim_start_matches('-').starts_with('0');
        let is_padded = has_zero(first) || has_zero(last);
        Some(Self {
            first: first.parse().ok()?,
            last: last.parse().ok()?,
            step,
            width: Some(if is_padded {
                first.len().max(last.len())
            } else {
                0
            }),
        })
    }

    fn items<'a>(&self) -> Result<Vec<Pieces<'a>>, LimitExceeded> {
        let steps = self.first.abs_diff(self.last) / self.step;
        let count = usize::try_from(steps)
            .unwrap_or(usize::MAX)
            .saturating_add(1);
        check_expansion(count, count.saturating_mul(self.width.unwrap_or(1)))?;

        let mut items = Vec::new();
        for number in 0..=steps {
            let value = if self.first <= self.last {
                self.first.wrapping_add_unsigned(number * self.step)
            } else {
                self.first.wrapping_sub_unsigned(number * self.step)
            };
            let text = match self.width {
                Some(width) => {
                    let width = width.min(u16::MAX.into());
                    format!("{value:0width$}")
                }
                None => char::from(value as u8).to_string(),
            };
            items.push(text.bytes().map(Piece::Byte).collect());
        }
        Ok(items)
    }
}
