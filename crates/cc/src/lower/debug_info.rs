//! Rewrites a module's DWARF for its new code offsets. It keeps only what a backtrace shows: the
//! names of functions, where they are inlined, and the source lines.

use std::collections::BTreeMap;

use gimli::write::{
    Address, AttributeValue, ConvertError, ConvertLineSequenceEnd, ConvertUnit, ConvertUnitEntry,
    Dwarf, EndianVec, Range, RangeList, Sections, UnitEntryId,
};
use gimli::{DwAt, EndianSlice, LittleEndian, SectionId};

type Reader<'a> = EndianSlice<'a, LittleEndian>;

/// The attributes that are copied. None of them holds an address.
const KEPT_ATTRIBUTES: [DwAt; 8] = [
    gimli::DW_AT_name,
    gimli::DW_AT_linkage_name,
    gimli::DW_AT_language,
    gimli::DW_AT_comp_dir,
    gimli::DW_AT_abstract_origin,
    gimli::DW_AT_specification,
    gimli::DW_AT_call_file,
    gimli::DW_AT_call_line,
];

/// Maps offsets in the old code section to offsets in the new one.
#[derive(Default)]
pub struct OffsetMap(Vec<(u64, u64)>);

impl OffsetMap {
    /// Adds an offset. They must come in ascending order.
    pub fn push(&mut self, old: usize, new: usize) {
        self.0.push((old as u64, new as u64));
    }

    /// Returns `None` outside the code, which is where the linker puts the functions that it removed.
    fn get(&self, old: u64) -> Option<u64> {
        let (first, _) = self.0.first()?;
        let position = self.0.partition_point(|(known, _)| *known < old);
        let (_, new) = self.0.get(position)?;
        (old >= *first).then_some(*new)
    }
}

/// Returns the new sections, each with its name.
pub fn rewrite(
    sections: &BTreeMap<&str, &[u8]>,
    offsets: &OffsetMap,
) -> Result<Vec<(&'static str, Vec<u8>)>, ConvertError> {
    let old = gimli::Dwarf::load(|id: SectionId| {
        let bytes = sections.get(id.name()).copied().unwrap_or_default();
        Ok::<_, ConvertError>(Reader::new(bytes, LittleEndian))
    })?;

    let mut new = Dwarf::new();
    let mut units = new.convert(&old)?;
    while let Some((mut unit, mut entry)) = units.read_unit()? {
        rewrite_lines(&mut unit, offsets)?;
        let root = unit.unit.root();
        rewrite_entry(&mut unit, root, &entry, offsets)?;
        while let Some(reserved) = unit.read_entry(&mut entry)? {
            let id = unit.add_entry(reserved, &entry);
            rewrite_entry(&mut unit, id, &entry, offsets)?;
        }
    }

    let mut written = Sections::new(EndianVec::new(LittleEndian));
    new.write(&mut written)?;
    let mut result = Vec::new();
    written.for_each_mut(|id, section| {
        if !section.slice().is_empty() {
            result.push((id.name(), section.take()));
        }
        Ok::<_, ConvertError>(())
    })?;
    Ok(result)
}

fn rewrite_lines(unit: &mut ConvertUnit<Reader>, offsets: &OffsetMap) -> Result<(), ConvertError> {
    let Some(mut program) = unit.read_line_program(None, None)? else {
        return Ok(());
    };
    // The compiler writes one sequence for each function.
    while let Some(sequence) = program.read_sequence()? {
        let Some(old_start) = sequence.start else {
            continue;
        };
        let Some(start) = offsets.get(old_start) else {
            continue;
        };
        let relative = |old_offset| {
            let address = offsets.get(old_start + old_offset);
            Ok::<_, ConvertError>(address.ok_or(ConvertError::InvalidAddress)? - start)
        };

        program.begin_sequence(Some(Address::Constant(start)));
        for mut row in sequence.rows {
            row.address_offset = relative(row.address_offset)?;
            program.generate_row(row);
        }
        let old_length = match sequence.end {
            ConvertLineSequenceEnd::Length(length) => length,
            ConvertLineSequenceEnd::Address(_) => return Err(ConvertError::InvalidAddress),
        };
        program.end_sequence(relative(old_length)?);
    }
    let (program, files) = program.program();
    unit.set_line_program(program, files);
    Ok(())
}

fn rewrite_entry<'a>(
    unit: &mut ConvertUnit<Reader<'a>>,
    id: UnitEntryId,
    entry: &ConvertUnitEntry<Reader<'a>>,
    offsets: &OffsetMap,
) -> Result<(), ConvertError> {
    for attribute in &entry.attrs {
        if KEPT_ATTRIBUTES.contains(&attribute.name()) {
            let value = unit.convert_attribute_value(entry.read_unit, attribute, &|_| None)?;
            unit.unit.get_mut(id).set(attribute.name(), value);
        }
    }

    // A removed function starts at the largest address, so computing its end would overflow.
    if let Some(start) = entry.attr_value(gimli::DW_AT_low_pc)
        && let Some(start) = entry.read_unit.attr_address(start)?
        && start > u32::MAX.into()
    {
        return Ok(());
    }

    let mut ranges = Vec::new();
    let mut old_ranges = entry.read_unit.die_ranges(entry)?;
    while let Some(range) = old_ranges.next()? {
        if let Some(begin) = offsets.get(range.begin)
            && let Some(end) = offsets.get(range.end)
            && begin < end
        {
            ranges.push(Range::StartEnd {
                begin: Address::Constant(begin),
                end: Address::Constant(end),
            });
        }
    }
    if !ranges.is_empty() {
        let list = unit.unit.ranges.add(RangeList(ranges));
        let value = AttributeValue::RangeListRef(list);
        unit.unit.get_mut(id).set(gimli::DW_AT_ranges, value);
    }
    Ok(())
}
