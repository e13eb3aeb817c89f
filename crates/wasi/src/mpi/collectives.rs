//! The collectives that only move data, and in which every rank has the same amount.
//! Each method implements the non-blocking form too.
//!
//! A gather or a scatter has two buffers. The *local* one holds this rank's data, and the
//! *combined* one has a block for every rank.

use std::ffi::c_int;

use super::buffers::{Buffer, BufferArgs, check_distinct};
use super::collective_check::Collective;
use super::error::{MpiResult, require};
use super::layout::Layout;
use super::memory::{BufferPtr, IN_PLACE};
use super::nonblocking::{CollectiveCall, Mode, Work, launch};
use super::rank::RankState;

impl RankState {
    /// Looks up the communicator of a collective, and begins to describe the call.
    pub fn begin_collective(
        &mut self,
        mode: Mode,
        kind: Collective,
        comm: i32,
    ) -> MpiResult<CollectiveCall<'static>> {
        Ok(CollectiveCall::new(mode, self.collective_comm(comm)?, kind))
    }

    /// Implements `MPI_Barrier`. Comparing the arguments is all the barrier that is needed.
    pub fn barrier(&mut self, mode: Mode, [comm]: [i32; 1]) -> MpiResult {
        let call = self.begin_collective(mode, Collective::Barrier, comm)?;
        match mode {
            Mode::Plain => self.check_ranks_agree(&call.comm, call.kind, call.common),
            Mode::WithRequest(request_ptr) => self.enqueue(call, &[], Work::Barrier, request_ptr),
        }
    }

    /// Implements `MPI_Bcast`.
    pub fn bcast(&mut self, mode: Mode, [buf, count, datatype, root, comm]: [i32; 5]) -> MpiResult {
        let mut call = self.begin_collective(mode, Collective::Bcast, comm)?;
        let data = self.buffer(BufferArgs::new(buf, count, datatype))?;
        call.comm.check_root(root)?;
        call.common.root = root;
        call.common.bytes = data.bytes;

        let launch = launch!(
            Bcast | Ibcast,
            data.ptr,
            data.count,
            data.datatype,
            root,
            call.comm.raw
        );
        self.run_collective(call, &[data.datatype], launch)
    }

    /// Implements `MPI_Gather`.
    pub fn gather(&mut self, mode: Mode, arguments: [i32; 8]) -> MpiResult {
        let [buffers @ .., root, comm] = arguments;
        let (send, recv) = two_buffers(buffers);
        let mut call = self.begin_collective(mode, Collective::Gather, comm)?;
        let (send, recv) = self.check_rooted(&mut call, root, send, recv)?;

        let launch = launch!(
            Gather | Igather,
            send.ptr,
            send.count,
            send.datatype,
            recv.ptr,
            recv.count,
            recv.datatype,
            root,
            call.comm.raw
        );
        self.run_collective(call, &[send.datatype, recv.datatype], launch)
    }

    /// Implements `MPI_Scatter`.
    pub fn scatter(&mut self, mode: Mode, arguments: [i32; 8]) -> MpiResult {
        let [buffers @ .., root, comm] = arguments;
        let (send, recv) = two_buffers(buffers);
        let mut call = self.begin_collective(mode, Collective::Scatter, comm)?;
        let (recv, send) = self.check_rooted(&mut call, root, recv, send)?;

        let launch = launch!(
            Scatter | Iscatter,
            send.ptr,
            send.count,
            send.datatype,
            recv.ptr,
            recv.count,
            recv.datatype,
            root,
            call.comm.raw
        );
        self.run_collective(call, &[send.datatype, recv.datatype], launch)
    }

    /// Implements `MPI_Allgather`.
    pub fn allgather(&mut self, mode: Mode, [buffers @ .., comm]: [i32; 7]) -> MpiResult {
        let mut call = self.begin_collective(mode, Collective::Allgather, comm)?;
        let (send, recv) = self.check_exchange(&mut call, buffers, 1)?;

        let launch = launch!(
            Allgather | Iallgather,
            send.ptr,
            send.count,
            send.datatype,
            recv.ptr,
            recv.count,
            recv.datatype,
            call.comm.raw
        );
        self.run_collective(call, &[send.datatype, recv.datatype], launch)
    }

    /// Implements `MPI_Alltoall`.
    pub fn alltoall(&mut self, mode: Mode, [buffers @ .., comm]: [i32; 7]) -> MpiResult {
        let mut call = self.begin_collective(mode, Collective::Alltoall, comm)?;
        let send_blocks = call.comm.size;
        let (send, recv) = self.check_exchange(&mut call, buffers, send_blocks)?;
        call.common.in_place = send.ptr == BufferPtr::IN_PLACE;

        let launch = launch!(
            Alltoall | Ialltoall,
            send.ptr,
            send.count,
            send.datatype,
            recv.ptr,
            recv.count,
            recv.datatype,
            call.comm.raw
        );
        self.run_collective(call, &[send.datatype, recv.datatype], launch)
    }

    /// Checks the buffers of a call in which each rank sends `send_blocks` blocks, and receives one
    /// from every rank. Returns them in that order.
    fn check_exchange(
        &self,
        call: &mut CollectiveCall,
        buffers: [i32; 6],
        send_blocks: c_int,
    ) -> MpiResult<(Buffer, Buffer)> {
        let (send, recv) = two_buffers(buffers);
        let send = if send.address == IN_PLACE {
            Buffer::IN_PLACE
        } else {
            self.buffer_for_ranks(send, send_blocks)?
        };
        let recv = self.buffer_for_ranks(recv, call.comm.size)?;
        check_matches_block(&send, recv.bytes)?;
        check_distinct(send.ptr, recv.ptr, recv.bytes)?;
        call.common.bytes = recv.bytes;
        Ok((send, recv))
    }

    /// Checks the arguments of `MPI_Gather` or `MPI_Scatter`, and returns the local buffer and the
    /// combined one.
    fn check_rooted(
        &self,
        call: &mut CollectiveCall,
        root: i32,
        local: BufferArgs,
        combined: BufferArgs,
    ) -> MpiResult<(Buffer, Buffer)> {
        let comm = &call.comm;
        comm.check_root(root)?;
        let is_root = comm.rank == root;
        let local = self.local_buffer(local, is_root)?;
        let combined = if is_root {
            self.buffer_for_ranks(combined, comm.size)?
        } else {
            Buffer {
                ptr: BufferPtr::UNUSED,
                ..local
            }
        };

        check_matches_block(&local, combined.bytes)?;
        check_distinct(local.ptr, combined.ptr, combined.bytes)?;
        // Every rank, and not only the root, refuses a total that is too large.
        Layout::contiguous(combined.bytes).data_bytes(comm.size.into())?;

        call.common.root = root;
        call.common.bytes = combined.bytes;
        Ok((local, combined))
    }

    /// Checks the local buffer of a collective that has a root.
    pub fn local_buffer(&self, args: BufferArgs, is_root: bool) -> MpiResult<Buffer> {
        require!(
            args.address != IN_PLACE || is_root,
            Buffer,
            "only the root can give MPI_IN_PLACE"
        );
        self.buffer_or_in_place(args)
    }

    pub fn buffer_or_in_place(&self, args: BufferArgs) -> MpiResult<Buffer> {
        if args.address == IN_PLACE {
            return Ok(Buffer::IN_PLACE);
        }
        self.buffer(args)
    }
}

/// Splits the arguments that describe two buffers.
fn two_buffers(
    [
        first,
        first_count,
        first_type,
        second,
        second_count,
        second_type,
    ]: [i32; 6],
) -> (BufferArgs, BufferArgs) {
    (
        BufferArgs::new(first, first_count, first_type),
        BufferArgs::new(second, second_count, second_type),
    )
}

/// Fails unless the local buffer has as much data as this rank's block of the combined one.
pub fn check_matches_block(local: &Buffer, block_bytes: i64) -> MpiResult {
    require!(
        local.ptr == BufferPtr::IN_PLACE || local.bytes == block_bytes,
        Count,
        "one buffer has {} bytes for this rank, and the other {block_bytes}",
        local.bytes
    );
    Ok(())
}
