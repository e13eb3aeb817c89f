//! Parsers for the option values that several of clap's commands take.

use std::time::Duration;

use anyhow::{Context, Error, anyhow};
use jiff::Timestamp;
use turno_model::policy::Measure;
use turno_policy::limits::MeasureFormat;
use turno_slurm::time;

use crate::clock;

/// Parses a moment in the past, as `--from` and `--since` take it.
///
/// Slurm's own commands read `01/07/26` as 7 January, and most of the world reads it as 1 July.
pub fn past_moment(text: &str) -> anyhow::Result<Timestamp> {
    let mut numbers = text.split(|letter: char| !letter.is_ascii_digit());
    if text.contains(['/', '.'])
        && let Some(Ok(first @ 1..=12)) = numbers.next().map(str::parse::<u32>)
        && let Some(Ok(second @ 1..=12)) = numbers.next().map(str::parse)
        && first != second
    {
        anyhow::bail!("either the day or the month could be first; write a date like 2030-01-31");
    }
    time::parse_past_moment(text, &clock::now()).map_err(Error::msg)
}

/// Parses the value of `--for` or `--until`: a duration from now, a last day, or a moment.
pub fn end_moment(text: &str) -> anyhow::Result<Timestamp> {
    let clock = clock::now();
    if let Some(seconds) = time::parse_with_units(text)
        && let Ok(end) = clock.now.checked_add(Duration::from_secs(seconds))
    {
        return Ok(end);
    }
    turno_policy::people::parse_expiry(text, &clock.zone)
        .context("write a time like 12h or 30d, or the last day, like 2030-12-31")
}

/// Parses a time that is added to a time limit, into seconds.
pub fn added_time(text: &str) -> anyhow::Result<u64> {
    let seconds = time::parse_limit(text.trim_start_matches('+')).map_err(Error::msg)?;
    anyhow::ensure!(seconds > 0, "write how much time to add, like 2h");
    Ok(seconds)
}

/// Parses a limit and its value, like `job_gpus=4`.
pub fn limit(text: &str) -> anyhow::Result<(Measure, u64)> {
    let (name, value) = text.split_once('=').context("write it like job_gpus=4")?;
    let measure: Measure = variant(name.trim())?;
    let max = measure.parse(value.trim()).map_err(Error::msg)?;
    Ok((measure, max))
}

/// Parses an enum's variant by its serialised name, in any case. The error lists the choices.
pub fn variant<T: serde::de::DeserializeOwned>(name: &str) -> anyhow::Result<T> {
    serde_json::from_value(name.to_lowercase().into()).map_err(|error| {
        let message = error.to_string();
        let choices = message.rsplit("expected ").next().unwrap_or_default();
        anyhow!("choose {}", choices.replace('`', ""))
    })
}
