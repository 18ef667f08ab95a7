/*
 * The hot calls, for live Tensors and plain arrays (plain.h). Each gives None, having done nothing,
 * for anything else.
 */
#include "client/python/core/handle.h"
#include "client/python/core/operands.h"
#include "client/python/core/plain.h"

/* As FUNCTION(), with the arguments as an array of exactly @count. */
#define QUICK(name, count)                                                                        \
	static PyObject *run_##name(struct call *call, PyObject *const *args);                    \
	static PyObject *core_##name(PyObject *module __attribute__((unused)),                    \
	                             PyObject *const *args, Py_ssize_t n_args)                    \
	{                                                                                         \
		struct call call = { 0 };                                                         \
                                                                                                  \
		if (n_args != (count))                                                            \
			return PyErr_Format(PyExc_TypeError, #name " takes %d arguments", count); \
		return call_end(&call, run_##name(&call, args));                                  \
	}                                                                                         \
	static PyObject *run_##name(struct call *call, PyObject *const *args)

#define QUICK_ROW(name)                                                              \
	{                                                                            \
#name, (PyCFunction)(void (*)(void))core_##name, METH_FASTCALL, NULL \
	}

static PyObject *none_unless_raised(void)
{
	return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

/* Another thread may close the client, or delete the Tensor, while the GIL is away. */
static PyObject *copy_pair(struct call *call, const struct handle *handle, const tcopy_pair *pair)
{
	PyObject *connection = Py_NewRef(handle->connection);
	tcopy_client *client = handle->client;
	bool is_done = CALL(tcopy_copy_many(client, pair, 1, NULL));

	Py_DECREF(connection);
	return is_done ? Py_NewRef(Py_True) : NULL;
}

QUICK(quick_copy, 2)
{
	const struct handle *dst = handle_if_live(args[0]), *src = handle_if_live(args[1]);
	PyObject *tensor = args[dst ? 0 : 1], *result;
	tcopy_pair pair = { 0 };
	struct plain plain;

	if (dst)
		pair.destination.tensor = dst->tensor;
	if (src)
		pair.source.tensor = src->tensor;
	if (dst && src)
		return dst->owner == src->owner ? copy_pair(call, dst, &pair) : Py_NewRef(Py_None);
	if ((!dst && !src) || !plain_init(&plain, args[dst ? 1 : 0], !dst))
		return none_unless_raised();

	/* Reading the array may have run Python. */
	(dst ? &pair.source : &pair.destination)->array = &plain.array;
	result = handle_if_live(tensor) ? copy_pair(call, dst ? dst : src, &pair)
	                                : Py_NewRef(Py_None);
	plain_deinit(&plain);
	return result;
}

struct inputs {
	struct plain *plains;
	tcopy_operand *operands;
	tcopy_tensor *tensors;
	size_t count, n_read;
};

static bool inputs_read(struct inputs *inputs, PyObject *tuple)
{
	for (size_t *i = &inputs->n_read; *i < inputs->count; ++*i) {
		if (!plain_init(&inputs->plains[*i], PyTuple_GetItem(tuple, (Py_ssize_t)*i), false))
			return false;
		inputs->operands[*i] = (tcopy_operand){ .array = &inputs->plains[*i].array };
	}
	return true;
}

static void inputs_deinit(struct inputs *inputs)
{
	for (size_t i = 0; i < inputs->n_read; i++)
		plain_deinit(&inputs->plains[i]);
	PyMem_Free(inputs->tensors);
	PyMem_Free(inputs->operands);
	PyMem_Free(inputs->plains);
}

/* It takes the tensors. */
static PyObject *list_handles(PyTypeObject *type, struct owner *owner, PyObject *connection,
                              const struct inputs *inputs)
{
	PyObject *list = PyList_New((Py_ssize_t)inputs->count);

	for (size_t i = 0; i < inputs->count; i++) {
		PyObject *handle = list ? handle_wrap(type, owner, connection, inputs->tensors[i])
		                        : NULL;

		if (!list)
			tcopy_delete(PyCapsule_GetPointer(connection, "tcopy.client"),
			             inputs->tensors[i]);
		else if (!handle || PyList_SetItem(list, (Py_ssize_t)i, handle) < 0)
			Py_CLEAR(list);
	}
	return list;
}

/* The arguments are Tensor's class, a Client, a tuple of inputs, and a put's options. */
QUICK(quick_put, 4)
{
	struct owner *owner = owner_if_open(args[1]);
	struct inputs inputs = { .count = (size_t)PyTuple_Size(args[2]) };
	PyObject *connection, *result = NULL;
	struct put_options chosen;
	tcopy_client *client;

	if (!owner || PyErr_Occurred())
		return none_unless_raised();

	connection = Py_NewRef(owner->connection);
	inputs.plains = PyMem_Malloc(inputs.count * sizeof(*inputs.plains));
	inputs.operands = PyMem_Malloc(inputs.count * sizeof(*inputs.operands));
	inputs.tensors = PyMem_Malloc(inputs.count * sizeof(*inputs.tensors));
	if (!put_options_init(&chosen, args[3]) || !to_client(connection, &client))
		result = NULL;
	else if (!inputs.plains || !inputs.operands || !inputs.tensors)
		PyErr_NoMemory();
	else if (!inputs_read(&inputs, args[2]))
		result = none_unless_raised();
	else if (CALL(tcopy_put(client, inputs.operands, inputs.count, &chosen.options,
	                        inputs.tensors)))
		result = list_handles((PyTypeObject *)args[0], owner, connection, &inputs);
	put_options_deinit(&chosen);
	inputs_deinit(&inputs);
	Py_DECREF(connection);
	return result;
}

/* Gives a new Memory, or else NULL with or without an exception. */
static struct memory *map_plain(struct call *call, PyObject *object, bool needs_format,
                                const struct plain_dtype **dtype)
{
	const struct handle *handle = handle_if_live(object);
	struct memory *memory;
	tcopy_tensor_info info;
	PyObject *connection;

	info.size = sizeof(info);
	if (!handle || tcopy_describe(handle->client, handle->tensor, &info) != TCOPY_OK ||
	    !(*dtype = plain_dtype_of(&info)) || (needs_format && !(*dtype)->format))
		return NULL;

	connection = Py_NewRef(handle->connection);
	memory = memory_map(call, handle->client, handle->tensor, &info,
	                    needs_format ? (*dtype)->format : "B");
	Py_DECREF(connection);
	return memory;
}

QUICK(quick_memory, 1)
{
	const struct plain_dtype *dtype;
	struct memory *memory = map_plain(call, args[0], true, &dtype);

	return memory ? &memory->object : none_unless_raised();
}

QUICK(quick_torch, 1)
{
	const struct dl_exchange *exchange = plain_torch_exchange();
	const struct plain_dtype *dtype;
	struct memory *memory = exchange ? map_plain(call, args[0], false, &dtype) : NULL;
	PyObject *array;

	if (!memory)
		return none_unless_raised();

	array = dlpack_give(exchange,
	                    (struct dl_tensor){ .device_type = DL_CPU,
	                                        .code = dtype->dl_code,
	                                        .bits = dtype->dl_bits,
	                                        .lanes = 1 },
	                    memory);
	Py_DECREF(&memory->object);
	return array;
}

/* The arguments are a Tensor, and how long it waits after this process has ended, in ms. */
QUICK(quick_send, 2)
{
	tcopy_share_options options = { .size = sizeof(options), .ttl_from_exit = true };
	const struct handle *handle = handle_if_live(args[0]);
	char token[TCOPY_TOKEN_SIZE];
	PyObject *connection, *result;
	tcopy_client *client;
	tcopy_tensor tensor;
	bool was_parked;

	options.ttl_ms = PyLong_AsLongLong(args[1]);
	if (!handle || PyErr_Occurred())
		return none_unless_raised();

	connection = Py_NewRef(handle->connection);
	client = handle->client;
	tensor = handle->tensor;
	was_parked = tcopy_keep_parked(true);
	result = CALL(tcopy_share(client, tensor, &options, token))
	                 ? from_new_token(call, client, token)
	                 : NULL;
	tcopy_keep_parked(was_parked);
	Py_DECREF(connection);
	return result;
}

/* The arguments are Tensor's class, a Client and a tensor's token. */
QUICK(quick_receive, 3)
{
	const char *token = PyUnicode_AsUTF8AndSize(args[2], NULL);
	struct owner *owner = owner_if_open(args[1]);
	PyObject *connection, *result = NULL;
	tcopy_client *client;
	tcopy_tensor tensor;

	if (!token || !owner)
		return none_unless_raised();

	connection = Py_NewRef(owner->connection);
	if (to_client(connection, &client) && CALL(tcopy_attach(client, token, &tensor)))
		result = handle_wrap((PyTypeObject *)args[0], owner, connection, tensor);
	Py_DECREF(connection);
	return result;
}

PyMethodDef quick_functions[] = {
	QUICK_ROW(quick_copy),
	QUICK_ROW(quick_put),
	QUICK_ROW(quick_memory),
	QUICK_ROW(quick_torch),
	QUICK_ROW(quick_send),
	QUICK_ROW(quick_receive),
	{ 0 },
};
