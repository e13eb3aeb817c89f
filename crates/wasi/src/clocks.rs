//! A module's clocks. They are the node's, as for a native program, and include those of CPU time,
//! which Wasmtime lacks. Reading one takes no lock.

use std::time::Duration;

use wasmtime::{Caller, Linker};
use wasmtime_wasi::HostMonotonicClock;
use wasmtime_wasi::p1::types::{Clockid, Errno};
use wiggle::GuestPtr;

use crate::filesystem::preview1::IMPORT_MODULE;
use crate::linking::HostState;
use crate::memory::LinearMemory;

/// The node's monotonic clock. All the threads and ranks on a node agree on it.
pub struct NodeClock;

impl HostMonotonicClock for NodeClock {
    fn resolution(&self) -> u64 {
        1
    }

    fn now(&self) -> u64 {
        read(Clockid::Monotonic).as_nanos() as u64
    }
}

/// Reads one of this process's clocks.
pub fn read(clock: Clockid) -> Duration {
    let id = match clock {
        Clockid::Realtime => libc::CLOCK_REALTIME,
        Clockid::Monotonic => libc::CLOCK_MONOTONIC,
        Clockid::ProcessCputimeId => libc::CLOCK_PROCESS_CPUTIME_ID,
        Clockid::ThreadCputimeId => libc::CLOCK_THREAD_CPUTIME_ID,
    };
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `time` is a valid place for the result. The call cannot fail for these clocks.
    unsafe { libc::clock_gettime(id, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Replaces Wasmtime's calls on clocks, which must already be in the linker.
pub fn add_to_linker(linker: &mut Linker<HostState>) -> wasmtime::Result<()> {
    linker.func_wrap(
        IMPORT_MODULE,
        "clock_time_get",
        |caller: Caller<HostState>, id: i32, _precision: i64, result_ptr: u32| {
            let Ok(clock) = Clockid::try_from(id) else {
                return Ok(Errno::Inval as i32);
            };
            let mut time = read(clock);
            if clock == Clockid::ProcessCputimeId {
                time = time.saturating_sub(caller.data().cpu_time_before);
            }
            write_result(caller, result_ptr, time.as_nanos() as u64)
        },
    )?;
    linker.func_wrap(
        IMPORT_MODULE,
        "clock_res_get",
        |caller: Caller<HostState>, id: i32, result_ptr: u32| match Clockid::try_from(id) {
            Ok(_) => write_result(caller, result_ptr, NodeClock.resolution()),
            Err(_) => Ok(Errno::Inval as i32),
        },
    )?;
    Ok(())
}

fn write_result(mut caller: Caller<HostState>, address: u32, value: u64) -> wasmtime::Result<i32> {
    let memory = LinearMemory::of_caller(&mut caller)?;
    let (mut memory, _) = memory.with_host(&mut caller);
    memory.write(GuestPtr::new(address), value)?;
    Ok(Errno::Success as i32)
}
