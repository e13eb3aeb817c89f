//! The keyword `time`, and `/usr/bin/time`.
//!
//! Guests are no children of the interpreter, so their CPU time comes from the head's record of the
//! job's steps.

use std::time::{Duration, Instant};

use anyhow::Context;
use nix::sys::resource::{UsageWho, getrusage};
use turno_client::Client;
use turno_model::ids::JobSelector;
use turno_model::outcome::Usage;
use turno_model::step::StepRecord;
use turno_policy::sandbox::syntax::Timing;
use turno_policy::sandbox::{Action, TimeOptions};

use super::shell::{Flow, Shell};
use super::streams::Streams;
use crate::runtime;

const KEYWORD_FORMAT: &str = "\nreal\t%3lR\nuser\t%3lU\nsys\t%3lS";
const POSIX_FORMAT: &str = "real %2R\nuser %2U\nsys %2S";
const PROGRAM_FORMAT: &str = "%Uuser %Ssystem %Eelapsed %PCPU (0avgtext+0avgdata %Mmaxresident)k";

/// How long the head may take to learn of a step's end, after its `srun` has.
const REPORT_TIME_MAX: Duration = Duration::from_secs(5);
const REPORT_POLL_PERIOD: Duration = Duration::from_millis(10);

/// What a command has used.
struct Times {
    real: Duration,
    usage: Usage,
}

struct Stopwatch {
    earlier_steps: Option<u32>,
    own_usage: Usage,
    started: Instant,
}

impl Stopwatch {
    fn start() -> anyhow::Result<Self> {
        Ok(Self {
            earlier_steps: steps()?.iter().map(|step| step.number).max(),
            own_usage: own_usage()?,
            started: Instant::now(),
        })
    }

    fn stop(self) -> anyhow::Result<Times> {
        let real = self.started.elapsed();
        let own = own_usage()?;
        let mut usage = Usage {
            user_cpu_ms: own.user_cpu_ms - self.own_usage.user_cpu_ms,
            system_cpu_ms: own.system_cpu_ms - self.own_usage.system_cpu_ms,
            ..Usage::default()
        };
        for step in self.ended_steps()? {
            let of_step = step.outcome.and_then(|it| it.usage).unwrap_or_default();
            usage.user_cpu_ms += of_step.user_cpu_ms;
            usage.system_cpu_ms += of_step.system_cpu_ms;
            usage.peak_memory_kib = usage.peak_memory_kib.max(of_step.peak_memory_kib);
        }
        Ok(Times { real, usage })
    }

    /// Returns the steps since the start, once the head has their results.
    fn ended_steps(&self) -> anyhow::Result<Vec<StepRecord>> {
        let deadline = Instant::now() + REPORT_TIME_MAX;
        loop {
            let mut steps = steps()?;
            steps.retain(|step| Some(step.number) > self.earlier_steps);
            if steps.iter().all(|step| step.ended.is_some()) || Instant::now() > deadline {
                return Ok(steps);
            }
            std::thread::sleep(REPORT_POLL_PERIOD);
        }
    }
}

fn steps() -> anyhow::Result<Vec<StepRecord>> {
    let job = std::env::var("SLURM_JOB_ID")?;
    let job: JobSelector = job.parse().map_err(anyhow::Error::msg)?;
    let client = Client::from_environment()?.for_steps();
    runtime::block_on(async { Ok(client.steps(job.id).await?) })
        .context("cannot ask the head for the steps' CPU time")
}

/// Returns the CPU time of this process and of its children that have ended, such as compilers.
fn own_usage() -> anyhow::Result<Usage> {
    let mut total = Usage::default();
    for who in [UsageWho::RUSAGE_SELF, UsageWho::RUSAGE_CHILDREN] {
        let usage = turno_sys::usage_of(getrusage(who)?.as_ref());
        total.user_cpu_ms += usage.user_cpu_ms;
        total.system_cpu_ms += usage.system_cpu_ms;
    }
    Ok(total)
}

impl Shell {
    pub fn run_with_time_keyword(
        &mut self,
        timing: Timing,
        streams: &Streams,
        run: impl FnOnce(&mut Self) -> Flow,
    ) -> Flow {
        let stopwatch = Stopwatch::start()?;
        let flow = run(self);
        let times = stopwatch.stop()?;

        let format = match (timing, self.scope.variables.get("TIMEFORMAT")) {
            (Timing::Posix, _) => POSIX_FORMAT.to_owned(),
            (Timing::Default, Some(format)) => format.to_string_lossy().into_owned(),
            (Timing::Default, None) => KEYWORD_FORMAT.to_owned(),
        };
        if !format.is_empty() {
            self.write(&streams.error, times.as_keyword_does(&format).as_bytes())?;
        }
        flow
    }

    pub fn run_with_time_program(
        &mut self,
        options: &TimeOptions,
        action: &Action,
        streams: &Streams,
    ) -> Flow {
        let report = match &options.output {
            Some(path) => self.open_output(path, options.appends, streams)?,
            None => streams.error.clone(),
        };
        let stopwatch = Stopwatch::start()?;
        let flow = self.perform(action, streams);
        let status = self.report_failure(flow, streams)?;
        let times = stopwatch.stop()?;

        let mut text = String::new();
        if status != 0 {
            text = format!("Command exited with non-zero status {status}\n");
        }
        let format = options.format.as_ref().map(|it| it.to_string_lossy());
        text += &times.as_program_does(format.as_deref().unwrap_or(PROGRAM_FORMAT), status);
        self.write(&report, text.as_bytes())?;
        Ok(status)
    }
}

impl Times {
    fn real_ms(&self) -> u64 {
        self.real.as_millis() as u64
    }

    fn cpu_percent(&self) -> f64 {
        100.0 * self.usage.cpu_ms() as f64 / self.real_ms().max(1) as f64
    }

    /// Fills in a format of bash's `TIMEFORMAT`.
    fn as_keyword_does(&self, format: &str) -> String {
        let mut text = String::new();
        let mut rest = format.chars().peekable();
        while let Some(character) = rest.next() {
            if character != '%' {
                text.push(character);
                continue;
            }
            let digits = rest.next_if(char::is_ascii_digit);
            let digits = digits.and_then(|digit| digit.to_digit(10)).unwrap_or(3);
            let has_minutes = rest.next_if_eq(&'l').is_some();
            let milliseconds = match rest.next() {
                Some('R') => self.real_ms(),
                Some('U') => self.usage.user_cpu_ms,
                Some('S') => self.usage.system_cpu_ms,
                Some('P') => {
                    text += &format!("{:.2}", self.cpu_percent());
                    continue;
                }
                other => {
                    text.push(other.unwrap_or('%'));
                    continue;
                }
            };
            if has_minutes {
                let seconds = seconds(milliseconds % 60_000, digits);
                text += &format!("{}m{seconds}s", milliseconds / 60_000);
            } else {
                text += &seconds(milliseconds, digits);
            }
        }
        text + "\n"
    }

    /// Fills in a format of GNU time. As there, a field that is not known becomes `?` and its letter.
    fn as_program_does(&self, format: &str, status: u8) -> String {
        let mut text = String::new();
        let mut rest = format.chars();
        while let Some(character) = rest.next() {
            if character != '%' && character != '\\' {
                text.push(character);
                continue;
            }
            text += &match (character, rest.next().unwrap_or(character)) {
                ('%', 'e') => seconds(self.real_ms(), 2),
                ('%', 'E') => clock_time(self.real_ms()),
                ('%', 'U') => seconds(self.usage.user_cpu_ms, 2),
                ('%', 'S') => seconds(self.usage.system_cpu_ms, 2),
                ('%', 'P') => format!("{}%", self.cpu_percent() as u64),
                ('%', 'M') => self.usage.peak_memory_kib.to_string(),
                ('%', 'x') => status.to_string(),
                ('\\', 'n') => "\n".to_owned(),
                ('\\', 't') => "\t".to_owned(),
                (first, second) if first == second => first.to_string(),
                (_, unknown) => format!("?{unknown}"),
            };
        }
        text + "\n"
    }
}

/// Returns a time in seconds, cut off after at most three digits of its fraction.
fn seconds(milliseconds: u64, digits: u32) -> String {
    let text = format!("{}.{:03}", milliseconds / 1000, milliseconds % 1000);
    let dropped = 3_usize.saturating_sub(digits as usize);
    text[..text.len() - dropped]
        .trim_end_matches('.')
        .to_owned()
}

/// Returns a time as `M:SS.ss`, or from an hour on as `H:MM:SS`.
fn clock_time(milliseconds: u64) -> String {
    let whole_seconds = milliseconds / 1000;
    let minutes = whole_seconds / 60;
    if minutes >= 60 {
        return format!(
            "{}:{:02}:{:02}",
            minutes / 60,
            minutes % 60,
            whole_seconds % 60
        );
    }
    format!("{minutes}:{:0>5}", seconds(milliseconds % 60_000, 2))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_have_the_formats_of_bash_and_gnu_time() {
        let times = Times {
            real: Duration::from_millis(62_509),
            usage: Usage {
                user_cpu_ms: 125_000,
                system_cpu_ms: 18,
                peak_memory_kib: 900,
                ..Usage::default()
            },
        };
        assert_eq!(
            times.as_keyword_does(KEYWORD_FORMAT),
            "\nreal\t1m2.509s\nuser\t2m5.000s\nsys\t0m0.018s\n"
        );
        assert_eq!(times.as_keyword_does("%R %0U %P%%"), "62.509 125 200.00%\n");
        assert_eq!(
            times.as_program_does(r"%e\t%E %U %P %M %x %Q", 3),
            "62.50\t1:02.50 125.00 200% 900 3 ?Q\n"
        );
    }
}
