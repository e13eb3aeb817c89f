//! The options that say what a job sees of its node: `--contain`, `--mount`, and those of NVIDIA's
//! pyxis.

use turno_model::bytes::ByteString;
use turno_model::limits::MOUNTS_MAX;
use turno_model::spec::Mount;
use turno_model::submission::Submission;
use turno_model::text;

use crate::getopt::ParsedOption;
use crate::{InputError, export};

/// The flags of pyxis that change nothing here. turno's mounts are recursive and private, their
/// places are created, and no job can use a setuid file through them.
const FULFILLED_FLAGS: [&str; 8] = [
    "bind",
    "rbind",
    "private",
    "rprivate",
    "nosuid",
    "x-create=auto",
    "x-create=dir",
    "x-create=file",
];

/// Applies one of these options. Returns false for any other option.
pub fn apply(job: &mut Submission, option: &ParsedOption) -> Result<bool, InputError> {
    match option.opt.name() {
        "contain" => job.contain = Some(true),
        "allow-network" => job.allow_network = Some(true),
        "container-image" if option.value.is_empty() => {
            return Err(option.invalid("name an image, or leave the option out"));
        }
        // The head checks the name. An error here would repeat it, and it may hold a password.
        "container-image" => job.container_image = Some(option.text()),
        "container-workdir" => job.container_workdir = Some(option.value.clone()),
        "container-env" if option.value.contains(&b'=') => {
            return Err(option.invalid("give only names; set a value with --export=ALL,NAME=VALUE"));
        }
        "container-env" => {
            let names = export::names(&option.text());
            job.container_env.get_or_insert_default().extend(names);
        }
        "container-mount-home" => job.container_mount_home = Some(true),
        "no-container-mount-home" => job.container_mount_home = Some(false),
        "mount" => {
            let mount = parse_mount(&option.value).map_err(|cause| option.invalid(cause))?;
            add_mount(job.mounts.get_or_insert_default(), mount)?;
        }
        "container-mounts" => {
            let mounts = job.container_mounts.get_or_insert_default();
            let items = option.value.split(|&byte| byte == b',');
            for item in items
                .map(<[u8]>::trim_ascii)
                .filter(|item| !item.is_empty())
            {
                let mount = parse_pyxis_mount(item).map_err(|cause| option.invalid(cause))?;
                add_mount(mounts, mount)?;
            }
        }
        _ => return Ok(false),
    }
    Ok(true)
}

fn add_mount(mounts: &mut Vec<Mount>, mount: Mount) -> Result<(), InputError> {
    if mounts.len() >= MOUNTS_MAX {
        return Err(InputError::new(format!(
            "a job has at most {MOUNTS_MAX} mounts; mount a folder above them"
        )));
    }
    mounts.push(mount);
    Ok(())
}

fn malformed_mount() -> InputError {
    InputError::new("write HOST, HOST:PLACE or HOST:PLACE:ro, like /srv/data:/data:ro")
}

/// Parses `HOST[:PLACE][:ro]`. If there is a place, the host's path may itself contain colons.
fn parse_mount(text: &[u8]) -> Result<Mount, InputError> {
    let (paths, read_only) = match text.strip_suffix(b":ro") {
        Some(paths) => (paths, true),
        None => (text.strip_suffix(b":rw").unwrap_or(text), false),
    };
    let (host, place) = match paths.iter().rposition(|&byte| byte == b':') {
        Some(colon) => (&paths[..colon], &paths[colon + 1..]),
        None => (paths, &[][..]),
    };
    if host.is_empty() || paths.ends_with(b":") {
        return Err(malformed_mount());
    }
    Ok(Mount {
        host: ByteString::from(host),
        guest: String::from_utf8_lossy(place).into_owned(),
        read_only,
    })
}

/// Parses `HOST[:PLACE][:FLAGS]`, where `+` separates the flags.
fn parse_pyxis_mount(text: &[u8]) -> Result<Mount, InputError> {
    let fields: Vec<_> = text.split(|&byte| byte == b':').collect();
    let (host, place, flags): (&[u8], &[u8], &[u8]) = match fields[..] {
        [host] => (host, b"", b""),
        [host, flags @ (b"ro" | b"rw")] => (host, b"", flags),
        [host, place] => (host, place, b""),
        [host, place, flags] => (host, place, flags),
        _ => return Err(malformed_mount()),
    };
    if host.is_empty() {
        return Err(malformed_mount());
    }

    let mut read_only = false;
    for flag in String::from_utf8_lossy(flags).split_terminator('+') {
        match flag {
            "ro" => read_only = true,
            "rw" => read_only = false,
            _ if FULFILLED_FLAGS.contains(&flag) => {}
            _ => {
                let flag = text::shorten(flag, 80);
                return Err(InputError::new(format!(
                    "turno does not support the mount flag {flag}; write ro or rw"
                )));
            }
        }
    }
    Ok(Mount {
        host: ByteString::from(host),
        guest: String::from_utf8_lossy(place).into_owned(),
        read_only,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::option_table::{SBATCH, SRUN};

    fn mount(host: &str, guest: &str, read_only: bool) -> Result<Mount, InputError> {
        Ok(Mount {
            host: host.into(),
            guest: guest.to_owned(),
            read_only,
        })
    }

    #[test]
    fn a_mount_may_leave_out_its_place() {
        for parse in [parse_mount, parse_pyxis_mount] {
            assert_eq!(parse(b"/a"), mount("/a", "", false));
            assert_eq!(parse(b"/a:ro"), mount("/a", "", true));
            assert_eq!(parse(b"./a:/b:rw"), mount("./a", "/b", false));
            assert_eq!(parse(b":/b"), Err(malformed_mount()));
        }
        assert_eq!(parse_mount(b"/a:b:/c:ro"), mount("/a:b", "/c", true));
    }

    #[test]
    fn a_flag_of_pyxis_that_would_change_the_mount_is_refused() {
        let mounted = parse_pyxis_mount(b"/a:/b:ro+rprivate");
        assert_eq!(mounted, mount("/a", "/b", true));
        let error = parse_pyxis_mount(b"/a:/b:rw+noexec").unwrap_err();
        assert!(error.to_string().contains("flag noexec"), "{error}");
    }

    #[test]
    fn these_options_take_no_abbreviation_from_another() {
        for (grammar, written, meant) in [
            (&SBATCH, "--con=intel", "constraint"),
            (&SRUN, "--a=lab", "account"),
            (&SRUN, "--contain", "contain"),
            (&SRUN, "--container-i=ubuntu", "container-image"),
        ] {
            let parsed = grammar.parse([ByteString::from(written)]).unwrap();
            assert!(parsed.has(meant), "{written}");
        }
        let parsed = SBATCH.parse([ByteString::from("--conti")]).unwrap();
        assert!(parsed.warnings[0].starts_with("--contiguous"));
    }
}
