//! Makes sure that all ranks are in the same collective, with the same sizes, before any begins it.
//!
//! The library takes that on trust. If it is false, the library's internal buffers stay partly
//! unwritten, and their earlier content would reach a guest.

use std::ffi::c_int;

use super::communicators::Comm;
use super::error::{ErrorClass, MpiError, MpiResult};
use super::library::{INT, Library, OP_BAND, REQUEST_NULL, RawHandle, Status};
use super::memory::BufferPtr;
use super::nonblocking::{CollectiveCall, Mode};
use super::rank::RankState;

/// The calls in which all the ranks of a communicator take part.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Collective {
    Barrier,
    Bcast,
    Gather,
    Gatherv,
    Scatter,
    Scatterv,
    Allgather,
    Allgatherv,
    Alltoall,
    Alltoallv,
    Alltoallw,
    Reduce,
    Allreduce,
    Scan,
    Exscan,
    ReduceScatter,
    ReduceScatterBlock,
    Dup,
    Split,
    SplitType,
    Create,
    CreateGroup,
    CartCreate,
    CartSub,
    WinCreate,
    WinAllocateShared,
    WinFence,
    WinFree,
    Finalize,
}

impl Collective {
    /// Returns the name of the call's non-blocking form.
    pub fn nonblocking_name(self) -> String {
        match self {
            Self::Dup => "MPI_Comm_idup".to_owned(),
            Self::ReduceScatter => "MPI_Ireduce_scatter".to_owned(),
            Self::ReduceScatterBlock => "MPI_Ireduce_scatter_block".to_owned(),
            _ => format!("MPI_I{}", format!("{self:?}").to_lowercase()),
        }
    }
}

/// The arguments of a collective that must be the same on all ranks. Those that a call does not
/// have keep their defaults.
#[derive(Clone, Copy, Default)]
pub struct CommonArgs<'a> {
    pub root: c_int,
    pub bytes: i64,
    pub count: c_int,
    pub operation: c_int,
    /// Set only for a call in which MPI wants `MPI_IN_PLACE` on all ranks or on none, and the
    /// library then uses another algorithm.
    pub in_place: bool,
    /// The counts, dimensions or members that the call lists.
    pub list: &'a [c_int],
}

impl<'a> CommonArgs<'a> {
    /// Returns the arguments of a call in which only a list must be the same.
    pub fn of_list(list: &'a [c_int]) -> Self {
        Self {
            list,
            ..Self::default()
        }
    }
}

const COMPARED_VALUES: usize = 8;
/// What to say if the ranks differ, for each of the values that they compare.
const DISAGREEMENTS: [&str; COMPARED_VALUES] = [
    "are in different collective calls",
    "mix the blocking and the non-blocking form of a collective",
    "name different roots",
    "give different amounts of data",
    "give different counts",
    "name different operations",
    "differ in using MPI_IN_PLACE",
    "give lists of different lengths",
];

/// The comparison of a collective's common arguments between the ranks, which all get the same result.
///
/// Each value and its complement are combined across the ranks with a bitwise AND. The two results
/// are still complements only if all ranks had the same value. The first round compares the single
/// values. The second compares the list, which is then known to be equally long everywhere.
pub struct Agreement {
    comm: RawHandle,
    /// The values of the current round, each followed by its complement. It is empty after the last.
    pairs: Vec<c_int>,
    /// The same for the list, until its round has come.
    list_pairs: Option<Vec<c_int>>,
    /// The library's request for the current round, once that has started.
    request: RawHandle,
}

impl Agreement {
    pub fn new(call: CollectiveCall) -> Self {
        let args = call.common;
        let values: [c_int; COMPARED_VALUES] = [
            call.kind as c_int,
            matches!(call.mode, Mode::WithRequest(_)).into(),
            args.root,
            args.bytes as c_int,
            args.count,
            args.operation,
            args.in_place.into(),
            args.list.len() as c_int,
        ];
        let with_complements =
            |values: &[c_int]| values.iter().flat_map(|&value| [value, !value]).collect();
        Self {
            comm: call.comm.raw,
            pairs: if call.comm.size > 1 {
                with_complements(&values)
            } else {
                Vec::new()
            },
            list_pairs: Some(with_complements(args.list)),
            request: REQUEST_NULL,
        }
    }

    /// Goes on without waiting. Returns whether the ranks agree by now, and fails if they differ.
    pub fn test(&mut self, library: &Library) -> MpiResult<bool> {
        while !self.pairs.is_empty() {
            if self.request == REQUEST_NULL {
                let count = self.pairs.len() as c_int;
                let pairs = BufferPtr::of_host(&mut self.pairs);
                (library.Iallreduce)(
                    BufferPtr::IN_PLACE,
                    pairs,
                    count,
                    INT,
                    OP_BAND,
                    self.comm,
                    &mut self.request,
                )
                .check_collective()?;
            }
            let mut flag = 0;
            (library.Test)(&mut self.request, &mut flag, &mut Status::default())
                .check_collective()?;
            if flag == 0 {
                return Ok(false);
            }
            self.finish_round()?;
        }
        Ok(true)
    }

    fn finish_round(&mut self) -> MpiResult {
        let list_pairs = self.list_pairs.take();
        if let Some(index) = self.pairs.chunks(2).position(|pair| pair[0] != !pair[1]) {
            let disagreement = match list_pairs {
                Some(_) => DISAGREEMENTS[index],
                None => "give different lists of counts, dimensions or members",
            };
            return Err(MpiError::Invalid(
                ErrorClass::NotSame,
                format!("the ranks {disagreement}"),
            ));
        }
        self.pairs = list_pairs.unwrap_or_default();
        Ok(())
    }
}

impl Drop for Agreement {
    fn drop(&mut self) {
        // An error is ending the guest, and the library may still write the result of this round.
        if self.request != REQUEST_NULL {
            std::mem::forget(std::mem::take(&mut self.pairs));
        }
    }
}

impl RankState {
    /// Fails unless all the ranks are in the same blocking call, with the same common arguments.
    ///
    /// No rank returns before all have arrived. The non-blocking collectives go on meanwhile, since
    /// another rank may wait for one of them before it comes here.
    pub fn check_ranks_agree(
        &mut self,
        comm: &Comm,
        kind: Collective,
        common: CommonArgs,
    ) -> MpiResult {
        while self.collective_queue.is_comparing_on(comm) {
            self.advance_collectives(None)?;
        }
        let mut agreement = Agreement::new(CollectiveCall {
            mode: Mode::Plain,
            comm: *comm,
            kind,
            common,
        });
        while !agreement.test(self.library)? {
            if !self.collective_queue.is_empty() {
                self.advance_collectives(None)?;
            }
        }
        Ok(())
    }
}
