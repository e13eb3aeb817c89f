//! The operations that reductions apply.
//!
//! The library computes the predefined ones. It calls back into the guest for those that the guest
//! defines, and for any operation on `long double`.

use std::cell::Cell;
use std::ffi::c_int;

use super::datatypes::{Datatype, Element, Family};
use super::error::{ErrorClass, MpiError, MpiResult, ReturnCode, require};
use super::handles::{HandleKind, HandleTable, NULL};
use super::library::{Library, OP_MAX, RawHandle, out_int};
use super::memory::{BufferPtr, GuestMemory};
use super::rank::RankState;

const ORDERED: &[Family] = &[Family::Integer, Family::Float];
const ARITHMETIC: &[Family] = &[Family::Integer, Family::Float, Family::Complex];
const LOGICAL: &[Family] = &[Family::Integer, Family::Logical];
const BITWISE: &[Family] = &[Family::Integer, Family::Byte];
const PAIRS: &[Family] = &[Family::Pair];
/// The datatypes that each predefined operation takes, in the order of the library and of `mpi.h`.
const PREDEFINED: [&[Family]; 14] = [
    ORDERED,    // MPI_MAX
    ORDERED,    // MPI_MIN
    ARITHMETIC, // MPI_SUM
    ARITHMETIC, // MPI_PROD
    LOGICAL,    // MPI_LAND
    BITWISE,    // MPI_BAND
    LOGICAL,    // MPI_LOR
    BITWISE,    // MPI_BOR
    LOGICAL,    // MPI_LXOR
    BITWISE,    // MPI_BXOR
    PAIRS,      // MPI_MINLOC
    PAIRS,      // MPI_MAXLOC
    &[],        // MPI_REPLACE, which only one-sided calls take
    &[],        // MPI_NO_OP, likewise
];

// The ranks compare these for an operation that the guest defines, in place of its function.
const NON_COMMUTATIVE_ID: c_int = -1;
const COMMUTATIVE_ID: c_int = -2;

/// The alignment of the copies of operands, which is enough for any of a guest's types.
const COPY_ALIGNMENT: u128 = 16;

/// The two functions of the guest's `operations.c` through which it computes, as function pointers.
#[derive(Clone, Copy)]
pub struct GuestHelpers {
    /// Returns space for copies of the operands.
    pub allocate: i32,
    /// Applies an operation to those copies.
    pub apply: i32,
}

/// The arguments of [`GuestHelpers::apply`].
pub struct ApplyArgs {
    /// The handle of a predefined operation, or a pointer to the guest's function.
    pub operation: i32,
    pub input: i32,
    pub in_out: i32,
    pub count: i32,
    pub datatype: i32,
}

/// Calls the [`GuestHelpers`] of the guest whose MPI call is in progress.
pub trait GuestCallbacks {
    /// Returns the address of `bytes` bytes, and the guest's memory, which may have grown for them.
    fn allocate(&mut self, function: i32, bytes: i32) -> wasmtime::Result<(i32, GuestMemory)>;

    fn apply(&mut self, function: i32, arguments: ApplyArgs) -> wasmtime::Result<()>;
}

#[derive(Clone, Copy)]
enum Operation {
    /// The operation at this index of [`PREDEFINED`].
    Predefined(usize),
    UserDefined {
        function: i32,
        commutes: bool,
    },
}

/// A rank's operations.
pub struct Operations {
    table: HandleTable<Operation>,
    /// The library's operation that calls [`trampoline`], and keeps the order of the ranks.
    non_commutative_callback: RawHandle,
    /// The library's operation that calls [`trampoline`] in any order.
    commutative_callback: RawHandle,
    helpers: GuestHelpers,
}

impl Operations {
    pub fn new(library: &Library, helpers: GuestHelpers) -> MpiResult<Self> {
        let create =
            |commutes: bool| out_int(|new| (library.Op_create)(trampoline, commutes.into(), new));
        let predefined = (0..PREDEFINED.len()).map(Operation::Predefined);
        Ok(Self {
            table: HandleTable::new(HandleKind::Operation, predefined),
            non_commutative_callback: create(false)?,
            commutative_callback: create(true)?,
            helpers,
        })
    }

    /// Returns the library's handle for a predefined operation, and the datatypes that it takes.
    pub fn predefined(&self, handle: i32) -> MpiResult<(RawHandle, &'static [Family])> {
        let Operation::Predefined(index) = *self.table.get(handle)? else {
            let message = "a one-sided call takes only predefined operations";
            return Err(MpiError::Invalid(ErrorClass::Op, message.to_owned()));
        };
        Ok((OP_MAX + index as RawHandle, PREDEFINED[index]))
    }
}

/// An operation, with a datatype on which it is defined.
#[derive(Clone, Copy)]
pub struct Reducer {
    pub raw_operation: RawHandle,
    pub datatype: Datatype,
    /// The guest's handle for `datatype`.
    datatype_handle: i32,
    /// Identifies the operation in a way that ranks can compare.
    pub operation_id: c_int,
    /// The value for [`ApplyArgs::operation`] if the guest computes, or `None` if the library does.
    pub guest_operation: Option<i32>,
}

impl Reducer {
    /// Fails if the library would compute on misaligned elements. It does so where they lie, while
    /// the guest gets aligned copies.
    pub fn check_alignment(&self, address: i32) -> MpiResult {
        let (None, Some(Element { alignment, .. })) = (self.guest_operation, self.datatype.element)
        else {
            return Ok(());
        };
        require!(
            i64::from(address) % alignment == 0,
            Buffer,
            "the buffer at {address:#x} is not aligned for its datatype"
        );
        Ok(())
    }
}

/// What the library passes to an operation, which must compute `in_out = input OP in_out`.
struct Operands {
    input: BufferPtr,
    in_out: BufferPtr,
    count: c_int,
    datatype: RawHandle,
}

type Callback<'a> = &'a mut dyn FnMut(Operands);

thread_local! {
    /// Points to the [`Callback`] of the reduction in progress, or is null. This is needed because
    /// the library passes an operation no data of ours.
    static CURRENT_CALLBACK: Cell<*mut ()> = const { Cell::new(std::ptr::null_mut()) };
}

/// The function that the library calls for every operation that the guest computes.
extern "C" fn trampoline(input: BufferPtr, in_out: BufferPtr, count: &c_int, datatype: &RawHandle) {
    // SAFETY: the pointer is null, or it points to a local of `run_reduction`. That function is
    // further up this thread's stack, and does not touch the local until the library returns.
    let callback = unsafe { CURRENT_CALLBACK.get().cast::<Callback>().as_mut() };
    if let Some(callback) = callback {
        callback(Operands {
            input,
            in_out,
            count: *count,
            datatype: *datatype,
        });
    }
}

impl RankState {
    /// Implements `MPI_Op_create`.
    pub fn op_create(&mut self, [function, commutes, op_ptr]: [i32; 3]) -> MpiResult {
        let op_out = self.memory.int(op_ptr)?;
        // The guest's helper tells a function from a predefined operation by its lower value.
        require!(
            function > 0 && function < HandleKind::Operation.handle(0),
            Argument,
            "the function pointer is null or invalid"
        );
        self.operations.table.check_capacity()?;

        let handle = self.operations.table.add(Operation::UserDefined {
            function,
            commutes: commutes != 0,
        });
        op_out.write(handle);
        Ok(())
    }

    /// Implements `MPI_Op_free`.
    pub fn op_free(&mut self, [op_ptr]: [i32; 1]) -> MpiResult {
        let variable = self.memory.int(op_ptr)?;
        self.operations.table.remove(variable.read())?;
        variable.write(NULL);
        Ok(())
    }

    /// Implements `MPI_Op_commutative`.
    pub fn op_commutative(&mut self, [op, flag_ptr]: [i32; 2]) -> MpiResult {
        let commutes = match *self.operations.table.get(op)? {
            Operation::Predefined(index) => !PREDEFINED[index].is_empty(),
            Operation::UserDefined { commutes, .. } => commutes,
        };
        self.memory.write_int(flag_ptr, commutes.into())
    }

    /// Looks up an operation and a datatype, checks that they go together, and decides whether the
    /// library or the guest computes.
    pub fn reducer(&self, op_handle: i32, datatype_handle: i32) -> MpiResult<Reducer> {
        let datatype = *self.committed_datatype(datatype_handle)?;
        let operations = &self.operations;
        let reducer = |raw_operation, operation_id, guest_operation| Reducer {
            raw_operation,
            datatype,
            datatype_handle,
            operation_id,
            guest_operation,
        };

        match *operations.table.get(op_handle)? {
            Operation::UserDefined { function, commutes } => {
                require!(datatype.layout.size > 0, Type, "the datatype is empty");
                let (raw, id) = if commutes {
                    (operations.commutative_callback, COMMUTATIVE_ID)
                } else {
                    (operations.non_commutative_callback, NON_COMMUTATIVE_ID)
                };
                Ok(reducer(raw, id, Some(function)))
            }
            Operation::Predefined(index) => {
                require!(
                    PREDEFINED[index].contains(&datatype.family),
                    Op,
                    "the operation is not defined for this datatype"
                );
                if datatype.has_long_double {
                    let raw = operations.commutative_callback;
                    return Ok(reducer(raw, op_handle, Some(op_handle)));
                }
                Ok(reducer(OP_MAX + index as RawHandle, index as c_int, None))
            }
        }
    }

    /// Runs one of the library's blocking reductions, during which the library may call back into
    /// the guest.
    pub fn run_with_callbacks(
        &self,
        guest: &mut dyn GuestCallbacks,
        reducer: &Reducer,
        reduce: impl FnOnce() -> ReturnCode,
    ) -> MpiResult {
        if reducer.guest_operation.is_none() {
            return reduce().check_collective();
        }

        let mut callback_result = Ok(());
        let mut callback: Callback = &mut |operands| {
            if callback_result.is_ok() && operands.count > 0 {
                callback_result = self.apply_in_guest(guest, reducer, operands);
            }
        };
        CURRENT_CALLBACK.set((&raw mut callback).cast());
        let code = reduce();
        CURRENT_CALLBACK.set(std::ptr::null_mut());

        // If a callback failed, other ranks have a wrong result, so no error handler may continue.
        match callback_result {
            Ok(()) => code.check_collective(),
            Err(fatal @ MpiError::Fatal(_)) => Err(fatal),
            Err(MpiError::Invalid(_, message)) => {
                Err(MpiError::Fatal(wasmtime::Error::msg(message)))
            }
            Err(_) => Err(MpiError::Fatal(wasmtime::Error::msg(
                "the library cannot copy the operands of the program's operation",
            ))),
        }
    }

    /// Lets the guest apply an operation once.
    ///
    /// The operands may be in the library's private buffers, so the guest works on copies. They are
    /// copied by their datatype, which leaves out whatever lies in its gaps.
    fn apply_in_guest(
        &self,
        guest: &mut dyn GuestCallbacks,
        reducer: &Reducer,
        operands: Operands,
    ) -> MpiResult {
        let Operands {
            count, datatype, ..
        } = operands;
        require!(
            datatype == reducer.datatype.raw,
            Type,
            "the operands have another datatype"
        );
        let bytes = reducer.datatype.layout.data_bytes(count.into())? as usize;
        let mut input = vec![0; bytes];
        let mut in_out = vec![0; bytes];
        self.library
            .pack(operands.input, count, datatype, &mut input)?;
        self.library
            .pack(operands.in_out, count, datatype, &mut in_out)?;

        self.apply_to_packed(guest, reducer, &mut input, &mut in_out, count)?;
        self.library
            .unpack(&mut in_out, operands.in_out, count, datatype)
    }

    /// Lets the guest apply its operation to `count` packed elements. The result replaces
    /// `packed_in_out`.
    pub fn apply_to_packed(
        &self,
        guest: &mut dyn GuestCallbacks,
        reducer: &Reducer,
        packed_input: &mut [u8],
        packed_in_out: &mut [u8],
        count: c_int,
    ) -> MpiResult {
        let operation = reducer
            .guest_operation
            .expect("the guest computes this reduction");
        let helpers = self.operations.helpers;
        let Datatype {
            layout,
            raw: datatype,
            ..
        } = &reducer.datatype;

        // An operand's data may begin before its address.
        let span = layout.span(0, count);
        let aligned = |bytes: i128| (bytes.max(0) as u128).next_multiple_of(COPY_ALIGNMENT);
        let bytes_before = aligned(-span.start);
        let copy_bytes = bytes_before + aligned(span.end);
        require!(
            2 * copy_bytes <= i32::MAX as u128,
            Count,
            "the operands are too large"
        );

        let (scratch, memory) = guest
            .allocate(helpers.allocate, 2 * copy_bytes as i32)
            .map_err(MpiError::Fatal)?;
        require!(
            scratch != 0,
            Buffer,
            "there is no room for the operands of the program's operation"
        );
        let input = scratch.wrapping_add(bytes_before as i32);
        let in_out = input.wrapping_add(copy_bytes as i32);

        let input_ptr = memory.check_buffer(input, layout, 0, count)?;
        let in_out_ptr = memory.check_buffer(in_out, layout, 0, count)?;
        self.library
            .unpack(packed_input, input_ptr, count, *datatype)?;
        self.library
            .unpack(packed_in_out, in_out_ptr, count, *datatype)?;

        let arguments = ApplyArgs {
            operation,
            input,
            in_out,
            count,
            datatype: reducer.datatype_handle,
        };
        guest
            .apply(helpers.apply, arguments)
            .map_err(MpiError::Fatal)?;

        self.library
            .pack(in_out_ptr, count, *datatype, packed_in_out)
    }
}
