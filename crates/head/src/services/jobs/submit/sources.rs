//! Checks the C or C++ files of a submission, and turns them into the job's script.

use std::collections::HashSet;

use turno_model::bytes::ByteString;
use turno_model::limits::{SCRIPT_BYTES_MAX, SOURCE_FILES_MAX};
use turno_model::problem::Problem;
use turno_model::submission::{SourceFile, SourceKind, Submission, is_source_program};
use turno_model::text;

use crate::build_script;
use crate::problems::refuse;

/// Linux's limit on the length of a file's name.
const NAME_BYTES_MAX: usize = 255;

/// Moves a submission's `script` to its `sources`, if it is a source file.
pub fn recognize(given: &mut Submission) {
    if given.sources.is_none()
        && let Some(name) = &given.file_name
        && let Some(content) = given
            .script
            .take_if(|it| is_source_program(name.path(), it))
    {
        let name = base_name(name);
        given.sources = Some(vec![SourceFile { name, content }]);
    }
}

fn base_name(path: &ByteString) -> String {
    let name = path.path().file_name().unwrap_or_default();
    name.to_string_lossy().into_owned()
}

/// Returns the program's name, and the script that builds and runs it. `file_name` counts only if it
/// is the path of one of the sources.
pub fn to_script(
    mut sources: Vec<SourceFile>,
    file_name: Option<ByteString>,
) -> Result<(ByteString, Vec<u8>), Problem> {
    if sources.len() > SOURCE_FILES_MAX {
        return refuse(format!(
            "a job has at most {SOURCE_FILES_MAX} source files; build a larger program with a script"
        ));
    }
    for file in &mut sources {
        file.content = text::normalize(&file.content).into();
    }
    check_files(&sources)?;
    let Some(main) = main_file(&sources) else {
        return refuse("there is no file to compile; its name must end in .c, .cpp or the like");
    };

    let path = file_name.filter(|path| sources.iter().any(|file| file.name == base_name(path)));
    let origin = path.as_ref().and_then(|path| path.path().parent());
    let script = build_script::write(&sources, origin);
    let advice = "keep data in input files";
    Problem::check_size("the source code", script.len(), SCRIPT_BYTES_MAX, advice)?;
    Ok((path.unwrap_or(main.name.as_str().into()), script))
}

fn check_files(sources: &[SourceFile]) -> Result<(), Problem> {
    let mut names = HashSet::new();
    for SourceFile { name, content } in sources {
        // A compiler reads `-a.c` as an option, and `@a.c` as a file of options.
        let is_usable = (1..=NAME_BYTES_MAX).contains(&name.len())
            && !name.starts_with(['-', '@', '.'])
            && !name.contains(|c: char| c == '/' || c.is_control());
        if !is_usable {
            return refuse(format!(
                "{:?} cannot be the name of a source file; use one without a folder that starts \
                 with a letter or a digit",
                text::shorten(name, 80)
            ));
        }
        if !names.insert(name) {
            return refuse(format!(
                "two source files are named {name}; rename one of them"
            ));
        }
        if content.contains(&0) {
            return refuse(format!(
                "{name} has a zero byte, so it is not source code; save it as plain text in UTF-8"
            ));
        }
    }
    Ok(())
}

/// Returns the file that the job is named after: the first that seems to have `main`, or else the
/// first that is compiled.
fn main_file(sources: &[SourceFile]) -> Option<&SourceFile> {
    let mut compiled = sources
        .iter()
        .filter(|file| SourceKind::is_compiled(&file.name));
    let has_main = |file: &&SourceFile| memchr::memmem::find(&file.content, b"int main").is_some();
    compiled.clone().find(has_main).or(compiled.next())
}
