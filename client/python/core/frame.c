/* The library's calls here never wait, so they keep the GIL, and no close can race with them. */
#include "client/python/core/frame.h"

#include "client/python/core/memory.h"

struct frame {
	PyObject object;
	PyObject *owner;
	tcopy_frame *frame; /* NULL once it is closed */
	uint64_t sequence, n_dropped;
	PyObject *tag;      /* NULL for none */
	PyObject *at_close; /* a list of functions of the frame, or NULL */
	bool is_writable;
};

PyObject *from_frame(PyObject *type, PyObject *owner, tcopy_frame *frame, bool is_writable)
{
	const tcopy_frame_contents *contents = tcopy_frame_describe(frame);
	struct frame *self = (struct frame *)PyType_GenericAlloc((PyTypeObject *)type, 0);

	if (!self) {
		tcopy_frame_release(frame);
		return NULL;
	}

	self->owner = Py_NewRef(owner);
	self->frame = frame;
	self->sequence = contents->sequence;
	self->n_dropped = contents->n_dropped;
	self->is_writable = is_writable;
	if (contents->n_tag_bytes > 0 &&
	    !(self->tag = PyBytes_FromStringAndSize(contents->tag,
	                                            (Py_ssize_t)contents->n_tag_bytes)))
		Py_CLEAR(self);
	return (PyObject *)self;
}

static void frame_dealloc(PyObject *object)
{
	struct frame *self = (struct frame *)object;
	PyTypeObject *type = Py_TYPE(object);

	tcopy_frame_release(self->frame);
	Py_XDECREF(self->at_close);
	Py_XDECREF(self->tag);
	Py_XDECREF(self->owner);
	((freefunc)PyType_GetSlot(type, Py_tp_free))(object);
	Py_DECREF(type);
}

static bool check_open(const struct frame *self)
{
	if (!self->frame)
		PyErr_Format(error_type(TCOPY_ERROR_INVALID_ARGUMENT),
		             "frame %llu of %R is closed: use it before that, or copy its arrays",
		             (unsigned long long)self->sequence, self->owner);
	return self->frame != NULL;
}

static bool run_at_close(struct frame *self)
{
	PyObject *functions = self->at_close;
	bool is_fine = true;

	self->at_close = NULL;
	for (Py_ssize_t i = 0; is_fine && functions && i < PyList_Size(functions); i++) {
		PyObject *result = PyObject_CallFunctionObjArgs(PyList_GetItem(functions, i), self,
		                                                NULL);

		is_fine = result != NULL;
		Py_XDECREF(result);
	}
	Py_XDECREF(functions);
	return is_fine;
}

/* A writer's frame that is dropped is discarded, and its arrays must stop writing to the slot. */
static void frame_finalize(PyObject *object)
{
	struct frame *self = (struct frame *)object;
	PyObject *type, *value, *traceback;

	if (!self->is_writable || !self->at_close)
		return;

	PyErr_Fetch(&type, &value, &traceback);
	if (!run_at_close(self))
		PyErr_Clear();
	PyErr_Restore(type, value, traceback);
}

static PyObject *end(struct frame *self, bool commits)
{
	bool is_fine = run_at_close(self);
	tcopy_frame *frame = self->frame;

	self->frame = NULL;
	if (frame && commits && is_fine)
		is_fine = succeeded(tcopy_frame_commit(frame, &self->sequence));
	else
		tcopy_frame_release(frame);
	return is_fine ? Py_NewRef(Py_None) : NULL;
}

static PyObject *frame_close(PyObject *self, PyObject *nothing __attribute__((unused)))
{
	return end((struct frame *)self, false);
}

static PyObject *frame_commit(PyObject *self, PyObject *nothing __attribute__((unused)))
{
	return check_open((struct frame *)self) ? end((struct frame *)self, true) : NULL;
}

static PyObject *frame_enter(PyObject *self, PyObject *nothing __attribute__((unused)))
{
	return check_open((struct frame *)self) ? Py_NewRef(self) : NULL;
}

static PyObject *frame_exit(PyObject *object, PyObject *const *args, Py_ssize_t n_args)
{
	struct frame *self = (struct frame *)object;

	return end(self, self->is_writable && (n_args == 0 || args[0] == Py_None));
}

static PyObject *frame_at_close(PyObject *object, PyObject *function)
{
	struct frame *self = (struct frame *)object;

	if (!self->at_close)
		self->at_close = PyList_New(0);
	return self->at_close && PyList_Append(self->at_close, function) == 0 ? Py_NewRef(Py_None)
	                                                                      : NULL;
}

static PyObject *frame_follow(PyObject *object, PyObject *args)
{
	struct frame *self = (struct frame *)object;
	const char *device;
	void *stream;

	if (!PyArg_ParseTuple(args, "zO&", &device, to_address, &stream) || !check_open(self) ||
	    !succeeded(tcopy_frame_follow(self->frame, device, stream)))
		return NULL;
	Py_RETURN_NONE;
}

/* A list of (key, dtype, itemsize, shape). */
static PyObject *frame_describe(PyObject *object, PyObject *nothing __attribute__((unused)))
{
	struct frame *self = (struct frame *)object;
	PyObject *rows = PyList_New(0);

	/* Making an object may collect garbage, and so run any code. */
	for (size_t i = 0; rows && check_open(self); i++) {
		const tcopy_frame_contents *contents = tcopy_frame_describe(self->frame);
		int64_t shape[TCOPY_MAX_RANK];
		tcopy_frame_tensor tensor;
		PyObject *row, *key;

		if (i == contents->n_tensors)
			return rows;
		tensor = contents->tensors[i];
		memcpy(shape, tensor.shape, (size_t)tensor.rank * sizeof(*shape));
		key = Py_BuildValue("z", tensor.key);
		row = Py_BuildValue("NsnN", key, tcopy_dtype_name(tensor.dtype),
		                    (Py_ssize_t)tcopy_dtype_size(tensor.dtype),
		                    from_dims(shape, tensor.rank));
		if (!row || PyList_Append(rows, row) < 0)
			Py_CLEAR(rows);
		Py_XDECREF(row);
	}
	Py_XDECREF(rows);
	return NULL;
}

/* Takes @mapping. */
static PyObject *memory_of(const tcopy_frame_tensor *tensor, const char *format, bool is_writable,
                           tcopy_mapping *mapping)
{
	tcopy_tensor_info info;
	struct memory *memory;
	int64_t stride = 1;

	info.dtype = tensor->dtype;
	info.rank = tensor->rank;
	info.writable = is_writable;
	for (int i = tensor->rank; i-- > 0; stride *= Py_MAX(tensor->shape[i], 1)) {
		info.shape[i] = tensor->shape[i];
		info.strides[i] = stride;
	}
	memory = memory_new(&info, format);
	if (!memory) {
		tcopy_unmap(mapping);
		return NULL;
	}
	memory->is_of_frame = true;
	memory_take_mapping(memory, mapping);
	return &memory->object;
}

/* A list of Memory, with the formats in a list as long. */
static PyObject *frame_map(PyObject *object, PyObject *args)
{
	struct frame *self = (struct frame *)object;
	PyObject *list, *memories = NULL;
	tcopy_mapping **mappings = NULL;
	struct texts formats;
	int copy_on_write;

	if (!PyArg_ParseTuple(args, "O!p", &PyList_Type, &list, &copy_on_write))
		return NULL;
	if (texts_init(&formats, list) &&
	    (mappings = allocate_for(list, sizeof(tcopy_mapping *), &formats.count)) &&
	    (memories = PyList_New((Py_ssize_t)formats.count)) &&
	    !(check_open(self) && succeeded(tcopy_frame_map(self->frame, copy_on_write, mappings))))
		Py_CLEAR(memories);

	for (size_t i = 0; mappings && mappings[i]; i++) {
		PyObject *memory = memory_of(&tcopy_frame_describe(self->frame)->tensors[i],
		                             formats.items[i], self->is_writable, mappings[i]);

		if (memory && memories)
			PyList_SetItem(memories, (Py_ssize_t)i, memory);
		else if (memory)
			Py_DECREF(memory);
		else
			Py_CLEAR(memories);
	}
	PyMem_Free(mappings);
	PyMem_Free((void *)formats.items);
	return memories;
}

/*
 * The common case in one call: the Memory of a lone tensor, or else None. @formats is a tuple of
 * bytes, by dtype, which are empty for those that must go the long way.
 */
static PyObject *frame_map_lone(PyObject *object, PyObject *formats)
{
	struct frame *self = (struct frame *)object;
	const tcopy_frame_contents *contents;
	tcopy_mapping *mapping;
	const char *format;

	if (!check_open(self))
		return NULL;
	contents = tcopy_frame_describe(self->frame);
	if (contents->n_tensors != 1 || contents->tensors->key)
		Py_RETURN_NONE;
	format = PyBytes_AsString(PyTuple_GetItem(formats, contents->tensors->dtype));
	if (!*format)
		Py_RETURN_NONE;

	return succeeded(tcopy_frame_map(self->frame, true, &mapping))
	               ? memory_of(contents->tensors, format, self->is_writable, mapping)
	               : NULL;
}

static PyObject *get_sequence(PyObject *self, void *nothing __attribute__((unused)))
{
	return PyLong_FromUnsignedLongLong(((struct frame *)self)->sequence);
}

static PyObject *get_dropped(PyObject *self, void *nothing __attribute__((unused)))
{
	return PyLong_FromUnsignedLongLong(((struct frame *)self)->n_dropped);
}

static PyObject *get_tag(PyObject *self, void *nothing __attribute__((unused)))
{
	PyObject *tag = ((struct frame *)self)->tag;

	return tag ? Py_NewRef(tag) : PyBytes_FromString("");
}

static PyObject *get_closed(PyObject *self, void *nothing __attribute__((unused)))
{
	return PyBool_FromLong(!((struct frame *)self)->frame);
}

static PyObject *get_owner(PyObject *self, void *nothing __attribute__((unused)))
{
	return Py_NewRef(((struct frame *)self)->owner);
}

int frame_add_type(PyObject *module)
{
	static PyMethodDef methods[] = {
		{ "close", frame_close, METH_NOARGS,
		  "close($self, /)\n--\n\nGive a reader's frame back, or discard a writer's." },
		{ "__enter__", frame_enter, METH_NOARGS, NULL },
		{ "__exit__", (PyCFunction)(void (*)(void))frame_exit, METH_FASTCALL, NULL },
		{ "_commit", frame_commit, METH_NOARGS, NULL },
		{ "_at_close", frame_at_close, METH_O, NULL },
		{ "_follow", frame_follow, METH_VARARGS, NULL },
		{ "_describe", frame_describe, METH_NOARGS, NULL },
		{ "_map", frame_map, METH_VARARGS, NULL },
		{ "_map_lone", frame_map_lone, METH_O, NULL },
		{ 0 }
	};
	static PyGetSetDef fields[] = {
		{ "sequence", get_sequence, .doc = "Its number in the stream, from 0." },
		{ "dropped", get_dropped,
		  .doc = "How many frames this reader missed just before it." },
		{ "tag", get_tag, .doc = "The bytes that its writer gave it." },
		{ "closed", get_closed,
		  .doc = "Whether it has been committed, discarded or given back." },
		{ .name = "_owner", .get = get_owner },
		{ 0 }
	};
	static PyType_Slot slots[] = { { Py_tp_dealloc, frame_dealloc },
		                       { Py_tp_finalize, frame_finalize },
		                       { Py_tp_methods, methods },
		                       { Py_tp_getset, fields },
		                       { 0 } };
	static PyType_Spec spec = { "tcopy._core.Frame", sizeof(struct frame), 0,
		                    Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE |
		                            Py_TPFLAGS_DISALLOW_INSTANTIATION,
		                    slots };

	return add_type(module, &spec) ? 0 : -1;
}
