//! Parses the file of `srun --multi-prog`, which gives ranks different programs.

use turno_model::bytes::ByteString;
use turno_model::limits::RANK_RANGES_MAX;
use turno_model::task_setup::{RankProgram, RankRange};
use turno_model::text;

use crate::InputError;

/// Parses a file whose lines are `RANKS PROGRAM [ARGUMENTS]`. Every error starts with `name`.
pub fn parse(name: &str, file: &[u8]) -> Result<Vec<RankProgram>, InputError> {
    let text = text::decode_strict(file).map_err(|e| InputError::new(format!("{name}:{e}")))?;
    let mut programs = Vec::new();
    let mut line = String::new();
    for (number, part) in (1..).zip(text.lines().chain([""])) {
        if let Some(continued) = part.strip_suffix('\\') {
            line.push_str(continued);
            continue;
        }
        line.push_str(part);
        let whole = std::mem::take(&mut line);
        let whole = whole.trim();
        if !whole.is_empty() && !whole.starts_with('#') {
            let program = parse_line(whole)
                .and_then(|program| check_is_new(program, &programs))
                .map_err(|e| e.at(format!("{name} line {number}")))?;
            programs.push(program);
        }
        if programs.len() > RANK_RANGES_MAX {
            break;
        }
    }
    if programs.is_empty() {
        let cause = "it names no program; write lines like `0-3 ./solver`";
        return Err(InputError::new(cause).at(name));
    }
    Ok(programs)
}

/// Refuses a line for ranks that an earlier line has, since it would never run for those.
fn check_is_new(program: RankProgram, earlier: &[RankProgram]) -> Result<RankProgram, InputError> {
    if earlier.last().is_some_and(|last| last.ranks.is_empty()) {
        return Err(InputError::new("move the line with * to the end"));
    }
    // The head refuses a file with more ranges.
    let taken = earlier.iter().flat_map(|other| &other.ranks);
    for old in taken.take(RANK_RANGES_MAX) {
        for new in program.ranks.iter().take(RANK_RANGES_MAX) {
            let rank = old.first.max(new.first);
            if rank <= old.last.min(new.last) {
                let cause = format!("an earlier line has task {rank} too; keep it in one of them");
                return Err(InputError::new(cause));
            }
        }
    }
    Ok(program)
}

fn parse_line(line: &str) -> Result<RankProgram, InputError> {
    let invalid = || InputError::new("write ranks and a program, like `0-3,7 ./solver %t`");
    let (list, command) = line.split_once(char::is_whitespace).ok_or_else(invalid)?;

    let mut ranks = Vec::new();
    if list != "*" {
        for range in list.split(',') {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            match (first.parse(), last.parse()) {
                (Ok(first), Ok(last)) if first <= last => ranks.push(RankRange { first, last }),
                _ => return Err(invalid()),
            }
        }
    }
    let command = split_command(command)?;
    Ok(RankProgram { ranks, command })
}

/// Splits a command at white space. Single quotes and a backslash keep spaces and `%` as they are.
fn split_command(command: &str) -> Result<Vec<ByteString>, InputError> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut is_quoted = false;
    let mut chars = command.chars();
    while let Some(c) = chars.next() {
        if c.is_whitespace() && !is_quoted {
            words.extend(word.take());
            continue;
        }
        let word = word.get_or_insert_default();
        match c {
            '\'' => is_quoted = !is_quoted,
            '\\' if !is_quoted => word.push_str(&literal(&chars.next().unwrap_or(c).to_string())),
            '%' if is_quoted || !chars.as_str().starts_with(['t', 'o']) => word.push_str("%%"),
            _ => word.push(c),
        }
    }
    if is_quoted {
        return Err(InputError::new("a quote is not closed"));
    }
    words.extend(word);
    Ok(words.into_iter().map(ByteString::from).collect())
}

fn literal(text: &str) -> String {
    text.replace('%', "%%")
}

/// Appends the arguments from the command line to every program, without expanding them.
pub fn append_arguments(programs: &mut [RankProgram], arguments: &[ByteString]) {
    for argument in arguments {
        let parts: Vec<_> = argument.split(|&byte| byte == b'%').collect();
        let word = ByteString::from(parts.join(&b"%%"[..]));
        for program in programs.iter_mut() {
            program.command.push(word.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use turno_model::task_setup::TaskSetup;

    use super::*;

    #[test]
    fn each_rank_gets_its_line() {
        let file =
            "\u{feff}# note\r\n0 echo 'a  %t' b%t%o 100% ''\r\n3,1 echo \\\r\n o%o\r\n* cat %o";
        let mut programs = parse("f", file.as_bytes()).unwrap();
        append_arguments(&mut programs, &["%t".into()]);
        let setup = TaskSetup {
            programs,
            ..TaskSetup::default()
        };
        let command = |rank| {
            let words = setup.command_of(rank).unwrap();
            let words: Vec<_> = words.iter().map(ToString::to_string).collect();
            words.join("|")
        };
        assert_eq!(command(0), "echo|a  %t|b00|100%||%t");
        assert_eq!(command(1), "echo|o1|%t");
        assert_eq!(command(3), "echo|o0|%t");
        assert_eq!(command(4), "cat|4|%t");
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        for file in [
            "\n0",
            "\n2-1 echo",
            "\nx echo",
            "\n0 echo 'a",
            "0-1 a\n1 b",
            "* a\n0 b",
        ] {
            let error = parse("f", file.as_bytes()).unwrap_err().to_string();
            assert!(error.starts_with("f line 2: "), "{error}");
        }
    }
}
