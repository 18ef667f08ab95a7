/* The GPU and the stream are never freed: the daemon kills this process once it is done. */
#include "daemon/devices/test_helper.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "daemon/devices/test_pipe.h"
#include "src/device/backend.h"
#include "src/device/pattern.h"

struct helper {
	struct test_pipe pipe;
	struct stream *stream; /* NULL if the GPU did not start */
	struct error start_failure;
	struct memory offered;
};

static int start_gpu(const char *backend_name, const char *gpu, struct stream **streamp,
                     struct error *error)
{
	const struct backend *backend = backend_find(backend_name, strlen(backend_name));
	struct device *gpus[MAX_GPUS];
	struct device_name name;
	size_t n_gpus;

	if (!backend)
		return error_set(error, ERROR_NOT_FOUND, "it has no backend %s",
		                 text_quote(backend_name).chars);
	if (device_name_parse(gpu, &name, error) < 0 || backend->probe(gpus, &n_gpus, error) < 0)
		return -1;
	for (size_t i = 0; i < n_gpus; i++)
		if (device_id_equal(&gpus[i]->id, &name.id))
			return gpus[i]->ops->stream_new(gpus[i], streamp, error);
	return error_set(error, ERROR_NOT_FOUND, "it does not see %s", gpu);
}

static int offer(struct helper *helper, const Tcopy__SharingTest *body,
                 struct memory_export *export, struct error *error)
{
	struct device *gpu = helper->stream->device;
	enum sharing sharing;

	if (wire_to_sharing(body->sharing, &sharing, error) < 0 ||
	    gpu->ops->allocate(gpu, gpu->granularity, sharing, &helper->offered, error) < 0 ||
	    pattern_write(helper->stream, helper->offered.address, body->seed, error) < 0)
		return -1;
	return gpu->ops->export(&helper->offered, true, export, error);
}

static int answer(struct helper *helper, const struct test_message *message, struct error *error)
{
	struct device *gpu = helper->stream->device;
	uint64_t seed = message->body->seed;
	struct memory_export export;
	struct memory memory;
	int r;

	if (wire_to_export(message->body->exported, message->fd, &export, error) < 0 ||
	    gpu->ops->import(gpu, &export, true, &memory, error) < 0)
		return -1;

	r = pattern_check(helper->stream, memory.address, seed, error);
	if (r == 0)
		r = pattern_write(helper->stream, memory.address, ~seed, error);
	gpu->ops->release(&memory);
	return r;
}

static int confirm(struct helper *helper, const Tcopy__SharingTest *body, struct error *error)
{
	int r = pattern_check(helper->stream, helper->offered.address, ~body->seed, error);

	helper->stream->device->ops->release(&helper->offered);
	helper->offered = (struct memory){ 0 };
	return r;
}

static int take_step(struct helper *helper, const struct test_message *message,
                     struct memory_export *export, struct error *error)
{
	const Tcopy__SharingTest *body = message->body;

	if (!helper->stream) {
		*error = helper->start_failure;
		return -1;
	}
	if (body->step == TCOPY__SHARING_TEST__STEP__OFFER)
		return offer(helper, body, export, error);
	if (body->step == TCOPY__SHARING_TEST__STEP__ANSWER && body->exported)
		return answer(helper, message, error);
	if (body->step == TCOPY__SHARING_TEST__STEP__CONFIRM && helper->offered.device)
		return confirm(helper, body, error);
	return error_set(error, ERROR_INVALID_ARGUMENT, "step %d is out of turn", body->step);
}

static int reply_to(struct helper *helper, const struct test_message *message, struct error *error)
{
	struct memory_export export = { .fd = FRAME_NO_FD };
	Tcopy__SharingTest reply = TCOPY__SHARING_TEST__INIT;
	Tcopy__Export exported;
	Tcopy__Error failure;

	if (take_step(helper, message, &export, error) < 0) {
		failure = wire_from_error(error);
		reply.error = &failure;
	} else if (export.sharing) {
		exported = wire_from_export(&export);
		reply.exported = &exported;
	}
	return test_pipe_send(&helper->pipe, &reply, export.fd, error);
}

void test_helper_main(const char *backend_name, const char *gpu)
{
	struct helper helper = { .pipe.fd = STDIN_FILENO };
	struct error error;
	int r;

	/* Stuck in the driver, it would never notice the closed socket. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	start_gpu(backend_name, gpu, &helper.stream, &helper.start_failure);
	do {
		struct test_message message = { 0 };

		r = test_pipe_receive(&helper.pipe, INT64_MAX, &message, &error);
		if (r == 0)
			r = reply_to(&helper, &message, &error);
		test_message_deinit(&message);
	} while (r == 0);
	_exit(EXIT_FAILURE);
}
