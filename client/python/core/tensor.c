/* Making, describing, passing and deleting tensors. */
#include "client/python/core/core.h"

FUNCTION(create)
{
	tcopy_create_options options = { .size = sizeof(options) };
	struct dims shape, strides;
	int uninitialised, pinned;
	tcopy_client *client;
	tcopy_tensor tensor;
	tcopy_dtype dtype;

	if (!PyArg_ParseTuple(args, "O&O&O&O&(zIi)pp", to_client, &client, to_dtype, &dtype,
	                      to_dims, &shape, to_dims, &strides, &options.device, &options.mode,
	                      &options.sharing, &pinned, &uninitialised))
		return NULL;

	options.strides = strides.values;
	options.pinned = pinned;
	options.uninitialised = uninitialised;
	return CALL(tcopy_create(client, dtype, shape.count, shape.values, &options, &tensor))
	               ? from_new_tensor(call, client, tensor)
	               : NULL;
}

FUNCTION(reinterpret)
{
	tcopy_reinterpret_options options = { .size = sizeof(options) };
	struct dims shape, strides;
	int conjugate, negate;
	tcopy_tensor base, view;
	tcopy_client *client;

	if (!PyArg_ParseTuple(args, "O&O&O&O&LO&pp", to_client, &client, to_tensor, &base, to_dims,
	                      &shape, to_dims, &strides, &options.offset, to_dtype, &options.dtype,
	                      &conjugate, &negate))
		return NULL;

	options.strides = strides.values;
	options.conjugate = conjugate;
	options.negate = negate;
	return CALL(tcopy_reinterpret(client, base, shape.count, shape.values, &options, &view))
	               ? from_new_tensor(call, client, view)
	               : NULL;
}

/* It never waits, and so keeps the GIL. */
FUNCTION(retain)
{
	tcopy_client *client;
	tcopy_tensor tensor;

	if (!PyArg_ParseTuple(args, "O&O&", to_client, &client, to_tensor, &tensor) ||
	    !succeeded(tcopy_retain(client, tensor)))
		return NULL;
	Py_RETURN_NONE;
}

FUNCTION(delete_all)
{
	tcopy_client *client;

	if (!PyArg_ParseTuple(args, "O&", to_client, &client) || !CALL(tcopy_delete_all(client)))
		return NULL;
	Py_RETURN_NONE;
}

FUNCTION(describe)
{
	tcopy_tensor_info info = { .size = sizeof(info) };
	tcopy_client *client;
	tcopy_tensor tensor;

	if (!PyArg_ParseTuple(args, "O&O&", to_client, &client, to_tensor, &tensor) ||
	    !succeeded(tcopy_describe(client, tensor, &info)))
		return NULL;
	return Py_BuildValue("snNNLsKIiNNNNKIIN", tcopy_dtype_name(info.dtype),
	                     tcopy_dtype_size(info.dtype), from_dims(info.shape, info.rank),
	                     from_dims(info.strides, info.rank), info.offset, info.device,
	                     info.storage_id, info.mode, info.sharing, PyBool_FromLong(info.pinned),
	                     PyBool_FromLong(info.writable), PyBool_FromLong(info.conjugate),
	                     PyBool_FromLong(info.negate), info.storage_bytes, info.owner,
	                     info.group, PyBool_FromLong(info.borrowed));
}

FUNCTION(ipc_handle)
{
	unsigned char handle[TCOPY_IPC_HANDLE_SIZE];
	tcopy_client *client;
	tcopy_tensor tensor;
	uint64_t byte_offset;

	if (!PyArg_ParseTuple(args, "O&O&", to_client, &client, to_tensor, &tensor) ||
	    !CALL(tcopy_ipc_handle(client, tensor, handle, &byte_offset)))
		return NULL;
	return Py_BuildValue("y#K", handle, sizeof(handle), byte_offset);
}

FUNCTION(share)
{
	tcopy_share_options options = { .size = sizeof(options) };
	char token[TCOPY_TOKEN_SIZE];
	tcopy_client *client;
	tcopy_tensor tensor;
	int from_exit, read_only;

	if (!PyArg_ParseTuple(args, "O&O&Lpp", to_client, &client, to_tensor, &tensor,
	                      &options.ttl_ms, &from_exit, &read_only))
		return NULL;

	options.ttl_from_exit = from_exit;
	options.read_only = read_only;
	return CALL(tcopy_share(client, tensor, &options, token))
	               ? from_new_token(call, client, token)
	               : NULL;
}

FUNCTION(attach)
{
	tcopy_client *client;
	tcopy_tensor tensor;
	const char *token;

	if (!PyArg_ParseTuple(args, "O&s", to_client, &client, &token) ||
	    !CALL(tcopy_attach(client, token, &tensor)))
		return NULL;
	return from_new_tensor(call, client, tensor);
}

FUNCTION(refcount)
{
	tcopy_client *client;
	tcopy_tensor tensor;
	uint64_t refcount;

	if (!PyArg_ParseTuple(args, "O&O&", to_client, &client, to_tensor, &tensor) ||
	    !CALL(tcopy_refcount(client, tensor, &refcount)))
		return NULL;
	return PyLong_FromUnsignedLongLong(refcount);
}

PyMethodDef tensor_functions[] = {
	ROW(create),     ROW(reinterpret), ROW(retain), ROW(delete_all), ROW(describe),
	ROW(ipc_handle), ROW(share),       ROW(attach), ROW(refcount),   { 0 },
};
