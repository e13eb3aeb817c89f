//! The names of container images: references to a registry, paths of archives, and digests.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::macros::serde_as_text;

/// The registry of a reference that names none.
pub const DOCKER_HUB: &str = "docker.io";

/// The longest name of an image, in bytes.
pub const IMAGE_NAME_BYTES_MAX: usize = 1024;

const DOCKER_HUB_ALIASES: [&str; 2] = ["index.docker.io", "registry-1.docker.io"];
const ARCHIVE_PREFIXES: [&str; 3] = ["/", "./", "../"];
const ARCHIVE_SUFFIXES: [&str; 4] = [".tar", ".tar.gz", ".tgz", ".oci"];
const TAG_BYTES_MAX: usize = 128;

/// An image, as `--container-image` names it.
///
/// It is displayed in its full form, which parses to the same value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ImageName {
    Registry(Reference),
    /// The path of an OCI archive, or of one that `docker save` wrote.
    Archive(PathBuf),
}

/// An image in a registry. It has a tag, a digest or both.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reference {
    /// The account at the registry, which chooses among the user's credentials.
    pub login: Option<String>,
    /// The registry's host in lower case, with its port if one was given.
    pub registry: String,
    pub repository: String,
    pub tag: Option<String>,
    /// The digest decides which image is meant, if there is also a tag.
    pub digest: Option<ImageDigest>,
}

/// The SHA-256 digest of an image's manifest, configuration or layer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ImageDigest(pub [u8; 32]);

/// The error for a text that names no image. It never repeats the text, which may hold a password.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ParseImageError {
    #[error(
        "that is not the name of an image; write it like ubuntu:24.04, \
         nvcr.io#nvidia/pytorch:24.01-py3 or ./image.tar"
    )]
    Malformed,
    #[error("an image's digest is sha256: and 64 hexadecimal digits in lower case")]
    Digest,
    #[error("an image's name cannot hold a password; put it in ~/.docker/config.json")]
    Password,
    #[error(
        "turno cannot run a .sqsh file; name the image that it was imported from, or an OCI archive"
    )]
    Squashfs,
    #[error(
        "turno cannot run a .sif file; call apptainer in the job, or name the image that it was \
         built from"
    )]
    Sif,
}

impl ImageName {
    /// Returns the registry's host, with its port if one was given, or `None` for an archive.
    pub fn registry(&self) -> Option<&str> {
        match self {
            Self::Registry(reference) => Some(&reference.registry),
            Self::Archive(_) => None,
        }
    }

    /// Returns the name with an archive's relative path resolved against a directory.
    pub fn resolved_in(self, directory: &Path) -> Self {
        match self {
            Self::Archive(path) => Self::Archive(directory.join(path).components().collect()),
            Self::Registry(_) => self,
        }
    }
}

impl FromStr for ImageName {
    type Err = ParseImageError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.len() > IMAGE_NAME_BYTES_MAX || text.contains(char::is_control) {
            return Err(ParseImageError::Malformed);
        }
        if let Some(reference) = text.strip_prefix("docker://") {
            return reference.parse().map(Self::Registry);
        }
        if text.ends_with(".sqsh") || text.ends_with(".squashfs") {
            return Err(ParseImageError::Squashfs);
        }
        if text.ends_with(".sif") {
            return Err(ParseImageError::Sif);
        }

        let explicit_path = text
            .strip_prefix("oci-archive:")
            .or_else(|| text.strip_prefix("docker-archive:"));
        let path = match explicit_path {
            Some("") => return Err(ParseImageError::Malformed),
            Some(path) => path,
            None if text.contains("://") => return Err(ParseImageError::Malformed),
            None if has_archive_prefix(text) || has_archive_suffix(text) => text,
            None => return text.parse().map(Self::Registry),
        };
        if has_archive_prefix(path) {
            return Ok(Self::Archive(path.into()));
        }
        Ok(Self::Archive(Path::new(".").join(path)))
    }
}

impl fmt::Display for ImageName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Registry(reference) => {
                let text = reference.to_string();
                if has_archive_suffix(&text) || text.parse::<Self>().is_err() {
                    // Its tag ends like the name of a file.
                    f.write_str("docker://")?;
                }
                f.write_str(&text)
            }
            Self::Archive(path) => path.display().fmt(f),
        }
    }
}

impl FromStr for Reference {
    type Err = ParseImageError;

    /// Parses `[LOGIN@][REGISTRY#|REGISTRY/]REPOSITORY[:TAG][@DIGEST]`.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (rest, digest) = match text.rsplit_once('@') {
            Some((rest, digest)) if is_meant_as_digest(digest) => (rest, Some(digest.parse()?)),
            _ => (text, None),
        };
        let (login, rest) = match rest.rsplit_once('@') {
            Some((login, rest)) => (Some(checked_login(login)?), rest),
            None => (None, rest),
        };
        let (registry, rest) = split_registry(rest);
        let (repository, tag) = match rest.split_once(':') {
            Some((repository, tag)) => (repository, Some(tag)),
            None if digest.is_none() => (rest, Some("latest")),
            None => (rest, None),
        };
        if !is_host(registry) || !is_repository(repository) || !tag.is_none_or(is_tag) {
            return Err(ParseImageError::Malformed);
        }

        let registry = canonical_registry(registry);
        let mut repository = repository.to_owned();
        if registry == DOCKER_HUB && !repository.contains('/') {
            repository.insert_str(0, "library/");
        }
        Ok(Self {
            login,
            registry,
            repository,
            tag: tag.map(str::to_owned),
            digest,
        })
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(login) = &self.login {
            write!(f, "{login}@")?;
        }
        let needs_hash = self.login.is_some() || !looks_like_host(&self.registry);
        let separator = if needs_hash { '#' } else { '/' };
        write!(f, "{}{separator}{}", self.registry, self.repository)?;
        if let Some(tag) = &self.tag {
            write!(f, ":{tag}")?;
        }
        if let Some(digest) = &self.digest {
            write!(f, "@{digest}")?;
        }
        Ok(())
    }
}

impl ImageDigest {
    /// Returns the digest's 64 hexadecimal digits.
    pub fn hex(&self) -> String {
        self.0.iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

impl FromStr for ImageDigest {
    type Err = ParseImageError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_digit = |byte: u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
        let digits = text
            .strip_prefix("sha256:")
            .filter(|digits| digits.len() == 64 && digits.bytes().all(is_digit))
            .ok_or(ParseImageError::Digest)?;

        let mut bytes = [0; 32];
        for (index, byte) in bytes.iter_mut().enumerate() {
            let pair = &digits[2 * index..2 * index + 2];
            *byte = u8::from_str_radix(pair, 16).map_err(|_| ParseImageError::Digest)?;
        }
        Ok(Self(bytes))
    }
}

impl fmt::Display for ImageDigest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "sha256:{}", self.hex())
    }
}

impl fmt::Debug for ImageDigest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
serde_as_text!(ImageDigest);

/// Returns the name by which turno knows a registry: in lower case, and `docker.io` for each of
/// Docker Hub's hosts.
pub fn canonical_registry(host: &str) -> String {
    let host = host.to_ascii_lowercase();
    if DOCKER_HUB_ALIASES.contains(&host.as_str()) {
        return DOCKER_HUB.to_owned();
    }
    host
}

fn has_archive_prefix(text: &str) -> bool {
    ARCHIVE_PREFIXES.iter().any(|start| text.starts_with(start))
}

fn has_archive_suffix(text: &str) -> bool {
    ARCHIVE_SUFFIXES.iter().any(|end| text.ends_with(end))
}

fn is_meant_as_digest(text: &str) -> bool {
    text.starts_with("sha256:") || text.starts_with("sha512:")
}

fn checked_login(login: &str) -> Result<String, ParseImageError> {
    if login.contains(':') {
        return Err(ParseImageError::Password);
    }
    let is_allowed = |c: char| c.is_ascii_graphic() && c != '/' && c != '#';
    if login.is_empty() || !login.chars().all(is_allowed) {
        return Err(ParseImageError::Malformed);
    }
    Ok(login.to_owned())
}

/// Splits the registry's host from what follows it.
fn split_registry(text: &str) -> (&str, &str) {
    if let Some(parts) = text.split_once('#') {
        return parts;
    }
    match text.split_once('/') {
        Some((first, rest)) if looks_like_host(first) => (first, rest),
        _ => (DOCKER_HUB, text),
    }
}

/// Returns whether the first part of a path is a host, and not an account at Docker Hub.
fn looks_like_host(text: &str) -> bool {
    text.contains(['.', ':']) || text == "localhost"
}

/// Returns whether a text is a host name or an address, with an optional port.
fn is_host(text: &str) -> bool {
    let host = match text.rsplit_once(':') {
        Some((host, port)) if !text.ends_with(']') => {
            if port.starts_with(['+', '0']) || port.parse::<u16>().is_err() {
                return false;
            }
            host
        }
        _ => text,
    };
    if let Some(address) = host.strip_prefix('[').and_then(|h| h.strip_suffix(']')) {
        return address.parse::<std::net::Ipv6Addr>().is_ok();
    }
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '-';
    host.split('.')
        .all(|label| !label.is_empty() && label.chars().all(is_allowed))
}

fn is_repository(text: &str) -> bool {
    let is_letter_or_digit = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.split('/').all(|part| {
        part.starts_with(is_letter_or_digit)
            && part.ends_with(is_letter_or_digit)
            && part
                .chars()
                .all(|c| is_letter_or_digit(c) || "._-".contains(c))
    })
}

fn is_tag(text: &str) -> bool {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    text.len() <= TAG_BYTES_MAX
        && text.starts_with(is_word)
        && text.chars().all(|c| is_word(c) || ".-".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    const DIGEST: &str = "sha256:00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff";

    #[test]
    fn names_are_shown_in_a_full_form_that_parses_to_the_same_image() {
        let cases = [
            ("ubuntu", "docker.io/library/ubuntu:latest"),
            ("ubuntu:22.04", "docker.io/library/ubuntu:22.04"),
            ("docker://rocker/r-ver:4", "docker.io/rocker/r-ver:4"),
            ("registry-1.docker.io#r", "docker.io/library/r:latest"),
            ("nvcr.io#nvidia/cuda:12.3", "nvcr.io/nvidia/cuda:12.3"),
            ("NVCR.io/nvidia/cuda:12.3", "nvcr.io/nvidia/cuda:12.3"),
            ("$oauthtoken@nvcr.io#a/b", "$oauthtoken@nvcr.io#a/b:latest"),
            ("a@lab.edu@ghcr.io#a/b:1", "a@lab.edu@ghcr.io#a/b:1"),
            ("localhost:5000/x", "localhost:5000/x:latest"),
            ("[::1]:5000/x", "[::1]:5000/x:latest"),
            ("harbor#lab/x", "harbor#lab/x:latest"),
            ("x@DIGEST", "docker.io/library/x@DIGEST"),
            ("x:1@DIGEST", "docker.io/library/x:1@DIGEST"),
            ("docker://a.io/x:1.oci", "docker://a.io/x:1.oci"),
            ("docker://a.io/x:1.sif", "docker://a.io/x:1.sif"),
            ("/data/image", "/data/image"),
            ("../image", "../image"),
            ("images/a.tar.gz", "./images/a.tar.gz"),
            ("oci-archive:image", "./image"),
        ];
        for (written, full) in cases {
            let name: ImageName = written.replace("DIGEST", DIGEST).parse().unwrap();
            assert_eq!(name.to_string(), full.replace("DIGEST", DIGEST));
            assert_eq!(name.to_string().parse(), Ok(name));
        }
    }

    #[test]
    fn what_names_no_image_is_refused() {
        let cases = [
            ("", ParseImageError::Malformed),
            ("Ubuntu", ParseImageError::Malformed),
            ("ubuntu:", ParseImageError::Malformed),
            ("a.io/x/../y", ParseImageError::Malformed),
            ("a.io:port/x", ParseImageError::Malformed),
            ("a.io/b#x", ParseImageError::Malformed),
            ("dockerd://ubuntu", ParseImageError::Malformed),
            ("x@sha256:12", ParseImageError::Digest),
            ("ana:secret@a.io#x", ParseImageError::Password),
            ("./ubuntu.sqsh", ParseImageError::Squashfs),
            ("ubuntu.sif", ParseImageError::Sif),
        ];
        for (written, error) in cases {
            assert_eq!(written.parse::<ImageName>(), Err(error), "{written}");
        }
    }

    #[test]
    fn only_a_reference_has_a_registry() {
        let reference: ImageName = "ana@nvcr.io#x".parse().unwrap();
        assert_eq!(reference.registry(), Some("nvcr.io"));

        let archive: ImageName = "x.tar".parse().unwrap();
        assert_eq!(archive.registry(), None);
        let absolute = archive.resolved_in(Path::new("/home/ana"));
        assert_eq!(absolute.to_string(), "/home/ana/x.tar");
    }
}
