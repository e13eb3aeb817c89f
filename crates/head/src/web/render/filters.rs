//! The functions and filters that templates can call.

use std::sync::Arc;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use minijinja::value::Kwargs;
use minijinja::{Environment, State, UndefinedBehavior, Value};
use turno_desk::i18n::{Catalog, Wording};
use turno_model::bytes::ByteString;
use turno_model::routes::percent_encode;
use turno_model::text;
use turno_slurm::{hostlist, time};

use super::{lists, markup, numbers};
use crate::web::backend::Backend;

/// A function that formats an amount, given the language's decimal mark.
type NumberFormat = fn(f64, &str) -> String;

/// Adds all functions and filters, and makes missing values render as nothing.
pub fn register(templates: &mut Environment, catalog: &Arc<Catalog>, backend: &Backend) {
    templates.set_undefined_behavior(UndefinedBehavior::Chainable);
    templates.set_formatter(|out, state, value| {
        if value.is_none() {
            return Ok(());
        }
        minijinja::escape_formatter(out, state, value)
    });

    templates.add_function("link", lists::link);
    templates.add_function("paged", lists::paged);
    register_translation(templates, catalog.clone());
    register_cause_filters(templates, catalog, backend);
    register_number_filters(templates, catalog);
    register_time_filters(templates, backend.zone());
    register_text_filters(templates);
}

/// Adds `t(id, name=value, ...)`, which returns a message in the page's language.
fn register_translation(templates: &mut Environment, catalog: Arc<Catalog>) {
    templates.add_function("t", move |state: &State, id: &str, arguments: Kwargs| {
        let mut values = Vec::new();
        for name in arguments.args() {
            let value = match arguments.get::<Option<Value>>(name) {
                Ok(Some(value)) => value.to_string(),
                _ => String::new(),
            };
            values.push((name, value));
        }
        translate(&catalog, state, id, &values)
    });
}

/// Adds the filters that translate a text which the head has worded in English. `cause` is for one
/// that stands alone, and `inline_cause` for one that does not start a sentence.
fn register_cause_filters(templates: &mut Environment, catalog: &Arc<Catalog>, backend: &Backend) {
    for (name, stands_alone) in [("cause", true), ("inline_cause", false)] {
        let catalog = catalog.clone();
        let backend = backend.clone();
        templates.add_filter(name, move |state: &State, english: &Value| {
            let english = english.as_str().unwrap_or_default();
            let language = state.lookup("language").unwrap_or_default();
            let snapshot = backend.policy();
            let translator = catalog
                .translator(language.as_str())
                .with_wording(Wording::Portal)
                .with_policy(&snapshot.policy);
            if stands_alone {
                translator.cause_as_sentence(english)
            } else {
                translator.cause(english)
            }
        });
    }
}

fn register_number_filters(templates: &mut Environment, catalog: &Arc<Catalog>) {
    let formats: [(&str, NumberFormat); 4] = [
        ("number", numbers::format_number),
        ("bytes", numbers::format_bytes),
        ("mib", numbers::format_mib),
        ("time_span", numbers::format_time_span),
    ];
    for (name, format) in formats {
        let catalog = catalog.clone();
        templates.add_filter(name, move |state: &State, amount: &Value| {
            let decimal_mark = translate(&catalog, state, "decimal-mark", &[]);
            format(to_float(amount), &decimal_mark)
        });
    }
    templates.add_filter("axis_maximum", |amount: &Value| {
        numbers::axis_maximum(to_float(amount))
    });
}

fn register_time_filters(templates: &mut Environment, zone: &TimeZone) {
    let formats = [
        ("minute", "%Y-%m-%d %H:%M", 0),
        ("input_time", "%Y-%m-%dT%H:%M", 0),
        ("second", "%Y-%m-%d %H:%M:%S", 0),
        // The last day of an access that ends at midnight is the day before.
        ("last_day", "%Y-%m-%d", 1),
    ];
    for (name, format, earlier_s) in formats {
        let zone = zone.clone();
        templates.add_filter(name, move |time: &Value| {
            format_time(time, &zone, format, earlier_s).unwrap_or_default()
        });
    }
    let zone = zone.clone();
    templates.add_filter("end_time", move |time: &Value| {
        let end = time.as_str().and_then(|time| time.parse().ok());
        end.map(|end| text::end_time(end, &zone))
            .unwrap_or_default()
    });
    templates.add_filter("duration", |seconds: &Value| {
        time::short(to_float(seconds) as u64)
    });
}

fn register_text_filters(templates: &mut Environment) {
    templates.add_filter("url", |value: &Value| match to_bytes(value) {
        Some(bytes) => percent_encode(bytes.0),
        None => percent_encode(value.to_string()),
    });
    templates.add_filter("lossy", |value: &Value| match to_bytes(value) {
        Some(bytes) => bytes.to_string_lossy().into_owned(),
        None => String::new(),
    });
    templates.add_filter("json", |value: &Value| {
        serde_json::to_string(value).unwrap_or_default()
    });
    templates.add_filter("gpus_held", gpus_held);
    templates.add_filter("hosts", |names: Vec<String>| hostlist::fold(&names));
    templates.add_filter("code", |text: &Value| {
        Value::from_safe_string(markup::code_spans(text.as_str().unwrap_or_default()))
    });
    templates.add_filter("markdown", |text: &Value| {
        Value::from_safe_string(markup::markdown(text.as_str().unwrap_or_default()))
    });
}

/// Returns a message in the page's language, or its id if the catalog lacks it.
fn translate(catalog: &Catalog, state: &State, id: &str, values: &[(&str, String)]) -> String {
    let language = state.lookup("language").unwrap_or_default();
    let Some(message) = catalog.translator(language.as_str()).fill(id, values) else {
        tracing::error!("the portal has no message {id}");
        return id.to_owned();
    };
    message
}

/// Formats the time that is `earlier_s` seconds before a timestamp of the API.
fn format_time(time: &Value, zone: &TimeZone, format: &str, earlier_s: i64) -> Option<String> {
    let time: Timestamp = time.as_str()?.parse().ok()?;
    let time = time
        .checked_sub(SignedDuration::from_secs(earlier_s))
        .ok()?;
    Some(zone.to_datetime(time).strftime(format).to_string())
}

fn to_float(value: &Value) -> f64 {
    f64::try_from(value.clone()).unwrap_or(0.0)
}

/// Reads a byte string, which the API gives as a string or, if it is not UTF-8, as an object.
fn to_bytes(value: &Value) -> Option<ByteString> {
    let json = serde_json::to_value(value).ok()?;
    serde_json::from_value(json).ok()
}

/// Returns the GPUs that jobs hold on some nodes, with parts of GPUs as fractions.
fn gpus_held(nodes: Vec<Value>) -> Value {
    let field = |value: &Value, name| value.get_attr(name).unwrap_or_default();
    let number = |value: &Value, name| field(value, name).as_i64().unwrap_or(0) as f64;
    let items = |value: &Value, name| field(value, name).try_iter().into_iter().flatten();

    let mut held = 0.0;
    for node in &nodes {
        held += number(node, "gpus_held");
        for sharer in items(node, "gpu_states").flat_map(|gpu| items(&gpu, "sharers")) {
            let share = field(&sharer, "share");
            held += number(&share, "shards") / number(&share, "shards_per_gpu");
        }
    }
    let hundredths = (held * 100.0).round() as u64;
    if hundredths.is_multiple_of(100) {
        Value::from(hundredths / 100)
    } else {
        Value::from(hundredths as f64 / 100.0)
    }
}
