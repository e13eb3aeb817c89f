//! Parses the `WWW-Authenticate` header, with which a registry says how to log in.

/// How a registry wants a client to log in.
#[derive(Debug, PartialEq)]
pub enum Challenge {
    /// With a name and a password in each request.
    Basic,
    /// With a token from the server at `realm`.
    Bearer {
        realm: String,
        service: Option<String>,
    },
}

impl Challenge {
    /// Returns `None` for a header that is malformed or has another scheme.
    pub fn parse(header: &str) -> Option<Self> {
        let (scheme, parameters) = header.split_once(' ').unwrap_or((header, ""));
        if scheme.eq_ignore_ascii_case("basic") {
            return Some(Self::Basic);
        }
        if !scheme.eq_ignore_ascii_case("bearer") {
            return None;
        }
        Some(Self::Bearer {
            realm: parameter(parameters, "realm")?.to_owned(),
            service: parameter(parameters, "service").map(str::to_owned),
        })
    }
}

/// Finds a value in a list of `name=value` or `name="value"`. A quoted value may hold commas.
fn parameter<'a>(mut list: &'a str, wanted: &str) -> Option<&'a str> {
    loop {
        let (name, rest) = list.split_once('=')?;
        let (value, rest) = match rest.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"')?,
            None => rest.split_once(',').unwrap_or((rest, "")),
        };
        if name.trim_matches([' ', ',']).eq_ignore_ascii_case(wanted) {
            return Some(value);
        }
        list = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quoted_comma_does_not_end_a_parameter() {
        let header = r#"Bearer scope="repository:a:pull,push", realm="https://a/t",service=b"#;
        let expected = Challenge::Bearer {
            realm: "https://a/t".to_owned(),
            service: Some("b".to_owned()),
        };
        assert_eq!(Challenge::parse(header), Some(expected));
        assert_eq!(Challenge::parse("Bearer service=b"), None);
    }
}
