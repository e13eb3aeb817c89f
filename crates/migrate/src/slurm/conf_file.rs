//! Reads Slurm's configuration files: comments, continued lines, `Include` and `DEFAULT`.

use std::io::Read;
use std::path::Path;

use turno_model::limits::MIB;
use turno_model::text;

use super::settings::Settings;
use crate::{Error, Result};

const FILE_BYTES_MAX: usize = 16 * MIB;
const INCLUDE_DEPTH_MAX: usize = 16;
/// Older names of the settings of nodes and partitions, each with today's name.
const ALIASES: [(&str, &str); 3] = [
    ("Procs", "CPUs"),
    ("Feature", "Features"),
    ("Shared", "OverSubscribe"),
];

/// One line of a file, after continued lines have been joined.
pub struct Line {
    /// The file and the line's number.
    pub place: String,
    pub settings: Settings,
}

/// A line that describes some nodes, a partition or the like.
#[derive(Clone, Debug)]
pub struct Section {
    /// The value of the line's first setting.
    pub name: String,
    /// Where it was read, for errors.
    pub place: String,
    /// The other settings, including those of earlier `DEFAULT` lines.
    pub settings: Settings,
}

impl Section {
    /// Returns an error about this section.
    pub fn invalid(&self, cause: String) -> Error {
        Error::InvalidLine {
            place: self.place.clone(),
            cause,
        }
    }
}

/// The contents of `slurm.conf` and of the files that it includes.
#[derive(Default)]
pub struct ConfFile {
    pub global: Settings,
    pub nodes: Vec<Section>,
    pub node_sets: Vec<Section>,
    pub down_nodes: Vec<Section>,
    pub partitions: Vec<Section>,
    pub front_ends: Vec<Section>,
}

impl ConfFile {
    pub fn read(path: &Path) -> Result<Self> {
        let lines = read_lines(path)?;
        if lines.is_empty() {
            return Err(Error::InvalidLine {
                place: path.display().to_string(),
                cause: "it has no settings; give the cluster's slurm.conf".to_owned(),
            });
        }

        let mut conf = Self::default();
        for line in lines {
            conf.add(line);
        }
        conf.nodes = apply_defaults(conf.nodes);
        conf.partitions = apply_defaults(conf.partitions);
        Ok(conf)
    }

    fn add(&mut self, line: Line) {
        let mut settings = line.settings;
        let Some((key, _)) = settings.first() else {
            return;
        };
        let key = key.to_lowercase();
        let sections = match key.as_str() {
            "nodename" => &mut self.nodes,
            "nodeset" => &mut self.node_sets,
            "downnodes" => &mut self.down_nodes,
            "partitionname" => &mut self.partitions,
            "frontendname" => &mut self.front_ends,
            _ => return self.global.extend(settings),
        };
        for (old, new) in ALIASES {
            settings.rename(old, new);
        }
        sections.push(Section {
            name: settings.take(&key).unwrap_or_default(),
            place: line.place,
            settings,
        });
    }
}

/// Adds the settings of each `DEFAULT` line to the sections after it, and removes those lines.
fn apply_defaults(sections: Vec<Section>) -> Vec<Section> {
    let mut defaults = Settings::default();
    let mut complete = Vec::new();
    for section in sections {
        let mut settings = defaults.clone();
        settings.extend(section.settings);
        if section.name.eq_ignore_ascii_case("DEFAULT") {
            defaults = settings;
        } else {
            complete.push(Section {
                settings,
                ..section
            });
        }
    }
    complete
}

/// Returns the lines of a file, with those of the files that it includes.
pub fn read_lines(path: &Path) -> Result<Vec<Line>> {
    let mut reader = Reader {
        directory: path.parent().unwrap_or(Path::new(".")),
        lines: Vec::new(),
    };
    reader.read(path, 0)?;
    Ok(reader.lines)
}

struct Reader<'a> {
    /// The directory from which relative paths start.
    directory: &'a Path,
    lines: Vec<Line>,
}

impl Reader<'_> {
    fn read(&mut self, path: &Path, depth: usize) -> Result<()> {
        for (number, line) in joined_lines(&read_text(path)?) {
            let place = format!("{}:{number}", path.display());
            if let Some((word, name)) = line.split_once(char::is_whitespace)
                && word.eq_ignore_ascii_case("include")
            {
                self.include(name.trim().trim_matches('"'), place, depth)?;
                continue;
            }

            match Settings::parse(&line) {
                Ok(settings) => self.lines.push(Line { place, settings }),
                Err(rest) => {
                    let rest = text::one_line(&text::shorten(&rest, 60));
                    let cause = format!(
                        "`{rest}` is not of the form Key=Value; if the file is a template, give \
                         the one that is made from it"
                    );
                    return Err(Error::InvalidLine { place, cause });
                }
            }
        }
        Ok(())
    }

    fn include(&mut self, name: &str, place: String, depth: usize) -> Result<()> {
        if depth == INCLUDE_DEPTH_MAX {
            let cause = format!(
                "Include goes more than {INCLUDE_DEPTH_MAX} files deep; does a file include itself?"
            );
            return Err(Error::InvalidLine { place, cause });
        }
        let mut lines = self.lines.iter().rev();
        let cluster = lines.find_map(|line| line.settings.get("ClusterName"));
        let name = name.replace("%c", &cluster.unwrap_or_default().to_lowercase());
        let written = self.directory.join(name);

        // In a copy of the files, one that was included by its full path is beside the others.
        let beside = self.directory.join(written.file_name().unwrap_or_default());
        let Some(path) = [&written, &beside].into_iter().find(|path| path.is_file()) else {
            let cause = format!(
                "the included file {} is missing; copy it to {}",
                written.display(),
                beside.display()
            );
            return Err(Error::InvalidLine { place, cause });
        };
        self.read(path, depth + 1)
    }
}

fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(FILE_BYTES_MAX as u64 + 1).read_to_end(&mut bytes))
        .map_err(|source| Error::Unreadable {
            path: path.to_owned(),
            source,
        })?;
    if bytes.len() > FILE_BYTES_MAX {
        return Err(Error::InvalidLine {
            place: path.display().to_string(),
            cause: format!("it is over {}; is it Slurm's?", text::size(FILE_BYTES_MAX)),
        });
    }
    Ok(text::decode_file(&bytes))
}

/// Removes comments and empty lines, and joins each line that ends with `\` to the next. Returns
/// the lines with the numbers at which they begin.
fn joined_lines(text: &str) -> Vec<(usize, String)> {
    let mut lines: Vec<(usize, String)> = Vec::new();
    let mut is_continued = false;
    for (number, line) in (1..).zip(text.lines()) {
        let line = without_comment(line);
        let line = line.trim_end();
        let content = line.strip_suffix('\\').unwrap_or(line);
        match lines.last_mut() {
            Some((_, earlier)) if is_continued => earlier.push_str(content),
            _ => lines.push((number, content.trim_start().to_owned())),
        }
        is_continued = line.ends_with('\\');
    }
    lines.retain(|(_, line)| !line.trim().is_empty());
    lines
}

/// Cuts a line at its first `#`. `\#` stands for the character itself.
fn without_comment(line: &str) -> String {
    let mut kept = String::new();
    for c in line.chars() {
        if c == '#' {
            if !kept.ends_with('\\') {
                break;
            }
            kept.pop();
        }
        kept.push(c);
    }
    kept
}
