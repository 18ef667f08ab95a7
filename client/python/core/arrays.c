/*
 * A bundle as a dict of arrays. In Python, this loop would cost more than the arrays do. All are
 * mapped in one call, so that views of one storage stay so when they are copy-on-write.
 */
#include "client/python/core/memory.h"

/* One for all the keys that have the very same elements. */
struct item {
	PyObject *convert; /* borrowed */
	struct memory *memory;
	PyObject *array;
};

struct conversion {
	tcopy_client *client;
	PyObject *prepare;
	PyObject *exports; /* by kind: the Export that @prepare gave */
	PyObject *indices; /* of the items, by elements */
	size_t *index_by_key;
	struct item *items;
	tcopy_tensor *tensors; /* these two are by item */
	tcopy_mapping **mappings;
	size_t n_items;
};

/* Its first part is equal for tensors of one kind, and all of it for the very same elements. */
struct mark {
	int32_t dtype;
	bool conjugate, negate, writable, is_on_host;
	uint64_t storage_id;
	int64_t offset;
	int64_t dims[2 * TCOPY_MAX_RANK];
};

/* Returns how many of its bytes count. */
static Py_ssize_t mark_init(struct mark *mark, const tcopy_tensor_info *info)
{
	mark->dtype = info->dtype;
	mark->conjugate = info->conjugate;
	mark->negate = info->negate;
	mark->writable = info->writable;
	mark->is_on_host = strcmp(info->device, "cpu") == 0;
	mark->storage_id = info->storage_id;
	mark->offset = info->offset;
	for (int i = 0; i < info->rank; i++) {
		mark->dims[2 * i] = info->shape[i];
		mark->dims[2 * i + 1] = info->strides[i];
	}
	return (char *)&mark->dims[2 * info->rank] - (char *)mark;
}

/* Borrowed, or NULL with an exception. */
static PyObject *find_export(const struct conversion *conversion, const struct mark *mark,
                             const char *device, PyObject *handle)
{
	Py_ssize_t n_bytes = offsetof(struct mark, storage_id);
	PyObject *kind = mark->is_on_host ? PyBytes_FromStringAndSize((const char *)mark, n_bytes)
	                                  : Py_BuildValue("y#s", mark, n_bytes, device);
	PyObject *export = kind ? PyDict_GetItemWithError(conversion->exports, kind) : NULL;

	if (!export && !PyErr_Occurred()) {
		PyObject *made = PyObject_CallFunctionObjArgs(conversion->prepare, handle, NULL);

		if (made && PyDict_SetItem(conversion->exports, kind, made) == 0)
			export = made;
		Py_XDECREF(made);
	}
	Py_XDECREF(kind);
	return export;
}

static bool add_item(struct conversion *conversion, PyObject *export, tcopy_tensor tensor,
                     const tcopy_tensor_info *info, PyObject *elements)
{
	struct item *item = &conversion->items[conversion->n_items];
	const char *format = PyUnicode_AsUTF8AndSize(PyTuple_GetItem(export, 0), NULL);
	PyObject *index = format ? PyLong_FromSize_t(conversion->n_items) : NULL;

	if (index && PyDict_SetItem(conversion->indices, elements, index) == 0)
		item->memory = memory_new(info, format);
	Py_XDECREF(index);
	if (!item->memory)
		return false;

	item->convert = PyTuple_GetItem(export, 1);
	conversion->tensors[conversion->n_items++] = tensor;
	return true;
}

static bool find_item(struct conversion *conversion, PyObject *handle, size_t *index)
{
	PyObject *elements, *known, *export;
	tcopy_tensor_info info;
	tcopy_tensor tensor;
	struct mark mark;
	bool is_found;

	info.size = sizeof(info);
	if (!to_tensor(handle, &tensor) ||
	    !succeeded(tcopy_describe(conversion->client, tensor, &info)))
		return false;
	elements = PyBytes_FromStringAndSize((char *)&mark, mark_init(&mark, &info));
	if (!elements)
		return false;

	known = PyDict_GetItem(conversion->indices, elements);
	*index = known ? PyLong_AsSize_t(known) : conversion->n_items;
	is_found = known || ((export = find_export(conversion, &mark, info.device, handle)) &&
	                     add_item(conversion, export, tensor, &info, elements));
	Py_DECREF(elements);
	return is_found;
}

static bool make_arrays(struct conversion *conversion)
{
	for (size_t i = 0; i < conversion->n_items; i++)
		memory_take_mapping(conversion->items[i].memory, conversion->mappings[i]);
	for (size_t i = 0; i < conversion->n_items; i++) {
		struct item *item = &conversion->items[i];

		item->array = PyObject_CallFunctionObjArgs(item->convert, item->memory, NULL);
		if (!item->array)
			return false;
	}
	return true;
}

static bool convert(struct call *call, struct conversion *conversion, PyObject *handles,
                    PyObject *result)
{
	size_t *indices = conversion->index_by_key;
	Py_ssize_t position = 0;
	PyObject *key, *handle;

	for (size_t i = 0; PyDict_Next(handles, &position, &key, &handle); i++)
		if (!find_item(conversion, handle, &indices[i]))
			return false;
	if (!CALL(tcopy_map_copy_on_write(conversion->client, conversion->tensors,
	                                  conversion->n_items, conversion->mappings)) ||
	    !make_arrays(conversion))
		return false;

	position = 0;
	for (size_t i = 0; PyDict_Next(handles, &position, &key, &handle); i++)
		if (PyObject_SetItem(result, key, conversion->items[indices[i]].array) < 0)
			return false;
	return true;
}

/* It needs conversion_deinit() even if this fails. */
static bool conversion_init(struct conversion *conversion, size_t n_keys)
{
	conversion->exports = PyDict_New();
	conversion->indices = PyDict_New();
	conversion->index_by_key = PyMem_Calloc(n_keys, sizeof(size_t));
	conversion->items = PyMem_Calloc(n_keys, sizeof(struct item));
	conversion->tensors = PyMem_Calloc(n_keys, sizeof(tcopy_tensor));
	conversion->mappings = PyMem_Calloc(n_keys, sizeof(tcopy_mapping *));
	if (conversion->exports && conversion->indices && conversion->index_by_key &&
	    conversion->items && conversion->tensors && conversion->mappings)
		return true;

	PyErr_NoMemory();
	return false;
}

static void conversion_deinit(struct conversion *conversion)
{
	for (size_t i = 0; i < conversion->n_items; i++) {
		Py_XDECREF(conversion->items[i].array);
		Py_DECREF(&conversion->items[i].memory->object);
	}
	PyMem_Free(conversion->mappings);
	PyMem_Free(conversion->tensors);
	PyMem_Free(conversion->items);
	PyMem_Free(conversion->index_by_key);
	Py_XDECREF(conversion->indices);
	Py_XDECREF(conversion->exports);
}

FUNCTION(export_all)
{
	struct conversion conversion = { 0 };
	PyObject *handles, *result;
	bool is_done;

	if (!PyArg_ParseTuple(args, "O&O!OO", to_client, &conversion.client, &PyDict_Type, &handles,
	                      &conversion.prepare, &result))
		return NULL;

	is_done = conversion_init(&conversion, (size_t)PyDict_Size(handles)) &&
	          convert(call, &conversion, handles, result);
	conversion_deinit(&conversion);
	return is_done ? Py_NewRef(Py_None) : NULL;
}

PyMethodDef array_functions[] = { ROW(export_all), { 0 } };
