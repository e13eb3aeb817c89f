//! The tables of a guest's handles.
//!
//! A guest never sees the library's handles, so it can name only what it was given. From its high
//! bits to its low ones, a handle holds a kind, a generation and the index of a slot. The
//! generation catches the use of a handle that was freed.

use super::error::{ErrorClass, MpiError, MpiResult, require};

/// The most handles of one kind that a rank can have at once, apart from the predefined ones.
pub const HANDLES_MAX: usize = 100_000;
/// The null handle of every kind.
pub const NULL: i32 = 0;

const INDEX_BITS: u32 = 17;
const KIND_SHIFT: u32 = 28;
const INDEX_MASK: i32 = (1 << INDEX_BITS) - 1;
const GENERATION_MASK: i32 = (1 << KIND_SHIFT) - 1 - INDEX_MASK;

/// The kinds of object that a handle can name, numbered as in the guests' `mpi.h`.
#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum HandleKind {
    Communicator = 1,
    Datatype,
    Operation,
    Group,
    Request,
    /// The number before this one is that of error handlers, which have no table here.
    Window = 7,
}

impl HandleKind {
    /// Returns the first handle of the slot at `index`. The predefined objects take the first
    /// slots, in the order of `mpi.h`.
    pub const fn handle(self, index: usize) -> i32 {
        ((self as i32) << KIND_SHIFT) | index as i32
    }

    fn error_class(self) -> ErrorClass {
        match self {
            Self::Communicator => ErrorClass::Comm,
            Self::Datatype => ErrorClass::Type,
            Self::Operation => ErrorClass::Op,
            Self::Group => ErrorClass::Group,
            Self::Request => ErrorClass::Request,
            Self::Window => ErrorClass::Win,
        }
    }

    #[cold]
    fn unknown_handle(self, handle: i32) -> MpiError {
        let message = match handle {
            NULL => format!("the {self} is null"),
            _ => format!("{handle:#x} is not a valid {self}; it may have been freed"),
        };
        MpiError::Invalid(self.error_class(), message)
    }
}

/// The objects of one kind that a guest can name.
pub struct HandleTable<T> {
    kind: HandleKind,
    slots: Vec<Slot<T>>,
    /// The indices of the empty slots.
    free: Vec<usize>,
    predefined_count: usize,
}

struct Slot<T> {
    /// The handle of the object in this slot, or of the next one if it is empty.
    handle: i32,
    object: Option<T>,
}

impl<T> HandleTable<T> {
    pub fn new(kind: HandleKind, predefined: impl IntoIterator<Item = T>) -> Self {
        let slots: Vec<_> = predefined
            .into_iter()
            .enumerate()
            .map(|(index, object)| Slot {
                handle: kind.handle(index),
                object: Some(object),
            })
            .collect();
        Self {
            kind,
            predefined_count: slots.len(),
            slots,
            free: Vec::new(),
        }
    }

    /// Keeps the first `count` slots for predefined objects, so that the handle of one that is missing
    /// never names another object.
    pub fn with_predefined_count(mut self, count: usize) -> Self {
        for index in self.slots.len()..count {
            self.slots.push(Slot {
                handle: self.kind.handle(index),
                object: None,
            });
        }
        self.predefined_count = self.slots.len();
        self
    }

    pub fn get(&self, handle: i32) -> MpiResult<&T> {
        if let Some(slot) = self.slots.get(slot_index(handle))
            && slot.handle == handle
            && let Some(object) = &slot.object
        {
            return Ok(object);
        }
        Err(self.kind.unknown_handle(handle))
    }

    pub fn get_mut(&mut self, handle: i32) -> MpiResult<&mut T> {
        if let Some(slot) = self.slots.get_mut(slot_index(handle))
            && slot.handle == handle
            && let Some(object) = &mut slot.object
        {
            return Ok(object);
        }
        Err(self.kind.unknown_handle(handle))
    }

    /// Returns the objects that the table was created with.
    pub fn predefined(&self) -> impl Iterator<Item = &T> {
        self.slots[..self.predefined_count]
            .iter()
            .filter_map(|slot| slot.object.as_ref())
    }

    /// Fails if the table is full. Call this before the library creates the object to be added.
    pub fn check_capacity(&self) -> MpiResult {
        let in_use = self.slots.len() - self.free.len() - self.predefined_count;
        require!(
            in_use < HANDLES_MAX,
            Other,
            "a rank can have {HANDLES_MAX} {}s at once",
            self.kind
        );
        Ok(())
    }

    /// Adds an object and returns its handle. [`Self::check_capacity`] must have succeeded.
    pub fn add(&mut self, object: T) -> i32 {
        if let Some(index) = self.free.pop() {
            let slot = &mut self.slots[index];
            slot.object = Some(object);
            return slot.handle;
        }

        let handle = self.kind.handle(self.slots.len());
        self.slots.push(Slot {
            handle,
            object: Some(object),
        });
        handle
    }

    /// Removes an object that is not predefined, and makes its handle invalid.
    pub fn remove(&mut self, handle: i32) -> MpiResult<T> {
        self.get(handle)?;
        let index = slot_index(handle);
        if index < self.predefined_count {
            let message = format!("a predefined {} cannot be freed", self.kind);
            return Err(MpiError::Invalid(self.kind.error_class(), message));
        }

        let slot = &mut self.slots[index];
        let next_generation = (handle + (1 << INDEX_BITS)) & GENERATION_MASK;
        slot.handle = self.kind.handle(index) | next_generation;
        self.free.push(index);
        Ok(slot.object.take().expect("`get` has found the object"))
    }
}

fn slot_index(handle: i32) -> usize {
    (handle & INDEX_MASK) as usize
}
