//! An image's files in memory, to which layers are applied one after another.

use std::collections::BTreeMap;

use turno_model::bytes::ByteString;

use super::error::UnpackError;
use super::listing::{Entry, EntryKind};
use crate::limits::{DEPTH_MAX, FILES_MAX, NAMES_BYTES_MAX};

/// How many names one path may pass through, with those in the targets of its symbolic links.
const STEPS_MAX: usize = 2 * DEPTH_MAX;

type Name = Vec<u8>;

/// The result of the layers that have been applied so far.
#[derive(Default)]
pub struct Tree {
    pub root: Directory,
    /// How many layers have been begun, which is also the number of the current one.
    layer: usize,
    /// The number of nodes that were ever added, and the size of their names.
    nodes: u64,
    names_bytes: u64,
}

#[derive(Default)]
pub struct Directory {
    pub children: BTreeMap<Name, Node>,
    pub modified_s: i64,
    /// The last layer that has removed the lower layers' files from it.
    emptied_by: usize,
}

pub struct Node {
    pub content: Content,
    /// The last layer that has an entry at or below this node.
    layer: usize,
}

pub enum Content {
    Directory(Directory),
    Leaf(Leaf),
}

/// Anything but a directory.
#[derive(Clone)]
pub enum Leaf {
    File(StoredFile),
    Symlink { target: ByteString, modified_s: i64 },
    Fifo,
}

/// A file in the directory of an unpacked layer.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct StoredFile {
    /// The layer's position in the image, from 0.
    pub layer_index: usize,
    pub number: u32,
}

impl Tree {
    /// Makes all that the tree has belong to the lower layers.
    pub fn begin_layer(&mut self) {
        self.layer += 1;
    }

    /// Applies an entry of the current layer.
    pub fn apply(&mut self, entry: Entry) -> Result<(), UnpackError> {
        self.names_bytes += entry.names_bytes();
        if self.nodes > FILES_MAX || self.names_bytes > NAMES_BYTES_MAX {
            return Err(UnpackError::TooManyFiles);
        }
        let Entry {
            path,
            kind,
            modified_s,
        } = entry;
        let layer = self.layer;

        let leaf = match kind {
            EntryKind::Directory => return self.add_directory(&path, modified_s),
            EntryKind::Whiteout => return self.remove_lower(&path),
            EntryKind::Opaque => {
                let place = self.resolve(split(&path), &path)?;
                self.make_directories(place, &path)?.remove_lower(layer);
                return Ok(());
            }
            EntryKind::File(number) => Leaf::File(StoredFile {
                layer_index: layer - 1,
                number,
            }),
            EntryKind::Symlink(target) => Leaf::Symlink { target, modified_s },
            EntryKind::Fifo => Leaf::Fifo,
            EntryKind::HardLink(target) => {
                let leaf = self.leaf_at(&target);
                leaf.ok_or_else(|| UnpackError::BadHardLink(path.clone()))?
            }
        };
        if let Leaf::Symlink { target, .. } = &leaf {
            self.names_bytes += target.len() as u64;
        }

        let (parent, name) = self.resolve_parent(&path)?;
        let content = Content::Leaf(leaf);
        let parent = self.make_directories(parent, &path)?;
        if parent
            .children
            .insert(name, Node { content, layer })
            .is_none()
        {
            self.nodes += 1;
        }
        Ok(())
    }

    /// Adds a directory. It is merged with a directory that is there, and replaces anything else.
    fn add_directory(&mut self, path: &ByteString, modified_s: i64) -> Result<(), UnpackError> {
        let mut place = Vec::new();
        if !path.is_empty() {
            let (parent, name) = self.resolve_parent(path)?;
            let children = &mut self.make_directories(parent.clone(), path)?.children;
            if let Some(Content::Leaf(_)) = children.get(&name).map(|node| &node.content) {
                children.remove(&name);
            }
            place = parent;
            place.push(name);
        }
        self.make_directories(place, path)?.modified_s = modified_s;
        Ok(())
    }

    /// Applies a whiteout, which does not affect what its own layer has added.
    fn remove_lower(&mut self, path: &ByteString) -> Result<(), UnpackError> {
        let layer = self.layer;
        let (parent, name) = self.resolve_parent(path)?;
        if !matches!(self.content_at(&parent), Some(Content::Directory(_))) && !parent.is_empty() {
            return Ok(());
        }

        let children = &mut self.make_directories(parent, path)?.children;
        if let Some(node) = children.get_mut(&name)
            && !node.keep_only(layer)
        {
            children.remove(&name);
        }
        Ok(())
    }

    fn leaf_at(&self, path: &ByteString) -> Option<Leaf> {
        let (mut place, name) = self.resolve_parent(path).ok()?;
        place.push(name);
        match self.content_at(&place)? {
            Content::Leaf(leaf) => Some(leaf.clone()),
            Content::Directory(_) => None,
        }
    }

    /// Returns what is at a path, without following links. The root itself has no such content.
    fn content_at(&self, place: &[Name]) -> Option<&Content> {
        let (last, parents) = place.split_last()?;
        let mut directory = &self.root;
        for name in parents {
            match &directory.children.get(name)?.content {
                Content::Directory(inner) => directory = inner,
                Content::Leaf(_) => return None,
            }
        }
        Some(&directory.children.get(last)?.content)
    }

    /// Returns the real path of a path's directory, and the path's last name.
    fn resolve_parent(&self, path: &ByteString) -> Result<(Vec<Name>, Name), UnpackError> {
        let mut names = split(path);
        let name = names
            .pop()
            .ok_or_else(|| UnpackError::NotInDirectory("/".into()))?;
        Ok((self.resolve(names, path)?, name))
    }

    /// Follows the symbolic links in a path. Only relative ones that stay in the root are allowed.
    fn resolve(&self, mut names: Vec<Name>, path: &ByteString) -> Result<Vec<Name>, UnpackError> {
        let leaves_root = || UnpackError::LeavesThroughLink(path.clone());
        let mut place: Vec<Name> = Vec::new();
        let mut steps = names.len();
        names.reverse();
        while let Some(name) = names.pop() {
            if name == b".." {
                place.pop().ok_or_else(leaves_root)?;
                continue;
            }
            place.push(name);
            if place.len() > DEPTH_MAX || steps > STEPS_MAX {
                return Err(UnpackError::PathTooLong(path.clone()));
            }
            if let Some(Content::Leaf(Leaf::Symlink { target, .. })) = self.content_at(&place) {
                if target.starts_with(b"/") {
                    return Err(leaves_root());
                }
                let target = split(target);
                steps += target.len();
                place.pop();
                names.extend(target.into_iter().rev());
            }
        }
        Ok(place)
    }

    /// Returns the directory at a real path, after creating what is missing of it.
    fn make_directories(
        &mut self,
        place: Vec<Name>,
        path: &ByteString,
    ) -> Result<&mut Directory, UnpackError> {
        let mut directory = &mut self.root;
        for name in place {
            let node = directory.children.entry(name).or_insert_with(|| {
                self.nodes += 1;
                Node {
                    content: Content::Directory(Directory::default()),
                    layer: self.layer,
                }
            });
            node.layer = self.layer;
            match &mut node.content {
                Content::Directory(inner) => directory = inner,
                Content::Leaf(_) => return Err(UnpackError::NotInDirectory(path.clone())),
            }
        }
        Ok(directory)
    }
}

impl Directory {
    /// Removes all that the layers below `layer` have put into the directory.
    fn remove_lower(&mut self, layer: usize) {
        if self.emptied_by != layer {
            self.emptied_by = layer;
            self.children.retain(|_, node| node.keep_only(layer));
        }
    }
}

impl Node {
    /// Removes the lower layers' files below the node, and returns whether the node itself stays.
    fn keep_only(&mut self, layer: usize) -> bool {
        if self.layer != layer {
            return false;
        }
        if let Content::Directory(directory) = &mut self.content {
            directory.remove_lower(layer);
        }
        true
    }
}

fn split(path: &[u8]) -> Vec<Name> {
    path.split(|&byte| byte == b'/')
        .filter(|name| !matches!(*name, b"" | b"."))
        .map(Name::from)
        .collect()
}
