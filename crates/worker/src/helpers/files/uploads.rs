//! Creates, lists, fills, copies and removes a user's uploads.
//!
//! Beside each upload is its *input list*, a hidden file with the paths that were uploaded, each
//! followed by a zero byte. It tells the inputs from the files that jobs have added.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::DirBuilder;
use std::io;
use std::io::{Cursor, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, DirBuilderExt as _, MetadataExt, OpenOptions};
use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;
use turno_model::bytes::ByteString;
use turno_model::files::{
    DiskAmount, FileError, FileReply, StoredUpload, UploadBody, UploadOperation, is_upload_name,
};
use turno_model::limits::{UPLOAD_BYTES_MAX, UPLOAD_FILES_MAX, UPLOADS_PER_USER_MAX};
use turno_model::link::FilePiece;
use turno_sys::archive::{
    OnConflict, Tree, TreeEntry, Unpacker, checked_relative_path, io_file_error,
};
use turno_sys::files::TaskFiles;
use turno_sys::frame::Decoder;
use turno_sys::identity::UnixIdentity;
use turno_sys::path_guard;

/// Reads the bytes of an upload. It ends only where the head says so, and any other end is an
/// error.
pub struct UploadReader {
    decoder: Decoder,
    /// The piece that is being read. `None` after the end.
    piece: Option<Cursor<Vec<u8>>>,
}

impl UploadReader {
    pub fn new(decoder: Decoder) -> Self {
        Self {
            decoder,
            piece: Some(Cursor::default()),
        }
    }
}

impl Read for UploadReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if buffer.is_empty() {
            return Ok(0);
        }
        while let Some(piece) = &mut self.piece {
            if let count @ 1.. = piece.read(buffer)? {
                return Ok(count);
            }
            self.piece = match self.decoder.receive(io::stdin()) {
                Ok(FilePiece::Data(bytes)) => Some(Cursor::new(bytes.0)),
                Ok(FilePiece::End) => None,
                _ => return Err(io::Error::other("the connection broke")),
            };
        }
        Ok(0)
    }
}

/// The directory that holds a user's uploads.
pub struct Uploads {
    directory: PathBuf,
    files: TaskFiles,
}

impl Uploads {
    /// Locates the user's uploads.
    ///
    /// A guest may have replaced the directory, or an upload in it, with a link. So the sandbox's
    /// rules apply, unless the site itself has chosen a hidden directory.
    pub fn new(identity: &UnixIdentity, pattern: &Path) -> Self {
        let is_guarded = !pattern.iter().any(path_guard::is_hidden);
        Self {
            directory: identity.expand_path(pattern),
            files: TaskFiles::new(&[], is_guarded, &[&identity.home]),
        }
    }

    /// Carries out one operation. `written` is set even if an upload fails half way.
    pub fn execute(
        &self,
        operation: UploadOperation,
        body: UploadReader,
        written: &mut DiskAmount,
    ) -> Result<FileReply, FileError> {
        match operation {
            UploadOperation::Create(name) => {
                self.create(&name)?;
                self.add_to_input_list(&name, &[])?;
                Ok(FileReply::Folder(self.path(&name)))
            }
            UploadOperation::Find(name) => {
                self.open(&name)?;
                Ok(FileReply::Folder(self.path(&name)))
            }
            UploadOperation::List => {
                let mut uploads = Vec::new();
                for name in self.names()? {
                    if let Ok(upload) = self.open(&name) {
                        uploads.push(StoredUpload {
                            folder: self.path(&name),
                            id: name,
                            holds: size_of_tree(&Tree::new(upload)),
                            job: None,
                        });
                    }
                }
                Ok(FileReply::Uploads(uploads))
            }
            UploadOperation::Remove(name) => {
                self.open(&name)?;
                self.open_root()?
                    .remove_dir_all(&name)
                    .map_err(|e| io_file_error("delete all of", self.path(&name).path(), e))?;
                _ = self.open_root()?.remove_file(input_list_name(&name));
                Ok(FileReply::Done(*written))
            }
            UploadOperation::Put(
                name,
                UploadBody {
                    path,
                    bytes,
                    quota_left: room,
                },
            ) => self.fill(&name, room, written, |unpacker| match path {
                Some(path) => {
                    unpacker.write_file(&checked_relative_path(&path)?, body, bytes, 0o666, None)
                }
                None => unpacker.unpack_archive(body),
            }),
            UploadOperation::CopyInputs {
                from,
                to,
                quota_left,
            } => self.fill(&to, quota_left, written, |unpacker| {
                self.copy_inputs(&from, &to, unpacker)
            }),
        }
    }

    /// Has `write` add inputs to an upload, within its limits and `room`.
    fn fill(
        &self,
        name: &str,
        room: DiskAmount,
        written: &mut DiskAmount,
        write: impl FnOnce(&mut Unpacker) -> Result<(), FileError>,
    ) -> Result<FileReply, FileError> {
        let upload = Tree::new(self.open(name)?);
        let limit = DiskAmount {
            bytes: UPLOAD_BYTES_MAX,
            files: UPLOAD_FILES_MAX,
        };
        let available = limit.minus(size_of_tree(&upload)).min_each(room);

        let mut unpacker = Unpacker::new(upload.root, available, OnConflict::Replace);
        let result = write(&mut unpacker);
        *written = unpacker.written;
        let listed = self.add_to_input_list(name, &unpacker.paths);
        result.and(listed)?;
        Ok(FileReply::Done(*written))
    }

    /// Copies the inputs of the upload `from` that the upload `to` lacks. Without an input list,
    /// everything counts as an input.
    fn copy_inputs(&self, from: &str, to: &str, unpacker: &mut Unpacker) -> Result<(), FileError> {
        let source = Tree::new(self.open(from)?);
        let target = self.open(to)?;
        let inputs = self.input_list(from)?;

        source.walk(|path, entry| {
            let is_input = inputs.as_ref().is_none_or(|inputs| inputs.contains(path));
            if !is_input || target.symlink_metadata(path).is_ok() {
                return Ok(true);
            }
            match entry {
                TreeEntry::File(metadata) => {
                    let file = source.root.open(path);
                    let file = file.map_err(|error| io_file_error("read", path, error))?;
                    let modified = metadata.modified().ok().map(|time| time.into_std());
                    unpacker.write_file(
                        path,
                        file,
                        Some(metadata.len()),
                        metadata.mode(),
                        modified,
                    )?;
                }
                TreeEntry::Directory(_) => unpacker.write_directory(path)?,
                TreeEntry::Link(link_target) => unpacker.write_link(path, &link_target)?,
                TreeEntry::Other => {}
            }
            Ok(true)
        })
    }

    /// Returns the paths in an upload's input list, or `None` if it has no list.
    fn input_list(&self, name: &str) -> Result<Option<HashSet<PathBuf>>, FileError> {
        let list = match self.open_root()?.read(input_list_name(name)) {
            Ok(list) => list,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(error) => return Err(io_file_error("read", &self.directory, error)),
        };
        let paths = list.split(|&byte| byte == 0).map(OsStr::from_bytes);
        Ok(Some(paths.map(PathBuf::from).collect()))
    }

    fn add_to_input_list(&self, name: &str, paths: &[PathBuf]) -> Result<(), FileError> {
        let mut entries = Vec::new();
        for path in paths {
            entries.extend(path.as_os_str().as_bytes());
            entries.push(0);
        }
        self.open_root()?
            .open_with(
                input_list_name(name),
                OpenOptions::new().append(true).create(true),
            )
            .and_then(|mut list| list.write_all(&entries))
            .map_err(|error| io_file_error("write", &self.directory, error))
    }

    fn path(&self, name: &str) -> ByteString {
        ByteString::from_os(self.directory.join(name))
    }

    fn open_root(&self) -> Result<Dir, FileError> {
        self.files
            .open_directory(&self.directory)
            .map(Dir::from_std_file)
            .map_err(|e| io_file_error("open", &self.directory, e))
    }

    fn open(&self, name: &str) -> Result<Dir, FileError> {
        match self.open_without_following(name) {
            Err(FileError::Missing(_)) => {
                let cause = format!("you have no upload {name}; `turno uploads` lists them");
                Err(FileError::Missing(cause))
            }
            opened => opened,
        }
    }

    fn open_without_following(&self, name: &str) -> Result<Dir, FileError> {
        let flags = OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        match openat(self.open_root()?, name, flags, Mode::empty()) {
            Ok(directory) => Ok(Dir::from_std_file(directory.into())),
            Err(error) => Err(io_file_error(
                "open",
                &self.directory.join(name),
                error.into(),
            )),
        }
    }

    /// Returns the names of the uploads, oldest first.
    fn names(&self) -> Result<Vec<String>, FileError> {
        let entries = match self.open_root() {
            Err(FileError::Missing(_)) => return Ok(Vec::new()),
            top => top?
                .entries()
                .map_err(|e| io_file_error("list", &self.directory, e))?,
        };
        let names = entries
            .flatten()
            .filter_map(|entry| entry.file_name().into_string().ok());
        let mut names: Vec<_> = names
            .filter(|name| is_upload_name(name))
            .take(UPLOADS_PER_USER_MAX)
            .collect();
        names.sort();
        Ok(names)
    }

    fn create(&self, name: &str) -> Result<(), FileError> {
        let cannot_create = |e| {
            FileError::Refused(format!(
                "{}; ask an admin for a place for uploads",
                io_file_error("make", &self.directory, e)
            ))
        };
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.directory)
            .map_err(cannot_create)?;
        if self.names()?.len() >= UPLOADS_PER_USER_MAX {
            let cause = format!(
                "a user has at most {UPLOADS_PER_USER_MAX} uploads; \
                 remove some with `turno uploads`"
            );
            return Err(FileError::Refused(cause));
        }
        self.open_root()?
            .create_dir_with(name, cap_std::fs::DirBuilder::new().mode(0o700))
            .map_err(cannot_create)
    }
}

fn input_list_name(upload: &str) -> String {
    format!(".{upload}.inputs")
}

/// Returns the size of as much of the tree as can be read.
fn size_of_tree(tree: &Tree) -> DiskAmount {
    let mut sum = DiskAmount::default();
    _ = tree.walk(|_, item| {
        let bytes = match item {
            TreeEntry::File(metadata) => metadata.len(),
            _ => 0,
        };
        sum = sum.plus(DiskAmount::file(bytes));
        Ok(true)
    });
    sum
}
