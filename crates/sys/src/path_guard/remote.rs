//! Lets a guard work in a sandbox, from which the homes and the list of accounts cannot be seen.
//!
//! A guard outside gives it the [`GuardRules`] that every path needs. For what is seldom needed, it
//! asks that guard a [`Question`].

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::hidden_links::HiddenLinks;
use super::{FileId, Guard, PathRefusal};
use crate::accounts;

/// The owner that a user namespace shows for the files of every user whom it does not map.
const UNMAPPED_UID: u32 = 65_534;

/// What a guard has found out about a task's homes and read-only directories.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct GuardRules {
    homes: Vec<FileId>,
    hidden_links: Vec<Arc<HiddenLinks>>,
    read_only_ids: Vec<FileId>,
}

/// What a guard in a sandbox may ask about an open file.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Question {
    IsHome,
    IsPinned,
    IsReadOnlyElsewhere,
}

/// The way from a guard in a sandbox to the one outside.
pub trait OutsideGuard: Send + Sync {
    /// Returns what [`Guard::answer`] says there.
    fn ask(&self, question: Question, file: &File) -> bool;
}

/// What only a guard in a sandbox has.
pub(super) struct Remote {
    pub outside: Arc<dyn OutsideGuard>,
    /// The mounts that hide protected files, each with the reason.
    covers: Vec<(FileId, PathRefusal)>,
    /// Whether each directory that has been asked about is a home.
    known_homes: RefCell<HashMap<FileId, bool>>,
}

impl Remote {
    /// Returns whether the directory is the home of another account.
    pub fn is_other_home(&self, directory: &File, metadata: &Metadata) -> bool {
        if metadata.uid() == accounts::own_uid().0 && metadata.uid() != UNMAPPED_UID {
            return false;
        }
        let mut known_homes = self.known_homes.borrow_mut();
        *known_homes
            .entry(FileId::of(metadata))
            .or_insert_with(|| self.outside.ask(Question::IsHome, directory))
    }

    /// Returns why the file is refused, if it is a mount that hides a protected one.
    pub fn refusal_of_cover(&self, file: FileId) -> Option<PathRefusal> {
        let (_, refusal) = self.covers.iter().find(|(id, _)| *id == file)?;
        Some(*refusal)
    }
}

impl Guard {
    /// Returns the rules from which [`Self::in_sandbox`] makes a guard that decides like this one.
    pub fn rules(&self) -> GuardRules {
        GuardRules {
            homes: self.homes.clone(),
            hidden_links: self.hidden_links.clone(),
            read_only_ids: self.read_only_ids.clone(),
        }
    }

    /// Returns a guard for a sandbox. `covers` are the mounts that hide protected files there.
    pub fn in_sandbox(
        rules: GuardRules,
        covers: Vec<(FileId, PathRefusal)>,
        outside: Arc<dyn OutsideGuard>,
    ) -> Self {
        let remote = Remote {
            outside,
            covers,
            known_homes: RefCell::default(),
        };
        Self {
            homes: rules.homes,
            hidden_links: rules.hidden_links,
            read_only_ids: rules.read_only_ids,
            remote: Some(remote),
            ..Self::new([])
        }
    }

    /// Answers a question about the file with this metadata.
    pub fn answer(&self, question: Question, metadata: &Metadata) -> bool {
        match question {
            Question::IsHome => self.is_home(metadata),
            Question::IsPinned => self.is_pinned_file(metadata),
            Question::IsReadOnlyElsewhere => self.is_in_read_only_directory(metadata),
        }
    }
}
