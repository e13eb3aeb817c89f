/* MPI for turno's WASI guests. The runner checks each call and passes it to the site's library.
 *
 * The handles are places in the runner's tables, in src/worker/wasi/mpi. */
#ifndef TURNO_MPI_H
#define TURNO_MPI_H
#pragma clang system_header

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define MPI_VERSION 3
#define MPI_SUBVERSION 1

typedef int MPI_Comm, MPI_Datatype, MPI_Op, MPI_Group, MPI_Request, MPI_Errhandler, MPI_Info, MPI_Fint;
typedef long MPI_Aint;
typedef long long MPI_Offset, MPI_Count;
typedef struct MPI_Status {
    int turno_count[2], MPI_SOURCE, MPI_TAG, MPI_ERROR;
} MPI_Status;
typedef void MPI_User_function(void *given, void *changed, int *count, MPI_Datatype *type);

#define MPI_COMM_NULL 0
#define MPI_DATATYPE_NULL 0
#define MPI_OP_NULL 0
#define MPI_GROUP_NULL 0
#define MPI_REQUEST_NULL 0
#define MPI_ERRHANDLER_NULL 0
#define MPI_INFO_NULL 0
#define MPI_COMM_WORLD 0x10000000
#define MPI_COMM_SELF 0x10000001
#define MPI_GROUP_EMPTY 0x40000000
#define MPI_ERRORS_ARE_FATAL 0x60000000
#define MPI_ERRORS_RETURN 0x60000001
#define MPI_ERRORS_ABORT 0x60000002

enum {
    MPI_INT8_T = 0x20000000, MPI_UINT8_T, MPI_INT16_T, MPI_UINT16_T, MPI_INT32_T, MPI_UINT32_T, MPI_INT64_T, MPI_UINT64_T,
    MPI_FLOAT, MPI_DOUBLE, MPI_C_BOOL, MPI_BYTE, MPI_PACKED, MPI_C_FLOAT_COMPLEX, MPI_C_DOUBLE_COMPLEX,
    MPI_FLOAT_INT, MPI_DOUBLE_INT, MPI_SHORT_INT, MPI_2INT, MPI_LONG_INT,
    MPI_CHAR, MPI_SIGNED_CHAR, MPI_UNSIGNED_CHAR, MPI_SHORT, MPI_UNSIGNED_SHORT, MPI_INT, MPI_UNSIGNED,
    MPI_LONG, MPI_UNSIGNED_LONG, MPI_LONG_LONG, MPI_UNSIGNED_LONG_LONG, MPI_WCHAR, MPI_AINT, MPI_OFFSET, MPI_COUNT,
    MPI_LONG_DOUBLE, MPI_C_LONG_DOUBLE_COMPLEX, MPI_LONG_DOUBLE_INT,

    MPI_MAX = 0x30000000, MPI_MIN, MPI_SUM, MPI_PROD, MPI_LAND, MPI_BAND, MPI_LOR, MPI_BOR, MPI_LXOR, MPI_BXOR,
    MPI_MINLOC, MPI_MAXLOC
};
#define MPI_LONG_LONG_INT MPI_LONG_LONG
#define MPI_C_COMPLEX MPI_C_FLOAT_COMPLEX
#define MPI_CXX_BOOL MPI_C_BOOL
#define MPI_CXX_FLOAT_COMPLEX MPI_C_FLOAT_COMPLEX
#define MPI_CXX_DOUBLE_COMPLEX MPI_C_DOUBLE_COMPLEX
#define MPI_CXX_LONG_DOUBLE_COMPLEX MPI_C_LONG_DOUBLE_COMPLEX
/* Fortran's names, which C programs borrow. */
#define MPI_CHARACTER MPI_CHAR
#define MPI_INTEGER MPI_INT
#define MPI_REAL MPI_FLOAT
#define MPI_DOUBLE_PRECISION MPI_DOUBLE
#define MPI_COMPLEX MPI_C_FLOAT_COMPLEX
#define MPI_DOUBLE_COMPLEX MPI_C_DOUBLE_COMPLEX

#define MPI_BOTTOM ((void *)0)
#define MPI_IN_PLACE ((void *)-1)
#define MPI_STATUS_IGNORE ((MPI_Status *)1)
#define MPI_STATUSES_IGNORE ((MPI_Status *)1)
#define MPI_PROC_NULL (-1)
#define MPI_ANY_SOURCE (-2)
#define MPI_ANY_TAG (-1)
#define MPI_UNDEFINED (-32766)
#define MPI_MAX_PROCESSOR_NAME 128
#define MPI_MAX_OBJECT_NAME 128
#define MPI_MAX_ERROR_STRING 512
#define MPI_MAX_LIBRARY_VERSION_STRING 8192
#define MPI_BSEND_OVERHEAD 96
#define MPI_COMM_TYPE_SHARED 1
#define MPI_ORDER_C 56
#define MPI_ORDER_FORTRAN 57
#define MPI_SUCCESS 0

enum { MPI_IDENT, MPI_CONGRUENT, MPI_SIMILAR, MPI_UNEQUAL };
enum { MPI_GRAPH = 1, MPI_CART, MPI_DIST_GRAPH };
enum { MPI_THREAD_SINGLE, MPI_THREAD_FUNNELED, MPI_THREAD_SERIALIZED, MPI_THREAD_MULTIPLE };
enum { MPI_TAG_UB = 1, MPI_HOST, MPI_IO, MPI_WTIME_IS_GLOBAL, MPI_UNIVERSE_SIZE, MPI_APPNUM };
enum {
    MPI_ERR_BUFFER = 1, MPI_ERR_COUNT, MPI_ERR_TYPE, MPI_ERR_TAG, MPI_ERR_COMM, MPI_ERR_RANK, MPI_ERR_ROOT, MPI_ERR_GROUP,
    MPI_ERR_OP, MPI_ERR_TOPOLOGY, MPI_ERR_DIMS, MPI_ERR_ARG, MPI_ERR_UNKNOWN, MPI_ERR_TRUNCATE, MPI_ERR_OTHER,
    MPI_ERR_INTERN, MPI_ERR_IN_STATUS, MPI_ERR_PENDING, MPI_ERR_REQUEST, MPI_ERR_NO_MEM = 34, MPI_ERR_NOT_SAME,
    MPI_ERR_LASTCODE = 58
};

/* These are answered inside the guest, by mpi.c. */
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
int MPI_Comm_get_attr(MPI_Comm comm, int key, void *value, int *flag);
int MPI_Get_address(const void *place, MPI_Aint *address);
MPI_Aint MPI_Aint_add(MPI_Aint base, MPI_Aint offset);
MPI_Aint MPI_Aint_diff(MPI_Aint one, MPI_Aint other);
int MPI_Alloc_mem(MPI_Aint bytes, MPI_Info info, void *base);
int MPI_Free_mem(void *base);
int MPI_Type_extent(MPI_Datatype type, MPI_Aint *extent);
int MPI_Pcontrol(int level, ...);

/* MPI-1's names, which old courses still teach. */
#define MPI_Address MPI_Get_address
#define MPI_Attr_get MPI_Comm_get_attr
#define MPI_Errhandler_get MPI_Comm_get_errhandler
#define MPI_Errhandler_set MPI_Comm_set_errhandler
#define MPI_Type_hindexed MPI_Type_create_hindexed
#define MPI_Type_hvector MPI_Type_create_hvector
#define MPI_Type_struct MPI_Type_create_struct

#define TURNO_IMPORT(name) __attribute__((import_module("turno_mpi"), import_name(#name))) name
#define TURNO_CALL(name) int TURNO_IMPORT(name)
#define TURNO_DATA const void *, int, MPI_Datatype
#define TURNO_ROOM void *, int, MPI_Datatype
#define TURNO_DATA_BLOCKS const void *, const int *, const int *, MPI_Datatype
#define TURNO_ROOM_BLOCKS void *, const int *, const int *, MPI_Datatype
/* A rank and a tag. */
#define TURNO_PEER int, int

double TURNO_IMPORT(MPI_Wtime)(void);
TURNO_CALL(MPI_Get_processor_name)(char *, int *);
TURNO_CALL(MPI_Get_library_version)(char *, int *);
TURNO_CALL(MPI_Error_string)(int, char *, int *);

TURNO_CALL(MPI_Send)(TURNO_DATA, TURNO_PEER, MPI_Comm);
TURNO_CALL(MPI_Ssend)(TURNO_DATA, TURNO_PEER, MPI_Comm);
TURNO_CALL(MPI_Bsend)(TURNO_DATA, TURNO_PEER, MPI_Comm);
TURNO_CALL(MPI_Rsend)(TURNO_DATA, TURNO_PEER, MPI_Comm);
TURNO_CALL(MPI_Isend)(TURNO_DATA, TURNO_PEER, MPI_Comm, MPI_Request *);
TURNO_CALL(MPI_Issend)(TURNO_DATA, TURNO_PEER, MPI_Comm, MPI_Request *);
TURNO_CALL(MPI_Ibsend)(TURNO_DATA, TURNO_PEER, MPI_Comm, MPI_Request *);
TURNO_CALL(MPI_Irsend)(TURNO_DATA, TURNO_PEER, MPI_Comm, MPI_Request *);
TURNO_CALL(MPI_Send_init)(TURNO_DATA, TURNO_PEER, MPI_Comm, MPI_Request *);
TURNO_CALL(MPI_Ssend_init)(TURNO_DATA, TURNO_PEER, MPI_Comm, MPI_Request *);
TURNO_CALL(MPI_Recv)(TURNO_ROOM, TURNO_PEER, MPI_Comm, MPI_Status *);
TURNO_CALL(MPI_Irecv)(TURNO_ROOM, TURNO_PEER, MPI_Comm, MPI_Request *);
TURNO_CALL(MPI_Recv_init)(TURNO_ROOM, TURNO_PEER, MPI_Comm, MPI_Request *);
TURNO_CALL(MPI_Sendrecv)(TURNO_DATA, TURNO_PEER, TURNO_ROOM, TURNO_PEER, MPI_Comm, MPI_Status *);
TURNO_CALL(MPI_Sendrecv_replace)(TURNO_ROOM, TURNO_PEER, TURNO_PEER, MPI_Comm, MPI_Status *);
TURNO_CALL(MPI_Probe)(TURNO_PEER, MPI_Comm, MPI_Status *);
TURNO_CALL(MPI_Iprobe)(TURNO_PEER, MPI_Comm, int *, MPI_Status *);
TURNO_CALL(MPI_Get_count)(const MPI_Status *, MPI_Datatype, int *);
TURNO_CALL(MPI_Test_cancelled)(const MPI_Status *, int *);
TURNO_CALL(MPI_Buffer_attach)(void *, int);
TURNO_CALL(MPI_Buffer_detach)(void *, int *);
TURNO_CALL(MPI_Pack)(TURNO_DATA, void *, int, int *, MPI_Comm);
TURNO_CALL(MPI_Unpack)(const void *, int, int *, TURNO_ROOM, MPI_Comm);
TURNO_CALL(MPI_Pack_size)(int, MPI_Datatype, MPI_Comm, int *);

TURNO_CALL(MPI_Wait)(MPI_Request *, MPI_Status *);
TURNO_CALL(MPI_Test)(MPI_Request *, int *, MPI_Status *);
TURNO_CALL(MPI_Waitall)(int, MPI_Request *, MPI_Status *);
TURNO_CALL(MPI_Testall)(int, MPI_Request *, int *, MPI_Status *);
TURNO_CALL(MPI_Waitany)(int, MPI_Request *, int *, MPI_Status *);
TURNO_CALL(MPI_Testany)(int, MPI_Request *, int *, int *, MPI_Status *);
TURNO_CALL(MPI_Waitsome)(int, MPI_Request *, int *, int *, MPI_Status *);
TURNO_CALL(MPI_Testsome)(int, MPI_Request *, int *, int *, MPI_Status *);
TURNO_CALL(MPI_Start)(MPI_Request *);
TURNO_CALL(MPI_Startall)(int, MPI_Request *);
TURNO_CALL(MPI_Cancel)(MPI_Request *);
TURNO_CALL(MPI_Request_free)(MPI_Request *);

TURNO_CALL(MPI_Barrier)(MPI_Comm);
TURNO_CALL(MPI_Bcast)(TURNO_ROOM, int, MPI_Comm);
TURNO_CALL(MPI_Gather)(TURNO_DATA, TURNO_ROOM, int, MPI_Comm);
TURNO_CALL(MPI_Gatherv)(TURNO_DATA, TURNO_ROOM_BLOCKS, int, MPI_Comm);
TURNO_CALL(MPI_Scatter)(TURNO_DATA, TURNO_ROOM, int, MPI_Comm);
TURNO_CALL(MPI_Scatterv)(TURNO_DATA_BLOCKS, TURNO_ROOM, int, MPI_Comm);
TURNO_CALL(MPI_Allgather)(TURNO_DATA, TURNO_ROOM, MPI_Comm);
TURNO_CALL(MPI_Allgatherv)(TURNO_DATA, TURNO_ROOM_BLOCKS, MPI_Comm);
TURNO_CALL(MPI_Alltoall)(TURNO_DATA, TURNO_ROOM, MPI_Comm);
TURNO_CALL(MPI_Alltoallv)(TURNO_DATA_BLOCKS, TURNO_ROOM_BLOCKS, MPI_Comm);
TURNO_CALL(MPI_Reduce)(const void *, TURNO_ROOM, MPI_Op, int, MPI_Comm);
TURNO_CALL(MPI_Reduce_local)(const void *, TURNO_ROOM, MPI_Op);
TURNO_CALL(MPI_Allreduce)(const void *, TURNO_ROOM, MPI_Op, MPI_Comm);
TURNO_CALL(MPI_Scan)(const void *, TURNO_ROOM, MPI_Op, MPI_Comm);
TURNO_CALL(MPI_Exscan)(const void *, TURNO_ROOM, MPI_Op, MPI_Comm);
TURNO_CALL(MPI_Reduce_scatter_block)(const void *, TURNO_ROOM, MPI_Op, MPI_Comm);
TURNO_CALL(MPI_Reduce_scatter)(const void *, void *, const int *, MPI_Datatype, MPI_Op, MPI_Comm);
TURNO_CALL(MPI_Op_create)(MPI_User_function *, int, MPI_Op *);
TURNO_CALL(MPI_Op_free)(MPI_Op *);

TURNO_CALL(MPI_Type_contiguous)(int, MPI_Datatype, MPI_Datatype *);
TURNO_CALL(MPI_Type_vector)(int, int, int, MPI_Datatype, MPI_Datatype *);
TURNO_CALL(MPI_Type_create_hvector)(int, int, MPI_Aint, MPI_Datatype, MPI_Datatype *);
TURNO_CALL(MPI_Type_indexed)(int, const int *, const int *, MPI_Datatype, MPI_Datatype *);
TURNO_CALL(MPI_Type_create_hindexed)(int, const int *, const MPI_Aint *, MPI_Datatype, MPI_Datatype *);
TURNO_CALL(MPI_Type_create_indexed_block)(int, int, const int *, MPI_Datatype, MPI_Datatype *);
TURNO_CALL(MPI_Type_create_hindexed_block)(int, int, const MPI_Aint *, MPI_Datatype, MPI_Datatype *);
TURNO_CALL(MPI_Type_create_struct)(int, const int *, const MPI_Aint *, const MPI_Datatype *, MPI_Datatype *);
TURNO_CALL(MPI_Type_create_subarray)(int, const int *, const int *, const int *, int, MPI_Datatype, MPI_Datatype *);
TURNO_CALL(MPI_Type_create_resized)(MPI_Datatype, MPI_Aint, MPI_Aint, MPI_Datatype *);
TURNO_CALL(MPI_Type_dup)(MPI_Datatype, MPI_Datatype *);
TURNO_CALL(MPI_Type_commit)(MPI_Datatype *);
TURNO_CALL(MPI_Type_free)(MPI_Datatype *);
TURNO_CALL(MPI_Type_size)(MPI_Datatype, int *);
TURNO_CALL(MPI_Type_get_extent)(MPI_Datatype, MPI_Aint *, MPI_Aint *);
TURNO_CALL(MPI_Type_get_true_extent)(MPI_Datatype, MPI_Aint *, MPI_Aint *);

TURNO_CALL(MPI_Comm_rank)(MPI_Comm, int *);
TURNO_CALL(MPI_Comm_size)(MPI_Comm, int *);
TURNO_CALL(MPI_Comm_compare)(MPI_Comm, MPI_Comm, int *);
TURNO_CALL(MPI_Comm_dup)(MPI_Comm, MPI_Comm *);
TURNO_CALL(MPI_Comm_split)(MPI_Comm, int, int, MPI_Comm *);
TURNO_CALL(MPI_Comm_split_type)(MPI_Comm, int, int, MPI_Info, MPI_Comm *);
TURNO_CALL(MPI_Comm_create)(MPI_Comm, MPI_Group, MPI_Comm *);
TURNO_CALL(MPI_Comm_create_group)(MPI_Comm, MPI_Group, int, MPI_Comm *);
TURNO_CALL(MPI_Comm_free)(MPI_Comm *);
TURNO_CALL(MPI_Comm_set_errhandler)(MPI_Comm, MPI_Errhandler);
TURNO_CALL(MPI_Comm_get_errhandler)(MPI_Comm, MPI_Errhandler *);
TURNO_CALL(MPI_Comm_group)(MPI_Comm, MPI_Group *);
TURNO_CALL(MPI_Group_size)(MPI_Group, int *);
TURNO_CALL(MPI_Group_rank)(MPI_Group, int *);
TURNO_CALL(MPI_Group_incl)(MPI_Group, int, const int *, MPI_Group *);
TURNO_CALL(MPI_Group_excl)(MPI_Group, int, const int *, MPI_Group *);
TURNO_CALL(MPI_Group_union)(MPI_Group, MPI_Group, MPI_Group *);
TURNO_CALL(MPI_Group_intersection)(MPI_Group, MPI_Group, MPI_Group *);
TURNO_CALL(MPI_Group_difference)(MPI_Group, MPI_Group, MPI_Group *);
TURNO_CALL(MPI_Group_compare)(MPI_Group, MPI_Group, int *);
TURNO_CALL(MPI_Group_translate_ranks)(MPI_Group, int, const int *, MPI_Group, int *);
TURNO_CALL(MPI_Group_free)(MPI_Group *);

TURNO_CALL(MPI_Dims_create)(int, int, int *);
TURNO_CALL(MPI_Cart_create)(MPI_Comm, int, const int *, const int *, int, MPI_Comm *);
TURNO_CALL(MPI_Cart_sub)(MPI_Comm, const int *, MPI_Comm *);
TURNO_CALL(MPI_Cart_get)(MPI_Comm, int, int *, int *, int *);
TURNO_CALL(MPI_Cart_coords)(MPI_Comm, int, int, int *);
TURNO_CALL(MPI_Cart_rank)(MPI_Comm, const int *, int *);
TURNO_CALL(MPI_Cart_shift)(MPI_Comm, int, int, int *, int *);
TURNO_CALL(MPI_Cartdim_get)(MPI_Comm, int *);
TURNO_CALL(MPI_Topo_test)(MPI_Comm, int *);

#include "mpi-uncovered.h"

#ifdef __cplusplus
}
#endif
#endif
