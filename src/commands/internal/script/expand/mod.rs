//! Turns words into arguments, in bash's order: braces, parameters and commands, splitting at white
//! space, and patterns of file names.

mod braces;
mod fields;
mod file_names;
mod parameters;
mod pattern;

use std::io::Read;

use turno_model::bytes::ByteString;
use turno_policy::sandbox::syntax::{Expansion, List, Part, Word};

use self::braces::Piece;
use self::fields::{Fields, Origin};
use self::pattern::Pattern;
use super::limits::{EXPANSION_BYTES_MAX, check_expansion};
use super::shell::{Flow, Shell};
use super::streams::{Buffer, Streams};

impl Shell {
    /// Expands the words of a command, a `for` loop or an array.
    pub fn expand_words(&mut self, words: &[Word], streams: &Streams) -> Flow<Vec<ByteString>> {
        let mut fields = Fields::splitting();
        for word in words {
            for pieces in braces::expand(word)? {
                for piece in pieces {
                    match piece {
                        Piece::Byte(byte) => fields.push(&[byte], Origin::Typed)?,
                        Piece::Part(part) => self.add_part(part, &mut fields, streams)?,
                    }
                }
                fields.end_field();
            }
        }

        let mut expanded = Vec::new();
        let mut bytes = 0;
        for field in fields.finish() {
            let mut matches = self.matching_paths(&field)?;
            if matches.is_empty() {
                matches.push(fields::text_of(&field));
            }
            bytes += matches.iter().map(|word| word.len()).sum::<usize>();
            expanded.extend(matches);
            check_expansion(expanded.len(), bytes)?;
        }
        Ok(expanded)
    }

    /// Expands a word to one text, as on the right of an assignment.
    pub fn expand_to_text(&mut self, word: &Word, streams: &Streams) -> Flow<ByteString> {
        let mut fields = Fields::joining();
        self.add_word(word, &mut fields, streams)?;
        Ok(fields::text_of(&fields.finish().concat()))
    }

    pub fn expand_to_pattern(&mut self, word: &Word, streams: &Streams) -> Flow<Pattern> {
        let mut fields = Fields::joining();
        self.add_word(word, &mut fields, streams)?;
        Ok(Pattern::parse(&fields.finish().concat()))
    }

    fn add_word(&mut self, word: &Word, fields: &mut Fields, streams: &Streams) -> Flow<()> {
        for part in &word.0 {
            self.add_part(part, fields, streams)?;
        }
        Ok(())
    }

    fn add_part(&mut self, part: &Part, fields: &mut Fields, streams: &Streams) -> Flow<()> {
        let (expansion, is_quoted) = match part {
            // This is the word in `${NAME:-word}`, which is split like a variable's value.
            Part::Text(text) => return Ok(fields.push(text, Origin::Expanded)?),
            Part::Quoted(text) => return Ok(fields.push(text, Origin::Quoted)?),
            Part::Expansion {
                expansion,
                is_quoted,
            } => (expansion, *is_quoted),
        };
        let origin = if is_quoted {
            Origin::Quoted
        } else {
            Origin::Expanded
        };
        let text = match &**expansion {
            Expansion::Parameter(parameter) => {
                return self.add_parameter(parameter, origin, fields, streams);
            }
            Expansion::Arithmetic(word) => self.evaluate_word(word, streams)?.to_string().into(),
            Expansion::Output(list) => self.output_of(list, streams)?,
            Expansion::Value(word) => self.expand_to_text(word, streams)?,
        };
        Ok(fields.push(&text, origin)?)
    }

    /// Runs the commands of `$(…)`, and returns their output without its last newlines.
    fn output_of(&mut self, list: &List, outer: &Streams) -> Flow<ByteString> {
        let buffer = Buffer::new()?;
        let streams = Streams {
            output: buffer.writer(),
            ..outer.clone()
        };
        let line = self.line;
        let status = self.in_subshell(&streams, |shell| {
            shell.scope.options.stops_on_failure = false;
            shell.scope.substitution_depth += 1;
            shell.run_list(list, &streams)
        })?;
        self.line = line;
        self.substitution_status = status;
        self.scope.status = status;

        let mut output = Vec::new();
        let mut reader = buffer.reader()?.take(EXPANSION_BYTES_MAX as u64 + 1);
        reader.read_to_end(&mut output)?;
        check_expansion(1, output.len())?;
        output.retain(|byte| *byte != 0);
        while output.pop_if(|byte| *byte == b'\n').is_some() {}
        Ok(output.into())
    }
}
