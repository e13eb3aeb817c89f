//! Rewrites a linked wasm64 module as a wasm32 module.
//!
//! Programs are compiled for wasm64 so that `long`, `size_t` and pointers have 64 bits, as on Linux.
//! An engine must check every access to a 64-bit memory, which makes numeric code several times
//! slower. It needs no checks for a 32-bit memory. So the module keeps its 64-bit values, and each
//! address is cut to 32 bits where it is used.
//!
//! | module | owns |
//! | --- | --- |
//! | `linked` | what the linker's output holds |
//! | `instructions` | rewriting one function, with the checks on the stack and on null pointers |
//! | `adapters` | calls whose type differs from that of their function |
//! | `debug_info` | moving the source lines to the new offsets |

mod adapters;
mod debug_info;
mod instructions;
mod linked;

use std::borrow::Cow;
use std::convert::Infallible;

use wasm_encoder::reencode::{self, Reencode, RoundtripReencoder};
use wasm_encoder::{
    ConstExpr, CustomSection, ElementSection, Elements, Encode, ImportSection, MemorySection,
    MemoryType, Module, RawSection, SectionId, TableSection,
};
use wasmparser::{Parser, Payload, ValidPayload, Validator};

use self::debug_info::OffsetMap;
pub use self::linked::LinkedModule;

/// Why a module cannot be rewritten.
#[derive(Debug, thiserror::Error)]
pub enum LowerError {
    #[error(
        "{0} is called with other types than it is defined with; include the header that declares it"
    )]
    IncompatibleCall(String),
    #[error("the linked module has no {0}; remove the options that you give to the linker")]
    Missing(&'static str),
    #[error("the module is invalid")]
    Invalid(#[from] wasmparser::BinaryReaderError),
    #[error("the module cannot be encoded")]
    Encode(#[from] reencode::Error<Infallible>),
    #[error("the module's source lines cannot be rewritten")]
    DebugInfo(#[from] gimli::write::ConvertError),
}

impl LinkedModule<'_> {
    /// Returns the functions that are called with a wrong type. The module must hold them before it
    /// is lowered, although the linker sees no use of them.
    pub fn miscalled_functions(&self) -> Vec<&str> {
        let names = self.function_names.values();
        names.filter_map(|name| adapters::target_of(name)).collect()
    }

    /// Returns the wasm32 module.
    pub fn lower(&self) -> Result<Vec<u8>, LowerError> {
        let code = self.lower_code()?;
        let mut module = Module::new();
        for payload in Parser::new(0).parse_all(self.bytes) {
            self.add_section(&mut module, payload?, &code)?;
        }
        for (name, data) in debug_info::rewrite(&self.debug_sections, &code.offsets)? {
            module.section(&CustomSection {
                name: name.into(),
                data: data.into(),
            });
        }

        let bytes = module.finish();
        Validator::new().validate_all(&bytes)?;
        Ok(bytes)
    }

    /// Adds the wasm32 form of one section.
    fn add_section(
        &self,
        module: &mut Module,
        payload: Payload,
        code: &Code,
    ) -> Result<(), LowerError> {
        match payload {
            Payload::ImportSection(section) if self.starts_threads => {
                // Each thread is an instance of its own, so the host must provide their one memory.
                let mut imports = ImportSection::new();
                RoundtripReencoder.parse_import_section(&mut imports, section)?;
                imports.import("env", "memory", self.memory_type());
                module.section(&imports);
            }
            Payload::MemorySection(_) if self.starts_threads => {}
            Payload::MemorySection(_) => {
                module.section(MemorySection::new().memory(self.memory_type()));
            }
            Payload::TableSection(section) => {
                let mut tables = TableSection::new();
                for table in section {
                    let mut table_type = RoundtripReencoder.table_type(table?.ty)?;
                    table_type.table64 = false;
                    tables.table(table_type);
                }
                module.section(&tables);
            }
            Payload::ElementSection(_) => {
                let start = ConstExpr::i32_const(self.table_start as i32);
                let functions = Elements::Functions(Cow::Borrowed(&self.table));
                module.section(ElementSection::new().active(None, &start, functions));
            }
            Payload::CodeSectionStart { .. } => {
                module.section(&RawSection {
                    id: SectionId::Code.into(),
                    data: &code.bytes,
                });
            }
            // The other custom sections describe the wasm64 code.
            Payload::CustomSection(section) if section.name() != "name" => {}
            other => {
                if let Some((id, range)) = other.as_section() {
                    let data = &self.bytes[range];
                    module.section(&RawSection { id, data });
                }
            }
        }
        Ok(())
    }

    /// Returns the type of the new memory. It is shared only if the program can start a thread,
    /// since a private memory starts faster and has better support in Wasmtime.
    fn memory_type(&self) -> MemoryType {
        const PAGES_MAX: u64 = 1 << 16;
        MemoryType {
            minimum: self.initial_pages,
            maximum: self.starts_threads.then_some(PAGES_MAX),
            memory64: false,
            shared: self.starts_threads,
            page_size_log2: None,
        }
    }

    /// Returns the content of the new code section.
    fn lower_code(&self) -> Result<Code, LowerError> {
        let stack = instructions::StackSymbols::find(self)?;
        let mut code = Code::default();
        let mut section_start = 0;
        let mut validator = Validator::new();
        for payload in Parser::new(0).parse_all(self.bytes) {
            let payload = payload?;
            if let Payload::CodeSectionStart { count, range, .. } = &payload {
                count.encode(&mut code.bytes);
                section_start = range.start;
            }
            let ValidPayload::Func(function, body) = validator.payload(&payload)? else {
                continue;
            };

            let lowered = match adapters::replacement(self, function.index)? {
                Some(bytes) => instructions::Body::without_offsets(bytes),
                None => {
                    let validator = function.into_validator(Default::default());
                    instructions::lower(&body, validator, &stack)?
                }
            };
            lowered.bytes.len().encode(&mut code.bytes);
            let start = code.bytes.len();
            code.bytes.extend(lowered.bytes);

            let old = body.range();
            code.offsets.push(old.start - section_start, start);
            for (old, new) in lowered.offsets {
                code.offsets.push(old - section_start, start + new);
            }
            code.offsets.push(old.end - section_start, code.bytes.len());
        }
        Ok(code)
    }
}

/// The content of a new code section, and where the old one's instructions are in it.
#[derive(Default)]
struct Code {
    bytes: Vec<u8>,
    offsets: OffsetMap,
}
