//! Lists the processes that use a GPU, with any version of NVIDIA's driver.
//!
//! NVML has three versions of each call, and nvml-wrapper knows only the newest. Their entries
//! differ in size, but each starts with the process id and then the bytes that it has allocated.

use std::ffi::{OsStr, c_uint, c_void};

use libloading::Library;
use nvml_wrapper::{Device, Nvml};
use serde::{Deserialize, Serialize};

type ListCall =
    unsafe extern "C" fn(device: *mut c_void, count: *mut c_uint, entries: *mut u64) -> c_uint;

const SUCCESS: c_uint = 0;
const PROCESSES_MAX: usize = 4096;
/// The size of the largest entry, in units of eight bytes.
const ENTRY_WORDS_MAX: usize = 4;

/// What an entry has in place of a size that the driver does not know, as on WSL.
const NOT_AVAILABLE: u64 = u64::MAX;

/// A process that has a context on a GPU.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct GpuProcess {
    /// Its id in the machine's first PID namespace.
    pub pid: u32,
    /// False if it only draws.
    pub computes: bool,
    /// Its GPU memory, or 0 if the driver does not know it.
    pub memory_mib: u64,
    /// The share of the time since the last reading in which its kernels ran. The driver reports
    /// nothing for an idle process, and on some GPUs for none at all.
    pub busy_percent: Option<u8>,
}

/// The version of a call that the loaded driver has.
#[derive(Clone, Copy)]
struct Listing {
    call: ListCall,
    entry_words: usize,
}

/// The calls that list processes.
pub struct ProcessLister {
    compute: Listing,
    graphics: Option<Listing>,
    _library: Library,
}

/// Returns whether the driver has an extra field in each entry. It was added in 535.43, and removed
/// in 535.98.
fn has_long_entries(driver_version: &str) -> bool {
    let mut numbers = driver_version.split('.').map(str::parse::<u32>);
    matches!(
        (numbers.next(), numbers.next()),
        (Some(Ok(535)), Some(Ok(43..98)))
    )
}

impl ProcessLister {
    /// Finds the calls in the library at `path`, which `nvml` has loaded.
    pub fn load(path: &OsStr, nvml: &Nvml) -> Option<Self> {
        // SAFETY: the library is loaded already, so this runs none of its code.
        let library = unsafe { Library::new(path) }.ok()?;
        let is_long = nvml
            .sys_driver_version()
            .is_ok_and(|version| has_long_entries(&version));
        let versions = [("_v3", if is_long { 4 } else { 3 }), ("_v2", 3), ("", 2)];
        let find = |kind: &str| {
            versions.into_iter().find_map(|(version, entry_words)| {
                let name = format!("nvmlDeviceGet{kind}RunningProcesses{version}");
                // SAFETY: nvml.h declares each of these with the parameters of `ListCall`.
                let call = *unsafe { library.get::<ListCall>(name.as_bytes()) }.ok()?;
                Some(Listing { call, entry_words })
            })
        };
        Some(Self {
            compute: find("Compute")?,
            graphics: find("Graphics"),
            _library: library,
        })
    }

    /// Returns the GPU's processes, with how busy each has been since `since_us`, a Unix time.
    /// Returns none if the GPU cannot report them.
    pub fn list(&self, device: &Device, since_us: u64) -> Vec<GpuProcess> {
        let mut processes = self.compute.read(device, true);
        let drawing = self.graphics.map(|graphics| graphics.read(device, false));
        // A process that both computes and draws is in both lists, each time with all its memory.
        for process in drawing.unwrap_or_default() {
            if processes.iter().all(|known| known.pid != process.pid) {
                processes.push(process);
            }
        }
        if processes.is_empty() {
            return processes;
        }

        // The call fails with `NotFound` if it has no sample, and may give several for one process.
        let samples = device
            .process_utilization_stats(since_us)
            .unwrap_or_default();
        for process in &mut processes {
            let own = samples.iter().filter(|sample| sample.pid == process.pid);
            let mut percents: Vec<_> = own.map(|sample| sample.sm_util).collect();
            percents.retain(|percent| *percent <= 100);
            if !percents.is_empty() {
                let mean = percents.iter().sum::<u32>().div_ceil(percents.len() as u32);
                process.busy_percent = Some(mean as u8);
            }
        }
        processes
    }
}

impl Listing {
    fn read(self, device: &Device, computes: bool) -> Vec<GpuProcess> {
        let mut entries = vec![0u64; PROCESSES_MAX * ENTRY_WORDS_MAX];
        let mut count = PROCESSES_MAX as c_uint;
        // SAFETY: the handle lives as long as `device`, and the buffer has room for `count` entries
        // of any version.
        let status =
            unsafe { (self.call)(device.handle().cast(), &raw mut count, entries.as_mut_ptr()) };
        if status != SUCCESS {
            return Vec::new();
        }
        let process = |entry: &[u64]| {
            let [a, b, c, d, ..] = entry[0].to_ne_bytes();
            GpuProcess {
                pid: u32::from_ne_bytes([a, b, c, d]),
                computes,
                memory_mib: match entry[1] {
                    NOT_AVAILABLE => 0,
                    bytes => bytes >> 20,
                },
                busy_percent: None,
            }
        };
        entries
            .chunks(self.entry_words)
            .take(count as usize)
            .map(process)
            .collect()
    }
}
