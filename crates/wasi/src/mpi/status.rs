//! Passes `MPI_Status` values to and from a guest.

use std::ffi::c_int;

use super::datatypes::Family;
use super::error::{MpiResult, require};
use super::library::{STATUS_ERROR, Status, UNDEFINED, out_int};
use super::memory::GuestInts;
use super::rank::RankState;

/// The guests' `MPI_STATUS_IGNORE`. A null pointer is taken for it too.
const STATUS_IGNORE: i32 = 1;
const INTS_PER_STATUS: usize = size_of::<Status>() / size_of::<c_int>();

/// The checked array in which a guest wants its statuses, or nothing if it ignores them.
#[derive(Clone, Copy)]
pub struct StatusOutput(Option<GuestInts>);

impl StatusOutput {
    /// Writes the status at `index` of the array.
    pub fn set(self, index: usize, status: &Status) {
        let Some(ints) = self.0 else {
            return;
        };
        for (field, value) in status.iter().enumerate() {
            ints.set(index * INTS_PER_STATUS + field, *value);
        }
    }

    /// Writes a call's only status, with its error field cleared. The call returns the error, and
    /// the library's code would mean nothing to a guest.
    pub fn write(self, mut status: Status) {
        status[STATUS_ERROR] = 0;
        self.set(0, &status);
    }
}

impl RankState {
    /// Checks a guest's pointer to `count` statuses.
    pub fn status_output(&self, address: i32, count: i32) -> MpiResult<StatusOutput> {
        if address == STATUS_IGNORE || address == 0 {
            return Ok(StatusOutput(None));
        }
        let int_count = count.saturating_mul(INTS_PER_STATUS as i32);
        let ints = self.memory.ints(address, int_count)?;
        Ok(StatusOutput(Some(ints)))
    }

    fn read_status(&self, address: i32) -> MpiResult<Status> {
        let ints = self.memory.ints(address, INTS_PER_STATUS as i32)?;
        Ok(std::array::from_fn(|field| ints.get(field)))
    }

    /// Reads the status of a message, and returns it with the message's size in bytes.
    fn read_message_status(&self, address: i32) -> MpiResult<(Status, i64)> {
        let status = self.read_status(address)?;
        // No message has 2 GiB, so the second word of its count can hold only the cancelled bit.
        let [count_low, count_high_and_cancelled, ..] = status;
        require!(
            count_low >= 0 && (0..=1).contains(&count_high_and_cancelled),
            Argument,
            "the status is not that of a message"
        );
        Ok((status, count_low.into()))
    }

    /// Implements `MPI_Get_count`.
    pub fn get_count(&mut self, [status_ptr, datatype, count_ptr]: [i32; 3]) -> MpiResult {
        let (status, _) = self.read_message_status(status_ptr)?;
        let datatype = self.committed_datatype(datatype)?;
        let count = if datatype.layout.size == 0 {
            0
        } else {
            out_int(|count| (self.library.Get_count)(&status, datatype.raw, count))?
        };
        self.memory.write_int(count_ptr, count)
    }

    /// Implements `MPI_Get_elements`, without the library. That of MPICH 4.0 divides by zero for some
    /// datatypes.
    pub fn get_elements(&mut self, [status_ptr, datatype, count_ptr]: [i32; 3]) -> MpiResult {
        let (_, bytes) = self.read_message_status(status_ptr)?;
        let datatype = self.committed_datatype(datatype)?;
        let count = match datatype.element {
            _ if datatype.layout.size == 0 => 0,
            Some(element) if element.family != Family::Pair => match bytes % element.size {
                0 => (bytes / element.size) as c_int,
                _ => UNDEFINED,
            },
            _ => {
                let layout = &datatype.layout;
                require!(
                    bytes % layout.size == 0,
                    UnsupportedOperation,
                    "turno cannot count the values of a message that ends within a struct of different datatypes"
                );
                (bytes / layout.size * layout.value_count) as c_int
            }
        };
        self.memory.write_int(count_ptr, count)
    }

    /// Implements `MPI_Test_cancelled`.
    pub fn test_cancelled(&mut self, [status_ptr, flag_ptr]: [i32; 2]) -> MpiResult {
        let status = self.read_status(status_ptr)?;
        let flag = out_int(|flag| (self.library.Test_cancelled)(&status, flag))?;
        self.memory.write_int(flag_ptr, flag)
    }
}
