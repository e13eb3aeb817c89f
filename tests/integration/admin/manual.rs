//! Tests that the manual's links and cited tests exist, and that its first page works as typed.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::lab::{Lab, REPOSITORY};

/// Lists the files in a directory and all its subdirectories.
fn files_below(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    entries
        .flat_map(|path| {
            if path.is_dir() {
                files_below(&path)
            } else {
                vec![path]
            }
        })
        .collect()
}

/// Returns the path and text of each page of the documentation.
fn pages() -> Vec<(PathBuf, String)> {
    let at_the_top = [
        "README.md",
        "CHANGELOG.md",
        "CONTRIBUTING.md",
        "SECURITY.md",
    ]
    .map(|name| Path::new(REPOSITORY).join(name));
    let files = files_below(&Path::new(REPOSITORY).join("docs"))
        .into_iter()
        .chain(at_the_top);
    let pages = files.filter(|file| file.extension().is_some_and(|kind| kind == "md"));
    pages
        .map(|page| (page.clone(), fs::read_to_string(page).unwrap()))
        .collect()
}

#[test]
fn each_promise_names_a_test_that_exists() {
    let sources = ["src", "crates", "tests/integration"]
        .iter()
        .flat_map(|folder| files_below(&Path::new(REPOSITORY).join(folder)));
    let sources: Vec<_> = sources
        .filter_map(|file| Some((file.display().to_string(), fs::read_to_string(&file).ok()?)))
        .collect();
    let page = fs::read_to_string(format!("{REPOSITORY}/docs/reference/promises.md")).unwrap();
    let rows: Vec<_> = page
        .lines()
        .filter(|line| line.starts_with("| ") && line.ends_with("` |"))
        .collect();
    assert_eq!(
        rows.len() + 2 * page.matches("\n| --- |").count(),
        page.matches("\n| ").count(),
        "a row has no test"
    );
    for name in rows.iter().flat_map(|row| {
        row.rsplit('|')
            .nth(1)
            .unwrap()
            .split('`')
            .skip(1)
            .step_by(2)
    }) {
        let module = name.split("::").next().unwrap();
        let test = name.rsplit("::").next().unwrap();
        let start = test
            .strip_suffix('*')
            .map_or(format!("fn {test}("), |start| format!("fn {start}"));
        assert!(
            sources
                .iter()
                .any(|(file, text)| file.contains(&format!("/{module}")) && text.contains(&start)),
            "{name}"
        );
    }
}

#[test]
fn each_link_leads_to_a_page_and_a_heading() {
    let anchor = |heading: &str| {
        let kept = heading
            .trim_start_matches(['#', ' '])
            .chars()
            .filter(|c| c.is_alphanumeric() || " -_".contains(*c));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    for (page, text) in pages() {
        for link in text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next())
            .filter(|link| !link.contains("://"))
        {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            let has_heading = |text: String| {
                text.lines()
                    .any(|line| line.starts_with('#') && anchor(line) == heading)
            };
            let is_there = if heading.is_empty() {
                target.exists()
            } else {
                fs::read_to_string(target).is_ok_and(has_heading)
            };
            assert!(is_there, "{}: {link}", page.display());
        }
    }
}

#[test]
fn the_first_job_runs_as_it_is_written() {
    let page = fs::read_to_string(format!("{REPOSITORY}/docs/user/first-job.md")).unwrap();
    let script: String = page
        .split("```sh\n")
        .skip(1)
        .filter_map(|rest| rest.split("```").next())
        .collect();
    let lab = Lab::up("");
    let printed = lab.sh(&script).ok();
    assert!(
        printed.contains("job 1 runs on n1\n") && printed.contains("State: COMPLETED"),
        "{printed}"
    );
    assert_eq!(lab.json("turno ticket list --json")[0]["job"], "1");
}
