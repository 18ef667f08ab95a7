/* The GPU and the stream are left to the end of the process, which the daemon brings about. */
#include "daemon/devices/test_helper.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "daemon/devices/test_pipe.h"
#include "src/device/cuda/probe.h"
#include "src/device/pattern.h"

struct helper {
	struct channel channel;
	struct stream *stream; /* NULL if the GPU did not start */
	struct error start_failure;
	struct memory offered;
};

static int start_gpu(const char *gpu, struct stream **streamp, struct error *error)
{
	struct device *gpus[CUDA_MAX_DEVICES];
	struct device_name name;
	size_t n_gpus;

	if (device_name_parse(gpu, &name, error) < 0 || cuda_probe(gpus, &n_gpus, error) < 0)
		return -1;
	for (size_t i = 0; i < n_gpus; i++)
		if (device_id_equal(&gpus[i]->id, &name.id))
			return gpus[i]->ops->stream_new(gpus[i], streamp, error);
	return error_set(error, ERROR_NOT_FOUND, "it does not see %s", gpu);
}

static int offer(struct helper *helper, const Tcopy__Trial *trial, struct memory_export *export,
                 struct error *error)
{
	struct device *gpu = helper->stream->device;
	enum sharing sharing;

	if (wire_to_sharing(trial->sharing, &sharing, error) < 0 ||
	    gpu->ops->allocate(gpu, gpu->granularity, sharing, &helper->offered, error) < 0 ||
	    pattern_write(helper->stream, helper->offered.address, trial->seed, error) < 0)
		return -1;
	return gpu->ops->export(&helper->offered, true, export, error);
}

static int answer(struct helper *helper, const struct letter *letter, struct error *error)
{
	struct device *gpu = helper->stream->device;
	uint64_t seed = letter->trial->seed;
	struct memory_export export;
	struct memory memory;
	int r;

	if (wire_to_export(letter->trial->exported, letter->fd, &export, error) < 0 ||
	    gpu->ops->import(gpu, &export, true, &memory, error) < 0)
		return -1;

	r = pattern_check(helper->stream, memory.address, seed, error);
	if (r == 0)
		r = pattern_write(helper->stream, memory.address, ~seed, error);
	gpu->ops->release(&memory);
	return r;
}

static int confirm(struct helper *helper, const Tcopy__Trial *trial, struct error *error)
{
	int r = pattern_check(helper->stream, helper->offered.address, ~trial->seed, error);

	helper->stream->device->ops->release(&helper->offered);
	helper->offered = (struct memory){ 0 };
	return r;
}

static int take_step(struct helper *helper, const struct letter *letter,
                     struct memory_export *export, struct error *error)
{
	const Tcopy__Trial *trial = letter->trial;

	if (!helper->stream) {
		*error = helper->start_failure;
		return -1;
	}
	if (trial->step == TCOPY__TRIAL__STEP__OFFER)
		return offer(helper, trial, export, error);
	if (trial->step == TCOPY__TRIAL__STEP__ANSWER && trial->exported)
		return answer(helper, letter, error);
	if (trial->step == TCOPY__TRIAL__STEP__CONFIRM && helper->offered.device)
		return confirm(helper, trial, error);
	return error_set(error, ERROR_INVALID_ARGUMENT, "step %d is out of turn", trial->step);
}

static int reply_to(struct helper *helper, const struct letter *letter, struct error *error)
{
	struct memory_export export = { .fd = FRAME_NO_FD };
	Tcopy__Trial reply = TCOPY__TRIAL__INIT;
	Tcopy__Export exported;
	Tcopy__Error failure;

	if (take_step(helper, letter, &export, error) < 0) {
		failure = wire_from_error(error);
		reply.error = &failure;
	} else if (export.sharing) {
		exported = wire_from_export(&export);
		reply.exported = &exported;
	}
	return channel_send(&helper->channel, &reply, export.fd, error);
}

void helper_main(const char *gpu)
{
	struct helper helper = { .channel.fd = STDIN_FILENO };
	struct error error;
	int r;

	/* Stuck in the driver, it would never notice the closed socket. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	start_gpu(gpu, &helper.stream, &helper.start_failure);
	do {
		struct letter letter = { 0 };

		r = channel_receive(&helper.channel, INT64_MAX, &letter, &error);
		if (r == 0)
			r = reply_to(&helper, &letter, &error);
		letter_deinit(&letter);
	} while (r == 0);
	_exit(EXIT_FAILURE);
}
