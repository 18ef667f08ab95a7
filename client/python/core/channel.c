/* Channels' writers and readers. */
#include "client/python/core/frame.h"
#include "client/python/core/operands.h"

/* A shorter copy is over before another thread could use the GIL. */
#define QUICK_BYTES (64 << 10)

FUNCTION(channel_create)
{
	tcopy_channel_options options = { .size = sizeof(options) };
	tcopy_channel *channel;
	tcopy_client *client;
	const char *name;
	int pinned;

	if (!PyArg_ParseTuple(args, "O&sKKziIp", to_client, &client, &name, &options.slots,
	                      &options.slot_bytes, &options.device, &options.on_full, &options.mode,
	                      &pinned))
		return NULL;

	options.pinned = pinned;
	return CALL(tcopy_channel_create(client, name, &options, &channel)) ? from_channel(channel)
	                                                                    : NULL;
}

FUNCTION(channel_close)
{
	tcopy_channel *channel;
	int ends_stream;

	if (!PyArg_ParseTuple(args, "O&p", to_channel, &channel, &ends_stream) ||
	    !CALL(ends_stream ? tcopy_channel_close(channel) : tcopy_channel_abandon(channel)))
		return NULL;
	Py_RETURN_NONE;
}

FUNCTION(channel_await_readers)
{
	tcopy_channel *channel;
	long long timeout_ms;
	Py_ssize_t n_wanted;
	size_t count;

	if (!PyArg_ParseTuple(args, "O&nL", to_channel, &channel, &n_wanted, &timeout_ms) ||
	    !CALL(tcopy_channel_await_readers(channel, (size_t)n_wanted, timeout_ms, &count)))
		return NULL;
	return PyLong_FromSize_t(count);
}

FUNCTION(channel_fd)
{
	tcopy_channel *channel;

	return PyArg_ParseTuple(args, "O&", to_channel, &channel)
	               ? PyLong_FromLong(tcopy_channel_fd(channel))
	               : NULL;
}

/* From a list of (key, dtype, shape). Give the tensors and the shapes to PyMem_Free(). */
static bool read_tensors(PyObject *list, tcopy_frame_tensor **tensors, struct dims **shapes,
                         size_t *count)
{
	*shapes = allocate_for(list, sizeof(**shapes), count);
	*tensors = *shapes ? allocate_for(list, sizeof(**tensors), count) : NULL;
	for (size_t i = 0; *tensors && i < *count; i++) {
		tcopy_frame_tensor *tensor = &(*tensors)[i];

		if (!PyArg_ParseTuple(PyList_GetItem(list, (Py_ssize_t)i), "zO&O&", &tensor->key,
		                      to_dtype, &tensor->dtype, to_dims, &(*shapes)[i]))
			return false;
		tensor->rank = (*shapes)[i].count;
		tensor->shape = (*shapes)[i].values;
	}
	return *tensors != NULL;
}

FUNCTION(channel_write)
{
	tcopy_frame_options options = { .size = sizeof(options) };
	PyObject *list, *type, *owner, *result = NULL;
	tcopy_frame_tensor *tensors;
	tcopy_channel *channel;
	long long timeout_ms;
	struct dims *shapes;
	tcopy_frame *frame;
	size_t count;

	if (!PyArg_ParseTuple(args, "O&Oy#O&LOO", to_channel, &channel, &list, &options.tag,
	                      &options.n_tag_bytes, to_address, &options.stream, &timeout_ms, &type,
	                      &owner))
		return NULL;

	if (read_tensors(list, &tensors, &shapes, &count) &&
	    CALL(tcopy_channel_write(channel, tensors, count, &options, timeout_ms, &frame)))
		result = from_frame(type, owner, frame, true);
	PyMem_Free(tensors);
	PyMem_Free(shapes);
	return result;
}

/* The keys are None for a lone input. */
FUNCTION(channel_send)
{
	tcopy_frame_options options = { .size = sizeof(options) };
	PyObject *list, *key_list, *result = NULL;
	tcopy_frame_input *inputs = NULL;
	struct texts keys = { 0 };
	struct operands operands;
	tcopy_channel *channel;
	long long timeout_ms;
	uint64_t sequence;
	size_t count;

	if (!PyArg_ParseTuple(args, "O&OOy#O&L", to_channel, &channel, &list, &key_list,
	                      &options.tag, &options.n_tag_bytes, to_address, &options.stream,
	                      &timeout_ms))
		return NULL;

	if (operands_init(&operands, list) && texts_init(&keys, key_list) &&
	    (inputs = allocate_for(list, sizeof(*inputs), &count))) {
		for (size_t i = 0; i < count; i++)
			inputs[i] = (tcopy_frame_input){ i < keys.count ? keys.items[i] : NULL,
				                         operands.list[i] };
		if (CALL(tcopy_channel_send(channel, inputs, count, &options, timeout_ms,
		                            &sequence)))
			result = PyLong_FromUnsignedLongLong(sequence);
	}
	PyMem_Free(inputs);
	PyMem_Free((void *)keys.items);
	operands_deinit(&operands);
	return result;
}

/* Letting the GIL go costs more than a small frame does, and under load a whole turn. */
static PyObject *send_buffer(tcopy_channel *channel, const Py_buffer *view, tcopy_dtype dtype,
                             const tcopy_frame_options *options, int64_t timeout_ms)
{
	int64_t shape[TCOPY_MAX_RANK];
	tcopy_array array = { sizeof(array), view->buf, dtype, view->ndim, .shape = shape };
	tcopy_frame_input input = { .input.array = &array };
	tcopy_status status = TCOPY_ERROR_TIMEOUT;
	struct call waiting = { 0 }, *call = &waiting;
	uint64_t sequence = 0;

	for (int i = 0; i < Py_MIN(view->ndim, TCOPY_MAX_RANK); i++)
		shape[i] = view->shape[i];
	if (view->len <= QUICK_BYTES)
		status = tcopy_channel_send(channel, &input, 1, options, 0, &sequence);
	if (status == TCOPY_ERROR_TIMEOUT)
		status =
			RUN(tcopy_channel_send(channel, &input, 1, options, timeout_ms, &sequence));
	return call_end(call, succeeded(status) ? PyLong_FromUnsignedLongLong(sequence) : NULL);
}

/* (channel, array, dtype's number, tag, timeout_ms), for slots on the host. None unless row-major.
 */
static PyObject *core_channel_send_plain(PyObject *module __attribute__((unused)),
                                         PyObject *const *args,
                                         Py_ssize_t n_args __attribute__((unused)))
{
	tcopy_frame_options options = { .size = sizeof(options) };
	tcopy_channel *channel;
	PyObject *result;
	Py_buffer view;

	if (!to_channel(args[0], &channel) ||
	    PyBytes_AsStringAndSize(args[3], (char **)&options.tag,
	                            (Py_ssize_t *)&options.n_tag_bytes) < 0 ||
	    PyObject_GetBuffer(args[1], &view, PyBUF_STRIDES) < 0)
		return NULL;

	result = PyBuffer_IsContiguous(&view, 'C')
	                 ? send_buffer(channel, &view, (tcopy_dtype)PyLong_AsLong(args[2]),
	                               &options, PyLong_AsLongLong(args[4]))
	                 : Py_NewRef(Py_None);
	PyBuffer_Release(&view);
	return result;
}

FUNCTION(subscribe)
{
	tcopy_subscribe_options options = { .size = sizeof(options) };
	tcopy_client *client;
	tcopy_reader *reader;
	const char *name;

	if (!PyArg_ParseTuple(args, "O&sL", to_client, &client, &name, &options.timeout_ms) ||
	    !CALL(tcopy_subscribe(client, name, &options, &reader)))
		return NULL;
	return from_reader(reader);
}

/* (reader, timeout_ms, type, owner). */
static PyObject *core_reader_receive(PyObject *module __attribute__((unused)),
                                     PyObject *const *args,
                                     Py_ssize_t n_args __attribute__((unused)))
{
	int64_t timeout_ms = PyLong_AsLongLong(args[1]);
	struct call waiting = { 0 }, *call = &waiting;
	tcopy_reader *reader;
	tcopy_frame *frame;

	if (!to_reader(args[0], &reader))
		return NULL;
	return call_end(call, CALL(tcopy_reader_receive(reader, timeout_ms, &frame))
	                              ? from_frame(args[2], args[3], frame, false)
	                              : NULL);
}

FUNCTION(reader_fd)
{
	tcopy_reader *reader;
	int fd;

	if (!PyArg_ParseTuple(args, "O&", to_reader, &reader) ||
	    !succeeded(tcopy_reader_fd(reader, &fd)))
		return NULL;
	return PyLong_FromLong(fd);
}

/* Whether it has a writer, and whether it has ended. */
FUNCTION(reader_state)
{
	tcopy_reader *reader;

	if (!PyArg_ParseTuple(args, "O&", to_reader, &reader))
		return NULL;
	return Py_BuildValue("NN", PyBool_FromLong(tcopy_reader_has_writer(reader)),
	                     PyBool_FromLong(tcopy_reader_has_ended(reader)));
}

FUNCTION(reader_close)
{
	tcopy_reader *reader;

	if (!PyArg_ParseTuple(args, "O&", to_reader, &reader))
		return NULL;
	tcopy_reader_close(reader);
	Py_RETURN_NONE;
}

/* Of a writer or a reader. */
FUNCTION(channel_describe)
{
	tcopy_channel_info info = { .size = sizeof(info) };
	PyObject *capsule;
	void *end;

	if (!PyArg_ParseTuple(args, "O", &capsule) ||
	    !(PyCapsule_IsValid(capsule, "tcopy.reader")
	              ? to_reader(capsule, &end) && succeeded(tcopy_reader_describe(end, &info))
	              : to_channel(capsule, &end) && succeeded(tcopy_channel_describe(end, &info))))
		return NULL;
	return Py_BuildValue("KKsiIKNN", info.slots, info.slot_bytes, info.device, info.on_full,
	                     info.mode, info.n_frames, PyBool_FromLong(info.pinned),
	                     PyBool_FromLong(info.is_pinned_here));
}

/* The names of the dtypes, by number. */
FUNCTION(dtype_names)
{
	PyObject *names = PyArg_ParseTuple(args, "") ? Py_BuildValue("[s]", "") : NULL;

	for (int number = 1; names && tcopy_dtype_name((tcopy_dtype)number); number++) {
		PyObject *name = PyUnicode_FromString(tcopy_dtype_name((tcopy_dtype)number));

		if (!name || PyList_Append(names, name) < 0)
			Py_CLEAR(names);
		Py_XDECREF(name);
	}
	return names;
}

#define FAST_ROW(name)                                                               \
	{                                                                            \
#name, (PyCFunction)(void (*)(void))core_##name, METH_FASTCALL, NULL \
	}

PyMethodDef channel_functions[] = {
	ROW(channel_create),
	ROW(channel_close),
	ROW(channel_await_readers),
	ROW(channel_fd),
	ROW(channel_write),
	ROW(channel_send),
	FAST_ROW(channel_send_plain),
	ROW(channel_describe),
	ROW(subscribe),
	FAST_ROW(reader_receive),
	ROW(reader_fd),
	ROW(reader_state),
	ROW(reader_close),
	ROW(dtype_names),
	{ 0 },
};
