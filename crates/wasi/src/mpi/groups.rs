//! Groups of ranks, and the communicators that are made from them.

use std::ffi::c_int;

use super::collective_check::{Collective, CommonArgs};
use super::communicators::Comm;
use super::error::{MpiError, MpiResult, ReturnCode, require};
use super::handles::{HandleKind, NULL};
use super::library::{
    BinaryFn, GROUP_EMPTY, Library, PROC_NULL, QueryFn, RawHandle, SubsetFn, UNDEFINED, out_int,
};
use super::rank::RankState;

/// The guests' `MPI_GROUP_EMPTY`.
const EMPTY: i32 = HandleKind::Group.handle(0);

struct Group {
    raw: RawHandle,
    size: c_int,
}

impl RankState {
    /// Looks up a group, and asks the library for its size.
    fn group(&self, handle: i32) -> MpiResult<Group> {
        let raw = *self.groups.get(handle)?;
        let size = out_int(|size| (self.library.Group_size)(raw, size))?;
        Ok(Group { raw, size })
    }

    /// Lets `create` make a group in the library, and gives the guest its handle.
    pub fn derive_group(
        &mut self,
        new_ptr: i32,
        create: impl FnOnce(&Library, &mut RawHandle) -> ReturnCode,
    ) -> MpiResult {
        self.groups.check_capacity()?;
        let new_out = self.memory.int(new_ptr)?;

        let raw = out_int(|new| create(self.library, new))?;
        let handle = if raw == GROUP_EMPTY {
            EMPTY
        } else {
            self.groups.add(raw)
        };
        new_out.write(handle);
        Ok(())
    }

    /// Returns the rank in the group `to` of each of `ranks` in the group `from`.
    fn translate(&self, from: RawHandle, ranks: &[c_int], to: RawHandle) -> MpiResult<Vec<c_int>> {
        let mut translated = vec![UNDEFINED; ranks.len()];
        (self.library.Group_translate_ranks)(
            from,
            ranks.len() as c_int,
            ranks.as_ptr(),
            to,
            translated.as_mut_ptr(),
        )
        .check()?;
        Ok(translated)
    }

    /// Returns the rank in `comm` of each member of the group. Fails if one is not in `comm`.
    pub fn member_ranks(&self, comm: &Comm, group: i32) -> MpiResult<Vec<c_int>> {
        let group = self.group(group)?;
        let mut comm_group = out_int(|new| (self.library.Comm_group)(comm.raw, new))?;
        let group_ranks: Vec<_> = (0..group.size).collect();
        let translated = self.translate(group.raw, &group_ranks, comm_group);
        // The temporary group is freed even if the translation has failed.
        (self.library.Group_free)(&mut comm_group).check()?;

        let members = translated?;
        require!(
            !members.contains(&UNDEFINED),
            Group,
            "the group has ranks that the communicator lacks"
        );
        Ok(members)
    }

    /// Implements `MPI_Comm_group`.
    pub fn comm_group(&mut self, [comm, new_ptr]: [i32; 2]) -> MpiResult {
        let comm = self.select_comm(comm)?;
        self.derive_group(new_ptr, |library, new| (library.Comm_group)(comm.raw, new))
    }

    /// Implements `MPI_Group_size` and `MPI_Group_rank`. `select` chooses the library's function.
    pub fn group_query(
        &mut self,
        select: fn(&Library) -> QueryFn,
        [group, value_ptr]: [i32; 2],
    ) -> MpiResult {
        let raw = *self.groups.get(group)?;
        let value = out_int(|value| select(self.library)(raw, value))?;
        self.memory.write_int(value_ptr, value)
    }

    /// Implements `MPI_Group_compare`.
    pub fn group_compare(&mut self, [first, second, result_ptr]: [i32; 3]) -> MpiResult {
        let first = *self.groups.get(first)?;
        let second = *self.groups.get(second)?;
        let result = out_int(|result| (self.library.Group_compare)(first, second, result))?;
        self.memory.write_int(result_ptr, result)
    }

    /// Implements the union, intersection and difference of two groups. `select` chooses the
    /// library's function.
    pub fn group_combine(
        &mut self,
        select: fn(&Library) -> BinaryFn,
        [first, second, new_ptr]: [i32; 3],
    ) -> MpiResult {
        let first = *self.groups.get(first)?;
        let second = *self.groups.get(second)?;
        self.derive_group(new_ptr, |library, new| select(library)(first, second, new))
    }

    /// Implements `MPI_Group_incl` and `MPI_Group_excl`. `select` chooses the library's function.
    pub fn group_subset(
        &mut self,
        select: fn(&Library) -> SubsetFn,
        [group, count, ranks_ptr, new_ptr]: [i32; 4],
    ) -> MpiResult {
        let group = self.group(group)?;
        let ranks = self.memory.read_list(ranks_ptr, count)?;
        let mut is_listed = vec![false; group.size as usize];
        for &rank in &ranks {
            require!(
                (0..group.size).contains(&rank) && !is_listed[rank as usize],
                Rank,
                "the rank {rank} is not in the group, or is listed twice"
            );
            is_listed[rank as usize] = true;
        }

        self.derive_group(new_ptr, |library, new| {
            select(library)(group.raw, count, ranks.as_ptr(), new)
        })
    }

    /// Implements `MPI_Group_translate_ranks`.
    pub fn group_translate_ranks(&mut self, arguments: [i32; 5]) -> MpiResult {
        let [from, count, ranks_ptr, to, translated_ptr] = arguments;
        let from = self.group(from)?;
        let to = self.group(to)?;
        let ranks = self.memory.read_list(ranks_ptr, count)?;
        let valid_ranks = PROC_NULL..from.size;
        require!(
            ranks.iter().all(|rank| valid_ranks.contains(rank)),
            Rank,
            "a rank is not in the group"
        );
        let translated_out = self.memory.ints(translated_ptr, count)?;

        let translated = self.translate(from.raw, &ranks, to.raw)?;
        translated_out.copy_from(&translated);
        Ok(())
    }

    /// Implements `MPI_Group_free`.
    pub fn group_free(&mut self, [group_ptr]: [i32; 1]) -> MpiResult {
        let variable = self.memory.int(group_ptr)?;
        let handle = variable.read();
        if handle != EMPTY {
            let mut raw = self.groups.remove(handle)?;
            (self.library.Group_free)(&mut raw).check()?;
        }
        variable.write(NULL);
        Ok(())
    }

    /// Implements `MPI_Comm_create`.
    ///
    /// This is done as a split, which gives all members the same communicator even if they name
    /// different groups.
    pub fn comm_create(&mut self, [comm, group, new_ptr]: [i32; 3]) -> MpiResult {
        let comm = self.select_comm(comm)?;
        let members = self.member_ranks(&comm, group)?;
        let (colour, key) = match members.iter().position(|rank| *rank == comm.rank) {
            Some(index) => (members[0], index as c_int),
            None => (UNDEFINED, 0),
        };
        self.derive_comm(&comm, Collective::Create, &[], new_ptr, |library, new| {
            (library.Comm_split)(comm.raw, colour, key, new)
        })
    }

    /// Implements `MPI_Comm_create_group`.
    ///
    /// Only the members take part, so they can compare their groups only afterwards, in the new
    /// communicator.
    pub fn comm_create_group(&mut self, [comm, group, tag, new_ptr]: [i32; 4]) -> MpiResult {
        let comm = self.select_comm(comm)?;
        let new_out = self.new_comm_output(new_ptr)?;
        let members = self.member_ranks(&comm, group)?;
        let raw_group = *self.groups.get(group)?;
        self.check_tag(tag)?;
        if !members.contains(&comm.rank) {
            new_out.write(NULL);
            return Ok(());
        }

        let handle = self.add_comm(&comm, |library, new| {
            (library.Comm_create_group)(comm.raw, raw_group, tag, new)
        })?;
        let new_comm = *self.comms.get(handle)?;
        let common = CommonArgs::of_list(&members);
        let agreement = self.check_ranks_agree(&new_comm, Collective::CreateGroup, common);
        if agreement.is_err() {
            return Err(MpiError::Fatal(wasmtime::Error::msg(
                "MPI_Comm_create_group: the ranks name different groups",
            )));
        }
        new_out.write(handle);
        Ok(())
    }
}
