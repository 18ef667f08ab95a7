#include "daemon/requests/call.h"

#include <stdlib.h>

#include "daemon/store/shortage.h"
#include "src/base/log.h"

#define DEFAULT_MODE 0600

struct failing_call {
	struct waiter waiter;
	struct call call;
};

void call_reply_with_fd(const struct call *call, Tcopy__Reply *reply, int fd)
{
	if (call->start_ns != 0)
		counters_count_reply(&call->daemon->counters, call->kind,
		                     now_ns() - call->start_ns);
	reply->id = call->id;
	connection_send(call->connection, reply, fd);
}

void call_reply(const struct call *call, Tcopy__Reply *reply)
{
	call_reply_with_fd(call, reply, FRAME_NO_FD);
}

void call_succeed(const struct call *call)
{
	Tcopy__Reply reply = TCOPY__REPLY__INIT;

	if (call->id != 0)
		call_reply(call, &reply);
}

void call_fail(const struct call *call, const struct error *error)
{
	Tcopy__Reply reply = TCOPY__REPLY__INIT;
	Tcopy__Error message = wire_from_error(error);

	/* Access and limits are an operator's business. The rest are a program's. */
	log_write(error->code == ERROR_PERMISSION_DENIED || error->code == ERROR_OUT_OF_MEMORY ||
	                          error->code == ERROR_LIMIT
	                  ? LOG_LEVEL_INFO
	                  : LOG_LEVEL_DEBUG,
	          "refused pid %d (uid %u): %s", call->session->peer.pid, call->session->peer.uid,
	          error->message);
	counters_count_error(&call->daemon->counters, call->kind, error->code);
	WIRE_SET_REPLY(&reply, ERROR, error, &message);
	call_reply(call, &reply);
}

static void on_explained(struct waiter *waiter, const struct error *failure)
{
	struct failing_call *failing = CONTAINER_OF(waiter, struct failing_call, waiter);

	call_fail(&failing->call, failure);
	session_release(failing->call.session);
	free(failing);
}

void call_fail_on(const struct call *call, const struct device *device, const struct error *error)
{
	struct failing_call *failing = malloc(sizeof(*failing));

	if (!failing) {
		call_fail(call, error);
		return;
	}
	*failing = (struct failing_call){ { .done = on_explained }, *call };
	session_hold(call->session);
	shortage_explain(&call->daemon->store, device, error, &failing->waiter);
}

static void resume(struct waiter *waiter, const struct error *failure)
{
	struct paused_call *paused = CONTAINER_OF(waiter, struct paused_call, waiter);

	if (failure)
		call_fail(&paused->call, failure);
	else if (paused->reply)
		paused->reply(paused);
	connection_resume(paused->call.connection, !failure && !paused->reply);
	free(paused);
}

struct paused_call *call_pause(const struct call *call,
                               void (*reply)(const struct paused_call *paused), struct error *error)
{
	struct paused_call *paused = malloc(sizeof(*paused));

	if (!paused) {
		error_no_memory(error);
		return NULL;
	}
	*paused = (struct paused_call){ { .done = resume }, *call, reply, 0, NULL };
	connection_pause(call->connection);
	return paused;
}

int call_seal(const struct call *call, struct bundle *bundle, struct error *error)
{
	int r = bundle_seal(bundle, error);
	struct paused_call *paused = r > 0 ? call_pause(call, NULL, error) : NULL;

	if (paused)
		bundle_await_seal(bundle, &paused->waiter);
	return r > 0 && !paused ? -1 : r;
}

int call_place(const struct call *call, ProtobufCBinaryData device, uint32_t mode,
               struct served_device **servedp, struct ownership *ownership, struct error *error)
{
	const struct credentials *peer = &call->session->peer;
	struct device_id id;

	if (mode > 0777)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "the mode 0%o is past 0777: is it written in octal?", mode);
	if (wire_to_device_id(device, &id, error) < 0)
		return -1;

	*ownership = (struct ownership){ peer->uid, peer->gid, mode ? mode : DEFAULT_MODE };
	return devices_find(&call->daemon->devices, &id, servedp, error);
}
