//! The collectives that compute. Each method implements the non-blocking form too. The operations
//! that they apply are in `operations`.

use super::buffers::check_distinct;
use super::collective_check::{Collective, CommonArgs};
use super::error::{MpiResult, require};
use super::gathered_reductions::{GatheredReduction, ReductionBuffers};
use super::library::{Library, RawHandle};
use super::memory::{BufferPtr, IN_PLACE};
use super::nonblocking::{CollectiveCall, Launch, Mode, Work, launch};
use super::operations::{GuestCallbacks, Reducer};
use super::rank::RankState;

impl RankState {
    /// Implements `MPI_Reduce`.
    pub fn reduce(
        &mut self,
        guest: &mut dyn GuestCallbacks,
        mode: Mode,
        arguments: [i32; 7],
    ) -> MpiResult {
        let [send_buf, recv_buf, count, datatype, op, root, comm] = arguments;
        let mut call = self.begin_collective(mode, Collective::Reduce, comm)?;
        let comm = call.comm;
        let reducer = self.reducer(op, datatype)?;
        comm.check_root(root)?;

        let (send, recv) = if comm.rank == root {
            self.operands(&reducer, send_buf, count.into(), recv_buf, count.into())?
        } else {
            require!(
                send_buf != IN_PLACE,
                Buffer,
                "only the root can give MPI_IN_PLACE"
            );
            let send = self.operand(&reducer, send_buf, count.into())?;
            (send, BufferPtr::UNUSED)
        };
        call.common = CommonArgs {
            root,
            ..common_args(&reducer, count)
        };

        let datatype = reducer.datatype.raw;
        let op = reducer.raw_operation;
        let launch = launch!(
            Reduce | Ireduce,
            send,
            recv,
            count,
            datatype,
            op,
            root,
            comm.raw
        );
        let buffers = ReductionBuffers {
            send,
            send_count: count,
            recv,
            received: 0..count,
        };
        self.run_reduction(guest, call, reducer, buffers, launch)
    }

    /// Implements the calls that have the arguments of `MPI_Allreduce`: that one, `MPI_Scan`,
    /// `MPI_Exscan` and `MPI_Reduce_scatter_block`.
    pub fn reduce_on_all(
        &mut self,
        guest: &mut dyn GuestCallbacks,
        mode: Mode,
        kind: Collective,
        arguments: [i32; 6],
    ) -> MpiResult {
        let [send_buf, recv_buf, count, datatype, op, comm] = arguments;
        let mut call = self.begin_collective(mode, kind, comm)?;
        let comm = call.comm;
        let reducer = self.reducer(op, datatype)?;
        let (send_blocks, own_block) = match kind {
            Collective::ReduceScatterBlock => (comm.size, comm.rank),
            _ => (1, 0),
        };
        let send_count = i64::from(count) * i64::from(send_blocks);
        let (send, recv) = self.operands(&reducer, send_buf, send_count, recv_buf, count.into())?;
        call.common = common_args(&reducer, count);

        let library = self.library;
        let (blocking, nonblocking) = match kind {
            Collective::Scan => (library.Scan, library.Iscan),
            Collective::Exscan => (library.Exscan, library.Iexscan),
            Collective::ReduceScatterBlock => {
                (library.Reduce_scatter_block, library.Ireduce_scatter_block)
            }
            _ => (library.Allreduce, library.Iallreduce),
        };
        let datatype = reducer.datatype.raw;
        let op = reducer.raw_operation;
        let launch = move |_: &Library, request: Option<&mut RawHandle>| match request {
            None => blocking(send, recv, count, datatype, op, comm.raw),
            Some(request) => nonblocking(send, recv, count, datatype, op, comm.raw, request),
        };
        let buffers = ReductionBuffers {
            send,
            send_count: send_count as i32,
            recv,
            received: own_block * count..(own_block + 1) * count,
        };
        self.run_reduction(guest, call, reducer, buffers, launch)
    }

    /// Implements `MPI_Reduce_scatter`.
    pub fn reduce_scatter(
        &mut self,
        guest: &mut dyn GuestCallbacks,
        mode: Mode,
        arguments: [i32; 6],
    ) -> MpiResult {
        let [send_buf, recv_buf, counts_ptr, datatype, op, comm] = arguments;
        let call = self.begin_collective(mode, Collective::ReduceScatter, comm)?;
        let comm = call.comm;
        let reducer = self.reducer(op, datatype)?;
        let counts = self.memory.read_list(counts_ptr, comm.size)?;
        require!(
            counts.iter().all(|count| *count >= 0),
            Count,
            "a count is negative"
        );

        let send_count = counts.iter().copied().map(i64::from).sum();
        let recv_count = counts[comm.rank as usize];
        let (send, recv) =
            self.operands(&reducer, send_buf, send_count, recv_buf, recv_count.into())?;
        let send_count = send_count as i32;
        let common = CommonArgs {
            list: &counts,
            ..common_args(&reducer, send_count)
        };

        let first = counts[..comm.rank as usize].iter().sum();
        let buffers = ReductionBuffers {
            send,
            send_count,
            recv,
            received: first..first + recv_count,
        };
        let datatype = reducer.datatype.raw;
        let op = reducer.raw_operation;
        let kept_counts = counts.clone();
        let launch = launch!(
            Reduce_scatter | Ireduce_scatter,
            send,
            recv,
            kept_counts.as_ptr(),
            datatype,
            op,
            comm.raw
        );
        self.run_reduction(
            guest,
            CollectiveCall { common, ..call },
            reducer,
            buffers,
            launch,
        )
    }

    /// Runs a reduction, or adds it to the queue of non-blocking collectives.
    fn run_reduction(
        &mut self,
        guest: &mut dyn GuestCallbacks,
        call: CollectiveCall,
        reducer: Reducer,
        buffers: ReductionBuffers,
        mut launch: impl Launch,
    ) -> MpiResult {
        let datatypes = [reducer.datatype.raw];
        if reducer.guest_operation.is_none() {
            return self.run_collective(call, &datatypes, launch);
        }
        if let Mode::WithRequest(request_ptr) = call.mode {
            let reduction =
                GatheredReduction::new(call.kind, &call.comm, call.common.root, reducer, buffers)?;
            return self.enqueue(
                call,
                &datatypes,
                Work::Reduce(Box::new(reduction)),
                request_ptr,
            );
        }
        self.check_ranks_agree(&call.comm, call.kind, call.common)?;
        self.run_with_callbacks(guest, &reducer, || launch(self.library, None))
    }

    /// Implements `MPI_Reduce_local`.
    pub fn reduce_local(
        &mut self,
        guest: &mut dyn GuestCallbacks,
        arguments: [i32; 5],
    ) -> MpiResult {
        let [input, in_out, count, datatype, op] = arguments;
        let reducer = self.reducer(op, datatype)?;
        require!(
            input != IN_PLACE,
            Buffer,
            "this call does not take MPI_IN_PLACE"
        );
        let (input, in_out) = self.operands(&reducer, input, count.into(), in_out, count.into())?;

        self.run_with_callbacks(guest, &reducer, || {
            (self.library.Reduce_local)(
                input,
                in_out,
                count,
                reducer.datatype.raw,
                reducer.raw_operation,
            )
        })
    }

    /// Checks the buffers that a reduction sends from and receives into, and returns them in that
    /// order.
    fn operands(
        &self,
        reducer: &Reducer,
        send_buf: i32,
        send_count: i64,
        recv_buf: i32,
        recv_count: i64,
    ) -> MpiResult<(BufferPtr, BufferPtr)> {
        if send_buf == IN_PLACE {
            // The data to send is then in the other buffer.
            let recv = self.operand(reducer, recv_buf, send_count)?;
            return Ok((BufferPtr::IN_PLACE, recv));
        }
        let send = self.operand(reducer, send_buf, send_count)?;
        let recv = self.operand(reducer, recv_buf, recv_count)?;
        check_distinct(send, recv, send_count)?;
        Ok((send, recv))
    }

    /// Checks the size, the alignment and the bounds of one buffer of a reduction.
    fn operand(&self, reducer: &Reducer, address: i32, count: i64) -> MpiResult<BufferPtr> {
        let layout = &reducer.datatype.layout;
        if layout.data_bytes(count)? > 0 {
            reducer.check_alignment(address)?;
        }
        self.memory.check_buffer(address, layout, 0, count as i32)
    }
}

/// Returns what all ranks must agree on for a reduction of `count` elements.
fn common_args(reducer: &Reducer, count: i32) -> CommonArgs<'static> {
    CommonArgs {
        bytes: i64::from(count) * reducer.datatype.layout.size,
        count,
        operation: reducer.operation_id,
        ..CommonArgs::default()
    }
}
