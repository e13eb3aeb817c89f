//! `seq`, for integers and decimal fractions.

use anyhow::{Context, anyhow};
use turno_model::bytes::ByteString;

use crate::commands::internal::script::limits::check_expansion;
use crate::commands::internal::script::shell::{Flow, Shell};
use crate::commands::internal::script::streams::Streams;

/// How many digits a fraction may have. Numbers are kept as multiples of the last of those.
const FRACTION_DIGITS_MAX: usize = 12;

#[derive(Clone, Copy)]
struct Decimal {
    scaled: i128,
    fraction_digits: usize,
}

impl Decimal {
    const SCALE: i128 = 10_i128.pow(FRACTION_DIGITS_MAX as u32);
    const ONE: Self = Self {
        scaled: Self::SCALE,
        fraction_digits: 0,
    };

    fn parse(word: &ByteString) -> anyhow::Result<Self> {
        let text = word.to_string_lossy();
        let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
        let is_valid =
            !text.is_empty() && whole.len() <= 20 && fraction.len() <= FRACTION_DIGITS_MAX;
        let scaled = format!("{whole}{fraction:0<FRACTION_DIGITS_MAX$}")
            .parse()
            .ok();
        let scaled = scaled.filter(|_| is_valid);
        Ok(Self {
            scaled: scaled.with_context(|| format!("seq: `{text}` is no decimal number"))?,
            fraction_digits: fraction.len(),
        })
    }
}

/// Returns a scaled number with this many digits after its point, padded with zeros to `width`.
fn text_of(scaled: i128, fraction_digits: usize, width: usize) -> String {
    let sign = if scaled < 0 { "-" } else { "" };
    let mut digits = (scaled.abs() / Decimal::SCALE).to_string();
    if fraction_digits > 0 {
        let fraction = format!("{:0FRACTION_DIGITS_MAX$}", scaled.abs() % Decimal::SCALE);
        digits = format!("{digits}.{}", &fraction[..fraction_digits]);
    }
    let width = width.saturating_sub(sign.len());
    format!("{sign}{digits:0>width$}")
}

impl Shell {
    pub(super) fn seq(&mut self, operands: &[&ByteString], pads: bool, streams: &Streams) -> Flow {
        let numbers = operands.iter().map(|operand| Decimal::parse(operand));
        let (first, step, last) = match numbers.collect::<anyhow::Result<Vec<_>>>()?[..] {
            [last] => (Decimal::ONE, Decimal::ONE, last),
            [first, last] => (first, Decimal::ONE, last),
            [first, step, last] if step.scaled != 0 => (first, step, last),
            _ => return Err(anyhow!("seq takes [FIRST [STEP]] LAST, and STEP is not 0").into()),
        };

        let distance = (last.scaled - first.scaled) * step.scaled.signum();
        if distance < 0 {
            return Ok(0);
        }
        let count = distance / step.scaled.abs() + 1;
        check_expansion(usize::try_from(count).unwrap_or(usize::MAX), 0)?;

        let fraction_digits = first.fraction_digits.max(step.fraction_digits);
        let length = |end: Decimal| text_of(end.scaled, fraction_digits, 0).len();
        let width = if pads {
            length(first).max(length(last))
        } else {
            0
        };
        let mut lines = String::new();
        for position in 0..count {
            lines += &text_of(
                first.scaled + position * step.scaled,
                fraction_digits,
                width,
            );
            lines.push('\n');
        }
        self.write(&streams.output, lines.as_bytes())?;
        Ok(0)
    }
}
