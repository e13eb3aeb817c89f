//! The collectives that only move data, and in which each rank has its own amount of data. Each method implements
//! the non-blocking form too. `collectives` explains the local and the combined buffer.

use std::ffi::c_int;

use super::buffers::{Buffer, BufferArgs};
use super::collective_check::{Collective, CommonArgs};
use super::collectives::check_matches_block;
use super::communicators::Comm;
use super::error::{MpiResult, require};
use super::layout::BYTES_MAX;
use super::library::{BYTE, RawHandle};
use super::memory::{BufferPtr, IN_PLACE};
use super::nonblocking::{CollectiveCall, Mode, launch};
use super::packing::PackedBlocks;
use super::rank::RankState;

/// A buffer of one of the `v` collectives as a guest describes it, before any check.
#[derive(Clone, Copy)]
struct VectorArgs {
    address: i32,
    counts_ptr: i32,
    offsets_ptr: i32,
    datatype: i32,
}

impl VectorArgs {
    fn new([address, counts_ptr, offsets_ptr, datatype]: [i32; 4]) -> Self {
        Self {
            address,
            counts_ptr,
            offsets_ptr,
            datatype,
        }
    }
}

/// A checked buffer of one of the `v` collectives, in which each rank's block has its own count and
/// offset.
struct VectorBuffer {
    ptr: BufferPtr,
    counts: Vec<c_int>,
    offsets: Vec<c_int>,
    datatype: RawHandle,
    element_bytes: i64,
}

impl VectorBuffer {
    /// Returns a buffer in which every rank's block is empty.
    fn empty(ptr: BufferPtr, comm: &Comm) -> Self {
        Self {
            ptr,
            counts: vec![0; comm.size as usize],
            offsets: vec![0; comm.size as usize],
            datatype: BYTE,
            element_bytes: 0,
        }
    }

    /// Returns a rank's block, given the extent of the datatype.
    fn block(&self, rank: c_int, extent: i64) -> Buffer {
        Buffer {
            ptr: self
                .ptr
                .offset(i64::from(self.offsets[rank as usize]) * extent),
            count: self.block_count(rank),
            datatype: self.datatype,
            bytes: self.block_bytes(rank),
        }
    }

    fn block_count(&self, rank: c_int) -> c_int {
        self.counts[rank as usize]
    }

    fn block_bytes(&self, rank: c_int) -> i64 {
        i64::from(self.block_count(rank)) * self.element_bytes
    }
}

impl RankState {
    /// Implements `MPI_Gatherv`.
    pub fn gatherv(&mut self, mode: Mode, arguments: [i32; 9]) -> MpiResult {
        let [send_buf, send_count, send_type, recv @ .., root, comm] = arguments;
        let send = BufferArgs::new(send_buf, send_count, send_type);
        let mut call = self.begin_collective(mode, Collective::Gatherv, comm)?;
        let (send, recv) =
            self.check_rooted_vector(&mut call, root, send, VectorArgs::new(recv))?;

        let datatypes = [send.datatype, recv.datatype];
        let launch = launch!(
            Gatherv | Igatherv,
            send.ptr,
            send.count,
            send.datatype,
            recv.ptr,
            recv.counts.as_ptr(),
            recv.offsets.as_ptr(),
            recv.datatype,
            root,
            call.comm.raw
        );
        self.run_collective(call, &datatypes, launch)
    }

    /// Implements `MPI_Scatterv`.
    pub fn scatterv(&mut self, mode: Mode, arguments: [i32; 9]) -> MpiResult {
        let [send @ .., recv_buf, recv_count, recv_type, root, comm] = arguments;
        let recv = BufferArgs::new(recv_buf, recv_count, recv_type);
        let mut call = self.begin_collective(mode, Collective::Scatterv, comm)?;
        let (recv, send) =
            self.check_rooted_vector(&mut call, root, recv, VectorArgs::new(send))?;

        let datatypes = [send.datatype, recv.datatype];
        let launch = launch!(
            Scatterv | Iscatterv,
            send.ptr,
            send.counts.as_ptr(),
            send.offsets.as_ptr(),
            send.datatype,
            recv.ptr,
            recv.count,
            recv.datatype,
            root,
            call.comm.raw
        );
        self.run_collective(call, &datatypes, launch)
    }

    /// Implements `MPI_Allgatherv`.
    pub fn allgatherv(&mut self, mode: Mode, arguments: [i32; 8]) -> MpiResult {
        let [send_buf, send_count, send_type, recv @ .., comm] = arguments;
        let call = self.begin_collective(mode, Collective::Allgatherv, comm)?;
        let comm = call.comm;
        let send = self.buffer_or_in_place(BufferArgs::new(send_buf, send_count, send_type))?;
        let recv = self.vector_buffer(&comm, VectorArgs::new(recv))?;
        check_matches_block(&send, recv.block_bytes(comm.rank))?;
        let block_sizes: Vec<_> = (0..comm.size)
            .map(|rank| recv.block_bytes(rank) as c_int)
            .collect();
        let common = CommonArgs::of_list(&block_sizes);

        let datatypes = [send.datatype, recv.datatype];
        let launch = launch!(
            Allgatherv | Iallgatherv,
            send.ptr,
            send.count,
            send.datatype,
            recv.ptr,
            recv.counts.as_ptr(),
            recv.offsets.as_ptr(),
            recv.datatype,
            comm.raw
        );
        self.run_collective(CollectiveCall { common, ..call }, &datatypes, launch)
    }

    /// Implements `MPI_Alltoallv`.
    pub fn alltoallv(&mut self, mode: Mode, arguments: [i32; 9]) -> MpiResult {
        let [
            send_buf,
            send_counts,
            send_offsets,
            send_type,
            recv @ ..,
            comm,
        ] = arguments;
        let mut call = self.begin_collective(mode, Collective::Alltoallv, comm)?;
        let comm = call.comm;
        call.common.in_place = send_buf == IN_PLACE;
        let send = if call.common.in_place {
            VectorBuffer::empty(BufferPtr::IN_PLACE, &comm)
        } else {
            self.vector_buffer(
                &comm,
                VectorArgs::new([send_buf, send_counts, send_offsets, send_type]),
            )?
        };
        let recv_args = VectorArgs::new(recv);
        let recv = self.vector_buffer(&comm, recv_args)?;
        let datatypes = [send.datatype, recv.datatype];

        if call.common.in_place && matches!(mode, Mode::WithRequest(_)) {
            let extent = self.datatypes.get(recv_args.datatype)?.layout.extent;
            let mut copy = PackedBlocks::new(
                self.library,
                (0..comm.size).map(|rank| recv.block(rank, extent)),
            )?;
            let launch = launch!(
                Alltoallv | Ialltoallv,
                BufferPtr::of_host(&mut copy.bytes),
                copy.counts.as_ptr(),
                copy.offsets.as_ptr(),
                BYTE,
                recv.ptr,
                recv.counts.as_ptr(),
                recv.offsets.as_ptr(),
                recv.datatype,
                comm.raw
            );
            return self.run_collective(call, &datatypes, launch);
        }

        if !call.common.in_place {
            check_own_block(
                send.block_bytes(comm.rank),
                recv.block_bytes(comm.rank),
                recv.block_count(comm.rank),
            )?;
        }
        let launch = launch!(
            Alltoallv | Ialltoallv,
            send.ptr,
            send.counts.as_ptr(),
            send.offsets.as_ptr(),
            send.datatype,
            recv.ptr,
            recv.counts.as_ptr(),
            recv.offsets.as_ptr(),
            recv.datatype,
            comm.raw
        );
        self.run_collective(call, &datatypes, launch)
    }

    /// Checks the arguments of `MPI_Gatherv` or `MPI_Scatterv`, and returns the local buffer and
    /// the combined one.
    ///
    /// Their data goes straight from one guest's buffer to another's, so a receiver may offer more
    /// space than is sent, and the ranks need not compare sizes.
    fn check_rooted_vector(
        &self,
        call: &mut CollectiveCall,
        root: i32,
        local: BufferArgs,
        combined: VectorArgs,
    ) -> MpiResult<(Buffer, VectorBuffer)> {
        let comm = &call.comm;
        comm.check_root(root)?;
        let is_root = comm.rank == root;
        let local = self.local_buffer(local, is_root)?;
        let combined = if is_root {
            self.vector_buffer(comm, combined)?
        } else {
            VectorBuffer::empty(BufferPtr::UNUSED, comm)
        };

        if is_root && local.ptr != BufferPtr::IN_PLACE {
            let block_bytes = combined.block_bytes(root);
            if call.kind == Collective::Gatherv {
                check_send_to_self(local.bytes, block_bytes, combined.block_count(root))?;
            } else {
                check_send_to_self(block_bytes, local.bytes, local.count)?;
            }
        }

        call.common.root = root;
        Ok((local, combined))
    }

    /// Checks every rank's block of a buffer, and their total size.
    fn vector_buffer(&self, comm: &Comm, args: VectorArgs) -> MpiResult<VectorBuffer> {
        let counts = self.memory.read_list(args.counts_ptr, comm.size)?;
        let offsets = self.memory.read_list(args.offsets_ptr, comm.size)?;
        let datatype = self.committed_datatype(args.datatype)?;
        let layout = &datatype.layout;

        let mut ptr = BufferPtr::UNUSED;
        for (&count, &offset) in counts.iter().zip(&offsets) {
            ptr = self
                .memory
                .check_buffer(args.address, layout, offset, count)?;
        }
        let total_count = counts.iter().copied().map(i64::from).sum();
        if layout.data_bytes(total_count)? == 0 {
            return Ok(VectorBuffer::empty(ptr, comm));
        }

        // The library gets the lowest block as the start of the buffer. With one rank, MPICH 4.0's
        // `MPI_Allgatherv` ignores the offset, and would write to bytes that were not checked.
        let blocks = || counts.iter().zip(&offsets);
        let used_offsets = blocks()
            .filter(|(count, _)| **count > 0)
            .map(|(_, offset)| i64::from(*offset));
        let lowest = used_offsets.min().unwrap_or(0);
        let mut offsets_from_lowest = Vec::new();
        for (&count, &offset) in blocks() {
            let distance = if count > 0 {
                i64::from(offset) - lowest
            } else {
                0
            };
            require!(
                distance <= BYTES_MAX,
                Count,
                "the blocks are more than 2 GiB apart"
            );
            offsets_from_lowest.push(distance as c_int);
        }

        Ok(VectorBuffer {
            ptr: ptr.offset(lowest * layout.extent),
            counts,
            offsets: offsets_from_lowest,
            datatype: datatype.raw,
            element_bytes: layout.size,
        })
    }
}

/// Fails unless what a rank sends to itself fits in the space for it, and fills whole elements of
/// that. The library aborts if the data ends within an element.
fn check_send_to_self(sent_bytes: i64, recv_bytes: i64, recv_count: c_int) -> MpiResult {
    require!(
        sent_bytes <= recv_bytes,
        Truncate,
        "this rank sends itself {sent_bytes} bytes, and has room for {recv_bytes}"
    );
    if sent_bytes == 0 {
        return Ok(());
    }
    let element_bytes = recv_bytes / i64::from(recv_count);
    require!(
        sent_bytes % element_bytes == 0,
        Type,
        "this rank sends itself {sent_bytes} bytes, which do not fill the elements that it receives"
    );
    Ok(())
}

/// Checks the block that a rank sends to itself in an all-to-all exchange.
pub fn check_own_block(sent_bytes: i64, recv_bytes: i64, recv_count: c_int) -> MpiResult {
    check_send_to_self(sent_bytes, recv_bytes, recv_count)?;
    // The library sends no empty block, and would wait for it for ever.
    require!(
        sent_bytes > 0 || recv_bytes == 0,
        Count,
        "this rank sends itself nothing, and expects {recv_bytes} bytes"
    );
    Ok(())
}
