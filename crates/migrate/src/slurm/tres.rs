//! Slurm's lists of trackable resources, such as `cpu=4,mem=2G,gres/gpu=1`.

const BYTES_PER_MIB: f64 = 1024.0 * 1024.0;

/// Returns each resource of a list, with its amount as written.
pub fn items(list: &str) -> impl Iterator<Item = (&str, &str)> {
    list.split(',')
        .filter_map(|item| item.trim().split_once('='))
}

/// Parses a number that may end in `K`, `M`, `G`, `T` or `P`, which are powers of 1024.
pub fn amount(text: &str) -> Option<f64> {
    let digits = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let power = match text[digits.len()..].to_ascii_uppercase().as_str() {
        "" => 0,
        "K" => 1,
        "M" => 2,
        "G" => 3,
        "T" => 4,
        "P" => 5,
        _ => return None,
    };
    let number: f64 = digits.parse().ok()?;
    (number >= 0.0).then(|| number * 1024_f64.powi(power))
}

/// Parses an amount of memory into MiB, which is also the unit of a bare number.
pub fn memory_mib(text: &str) -> Option<u64> {
    let mib = match text.parse::<u64>() {
        Ok(mib) => mib as f64,
        Err(_) => amount(text)? / BYTES_PER_MIB,
    };
    Some(mib.round() as u64)
}

/// Returns the amount of one resource, as written.
pub fn get<'a>(list: &'a str, name: &str) -> Option<&'a str> {
    let found = items(list).find(|(resource, _)| *resource == name);
    found.map(|(_, amount)| amount)
}

/// Returns the amount of one resource, or 0.
pub fn count(list: &str, name: &str) -> u32 {
    get(list, name).and_then(amount).unwrap_or(0.0) as u32
}

/// Returns the GPUs that a list names by model.
pub fn gpus_by_model(list: &str) -> impl Iterator<Item = (&str, u32)> {
    items(list).filter_map(|(resource, text)| {
        let model = resource.strip_prefix("gres/gpu:")?;
        Some((model, amount(text)? as u32))
    })
}

/// Returns the number of GPUs. A site may track them in all, by model, or both ways.
pub fn gpus(list: &str) -> u32 {
    let counts = gpus_by_model(list).map(|(_, count)| count);
    count(list, "gres/gpu").max(counts.fold(0, u32::saturating_add))
}
