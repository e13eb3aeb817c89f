//! The WASI calls in which a thread waits. These versions wait without the guest's WASI state, so
//! that the other threads can go on with their own calls.

use std::os::fd::AsFd;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use wasmtime::{AsContextMut, Caller, Linker};
use wasmtime_wasi::p1::types::{
    Errno, Event, EventFdReadwrite, Eventrwflags, Eventtype, Filetype, Subclockflags, Subscription,
    SubscriptionU,
};
use wasmtime_wasi::p1::wasi_snapshot_preview1::{self as calls, WasiSnapshotPreview1};
use wasmtime_wasi::runtime::in_tokio;
use wiggle::{GuestMemory, GuestPtr};

use crate::clocks;
use crate::filesystem::preview1::IMPORT_MODULE;
use crate::linking::HostState;
use crate::memory::LinearMemory;

/// Replaces Wasmtime's calls, which must already be in the linker.
pub fn add_to_linker(linker: &mut Linker<HostState>) -> wasmtime::Result<()> {
    linker.func_wrap(IMPORT_MODULE, "sched_yield", || {
        std::thread::yield_now();
        Errno::Success as i32
    })?;
    linker.func_wrap(IMPORT_MODULE, "fd_read", fd_read)?;
    linker.func_wrap(IMPORT_MODULE, "poll_oneoff", poll_oneoff)?;
    Ok(())
}

fn fd_read(
    mut caller: Caller<HostState>,
    fd: i32,
    buffers: i32,
    count: i32,
    result_ptr: i32,
) -> wasmtime::Result<i32> {
    let fuel = caller.as_context_mut().hostcall_fuel();
    let memory = LinearMemory::of_caller(&mut caller)?;
    let (mut memory, host) = memory.with_host(&mut caller);
    if fd == libc::STDIN_FILENO {
        wait_for_input(host, &mut memory);
    }

    let wasi = &mut host.guarded.get().wasi;
    wasi.set_hostcall_fuel(fuel);
    let call = calls::fd_read(wasi, &mut memory, fd, buffers, count, result_ptr);
    in_tokio(call)
}

/// Waits until standard input can be read, unless the guest has put a file in its place.
fn wait_for_input(host: &mut HostState, memory: &mut GuestMemory) {
    let wasi = &mut host.guarded.get().wasi;
    let stat = in_tokio(wasi.fd_filestat_get(memory, libc::STDIN_FILENO.into()));
    host.guarded.release();

    // Wasmtime gives the standard streams no type and no inode.
    let is_stream = stat.is_ok_and(|stat| stat.filetype == Filetype::Unknown && stat.ino == 0);
    if is_stream && let Some(group) = &host.threads {
        let input = PollFd::new(group.input.as_fd(), PollFlags::POLLIN);
        _ = poll(&mut [input], PollTimeout::NONE);
    }
}

fn poll_oneoff(
    mut caller: Caller<HostState>,
    subscriptions: i32,
    events: i32,
    count: i32,
    result_ptr: i32,
) -> wasmtime::Result<i32> {
    let fuel = caller.as_context_mut().hostcall_fuel();
    let memory = LinearMemory::of_caller(&mut caller)?;
    let (mut memory, host) = memory.with_host(&mut caller);
    if count == 1
        && let Some(event) = sleep(memory.read(GuestPtr::new(subscriptions as u32))?)
    {
        memory.write(GuestPtr::new(events as u32), event)?;
        memory.write(GuestPtr::new(result_ptr as u32), 1_u32)?;
        return Ok(Errno::Success as i32);
    }

    let wasi = &mut host.guarded.get().wasi;
    wasi.set_hostcall_fuel(fuel);
    let call = calls::poll_oneoff(wasi, &mut memory, subscriptions, events, count, result_ptr);
    in_tokio(call)
}

/// If the subscription is for a time, sleeps until then and returns the event.
fn sleep(subscription: Subscription) -> Option<Event> {
    let SubscriptionU::Clock(timer) = subscription.u else {
        return None;
    };
    let mut length = Duration::from_nanos(timer.timeout);
    if (timer.flags).contains(Subclockflags::SUBSCRIPTION_CLOCK_ABSTIME) {
        length = length.saturating_sub(clocks::read(timer.id));
    }
    std::thread::sleep(length);

    Some(Event {
        userdata: subscription.userdata,
        error: Errno::Success,
        type_: Eventtype::Clock,
        fd_readwrite: EventFdReadwrite {
            flags: Eventrwflags::empty(),
            nbytes: 0,
        },
    })
}
