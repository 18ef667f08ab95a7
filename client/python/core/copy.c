/* The calls that take operands, and the fences that they give. */
#include "client/python/core/operands.h"

_Static_assert(sizeof(tcopy_pair) == 2 * sizeof(tcopy_operand), "pairs are operands side by side");

FUNCTION(copy)
{
	tcopy_copy_options options = { .size = sizeof(options) };
	PyObject *list, *result = NULL;
	struct operands operands;
	tcopy_client *client;
	int reshape;

	if (!PyArg_ParseTuple(args, "O&OpO&", to_client, &client, &list, &reshape, to_address,
	                      &options.stream))
		return NULL;

	options.reshape = reshape;
	if (operands_init(&operands, list) &&
	    CALL(tcopy_copy_many(client, (tcopy_pair *)operands.list, operands.count / 2,
	                         &options)))
		result = Py_NewRef(Py_None);
	operands_deinit(&operands);
	return result;
}

/* Enters @held in @kept under the fence, unless it is None. Failing that, it is never freed. */
static PyObject *from_keeping_fence(tcopy_fence *fence, PyObject *kept, PyObject *held)
{
	PyObject *capsule = from_fence(fence);

	if (held != Py_None && (!capsule || PyDict_SetItem(kept, capsule, held) < 0)) {
		Py_INCREF(held);
		Py_CLEAR(capsule);
	}
	return capsule;
}

FUNCTION(copy_async)
{
	tcopy_copy_options options = { .size = sizeof(options) };
	PyObject *list, *kept, *held, *result = NULL;
	struct operands operands;
	tcopy_client *client;
	tcopy_fence *fence;
	int reshape;

	if (!PyArg_ParseTuple(args, "O&OpO&O!O", to_client, &client, &list, &reshape, to_address,
	                      &options.stream, &PyDict_Type, &kept, &held))
		return NULL;

	options.reshape = reshape;
	if (operands_init(&operands, list) &&
	    CALL(tcopy_copy_async(client, (tcopy_pair *)operands.list, operands.count / 2, &options,
	                          &fence)))
		result = from_keeping_fence(fence, kept, held);
	operands_deinit(&operands);
	return result;
}

static PyObject *from_tensors(const tcopy_tensor *tensors, size_t count)
{
	PyObject *list = PyList_New((Py_ssize_t)count);

	for (size_t i = 0; list && i < count; i++) {
		PyObject *id = from_tensor(tensors[i]);

		if (!id || PyList_SetItem(list, (Py_ssize_t)i, id) < 0)
			Py_CLEAR(list);
	}
	return list;
}

static PyObject *put(struct call *call, tcopy_client *client, PyObject *list,
                     const tcopy_put_options *options)
{
	tcopy_tensor *tensors = NULL;
	struct operands operands;
	PyObject *result = NULL;
	size_t count;

	if (operands_init(&operands, list) &&
	    (tensors = allocate_for(list, sizeof(*tensors), &count)) &&
	    CALL(tcopy_put(client, operands.list, count, options, tensors)) &&
	    keep_new_tensors(call, client, tensors, count))
		result = from_tensors(tensors, count);
	PyMem_Free(tensors);
	operands_deinit(&operands);
	return result;
}

FUNCTION(put)
{
	PyObject *list, *tuple, *result = NULL;
	struct put_options chosen;
	tcopy_client *client;

	if (!PyArg_ParseTuple(args, "O&OO", to_client, &client, &list, &tuple))
		return NULL;

	if (put_options_init(&chosen, tuple))
		result = put(call, client, list, &chosen.options);
	put_options_deinit(&chosen);
	return result;
}

/* The put's options have a key for each input. */
static PyObject *update(struct call *call, tcopy_client *client, const char *name, PyObject *list,
                        const tcopy_update_options *options)
{
	tcopy_change *changes = NULL;
	struct operands operands;
	PyObject *result = NULL;
	uint64_t version;
	size_t count;

	if (operands_init(&operands, list) &&
	    (changes = allocate_for(list, sizeof(*changes), &count))) {
		for (size_t i = 0; i < count; i++)
			changes[i] = (tcopy_change){ options->put->keys[i], operands.list[i] };
		if (CALL(tcopy_update(client, name, changes, count, options, &version)))
			result = PyLong_FromUnsignedLongLong(version);
	}
	PyMem_Free(changes);
	operands_deinit(&operands);
	return result;
}

FUNCTION(update)
{
	PyObject *list, *tuple, *removed, *pairs, *result = NULL;
	tcopy_metadatum *metadata = NULL;
	struct texts remove = { 0 };
	struct condition condition;
	struct put_options chosen;
	tcopy_client *client;
	size_t n_metadata;
	const char *name;

	if (!PyArg_ParseTuple(args, "O&sOOOOO&", to_client, &client, &name, &list, &tuple, &removed,
	                      &pairs, to_condition, &condition))
		return NULL;

	if (put_options_init(&chosen, tuple) && texts_init(&remove, removed) &&
	    (metadata = metadata_new(pairs, &n_metadata))) {
		tcopy_update_options options = { sizeof(options),  remove.items, remove.count,
			                         metadata,         n_metadata,   &chosen.options,
			                         condition.version };

		result = update(call, client, name, list, &options);
	}
	PyMem_Free(metadata);
	PyMem_Free((void *)remove.items);
	put_options_deinit(&chosen);
	return result;
}

FUNCTION(adopt)
{
	tcopy_adopt_options options = { .size = sizeof(options) };
	PyObject *object, *kept, *held, *result = NULL;
	const tcopy_array *array;
	tcopy_client *client;
	tcopy_tensor tensor;
	tcopy_fence *fence = NULL;

	if (!PyArg_ParseTuple(args, "O&OIO&O!O", to_client, &client, &object, &options.mode,
	                      to_address, &options.stream, &PyDict_Type, &kept, &held))
		return NULL;

	array = array_new(object);
	if (array && CALL(tcopy_adopt(client, array, &options, &tensor, &fence))) {
		PyObject *returned = from_keeping_fence(fence, kept, held);

		if (returned)
			result = from_new_tensor(call, client, tensor);
		else
			tcopy_delete(client, tensor);
		Py_XDECREF(returned);
	} else if (fence) {
		PyObject *type, *value, *traceback;

		PyErr_Fetch(&type, &value, &traceback);
		Py_XDECREF(from_keeping_fence(fence, kept, held));
		PyErr_Restore(type, value, traceback);
	}
	PyMem_Free((void *)array);
	return result;
}

/* For a delivery, whose time starts when this process has ended. */
FUNCTION(share_array)
{
	tcopy_share_options options = { .size = sizeof(options), .ttl_from_exit = true };
	char token[TCOPY_TOKEN_SIZE], socket[TCOPY_SOCKET_SIZE];
	PyObject *object, *result = NULL;
	const tcopy_array *array;

	if (!PyArg_ParseTuple(args, "OL", &object, &options.ttl_ms))
		return NULL;

	array = array_new(object);
	if (array && CALL(tcopy_share_array(array, &options, token, socket)))
		result = Py_BuildValue("Ns", PyUnicode_DecodeFSDefault(socket), token);
	PyMem_Free((void *)array);
	return result;
}

FUNCTION(stream_wait)
{
	tcopy_client *client;
	const char *device;
	void *stream;

	if (!PyArg_ParseTuple(args, "O&sO&", to_client, &client, &device, to_address, &stream) ||
	    !CALL(tcopy_stream_wait(client, device, stream)))
		return NULL;
	Py_RETURN_NONE;
}

/* Work that has failed has ended too. */
FUNCTION(fence_ends_within)
{
	long long timeout_ms;
	tcopy_status status;
	tcopy_fence *fence;

	if (!PyArg_ParseTuple(args, "O&L", to_fence, &fence, &timeout_ms))
		return NULL;

	status = RUN(tcopy_fence_wait(fence, timeout_ms));
	return PyBool_FromLong(status != TCOPY_ERROR_TIMEOUT);
}

FUNCTION(fence_check)
{
	tcopy_fence *fence;

	if (!PyArg_ParseTuple(args, "O&", to_fence, &fence) || !CALL(tcopy_fence_wait(fence, 0)))
		return NULL;
	Py_RETURN_NONE;
}

PyMethodDef copy_functions[] = {
	ROW(copy),        ROW(copy_async),
	ROW(put),         ROW(update),
	ROW(adopt),       ROW(share_array),
	ROW(stream_wait), ROW(fence_ends_within),
	ROW(fence_check), { 0 },
};
