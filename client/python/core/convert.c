/* Between Python's objects and the C API's. */
#include "client/python/core/core.h"

/* A capsule's context is set once its object has had all the time that it gets. */
#define CAPSULE(kind, free_function)                                                        \
	static void free_##kind(void *object)                                               \
	{                                                                                   \
		free_function(object);                                                      \
	}                                                                                   \
	static void drop_##kind(PyObject *capsule)                                          \
	{                                                                                   \
		call_destructor(free_##kind, PyCapsule_GetPointer(capsule, "tcopy." #kind), \
		                PyCapsule_GetContext(capsule) ? 0 : CALL_FAREWELL_MS);      \
	}                                                                                   \
	PyObject *from_##kind(tcopy_##kind *object)                                         \
	{                                                                                   \
		PyObject *capsule = PyCapsule_New(object, "tcopy." #kind, drop_##kind);     \
                                                                                            \
		if (!capsule)                                                               \
			call_destructor(free_##kind, object, CALL_FAREWELL_MS);             \
		return capsule;                                                             \
	}

/* The garbage collector may run this in the middle of a graph's capture. */
static void disconnect_without_gpu_wait(tcopy_client *client)
{
	bool before = tcopy_keep_parked(true);

	tcopy_disconnect(client);
	tcopy_keep_parked(before);
}

CAPSULE(client, disconnect_without_gpu_wait)
CAPSULE(bundle, tcopy_bundle_close)
CAPSULE(keys, tcopy_keys_free)
CAPSULE(fence, tcopy_fence_free)
CAPSULE(lock, tcopy_lock_release)
CAPSULE(poller, tcopy_poller_free)
CAPSULE(channel, tcopy_channel_free)
CAPSULE(reader, tcopy_reader_free)
CAPSULE(transfer, tcopy_transfer_free)

tcopy_lock *take_lock(PyObject *capsule)
{
	tcopy_lock *lock = PyCapsule_GetPointer(capsule, "tcopy.lock");

	if (lock) {
		PyCapsule_SetDestructor(capsule, NULL);
		PyCapsule_SetName(capsule, "tcopy.released_lock");
	}
	return lock;
}

void stop_waiting_for_copies(PyObject *capsule)
{
	PyCapsule_SetContext(capsule, capsule);
}

int to_client(PyObject *object, void *client)
{
	return (*(tcopy_client **)client = PyCapsule_GetPointer(object, "tcopy.client")) != NULL;
}

int to_bundle(PyObject *object, void *bundle)
{
	return (*(tcopy_bundle **)bundle = PyCapsule_GetPointer(object, "tcopy.bundle")) != NULL;
}

int to_keys(PyObject *object, void *keys)
{
	return (*(tcopy_keys **)keys = PyCapsule_GetPointer(object, "tcopy.keys")) != NULL;
}

int to_fence(PyObject *object, void *fence)
{
	return (*(tcopy_fence **)fence = PyCapsule_GetPointer(object, "tcopy.fence")) != NULL;
}

int to_poller(PyObject *object, void *poller)
{
	return (*(tcopy_poller **)poller = PyCapsule_GetPointer(object, "tcopy.poller")) != NULL;
}

int to_channel(PyObject *object, void *channel)
{
	return (*(tcopy_channel **)channel = PyCapsule_GetPointer(object, "tcopy.channel")) != NULL;
}

int to_reader(PyObject *object, void *reader)
{
	return (*(tcopy_reader **)reader = PyCapsule_GetPointer(object, "tcopy.reader")) != NULL;
}

int to_transfer(PyObject *object, void *transfer)
{
	return (*(tcopy_transfer **)transfer = PyCapsule_GetPointer(object, "tcopy.transfer")) !=
	       NULL;
}

PyObject *from_tensor(tcopy_tensor tensor)
{
	return PyLong_FromUnsignedLongLong(tensor.id);
}

bool keep_new_tensors(struct call *call, tcopy_client *client, const tcopy_tensor *tensors,
                      size_t count)
{
	if (!call_is_interrupted(call))
		return true;

	for (size_t i = 0; i < count; i++)
		tcopy_delete(client, tensors[i]);
	return false;
}

PyObject *from_new_tensor(struct call *call, tcopy_client *client, tcopy_tensor tensor)
{
	return keep_new_tensors(call, client, &tensor, 1) ? from_tensor(tensor) : NULL;
}

PyObject *from_new_token(struct call *call, tcopy_client *client, const char *token)
{
	if (!call_is_interrupted(call))
		return PyUnicode_FromString(token);

	RUN(tcopy_revoke(client, token));
	return NULL;
}

int to_tensor(PyObject *object, void *tensor)
{
	((tcopy_tensor *)tensor)->id = PyLong_AsUnsignedLongLong(object);
	return !PyErr_Occurred();
}

int to_address(PyObject *object, void *pointer)
{
	*(void **)pointer = PyLong_AsVoidPtr(object);
	return !PyErr_Occurred();
}

int to_dtype(PyObject *object, void *dtype)
{
	const char *name;

	*(tcopy_dtype *)dtype = TCOPY_SAME_DTYPE;
	return PyArg_Parse(object, "z", &name) &&
	       (!name || succeeded(tcopy_dtype_from_name(name, dtype)));
}

PyObject *from_dims(const int64_t *values, int count)
{
	PyObject *tuple = PyTuple_New(count);

	for (int i = 0; tuple && i < count; i++) {
		PyObject *value = PyLong_FromLongLong(values[i]);

		if (!value || PyTuple_SetItem(tuple, i, value) < 0)
			Py_CLEAR(tuple);
	}
	return tuple;
}

/* A rank that is too high is the library's to refuse, which it does before it reads a value. */
int to_dims(PyObject *object, void *result)
{
	struct dims *dims = result;

	dims->values = object == Py_None ? NULL : dims->room;
	dims->count = dims->values ? (int)Py_MIN(PyTuple_Size(object), INT_MAX) : 0;
	for (int i = 0; i < dims->count && i < TCOPY_MAX_RANK && !PyErr_Occurred(); i++)
		dims->room[i] = PyLong_AsLongLong(PyTuple_GetItem(object, i));
	return !PyErr_Occurred();
}

int to_condition(PyObject *object, void *result)
{
	struct condition *condition = result;

	condition->version = object == Py_None ? NULL : &condition->room;
	condition->room = condition->version ? PyLong_AsUnsignedLongLong(object) : 0;
	return !PyErr_Occurred();
}

void *allocate_for(PyObject *list, size_t item_bytes, size_t *count)
{
	Py_ssize_t length = PyList_Size(list);
	void *items = length < 0 ? NULL : PyMem_Calloc(length + 1, item_bytes);

	if (!items && length >= 0)
		PyErr_NoMemory();
	*count = items ? (size_t)length : 0;
	return items;
}

bool texts_init(struct texts *texts, PyObject *list)
{
	*texts = (struct texts){ 0 };
	if (list == Py_None)
		return true;

	texts->items = allocate_for(list, sizeof(*texts->items), &texts->count);
	for (size_t i = 0; i < texts->count; i++)
		if (!PyArg_Parse(PyList_GetItem(list, (Py_ssize_t)i), "s", &texts->items[i]))
			return false;
	return texts->items != NULL;
}

tcopy_metadatum *metadata_new(PyObject *list, size_t *count)
{
	tcopy_metadatum *metadata = allocate_for(list, sizeof(*metadata), count);

	for (size_t i = 0; i < *count; i++) {
		if (!PyArg_ParseTuple(PyList_GetItem(list, (Py_ssize_t)i), "ss", &metadata[i].key,
		                      &metadata[i].value)) {
			PyMem_Free(metadata);
			return NULL;
		}
	}
	return metadata;
}
