//! The `[worker]` and `[gpu]` sections, which the head sends to each node.

use serde::Deserialize;
use toml::Spanned;
use turno_model::config::{GpuSettings, WorkerSettings};
use turno_model::config_error::{ConfigError, SpannedQuantity, SpannedText};
use turno_model::spec::Isolation;

use crate::value::{node_path, period_s_or, size_mib};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Section {
    require_cgroups: Option<bool>,
    pin_cpus: Option<bool>,
    max_processes_per_cpu: Option<Spanned<u32>>,
    scratch: Option<SpannedText>,
    image_cache: Option<SpannedText>,
    image_cache_size: Option<SpannedQuantity>,
    private_tmp: bool,
    private_shm: Option<bool>,
    network: Option<bool>,
    allow_setuid: bool,
    software: Vec<SpannedText>,
    prolog: Option<SpannedText>,
    epilog: Option<SpannedText>,
    health_check: Option<SpannedText>,
    health_check_period: Option<SpannedQuantity>,
    script_time_limit: Option<SpannedQuantity>,
    pmix_library: Option<SpannedText>,
    mpi_library: Option<SpannedText>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GpuSection {
    library: Option<SpannedText>,
    device_folder: Option<SpannedText>,
    sample_period: Option<SpannedQuantity>,
    allowed_programs: Option<Vec<String>>,
}

/// The default of `allowed_programs`: the parts of a desktop that NVML lists as compute processes.
const DESKTOP_PROGRAMS: [&str; 5] = [
    "gnome-remote-desktop-daemon",
    "gnome-shell",
    "kwin_wayland",
    "Xorg",
    "Xwayland",
];

fn processes_per_cpu(section: &Section) -> Result<u32, ConfigError> {
    // A script, its `srun` and a WASI runner have this many threads in total.
    const MIN: u32 = 16;
    const DEFAULT: u32 = 2048;

    let Some(setting) = &section.max_processes_per_cpu else {
        return Ok(DEFAULT);
    };
    if *setting.get_ref() < MIN {
        let cause = format!("max_processes_per_cpu must be {MIN} or more, since threads count too");
        return Err(ConfigError::at(setting, cause));
    }
    Ok(*setting.get_ref())
}

pub fn check(
    section: &Section,
    gpu: &GpuSection,
    simulate: bool,
) -> Result<WorkerSettings, ConfigError> {
    let processes_per_cpu = processes_per_cpu(section)?;
    let gpus = GpuSettings {
        library: node_path("library", &gpu.library)?,
        device_folder: node_path("device_folder", &gpu.device_folder)?.unwrap_or("/dev".into()),
        sample_period_s: period_s_or("sample_period", &gpu.sample_period, 2)?,
        allowed_programs: gpu
            .allowed_programs
            .clone()
            .unwrap_or_else(|| DESKTOP_PROGRAMS.map(String::from).into()),
    };

    let mut software = Vec::new();
    for path in &section.software {
        software.extend(node_path("software", &Some(path.clone()))?);
    }

    let image_cache_mib = match &section.image_cache_size {
        Some(size) => Some(size_mib("image_cache_size", size)?),
        None => None,
    };

    Ok(WorkerSettings {
        software,
        require_cgroups: section.require_cgroups.unwrap_or(true),
        pin_cpus: section.pin_cpus.unwrap_or(!simulate),
        processes_per_cpu,
        scratch: node_path("scratch", &section.scratch)?,
        isolation: Isolation {
            private_tmp: section.private_tmp,
            no_network: section.network == Some(false),
        },
        shares_memory: section.private_shm == Some(false),
        allows_setuid: section.allow_setuid,
        prolog: node_path("prolog", &section.prolog)?,
        epilog: node_path("epilog", &section.epilog)?,
        health_check: node_path("health_check", &section.health_check)?,
        health_check_period_s: period_s_or(
            "health_check_period",
            &section.health_check_period,
            300,
        )?,
        script_time_limit_s: period_s_or("script_time_limit", &section.script_time_limit, 300)?,
        pmix_library: node_path("pmix_library", &section.pmix_library)?,
        mpi_library: node_path("mpi_library", &section.mpi_library)?,
        gpus: if simulate { None } else { Some(gpus) },
        image_cache: node_path("image_cache", &section.image_cache)?,
        image_cache_mib,
    })
}
