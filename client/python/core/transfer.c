/* Transfers, for tcopy.distributed. Lists come as the addresses of PyTorch's tensors. */
#include "client/python/core/core.h"

FUNCTION(transfer_offer)
{
	tcopy_transfer *transfer;
	tcopy_client *client;
	const char *name;

	if (!PyArg_ParseTuple(args, "O&s", to_client, &client, &name) ||
	    !CALL(tcopy_transfer_offer(client, name, &transfer)))
		return NULL;
	return from_transfer(transfer);
}

FUNCTION(transfer_accept)
{
	tcopy_accept_options options = { .size = sizeof(options) };
	tcopy_transfer *transfer;
	tcopy_client *client;
	Py_ssize_t n_bytes;
	void *description;
	const char *name;

	if (!PyArg_ParseTuple(args, "O&sO&nzzK(KK)", to_client, &client, &name, to_address,
	                      &description, &n_bytes, &options.device, &options.gpu, &options.mode,
	                      &options.evict, &options.persistent) ||
	    !CALL(tcopy_transfer_accept(client, name, description, (size_t)n_bytes, &options,
	                                &transfer)))
		return NULL;
	return from_transfer(transfer);
}

FUNCTION(transfer_describe)
{
	tcopy_transfer_info info = { .size = sizeof(info) };
	tcopy_transfer *transfer;

	if (!PyArg_ParseTuple(args, "O&", to_transfer, &transfer) ||
	    !succeeded(tcopy_transfer_describe(transfer, &info)))
		return NULL;
	return Py_BuildValue("Knsy#y#", info.version, (Py_ssize_t)info.n_parts, info.device,
	                     info.description ? info.description : "",
	                     (Py_ssize_t)info.description_bytes,
	                     info.doubts ? (const char *)info.doubts : "",
	                     (Py_ssize_t)(info.doubts ? info.n_parts : 0));
}

FUNCTION(transfer_digest)
{
	tcopy_transfer *transfer;
	void *doubts, *digests;

	if (!PyArg_ParseTuple(args, "O&O&O&", to_transfer, &transfer, to_address, &doubts,
	                      to_address, &digests) ||
	    !CALL(tcopy_transfer_digest(transfer, doubts, digests)))
		return NULL;
	Py_RETURN_NONE;
}

FUNCTION(transfer_prepare)
{
	tcopy_transfer *transfer;
	void *digests, *marks;

	if (!PyArg_ParseTuple(args, "O&O&O&", to_transfer, &transfer, to_address, &digests,
	                      to_address, &marks) ||
	    !CALL(tcopy_transfer_prepare(transfer, digests, marks)))
		return NULL;
	Py_RETURN_NONE;
}

FUNCTION(transfer_cut)
{
	tcopy_transfer *transfer;
	Py_ssize_t max_piece_bytes;
	size_t n_pieces;
	void *marks;

	if (!PyArg_ParseTuple(args, "O&O&n", to_transfer, &transfer, to_address, &marks,
	                      &max_piece_bytes) ||
	    !CALL(tcopy_transfer_cut(transfer, marks, (size_t)max_piece_bytes, &n_pieces)))
		return NULL;
	return PyLong_FromSize_t(n_pieces);
}

FUNCTION(transfer_locate)
{
	tcopy_transfer *transfer;
	const char *device;
	Py_ssize_t piece;
	size_t n_bytes;
	void *data;

	if (!PyArg_ParseTuple(args, "O&ns", to_transfer, &transfer, &piece, &device) ||
	    !CALL(tcopy_transfer_locate(transfer, (size_t)piece, device, &data, &n_bytes)))
		return NULL;
	return Py_BuildValue("Nn", PyLong_FromVoidPtr(data), (Py_ssize_t)n_bytes);
}

FUNCTION(transfer_stage)
{
	tcopy_transfer *transfer;
	const char *device;
	Py_ssize_t piece;
	void *buffer;

	if (!PyArg_ParseTuple(args, "O&nsO&", to_transfer, &transfer, &piece, &device, to_address,
	                      &buffer) ||
	    !CALL(tcopy_transfer_stage(transfer, (size_t)piece, device, buffer)))
		return NULL;
	Py_RETURN_NONE;
}

FUNCTION(transfer_assemble)
{
	tcopy_transfer *transfer;

	if (!PyArg_ParseTuple(args, "O&", to_transfer, &transfer) ||
	    !CALL(tcopy_transfer_assemble(transfer)))
		return NULL;
	Py_RETURN_NONE;
}

FUNCTION(transfer_publish)
{
	tcopy_transfer *transfer;
	uint64_t version;

	if (!PyArg_ParseTuple(args, "O&", to_transfer, &transfer) ||
	    !CALL(tcopy_transfer_publish(transfer, &version)))
		return NULL;
	return PyLong_FromUnsignedLongLong(version);
}

PyMethodDef transfer_functions[] = {
	ROW(transfer_offer),
	ROW(transfer_accept),
	ROW(transfer_describe),
	ROW(transfer_digest),
	ROW(transfer_prepare),
	ROW(transfer_cut),
	ROW(transfer_locate),
	ROW(transfer_stage),
	ROW(transfer_assemble),
	ROW(transfer_publish),
	{ 0 },
};
