/* Copies that make no sense: each call refuses them by name, before it writes a byte. */
#include "tests/service/rig.h"

enum fault {
	WRONG_SHAPE,
	SELF_OVERLAP,
	READ_ONLY,
	NO_CONVERSION,
	N_FAULTS
};

static const struct {
	tcopy_status status;
	const char *cause, *destination, *source;
} faults[N_FAULTS] = {
	[WRONG_SHAPE] = { TCOPY_ERROR_INVALID_ARGUMENT, "does not broadcast", "float32[2,2]",
	                  "int32[3]" },
	[SELF_OVERLAP] = { TCOPY_ERROR_INVALID_ARGUMENT, "overlaps itself",
	                   "float32[2,2] with strides [1,1]", "int32[2]" },
	[READ_ONLY] = { TCOPY_ERROR_PERMISSION_DENIED, "read-only", "float32[2,2]", "int32[2]" },
	[NO_CONVERSION] = { TCOPY_ERROR_UNSUPPORTED, "no conversion", "float32[2,2]", "qint32[2]" },
};

static void check_refusal(tcopy_status status, enum fault fault, const char *pair)
{
	ck_assert_refused(status, faults[fault].status, faults[fault].cause);
	ck_assert_contains(tcopy_last_error(), faults[fault].destination);
	ck_assert_contains(tcopy_last_error(), faults[fault].source);
	ck_assert_contains(tcopy_last_error(), pair);
}

TEST_LOOP(a_bad_copy_is_refused_by_every_call_and_names_both_tensors, N_FAULTS)
{
	tcopy_array array = rig_array((int32_t[]){ 7, 7, 7 },
	                              _i == NO_CONVERSION ? TCOPY_QINT32 : TCOPY_INT32,
	                              SHAPE(_i == WRONG_SHAPE ? 3 : 2));
	tcopy_tensor source = rig_create(rig.client, array.dtype, 1, array.shape);
	tcopy_tensor base = rig_count_on(rig.device, 4);
	tcopy_tensor zero = rig_create(rig.client, TCOPY_FLOAT32, 0, NULL);
	tcopy_fence *fence = NULL;
	tcopy_tensor destination;

	rig_publish(rig.client, "a", base);
	destination = rig_view(rig.client, rig_open(rig.client, "a", _i != READ_ONLY), SHAPE(2, 2),
	                       _i == SELF_OVERLAP ? LIST(1, 1) : NULL, 0);
	check_refusal(tcopy_copy(rig.client, destination, source, NULL), _i, "");
	check_refusal(tcopy_write(rig.client, destination, &array, NULL), _i, "");

	for (int from_array = 0; from_array < 2; from_array++) {
		tcopy_pair pairs[] = {
			{ .destination.tensor = base, .source.tensor = zero },
			{ .destination.tensor = destination,
			  .source = from_array ? (tcopy_operand){ .array = &array }
			                       : (tcopy_operand){ .tensor = source } },
		};

		check_refusal(tcopy_copy_many(rig.client, pairs, 2, NULL), _i, "pair 1");
		check_refusal(tcopy_copy_async(rig.client, pairs, 2, NULL, &fence), _i, "pair 1");
	}
	ck_assert_ptr_null(fence);
	ck_assert_floats(base, 0, 1, 2, 3);
}

TEST(an_array_that_overlaps_itself_is_no_destination)
{
	float values[] = { 7, 7, 7 };
	tcopy_array array = rig_array(values + 1, TCOPY_FLOAT32, SHAPE(2, 2));

	array.strides = LIST(1, -1);
	ck_assert_refused(tcopy_read(rig.client, &array, rig_count_on(rig.device, 2), NULL),
	                  TCOPY_ERROR_INVALID_ARGUMENT, "overlaps itself");
	ck_assert_bytes(values, ((float[]){ 7, 7, 7 }), sizeof(values));
}

TEST(a_pair_needs_one_operand_on_each_side_and_a_tensor)
{
	tcopy_array array = rig_array((float[]){ 7 }, TCOPY_FLOAT32, SHAPE(1));
	tcopy_tensor tensor = rig_count_on(rig.device, 1);
	const tcopy_pair pairs[] = {
		{ .destination.tensor = tensor },
		{ .source.tensor = tensor },
		{ .destination.array = &array, .source.array = &array },
		{ .destination.tensor = tensor, .source = { tensor, &array } },
	};

	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++)
		ck_assert_refused(tcopy_copy_many(rig.client, &pairs[i], 1, NULL),
		                  TCOPY_ERROR_INVALID_ARGUMENT, "");
	ck_assert_floats(tensor, 0);
}

#define ck_assert_null_refused(call) ck_assert_refused(call, TCOPY_ERROR_INVALID_ARGUMENT, "NULL")

TEST(batches_fences_and_put_refuse_null_pointers)
{
	tcopy_tensor tensor = rig_count_on(rig.device, 1);
	tcopy_pair pair = { .destination.tensor = tensor, .source.tensor = tensor };
	tcopy_fence *fence;

	ck_assert_null_refused(tcopy_copy_many(NULL, &pair, 1, NULL));
	ck_assert_null_refused(tcopy_copy_many(rig.client, NULL, 1, NULL));
	ck_assert_null_refused(tcopy_copy_async(rig.client, &pair, 1, NULL, NULL));
	ck_assert_null_refused(tcopy_fence_wait(NULL, 0));
	ck_assert_null_refused(tcopy_put(rig.client, NULL, 1, NULL, &tensor));
	ck_assert_null_refused(tcopy_put(rig.client, &pair.source, 1, NULL, NULL));
	ck_assert_null_refused(tcopy_adopt(rig.client, NULL, NULL, &tensor, &fence));
	ck_assert_null_refused(tcopy_slice(rig.client, tensor, 0, 0, 1, 1, NULL));
	tcopy_fence_free(NULL);
}

HOST_TEST(names_locks_and_tokens_refuse_null_pointers)
{
	tcopy_tensor tensor = rig_count_on(rig.device, 1);
	char token[TCOPY_TOKEN_SIZE];
	tcopy_bundle *bundle;
	tcopy_lock *lock;
	bool current;

	ck_assert_null_refused(tcopy_share(rig.client, tensor, NULL, NULL));
	ck_assert_null_refused(tcopy_bundle_share(NULL, NULL, token));
	ck_assert_null_refused(tcopy_attach(rig.client, NULL, &tensor));
	ck_assert_null_refused(tcopy_bundle_attach(rig.client, NULL, &bundle));
	ck_assert_null_refused(tcopy_revoke(rig.client, NULL));
	ck_assert_null_refused(tcopy_bundle_create(rig.client, NULL, 1, NULL, &bundle));
	ck_assert_null_refused(tcopy_bundle_create(rig.client, NULL, 0, NULL, NULL));
	ck_assert_null_refused(tcopy_bundle_is_current(NULL, &current));
	ck_assert_null_refused(tcopy_lock_acquire(rig.client, NULL, NULL, &lock));
	ck_assert_null_refused(tcopy_lock_acquire(rig.client, "a", NULL, NULL));
	tcopy_lock_release(NULL);
}
