//! The predefined datatypes, as a guest lays them out, and the calls that work on any datatype.
//!
//! A guest's `long double` has 128 bits, unlike the node's. The library can move such values, as
//! complex numbers of the same size, but only the guest can compute on them.

use std::ffi::c_int;

use super::error::{MpiResult, require};
use super::handles::NULL;
use super::layout::Layout;
use super::library::{self, ExtentFn, Library, RawHandle, out_int};
use super::rank::RankState;

/// The library's type that stands in for a guest's `long double`: `MPI_C_DOUBLE_COMPLEX`.
const LONG_DOUBLE_STAND_IN: RawHandle = 0x4c00_1041;
/// The size and the alignment of a guest's `long double`.
pub const LONG_DOUBLE_BYTES: isize = 16;

/// The groups of datatypes that decide which predefined operations apply.
#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    Integer,
    Float,
    Complex,
    Logical,
    Byte,
    /// A value and an index, for `MPI_MINLOC` and `MPI_MAXLOC`.
    Pair,
    Other,
}

/// A predefined datatype, as one-sided calls compute on it.
#[derive(Clone, Copy, PartialEq)]
pub struct Element {
    pub raw: RawHandle,
    pub family: Family,
    pub size: i64,
    pub alignment: i64,
    pub is_long_double: bool,
}

/// A predefined or derived datatype.
#[derive(Clone, Copy)]
pub struct Datatype {
    pub raw: RawHandle,
    pub layout: Layout,
    pub family: Family,
    /// The one predefined datatype that it consists of, if there is only one. A type that is derived
    /// from a pair has none.
    pub element: Option<Element>,
    pub has_long_double: bool,
    pub is_committed: bool,
    /// How deeply it is nested. A predefined type counts as 1.
    pub depth: usize,
}

/// The library's handles for the first datatypes of `mpi.h`, in that order.
const BASIC_TYPES: [(u32, Family); 20] = [
    (0x4c00_0137, Family::Integer), // MPI_INT8_T
    (0x4c00_013b, Family::Integer), // MPI_UINT8_T
    (0x4c00_0238, Family::Integer), // MPI_INT16_T
    (0x4c00_023c, Family::Integer), // MPI_UINT16_T
    (0x4c00_0439, Family::Integer), // MPI_INT32_T
    (0x4c00_043d, Family::Integer), // MPI_UINT32_T
    (0x4c00_083a, Family::Integer), // MPI_INT64_T
    (0x4c00_083e, Family::Integer), // MPI_UINT64_T
    (0x4c00_040a, Family::Float),   // MPI_FLOAT
    (0x4c00_080b, Family::Float),   // MPI_DOUBLE
    (0x4c00_013f, Family::Logical), // MPI_C_BOOL
    (0x4c00_010d, Family::Byte),    // MPI_BYTE
    (0x4c00_010f, Family::Other),   // MPI_PACKED
    (0x4c00_0840, Family::Complex), // MPI_C_FLOAT_COMPLEX
    (0x4c00_1041, Family::Complex), // MPI_C_DOUBLE_COMPLEX
    (0x8c00_0000, Family::Pair),    // MPI_FLOAT_INT
    (0x8c00_0001, Family::Pair),    // MPI_DOUBLE_INT
    (0x8c00_0003, Family::Pair),    // MPI_SHORT_INT
    (0x4c00_0816, Family::Pair),    // MPI_2INT
    (0x4c00_0816, Family::Pair),    // MPI_LONG_INT, where `long` has 32 bits
];
/// For each of the next datatypes of `mpi.h`, from `MPI_CHAR` to `MPI_COUNT`, the index in
/// [`BASIC_TYPES`] of the integer that has its size in a guest whose `long` has 32 bits.
const C_INTEGER_TYPES: [usize; 15] = [0, 0, 1, 2, 3, 4, 5, 4, 5, 6, 7, 4, 4, 6, 6];
/// The library's handles for a guest whose `long` has 64 bits. These follow the datatypes with a
/// `long double`.
const LP64_TYPES: [(u32, Family); 4] = [
    (0x4c00_083a, Family::Integer), // MPI_LONG
    (0x4c00_083e, Family::Integer), // MPI_UNSIGNED_LONG
    (0x4c00_083a, Family::Integer), // MPI_AINT
    (0x8c00_0002, Family::Pair),    // MPI_LONG_INT
];
/// The library's `MPI_2REAL` and `MPI_2DOUBLE_PRECISION`, which come last. A library that is built
/// without Fortran lacks them.
const FORTRAN_PAIRS: [RawHandle; 2] = [0x4c00_0821, 0x4c00_1023];
/// The number of datatypes in `mpi.h`.
pub const PREDEFINED_COUNT: usize = 44;

/// Returns the predefined datatypes, in the order of `mpi.h`.
pub fn predefined(library: &Library) -> MpiResult<Vec<Datatype>> {
    let long_double_complex =
        out_int(|new| (library.Type_contiguous)(2, LONG_DOUBLE_STAND_IN, new))?;
    let long_double_int = create_long_double_int(library)?;

    let mut datatypes = Vec::new();
    let c_integers = C_INTEGER_TYPES.map(|index| BASIC_TYPES[index]);
    for (raw, family) in BASIC_TYPES.into_iter().chain(c_integers) {
        datatypes.push(Datatype::predefined(library, raw as RawHandle, family)?);
    }

    for (mut raw, family) in [
        (LONG_DOUBLE_STAND_IN, Family::Float),
        (long_double_complex, Family::Complex),
        (long_double_int, Family::Pair),
    ] {
        if raw != LONG_DOUBLE_STAND_IN {
            (library.Type_commit)(&mut raw).check()?;
        }
        let mut datatype = Datatype::predefined(library, raw, family)?;
        datatype.has_long_double = true;
        match &mut datatype.element {
            Some(element) if family != Family::Pair => element.is_long_double = true,
            // The library takes this pair for a struct of different types.
            element => *element = None,
        }
        datatypes.push(datatype);
    }

    for (raw, family) in LP64_TYPES {
        datatypes.push(Datatype::predefined(library, raw as RawHandle, family)?);
    }
    for raw in FORTRAN_PAIRS {
        match Datatype::predefined(library, raw, Family::Pair) {
            Ok(datatype) if datatype.layout.size > 0 => datatypes.push(datatype),
            _ => break,
        }
    }
    Ok(datatypes)
}

/// Creates the type for a guest's `MPI_LONG_DOUBLE_INT`, which is padded to twice the size of a
/// `long double`.
fn create_long_double_int(library: &Library) -> MpiResult<RawHandle> {
    let lengths = [1, 1];
    let offsets = [0, LONG_DOUBLE_BYTES];
    let types = [LONG_DOUBLE_STAND_IN, library::INT];
    let mut unpadded = out_int(|new| {
        (library.Type_create_struct)(2, lengths.as_ptr(), offsets.as_ptr(), types.as_ptr(), new)
    })?;

    let extent = 2 * LONG_DOUBLE_BYTES;
    let padded = out_int(|new| (library.Type_create_resized)(unpadded, 0, extent, new))?;
    (library.Type_free)(&mut unpadded).check()?;
    Ok(padded)
}

impl Datatype {
    fn predefined(library: &Library, raw: RawHandle, family: Family) -> MpiResult<Self> {
        let mut layout = library_layout(library, raw)?;
        if family == Family::Pair {
            layout.value_count = 2;
        }
        let alignment = match family {
            Family::Complex | Family::Pair => layout.extent / 2,
            _ => layout.extent,
        };
        Ok(Self {
            raw,
            layout,
            family,
            element: Some(Element {
                raw,
                family,
                size: layout.size,
                alignment,
                is_long_double: false,
            }),
            has_long_double: false,
            is_committed: true,
            depth: 1,
        })
    }
}

/// Returns the lower bound and the extent that one of the library's functions gives for a type.
pub fn query_extent(function: ExtentFn, raw: RawHandle) -> MpiResult<(i64, i64)> {
    let mut lower_bound = 0;
    let mut extent = 0;
    function(raw, &mut lower_bound, &mut extent).check()?;
    Ok((lower_bound as i64, extent as i64))
}

/// Returns a type's layout as the library reports it.
pub fn library_layout(library: &Library, raw: RawHandle) -> MpiResult<Layout> {
    let (_, extent) = query_extent(library.Type_get_extent, raw)?;
    let (low, true_extent) = query_extent(library.Type_get_true_extent, raw)?;
    let size = out_int(|size| (library.Type_size)(raw, size))?;
    Ok(Layout {
        size: size.into(),
        extent,
        low,
        high: low.saturating_add(true_extent),
        value_count: 1,
        offset_bits: 0,
    })
}

impl RankState {
    /// Looks up a datatype that is to be used for communication.
    pub fn committed_datatype(&self, handle: i32) -> MpiResult<&Datatype> {
        let datatype = self.datatypes.get(handle)?;
        require!(
            datatype.is_committed,
            Type,
            "the datatype needs MPI_Type_commit first"
        );
        Ok(datatype)
    }

    /// Frees the types that [`predefined`] has created, or the library would blame the program for
    /// a leak.
    pub fn free_long_double_types(&self) -> MpiResult {
        for datatype in self.datatypes.predefined() {
            let mut raw = datatype.raw;
            if datatype.has_long_double && raw != LONG_DOUBLE_STAND_IN {
                (self.library.Type_free)(&mut raw).check()?;
            }
        }
        Ok(())
    }

    /// Implements `MPI_Type_commit`.
    pub fn type_commit(&mut self, [datatype_ptr]: [i32; 1]) -> MpiResult {
        let handle = self.memory.int(datatype_ptr)?.read();
        self.commit(handle)
    }

    /// Commits a datatype, unless it is committed already.
    pub fn commit(&mut self, handle: i32) -> MpiResult {
        let datatype = self.datatypes.get_mut(handle)?;
        if !datatype.is_committed {
            (self.library.Type_commit)(&mut datatype.raw).check()?;
            datatype.is_committed = true;
        }
        Ok(())
    }

    /// Implements `MPI_Type_free`. The library keeps the type while a request or another type uses
    /// it.
    pub fn type_free(&mut self, [datatype_ptr]: [i32; 1]) -> MpiResult {
        let variable = self.memory.int(datatype_ptr)?;
        let datatype = self.datatypes.remove(variable.read())?;
        variable.write(NULL);
        self.collective_queue
            .free_when_unused(datatype.raw, self.library.Type_free)
            .check()
    }

    /// Implements `MPI_Type_size`.
    pub fn type_size(&mut self, [datatype, size_ptr]: [i32; 2]) -> MpiResult {
        let size = self.datatypes.get(datatype)?.layout.size;
        self.memory.write_int(size_ptr, size as c_int)
    }

    /// Implements `MPI_Type_get_extent` and `MPI_Type_get_true_extent`. `select` chooses the
    /// library's function.
    pub fn type_extent(
        &mut self,
        select: fn(&Library) -> ExtentFn,
        [datatype, lower_bound_ptr, extent_ptr]: [i32; 3],
    ) -> MpiResult {
        let raw = self.datatypes.get(datatype)?.raw;
        let (lower_bound, extent) = query_extent(select(self.library), raw)?;
        self.memory
            .write_int(lower_bound_ptr, lower_bound as c_int)?;
        self.memory.write_int(extent_ptr, extent as c_int)
    }
}
