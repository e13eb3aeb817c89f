//! Builds a layer entry by entry. Nothing is checked, so a layer can also be a bad one.

use tar::{EntryType, Header};

/// The mtime of every entry.
pub const MODIFIED_S: u64 = 1_700_000_000;

/// A tar archive that is being built.
pub struct Layer(tar::Builder<Vec<u8>>);

impl Default for Layer {
    fn default() -> Self {
        Self::new()
    }
}

impl Layer {
    pub fn new() -> Self {
        Self(tar::Builder::new(Vec::new()))
    }

    pub fn file(self, path: &str, content: impl AsRef<[u8]>) -> Self {
        self.file_with_mode(path, 0o644, content)
    }

    pub fn file_with_mode(self, path: &str, mode: u32, content: impl AsRef<[u8]>) -> Self {
        self.entry(EntryType::Regular, path, mode, "", content.as_ref())
    }

    /// Adds a file that cannot be compressed. Its content depends only on its path and size.
    pub fn noise(self, path: &str, size: usize) -> Self {
        let mut state = path.bytes().fold(1, |sum, byte| sum + u64::from(byte));
        let content = std::iter::repeat_with(|| {
            state ^= state << 13;
            state ^= state >> 7;
            state ^= state << 17;
            state as u8
        });
        self.file(path, content.take(size).collect::<Vec<_>>())
    }

    pub fn directory(self, path: &str) -> Self {
        self.entry(EntryType::Directory, path, 0o755, "", b"")
    }

    pub fn symlink(self, path: &str, target: &str) -> Self {
        self.entry(EntryType::Symlink, path, 0o777, target, b"")
    }

    pub fn hard_link(self, path: &str, target: &str) -> Self {
        self.entry(EntryType::Link, path, 0o644, target, b"")
    }

    pub fn device(self, path: &str) -> Self {
        self.entry(EntryType::Char, path, 0o666, "", b"")
    }

    /// Adds an entry. The path and the link's target can have 100 bytes each.
    pub fn entry(
        mut self,
        kind: EntryType,
        path: &str,
        mode: u32,
        target: &str,
        content: &[u8],
    ) -> Self {
        let mut header = Header::new_gnu();
        let fields = header.as_old_mut();
        fields.name[..path.len()].copy_from_slice(path.as_bytes());
        fields.linkname[..target.len()].copy_from_slice(target.as_bytes());
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(MODIFIED_S);
        header.set_size(content.len() as u64);
        header.set_cksum();
        self.0.append(&header, content).unwrap();
        self
    }

    /// Returns the uncompressed archive.
    pub fn tar(self) -> Vec<u8> {
        self.0.into_inner().unwrap()
    }
}
