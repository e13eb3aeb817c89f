//! Replaces a pattern such as `*.c` by the paths that match it. A protected directory has none.

use turno_model::bytes::ByteString;

use super::fields::{FieldByte, text_of};
use super::pattern::Pattern;
use crate::commands::internal::script::limits::check_expansion;
use crate::commands::internal::script::shell::{Flow, Shell};

impl Shell {
    /// Returns the paths that match a field, in the order of their bytes. Returns none if the field
    /// is no pattern.
    pub(super) fn matching_paths(&self, field: &[FieldByte]) -> Flow<Vec<ByteString>> {
        let is_special = |it: &FieldByte| !it.is_quoted && b"*?[".contains(&it.byte);
        if !field.iter().any(is_special) || Pattern::parse(field).is_literal() {
            return Ok(Vec::new());
        }

        let mut paths = vec![ByteString::default()];
        let mut is_known_to_exist = false;
        for (position, component) in field.split(|it| it.byte == b'/').enumerate() {
            let pattern = Pattern::parse(component);
            let text = text_of(component);
            for path in &mut paths {
                if position > 0 {
                    path.0.push(b'/');
                }
                if pattern.is_literal() {
                    path.0.extend_from_slice(&text);
                }
            }
            is_known_to_exist = !pattern.is_literal();
            if is_known_to_exist {
                paths = self.matching_entries(&paths, &pattern, text.starts_with(b"."))?;
            }
            check_expansion(paths.len(), paths.iter().map(|path| path.len()).sum())?;
        }

        if !is_known_to_exist {
            paths.retain(|path| self.find(path).is_some());
        }
        paths.sort_by(|first, second| first.0.cmp(&second.0));
        Ok(paths)
    }

    /// Returns the matching entries of directories, whose paths are empty or end in a slash.
    fn matching_entries(
        &self,
        directories: &[ByteString],
        pattern: &Pattern,
        includes_hidden: bool,
    ) -> Flow<Vec<ByteString>> {
        let mut matches = Vec::new();
        for directory in directories {
            for name in self.names_in(&[&directory[..], b"."].concat().into()) {
                if (includes_hidden || !name.starts_with(b".")) && pattern.matches(&name) {
                    matches.push([&directory[..], &name].concat().into());
                    check_expansion(matches.len(), 0)?;
                }
            }
        }
        Ok(matches)
    }
}
