/*
 * demo FOLDER [CHECKPOINT]: tcopy's main job, on a daemon that nobody else uses. Files that it
 * makes go in FOLDER. This process never touches a GPU itself, so it is free to fork.
 */
#include <inttypes.h>
#include <jansson.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <tcopy.h>
#include <unistd.h>

static tcopy_client *client;
static char device[TCOPY_DEVICE_NAME_SIZE] = "cpu";

static _Noreturn void fail(const char *cause)
{
	fprintf(stderr, "demo: %s\n", cause);
	exit(EXIT_FAILURE);
}

static void check(tcopy_status status)
{
	if (status != TCOPY_OK)
		fail(tcopy_last_error());
}

static void connect_to_daemon(void)
{
	tcopy_connect_options options = { .size = sizeof(options), .daemon_ordinals = true };

	check(tcopy_connect(&options, &client));
}

/* A number from the device's row in the daemon's report. */
static double mebibytes(const char *field)
{
	json_int_t n_bytes;
	json_t *devices;
	char *text;

	check(tcopy_report_devices(client, &text));
	devices = json_loads(text, 0, NULL);
	n_bytes = json_integer_value(
		json_object_get(json_array_get(devices, strcmp(device, "cpu") != 0), field));
	json_decref(devices);
	free(text);
	return (double)n_bytes / (1 << 20);
}

static tcopy_tensor_info describe(tcopy_tensor tensor)
{
	tcopy_tensor_info info = { .size = sizeof(info) };

	check(tcopy_describe(client, tensor, &info));
	return info;
}

static void make_checkpoint(const char *path)
{
	static const int64_t shapes[][2] = { { 4000, 384 }, { 384, 1536 }, { 1, 384 } };
	tcopy_entry entries[] = { { .key = "embed.weight" },
		                  { .key = "mlp.weight" },
		                  { .key = "mlp.bias" } };

	for (size_t i = 0; i < 3; i++) {
		tcopy_mapping *mapping;
		float *values;

		check(tcopy_create(client, TCOPY_FLOAT32, 2, shapes[i], NULL, &entries[i].tensor));
		check(tcopy_map(client, entries[i].tensor, &mapping));
		values = tcopy_mapping_data(mapping);
		for (int64_t n = 0; n < shapes[i][0] * shapes[i][1]; n++)
			values[n] = (float)(drand48() - 0.5);
		tcopy_unmap(mapping);
	}
	check(tcopy_save(client, path, entries, 3, NULL));
	check(tcopy_delete_all(client));
	printf("Made a small checkpoint, %s\n", path);
}

/* The second process: maps the whole model, says so on @ready, and waits to be killed. */
static _Noreturn void hold_model(int ready)
{
	const tcopy_entry *entries;
	tcopy_bundle *model;
	size_t n_entries;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	connect_to_daemon();
	check(tcopy_open(client, "model", NULL, &model));
	entries = tcopy_bundle_entries(model, &n_entries);
	check(entries ? TCOPY_OK : TCOPY_ERROR_OUT_OF_MEMORY);
	for (size_t i = 0; i < n_entries; i++) {
		tcopy_mapping *mapping;

		check(tcopy_map(client, entries[i].tensor, &mapping));
	}
	printf("2. Process %d mapped all %zu tensors.\n", getpid(), n_entries);
	if (write(ready, "", 1) == 1)
		pause();
	exit(EXIT_FAILURE);
}

static pid_t start_holder(void)
{
	double used = mebibytes("bytes_used");
	int ready[2];
	pid_t holder;
	char byte;

	if (pipe(ready) < 0 || (holder = fork()) < 0)
		fail("cannot start a second process");
	if (holder == 0)
		hold_model(ready[1]);
	close(ready[1]);
	if (read(ready[0], &byte, 1) != 1)
		fail("the second process did not map the model");

	if (mebibytes("bytes_used") != used)
		fail("mapping took memory");
	printf("   Still %.1f MiB in use: nothing was copied.\n", used);
	return holder;
}

static const tcopy_entry *largest_matrix(const tcopy_bundle *model)
{
	const tcopy_entry *largest = NULL;
	int64_t most = 0;
	size_t n_entries;
	const tcopy_entry *entries = tcopy_bundle_entries(model, &n_entries);

	for (size_t i = 0; i < n_entries; i++) {
		tcopy_tensor_info info = describe(entries[i].tensor);

		if (info.rank == 2 && info.dtype >= TCOPY_FLOAT16 && info.dtype <= TCOPY_FLOAT32 &&
		    info.shape[0] * info.shape[1] > most) {
			most = info.shape[0] * info.shape[1];
			largest = &entries[i];
		}
	}
	return largest;
}

static void *read_matrix(tcopy_tensor tensor, tcopy_dtype dtype)
{
	tcopy_tensor_info info = describe(tensor);
	tcopy_array array = {
		.size = sizeof(array), .dtype = dtype, .rank = 2, .shape = info.shape
	};

	array.data = calloc(info.shape[0] * info.shape[1], tcopy_dtype_size(dtype));
	check(tcopy_read(client, &array, tensor, NULL));
	return array.data;
}

/* Rounds the weight here, without tcopy, and compares. */
static void check_values(tcopy_tensor weight, tcopy_tensor result, int64_t n_rows,
                         int64_t n_columns)
{
	uint32_t *before = read_matrix(weight, TCOPY_FLOAT32);
	uint16_t *after = read_matrix(result, TCOPY_BFLOAT16);

	for (int64_t i = 0; i < n_rows * n_columns; i++) {
		uint32_t bits = before[i];
		uint32_t found = after[i % n_columns * n_rows + i / n_columns];
		bool is_nan = (bits & 0x7fffffff) > 0x7f800000;

		if (is_nan ? (found & 0x7fff) <= 0x7f80
		           : found != (bits + 0x7fff + (bits >> 16 & 1)) >> 16)
			fail("a value is wrong");
	}
	printf("   All %" PRId64 " values are right.\n", n_rows * n_columns);
	free(before);
	free(after);
}

static void transpose(const tcopy_entry *weight, const char *path)
{
	tcopy_tensor_info info = describe(weight->tensor);
	const int64_t shape[] = { info.shape[1], info.shape[0] };
	const int64_t strides[] = { info.strides[1], info.strides[0] };
	tcopy_reinterpret_options swapped = { .size = sizeof(swapped), .strides = strides };
	tcopy_create_options options = { .size = sizeof(options), .device = device };
	tcopy_entry result = { .key = weight->key };
	json_t *key = json_string(weight->key);
	char *quoted = json_dumps(key, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
	tcopy_tensor view;

	check(tcopy_reinterpret(client, weight->tensor, 2, shape, &swapped, &view));
	check(tcopy_create(client, TCOPY_BFLOAT16, 2, shape, &options, &result.tensor));
	check(tcopy_copy(client, result.tensor, view, NULL));
	printf("3. Transposed %s from %s[%" PRId64 ",%" PRId64 "] to bfloat16[%" PRId64 ",%" PRId64
	       "].\n",
	       quoted, tcopy_dtype_name(info.dtype), shape[1], shape[0], shape[0], shape[1]);
	check_values(weight->tensor, result.tensor, shape[1], shape[0]);

	check(tcopy_save(client, path, &result, 1, NULL));
	printf("   Saved as %s\n", path);
	json_decref(key);
	free(quoted);
}

static void kill_holder(pid_t holder)
{
	check(tcopy_delete_all(client));
	check(tcopy_unpublish(client, "model"));
	printf("4. Deleted the name. Process %d still holds %.1f MiB.\n", holder,
	       mebibytes("bytes_used"));

	kill(holder, SIGKILL);
	waitpid(holder, NULL, 0);
	for (int n_ms = 0; mebibytes("bytes_used") > 0; n_ms++) {
		if (n_ms == 10000)
			fail("the memory did not return");
		usleep(1000);
	}
	printf("   Killed it with SIGKILL: %.1f MiB in use.\n", mebibytes("bytes_used"));
}

int main(int argc, char **argv)
{
	tcopy_load_options options = { .size = sizeof(options), .device = device };
	const tcopy_entry *weight;
	tcopy_bundle *model;
	char path[4096];
	pid_t holder;

	if (argc < 2 || argc > 3)
		fail("usage: demo FOLDER [CHECKPOINT]");
	setvbuf(stdout, NULL, _IOLBF, 0);
	connect_to_daemon();
	if (tcopy_device_name(client, "cuda", device) != TCOPY_OK)
		printf("On the host (%s)\n", tcopy_last_error());

	snprintf(path, sizeof(path), "%s/small.safetensors", argv[1]);
	if (argc == 2)
		make_checkpoint(path);
	check(tcopy_load(client, argc == 2 ? path : argv[2], "model", &options, NULL));
	printf("1. Loaded the checkpoint: %.1f MiB in use on %s.\n", mebibytes("bytes_used"),
	       device);

	holder = start_holder();

	check(tcopy_open(client, "model", NULL, &model));
	weight = largest_matrix(model);
	snprintf(path, sizeof(path), "%s/transposed.safetensors", argv[1]);
	if (weight)
		transpose(weight, path);
	else
		puts("3. There is no float32, float16 or bfloat16 matrix to transpose.");
	tcopy_bundle_close(model);

	kill_holder(holder);
	tcopy_disconnect(client);
	return EXIT_SUCCESS;
}
