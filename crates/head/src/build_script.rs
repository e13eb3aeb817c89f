//! Writes the sandbox script of a job that is submitted as C or C++ sources, and reads them back.
//!
//! The script contains the sources, so they are stored, scanned and repeated like any script. It
//! builds them in the job's `$TMPDIR`, so the tasks of an array never share a file.

use std::path::Path;

use turno_model::bytes::ByteString;
use turno_model::submission::{BUILD_FAILED_CODE, SourceFile, SourceKind};

const START: &str = "#!/bin/bash -eu
# turno has written this script, which builds the job's sources and runs the program.
directory=$PWD
cd \"$TMPDIR\"
";
/// What comes before a file's content, between that and its name, and after its name.
const FILE_PARTS: [&str; 3] = ["printf %s ", " >", "\n"];
/// How a quote is written inside quotes.
const INNER_QUOTE: &[u8] = br"'\''";

/// Returns the script. The names must be plain file names that no compiler takes for an option.
///
/// Other headers are looked for in `origin`, which may be relative to the directory of the
/// submission, and then in the job's working directory.
pub fn write(sources: &[SourceFile], origin: Option<&Path>) -> Vec<u8> {
    let mut script = Vec::from(START);
    let [before, between, after] = FILE_PARTS.map(str::as_bytes);
    for file in sources {
        let content = quote(&file.content);
        let name = quote(file.name.as_bytes());
        script.extend([before, &content, between, &name, after].concat());
    }

    let names_of = |kind| {
        let names = sources.iter().map(|file| &file.name);
        let of_kind = names.filter(|name| SourceKind::of_name(name) == Some(kind));
        Vec::from_iter(of_kind.map(|name| quote(name.as_bytes())))
    };
    let c_files = names_of(SourceKind::C);
    let mut linked = names_of(SourceKind::Cpp);
    let options = compiler_options(origin);
    let mut compile = |compiler: &str, inputs: &[u8], rest: &str| {
        let rest = format!("{rest} || exit {BUILD_FAILED_CODE}\n");
        script.extend([compiler.as_bytes(), &options, inputs, rest.as_bytes()].join(&b' '));
    };
    if linked.is_empty() {
        compile("mpicc", &c_files.join(&b' '), "-lm -o a.out");
    } else {
        // A C++ compiler would read the C files as C++.
        for (number, name) in c_files.iter().enumerate() {
            compile("mpicc", name, &format!("-c -o {number}.o"));
            linked.push(format!("{number}.o").into());
        }
        compile("mpicxx", &linked.join(&b' '), "-lm -o a.out");
    }
    script.extend(b"srun --chdir=\"$directory\" ./a.out \"$@\"\n");
    script
}

/// Returns the options of each compile line. With `-I`, a user's file called `vector` would hide
/// the standard header.
fn compiler_options(origin: Option<&Path>) -> Vec<u8> {
    let mut options = Vec::from("-fopenmp");
    if let Some(origin) = origin {
        options.extend(b" -iquote ");
        if origin.is_relative() {
            options.extend(b"\"$SLURM_SUBMIT_DIR/\"");
        }
        options.extend(quote(&ByteString::from_os(origin.join(""))));
    }
    options.extend(b" -iquote \"$directory/\"");
    options
}

/// Returns the sources in a script that [`write`] has returned, or `None` for any other script.
pub fn read(script: &[u8]) -> Option<Vec<SourceFile>> {
    let [before, between, after] = FILE_PARTS.map(str::as_bytes);
    let mut rest = script.strip_prefix(START.as_bytes())?;
    let mut sources = Vec::new();
    while let Some(line) = rest.strip_prefix(before) {
        let (content, line) = unquote(line)?;
        let (name, line) = unquote(line.strip_prefix(between)?)?;
        rest = line.strip_prefix(after)?;
        sources.push(SourceFile {
            name: String::from_utf8(name).ok()?,
            content: content.into(),
        });
    }
    Some(sources)
}

/// Returns the shell word that stands for exactly these bytes.
fn quote(text: &[u8]) -> Vec<u8> {
    let pieces: Vec<_> = text.split(|byte| *byte == b'\'').collect();
    [b"'", &pieces.join(INNER_QUOTE)[..], b"'"].concat()
}

/// Reads a word that [`quote`] has returned. Returns its text, and what follows the word.
fn unquote(input: &[u8]) -> Option<(Vec<u8>, &[u8])> {
    let mut rest = input.strip_prefix(b"'")?;
    let mut text = Vec::new();
    loop {
        let (piece, from_quote) = rest.split_at(memchr::memchr(b'\'', rest)?);
        text.extend(piece);
        let Some(more) = from_quote.strip_prefix(INNER_QUOTE) else {
            return Some((text, &from_quote[1..]));
        };
        text.push(b'\'');
        rest = more;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_and_content_stay_text_and_are_read_back() {
        let texts: [&[u8]; 6] = [
            b"",
            b"'",
            br"'\''",
            b"' >'x'\nprintf %s 'y",
            b"$(id) `id` \"$HOME\" \\\n",
            b"caf\xe9",
        ];
        let names = ["it's $(id).c", "a b.cpp", "ação.h", "*.c", "x;y.cc", "~.C"];
        let files = names.iter().zip(texts).map(|(name, text)| SourceFile {
            name: name.to_string(),
            content: text.into(),
        });
        let sources: Vec<_> = files.collect();

        let script = write(&sources, Some(Path::new("it's\n@here")));
        turno_policy::sandbox::read(&script, 0).unwrap();
        assert_eq!(read(&script), Some(sources));
        assert_eq!(read(b"#!/bin/bash\nprintf %s 'a' >'b'\n"), None);
    }
}
