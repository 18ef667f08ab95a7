/*
 * Loads a model from a file onto the GPU, and swaps versions of it under readers, which check every
 * value through their own mappings. It prints figures as gpu.c does, and writes two files in the
 * working folder. Only the readers start CUDA.
 */
#include <err.h>
#include <jansson.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench/gpu_support.h"
#include "src/tensor/scalar.h"

#define N_TENSORS 128 /* a weight and a bias for each layer */
#define MAX_ROWS 1024 /* 512 MiB of float32 in all */
#define N_COLUMNS 2048
#define N_READERS 2
#define N_VERSIONS 6

/* What a reader holds of one version. */
struct model {
	tcopy_bundle *bundle;
	tcopy_mapping *mappings[N_TENSORS];
};

/* A version's values are those of files[version % 2]. */
static const char *const files[] = { "even.safetensors", "odd.safetensors" };
static tcopy_client *client;
static int64_t n_rows = MAX_ROWS;

static void connect_to_daemon(void)
{
	tcopy_connect_options options = { .size = sizeof(options), .daemon_ordinals = true };

	check(tcopy_connect(&options, &client));
}

static int64_t gpu_status(const char *field)
{
	json_t *devices;
	int64_t value;
	char *text;

	check(tcopy_report_devices(client, &text));
	devices = json_loads(text, 0, NULL);
	value = json_integer_value(json_object_get(json_array_get(devices, 1), field));
	json_decref(devices);
	free(text);
	return value;
}

static int64_t rows_of(int tensor)
{
	return tensor % 2 ? 1 : n_rows;
}

static int64_t model_bytes(tcopy_dtype dtype)
{
	return N_TENSORS / 2 * (n_rows + 1) * N_COLUMNS * (int64_t)tcopy_dtype_size(dtype);
}

/* The bits of a float32 from 0.5 to 2, or in an odd version, of its negative. */
static uint32_t value_at(uint64_t version, int tensor, int64_t index)
{
	return (version % 2 ? 0xbf000000 : 0x3f000000) +
	       (uint32_t)(index * N_TENSORS + tensor) * 2654435761U / 256;
}

/* The first version stays as the file has it. */
static tcopy_dtype dtype_of(uint64_t version)
{
	return version == 1 ? TCOPY_FLOAT32 : TCOPY_BFLOAT16;
}

static struct text key_of(int tensor)
{
	struct text key = { "" };

	text_append(&key, "layers.%d.%s", tensor / 2, tensor % 2 ? "bias" : "weight");
	return key;
}

static void write_file(uint64_t version)
{
	static struct text keys[N_TENSORS];
	tcopy_entry entries[N_TENSORS];

	for (int i = 0; i < N_TENSORS; i++) {
		tcopy_mapping *mapping;
		uint32_t *values;

		keys[i] = key_of(i);
		entries[i].key = keys[i].chars;
		check(tcopy_create(client, TCOPY_FLOAT32, 2, (int64_t[]){ rows_of(i), N_COLUMNS },
		                   NULL, &entries[i].tensor));
		check(tcopy_map(client, entries[i].tensor, &mapping));
		values = tcopy_mapping_data(mapping);
		for (int64_t n = 0; n < rows_of(i) * N_COLUMNS; n++)
			values[n] = value_at(version, i, n);
		tcopy_unmap(mapping);
	}
	check(tcopy_save(client, files[version % 2], entries, N_TENSORS, NULL));
	check(tcopy_delete_all(client));
}

static void model_open(struct model *model, uint64_t newer_than)
{
	tcopy_open_options options = { .size = sizeof(options),
		                       .newer_than = newer_than,
		                       .timeout_ms = TCOPY_FOREVER };

	check(tcopy_open(client, "model", &options, &model->bundle));
	for (int i = 0; i < N_TENSORS; i++) {
		tcopy_tensor tensor;

		check(tcopy_bundle_find(model->bundle, key_of(i).chars, &tensor));
		check(tcopy_map(client, tensor, &model->mappings[i]));
	}
}

static void model_verify(const struct model *model)
{
	static union {
		uint32_t wide[MAX_ROWS * N_COLUMNS];
		uint16_t narrow[MAX_ROWS * N_COLUMNS];
	} found;
	uint64_t version = tcopy_bundle_version(model->bundle);
	tcopy_dtype dtype = dtype_of(version);

	for (int i = 0; i < N_TENSORS; i++) {
		int64_t count = rows_of(i) * N_COLUMNS;

		CUDA(cuMemcpyDtoHAsync, &found, (CUdeviceptr)tcopy_mapping_data(model->mappings[i]),
		     count * tcopy_dtype_size(dtype), NULL);
		CUDA(cuStreamSynchronize, NULL);
		for (int64_t n = 0; n < count; n++) {
			uint32_t value = value_at(version, i, n);

			if (dtype == TCOPY_FLOAT32
			            ? found.wide[n] != value
			            : found.narrow[n] != bfloat16_from_float32(value))
				errx(EXIT_FAILURE, "element %ld of %s is wrong in version %lu",
				     (long)n, key_of(i).chars, (unsigned long)version);
		}
	}
}

static void model_close(struct model *model)
{
	for (int i = 0; i < N_TENSORS; i++)
		tcopy_unmap(model->mappings[i]);
	tcopy_bundle_close(model->bundle);
}

/* The writer and a reader keep in step with single bytes. */
static void tell(int channel)
{
	if (send(channel, "", 1, MSG_NOSIGNAL) != 1)
		exit(EXIT_FAILURE);
}

/* Without a message of its own, so that the other side's is the last line. */
static void await(int channel)
{
	char byte;

	if (read(channel, &byte, 1) != 1)
		exit(EXIT_FAILURE);
}

/* A version is checked when it is new, and again after the next has been loaded and published. */
static _Noreturn void read_versions(int channel)
{
	struct model held = { 0 };
	struct model next;
	bool current;

	connect_to_daemon();
	start_cuda();
	tell(channel);
	for (uint64_t seen = 0; seen < N_VERSIONS; seen++) {
		model_open(&next, seen);
		tell(channel);
		await(channel);
		model_verify(&next);
		if (held.bundle)
			model_verify(&held);
		model_close(&held);
		held = next;

		/* With this request, the daemon also learns of the deletes. */
		check(tcopy_bundle_is_current(held.bundle, &current));
		if (!current)
			errx(EXIT_FAILURE, "the newest version is not current");
		tell(channel);
	}
	model_close(&held);
	tcopy_disconnect(client);
	exit(EXIT_SUCCESS);
}

static int start_reader(void)
{
	int ends[2];
	pid_t reader;

	if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0 || (reader = fork()) < 0)
		err(EXIT_FAILURE, "cannot start a reader");
	close(ends[reader != 0]);
	if (reader == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		read_versions(ends[1]);
	}
	return ends[0];
}

static void load(uint64_t version, tcopy_dtype dtype)
{
	tcopy_load_options options = { .size = sizeof(options), .device = "cuda", .dtype = dtype };

	check(tcopy_load(client, files[version % 2], "staged", &options, NULL));
}

/* Loading under another name first keeps the load's time out of the swap's. */
static void swap(uint64_t version, const int *readers, struct samples *samples)
{
	const tcopy_entry *entries;
	tcopy_bundle *staged;
	size_t n_entries;

	load(version, dtype_of(version));
	check(tcopy_open(client, "staged", NULL, &staged));
	entries = tcopy_bundle_entries(staged, &n_entries);

	samples->start_ns = now_ns();
	check(tcopy_publish(client, "model", entries, n_entries, NULL, NULL));
	for (int i = 0; i < N_READERS; i++)
		await(readers[i]);
	samples_add(samples);

	tcopy_bundle_close(staged);
	check(tcopy_unpublish(client, "staged"));
	for (int i = 0; i < N_READERS; i++)
		tell(readers[i]);
	for (int i = 0; i < N_READERS; i++)
		await(readers[i]);
	if (gpu_status("bytes_used") != model_bytes(dtype_of(version)))
		errx(EXIT_FAILURE, "only version %lu is held, which has %s, but %s are in use",
		     (unsigned long)version, text_size(model_bytes(dtype_of(version))).chars,
		     text_size(gpu_status("bytes_used")).chars);
}

static void measure_swaps(void)
{
	struct samples samples = { 0 };
	int readers[N_READERS];
	int wait_status;

	for (int i = 0; i < N_READERS; i++)
		readers[i] = start_reader();
	for (int i = 0; i < N_READERS; i++)
		await(readers[i]);

	for (uint64_t version = 1; version <= N_VERSIONS; version++)
		swap(version, readers, &samples);
	while (wait(&wait_status) > 0)
		if (wait_status != 0)
			errx(EXIT_FAILURE, "a reader ended with wait status %#x", wait_status);
	samples_print(&samples, "swap.tcopy", 0);
}

int main(void)
{
	setvbuf(stdout, NULL, _IOLBF, 0);
	connect_to_daemon();
	check(tcopy_device_name(client, "cuda", (char[TCOPY_DEVICE_NAME_SIZE]){ "" }));
	while (n_rows > 1 &&
	       N_TENSORS / 2 * n_rows * N_COLUMNS * 4 > gpu_status("bytes_total") / 16)
		n_rows /= 2;
	write_file(0);
	write_file(1);

	MEASURE("load.tcopy", model_bytes(TCOPY_FLOAT32), load(0, TCOPY_FLOAT32));
	MEASURE("load-to-bfloat16.tcopy", model_bytes(TCOPY_FLOAT32), load(0, TCOPY_BFLOAT16));
	measure_swaps();

	check(tcopy_unpublish(client, "model"));
	tcopy_disconnect(client);
	unlink(files[0]);
	unlink(files[1]);
	printf("%d versions of a model of %s, with every value checked by %d readers\n", N_VERSIONS,
	       text_size(model_bytes(TCOPY_FLOAT32)).chars, N_READERS);
	return EXIT_SUCCESS;
}
