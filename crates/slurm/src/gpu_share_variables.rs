//! The environment variables of a job that has a part of a GPU.
//!
//! JAX and TensorFlow take most of a GPU's memory at their start, and such a job would be stopped at
//! once. So the job gets the variables that change this, unless its owner has set them.

use turno_model::environment::{Environment, Variables};
use turno_model::shards::GpuShare;

/// The variable that lists the defaults that turno has set, as `NAME=VALUE` words.
const DEFAULTS_SET: &str = "TURNO_GPU_DEFAULTS";
/// The variable with the job's limit.
const MEMORY_MIB: &str = "TURNO_GPU_MEMORY_MIB";

/// What a process needs beside a framework's pool, for its CUDA context and for libraries' code.
const OVERHEAD_MIB: u64 = 1024;

/// Returns the part of the share that a framework's pool may have. It is at least a quarter.
fn pool_fraction(share: GpuShare) -> f64 {
    let overhead = match share.memory_mib {
        Some(mib) => OVERHEAD_MIB as f64 / mib as f64,
        None => 0.25,
    };
    (1.0 - overhead).max(0.25)
}

/// Adds the variables that describe the share, and the frameworks' defaults.
pub(crate) fn add(environment: &mut Environment, share: GpuShare) {
    environment.push("SLURM_SHARDS_ON_NODE", share.shards.to_string().as_bytes());
    let mut defaults = vec![
        ("TF_FORCE_GPU_ALLOW_GROWTH", "true".to_owned()),
        ("XLA_PYTHON_CLIENT_PREALLOCATE", "false".to_owned()),
    ];
    // JAX has two names for this variable, and refuses to start if both are set.
    if environment.get("XLA_CLIENT_MEM_FRACTION").is_none() {
        let of_gpu = share.fraction() * pool_fraction(share);
        defaults.push(("XLA_PYTHON_CLIENT_MEM_FRACTION", format!("{of_gpu:.4}")));
    }
    if let Some(mib) = share.memory_mib {
        environment.push(MEMORY_MIB, mib.to_string().as_bytes());
        let pool_mib = (mib as f64 * pool_fraction(share)).round() as u64;
        defaults.push(("CUPY_GPU_MEMORY_LIMIT", (pool_mib << 20).to_string()));
    }

    let mut words = Vec::new();
    for (name, value) in defaults {
        if environment.get(name).is_none() {
            environment.push(name, value.as_bytes());
            words.push(format!("{name}={value}"));
        }
    }
    environment.push(DEFAULTS_SET, words.join(" ").as_bytes());
}

/// Removes what [`add`] has set for the job that this process is in. A default that the job's script
/// has changed is kept.
pub(crate) fn forget(variables: &mut Variables) {
    variables.remove("SLURM_SHARDS_ON_NODE");
    variables.remove(MEMORY_MIB);
    let Some(words) = variables.remove(DEFAULTS_SET) else {
        return;
    };
    for word in words.to_string().split(' ') {
        if let Some((name, value)) = word.split_once('=')
            && variables
                .get(name)
                .is_some_and(|now| now[..] == *value.as_bytes())
        {
            variables.remove(name);
        }
    }
}
