//! A guest's memory, and the only source of addresses in it for the library.
//!
//! The memory never moves or shrinks, and is not freed once the library is loaded. So what was
//! checked when a request began holds until the runner ends. The library and the guest's other
//! threads may write there at any time. So each value is copied out once and then checked, and no
//! Rust reference into the memory is ever made.

use std::ffi::{c_int, c_void};
use std::ops::Range;

use super::error::{ErrorClass, MpiError, MpiResult, require};
use super::layout::Layout;

/// The guests' `MPI_IN_PLACE`.
pub const IN_PLACE: i32 = -1;
/// What a guest passes in place of a pointer that does not fit in 32 bits.
const UNREACHABLE: i32 = -2;
/// The longest list that is copied, since the copy is outside the guest's limit on memory. This is
/// far more than a step has ranks.
const LIST_ITEMS_MAX: i32 = 1 << 24;

/// The address of a buffer, as the library takes it. A guest's number becomes one only through
/// [`GuestMemory::check_buffer`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(transparent)]
pub struct BufferPtr(*mut u8);

// SAFETY: the value is only an address. What it points to is a guest's memory, which is never freed,
// or a buffer that belongs to the same rank's state as the value.
unsafe impl Send for BufferPtr {}

impl BufferPtr {
    /// The value of an argument that the library ignores on this rank.
    pub const UNUSED: Self = Self(std::ptr::null_mut());
    /// The library's `MPI_IN_PLACE`.
    pub const IN_PLACE: Self = Self(std::ptr::without_provenance_mut(usize::MAX));

    /// Returns the address of a buffer that belongs to the runner.
    pub fn of_host<T>(values: &mut [T]) -> Self {
        Self(values.as_mut_ptr().cast())
    }

    /// Returns the address of a block that is `bytes` further on, and was checked with this buffer.
    pub fn offset(self, bytes: i64) -> Self {
        Self(self.0.wrapping_offset(bytes as isize))
    }

    pub fn as_ptr(self) -> *mut c_void {
        self.0.cast()
    }

    #[cfg(test)]
    pub fn addr(self) -> usize {
        self.0.addr()
    }
}

/// An array of `int`s that is known to lie in the guest's memory.
///
/// A call checks its outputs first, so that it cannot fail to report what has already taken effect.
#[derive(Clone, Copy)]
pub struct GuestInts {
    /// The values are taken as bytes, since they may be misaligned.
    first: *mut [u8; 4],
    count: usize,
}

impl GuestInts {
    /// Returns a value. The read is volatile, so the compiler cannot repeat it after a check.
    pub fn get(self, index: usize) -> c_int {
        assert!(index < self.count);
        // SAFETY: `GuestMemory::ints` found all `count` values in the guest's memory, which stays
        // readable, and `index` is below `count`.
        c_int::from_ne_bytes(unsafe { self.first.add(index).read_volatile() })
    }

    pub fn set(self, index: usize, value: c_int) {
        assert!(index < self.count);
        // SAFETY: `GuestMemory::ints` found all `count` values in the guest's memory, which stays
        // writable, and `index` is below `count`.
        unsafe { self.first.add(index).write_volatile(value.to_ne_bytes()) }
    }

    /// Returns the first value, for an argument that points to a single `int`.
    pub fn read(self) -> c_int {
        self.get(0)
    }

    /// Sets the first value, for an argument that points to a single `int`.
    pub fn write(self, value: c_int) {
        self.set(0, value);
    }

    /// Copies in as many of the values as fit.
    pub fn copy_from(self, values: &[c_int]) {
        for (index, value) in values.iter().take(self.count).enumerate() {
            self.set(index, *value);
        }
    }
}

/// A guest's linear memory, at the size that it had at one moment.
#[derive(Clone, Copy)]
pub struct GuestMemory {
    base: *mut u8,
    bytes: usize,
    /// The lowest valid address. Whatever is below it counts as a null pointer.
    lowest: usize,
}

// SAFETY: the value is part of a store's data, and points to that store's memory. So the two always
// move to another thread together.
unsafe impl Send for GuestMemory {}

impl GuestMemory {
    /// # Safety
    ///
    /// The `bytes` bytes from `base` must stay readable and writable for as long as anything made
    /// from the result is used.
    pub unsafe fn new(base: *mut u8, bytes: usize) -> Self {
        Self {
            base,
            bytes,
            lowest: 1,
        }
    }

    /// Marks the first `bytes` bytes as the null page, which no call may read or write.
    pub fn with_null_page(self, bytes: usize) -> Self {
        Self {
            lowest: bytes.max(1),
            ..self
        }
    }

    /// Fails unless the bytes at these offsets from `address` lie in the memory. `subject` names
    /// them in the error.
    fn check_span(
        self,
        address: i32,
        span: Range<i128>,
        class: ErrorClass,
        subject: impl FnOnce() -> String,
    ) -> MpiResult {
        let origin = i128::from(address as u32);
        let start = origin + span.start;
        let end = origin + span.end;
        let lowest = self.lowest as i128;

        let message = if address == UNREACHABLE {
            format!(
                "the pointer to {} is outside the program's memory",
                subject()
            )
        } else if start < lowest && end > 0 {
            format!("a null pointer is given for {}", subject())
        } else if start < lowest || end > self.bytes as i128 {
            format!(
                "{} at {address:#x} would reach outside the program's memory",
                subject()
            )
        } else {
            return Ok(());
        };
        Err(MpiError::Invalid(class, message))
    }

    /// Translates a guest's address, without checking it.
    fn pointer(self, address: i32) -> *mut u8 {
        self.base.wrapping_add(address as u32 as usize)
    }

    /// Checks that `count` elements of a buffer, starting with the element at index `first`, lie in
    /// the memory. Returns the address of the buffer itself.
    pub fn check_buffer(
        self,
        address: i32,
        layout: &Layout,
        first: i32,
        count: i32,
    ) -> MpiResult<BufferPtr> {
        if layout.data_bytes(count.into())? > 0 {
            let span = layout.span(first, count);
            self.check_span(address, span, ErrorClass::Buffer, || {
                format!("{count} elements")
            })?;
        }
        Ok(BufferPtr(self.pointer(address)))
    }

    /// Checks that `count` bytes lie in the memory, and returns their address.
    pub fn check_bytes(self, address: i32, count: i32) -> MpiResult<BufferPtr> {
        self.check_buffer(address, &Layout::contiguous(1), 0, count)
    }

    /// Works like [`Self::check_bytes`] for a window, which may be larger than any message.
    pub fn check_region(self, address: i32, bytes: u32) -> MpiResult<BufferPtr> {
        if bytes > 0 {
            self.check_span(address, 0..bytes.into(), ErrorClass::Buffer, || {
                format!("{bytes} bytes")
            })?;
        }
        Ok(BufferPtr(self.pointer(address)))
    }

    /// Checks a pointer to an array of `count` `int`s.
    pub fn ints(self, address: i32, count: i32) -> MpiResult<GuestInts> {
        require!(count >= 0, Count, "the count {count} is negative");
        if count > 0 {
            let bytes = 4 * i128::from(count);
            self.check_span(address, 0..bytes, ErrorClass::Argument, || {
                format!("an argument of {bytes} bytes")
            })?;
        }
        Ok(GuestInts {
            first: self.pointer(address).cast(),
            count: count as usize,
        })
    }

    /// Checks a pointer to a single `int`.
    pub fn int(self, address: i32) -> MpiResult<GuestInts> {
        self.ints(address, 1)
    }

    /// Checks a pointer to a single `int`, and writes the value there.
    pub fn write_int(self, address: i32, value: c_int) -> MpiResult {
        self.int(address)?.write(value);
        Ok(())
    }

    /// Returns a copy of an array of `int`s. Neither the guest nor a receive in flight can change
    /// the copy after it is checked.
    pub fn read_list(self, address: i32, count: i32) -> MpiResult<Vec<c_int>> {
        require!(
            count <= LIST_ITEMS_MAX,
            Count,
            "a list can have {LIST_ITEMS_MAX} items"
        );
        let ints = self.ints(address, count)?;
        Ok((0..ints.count).map(|index| ints.get(index)).collect())
    }

    /// Returns a copy of the string that ends with a zero byte, or of its first `bytes_max` bytes.
    pub fn read_string(self, address: i32, bytes_max: i32) -> MpiResult<String> {
        let mut text = Vec::new();
        for offset in 0..bytes_max {
            let BufferPtr(first) = self.check_bytes(address, offset + 1)?;
            // SAFETY: `check_bytes` found the bytes up to this one in the guest's memory.
            let byte = unsafe { first.add(offset as usize).read_volatile() };
            if byte == 0 {
                break;
            }
            text.push(byte);
        }
        Ok(String::from_utf8_lossy(&text).into_owned())
    }

    /// Writes the text and a zero byte at `address`, and the text's length at `length_ptr`.
    pub fn write_string(self, address: i32, length_ptr: i32, text: &[u8]) -> MpiResult {
        let terminated = [text, b"\0"].concat();
        let BufferPtr(destination) = self.check_bytes(address, terminated.len() as i32)?;
        // SAFETY: `check_bytes` found that many bytes in the guest's memory. `terminated` is on the
        // runner's heap, so the two do not overlap.
        unsafe { destination.copy_from_nonoverlapping(terminated.as_ptr(), terminated.len()) };
        self.write_int(length_ptr, text.len() as c_int)
    }
}
