/* MPI for turno's WASI guests. The runner checks each call and passes it to the site's library. */
#ifndef TURNO_MPI_H
#define TURNO_MPI_H
#pragma clang system_header

#include <stdint.h>

#include "mpi-constants.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef int MPI_Comm, MPI_Datatype, MPI_Op, MPI_Group, MPI_Request, MPI_Errhandler, MPI_Info, MPI_Win, MPI_Message, MPI_Fint;
typedef long MPI_Aint;
#if __SIZEOF_LONG__ == 8
typedef long MPI_Offset, MPI_Count;
#else
typedef long long MPI_Offset, MPI_Count;
#endif
typedef struct MPI_Status {
    int turno_count[2], MPI_SOURCE, MPI_TAG, MPI_ERROR;
} MPI_Status;
typedef MPI_Status MPI_F08_status;
typedef struct turno_file *MPI_File;
typedef struct turno_tool_enum *MPI_T_enum;
typedef struct turno_tool_control *MPI_T_cvar_handle;
typedef struct turno_tool_variable *MPI_T_pvar_handle;
typedef struct turno_tool_session *MPI_T_pvar_session;

typedef void MPI_User_function(void *, void *, int *, MPI_Datatype *);
typedef int MPI_Copy_function(MPI_Comm, int, void *, void *, void *, int *);
typedef int MPI_Delete_function(MPI_Comm, int, void *, void *);
typedef MPI_Copy_function MPI_Comm_copy_attr_function, MPI_Type_copy_attr_function, MPI_Win_copy_attr_function;
typedef MPI_Delete_function MPI_Comm_delete_attr_function, MPI_Type_delete_attr_function, MPI_Win_delete_attr_function;
typedef void MPI_Comm_errhandler_function(MPI_Comm *, int *, ...);
typedef void MPI_Win_errhandler_function(MPI_Win *, int *, ...);
typedef void MPI_File_errhandler_function(MPI_File *, int *, ...);
typedef MPI_Comm_errhandler_function MPI_Comm_errhandler_fn, MPI_Handler_function;
typedef MPI_Win_errhandler_function MPI_Win_errhandler_fn;
typedef MPI_File_errhandler_function MPI_File_errhandler_fn;
typedef int MPI_Grequest_query_function(void *, MPI_Status *);
typedef int MPI_Grequest_free_function(void *);
typedef int MPI_Grequest_cancel_function(void *, int);
typedef int MPI_Datarep_extent_function(MPI_Datatype, MPI_Aint *, void *);
typedef int MPI_Datarep_conversion_function(void *, MPI_Datatype, int, void *, MPI_Offset, void *);

int MPI_Init(int *argc, char ***argv);
int MPI_Init_thread(int *argc, char ***argv, int required, int *provided);
int MPI_Query_thread(int *provided);
int MPI_Is_thread_main(int *flag);
int MPI_Initialized(int *flag);
int MPI_Finalize(void);
int MPI_Finalized(int *flag);
int MPI_Abort(MPI_Comm comm, int code);
int MPI_Get_version(int *version, int *subversion);
double MPI_Wtick(void);
int MPI_Error_class(int code, int *error_class);
int MPI_Errhandler_free(MPI_Errhandler *handler);
int MPI_Get_address(const void *place, MPI_Aint *address);
MPI_Aint MPI_Aint_add(MPI_Aint base, MPI_Aint offset);
MPI_Aint MPI_Aint_diff(MPI_Aint one, MPI_Aint other);
int MPI_Alloc_mem(MPI_Aint bytes, MPI_Info info, void *base);
int MPI_Free_mem(void *base);
int MPI_Type_extent(MPI_Datatype type, MPI_Aint *extent);
int MPI_Pcontrol(int level, ...);

/* MPI-1's names, which old courses still teach. */
#define MPI_Address MPI_Get_address
#define MPI_Attr_delete MPI_Comm_delete_attr
#define MPI_Attr_put MPI_Comm_set_attr
#define MPI_Attr_get MPI_Comm_get_attr
#define MPI_Keyval_create MPI_Comm_create_keyval
#define MPI_Keyval_free MPI_Comm_free_keyval
#define MPI_Errhandler_create MPI_Comm_create_errhandler
#define MPI_Errhandler_get MPI_Comm_get_errhandler
#define MPI_Errhandler_set MPI_Comm_set_errhandler
#define MPI_Type_hindexed MPI_Type_create_hindexed
#define MPI_Type_hvector MPI_Type_create_hvector
#define MPI_Type_struct MPI_Type_create_struct

/* The buffer, count and datatype of what a call reads or writes. */
#define TURNO_DATA const void *, int, MPI_Datatype
#define TURNO_ROOM void *, int, MPI_Datatype
/* The same, with a count and a displacement for each rank. */
#define TURNO_DATA_BLOCKS const void *, const int *, const int *, MPI_Datatype
#define TURNO_ROOM_BLOCKS void *, const int *, const int *, MPI_Datatype
/* A rank and a tag. */
#define TURNO_PEER int, int

double MPI_Wtime(void);
int MPI_Get_processor_name(char *, int *);
int MPI_Get_library_version(char *, int *);
int MPI_Error_string(int, char *, int *);

int MPI_Send(TURNO_DATA, TURNO_PEER, MPI_Comm);
int MPI_Ssend(TURNO_DATA, TURNO_PEER, MPI_Comm);
int MPI_Bsend(TURNO_DATA, TURNO_PEER, MPI_Comm);
int MPI_Rsend(TURNO_DATA, TURNO_PEER, MPI_Comm);
int MPI_Isend(TURNO_DATA, TURNO_PEER, MPI_Comm, MPI_Request *);
int MPI_Issend(TURNO_DATA, TURNO_PEER, MPI_Comm, MPI_Request *);
int MPI_Ibsend(TURNO_DATA, TURNO_PEER, MPI_Comm, MPI_Request *);
int MPI_Irsend(TURNO_DATA, TURNO_PEER, MPI_Comm, MPI_Request *);
int MPI_Send_init(TURNO_DATA, TURNO_PEER, MPI_Comm, MPI_Request *);
int MPI_Ssend_init(TURNO_DATA, TURNO_PEER, MPI_Comm, MPI_Request *);
int MPI_Bsend_init(TURNO_DATA, TURNO_PEER, MPI_Comm, MPI_Request *);
int MPI_Rsend_init(TURNO_DATA, TURNO_PEER, MPI_Comm, MPI_Request *);
int MPI_Recv(TURNO_ROOM, TURNO_PEER, MPI_Comm, MPI_Status *);
int MPI_Irecv(TURNO_ROOM, TURNO_PEER, MPI_Comm, MPI_Request *);
int MPI_Recv_init(TURNO_ROOM, TURNO_PEER, MPI_Comm, MPI_Request *);
int MPI_Sendrecv(TURNO_DATA, TURNO_PEER, TURNO_ROOM, TURNO_PEER, MPI_Comm, MPI_Status *);
int MPI_Sendrecv_replace(TURNO_ROOM, TURNO_PEER, TURNO_PEER, MPI_Comm, MPI_Status *);
int MPI_Probe(TURNO_PEER, MPI_Comm, MPI_Status *);
int MPI_Iprobe(TURNO_PEER, MPI_Comm, int *, MPI_Status *);
int MPI_Get_count(const MPI_Status *, MPI_Datatype, int *);
int MPI_Get_elements(const MPI_Status *, MPI_Datatype, int *);
int MPI_Get_elements_x(const MPI_Status *, MPI_Datatype, MPI_Count *);
int MPI_Test_cancelled(const MPI_Status *, int *);
int MPI_Buffer_attach(void *, int);
int MPI_Buffer_detach(void *, int *);
int MPI_Pack(TURNO_DATA, void *, int, int *, MPI_Comm);
int MPI_Unpack(const void *, int, int *, TURNO_ROOM, MPI_Comm);
int MPI_Pack_size(int, MPI_Datatype, MPI_Comm, int *);

int MPI_Wait(MPI_Request *, MPI_Status *);
int MPI_Test(MPI_Request *, int *, MPI_Status *);
int MPI_Waitall(int, MPI_Request *, MPI_Status *);
int MPI_Testall(int, MPI_Request *, int *, MPI_Status *);
int MPI_Waitany(int, MPI_Request *, int *, MPI_Status *);
int MPI_Testany(int, MPI_Request *, int *, int *, MPI_Status *);
int MPI_Waitsome(int, MPI_Request *, int *, int *, MPI_Status *);
int MPI_Testsome(int, MPI_Request *, int *, int *, MPI_Status *);
int MPI_Start(MPI_Request *);
int MPI_Startall(int, MPI_Request *);
int MPI_Cancel(MPI_Request *);
int MPI_Request_free(MPI_Request *);
int MPI_Request_get_status(MPI_Request, int *, MPI_Status *);

int MPI_Barrier(MPI_Comm);
int MPI_Bcast(TURNO_ROOM, int, MPI_Comm);
int MPI_Gather(TURNO_DATA, TURNO_ROOM, int, MPI_Comm);
int MPI_Gatherv(TURNO_DATA, TURNO_ROOM_BLOCKS, int, MPI_Comm);
int MPI_Scatter(TURNO_DATA, TURNO_ROOM, int, MPI_Comm);
int MPI_Scatterv(TURNO_DATA_BLOCKS, TURNO_ROOM, int, MPI_Comm);
int MPI_Allgather(TURNO_DATA, TURNO_ROOM, MPI_Comm);
int MPI_Allgatherv(TURNO_DATA, TURNO_ROOM_BLOCKS, MPI_Comm);
int MPI_Alltoall(TURNO_DATA, TURNO_ROOM, MPI_Comm);
int MPI_Alltoallv(TURNO_DATA_BLOCKS, TURNO_ROOM_BLOCKS, MPI_Comm);
int MPI_Alltoallw(TURNO_DATA_BLOCKS const *, TURNO_ROOM_BLOCKS const *, MPI_Comm);
int MPI_Reduce(const void *, TURNO_ROOM, MPI_Op, int, MPI_Comm);
int MPI_Reduce_local(const void *, TURNO_ROOM, MPI_Op);
int MPI_Allreduce(const void *, TURNO_ROOM, MPI_Op, MPI_Comm);
int MPI_Scan(const void *, TURNO_ROOM, MPI_Op, MPI_Comm);
int MPI_Exscan(const void *, TURNO_ROOM, MPI_Op, MPI_Comm);
int MPI_Reduce_scatter_block(const void *, TURNO_ROOM, MPI_Op, MPI_Comm);
int MPI_Reduce_scatter(const void *, void *, const int *, MPI_Datatype, MPI_Op, MPI_Comm);
int MPI_Op_create(MPI_User_function *, int, MPI_Op *);
int MPI_Op_commutative(MPI_Op, int *);
int MPI_Op_free(MPI_Op *);

int MPI_Ibarrier(MPI_Comm, MPI_Request *);
int MPI_Ibcast(TURNO_ROOM, int, MPI_Comm, MPI_Request *);
int MPI_Igather(TURNO_DATA, TURNO_ROOM, int, MPI_Comm, MPI_Request *);
int MPI_Igatherv(TURNO_DATA, TURNO_ROOM_BLOCKS, int, MPI_Comm, MPI_Request *);
int MPI_Iscatter(TURNO_DATA, TURNO_ROOM, int, MPI_Comm, MPI_Request *);
int MPI_Iscatterv(TURNO_DATA_BLOCKS, TURNO_ROOM, int, MPI_Comm, MPI_Request *);
int MPI_Iallgather(TURNO_DATA, TURNO_ROOM, MPI_Comm, MPI_Request *);
int MPI_Iallgatherv(TURNO_DATA, TURNO_ROOM_BLOCKS, MPI_Comm, MPI_Request *);
int MPI_Ialltoall(TURNO_DATA, TURNO_ROOM, MPI_Comm, MPI_Request *);
int MPI_Ialltoallv(TURNO_DATA_BLOCKS, TURNO_ROOM_BLOCKS, MPI_Comm, MPI_Request *);
int MPI_Ialltoallw(TURNO_DATA_BLOCKS const *, TURNO_ROOM_BLOCKS const *, MPI_Comm, MPI_Request *);
int MPI_Ireduce(const void *, TURNO_ROOM, MPI_Op, int, MPI_Comm, MPI_Request *);
int MPI_Iallreduce(const void *, TURNO_ROOM, MPI_Op, MPI_Comm, MPI_Request *);
int MPI_Iscan(const void *, TURNO_ROOM, MPI_Op, MPI_Comm, MPI_Request *);
int MPI_Iexscan(const void *, TURNO_ROOM, MPI_Op, MPI_Comm, MPI_Request *);
int MPI_Ireduce_scatter_block(const void *, TURNO_ROOM, MPI_Op, MPI_Comm, MPI_Request *);
int MPI_Ireduce_scatter(const void *, void *, const int *, MPI_Datatype, MPI_Op, MPI_Comm, MPI_Request *);

int MPI_Type_contiguous(int, MPI_Datatype, MPI_Datatype *);
int MPI_Type_vector(int, int, int, MPI_Datatype, MPI_Datatype *);
int MPI_Type_create_hvector(int, int, MPI_Aint, MPI_Datatype, MPI_Datatype *);
int MPI_Type_indexed(int, const int *, const int *, MPI_Datatype, MPI_Datatype *);
int MPI_Type_create_hindexed(int, const int *, const MPI_Aint *, MPI_Datatype, MPI_Datatype *);
int MPI_Type_create_indexed_block(int, int, const int *, MPI_Datatype, MPI_Datatype *);
int MPI_Type_create_hindexed_block(int, int, const MPI_Aint *, MPI_Datatype, MPI_Datatype *);
int MPI_Type_create_struct(int, const int *, const MPI_Aint *, const MPI_Datatype *, MPI_Datatype *);
int MPI_Type_create_subarray(int, const int *, const int *, const int *, int, MPI_Datatype, MPI_Datatype *);
int MPI_Type_create_resized(MPI_Datatype, MPI_Aint, MPI_Aint, MPI_Datatype *);
int MPI_Type_dup(MPI_Datatype, MPI_Datatype *);
int MPI_Type_commit(MPI_Datatype *);
int MPI_Type_free(MPI_Datatype *);
int MPI_Type_size(MPI_Datatype, int *);
int MPI_Type_size_x(MPI_Datatype, MPI_Count *);
int MPI_Type_get_extent(MPI_Datatype, MPI_Aint *, MPI_Aint *);
int MPI_Type_get_extent_x(MPI_Datatype, MPI_Count *, MPI_Count *);
int MPI_Type_get_true_extent(MPI_Datatype, MPI_Aint *, MPI_Aint *);
int MPI_Type_get_true_extent_x(MPI_Datatype, MPI_Count *, MPI_Count *);
int MPI_Type_lb(MPI_Datatype, MPI_Aint *);
int MPI_Type_ub(MPI_Datatype, MPI_Aint *);

int MPI_Comm_rank(MPI_Comm, int *);
int MPI_Comm_size(MPI_Comm, int *);
int MPI_Comm_compare(MPI_Comm, MPI_Comm, int *);
int MPI_Comm_get_parent(MPI_Comm *);
int MPI_Comm_test_inter(MPI_Comm, int *);
int MPI_Comm_dup(MPI_Comm, MPI_Comm *);
int MPI_Comm_dup_with_info(MPI_Comm, MPI_Info, MPI_Comm *);
int MPI_Comm_idup(MPI_Comm, MPI_Comm *, MPI_Request *);
int MPI_Comm_split(MPI_Comm, int, int, MPI_Comm *);
int MPI_Comm_split_type(MPI_Comm, int, int, MPI_Info, MPI_Comm *);
int MPI_Comm_create(MPI_Comm, MPI_Group, MPI_Comm *);
int MPI_Comm_create_group(MPI_Comm, MPI_Group, int, MPI_Comm *);
int MPI_Comm_free(MPI_Comm *);
int MPI_Comm_group(MPI_Comm, MPI_Group *);
int MPI_Group_size(MPI_Group, int *);
int MPI_Group_rank(MPI_Group, int *);
int MPI_Group_incl(MPI_Group, int, const int *, MPI_Group *);
int MPI_Group_excl(MPI_Group, int, const int *, MPI_Group *);
int MPI_Group_range_incl(MPI_Group, int, int[][3], MPI_Group *);
int MPI_Group_range_excl(MPI_Group, int, int[][3], MPI_Group *);
int MPI_Group_union(MPI_Group, MPI_Group, MPI_Group *);
int MPI_Group_intersection(MPI_Group, MPI_Group, MPI_Group *);
int MPI_Group_difference(MPI_Group, MPI_Group, MPI_Group *);
int MPI_Group_compare(MPI_Group, MPI_Group, int *);
int MPI_Group_translate_ranks(MPI_Group, int, const int *, MPI_Group, int *);
int MPI_Group_free(MPI_Group *);

int MPI_Dims_create(int, int, int *);
int MPI_Cart_create(MPI_Comm, int, const int *, const int *, int, MPI_Comm *);
int MPI_Cart_sub(MPI_Comm, const int *, MPI_Comm *);
int MPI_Cart_get(MPI_Comm, int, int *, int *, int *);
int MPI_Cart_coords(MPI_Comm, int, int, int *);
int MPI_Cart_rank(MPI_Comm, const int *, int *);
int MPI_Cart_shift(MPI_Comm, int, int, int *, int *);
int MPI_Cartdim_get(MPI_Comm, int *);
int MPI_Topo_test(MPI_Comm, int *);

int MPI_Win_create(void *, MPI_Aint, int, MPI_Info, MPI_Comm, MPI_Win *);
int MPI_Win_allocate(MPI_Aint, int, MPI_Info, MPI_Comm, void *, MPI_Win *);
int MPI_Win_allocate_shared(MPI_Aint, int, MPI_Info, MPI_Comm, void *, MPI_Win *);
int MPI_Win_shared_query(MPI_Win, int, MPI_Aint *, int *, void *);
int MPI_Win_free(MPI_Win *);
int MPI_Win_fence(int, MPI_Win);
int MPI_Win_wait(MPI_Win);
int MPI_Win_get_group(MPI_Win, MPI_Group *);
int MPI_Win_post(MPI_Group, int, MPI_Win);
int MPI_Win_start(MPI_Group, int, MPI_Win);
int MPI_Win_complete(MPI_Win);
int MPI_Win_test(MPI_Win, int *);
int MPI_Win_lock(int, int, int, MPI_Win);
int MPI_Win_unlock(int, MPI_Win);
int MPI_Win_lock_all(int, MPI_Win);
int MPI_Win_unlock_all(MPI_Win);
int MPI_Win_flush(int, MPI_Win);
int MPI_Win_flush_local(int, MPI_Win);
int MPI_Win_flush_all(MPI_Win);
int MPI_Win_flush_local_all(MPI_Win);
int MPI_Win_sync(MPI_Win);

/* The rank, displacement, count and datatype at the target. */
#define TURNO_TARGET int, MPI_Aint, int, MPI_Datatype
int MPI_Put(TURNO_DATA, TURNO_TARGET, MPI_Win);
int MPI_Rput(TURNO_DATA, TURNO_TARGET, MPI_Win, MPI_Request *);
int MPI_Get(TURNO_ROOM, TURNO_TARGET, MPI_Win);
int MPI_Rget(TURNO_ROOM, TURNO_TARGET, MPI_Win, MPI_Request *);
int MPI_Accumulate(TURNO_DATA, TURNO_TARGET, MPI_Op, MPI_Win);
int MPI_Raccumulate(TURNO_DATA, TURNO_TARGET, MPI_Op, MPI_Win, MPI_Request *);
int MPI_Get_accumulate(TURNO_DATA, TURNO_ROOM, TURNO_TARGET, MPI_Op, MPI_Win);
int MPI_Rget_accumulate(TURNO_DATA, TURNO_ROOM, TURNO_TARGET, MPI_Op, MPI_Win, MPI_Request *);
int MPI_Fetch_and_op(const void *, void *, MPI_Datatype, int, MPI_Aint, MPI_Op, MPI_Win);
int MPI_Compare_and_swap(const void *, const void *, void *, MPI_Datatype, int, MPI_Aint, MPI_Win);

int MPI_Info_create(MPI_Info *);
int MPI_Info_dup(MPI_Info, MPI_Info *);
int MPI_Info_free(MPI_Info *);
int MPI_Info_set(MPI_Info, const char *, const char *);
int MPI_Info_delete(MPI_Info, const char *);
int MPI_Info_get(MPI_Info, const char *, int, char *, int *);
int MPI_Info_get_valuelen(MPI_Info, const char *, int *, int *);
int MPI_Info_get_nkeys(MPI_Info, int *);
int MPI_Info_get_nthkey(MPI_Info, int, char *);

int MPI_DUP_FN(MPI_Comm, int, void *, void *, void *, int *);

int MPI_Comm_create_keyval(MPI_Copy_function *, MPI_Delete_function *, int *, void *);
int MPI_Comm_free_keyval(int *);
int MPI_Comm_set_attr(MPI_Comm, int, void *);
int MPI_Comm_get_attr(MPI_Comm, int, void *, int *);
int MPI_Comm_delete_attr(MPI_Comm, int);
int MPI_Comm_set_name(MPI_Comm, const char *);
int MPI_Comm_get_name(MPI_Comm, char *, int *);
int MPI_Comm_set_info(MPI_Comm, MPI_Info);
int MPI_Comm_get_info(MPI_Comm, MPI_Info *);
int MPI_Comm_create_errhandler(MPI_Comm_errhandler_function *, MPI_Errhandler *);
int MPI_Comm_set_errhandler(MPI_Comm, MPI_Errhandler);
int MPI_Comm_get_errhandler(MPI_Comm, MPI_Errhandler *);
int MPI_Comm_call_errhandler(MPI_Comm, int);

int MPI_Type_create_keyval(MPI_Copy_function *, MPI_Delete_function *, int *, void *);
int MPI_Type_free_keyval(int *);
int MPI_Type_set_attr(MPI_Datatype, int, void *);
int MPI_Type_get_attr(MPI_Datatype, int, void *, int *);
int MPI_Type_delete_attr(MPI_Datatype, int);
int MPI_Type_set_name(MPI_Datatype, const char *);
int MPI_Type_get_name(MPI_Datatype, char *, int *);

int MPI_Win_create_keyval(MPI_Copy_function *, MPI_Delete_function *, int *, void *);
int MPI_Win_free_keyval(int *);
int MPI_Win_set_attr(MPI_Win, int, void *);
int MPI_Win_get_attr(MPI_Win, int, void *, int *);
int MPI_Win_delete_attr(MPI_Win, int);
int MPI_Win_set_name(MPI_Win, const char *);
int MPI_Win_get_name(MPI_Win, char *, int *);
int MPI_Win_set_info(MPI_Win, MPI_Info);
int MPI_Win_get_info(MPI_Win, MPI_Info *);
int MPI_Win_create_errhandler(MPI_Win_errhandler_function *, MPI_Errhandler *);
int MPI_Win_set_errhandler(MPI_Win, MPI_Errhandler);
int MPI_Win_get_errhandler(MPI_Win, MPI_Errhandler *);
int MPI_Win_call_errhandler(MPI_Win, int);

#include "mpi-uncovered.h"

#ifdef __cplusplus
}
#endif
#endif
