//! Defines the functions that a guest can import, each under its name in MPI.
//!
//! The guests' side, in `crates/cc/runtime/mpi`, declares these functions. Modules that are already
//! built import them too, so an import never changes its signature or its meaning.

use wasmtime::{Caller, Linker, Module};

use super::bridge::{self, Handler, HasBridge};
use super::collective_check::Collective;
use super::derived_types::Unit;
use super::error::MpiResult;
use super::nonblocking::Mode;
use super::operations::{GuestCallbacks, GuestHelpers};
use super::rank::RankState;
use super::requests::RequestKind;

/// The module from which guests import MPI.
pub const IMPORT_MODULE: &str = "turno_mpi";

/// Returns whether the module imports any MPI function.
pub fn is_used_by(module: &Module) -> bool {
    module
        .imports()
        .any(|import| import.module() == IMPORT_MODULE)
}

/// Defines all the MPI functions.
pub fn add_to_linker<T: HasBridge>(linker: &mut Linker<T>) -> wasmtime::Result<()> {
    linker.func_wrap(
        IMPORT_MODULE,
        "start",
        |mut caller: Caller<'_, T>, allocate: i32, apply: i32| {
            bridge::init(&mut caller, GuestHelpers { allocate, apply })
        },
    )?;
    linker.func_wrap(IMPORT_MODULE, "finalize", |mut caller: Caller<'_, T>| {
        bridge::finalize(&mut caller)
    })?;
    linker.func_wrap(IMPORT_MODULE, "MPI_Wtime", |mut caller: Caller<'_, T>| {
        caller.data_mut().bridge().wtime()
    })?;

    // A thread that waits in a loop of tests calls this, without the lock on the rank's state.
    linker.func_wrap(IMPORT_MODULE, "yield", std::thread::yield_now)?;

    let calls = &mut Calls(linker);
    calls.add("abort", RankState::abort)?;
    calls.add("raise", RankState::raise)?;
    calls.add("error_target", RankState::error_target)?;
    calls.add_reduction("progress", RankState::progress)?;
    calls.add("MPI_Is_thread_main", RankState::is_thread_main)?;
    calls.add("tag_bound", RankState::tag_bound)?;
    calls.add("MPI_Get_processor_name", RankState::get_processor_name)?;
    calls.add("MPI_Get_library_version", RankState::get_library_version)?;
    calls.add("MPI_Error_string", RankState::error_string)?;

    add_point_to_point(calls)?;
    add_requests(calls)?;
    add_collectives(calls)?;
    add_datatypes(calls)?;
    add_communicators(calls)?;
    add_groups(calls)?;
    add_topologies(calls)?;
    add_windows(calls)?;
    add_one_sided(calls)
}

/// The arguments of a call, as an array.
///
/// Every argument has 32 bits, so one typed function for each number of them serves all calls.
trait Arguments: Sized {
    /// Defines an import that takes this many arguments, and passes them to the handler.
    fn define<T: HasBridge>(
        linker: &mut Linker<T>,
        name: &'static str,
        handler: Handler<Self>,
    ) -> wasmtime::Result<()>;
}

macro_rules! impl_arguments {
    ($($count:literal: $($argument:ident)*;)*) => {$(
        impl Arguments for [i32; $count] {
            fn define<T: HasBridge>(
                linker: &mut Linker<T>,
                name: &'static str,
                handler: Handler<Self>,
            ) -> wasmtime::Result<()> {
                let function = move |mut caller: Caller<'_, T>, $($argument: i32),*| {
                    bridge::dispatch(&mut caller, name, handler, [$($argument),*])
                };
                linker.func_wrap(IMPORT_MODULE, name, function)?;
                Ok(())
            }
        }
    )*};
}

impl_arguments! {
    0: ;
    1: a;
    2: a b;
    3: a b c;
    4: a b c d;
    5: a b c d e;
    6: a b c d e f;
    7: a b c d e f g;
    8: a b c d e f g h;
    9: a b c d e f g h i;
    10: a b c d e f g h i j;
    11: a b c d e f g h i j k;
    12: a b c d e f g h i j k l;
    13: a b c d e f g h i j k l m;
    14: a b c d e f g h i j k l m n;
}

/// Adds calls to a linker.
struct Calls<'a, T: 'static>(&'a mut Linker<T>);

impl<T: HasBridge> Calls<'_, T> {
    fn add<A: Arguments>(
        &mut self,
        name: &'static str,
        method: fn(&mut RankState, A) -> MpiResult,
    ) -> wasmtime::Result<()> {
        A::define(self.0, name, Handler::Plain(method))
    }

    fn add_reduction<A: Arguments>(
        &mut self,
        name: &'static str,
        method: fn(&mut RankState, &mut dyn GuestCallbacks, A) -> MpiResult,
    ) -> wasmtime::Result<()> {
        A::define(self.0, name, Handler::Reduction(method))
    }
}

/// Adds the two forms of a call that has `$count` arguments. The second form has one more, which is
/// the pointer for its request.
macro_rules! add_both_forms {
    ($calls:ident, $plain:literal | $with_request:literal, $count:literal, $method:ident) => {
        $calls.add($plain, |state, args| state.$method(Mode::Plain, args))?;
        $calls.add(
            $with_request,
            |state, [args @ .., request_ptr]: [i32; $count + 1]| {
                state.$method(Mode::WithRequest(request_ptr), args)
            },
        )?;
    };
}

/// Works like [`add_both_forms`] for a reduction. Its method may take the kind of collective too.
macro_rules! add_both_reductions {
    ($calls:ident, $plain:literal | $with_request:literal, $count:literal, $method:ident $(, $kind:expr)?) => {
        $calls.add_reduction($plain, |state, guest, args| {
            state.$method(guest, Mode::Plain, $($kind,)? args)
        })?;
        $calls.add_reduction($with_request, |state, guest, [args @ .., request_ptr]: [i32; $count + 1]| {
            state.$method(guest, Mode::WithRequest(request_ptr), $($kind,)? args)
        })?;
    };
}

fn add_point_to_point<T: HasBridge>(calls: &mut Calls<T>) -> wasmtime::Result<()> {
    calls.add("MPI_Send", |state, args| state.send(|mpi| mpi.Send, args))?;
    calls.add("MPI_Ssend", |state, args| state.send(|mpi| mpi.Ssend, args))?;
    calls.add("MPI_Bsend", |state, args| state.send(|mpi| mpi.Bsend, args))?;
    // A ready send may be a standard one, which is safe if the receive is not ready after all.
    calls.add("MPI_Rsend", |state, args| state.send(|mpi| mpi.Send, args))?;
    calls.add("MPI_Irsend", |state, args| {
        state.new_request(|mpi| mpi.Isend, RequestKind::Send, args)
    })?;
    calls.add("MPI_Isend", |state, args| {
        state.new_request(|mpi| mpi.Isend, RequestKind::Send, args)
    })?;
    calls.add("MPI_Issend", |state, args| {
        state.new_request(|mpi| mpi.Issend, RequestKind::Send, args)
    })?;
    calls.add("MPI_Ibsend", |state, args| {
        state.new_request(|mpi| mpi.Ibsend, RequestKind::Send, args)
    })?;
    calls.add("MPI_Irecv", |state, args| {
        state.new_request(|mpi| mpi.Irecv, RequestKind::Receive, args)
    })?;
    calls.add("MPI_Send_init", |state, args| {
        state.new_request(|mpi| mpi.Send_init, RequestKind::PersistentSend, args)
    })?;
    calls.add("MPI_Ssend_init", |state, args| {
        state.new_request(|mpi| mpi.Ssend_init, RequestKind::PersistentSend, args)
    })?;
    calls.add("MPI_Bsend_init", |state, args| {
        state.new_request(|mpi| mpi.Bsend_init, RequestKind::PersistentSend, args)
    })?;
    calls.add("MPI_Rsend_init", |state, args| {
        state.new_request(|mpi| mpi.Send_init, RequestKind::PersistentSend, args)
    })?;
    calls.add("MPI_Recv_init", |state, args| {
        state.new_request(|mpi| mpi.Recv_init, RequestKind::PersistentReceive, args)
    })?;
    calls.add("MPI_Recv", RankState::recv)?;
    calls.add("MPI_Sendrecv", RankState::sendrecv)?;
    calls.add("MPI_Sendrecv_replace", RankState::sendrecv_replace)?;
    calls.add("MPI_Probe", RankState::probe)?;
    calls.add("MPI_Iprobe", RankState::iprobe)?;
    calls.add("MPI_Get_count", RankState::get_count)?;
    calls.add("MPI_Get_elements", RankState::get_elements)?;
    calls.add("MPI_Test_cancelled", RankState::test_cancelled)?;
    calls.add("MPI_Buffer_attach", RankState::buffer_attach)?;
    calls.add("MPI_Buffer_detach", RankState::buffer_detach)?;
    calls.add("MPI_Pack", RankState::pack)?;
    calls.add("MPI_Unpack", RankState::unpack)?;
    calls.add("MPI_Pack_size", RankState::pack_size)
}

fn add_requests<T: HasBridge>(calls: &mut Calls<T>) -> wasmtime::Result<()> {
    calls.add("MPI_Wait", RankState::wait)?;
    calls.add("MPI_Test", RankState::test)?;
    calls.add("MPI_Waitall", RankState::waitall)?;
    calls.add("MPI_Testall", RankState::testall)?;
    calls.add("MPI_Waitany", RankState::waitany)?;
    calls.add("MPI_Testany", RankState::testany)?;
    calls.add("MPI_Waitsome", |state, args| {
        state.complete_some(|mpi| mpi.Waitsome, args)
    })?;
    calls.add("MPI_Testsome", |state, args| {
        state.complete_some(|mpi| mpi.Testsome, args)
    })?;
    calls.add("MPI_Request_get_status", RankState::request_get_status)?;
    calls.add("MPI_Start", RankState::start)?;
    calls.add("MPI_Startall", RankState::startall)?;
    calls.add("MPI_Cancel", RankState::cancel)?;
    calls.add("MPI_Request_free", RankState::request_free)
}

fn add_collectives<T: HasBridge>(calls: &mut Calls<T>) -> wasmtime::Result<()> {
    use Collective::{Allreduce, Exscan, ReduceScatterBlock, Scan};

    add_both_forms!(calls, "MPI_Barrier" | "MPI_Ibarrier", 1, barrier);
    add_both_forms!(calls, "MPI_Bcast" | "MPI_Ibcast", 5, bcast);
    add_both_forms!(calls, "MPI_Gather" | "MPI_Igather", 8, gather);
    add_both_forms!(calls, "MPI_Gatherv" | "MPI_Igatherv", 9, gatherv);
    add_both_forms!(calls, "MPI_Scatter" | "MPI_Iscatter", 8, scatter);
    add_both_forms!(calls, "MPI_Scatterv" | "MPI_Iscatterv", 9, scatterv);
    add_both_forms!(calls, "MPI_Allgather" | "MPI_Iallgather", 7, allgather);
    add_both_forms!(calls, "MPI_Allgatherv" | "MPI_Iallgatherv", 8, allgatherv);
    add_both_forms!(calls, "MPI_Alltoall" | "MPI_Ialltoall", 7, alltoall);
    add_both_forms!(calls, "MPI_Alltoallv" | "MPI_Ialltoallv", 9, alltoallv);
    add_both_forms!(calls, "MPI_Alltoallw" | "MPI_Ialltoallw", 9, alltoallw);
    add_both_reductions!(calls, "MPI_Reduce" | "MPI_Ireduce", 7, reduce);
    add_both_reductions!(
        calls,
        "MPI_Reduce_scatter" | "MPI_Ireduce_scatter",
        6,
        reduce_scatter
    );
    add_both_reductions!(
        calls,
        "MPI_Allreduce" | "MPI_Iallreduce",
        6,
        reduce_on_all,
        Allreduce
    );
    add_both_reductions!(calls, "MPI_Scan" | "MPI_Iscan", 6, reduce_on_all, Scan);
    add_both_reductions!(
        calls,
        "MPI_Exscan" | "MPI_Iexscan",
        6,
        reduce_on_all,
        Exscan
    );
    add_both_reductions!(
        calls,
        "MPI_Reduce_scatter_block" | "MPI_Ireduce_scatter_block",
        6,
        reduce_on_all,
        ReduceScatterBlock
    );
    calls.add_reduction("MPI_Reduce_local", RankState::reduce_local)?;
    calls.add("MPI_Op_create", RankState::op_create)?;
    calls.add("MPI_Op_commutative", RankState::op_commutative)?;
    calls.add("MPI_Op_free", RankState::op_free)
}

fn add_datatypes<T: HasBridge>(calls: &mut Calls<T>) -> wasmtime::Result<()> {
    calls.add("MPI_Type_contiguous", RankState::type_contiguous)?;
    calls.add("MPI_Type_vector", |state, args| {
        state.type_vector(Unit::Elements, args)
    })?;
    calls.add("MPI_Type_create_hvector", |state, args| {
        state.type_vector(Unit::Bytes, args)
    })?;
    calls.add("MPI_Type_indexed", |state, args| {
        state.type_indexed(Unit::Elements, args)
    })?;
    calls.add("MPI_Type_create_hindexed", |state, args| {
        state.type_indexed(Unit::Bytes, args)
    })?;
    calls.add("MPI_Type_create_indexed_block", |state, args| {
        state.type_indexed_block(Unit::Elements, args)
    })?;
    calls.add("MPI_Type_create_hindexed_block", |state, args| {
        state.type_indexed_block(Unit::Bytes, args)
    })?;
    calls.add("MPI_Type_create_struct", RankState::type_struct)?;
    calls.add("MPI_Type_create_subarray", RankState::type_subarray)?;
    calls.add("MPI_Type_create_resized", RankState::type_resized)?;
    calls.add("MPI_Type_dup", RankState::type_dup)?;
    calls.add("MPI_Type_commit", RankState::type_commit)?;
    calls.add("MPI_Type_free", RankState::type_free)?;
    calls.add("MPI_Type_size", RankState::type_size)?;
    calls.add("MPI_Type_get_extent", |state, args| {
        state.type_extent(|mpi| mpi.Type_get_extent, args)
    })?;
    calls.add("MPI_Type_get_true_extent", |state, args| {
        state.type_extent(|mpi| mpi.Type_get_true_extent, args)
    })
}

fn add_communicators<T: HasBridge>(calls: &mut Calls<T>) -> wasmtime::Result<()> {
    calls.add("MPI_Comm_rank", RankState::comm_rank)?;
    calls.add("MPI_Comm_size", RankState::comm_size)?;
    calls.add("MPI_Comm_compare", RankState::comm_compare)?;
    calls.add("MPI_Comm_dup", RankState::comm_dup)?;
    calls.add("MPI_Comm_idup", RankState::comm_idup)?;
    calls.add("MPI_Comm_split", RankState::comm_split)?;
    calls.add("MPI_Comm_split_type", RankState::comm_split_type)?;
    calls.add("MPI_Comm_create", RankState::comm_create)?;
    calls.add("MPI_Comm_create_group", RankState::comm_create_group)?;
    calls.add("MPI_Comm_free", RankState::comm_free)?;
    calls.add("MPI_Comm_set_errhandler", RankState::comm_set_errhandler)?;
    calls.add("MPI_Comm_get_errhandler", RankState::comm_get_errhandler)
}

fn add_groups<T: HasBridge>(calls: &mut Calls<T>) -> wasmtime::Result<()> {
    calls.add("MPI_Comm_group", RankState::comm_group)?;
    calls.add("MPI_Group_size", |state, args| {
        state.group_query(|mpi| mpi.Group_size, args)
    })?;
    calls.add("MPI_Group_rank", |state, args| {
        state.group_query(|mpi| mpi.Group_rank, args)
    })?;
    calls.add("MPI_Group_incl", |state, args| {
        state.group_subset(|mpi| mpi.Group_incl, args)
    })?;
    calls.add("MPI_Group_excl", |state, args| {
        state.group_subset(|mpi| mpi.Group_excl, args)
    })?;
    calls.add("MPI_Group_union", |state, args| {
        state.group_combine(|mpi| mpi.Group_union, args)
    })?;
    calls.add("MPI_Group_intersection", |state, args| {
        state.group_combine(|mpi| mpi.Group_intersection, args)
    })?;
    calls.add("MPI_Group_difference", |state, args| {
        state.group_combine(|mpi| mpi.Group_difference, args)
    })?;
    calls.add("MPI_Group_compare", RankState::group_compare)?;
    calls.add(
        "MPI_Group_translate_ranks",
        RankState::group_translate_ranks,
    )?;
    calls.add("MPI_Group_free", RankState::group_free)
}

fn add_topologies<T: HasBridge>(calls: &mut Calls<T>) -> wasmtime::Result<()> {
    calls.add("MPI_Dims_create", RankState::dims_create)?;
    calls.add("MPI_Cart_create", RankState::cart_create)?;
    calls.add("MPI_Cart_sub", RankState::cart_sub)?;
    calls.add("MPI_Cart_get", RankState::cart_get)?;
    calls.add("MPI_Cart_coords", RankState::cart_coords)?;
    calls.add("MPI_Cart_rank", RankState::cart_rank)?;
    calls.add("MPI_Cart_shift", RankState::cart_shift)?;
    calls.add("MPI_Cartdim_get", RankState::cartdim_get)?;
    calls.add("MPI_Topo_test", RankState::topo_test)
}

fn add_windows<T: HasBridge>(calls: &mut Calls<T>) -> wasmtime::Result<()> {
    calls.add("MPI_Win_create", RankState::win_create)?;
    calls.add("MPI_Win_allocate_shared", RankState::win_allocate_shared)?;
    calls.add("MPI_Win_get_group", RankState::win_get_group)?;
    calls.add("MPI_Win_set_errhandler", RankState::win_set_errhandler)?;
    calls.add("MPI_Win_get_errhandler", RankState::win_get_errhandler)?;
    calls.add("MPI_Win_fence", RankState::win_fence)?;
    calls.add("MPI_Win_post", RankState::win_post)?;
    calls.add("MPI_Win_start", RankState::win_start)?;
    calls.add("MPI_Win_complete", RankState::win_complete)?;
    calls.add("MPI_Win_wait", RankState::win_wait)?;
    calls.add("MPI_Win_test", RankState::win_test)?;
    calls.add("MPI_Win_lock", RankState::win_lock)?;
    calls.add("MPI_Win_unlock", RankState::win_unlock)?;
    calls.add("MPI_Win_lock_all", RankState::win_lock_all)?;
    calls.add("MPI_Win_unlock_all", RankState::win_unlock_all)?;
    calls.add("MPI_Win_flush", |state, args| {
        state.win_flush(|mpi| mpi.Win_flush, args)
    })?;
    calls.add("MPI_Win_flush_local", |state, args| {
        state.win_flush(|mpi| mpi.Win_flush_local, args)
    })?;
    calls.add("MPI_Win_flush_all", |state, args| {
        state.win_flush_all(|mpi| mpi.Win_flush_all, args)
    })?;
    calls.add("MPI_Win_flush_local_all", |state, args| {
        state.win_flush_all(|mpi| mpi.Win_flush_local_all, args)
    })?;
    calls.add("MPI_Win_sync", RankState::win_sync)?;
    calls.add("MPI_Win_free", RankState::win_free)
}

/// A displacement at the target is two arguments here, since it has 64 bits.
fn add_one_sided<T: HasBridge>(calls: &mut Calls<T>) -> wasmtime::Result<()> {
    add_both_forms!(calls, "MPI_Put" | "MPI_Rput", 9, put);
    add_both_forms!(calls, "MPI_Get" | "MPI_Rget", 9, get);
    add_both_forms!(calls, "MPI_Accumulate" | "MPI_Raccumulate", 10, accumulate);
    add_both_forms!(
        calls,
        "MPI_Get_accumulate" | "MPI_Rget_accumulate",
        13,
        get_accumulate
    );
    calls.add("MPI_Fetch_and_op", RankState::fetch_and_op)?;
    calls.add("MPI_Compare_and_swap", RankState::compare_and_swap)
}
