/* Arrays that are mappings of the very storage that they are copied to or from. */
#include "tests/service/rig.h"

#define SIDE 300

enum way {
	OTHER_CLIENT,
	OTHER_CLIENT_READ_ONLY,
	COPY_ON_WRITE,
	AS_DESTINATION,
	N_WAYS
};

TEST_LOOP(a_transpose_through_another_mapping_reads_its_source_first, N_WAYS)
{
	tcopy_tensor tensor = rig_view(rig.client, rig_count_on(rig.device, SIDE * SIDE),
	                               SHAPE(SIDE, SIDE), NULL, 0);
	tcopy_array array = rig_array(NULL, TCOPY_FLOAT32, SHAPE(SIDE, SIDE));
	static float found[SIDE][SIDE];
	tcopy_client *other = rig_connect();
	tcopy_mapping *mapping;
	tcopy_tensor theirs;
	bool is_marked = _i == COPY_ON_WRITE && !rig.on_gpu;

	rig_publish(rig.client, "a", tensor);
	theirs = rig_open(other, "a", _i == OTHER_CLIENT || _i == AS_DESTINATION);
	ck_assert_ok(_i == COPY_ON_WRITE ? tcopy_map_copy_on_write(other, &theirs, 1, &mapping)
	                                 : tcopy_map(other, theirs, &mapping));
	array.data = tcopy_mapping_data(mapping);
	array.strides = LIST(1, SIDE);
	array.device = rig.device;
	if (is_marked)
		*(float *)array.data = -1;
	ck_assert_ok(_i == AS_DESTINATION ? tcopy_read(rig.client, &array, tensor, NULL)
	                                  : tcopy_write(rig.client, tensor, &array, NULL));

	rig_read(rig.client, tensor, found);
	ck_assert(found[0][0] == (is_marked ? -1 : 0));
	for (int i = 1; i < SIDE * SIDE; i++)
		if (found[i / SIDE][i % SIDE] != (float)(i % SIDE * SIDE + (int)(i / SIDE)))
			ck_abort_msg("element %d is %g", i, found[i / SIDE][i % SIDE]);
	tcopy_unmap(mapping);
	tcopy_disconnect(other);
}

enum use {
	PUBLISH,
	SHARE,
	SHARE_BUNDLE,
	UNLOCK,
	READ_ITS_MAPPING,
	N_USES
};

/* Each of the copies is large enough to be still running at the next call. */
TEST_LOOP(what_lets_others_see_a_tensor_waits_for_its_copies, 2 * N_USES)
{
	const int64_t count = 8 * MIB;
	tcopy_tensor tensor = rig_create(rig.client, TCOPY_FLOAT32, 1, &count);
	tcopy_tensor last = rig_view(rig.client, tensor, SHAPE(1), NULL, count - 1);
	tcopy_array seven = rig_array((float[]){ 7 }, TCOPY_FLOAT32, 0, NULL);
	tcopy_array array = rig_array(NULL, TCOPY_FLOAT32, SHAPE(1));
	tcopy_tensor other = rig_create(rig.client, TCOPY_FLOAT32, SHAPE(1));
	tcopy_pair pair = { .destination.tensor = tensor };
	char token[TCOPY_TOKEN_SIZE];
	tcopy_mapping *mapping;
	tcopy_bundle *bundle;
	tcopy_fence *fence;
	tcopy_lock *lock = NULL;

	if (_i / 2 == UNLOCK)
		ck_assert_ok(tcopy_lock_acquire(rig.client, "a", NULL, &lock));
	ck_assert_ok(
		tcopy_bundle_create(rig.client, &(tcopy_entry){ "w", last }, 1, NULL, &bundle));
	ck_assert_ok(tcopy_map(rig.client, last, &mapping));
	if (_i % 2)
		pair.source.array = &seven;
	else
		ck_assert_ok(tcopy_put(rig.client, &(tcopy_operand){ .array = &seven }, 1, NULL,
		                       &pair.source.tensor));
	fence = rig_copy_async(pair, NULL);

	array.data = tcopy_mapping_data(mapping);
	array.device = rig.device;
	if (_i / 2 == PUBLISH)
		rig_publish(rig.client, "a", last);
	else if (_i / 2 == SHARE)
		ck_assert_ok(tcopy_share(rig.client, last, NULL, token));
	else if (_i / 2 == SHARE_BUNDLE)
		ck_assert_ok(tcopy_bundle_share(bundle, NULL, token));
	else if (_i / 2 == UNLOCK)
		ck_assert_ok(tcopy_unlock(lock));
	else
		ck_assert_ok(tcopy_write(rig.client, other, &array, NULL));
	ck_assert_ok(tcopy_fence_wait(fence, 0));

	ck_assert_ok(tcopy_revoke_all(rig.client, getpid(), NULL));
	tcopy_fence_free(fence);
	tcopy_unmap(mapping);
	tcopy_bundle_close(bundle);
}
