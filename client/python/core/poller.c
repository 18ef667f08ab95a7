/* Pollers, for asyncio. */
#include "client/python/core/core.h"

FUNCTION(poller_create)
{
	tcopy_poller *poller;
	int fd;

	if (!PyArg_ParseTuple(args, "") || !succeeded(tcopy_poller_create(&poller)))
		return NULL;

	fd = tcopy_poller_fd(poller);
	return Py_BuildValue("Ni", from_poller(poller), fd);
}

FUNCTION(poller_add_fence)
{
	tcopy_poller *poller;
	tcopy_fence *fence;
	uint64_t tag;

	if (!PyArg_ParseTuple(args, "O&KO&", to_poller, &poller, &tag, to_fence, &fence) ||
	    !CALL(tcopy_poller_add_fence(poller, fence, tag)))
		return NULL;
	Py_RETURN_NONE;
}

FUNCTION(poller_add_open)
{
	tcopy_open_options options = { .size = sizeof(options) };
	tcopy_poller *poller;
	tcopy_client *client;
	const char *name;
	uint64_t tag;
	int writable;

	if (!PyArg_ParseTuple(args, "O&KO&spKL", to_poller, &poller, &tag, to_client, &client,
	                      &name, &writable, &options.newer_than, &options.timeout_ms))
		return NULL;

	options.writable = writable;
	return CALL(tcopy_poller_add_open(poller, client, name, &options, tag)) ? Py_NewRef(Py_None)
	                                                                        : NULL;
}

FUNCTION(poller_cancel)
{
	tcopy_poller *poller;
	uint64_t tag;

	if (!PyArg_ParseTuple(args, "O&K", to_poller, &poller, &tag))
		return NULL;

	call_enter(call);
	tcopy_poller_cancel(poller, tag);
	call_leave(call);
	Py_RETURN_NONE;
}

/* None, or a tag and its outcome: a bundle, None for a fence, or an exception to raise. */
FUNCTION(poller_next)
{
	tcopy_poller *poller;
	tcopy_event event;
	PyObject *outcome;

	if (!PyArg_ParseTuple(args, "O&", to_poller, &poller) ||
	    !CALL(tcopy_poller_next(poller, &event)))
		return NULL;
	if (event.kind == TCOPY_EVENT_NONE)
		Py_RETURN_NONE;

	if (event.status != TCOPY_OK)
		outcome = PyObject_CallFunction(error_type(event.status), "s", tcopy_last_error());
	else
		outcome = event.bundle ? from_bundle(event.bundle) : Py_NewRef(Py_None);
	return Py_BuildValue("KN", event.tag, outcome);
}

PyMethodDef poller_functions[] = {
	ROW(poller_create), ROW(poller_add_fence), ROW(poller_add_open),
	ROW(poller_cancel), ROW(poller_next),      { 0 },
};
