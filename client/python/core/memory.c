/* The buffer protocol: Memory, which is a mapped tensor. */
#include "client/python/core/memory.h"

static PyTypeObject *memory_type;

static void memory_dealloc(PyObject *self)
{
	tcopy_mapping *mapping = ((struct memory *)self)->mapping;

	if (mapping && ((struct memory *)self)->is_of_frame) {
		tcopy_unmap(mapping);
	} else if (mapping) {
		PyThreadState *saved = PyEval_SaveThread();

		tcopy_unmap(mapping);
		PyEval_RestoreThread(saved);
	}
	PyObject_Free(self);
	Py_DECREF(memory_type);
}

static bool asks_for(int flags, int request)
{
	return (flags & request) == request;
}

static const char *find_obstacle(const Py_buffer *view, int flags)
{
	if (asks_for(flags, PyBUF_WRITABLE) && view->readonly)
		return "is read-only";
	if ((!asks_for(flags, PyBUF_STRIDES) || asks_for(flags, PyBUF_C_CONTIGUOUS)) &&
	    !PyBuffer_IsContiguous(view, 'C'))
		return "is not contiguous in row-major order";
	if (asks_for(flags, PyBUF_F_CONTIGUOUS) && !PyBuffer_IsContiguous(view, 'F'))
		return "is not contiguous in column-major order";
	if (asks_for(flags, PyBUF_ANY_CONTIGUOUS) && !PyBuffer_IsContiguous(view, 'A'))
		return "is not contiguous";
	return NULL;
}

static int memory_get_buffer(PyObject *self, Py_buffer *view, int flags)
{
	const Py_buffer *full = &((struct memory *)self)->view;
	const char *obstacle = find_obstacle(full, flags);

	if (obstacle) {
		view->obj = NULL;
		PyErr_Format(PyExc_BufferError, "the tensor %s", obstacle);
		return -1;
	}

	*view = *full;
	view->obj = Py_NewRef(self);
	view->format = asks_for(flags, PyBUF_FORMAT) ? full->format : NULL;
	view->strides = asks_for(flags, PyBUF_STRIDES) ? full->strides : NULL;
	if (!asks_for(flags, PyBUF_ND)) {
		view->shape = NULL;
		view->ndim = 1;
	}
	return 0;
}

struct memory *memory_new(const tcopy_tensor_info *info, const char *format)
{
	struct memory *memory = (struct memory *)PyType_GenericAlloc(memory_type, 0);
	Py_buffer *view;

	if (!memory)
		return NULL;

	memcpy(memory->format, format, strnlen(format, sizeof(memory->format) - 1));
	view = &memory->view;
	view->itemsize = (Py_ssize_t)tcopy_dtype_size(info->dtype);
	view->readonly = !info->writable;
	view->ndim = info->rank;
	view->format = memory->format;
	view->shape = info->rank ? memory->shape : NULL;
	view->strides = info->rank ? memory->strides : NULL;
	for (int i = 0; i < info->rank; i++) {
		memory->shape[i] = info->shape[i];
		memory->strides[i] = info->strides[i] * view->itemsize;
	}
	return memory;
}

void memory_take_mapping(struct memory *memory, tcopy_mapping *mapping)
{
	void *data = tcopy_mapping_data(mapping);

	memory->mapping = mapping;
	/* Consumers take NULL for no buffer at all. */
	memory->view.buf = data ? data : memory->shape;
	memory->view.len = data ? memory->view.itemsize : 0;
	for (int i = 0; i < memory->view.ndim; i++)
		memory->view.len *= memory->shape[i];
}

struct memory *memory_from(PyObject *object)
{
	if (Py_IS_TYPE(object, memory_type) && ((struct memory *)object)->mapping)
		return (struct memory *)object;

	PyErr_Format(PyExc_TypeError, "%R is no mapped Memory", object);
	return NULL;
}

/* Even an array that says it is read-only can reach a library that writes to it all the same. */
struct memory *memory_map(struct call *call, tcopy_client *client, tcopy_tensor tensor,
                          const tcopy_tensor_info *info, const char *format)
{
	struct memory *memory = memory_new(info, format);
	tcopy_mapping *mapping;

	if (!memory)
		return NULL;
	if (!CALL(tcopy_map_copy_on_write(client, &tensor, 1, &mapping))) {
		Py_DECREF(&memory->object);
		return NULL;
	}

	memory_take_mapping(memory, mapping);
	return memory;
}

FUNCTION(map)
{
	tcopy_tensor_info info = { .size = sizeof(info) };
	tcopy_client *client;
	tcopy_tensor tensor;
	const char *format;

	if (!PyArg_ParseTuple(args, "O&O&s", to_client, &client, to_tensor, &tensor, &format) ||
	    !succeeded(tcopy_describe(client, tensor, &info)))
		return NULL;
	return (PyObject *)memory_map(call, client, tensor, &info, format);
}

FUNCTION(unpark)
{
	long long timeout_ms;

	if (!PyArg_ParseTuple(args, "L", &timeout_ms))
		return NULL;

	call_limit(call, timeout_ms);
	return CALL(tcopy_unpark()) ? Py_NewRef(Py_None) : NULL;
}

FUNCTION(keep_parked)
{
	int keep;

	return PyArg_ParseTuple(args, "p", &keep) ? PyBool_FromLong(tcopy_keep_parked(keep)) : NULL;
}

/* Where the first element of any object with a buffer is. */
FUNCTION(address)
{
	PyObject *object, *address;
	Py_buffer view;

	if (!PyArg_ParseTuple(args, "O", &object) ||
	    PyObject_GetBuffer(object, &view, PyBUF_RECORDS_RO) < 0)
		return NULL;
	address = PyLong_FromVoidPtr(view.buf);
	PyBuffer_Release(&view);
	return address;
}

/* For memory that work which was given up on may yet touch. */
FUNCTION(keep_for_ever)
{
	PyObject *object;

	if (!PyArg_ParseTuple(args, "O", &object))
		return NULL;
	Py_INCREF(object);
	Py_RETURN_NONE;
}

int memory_add_type(PyObject *module)
{
	static PyType_Slot slots[] = { { Py_tp_dealloc, memory_dealloc },
		                       { Py_bf_getbuffer, memory_get_buffer },
		                       { 0 } };
	static PyType_Spec spec = { "tcopy._core.Memory", sizeof(struct memory), 0,
		                    Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots };

	memory_type = add_type(module, &spec);
	return memory_type ? 0 : -1;
}

PyMethodDef memory_functions[] = {
	ROW(map), ROW(unpark), ROW(keep_parked), ROW(address), ROW(keep_for_ever), { 0 },
};
