/* The daemon holds as much as the manual says. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "tests/service/rig.h"

#define N_IN_BATCH 200000

static rlim_t raise_descriptor_limit(void)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
	return limit.rlim_cur;
}

TEST(a_tensor_has_up_to_32_dimensions)
{
	int64_t shape[33];
	tcopy_tensor tensor;

	for (size_t i = 0; i < ARRAY_SIZE(shape); i++)
		shape[i] = i == 31 ? 2 : 1;
	ck_assert_refused(tcopy_create(rig.client, TCOPY_FLOAT32, 33, shape, NULL, &tensor),
	                  TCOPY_ERROR_INVALID_ARGUMENT, "rank 33 is outside the limit of 0 to 32");
	tensor = rig_create(rig.client, TCOPY_FLOAT32, 32, shape);
	ck_assert_ok(tcopy_copy(rig.client, tensor, rig_count_on("cpu", 2), NULL));
	rig_publish(rig.client, "a", tensor);
	ck_assert_floats(rig_open(rig.client, "a", false), 0, 1);
}

HOST_TEST(a_thousand_clients_are_served_at_once)
{
	tcopy_client *clients[1000];

	raise_descriptor_limit();
	rig_publish(rig.client, "a", rig_count_on("cpu", 2));
	for (size_t i = 0; i < ARRAY_SIZE(clients); i++) {
		clients[i] = rig_connect();
		rig_open(clients[i], "a", false);
	}
	ck_assert_int_eq(rig_status("clients"), 1001);
	for (size_t i = 0; i < ARRAY_SIZE(clients); i++)
		tcopy_disconnect(clients[i]);
}

/* Each is a float32 on a storage of its own, and holds its index. */
static tcopy_tensor *put_scalars(size_t count)
{
	tcopy_operand *inputs = calloc(count, sizeof(*inputs));
	tcopy_tensor *tensors = calloc(count, sizeof(*tensors));
	tcopy_array *arrays = calloc(count, sizeof(*arrays));
	float *values = calloc(count, sizeof(*values));

	for (size_t i = 0; i < count; i++) {
		values[i] = (float)i;
		arrays[i] = rig_array(&values[i], TCOPY_FLOAT32, 0, NULL);
		inputs[i].array = &arrays[i];
	}
	ck_assert_ok(tcopy_put(rig.client, inputs, count, NULL, tensors));
	free(values);
	free(arrays);
	free(inputs);
	return tensors;
}

HOST_TEST(a_batch_and_a_bundle_take_200000_tensors)
{
	tcopy_entry *entries = calloc(N_IN_BATCH, sizeof(*entries));
	tcopy_pair *pairs = calloc(N_IN_BATCH, sizeof(*pairs));
	char(*keys)[8] = calloc(N_IN_BATCH, sizeof(*keys));
	tcopy_tensor *tensors = put_scalars(N_IN_BATCH + 1);
	tcopy_bundle *bundle;
	tcopy_tensor last;

	for (size_t i = 0; i < N_IN_BATCH; i++) {
		snprintf(keys[i], sizeof(keys[i]), "%zu", i);
		entries[i] = (tcopy_entry){ keys[i], tensors[i] };
		pairs[i] = (tcopy_pair){ { .tensor = tensors[i] }, { .tensor = tensors[i + 1] } };
	}
	ck_assert_ok(tcopy_copy_many(rig.client, pairs, N_IN_BATCH, NULL));
	ck_assert_ok(tcopy_publish(rig.client, "a", entries, N_IN_BATCH, NULL, NULL));
	ck_assert_ok(tcopy_open(rig.client, "a", NULL, &bundle));
	ck_assert_ok(tcopy_bundle_find(bundle, "199999", &last));
	ck_assert_floats(last, 200000);
	tcopy_bundle_close(bundle);
	free(tensors);
	free(keys);
	free(pairs);
	free(entries);
}

HOST_TEST(the_gaps_between_a_few_kept_tensors_are_filled_again)
{
	const size_t count = 100000;
	int64_t first_bytes = 0;

	for (int round = 0; round < 3; round++) {
		tcopy_tensor *tensors = put_scalars(count);
		size_t n_failures = 0;

		if (round == 0)
			first_bytes = rig_bytes_reserved();
		ck_assert_int_le(rig_bytes_reserved(), first_bytes * 3 / 2);
		for (size_t i = 0; i < count; i++)
			n_failures += i % 100 != 0 &&
			              tcopy_delete(rig.client, tensors[i]) != TCOPY_OK;
		ck_assert_uint_eq(n_failures, 0);
		free(tensors);
	}
	ck_assert_int_eq(rig_status("storages"), 3000);
}

/* Its first page holds @value. The rest goes back to the system, or these would take half a GiB. */
static tcopy_tensor create_hollow_segment(tcopy_client *client, unsigned mode, float value)
{
	tcopy_create_options options = { .size = sizeof(options), .mode = mode };
	tcopy_mapping *mapping;
	tcopy_tensor tensor;

	ck_assert_ok(tcopy_create(client, TCOPY_FLOAT32, 0, NULL, &options, &tensor));
	ck_assert_ok(tcopy_map(client, tensor, &mapping));
	ck_assert_int_eq(
		madvise(tcopy_mapping_data(mapping), mode & 077 ? 1 : 2 * MIB, MADV_REMOVE), 0);
	rig_poke(tcopy_mapping_data(mapping), &value, sizeof(value));
	tcopy_unmap(mapping);
	return tensor;
}

/* Each user and mode has segments of its own. */
TEST_LOOP(sixteen_thousand_segments_are_published_and_survive_a_crash,
          !rig_has_gpu() && geteuid() == 0 && raise_descriptor_limit() >= 17000)
{
	tcopy_entry entries[500];
	tcopy_bundle *bundle;
	tcopy_tensor last;
	char keys[500][4];

	rig_admit_all_users();
	rig_restart(ARGUMENTS("--supervise", "--memory-limit", "cpu=32G", "--log-level", "error"));
	for (unsigned user = 0; user < 32; user++) {
		tcopy_client *client = rig_connect_as(1001 + user, NULL);

		for (unsigned i = 0; i < ARRAY_SIZE(entries); i++) {
			snprintf(keys[i], sizeof(keys[i]), "%u", i);
			entries[i].key = keys[i];
			entries[i].tensor = create_hollow_segment(client, i + 1, (float)(user * i));
		}
		ck_assert_ok(tcopy_publish(client, keys[user], entries, 500, NULL, NULL));
		tcopy_disconnect(client);
	}
	rig_crash();

	ck_assert_int_eq(rig_device_status("cpu", "segments"), 16000);
	ck_assert_ok(tcopy_open(rig.client, "31", NULL, &bundle));
	ck_assert_ok(tcopy_bundle_find(bundle, "499", &last));
	ck_assert_floats(last, 31 * 499);
	tcopy_bundle_close(bundle);
}
