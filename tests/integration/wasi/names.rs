//! Tests how guests list directories, and use files whose names are not UTF-8.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use crate::support::lab::{Lab, REPOSITORY};

/// Starts a lab with a test program, built natively and as a guest with the extension `.wasm`.
fn lab_with(program: &str) -> Lab {
    let lab = Lab::up("");
    let source = format!("{REPOSITORY}/tests/programs/{program}.c");
    lab.sh(&format!("turno cc -o {program}.wasm {source}")).ok();
    lab.sh(&format!("cc -o {program} {source}")).ok();
    lab
}

/// Encodes a text in Latin-1.
fn latin1(text: &str) -> Vec<u8> {
    text.chars().map(|it| u8::try_from(it).unwrap()).collect()
}

fn create_latin1_file(lab: &Lab, path: &str, content: &str) {
    let path = lab.work_dir().join(OsStr::from_bytes(&latin1(path)));
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

#[test]
#[ignore = "needs clang for WASI"]
fn a_latin_1_name_is_listed_and_read_as_natively() {
    let lab = lab_with("listing");
    create_latin1_file(&lab, "data/café.txt", "one");
    create_latin1_file(&lab, "data/año/x", "");
    lab.sh("echo two >data/plain; ln -s plain data/link").ok();

    let listed = lab.sh("srun listing.wasm data | LC_ALL=C sort").ok();
    assert_eq!(
        listed,
        "directory .\ndirectory ..\ndirectory a\\361o\nfile 3 o caf\\351.txt\nfile 4 t plain\nlink link\n"
    );
    assert_eq!(lab.sh("./listing data | LC_ALL=C sort").ok(), listed);
}

#[test]
#[ignore = "needs clang for WASI"]
fn every_call_takes_a_latin_1_name_as_natively() {
    let lab = lab_with("paths");
    let calls = "mkdir é, mkdir é, write é/ñ, write é/ñ, new é/ñ, new é/ü, read é/ñ, read é/à, read é/ñ/, write é, \
        list é, list é/ñ, write-in é ç, stat é/ñ, symlink ñ é/l, readlink é/l ñ, read é/l, lstat é/l, link é/ñ ö, \
        rename ö plain, rename plain é/ß, touch é/ß, unlink é/ü, rmdir é, mkdir à, rmdir à";
    lab.write("calls", latin1(&calls.replace(", ", "\n")));
    let run = |program: &str| {
        let listing = "find . -printf '%p %y %n %m\n' -type f -printf '%p %s\n' | LC_ALL=C sort";
        let changed = "find . -type f ! -newermt 1971-01-01 | wc -l";
        let script = format!("{program} <../calls; {listing}; {changed}");
        let in_new_directory =
            format!("cd $(mktemp -d -p .); ({script}) | iconv -f latin1 -t utf8");
        lab.sh(&in_new_directory).ok()
    };
    let as_guest = run("srun ../paths.wasm");
    assert!(as_guest.contains("read é/ñ: ok\n") && as_guest.contains("./é/ß 2\n"));
    assert_eq!(as_guest, run("../paths"));
}

#[test]
#[ignore = "needs clang for WASI"]
fn a_latin_1_name_is_guarded_like_any_other() {
    let lab = lab_with("paths");
    create_latin1_file(&lab, ".clé", "key");
    create_latin1_file(&lab, "data/é", "fixed");
    let attempts = "read .clé, write .é, stat .clé, rename .clé é, write ../é, write data/é, write /in/é, \
        new data/ñ, touch data/é, unlink data/é, mkdir data/ñ, rename data/é é, link data/é é, symlink /é é";
    lab.write("calls", latin1(&attempts.replace(", ", "\n")));

    let command = "srun --mount data:/in:ro paths.wasm <calls | iconv -f latin1 -t utf8";
    let expected = attempts.replace(", ", ": refused\n") + ": refused\n";
    assert_eq!(lab.sh(command).ok(), expected);
    assert_eq!(lab.sh("cat data/*").ok(), "fixed");
}

#[test]
#[ignore = "needs clang for WASI"]
fn a_large_directory_is_listed_in_linear_time_while_its_files_are_removed() {
    let lab = lab_with("listing");
    // Reading the directory again for each piece would take far longer than the time limit.
    lab.sh("mkdir data; cd data; seq -f %0200.0f 20000 | xargs touch")
        .ok();
    let command = "srun --time=1 listing.wasm data remove | sort -u | grep -c ^file";
    assert_eq!(lab.sh(command).ok(), "20000\n");
    assert_eq!(lab.sh("ls data").ok(), "");
}

#[test]
fn a_component_lists_the_other_entries_beside_a_latin_1_name() {
    let lab = Lab::up("");
    for name in ["a", "café", "m", "ñ", "z"] {
        create_latin1_file(&lab, &format!("data/{name}"), "");
    }
    let count = |count: &str| {
        let text = include_str!("../../programs/count-entries.wat").replace("COUNT", count);
        lab.write("count.wasm", wat::parse_str(text).unwrap());
        lab.sh("srun --chdir data count.wasm").code
    };
    assert_eq!(count("3"), Some(0));
    assert_eq!(count("5"), Some(1));
}
