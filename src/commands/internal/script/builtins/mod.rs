//! The built-in commands. [`Builtin`] has refused the options that are not implemented here.

mod escapes;
mod files;
mod printf;
mod sequence;
mod state;

use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use jiff::Timestamp;
use jiff::fmt::strtime::{BrokenDownTime, Config, PosixCustom};
use jiff::tz::TimeZone;
use turno_model::bytes::ByteString;
use turno_policy::sandbox::Builtin;

use self::escapes::Octal;
use super::shell::{Flow, Shell, Stop};
use super::simple::MISUSED;
use super::streams::Streams;

const DATE_FORMAT: &[u8] = b"%a %b %e %H:%M:%S %Z %Y";

impl Shell {
    pub fn run_builtin(
        &mut self,
        builtin: Builtin,
        arguments: &[ByteString],
        streams: &Streams,
    ) -> Flow {
        let (has_option, operands) = builtin.split_option(arguments);
        let line = match builtin {
            Builtin::True => return Ok(0),
            Builtin::Chmod | Builtin::Module | Builtin::Ml | Builtin::Ulimit => return Ok(0),
            Builtin::False => return Ok(1),
            Builtin::Test => return self.run_test(arguments, streams),
            Builtin::Bracket => return self.run_bracket(arguments, streams),
            Builtin::Echo => return self.write(&streams.output, &echo(arguments)).map(|()| 0),
            Builtin::Printf => return self.printf(arguments, streams),
            Builtin::Seq => return self.seq(&operands, has_option, streams),
            Builtin::Sleep => return Ok(sleep(arguments).map(|()| 0)?),

            Builtin::Exit => return self.exit(arguments, streams),
            Builtin::Break => return self.leave_loop(arguments, Stop::Break, streams),
            Builtin::Continue => return self.leave_loop(arguments, Stop::Continue, streams),
            Builtin::Export => return self.export(arguments),
            Builtin::Unset => return self.unset(arguments),
            Builtin::Set => return self.set(arguments),
            Builtin::Shift => return self.shift(arguments),
            Builtin::Let => return self.evaluate_each(arguments),

            Builtin::Cd => return self.change_directory(arguments, streams),
            Builtin::Cat => return self.cat(arguments, streams),
            Builtin::Tee => return self.tee(&operands, has_option, streams),
            Builtin::Mkdir => return self.mkdir(&operands, has_option, streams),
            Builtin::Rm => return self.remove(&operands, has_option, streams),

            Builtin::Basename => basename(arguments)?,
            Builtin::Date => self.date(&operands, has_option)?,
            Builtin::Hostname if has_option => turno_sys::host_name().into_bytes(),
            Builtin::Hostname => turno_sys::full_host_name().into_bytes(),
            Builtin::Nproc => self.cpu_count()?.to_string().into_bytes(),
            Builtin::Pwd => self.scope.directory.to_vec(),
        };
        self.write(&streams.output, &[&line[..], b"\n"].concat())?;
        Ok(0)
    }

    fn run_bracket(&mut self, arguments: &[ByteString], streams: &Streams) -> Flow {
        match arguments.split_last() {
            Some((last, condition)) if &last[..] == b"]" => self.run_test(condition, streams),
            _ => self.misused(anyhow!("`]` is missing"), streams),
        }
    }

    fn run_test(&mut self, arguments: &[ByteString], streams: &Streams) -> Flow {
        match self.test(arguments) {
            Ok(holds) => Ok(u8::from(!holds)),
            Err(error) => self.misused(error, streams),
        }
    }

    fn misused(&mut self, error: anyhow::Error, streams: &Streams) -> Flow {
        self.report_failure(Err(error.into()), streams)?;
        Ok(MISUSED)
    }

    fn date(&self, operands: &[&ByteString], is_utc: bool) -> anyhow::Result<Vec<u8>> {
        let format = match operands {
            [] => DATE_FORMAT,
            [format] => &format[1..],
            _ => bail!("date takes one format; put it in quotes"),
        };
        let zone = match self.scope.variables.exported().get("TZ") {
            _ if is_utc => TimeZone::UTC,
            Some(name) => {
                let name = name.to_string_lossy();
                let zone = TimeZone::get(&name).or_else(|_| TimeZone::posix(&name));
                zone.unwrap_or(TimeZone::UTC)
            }
            None => turno_sys::time_zone(),
        };
        let now = Timestamp::now().to_zoned_datetime(zone);
        let config = Config::new().custom(PosixCustom::new()).lenient(true);
        let text = BrokenDownTime::from(&now).to_string_with_config(&config, format)?;
        Ok(text.into_bytes())
    }

    /// Returns what `nproc` prints: `OMP_NUM_THREADS`, or else the number of usable CPUs.
    fn cpu_count(&self) -> anyhow::Result<usize> {
        let exported = self.scope.variables.exported();
        if let Some(threads) = exported.get("OMP_NUM_THREADS")
            && let Ok(threads @ 1..) = threads.to_string_lossy().parse()
        {
            return Ok(threads);
        }
        Ok(std::thread::available_parallelism()?.get())
    }
}

/// Returns what `echo` prints.
fn echo(mut arguments: &[ByteString]) -> Vec<u8> {
    let mut has_newline = true;
    let mut reads_escapes = false;
    while let [first, rest @ ..] = arguments
        && let [b'-', letters @ ..] = &first[..]
        && !letters.is_empty()
        && letters.iter().all(|letter| b"neE".contains(letter))
    {
        for letter in letters {
            match letter {
                b'n' => has_newline = false,
                _ => reads_escapes = *letter == b'e',
            }
        }
        arguments = rest;
    }

    let words: Vec<_> = arguments.iter().map(|word| &word[..]).collect();
    let mut line = words.join(&b' ');
    if reads_escapes {
        let unescaped = escapes::unescape(&line, Octal::AfterZero);
        line = unescaped.text;
        has_newline &= !unescaped.ends_output;
    }
    if has_newline {
        line.push(b'\n');
    }
    line
}

fn basename(arguments: &[ByteString]) -> anyhow::Result<Vec<u8>> {
    let (path, suffix) = match arguments {
        [path] => (path, &[][..]),
        [path, suffix] => (path, &suffix[..]),
        _ => bail!("basename takes a path, and a suffix to remove"),
    };
    let mut names = path.rsplit(|byte| *byte == b'/');
    let Some(name) = names.find(|name| !name.is_empty()) else {
        return Ok(path.iter().take(1).copied().collect());
    };
    let stem = name.strip_suffix(suffix).filter(|stem| !stem.is_empty());
    Ok(stem.unwrap_or(name).to_vec())
}

fn sleep(arguments: &[ByteString]) -> anyhow::Result<()> {
    const UNITS: [(char, f64); 4] = [('s', 1.0), ('m', 60.0), ('h', 3600.0), ('d', 86_400.0)];

    let [time] = arguments else {
        bail!("sleep takes one time, such as 2 or 0.5");
    };
    let time = time.to_string_lossy();
    let mut units = UNITS.iter();
    let with_unit = units.find_map(|(unit, seconds)| Some((time.strip_suffix(*unit)?, *seconds)));
    let (number, unit_seconds) = with_unit.unwrap_or((&time, 1.0));
    let seconds = number
        .parse::<f64>()
        .ok()
        .map(|number| number * unit_seconds);
    let duration = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    std::thread::sleep(duration.with_context(|| format!("`{time}` is no time"))?);
    Ok(())
}
