//! Computes which bytes a datatype touches.
//!
//! The arithmetic is in 128 bits, where no numbers from a guest can overflow.

use std::ops::Range;

use super::error::{MpiResult, require};

/// The limit on a message, on all of a collective's data, and on how far a datatype reaches.
/// Libraries count these in an `int`.
pub const BYTES_MAX: i64 = i32::MAX as i64;

/// The size and bounds of one element of a datatype.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Layout {
    /// The bytes of data in one element.
    pub size: i64,
    /// The distance from one element to the next. It is never negative.
    pub extent: i64,
    /// The data of an element at address 0 lies in `low..high`.
    pub low: i64,
    pub high: i64,
    /// How many values of predefined datatypes an element has. A pair has two.
    pub value_count: i64,
    /// The bitwise OR of the offsets and strides within an element. Its lowest bit that is set says
    /// how well the data is aligned.
    pub offset_bits: i64,
}

/// One part of a derived datatype: `count` blocks of `length` elements each. The first block is at
/// the byte `offset`, and each starts `stride` bytes after the one before.
#[derive(Clone, Copy, Debug)]
pub struct StridedBlocks {
    pub element: Layout,
    pub length: i32,
    pub offset: i64,
    pub count: i32,
    pub stride: i64,
}

impl Layout {
    /// Returns the layout of an element of `size` bytes without gaps.
    pub const fn contiguous(size: i64) -> Self {
        Self {
            size,
            extent: size,
            low: 0,
            high: size,
            value_count: 1,
            offset_bits: 0,
        }
    }

    /// Returns the size and bounds of a type that consists of these parts. The extent is left at
    /// zero, since the library decides it.
    pub fn of_parts(parts: impl IntoIterator<Item = StridedBlocks>) -> MpiResult<Self> {
        let mut size = 0;
        let mut value_count = 0;
        let mut offset_bits = 0;
        let mut bounds: Option<Range<i128>> = None;
        for part in parts {
            require!(
                part.length >= 0 && part.count >= 0,
                Count,
                "a count or a block's length is negative"
            );
            let elements = i128::from(part.length) * i128::from(part.count);
            let Range { start, end } = part.bounds();
            size += elements * i128::from(part.element.size);

            let amounts = [elements, size, -start, end, end - start];
            require!(
                amounts.iter().all(|amount| *amount <= BYTES_MAX.into()),
                Count,
                "the datatype would span more than 2 GiB"
            );
            if elements > 0 && part.element.size > 0 {
                value_count += elements as i64 * part.element.value_count;
                offset_bits |= part.offset_bits();
                bounds = Some(match bounds {
                    Some(bounds) => bounds.start.min(start)..bounds.end.max(end),
                    None => start..end,
                });
            }
        }

        let bounds = bounds.unwrap_or(0..0);
        Ok(Self {
            size: size as i64,
            extent: 0,
            low: bounds.start as i64,
            high: bounds.end as i64,
            value_count,
            offset_bits,
        })
    }

    /// Returns one block of `length` such elements, at the byte `offset`.
    pub fn block(self, length: i32, offset: i64) -> StridedBlocks {
        StridedBlocks {
            element: self,
            length,
            offset,
            count: 1,
            stride: 0,
        }
    }

    /// Returns the bytes of data in `count` elements. Fails if one call cannot move that many.
    pub fn data_bytes(&self, count: i64) -> MpiResult<i64> {
        require!(count >= 0, Count, "the count {count} is negative");
        require!(
            count <= BYTES_MAX && count * self.size <= BYTES_MAX,
            Count,
            "{count} elements of {} bytes are more than the 2 GiB that one call can move",
            self.size
        );
        Ok(count * self.size)
    }

    /// Returns the offsets from a buffer's address that the library may touch for `count` elements,
    /// starting with the element at index `first`.
    ///
    /// A library may take a type whose parts overlap for a contiguous one, so the range is never
    /// shorter than the elements' data.
    pub fn span(&self, first: i32, count: i32) -> Range<i128> {
        let count = i128::from(count);
        let extent = i128::from(self.extent);
        let origin = i128::from(first) * extent;

        let start = origin + i128::from(self.low);
        let end_of_last_element = origin + (count - 1) * extent + i128::from(self.high);
        let end_if_contiguous = start + count * i128::from(self.size);
        start..end_of_last_element.max(end_if_contiguous)
    }
}

impl StridedBlocks {
    /// Returns what these blocks add to [`Layout::offset_bits`].
    fn offset_bits(&self) -> i64 {
        let block_stride = if self.count > 1 { self.stride } else { 0 };
        let element_stride = if self.length > 1 {
            self.element.extent
        } else {
            0
        };
        self.offset | block_stride | element_stride | self.element.offset_bits
    }

    /// Returns the offsets between which the data of all the blocks lies.
    fn bounds(&self) -> Range<i128> {
        let offset = i128::from(self.offset);
        // This is negative if the stride is.
        let to_last_block = i128::from(self.stride) * i128::from((self.count - 1).max(0));
        let to_last_element =
            i128::from((self.length - 1).max(0)) * i128::from(self.element.extent);

        let start = offset + to_last_block.min(0) + i128::from(self.element.low);
        let end = offset + to_last_block.max(0) + to_last_element + i128::from(self.element.high);
        start..end
    }
}
