//! A node's part of `turno doctor`. It changes nothing, and needs no worker to be running.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use turno_model::config::GpuSettings;
use turno_model::doctor::{Finding, Severity};
use turno_model::health::Confinement;
use turno_model::limits::NODE_SHARED_GPUS_MAX;
use turno_model::link::NodeSetup;
use turno_model::text::{count, error_chain};
use turno_slurm::values;
use turno_sys::accounts;
use turno_sys::paths::StateDir;

use crate::confine::cgroup::{Cgroup, Controller};
use crate::confine::cpus::Cpus;
use crate::confine::devices::Device;
use crate::confine::hierarchy::HierarchyError;
use crate::confine::wasi_sandbox::{self, WasiSandbox};
use crate::confine::{hierarchy, namespaces, scratch_fs};
use crate::gpu::device_files;
use crate::gpu::nvml::{GpuInfo, GpuReading, NvmlMode, NvmlUnavailable};
use crate::gpu::watch::NvmlSession;
use crate::{gpu, machine};

/// Returns the nodes that have had a worker here, each with the settings that its head last sent.
pub fn local_nodes(state: &StateDir) -> Vec<NodeSetup> {
    let directories = fs::read_dir(state.nodes()).into_iter().flatten().flatten();
    let files = directories
        .filter_map(|directory| fs::read(directory.path().join(machine::SETUP_FILE)).ok());
    files
        .filter_map(|json| serde_json::from_slice(&json).ok())
        .collect()
}

/// Checks one node's confinement, size, GPUs, scratch disk and scripts.
///
/// `reported` is from the node's worker, if that is running. It is preferred, since the worker may
/// be in another cgroup than this process.
pub async fn check(
    setup: &NodeSetup,
    state: &StateDir,
    reported: Option<&Confinement>,
) -> Vec<Finding> {
    let settings = &setup.settings;
    let confinement = reported
        .cloned()
        .unwrap_or_else(|| predict_confinement(setup));
    let mut findings = check_confinement(setup, confinement);

    if let Some(gpus) = &settings.gpus {
        if let Some(finding) = check_size(setup) {
            findings.push(finding);
        }
        findings.extend(check_gpus(setup, gpus).await);
    }
    if let Some(finding) = check_scratch(setup, state) {
        findings.push(finding);
    }
    for (key, path) in [
        ("prolog", &settings.prolog),
        ("epilog", &settings.epilog),
        ("health_check", &settings.health_check),
    ] {
        if let Some(path) = path {
            findings.push(check_script(key, path));
        }
    }
    let software = settings.software.iter().map(|path| ("software", path));
    let image_cache = settings
        .image_cache
        .iter()
        .map(|path| ("image_cache", path));
    for (key, path) in software.chain(image_cache) {
        if !path.is_dir() {
            let text = format!("{key} names {}, which is not a directory", path.display());
            let remedy = "create it, or correct the setting under [worker]";
            findings.push(Finding::warning("folders", text, remedy));
        }
    }
    findings
}

/// Returns what a worker that was started from here could enforce, as far as can be told without
/// changing anything.
fn predict_confinement(setup: &NodeSetup) -> Confinement {
    let mut confinement = Confinement::default();
    let mut record = |feature: &str, error: &dyn std::error::Error| {
        let cause = error_chain(error);
        confinement.unenforced.push(format!("{feature}: {cause}"));
    };

    match exclusive_cgroup() {
        Err(error) => record("limits on memory, CPUs, processes and GPUs", &error),
        Ok(parent) => {
            confinement.cgroup_version = Some(parent.version as u8);
            if setup.settings.pin_cpus
                && let Err(error) = hierarchy::require(&parent, Controller::Cpus)
            {
                record("CPU limits", &error);
            }
            if setup.settings.gpus.is_some()
                && let Err(error) = hierarchy::require(&parent, Controller::Devices)
            {
                record("GPU limits", &error);
            }
        }
    }
    if let Err(error) = namespaces::check() {
        record("--tmp", &error);
    } else if let Err(error) = scratch_fs::check() {
        record("--tmp", &error);
    }
    WasiSandbox::probe(|feature, error| record(feature, &error));
    confinement
}

/// Returns this process's cgroup, if no other program is in it.
fn exclusive_cgroup() -> Result<Cgroup, HierarchyError> {
    let cgroup = hierarchy::find()?;
    hierarchy::check_exclusive(&cgroup)?;
    Ok(cgroup)
}

fn check_confinement(setup: &NodeSetup, confinement: Confinement) -> Vec<Finding> {
    let mut findings = Vec::new();
    if let Some(version) = confinement.cgroup_version {
        let text = format!("jobs are confined with cgroup v{version}");
        findings.push(Finding::ok("cgroups", text));
    }

    let is_required = setup.settings.require_cgroups && accounts::is_root();
    for limit in &confinement.unenforced {
        if limit.starts_with(wasi_sandbox::FEATURE) {
            findings.push(Finding::from_error(
                "wasi",
                Severity::Warning,
                &format!("cannot enforce {limit}"),
                "use Linux 5.12 or later, and allow unprivileged user namespaces",
            ));
            continue;
        }
        let is_option = limit.starts_with("--");
        let severity = if is_required && !is_option {
            Severity::Failure
        } else {
            Severity::Warning
        };
        findings.push(Finding::from_error(
            "cgroups",
            severity,
            &format!("cannot enforce {limit}"),
            "run the worker as root, outside a container",
        ));
    }
    findings
}

/// Compares the node's configured CPUs and memory with the machine's.
fn check_size(setup: &NodeSetup) -> Option<Finding> {
    let node = &setup.node;
    let cpus = Cpus::of_this_process().ok()?.count();
    let memory_mib = machine::detect().ok()?.memory_mib;
    let actual = format!(
        "the machine has {} and {}",
        count(cpus, "CPU"),
        values::memory(memory_mib)
    );
    if node.cpus <= cpus && node.memory_mib <= memory_mib {
        return Some(Finding::ok("size", actual));
    }

    let text = format!(
        "{actual}, but {} is configured with {} and {}",
        node.name,
        node.cpus,
        values::memory(node.memory_mib)
    );
    let remedy =
        "lower `cpus` and `memory`, or jobs share CPUs and may be killed below their memory limit";
    Some(Finding::warning("size", text, remedy))
}

fn check_scratch(setup: &NodeSetup, state: &StateDir) -> Option<Finding> {
    if let Some(disk) = &setup.settings.scratch
        && !disk.is_dir()
    {
        return Some(Finding::failure(
            "disk",
            format!("there is no directory {} for scratch space", disk.display()),
            "make or mount it, or correct `scratch` under [worker]",
        ));
    }

    let name = &setup.node.name;
    let root = machine::scratch_root(&setup.settings, &state.nodes().join(&**name), name);
    // The root may not exist yet, so its nearest ancestor stands in for it.
    root.ancestors().find_map(|directory| {
        let space = turno_sys::total_and_free_mib(directory).ok()?;
        Some(Finding::for_disk_space(
            directory,
            space,
            "the node takes no jobs",
        ))
    })
}

async fn read_gpus(settings: &GpuSettings) -> GpuReading {
    let mut session = NvmlSession::start(settings, NvmlMode::Inspect).await?;
    session.next().await
}

async fn check_gpus(setup: &NodeSetup, settings: &GpuSettings) -> Vec<Finding> {
    let configured = &setup.node.gpus;
    let gpus = match read_gpus(settings).await {
        Ok(gpus) => gpus,
        Err(NvmlUnavailable::NoLibrary(_))
            if configured.is_empty()
                && settings.library.is_none()
                && !device_files::has_nvidia_card() =>
        {
            let text = "there is no NVML, so this is a CPU node";
            return vec![Finding::ok("gpus", text)];
        }
        Err(error) => {
            let severity = if configured.is_empty() && error != NvmlUnavailable::Mismatch {
                Severity::Warning
            } else {
                Severity::Failure
            };
            return vec![Finding::from_error(
                "gpus",
                severity,
                &error.to_string(),
                "",
            )];
        }
    };

    let directory = &settings.device_folder;
    let devices = device_files::list(directory);
    let mut findings: Vec<_> = gpus
        .iter()
        .map(|gpu| check_gpu(gpu, directory, &devices))
        .collect();
    if gpus.is_empty() {
        findings.push(Finding::ok("gpus", "NVML finds none"));
    } else if gpus.iter().any(|gpu| gpu.minor.is_some()) && !directory.join("nvidia-uvm").exists() {
        findings.push(Finding::failure(
            "gpus",
            "there is no nvidia-uvm device, without which CUDA cannot start",
            "run `nvidia-modprobe -u -c 0`, as the worker does if that is installed",
        ));
    }
    if let Some(finding) = check_gpu_counts(setup, &gpus) {
        findings.push(finding);
    }
    if setup.node.gpu_shards > 0 {
        findings.extend(check_gpu_sharing(&gpus));
    }
    findings
}

/// Returns what keeps jobs from sharing the GPUs, or the worker from enforcing their shares.
fn check_gpu_sharing(gpus: &[GpuInfo]) -> Vec<Finding> {
    /// What the kernel calls the machine's first PID namespace.
    const FIRST_PID_NAMESPACE: &str = "pid:[4026531836]";
    let mut findings = Vec::new();
    for gpu in gpus.iter().filter(|gpu| gpu.is_exclusive) {
        findings.push(Finding::failure(
            "gpus",
            format!(
                "{} takes only one process, so jobs cannot share it",
                gpu.uuid
            ),
            "run `nvidia-smi -c DEFAULT`",
        ));
    }
    if gpus.len() > NODE_SHARED_GPUS_MAX {
        let text = format!("jobs share only the first {NODE_SHARED_GPUS_MAX} GPUs");
        findings.push(Finding::ok("gpus", text));
    }
    let namespace = std::fs::read_link("/proc/self/ns/pid");
    if namespace.is_ok_and(|namespace| namespace != Path::new(FIRST_PID_NAMESPACE)) {
        findings.push(Finding::warning(
            "gpus",
            "this is a container, in which NVML may not name a job's processes; \
             its share of a GPU is then not enforced",
            "run the worker in the machine's PID namespace, as with `docker run --pid=host`",
        ));
    }
    findings
}

fn check_gpu(gpu: &GpuInfo, directory: &Path, devices: &HashMap<u32, Device>) -> Finding {
    let name = format!("{} ({})", gpu.product, gpu.uuid);
    if let Some(cause) = &gpu.unreadable {
        let text = format!("NVML cannot describe {name}: {cause}");
        return Finding::failure("gpus", text, "see what `nvidia-smi` and `dmesg` say");
    }
    let Some(minor) = gpu.minor else {
        let text = format!(
            "{name} has no device of its own, as on WSL, \
             so only CUDA_VISIBLE_DEVICES keeps other jobs off it"
        );
        let remedy = "for a shared machine, run turno on Linux itself";
        return Finding::warning("gpus", text, remedy);
    };

    let device = directory.join(format!("nvidia{minor}"));
    if !devices.contains_key(&minor) {
        let text = format!("{name} has no {}", device.display());
        let remedy = "run `nvidia-smi` once as root, which makes it";
        return Finding::failure("gpus", text, remedy);
    }
    if let Some(errors @ 1..) = gpu.uncorrected_errors {
        let errors = count(errors, "memory error");
        let text = format!("{name} has had {errors} that ECC could not correct");
        let remedy =
            "stop the worker and reset it with `nvidia-smi --gpu-reset`, or restart the machine";
        return Finding::warning("gpus", text, remedy);
    }

    let model = gpu::model::of(&gpu.product);
    Finding::ok(
        "gpus",
        format!("{name} is gpu:{model}, at {}", device.display()),
    )
}

/// Reports the first configured model of which NVML finds too few.
fn check_gpu_counts(setup: &NodeSetup, gpus: &[GpuInfo]) -> Option<Finding> {
    let configured = &setup.node.gpus;
    for model in configured {
        let wanted: Vec<_> = configured
            .iter()
            .filter(|other| *other == model)
            .cloned()
            .collect();
        let fitting = gpus
            .iter()
            .filter(|gpu| gpu::model::fits(model, &gpu.product));
        if fitting.count() < wanted.len() {
            let text = format!(
                "{} is configured with {}, and NVML finds fewer",
                setup.node.name,
                values::gres(&wanted)
            );
            let remedy = "see `nvidia-smi -L`, and correct `gpus` or leave it out";
            return Some(Finding::failure("gpus", text, remedy));
        }
    }
    None
}

/// Checks the script that the configuration names under `key`.
fn check_script(key: &str, path: &Path) -> Finding {
    let name = format!("the {key} {}", path.display());
    let metadata = match path.metadata() {
        Ok(metadata) => metadata,
        Err(e) => {
            let remedy = format!("put it there, or correct `{key}`");
            return Finding::failure("scripts", format!("{name} cannot be read: {e}"), remedy);
        }
    };
    if !metadata.is_file() || metadata.mode() & 0o111 == 0 {
        let text = format!("{name} is not executable");
        return Finding::failure("scripts", text, "run `chmod +x` on it");
    }

    let real = path.canonicalize().unwrap_or(path.to_owned());
    let mut ancestors = path.ancestors().chain(real.ancestors());
    if let Some(writable) = ancestors.find(|path| others_can_change(path)) {
        return Finding::failure(
            "scripts",
            format!(
                "{name} runs as root, and others can change {}",
                writable.display()
            ),
            "give that to root, and take away others' right to write it",
        );
    }
    Finding::ok("scripts", format!("{name} can be run"))
}

/// Returns whether a user other than root and the caller can change the file or directory.
fn others_can_change(path: &Path) -> bool {
    let Ok(metadata) = path.metadata() else {
        return false;
    };
    let has_trusted_owner = [0, accounts::own_uid().0].contains(&metadata.uid());
    let untrusted_write_bits = if metadata.gid() == 0 { 0o002 } else { 0o022 };
    let is_sticky_directory = metadata.is_dir() && metadata.mode() & 0o1000 != 0;
    !has_trusted_owner || (metadata.mode() & untrusted_write_bits != 0 && !is_sticky_directory)
}
