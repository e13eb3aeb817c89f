//! Translates what turno writes for people. The texts are in the Fluent files beside this module.

mod causes;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use fluent_bundle::concurrent::FluentBundle;
use fluent_bundle::{FluentArgs, FluentResource, FluentValue};
use turno_model::policy::Policy;
use turno_model::text;

/// Joins the files of one language. Each directory holds one of them.
macro_rules! source {
    ($language:literal, $($directory:literal),+) => {
        ($language, concat!($(include_str!(concat!($directory, "/", $language, ".ftl"))),+))
    };
}

/// The Fluent source of mail and explanations, by language. English comes first.
pub const BUILT_IN: [(&str, &str); 4] = [
    source!("en", ".", "notes"),
    source!("es", ".", "notes"),
    source!("fr", ".", "notes"),
    source!("pt", ".", "notes"),
];

/// The Fluent source of the portal, by language.
const PORTAL: [(&str, &str); 4] = [
    source!("en", "portal", "portal/apps", "portal/reports"),
    source!("es", "portal", "portal/apps", "portal/reports"),
    source!("fr", "portal", "portal/apps", "portal/reports"),
    source!("pt", "portal", "portal/apps", "portal/reports"),
];

/// The names of the values that hold a cause in English, which is translated as it is inserted.
const CAUSE_VALUES: [&str; 6] = ["breach", "cause", "fault", "limits", "misfit", "what"];

/// A message id with its values, not yet translated. A value named `count` selects plural forms,
/// and one with a name in `CAUSE_VALUES` is translated too.
#[derive(Clone, Debug, PartialEq)]
pub struct Phrase(pub &'static str, pub Vec<(&'static str, String)>);

/// Builds a [`Phrase`]: `phrase!("id", name = value, other)`.
///
/// A bare variable is passed under its own name, so renaming it renames the Fluent variable.
#[macro_export]
macro_rules! phrase {
    ($id:expr $(, $name:ident $(= $value:expr)?)* $(,)?) => {
        $crate::i18n::Phrase(
            $id,
            vec![$((stringify!($name), $crate::i18n::value_of!($name $($value)?))),*],
        )
    };
}
/// Converts one value for [`phrase!`].
#[macro_export]
macro_rules! value_of {
    ($name:ident) => {
        $name.to_string()
    };
    ($name:ident $value:expr) => {
        $value.to_string()
    };
}
/// Translates a message at once: `translate!(translator, "id", …)`, with values as in
/// [`phrase!`].
#[macro_export]
macro_rules! translate {
    ($translator:expr, $($phrase:tt)*) => {
        $translator.translate(&$crate::i18n::phrase!($($phrase)*))
    };
}
pub use phrase;
pub use translate;
pub use value_of;

type Bundle = FluentBundle<FluentResource>;

/// An error in a Fluent file, displayed as `LINE: CAUSE`.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct CatalogError(String);

impl CatalogError {
    fn at(source: &str, offset: usize, cause: &str) -> Self {
        Self(text::format_toml_error(source, offset, cause))
    }
}

/// The messages of every language: first the site's own, and then the built-in ones.
pub struct Catalog(BTreeMap<String, Vec<Bundle>>);

/// Formats messages in one language.
#[derive(Clone, Copy)]
pub struct Translator<'a> {
    pub language: &'a str,
    pub wording: Wording,
    /// The policy, whose rules have their own translations.
    policy: Option<&'a Policy>,
    catalog: &'a Catalog,
}

/// How a message tells its reader what to do.
#[derive(Clone, Copy, PartialEq)]
pub enum Wording {
    /// It names commands and options.
    Shell,
    /// It leaves that to the buttons and links around it. This is a message's `.portal` attribute,
    /// if it has one.
    Portal,
}

/// Returns the byte offset and the id of each message in a Fluent file.
fn message_ids(source: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut next_offset = 0;
    source.split_inclusive('\n').filter_map(move |line| {
        let offset = next_offset;
        next_offset += line.len();
        if !line.starts_with(char::is_alphabetic) {
            return None;
        }
        let (id, _) = line.split_once('=')?;
        Some((offset, id.trim()))
    })
}

fn bundle(language: &str, source: &str) -> Result<Bundle, CatalogError> {
    let resource = FluentResource::try_new(source.to_owned()).map_err(|(_, errors)| {
        let offset = errors[0].slice.as_ref().map_or(0, |entry| entry.start);
        CatalogError::at(source, offset, &errors[0].to_string())
    })?;
    let mut bundle = Bundle::new_concurrent(vec![language.parse().unwrap_or_default()]);
    // Fluent's isolation marks around each value would end up in commands that people copy.
    bundle.set_use_isolating(false);
    bundle.add_resource_overriding(resource);
    Ok(bundle)
}

/// Returns a language code without its region: `pt` for `pt-BR`.
fn base_language(code: &str) -> &str {
    code.split('-').next().unwrap_or(code)
}

impl Default for Catalog {
    fn default() -> Self {
        Self::of(BUILT_IN)
    }
}

impl Catalog {
    fn of(sources: [(&str, &str); 4]) -> Self {
        let mut languages = BTreeMap::new();
        for (code, source) in sources {
            let bundle = bundle(code, source).expect("the tests parse the built-in files");
            languages.insert(code.to_owned(), vec![bundle]);
        }
        Self(languages)
    }

    /// Returns the catalog of the portal's messages. The default catalog has all the others.
    pub fn of_portal() -> Self {
        Self::of(PORTAL)
    }

    pub fn languages(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// Adds a site's Fluent file, whose messages take precedence over the built-in ones.
    pub fn add(&mut self, language: &str, source: &str) -> Result<(), CatalogError> {
        let known_ids = || message_ids(BUILT_IN[0].1).map(|(_, id)| id);
        for (offset, id) in message_ids(source) {
            if known_ids().any(|known| known == id) {
                continue;
            }
            let hint = match text::closest(id, known_ids()) {
                Some(near) => format!("did you mean {near}?"),
                None => "`turno mail templates DIR` writes them all".to_owned(),
            };
            let cause = format!("there is no message {id}; {hint}");
            return Err(CatalogError::at(source, offset, &cause));
        }

        let bundles = self.0.entry(language.to_owned()).or_default();
        bundles.insert(0, bundle(language, source)?);
        Ok(())
    }

    /// Returns a translator for the first of these languages that the catalog has, or else for
    /// English. `pt` serves for `pt-BR`.
    pub fn translator<'a>(&self, wanted: impl IntoIterator<Item = &'a str>) -> Translator<'_> {
        let language = wanted
            .into_iter()
            .flat_map(|code| [code, base_language(code)])
            .find_map(|code| self.0.get_key_value(code))
            .map_or("en", |(code, _)| code);
        Translator {
            language,
            wording: Wording::Shell,
            policy: None,
            catalog: self,
        }
    }
}

impl<'a> Translator<'a> {
    pub fn with_wording(self, wording: Wording) -> Self {
        Self { wording, ..self }
    }

    pub fn with_policy(self, policy: &'a Policy) -> Self {
        Self {
            policy: Some(policy),
            ..self
        }
    }

    /// Translates a phrase. An unknown message is shown as its id.
    pub fn translate(&self, phrase: &Phrase) -> String {
        self.fill(phrase.0, &phrase.1)
            .unwrap_or_else(|| phrase.0.to_owned())
    }

    /// Translates the subject of a phrase that is a whole mail or ticket.
    pub fn subject(&self, phrase: &Phrase) -> String {
        let id = format!("{}-subject", phrase.0);
        self.fill(&id, &phrase.1).unwrap_or(id)
    }

    /// Names a job's state: as Slurm's commands do, or in words for the portal.
    pub fn state_name(&self, state: &str) -> String {
        match self.wording {
            Wording::Shell => state.to_owned(),
            Wording::Portal => translate!(self, "state-in-words", state),
        }
    }

    /// Replaces the decimal point in a number with the language's decimal mark.
    pub fn number(&self, written: &str) -> String {
        written.replace('.', &translate!(self, "decimal-mark"))
    }

    /// Formats a message with these values, or returns `None` if no language has it. If a site's
    /// message cannot be formatted, the built-in one is used.
    pub fn fill(&self, id: &str, values: &[(&str, String)]) -> Option<String> {
        let mut values = values.to_vec();
        for (name, value) in &mut values {
            if CAUSE_VALUES.contains(name) {
                *value = self.cause(value);
            }
        }
        self.format(id, &values)
    }

    /// Does the work of [`Self::fill`], with values that are inserted as they are.
    fn format(&self, id: &str, values: &[(&str, String)]) -> Option<String> {
        let mut arguments = FluentArgs::new();
        for (name, value) in values {
            if *name == "count" {
                arguments.set(*name, FluentValue::try_number(value));
            } else {
                arguments.set(*name, value.as_str());
            }
        }

        let languages = [self.language, base_language(self.language), "en"];
        let bundles = languages
            .into_iter()
            .filter_map(|code| self.catalog.0.get(code))
            .flatten();
        for bundle in bundles {
            let Some(message) = bundle.get_message(id) else {
                continue;
            };
            let pattern = match (self.wording, message.get_attribute("portal")) {
                (Wording::Portal, Some(attribute)) => Some(attribute.value()),
                _ => message.value(),
            };
            let Some(pattern) = pattern else { continue };
            let mut errors = Vec::new();
            let text = bundle.format_pattern(pattern, Some(&arguments), &mut errors);
            if errors.is_empty() {
                return Some(text.into_owned());
            }
            for error in errors {
                tracing::warn!("the message {id} in {}: {error}", self.language);
            }
        }
        None
    }
}
