//! The limits on what a running script can make grow. Exceeding one ends the script.

use turno_slurm::values::memory;

/// The most rounds of all loops together.
pub const ROUNDS_MAX: u64 = 1_000_000;
/// The most words that one command, loop or array expands to.
pub const WORDS_MAX: usize = 100_000;
/// The most bytes that those words have together, and that one `$(…)` gives.
pub const EXPANSION_BYTES_MAX: usize = 4 << 20;
/// The most bytes in all variables together.
pub const VARIABLE_BYTES_MAX: usize = 16 << 20;

#[derive(Debug, thiserror::Error)]
pub enum LimitExceeded {
    #[error(
        "the script's loops have run {ROUNDS_MAX} rounds, which is the limit; loop in a program"
    )]
    Rounds,
    #[error("this expands to more than the limit of {WORDS_MAX} words")]
    Words,
    #[error("this expands to more than the limit of {} MiB", EXPANSION_BYTES_MAX >> 20)]
    ExpansionBytes,
    #[error("the script's variables hold more than the limit of {} MiB", VARIABLE_BYTES_MAX >> 20)]
    VariableBytes,
    #[error("the script's own commands wrote more than the limit of {}", memory(*limit_mib))]
    Output { limit_mib: u64 },
}

/// Fails if an expansion has grown beyond a limit.
pub fn check_expansion(words: usize, bytes: usize) -> Result<(), LimitExceeded> {
    if words > WORDS_MAX {
        return Err(LimitExceeded::Words);
    }
    if bytes > EXPANSION_BYTES_MAX {
        return Err(LimitExceeded::ExpansionBytes);
    }
    Ok(())
}
