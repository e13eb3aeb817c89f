//! Finds what the submission form runs: a script, a module, or C or C++ sources.
//!
//! Several files may be chosen at once. Those that are not part of the program stay in the form, and
//! become input files.

use serde::Deserialize;
use turno_model::bytes::ByteString;
use turno_model::problem::Problem;
use turno_model::spec::is_wasm;
use turno_model::submission::{SourceFile, SourceKind, Submission, is_runnable};
use turno_model::ticket::AttachmentUpload;
use turno_model::{routes, text};

use super::original::Original;
use crate::problems::refuse;
use crate::web::context::Context;
use crate::web::form::Form;

/// The language of the code that is typed into the form.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Language {
    C,
    Cpp,
}

/// Sets the job's program. It sets none if the form keeps the program of the `original`.
pub async fn add(
    context: &Context,
    form: &mut Form,
    original: Option<&Original>,
    job: &mut Submission,
) -> Result<(), Problem> {
    let original_script = original.and_then(|original| original.script.as_deref());
    let original_sources = original.map_or(&[][..], |original| &original.sources);
    let is_same_script = original_script == Some(form.raw("script"));
    let has_typed_script =
        has_commands(form.raw("script")) && !is_same_script && misplaced_code(form).is_none();
    let (mut sources, untouched) = typed_sources(form, original_sources)?;
    let is_runnable = |file: &mut AttachmentUpload| is_runnable(&file.content);
    let mut runnable: Vec<_> = form.files.extract_if(.., is_runnable).collect();

    if usize::from(has_typed_script) + usize::from(!sources.is_empty()) + runnable.len() > 1 {
        return refuse(
            "there is more than one thing to run; keep one script, one module, or the source code",
        );
    }
    if has_typed_script {
        if original_script.is_none() {
            job.file_name = Some("job.sh".into());
        }
        job.script = Some(form.raw("script").into());
        return Ok(());
    }
    if let Some(file) = runnable.pop() {
        return add_file(context, file, job).await;
    }

    let has_chosen_source = form
        .files
        .iter()
        .any(|it| SourceKind::is_compiled(&it.name));
    // The script builds these sources itself, so they replace its input files.
    if is_same_script && has_chosen_source && sources.is_empty() {
        return Ok(());
    }
    if has_chosen_source || !sources.is_empty() || !untouched.is_empty() {
        sources.extend(take_chosen_sources(form));
        job.sources = Some(with_untouched(sources, untouched));
        return Ok(());
    }
    // The head says why this is not a script.
    if form.files.len() == 1 {
        return add_file(context, form.files.remove(0), job).await;
    }
    let has_fixed_program =
        original.is_some() && original_script.is_none() && original_sources.is_empty();
    if is_same_script || has_fixed_program {
        return Ok(());
    }
    refuse("there is nothing to run; type a script or source code, or choose a file")
}

/// Returns whether a script has more than the `#!` line that the form comes with.
fn has_commands(script: &str) -> bool {
    let mut lines = script.lines();
    lines.any(|line| !line.trim().is_empty() && !line.starts_with("#!"))
}

/// Returns the C or C++ code that was pasted into the field for a script, below its `#!` line.
fn misplaced_code(form: &Form) -> Option<&str> {
    let mut code = form.raw("script").trim_start();
    if code.starts_with("#!") {
        code = code.split_once('\n')?.1.trim_start();
    }
    let starts = [
        "#include <",
        "#include \"",
        "#include<",
        "#include\"",
        "// ",
        "/*",
    ];
    starts.iter().any(|it| code.starts_with(it)).then_some(code)
}

/// Sets the job's script, or uploads its module.
async fn add_file(
    context: &Context,
    file: AttachmentUpload,
    job: &mut Submission,
) -> Result<(), Problem> {
    job.file_name = Some(file.name.into());
    if is_wasm(&file.content) {
        let module = file.content.0.into();
        let receipt = context.api.upload(routes::upload_module(), module).await?;
        job.module = Some(receipt.digest);
    } else {
        job.script = Some(file.content);
    }
    Ok(())
}

/// Returns the sources that were typed or edited, and those of the original that were left as they
/// were. A file whose field was emptied is in neither list.
fn typed_sources(
    form: &Form,
    original: &[SourceFile],
) -> Result<(Vec<SourceFile>, Vec<SourceFile>), Problem> {
    let mut typed = Vec::new();
    let mut untouched = Vec::new();
    for (index, file) in original.iter().enumerate() {
        let field = format!("source-{index}");
        if form.values(&field).is_empty() || form.raw(&field) == as_shown(&file.content) {
            untouched.push(file.clone());
        } else if form.has(&field) {
            typed.push(SourceFile {
                name: file.name.clone(),
                content: form.raw(&field).into(),
            });
        }
    }

    let own_field = form.has("source").then(|| form.raw("source"));
    for code in own_field.into_iter().chain(misplaced_code(form)) {
        let chosen = form.choice("source-language")?;
        let name = match chosen.unwrap_or_else(|| guess_language(code)) {
            Language::C => "main.c",
            Language::Cpp => "main.cpp",
        };
        typed.push(SourceFile {
            name: name.to_owned(),
            content: code.into(),
        });
    }
    Ok((typed, untouched))
}

/// Removes the sources and headers from the form's chosen files, and returns them.
fn take_chosen_sources(form: &mut Form) -> impl Iterator<Item = SourceFile> {
    let is_source = |file: &mut AttachmentUpload| SourceKind::of_name(&file.name).is_some();
    let chosen = form.files.extract_if(.., is_source);
    chosen.map(|AttachmentUpload { name, content }| SourceFile { name, content })
}

/// Adds those of the original's files that no new file replaces.
fn with_untouched(mut sources: Vec<SourceFile>, mut untouched: Vec<SourceFile>) -> Vec<SourceFile> {
    untouched.retain(|old| sources.iter().all(|new| new.name != old.name));
    sources.extend(untouched);
    sources
}

/// Returns a source file's text as its field shows it.
pub fn as_shown(content: &ByteString) -> String {
    if let Ok(text) = str::from_utf8(content) {
        return text.to_owned();
    }
    let lines = content.split_inclusive(|byte| *byte == b'\n');
    lines.map(text::decode_windows_line).collect()
}

/// Takes code for C++ if it includes one of that language's headers, or names its library.
fn guess_language(code: &str) -> Language {
    for line in code.lines() {
        let line = line.split("//").next().unwrap_or_default();
        let line: String = line.split_whitespace().collect();
        let header = line.strip_prefix("#include<");
        let header = header.and_then(|rest| rest.split('>').next());
        let has_cpp_header = header.is_some_and(|it| !it.contains('.') || it == "bits/stdc++.h");
        if has_cpp_header || line.contains("std::") || line.starts_with("usingnamespace") {
            return Language::Cpp;
        }
    }
    Language::C
}
