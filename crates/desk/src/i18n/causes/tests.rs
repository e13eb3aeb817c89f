//! Checks that the causes agree with the code.

use std::collections::{BTreeMap, BTreeSet};

use regex_lite::Regex;
use turno_model::policy::{Policy, Rule};

use super::matching::{Match, Value};
use super::{PATTERNS, SOURCES};
use crate::i18n::tests::sources;
use crate::i18n::{Catalog, Wording, message_ids};

/// The messages whose English value the code puts together from several string literals.
const ASSEMBLED: &[&str] = &[
    "job-fit-memory",
    "job-fit-memory-per-cpu",
    "job-partition-guess",
    "node-isolate-mounts",
    "node-loopback",
    "node-namespace-enter",
    "rule-disk-upload",
    "rule-signature-program",
];

/// The files of the head whose refusals no page shows.
const NOT_IN_THE_PORTAL: &[&str] = &[
    // These answer workers and login nodes.
    "api/auth.rs",
    "api/response.rs",
    "services/auth/nodes.rs",
    "services/nodes/joining.rs",
    "services/nodes/link.rs",
    "services/shared/node_credentials.rs",
    // These answer `srun`, `sattach` and the command that restores a backup.
    "services/database/mod.rs",
    "services/jobs/attach.rs",
    "services/jobs/submit/step.rs",
    // These answer `turno forward`, and the requests that a browser sends to an app.
    "proxy",
    "services/apps/pool.rs",
    "services/jobs/ports.rs",
    "services/shared/job_ports.rs",
    // These answer `scontrol reconfigure`.
    "event_loop/state/configuration.rs",
    "services/configuration.rs",
];

/// The messages of `people.ftl` whose advice can be followed only in a shell.
const NEED_A_SHELL: &[&str] = &[
    // Only a shell on the cluster proves who owns a Unix account.
    "access-name-taken",
    "permission-links",
    "sign-in-no-mail",
    // A laptop gets its code from `turno login`.
    "sign-in-device-refused",
    "sign-in-device-unknown",
];

/// Returns the id and the source of each message in a Fluent file.
fn messages(source: &str) -> Vec<(&str, &str)> {
    let starts: Vec<_> = message_ids(source).collect();
    let mut messages = Vec::new();
    for (index, &(start, id)) in starts.iter().enumerate() {
        let end = starts.get(index + 1).map_or(source.len(), |next| next.0);
        messages.push((id, &source[start..end]));
    }
    messages
}

/// Returns the Rust code under a path, with each continued string literal on one line.
fn rust_code(path: &str) -> String {
    sources(path, &["rs"])
        .split("\\\n")
        .map(str::trim_start)
        .collect()
}

fn unescape(literal: &str) -> String {
    literal.replace("\\\"", "\"").replace("\\\\", "\\")
}

/// Returns the string literals from which the code under a path makes refusals.
fn refusals(path: &str) -> BTreeSet<String> {
    let call = r#"\b(?:with_detail|refused?)\(\s*(?:format!\(\s*)?"((?:[^"\\]|\\.)*)""#;
    let call = Regex::new(call).unwrap();
    let code = rust_code(path);
    call.captures_iter(&code)
        .map(|found| unescape(&found[1]))
        .collect()
}

fn has_several_words(text: &str) -> bool {
    let words = text
        .split(' ')
        .filter(|word| word.contains(char::is_alphabetic));
    words.count() > 1
}

/// Returns whether a match leaves a phrase in English. A frame such as `TEXT; TEXT` matches almost
/// any refusal, so a match alone proves little.
fn leaves_a_phrase(found: &Match) -> bool {
    found.values.iter().any(|(_, value)| match value {
        Value::Text(text) => has_several_words(text),
        Value::Cause(inner) => leaves_a_phrase(inner),
    })
}

#[test]
fn ids_are_unique() {
    for (language, source) in SOURCES {
        let mut seen = BTreeSet::new();
        for (_, id) in message_ids(source) {
            assert!(seen.insert(id), "{language} has {id} twice");
        }
    }
}

#[test]
fn each_language_has_a_portal_wording_for_the_same_messages() {
    let with_portal_wording = |source: &'static str| {
        messages(source)
            .into_iter()
            .filter(|(_, text)| text.contains(".portal ="))
            .map(|(id, _)| id)
            .collect::<BTreeSet<_>>()
    };
    let english = with_portal_wording(SOURCES[0].1);
    for (language, source) in SOURCES {
        let translated = with_portal_wording(source);
        let differing: Vec<_> = english.symmetric_difference(&translated).collect();
        assert!(differing.is_empty(), "{language}: {differing:?}");
    }
}

#[test]
fn the_code_still_writes_each_english_value() {
    let (_, foreign) = include_str!("en/jobs.ftl")
        .split_once("## Texts of the system and of libraries")
        .unwrap();
    let mut exempt: BTreeSet<_> = message_ids(foreign).map(|(_, id)| id).collect();
    exempt.extend(ASSEMBLED.iter().copied());

    // Only what follows a quote is kept, since an unoptimised build searches slowly.
    let code = rust_code("..") + &rust_code("../../src");
    let quoted: BTreeSet<_> = code
        .lines()
        .filter_map(|line| line.split_once('"'))
        .map(|(_, rest)| unescape(rest))
        .collect();
    let quoted = quoted.into_iter().collect::<Vec<_>>().join("\n");
    let whole_pieces: BTreeSet<_> = quoted.split(['"', '{', '}', '\n']).map(str::trim).collect();

    let mut missing = Vec::new();
    for pattern in &PATTERNS.0 {
        if exempt.contains(pattern.id) {
            continue;
        }
        let following = pattern.variables.iter().map(|(_, text)| text);
        for piece in following.chain([&pattern.start]) {
            let piece = piece.trim();
            if !whole_pieces.contains(piece) && !quoted.contains(piece) {
                missing.push((pattern.id, piece));
            }
        }
    }
    assert!(missing.is_empty(), "not in the code: {missing:#?}");
}

#[test]
fn each_refusal_has_a_message() {
    let mut literals = refusals("../head/src");
    literals.extend(refusals("../policy/src"));
    for file in NOT_IN_THE_PORTAL {
        let excluded = refusals(&format!("../head/src/{file}"));
        literals.retain(|literal| !excluded.contains(literal));
    }
    assert!(literals.len() > 100, "the search misses most refusals");

    // A number fits every variable, even `count`.
    let placeholder = Regex::new(r"\{[^{}]*\}").unwrap();
    let mut untranslated = Vec::new();
    for literal in &literals {
        let text = placeholder.replace_all(literal, "7").into_owned();
        let stays_english = match PATTERNS.find(&text) {
            Some(found) => leaves_a_phrase(&found),
            None => has_several_words(&text),
        };
        if stays_english {
            untranslated.push(literal);
        }
    }
    assert!(
        untranslated.is_empty(),
        "add these to jobs.ftl or people.ftl: {untranslated:#?}"
    );
}

#[test]
fn the_portal_names_a_command_only_where_a_shell_is_needed() {
    let files = [
        ("en", include_str!("en/people.ftl")),
        ("es", include_str!("es/people.ftl")),
        ("fr", include_str!("fr/people.ftl")),
        ("pt", include_str!("pt/people.ftl")),
    ];
    for (language, source) in files {
        for (id, text) in messages(source) {
            let shown = text.split_once(".portal =").map_or(text, |parts| parts.1);
            let names_command = shown.contains("`turno ") || shown.contains("`scontrol");
            assert_eq!(
                names_command,
                NEED_A_SHELL.contains(&id),
                "{language}: {id}"
            );
        }
    }
}

const TOO_MANY_GPUS: &str =
    "the job asks for 4 GPUs, and the limit is 2 GPUs; ask for less (limit job_gpus)";

fn policy_with_a_translated_rule() -> Policy {
    let spanish = "Las GPU son de todos. Compártalas.";
    let rule = Rule {
        id: "gpus".to_owned(),
        article: Some("7".to_owned()),
        message: "The GPUs are for everyone. Share them.".to_owned(),
        translations: BTreeMap::from([("es".to_owned(), spanish.to_owned())]),
        ..Rule::default()
    };
    Policy {
        rules: vec![rule],
        ..Policy::default()
    }
}

#[test]
fn a_violation_is_translated_with_its_rule() {
    let policy = policy_with_a_translated_rule();
    let violation = policy.rules[0].violation(TOO_MANY_GPUS).message;
    let catalog = Catalog::default();
    let spanish = catalog.translator(["es"]).with_policy(&policy);

    assert_eq!(
        spanish.cause(&violation),
        "el trabajo pide 4 GPU, y el límite es de 2 GPU; pida menos (límite job_gpus). \
         Las GPU son de todos. Compártalas. (norma gpus, artículo 7)"
    );
    assert_eq!(
        spanish
            .with_wording(Wording::Portal)
            .cause_as_sentence(&violation),
        "El trabajo pide 4 GPU, y el límite es de 2 GPU; pida menos. \
         Las GPU son de todos. Compártalas. (norma gpus, artículo 7)"
    );
    assert_eq!(catalog.translator(["en"]).cause(&violation), violation);
}

#[test]
fn a_violation_keeps_its_message_after_the_rule_is_reworded() {
    let mut policy = policy_with_a_translated_rule();
    let violation = policy.rules[0].violation(TOO_MANY_GPUS).message;
    policy.rules[0].message = "Ask before you take more.".to_owned();

    let catalog = Catalog::default();
    let spanish = catalog.translator(["es"]).with_policy(&policy);
    let text = spanish.cause(&violation);
    assert!(text.contains("Share them. (norma gpus"), "{text}");
}

#[test]
fn the_portal_words_commands_and_limits_in_its_own_terms() {
    let catalog = Catalog::default();
    let shell = catalog.translator(["en"]);
    let portal = shell.with_wording(Wording::Portal);

    let refusal = "you have not accepted the rules; run `turno rules accept`";
    assert_eq!(shell.cause(refusal), refusal);
    assert_eq!(
        portal.cause(refusal),
        "you have not accepted the rules; read and accept them first"
    );

    let amounts = "job_gpus = 2 GPUs, queued = 500 jobs";
    assert_eq!(shell.cause(amounts), amounts);
    assert_eq!(
        portal.cause(amounts),
        "GPUs per job = 2 GPUs, Waiting jobs = 500 jobs"
    );
}

#[test]
fn a_sentence_that_starts_with_a_name_keeps_its_small_letter() {
    let catalog = Catalog::default();
    let cases = [
        (
            "ana@uni.example",
            " is not your address; leave out --mail-user",
        ),
        ("ana", " has no Unix account yet"),
        ("job.sh", " is empty"),
        ("--mem", " cannot be used here"),
    ];
    for language in ["en", "es"] {
        let translator = catalog.translator([language]);
        for (name, rest) in cases {
            let english = format!("{name}{rest}");
            assert!(PATTERNS.find(&english).is_some(), "{english}");
            let sentence = translator.cause_as_sentence(&english);
            assert!(sentence.contains(name), "{sentence}");
        }
    }

    let english = catalog.translator(["en"]);
    assert_eq!(
        english.cause_as_sentence("the subject is empty"),
        "The subject is empty"
    );
}

#[test]
fn an_unknown_text_is_returned_as_it_is() {
    let catalog = Catalog::default();
    let french = catalog.translator(["fr"]).with_wording(Wording::Portal);
    for text in ["", "the cooling unit leaks", "help", "x = y"] {
        assert_eq!(french.cause(text), text);
        assert_eq!(french.cause_as_sentence(text), text);
    }
}
