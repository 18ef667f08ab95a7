#include "client/python/core/plain.h"

static const struct plain_dtype dtypes[] = {
	{ TCOPY_FLOAT32, 2, 32, "f" }, { TCOPY_BFLOAT16, 4, 16, NULL },
	{ TCOPY_FLOAT16, 2, 16, "e" }, { TCOPY_FLOAT64, 2, 64, "d" },
	{ TCOPY_UINT8, 1, 8, "B" },    { TCOPY_INT64, 0, 64, "l" },
	{ TCOPY_INT32, 0, 32, "i" },   { TCOPY_INT16, 0, 16, "h" },
	{ TCOPY_INT8, 0, 8, "b" },     { TCOPY_BOOL, 6, 8, "?" },
};
#define DTYPES_END (dtypes + sizeof(dtypes) / sizeof(dtypes[0]))

/* What has been found of the libraries, which the program imports if it wants them. */
static struct {
	PyObject *ndarray, *tensor, *parameter;
	const struct dl_exchange *exchange;
	PyObject *is_neg, *untyped_storage, *data_ptr, *nbytes; /* methods of the classes */
	PyObject *uint8, *int8;
} known;

/* A new reference, or NULL with no exception. */
static PyObject *find(const char *module_name, const char *name, const char *member)
{
	PyObject *module = PyDict_GetItemString(PyImport_GetModuleDict(), module_name);
	PyObject *found = module ? PyObject_GetAttrString(module, name) : NULL;

	if (found && member) {
		PyObject *owner = found;

		found = PyObject_GetAttrString(owner, member);
		Py_DECREF(owner);
	}
	PyErr_Clear();
	return found;
}

static bool know(PyObject **place, const char *module_name, const char *name, const char *member)
{
	if (!*place)
		*place = find(module_name, name, member);
	return *place != NULL;
}

const struct dl_exchange *plain_torch_exchange(void)
{
	const struct dl_exchange *exchange;
	PyObject *capsule;

	if (known.exchange || !know(&known.tensor, "torch", "Tensor", NULL) ||
	    !know(&known.parameter, "torch.nn", "Parameter", NULL) ||
	    !know(&known.is_neg, "torch", "Tensor", "is_neg") ||
	    !know(&known.uint8, "torch", "uint8", NULL) ||
	    !know(&known.int8, "torch", "int8", NULL) ||
	    !know(&known.data_ptr, "torch", "UntypedStorage", "data_ptr") ||
	    !know(&known.untyped_storage, "torch", "Tensor", "untyped_storage") ||
	    !know(&known.nbytes, "torch", "UntypedStorage", "nbytes"))
		return known.exchange;

	capsule = find("torch", "Tensor", "__dlpack_c_exchange_api__");
	exchange = capsule ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : NULL;
	PyErr_Clear();
	Py_XDECREF(capsule);
	if (exchange && exchange->major == DL_MAJOR && exchange->describe)
		known.exchange = exchange;
	return known.exchange;
}

const struct plain_dtype *plain_dtype_of(const tcopy_tensor_info *info)
{
	if (info->conjugate || info->negate || strcmp(info->device, "cpu") != 0)
		return NULL;
	for (const struct plain_dtype *row = dtypes; row < DTYPES_END; row++)
		if (row->dtype == info->dtype)
			return row;
	return NULL;
}

static bool read_view(struct plain *plain)
{
	const Py_buffer *view = &plain->view;
	const struct plain_dtype *row = dtypes;

	while (row < DTYPES_END && (!row->format || strcmp(row->format, view->format) != 0))
		row++;
	if (row == DTYPES_END || view->ndim > PLAIN_MAX_RANK || view->itemsize * 8 != row->dl_bits)
		return false;

	plain->array.dtype = row->dtype;
	plain->array.data = view->buf;
	plain->array.rank = view->ndim;
	for (int i = 0; i < view->ndim; i++) {
		if (view->strides[i] % view->itemsize != 0)
			return false;
		plain->shape[i] = view->shape[i];
		plain->strides[i] = view->strides[i] / view->itemsize;
	}
	return true;
}

static bool read_numpy(struct plain *plain, PyObject *object, bool is_written)
{
	if (PyObject_GetBuffer(object, &plain->view,
	                       is_written ? PyBUF_RECORDS : PyBUF_RECORDS_RO) < 0)
		return false;
	if (read_view(plain))
		return true;
	PyBuffer_Release(&plain->view);
	return false;
}

/* -1 if it fails. */
static int64_t ask(PyObject *method, PyObject *object)
{
	PyObject *result = PyObject_CallFunctionObjArgs(method, object, NULL);
	int64_t value = result ? PyLong_AsLongLong(result) : -1;

	Py_XDECREF(result);
	return value;
}

/* Returns how many elements it reaches over, or -1. */
static int64_t read_described(struct plain *plain, const struct dl_tensor *tensor)
{
	const struct plain_dtype *row = dtypes;
	int64_t reach = 1;

	while (row < DTYPES_END && (row->dl_code != tensor->code || row->dl_bits != tensor->bits))
		row++;
	if (row == DTYPES_END || tensor->lanes != 1 || tensor->device_type != DL_CPU ||
	    !tensor->data || tensor->rank > PLAIN_MAX_RANK)
		return -1;

	plain->array.dtype = row->dtype;
	plain->array.data = (char *)tensor->data + tensor->byte_offset;
	plain->array.rank = tensor->rank;
	for (int i = 0; i < tensor->rank; i++) {
		if (tensor->shape[i] == 0)
			return -1;
		plain->shape[i] = tensor->shape[i];
		plain->strides[i] = tensor->strides[i];
		reach += (tensor->shape[i] - 1) * tensor->strides[i];
	}
	return reach;
}

/* DLPack says that PyTorch's integers of under 8 bits have 8. */
static bool has_whole_bytes(const struct plain *plain, PyObject *object)
{
	PyObject *dtype;

	if (plain->array.dtype != TCOPY_UINT8 && plain->array.dtype != TCOPY_INT8)
		return true;
	dtype = PyObject_GetAttrString(object, "dtype");
	Py_XDECREF(dtype);
	return dtype == known.uint8 || dtype == known.int8;
}

/*
 * Each call may let another thread give the tensor a new storage, as an optimiser does. One that
 * was shrunk, or has no memory at all, must be noticed too. So the elements must lie in the one
 * held.
 */
static bool lies_in_storage(struct plain *plain, PyObject *object)
{
	int64_t base, n_bytes, reach, offset;
	struct dl_tensor tensor;

	if ((base = ask(known.data_ptr, plain->storage)) <= 0 ||
	    (n_bytes = ask(known.nbytes, plain->storage)) < 0 ||
	    known.exchange->describe(object, &tensor) < 0 ||
	    (reach = read_described(plain, &tensor)) < 0)
		return false;

	offset = (intptr_t)plain->array.data - base;
	return offset >= 0 && offset + reach * (tensor.bits / 8) <= n_bytes;
}

/* DLPack drops a lazy negation in silence. */
static bool read_torch(struct plain *plain, PyObject *object)
{
	if (ask(known.is_neg, object) != 0)
		return false;

	plain->storage = PyObject_CallFunctionObjArgs(known.untyped_storage, object, NULL);
	if (plain->storage && !(lies_in_storage(plain, object) && has_whole_bytes(plain, object)))
		Py_CLEAR(plain->storage);
	return plain->storage != NULL;
}

static bool is_numpy(const PyObject *type)
{
	return type == known.ndarray;
}

static bool is_torch(const PyObject *type)
{
	return known.exchange && (type == known.tensor || type == known.parameter);
}

/* Autograd must hear of a write to a PyTorch tensor, so that is not plain. */
bool plain_init(struct plain *plain, PyObject *object, bool is_written)
{
	const PyObject *type = (PyObject *)Py_TYPE(object);
	bool is_plain;

	if (!is_numpy(type) && !is_torch(type)) {
		know(&known.ndarray, "numpy", "ndarray", NULL);
		plain_torch_exchange();
	}
	plain->array = (tcopy_array){ .size = sizeof(plain->array),
		                      .shape = plain->shape,
		                      .strides = plain->strides };
	plain->storage = NULL;
	is_plain = is_numpy(type) ? read_numpy(plain, object, is_written)
	                          : is_torch(type) && !is_written && read_torch(plain, object);
	if (!is_plain && PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_Exception))
		PyErr_Clear();
	return is_plain;
}

void plain_deinit(struct plain *plain)
{
	if (plain->storage)
		Py_DECREF(plain->storage);
	else
		PyBuffer_Release(&plain->view);
}
