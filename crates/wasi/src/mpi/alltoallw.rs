//! `MPI_Alltoallw`, in which each rank's block has its own datatype and an offset in bytes.

use std::ffi::c_int;

use super::buffers::Buffer;
use super::collective_check::Collective;
use super::communicators::Comm;
use super::error::MpiResult;
use super::layout::Layout;
use super::library::{BYTE, RawHandle};
use super::memory::{BufferPtr, IN_PLACE};
use super::nonblocking::{Mode, launch};
use super::packing::PackedBlocks;
use super::rank::RankState;
use super::vector_collectives::check_own_block;

/// A checked buffer. Each list has a value for each rank.
struct TypedBlocks {
    ptr: BufferPtr,
    counts: Vec<c_int>,
    offsets: Vec<c_int>,
    datatypes: Vec<RawHandle>,
    bytes: Vec<i64>,
}

impl TypedBlocks {
    fn block(&self, rank: c_int) -> Buffer {
        let index = rank as usize;
        Buffer {
            ptr: self.ptr.offset(self.offsets[index].into()),
            count: self.counts[index],
            datatype: self.datatypes[index],
            bytes: self.bytes[index],
        }
    }
}

impl RankState {
    /// Implements `MPI_Alltoallw` and `MPI_Ialltoallw`.
    pub fn alltoallw(&mut self, mode: Mode, arguments: [i32; 9]) -> MpiResult {
        let [
            send_buf,
            send_counts,
            send_offsets,
            send_types,
            recv @ ..,
            comm,
        ] = arguments;
        let mut call = self.begin_collective(mode, Collective::Alltoallw, comm)?;
        let comm = call.comm;
        call.common.in_place = send_buf == IN_PLACE;
        let recv = self.typed_blocks(&comm, recv)?;

        if call.common.in_place {
            let mut copy =
                PackedBlocks::new(self.library, (0..comm.size).map(|rank| recv.block(rank)))?;
            let copy_types = vec![BYTE; comm.size as usize];
            let datatypes = recv.datatypes.clone();
            let launch = launch!(
                Alltoallw | Ialltoallw,
                BufferPtr::of_host(&mut copy.bytes),
                copy.counts.as_ptr(),
                copy.offsets.as_ptr(),
                copy_types.as_ptr(),
                recv.ptr,
                recv.counts.as_ptr(),
                recv.offsets.as_ptr(),
                recv.datatypes.as_ptr(),
                comm.raw
            );
            return self.run_collective(call, &datatypes, launch);
        }

        let send = self.typed_blocks(&comm, [send_buf, send_counts, send_offsets, send_types])?;
        let own_block = recv.block(comm.rank);
        check_own_block(
            send.block(comm.rank).bytes,
            own_block.bytes,
            own_block.count,
        )?;
        let datatypes = [&send.datatypes[..], &recv.datatypes[..]].concat();
        let launch = launch!(
            Alltoallw | Ialltoallw,
            send.ptr,
            send.counts.as_ptr(),
            send.offsets.as_ptr(),
            send.datatypes.as_ptr(),
            recv.ptr,
            recv.counts.as_ptr(),
            recv.offsets.as_ptr(),
            recv.datatypes.as_ptr(),
            comm.raw
        );
        self.run_collective(call, &datatypes, launch)
    }

    /// Checks every rank's block of a buffer, and their total size.
    fn typed_blocks(&self, comm: &Comm, arguments: [i32; 4]) -> MpiResult<TypedBlocks> {
        let [address, counts_ptr, offsets_ptr, types_ptr] = arguments;
        let mut blocks = TypedBlocks {
            ptr: self.memory.check_bytes(address, 0)?,
            counts: self.memory.read_list(counts_ptr, comm.size)?,
            offsets: self.memory.read_list(offsets_ptr, comm.size)?,
            datatypes: vec![BYTE; comm.size as usize],
            bytes: vec![0; comm.size as usize],
        };

        for (index, handle) in self
            .memory
            .read_list(types_ptr, comm.size)?
            .into_iter()
            .enumerate()
        {
            let count = blocks.counts[index];
            // An empty block needs no valid datatype.
            if count == 0 {
                continue;
            }
            let datatype = self.committed_datatype(handle)?;
            let offset = i64::from(blocks.offsets[index]);
            let mut layout = datatype.layout;
            layout.low += offset;
            layout.high += offset;
            self.memory.check_buffer(address, &layout, 0, count)?;

            blocks.bytes[index] = layout.data_bytes(count.into())?;
            if blocks.bytes[index] > 0 {
                blocks.datatypes[index] = datatype.raw;
            } else {
                blocks.counts[index] = 0;
            }
        }
        Layout::contiguous(1).data_bytes(blocks.bytes.iter().sum())?;
        Ok(blocks)
    }
}
