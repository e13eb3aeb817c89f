//! The options about sockets, cores and threads.

use turno_model::submission::Submission;

use crate::getopt::ParsedOption;
use crate::{InputError, values};

/// Applies an option about sockets, cores or threads. Returns false for any other option.
pub fn apply(job: &mut Submission, option: &ParsedOption) -> Result<bool, InputError> {
    let count = || option.parse(values::parse_count);
    match option.opt.name() {
        "sockets-per-node" => job.sockets_per_node = option.parse(parse_minimum)?,
        "cores-per-socket" => job.cores_per_socket = option.parse(parse_minimum)?,
        "threads-per-core" => job.threads_per_core = option.parse(parse_minimum)?,
        "ntasks-per-core" => job.tasks_per_core = Some(count()?),
        "ntasks-per-socket" => job.tasks_per_socket = Some(count()?),
        "hint" => job.threads_per_core = Some(option.parse(parse_hint)?),
        "extra-node-info" => {
            let [sockets, cores, threads] = option.parse(parse_shape)?;
            job.sockets_per_node = sockets;
            job.cores_per_socket = cores;
            job.threads_per_core = threads.or(job.threads_per_core);
        }
        _ => return Ok(false),
    }
    Ok(true)
}

/// Parses a count, of which `2-4` gives the lower end and `*` none.
fn parse_minimum(text: &str) -> Result<Option<u32>, InputError> {
    if text.is_empty() || text == "*" {
        return Ok(None);
    }
    let (min, _) = text.split_once('-').unwrap_or((text, ""));
    values::parse_count(min).map(Some)
}

/// Parses `SOCKETS[:CORES[:THREADS]]`.
fn parse_shape(text: &str) -> Result<[Option<u32>; 3], InputError> {
    let mut shape = [None; 3];
    for (level, count) in shape.iter_mut().zip(text.splitn(3, ':')) {
        *level = parse_minimum(count)
            .map_err(|_| InputError::new("write sockets, cores and threads like 2:8:1 or 2:*"))?;
    }
    Ok(shape)
}

/// Returns how many threads of each core a `--hint` uses, or 0 for all.
fn parse_hint(list: &str) -> Result<u32, InputError> {
    let invalid =
        || InputError::new("write nomultithread, multithread, compute_bound or memory_bound");
    let mut threads = None;
    for hint in values::items(&list.to_ascii_lowercase()) {
        threads = match hint {
            "nomultithread" | "compute_bound" | "memory_bound" => Some(1),
            "multithread" => Some(0),
            _ => return Err(invalid()),
        };
    }
    threads.ok_or_else(invalid)
}
