/*
 * faults-job DEVICE: the main job, from loading a file to saving one, a channel's life, and a
 * persistent name's way down the tiers and back. After an error it cleans up and tries once more,
 * on the same client. It allocates nothing itself.
 */
#include "tests/faults/job.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tcopy.h>
#include <unistd.h>

#include "tests/chaos/peek.h"

#define OUTPUT JOB_FOLDER "/result.safetensors"
#define FIRST_OUTPUT "first.safetensors"
#define CHANNEL "frames"
#define FILE_BYTES 4096
#define HANG_SECONDS 20

#define TRY(call) accept_status(call, #call)

struct job {
	tcopy_client *client;
	const char *device;
	tcopy_bundle *model;
	tcopy_mapping *mapping;
	tcopy_tensor vector, result;
	char token[TCOPY_TOKEN_SIZE];
	tcopy_channel *channel;
	tcopy_reader *reader;
	tcopy_frame *frame;
	tcopy_mapping *frame_mappings[2];
};

static float counted[JOB_COUNT];
static double transposed[JOB_COUNT];
static const int64_t transposed_shape[] = { JOB_COLUMNS, JOB_ROWS };

static bool require(bool condition, const char *complaint)
{
	if (!condition) {
		fprintf(stderr, "%s\n", complaint);
		_exit(JOB_WENT_WRONG);
	}
	return true;
}

/* An error must not blame the caller, nor the file. */
static bool accept_status(tcopy_status status, const char *call)
{
	if (status == TCOPY_OK)
		return true;

	fprintf(stderr, "%.*s gave %d: %s\n", (int)strcspn(call, "("), call, status,
	        tcopy_last_error());
	require(*tcopy_last_error() && status != TCOPY_ERROR_INVALID_ARGUMENT &&
	                status != TCOPY_ERROR_PERMISSION_DENIED && status != TCOPY_ERROR_CONFLICT,
	        "that is not the cause");
	return false;
}

static bool same(const void *found, const void *expected, size_t n_bytes, const char *complaint)
{
	return require(memcmp(found, expected, n_bytes) == 0, complaint);
}

static bool load_and_open(struct job *job)
{
	tcopy_load_options options = { .size = sizeof(options), .device = job->device };
	const tcopy_entry *entries;
	size_t count;

	return TRY(tcopy_load(job->client, JOB_INPUT, JOB_MODEL, &options, NULL)) &&
	       TRY(tcopy_open(job->client, JOB_MODEL, NULL, &job->model)) &&
	       TRY(tcopy_bundle_find(job->model, NULL, &job->vector)) &&
	       TRY((entries = tcopy_bundle_entries(job->model, &count))
	                   ? TCOPY_OK
	                   : TCOPY_ERROR_OUT_OF_MEMORY) &&
	       require(strcmp(entries->key, JOB_KEY) == 0, "the key is wrong");
}

static bool map(struct job *job)
{
	float found[JOB_COUNT];

	return TRY(tcopy_map(job->client, job->vector, &job->mapping)) &&
	       peek(job->device, tcopy_mapping_data(job->mapping), found, sizeof(found)) &&
	       same(found, counted, sizeof(found), "the mapping has wrong values");
}

/* The daemon runs the put, after which the tensors are at hand, and this process runs the copy. */
static bool transpose_and_convert(struct job *job)
{
	tcopy_reinterpret_options view = { .size = sizeof(view),
		                           .strides = (int64_t[]){ 1, JOB_COLUMNS } };
	tcopy_put_options put = { .size = sizeof(put), .dtype = TCOPY_FLOAT64 };
	tcopy_operand input = { 0 };

	return TRY(tcopy_reinterpret(job->client, job->vector, 2, transposed_shape, &view,
	                             &input.tensor)) &&
	       TRY(tcopy_put(job->client, &input, 1, &put, &job->result)) &&
	       TRY(tcopy_copy(job->client, job->result, input.tensor, NULL));
}

/* Into a host tensor, behind a fence, and from there to this process. */
static bool share_and_copy(struct job *job)
{
	double found[JOB_COUNT];
	tcopy_array array = { .size = sizeof(array),
		              .data = found,
		              .dtype = TCOPY_FLOAT64,
		              .rank = 2,
		              .shape = transposed_shape };
	tcopy_fence *fence = NULL;
	tcopy_pair pair = { 0 };
	bool ok = TRY(tcopy_share(job->client, job->result, NULL, job->token)) &&
	          TRY(tcopy_attach(job->client, job->token, &pair.source.tensor)) &&
	          TRY(tcopy_create(job->client, TCOPY_FLOAT64, 2, transposed_shape, NULL,
	                           &pair.destination.tensor)) &&
	          TRY(tcopy_copy_async(job->client, &pair, 1, NULL, &fence)) &&
	          TRY(tcopy_fence_wait(fence, TCOPY_FOREVER)) &&
	          TRY(tcopy_read(job->client, &array, pair.destination.tensor, NULL));

	tcopy_fence_free(fence);
	return ok && same(found, transposed, sizeof(found), "the copy has wrong values");
}

static size_t read_file(const char *path, char bytes[FILE_BYTES])
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t n_bytes = read(fd, bytes, FILE_BYTES);

	require(n_bytes > (ssize_t)sizeof(transposed), "the file is short");
	close(fd);
	return (size_t)n_bytes;
}

/* The first run has no fault, and leaves its file for the others to compare. */
static bool check_file(void)
{
	char found[FILE_BYTES] = "", first[FILE_BYTES] = "";
	size_t n_bytes = read_file(OUTPUT, found);

	require(link(OUTPUT, FIRST_OUTPUT) == 0 || errno == EEXIST, "cannot keep the file");
	unlink(OUTPUT);
	read_file(FIRST_OUTPUT, first);
	return same(found, first, sizeof(found), "the file differs from the first") &&
	       same(found + n_bytes - sizeof(transposed), transposed, sizeof(transposed),
	            "the file has wrong values");
}

static bool publish_and_save(struct job *job)
{
	tcopy_publish_options options = { .size = sizeof(options),
		                          .metadata = &(tcopy_metadatum){ "step", "1" },
		                          .n_metadata = 1 };
	tcopy_entry entry = { JOB_KEY, job->result };

	return TRY(tcopy_publish(job->client, JOB_RESULT, &entry, 1, &options, NULL)) &&
	       TRY(tcopy_save(job->client, OUTPUT, &entry, 1, NULL)) && check_file();
}

static bool await_event(tcopy_poller *poller, tcopy_event *event)
{
	while (event->kind == TCOPY_EVENT_NONE) {
		poll(&(struct pollfd){ tcopy_poller_fd(poller), POLLIN, 0 }, 1, -1);
		if (!TRY(tcopy_poller_next(poller, event)))
			return false;
	}
	return TRY(event->status);
}

static bool update_and_follow(struct job *job)
{
	tcopy_open_options next = { .size = sizeof(next),
		                    .newer_than = tcopy_bundle_version(job->model),
		                    .timeout_ms = TCOPY_FOREVER };
	tcopy_update_options options = { .size = sizeof(options),
		                         .metadata = &(tcopy_metadatum){ "step", "2" },
		                         .n_metadata = 1 };
	tcopy_change change = { "added", { .tensor = job->result } };
	tcopy_event event = { .kind = TCOPY_EVENT_NONE };
	tcopy_poller *poller = NULL;
	bool ok = TRY(tcopy_poller_create(&poller)) &&
	          TRY(tcopy_poller_add_open(poller, job->client, JOB_MODEL, &next, 0)) &&
	          TRY(tcopy_update(job->client, JOB_MODEL, &change, 1, &options, NULL)) &&
	          await_event(poller, &event);

	tcopy_bundle_close(event.bundle);
	tcopy_poller_free(poller);
	return ok;
}

static bool open_channel(struct job *job)
{
	tcopy_channel_options options = {
		.size = sizeof(options), .slots = 2, .slot_bytes = 4096, .device = job->device
	};
	int fd;

	return TRY(tcopy_channel_create(job->client, CHANNEL, &options, &job->channel)) &&
	       TRY(tcopy_subscribe(job->client, CHANNEL, NULL, &job->reader)) &&
	       TRY(tcopy_reader_fd(job->reader, &fd)) &&
	       TRY(tcopy_channel_await_readers(job->channel, 1, TCOPY_FOREVER, NULL));
}

/* On a GPU a tensor is sent in the shared stream, which is kept for good and would look leaked. */
static size_t count_inputs(const struct job *job)
{
	return strcmp(job->device, "cpu") == 0 ? 2 : 1;
}

/* A GPU's commit may fail after the send, and the close tells of that. */
static bool send_and_close(struct job *job)
{
	tcopy_array array = { .size = sizeof(array),
		              .data = tcopy_mapping_data(job->mapping),
		              .dtype = TCOPY_FLOAT32,
		              .rank = 1,
		              .shape = (int64_t[]){ JOB_COUNT },
		              .device = job->device };
	tcopy_frame_input inputs[] = { { "array", { .array = &array } },
		                       { "tensor", { .tensor = job->result } } };

	return TRY(tcopy_channel_send(job->channel, inputs, count_inputs(job), NULL, TCOPY_FOREVER,
	                              NULL)) &&
	       TRY(tcopy_channel_close(job->channel));
}

static bool check_frame_mapping(struct job *job, size_t i, const void *expected, size_t n_bytes)
{
	double found[JOB_COUNT];

	return peek(job->device, tcopy_mapping_data(job->frame_mappings[i]), found, n_bytes) &&
	       same(found, expected, n_bytes, "the frame has wrong values");
}

static bool receive_and_map(struct job *job)
{
	tcopy_frame *none;

	return TRY(tcopy_reader_receive(job->reader, TCOPY_FOREVER, &job->frame)) &&
	       TRY(tcopy_frame_map(job->frame, true, job->frame_mappings)) &&
	       check_frame_mapping(job, 0, counted, sizeof(counted)) &&
	       (count_inputs(job) == 1 ||
	        check_frame_mapping(job, 1, transposed, sizeof(transposed))) &&
	       require(tcopy_reader_receive(job->reader, 0, &none) == TCOPY_ERROR_DISCONNECTED,
	               "the stream has not ended");
}

static bool stream(struct job *job)
{
	bool ok = open_channel(job) && send_and_close(job) && receive_and_map(job);

	tcopy_frame_release(job->frame);
	tcopy_unmap(job->frame_mappings[0]);
	tcopy_unmap(job->frame_mappings[1]);
	tcopy_reader_free(job->reader);
	tcopy_channel_free(job->channel);
	return ok;
}

static tcopy_array vector_of(float *values)
{
	static const int64_t shape[] = { JOB_COUNT };

	return (tcopy_array){ .size = sizeof(tcopy_array),
		              .data = values,
		              .dtype = TCOPY_FLOAT32,
		              .rank = 1,
		              .shape = shape };
}

static bool persist(struct job *job)
{
	tcopy_publish_options options = { .size = sizeof(options),
		                          .evict = TCOPY_EVICT_SPILL,
		                          .persistent = true };
	tcopy_put_options put = { .size = sizeof(put), .device = job->device };
	tcopy_array array = vector_of(counted);
	tcopy_entry entry = { JOB_KEY, { 0 } };

	return TRY(tcopy_put(job->client, &(tcopy_operand){ .array = &array }, 1, &put,
	                     &entry.tensor)) &&
	       TRY(tcopy_publish(job->client, JOB_TIERED, &entry, 1, &options, NULL)) &&
	       TRY(tcopy_delete(job->client, entry.tensor));
}

/* A handle whose deletion has failed holds the name until the job cleans up. */
static bool evict(struct job *job, const char *tier)
{
	tcopy_evict_options options = { .size = sizeof(options), .to = tier };
	tcopy_status status = tcopy_evict(job->client, JOB_TIERED, &options);

	return status != TCOPY_ERROR_CONFLICT && TRY(status);
}

static bool fetch(struct job *job)
{
	float found[JOB_COUNT];
	tcopy_array array = vector_of(found);
	tcopy_bundle *bundle = NULL;
	tcopy_tensor tensor;
	bool ok = TRY(tcopy_open(job->client, JOB_TIERED, NULL, &bundle)) &&
	          TRY(tcopy_bundle_find(bundle, NULL, &tensor)) &&
	          TRY(tcopy_read(job->client, &array, tensor, NULL));

	tcopy_bundle_close(bundle);
	return ok && same(found, counted, sizeof(found), "the fetched name has wrong values");
}

/* On the host, the first eviction has nothing to do. */
static bool move_between_tiers(struct job *job)
{
	return persist(job) && evict(job, "cpu") && fetch(job) && evict(job, "disk") && fetch(job);
}

static bool unpublish(struct job *job, const char *name)
{
	tcopy_status status = tcopy_unpublish(job->client, name);

	return status == TCOPY_ERROR_NOT_FOUND || TRY(status);
}

static bool delete_all(struct job *job)
{
	bool ok = unpublish(job, JOB_MODEL);

	return unpublish(job, JOB_TIERED) && TRY(tcopy_delete_all(job->client)) && ok;
}

static bool run(tcopy_client **client, const char *device)
{
	struct job job = { .device = device };
	bool ok = *client || TRY(tcopy_connect(NULL, client));

	job.client = *client;
	ok = ok && load_and_open(&job) && map(&job) && transpose_and_convert(&job) &&
	     share_and_copy(&job) && publish_and_save(&job) && update_and_follow(&job) &&
	     stream(&job) && move_between_tiers(&job);

	if (*job.token)
		tcopy_revoke(job.client, job.token);
	tcopy_unmap(job.mapping);
	tcopy_bundle_close(job.model);
	return job.client && delete_all(&job) && ok;
}

int main(int argc, char **argv)
{
	tcopy_client *client = NULL;
	enum job_status status = JOB_DONE;

	require(argc == 2, "this program is for faults.test to run");
	alarm(HANG_SECONDS);
	for (int i = 0; i < JOB_COUNT; i++)
		transposed[i % JOB_COLUMNS * JOB_ROWS + i / JOB_COLUMNS] = counted[i] = (float)i;

	if (!run(&client, argv[1]))
		status = run(&client, argv[1]) ? JOB_DONE_AT_SECOND_TRY : JOB_FAILED_TWICE;
	tcopy_disconnect(client);
	return (int)status;
}
