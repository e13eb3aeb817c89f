//! Parses and formats the small values in options and listings: counts, memory, GPUs, signals,
//! job states and mail types.

use nix::sys::signal::Signal;
use turno_model::job::StateName;
use turno_model::limits::{COUNT_MAX, MEMORY_MIB_MAX};
use turno_model::request::{Gpus, GpusPer, Memory, NodeCount};
use turno_model::spec::{MailType, Warning};
use turno_model::step::Mpi;

use crate::context::Units;
use crate::{InputError, time};

/// Splits a comma-separated list, trims each item and skips empty ones.
pub fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty())
}

/// As [`items`], with owned strings.
pub fn owned_items(list: &str) -> Vec<String> {
    items(list).map(str::to_owned).collect()
}

/// Parses a positive count, such as a number of tasks.
pub fn parse_count(text: &str) -> Result<u32, InputError> {
    match text.parse() {
        Ok(count @ 1..=COUNT_MAX) => Ok(count),
        _ => Err(InputError::new(format!(
            "write a whole number from 1 to {COUNT_MAX}"
        ))),
    }
}

/// Parses `2`, or a range such as `2-4` or `-4`.
pub(crate) fn parse_node_count(text: &str) -> Result<NodeCount, InputError> {
    let (min, max) = match text.split_once('-') {
        Some(("", max)) => ("1", max),
        Some(range) => range,
        None => (text, text),
    };
    match (parse_count(min), parse_count(max)) {
        (Ok(min), Ok(max)) if min <= max => Ok(NodeCount { min, max }),
        _ => Err(InputError::new(
            "write a number of nodes like 2, or a range like 2-4",
        )),
    }
}

/// Parses a size such as `500`, `4G`, `4GB` or `1.5GiB` into mebibytes, rounded up.
pub fn parse_memory_mib(text: &str) -> Result<u64, InputError> {
    let invalid = || InputError::new("write a size like 500M or 4G; a bare number is megabytes");
    let unit_start = text.find(|c: char| !c.is_ascii_digit() && c != '.');
    let (amount, unit) = text.split_at(unit_start.unwrap_or(text.len()));

    let factor = match unit.trim_start().to_ascii_lowercase().as_str() {
        "k" | "kb" | "kib" => 1.0 / 1024.0,
        // In megabytes, a point is more likely a thousands separator than a fraction.
        "" | "m" | "mb" | "mib" if !amount.contains('.') => 1.0,
        "g" | "gb" | "gib" => 1024.0,
        "t" | "tb" | "tib" => 1024.0 * 1024.0,
        _ => return Err(invalid()),
    };
    let amount: f64 = amount.parse().map_err(|_| invalid())?;
    let mib = (amount * factor).ceil();
    if mib > MEMORY_MIB_MAX as f64 {
        return Err(invalid());
    }
    Ok(mib as u64)
}

/// Formats a size in the largest unit that is exact: `500M`, `2G`.
pub fn memory(mib: u64) -> String {
    for (shift, unit) in [(20, 'T'), (10, 'G')] {
        if mib > 0 && mib.is_multiple_of(1 << shift) {
            return format!("{}{unit}", mib >> shift);
        }
    }
    format!("{mib}M")
}

/// Parses `2`, `l40s:2`, or `l40s` for one GPU of that model.
pub fn parse_gpus(text: &str, per: GpusPer) -> Result<Gpus, InputError> {
    let (model, count) = match text.rsplit_once(':') {
        Some((model, count)) => (Some(model), count),
        None if text.bytes().all(|byte| byte.is_ascii_digit()) => (None, text),
        None => (Some(text), "1"),
    };
    let is_valid_model =
        |model: &str| model.starts_with(char::is_alphanumeric) && !model.contains([':', ',', ' ']);
    match count.parse() {
        Ok(count @ 0..=COUNT_MAX) if model.is_none_or(is_valid_model) => Ok(Gpus {
            count,
            per,
            model: model.map(str::to_owned),
        }),
        _ => Err(InputError::new(
            "write a number of GPUs like 2, or a model and a number like l40s:2",
        )),
    }
}

/// Formats a request for GPUs as `2` or `l40s:2`.
pub(crate) fn gpus(gpus: &Gpus) -> String {
    match &gpus.model {
        Some(model) => format!("{model}:{}", gpus.count),
        None => gpus.count.to_string(),
    }
}

/// Formats a node's GPUs, given by model, as `gpu:l40s:2,gpu:a100:1`.
pub fn gres(models: &[String]) -> String {
    let kinds = models
        .chunk_by(|a, b| a == b)
        .map(|same| match same[0].as_str() {
            "" => format!("gpu:{}", same.len()),
            model => format!("gpu:{model}:{}", same.len()),
        });
    or_null(kinds.collect::<Vec<_>>().join(","))
}

/// Returns the text, or `(null)` if it is empty.
pub(crate) fn or_null(text: String) -> String {
    if text.is_empty() {
        "(null)".to_owned()
    } else {
        text
    }
}

/// Parses a signal's number, or its name with or without `SIG`.
pub fn parse_signal(text: &str) -> Result<u8, InputError> {
    if let Ok(number @ 1..=64) = text.parse() {
        return Ok(number);
    }

    let name = format!("SIG{}", text.to_ascii_uppercase().trim_start_matches("SIG"));
    match name.parse::<Signal>() {
        Ok(signal) => Ok(signal as u8),
        Err(_) => Err(InputError::new(
            "write a signal's name or number, like USR1 or 10",
        )),
    }
}

/// Parses the value of `--signal`: `[B:]SIGNAL[@SECONDS]`.
pub(crate) fn parse_warning(text: &str) -> Result<Warning, InputError> {
    const ADVICE: &str = "write a signal and the seconds before the limit, like USR1@300, \
        or B:USR1@300 for the script";
    let (flags, rest) = text.split_once(':').unwrap_or(("", text));
    let (signal, before) = rest.split_once('@').unwrap_or((rest, "60"));

    if !flags.chars().all(|flag| "BRbr".contains(flag)) {
        return Err(InputError::new(ADVICE));
    }
    let before_s = before
        .parse()
        .ok()
        .or_else(|| time::parse_with_units(before)?.try_into().ok())
        .ok_or_else(|| InputError::new(ADVICE))?;
    Ok(Warning {
        signal: parse_signal(signal)?,
        before_s,
        to_script: flags.contains(['B', 'b']),
    })
}

/// Parses the value of `--nice`, which is 100 if it is left out.
pub(crate) fn parse_nice(text: &str) -> Result<i32, InputError> {
    if text.is_empty() {
        return Ok(100);
    }
    text.parse()
        .map_err(|_| InputError::new("write a whole number, like 100"))
}
/// Parses a boolean in any of Slurm's spellings.
pub(crate) fn parse_yes(text: &str) -> Result<bool, InputError> {
    match text.to_ascii_lowercase().as_str() {
        "yes" | "y" | "1" | "true" | "ok" => Ok(true),
        "no" | "n" | "0" | "false" => Ok(false),
        _ => Err(InputError::new("write yes or no")),
    }
}

/// Parses the value of `--mpi`.
pub(crate) fn parse_mpi(text: &str) -> Result<Mpi, InputError> {
    match text.to_ascii_lowercase().as_str() {
        "none" => Ok(Mpi::None),
        "pmi" | "pmi1" | "pmi2" => Ok(Mpi::Pmi),
        name if name == "pmix" || name.starts_with("pmix_v") => Ok(Mpi::Pmix),
        _ => Err(InputError::new(
            "write pmix, pmi2 or none, or leave it out for both of the first two",
        )),
    }
}

/// Returns the key and the value that `scontrol` uses for a memory request.
pub(crate) fn memory_setting(asked: Memory, units: Units) -> (&'static str, String) {
    match asked {
        Memory::MibPerNode(mib) => ("MinMemoryNode", units.request(mib)),
        Memory::MibPerCpu(mib) => ("MinMemoryCPU", units.request(mib)),
        Memory::MibPerGpu(mib) => ("MinMemoryGPU", units.request(mib)),
        Memory::WholeNode => ("MinMemoryNode", "0".into()),
    }
}

/// Returns the short form of a state, such as `PD`.
pub(crate) fn state_code(state: StateName) -> &'static str {
    match state {
        StateName::Pending => "PD",
        StateName::Running => "R",
        StateName::Completing => "CG",
        StateName::Completed => "CD",
        StateName::Failed => "F",
        StateName::Cancelled => "CA",
        StateName::Timeout => "TO",
        StateName::OutOfMemory => "OOM",
        StateName::NodeFail => "NF",
        StateName::Preempted => "PR",
        StateName::Requeued => "RQ",
        StateName::Suspended => "S",
        StateName::Deadline => "DL",
    }
}

/// Parses a list of job states, by name or by code. States that only Slurm has are accepted and
/// match nothing.
pub fn parse_states(list: &str) -> Result<Vec<StateName>, InputError> {
    const SLURM_ONLY: &str = "ST STOPPED CF CONFIGURING BF BOOT_FAIL \
        RH REQUEUE_HOLD RF REQUEUE_FED RS RESIZING RV REVOKED SE SPECIAL_EXIT SI SIGNALING \
        SO STAGE_OUT";

    let mut states = Vec::new();
    for word in items(&list.to_ascii_uppercase()) {
        let is_named = |state: &StateName| word == state.as_str() || word == state_code(*state);
        if let Some(state) = StateName::ALL.into_iter().find(is_named) {
            states.push(state);
        } else if word == "ALL" {
            states.extend(StateName::ALL);
        } else if !SLURM_ONLY.split(' ').any(|name| name == word) {
            let known = StateName::ALL.map(StateName::as_str).join(", ");
            return Err(InputError::new(format!(
                "{word} is not a job state; choose from all, {known}"
            )));
        }
    }
    Ok(states)
}

const MAIL_TYPES: [(&str, MailType); 10] = [
    ("BEGIN", MailType::Begin),
    ("END", MailType::End),
    ("FAIL", MailType::Fail),
    ("REQUEUE", MailType::Requeue),
    ("TIME_LIMIT", MailType::TimeLimit),
    ("TIME_LIMIT_50", MailType::TimeLimit50),
    ("TIME_LIMIT_80", MailType::TimeLimit80),
    ("TIME_LIMIT_90", MailType::TimeLimit90),
    ("INVALID_DEPEND", MailType::InvalidDepend),
    ("ARRAY_TASKS", MailType::ArrayTasks),
];

/// Returns the name that `--mail-type` uses for an event.
pub fn mail_type_name(wanted: MailType) -> &'static str {
    MAIL_TYPES
        .iter()
        .find(|(_, kind)| *kind == wanted)
        .map_or("", |(name, _)| name)
}

/// Adds the events of a `--mail-type` to `types`, or clears it for `NONE`. Returns the words in the
/// list that name no event. As in Slurm, they are an error only if no other word does.
pub fn parse_mail_types(list: &str, types: &mut Vec<MailType>) -> Result<Vec<String>, InputError> {
    const ALL: [MailType; 5] = [
        MailType::Begin,
        MailType::End,
        MailType::Fail,
        MailType::Requeue,
        MailType::InvalidDepend,
    ];
    fn add_once(types: &mut Vec<MailType>, kind: MailType) {
        if !types.contains(&kind) {
            types.push(kind);
        }
    }

    let mut unknown = Vec::new();
    for word in items(&list.to_ascii_uppercase()) {
        match word {
            "NONE" => types.clear(),
            "ALL" => {
                for kind in ALL {
                    add_once(types, kind);
                }
            }
            // This event never happens, since there are no burst buffers to stage out of.
            "STAGE_OUT" => {}
            _ => match MAIL_TYPES.iter().find(|(name, _)| *name == word) {
                Some((_, kind)) => add_once(types, *kind),
                None => unknown.push(word.to_owned()),
            },
        }
    }
    if !unknown.is_empty() && unknown.len() == items(list).count() {
        let known = MAIL_TYPES.map(|(name, _)| name).join(", ");
        return Err(InputError::new(format!("choose from NONE, ALL, {known}")));
    }
    Ok(unknown)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_in_every_spelling() {
        for (text, mib) in [
            ("100", 100),
            ("800mb", 800),
            ("2049K", 3),
            ("4g", 4096),
            ("1.5GiB", 1536),
            ("1T", 1 << 20),
        ] {
            assert_eq!(parse_memory_mib(text), Ok(mib), "{text}");
        }
        for wrong in [
            "",
            "lots",
            "4X",
            "-1",
            "16.000",
            "1,5G",
            "99999999999T",
            "G",
        ] {
            assert!(parse_memory_mib(wrong).is_err(), "{wrong}");
        }
    }
}
