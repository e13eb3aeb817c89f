//! Reads the facts about the linker's output that the rewriting needs.

use std::collections::BTreeMap;

use wasmparser::{
    CustomSectionReader, Element, ElementItems, ElementKind, ExternalKind, FuncType, KnownCustom,
    Name, NameMap, Operator, Parser, Payload, TypeRef,
};

use super::LowerError;

/// A wasm64 module as the linker writes it: with one memory, one table, and names.
#[derive(Default)]
pub struct LinkedModule<'a> {
    pub(super) bytes: &'a [u8],
    types: Vec<FuncType>,
    /// The index in `types` of each function's type.
    type_indices: Vec<u32>,
    pub(super) function_names: BTreeMap<u32, &'a str>,
    pub(super) global_names: BTreeMap<u32, &'a str>,
    /// A function may be exported under an alias, which `function_names` lacks.
    exported_functions: BTreeMap<&'a str, u32>,
    /// The functions whose address is taken. The first has the address `table_start`.
    pub(super) table: Vec<u32>,
    pub(super) table_start: i64,
    pub(super) initial_pages: u64,
    pub(super) starts_threads: bool,
    pub(super) debug_sections: BTreeMap<&'a str, &'a [u8]>,
}

impl<'a> LinkedModule<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, LowerError> {
        let mut module = Self {
            bytes,
            ..Self::default()
        };
        for payload in Parser::new(0).parse_all(bytes) {
            module.read_section(payload?)?;
        }
        Ok(module)
    }

    fn read_section(&mut self, payload: Payload<'a>) -> Result<(), LowerError> {
        match payload {
            Payload::TypeSection(section) => {
                for function_type in section.into_iter_err_on_gc_types() {
                    self.types.push(function_type?);
                }
            }
            Payload::ImportSection(section) => {
                for import in section.into_imports() {
                    let import = import?;
                    if let TypeRef::Func(type_index) = import.ty {
                        self.type_indices.push(type_index);
                    }
                    self.starts_threads |= import.name == "thread-spawn";
                }
            }
            Payload::FunctionSection(section) => {
                for type_index in section {
                    self.type_indices.push(type_index?);
                }
            }
            Payload::MemorySection(section) => {
                for memory in section {
                    self.initial_pages = memory?.initial;
                }
            }
            Payload::ExportSection(section) => {
                for export in section {
                    let export = export?;
                    if export.kind == ExternalKind::Func {
                        self.exported_functions.insert(export.name, export.index);
                    }
                }
            }
            Payload::ElementSection(section) => {
                for element in section {
                    self.read_table(element?)?;
                }
            }
            Payload::CustomSection(section) => self.read_custom_section(&section)?,
            _ => {}
        }
        Ok(())
    }

    fn read_table(&mut self, element: Element) -> Result<(), LowerError> {
        let ElementKind::Active { offset_expr, .. } = element.kind else {
            return Err(LowerError::Missing("fixed table"));
        };
        let start = offset_expr.get_operators_reader().read()?;
        let (Operator::I64Const { value }, ElementItems::Functions(functions)) =
            (start, element.items)
        else {
            return Err(LowerError::Missing("fixed table"));
        };
        self.table_start = value;
        self.table = functions.into_iter().collect::<Result<_, _>>()?;
        Ok(())
    }

    fn read_custom_section(&mut self, section: &CustomSectionReader<'a>) -> Result<(), LowerError> {
        if section.name().starts_with(".debug_") {
            self.debug_sections.insert(section.name(), section.data());
        }
        if let KnownCustom::Name(subsections) = section.as_known() {
            for subsection in subsections {
                match subsection? {
                    Name::Function(names) => self.function_names = collect_names(names)?,
                    Name::Global(names) => self.global_names = collect_names(names)?,
                    _ => {}
                }
            }
        }
        Ok(())
    }

    pub(super) fn function_named(&self, name: &str) -> Option<u32> {
        let exported = self.exported_functions.get(name).copied();
        exported.or_else(|| index_of(&self.function_names, name))
    }

    pub(super) fn type_index_of(&self, function: u32) -> u32 {
        self.type_indices[function as usize]
    }

    pub(super) fn type_of(&self, function: u32) -> &FuncType {
        &self.types[self.type_index_of(function) as usize]
    }
}

fn collect_names(names: NameMap<'_>) -> Result<BTreeMap<u32, &str>, LowerError> {
    let mut collected = BTreeMap::new();
    for naming in names {
        let naming = naming?;
        collected.insert(naming.index, naming.name);
    }
    Ok(collected)
}

/// Returns the index that has this name.
pub(super) fn index_of(names: &BTreeMap<u32, &str>, name: &str) -> Option<u32> {
    let (index, _) = names.iter().find(|(_, candidate)| **candidate == name)?;
    Some(*index)
}
