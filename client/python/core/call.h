/*
 * One call from Python into the library. It runs without the GIL, and signal handlers run while it
 * waits. The library may still succeed after one has raised, so the exception is set aside until
 * the results have owners, and then replaces them.
 */
#pragma once

#include "client/python/core/python.h"

struct call {
	PyObject *progress;  /* borrowed: the function behind call_report() */
	int64_t deadline_ms; /* 0 for none */
	bool began_at_exit;
	PyObject *type, *value, *traceback; /* what a handler or @progress has raised */
	PyThreadState *thread;
	tcopy_interrupt outer;
};

/* Defines a function of the module. Its body has @call and @args. */
#define FUNCTION(name)                                                                         \
	static PyObject *run_##name(struct call *call, PyObject *args);                        \
	static PyObject *core_##name(PyObject *module __attribute__((unused)), PyObject *args) \
	{                                                                                      \
		struct call call = { 0 };                                                      \
                                                                                               \
		return call_end(&call, run_##name(&call, args));                               \
	}                                                                                      \
	static PyObject *run_##name(struct call *call __attribute__((unused)), PyObject *args)

/* Evaluates a function of the library's as part of @call, and gives its status. */
#define RUN(expression)                 \
	__extension__({                 \
		tcopy_status status_;   \
		call_enter(call);       \
		status_ = (expression); \
		call_leave(call);       \
		status_;                \
	})
/* The same, but says whether it succeeded, and otherwise raises. */
#define CALL(expression) succeeded(RUN(expression))

void call_enter(struct call *call);
void call_leave(struct call *call);
/* Cancels its waits after that time, unless it is TCOPY_FOREVER. */
void call_limit(struct call *call, int64_t timeout_ms);
/* A tcopy_progress, whose context is a call. Its Python function cancels by raising. */
bool call_report(void *call, uint64_t done_bytes, uint64_t total_bytes);
/*
 * Runs the handlers, and says whether the call will raise. Results that no Python object owns must
 * then be given back, as a signal that came during the call would be raised as it returns.
 */
bool call_is_interrupted(struct call *call);
/* Takes @result, and gives it unless the call was interrupted. */
PyObject *call_end(struct call *call, PyObject *result);

/*
 * For a destructor, which cannot raise. The waits of @destroy end after @timeout_ms or when a
 * handler raises, and that exception is raised by the next line of Python.
 */
void call_destructor(void (*destroy)(void *), void *object, int64_t timeout_ms);

/* How long a destructor, or any call while the interpreter ends, waits. */
#define CALL_FAREWELL_MS 10000
