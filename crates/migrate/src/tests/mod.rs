//! Tests of the conversion and of the import, which need no Slurm. The test that compares both
//! systems is in `tests/integration/full/migration.rs`.

mod configuration;
mod files;
mod history;
mod limits;

use std::fs;
use std::path::Path;

use turno_model::config::{Config, NodeConfig};

use crate::{CONFIG_FILE, Conversion, Result, Site, convert};

/// Reads a site from these files, of which the first is `slurm.conf`.
fn read_files(files: &[(&str, &str)]) -> Result<Site> {
    let directory = tempfile::tempdir().unwrap();
    for (name, text) in files {
        fs::write(directory.path().join(name), text).unwrap();
    }
    Site::from_files(&directory.path().join(files[0].0))
}

fn site(slurm_conf: &str) -> Site {
    read_files(&[("slurm.conf", slurm_conf)]).unwrap()
}

fn converted(site: &Site) -> Conversion {
    convert(site, Path::new("/etc/turno")).unwrap()
}

impl Conversion {
    fn text_of(&self, name: &str) -> &str {
        let file = self.files.iter().find(|file| file.name == name);
        &file.unwrap().text
    }

    /// Loads the generated configuration.
    fn config(&self) -> Config {
        let text = self.text_of(CONFIG_FILE).as_bytes();
        turno_config::parse(
            Path::new(CONFIG_FILE),
            text,
            NodeConfig::new("head", 1, 1024),
        )
        .unwrap()
    }

    /// Asserts that a note about `subject` has `words` in its explanation.
    #[track_caller]
    fn assert_note(&self, subject: &str, words: &str) {
        let explanation = self.notes.about(subject).unwrap_or_default();
        assert!(explanation.contains(words), "{}", self.notes.report());
    }
}
