/* What the library refuses, each by name. */
#include <stdlib.h>

#include "tests/service/rig.h"

#define ck_assert_invalid(call, part) ck_assert_refused(call, TCOPY_ERROR_INVALID_ARGUMENT, part)

TEST(null_pointers_are_refused_by_name)
{
	tcopy_tensor tensor = rig_create(rig.client, TCOPY_INT8, SHAPE(2));
	tcopy_array array = { .size = sizeof(array), .dtype = TCOPY_INT8 };
	tcopy_metadatum metadata[] = { { "a", "b" }, { "c", NULL } };
	tcopy_publish_options described = { sizeof(described), metadata, .n_metadata = 2 };
	tcopy_client *client = rig.client;
	tcopy_bundle *bundle;

	ck_assert_invalid(tcopy_connect(NULL, NULL), "client is NULL");
	ck_assert_invalid(tcopy_create(NULL, TCOPY_INT8, SHAPE(1), NULL, &tensor),
	                  "client is NULL");
	ck_assert_invalid(tcopy_create(client, TCOPY_INT8, 1, NULL, NULL, &tensor),
	                  "shape is NULL");
	ck_assert_invalid(tcopy_create(client, TCOPY_INT8, SHAPE(1), NULL, NULL), "tensor is NULL");
	ck_assert_invalid(tcopy_reinterpret(client, tensor, SHAPE(1), NULL, NULL), "view is NULL");
	ck_assert_invalid(tcopy_copy(NULL, tensor, tensor, NULL), "client is NULL");
	ck_assert_invalid(tcopy_delete(NULL, tensor), "client is NULL");
	ck_assert_invalid(tcopy_describe(client, tensor, NULL), "info is NULL");
	ck_assert_invalid(tcopy_map(client, tensor, NULL), "mapping is NULL");
	ck_assert_invalid(tcopy_write(client, tensor, NULL, NULL), "source is NULL");
	ck_assert_invalid(tcopy_write(client, tensor, &array, NULL), "data is NULL");
	ck_assert_invalid(tcopy_read(client, NULL, tensor, NULL), "destination is NULL");
	ck_assert_invalid(tcopy_publish(client, "m", NULL, 1, NULL, NULL), "entries is NULL");
	ck_assert_invalid(tcopy_publish(client, "m", NULL, 0, &described, NULL),
	                  "metadatum 1: value is NULL");
	ck_assert_invalid(tcopy_open(client, NULL, NULL, &bundle), "name is NULL");
	ck_assert_invalid(tcopy_bundle_find(NULL, "w", &tensor), "bundle is NULL");
	ck_assert_invalid(tcopy_report_status(client, NULL), "json is NULL");
	tcopy_unmap(NULL);
	tcopy_bundle_close(NULL);
	tcopy_disconnect(NULL);
	ck_assert_int_eq(rig_status("tensors"), 1);
}

TEST(null_strides_mean_row_major)
{
	tcopy_tensor tensor = rig_create(rig.client, TCOPY_INT8, SHAPE(2, 3, 4));
	tcopy_tensor_info info = rig_describe(rig.client, tensor);

	ck_assert_bytes(info.strides, LIST(12, 4, 1), 3 * sizeof(int64_t));
	ck_assert(info.writable && info.mode == 0600 && info.offset == 0);
}

TEST(a_create_that_makes_no_sense_is_refused_and_makes_nothing)
{
	tcopy_create_options fine = { .size = sizeof(fine), .device = rig.device };
	tcopy_create_options options = fine;
	tcopy_client *client = rig.client;
	tcopy_tensor tensor = { 77 };

	ck_assert_invalid(tcopy_create(client, 99, SHAPE(1), &fine, &tensor), "dtype number 99");
	ck_assert_invalid(tcopy_create(client, TCOPY_INT8, SHAPE(2, -3), &fine, &tensor), "[2,-3]");
	ck_assert_invalid(tcopy_create(client, TCOPY_INT8, -1, NULL, &fine, &tensor), "rank -1");
	ck_assert_invalid(
		tcopy_create(client, TCOPY_INT64, SHAPE(4 * GIB, 4 * GIB), &fine, &tensor),
		"int64[4294967296,4294967296] overflows");
	ck_assert_refused(tcopy_create(client, TCOPY_INT8, SHAPE(GIB, GIB), &fine, &tensor),
	                  TCOPY_ERROR_OUT_OF_MEMORY, "needs 1.0 EiB");

	options.strides = LIST(-1);
	ck_assert_invalid(tcopy_create(client, TCOPY_INT8, SHAPE(2), &options, &tensor),
	                  "negative stride");
	options = fine;
	options.mode = 644;
	ck_assert_invalid(tcopy_create(client, TCOPY_INT8, SHAPE(2), &options, &tensor), "octal");
	options = fine;
	options.sharing = rig.on_gpu ? TCOPY_SHARING_MEMFD : TCOPY_SHARING_IPC;
	ck_assert_refused(tcopy_create(client, TCOPY_INT8, SHAPE(2), &options, &tensor),
	                  TCOPY_ERROR_UNSUPPORTED, "cannot share memory by");

	ck_assert_uint_eq(tensor.id, 77);
	ck_assert_int_eq(rig_bytes_reserved(), 0);
}

TEST(an_unknown_device_is_refused_by_name)
{
	tcopy_create_options options = { .size = sizeof(options), .device = "tpu" };
	tcopy_tensor tensor;

	ck_assert_invalid(tcopy_create(rig.client, TCOPY_INT8, SHAPE(1), &options, &tensor),
	                  "unknown device 'tpu'");
	options.device = "cuda:99";
	ck_assert_refused(tcopy_create(rig.client, TCOPY_INT8, SHAPE(1), &options, &tensor),
	                  TCOPY_ERROR_NOT_FOUND, "cuda:99");
	options.device = "GPU-11111111-2222-3333-4444-555555555555";
	ck_assert_refused(tcopy_create(rig.client, TCOPY_INT8, SHAPE(1), &options, &tensor),
	                  TCOPY_ERROR_NOT_FOUND,
	                  rig.on_gpu ? options.device : "the daemon has no GPU: ");
}

TEST(a_second_delete_and_another_clients_tensor_are_refused)
{
	tcopy_tensor tensor = rig_create(rig.client, TCOPY_INT8, SHAPE(1));
	tcopy_client *other = rig_connect();
	tcopy_mapping *mapping;

	ck_assert_refused(tcopy_delete(other, tensor), TCOPY_ERROR_NOT_FOUND, "another client");
	ck_assert_refused(tcopy_map(other, tensor, &mapping), TCOPY_ERROR_NOT_FOUND,
	                  "another client");
	ck_assert_int_eq(rig_bytes_used(), 1);

	ck_assert_ok(tcopy_delete(rig.client, tensor));
	ck_assert_refused(tcopy_delete(rig.client, tensor), TCOPY_ERROR_NOT_FOUND, "deleted");
	ck_assert_refused(tcopy_copy(rig.client, tensor, tensor, NULL), TCOPY_ERROR_NOT_FOUND,
	                  "deleted");
	tcopy_disconnect(other);
}

HOST_TEST(structs_from_newer_headers_are_understood_and_wrong_sizes_refused)
{
	struct {
		tcopy_create_options known;
		int64_t unknown;
	} newer = { .known.size = sizeof(newer) };
	struct {
		tcopy_tensor_info known;
		int64_t unknown;
	} info = { .known.size = sizeof(info), .unknown = 77 };
	tcopy_create_options wrong = { .size = sizeof(void *), .mode = 0644 };
	tcopy_array array = rig_array((int8_t[32]){ 0 }, TCOPY_INT8, SHAPE(32));
	tcopy_tensor tensor;

	ck_assert_ok(tcopy_create(rig.client, TCOPY_INT8, SHAPE(32), &newer.known, &tensor));
	ck_assert_ok(tcopy_describe(rig.client, tensor, &info.known));
	ck_assert(info.known.size == sizeof(info.known) && info.known.rank == 1 &&
	          info.unknown == 0);
	newer.unknown = 1;
	ck_assert_refused(tcopy_create(rig.client, TCOPY_INT8, SHAPE(1), &newer.known, &tensor),
	                  TCOPY_ERROR_UNSUPPORTED, "does not know");

	ck_assert_invalid(tcopy_create(rig.client, TCOPY_INT8, SHAPE(1), &wrong, &tensor),
	                  "is 8: set it to sizeof(tcopy_create_options)");
	array.size = 32;
	ck_assert_invalid(tcopy_write(rig.client, tensor, &array, NULL), "sizeof(tcopy_array)");
	info.known.size = 0;
	ck_assert_invalid(tcopy_describe(rig.client, tensor, &info.known),
	                  "sizeof(tcopy_tensor_info)");
}
