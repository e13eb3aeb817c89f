//! Lists of node names, written `compute-[1-3,7],gpu-1`.

use turno_model::ids::NodeName;
use turno_model::limits::HOSTLIST_NAMES_MAX;

use crate::InputError;

const NAME_BYTES_MAX: usize = 255;

/// Returns each name in a list, whose items are separated by commas or white space.
pub fn expand(list: &str) -> Result<Vec<String>, InputError> {
    let mut in_brackets = false;
    let is_separator = |c: char| {
        in_brackets = c == '[' || (in_brackets && c != ']');
        !in_brackets && (c == ',' || c.is_whitespace())
    };

    let mut names = Vec::new();
    for pattern in list
        .split(is_separator)
        .filter(|pattern| !pattern.is_empty())
    {
        names.extend(expand_pattern(pattern, HOSTLIST_NAMES_MAX - names.len())?);
    }
    Ok(names)
}

/// As [`expand`], with each name as a [`NodeName`].
pub(crate) fn expand_node_names(list: &str) -> Result<Vec<NodeName>, InputError> {
    Ok(expand(list)?.into_iter().map(NodeName::from).collect())
}

/// Returns the names in a list of nodes for a job, in order and with repeats. `n1*2` is `n1,n1`.
pub(crate) fn expand_with_repeats(list: &str) -> Result<Vec<NodeName>, InputError> {
    let mut names = Vec::new();
    for item in expand(list)? {
        let (name, repeats) = item.split_once('*').unwrap_or((&item, "1"));
        let repeats: usize = repeats.parse().map_err(|_| syntax_error())?;
        if repeats > HOSTLIST_NAMES_MAX - names.len() {
            return Err(size_error());
        }
        names.extend(std::iter::repeat_n(NodeName::from(name), repeats));
    }
    Ok(names)
}

/// Returns the names in a file of nodes, in order and with repeats. `#` starts a comment.
pub fn parse_file(file: &[u8]) -> Result<Vec<NodeName>, InputError> {
    let text = turno_model::text::decode_file(file);
    let lines: Vec<_> = text
        .lines()
        .map(|line| line.split('#').next().unwrap_or_default())
        .collect();
    let names = expand_with_repeats(&lines.join("\n"))?;
    if names.is_empty() {
        return Err(InputError::new("it names no node; write one on each line"));
    }
    Ok(names)
}

/// Expands one item, such as `r[1-2]c[1,3]`, to at most `names_max` names.
fn expand_pattern(pattern: &str, names_max: usize) -> Result<Vec<String>, InputError> {
    let mut names = vec![String::new()];
    let mut rest = pattern;
    while !rest.is_empty() {
        let literal;
        (literal, rest) = rest.split_at(rest.find('[').unwrap_or(rest.len()));
        if literal.contains(']') {
            return Err(syntax_error());
        }

        let numbers = if let Some(after_bracket) = rest.strip_prefix('[') {
            let ranges;
            (ranges, rest) = after_bracket.split_once(']').ok_or_else(syntax_error)?;
            expand_ranges(ranges, names_max)?
        } else {
            vec![String::new()]
        };
        if names.len() * numbers.len() > names_max
            || names[0].len() + literal.len() > NAME_BYTES_MAX
        {
            return Err(size_error());
        }

        names = names
            .iter()
            .flat_map(|start| numbers.iter().map(move |n| format!("{start}{literal}{n}")))
            .collect();
    }
    Ok(names)
}

/// Expands what stands between brackets, such as `08-10,15`, and keeps leading zeros.
fn expand_ranges(ranges: &str, numbers_max: usize) -> Result<Vec<String>, InputError> {
    let parse = |text: &str| text.trim().parse::<u32>().map_err(|_| syntax_error());
    let mut numbers = Vec::new();
    for range in ranges.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let from = parse(first)?;
        let to = parse(last)?;
        if from > to {
            return Err(syntax_error());
        }
        if numbers.len() + (to - from) as usize >= numbers_max {
            return Err(size_error());
        }

        let width = first.trim().len().min(10);
        numbers.extend((from..=to).map(|n| format!("{n:0width$}")));
    }
    Ok(numbers)
}

fn syntax_error() -> InputError {
    InputError::new("write node names like compute-[1-3,7],gpu-1")
}

fn size_error() -> InputError {
    InputError::new(format!(
        "a list names at most {HOSTLIST_NAMES_MAX} nodes, of up to {NAME_BYTES_MAX} bytes each"
    ))
}
/// Splits a name into its stem and its trailing digits. More than nine digits count as part of the
/// stem, so that the number fits a `u32`.
fn split_number(name: &str) -> (&str, &str) {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    if name.len() - stem.len() > 9 {
        (name, "")
    } else {
        name.split_at(stem.len())
    }
}

/// Returns a key that sorts `n2` before `n10`.
pub fn sort_key(name: &str) -> (String, usize, String) {
    let (stem, digits) = split_number(name);
    (stem.to_owned(), digits.len(), digits.to_owned())
}

/// Sorts names by [`sort_key`] and removes duplicates.
pub fn in_order(mut names: Vec<NodeName>) -> Vec<NodeName> {
    names.sort_by_cached_key(|name| sort_key(name));
    names.dedup();
    names
}

/// Writes names as a list, in their order, with consecutive numbers folded into ranges.
pub fn fold<'a, N: std::ops::Deref<Target = str> + 'a>(
    names: impl IntoIterator<Item = &'a N>,
) -> String {
    let split: Vec<_> = names.into_iter().map(|name| split_number(name)).collect();
    let same_stem = |(stem_a, a): &(&str, &str), (stem_b, b): &(&str, &str)| {
        stem_a == stem_b && !a.is_empty() && !b.is_empty()
    };
    let are_consecutive = |(_, a): &(&str, &str), (_, b): &(&str, &str)| {
        a.parse::<u32>()
            .is_ok_and(|n| format!("{:0width$}", n + 1, width = a.len()) == *b)
    };

    let groups = split.chunk_by(same_stem).map(|group| {
        if let [(stem, digits)] = group {
            return format!("{stem}{digits}");
        }
        let ranges = group.chunk_by(are_consecutive).map(|range| match range {
            [(_, first), .., (_, last)] => format!("{first}-{last}"),
            _ => range[0].1.to_owned(),
        });
        format!("{}[{}]", group[0].0, ranges.collect::<Vec<_>>().join(","))
    });
    groups.collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn lists_expand_and_fold() {
        assert_eq!(
            expand("n[08-10],r[1-2]c[1,3] x").unwrap(),
            ["n08", "n09", "n10", "r1c1", "r1c3", "r2c1", "r2c3", "x"]
        );
        assert_eq!(
            fold(&expand("n9,n10,n12,gpu,m1").unwrap()),
            "n[9-10,12],gpu,m1"
        );
        for wrong in [
            "n[1",
            "n]",
            "n[3-1]",
            "n[a]",
            "n[1-4000000000]",
            "a[1-999]b[1-999]",
            "a[1-65536],b",
        ] {
            assert!(expand(wrong).is_err(), "{wrong}");
        }
    }

    proptest! {
        #[test]
        fn folding_loses_nothing(names in prop::collection::vec("[ab]-?[019]{0,3}", 0..20)) {
            prop_assert_eq!(expand(&fold(&names)).unwrap(), names);
        }
    }
}
