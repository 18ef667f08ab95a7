/* Between Python's objects and the C API's. */
#include "client/python/core/core.h"

/* Freeing can wait, for the daemon or for a copy, so it lets other threads run. */
#define CAPSULE(kind, free_function)                                                    \
	static void drop_##kind(PyObject *capsule)                                      \
	{                                                                               \
		void *object = PyCapsule_GetPointer(capsule, "tcopy." #kind);           \
		PyThreadState *saved = PyEval_SaveThread();                             \
                                                                                        \
		free_function(object);                                                  \
		PyEval_RestoreThread(saved);                                            \
	}                                                                               \
	PyObject *from_##kind(tcopy_##kind *object)                                     \
	{                                                                               \
		PyObject *capsule = PyCapsule_New(object, "tcopy." #kind, drop_##kind); \
                                                                                        \
		if (!capsule)                                                           \
			free_function(object);                                          \
		return capsule;                                                         \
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
CAPSULE(fence, tcopy_fence_free)
CAPSULE(lock, tcopy_lock_release)

int to_client(PyObject *object, void *client)
{
	return (*(tcopy_client **)client = PyCapsule_GetPointer(object, "tcopy.client")) != NULL;
}

int to_bundle(PyObject *object, void *bundle)
{
	return (*(tcopy_bundle **)bundle = PyCapsule_GetPointer(object, "tcopy.bundle")) != NULL;
}

int to_fence(PyObject *object, void *fence)
{
	return (*(tcopy_fence **)fence = PyCapsule_GetPointer(object, "tcopy.fence")) != NULL;
}

PyObject *from_tensor(tcopy_tensor tensor)
{
	return PyLong_FromUnsignedLongLong(tensor.id);
}

bool survive_signals(tcopy_client *client, const tcopy_tensor *tensors, size_t count)
{
	if (PyErr_CheckSignals() == 0)
		return true;

	for (size_t i = 0; i < count; i++)
		tcopy_delete(client, tensors[i]);
	return false;
}

PyObject *from_new_tensor(tcopy_client *client, tcopy_tensor tensor)
{
	return survive_signals(client, &tensor, 1) ? from_tensor(tensor) : NULL;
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
