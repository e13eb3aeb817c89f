//! Tests the argument checks against models that list every byte. The programs in
//! `tests/programs/mpi/` do the same with the real library.

use std::collections::HashMap;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::error::MpiError;
use super::handles::{HANDLES_MAX, HandleKind, HandleTable, NULL};
use super::layout::{BYTES_MAX, Layout, StridedBlocks};
use super::memory::GuestMemory;

const MEMORY_BYTES: i64 = 4096;

/// Calls `work` with a guest's memory, and the host's address of its start.
fn with_memory<T>(work: impl FnOnce(GuestMemory, usize) -> T) -> T {
    let mut bytes = vec![0u8; MEMORY_BYTES as usize];
    // SAFETY: `bytes` outlives `work`, and no test returns anything that points into it.
    let memory = unsafe { GuestMemory::new(bytes.as_mut_ptr(), bytes.len()) };
    work(memory, bytes.as_ptr().addr())
}

/// Generates numbers that are mostly near where arithmetic wraps, or near the ends of the memory.
fn edge_case() -> impl Strategy<Value = i32> {
    let edges = select(vec![
        0,
        MEMORY_BYTES as i32,
        1 << 16,
        1 << 29,
        1 << 30,
        i32::MAX,
    ]);
    let near_edge = (edges, -9..9).prop_map(|(edge, step)| edge.wrapping_add(step));
    prop_oneof![1 => any::<i32>(), 4 => near_edge]
}

/// A datatype, with the offset of each byte of its data.
#[derive(Clone, Debug)]
struct ModelType {
    layout: Layout,
    bytes: Vec<i64>,
}

/// Generates one part of a derived type, with the offset of each byte of its data.
fn model_part(
    element: impl Strategy<Value = ModelType>,
) -> impl Strategy<Value = (StridedBlocks, Vec<i64>)> {
    let numbers = (0..3, -90..90i64, 0..3, -90..90i64);
    (element, numbers).prop_map(|(element, (length, offset, count, stride))| {
        let mut bytes = Vec::new();
        for block in 0..count {
            for index in 0..length {
                let origin =
                    offset + i64::from(block) * stride + i64::from(index) * element.layout.extent;
                bytes.extend(element.bytes.iter().map(|byte| origin + byte));
            }
        }
        let part = StridedBlocks {
            element: element.layout,
            length,
            offset,
            count,
            stride,
        };
        (part, bytes)
    })
}

/// Generates small nested datatypes.
fn model_type() -> impl Strategy<Value = ModelType> {
    let basic = (1..9i64).prop_map(|size| ModelType {
        layout: Layout::contiguous(size),
        bytes: (0..size).collect(),
    });
    basic.prop_recursive(3, 8, 2, |element| {
        (vec(model_part(element), 1..3), 1..90i64).prop_map(|(parts, extent)| {
            let (parts, bytes): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
            let layout = Layout::of_parts(parts).unwrap();
            ModelType {
                layout: Layout { extent, ..layout },
                bytes: bytes.concat(),
            }
        })
    })
}

#[derive(Clone, Copy, Debug)]
enum TableAction {
    Add,
    Remove,
    Get,
}

/// Generates actions, each with a choice among the known handles and an arbitrary number.
fn table_actions() -> impl Strategy<Value = Vec<(TableAction, Index, i32)>> {
    let action = select(vec![
        TableAction::Add,
        TableAction::Remove,
        TableAction::Get,
    ]);
    vec((action, any::<Index>(), any::<i32>()), 0..60)
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    #[test]
    fn a_layout_is_that_of_its_bytes(ModelType { layout, bytes } in model_type()) {
        prop_assert_eq!(layout.size, bytes.len() as i64);
        prop_assert_eq!(layout.low, bytes.iter().min().map_or(0, |first| *first));
        prop_assert_eq!(layout.high, bytes.iter().max().map_or(0, |last| last + 1));
    }

    #[test]
    fn a_buffer_is_taken_only_if_all_its_bytes_are_the_guests(
        ModelType { layout, bytes } in model_type(),
        address in prop_oneof![-300..MEMORY_BYTES as i32 + 300, edge_case()],
        first in prop_oneof![4 => -9..9, 1 => edge_case()],
        count in prop_oneof![4 => 0..9, 1 => edge_case()],
    ) {
        let origin = i64::from(address as u32);
        let element = |index: i32| origin + (i64::from(first) + i64::from(index)) * layout.extent;
        let is_element_inside = |index| {
            bytes.iter().all(|byte| (1..MEMORY_BYTES).contains(&(element(index) + byte)))
        };
        let is_inside = count >= 0 && (layout.size == 0 || (0..count).all(is_element_inside));
        // A library may take overlapping data for one run of bytes, so that run must fit too.
        let data_bytes = i64::from(count) * layout.size;
        let run_fits = data_bytes == 0 || element(0) + layout.low + data_bytes <= MEMORY_BYTES;

        let accepted = with_memory(|memory, base| {
            let ptr = memory.check_buffer(address, &layout, first, count).ok()?;
            Some(ptr.addr() - base)
        });
        prop_assert_eq!(accepted, (is_inside && run_fits).then_some(origin as usize));
    }

    #[test]
    fn no_numbers_overflow_in_nested_types(
        levels in vec([edge_case(), edge_case(), edge_case(), edge_case(), edge_case()], 1..5),
        address in edge_case(),
        first in edge_case(),
        count in edge_case(),
    ) {
        let mut layout = Layout::contiguous(8);
        for [length, offset, count, stride, extent] in levels {
            let offset = i64::from(offset) * layout.extent;
            let stride = i64::from(stride) * layout.extent;
            let part = StridedBlocks { element: layout, length, offset, count, stride };
            let Ok(derived) = Layout::of_parts([part]) else {
                continue;
            };
            for amount in [derived.size, -derived.low, derived.high, derived.high - derived.low] {
                prop_assert!(amount <= BYTES_MAX);
            }
            layout = Layout { extent: i64::from(extent.max(1)), ..derived };
        }

        if with_memory(|memory, _| memory.check_buffer(address, &layout, first, count).is_ok()) {
            prop_assert!(count >= 0 && i64::from(count) * layout.size <= MEMORY_BYTES);
        }
    }

    #[test]
    fn lists_and_strings_are_taken_only_inside_the_memory(
        address in edge_case(),
        count in edge_case(),
        length in 0..20i64,
    ) {
        let fits = |bytes: i64| address != 0 && i64::from(address as u32) + bytes <= MEMORY_BYTES;
        let is_valid_list = count == 0 || (count > 0 && fits(4 * i64::from(count)));
        let text = vec![b'x'; length as usize];

        with_memory(|memory, _| {
            let copied_length = memory.read_list(address, count).ok().map(|list| list.len());
            prop_assert_eq!(copied_length, is_valid_list.then_some(count as usize));
            prop_assert_eq!(memory.ints(address, count).is_ok(), is_valid_list);
            prop_assert_eq!(memory.write_string(address, 100, &text).is_ok(), fits(length + 1));
            Ok(())
        })?;
    }

    #[test]
    fn a_handle_names_only_what_it_was_given_for(actions in table_actions()) {
        let predefined = HandleKind::Group.handle(0);
        let mut table = HandleTable::new(HandleKind::Group, [7]);
        let mut model = HashMap::from([(predefined, 7)]);
        let mut known = vec![
            NULL,
            predefined,
            HandleKind::Request.handle(0),
            HandleKind::Datatype.handle(1),
        ];

        for (action, choice, number) in actions {
            let handle = *choice.get(&known);
            match action {
                TableAction::Add => {
                    let new = table.add(number);
                    prop_assert!(!known.contains(&new));
                    known.push(new);
                    model.insert(new, number);
                }
                TableAction::Remove if handle == predefined => {
                    prop_assert!(table.remove(handle).is_err());
                }
                TableAction::Remove => {
                    prop_assert_eq!(table.remove(handle).ok(), model.remove(&handle));
                }
                TableAction::Get => prop_assert_eq!(table.get(number).ok(), model.get(&number)),
            }
            for handle in &known {
                prop_assert_eq!(table.get(*handle).ok(), model.get(handle));
            }
        }
    }
}

#[test]
fn a_table_is_full_at_its_limit() {
    let mut table = HandleTable::new(HandleKind::Request, []);
    let mut last_handle = NULL;
    for index in 0..HANDLES_MAX {
        table.check_capacity().unwrap();
        last_handle = table.add(index);
    }
    assert!(table.check_capacity().is_err());

    assert_eq!(table.remove(last_handle).unwrap(), HANDLES_MAX - 1);
    assert!(table.check_capacity().is_ok());
}

#[test]
fn whatever_touches_the_null_page_is_refused_as_a_null_pointer() {
    const PAGE: i32 = 1024;
    let is_null =
        |error| matches!(error, Some(MpiError::Invalid(_, text)) if text.contains("null pointer"));
    let starts_earlier = Layout {
        low: -8,
        ..Layout::contiguous(8)
    };

    with_memory(|memory, _| {
        let memory = memory.with_null_page(PAGE as usize);
        for address in [0, 4, PAGE - 1] {
            assert!(is_null(memory.check_bytes(address, 2).err()));
            assert!(is_null(memory.int(address).err()));
            assert!(is_null(memory.read_string(address, 9).err()));
            assert!(is_null(memory.write_string(address, PAGE, b"x").err()));
            assert!(memory.check_bytes(address, 0).is_ok());
        }
        assert!(is_null(
            memory.check_buffer(PAGE + 7, &starts_earlier, 0, 1).err()
        ));
        assert!(memory.check_buffer(PAGE + 8, &starts_earlier, 0, 1).is_ok());
        assert!(memory.int(PAGE).is_ok());
        // This is `MPI_BOTTOM`, with a displacement that is an address.
        assert!(
            memory
                .check_buffer(0, &Layout::contiguous(1), PAGE, 1)
                .is_ok()
        );
    });
}
