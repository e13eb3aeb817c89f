//! Reads the policy from its directory.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use turno_model::config::Config;
use turno_model::limits::POLICY_FILE_BYTES_MAX;
use turno_model::policy::{Policy, PolicyFiles};
use turno_model::text;
use turno_policy::file;

/// Why the policy's directory holds no usable policy.
#[derive(Debug, thiserror::Error)]
pub enum PolicyFileError {
    #[error("cannot read the policy's folder {}", .0.display())]
    Directory(PathBuf, #[source] io::Error),
    #[error("cannot read {}", .0.display())]
    Read(PathBuf, #[source] io::Error),
    #[error("{} is no file", .0.display())]
    NotAFile(PathBuf),
    #[error("{} is over the limit of {}", .0.display(), text::size(POLICY_FILE_BYTES_MAX))]
    TooLarge(PathBuf),
    /// A file is not text. `cause` begins with the number of the line.
    #[error("{}:{cause}", path.display())]
    Encoding { path: PathBuf, cause: String },
    /// The policy has a mistake. `cause` begins with the name of the file.
    #[error("{}", directory.join(cause).display())]
    Invalid { directory: PathBuf, cause: String },
}

/// Reads the configured policy, or else returns the built-in open one.
pub fn read_configured_policy(config: &Config) -> Result<(PolicyFiles, Policy), PolicyFileError> {
    if let Some(directory) = &config.policy {
        return read_policy_directory(directory);
    }
    let files = file::default_policy_files();
    let policy = file::parse(&files).map_err(|cause| PolicyFileError::Invalid {
        directory: PathBuf::new(),
        cause: cause.to_string(),
    })?;
    Ok((files, policy))
}

/// Reads and parses the policy in a directory. An error names the file and the line.
pub fn read_policy_directory(directory: &Path) -> Result<(PolicyFiles, Policy), PolicyFileError> {
    let directory = if directory.ends_with(file::MAIN_FILE) {
        directory.parent().unwrap_or(directory)
    } else {
        directory
    };
    let unreadable = |error| PolicyFileError::Directory(directory.to_owned(), error);
    let mut files = PolicyFiles::new();
    for entry in Path::new(".")
        .join(directory)
        .read_dir()
        .map_err(unreadable)?
    {
        let entry = entry.map_err(unreadable)?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name == file::MAIN_FILE || file::language_of(&name).is_some() {
            let source = read_file(directory.join(&name), name == file::MAIN_FILE)?;
            files.insert(name, source);
        }
    }
    let policy = file::parse(&files).map_err(|cause| PolicyFileError::Invalid {
        directory: directory.to_owned(),
        cause: cause.to_string(),
    })?;
    Ok((files, policy))
}

fn read_file(path: PathBuf, is_main_file: bool) -> Result<String, PolicyFileError> {
    if !path.is_file() {
        return Err(PolicyFileError::NotAFile(path));
    }
    let mut bytes = Vec::new();
    let read = std::fs::File::open(&path).and_then(|file| {
        file.take(POLICY_FILE_BYTES_MAX as u64 + 1)
            .read_to_end(&mut bytes)
    });
    if let Err(error) = read {
        return Err(PolicyFileError::Read(path, error));
    }
    if bytes.len() > POLICY_FILE_BYTES_MAX {
        return Err(PolicyFileError::TooLarge(path));
    }
    let decoded = if is_main_file {
        text::decode_toml(&bytes)
    } else {
        text::decode_strict(&bytes)
    };
    decoded.map_err(|cause| PolicyFileError::Encoding {
        path,
        cause: cause.to_string(),
    })
}
