//! Keeps turno's entry in `~/.ssh/config`, and leaves the rest of that file as it is.

use std::fs;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use nix::unistd::{AccessFlags, access};
use turno_sys::accounts;

use super::settings::{BEGIN_MARKER, END_MARKER};

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// Returns the path of the user's file.
pub fn path() -> anyhow::Result<PathBuf> {
    let home = std::env::home_dir().context("cannot find your home directory; set HOME")?;
    Ok(home.join(".ssh/config"))
}

/// Adds the entry to the file, or replaces an earlier one. Returns whether the file has changed.
pub fn install(path: &Path, entry: &str) -> anyhow::Result<bool> {
    let old = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            create(path, entry)?;
            return Ok(true);
        }
        read => read?,
    };
    let new = with_entry(&old, entry)?;
    if new == old {
        return Ok(false);
    }

    // A link to a repository of dotfiles stays a link.
    let target = path.canonicalize()?;
    access(&target, AccessFlags::W_OK).context("it is read-only")?;
    let metadata = target.metadata()?;
    ensure!(metadata.is_file(), "it is not a regular file");
    if metadata.nlink() > 1 || metadata.uid() != accounts::own_uid().0 {
        // A new file would lose the other names, or the owner.
        let mut file = fs::File::options().write(true).open(&target)?;
        file.write_all(&new)?;
        file.set_len(new.len() as u64)?;
    } else {
        turno_sys::replace_file(&target, &new, metadata.mode() & 0o777)?;
    }
    Ok(true)
}

/// Creates the file with the permissions that `ssh` requires. A link may be there already.
fn create(path: &Path, entry: &str) -> anyhow::Result<()> {
    if let Some(directory) = path.parent() {
        let mut builder = fs::DirBuilder::new();
        builder.recursive(true).mode(0o700).create(directory)?;
    }
    let mut options = fs::File::options();
    let mut file = options.append(true).create(true).mode(0o600).open(path)?;
    Ok(file.write_all(entry.as_bytes())?)
}

/// Returns a file's content with the entry. A new entry comes first, because `ssh` takes the first
/// value of each setting.
fn with_entry(content: &[u8], entry: &str) -> anyhow::Result<Vec<u8>> {
    ensure!(
        !content.contains(&0),
        "it is not plain text; save it as UTF-8"
    );
    // `ssh` refuses a file that has the mark.
    let content = content.strip_prefix(BYTE_ORDER_MARK).unwrap_or(content);
    let lines: Vec<_> = content.split_inclusive(|&byte| byte == b'\n').collect();
    let has_crlf = lines.first().is_some_and(|line| line.ends_with(b"\r\n"));
    let line_end = if has_crlf { "\r\n" } else { "\n" };
    let entry = entry.replace('\n', line_end);

    let positions = |marker: &str| -> Vec<usize> {
        let is_marker = |index: &usize| lines[*index].trim_ascii() == marker.as_bytes();
        (0..lines.len()).filter(is_marker).collect()
    };
    match (&positions(BEGIN_MARKER)[..], &positions(END_MARKER)[..]) {
        ([], []) if content.is_empty() => Ok(entry.into_bytes()),
        ([], []) => Ok([entry.as_bytes(), line_end.as_bytes(), content].concat()),
        (&[begin], &[end]) if begin < end => {
            let before = lines[..begin].concat();
            let after = lines[end + 1..].concat();
            Ok([before, entry.into_bytes(), after].concat())
        }
        _ => bail!(
            "it must have one line `{BEGIN_MARKER}` and then one line `{END_MARKER}`, or neither"
        ),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    fn entry(user: &str) -> String {
        format!("{BEGIN_MARKER}\nHost *.turno\n    User {user}\nHost *\n{END_MARKER}\n")
    }

    #[test]
    fn the_entry_comes_first_and_the_other_bytes_stay() {
        let latin1 = b"# Jos\xe9\nHost *\n  User jose";
        let updated = with_entry(latin1, &entry("ann")).unwrap();
        assert_eq!(updated, [entry("ann").as_bytes(), b"\n", latin1].concat());
        assert_eq!(with_entry(&updated, &entry("ann")).unwrap(), updated);
    }

    #[test]
    fn a_file_from_windows_keeps_its_line_ends() {
        let updated = with_entry(b"\xef\xbb\xbfHost a\r\n", &entry("ann")).unwrap();
        let expected = format!("{}\nHost a\n", entry("ann")).replace('\n', "\r\n");
        assert_eq!(updated, expected.as_bytes());
        assert_eq!(with_entry(&updated, &entry("ann")).unwrap(), updated);
    }

    #[test]
    fn an_entry_is_replaced_where_the_user_has_put_it() {
        let file = |user| format!("Host a\n{}Host b\n", entry(user)).into_bytes();
        let updated = with_entry(&file("ann"), &entry("bob")).unwrap();
        assert_eq!(updated, file("bob"));
    }

    #[test]
    fn a_file_that_could_be_damaged_is_refused() {
        for content in [
            format!("{BEGIN_MARKER}\nHost mine\n"),
            format!("{END_MARKER}\nHost mine\n{BEGIN_MARKER}\n"),
            format!("{BEGIN_MARKER}\nHost mine\n{}", entry("ann")),
            "H\0o\0s\0t\0".to_owned(),
        ] {
            let updated = with_entry(content.as_bytes(), &entry("ann"));
            assert!(updated.is_err(), "{content}");
        }
    }

    #[test]
    fn links_and_permissions_stay() {
        let directory = tempfile::tempdir().unwrap();
        let path = |name: &str| directory.path().join(name);
        let mode = |name| path(name).metadata().unwrap().mode() & 0o777;
        assert!(install(&path(".ssh/config"), &entry("ann")).unwrap());
        assert_eq!([mode(".ssh"), mode(".ssh/config")], [0o700, 0o600]);

        symlink("dotfile", path("link")).unwrap();
        assert!(install(&path("link"), &entry("ann")).unwrap());
        fs::set_permissions(path("dotfile"), fs::Permissions::from_mode(0o640)).unwrap();
        assert!(install(&path("link"), &entry("barbara")).unwrap());
        assert!(path("link").is_symlink());
        assert_eq!(mode("dotfile"), 0o640);

        fs::hard_link(path("dotfile"), path("other")).unwrap();
        assert!(install(&path("link"), &entry("bob")).unwrap());
        assert_eq!(fs::read_to_string(path("other")).unwrap(), entry("bob"));
        assert!(!install(&path("link"), &entry("bob")).unwrap());
    }
}
