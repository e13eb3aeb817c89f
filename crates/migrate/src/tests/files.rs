//! Tests that a later run keeps the admin's edits to the files.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::{converted, site};
use crate::{CONFIG_FILE, FileOutcome, write_files};

/// Converts a site with this time limit, and returns what happened to `turno.toml`.
fn run(directory: &Path, max_hours: u32) -> FileOutcome {
    let conf =
        format!("NodeName=n1 RealMemory=900\nPartitionName=p Nodes=n1 MaxTime={max_hours}:00:00");
    let outcomes = write_files(&converted(&site(&conf)), directory).unwrap();
    let mut outcomes = outcomes.into_iter();
    outcomes
        .find(|(path, _)| path.ends_with(CONFIG_FILE))
        .unwrap()
        .1
}

fn edit(path: &Path, old: &str, new: &str) -> String {
    let text = fs::read_to_string(path).unwrap();
    assert!(text.contains(old), "{text}");
    fs::write(path, text.replace(old, new)).unwrap();
    text.replace(old, new)
}

#[test]
fn files_from_a_running_slurm_are_not_replaced_by_those_of_its_slurm_conf() {
    let directory = tempfile::tempdir().unwrap();
    let mut conversion = converted(&site("NodeName=n1\nPartitionName=p Nodes=n1"));
    conversion.is_live = true;
    write_files(&conversion, directory.path()).unwrap();
    conversion.is_live = false;
    let refusal = write_files(&conversion, directory.path()).unwrap_err();
    assert!(refusal.to_string().contains("leave out --conf"));
}

#[test]
fn edits_are_merged_with_slurms_changes_and_survive_a_conflict() {
    let directory = tempfile::tempdir().unwrap();
    let directory = directory.path();
    let path = directory.join(CONFIG_FILE);
    let read = |path: &Path| fs::read_to_string(path).unwrap();
    assert_eq!(run(directory, 1), FileOutcome::Written);
    assert_eq!(run(directory, 2), FileOutcome::Written);

    let edited = edit(&path, "policy = ", "kill_wait = '9s'\npolicy = ");
    fs::set_permissions(&path, PermissionsExt::from_mode(0o640)).unwrap();
    assert_eq!(run(directory, 2), FileOutcome::EditsKept);
    assert_eq!(read(&path), edited);

    let old = directory.join("turno.toml.old");
    assert_eq!(run(directory, 3), FileOutcome::Merged(old.clone()));
    assert_eq!(read(&path), edited.replace("02:00:00", "03:00:00"));
    assert_eq!(read(&old), edited);
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o640);

    let edited = edit(&path, "03:00:00", "09:00:00");
    let new = directory.join("turno.toml.new");
    for _ in 0..2 {
        assert_eq!(run(directory, 4), FileOutcome::Conflict(new.clone()));
        assert_eq!(read(&path), edited);
        assert!(read(&new).contains("04:00:00"));
    }
    fs::remove_file(new).unwrap();
    assert_eq!(run(directory, 4), FileOutcome::EditsKept);
}

#[test]
fn a_file_that_was_there_before_the_first_run_is_left_alone() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join(CONFIG_FILE);
    fs::write(&path, "name = 'mine'\n").unwrap();
    assert!(matches!(run(directory.path(), 1), FileOutcome::Conflict(_)));
    assert_eq!(fs::read_to_string(path).unwrap(), "name = 'mine'\n");
}

#[test]
fn the_configuration_of_slurmdbd_is_refused() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("slurmdbd.conf");
    fs::write(&path, "DbdHost=db\nStorageType=accounting_storage/mysql\n").unwrap();
    let error = crate::Site::from_files(&path).err().unwrap();
    assert!(error.to_string().ends_with("give slurm.conf"), "{error}");
}
