//! The calls that synchronise a window.
//!
//! A rank may access a target only within an *epoch*, which these calls open and close. The runner
//! tracks the epochs itself, since a library need not check them.

use std::collections::BTreeSet;
use std::ffi::c_int;

use super::collective_check::{Collective, CommonArgs};
use super::error::{MpiResult, require};
use super::library::{
    ANY_SOURCE, ANY_TAG, FlushAllFn, FlushFn, Library, PROC_NULL, Status, out_int,
};
use super::rank::RankState;

// These have the same values in the library and in the guests' `mpi.h`.
const LOCK_EXCLUSIVE: c_int = 234;
const LOCK_SHARED: c_int = 235;
const MODE_NOCHECK: c_int = 1024;
const MODE_NOSUCCEED: c_int = 16384;
/// All the assertions, from `MPI_MODE_NOCHECK` to `MPI_MODE_NOSUCCEED`.
const ALL_ASSERTIONS: c_int = 2 * MODE_NOSUCCEED - MODE_NOCHECK;

/// The epoch in which this rank accesses others.
#[derive(Default, PartialEq)]
enum Access {
    #[default]
    Closed,
    /// The last call was a fence. It becomes an epoch only if an access follows.
    AfterFence,
    Fence,
    /// `MPI_Win_start` has named these ranks.
    Started(BTreeSet<c_int>),
    /// These ranks are locked, and there is at least one.
    Locked(BTreeSet<c_int>),
    LockedAll,
}

/// A rank's epochs on one window.
#[derive(Default)]
pub struct Epochs {
    access: Access,
    /// Whether `MPI_Win_post` has exposed this rank's part.
    is_posted: bool,
}

impl Epochs {
    /// Fails unless this rank may now access `target`, and notes the access.
    pub fn record_access(&mut self, target: c_int) -> MpiResult {
        if self.access == Access::AfterFence {
            self.access = Access::Fence;
        }
        let is_open = match &self.access {
            Access::Closed => false,
            Access::Started(ranks) | Access::Locked(ranks) => ranks.contains(&target),
            Access::AfterFence | Access::Fence | Access::LockedAll => true,
        };
        require!(
            is_open,
            RmaSync,
            "no epoch is open for rank {target}; call MPI_Win_fence, MPI_Win_start or MPI_Win_lock first"
        );
        Ok(())
    }

    /// Fails unless this rank has locked `target`.
    pub fn check_locked(&self, target: c_int) -> MpiResult {
        let is_locked = match &self.access {
            Access::Locked(ranks) => ranks.contains(&target),
            access => *access == Access::LockedAll,
        };
        require!(
            is_locked,
            RmaSync,
            "rank {target} is not locked; call MPI_Win_lock or MPI_Win_lock_all first"
        );
        Ok(())
    }

    fn check_access_closed(&self) -> MpiResult {
        let closing_call = match self.access {
            Access::Closed | Access::AfterFence => "",
            Access::Fence => "MPI_Win_fence",
            Access::Started(_) => "MPI_Win_complete",
            Access::Locked(_) => "MPI_Win_unlock",
            Access::LockedAll => "MPI_Win_unlock_all",
        };
        require!(
            closing_call.is_empty(),
            RmaSync,
            "an epoch is still open; close it with {closing_call} first"
        );
        Ok(())
    }

    fn check_not_posted(&self) -> MpiResult {
        require!(
            !self.is_posted,
            RmaSync,
            "an epoch is still open; close it with MPI_Win_wait first"
        );
        Ok(())
    }

    fn check_posted(&self) -> MpiResult {
        require!(
            self.is_posted,
            RmaSync,
            "the window needs MPI_Win_post first"
        );
        Ok(())
    }

    pub fn check_all_closed(&self) -> MpiResult {
        self.check_access_closed()?;
        self.check_not_posted()
    }
}

/// Fails unless the value consists of `MPI_MODE_` assertions.
///
/// Those that ranks must agree on never reach the library, which is right without them.
fn check_assertions(assertions: c_int) -> MpiResult {
    require!(
        assertions & !ALL_ASSERTIONS == 0,
        Assert,
        "{assertions} is not a combination of a window's assertions"
    );
    Ok(())
}

impl RankState {
    /// Implements `MPI_Win_fence`.
    pub fn win_fence(&mut self, [assertions, handle]: [i32; 2]) -> MpiResult {
        let window = self.select_window(handle)?;
        check_assertions(assertions)?;
        window.epochs.check_not_posted()?;
        if window.epochs.access != Access::Fence {
            window.epochs.check_access_closed()?;
        }
        let comm = window.comm;
        self.check_ranks_agree(&comm, Collective::WinFence, CommonArgs::default())?;

        let window = self.windows.get_mut(handle)?;
        (self.library.Win_fence)(0, window.raw).check_collective()?;
        window.epochs.access = match assertions & MODE_NOSUCCEED {
            0 => Access::AfterFence,
            _ => Access::Closed,
        };
        Ok(())
    }

    /// Implements `MPI_Win_post`.
    pub fn win_post(&mut self, [group, assertions, handle]: [i32; 3]) -> MpiResult {
        let window = self.select_window(handle)?;
        check_assertions(assertions)?;
        window.epochs.check_not_posted()?;
        let comm = window.comm;
        self.member_ranks(&comm, group)?;

        let window = self.windows.get_mut(handle)?;
        (self.library.Win_post)(*self.groups.get(group)?, 0, window.raw).check()?;
        window.epochs.is_posted = true;
        Ok(())
    }

    /// Implements `MPI_Win_start`.
    pub fn win_start(&mut self, [group, assertions, handle]: [i32; 3]) -> MpiResult {
        let window = self.select_window(handle)?;
        check_assertions(assertions)?;
        window.epochs.check_access_closed()?;
        let comm = window.comm;
        let targets = self.member_ranks(&comm, group)?;

        let window = self.windows.get_mut(handle)?;
        (self.library.Win_start)(*self.groups.get(group)?, 0, window.raw).check()?;
        window.epochs.access = Access::Started(targets.into_iter().collect());
        Ok(())
    }

    /// Implements `MPI_Win_complete`.
    pub fn win_complete(&mut self, [handle]: [i32; 1]) -> MpiResult {
        let library = self.library;
        let window = self.select_window(handle)?;
        let is_started = matches!(window.epochs.access, Access::Started(_));
        require!(is_started, RmaSync, "the window needs MPI_Win_start first");
        (library.Win_complete)(window.raw).check()?;
        window.epochs.access = Access::Closed;
        Ok(())
    }

    /// Implements `MPI_Win_wait`.
    pub fn win_wait(&mut self, [handle]: [i32; 1]) -> MpiResult {
        let library = self.library;
        let window = self.select_window(handle)?;
        window.epochs.check_posted()?;
        (library.Win_wait)(window.raw).check()?;
        window.epochs.is_posted = false;
        Ok(())
    }

    /// Implements `MPI_Win_test`.
    pub fn win_test(&mut self, [handle, flag_ptr]: [i32; 2]) -> MpiResult {
        self.select_window(handle)?.epochs.check_posted()?;
        let flag_out = self.memory.int(flag_ptr)?;

        let window = self.windows.get_mut(handle)?;
        let flag = out_int(|flag| (self.library.Win_test)(window.raw, flag))?;
        window.epochs.is_posted = flag == 0;
        flag_out.write(flag);
        Ok(())
    }

    /// Implements `MPI_Win_lock`.
    pub fn win_lock(&mut self, [lock_type, rank, assertions, handle]: [i32; 4]) -> MpiResult {
        let library = self.library;
        let window = self.select_window(handle)?;
        check_assertions(assertions)?;
        require!(
            matches!(lock_type, LOCK_EXCLUSIVE | LOCK_SHARED),
            LockType,
            "a lock is MPI_LOCK_EXCLUSIVE or MPI_LOCK_SHARED"
        );
        if rank == PROC_NULL {
            return Ok(());
        }
        window.comm.check_rank(rank)?;
        match &window.epochs.access {
            Access::Locked(ranks) => require!(
                !ranks.contains(&rank),
                RmaSync,
                "rank {rank} is already locked"
            ),
            _ => window.epochs.check_access_closed()?,
        }

        (library.Win_lock)(lock_type, rank, assertions & MODE_NOCHECK, window.raw).check()?;
        match &mut window.epochs.access {
            Access::Locked(ranks) => _ = ranks.insert(rank),
            access => *access = Access::Locked(BTreeSet::from([rank])),
        }
        Ok(())
    }

    /// Implements `MPI_Win_unlock`.
    pub fn win_unlock(&mut self, [rank, handle]: [i32; 2]) -> MpiResult {
        let library = self.library;
        let window = self.select_window(handle)?;
        if rank == PROC_NULL {
            return Ok(());
        }
        let access = &mut window.epochs.access;
        let was_locked = match access {
            Access::Locked(ranks) => ranks.remove(&rank),
            _ => false,
        };
        require!(
            was_locked,
            RmaSync,
            "MPI_Win_lock has not locked rank {rank}"
        );
        if matches!(access, Access::Locked(ranks) if ranks.is_empty()) {
            *access = Access::Closed;
        }
        (library.Win_unlock)(rank, window.raw).check()
    }

    /// Implements `MPI_Win_lock_all`.
    pub fn win_lock_all(&mut self, [assertions, handle]: [i32; 2]) -> MpiResult {
        let library = self.library;
        let window = self.select_window(handle)?;
        check_assertions(assertions)?;
        window.epochs.check_access_closed()?;
        (library.Win_lock_all)(assertions & MODE_NOCHECK, window.raw).check()?;
        window.epochs.access = Access::LockedAll;
        Ok(())
    }

    /// Implements `MPI_Win_unlock_all`.
    pub fn win_unlock_all(&mut self, [handle]: [i32; 1]) -> MpiResult {
        let library = self.library;
        let window = self.select_window(handle)?;
        require!(
            window.epochs.access == Access::LockedAll,
            RmaSync,
            "the window needs MPI_Win_lock_all first"
        );
        window.epochs.access = Access::Closed;
        (library.Win_unlock_all)(window.raw).check()
    }

    /// Implements `MPI_Win_flush` and `MPI_Win_flush_local`. `select` chooses the library's function.
    pub fn win_flush(
        &mut self,
        select: fn(&Library) -> FlushFn,
        [rank, handle]: [i32; 2],
    ) -> MpiResult {
        let library = self.library;
        let window = self.select_window(handle)?;
        if rank == PROC_NULL {
            return Ok(());
        }
        window.comm.check_rank(rank)?;
        window.epochs.check_locked(rank)?;
        select(library)(rank, window.raw).check()?;
        self.serve_other_ranks(handle)
    }

    /// Implements `MPI_Win_flush_all` and `MPI_Win_flush_local_all`. `select` chooses the library's
    /// function.
    pub fn win_flush_all(
        &mut self,
        select: fn(&Library) -> FlushAllFn,
        [handle]: [i32; 1],
    ) -> MpiResult {
        let library = self.library;
        let window = self.select_window(handle)?;
        require!(
            matches!(window.epochs.access, Access::Locked(_) | Access::LockedAll),
            RmaSync,
            "no rank is locked; call MPI_Win_lock or MPI_Win_lock_all first"
        );
        select(library)(window.raw).check()?;
        self.serve_other_ranks(handle)
    }

    /// Implements `MPI_Win_sync`. A window is the guest's memory itself, so there is no second copy
    /// to update, and the call is valid in any epoch.
    pub fn win_sync(&mut self, [handle]: [i32; 1]) -> MpiResult {
        self.select_window(handle)?;
        self.serve_other_ranks(handle)?;
        std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
        Ok(())
    }

    /// Lets the library carry out the accesses that have arrived from other ranks. A program may
    /// wait for one in a loop that makes no other call.
    fn serve_other_ranks(&self, window: i32) -> MpiResult {
        let comm = self.windows.get(window)?.comm;
        (self.library.Iprobe)(
            ANY_SOURCE,
            ANY_TAG,
            comm.raw,
            &mut 0,
            &mut Status::default(),
        )
        .check()
    }
}
