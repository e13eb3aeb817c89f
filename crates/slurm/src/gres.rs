//! The values of `--gres` and `--licenses`: lists of names with amounts.

use turno_model::limits::RESOURCE_AMOUNT_MAX;
use turno_model::request::{Amounts, Gpus, GpusPer};
use turno_model::text;

use crate::{InputError, values};

/// The suffixes of an amount. Each stands for 1024 times the one before it.
const SUFFIXES: [char; 5] = ['K', 'M', 'G', 'T', 'P'];

/// The value of `--gres`.
#[derive(Debug, Default, PartialEq)]
pub struct Gres {
    pub gpus: Option<Gpus>,
    /// The other resources, by `NAME` or `NAME:TYPE`.
    pub others: Amounts,
}

/// Parses a list such as `gpu:l40s:2,nvme:100G`, or `none`.
pub fn parse(list: &str) -> Result<Gres, InputError> {
    let mut gres = Gres::default();
    for item in values::items(list) {
        let item = item
            .strip_prefix("gres:")
            .or(item.strip_prefix("gres/"))
            .unwrap_or(item);
        let gpus = match item.split_once(':') {
            None if item.eq_ignore_ascii_case("none") => "0",
            None if item == "gpu" => "1",
            Some(("gpu", rest)) => rest,
            _ => {
                add_resource(item, &mut gres.others)?;
                continue;
            }
        };
        if gres.gpus.is_some() {
            return Err(InputError::new("a job can name only one model of GPU"));
        }
        gres.gpus = Some(values::parse_gpus(gpus, GpusPer::Node)?);
    }
    if gres == Gres::default() {
        return Err(invalid_gres());
    }
    Ok(gres)
}

fn invalid_gres() -> InputError {
    InputError::new("write resources like gpu:2, gpu:l40s:2 or nvme:10")
}

/// Adds one `NAME[:TYPE][:AMOUNT]` to `amounts`.
fn add_resource(item: &str, amounts: &mut Amounts) -> Result<(), InputError> {
    let (kind, amount) = match item.rsplit_once(':') {
        Some((kind, last)) if last.starts_with(|c: char| c.is_ascii_digit()) => {
            (kind, parse_amount(last).ok_or_else(invalid_gres)?)
        }
        _ => (item, 1),
    };
    if kind.split(':').count() > 2 || !kind.split(':').all(text::is_plain_name) {
        return Err(invalid_gres());
    }
    add(amounts, kind, amount);
    Ok(())
}

fn add(amounts: &mut Amounts, name: &str, amount: u64) {
    let total = amounts.entry(name.to_owned()).or_default();
    *total = total.saturating_add(amount);
}

/// Parses a whole number with an optional suffix, such as `10` or `100G`.
fn parse_amount(text: &str) -> Option<u64> {
    let text = text.to_ascii_uppercase();
    let text = text.strip_suffix('B').unwrap_or(&text);
    let (digits, factor) = match SUFFIXES.iter().position(|suffix| text.ends_with(*suffix)) {
        Some(position) => (&text[..text.len() - 1], 1 << (10 * (position + 1))),
        None => (text, 1),
    };
    let amount = digits.parse::<u64>().ok()?.checked_mul(factor)?;
    (amount <= RESOURCE_AMOUNT_MAX).then_some(amount)
}

/// Formats an amount with the largest suffix that is exact: `10`, `100G`.
pub fn amount(mut amount: u64) -> String {
    let mut suffix = String::new();
    for next in SUFFIXES {
        if amount == 0 || !amount.is_multiple_of(1024) {
            break;
        }
        amount /= 1024;
        suffix = next.to_string();
    }
    format!("{amount}{suffix}")
}

/// Formats amounts as `nvme:10,scratch:100G`.
pub fn list(amounts: &Amounts) -> String {
    let items: Vec<_> = amounts
        .iter()
        .map(|(name, count)| format!("{name}:{}", amount(*count)))
        .collect();
    items.join(",")
}

/// Returns whether a node's resource of this `kind` serves a request for `wanted`. A request
/// without a type accepts any.
pub fn serves(kind: &str, wanted: &str) -> bool {
    kind.strip_prefix(wanted)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with(':'))
}

/// Returns whether this can name a licence, as `matlab` and `abaqus@server` do.
pub fn is_license_name(name: &str) -> bool {
    name.split('@').all(text::is_plain_name)
}

/// Parses the value of `--licenses`, such as `matlab:2,ansys`.
pub fn parse_licenses(list: &str) -> Result<Amounts, InputError> {
    let mut licenses = Amounts::new();
    for item in values::items(list) {
        let (name, count) = item.split_once([':', '*']).unwrap_or((item, "1"));
        match count.parse() {
            Ok(count) if is_license_name(name) => add(&mut licenses, name, count),
            _ => return Err(InputError::new("write licences like matlab:2,ansys")),
        }
    }
    Ok(licenses)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gpus_are_told_from_other_resources() {
        let gres = parse("nvme:10,gpu:l40s:2,fpga:u250,scratch:fast:100gb,nvme:5").unwrap();
        assert_eq!(values::gpus(&gres.gpus.unwrap()), "l40s:2");
        assert_eq!(list(&gres.others), "fpga:u250:1,nvme:15,scratch:fast:100G");
        for wrong in ["", "nvme:1.5", "a:b:c:1", "nvme:99P", "gpu:1,gpu:2", "a b"] {
            assert!(parse(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn a_licence_counts_once_by_default() {
        let licenses = parse_licenses("matlab:2,ansys@db").unwrap();
        assert_eq!(list(&licenses), "ansys@db:1,matlab:2");
        assert!(parse_licenses("matlab:x").is_err());
    }
}
