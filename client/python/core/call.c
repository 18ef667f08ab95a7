#include "client/python/core/call.h"

#include <time.h>
#include <unistd.h>

static int64_t clock_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void call_limit(struct call *call, int64_t timeout_ms)
{
	if (timeout_ms != TCOPY_FOREVER && !call->deadline_ms)
		call->deadline_ms = clock_ms() + timeout_ms;
}

bool call_is_interrupted(struct call *call)
{
	if (!call->type && PyErr_CheckSignals() < 0)
		PyErr_Fetch(&call->type, &call->value, &call->traceback);
	return call->type != NULL;
}

/* Without the GIL. @progress may be NULL. */
static bool goes_on(struct call *call, PyObject *progress, uint64_t done_bytes,
                    uint64_t total_bytes)
{
	PyGILState_STATE state;

	if (call->type || (call->deadline_ms && clock_ms() >= call->deadline_ms))
		return false;
	/* At exit, taking the GIL would end any thread but the last, in the middle of its call. */
	if (!Py_IsInitialized())
		return call->began_at_exit;
	/* Only the main thread runs handlers. */
	if (!progress && gettid() != getpid())
		return true;

	state = PyGILState_Ensure();
	if (!call_is_interrupted(call) && progress) {
		PyObject *result = PyObject_CallFunction(progress, "KK", done_bytes, total_bytes);

		if (!result)
			PyErr_Fetch(&call->type, &call->value, &call->traceback);
		Py_XDECREF(result);
	}
	PyGILState_Release(state);
	return !call->type;
}

static bool run_handlers(void *call, uint64_t done_bytes, uint64_t total_bytes)
{
	return goes_on(call, NULL, done_bytes, total_bytes);
}

bool call_report(void *call, uint64_t done_bytes, uint64_t total_bytes)
{
	return goes_on(call, ((struct call *)call)->progress, done_bytes, total_bytes);
}

void call_enter(struct call *call)
{
	call->began_at_exit = !Py_IsInitialized();
	if (call->began_at_exit)
		call_limit(call, CALL_FAREWELL_MS);
	call->outer = tcopy_set_interrupt((tcopy_interrupt){ run_handlers, call });
	call->thread = PyEval_SaveThread();
}

void call_leave(struct call *call)
{
	tcopy_set_interrupt(call->outer);
	PyEval_RestoreThread(call->thread);
}

PyObject *call_end(struct call *call, PyObject *result)
{
	if (!call->type)
		return result;

	Py_XDECREF(result);
	PyErr_Restore(call->type, call->value, call->traceback);
	return NULL;
}

static int raise_late(void *call)
{
	call_end(call, NULL);
	free(call);
	return -1;
}

/* An object may be freed while an exception is on its way, which handlers must not see. */
void call_destructor(void (*destroy)(void *), void *object, int64_t timeout_ms)
{
	PyObject *type, *value, *traceback;
	struct call call = { 0 };
	struct call *late;

	PyErr_Fetch(&type, &value, &traceback);
	call_limit(&call, timeout_ms);
	call_enter(&call);
	destroy(object);
	call_leave(&call);

	late = call.type ? malloc(sizeof(*late)) : NULL;
	if (late)
		*late = call;
	if (call.type && (!late || Py_AddPendingCall(raise_late, late) < 0)) {
		free(late);
		call_end(&call, NULL);
		PyErr_WriteUnraisable(NULL);
	}
	PyErr_Restore(type, value, traceback);
}
