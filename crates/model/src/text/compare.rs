//! Compares and checks words, names and mail addresses.

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::shorten;

/// Removes accents and other combining marks.
pub fn without_accents(text: &str) -> String {
    text.nfkd().filter(|c| !is_combining_mark(*c)).collect()
}

/// Returns the text in lower case and without accents, for comparisons that ignore both.
pub fn fold_case_and_accents(text: &str) -> String {
    without_accents(text).to_lowercase()
}

/// Returns the known word that `word` is most likely a misspelling of, if any is similar enough.
pub fn closest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const COMPARED_BYTES_MAX: usize = 64;
    let word = shorten(word, COMPARED_BYTES_MAX).to_lowercase();
    let distance_to = |candidate: &str| strsim::osa_distance(&word, &candidate.to_lowercase());
    let (distance, nearest) = known
        .into_iter()
        .map(|candidate| (distance_to(candidate), candidate))
        .min()?;
    if distance > word.len().div_ceil(3) {
        return None;
    }
    Some(nearest)
}

/// Returns whether the name can be used in paths, lists and variables without escaping.
pub fn is_plain_name(name: &str) -> bool {
    name.starts_with(char::is_alphanumeric)
        && name
            .chars()
            .all(|c| c.is_alphanumeric() || "-_.".contains(c))
}

/// Returns whether this can be the name of one Unix group. A directory's names may have spaces.
pub fn is_group_name(name: &str) -> bool {
    (1..=256).contains(&name.len())
        && name.trim() == name
        && !name.starts_with('-')
        && !name.contains(|c: char| c == ',' || c == ':' || super::is_control_or_bidi(c))
}

/// Returns whether the mail address is at one of these domains, or at a subdomain of one.
pub fn is_in_domains(address: &str, domains: &[String]) -> bool {
    domains.iter().any(|domain| {
        address
            .strip_suffix(domain)
            .is_some_and(|rest| rest.ends_with(['@', '.']))
    })
}
