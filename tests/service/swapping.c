/* A writer publishes version after version under running readers. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/service/rig.h"
#include "tests/support/random.h"

#define N_VERSIONS 1000
#define N_READERS 3
#define N_TENSORS 4
#define N_ELEMENTS 1024
#define VERSION_BYTES ((int64_t)sizeof(uint64_t) * N_TENSORS * N_ELEMENTS)

/* Every element, and the metadata, holds the version. */
static void publish_after(tcopy_client *client, uint64_t previous)
{
	static const char *const keys[N_TENSORS] = { "a", "b", "c", "d" };
	tcopy_publish_options options = { .size = sizeof(options),
		                          .n_metadata = 1,
		                          .if_version = &previous };
	uint64_t version = previous + 1;
	tcopy_array value = rig_array(&version, TCOPY_UINT64, 0, NULL);
	tcopy_entry entries[N_TENSORS];
	tcopy_metadatum step;
	char text[24];

	snprintf(text, sizeof(text), "%llu", (unsigned long long)version);
	step = (tcopy_metadatum){ "step", text };
	options.metadata = &step;
	for (size_t i = 0; i < N_TENSORS; i++) {
		entries[i] = (tcopy_entry){ keys[i],
			                    rig_create(client, TCOPY_UINT64, SHAPE(N_ELEMENTS)) };
		ck_assert_ok(tcopy_write(client, entries[i].tensor, &value, NULL));
	}
	ck_assert_ok(tcopy_publish(client, "m", entries, N_TENSORS, &options, NULL));
	ck_assert_ok(tcopy_delete_all(client));
}

static uint64_t check_next(tcopy_client *client, uint64_t newer_than)
{
	tcopy_open_options options = { .size = sizeof(options),
		                       .newer_than = newer_than,
		                       .timeout_ms = TCOPY_FOREVER };
	uint64_t expected[N_ELEMENTS];
	const tcopy_entry *entries;
	tcopy_bundle *bundle;
	uint64_t version;
	size_t count;

	ck_assert_ok(tcopy_open(client, "m", &options, &bundle));
	version = tcopy_bundle_version(bundle);
	ck_assert_uint_gt(version, newer_than);
	ck_assert_uint_eq(strtoull(tcopy_bundle_metadata(bundle, &count)->value, NULL, 10),
	                  version);

	for (size_t i = 0; i < N_ELEMENTS; i++)
		expected[i] = version;
	entries = tcopy_bundle_entries(bundle, &count);
	ck_assert_uint_eq(count, N_TENSORS);
	for (size_t i = 0; i < count; i++)
		rig_check_mapped(client, entries[i].tensor, expected, sizeof(expected));
	tcopy_bundle_close(bundle);
	return version;
}

static void read_to_the_last(tcopy_client *client)
{
	for (uint64_t version = 0; version < N_VERSIONS;)
		version = check_next(client, version);
}

TEST(readers_never_see_a_mix_and_only_versions_in_use_take_memory)
{
	pid_t readers[N_READERS];

	for (size_t i = 0; i < N_READERS; i++)
		readers[i] = rig_spawn(read_to_the_last);
	for (uint64_t version = 0; version < N_VERSIONS; version++) {
		publish_after(rig.client, version);
		ck_assert_int_le(rig_bytes_used(), (N_READERS + 1) * VERSION_BYTES);
	}
	for (size_t i = 0; i < N_READERS; i++)
		rig_join(readers[i]);
	ck_assert_soon(rig_bytes_used() == VERSION_BYTES);
	ck_assert_int_le(rig_bytes_reserved(), 2 * MIB);
}

static uint64_t last_version;

static void write_for_ever(tcopy_client *client)
{
	publish_after(client, last_version);
	rig_resume();
	for (;;)
		publish_after(client, ++last_version);
}

static void check_latest(tcopy_client *client)
{
	check_next(client, last_version);
}

TEST(a_killed_writer_leaves_its_last_complete_version)
{
	struct random random = { 5 };

	for (int i = 0; i < 40; i++) {
		pid_t writer = rig_spawn(write_for_ever);
		tcopy_bundle *bundle;

		rig_await_checkpoint();
		usleep((useconds_t)random_between(&random, 0, 3000));
		rig_kill(writer);
		ck_assert_soon(rig_status("clients") == 1 && rig_bytes_used() == VERSION_BYTES);

		/* In a child, because this process must not start CUDA before it forks. */
		rig_join(rig_spawn(check_latest));
		ck_assert_ok(tcopy_open(rig.client, "m", NULL, &bundle));
		last_version = tcopy_bundle_version(bundle);
		tcopy_bundle_close(bundle);
	}
}
