//! The `[apps]` section, and the files that define apps.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Deserialize;
use toml::Spanned;
use turno_model::app::JobPort;
use turno_model::config::{AppDefinition, AppOrigins, AppsConfig, IdleLimits, PortalConfig};
use turno_model::config_error::{ConfigError, SpannedQuantity, SpannedText};
use turno_model::ids::Digest;
use turno_model::text;
use turno_slurm::script;
use turno_slurm::time::Clock;
use url::{Host, Url};

use crate::changes::Settings;
use crate::value::{self, InvalidValue};
use crate::{LoadError, read_file};

/// The directory of a site's apps, beside its configuration file.
const DIRECTORY_NAME: &str = "apps.d";
const APPS_MAX: usize = 200;
const DEFAULT_IDLE_STOP_S: u64 = 2 * 3600;

const BUILT_IN: [(&str, &str); 3] = [
    ("code-server", include_str!("../apps/code-server.toml")),
    ("jupyter", include_str!("../apps/jupyter.toml")),
    ("tensorboard", include_str!("../apps/tensorboard.toml")),
];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Section {
    url: Option<SpannedText>,
    idle_warning: Option<SpannedQuantity>,
    idle_stop: Option<SpannedQuantity>,
}

/// The file of one app. For a built-in app, it needs only the keys that it changes.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct AppFile {
    enabled: Option<bool>,
    title: Option<SpannedText>,
    description: Option<SpannedText>,
    setup: Option<String>,
    command: Option<SpannedText>,
    port: Option<Spanned<u32>>,
    path: Option<SpannedText>,
    options: Option<SpannedText>,
}

/// Checks the section, and returns it with the built-in apps.
pub fn check(section: &Section, portal: &PortalConfig) -> Result<AppsConfig, ConfigError> {
    let mut catalog = BTreeMap::new();
    for (name, source) in BUILT_IN {
        apply_file(&mut catalog, name, source).expect("the built-in apps are valid");
    }
    Ok(AppsConfig {
        origins: value::parse_optional("url", &section.url, |text| origins(text, portal))?,
        idle: idle_limits(section)?,
        catalog,
    })
}

fn origins(text: &str, portal: &PortalConfig) -> Result<AppOrigins, InvalidValue> {
    let malformed = || {
        InvalidValue::new(
            "write a * for the first part of the host name, and no path, like \
             \"https://*.lab-apps.example\"",
        )
    };
    let (scheme, rest) = text.split_once("://*.").ok_or_else(malformed)?;
    let url = Url::parse(&format!("{scheme}://{rest}")).map_err(|_| malformed())?;
    let is_bare = url.as_str().trim_end_matches('/') == url.origin().ascii_serialization();
    let Some(Host::Domain(domain)) = url.host() else {
        return Err(malformed());
    };
    if !is_bare || !matches!(url.scheme(), "http" | "https") || !text::is_plain_name(domain) {
        return Err(malformed());
    }

    let origins = AppOrigins {
        is_https: url.scheme() == "https",
        domain: domain.to_owned(),
        port: url.port(),
    };
    let portal_url = portal.url.as_deref().and_then(|url| Url::parse(url).ok());
    if let Some(portal_url) = portal_url {
        let host = portal_url.host_str().unwrap_or_default();
        if origins.job_at(host).is_some() {
            return Err(InvalidValue::new(
                "the portal's host name would be an app's; choose another domain",
            ));
        }
        if portal_url.scheme() == "https" && !origins.is_https {
            return Err(InvalidValue::new(
                "the portal has https, so apps need it too",
            ));
        }
    }
    Ok(origins)
}

fn idle_limits(section: &Section) -> Result<Option<IdleLimits>, ConfigError> {
    let stop_s = match &section.idle_stop {
        Some(stop) if stop.get_ref().as_str() == Some("never") => return Ok(None),
        stop => value::period_s_or("idle_stop", stop, DEFAULT_IDLE_STOP_S)?,
    };
    let warn_s = value::period_s_or("idle_warning", &section.idle_warning, stop_s / 2)?;
    if let Some(warning) = &section.idle_warning
        && warn_s >= stop_s
    {
        let cause = "idle_warning must be shorter than idle_stop";
        return Err(ConfigError::at(warning, cause));
    }
    Ok(Some(IdleLimits { warn_s, stop_s }))
}

/// Applies the site's files to the catalogue, and notes each file in `written`.
pub fn load_site_files(
    config_dir: &Path,
    catalog: &mut BTreeMap<String, AppDefinition>,
    written: &mut Settings,
) -> Result<(), LoadError> {
    let directory = config_dir.join(DIRECTORY_NAME);
    let paths = app_files(&directory).map_err(|source| LoadError::Unreadable {
        path: directory,
        source,
    })?;
    for (index, path) in paths.into_iter().enumerate() {
        let invalid = |line_and_cause| LoadError::Invalid {
            path: path.clone(),
            line_and_cause,
        };
        if index == APPS_MAX {
            return Err(invalid(format!("1: a site has at most {APPS_MAX} apps")));
        }
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let name = value::plain_name(&name.to_lowercase())
            .map_err(|cause| invalid(format!("1: the file's name is the app's, and {cause}")))?;
        let bytes = read_file(&path)?;
        let source = text::decode_toml(&bytes).map_err(|error| invalid(error.to_string()))?;
        apply_file(catalog, &name, &source).map_err(|error| invalid(error.with_line(&source)))?;

        let digest = Digest::of(source.as_bytes()).to_string();
        written.insert(format!("app.{name}"), format!("version {}", &digest[..8]));
    }
    Ok(())
}

/// Lists the TOML files in order of name. Hidden ones, such as an editor's, are left out.
fn app_files(directory: &Path) -> io::Result<Vec<PathBuf>> {
    if !directory.is_dir() {
        return Ok(Vec::new());
    }
    let mut paths = Vec::new();
    for entry in directory.read_dir()? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_lowercase();
        if name.ends_with(".toml") && !name.starts_with('.') {
            paths.push(entry.path());
        }
    }
    paths.sort();
    Ok(paths)
}

/// Adds an app to the catalogue, or changes or removes the one that has its name.
fn apply_file(
    catalog: &mut BTreeMap<String, AppDefinition>,
    name: &str,
    source: &str,
) -> Result<(), ConfigError> {
    let file: AppFile = toml::from_str(source)?;
    let mut app = catalog.remove(name).unwrap_or_else(|| AppDefinition {
        title: name.to_owned(),
        description: String::new(),
        setup: String::new(),
        command: String::new(),
        port: JobPort::AppSocket,
        path: "/".to_owned(),
        options: String::new(),
    });
    if file.enabled == Some(false) {
        return Ok(());
    }

    if let Some(title) = &file.title {
        app.title = value::parse("title", title, label)?;
        if app.title.is_empty() {
            app.title = name.to_owned();
        }
    }
    if let Some(description) = &file.description {
        app.description = value::parse("description", description, label)?;
    }
    if let Some(path) = &file.path {
        app.path = value::parse("path", path, first_path)?;
    }
    if let Some(options) = &file.options {
        app.options = value::parse("options", options, sbatch_options)?;
    }
    if let Some(setup) = file.setup {
        app.setup = setup;
    }
    if let Some(port) = &file.port {
        let Ok(number @ 1024..) = u16::try_from(*port.get_ref()) else {
            return Err(ConfigError::at(port, "port must be from 1024 to 65535"));
        };
        app.port = JobPort::Tcp(number);
    }
    if let Some(command) = &file.command {
        app.command = command.get_ref().clone();
        if file.port.is_none() {
            app.port = JobPort::AppSocket;
        }
        check_listener(&app, command)?;
    }
    if app.command.trim().is_empty() {
        let cause = "an app needs a command, which starts its server";
        return Err(ConfigError::at(&Spanned::new(0..0, ()), cause));
    }
    catalog.insert(name.to_owned(), app);
    Ok(())
}

/// Refuses a command that would listen on the node's own network, where every user can connect.
fn check_listener(app: &AppDefinition, command: &SpannedText) -> Result<(), ConfigError> {
    if app.port == JobPort::AppSocket && !app.command.contains("TURNO_APP_SOCKET") {
        let cause = "make the command listen at \"$TURNO_APP_SOCKET\", or give its TCP port, like \
                     port = 8501; if the server reads that variable itself, name it in a comment";
        return Err(ConfigError::at(command, cause));
    }
    Ok(())
}

fn label(text: &str) -> Result<String, InvalidValue> {
    if text.len() > 200 || text::printable(text) != text {
        return Err(InvalidValue::new("write one line of up to 200 bytes"));
    }
    Ok(text.to_owned())
}

fn first_path(text: &str) -> Result<String, InvalidValue> {
    if !turno_model::app::is_url_path(text) {
        return Err(InvalidValue::new(
            "write it as in a URL, starting with /, like \"/lab\"",
        ));
    }
    Ok(text.to_owned())
}

fn sbatch_options(text: &str) -> Result<String, InvalidValue> {
    let options = text.replace(['\r', '\n'], " ");
    let clock = Clock {
        now: Timestamp::now(),
        zone: TimeZone::UTC,
        format: None,
    };
    let script = format!("#!/bin/sh\n#SBATCH {options}\ntrue\n");
    script::read("the job's script", script.as_bytes(), &clock)?;
    Ok(options)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use turno_model::config::{Config, NodeConfig};

    use super::*;

    fn load(settings: &str, files: &[(&str, &str)]) -> Result<Config, String> {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("turno.toml");
        fs::write(&path, settings).unwrap();
        let apps = directory.path().join(DIRECTORY_NAME);
        fs::create_dir(&apps).unwrap();
        for (name, text) in files {
            fs::write(apps.join(name), text).unwrap();
        }
        crate::load(Some(&path), NodeConfig::new("here", 1, 1024)).map_err(|it| it.to_string())
    }

    #[test]
    fn a_sites_files_add_change_and_remove_apps() {
        let files = [
            (
                "Board.toml",
                "\u{feff}port = 8080\r\ncommand = '''\r\na\r\nb'''",
            ),
            ("jupyter.toml", "setup = 'module load python'"),
            ("tensorboard.toml", "enabled = false"),
            (".#jupyter.toml", "an editor's lock"),
            ("jupyter.toml~", "an editor's backup"),
        ];
        let catalog = load("", &files).unwrap().apps.catalog;
        let names = Vec::from_iter(catalog.keys());
        assert_eq!(names, ["board", "code-server", "jupyter"]);
        assert_eq!(catalog["board"].port, JobPort::Tcp(8080));
        assert_eq!(catalog["board"].command, "a\nb");
        assert_eq!(catalog["jupyter"].setup, "module load python");
        assert_eq!(catalog["jupyter"].title, "JupyterLab");
    }

    #[test]
    fn a_wrong_file_is_named_with_its_line() {
        for (text, words) in [
            ("title = 'A'", "a.toml:1: an app needs a command"),
            (
                "\ncommand = 'serve 8000'",
                "a.toml:2: make the command listen",
            ),
            ("port = 80", "port must be from 1024 to 65535"),
            ("options = '--nonsense'", "--nonsense"),
            ("path = 'lab'", "starting with /"),
        ] {
            let error = load("", &[("a.toml", text)]).err().unwrap();
            assert!(error.contains(words), "{error}");
        }
    }

    #[test]
    fn apps_cannot_share_an_origin_with_the_portal_or_each_other() {
        let with_url = |url: &str| {
            let portal = "[portal]\nurl = 'https://job-1.lab.example'";
            load(&format!("{portal}\n[apps]\nurl = '{url}'"), &[])
        };
        let origins = with_url("https://*.Apps.example:443/")
            .unwrap()
            .apps
            .origins;
        let job = turno_model::ids::JobId(7);
        assert_eq!(origins.unwrap().of(job), "https://job-7.apps.example");
        for url in [
            "https://apps.example",
            "https://*.apps.example/apps",
            "https://*.*.example",
            "https://*.10.0.0.1",
            "https://*.lab.example",
            "http://*.apps.example",
        ] {
            assert!(with_url(url).is_err(), "{url}");
        }
    }

    #[test]
    fn idle_apps_are_stopped_unless_the_site_says_never() {
        let idle = |settings| load(&format!("[apps]\n{settings}"), &[]).map(|it| it.apps.idle);
        let limits = |warn_s, stop_s| Ok(Some(IdleLimits { warn_s, stop_s }));
        assert_eq!(idle(""), limits(3600, 7200));
        assert_eq!(idle("idle_stop = '10m'"), limits(300, 600));
        assert_eq!(idle("idle_stop = 'never'"), Ok(None));
        assert!(idle("idle_warning = '3h'").is_err());
    }
}
