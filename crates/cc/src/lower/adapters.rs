//! Converts calls whose type differs from that of their function.
//!
//! On x86-64 such a call works as long as only integers and pointers differ, and C programs rely on
//! that: they call `time` without its header, define `void main()`, or start a thread with a
//! function that takes no argument. In WebAssembly the types must match, or the call traps.

use wasm_encoder::{BlockType, Function, InstructionSink};
use wasmparser::{FuncType, ValType};

use super::{LinkedModule, LowerError};

/// The function through which the C library calls a thread's function, with one argument.
const THREAD_CALLER: &str = "__call_thread_function";

/// Returns the function that a trapping stub stands for, if this is the name of such a stub. The
/// linker makes the first kind, and the compiler the second.
pub fn target_of(name: &str) -> Option<&str> {
    if let Some(target) = name.strip_prefix("signature_mismatch:") {
        return Some(target);
    }
    let (target, _) = name.split_once("_bitcast_invalid")?;
    Some(target.trim_start_matches(".L"))
}

/// Returns the body that is to replace this function's, if there is one.
pub fn replacement(module: &LinkedModule, function: u32) -> Result<Option<Vec<u8>>, LowerError> {
    let Some(&name) = module.function_names.get(&function) else {
        return Ok(None);
    };
    let mut body = Function::new([]);
    let mut code = body.instructions();
    if name == THREAD_CALLER {
        call_thread_function(&mut code, module, function);
    } else if let Some(target) = target_of(name) {
        let incompatible = || LowerError::IncompatibleCall(target.to_owned());
        let callee = module.function_named(target).ok_or_else(incompatible)?;
        let call = Call::new(module, module.type_of(function), 0, callee);
        call.ok_or_else(incompatible)?.emit(&mut code);
    } else {
        return Ok(None);
    }
    code.end();
    Ok(Some(body.into_raw_body()))
}

/// Adds the body of [`THREAD_CALLER`]. It compares the address with that of each function that has
/// another type but could be meant, and otherwise makes the usual indirect call.
fn call_thread_function(code: &mut InstructionSink, module: &LinkedModule, caller: u32) {
    const ADDRESS: u32 = 0;
    const ARGUMENT: u32 = 1;
    let expected = FuncType::new([ValType::I64], [ValType::I64]);

    let mut expected_index = None;
    for (address, &callee) in (module.table_start..).zip(&module.table) {
        let callee_type = module.type_of(callee);
        if *callee_type == expected {
            expected_index = Some(module.type_index_of(callee));
        } else if callee_type.params().len() <= 1
            && let Some(call) = Call::new(module, module.type_of(caller), ARGUMENT, callee)
        {
            code.local_get(ADDRESS).i64_const(address).i64_eq();
            code.if_(BlockType::Empty);
            call.emit(code);
            code.return_().end();
        }
    }

    match expected_index {
        Some(type_index) => {
            code.local_get(ARGUMENT).local_get(ADDRESS).i32_wrap_i64();
            code.call_indirect(0, type_index)
        }
        None => code.unreachable(),
    };
}

/// A call that passes its caller's parameters on to a function of another type.
struct Call<'a> {
    /// The caller's type. Its parameters are passed on from the one at `first_argument`.
    given: &'a FuncType,
    first_argument: u32,
    callee: u32,
    wanted: &'a FuncType,
}

impl<'a> Call<'a> {
    /// Returns `None` if a value would have to change between an integer and another kind.
    fn new(
        module: &'a LinkedModule,
        given: &'a FuncType,
        first_argument: u32,
        callee: u32,
    ) -> Option<Self> {
        let wanted = module.type_of(callee);
        let arguments = &given.params()[first_argument as usize..];
        if !can_convert(arguments, wanted.params())
            || !can_convert(wanted.results(), given.results())
        {
            return None;
        }
        Some(Self {
            given,
            first_argument,
            callee,
            wanted,
        })
    }

    fn emit(&self, code: &mut InstructionSink) {
        for (local, &wanted) in (self.first_argument..).zip(self.wanted.params()) {
            let given = self.given.params().get(local as usize).copied();
            if given.is_some() {
                code.local_get(local);
            }
            convert(code, given, Some(wanted));
        }
        code.call(self.callee);
        let result = self.wanted.results().first().copied();
        convert(code, result, self.given.results().first().copied());
    }
}

/// Returns whether each wanted value is given with its type, or is an integer that is given as an
/// integer or not at all.
fn can_convert(given: &[ValType], wanted: &[ValType]) -> bool {
    let is_integer = |value: &ValType| matches!(value, ValType::I32 | ValType::I64);
    wanted.iter().enumerate().all(|(position, wanted)| {
        let given = given.get(position);
        given == Some(wanted) || (is_integer(wanted) && given.is_none_or(is_integer))
    })
}

/// Converts the value on top of the stack. A missing one is zero, and an unwanted one is dropped.
fn convert(code: &mut InstructionSink, given: Option<ValType>, wanted: Option<ValType>) {
    match (given, wanted) {
        (Some(ValType::I32), Some(ValType::I64)) => code.i64_extend_i32_u(),
        (Some(ValType::I64), Some(ValType::I32)) => code.i32_wrap_i64(),
        (None, Some(ValType::I32)) => code.i32_const(0),
        (None, Some(ValType::I64)) => code.i64_const(0),
        (Some(_), None) => code.drop(),
        _ => code,
    };
}
