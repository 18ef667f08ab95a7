/* The module, and its errors. */
#include "client/python/core/core.h"

/*
 * Debian's archive of Jansson is built for programs, and cannot reach glibc's stdin from a shared
 * object. It only compares with it, so the linker gives it this one.
 */
FILE *__wrap_stdin;

/* By status. */
static PyObject *error_types;

PyObject *error_type(tcopy_status status)
{
	return PyTuple_GetItem(error_types, status < PyTuple_Size(error_types) ? status : 0);
}

bool succeeded(tcopy_status status)
{
	if (status != TCOPY_OK)
		PyErr_SetString(error_type(status), tcopy_last_error());
	return status == TCOPY_OK;
}

PyTypeObject *add_type(PyObject *module, PyType_Spec *spec)
{
	PyTypeObject *type = (PyTypeObject *)PyType_FromSpec(spec);

	return type && PyModule_AddType(module, type) == 0 ? type : NULL;
}

static bool has_tries_left(void *n_tries, uint64_t done_bytes __attribute__((unused)),
                           uint64_t total_bytes __attribute__((unused)))
{
	return --*(int *)n_tries > 0;
}

/*
 * The interpreter drops its last arrays as it ends. Memory that a process still has mapped at its
 * exit cannot be used again, as its kernels may yet write there.
 */
static void unpark_at_exit(void)
{
	int n_tries = CALL_FAREWELL_MS / 100;
	tcopy_interrupt outer = tcopy_set_interrupt((tcopy_interrupt){ has_tries_left, &n_tries });

	tcopy_unpark();
	tcopy_set_interrupt(outer);
}

static int populate(PyObject *module)
{
	PyMethodDef *tables[] = { client_functions,   tensor_functions, copy_functions,
		                  bundle_functions,   array_functions,  dlpack_functions,
		                  memory_functions,   poller_functions, channel_functions,
		                  transfer_functions, quick_functions };
	PyObject *errors = PyImport_ImportModule("tcopy._errors");

	error_types = errors ? PyObject_GetAttrString(errors, "BY_STATUS") : NULL;
	Py_XDECREF(errors);
	if (!error_types)
		return -1;

	for (size_t i = 0; i < sizeof(tables) / sizeof(tables[0]); i++)
		if (PyModule_AddFunctions(module, tables[i]) < 0)
			return -1;
	if (PyModule_AddStringConstant(module, "VERSION", tcopy_version()) < 0 ||
	    PyModule_AddIntConstant(module, "FAREWELL_MS", CALL_FAREWELL_MS) < 0)
		return -1;
	Py_AtExit(unpark_at_exit);
	return memory_add_type(module) < 0 || frame_add_type(module) < 0 ? -1
	                                                                 : handle_add_type(module);
}

PyMODINIT_FUNC PyInit__core(void);

PyMODINIT_FUNC PyInit__core(void)
{
	static PyModuleDef definition = { PyModuleDef_HEAD_INIT, .m_name = "tcopy._core",
		                          .m_size = -1 };
	PyObject *module = PyModule_Create(&definition);

	if (module && populate(module) < 0)
		Py_CLEAR(module);
	return module;
}
