//! Matches the signatures of forbidden uses against scripts, commands and program files.
//!
//! `policies/signatures.toml` explains the fields of a signature and their patterns.

use std::collections::BTreeMap;

use aho_corasick::AhoCorasick;
use turno_model::policy::{Evidence, Signature, SignatureMatch};
use turno_model::text;

use crate::commands;
use crate::commands::{Invocation, ScriptPart};

/// At the end of a pattern, this matches a host name.
const HOST_PLACEHOLDER: &str = "{host}";
/// At the end of a pattern, this matches numbers such as `0` or `1-3,5`.
const NUMBER_PLACEHOLDER: &str = "{number}";
/// Programs whose arguments are text to search for, and so no evidence of a use.
const SEARCH_PROGRAMS: [&str; 9] = [
    "grep", "egrep", "fgrep", "zgrep", "rg", "awk", "gawk", "sed", "ngrep",
];
/// Programs that only print their arguments, which is weak evidence at most.
const PRINT_PROGRAMS: [&str; 2] = ["echo", "printf"];
/// A program with only these arguments does no work, which is weak evidence at most.
const HELP_OPTIONS: [&str; 5] = ["-h", "--help", "-help", "-v", "--version"];
/// How many levels of `sh -c` inside `sh -c` are parsed as scripts.
const SCRIPT_DEPTH_MAX: u8 = 4;

/// A set of signatures, prepared for matching.
pub struct Scanner {
    /// The signatures, with their program and argument patterns in lower case.
    signatures: Vec<Signature>,
    /// Searches for the text patterns of all signatures at once.
    text_matcher: AhoCorasick,
    /// The origin of each pattern in `text_matcher`.
    text_patterns: Vec<TextPattern>,
}

struct TextPattern {
    list: TextList,
    /// The pattern as the signature writes it.
    pattern: String,
}

/// Identifies one of the `text` lists of one signature.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct TextList {
    signature_index: usize,
    list_index: usize,
}

/// The strongest match of each signature so far, by the signature's index.
type Matches = BTreeMap<usize, SignatureMatch>;

/// A program that is run, in the form that signatures are matched against.
struct Command<'a> {
    name: &'a str,
    argument_forms: Vec<String>,
}

impl Command<'_> {
    fn has_name(&self, pattern: &str) -> bool {
        let jar_stem = self.name.strip_suffix(".jar");
        matches(pattern, self.name) || jar_stem.is_some_and(|stem| matches(pattern, stem))
    }

    /// Returns the first argument that matches. If any value of an option would match, the value is
    /// no evidence and may be a password, so only the option is returned.
    fn matching_argument<'a>(&'a self, pattern: &'a str) -> Option<&'a str> {
        let mut forms = self.argument_forms.iter();
        let form = forms.find(|form| matches(pattern, form))?;
        Some(pattern.strip_suffix(" *").unwrap_or(form))
    }
}

/// One piece of input to match against all signatures.
struct Input<'a> {
    /// Where it was found, in the words of the report.
    place: &'a str,
    text: &'a [u8],
    /// Without a command, only signatures that consist of text alone can match.
    command: Option<Command<'a>>,
    /// The strongest evidence that a match can be.
    evidence_max: Evidence,
}

impl<'a> Input<'a> {
    fn text(place: &'a str, text: &'a [u8]) -> Self {
        Self {
            place,
            text,
            command: None,
            evidence_max: Evidence::Strong,
        }
    }
}

impl Scanner {
    pub fn new(signatures: &[Signature]) -> Self {
        let mut signatures = signatures.to_vec();
        let mut text_patterns = Vec::new();
        for (signature_index, signature) in signatures.iter_mut().enumerate() {
            let arguments = signature.arguments.iter_mut().flatten();
            for pattern in arguments.chain(&mut signature.program) {
                *pattern = pattern.to_lowercase();
            }
            for (list_index, patterns) in signature.text.iter().enumerate() {
                let list = TextList {
                    signature_index,
                    list_index,
                };
                for pattern in patterns {
                    let pattern = pattern.clone();
                    text_patterns.push(TextPattern { list, pattern });
                }
            }
        }

        let literals = text_patterns.iter().map(|TextPattern { pattern, .. }| {
            pattern.strip_suffix(HOST_PLACEHOLDER).unwrap_or(pattern)
        });
        let text_matcher = AhoCorasick::builder()
            .ascii_case_insensitive(true)
            .build(literals)
            .expect("a policy's size is limited");
        Self {
            signatures,
            text_matcher,
            text_patterns,
        }
    }

    /// Scans one command, whose `words` start with the program. `place` describes it in reports.
    pub fn in_command(&self, place: &str, words: &[String]) -> Vec<SignatureMatch> {
        let mut found = Matches::new();
        self.match_command(&mut found, place, words, 0);
        found.into_values().collect()
    }

    /// Scans a batch script. One that is not a shell script is scanned as lines of text.
    pub fn in_script(&self, script: &[u8]) -> Vec<SignatureMatch> {
        let script = String::from_utf8_lossy(script);
        let first_line = script.lines().next().unwrap_or_default();
        let is_shell_script = first_line
            .split_whitespace()
            .any(|word| commands::is_shell(&commands::program_name(word)));

        let mut found = Matches::new();
        if is_shell_script {
            self.match_shell_code(&mut found, None, &script, 0);
        } else {
            for (line, number) in script.lines().zip(1..) {
                self.match_text_line(&mut found, &line_of_script(number), line);
            }
        }
        found.into_values().collect()
    }

    /// Scans the bytes of a program or a module. `place` describes it in reports.
    pub fn in_file(&self, place: &str, content: &[u8]) -> Vec<SignatureMatch> {
        let mut found = Matches::new();
        self.match_input(&mut found, &Input::text(place, content));
        found.into_values().collect()
    }

    /// Without a `place`, each match is reported with its line in `code`.
    fn match_shell_code(&self, found: &mut Matches, place: Option<&str>, code: &str, depth: u8) {
        for (line, part) in commands::split(code) {
            let place = place.map_or_else(|| line_of_script(line), str::to_owned);
            match part {
                ScriptPart::Command(words) => self.match_command(found, &place, &words, depth),
                ScriptPart::Data(text) => self.match_text_line(found, &place, &text),
            }
        }
    }

    fn match_text_line(&self, found: &mut Matches, place: &str, line: &str) {
        let is_comment = line.trim_start().starts_with('#');
        if !is_comment && self.text_matcher.is_match(line) {
            self.match_input(found, &Input::text(place, line.as_bytes()));
        }
    }

    fn match_command(&self, found: &mut Matches, place: &str, words: &[String], depth: u8) {
        let command_line = words.join(" ");
        let mut input = Input::text(place, command_line.as_bytes());
        let invocation = commands::invocation(words);
        match &invocation {
            Invocation::Script(code) if depth < SCRIPT_DEPTH_MAX => {
                self.match_shell_code(found, Some(place), code, depth + 1);
                return;
            }
            Invocation::Program(name, arguments) if is_search(name, arguments) => return,
            Invocation::Program(name, _) if PRINT_PROGRAMS.contains(&name.as_str()) => {
                input.evidence_max = Evidence::Weak
            }
            Invocation::Program(name, arguments) => {
                if only_asks_for_help(arguments) {
                    input.evidence_max = Evidence::Weak;
                }
                input.command = Some(Command {
                    name,
                    argument_forms: argument_forms(arguments),
                });
            }
            Invocation::Script(_) | Invocation::Nothing => {}
        }
        self.match_input(found, &input);
    }

    /// Records each signature that the input matches, unless it has as strong a match already.
    fn match_input(&self, found: &mut Matches, input: &Input) {
        let texts = self.find_texts(input.text);
        for (index, signature) in self.signatures.iter().enumerate() {
            let Some(words) = self.matching_words(index, input.command.as_ref(), &texts) else {
                continue;
            };
            let evidence = signature.evidence.min(input.evidence_max);
            if found
                .get(&index)
                .is_some_and(|earlier| earlier.evidence >= evidence)
            {
                continue;
            }

            let mut description = input.place.to_owned();
            if let Some(command) = &input.command {
                let name = text::shorten(command.name, 40);
                description += &format!(", which runs {},", text::printable(&name));
            }
            let id = &signature.id;
            description += &format!(" matches the signature {id} ({})", words.join(", "));
            found.insert(
                index,
                SignatureMatch {
                    signature: id.clone(),
                    evidence,
                    what: description,
                },
            );
        }
    }

    /// Returns what matches each of a signature's lists, or `None` if nothing matches one of them.
    fn matching_words(
        &self,
        signature_index: usize,
        command: Option<&Command>,
        texts: &BTreeMap<TextList, String>,
    ) -> Option<Vec<String>> {
        let signature = &self.signatures[signature_index];
        let mut words = Vec::new();
        if !signature.program.is_empty() {
            let command = command?;
            if !signature
                .program
                .iter()
                .any(|pattern| command.has_name(pattern))
            {
                return None;
            }
            words.push(quoted(command.name));
        }
        for list in &signature.arguments {
            let command = command?;
            let argument = list
                .iter()
                .find_map(|pattern| command.matching_argument(pattern))?;
            words.push(quoted(argument));
        }
        for list_index in 0..signature.text.len() {
            let list = TextList {
                signature_index,
                list_index,
            };
            words.push(texts.get(&list)?.clone());
        }
        Some(words)
    }

    /// Returns, for each text list that has a pattern in `bytes`, the first text that matches.
    fn find_texts(&self, bytes: &[u8]) -> BTreeMap<TextList, String> {
        let mut found = BTreeMap::new();
        for hit in self.text_matcher.find_overlapping_iter(bytes) {
            let TextPattern { list, pattern } = &self.text_patterns[hit.pattern()];
            let (before, after) = bytes.split_at(hit.end());
            let mut end = hit.end();
            if pattern.ends_with(HOST_PLACEHOLDER) {
                if !starts_with_host(after, before.ends_with(b"://")) {
                    continue;
                }
                end += authority(after).len();
            }
            found
                .entry(*list)
                .or_insert_with(|| quoted(&String::from_utf8_lossy(&bytes[hit.start()..end])));
        }
        found
    }
}

/// Returns matching text as a case shows it: short, and without an address's user, password and
/// query, which may be secret.
fn quoted(matched: &str) -> String {
    let mut shown = matched.split('?').next().unwrap_or_default().to_owned();
    if let Some(at) = shown.rfind('@') {
        let after_scheme = shown[..at].find("://").map(|colon| colon + "://".len());
        let after_option = shown[..at].find(' ').map(|space| space + 1);
        shown.replace_range(after_scheme.or(after_option).unwrap_or(0)..=at, "");
    }
    text::printable(&text::shorten(&shown, 80)).into_owned()
}

fn line_of_script(number: usize) -> String {
    format!("line {number} of the script")
}

fn is_search(program: &str, arguments: &[String]) -> bool {
    let verb = arguments.first().map(String::as_str);
    SEARCH_PROGRAMS.contains(&program) || (program == "git" && matches!(verb, Some("grep" | "log")))
}

fn only_asks_for_help(arguments: &[String]) -> bool {
    let is_help = |argument: &String| HELP_OPTIONS.contains(&&*argument.to_lowercase());
    !arguments.is_empty() && arguments.iter().all(is_help)
}

/// Returns, in lower case, everything that an argument pattern is compared with: each argument,
/// each option together with its value, and the value of each `--name=value`.
fn argument_forms(arguments: &[String]) -> Vec<String> {
    let mut forms = Vec::new();
    for (index, argument) in arguments.iter().enumerate() {
        if argument.starts_with('-') {
            if let Some((name, value)) = argument.split_once('=') {
                forms.push(format!("{name} {value}"));
                forms.push(value.to_owned());
            } else if let Some(value) = arguments.get(index + 1) {
                forms.push(format!("{argument} {value}"));
            }
        }
        forms.push(argument.clone());
    }
    forms.iter().map(|form| form.to_lowercase()).collect()
}

/// Returns whether a word matches a pattern, which may have `*` wildcards or end in a placeholder.
fn matches(pattern: &str, word: &str) -> bool {
    if let Some(prefix) = pattern.strip_suffix(HOST_PLACEHOLDER) {
        let is_host = |rest: &str| starts_with_host(rest.as_bytes(), prefix.ends_with("://"));
        return word.strip_prefix(prefix).is_some_and(is_host);
    }
    if let Some(prefix) = pattern.strip_suffix(NUMBER_PLACEHOLDER) {
        let is_numbers = |rest: &str| {
            rest.split([',', '-'])
                .all(|number| number.parse::<u32>().is_ok())
        };
        return word.strip_prefix(prefix).is_some_and(is_numbers);
    }
    matches_wildcards(pattern, word)
}

fn matches_wildcards(pattern: &str, word: &str) -> bool {
    let Some((prefix, rest)) = pattern.split_once('*') else {
        return pattern == word;
    };
    let (middle, suffix) = rest.rsplit_once('*').unwrap_or(("", rest));
    let Some(mut unmatched) = word
        .strip_prefix(prefix)
        .and_then(|word| word.strip_suffix(suffix))
    else {
        return false;
    };

    for literal in middle.split('*') {
        let Some((_, after)) = unmatched.split_once(literal) else {
            return false;
        };
        unmatched = after;
    }
    true
}

/// Returns the start of a text that may be a host, with its user and port.
fn authority(text: &[u8]) -> &[u8] {
    const AUTHORITY_BYTES_MAX: usize = 320;
    let is_authority_byte =
        |byte: &&u8| byte.is_ascii_alphanumeric() || b".-_@:${}[]".contains(byte);
    let length = text
        .iter()
        .take(AUTHORITY_BYTES_MAX)
        .take_while(is_authority_byte)
        .count();
    &text[..length]
}

/// Returns whether the text starts with a host, as in `user@pool.example:3333`.
///
/// A host needs both a dot and a port, so that a file's name is not taken for one. After the `://`
/// of a URL, either of them is enough.
fn starts_with_host(text: &[u8], is_in_url: bool) -> bool {
    let host_and_port = authority(text)
        .rsplit(|&byte| byte == b'@')
        .next()
        .unwrap_or_default();

    let mut parts = host_and_port.splitn(2, |&byte| byte == b':');
    let name = parts.next().unwrap_or_default();
    let port = parts.next().unwrap_or_default();
    let labels = name
        .split(|&byte| byte == b'.')
        .filter(|label| !label.is_empty());
    let is_qualified = labels.count() > 1;
    let has_port = matches!(port, [b'0'..=b'9', b'0'..=b'9', ..] | [b'$', ..]);

    if is_in_url {
        is_qualified || (!name.is_empty() && has_port)
    } else {
        is_qualified && has_port
    }
}

#[cfg(test)]
mod tests {
    use std::sync::LazyLock;

    use super::*;
    use crate::file;

    static SCANNER: LazyLock<Scanner> = LazyLock::new(|| {
        let policy = file::parse(&file::default_policy_files()).unwrap();
        Scanner::new(&policy.signatures.signatures)
    });

    #[test]
    fn each_line_of_the_table_gets_its_verdict() {
        let table = include_str!("../../../tests/tables/forbidden-uses.tsv");
        let mut wrong_rows = Vec::new();
        for row in table.lines().filter(|line| !line.starts_with('#')) {
            let (expected, line) = row.split_once('\t').unwrap();
            let script = format!("#!/bin/bash\n{}\n", line.replace("\\n", "\n"));
            let found = SCANNER.in_script(script.as_bytes());
            let verdict = match found.iter().map(|found| found.evidence).max() {
                Some(Evidence::Strong) => "refuse",
                Some(Evidence::Weak) => "review",
                None => "allow",
            };
            if verdict != expected {
                wrong_rows.push(row);
            }
        }
        assert!(wrong_rows.is_empty(), "{wrong_rows:#?}");
    }

    proptest::proptest! {
        #[test]
        fn no_script_causes_a_panic(script in "#!/bin/sh\n(srun|sh -c|[-_.v1 \n'\"\\\\<>()=&#é/]|x){0,60}") {
            SCANNER.in_script(script.as_bytes());
        }
    }
}
