//! A submitted form, and the accessors that turn its fields into values.
//!
//! A handler gets a [`Form`] only after its CSRF token has been checked, so it comes from one of
//! the portal's own pages.

mod body;
pub mod limits;

use std::collections::BTreeMap;
use std::str::FromStr;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::OwnedSemaphorePermit;
use turno_model::ids::Digest;
use turno_model::limits::KIB;
use turno_model::problem::{Problem, ProblemKind};
use turno_model::text;
use turno_model::ticket::AttachmentUpload;

use self::body::StreamedFiles;
use super::context::Context;
use super::reply::{PageResult, page};

/// The size limit of a form that has no files.
const TEXT_BYTES_MAX: usize = 256 * KIB;
/// The field that holds the CSRF token.
const CSRF_FIELD: &str = "key";
/// The field that holds the key of the form's page.
const PAGE_KEY_FIELD: &str = "once";
/// The field that holds `yes` or `no`, once the user has answered a question about the form.
const ANSWER_FIELD: &str = "confirmed";

/// The fields and files of a submitted form.
#[derive(Default)]
pub struct Form {
    /// The values of each field. Those of a field for files are the names of the files.
    fields: BTreeMap<String, Vec<String>>,
    /// The files that have been read into memory.
    pub files: Vec<AttachmentUpload>,
    /// A job's input files, which have not been read yet.
    pub streamed_files: Option<StreamedFiles>,
    /// A digest of the form's page and content. It is the same when the form is sent again.
    pub idempotency_key: Option<Digest>,
    /// The user's upload slot, which is held for as long as the files are.
    _upload_slot: Option<OwnedSemaphorePermit>,
}

impl Form {
    fn add_field(&mut self, name: &str, value: &str) {
        let values = self.fields.entry(name.to_owned()).or_default();
        values.push(value.replace("\r\n", "\n"));
    }

    /// Returns the digest for `idempotency_key`, unless the form has no page key.
    fn digest(&self, address: &str) -> Option<Digest> {
        self.optional(PAGE_KEY_FIELD)?;
        let mut fields = self.fields.clone();
        fields.remove(CSRF_FIELD);
        let files: Vec<_> = self
            .files
            .iter()
            .map(|file| Digest::of(&file.content).to_string())
            .collect();
        let content = json!([address, fields, files]);
        Some(Digest::of(content.to_string().as_bytes()))
    }

    /// Reads and drops the files that the browser is still sending.
    pub async fn discard_unread(&mut self) {
        if let Some(unread) = self.streamed_files.take() {
            unread.discard().await;
        }
    }

    /// Returns the page that asks a question about the form, unless the user has answered yes.
    pub fn ask(&self, question: &str) -> Option<PageResult> {
        if self.text(ANSWER_FIELD) == "yes" {
            return None;
        }
        let values = json!({ "question": question, "fields": self.fields_for_refill() });
        Some(page("confirm", values))
    }

    /// Returns whether the user has answered no to a question about the form.
    pub fn is_called_off(&self) -> bool {
        self.text(ANSWER_FIELD) == "no"
    }

    /// Returns which of a page's forms or buttons was used.
    ///
    /// Several forms for the same action differ in a second word, which is left out here.
    pub fn action(&self) -> &str {
        self.text("do").split(' ').next().unwrap_or_default()
    }

    /// Returns all values of a field, such as a group of checkboxes.
    pub fn values(&self, name: &str) -> &[String] {
        self.fields.get(name).map_or(&[], Vec::as_slice)
    }

    /// Returns a field as it was typed, or an empty string if it is absent.
    pub fn raw(&self, name: &str) -> &str {
        self.values(name).last().map_or("", String::as_str)
    }

    /// Returns a field without surrounding white space.
    pub fn text(&self, name: &str) -> &str {
        self.raw(name).trim()
    }

    /// Returns a field's text, unless it is empty.
    pub fn optional(&self, name: &str) -> Option<&str> {
        match self.text(name) {
            "" => None,
            text => Some(text),
        }
    }

    /// Returns whether a field is filled in, or a checkbox is ticked.
    pub fn has(&self, name: &str) -> bool {
        self.optional(name).is_some()
    }

    /// Splits a field at commas and white space.
    pub fn list(&self, name: &str) -> Vec<&str> {
        self.text(name)
            .split(|c: char| c == ',' || c.is_whitespace())
            .filter(|item| !item.is_empty())
            .collect()
    }

    /// Parses a field as a whole number, unless it is empty.
    pub fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>, Problem> {
        let Some(number) = self.optional(name) else {
            return Ok(None);
        };
        match number.parse() {
            Ok(number) => Ok(Some(number)),
            Err(_) => Err(ProblemKind::Refused.with_detail(format!(
                "{:?} is not a whole number that fits here",
                text::shorten(number, 80)
            ))),
        }
    }

    /// Parses a field as the name of an enum's variant, unless it is empty.
    pub fn choice<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Problem> {
        self.optional(name)
            .map(|text| serde_json::from_value(text.into()).map_err(malformed))
            .transpose()
    }

    /// Parses a field as a date or a time, unless it is empty.
    pub fn time(&self, context: &Context, name: &str) -> Result<Option<Timestamp>, Problem> {
        self.optional(name)
            .map(|text| context.parse_time(text))
            .transpose()
    }

    /// Parses a field as a date, unless it is empty, and returns the end of that day.
    pub fn end_of_day(&self, context: &Context, name: &str) -> Result<Option<Timestamp>, Problem> {
        self.optional(name)
            .map(|text| context.parse_end_of_day(text))
            .transpose()
    }

    /// Parses a hidden field that holds JSON. The result is `null` if it is absent or invalid.
    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(self.text(name)).unwrap_or_default()
    }

    /// Returns a JSON object of those of these fields that the form has.
    pub fn object(&self, names: &[&str]) -> Value {
        names
            .iter()
            .filter(|name| self.fields.contains_key(**name))
            .map(|name| (*name, self.text(name)))
            .collect()
    }

    /// Returns whether a field differs from the hidden field `was-NAME`, which the page showed.
    pub fn is_changed(&self, name: &str) -> bool {
        self.fields.contains_key(name) && self.text(name) != self.text(&format!("was-{name}"))
    }

    /// Returns a JSON object of those of these fields that the user has changed.
    pub fn changes(&self, names: &[&str]) -> Value {
        names
            .iter()
            .filter(|name| self.is_changed(name))
            .map(|name| (*name, self.text(name)))
            .collect()
    }

    /// Returns the fields, for filling the form in again after a refusal.
    ///
    /// A very large form gives `null`, because its page would stay in memory until it is read.
    pub fn fields_for_refill(&self) -> Value {
        let bytes: usize = self.fields.values().flatten().map(String::len).sum();
        if bytes > TEXT_BYTES_MAX {
            return Value::Null;
        }
        let is_typed = |name: &str| ![CSRF_FIELD, ANSWER_FIELD].contains(&name);
        self.fields
            .iter()
            .filter(|(name, _)| is_typed(name))
            .map(|(name, values)| (name, values.clone()))
            .collect()
    }
}

/// Refuses a change to a field that somebody else has changed since the page was shown.
///
/// `shown` is the record as the page had it, and `current` is the record as it is now.
pub fn check_no_conflict(change: &Value, shown: &Value, current: &Value) -> Result<(), Problem> {
    let Some(change) = change.as_object() else {
        return Ok(());
    };
    for (field, wanted) in change {
        if shown[field] != current[field] && *wanted != current[field] {
            return Err(ProblemKind::Conflict.with_detail(format!(
                "somebody else has changed the {} to {} since this page was shown; \
                 check yours, and send it again",
                field.replace('_', " "),
                text::shorten(&current[field].to_string(), 200)
            )));
        }
    }
    Ok(())
}

/// Returns the problem for a form whose action no page has.
pub fn unknown_action() -> Problem {
    ProblemKind::Malformed.with_detail("the form does not say what to do; load the page again")
}

/// Returns the problem for a form that cannot be read.
fn malformed(error: impl std::error::Error) -> Problem {
    let cause = match error.source() {
        Some(source) => source.to_string(),
        None => error.to_string(),
    };
    ProblemKind::Malformed.with_detail(format!("the form was not taken: {cause}"))
}
