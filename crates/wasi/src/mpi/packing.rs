//! `MPI_Pack` and `MPI_Unpack`, which copy between a typed buffer and a buffer of packed bytes.

use std::ffi::c_int;

use super::buffers::{Buffer, BufferArgs};
use super::error::{MpiResult, require};
use super::library::{Library, check_packed};
use super::memory::{BufferPtr, GuestInts};
use super::rank::RankState;

/// A checked buffer of packed bytes.
struct PackedBuffer {
    ptr: BufferPtr,
    /// The offset at which the next bytes are read or written.
    position: c_int,
    /// Where the guest keeps that offset.
    position_out: GuestInts,
}

/// A packed copy of the blocks of an all-to-all exchange, to send in place of `MPI_IN_PLACE`.
///
/// The library would receive into a buffer of its own, and copy a whole block from there. If less
/// had arrived, the earlier content of that buffer would reach the guest.
pub struct PackedBlocks {
    pub bytes: Vec<u8>,
    pub counts: Vec<c_int>,
    pub offsets: Vec<c_int>,
}

impl PackedBlocks {
    /// Copies the blocks, whose total size has been checked.
    pub fn new(library: &Library, blocks: impl Iterator<Item = Buffer>) -> MpiResult<Self> {
        let mut copy = Self {
            bytes: Vec::new(),
            counts: Vec::new(),
            offsets: Vec::new(),
        };
        for block in blocks {
            let offset = copy.bytes.len();
            copy.counts.push(block.bytes as c_int);
            copy.offsets.push(offset as c_int);
            if block.bytes > 0 {
                copy.bytes.resize(offset + block.bytes as usize, 0);
                library.pack(
                    block.ptr,
                    block.count,
                    block.datatype,
                    &mut copy.bytes[offset..],
                )?;
            }
        }
        Ok(copy)
    }
}

impl RankState {
    /// Checks a buffer of `size` packed bytes, which must have `needed_bytes` after its position.
    fn packed_buffer(
        &self,
        address: i32,
        size: i32,
        position_ptr: i32,
        needed_bytes: i64,
    ) -> MpiResult<PackedBuffer> {
        let ptr = self.memory.check_bytes(address, size)?;
        let position_out = self.memory.int(position_ptr)?;
        let position = position_out.read();
        require!(
            position >= 0 && i64::from(position) + needed_bytes <= size.into(),
            Truncate,
            "{needed_bytes} bytes from position {position} do not fit in a buffer of {size}"
        );
        Ok(PackedBuffer {
            ptr,
            position,
            position_out,
        })
    }

    /// Implements `MPI_Pack`.
    pub fn pack(&mut self, arguments: [i32; 7]) -> MpiResult {
        let [buf, count, datatype, packed, size, position_ptr, comm] = arguments;
        let comm = self.select_comm(comm)?;
        let data = self.buffer(BufferArgs::new(buf, count, datatype))?;
        let mut packed = self.packed_buffer(packed, size, position_ptr, data.bytes)?;

        let start = packed.position;
        (self.library.Pack)(
            data.ptr,
            data.count,
            data.datatype,
            packed.ptr,
            size,
            &mut packed.position,
            comm.raw,
        )
        .check()?;
        check_packed((packed.position - start).into(), data.bytes)?;
        packed.position_out.write(packed.position);
        Ok(())
    }

    /// Implements `MPI_Unpack`.
    pub fn unpack(&mut self, arguments: [i32; 7]) -> MpiResult {
        let [packed, size, position_ptr, buf, count, datatype, comm] = arguments;
        let comm = self.select_comm(comm)?;
        let data = self.buffer(BufferArgs::new(buf, count, datatype))?;
        let mut packed = self.packed_buffer(packed, size, position_ptr, data.bytes)?;

        (self.library.Unpack)(
            packed.ptr,
            size,
            &mut packed.position,
            data.ptr,
            data.count,
            data.datatype,
            comm.raw,
        )
        .check()?;
        packed.position_out.write(packed.position);
        Ok(())
    }

    /// Implements `MPI_Pack_size`.
    pub fn pack_size(&mut self, [count, datatype, comm, size_ptr]: [i32; 4]) -> MpiResult {
        self.select_comm(comm)?;
        let layout = self.datatypes.get(datatype)?.layout;
        let size = layout.data_bytes(count.into())?;
        self.memory.write_int(size_ptr, size as c_int)
    }
}
