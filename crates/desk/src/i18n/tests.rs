//! Checks that the Fluent files agree with each other and with the code.

use std::collections::BTreeSet;

use regex_lite::Regex;

use super::*;

pub(super) fn variables(source: &str) -> BTreeMap<&str, BTreeSet<&str>> {
    let variable = Regex::new(r"\$\w+").unwrap();
    let starts = message_ids(source).collect::<Vec<_>>();
    let ends = starts
        .iter()
        .skip(1)
        .map(|(at, _)| *at)
        .chain([source.len()]);
    starts
        .iter()
        .zip(ends)
        .map(|((at, id), end)| {
            (
                *id,
                variable
                    .find_iter(&source[*at..end])
                    .map(|found| found.as_str())
                    .collect(),
            )
        })
        .collect()
}

#[test]
fn each_language_has_every_message_with_the_same_values() {
    let with_english = |all: [(&'static str, &'static str); 4]| all.map(|file| (all[0].1, file));
    for (english, (code, source)) in [BUILT_IN, PORTAL, causes::SOURCES]
        .into_iter()
        .flat_map(with_english)
    {
        let english = variables(english);
        let translated = variables(source);
        let differing: Vec<_> = english
            .keys()
            .chain(translated.keys())
            .filter(|id| english.get(*id) != translated.get(*id))
            .collect();
        assert!(
            differing.is_empty() && bundle(code, source).is_ok(),
            "{code}: {differing:?}"
        );
    }
}

pub(super) fn sources(directory: &str, kinds: &[&str]) -> String {
    let mut code = String::new();
    let mut directories = vec![std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(directory)];
    while let Some(path) = directories.pop() {
        directories.extend(
            path.read_dir()
                .into_iter()
                .flatten()
                .map(|entry| entry.unwrap().path()),
        );
        if path
            .extension()
            .is_some_and(|end| kinds.iter().any(|kind| end == *kind))
        {
            code += &std::fs::read_to_string(path).unwrap();
        }
    }
    code
}

/// An id that is concatenated, as in `"state-" ~ state`, counts for all ids with that prefix.
#[test]
fn the_pages_and_their_english_file_name_the_same_messages() {
    let code = sources("../head/src/web", &["rs", "html"]);
    let known = message_ids(PORTAL[0].1)
        .map(|(_, id)| id)
        .collect::<Vec<_>>();
    let named = Regex::new(r#"(?:\bt\(|done\()"([\w-]*\w)""#).unwrap();
    let missing: Vec<_> = named
        .captures_iter(&code)
        .map(|found| found[1].to_owned())
        .filter(|id| !known.contains(&&**id))
        .collect();
    let is_used = |id: &str| {
        code.contains(&format!("\"{id}\""))
            || id
                .match_indices('-')
                .any(|(at, _)| code.contains(&format!("\"{}\"", &id[..=at])))
    };
    let unused: Vec<_> = known.iter().filter(|id| !is_used(id)).collect();
    assert!(
        missing.is_empty() && unused.is_empty(),
        "{missing:?} {unused:?}"
    );
}

#[test]
fn the_code_and_the_english_file_name_the_same_messages() {
    let code = sources("..", &["rs"]) + &sources("../../src", &["rs"]);
    let known: BTreeSet<_> = message_ids(BUILT_IN[0].1)
        .map(|(_, id)| id.trim_end_matches("-subject"))
        .collect();
    let named = Regex::new(r#"(?:phrase!\(|translate!\(\s*[\w.]+,)\s*"([a-z]+-[a-z-]+)""#).unwrap();
    let missing: Vec<_> = named
        .captures_iter(&code)
        .map(|found| found[1].to_owned())
        .filter(|id| !known.contains(&**id))
        .collect();
    let unused: Vec<_> = known
        .iter()
        .filter(|id| !code.contains(&format!("\"{id}\"")))
        .collect();
    assert!(
        missing.is_empty() && unused.is_empty(),
        "{missing:?} {unused:?}"
    );
}

#[test]
fn a_site_can_reword_and_add_languages_and_its_errors_are_reported_or_skipped() {
    let mut catalog = Catalog::default();
    catalog.add("de", "fact-name = Bezeichnung\n").unwrap();
    catalog
        .add(
            "pt-PT",
            "fact-name = Designação\nfact-state = { $nothing }\n",
        )
        .unwrap();
    let both = |code| {
        let tr = catalog.translator([code, "fr"]);
        [translate!(tr, "fact-name"), translate!(tr, "fact-state")].join(" ")
    };
    assert_eq!(
        ["de", "pt-PT", "pt-BR", "ja"].map(both),
        [
            "Bezeichnung State",
            "Designação Estado",
            "Nome Estado",
            "Nom État"
        ]
    );
    assert_eq!(
        catalog.add("en", "\nfact-nme = A").unwrap_err().to_string(),
        "2: there is no message fact-nme; did you mean fact-name?"
    );
    assert!(
        catalog
            .add("en", "fact-name = A\nfact-state = { $a\n")
            .unwrap_err()
            .to_string()
            .starts_with("2: ")
    );
}
