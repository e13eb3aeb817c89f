//! The `[mail]` section, which configures outgoing mail.

use std::path::{Path, PathBuf};

use lettre::message::Mailbox;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use toml::Spanned;
use turno_model::config::{MailConfig, MailSecret, SmtpConfig, SmtpSecurity};
use turno_model::config_error::{ConfigError, SpannedText};
use turno_sys::http_client;
use url::Url;

use crate::credentials::{OAuthSection, Secret};
use crate::value::InvalidValue;
use crate::{credentials, email_address, value};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Section {
    smtp: Option<SpannedText>,
    from: Option<SpannedText>,
    domain: Option<SpannedText>,
    tls: Option<SpannedText>,
    username: Option<SpannedText>,
    password: Option<SpannedText>,
    password_file: Option<SpannedText>,
    oauth2: Option<OAuthSection>,
    ca_file: Option<SpannedText>,
    templates: Option<SpannedText>,
    burst: Option<Spanned<u32>>,
    tail_lines: Option<Spanned<u32>>,
    usage_notes: Option<bool>,
}

impl Section {
    /// Returns the first setting that has a meaning only together with `smtp`.
    fn first_server_setting(&self) -> Option<&SpannedText> {
        let settings = [
            &self.tls,
            &self.username,
            &self.password,
            &self.password_file,
            &self.ca_file,
        ];
        let oauth = self.oauth2.as_ref().map(|oauth| &oauth.token_url);
        settings.into_iter().find_map(Option::as_ref).or(oauth)
    }
}

pub fn check(section: &Section, config_dir: &Path) -> Result<MailConfig, ConfigError> {
    if section.smtp.is_none()
        && let Some(setting) = section.first_server_setting()
    {
        let cause = "this setting needs a server; add smtp = \"smtp://HOST:PORT\"";
        return Err(ConfigError::at(setting, cause));
    }

    Ok(MailConfig {
        templates: value::parse_optional("templates", &section.templates, |name| {
            templates_directory(name, config_dir)
        })?,
        burst: at_most("burst", &section.burst, 100)?.unwrap_or(8),
        tail_lines: at_most("tail_lines", &section.tail_lines, 200)?.unwrap_or(20) as usize,
        usage_notes: section.usage_notes.unwrap_or(true),
        from: value::parse_optional("from", &section.from, sender)?
            .unwrap_or_else(|| "turno@localhost".to_owned()),
        domain: value::parse_optional("domain", &section.domain, domain)?
            .unwrap_or_else(|| "localhost".to_owned()),
        smtp: match &section.smtp {
            Some(url) => Some(smtp(url, section, config_dir)?),
            None => None,
        },
    })
}

fn at_most(
    key: &str,
    setting: &Option<Spanned<u32>>,
    max: u32,
) -> Result<Option<u32>, ConfigError> {
    let Some(setting) = setting else {
        return Ok(None);
    };
    if *setting.get_ref() > max {
        return Err(ConfigError::at(setting, format!("{key} is at most {max}")));
    }
    Ok(Some(*setting.get_ref()))
}

fn templates_directory(name: &str, config_dir: &Path) -> Result<PathBuf, InvalidValue> {
    let path = config_dir.join(name);
    if !path.is_dir() {
        return Err(InvalidValue::new(format!("there is no folder {name}")));
    }
    Ok(path)
}

fn sender(text: &str) -> Result<String, InvalidValue> {
    if text.parse::<Mailbox>().is_err() {
        return Err(InvalidValue::new(
            "write an address, like \"turno@example.org\" or \"The Lab <turno@example.org>\"",
        ));
    }
    Ok(text.to_owned())
}

fn domain(text: &str) -> Result<String, InvalidValue> {
    if email_address::address_of("user", text).is_none() {
        return Err(InvalidValue::new(
            "write what follows the @ in users' addresses, like \"example.org\"",
        ));
    }
    Ok(text.to_owned())
}

fn smtp(
    url_setting: &SpannedText,
    section: &Section,
    config_dir: &Path,
) -> Result<SmtpConfig, ConfigError> {
    let url = value::parse("smtp", url_setting, smtp_url)?;
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let login = login(&url, url_setting, section, config_dir)?;
    let in_section = value::parse_optional("tls", &section.tls, parse_security)?;
    let in_url = value::parse("smtp", url_setting, |_| security_in_query(&url))?;

    let (security, default_port) = if url.scheme() == "smtps" {
        (SmtpSecurity::Tls, 465)
    } else if let Some(security) = in_section.or(in_url) {
        (security, 25)
    } else if login.is_some() && !http_client::is_loopback(host) {
        // A password never crosses a network unencrypted unless the admin says so.
        (SmtpSecurity::StartTls, 587)
    } else {
        (SmtpSecurity::Opportunistic, 25)
    };
    Ok(SmtpConfig {
        host: host.to_owned(),
        port: url.port().unwrap_or(default_port),
        security,
        login,
        ca_file: credentials::ca_file(&section.ca_file, config_dir)?,
    })
}

fn smtp_url(text: &str) -> Result<Url, InvalidValue> {
    match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "smtp" | "smtps") && url.has_host() => Ok(url),
        _ => Err(InvalidValue::new(
            "write \"smtp://HOST:PORT\", or \"smtps://HOST:PORT\" for TLS from the start",
        )),
    }
}

/// Returns the user name and its secret. The section's settings override those in the URL.
fn login(
    url: &Url,
    url_setting: &SpannedText,
    section: &Section,
    config_dir: &Path,
) -> Result<Option<(String, MailSecret)>, ConfigError> {
    let decode = |part: &str| percent_decode_str(part).decode_utf8_lossy().into_owned();
    let username = match &section.username {
        Some(name) => Some(name.get_ref().clone()),
        None if url.username().is_empty() => None,
        None => Some(decode(url.username())),
    };
    let password = Secret::new("password", &section.password, &section.password_file)
        .read(config_dir)?
        .or(url.password().map(decode));
    let secret = credentials::mail_secret(password, &section.oauth2, config_dir)?;

    if username.is_some() != secret.is_some() {
        let secret_setting = if section.oauth2.is_some() {
            "[mail.oauth2]"
        } else {
            "password (or password_file)"
        };
        let cause = format!("a login needs both username and {secret_setting}");
        return Err(ConfigError::at(url_setting, cause));
    }
    Ok(username.zip(secret))
}

/// Returns the value of the URL's first `?tls=`, which is the only parameter that it may have.
fn security_in_query(url: &Url) -> Result<Option<SmtpSecurity>, InvalidValue> {
    let mut first = None;
    for (key, value) in url.query_pairs() {
        if key != "tls" {
            return Err(InvalidValue::new(format!(
                "{key} is not a setting of the URL"
            )));
        }
        first.get_or_insert(parse_security(&value)?);
    }
    Ok(first)
}

fn parse_security(text: &str) -> Result<SmtpSecurity, InvalidValue> {
    match text {
        "required" | "starttls" => Ok(SmtpSecurity::StartTls),
        "opportunistic" => Ok(SmtpSecurity::Opportunistic),
        "none" => Ok(SmtpSecurity::None),
        _ => Err(InvalidValue::new(
            "write \"required\", \"opportunistic\" or \"none\"; for TLS from the start, use \
             smtps://",
        )),
    }
}
