//! Ends a guest whose files exceed their limit.
//!
//! Wasmtime writes a guest's files itself, so a thread watches from outside. A guest is ended only
//! if it has written more than the limit, and the files that have changed in its directories also
//! hold that much. So it may rewrite a checkpoint for ever, and it is not blamed for what other
//! jobs write beside it.

use std::fs::File;
use std::io;
use std::os::fd::RawFd;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use turno_model::bytes::ByteString;
use turno_model::outcome::Outcome;
use turno_sys::disk_use::DiskSum;

use crate::broker_link::BrokerLink;
use crate::limits::LimitExceeded;
use crate::messages::Grant;

/// How many descriptors are searched for open files. A rank may have a socket for each peer.
const DESCRIPTORS_MAX: RawFd = 65_536;
const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// After a scan of the guest's directories, the next waits this many times as long as it took.
const SCAN_PAUSE_FACTOR: u32 = 10;

/// The kernel's count of the bytes that this process has written.
pub struct WriteCounter(Option<File>);

impl WriteCounter {
    /// Opens the counter. A process cannot do this once it has given up root.
    pub fn open() -> Self {
        Self(File::open("/proc/self/io").ok())
    }

    /// Returns the count, or `None` if the kernel does not give it.
    fn read(&self) -> Option<u64> {
        let file = self.0.as_ref()?;
        let mut buffer = [0; 256];
        let length = file.read_at(&mut buffer, 0).ok()?;
        let text = str::from_utf8(&buffer[..length]).ok()?;
        let count = text.lines().find_map(|line| line.strip_prefix("wchar: "))?;
        count.parse().ok()
    }
}

/// The guest that is running.
struct WatchedGuest {
    /// When it started, which also tells it from the guests before and after it.
    started: Timestamp,
    limit_mib: u64,
}

/// A handle to the thread that enforces the limit.
#[derive(Clone, Default)]
pub struct FileLimit(Arc<Mutex<Option<WatchedGuest>>>);

impl FileLimit {
    /// Starts the thread, for guests that have the directories of `grant`.
    pub fn start(
        counter: WriteCounter,
        grant: &Grant,
        broker: Arc<BrokerLink>,
    ) -> io::Result<Self> {
        let writable: Vec<_> = grant
            .preopens
            .iter()
            .filter(|preopen| !preopen.directory.is_read_only)
            .map(|preopen| preopen.directory.real_path.clone())
            .collect();
        let limit = Self::default();
        let shared = limit.clone();
        std::thread::Builder::new().spawn(move || shared.watch(&counter, &writable, &broker))?;
        Ok(limit)
    }

    /// Starts to watch a guest that is about to run.
    pub fn begin(&self, limit_mib: u64) {
        *self.guest() = Some(WatchedGuest {
            started: Timestamp::now(),
            limit_mib,
        });
    }

    /// Stops watching the guest. This never returns if the thread is already ending that guest.
    pub fn end(&self) {
        *self.guest() = None;
    }

    fn guest(&self) -> MutexGuard<'_, Option<WatchedGuest>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn watch(&self, counter: &WriteCounter, directories: &[ByteString], broker: &BrokerLink) {
        let mut last_guest_start = None;
        let mut written_before_guest = 0;
        let mut written_at_last_poll = 0;
        let mut written_at_last_scan = 0;
        let mut next_scan = Instant::now();
        loop {
            std::thread::sleep(POLL_INTERVAL);
            let Some(written) = counter.read() else {
                return;
            };
            let written_before_poll = written_at_last_poll;
            written_at_last_poll = written;

            let (started, limit_bytes) = match &*self.guest() {
                Some(guest) => (guest.started, guest.limit_mib << 20),
                None => continue,
            };
            if last_guest_start != Some(started) {
                last_guest_start = Some(started);
                written_before_guest = written_before_poll;
            }

            let needs_scan =
                written - written_before_guest > limit_bytes && written != written_at_last_scan;
            if !needs_scan || Instant::now() < next_scan {
                continue;
            }
            let scan_started = Instant::now();
            let changed_bytes = changed_bytes(directories, started);
            written_at_last_scan = written;
            next_scan = Instant::now() + scan_started.elapsed() * SCAN_PAUSE_FACTOR;

            // The lock stays held, so that the guest's thread cannot report an outcome too.
            let current = self.guest();
            if let Some(guest) = &*current
                && guest.started == started
                && changed_bytes > limit_bytes
            {
                let exceeded = LimitExceeded::Files {
                    limit_mib: guest.limit_mib,
                };
                broker.report_and_exit(Outcome::failed(exceeded.ending(), exceeded.to_string()));
            }
        }
    }
}

/// Returns the size of the files that have changed since `since`, among those in the directories and
/// those that this process has open for writing.
fn changed_bytes(directories: &[ByteString], since: Timestamp) -> u64 {
    let mut sum = DiskSum::new(since);
    for directory in directories {
        sum.add_directory(directory.path());
    }
    sum.add_own_open_files(DESCRIPTORS_MAX);
    sum.recent_bytes
}
