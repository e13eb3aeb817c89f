//! The user's two keys for `turno ssh`: one for the client, and one that each job's server is sent.
//!
//! They only satisfy OpenSSH. Neither opens anything without the user's access to turno.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};
use turno_client::remote::SavedLogin;

use super::cannot_run;

/// The name under which `ssh` looks up the server's key, whatever the job.
pub const HOST_KEY_ALIAS: &str = "turno-job";

const CLIENT_KEY: &str = "client_key";
const HOST_KEY: &str = "host_key";
const KNOWN_HOSTS: &str = "known_hosts";

/// The directory that holds the keys.
pub struct Keys {
    directory: PathBuf,
}

impl Keys {
    /// Returns the keys beside the saved login, and creates them on first use.
    pub fn find_or_create() -> anyhow::Result<Self> {
        let directory = std::path::absolute(SavedLogin::file()?.with_file_name("ssh"))?;
        if !directory.join(KNOWN_HOSTS).exists() {
            create(&directory)?;
        }
        Ok(Self { directory })
    }

    /// Returns the value of `XDG_CONFIG_HOME` that leads to these keys.
    pub fn config_home(&self) -> &Path {
        let mut ancestors = self.directory.ancestors();
        ancestors.nth(2).expect("the keys are in turno/ssh")
    }

    pub fn client_key_path(&self) -> PathBuf {
        self.directory.join(CLIENT_KEY)
    }

    pub fn known_hosts_path(&self) -> PathBuf {
        self.directory.join(KNOWN_HOSTS)
    }

    pub fn public_client_key(&self) -> anyhow::Result<Vec<u8>> {
        self.read(&format!("{CLIENT_KEY}.pub"))
    }

    pub fn private_host_key(&self) -> anyhow::Result<Vec<u8>> {
        self.read(HOST_KEY)
    }

    fn read(&self, name: &str) -> anyhow::Result<Vec<u8>> {
        fs::read(self.directory.join(name)).with_context(|| incomplete(&self.directory))
    }
}

fn incomplete(directory: &Path) -> String {
    format!(
        "cannot read the keys in {}; remove that directory, and turno makes new ones",
        directory.display()
    )
}

/// Creates the directory with all its files at once, so that two commands end up with the same keys.
fn create(directory: &Path) -> anyhow::Result<()> {
    let parent = directory.parent().expect("the keys are in turno/ssh");
    let cannot_write = || format!("cannot write the keys to {}", directory.display());
    turno_sys::create_directory(parent, 0o700)?;
    let staged = tempfile::Builder::new()
        .permissions(fs::Permissions::from_mode(0o700))
        .tempdir_in(parent)
        .with_context(cannot_write)?;
    generate(&staged.path().join(CLIENT_KEY))?;
    let host_key = generate(&staged.path().join(HOST_KEY))?;
    let known_host = format!("{HOST_KEY_ALIAS} {host_key}");
    fs::write(staged.path().join(KNOWN_HOSTS), known_host).with_context(cannot_write)?;

    match fs::rename(staged.path(), directory) {
        Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => {
            ensure!(directory.join(KNOWN_HOSTS).exists(), incomplete(directory));
            Ok(())
        }
        renamed => renamed.with_context(cannot_write),
    }
}

/// Writes a new pair of keys to `path` and `path.pub`, and returns the public one.
fn generate(path: &Path) -> anyhow::Result<String> {
    let output = Command::new("ssh-keygen")
        .args(["-q", "-t", "ed25519", "-N", "", "-C", "turno", "-f"])
        .arg(path)
        .stdin(Stdio::null())
        .output()
        .map_err(|error| cannot_run("ssh-keygen", error))?;
    ensure!(
        output.status.success(),
        "ssh-keygen has failed: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(fs::read_to_string(path.with_extension("pub"))?)
}
