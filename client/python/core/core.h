/*
 * tcopy._core: the public C API as Python functions, on the stable ABI. The package checks what
 * users pass, and _core.pyi gives the signatures. Each C object is a capsule that frees it, so a
 * call in progress keeps its objects alive, whatever other threads close.
 */
#pragma once

#define Py_LIMITED_API 0x030b0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tcopy.h>

#define FUNCTION(name) \
	static PyObject *core_##name(PyObject *module __attribute__((unused)), PyObject *args)
#define ROW(name)                                      \
	{                                              \
#name, core_##name, METH_VARARGS, NULL \
	}

/* Each ends with a zeroed row. */
extern PyMethodDef array_functions[], client_functions[], tensor_functions[], copy_functions[],
	bundle_functions[], dlpack_functions[], memory_functions[];
int memory_add_types(PyObject *module);

/* Raises this thread's last error, unless @status is a success. */
bool succeeded(tcopy_status status);
PyObject *error_type(tcopy_status status); /* borrowed */

/* Makes a call without the GIL, and says whether it succeeded. */
#define CALL(call)                                           \
	__extension__({                                      \
		PyThreadState *saved_ = PyEval_SaveThread(); \
		tcopy_status status_ = (call);               \
		PyEval_RestoreThread(saved_);                \
		succeeded(status_);                          \
	})

/* A tcopy_progress for a Python function. That, or a signal handler, cancels by raising. */
bool report_progress(void *function, uint64_t done_bytes, uint64_t total_bytes);

/* These take the object, even if they fail. */
PyObject *from_client(tcopy_client *object);
PyObject *from_bundle(tcopy_bundle *object);
PyObject *from_fence(tcopy_fence *object);
PyObject *from_lock(tcopy_lock *object);

/*
 * A signal that came during a call would be raised as it returns, and its new tensors be lost. So
 * this runs the handlers, and deletes the tensors if one raises.
 */
bool survive_signals(tcopy_client *client, const tcopy_tensor *tensors, size_t count);
PyObject *from_new_tensor(tcopy_client *client, tcopy_tensor tensor);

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

/* Converters for "O&". */
int to_client(PyObject *object, void *client);
int to_bundle(PyObject *object, void *bundle);
int to_fence(PyObject *object, void *fence);
int to_tensor(PyObject *object, void *tensor);
int to_address(PyObject *object, void *pointer);
int to_dtype(PyObject *object, void *dtype); /* None is TCOPY_SAME_DTYPE */
int to_dims(PyObject *object, void *result);
int to_condition(PyObject *object, void *result);

/* Room for an item for each of a list's, zeroed. Give it to PyMem_Free(). */
void *allocate_for(PyObject *list, size_t item_bytes, size_t *count);
