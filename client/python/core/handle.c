/*
 * Handle, the base of Tensor. It owns a tensor's id and keeps its connection. A __del__ that is
 * written in Python would swallow Ctrl-C, and before 3.12 such a class cannot have a buffer.
 */
#include "client/python/core/core.h"

struct handle {
	PyObject object;
	PyObject *connection; /* NULL once it is dropped */
	tcopy_client *client;
	tcopy_tensor tensor;
};

/* After tcopy_delete_all(), Handles are left that have nothing to delete. */
static bool drop(struct handle *handle)
{
	if (!handle->connection)
		return false;

	tcopy_delete(handle->client, handle->tensor);
	handle->tensor.id = 0;
	Py_CLEAR(handle->connection);
	return true;
}

static int handle_init(PyObject *self, PyObject *args, PyObject *keywords __attribute__((unused)))
{
	struct handle *handle = (struct handle *)self;

	drop(handle);
	if (!PyArg_ParseTuple(args, "O&O&", to_client, &handle->client, to_tensor, &handle->tensor))
		return -1;
	handle->connection = Py_NewRef(PyTuple_GetItem(args, 0));
	return 0;
}

static void handle_dealloc(PyObject *self)
{
	PyTypeObject *type = Py_TYPE(self);

	drop((struct handle *)self);
	((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
	Py_DECREF(type);
}

static PyObject *handle_drop(PyObject *self, PyObject *nothing __attribute__((unused)))
{
	return PyBool_FromLong(drop((struct handle *)self));
}

static PyObject *handle_get_id(PyObject *self, void *nothing __attribute__((unused)))
{
	return from_tensor(((struct handle *)self)->tensor);
}

static PyObject *handle_get_connection(PyObject *self, void *nothing __attribute__((unused)))
{
	PyObject *connection = ((struct handle *)self)->connection;

	return Py_NewRef(connection ? connection : Py_None);
}

static int handle_get_buffer(PyObject *self, Py_buffer *view, int flags)
{
	PyObject *memory = PyObject_CallMethod(self, "_buffer", "i",
	                                       (flags & PyBUF_ND) == PyBUF_ND);
	int r = memory ? PyObject_GetBuffer(memory, view, flags) : -1;

	if (r < 0)
		view->obj = NULL;
	Py_XDECREF(memory);
	return r;
}

int handle_add_type(PyObject *module)
{
	static PyMethodDef methods[] = { { "_drop", handle_drop, METH_NOARGS, NULL }, { 0 } };
	static PyGetSetDef fields[] = { { .name = "_handle", .get = handle_get_id },
		                        { .name = "_connection", .get = handle_get_connection },
		                        { 0 } };
	static PyType_Slot slots[] = { { Py_tp_init, handle_init },
		                       { Py_tp_dealloc, handle_dealloc },
		                       { Py_tp_methods, methods },
		                       { Py_tp_getset, fields },
		                       { Py_bf_getbuffer, handle_get_buffer },
		                       { 0 } };
	static PyType_Spec spec = { "tcopy._core.Handle", sizeof(struct handle), 0,
		                    Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots };

	return add_type(module, &spec) ? 0 : -1;
}
