/* Tensors between processes. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/service/rig.h"

static const int32_t one_two_three[] = { 1, 2, 3 };

static void publish_and_wait(tcopy_client *client)
{
	tcopy_tensor tensor = rig_create(client, TCOPY_INT32, SHAPE(3));

	rig_write(client, tensor, one_two_three);
	rig_publish(client, "a", tensor);
	rig_checkpoint();
}

static void read_published(tcopy_client *client)
{
	rig_check_mapped(client, rig_open(client, "a", false), one_two_three,
	                 sizeof(one_two_three));
}

TEST(a_published_tensor_outlives_its_killed_publisher_and_its_readers)
{
	pid_t publisher = rig_spawn(publish_and_wait);

	rig_await_checkpoint();
	rig_kill(publisher);
	rig_join(rig_spawn(read_published));
	rig_join(rig_spawn(read_published));
}

static void watch_then_answer(tcopy_client *client)
{
	tcopy_mapping *mapping;
	int32_t seen[3];

	ck_assert_ok(tcopy_map(client, rig_open(client, "a", true), &mapping));
	rig_checkpoint();
	rig_peek(tcopy_mapping_data(mapping), seen, sizeof(seen));
	ck_assert_bytes(seen, one_two_three, sizeof(seen));
	rig_poke(tcopy_mapping_data(mapping), &(int32_t){ 7 }, sizeof(int32_t));
	tcopy_unmap(mapping);
}

TEST(two_processes_map_the_same_memory)
{
	tcopy_tensor tensor = rig_create(rig.client, TCOPY_INT32, SHAPE(3));
	tcopy_mapping *mapping;
	int32_t seen[3];
	pid_t child;

	rig_publish(rig.client, "a", tensor);
	child = rig_spawn(watch_then_answer);
	rig_await_checkpoint();
	ck_assert_ok(tcopy_map(rig.client, tensor, &mapping));
	rig_poke(tcopy_mapping_data(mapping), one_two_three, sizeof(one_two_three));
	rig_resume();
	rig_join(child);

	rig_peek(tcopy_mapping_data(mapping), seen, sizeof(seen));
	ck_assert_bytes(seen, ((int32_t[]){ 7, 2, 3 }), sizeof(seen));
	tcopy_unmap(mapping);
}

static void limit_descriptors(void)
{
	ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 256, 256 }), 0);
}

TEST(ten_thousand_small_tensors_fit_256_descriptors)
{
	static tcopy_mapping *mappings[10000];

	limit_descriptors();
	rig_restart(NULL);
	for (int64_t i = 0; i < 10000; i++) {
		ck_assert_ok(tcopy_map(rig.client, rig_create(rig.client, TCOPY_INT64, SHAPE(2)),
		                       &mappings[i]));
		rig_poke(tcopy_mapping_data(mappings[i]), LIST(i, -i), 16);
	}
	for (int64_t i = 0; i < 10000; i++) {
		int64_t seen[2];

		rig_peek(tcopy_mapping_data(mappings[i]), seen, sizeof(seen));
		ck_assert_bytes(seen, LIST(i, -i), sizeof(seen));
		tcopy_unmap(mappings[i]);
	}
}

TEST(with_no_descriptor_free_mapping_names_the_limit_and_the_connection_goes_on)
{
	/* On the host in every configuration: an IPC handle takes no descriptor. */
	tcopy_tensor tensor = rig_create_on(rig.client, "cpu", TCOPY_INT32, SHAPE(3), NULL);
	tcopy_mapping *mapping;
	int hoard[256];
	int count = 0;

	limit_descriptors();
	while ((hoard[count] = dup(STDERR_FILENO)) >= 0)
		count++;
	ck_assert_refused(tcopy_map(rig.client, tensor, &mapping), TCOPY_ERROR_LIMIT,
	                  "descriptor limit of 256");
	ck_assert_int_eq(rig_status("tensors"), 1);

	while (count > 0)
		close(hoard[--count]);
	ck_assert_ok(tcopy_map(rig.client, tensor, &mapping));
	ck_assert_int_eq(*(int32_t *)tcopy_mapping_data(mapping), 0);
	tcopy_unmap(mapping);
}

static void check_neighbours(tcopy_client *client)
{
	int32_t values[16];

	for (int i = 0; i < 16; i++)
		values[i] = 100 + i;
	rig_check_mapped(client, rig_open(client, "second", false), values, 64);
	rig_check_mapped(client, rig_open(client, "view", false), values + 3, 52);
}

static void check_first(tcopy_client *client)
{
	rig_check_mapped(client, rig_open(client, "first", false), (int32_t[]){ 0, 1, 2 }, 12);
}

TEST(neighbours_in_a_slab_and_a_view_read_right_elsewhere_also_after_one_goes)
{
	tcopy_tensor first = rig_create(rig.client, TCOPY_INT32, SHAPE(16));
	tcopy_tensor second = rig_create(rig.client, TCOPY_INT32, SHAPE(16));
	int32_t values[116];

	for (int i = 0; i < 116; i++)
		values[i] = i;
	rig_write(rig.client, first, values);
	rig_write(rig.client, second, values + 100);
	rig_publish(rig.client, "first", first);
	rig_publish(rig.client, "second", second);
	rig_publish(rig.client, "view", rig_view(rig.client, second, SHAPE(13), NULL, 3));
	ck_assert_int_eq(rig_device_status(rig.device_name, "segments"), 1);
	rig_join(rig_spawn(check_first));
	rig_join(rig_spawn(check_neighbours));

	ck_assert_ok(tcopy_delete(rig.client, first));
	ck_assert_ok(tcopy_unpublish(rig.client, "first"));
	ck_assert_int_eq(rig_bytes_used(), 64);
	rig_join(rig_spawn(check_neighbours));
}

TEST(a_mapping_outlives_its_tensor_and_its_client)
{
	tcopy_client *client = rig_connect();
	tcopy_tensor tensor = rig_create(client, TCOPY_INT32, SHAPE(3));
	tcopy_mapping *mapping;
	int32_t seen[3];

	rig_write(client, tensor, one_two_three);
	ck_assert_ok(tcopy_map(client, tensor, &mapping));
	ck_assert_ok(tcopy_delete(client, tensor));
	ck_assert_ok(tcopy_delete_all(client));
	tcopy_disconnect(client);

	for (int i = 0; i < 100; i++)
		rig_write(rig.client, rig_create(rig.client, TCOPY_INT32, SHAPE(3)),
		          (int32_t[]){ 9, 9, 9 });
	rig_peek(tcopy_mapping_data(mapping), seen, sizeof(seen));
	ck_assert_bytes(seen, one_two_three, sizeof(seen));
	ck_assert_int_eq(rig_bytes_used(), 101 * 12);

	tcopy_unmap(mapping);
	ck_assert_soon(rig_bytes_used() == 100 * 12 && rig_status("clients") == 1);
}

TEST_LOOP(empty_and_scalar_tensors_keep_their_shape_and_dtype, 3)
{
	static const int64_t shapes[][3] = { { 0 }, { 3, 0, 2 }, { 0 } };
	int rank = (int[]){ 1, 3, 0 }[_i];
	tcopy_tensor source = rig_create(rig.client, TCOPY_INT16, rank, shapes[_i]);
	tcopy_tensor copy = rig_create(rig.client, TCOPY_INT16, rank, shapes[_i]);
	tcopy_client *other = rig_connect();
	tcopy_tensor_info info;
	tcopy_mapping *mapping;
	int16_t value = 0;

	rig_write(rig.client, source, &(int16_t){ 42 });
	ck_assert_ok(tcopy_copy(rig.client, copy, source, NULL));
	rig_publish(rig.client, "a", copy);
	ck_assert_ok(tcopy_delete(rig.client, source));
	ck_assert_ok(tcopy_delete(rig.client, copy));

	copy = rig_open(other, "a", false);
	info = rig_describe(other, copy);
	ck_assert(info.dtype == TCOPY_INT16 && info.rank == rank);
	ck_assert_bytes(info.shape, shapes[_i], sizeof(shapes[_i]));
	ck_assert_str_eq(info.device, rig.device);
	rig_read(other, copy, &value);
	ck_assert_int_eq(value, rank == 0 ? 42 : 0);
	ck_assert_ok(tcopy_map(other, copy, &mapping));
	ck_assert((tcopy_mapping_data(mapping) != NULL) == (rank == 0));
	tcopy_unmap(mapping);
	tcopy_disconnect(other);
}

TEST(what_comes_from_a_read_only_handle_is_read_only)
{
	tcopy_tensor tensor = rig_create(rig.client, TCOPY_INT32, SHAPE(3));
	tcopy_array array = { .size = sizeof(array),
		              .data = &(int32_t){ 5 },
		              .dtype = TCOPY_INT32 };
	tcopy_open_options writable = { .size = sizeof(writable), .writable = true };
	tcopy_bundle *bundle;
	tcopy_tensor view;

	rig_publish(rig.client, "a", rig_create(rig.client, TCOPY_INT32, SHAPE(3)));
	view = rig_open(rig.client, "a", false);
	rig_publish(rig.client, "b", view);
	ck_assert_refused(tcopy_open(rig.client, "b", &writable, &bundle),
	                  TCOPY_ERROR_PERMISSION_DENIED, "'tensor' was published read-only");
	view = rig_open(rig.client, "b", false);

	ck_assert(!rig_describe(rig.client, view).writable);
	ck_assert_refused(tcopy_copy(rig.client, view, tensor, NULL), TCOPY_ERROR_PERMISSION_DENIED,
	                  "read-only");
	ck_assert_refused(tcopy_write(rig.client, view, &array, NULL),
	                  TCOPY_ERROR_PERMISSION_DENIED, "read-only");
}

TEST(a_read_only_host_tensor_is_mapped_without_write_access)
{
	tcopy_mapping *mapping;
	int fds[2];

	rig_publish(rig.client, "a", rig_create_on(rig.client, "cpu", TCOPY_INT32, SHAPE(3), NULL));
	ck_assert_ok(tcopy_map(rig.client, rig_open(rig.client, "a", false), &mapping));
	ck_assert_int_eq(pipe(fds), 0);
	ck_assert_int_eq(write(fds[1], "x", 1), 1);
	ck_assert_int_lt(read(fds[0], tcopy_mapping_data(mapping), 1), 0);
	tcopy_unmap(mapping);
}
