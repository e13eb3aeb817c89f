//! The helper that reads the GPUs. NVML can hang or crash when one fails, so the worker never loads
//! it.

use std::io;
use std::process::{Command, Stdio};
use std::time::Duration;

use nvml_wrapper::bitmasks::event::EventTypes;
use nvml_wrapper::enum_wrappers::device::{ComputeMode, EccCounter, MemoryError};
use nvml_wrapper::enums::event::XidError;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::{Device, EventSet, Nvml};
use serde::{Deserialize, Serialize};
use turno_model::config::GpuSettings;
use turno_model::health::GpuSample;
use turno_model::limits::NODE_GPUS_MAX;
use turno_sys::frame::Decoder;
use turno_sys::{SYSTEM_PATH, frame};

use super::processes::{GpuProcess, ProcessLister};

/// The Xid errors after which a GPU needs a reset or a repair. Most others are a program's own
/// faults, and a user must not be able to take a GPU out of service with those.
const FATAL_XIDS: [(&[u64], &str); 6] = [
    (&[48, 95, 140], "a memory error that ECC could not correct"),
    (&[64], "bad memory could not be retired"),
    (&[74, 136, 155], "an NVLink error"),
    (&[79], "it has fallen off the bus"),
    (&[62, 119, 120], "its firmware has failed"),
    (&[46, 110, 143, 156, 158], "it needs a reset"),
];
const EVENTS_PER_READING_MAX: usize = 1000;

/// The GPUs that NVML finds, in PCI order, or why it cannot be used.
pub type GpuReading = Result<Vec<GpuInfo>, NvmlUnavailable>;

/// Why NVML cannot be used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum NvmlUnavailable {
    #[error("NVML cannot be loaded ({0}); install NVIDIA's driver")]
    NoLibrary(String),
    #[error(
        "NVIDIA's kernel module is not loaded; \
         run `modprobe nvidia`, or rebuild it for this kernel"
    )]
    NoDriver,
    #[error(
        "NVML and the loaded kernel module differ in version, as after a driver upgrade; \
         restart the machine"
    )]
    Mismatch,
    #[error("NVML {0}; see what `nvidia-smi` and `dmesg` say")]
    Broken(String),
}

/// What NVML reports of one GPU.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct GpuInfo {
    pub uuid: String,
    pub product: String,
    /// Its PCI domain, bus and device. CUDA is told to number the GPUs in this order.
    pub pci: [u32; 3],
    /// The number of its device file. There is none on WSL.
    pub minor: Option<u32>,
    /// Why NVML cannot describe it, if so.
    pub unreadable: Option<String>,
    pub sample: Option<GpuSample>,
    pub processes: Vec<GpuProcess>,
    /// Whether its compute mode lets only one process use it.
    pub is_exclusive: bool,
    /// The memory errors that ECC could not correct since the driver was loaded.
    pub uncorrected_errors: Option<u64>,
    /// Whether it is split into MIG instances.
    pub is_split: bool,
    /// A fatal error since the last reading.
    pub fault: Option<String>,
}

fn to_unavailable(error: NvmlError) -> NvmlUnavailable {
    match error {
        NvmlError::LibloadingError(cause) => {
            let message =
                std::error::Error::source(&cause).map_or(cause.to_string(), ToString::to_string);
            NvmlUnavailable::NoLibrary(message)
        }
        NvmlError::DriverNotLoaded => NvmlUnavailable::NoDriver,
        NvmlError::LibRmVersionMismatch => NvmlUnavailable::Mismatch,
        other => NvmlUnavailable::Broken(format!("fails: {other}")),
    }
}

/// What a helper is started for.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum NvmlMode {
    /// The helper sends a reading each period, and may create a missing device.
    Watch,
    /// The helper sends readings, and changes nothing.
    Inspect,
    /// The helper only starts NVML, as a new job would, and sends one empty reading.
    Probe,
}

/// Runs the helper. It reads the settings and the [`NvmlMode`] from standard input, and writes each
/// [`GpuReading`] to standard output.
pub fn main() -> anyhow::Result<()> {
    let (settings, mode): (GpuSettings, NvmlMode) = Decoder::default().receive(io::stdin())?;
    nix::sys::prctl::set_pdeathsig(nix::sys::signal::SIGKILL)?;
    // Whatever the library prints must not get mixed into the frames.
    let readings =
        std::fs::File::from(std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned()?);
    nix::unistd::dup2_stdout(io::stderr())?;
    let send = |reading: GpuReading| frame::send(&readings, &reading);

    let library = settings
        .library
        .as_deref()
        .unwrap_or("libnvidia-ml.so.1".as_ref())
        .as_os_str();
    let nvml = match Nvml::builder().lib_path(library).init() {
        Ok(nvml) => nvml,
        Err(error) => return Ok(send(Err(to_unavailable(error)))?),
    };
    if mode == NvmlMode::Probe {
        return Ok(send(Ok(Vec::new()))?);
    }
    if mode == NvmlMode::Watch && !settings.device_folder.join("nvidia-uvm").exists() {
        // CUDA would run this setuid program to create the device, which fails under no_new_privs.
        _ = Command::new("nvidia-modprobe")
            .env("PATH", SYSTEM_PATH)
            .args(["-u", "-c", "0"])
            .stdin(Stdio::null())
            .status();
    }

    let mut watched = Vec::new();
    let processes = ProcessLister::load(library, &nvml);
    let mut last_read_us = unix_time_us();
    loop {
        let since_us = std::mem::replace(&mut last_read_us, unix_time_us());
        let list_processes = |device: &Device| match &processes {
            Some(processes) => processes.list(device, since_us),
            None => Vec::new(),
        };
        if send(read_all(&nvml, &list_processes, &mut watched)).is_err() {
            return Ok(());
        }
        std::thread::sleep(Duration::from_secs(settings.sample_period_s));
    }
}

/// Returns the time as NVML's samples give it.
fn unix_time_us() -> u64 {
    let elapsed = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
    elapsed.as_micros() as u64
}

/// A function that lists a GPU's processes.
type ListProcesses<'a> = &'a dyn Fn(&Device) -> Vec<GpuProcess>;

/// A GPU whose error events the helper has registered for.
struct WatchedGpu<'a> {
    device: Device<'a>,
    identity: GpuInfo,
    /// The GPU's error events. Each GPU has its own set, since a failure to add a GPU to a set
    /// loses the set.
    events: Option<EventSet<'a>>,
}

fn read_all<'a>(
    nvml: &'a Nvml,
    list_processes: ListProcesses,
    watched: &mut Vec<WatchedGpu<'a>>,
) -> GpuReading {
    let mut found = Vec::new();
    let count = nvml.device_count().map_err(to_unavailable)?;
    // An index may change from one call to the next, so it is used only to discover new GPUs.
    for index in 0..count.min(NODE_GPUS_MAX as u32) {
        let Ok(device) = nvml.device_by_index(index) else {
            continue;
        };
        let Ok(uuid) = device.uuid() else { continue };
        if watched.iter().all(|known| known.identity.uuid != uuid) {
            let product = device.name().unwrap_or_default();
            match WatchedGpu::new(nvml, uuid.clone(), device) {
                Ok(gpu) => watched.push(gpu),
                Err(error) => found.push(GpuInfo {
                    uuid,
                    product,
                    unreadable: Some(error.to_string()),
                    ..GpuInfo::default()
                }),
            }
        }
    }

    watched.retain(|gpu| match gpu.read(list_processes) {
        Some(info) => {
            found.push(info);
            true
        }
        None => false,
    });
    found.sort_by_key(|gpu| gpu.pci);
    Ok(found)
}

impl<'a> WatchedGpu<'a> {
    fn new(nvml: &'a Nvml, uuid: String, device: Device<'a>) -> Result<Self, NvmlError> {
        let pci = device.pci_info()?;
        let product = device.name()?;
        let minor = match device.minor_number() {
            Err(NvmlError::NotSupported) => None,
            minor => Some(minor?),
        };
        let identity = GpuInfo {
            uuid,
            product,
            pci: [pci.domain, pci.bus, pci.device],
            minor,
            ..GpuInfo::default()
        };
        let wanted = EventTypes::CRITICAL_XID_ERROR | EventTypes::DOUBLE_BIT_ECC_ERROR;
        let events = device
            .supported_event_types()
            .ok()
            .zip(nvml.create_event_set().ok());
        let events = events
            .and_then(|(supported, set)| device.register_events(wanted & supported, set).ok());
        Ok(Self {
            device,
            identity,
            events,
        })
    }

    /// Returns the first fatal error among the pending events.
    fn fault(&self) -> Option<String> {
        let events = self.events.as_ref()?;
        let mut pending = std::iter::from_fn(|| events.wait(0).ok()).take(EVENTS_PER_READING_MAX);
        pending.find_map(|event| match event.event_data {
            Some(XidError::Value(xid)) => FATAL_XIDS
                .iter()
                .find(|(xids, _)| xids.contains(&xid))
                .map(|(_, meaning)| format!("Xid {xid}, {meaning}")),
            _ => event
                .event_type
                .contains(EventTypes::DOUBLE_BIT_ECC_ERROR)
                .then(|| "a double-bit ECC error".into()),
        })
    }

    /// Reads the GPU. Returns `None` if it has vanished and has no fault left to report.
    fn read(&self, list_processes: ListProcesses) -> Option<GpuInfo> {
        let device = &self.device;
        let mut fault = self.fault();
        let memory = match device.memory_info() {
            Ok(memory) => Some(memory),
            // The first is for a GPU that shares the machine's memory, the second for a driver
            // before 510.
            Err(NvmlError::NotSupported | NvmlError::FailedToLoadSymbol(_)) => None,
            Err(error @ NvmlError::ResetRequired) => {
                fault.get_or_insert(error.to_string());
                None
            }
            Err(_) => {
                return Some(GpuInfo {
                    fault: Some(fault?),
                    ..self.identity.clone()
                });
            }
        };
        let busy_percent = device
            .utilization_rates()
            .ok()
            .map(|rates| rates.gpu.min(100) as u8);
        let (memory_used_mib, memory_mib) =
            memory.map_or((0, 0), |memory| (memory.used >> 20, memory.total >> 20));
        Some(GpuInfo {
            sample: Some(GpuSample {
                busy_percent,
                memory_used_mib,
                memory_mib,
            }),
            processes: list_processes(device),
            is_exclusive: device
                .compute_mode()
                .is_ok_and(|mode| mode == ComputeMode::ExclusiveProcess),
            uncorrected_errors: device
                .total_ecc_errors(MemoryError::Uncorrected, EccCounter::Volatile)
                .ok(),
            is_split: device.mig_mode().is_ok_and(|mode| mode.current == 1),
            fault,
            ..self.identity.clone()
        })
    }
}
