/* The rest of MPI. It is only declared, so that a program which needs it fails at link time, by name. */
#pragma clang system_header

typedef int MPI_Session;

#if defined(__cplusplus) || (__clang_major__ >= 16 && __STDC_VERSION__ > 201710L)
typedef int turno_uncovered(...);
#else
typedef int turno_uncovered();
#endif

#if __has_attribute(warning)
__attribute__((warning("turno does not cover this MPI call, so the program will not link")))
#endif
turno_uncovered MPI_Add_error_class, MPI_Add_error_code, MPI_Add_error_string, MPI_Allgather_init, MPI_Allgatherv_init,
    MPI_Allreduce_init, MPI_Alltoall_init, MPI_Alltoallv_init, MPI_Alltoallw_init, MPI_Barrier_init, MPI_Bcast_init,
    MPI_Cart_map, MPI_Close_port, MPI_Comm_accept, MPI_Comm_connect, MPI_Comm_create_from_group, MPI_Comm_disconnect,
    MPI_Comm_idup_with_info, MPI_Comm_join, MPI_Comm_remote_group, MPI_Comm_remote_size, MPI_Comm_spawn,
    MPI_Comm_spawn_multiple, MPI_Dist_graph_create, MPI_Dist_graph_create_adjacent, MPI_Dist_graph_neighbors,
    MPI_Dist_graph_neighbors_count, MPI_Exscan_init, MPI_File_call_errhandler, MPI_File_close,
    MPI_File_create_errhandler, MPI_File_delete, MPI_File_get_amode, MPI_File_get_atomicity, MPI_File_get_byte_offset,
    MPI_File_get_errhandler, MPI_File_get_group, MPI_File_get_info, MPI_File_get_position, MPI_File_get_position_shared,
    MPI_File_get_size, MPI_File_get_type_extent, MPI_File_get_view, MPI_File_iread, MPI_File_iread_all,
    MPI_File_iread_at, MPI_File_iread_at_all, MPI_File_iread_shared, MPI_File_iwrite, MPI_File_iwrite_all,
    MPI_File_iwrite_at, MPI_File_iwrite_at_all, MPI_File_iwrite_shared, MPI_File_open, MPI_File_preallocate,
    MPI_File_read, MPI_File_read_all, MPI_File_read_all_begin, MPI_File_read_all_end, MPI_File_read_at,
    MPI_File_read_at_all, MPI_File_read_at_all_begin, MPI_File_read_at_all_end, MPI_File_read_ordered,
    MPI_File_read_ordered_begin, MPI_File_read_ordered_end, MPI_File_read_shared, MPI_File_seek, MPI_File_seek_shared,
    MPI_File_set_atomicity, MPI_File_set_errhandler, MPI_File_set_info, MPI_File_set_size, MPI_File_set_view,
    MPI_File_sync, MPI_File_write, MPI_File_write_all, MPI_File_write_all_begin, MPI_File_write_all_end,
    MPI_File_write_at, MPI_File_write_at_all, MPI_File_write_at_all_begin, MPI_File_write_at_all_end,
    MPI_File_write_ordered, MPI_File_write_ordered_begin, MPI_File_write_ordered_end, MPI_File_write_shared,
    MPI_Gather_init, MPI_Gatherv_init, MPI_Graph_create, MPI_Graph_get, MPI_Graph_map, MPI_Graph_neighbors,
    MPI_Graph_neighbors_count, MPI_Graphdims_get, MPI_Grequest_complete, MPI_Grequest_start,
    MPI_Group_from_session_pset, MPI_Improbe, MPI_Imrecv, MPI_Ineighbor_allgather, MPI_Ineighbor_allgatherv,
    MPI_Ineighbor_alltoall, MPI_Ineighbor_alltoallv, MPI_Ineighbor_alltoallw, MPI_Info_create_env, MPI_Info_get_string,
    MPI_Intercomm_create, MPI_Intercomm_create_from_groups, MPI_Intercomm_merge, MPI_Isendrecv, MPI_Isendrecv_replace,
    MPI_Lookup_name, MPI_Mprobe, MPI_Mrecv, MPI_Neighbor_allgather, MPI_Neighbor_allgather_init,
    MPI_Neighbor_allgatherv, MPI_Neighbor_allgatherv_init, MPI_Neighbor_alltoall, MPI_Neighbor_alltoall_init,
    MPI_Neighbor_alltoallv, MPI_Neighbor_alltoallv_init, MPI_Neighbor_alltoallw, MPI_Neighbor_alltoallw_init,
    MPI_Open_port, MPI_Pack_external, MPI_Pack_external_size, MPI_Parrived, MPI_Pready, MPI_Pready_list,
    MPI_Pready_range, MPI_Precv_init, MPI_Psend_init, MPI_Publish_name, MPI_Reduce_init, MPI_Reduce_scatter_block_init,
    MPI_Reduce_scatter_init, MPI_Register_datarep, MPI_Scan_init, MPI_Scatter_init, MPI_Scatterv_init,
    MPI_Session_call_errhandler, MPI_Session_create_errhandler, MPI_Session_finalize, MPI_Session_get_errhandler,
    MPI_Session_get_info, MPI_Session_get_nth_pset, MPI_Session_get_num_psets, MPI_Session_get_pset_info,
    MPI_Session_init, MPI_Session_set_errhandler, MPI_Status_set_cancelled, MPI_Status_set_elements,
    MPI_Status_set_elements_x, MPI_Type_create_darray, MPI_Type_create_f90_complex, MPI_Type_create_f90_integer,
    MPI_Type_create_f90_real, MPI_Type_get_contents, MPI_Type_get_envelope, MPI_Type_match_size, MPI_Unpack_external,
    MPI_Unpublish_name, MPI_Win_attach, MPI_Win_create_dynamic, MPI_Win_detach;
