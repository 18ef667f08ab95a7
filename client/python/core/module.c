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
	/* A cancelled call already has its cause. */
	if (status != TCOPY_OK && !PyErr_Occurred())
		PyErr_SetString(error_type(status), tcopy_last_error());
	return status == TCOPY_OK;
}

bool report_progress(void *function, uint64_t done_bytes, uint64_t total_bytes)
{
	PyObject *result = NULL;
	PyGILState_STATE state;
	bool goes_on;

	/* At exit, taking the GIL would end this thread in the middle of the library's call. */
	if (!Py_IsInitialized())
		return false;

	state = PyGILState_Ensure();
	if (!PyErr_Occurred() && PyErr_CheckSignals() == 0)
		result = PyObject_CallFunction(function, "KK", done_bytes, total_bytes);
	goes_on = result != NULL;
	Py_XDECREF(result);
	PyGILState_Release(state);
	return goes_on;
}

/*
 * The interpreter drops its last arrays as it ends. Memory that a process still has mapped at its
 * exit cannot be used again, as its kernels may yet write there.
 */
static void unpark_at_exit(void)
{
	tcopy_unpark();
}

static int populate(PyObject *module)
{
	PyMethodDef *tables[] = { client_functions, tensor_functions, copy_functions,
		                  bundle_functions, array_functions,  dlpack_functions,
		                  memory_functions };
	PyObject *errors = PyImport_ImportModule("tcopy._errors");

	error_types = errors ? PyObject_GetAttrString(errors, "BY_STATUS") : NULL;
	Py_XDECREF(errors);
	if (!error_types)
		return -1;

	for (size_t i = 0; i < sizeof(tables) / sizeof(tables[0]); i++)
		if (PyModule_AddFunctions(module, tables[i]) < 0)
			return -1;
	if (PyModule_AddStringConstant(module, "VERSION", tcopy_version()) < 0)
		return -1;
	Py_AtExit(unpark_at_exit);
	return memory_add_types(module);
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
