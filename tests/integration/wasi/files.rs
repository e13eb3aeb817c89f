//! Tests what the sandbox protects: the hidden entries of homes, state directories and read-only
//! mounts.

use crate::support::lab::{ANN, Lab, OnDrop, REPOSITORY};

/// This script fills the work directory like a home, with hidden entries and links into and out of
/// them.
const CREATE_HOME: &str = "mkdir -p .ssh .config dotfiles/git data/sub project; echo key >.ssh/id; echo rc >.bashrc; \
    echo profile >dotfiles/profile; ln -s dotfiles/profile .profile; ln -s dotfiles/absent .zshrc; \
    ln -s ../dotfiles/git .config/git; ln -s /dev/null .history; ln .ssh/id hard; ln -s .ssh keys; ln -s . here; \
    mkdir -p .config/fish/conf.d .local/bin; ln -s ../../../dotfiles/fish .config/fish/conf.d/own; \
    ln -s ../../dotfiles/tool .local/bin/tool; echo fixed >data/in; ln data/in data-link";
/// This script prints the metadata of all files that must not change.
pub const PRINT_PROTECTED_FILES: &str = "find .ssh .config .bashrc .profile dotfiles data -printf '%p %s %n %T@\n' | sort; ls -d .[a-z]*";

/// Builds `paths.wasm` in the lab, and returns the lab.
fn with_paths_guest(lab: Lab) -> Lab {
    lab.sh(&format!(
        "turno cc -o paths.wasm {REPOSITORY}/tests/programs/paths.c"
    ))
    .ok();
    lab
}

/// Asserts that each call gives `result`. `calls` holds input lines for `tests/programs/paths.c`,
/// separated by commas.
#[track_caller]
fn assert_calls_give(lab: &Lab, command: &str, calls: &str, result: &str) {
    let calls: Vec<_> = calls.split(',').map(str::trim).collect();
    lab.write("calls", calls.join("\n"));
    let expected: String = calls
        .iter()
        .map(|call| format!("{call}: {result}\n"))
        .collect();
    assert_eq!(lab.sh(&format!("{command} <$HOME/calls")).ok(), expected);
}

/// Starts a lab with a WASI-only rule, and creates an account whose home is its work directory.
/// Returns the lab, the account's name and a guard that deletes the account.
fn sandboxed_user(tag: &str) -> (Lab, String, impl Drop + use<>) {
    user_at_home(
        with_paths_guest(Lab::with_rule("", "runtime = 'wasi'")),
        tag,
    )
}

pub fn user_at_home(lab: Lab, tag: &str) -> (Lab, String, impl Drop + use<>) {
    let name = format!("turno-{tag}{}", std::process::id());
    lab.sh(&format!(
        "/usr/sbin/useradd --no-create-home --home-dir $PWD {name}; {CREATE_HOME}; chown -hR {name} ."
    ))
    .ok();
    let account = name.clone();
    let remove = OnDrop(move || {
        _ = std::process::Command::new("/usr/sbin/userdel")
            .args(["-f", &account])
            .output()
    });
    (lab, name, remove)
}

#[test]
#[ignore = "needs clang for WASI"]
fn ordinary_paths_behave_as_they_do_natively() {
    let lab = with_paths_guest(Lab::up(""));
    let calls = "mkdir a, mkdir a, mkdir a/b/, mkdir x/y, write a/f, new a/f, read a/./b/../f, read a/f/, read a/f/g, \
        read a/none, write a, symlink f a/l, readlink a/l f, read a/l, symlink b a/d, write a/d/g, list a/d/, stat a/d/, \
        symlink gone a/dangling, stat a/dangling, lstat a/dangling, new a/dangling, write a/dangling, read a/gone, \
        symlink loop loop, read loop, link a/f h, link a/f h, rename h a/b/h, rename a/b/ c/, write-in c new, touch a/l, \
        rmdir c, unlink c, unlink a/f/, rmdir a/l, unlink a/l, read a/f, mkdir .git, write .git/config, rename .git g, stat .";
    lab.write("calls", calls.replace(", ", "\n"));
    let listing = "find . -printf '%p %y %n\n' | sort; find . -type f -printf '%p %s\n' | sort; stat -c %Y a/f";
    let run = |program| {
        lab.sh(&format!(
            "cd $(mktemp -d -p .); {program} <../calls; {listing}"
        ))
        .ok()
    };
    lab.sh(&format!("cc -o paths {REPOSITORY}/tests/programs/paths.c"))
        .ok();
    assert_eq!(run("srun ../paths.wasm"), run("../paths"));
}

#[test]
#[ignore = "needs root and clang for WASI"]
fn a_rename_between_file_systems_fails_as_it_does_natively() {
    let lab = with_paths_guest(Lab::up(""));
    lab.write("calls", "write /tmp/a\nrename /tmp/a a\nlink /tmp/a a");
    let expected = "write /tmp/a: ok\nrename /tmp/a a: other device\nlink /tmp/a a: other device\n";
    assert_eq!(lab.sh("srun --tmp=50M paths.wasm <calls").ok(), expected);
}

#[test]
#[ignore = "needs clang for WASI"]
fn no_guest_reaches_the_hidden_entries_of_a_home() {
    let lab = with_paths_guest(Lab::up(""));
    lab.sh(CREATE_HOME).ok();
    let before = lab.sh(PRINT_PROTECTED_FILES).ok();
    let attempts = "read .ssh/id, write .ssh/authorized_keys, write .bashrc, write .bash_login, mkdir .new, list .ssh, \
        stat .ssh/id, stat .ssh/none, touch .bashrc, unlink .bashrc, rename .ssh open, rename calls .bashrc, \
        link .ssh/id mine, link calls .login, symlink calls .login, symlink .bashrc mine, read project/../.bashrc, \
        read keys/id, write keys/new, write here/here/.bashrc, write-in here .bashrc, read hard, link hard mine, \
        write .profile, write dotfiles/profile, unlink dotfiles/profile, write dotfiles/absent, write dotfiles/git/config, \
        write dotfiles/fish, write dotfiles/tool, rename dotfiles moved";
    assert_calls_give(&lab, "srun paths.wasm", attempts, "refused");
    let allowed = "write result, mkdir project/.git, write project/.git/config, write dotfiles/notes, unlink dotfiles/notes, list .";
    assert_calls_give(&lab, "srun paths.wasm", allowed, "ok");
    let through_mount = "cd project; srun --mount ..:/home ../paths.wasm";
    assert_calls_give(
        &lab,
        through_mount,
        "read /home/.ssh/id, write /home/.login, rename .git /home/.git",
        "refused",
    );
    for options in [
        "--mount .ssh:/k",
        "--mount keys:/k:ro",
        "--mount dotfiles/git:/k",
        "--chdir .ssh",
    ] {
        let message = lab
            .sh(&format!("srun {options} $PWD/paths.wasm"))
            .expect_refusal();
        assert!(
            message.contains("closed to the sandbox"),
            "{options}: {message}"
        );
    }
    let without_times = |state: &str| {
        state
            .lines()
            .filter(|line| !line.starts_with("dotfiles "))
            .collect::<String>()
    };
    assert_eq!(
        without_times(&lab.sh(PRINT_PROTECTED_FILES).ok()),
        without_times(&before)
    );
    // Someone who may run native code can still choose a hidden file for a guest's output.
    lab.sh("sbatch -QW -o .logs/out -e /dev/null paths.wasm; ls .logs/out")
        .ok();
}

#[test]
fn a_component_is_held_to_the_same_rules() {
    let lab = Lab::up("");
    let open = |path: &str| {
        let text = include_str!("../../programs/open-at.wat")
            .replace("PATH", path)
            .replace("LENGTH", &path.len().to_string());
        lab.write("open.wasm", wat::parse_str(text).unwrap());
        lab.sh("srun open.wasm")
    };
    open("result").ok();
    assert!(
        open(".bashrc")
            .expect_refusal()
            .contains("\".bashrc\": the hidden entries of a home")
    );
    assert!(lab.work_dir().join("result").exists() && !lab.work_dir().join(".bashrc").exists());
}

#[test]
#[ignore = "needs root and clang for WASI"]
fn no_guest_of_roots_reaches_the_state_folder_or_anothers_home() {
    let (lab, _name, _remove) = sandboxed_user("other");
    let above = "cd ..; HOME=/root srun work/paths.wasm";
    let attempts = "list state, read state/env.sh, write state/nodes/x, rename state moved, read work/.ssh/id, \
        write work/.bashrc, rename work moved, write .turno-state";
    assert_calls_give(&lab, above, attempts, "refused");
    for options in [
        "--chdir ../state",
        "--mount ../state/nodes:/n:ro",
        "-o ../state/out",
    ] {
        assert!(
            lab.sh(&format!("srun {options} $PWD/paths.wasm"))
                .expect_refusal()
                .contains("state folder"),
            "{options}"
        );
    }
    assert_calls_give(
        &lab,
        "srun --tmp=20M paths.wasm",
        "write /tmp/own, read /tmp/own",
        "ok",
    );
}

#[test]
#[ignore = "needs clang for WASI"]
fn a_read_only_mount_is_read_only_by_every_path() {
    let lab = with_paths_guest(Lab::up(""));
    lab.sh(&format!("{CREATE_HOME}; ln -s data/sub short")).ok();
    let before = lab.sh(PRINT_PROTECTED_FILES).ok();
    let command = "srun --mount data:/in:ro --mount data/sub:/sub paths.wasm";
    let attempts = "write /in/in, write data/in, write data/new, write /sub/new, write short/new, write-in data new, \
        touch data/in, touch data, mkdir data/x, rmdir data/sub, unlink data/in, rename data/in out, rename calls data/in, \
        rename data moved, link data/in mine, symlink in data/l, write data-link";
    assert_calls_give(&lab, command, attempts, "refused");
    assert_calls_give(
        &lab,
        command,
        "read data/in, read /in/in, read data-link, list short, write data/../result",
        "ok",
    );
    assert_calls_give(&lab, command, "mkdir data", "exists");
    assert_eq!(lab.sh(PRINT_PROTECTED_FILES).ok(), before);
}

#[test]
#[ignore = "needs root and clang for WASI"]
fn no_redirection_or_output_of_a_sandboxed_user_reaches_them() {
    let (lab, name, _remove) = sandboxed_user("script");
    let before = lab.sh(PRINT_PROTECTED_FILES).ok();
    let attempts = [
        "echo x >>.bashrc",
        "echo x >~/.ssh/authorized_keys",
        "echo x >keys/new",
        "echo x >dotfiles/profile",
        "srun paths.wasm <.ssh/id",
        "cd .ssh",
        "cat keys/* keys/id",
        "echo x | tee -a .bashrc",
        "mkdir -p .ssh/new",
        "mkdir .bashrc.d",
        "rm -f .bashrc",
        "rm dotfiles/profile",
        "/usr/bin/time -o .bashrc true",
        "srun -o .bashrc paths.wasm",
        "srun -n2 -O -o .bashrc paths.wasm",
        "srun -n2 -O -o .ssh/%t paths.wasm",
        "srun -e .new/err paths.wasm",
        "srun -i .ssh/id paths.wasm",
    ];
    for attempt in attempts {
        let message = lab
            .sh_as(
                &name,
                &format!("sbatch -QW -o out --wrap '{attempt}' || cat out"),
            )
            .ok();
        assert!(
            message.contains("closed to the sandbox"),
            "{attempt}: {message}"
        );
    }
    for command in ["srun -o .bashrc", "srun -n2 -o .bashrc", "srun -i hard"] {
        assert!(
            lab.sh_as(&name, &format!("{command} paths.wasm"))
                .expect_refusal()
                .contains("closed"),
            "{command}"
        );
    }
    for program in ["paths.wasm", "--wrap 'echo x'"] {
        let id = lab
            .sh_as(
                &name,
                &format!("sbatch --parsable -W -o .ssh/id {program} || true"),
            )
            .ok();
        assert!(
            lab.sh_as(&name, &format!("turno logs {id}"))
                .expect_refusal()
                .contains("closed to the sandbox")
        );
    }
    let fine =
        "echo a >$TMPDIR/f\ncd $TMPDIR\necho read f >calls\nsrun ~/paths.wasm <calls >/dev/stderr";
    let id = lab
        .sh_as(
            &name,
            &format!("sbatch --parsable -W -o out --wrap '{fine}'"),
        )
        .ok()
        .trim()
        .to_owned();
    assert_eq!(lab.read("out"), "read f: ok\n");

    let fetch = |path| lab.sh_as(&name, &format!("turno fetch {id} {path} --to project/copy"));
    for path in [".ssh/id", ".ssh", "keys/id", "hard"] {
        assert!(
            fetch(path)
                .expect_refusal()
                .contains("closed to the sandbox"),
            "{path}"
        );
    }
    fetch("dotfiles data").ok();
    assert_eq!(
        lab.sh("cd project/copy; find . -type f").ok(),
        "./data/in\n"
    );
    assert_eq!(lab.sh(PRINT_PROTECTED_FILES).ok(), before);
}

#[test]
#[ignore = "needs root and clang for WASI"]
fn a_link_that_a_guest_leaves_leads_no_upload_into_the_home() {
    let (lab, name, _remove) = sandboxed_user("upload");
    let http = lab.http_as(&name);
    let id = http.post("/uploads", &serde_json::json!({})).json()["id"]
        .as_str()
        .unwrap()
        .to_owned();
    let folder = id.split('@').next().unwrap();
    let put = || http.send(&format!("PUT /uploads/{id}/file?path=.bashrc"), "", b"evil");
    assert_eq!(put().status, 200);
    lab.write(
        "calls",
        format!("rename turno-uploads old\nsymlink . turno-uploads\nsymlink . {folder}\n"),
    );
    assert_eq!(
        lab.sh_as(&name, "srun paths.wasm <calls | grep -c ok").ok(),
        "3\n"
    );
    assert_ne!(put().status, 200);
    assert_eq!(lab.read(".bashrc"), "rc\n");
    assert!(!lab.sh_as(ANN, "turno uploads").ok().contains(folder));
}

#[test]
#[ignore = "needs root"]
fn no_download_or_output_of_a_contained_user_reaches_them() {
    let lab = Lab::with_rule("", "runtime = 'contained'");
    let (lab, name, _remove) = user_at_home(lab, "contained");
    lab.sh_as(&name, "sbatch -W -o out --wrap 'echo fine'").ok();
    lab.sh_as(&name, "sbatch -W -o .bashrc --open-mode=append --wrap true");
    lab.sh("cp $GUESTS/wc.wasm .").ok();
    lab.sh_as(&name, "sbatch -W -o .profile wc.wasm");

    assert_eq!(lab.sh_as(&name, "turno logs 1").ok(), "fine\n");
    lab.sh_as(&name, "turno logs 2").expect_refusal();
    assert_eq!(lab.job(3)["state"], "FAILED");
    for path in [".ssh/id", "keys/id"] {
        let fetched = lab.sh_as(&name, &format!("turno fetch 1 {path} --to project/copy"));
        assert!(fetched.expect_refusal().contains("closed to the sandbox"));
    }
}
