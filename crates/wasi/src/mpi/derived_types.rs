//! The calls that derive a new datatype from existing ones.
//!
//! Each computes the new type's layout itself before the library creates the type, and afterwards
//! compares the two.

use std::ffi::c_int;

use super::datatypes::{
    Datatype, Element, Family, LONG_DOUBLE_BYTES, library_layout, query_extent,
};
use super::error::{ErrorClass, MpiError, MpiResult, ReturnCode, require};
use super::layout::{BYTES_MAX, Layout, StridedBlocks};
use super::library::{Library, RawHandle, out_int};
use super::rank::RankState;

/// The deepest nesting of datatypes. Libraries walk a type by recursion, or on a stack of fixed
/// size.
const DEPTH_MAX: usize = 12;
const ORDER_C: c_int = 56;
const ORDER_FORTRAN: c_int = 57;

/// The unit of an offset or a stride.
#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Elements,
    Bytes,
}

impl Unit {
    fn to_bytes(self, amount: i32, element: &Datatype) -> i64 {
        match self {
            Self::Elements => i64::from(amount) * element.layout.extent,
            Self::Bytes => i64::from(amount),
        }
    }
}

impl RankState {
    /// Lets `create` make a type in the library, checks it, and gives the guest its handle.
    ///
    /// The type consists of `old_types`, and is nested `added_depth` levels deeper than they are.
    /// `expected` is its layout as computed here.
    fn derive_type(
        &mut self,
        old_types: &[Datatype],
        added_depth: usize,
        expected: Layout,
        new_ptr: i32,
        create: impl FnOnce(&Library, &mut RawHandle) -> ReturnCode,
    ) -> MpiResult {
        self.add_type(old_types, added_depth, expected, new_ptr, create)?;
        Ok(())
    }

    /// Works like [`Self::derive_type`], and also returns the handle.
    fn add_type(
        &mut self,
        old_types: &[Datatype],
        added_depth: usize,
        expected: Layout,
        new_ptr: i32,
        create: impl FnOnce(&Library, &mut RawHandle) -> ReturnCode,
    ) -> MpiResult<i32> {
        let library = self.library;
        let new_out = self.memory.int(new_ptr)?;
        let depth = old_types.iter().map(|old| old.depth).max().unwrap_or(0) + added_depth;
        require!(
            depth <= DEPTH_MAX,
            Type,
            "datatypes can be nested {DEPTH_MAX} deep"
        );
        self.datatypes.check_capacity()?;

        let mut raw = out_int(|new| create(library, new))?;
        let reported = library_layout(library, raw)?;
        let (lower_bound, _) = query_extent(library.Type_get_extent, raw)?;
        let Some(layout) = reconcile(expected, reported, lower_bound) else {
            (library.Type_free)(&mut raw).check()?;
            let message = "a datatype's extent must be positive, and below 2 GiB";
            return Err(MpiError::Invalid(ErrorClass::Type, message.to_owned()));
        };

        let handle = self.datatypes.add(Datatype {
            raw,
            layout,
            family: Family::Other,
            element: common_element(old_types),
            has_long_double: old_types.iter().any(|old| old.has_long_double),
            is_committed: false,
            depth,
        });
        new_out.write(handle);
        Ok(handle)
    }

    /// Implements `MPI_Type_contiguous`.
    pub fn type_contiguous(&mut self, [count, old_type, new_ptr]: [i32; 3]) -> MpiResult {
        let old = *self.datatypes.get(old_type)?;
        let layout = Layout::of_parts([old.layout.block(count, 0)])?;
        self.derive_type(&[old], 1, layout, new_ptr, |library, new| {
            (library.Type_contiguous)(count, old.raw, new)
        })
    }

    /// Implements `MPI_Type_dup`.
    pub fn type_dup(&mut self, [old_type, new_ptr]: [i32; 2]) -> MpiResult {
        let old = *self.datatypes.get(old_type)?;
        let layout = Layout::of_parts([old.layout.block(1, 0)])?;
        let handle = self.add_type(&[old], 1, layout, new_ptr, |library, new| {
            (library.Type_contiguous)(1, old.raw, new)
        })?;
        if old.is_committed {
            self.commit(handle)?;
        }
        Ok(())
    }

    /// Implements `MPI_Type_vector` and `MPI_Type_create_hvector`.
    pub fn type_vector(&mut self, unit: Unit, arguments: [i32; 5]) -> MpiResult {
        let [count, length, stride, old_type, new_ptr] = arguments;
        let old = *self.datatypes.get(old_type)?;
        let stride = if count > 1 {
            unit.to_bytes(stride, &old)
        } else {
            0
        };
        let layout = Layout::of_parts([StridedBlocks {
            element: old.layout,
            length,
            offset: 0,
            count,
            stride,
        }])?;

        self.derive_type(&[old], 1, layout, new_ptr, |library, new| {
            (library.Type_create_hvector)(count, length, stride as isize, old.raw, new)
        })
    }

    /// Implements `MPI_Type_indexed` and `MPI_Type_create_hindexed`.
    pub fn type_indexed(&mut self, unit: Unit, arguments: [i32; 5]) -> MpiResult {
        let [count, lengths_ptr, offsets_ptr, old_type, new_ptr] = arguments;
        let lengths = self.memory.read_list(lengths_ptr, count)?;
        self.derive_indexed(unit, &lengths, offsets_ptr, old_type, new_ptr)
    }

    /// Implements `MPI_Type_create_indexed_block` and `MPI_Type_create_hindexed_block`.
    pub fn type_indexed_block(&mut self, unit: Unit, arguments: [i32; 5]) -> MpiResult {
        let [count, length, offsets_ptr, old_type, new_ptr] = arguments;
        // Reading the offsets checks `count` before it decides the size of an allocation.
        let count = self.memory.read_list(offsets_ptr, count)?.len();
        let lengths = vec![length; count];
        self.derive_indexed(unit, &lengths, offsets_ptr, old_type, new_ptr)
    }

    /// Derives a type that has a block for each of `lengths`, at the offsets that the guest lists.
    fn derive_indexed(
        &mut self,
        unit: Unit,
        lengths: &[c_int],
        offsets_ptr: i32,
        old_type: i32,
        new_ptr: i32,
    ) -> MpiResult {
        let count = lengths.len() as c_int;
        let old = *self.datatypes.get(old_type)?;
        let offsets: Vec<_> = self
            .memory
            .read_list(offsets_ptr, count)?
            .into_iter()
            .map(|offset| unit.to_bytes(offset, &old) as isize)
            .collect();
        let parts = lengths
            .iter()
            .zip(&offsets)
            .map(|(&length, &offset)| old.layout.block(length, offset as i64));
        let layout = Layout::of_parts(parts)?;

        self.derive_type(&[old], 1, layout, new_ptr, |library, new| {
            (library.Type_create_hindexed)(count, lengths.as_ptr(), offsets.as_ptr(), old.raw, new)
        })
    }

    /// Implements `MPI_Type_create_struct`.
    pub fn type_struct(&mut self, arguments: [i32; 5]) -> MpiResult {
        let [count, lengths_ptr, offsets_ptr, types_ptr, new_ptr] = arguments;
        let lengths = self.memory.read_list(lengths_ptr, count)?;
        let offsets = self.memory.read_list(offsets_ptr, count)?;
        let mut old_types = Vec::new();
        for handle in self.memory.read_list(types_ptr, count)? {
            old_types.push(*self.datatypes.get(handle)?);
        }
        let parts = old_types
            .iter()
            .enumerate()
            .map(|(index, old)| old.layout.block(lengths[index], offsets[index].into()));
        let layout = Layout::of_parts(parts)?;

        let members: Vec<_> = old_types
            .iter()
            .enumerate()
            .map(|(index, old)| Member {
                datatype: *old,
                length: lengths[index],
                offset: offsets[index] as isize,
            })
            .collect();
        self.derive_type(&old_types, 2, layout, new_ptr, |library, new| {
            create_struct(library, &members, new)
        })
    }

    /// Implements `MPI_Type_create_resized`.
    pub fn type_resized(&mut self, arguments: [i32; 4]) -> MpiResult {
        let [old_type, lower_bound, extent, new_ptr] = arguments;
        let old = *self.datatypes.get(old_type)?;
        require!(extent >= 0, Type, "a datatype's extent must be positive");
        self.derive_type(&[old], 1, old.layout, new_ptr, |library, new| {
            (library.Type_create_resized)(old.raw, lower_bound as isize, extent as isize, new)
        })
    }

    /// Implements `MPI_Type_create_subarray`.
    pub fn type_subarray(&mut self, arguments: [i32; 7]) -> MpiResult {
        let [count, sizes, subsizes, starts, order, old_type, new_ptr] = arguments;
        let old = *self.datatypes.get(old_type)?;
        let sizes = self.memory.read_list(sizes, count)?;
        let subsizes = self.memory.read_list(subsizes, count)?;
        let starts = self.memory.read_list(starts, count)?;
        require!(
            count > 0 && (order == ORDER_C || order == ORDER_FORTRAN),
            Argument,
            "a subarray needs at least one dimension, and MPI_ORDER_C or MPI_ORDER_FORTRAN"
        );

        let mut innermost_first: Vec<_> = (0..sizes.len()).collect();
        if order == ORDER_C {
            innermost_first.reverse();
        }
        let mut layout = old.layout;
        for index in innermost_first {
            layout = add_dimension(layout, sizes[index], subsizes[index], starts[index])?;
        }

        self.derive_type(&[old], sizes.len() + 2, layout, new_ptr, |library, new| {
            (library.Type_create_subarray)(
                count,
                sizes.as_ptr(),
                subsizes.as_ptr(),
                starts.as_ptr(),
                order,
                old.raw,
                new,
            )
        })
    }
}

/// Returns the [`Datatype::element`] of a type that is derived from these.
fn common_element(old_types: &[Datatype]) -> Option<Element> {
    let element = old_types.first()?.element?;
    let is_common = old_types.iter().all(|old| old.element == Some(element));
    (is_common && element.family != Family::Pair).then_some(element)
}

/// Returns the layout to record for a new type, whose bounds are the wider of those computed here
/// and those that the library reports.
///
/// Returns `None` if the two differ in size, or if the extent or a bound is out of range.
fn reconcile(expected: Layout, reported: Layout, lower_bound: i64) -> Option<Layout> {
    let mut layout = reported;
    layout.value_count = expected.value_count;
    layout.offset_bits = expected.offset_bits;
    if expected.size == 0 {
        layout.low = 0;
        layout.high = 0;
    } else {
        layout.low = expected.low.min(reported.low);
        layout.high = expected.high.max(reported.high);
    }

    let extent_min = if expected.size > 0 { 1 } else { 0 };
    let is_in_range = |bound| (-BYTES_MAX..=BYTES_MAX).contains(&bound);
    let is_valid = reported.size == expected.size
        && (extent_min..=BYTES_MAX).contains(&reported.extent)
        && is_in_range(lower_bound)
        && is_in_range(layout.low)
        && is_in_range(layout.high);
    if is_valid { Some(layout) } else { None }
}

/// Returns the layout of `subsize` elements from index `start`, in an array of `size` elements.
fn add_dimension(element: Layout, size: c_int, subsize: c_int, start: c_int) -> MpiResult<Layout> {
    require!(
        subsize > 0 && start >= 0 && subsize <= size && start <= size - subsize,
        Argument,
        "the subarray does not fit"
    );
    let extent = element.extent * i64::from(size);
    require!(extent <= BYTES_MAX, Count, "the array is larger than 2 GiB");

    let offset = i64::from(start) * element.extent;
    let layout = Layout::of_parts([element.block(subsize, offset)])?;
    Ok(Layout { extent, ..layout })
}

/// One block of a struct type.
#[derive(Clone, Copy)]
struct Member {
    datatype: Datatype,
    length: c_int,
    offset: isize,
}

/// Creates a struct type, with two corrections to what the library would make.
///
/// Members without data count only for the bounds, since MPICH 4.0 divides by their size. The extent
/// is aligned for a guest's `long double`, and not only for the type that stands in for that.
fn create_struct(library: &Library, members: &[Member], raw: &mut RawHandle) -> ReturnCode {
    let with_data: Vec<_> = members
        .iter()
        .filter(|member| member.length > 0 && member.datatype.layout.size > 0)
        .copied()
        .collect();
    let has_long_double = members.iter().any(|member| member.datatype.has_long_double);
    let code = create_plain_struct(library, members, raw);
    if !code.is_success() || (with_data.len() == members.len() && !has_long_double) {
        return code;
    }

    let mut lower_bound = 0;
    let mut extent = 0;
    _ = (library.Type_get_extent)(*raw, &mut lower_bound, &mut extent);
    _ = (library.Type_free)(raw);
    if has_long_double {
        extent = (extent.max(0) as usize).next_multiple_of(LONG_DOUBLE_BYTES as usize) as isize;
    }

    let mut unbounded = 0;
    let code = create_plain_struct(library, &with_data, &mut unbounded);
    if !code.is_success() {
        return code;
    }
    let code = (library.Type_create_resized)(unbounded, lower_bound, extent, raw);
    _ = (library.Type_free)(&mut unbounded);
    code
}

fn create_plain_struct(library: &Library, members: &[Member], raw: &mut RawHandle) -> ReturnCode {
    let lengths: Vec<_> = members.iter().map(|member| member.length).collect();
    let offsets: Vec<_> = members.iter().map(|member| member.offset).collect();
    let types: Vec<_> = members.iter().map(|member| member.datatype.raw).collect();
    let count = members.len() as c_int;
    (library.Type_create_struct)(
        count,
        lengths.as_ptr(),
        offsets.as_ptr(),
        types.as_ptr(),
        raw,
    )
}
