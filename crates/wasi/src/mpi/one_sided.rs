//! The calls that read and write another rank's part of a window.
//!
//! The library at the target trusts what it is sent. So every byte there is checked here, at the
//! origin, against the size that the target's runner has given.

use std::ffi::c_int;

use super::buffers::{Buffer, BufferArgs, check_distinct};
use super::datatypes::{Datatype, Element, Family};
use super::error::{ErrorClass, MpiError, MpiResult, require};
use super::layout::Layout;
use super::library::{OP_NO_OP, OP_REPLACE, PROC_NULL, RawHandle};
use super::nonblocking::{Launch, Mode, launch};
use super::rank::RankState;
use super::requests::{Request, RequestKind};
use super::windows::WindowPart;

/// The target of an access as a guest describes it, before any check.
#[derive(Clone, Copy)]
struct TargetArgs {
    rank: i32,
    displacement: i64,
    count: i32,
    datatype: i32,
    window: i32,
}

impl TargetArgs {
    /// Takes the arguments in the order of MPI. The displacement has two words, the lower one first.
    fn new([rank, low, high, count, datatype]: [i32; 5], window: i32) -> Self {
        Self {
            rank,
            displacement: i64::from(high) << 32 | i64::from(low as u32),
            count,
            datatype,
            window,
        }
    }
}

/// Elements that lie in a rank's part of a window, in the form that the library takes.
#[derive(Clone, Copy)]
struct Target {
    rank: c_int,
    /// The bytes from the start of that part.
    offset: isize,
    count: c_int,
    datatype: RawHandle,
    window: RawHandle,
}

/// Returns the offset in bytes of `count` elements at a displacement in a rank's part of a window.
/// Fails unless all their bytes are in that part.
pub fn check_in_part(
    part: WindowPart,
    displacement: i64,
    layout: &Layout,
    count: c_int,
) -> MpiResult<isize> {
    require!(
        displacement >= 0,
        Disp,
        "the displacement {displacement} is negative"
    );
    let offset = i128::from(displacement) * i128::from(part.unit);
    let span = layout.span(0, count);
    let start = offset + span.start;
    let end = offset + span.end;
    require!(
        start >= 0 && end <= part.bytes.into(),
        RmaRange,
        "the bytes from {start} to {end} are outside the target's window, which has {} bytes",
        part.bytes
    );
    Ok(offset as isize)
}

impl RankState {
    /// Returns the bytes of data that a guest describes.
    fn described_bytes(&self, count: i32, datatype: i32) -> MpiResult<i64> {
        self.committed_datatype(datatype)?
            .layout
            .data_bytes(count.into())
    }

    /// Returns how many of `count` elements receive `bytes` bytes. As with a message, a receiver may
    /// offer more space than is sent. The library is given the same amount on both sides.
    fn receiving_count(&self, count: i32, datatype: i32, bytes: i64) -> MpiResult<c_int> {
        let space = self.described_bytes(count, datatype)?;
        require!(
            bytes <= space,
            Truncate,
            "{bytes} bytes are sent to a buffer that has room for {space}"
        );
        if bytes == 0 {
            return Ok(0);
        }
        let element_bytes = space / i64::from(count);
        require!(
            bytes % element_bytes == 0,
            Type,
            "{bytes} bytes do not fill the elements that receive them"
        );
        Ok((bytes / element_bytes) as c_int)
    }

    /// Checks the buffer at the origin that receives `bytes` bytes.
    fn receiving_buffer(&self, args: BufferArgs, bytes: i64) -> MpiResult<Buffer> {
        let count = self.receiving_count(args.count, args.datatype, bytes)?;
        self.buffer(BufferArgs { count, ..args })
    }

    /// Checks the place at the target that has or receives `bytes` bytes, and that an epoch is open.
    /// Returns `None` if there is no data to move.
    fn target(&mut self, mode: Mode, args: TargetArgs, bytes: i64) -> MpiResult<Option<Target>> {
        let count = self.receiving_count(args.count, args.datatype, bytes)?;
        let datatype = *self.committed_datatype(args.datatype)?;
        let window = self.windows.get_mut(args.window)?;
        window.comm.check_rank(args.rank)?;
        if let Mode::WithRequest(_) = mode {
            window.epochs.check_locked(args.rank)?;
        }
        if bytes == 0 {
            return Ok(None);
        }

        let part = window.parts[args.rank as usize];
        let offset = check_in_part(part, args.displacement, &datatype.layout, count)?;
        window.epochs.record_access(args.rank)?;
        Ok(Some(Target {
            rank: args.rank,
            offset,
            count,
            datatype: datatype.raw,
            window: window.raw,
        }))
    }

    /// Runs an access, and gives the guest a request if it wants one. `check` checks the arguments,
    /// and returns the call of the library unless there is no data to move.
    fn access<L: Launch>(
        &mut self,
        mode: Mode,
        target: TargetArgs,
        check: impl FnOnce(&mut Self) -> MpiResult<Option<L>>,
    ) -> MpiResult {
        let library = self.library;
        let error_target = self.select_window(target.window)?.comm.error_target;
        let mut request_out = None;
        if let Mode::WithRequest(request_ptr) = mode {
            request_out = Some(self.memory.int(request_ptr)?);
            self.requests.table.check_capacity()?;
        }
        let launch = if target.rank == PROC_NULL {
            None
        } else {
            check(self)?
        };

        let Some(request_out) = request_out else {
            if let Some(mut launch) = launch {
                launch(library, None).check()?;
            }
            return Ok(());
        };
        let mut raw = 0;
        if let Some(mut launch) = launch {
            launch(library, Some(&mut raw)).check()?;
        } else {
            raw = library.start_generalized_request()?;
            (library.Grequest_complete)(raw).check()?;
        }
        let request = Request::new(raw, RequestKind::OneSided, error_target);
        request_out.write(self.requests.table.add(request));
        Ok(())
    }

    /// Implements `MPI_Put` and `MPI_Rput`.
    pub fn put(&mut self, mode: Mode, arguments: [i32; 9]) -> MpiResult {
        let [buf, count, datatype, target @ .., window] = arguments;
        let target = TargetArgs::new(target, window);
        self.access(mode, target, |state| {
            let data = state.buffer(BufferArgs::new(buf, count, datatype))?;
            let Some(to) = state.target(mode, target, data.bytes)? else {
                return Ok(None);
            };
            Ok(Some(launch!(
                Put | Rput,
                data.ptr,
                data.count,
                data.datatype,
                to.rank,
                to.offset,
                to.count,
                to.datatype,
                to.window
            )))
        })
    }

    /// Implements `MPI_Get` and `MPI_Rget`.
    pub fn get(&mut self, mode: Mode, arguments: [i32; 9]) -> MpiResult {
        let [buf, count, datatype, target @ .., window] = arguments;
        let target = TargetArgs::new(target, window);
        self.access(mode, target, |state| {
            let bytes = state.described_bytes(target.count, target.datatype)?;
            let data = state.receiving_buffer(BufferArgs::new(buf, count, datatype), bytes)?;
            let Some(from) = state.target(mode, target, bytes)? else {
                return Ok(None);
            };
            Ok(Some(launch!(
                Get | Rget,
                data.ptr,
                data.count,
                data.datatype,
                from.rank,
                from.offset,
                from.count,
                from.datatype,
                from.window
            )))
        })
    }

    /// Implements `MPI_Accumulate` and `MPI_Raccumulate`.
    pub fn accumulate(&mut self, mode: Mode, arguments: [i32; 10]) -> MpiResult {
        let [buf, count, datatype, target @ .., op, window] = arguments;
        let origin = BufferArgs::new(buf, count, datatype);
        let target = TargetArgs::new(target, window);
        self.access(mode, target, |state| {
            let data = state.buffer(origin)?;
            let element = state.check_elements(target, &[origin])?;
            let op = state.accumulating_operation(op, element)?;
            require!(
                op != OP_NO_OP,
                Op,
                "MPI_NO_OP is only for the calls that also fetch"
            );
            let Some(to) = state.target(mode, target, data.bytes)? else {
                return Ok(None);
            };
            Ok(Some(launch!(
                Accumulate | Raccumulate,
                data.ptr,
                data.count,
                data.datatype,
                to.rank,
                to.offset,
                to.count,
                to.datatype,
                op,
                to.window
            )))
        })
    }

    /// Implements `MPI_Get_accumulate` and `MPI_Rget_accumulate`.
    pub fn get_accumulate(&mut self, mode: Mode, arguments: [i32; 13]) -> MpiResult {
        let [
            buf,
            count,
            datatype,
            result_buf,
            result_count,
            result_type,
            target @ ..,
            op,
            window,
        ] = arguments;
        let origin = BufferArgs::new(buf, count, datatype);
        let result = BufferArgs::new(result_buf, result_count, result_type);
        let target = TargetArgs::new(target, window);
        self.access(mode, target, |state| {
            let bytes = state.described_bytes(target.count, target.datatype)?;
            let element = state.check_elements(target, &[result])?;
            let op = state.accumulating_operation(op, element)?;
            let result = state.receiving_buffer(result, bytes)?;
            // With `MPI_NO_OP` the guest's origin means nothing, so the library gets a valid one.
            let mut data = result;
            if op != OP_NO_OP {
                data = state.buffer(origin)?;
                state.check_elements(target, &[origin])?;
                require!(
                    data.bytes == bytes,
                    Count,
                    "the origin has {} bytes, and the target {bytes}",
                    data.bytes
                );
                check_distinct(data.ptr, result.ptr, bytes)?;
            }
            let Some(at) = state.target(mode, target, bytes)? else {
                return Ok(None);
            };
            Ok(Some(launch!(
                Get_accumulate | Rget_accumulate,
                data.ptr,
                data.count,
                data.datatype,
                result.ptr,
                result.count,
                result.datatype,
                at.rank,
                at.offset,
                at.count,
                at.datatype,
                op,
                at.window
            )))
        })
    }

    /// Implements `MPI_Fetch_and_op`.
    pub fn fetch_and_op(&mut self, arguments: [i32; 8]) -> MpiResult {
        let [buf, result, datatype, rank, low, high, op, window] = arguments;
        let arguments = [
            buf, 1, datatype, result, 1, datatype, rank, low, high, 1, datatype, op, window,
        ];
        self.get_accumulate(Mode::Plain, arguments)
    }

    /// Implements `MPI_Compare_and_swap`.
    pub fn compare_and_swap(&mut self, arguments: [i32; 8]) -> MpiResult {
        let [new, expected, result, datatype, rank, low, high, window] = arguments;
        let target = TargetArgs::new([rank, low, high, 1, datatype], window);
        self.select_window(window)?;
        let family = self.committed_datatype(datatype)?.family;
        require!(
            matches!(family, Family::Integer | Family::Logical | Family::Byte),
            Type,
            "the datatype must be a predefined integer"
        );
        if rank == PROC_NULL {
            return Ok(());
        }

        let origins = [new, expected, result].map(|address| BufferArgs::new(address, 1, datatype));
        let new = self.buffer(origins[0])?;
        let expected = self.buffer(origins[1])?;
        let result = self.buffer(origins[2])?;
        self.check_elements(target, &origins)?;
        let Some(at) = self.target(Mode::Plain, target, new.bytes)? else {
            return Ok(());
        };
        (self.library.Compare_and_swap)(
            new.ptr,
            expected.ptr,
            result.ptr,
            at.datatype,
            at.rank,
            at.offset,
            at.window,
        )
        .check()
    }

    /// Returns the predefined datatype of which the target and the buffers at the origin all consist.
    /// The library computes on such elements where they lie, so they must be aligned.
    fn check_elements(&self, target: TargetArgs, origins: &[BufferArgs]) -> MpiResult<Element> {
        let window = self.windows.get(target.window)?;
        window.comm.check_rank(target.rank)?;
        let part = window.parts[target.rank as usize];
        let offset = target.displacement.wrapping_mul(part.unit.into());
        let address = offset.wrapping_add(part.address.into());
        let element = check_aligned_elements(
            self.committed_datatype(target.datatype)?,
            address,
            target.count,
        )?;

        for origin in origins {
            let datatype = self.committed_datatype(origin.datatype)?;
            let origin_element =
                check_aligned_elements(datatype, origin.address.into(), origin.count)?;
            require!(
                origin_element == element,
                Type,
                "the datatypes of the origin and the target must consist of the same predefined one"
            );
        }
        Ok(element)
    }

    /// Returns the library's handle for an operation that is to be applied at a target.
    fn accumulating_operation(&self, handle: i32, element: Element) -> MpiResult<RawHandle> {
        let (raw, families) = self.operations.predefined(handle)?;
        if raw != OP_REPLACE && raw != OP_NO_OP {
            require!(
                families.contains(&element.family),
                Op,
                "the operation is not defined for this datatype"
            );
            require!(
                !element.is_long_double,
                Op,
                "turno cannot compute on long double in another rank's window; use double"
            );
        }
        Ok(raw)
    }
}

/// Returns the one predefined datatype that a datatype consists of, if `count` of them at `address`
/// are aligned for it.
fn check_aligned_elements(datatype: &Datatype, address: i64, count: i32) -> MpiResult<Element> {
    let Some(element) = datatype.element else {
        let message = "the datatype must consist of one predefined datatype, and cannot be derived from a pair";
        return Err(MpiError::Invalid(ErrorClass::Type, message.to_owned()));
    };
    let layout = &datatype.layout;
    let stride = if count > 1 { layout.extent } else { 0 };
    require!(
        count <= 0 || (address | layout.offset_bits | stride) % element.alignment == 0,
        Buffer,
        "the data is not aligned for its datatype"
    );
    Ok(element)
}
