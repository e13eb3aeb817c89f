//! `--export`: which of the submitter's variables reach the job.

use turno_model::environment::Variables;

use crate::InputError;

/// Filters `variables` by an `--export` list. Returns whether the job should start from a login
/// environment, with `variables` added to it.
///
/// Applying a list twice changes nothing, so both the client (to hold secrets back) and the head
/// can apply it.
pub fn apply(list: &str, variables: &mut Variables) -> Result<bool, InputError> {
    let exports_all = has(list, "ALL");
    let listed = named(list, variables)?;
    if !exports_all {
        variables.retain(|name, _| name.starts_with("SLURM_"));
    }
    variables.extend(listed);

    if exports_all {
        // Without PATH, as is usual over HTTP, the variables are not a whole environment.
        Ok(!variables.contains_key("PATH"))
    } else {
        Ok(!has(list, "NIL"))
    }
}

/// Returns whether the list contains a keyword such as `ALL`, in any case.
pub fn has(list: &str, keyword: &str) -> bool {
    split(list)
        .iter()
        .any(|entry| entry.eq_ignore_ascii_case(keyword))
}

/// Returns the variables that the list names. An entry without `=` takes its value from
/// `variables`, and is skipped if it is not set there.
pub fn named(list: &str, variables: &Variables) -> Result<Variables, InputError> {
    let mut listed = Variables::new();
    for entry in split(list) {
        if let Some((name, value)) = entry.split_once('=') {
            if name.is_empty() {
                return Err(InputError::new(
                    "--export: write ALL, NONE, or names like ALL,A,B=1",
                ));
            }
            listed.insert(name.to_owned(), value.into());
        } else if let Some(value) = variables.get(&entry) {
            listed.insert(entry, value.clone());
        }
    }
    Ok(listed)
}

/// Returns the names of the variables in the list, without its keywords.
pub fn names(list: &str) -> Vec<String> {
    let mut names = split(list);
    for name in &mut names {
        name.truncate(name.find('=').unwrap_or(name.len()));
    }
    names.retain(|name| !["", "ALL", "NONE", "NIL"].contains(&&*name.to_ascii_uppercase()));
    names
}

/// Returns the list with `...` in place of each value.
pub fn without_values(list: &str) -> String {
    let mut entries = split(list);
    // Slurm's users often forget to quote a value that has a comma, so its rest looks like a name.
    let is_name = |text: &str| text.chars().all(|c| c.is_ascii_uppercase() || c == '_');
    entries.retain(|entry| entry.contains('=') || is_name(entry));
    for entry in &mut entries {
        if let Some(equals) = entry.find('=') {
            entry.replace_range(equals + 1.., "...");
        }
    }
    entries.join(",")
}

/// Splits at commas outside quotes.
fn split(list: &str) -> Vec<String> {
    let mut entries = vec![];
    let mut entry = String::new();
    let mut quote = None;
    for c in list.chars() {
        match c {
            _ if quote == Some(c) => quote = None,
            '"' | '\'' if quote.is_none() && (entry.is_empty() || entry.ends_with('=')) => {
                quote = Some(c)
            }
            ',' if quote.is_none() => entries.push(std::mem::take(&mut entry)),
            ' ' if entry.is_empty() => {}
            _ => entry.push(c),
        }
    }
    entries.push(entry);
    entries
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_keeps_only_what_it_names() {
        let mut variables =
            Variables::from([("A".into(), "1".into()), ("SECRET".into(), "x".into())]);
        for _ in 0..2 {
            assert_eq!(apply("A,B='2,3',C=it's,UNSET", &mut variables), Ok(true));
            assert_eq!(
                format!("{variables:?}"),
                r#"{"A": "1", "B": "2,3", "C": "it's"}"#
            );
        }
    }
}
