/* Owner and Handle: the parts of Client and Tensor that the hot calls read with no Python. */
#pragma once

#include "client/python/core/core.h"

struct owner {
	PyObject object;
	PyObject *connection; /* None once it is closed */
	long long generation; /* Handles of an earlier one were deleted */
	PyObject *made_while_lending;
};

struct handle {
	PyObject object;
	struct owner *owner;
	PyObject *connection; /* NULL once it is dropped */
	tcopy_client *client;
	tcopy_tensor tensor;
	long long generation;
	PyObject *described, *interface; /* Tensor's own */
};

/* NULL, with no exception, unless @object is a Handle that can be used. */
struct handle *handle_if_live(PyObject *object);
/* The same, for an Owner that is not closed. */
struct owner *owner_if_open(PyObject *object);

/* An object of @type, a Handle's, that takes @tensor even if it fails. */
PyObject *handle_wrap(PyTypeObject *type, struct owner *owner, PyObject *connection,
                      tcopy_tensor tensor);
