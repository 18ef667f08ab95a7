/*
 * Handle, the base of Tensor. It owns a tensor's id and keeps its connection. A __del__ that is
 * written in Python would swallow Ctrl-C, and before 3.12 such a class cannot have a buffer.
 */
#include "client/python/core/handle.h"

#include <structmember.h>

static PyTypeObject *owner_type, *handle_type;

struct owner *owner_if_open(PyObject *object)
{
	struct owner *owner = (struct owner *)object;

	if (!PyObject_TypeCheck(object, owner_type))
		return NULL;
	return owner->connection && owner->connection != Py_None ? owner : NULL;
}

struct handle *handle_if_live(PyObject *object)
{
	struct handle *handle = (struct handle *)object;

	if (!PyObject_TypeCheck(object, handle_type) || !handle->connection || !handle->owner)
		return NULL;
	return handle->owner->connection == handle->connection &&
	                       handle->owner->generation == handle->generation
	               ? handle
	               : NULL;
}

static int owner_traverse(PyObject *self, visitproc visit, void *arg)
{
	Py_VISIT(((struct owner *)self)->made_while_lending);
	Py_VISIT(Py_TYPE(self));
	return 0;
}

static void owner_dealloc(PyObject *self)
{
	PyTypeObject *type = Py_TYPE(self);

	PyObject_GC_UnTrack(self);
	Py_CLEAR(((struct owner *)self)->made_while_lending);
	Py_CLEAR(((struct owner *)self)->connection);
	PyObject_GC_Del(self);
	Py_DECREF(type);
}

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

static bool handle_fill(struct handle *handle, struct owner *owner, PyObject *connection,
                        tcopy_tensor tensor)
{
	PyObject *lent = owner->made_while_lending;
	PyObject *result;

	handle->client = PyCapsule_GetPointer(connection, "tcopy.client");
	handle->connection = Py_NewRef(connection);
	handle->tensor = tensor;
	handle->owner = (struct owner *)Py_NewRef(&owner->object);
	handle->generation = owner->generation;
	if (!lent || lent == Py_None)
		return true;

	result = PyObject_CallMethod(lent, "add", "O", handle);
	Py_XDECREF(result);
	return result != NULL;
}

PyObject *handle_wrap(PyTypeObject *type, struct owner *owner, PyObject *connection,
                      tcopy_tensor tensor)
{
	PyObject *self = PyType_GenericAlloc(type, 0);

	if (!self)
		tcopy_delete(PyCapsule_GetPointer(connection, "tcopy.client"), tensor);
	else if (!handle_fill((struct handle *)self, owner, connection, tensor))
		Py_CLEAR(self);
	return self;
}

static int handle_init(PyObject *self, PyObject *args, PyObject *keywords __attribute__((unused)))
{
	struct handle *handle = (struct handle *)self;
	PyObject *owner, *connection;
	tcopy_tensor tensor;
	bool is_filled;

	if (!PyArg_ParseTuple(args, "O!O&", owner_type, &owner, to_tensor, &tensor))
		return -1;
	if (handle->owner) {
		PyErr_SetString(PyExc_TypeError, "a Tensor is made only once");
		return -1;
	}

	/* Client's own property has the words for one that is closed. */
	connection = PyObject_GetAttrString(owner, "_core");
	is_filled = connection && handle_fill(handle, (struct owner *)owner, connection, tensor);
	Py_XDECREF(connection);
	return is_filled ? 0 : -1;
}

static int handle_traverse(PyObject *self, visitproc visit, void *arg)
{
	Py_VISIT((PyObject *)((struct handle *)self)->owner);
	Py_VISIT(Py_TYPE(self));
	return 0;
}

static void handle_dealloc(PyObject *self)
{
	struct handle *handle = (struct handle *)self;
	PyTypeObject *type = Py_TYPE(self);

	PyObject_GC_UnTrack(self);
	Py_CLEAR(handle->interface);
	Py_CLEAR(handle->described);
	Py_XDECREF((PyObject *)handle->owner);
	drop(handle);
	PyObject_GC_Del(self);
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

#define MEMBER(name, kind, type, field, flags)                        \
	{                                                             \
		name, kind, offsetof(struct type, field), flags, NULL \
	}

static PyTypeObject *add_owner_type(PyObject *module)
{
	static PyMemberDef members[] = {
		MEMBER("_connection", T_OBJECT_EX, owner, connection, 0),
		MEMBER("_generation", T_LONGLONG, owner, generation, 0),
		MEMBER("_made_while_lending", T_OBJECT, owner, made_while_lending, 0),
		{ 0 },
	};
	static PyType_Slot slots[] = { { Py_tp_dealloc, owner_dealloc },
		                       { Py_tp_traverse, owner_traverse },
		                       { Py_tp_members, members },
		                       { 0 } };
	static PyType_Spec spec = { "tcopy._core.Owner", sizeof(struct owner), 0,
		                    Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
		                    slots };

	return add_type(module, &spec);
}

int handle_add_type(PyObject *module)
{
	static PyMethodDef methods[] = { { "_drop", handle_drop, METH_NOARGS, NULL }, { 0 } };
	static PyMemberDef members[] = {
		MEMBER("_client", T_OBJECT_EX, handle, owner, READONLY),
		MEMBER("_generation", T_LONGLONG, handle, generation, READONLY),
		MEMBER("_described", T_OBJECT, handle, described, 0),
		MEMBER("_interface", T_OBJECT, handle, interface, 0),
		{ 0 },
	};
	static PyGetSetDef fields[] = { { .name = "_handle", .get = handle_get_id },
		                        { .name = "_connection", .get = handle_get_connection },
		                        { 0 } };
	static PyType_Slot slots[] = { { Py_tp_init, handle_init },
		                       { Py_tp_dealloc, handle_dealloc },
		                       { Py_tp_traverse, handle_traverse },
		                       { Py_tp_methods, methods },
		                       { Py_tp_members, members },
		                       { Py_tp_getset, fields },
		                       { Py_bf_getbuffer, handle_get_buffer },
		                       { 0 } };
	static PyType_Spec spec = { "tcopy._core.Handle", sizeof(struct handle), 0,
		                    Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
		                    slots };

	owner_type = add_owner_type(module);
	handle_type = owner_type ? add_type(module, &spec) : NULL;
	return handle_type ? 0 : -1;
}
