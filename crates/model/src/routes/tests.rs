//! Checks the route table against the OpenAPI document, and the encoding of parameters.

use std::collections::{BTreeMap, BTreeSet};
use std::marker::PhantomData;

use serde_json::Value;
use utoipa::ToSchema;

use super::{NoBody, NoContent, RawBytes, Upgrade};
use crate::routes;

const OPENAPI: &str = include_str!("../../../../tests/formats/openapi.json");

/// What both the route table and the OpenAPI document say about a route.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Signature {
    pub method: String,
    pub path: String,
    pub body: String,
    pub response: String,
}

/// Gives the name that `content_name` finds in the document for a body of type `T`.
///
/// Markers and containers have an inherent `name`, which takes precedence over [`NamedSchema`].
pub struct Schema<T>(PhantomData<T>);

pub trait NamedSchema {
    fn name() -> String;
}

impl<T: ToSchema> NamedSchema for Schema<T> {
    fn name() -> String {
        T::name().into_owned()
    }
}

macro_rules! name_schema {
    ($type:ty $(where $item:ident)? => $name:expr) => {
        impl<$($item: ToSchema)?> Schema<$type> {
            pub fn name() -> String {
                $name.into()
            }
        }
    };
}

name_schema!(NoBody => "none");
name_schema!(NoContent => "204");
name_schema!(Upgrade => "101");
name_schema!(RawBytes => "bytes");
name_schema!(Option<T> where T => T::name());
name_schema!(Vec<T> where T => format!("array of {}", T::name()));
name_schema!(BTreeMap<String, T> where T => format!("map of {}", T::name()));

fn schema_name(schema: &Value) -> String {
    if let Some(reference) = schema["$ref"].as_str() {
        return reference.rsplit('/').next().unwrap().to_owned();
    }
    if let Some(choices) = schema["oneOf"].as_array() {
        let not_null = choices.iter().find(|choice| choice["type"] != "null");
        return schema_name(not_null.unwrap());
    }
    match schema["type"].as_str() {
        Some("array") => format!("array of {}", schema_name(&schema["items"])),
        Some("object") => format!("map of {}", schema_name(&schema["additionalProperties"])),
        Some("integer") if schema["format"] == "int64" => "i64".to_owned(),
        _ => panic!("unexpected schema: {schema}"),
    }
}

/// Names the content of a request body or a response, if it has any.
fn content_name(message: &Value) -> Option<String> {
    match message.get("content")?.get("application/json") {
        Some(json) => Some(schema_name(&json["schema"])),
        None => Some("bytes".to_owned()),
    }
}

fn documented_signatures() -> BTreeSet<Signature> {
    let document: Value = serde_json::from_str(OPENAPI).unwrap();
    let mut signatures = BTreeSet::new();
    for (path, operations) in document["paths"].as_object().unwrap() {
        for (method, operation) in operations.as_object().unwrap() {
            let mut responses = operation["responses"].as_object().unwrap().iter();
            let (status, success) = responses
                .find(|(status, _)| status.starts_with(['1', '2']))
                .unwrap();
            signatures.insert(Signature {
                method: method.clone(),
                path: path.clone(),
                body: content_name(&operation["requestBody"]).unwrap_or("none".to_owned()),
                response: content_name(success).unwrap_or(status.clone()),
            });
        }
    }
    signatures
}

#[test]
fn the_route_table_agrees_with_the_openapi_document() {
    let mut described = BTreeSet::new();
    for signature in super::public::signatures() {
        assert_eq!(described.replace(signature), None, "described twice");
    }
    let documented = documented_signatures();

    let only_described: Vec<_> = described.difference(&documented).collect();
    let only_documented: Vec<_> = documented.difference(&described).collect();
    assert!(
        only_described.is_empty() && only_documented.is_empty(),
        "only in the table: {only_described:#?}\nonly in the document: {only_documented:#?}"
    );
}

#[test]
fn parameters_are_percent_encoded() {
    let (method, target) = routes::end_exception("a/b?c", "x y+é")
        .query("only", "a&b=c")
        .optional_query("revision", None::<&str>)
        .query_bytes("path", b"\xff")
        .encoded_query("")
        .into_parts();

    assert_eq!(method, http::Method::DELETE);
    assert_eq!(
        target,
        "/api/v1/users/a%2Fb%3Fc/exceptions/x%20y%2B%C3%A9?only=a%26b%3Dc&path=%FF"
    );
}
