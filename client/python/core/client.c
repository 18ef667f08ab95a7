/* Connections, devices, reports and locks. */
#include "client/python/core/core.h"

/* Given a program, it starts that if there is no daemon. */
FUNCTION(connect)
{
	tcopy_connect_options options = { .size = sizeof(options) };
	tcopy_client *client;
	Py_ssize_t length;

	if (!PyArg_ParseTuple(args, "z#ILz#", &options.socket, &length, &options.n_threads,
	                      &options.timeout_ms, &options.program, &length))
		return NULL;

	options.start = options.program != NULL;
	return CALL(tcopy_connect(&options, &client)) ? from_client(client) : NULL;
}

FUNCTION(stop)
{
	tcopy_client *client;

	if (!PyArg_ParseTuple(args, "O&", to_client, &client) || !CALL(tcopy_stop(client)))
		return NULL;
	Py_RETURN_NONE;
}

FUNCTION(drain)
{
	long long timeout_ms;
	tcopy_client *client;

	if (!PyArg_ParseTuple(args, "O&L", to_client, &client, &timeout_ms))
		return NULL;

	stop_waiting_for_copies(PyTuple_GetItem(args, 0));
	return CALL(tcopy_drain(client, timeout_ms)) ? Py_NewRef(Py_None) : NULL;
}

FUNCTION(leave)
{
	tcopy_client *client;

	if (!PyArg_ParseTuple(args, "O&", to_client, &client))
		return NULL;

	call_enter(call);
	tcopy_leave(client);
	call_leave(call);
	Py_RETURN_NONE;
}

FUNCTION(socket)
{
	tcopy_client *client;

	if (!PyArg_ParseTuple(args, "O&", to_client, &client))
		return NULL;
	return PyUnicode_DecodeFSDefault(tcopy_socket(client));
}

FUNCTION(device_name)
{
	char name[TCOPY_DEVICE_NAME_SIZE];
	tcopy_client *client;
	const char *device;

	if (!PyArg_ParseTuple(args, "O&s", to_client, &client, &device) ||
	    !CALL(tcopy_device_name(client, device, name)))
		return NULL;
	return PyUnicode_FromString(name);
}

FUNCTION(locate)
{
	char name[TCOPY_DEVICE_NAME_SIZE];
	void *address;

	if (!PyArg_ParseTuple(args, "O&", to_address, &address) ||
	    !CALL(tcopy_locate(address, name)))
		return NULL;
	return PyUnicode_FromString(name);
}

static PyObject *take_text(char *chars)
{
	PyObject *text = PyUnicode_FromString(chars);

	free(chars);
	return text;
}

static PyObject *report(struct call *call, PyObject *args,
                        tcopy_status (*function)(tcopy_client *, char **))
{
	tcopy_client *client;
	char *json;

	if (!PyArg_ParseTuple(args, "O&", to_client, &client) || !CALL(function(client, &json)))
		return NULL;
	return take_text(json);
}

FUNCTION(report_status)
{
	return report(call, args, tcopy_report_status);
}

FUNCTION(report_names)
{
	return report(call, args, tcopy_report_names);
}

FUNCTION(report_clients)
{
	return report(call, args, tcopy_report_clients);
}

FUNCTION(report_devices)
{
	return report(call, args, tcopy_report_devices);
}

FUNCTION(report_channels)
{
	return report(call, args, tcopy_report_channels);
}

FUNCTION(report_metrics)
{
	return report(call, args, tcopy_report_metrics);
}

FUNCTION(report_check)
{
	tcopy_connect_options options = { .size = sizeof(options) };
	Py_ssize_t length;
	const char *name;
	char *json;

	if (!PyArg_ParseTuple(args, "z#s", &options.socket, &length, &name) ||
	    !CALL(tcopy_report_check(&options, name, &json)))
		return NULL;
	return take_text(json);
}

FUNCTION(lock)
{
	tcopy_lock_options options = { .size = sizeof(options),
		                       .progress = call_report,
		                       .context = call };
	tcopy_client *client;
	tcopy_lock *lock;
	const char *name;

	if (!PyArg_ParseTuple(args, "O&sLO", to_client, &client, &name, &options.timeout_ms,
	                      &call->progress) ||
	    !CALL(tcopy_lock_acquire(client, name, &options, &lock)))
		return NULL;
	return from_lock(lock);
}

FUNCTION(unlock)
{
	PyObject *capsule;
	tcopy_lock *lock;

	if (!PyArg_ParseTuple(args, "O", &capsule) || !(lock = take_lock(capsule)) ||
	    !CALL(tcopy_unlock(lock)))
		return NULL;
	Py_RETURN_NONE;
}

FUNCTION(revoke_all)
{
	tcopy_client *client;
	uint64_t n_tokens;
	long long pid;

	if (!PyArg_ParseTuple(args, "O&L", to_client, &client, &pid) ||
	    !CALL(tcopy_revoke_all(client, pid, &n_tokens)))
		return NULL;
	return PyLong_FromUnsignedLongLong(n_tokens);
}

FUNCTION(revoke)
{
	tcopy_client *client;
	const char *token;

	if (!PyArg_ParseTuple(args, "O&s", to_client, &client, &token) ||
	    !CALL(tcopy_revoke(client, token)))
		return NULL;
	Py_RETURN_NONE;
}

PyMethodDef client_functions[] = {
	ROW(connect),
	ROW(stop),
	ROW(drain),
	ROW(leave),
	ROW(socket),
	ROW(device_name),
	ROW(locate),
	ROW(report_status),
	ROW(report_names),
	ROW(report_clients),
	ROW(report_devices),
	ROW(report_metrics),
	ROW(report_check),
	ROW(lock),
	ROW(unlock),
	ROW(revoke),
	ROW(revoke_all),
	ROW(report_channels),
	{ 0 },
};
