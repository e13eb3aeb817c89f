//! Rewrites one function for a 32-bit memory and table.

use std::convert::Infallible;

use wasm_encoder::reencode::{self, Reencode, RoundtripReencoder};
use wasm_encoder::{BlockType, Encode, Function, InstructionSink, MemArg};
use wasmparser::{FuncValidator, FunctionBody, Operator, ValType, ValidatorResources};

use super::linked::index_of;
use super::{LinkedModule, LowerError};

/// The types that an operand above an address can have.
const OPERAND_TYPES: [ValType; 5] = [
    ValType::I32,
    ValType::I64,
    ValType::F32,
    ValType::F64,
    ValType::V128,
];
/// The most operands that an instruction on memory has.
const OPERANDS_MAX: u32 = 3;

/// The symbols of the C library with which the stack's size is checked.
pub struct StackSymbols {
    pointer: u32,
    limit: u32,
    on_overflow: u32,
}

impl StackSymbols {
    pub fn find(module: &LinkedModule) -> Result<Self, LowerError> {
        let find = |names, name| index_of(names, name).ok_or(LowerError::Missing(name));
        Ok(Self {
            pointer: find(&module.global_names, "__stack_pointer")?,
            limit: find(&module.global_names, "__stack_limit")?,
            on_overflow: find(&module.function_names, "__stack_overflow")?,
        })
    }
}

/// A function's new body.
pub struct Body {
    pub bytes: Vec<u8>,
    /// For each instruction, its offset in the old module and its offset in `bytes`.
    pub offsets: Vec<(usize, usize)>,
}

impl Body {
    pub fn without_offsets(bytes: Vec<u8>) -> Self {
        let offsets = Vec::new();
        Self { bytes, offsets }
    }
}

/// Rewrites a function. The validator tells the types of each instruction's operands.
pub fn lower(
    body: &FunctionBody,
    mut validator: FuncValidator<ValidatorResources>,
    stack: &StackSymbols,
) -> Result<Body, LowerError> {
    validator.read_locals(&mut body.get_binary_reader())?;
    let mut rewriter = Rewriter {
        bytes: declare_locals(body)?,
        first_scratch_local: validator.len_locals(),
        validator,
        stack,
    };

    let mut offsets = Vec::new();
    let mut operators = body.get_operators_reader()?;
    while !operators.eof() {
        let start = operators.original_position();
        let first_bytes = operators.get_binary_reader();
        let operator = operators.read()?;
        offsets.push((start, rewriter.bytes.len()));
        rewriter.add(&operator, accesses_memory(first_bytes)?)?;
        rewriter.validator.op(start, &operator)?;
    }
    let bytes = rewriter.bytes;
    Ok(Body { bytes, offsets })
}

/// Returns the start of a body that has the old one's locals, and then scratch locals of each type.
fn declare_locals(body: &FunctionBody) -> Result<Vec<u8>, LowerError> {
    let mut locals = Vec::new();
    for declaration in body.get_locals_reader()? {
        let (count, local_type) = declaration?;
        locals.push((count, RoundtripReencoder.val_type(local_type)?));
    }
    for operand_type in OPERAND_TYPES {
        locals.push((OPERANDS_MAX, RoundtripReencoder.val_type(operand_type)?));
    }
    Ok(Function::new(locals).into_raw_body())
}

/// Returns whether the next instruction is a load, a store or an atomic access. The first operand
/// of each is its address. The ranges are those of the specification's binary format.
fn accesses_memory(mut reader: wasmparser::BinaryReader) -> Result<bool, LowerError> {
    const SIMD_PREFIX: u8 = 0xfd;
    const ATOMIC_PREFIX: u8 = 0xfe;
    const ATOMIC_FENCE: u32 = 3;
    Ok(match reader.read_u8()? {
        0x28..=0x3e => true,
        SIMD_PREFIX => matches!(reader.read_var_u32()?, 0..=11 | 84..=93),
        ATOMIC_PREFIX => reader.read_var_u32()? != ATOMIC_FENCE,
        _ => false,
    })
}

/// Copies instructions. An offset beyond 32 bits, which a wild constant pointer gives, becomes the
/// largest one, so that the access still traps.
struct NarrowOffsets;

impl Reencode for NarrowOffsets {
    type Error = Infallible;

    fn mem_arg(&mut self, old: wasmparser::MemArg) -> Result<MemArg, reencode::Error> {
        Ok(MemArg {
            offset: old.offset.min(u32::MAX.into()),
            align: old.align.into(),
            memory_index: old.memory,
        })
    }
}

struct Rewriter<'a> {
    bytes: Vec<u8>,
    validator: FuncValidator<ValidatorResources>,
    first_scratch_local: u32,
    stack: &'a StackSymbols,
}

impl Rewriter<'_> {
    fn code(&mut self) -> InstructionSink<'_> {
        InstructionSink::new(&mut self.bytes)
    }

    /// Returns the scratch local for an operand of this type at this position.
    fn scratch(&self, operand_type: ValType, position: u32) -> u32 {
        let kind = OPERAND_TYPES.iter().position(|kind| *kind == operand_type);
        let kind = kind.expect("a memory holds only numbers and vectors") as u32;
        self.first_scratch_local + kind * OPERANDS_MAX + position
    }

    /// Adds an instruction, with the conversions of its operands and its result.
    fn add(&mut self, operator: &Operator, accesses_memory: bool) -> Result<(), LowerError> {
        match operator {
            _ if accesses_memory => self.narrow_first_operand(operator),
            Operator::MemoryInit { .. } => self.narrow_first_operand(operator),
            Operator::MemoryCopy { .. } => self.narrow_range(ValType::I64),
            Operator::MemoryFill { .. } => self.narrow_range(ValType::I32),
            Operator::MemoryGrow { .. } => self.narrow_page_count(),
            Operator::CallIndirect { .. } | Operator::ReturnCallIndirect { .. } => {
                self.code().i32_wrap_i64();
            }
            Operator::GlobalSet { global_index } if *global_index == self.stack.pointer => {
                self.check_stack_pointer();
            }
            _ => {}
        }

        let instruction = NarrowOffsets.instruction(operator.clone())?;
        instruction.encode(&mut self.bytes);

        // The sign matters, because a failure is -1.
        if let Operator::MemorySize { .. } | Operator::MemoryGrow { .. } = operator {
            self.code().i64_extend_i32_s();
        }
        Ok(())
    }

    /// Cuts the instruction's first operand to 32 bits. The others wait in locals meanwhile.
    fn narrow_first_operand(&mut self, operator: &Operator) {
        let arity = operator.operator_arity(&self.validator.visitor(0));
        let (operands, _) = arity.expect("an instruction on memory has a fixed arity");
        let mut saved = Vec::new();
        for depth in 0..operands - 1 {
            let Some(Some(operand_type)) = self.validator.get_operand_type(depth as usize) else {
                // Operands have no type in code that cannot be reached.
                self.code().unreachable();
                return;
            };
            let local = self.scratch(operand_type, depth);
            self.code().local_set(local);
            saved.push(local);
        }

        self.code().i32_wrap_i64();
        for local in saved.into_iter().rev() {
            self.code().local_get(local);
        }
    }

    /// Converts the operands of a copy or a fill: a destination, a source or a byte, and a length.
    ///
    /// The host carries out these instructions, and cannot survive an access to the null page. So
    /// the guest first reads one byte through each pointer, which traps if that is null.
    fn narrow_range(&mut self, middle_type: ValType) {
        let destination = self.scratch(ValType::I64, 0);
        let middle = self.scratch(middle_type, 1);
        let length = self.scratch(ValType::I64, 2);
        let has_source = middle_type == ValType::I64;
        let first_byte = MemArg {
            offset: 0,
            align: 0,
            memory_index: 0,
        };

        let mut code = self.code();
        code.local_set(length).local_set(middle);
        code.local_set(destination);
        code.local_get(length).i64_const(0).i64_ne();
        code.if_(BlockType::Empty);
        code.local_get(destination).i32_wrap_i64();
        code.i32_load8_u(first_byte).drop();
        if has_source {
            code.local_get(middle).i32_wrap_i64();
            code.i32_load8_u(first_byte).drop();
        }
        code.end();

        code.local_get(destination).i32_wrap_i64();
        code.local_get(middle);
        if has_source {
            code.i32_wrap_i64();
        }
        push_saturated(&mut code, length);
    }

    fn narrow_page_count(&mut self) {
        let pages = self.scratch(ValType::I64, 0);
        let mut code = self.code();
        code.local_set(pages);
        push_saturated(&mut code, pages);
    }

    /// Checks the value that is about to become the stack pointer.
    fn check_stack_pointer(&mut self) {
        let StackSymbols {
            limit, on_overflow, ..
        } = *self.stack;
        let pointer = self.scratch(ValType::I64, 0);
        let mut code = self.code();
        // The comparison is signed, because a large frame takes the pointer below zero.
        code.local_tee(pointer).global_get(limit).i64_lt_s();
        code.if_(BlockType::Empty);
        code.call(on_overflow).unreachable();
        code.end();
        code.local_get(pointer);
    }
}

/// Pushes a 64-bit local as a 32-bit size. One that is too large becomes the largest, and so fails.
fn push_saturated(code: &mut InstructionSink, local: u32) {
    code.local_get(local).i32_wrap_i64().i32_const(-1);
    code.local_get(local).i64_const(u32::MAX.into()).i64_le_u();
    code.select();
}
