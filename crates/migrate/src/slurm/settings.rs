//! Lists of `Key=Value`, as Slurm's files and `scontrol` write them.

/// Settings in their written order. Keys are compared in any letter case, and the last one counts.
///
/// A conversion removes each setting that it handles, so that those which are left can be reported.
#[derive(Clone, Debug, Default)]
pub struct Settings(Vec<(String, String)>);

impl Settings {
    /// Parses a line of a configuration file. An error quotes the text that is no setting.
    pub fn parse(line: &str) -> Result<Self, String> {
        let is_key_char = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let mut settings = Self::default();
        let mut rest = line.trim();
        while !rest.is_empty() {
            let (key, after_key) = rest.split_at(rest.find(|c| !is_key_char(c)).unwrap_or(0));
            let after_equals = after_key.trim_start().strip_prefix('=');
            let Some(after_equals) = after_equals.filter(|_| !key.is_empty()) else {
                return Err(rest.to_owned());
            };

            let text = after_equals.trim_start();
            // In `Nodes= State=UP`, the first value is empty.
            let is_key_next = text.trim_start_matches(is_key_char).starts_with('=');
            if is_key_next && text.len() < after_equals.len() {
                settings.push(key, "");
                rest = text;
                continue;
            }
            let quoted = text.strip_prefix('"').and_then(|text| text.split_once('"'));
            let (value, after_value) = quoted
                .or_else(|| text.split_once(char::is_whitespace))
                .unwrap_or((text, ""));
            settings.push(key, value);
            rest = after_value.trim_start();
        }
        Ok(settings)
    }

    /// Parses a line of `scontrol --oneliner show`, where a value may contain spaces. Values that
    /// only say that there is none are left out.
    pub fn parse_record(line: &str) -> Self {
        let mut settings = Self::default();
        for word in line.split_whitespace() {
            match (word.split_once('='), settings.0.last_mut()) {
                (Some((key, value)), _) => settings.push(key, value),
                (None, Some((_, value))) => *value += &format!(" {word}"),
                (None, None) => {}
            }
        }
        let is_absent = |value: &str| ["", "(null)", "N/A", "n/a"].contains(&value);
        settings.0.retain(|(_, value)| !is_absent(value));
        settings
    }

    pub fn push(&mut self, key: &str, value: &str) {
        self.0.push((key.to_owned(), value.to_owned()));
    }

    /// Appends the settings of `other`, which therefore take precedence.
    pub fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn first(&self) -> Option<(&str, &str)> {
        self.iter().next()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (&**key, &**value))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        let found = self
            .iter()
            .rfind(|(name, _)| name.eq_ignore_ascii_case(key));
        found.map(|(_, value)| value)
    }

    /// Returns whether a setting's value contains this lower-case text, in any case.
    pub fn mentions(&self, key: &str, part: &str) -> bool {
        self.get(key)
            .is_some_and(|value| value.to_lowercase().contains(part))
    }

    /// Removes a setting, and returns each value that it was given.
    pub fn take_all(&mut self, key: &str) -> Vec<String> {
        self.0
            .extract_if(.., |(name, _)| name.eq_ignore_ascii_case(key))
            .map(|(_, value)| value)
            .collect()
    }

    /// Removes a setting, and returns its value unless that is empty.
    pub fn take(&mut self, key: &str) -> Option<String> {
        self.take_all(key).pop().filter(|value| !value.is_empty())
    }

    /// Gives every setting named `old` the name `new`.
    pub fn rename(&mut self, old: &str, new: &str) {
        for (key, _) in &mut self.0 {
            if key.eq_ignore_ascii_case(old) {
                new.clone_into(key);
            }
        }
    }

    /// Returns the settings that count: the last of each name.
    pub fn effective(&self) -> impl Iterator<Item = (&str, &str)> {
        self.iter()
            .filter(|(key, value)| self.get(key) == Some(value))
    }
}

/// Returns whether a value is one of Slurm's words for yes.
pub fn is_yes(value: &str) -> bool {
    is_one_of(value, &["yes", "true", "1", "up"])
}

/// Returns whether a value is one of these words, in any case.
pub fn is_one_of(value: &str, words: &[&str]) -> bool {
    words.iter().any(|word| value.eq_ignore_ascii_case(word))
}
