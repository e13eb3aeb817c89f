/* Makes the calls for info objects, attributes, names and error handlers, and prints what they give. */
#include "show.h"

static char text[MPI_MAX_INFO_VAL + 1];

static void infos(void) {
    MPI_Info info, copy;
    MPI_Comm comm;
    MPI_Info_create(&info);
    MPI_Info_set(info, "first", "one");
    MPI_Info_set(info, "second", "two");
    MPI_Info_set(info, "third", "three");
    MPI_Info_set(info, "first", "replaced");
    MPI_Info_dup(info, &copy);
    MPI_Info_delete(copy, "second");
    MPI_Info_get_nkeys(info, &room[0]);
    MPI_Info_get_nkeys(copy, &room[1]);
    MPI_Info_get_valuelen(copy, "first", &room[2], &room[3]);
    MPI_Info_get(copy, "second", MPI_MAX_INFO_VAL, text, &room[4]);
    MPI_Info_get(copy, "first", MPI_MAX_INFO_VAL, text, &room[5]);
    show(text);

    MPI_Comm_dup_with_info(WORLD, info, &comm);
    MPI_Comm_set_info(comm, info);
    MPI_Info_free(&info);
    room[0] = info == MPI_INFO_NULL;
    MPI_Comm_get_info(comm, &info);
    MPI_Info_get(info, "first", MPI_MAX_INFO_VAL, text, &room[1]);
    MPI_Info_get_nthkey(copy, 1, text);
    MPI_Info_free(&info);
    MPI_Info_free(&copy);
    MPI_Comm_free(&comm);
    show(text);
}

static int copy_next(int object, int key, void *state, void *value, void *copy, int *is_copied) {
    *(int **)copy = (int *)value + 1;
    *is_copied = 1;
    return MPI_SUCCESS;
}

static int say_deleted(int object, int key, void *value, void *state) {
    printf("deleted %d of %s\n", *(int *)value, (char *)state);
    return MPI_SUCCESS;
}

static void comm_attributes(void) {
    int copied, same, dropped, *value;
    MPI_Comm comm, copy;
    MPI_Comm_create_keyval(copy_next, say_deleted, &copied, "a communicator");
    MPI_Comm_create_keyval(MPI_DUP_FN, MPI_COMM_NULL_DELETE_FN, &same, NULL);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &dropped, NULL);
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_name(comm, "first");
    MPI_Comm_set_attr(comm, copied, &data[1]);
    MPI_Comm_set_attr(comm, copied, &data[2]);
    MPI_Comm_set_attr(comm, same, &data[5]);
    MPI_Comm_set_attr(comm, dropped, &data[6]);
    MPI_Comm_dup(comm, &copy);
    MPI_Comm_get_attr(copy, copied, &value, &room[0]);
    room[1] = *value;
    MPI_Comm_get_attr(copy, same, &value, &room[2]);
    room[3] = *value;
    MPI_Comm_get_attr(copy, dropped, &value, &room[4]);
    MPI_Comm_delete_attr(comm, copied);
    MPI_Comm_get_attr(comm, copied, &value, &room[5]);
    /* MPI_Finalize deletes this one. */
    MPI_Comm_set_attr(MPI_COMM_SELF, copied, &data[9]);
    MPI_Comm_free_keyval(&copied);
    room[6] = copied == MPI_KEYVAL_INVALID;
    MPI_Comm_get_name(copy, text, &room[7]);
    MPI_Comm_get_name(comm, text, &room[8]);
    MPI_Comm_free(&copy);
    MPI_Comm_free(&comm);
    show(text);

    MPI_Comm_test_inter(WORLD, &room[0]);
    MPI_Comm_get_parent(&comm);
    room[1] = comm == MPI_COMM_NULL;
    MPI_Comm_get_name(WORLD, text, &room[2]);
    show(text);
}

static void type_attributes(void) {
    int key, *value;
    MPI_Datatype type, copy;
    MPI_Type_create_keyval(copy_next, say_deleted, &key, "a datatype");
    MPI_Type_contiguous(2, MPI_INT, &type);
    MPI_Type_set_attr(type, key, &data[1]);
    MPI_Type_set_name(type, "two ints");
    MPI_Type_dup(type, &copy);
    MPI_Type_get_attr(copy, key, &value, &room[0]);
    room[1] = *value;
    MPI_Type_delete_attr(copy, key);
    MPI_Type_get_name(type, text, &room[2]);
    MPI_Type_free(&copy);
    MPI_Type_free(&type);
    MPI_Type_free_keyval(&key);
    show(text);
    MPI_Type_get_name(MPI_UNSIGNED_LONG, text, &room[0]);
    show(text);
}

static int handled_object;

static void note_error(int *object, int *code, ...) {
    int error_class;
    MPI_Error_class(*code, &error_class);
    printf("handler: class %d, right object %d\n", error_class, *object == handled_object);
}

static void comm_handlers(void) {
    MPI_Errhandler handler, found;
    MPI_Comm parent, comm;
    MPI_Comm_create_errhandler(note_error, &handler);
    MPI_Comm_dup(WORLD, &parent);
    MPI_Comm_set_errhandler(parent, handler);
    MPI_Comm_split(parent, 0, 0, &comm);
    MPI_Comm_get_errhandler(comm, &found);
    room[0] = found == handler;
    MPI_Errhandler_free(&found);
    MPI_Errhandler_free(&handler);
    handled_object = comm;
    MPI_Error_class(MPI_Send(data, 1, MPI_INT, RANKS, 0, comm), &room[1]);
    MPI_Error_class(MPI_Bcast(data, 1, MPI_INT, RANKS, comm), &room[2]);
    room[3] = MPI_Comm_call_errhandler(comm, MPI_ERR_OTHER);
    MPI_Comm_free(&comm);
    MPI_Comm_free(&parent);
    show("handlers");
}

static void window_objects(void) {
    int key, *value;
    MPI_Win window;
    MPI_Info info;
    MPI_Errhandler handler;
    MPI_Win_create(data, sizeof data, 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, say_deleted, &key, "a window");
    MPI_Win_set_attr(window, key, &data[1]);
    MPI_Win_delete_attr(window, key);
    MPI_Win_set_attr(window, key, &data[2]);
    MPI_Win_get_attr(window, key, &value, &room[0]);
    room[1] = *value;
    MPI_Win_set_name(window, "a window");
    MPI_Win_get_name(window, text, &room[2]);
    MPI_Win_get_info(window, &info);
    MPI_Win_set_info(window, info);
    MPI_Info_free(&info);

    MPI_Win_get_errhandler(window, &handler);
    room[3] = handler == MPI_ERRORS_ARE_FATAL;
    MPI_Win_create_errhandler(note_error, &handler);
    MPI_Win_set_errhandler(window, handler);
    MPI_Errhandler_free(&handler);
    handled_object = window;
    MPI_Error_class(MPI_Put(data, 1, MPI_INT, next, 0, 1, MPI_INT, window), &room[4]);
    MPI_Win_call_errhandler(window, MPI_ERR_OTHER);
    MPI_Win_free(&window);
    MPI_Win_free_keyval(&key);
    show(text);
}

static void ranges(void) {
    MPI_Group all, part;
    MPI_Comm_group(WORLD, &all);
    MPI_Group_range_incl(all, 2, (int[][3]){{2, 0, -2}, {1, 1, 5}}, &part);
    MPI_Group_translate_ranks(all, 3, (int[]){0, 1, 2}, part, room);
    MPI_Group_range_excl(all, 1, (int[][3]){{0, 2, 2}}, &part);
    MPI_Group_translate_ranks(all, 3, (int[]){0, 1, 2}, part, room + 3);
    show("ranges");
}

static void sizes(void) {
    MPI_Datatype type;
    MPI_Status status;
    MPI_Count size, low, extent, true_low, true_extent, elements;
    MPI_Aint lower_bound, upper_bound;
    MPI_Type_create_hindexed(2, (int[]){1, 2}, (MPI_Aint[]){4, 16}, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Type_size_x(type, &size);
    MPI_Type_get_extent_x(type, &low, &extent);
    MPI_Type_get_true_extent_x(type, &true_low, &true_extent);
    MPI_Type_lb(type, &lower_bound);
    MPI_Type_ub(type, &upper_bound);
    MPI_Sendrecv(data, 4, MPI_INT, next, 0, room, 2, type, last, 0, WORLD, &status);
    MPI_Get_count(&status, type, &room[20]);
    MPI_Get_elements(&status, type, &room[21]);
    MPI_Get_elements(&status, MPI_SHORT, &room[22]);
    MPI_Get_elements_x(&status, type, &elements);
    MPI_Type_free(&type);
    printf("%d %d %d %d %d %d %d %d ", (int)size, (int)low, (int)extent, (int)true_low, (int)true_extent, (int)lower_bound,
           (int)upper_bound, (int)elements);
    show("sizes");
}

static void persistent_sends(void) {
    static char attached[1000];
    void *detached;
    MPI_Request requests[4];
    MPI_Buffer_attach(attached, sizeof attached);
    MPI_Irecv(room, 2, MPI_INT, last, 1, WORLD, &requests[0]);
    MPI_Irecv(room + 2, 2, MPI_INT, last, 2, WORLD, &requests[1]);
    MPI_Bsend_init(data, 2, MPI_INT, next, 1, WORLD, &requests[2]);
    MPI_Rsend_init(data + 5, 2, MPI_INT, next, 2, WORLD, &requests[3]);
    MPI_Barrier(WORLD);
    MPI_Startall(2, requests + 2);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    MPI_Request_free(&requests[2]);
    MPI_Request_free(&requests[3]);
    MPI_Buffer_detach(&detached, &room[4]);
    show("persistent");
}

int main(int argc, char **argv) {
    start(argc, argv);
    infos();
    comm_attributes();
    type_attributes();
    comm_handlers();
    window_objects();
    ranges();
    sizes();
    persistent_sends();
    return finish();
}
