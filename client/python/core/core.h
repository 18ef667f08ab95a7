/*
 * tcopy._core: the public C API as Python functions, on the stable ABI. The package checks what
 * users pass, and _core.pyi gives the signatures. Each C object is a capsule that frees it, so a
 * call in progress keeps its objects alive, whatever other threads close.
 */
#pragma once

#include "client/python/core/call.h"

#define ROW(name)                                      \
	{                                              \
#name, core_##name, METH_VARARGS, NULL \
	}

/* Each ends with a zeroed row. */
extern PyMethodDef array_functions[], client_functions[], tensor_functions[], copy_functions[],
	bundle_functions[], dlpack_functions[], memory_functions[], poller_functions[],
	channel_functions[], transfer_functions[], quick_functions[];
int memory_add_type(PyObject *module);
int handle_add_type(PyObject *module);
int frame_add_type(PyObject *module);
PyTypeObject *add_type(PyObject *module, PyType_Spec *spec);

/* Raises this thread's last error, unless @status is a success. */
bool succeeded(tcopy_status status);
PyObject *error_type(tcopy_status status); /* borrowed */

/* These take the object, even if they fail. */
PyObject *from_client(tcopy_client *object);
PyObject *from_bundle(tcopy_bundle *object);
PyObject *from_keys(tcopy_keys *object);
PyObject *from_fence(tcopy_fence *object);
PyObject *from_lock(tcopy_lock *object);
PyObject *from_poller(tcopy_poller *object);
PyObject *from_channel(tcopy_channel *object);
PyObject *from_reader(tcopy_reader *object);
PyObject *from_transfer(tcopy_transfer *object);

/* Takes the lock out of its capsule, which then frees nothing. */
tcopy_lock *take_lock(PyObject *capsule);
/* From now on, freeing the capsule does not wait for the client's copies. */
void stop_waiting_for_copies(PyObject *capsule);

/* These give back what they are given if the call is interrupted. */
bool keep_new_tensors(struct call *call, tcopy_client *client, const tcopy_tensor *tensors,
                      size_t count);
PyObject *from_new_tensor(struct call *call, tcopy_client *client, tcopy_tensor tensor);
PyObject *from_new_token(struct call *call, tcopy_client *client, const char *token);

PyObject *from_tensor(tcopy_tensor tensor);
PyObject *from_dims(const int64_t *values, int count);

struct dims {
	int count;
	const int64_t *values; /* NULL for None */
	int64_t room[TCOPY_MAX_RANK];
};

struct condition {
	const uint64_t *version; /* NULL for None */
	uint64_t room;
};

/* It borrows its text from a list. Give @items to PyMem_Free(). */
struct texts {
	const char **items; /* NULL for None */
	size_t count;
};

bool texts_init(struct texts *texts, PyObject *list);

/* From a list of pairs, whose text it borrows. Give it to PyMem_Free(). */
tcopy_metadatum *metadata_new(PyObject *list, size_t *count);

/* Converters for "O&". */
int to_client(PyObject *object, void *client);
int to_bundle(PyObject *object, void *bundle);
int to_keys(PyObject *object, void *keys);
int to_fence(PyObject *object, void *fence);
int to_poller(PyObject *object, void *poller);
int to_channel(PyObject *object, void *channel);
int to_reader(PyObject *object, void *reader);
int to_transfer(PyObject *object, void *transfer);
int to_tensor(PyObject *object, void *tensor);
int to_address(PyObject *object, void *pointer);
int to_dtype(PyObject *object, void *dtype); /* None is TCOPY_SAME_DTYPE */
int to_dims(PyObject *object, void *result);
int to_condition(PyObject *object, void *result);

/* Room for an item for each of a list's, zeroed. Give it to PyMem_Free(). */
void *allocate_for(PyObject *list, size_t item_bytes, size_t *count);
