//! Non-blocking reductions whose operation the guest computes.
//!
//! The library would apply such an operation during any later call, when the guest cannot be called.
//! So the library only gathers every rank's operand, and the guest combines them during a test.

use std::ffi::c_int;
use std::ops::Range;

use super::collective_check::Collective;
use super::communicators::Comm;
use super::error::{MpiResult, ReturnCode};
use super::library::{BYTE, Library, RawHandle};
use super::memory::BufferPtr;
use super::operations::{GuestCallbacks, Reducer};
use super::rank::RankState;

/// The checked buffers of a reduction.
#[derive(Clone)]
pub struct ReductionBuffers {
    /// This may be [`BufferPtr::IN_PLACE`].
    pub send: BufferPtr,
    pub send_count: c_int,
    pub recv: BufferPtr,
    /// The indices of the elements of the whole result that this rank receives.
    pub received: Range<c_int>,
}

pub struct GatheredReduction {
    reducer: Reducer,
    buffers: ReductionBuffers,
    /// The only rank that gathers, or `None` if all do.
    root: Option<c_int>,
    /// The number of ranks, from rank 0, whose operands make up this rank's result.
    operand_count: usize,
    /// The packed operands, in the order of the ranks.
    operands: Vec<u8>,
}

impl GatheredReduction {
    pub fn new(
        kind: Collective,
        comm: &Comm,
        root: c_int,
        reducer: Reducer,
        buffers: ReductionBuffers,
    ) -> MpiResult<Self> {
        let total_count = i64::from(buffers.send_count) * i64::from(comm.size);
        let total_bytes = reducer.datatype.layout.data_bytes(total_count)?;
        let gathers = kind != Collective::Reduce || comm.rank == root;
        let operand_count = match kind {
            Collective::Scan => comm.rank + 1,
            Collective::Exscan => comm.rank,
            _ if gathers => comm.size,
            _ => 0,
        };
        Ok(Self {
            reducer,
            buffers,
            root: (kind == Collective::Reduce).then_some(root),
            operand_count: operand_count as usize,
            operands: vec![0; if gathers { total_bytes as usize } else { 0 }],
        })
    }

    fn packed_bytes(&self, count: c_int) -> usize {
        count as usize * self.reducer.datatype.layout.size as usize
    }

    pub fn start_gathering(
        &mut self,
        library: &Library,
        comm: &Comm,
        request: &mut RawHandle,
    ) -> ReturnCode {
        let buffers = &self.buffers;
        let send = if buffers.send == BufferPtr::IN_PLACE {
            buffers.recv
        } else {
            buffers.send
        };
        let count = buffers.send_count;
        let datatype = self.reducer.datatype.raw;
        let bytes = self.packed_bytes(count) as c_int;
        let operands = BufferPtr::of_host(&mut self.operands);
        match self.root {
            Some(root) => (library.Igather)(
                send, count, datatype, operands, bytes, BYTE, root, comm.raw, request,
            ),
            None => (library.Iallgather)(
                send, count, datatype, operands, bytes, BYTE, comm.raw, request,
            ),
        }
    }
}

impl RankState {
    /// Lets the guest combine the operands in the order of the ranks, and writes this rank's result.
    pub fn combine_gathered(
        &self,
        guest: &mut dyn GuestCallbacks,
        reduction: &mut GatheredReduction,
    ) -> MpiResult {
        let Range { start, end } = reduction.buffers.received;
        let count = end - start;
        if count == 0 {
            return Ok(());
        }
        let part = reduction.packed_bytes(start)..reduction.packed_bytes(end);
        let operand_bytes = reduction.packed_bytes(reduction.buffers.send_count);

        let operands = reduction
            .operands
            .chunks_mut(operand_bytes)
            .take(reduction.operand_count);
        let mut parts = operands.map(|operand| &mut operand[part.clone()]);
        let Some(result) = parts.next() else {
            return Ok(());
        };
        for next in parts {
            self.apply_to_packed(guest, &reduction.reducer, result, next, count)?;
            result.copy_from_slice(next);
        }
        let datatype = reduction.reducer.datatype.raw;
        self.library
            .unpack(result, reduction.buffers.recv, count, datatype)
    }
}
