/*
 * DLPack capsules, both ways. An export owns a mapping and nothing of Python's, so its deleter can
 * run on any thread, without the GIL, and after the interpreter is gone.
 */
#include "client/python/core/dlpack.h"

/* By whether it is versioned. A consumer renames the capsule when it takes the tensor. */
static const char *const fresh_names[] = { "dltensor", "dltensor_versioned" };
static const char *const used_names[] = { "used_dltensor", "used_dltensor_versioned" };

struct lent {
	union {
		struct dl_legacy legacy;
		struct dl_versioned versioned;
	};
	tcopy_mapping *mapping;
	int64_t dims[];
};

static void lent_free(struct lent *lent)
{
	tcopy_unmap(lent->mapping);
	free(lent);
}

static void delete_legacy(struct dl_legacy *self)
{
	lent_free(self->context);
}

static void delete_versioned(struct dl_versioned *self)
{
	lent_free(self->context);
}

/* Calls the deleter of a tensor that nobody took, whoever made it. */
static void drop_capsule(PyObject *capsule)
{
	PyObject *type, *value, *traceback;

	PyErr_Fetch(&type, &value, &traceback);
	if (PyCapsule_IsValid(capsule, fresh_names[false])) {
		struct dl_legacy *legacy = PyCapsule_GetPointer(capsule, fresh_names[false]);

		if (legacy->deleter)
			legacy->deleter(legacy);
	} else if (PyCapsule_IsValid(capsule, fresh_names[true])) {
		struct dl_versioned *versioned = PyCapsule_GetPointer(capsule, fresh_names[true]);

		if (versioned->deleter)
			versioned->deleter(versioned);
	}
	PyErr_Restore(type, value, traceback);
}

/* All that exports of one kind have in common. */
struct way {
	struct dl_tensor described;
	int is_versioned, is_copied;
};

/* It takes @memory's mapping. */
static struct lent *lent_new(const struct way *way, struct memory *memory)
{
	struct dl_tensor described = way->described;
	const Py_buffer *view = &memory->view;
	struct lent *lent = malloc(sizeof(*lent) + 2 * view->ndim * sizeof(int64_t));
	uint64_t flags = (view->readonly ? DL_READ_ONLY : 0) | (way->is_copied ? DL_IS_COPIED : 0);

	if (!lent) {
		PyErr_NoMemory();
		return NULL;
	}

	lent->mapping = memory->mapping;
	memory->mapping = NULL;
	described.data = tcopy_mapping_data(lent->mapping);
	described.rank = view->ndim;
	described.shape = lent->dims;
	described.strides = lent->dims + view->ndim;
	for (int i = 0; i < view->ndim; i++) {
		described.shape[i] = memory->shape[i];
		described.strides[i] = memory->strides[i] / view->itemsize;
	}
	if (way->is_versioned)
		lent->versioned = (struct dl_versioned){ DL_MAJOR,         DL_MINOR, lent,
			                                 delete_versioned, flags,    described };
	else
		lent->legacy = (struct dl_legacy){ described, lent, delete_legacy };
	return lent;
}

static PyObject *export(const struct way *way, struct memory *memory)
{
	struct lent *lent = lent_new(way, memory);
	PyObject *capsule = lent ? PyCapsule_New(lent, fresh_names[way->is_versioned], drop_capsule)
	                         : NULL;

	if (lent && !capsule)
		lent_free(lent);
	return capsule;
}

/* The library owns it from the call on, even if that fails. */
PyObject *dlpack_give(const struct dl_exchange *exchange, struct dl_tensor type,
                      struct memory *memory)
{
	struct lent *lent = lent_new(&(struct way){ type, true, false }, memory);
	PyObject *array;

	if (!lent)
		return NULL;
	/* Its mapping is copy-on-write. */
	lent->versioned.flags = 0;
	return exchange->import(&lent->versioned, &array) == 0 ? array : NULL;
}

/* @state is a way's bytes. */
static PyObject *call_exporter(PyObject *state, PyObject *object)
{
	struct memory *memory = memory_from(object);
	struct way way;

	memcpy(&way, PyBytes_AsString(state), sizeof(way));
	return memory ? export(&way, memory) : NULL;
}

FUNCTION(dlpack_exporter)
{
	static PyMethodDef method = { "export", call_exporter, METH_O, NULL };
	struct way way = { 0 };
	struct dl_tensor *type = &way.described;
	PyObject *state, *exporter;

	if (!PyArg_ParseTuple(args, "(ii)(bbH)pp", &type->device_type, &type->device_id,
	                      &type->code, &type->bits, &type->lanes, &way.is_versioned,
	                      &way.is_copied))
		return NULL;

	state = PyBytes_FromStringAndSize((char *)&way, sizeof(way));
	exporter = state ? PyCFunction_New(&method, state) : NULL;
	Py_XDECREF(state);
	return exporter;
}

/* Takes the tensor, and gives a capsule of this module's own that keeps it. */
FUNCTION(dlpack_import)
{
	const struct dl_versioned *versioned;
	const struct dl_tensor *tensor;
	PyObject *capsule, *owner;
	bool is_versioned;
	void *managed;

	if (!PyArg_ParseTuple(args, "O", &capsule))
		return NULL;
	is_versioned = PyCapsule_IsValid(capsule, fresh_names[true]);
	if (!is_versioned && !PyCapsule_IsValid(capsule, fresh_names[false]))
		return PyErr_Format(error_type(TCOPY_ERROR_INVALID_ARGUMENT),
		                    "%R is no DLPack capsule, or has been used", capsule);

	versioned = managed = PyCapsule_GetPointer(capsule, fresh_names[is_versioned]);
	if (is_versioned && versioned->major != DL_MAJOR)
		return PyErr_Format(error_type(TCOPY_ERROR_UNSUPPORTED),
		                    "the capsule is of DLPack %u, and tcopy knows %d",
		                    versioned->major, DL_MAJOR);
	tensor = is_versioned ? &versioned->tensor : managed;
	if (tensor->rank < 0 || (tensor->rank > 0 && !tensor->shape))
		return PyErr_Format(error_type(TCOPY_ERROR_INVALID_ARGUMENT),
		                    "the DLPack tensor of rank %d has no shape", tensor->rank);

	owner = PyCapsule_New(managed, fresh_names[is_versioned], drop_capsule);
	if (!owner)
		return NULL;
	PyCapsule_SetName(capsule, used_names[is_versioned]);
	return Py_BuildValue(
		"NK(ii)(BBH)NNK", owner, (uint64_t)(uintptr_t)tensor->data + tensor->byte_offset,
		tensor->device_type, tensor->device_id, tensor->code, tensor->bits, tensor->lanes,
		from_dims(tensor->shape, tensor->rank),
		tensor->strides ? from_dims(tensor->strides, tensor->rank) : Py_NewRef(Py_None),
		is_versioned ? versioned->flags : UINT64_C(0));
}

PyMethodDef dlpack_functions[] = { ROW(dlpack_exporter), ROW(dlpack_import), { 0 } };
