/* The C side of models.py. Each command prints its figures on one line, in seconds and bytes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tcopy.h>

#include "bench/support.h"

#define NAME "model"
#define PAGE_BYTES 4096

static void *allocate(size_t count, size_t size)
{
	void *memory = calloc(count + 1, size);

	if (!memory)
		abort();
	return memory;
}

static double seconds_since(int64_t start_ns)
{
	return (double)(now_ns() - start_ns) / 1e9;
}

/* Unlike getrusage(), this does not count the parent's memory from before the exec. */
static long long peak_resident_bytes(void)
{
	FILE *status = fopen("/proc/self/status", "r");
	long long n_bytes = 0;
	char line[256];

	while (status && fgets(line, sizeof(line), status))
		if (strncmp(line, "VmHWM:", 6) == 0)
			n_bytes = strtoll(line + 6, NULL, 10) * KIB;
	if (status)
		fclose(status);
	return n_bytes;
}

static void load(tcopy_client *client, const char *path, const char *dtype)
{
	tcopy_load_options options = { .size = sizeof(options) };
	int64_t start_ns = now_ns();

	if (dtype)
		check(tcopy_dtype_from_name(dtype, &options.dtype));
	check(tcopy_load(client, path, NAME, &options, NULL));
	printf("%.9f %lld\n", seconds_since(start_ns), peak_resident_bytes());
}

/* Maps every tensor and reads its first byte. A reader that stays reads every page, and waits. */
static void attach(tcopy_client *client, int64_t start_ns, bool stays)
{
	const tcopy_entry *entries;
	tcopy_mapping **mappings;
	tcopy_bundle *bundle;
	size_t n_entries;

	check(tcopy_open(client, NAME, NULL, &bundle));
	entries = tcopy_bundle_entries(bundle, &n_entries);
	mappings = allocate(n_entries, sizeof(tcopy_mapping *));
	for (size_t i = 0; i < n_entries; i++) {
		tcopy_tensor_info info = { .size = sizeof(info) };
		const volatile char *bytes;

		check(tcopy_describe(client, entries[i].tensor, &info));
		check(tcopy_map(client, entries[i].tensor, &mappings[i]));
		bytes = tcopy_mapping_data(mappings[i]);
		for (uint64_t at = 0; at < info.storage_bytes && (stays || at == 0);
		     at += PAGE_BYTES)
			(void)bytes[at];
	}
	printf("%.9f\n", seconds_since(start_ns));
	fflush(stdout);
	if (stays)
		getchar();

	for (size_t i = 0; i < n_entries; i++)
		tcopy_unmap(mappings[i]);
	free(mappings);
	tcopy_bundle_close(bundle);
}

/* Publishes the model's tensors under another name, and opens that. */
static void republish(tcopy_client *client)
{
	tcopy_bundle *model, *copy;
	const tcopy_entry *entries;
	size_t n_entries;
	int64_t start_ns;

	check(tcopy_open(client, NAME, NULL, &model));
	entries = tcopy_bundle_entries(model, &n_entries);

	start_ns = now_ns();
	check(tcopy_publish(client, "copy", entries, n_entries, NULL, NULL));
	check(tcopy_open(client, "copy", NULL, &copy));
	printf("%.9f\n", seconds_since(start_ns));
	tcopy_bundle_close(copy);
	tcopy_bundle_close(model);
}

int main(int argc, char **argv)
{
	const char *command = argc > 1 ? argv[1] : "";
	int64_t start_ns = now_ns();
	tcopy_client *client;

	check(tcopy_connect(NULL, &client));
	if (strcmp(command, "load") == 0 && argc > 2) {
		load(client, argv[2], argv[3]);
	} else if (strcmp(command, "attach") == 0 || strcmp(command, "stay") == 0) {
		attach(client, start_ns, strcmp(command, "stay") == 0);
	} else if (strcmp(command, "republish") == 0) {
		republish(client);
	} else {
		fputs("usage: model-bench load PATH [DTYPE] | attach | stay | republish\n", stderr);
		return 2;
	}
	tcopy_disconnect(client);
	return EXIT_SUCCESS;
}
