//! Gives up capabilities, or keeps only those that mounting needs.

use std::sync::atomic::{AtomicBool, Ordering};

use nix::errno::Errno;

use super::{During, Result};

const CAP_DAC_OVERRIDE: u32 = 1;
const CAP_FOWNER: u32 = 3;
const CAP_SYS_CHROOT: u32 = 18;
const CAP_SYS_ADMIN: u32 = 21;
/// The version of `capset(2)` that has 64 bits for each set.
const CAPABILITY_VERSION: u32 = 0x2008_0522;

static HAS_DROPPED_ALL: AtomicBool = AtomicBool::new(false);

/// Sets the effective and permitted capabilities to `kept`, a mask of the first 32.
fn set_capabilities(kept: u32) -> nix::Result<()> {
    let header = [CAPABILITY_VERSION, 0];
    // The effective, permitted and inheritable sets, for the lower and then the upper 32 bits.
    let sets = [kept, kept, 0, 0, 0, 0];
    // SAFETY: both arrays have the layout that this version names, and outlive the call.
    let result = unsafe { libc::syscall(libc::SYS_capset, &raw const header, &raw const sets) };
    Errno::result(result).map(drop)
}

/// Keeps only the capabilities with which a view is built. Files are then opened with the rights of
/// the effective user alone.
pub fn keep_only_for_mounting() -> Result<()> {
    let kept = 1 << CAP_SYS_ADMIN | 1 << CAP_SYS_CHROOT;
    set_capabilities(kept).during("give up capabilities")
}

/// Keeps any program that this process runs from gaining a capability, even if its user is root.
/// This needs a capability itself, so it comes before a change of user.
pub fn forbid_regaining() -> Result<()> {
    for capability in 0..64 {
        // SAFETY: all arguments are numbers, and the kernel reads no memory.
        let result = unsafe { libc::prctl(libc::PR_CAPBSET_DROP, capability, 0, 0, 0) };
        match Errno::result(result) {
            // The kernel has no capability with this number or a higher one.
            Err(Errno::EINVAL) => break,
            result => result.during("give up capabilities")?,
        };
    }
    Ok(())
}

/// Gives up every capability. A change to another user does that too, but root and the owner of a
/// user namespace make no such change.
pub fn drop_all() -> Result<()> {
    set_capabilities(0).during("give up capabilities")?;
    HAS_DROPPED_ALL.store(true, Ordering::Relaxed);
    Ok(())
}

/// Keeps only the capabilities with which root uses other users' files. Mounts still restrict it.
pub fn keep_only_for_files() -> Result<()> {
    let kept = 1 << CAP_DAC_OVERRIDE | 1 << CAP_FOWNER;
    set_capabilities(kept).during("give up capabilities")
}

/// Returns whether this process, or the one from which it was forked, has called [`drop_all`].
pub fn has_dropped_all() -> bool {
    HAS_DROPPED_ALL.load(Ordering::Relaxed)
}
