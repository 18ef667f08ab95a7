/* What a lack of memory leaves untouched, and what its error says. */
#include <stdio.h>

#include "tests/service/rig.h"

#define SIDE 2048

static void restart_with_limit(const char *size)
{
	char limit[64];

	snprintf(limit, sizeof(limit), "%s=%s", rig.device_name, size);
	rig_restart(ARGUMENTS("--memory-limit", limit));
}

/* One request, one with an array, and several. The last pair transposes 16 MiB in place. */
TEST_LOOP(a_batch_whose_last_pair_lacks_memory_writes_nothing, 3)
{
	tcopy_pair pairs[1500] = { 0 };
	size_t count = _i == 2 ? ARRAY_SIZE(pairs) : 2;
	tcopy_array seven = rig_array((float[]){ 7 }, TCOPY_FLOAT32, 0, NULL);
	tcopy_tensor filler, square;
	char label[32];

	restart_with_limit("40M");
	square = rig_view(rig.client, rig_count_on(rig.device, SIDE * SIDE), SHAPE(SIDE, SIDE),
	                  NULL, 0);
	filler = rig_create(rig.client, TCOPY_UINT8, SHAPE(12 * MIB));
	pairs[0].destination.tensor = rig_create(rig.client, TCOPY_FLOAT32, SHAPE(2));
	if (_i == 1)
		pairs[0].source.array = &seven;
	else
		pairs[0].source.tensor = rig_count_on(rig.device, 2);
	for (size_t i = 1; i < count; i++)
		pairs[i] = pairs[0];
	pairs[count - 1] = (tcopy_pair){
		.destination.tensor = square,
		.source.tensor = rig_view(rig.client, square, SHAPE(SIDE, SIDE), LIST(1, SIDE), 0)
	};

	snprintf(label, sizeof(label), "pair %zu: no buffer", count - 1);
	ck_assert_refused(tcopy_copy_many(rig.client, pairs, count, NULL),
	                  TCOPY_ERROR_OUT_OF_MEMORY, label);
	ck_assert_floats(pairs[0].destination.tensor, 0, 0);

	ck_assert_ok(tcopy_delete(rig.client, filler));
	ck_assert_ok(tcopy_copy_many(rig.client, pairs, count, NULL));
	ck_assert_floats(rig_view(rig.client, square, SHAPE(2), NULL, 1), SIDE, 2 * SIDE);
	ck_assert_int_lt(rig_bytes_used(), 17 * MIB);
}

static void send_and_leave(tcopy_client *client)
{
	tcopy_share_options options = { .size = sizeof(options), .ttl_from_exit = true };
	char token[TCOPY_TOKEN_SIZE];

	ck_assert_ok(tcopy_share(client, rig_create(client, TCOPY_UINT8, SHAPE(20 * MIB)), &options,
	                         token));
}

TEST(the_error_names_the_largest_names_and_clients_and_revoking_frees_a_dead_ones_tokens)
{
	tcopy_create_options options = { .size = sizeof(options), .device = rig.device };
	uint64_t n_revoked = 0;
	tcopy_tensor tensor;
	char part[128];
	pid_t sender;

	restart_with_limit("64M");
	rig_publish(rig.client, "small", rig_create(rig.client, TCOPY_UINT8, SHAPE(10 * MIB)));
	rig_publish(rig.client, "large", rig_create(rig.client, TCOPY_UINT8, SHAPE(30 * MIB)));
	sender = rig_spawn(send_and_leave);
	rig_join(sender);
	snprintf(part, sizeof(part),
	         "pid %d ('service.test', gone) holds 20.0 MiB, 20.0 MiB in tokens", sender);
	ck_assert_soon(tcopy_create(rig.client, TCOPY_UINT8, SHAPE(20 * MIB), &options, &tensor) ==
	                       TCOPY_ERROR_OUT_OF_MEMORY &&
	               strstr(tcopy_last_error(), part));
	ck_assert_contains(tcopy_last_error(),
	                   "names there: 'large' (30.0 MiB), 'small' (10.0 MiB)");

	ck_assert_ok(tcopy_revoke_all(rig.client, getpid(), &n_revoked));
	ck_assert_uint_eq(n_revoked, 0);
	ck_assert_ok(tcopy_revoke_all(rig.client, 0, &n_revoked));
	ck_assert_uint_eq(n_revoked, 1);
	rig_create(rig.client, TCOPY_UINT8, SHAPE(20 * MIB));
}
